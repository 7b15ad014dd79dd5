"""The types that several sections share: a verdict with its deciding pair of groups, and the points of a curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from equita.schemas.periods import Period
from equita.schemas.views.decision_parts import MetricVerdict
from equita.schemas.views.measures import CriterionVerdict
from equita.schemas.vocabulary import WORST_FIRST, Verdict

MAX_ROWS = 24  # a longer table is cut in the document, which then points to the attached file
# What the remedies do for the chosen criterion.
RemedyOutlook = Literal[
    "already_within", "needs_outcomes", "not_assessable", "score_untouched", "effective", "unconfirmed", "none_works"
]


class Point(NamedTuple):
    x: float
    y: float | None  # None breaks the line
    low: float | None = None
    high: float | None = None


CurvesByName = Mapping[str, tuple[Point, ...]]


class GroupRate(NamedTuple):
    group: str
    cases: float
    total: int
    value: float


def severity(judged: MetricVerdict) -> tuple[int, float]:
    """The worst verdict first, then the widest gap for its tolerance."""
    return WORST_FIRST.index(Verdict(judged.verdict)), -(judged.gap or 0) / (judged.tolerance or 1)


@dataclass(frozen=True)
class CriterionResult:
    """One criterion's verdict on one attribute, in one period alone."""

    period: Period
    judged: CriterionVerdict
    pair: tuple[GroupRate, ...] = ()  # the two rates that decide it, the higher first; none if they are not shown
    rate_ratio: float | None = None  # high over low, where a gap of few points understates the difference
    on_the_limit: bool = False  # the gap is so near the tolerance that the cases needed to decide would mislead
    unassessable: tuple[str, ...] = ()  # the large groups that block the verdict, having no case in a denominator

    @property
    def attribute(self) -> str:
        return self.judged.attribute

    @property
    def criterion(self) -> str:
        return self.judged.criterion

    @property
    def verdict(self) -> Verdict:
        return Verdict(self.judged.verdict)
