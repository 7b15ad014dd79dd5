"""The types of the tables that compare groups: in their rates, their watched metrics and their calibration."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.common import CriterionResult, CurvesByName, severity
from equita.schemas.hiding import Pool
from equita.schemas.periods import Period
from equita.schemas.views.decision_parts import AmountGap, MetricVerdict, Override, StageGap
from equita.schemas.views.measures import AdjustedGap, CriterionVerdict, Gap, GroupMetric
from equita.schemas.views.view import GroupRow


class ComparedGroup(NamedTuple):
    rate: GroupMetric
    gap: Gap | None  # the reference has none
    previous_gap: float | None


class GapTable(NamedTuple):
    metric: str
    period: Period
    previous: Period | None
    lines: tuple[ComparedGroup, ...]
    total: int  # groups, shown or not


@dataclass(frozen=True)
class AttributeComparison:
    name: str
    reference: str | None
    finding: CriterionResult
    previous: CriterionVerdict | None  # in the period before, if it could be assessed
    comparisons: tuple[GapTable, ...]  # none for an intersection in which nothing is beyond the tolerance
    impact: tuple[Gap, ...]  # in the favourable rate, the lowest ratio first
    few_cases: tuple[str, ...]  # groups with too few for some verdict


@dataclass(frozen=True)
class GroupsSection:
    attributes: tuple[AttributeComparison, ...]
    intersections: tuple[AttributeComparison, ...]
    adjusted: bool  # some gaps could be judged within segments
    adjusted_withheld: bool  # some rest on small cells
    moved: tuple[AdjustedGap, ...]  # those a point or more from their raw gap, the furthest first
    reversals: tuple[AdjustedGap, ...]  # the sign changes that chance does not explain


class MetricTable(NamedTuple):
    """One stage, one amount or the overrides, by the groups of one attribute."""

    kind: str  # the metric's kind of finding
    judged: MetricVerdict  # on the chosen comparison
    rows: tuple[Override | StageGap | AmountGap, ...]
    total: int  # of the rows, before the table is cut
    pools: tuple[Pool, ...]  # of this metric alone
    trend: CurvesByName

    @property
    def attribute(self) -> str:
        return self.judged.attribute

    @property
    def metric(self) -> str:
        return self.judged.metric

    @property
    def severity(self) -> tuple[int, float]:
        return severity(self.judged)


class CalibrationCurves(NamedTuple):
    attribute: str
    curves: CurvesByName  # outcome rate against mean score, by group
    groups_left_out: int


class ScoreFit(NamedTuple):
    """A group's mean probability and its share of positives, among its cases that have both a score and an outcome."""

    group: str
    predicted: float
    observed: float


class Miscalibration(NamedTuple):
    worst: ScoreFit  # off by more than the tolerance, and beyond chance
    best: ScoreFit | None  # the other group whose score fits best
    unequal: bool  # the two errors differ by more than the tolerance


@dataclass(frozen=True)
class CountsSection:
    groups: tuple[GroupRow, ...]  # none if the chapter on groups has all their rates
    total_groups: int
    metrics: tuple[str, ...]  # those known for some group
    calibration: tuple[CalibrationCurves, ...]  # of the attributes on which the score is off, or else of page one's
    miscalibrated: Mapping[str, Miscalibration]  # by attribute
    fewest_in_band: int
    bands_withheld: bool
