"""What hiding leaves in place of small groups, and of the changes to their signed figures."""

from dataclasses import dataclass

from equita.schemas.periods import Period

UNNAMED = "non nominato"  # stands for a name so rare that it could be a person's id
FEW_CASES = "few_cases"  # a restated figure that stands for all of an attribute's, since they changed by a few people


@dataclass(frozen=True)
class Pool:
    """Groups shown as one, under `name`, so that no small group's figures can be worked out.

    `shown` is False for the withheld cells of an intersection, and for an attribute whose cases together are still
    too few: those have no row in any table. `members` lacks the `unnamed` ones, whose names could be a person's
    id. A whole intersection that is withheld has neither.
    """

    attribute: str
    name: str
    members: tuple[str, ...]
    shown: bool
    unnamed: int = 0
    metric: str | None = None  # the one metric that it holds for; None for the whole report


@dataclass(frozen=True)
class Restatement:
    """A figure of a final report that the data now give differently."""

    period: Period
    attribute: str
    group_name: str | None  # None for a verdict
    # A column of group_counts (n, selected, tp, fp, fn, tn); METRIC.cases, METRIC.total or METRIC.mean of a stage, an
    # amount or the overrides; or the criterion or METRIC whose verdict changed.
    figure: str
    was: float | str | None  # None where the figure must stay hidden
    now: float | str | None
