"""The `[individual]` settings: the distance under which two people count as alike."""

from pydantic import Field

from equita.schemas.table import Table, Text


class Term(Table):
    """One feature's part in the distance. With no `scale` the feature is a category: equal or different."""

    weight: float = Field(gt=0)
    scale: float | None = Field(default=None, gt=0)


class Individual(Table):
    features: dict[Text, Term] = Field(min_length=1)
