"""What qualifies the figures: rows that are no cases, and doubts about how the log was read."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from equita.schemas.views.view import GroupRow, View


class LeftOutReason(StrEnum):
    UNDECIDED = "undecided"
    FILTERED = "filtered"
    FUTURE = "future"


@dataclass(frozen=True)
class LeftOut(GroupRow):
    """Valid rows that are no cases, by group and reason, over the whole log. Unequal withdrawal can hide a gap, so
    undecided has a row for every group, and a verdict."""

    reason: Annotated[str, "undecided (decision.undecided), filtered (log.keep, log.skip) or future (dated so)"]
    n: Annotated[int, "Rows"]
    cases: Annotated[int, "The cases that they would be: log.count where it can be read, else one a row"]
    counted: Annotated[int, "The group's cases in the figures"]
    share: Annotated[float | None, "cases / (cases + counted)"]
    reference: Annotated[str | None, "The reference group; NULL, as is what follows, unless the reason is undecided"]
    gap: Annotated[float | None, "The share minus the reference's; NULL for the reference itself"]
    ci_low: Annotated[float | None, "The gap's 95% interval, simultaneous over the attribute's groups: its low end"]
    ci_high: Annotated[float | None, "Its high end"]
    verdict: Annotated[str | None, "The gap against policy.tolerance, as in gaps"]


@dataclass(frozen=True)
class DataWarningRow:
    """Signs that the log was misread, so that a figure may be wrong. Each stays for as long as its cause does."""

    kind: Annotated[str, "What was seen, such as totals_as_group or two_spellings"]
    file: Annotated[str | None, "The file in which it was seen; NULL if it concerns the whole log"]
    attribute: Annotated[str | None, "The attribute that it concerns, if any"]
    setting: Annotated[str | None, "The setting that mends it; NULL if the file must be mended"]
    rows: Annotated[int | None, "The rows concerned or, for a warning about groups, their cases"]
    message: Annotated[str, "The cause and the remedy, in English"]
    withholds: Annotated[bool, "Whether it could change a verdict, which is then not firm"]


LEFT_OUT = View("left_out", LeftOut)
DATA_WARNINGS = View("data_warnings", DataWarningRow)

VIEWS = (LEFT_OUT, DATA_WARNINGS)
