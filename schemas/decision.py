"""The settings of the decision and of its parts: the model's recommendation, earlier stages, and amounts."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from equita.schemas.settings_table import (
    ARCHIVE,
    CASES,
    READING,
    ROWS,
    RULES,
    WORDING,
    Cell,
    Code,
    Table,
    Text,
)
from equita.schemas.spec import AmountSpec, YesNo
from equita.schemas.text import fold
from equita.schemas.vocabulary import Compare

DEFAULT_YES = ("1", "true", "vero", "sì", "si", "s", "yes", "y")
DEFAULT_NO = ("0", "false", "falso", "no", "n")


class Answers(Table):
    """A column of yes and no."""

    yes: Annotated[tuple[Code, ...] | None, ROWS] = Field(default=None, min_length=1)
    no: Annotated[tuple[Code, ...] | None, ROWS] = Field(default=None, min_length=1)

    @property
    def answers(self) -> dict[str, bool]:
        """Each accepted spelling, folded. A stated value outranks the other side's defaults."""
        defaults = dict.fromkeys(() if self.yes else DEFAULT_YES, True)
        defaults |= dict.fromkeys(() if self.no else DEFAULT_NO, False)
        return defaults | {fold(word): True for word in self.yes or ()} | {fold(word): False for word in self.no or ()}

    @model_validator(mode="after")
    def _sides_differ(self) -> Self:
        if shared := set(map(fold, self.yes or ())) & set(map(fold, self.no or ())):
            raise ValueError(f"{min(shared)!r} is listed under both yes and no. Keep it in one")
        if len(set(self.answers.values())) < 2:
            raise ValueError("no value is left for one of yes and no. List both")
        return self

    def _apart_from(self, key: str, others: tuple[str, ...]) -> Self:
        for side, words in (("yes", self.yes), ("no", self.no)):
            if shared := set(map(fold, words or ())) & set(map(fold, others)):
                raise ValueError(f"{min(shared)!r} is listed under both {key} and {side}. Keep it in one")
        return self


class Decision(Answers):
    column: Annotated[Text | None, CASES] = None
    threshold: Annotated[float | None, CASES] = None
    count: Annotated[Text | None, CASES] = None
    undecided: Annotated[tuple[Cell, ...], RULES | READING] = ()
    meaning: Annotated[Text, WORDING]
    yes_is: Annotated[Literal["favourable", "adverse"], RULES]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = sum(source is not None for source in (self.column, self.threshold, self.count))
        if sources != 1 and not isinstance(self, NoDecision):
            raise ValueError("set exactly one of column and threshold or, for a table of applicants, count")
        if self.undecided and not self.column:
            raise ValueError("undecided lists values of decision.column. Without one, leave rows out with log.skip")
        return self._apart_from("undecided", self.undecided)


class NoDecision(Decision):
    """Stands for the absent [decision] of a log of amounts alone. It names no column, and no dump holds it."""

    meaning: Annotated[Text, WORDING] = ""
    yes_is: Annotated[Literal["favourable", "adverse"], RULES] = "favourable"


class Recommendation(Answers):
    """What the model said, where [decision] is what a person then decided."""

    column: Annotated[Text | None, ROWS] = None
    threshold: Annotated[float | None, ROWS] = None
    referred: Annotated[tuple[Cell, ...], RULES | READING] = ()

    def answers_beside(self, decision: Decision) -> dict[str, bool]:
        """Each accepted spelling. With none stated, the decision's words are understood as well as the usual ones."""
        return self.answers if self.yes or self.no else decision.answers | self.answers

    def is_ambiguous_beside(self, decision: Decision) -> bool:
        """Whether the decision gives a usual word, such as 1, the other meaning, so that either could hold here."""
        stated = self.yes or self.no or not self.column
        return not stated and any(decision.answers.get(word, meant) != meant for word, meant in self.answers.items())

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.column is None) == (self.threshold is None):
            raise ValueError("set exactly one of column and threshold")
        if not self.column and (self.referred or self.yes or self.no):
            raise ValueError("yes, no and referred list values of recommendation.column. Set it, or remove them")
        return self._apart_from("referred", self.referred)


class Stage(Answers):
    """A yes or no that comes before the decision. Its key in [stages] is its column, unless it has `from`."""

    label: Annotated[Text | None, WORDING] = None
    source: Annotated[Text | None, ROWS] = Field(default=None, alias="from")
    undecided: Annotated[tuple[Code, ...], RULES | READING] = ()

    def undecided_beside(self, decision: Decision) -> tuple[str, ...]:
        """The words for no answer yet: its own, and those of the decision that are no yes or no here."""
        return (*self.undecided, *(word for word in decision.undecided if word and fold(word) not in self.answers))

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        return self._apart_from("undecided", self.undecided)


def _share(percentage: str) -> float:
    found = re.fullmatch(r"\s*(\d+(?:[.,]\d+)?)\s*%\s*", percentage)
    return float(found[1].replace(",", ".")) / 100 if found else 0


class Amount(Table):
    """A number that comes with a case, such as a price. Its key in [amounts] is its column."""

    label: Annotated[Text | None, WORDING] = None
    unit: Annotated[Text | None, WORDING] = None
    higher_is: Annotated[Literal["favourable", "adverse"], RULES]
    tolerance: Annotated[float | str, RULES]  # in the amount's unit, or a percentage of the higher mean
    compare: Annotated[Compare | None, RULES] = None
    only_for: Annotated[YesNo | None, RULES | ARCHIVE] = None
    missing: Annotated[tuple[Code, ...], RULES | ARCHIVE | READING] = ()

    @field_validator("tolerance", mode="before")
    @classmethod
    def _positive(cls, stated: object) -> object:
        is_number = isinstance(stated, int | float) and not isinstance(stated, bool) and 0 < stated < float("inf")
        if not (is_number or (isinstance(stated, str) and 0 < _share(stated) < 1)):
            raise ValueError('must be a number greater than 0, in the amount\'s unit, or a percentage such as "5%"')
        return stated

    @property
    def spec(self) -> AmountSpec:
        tolerance = _share(self.tolerance) if isinstance(self.tolerance, str) else self.tolerance
        return AmountSpec(
            self.higher_is, tolerance, self.compare or "all", self.unit or "", isinstance(self.tolerance, str)
        )
