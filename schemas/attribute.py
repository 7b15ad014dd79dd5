"""The settings of one attribute: the column that it is read from, and how its values become groups."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from equita.schemas.settings_table import (
    ARCHIVE,
    FIGURES,
    PARSING,
    POLICY,
    READING,
    WORDING,
    Code,
    Codes,
    Share,
    Table,
    Text,
    TimeFormat,
    Tolerance,
)
from equita.schemas.spec import AttributeSpec
from equita.schemas.text import fold

_GROUPS = FIGURES | POLICY | ARCHIVE  # which group a case is in
Detection = Annotated[float, Field(gt=0, le=1, strict=True)]


class Attribute(Table):
    label: Annotated[Text | None, WORDING] = None
    reference: Annotated[Code | None, FIGURES] = None
    names: Annotated[dict[Text, Text], WORDING] = Field(default_factory=dict)
    source: Annotated[Text | None, _GROUPS | PARSING] = Field(default=None, alias="from")
    derive: Annotated[Literal["age", "sex", "born_abroad"] | None, _GROUPS | READING] = None
    time_format: Annotated[TimeFormat | None, _GROUPS | READING] = None
    bands: Annotated[tuple[float, ...], _GROUPS | PARSING] = ()
    merge: Annotated[dict[Text, Codes], _GROUPS | READING] = Field(default_factory=dict)
    missing: Annotated[tuple[Code, ...], _GROUPS | READING] = ()
    population: Annotated[dict[Text, Share], FIGURES] = Field(default_factory=dict)
    detection: Annotated[dict[Text, tuple[Detection, Detection]], FIGURES] = Field(default_factory=dict)
    tolerance: Annotated[Tolerance | None, FIGURES | POLICY] = None

    @property
    def band_names(self) -> list[str]:
        """`[25, 45]` gives `<25`, `25-45` and `>=45`. A band holds its lower edge, not its upper one."""
        edges = [f"{edge:.15g}" for edge in self.bands]
        return [f"<{edges[0]}", *(f"{low}-{high}" for low, high in pairwise(edges)), f">={edges[-1]}"] if edges else []

    @property
    def spellings(self) -> dict[str, str]:
        """The group of each spelling in `merge`, folded, its own name included."""
        return {fold(word): group for group, words in self.merge.items() for word in (group, *words)}

    def declares(self, group: str) -> bool:
        """Whether `merge` names this group, which tells that it is meant as one."""
        return fold(group) in map(fold, self.merge)

    @model_validator(mode="after")
    def _one_group_each(self) -> Self:
        if self.merge and self.bands:
            raise ValueError("merge joins spellings, and a column with bands holds numbers. Remove one of them")
        spellings = self.spellings
        for group, words in self.merge.items():
            if twice := [word for word in (group, *words) if spellings[fold(word)] != group]:
                raise ValueError(f"merge puts {twice[0]!r} in two groups. Keep it in one")
        if both := [word for word in self.missing if fold(word) in spellings]:
            raise ValueError(f"{both[0]!r} is listed under both merge and missing. Keep it in one")
        return self

    @model_validator(mode="after")
    def _fits_what_is_derived(self) -> Self:
        if self.derive == "age" and not self.bands:
            raise ValueError("an age must be cut into groups. Add bands, as in bands = [30, 50, 65]")
        if self.derive not in (None, "age") and self.bands:
            raise ValueError(f'derive = "{self.derive}" gives two groups, and bands cut a number. Remove bands')
        if self.time_format and self.derive != "age":
            raise ValueError('time_format is that of a date of birth. Add derive = "age", or remove it')
        return self

    @property
    def spec(self) -> AttributeSpec:
        reference = self.reference and self.spellings.get(fold(self.reference), self.reference)
        stated = [*filter(None, [reference]), *self.names, *self.spellings, *self.population, *self.detection]
        folded = frozenset(map(fold, stated))
        return AttributeSpec(reference, tuple(self.band_names), self.population, self.detection, folded, self.tolerance)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bands)):
            raise ValueError("bands must rise, as in [25, 45]")
        if self.population and abs(sum(self.population.values()) - 1) > 0.011:
            raise ValueError(f"the population shares add up to {sum(self.population.values()):g}. Make them add to 1")
        if any(low > high for low, high in self.detection.values()):
            raise ValueError("each detection range is [lowest, highest], as in [0.6, 0.9]")
        return self
