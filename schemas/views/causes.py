"""Where a gap and its changes come from, and the incidents that gather the alerts on one problem."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from equita.schemas.views.counts import ConfusionCounts
from equita.schemas.views.view import GroupWindowRow, View


@dataclass(frozen=True)
class LevelRow(GroupWindowRow):
    dimension: Annotated[str, "The column: log.segment, log.model_version, one of log.breakdown, or another attribute"]
    level: Annotated[str, "One of its values; a blank one is 'non dichiarato'"]


@dataclass(frozen=True)
class BreakdownCount(ConfusionCounts, LevelRow):
    """Cases by window, group and level. With very many levels, a grain keeps only its newest windows."""


@dataclass(frozen=True)
class BreakdownSum(LevelRow):
    """What metric_counts and person_sums hold for a whole group, by level. The people are NULL without log.person."""

    metric: Annotated[str, "A stage, an amount or override:change; with log.person, each rate too"]
    cases: Annotated[int, "The metric's denominator"]
    total: Annotated[float, "Its numerator"]
    squares: Annotated[float, "Sum of the squares of the cases' values"]
    magnitudes: Annotated[float, "Sum of their absolute values"]
    people: Annotated[int | None, "People with such a case"]
    pairs: Annotated[float | None, "As in person_sums"]
    pair_total: Annotated[float | None, "As in person_sums"]
    pair_products: Annotated[float | None, "As in person_sums"]


@dataclass(frozen=True)
class BreakdownGap(LevelRow):
    """Each group's gap from the reference within one level, where both have cases in the metric's denominator."""

    reference: Annotated[str, "The group that it is compared with"]
    metric: Annotated[str, "A rate that the log shows, a stage, an amount or override:change"]
    gap: Annotated[float, "The group's value minus the reference's, in this level"]
    ci_low: Annotated[float, "Lower end of the interval, with 5% divided among the comparisons"]
    ci_high: Annotated[float, "Upper end of that interval"]
    verdict: Annotated[str, "within, beyond, inconclusive, or not_assessable under policy.min_cases"]
    value: Annotated[float, "The group's rate or mean"]
    reference_value: Annotated[float, "The reference's"]
    cases: Annotated[int, "The denominator of the group's value"]
    reference_cases: Annotated[int, "The denominator of the reference's value"]
    people: Annotated[int, "The people in the smaller of the two denominators; without log.person, its cases"]
    standard_error: Annotated[float, "Of the gap; to compare two levels, add their squares"]
    comparisons: Annotated[int, "The groups and levels, of all dimensions, judged for this window and attribute"]


@dataclass(frozen=True)
class AlertCause:
    """Each level's part in the change behind an alert; for an alert with no gap_before, in the gap itself."""

    alert: Annotated[int, "The alert's id"]
    dimension: Annotated[str, "The column: log.segment, log.model_version or one of log.breakdown"]
    level: Annotated[str, "One of its values; those with fewer cases than policy.hide_below are 'gruppi riuniti'"]
    share_of_change: Annotated[float | None, "A dimension's shares add up to 1; a large level always has a large one"]
    named: Annotated[bool, "Whether its own gap moved measurably more than that of the other levels"]
    treatment_share: Annotated[float | None, "The part of share_of_change that comes from the rates within the level"]
    mix_share: Annotated[float | None, "The part that comes from how many of each group's cases fall in the level"]
    began_with_change: Annotated[bool, "True for the model version that came into use as the change began"]
    gap_before: Annotated[float | None, "The gap within the level, in the year before the change"]
    gap_after: Annotated[float | None, "The same from the change's start to measured_to"]
    weight_before: Annotated[float | None, "The share of the group's cases that fell in the level, before"]
    weight_after: Annotated[float | None, "The same after"]
    reference_weight_before: Annotated[float | None, "The share of the reference's cases, before"]
    reference_weight_after: Annotated[float | None, "The same after"]
    cases: Annotated[int, "The smallest denominator, but zero, behind the two gaps; or its people, if fewer"]
    measured_to: Annotated[date | None, "The last day of the decisions counted; NULL without log.time"]


@dataclass(frozen=True)
class Incident:
    """The alerts and findings that are one problem. `alerts.incident` and `findings.incident` hold its id."""

    id: Annotated[int, "The number that `equita incidents` takes"]
    kind: Annotated[str, "That of its gravest open alert, or of all once closed; finding if it has no alert"]
    attribute: Annotated[str | None, "The attribute of its main alert or finding; NULL for the whole log"]
    group_name: Annotated[str | None, "The group of its main alert or finding; NULL for the whole log"]
    raised_in: Annotated[date | None, "The earliest raised_in of its alerts, or else of its gaps"]
    status: Annotated[str, "open, accepted or closed"]
    owner: Annotated[str | None, "Who is to deal with it"]
    due_on: Annotated[date | None, "By when"]
    closed_on: Annotated[date | None, "The day on which it, or its last alert, was closed"]
    closed_by: Annotated[str | None, "Who closed it"]
    note: Annotated[str | None, "What that person wrote"]
    opened_on: Annotated[date | None, "The day on which it was opened; NULL if it predates store format 2"]
    opened_in_run: Annotated[int | None, "The id of that run in `runs`"]
    main_alert: Annotated[int | None, "The alert that best states the problem; NULL for a finding"]
    cause_alert: Annotated[int | None, "The alert whose rows in alert_causes best explain it"]
    cause: Annotated[str | None, "Those rows in words, naming no level with fewer cases than policy.hide_below"]
    metrics: Annotated[str | None, "The metrics of its open alerts, or of all once closed; the main one's is first"]
    dimension: Annotated[str | None, "For a finding in one level: the column or other attribute"]
    level: Annotated[str | None, "And its value"]
    accepted_until: Annotated[date | None, "While it is accepted: the last day"]
    resolved: Annotated[bool, "Whether follow_up finds its gap resolved; once closed, whether it did"]
    renewed_in_run: Annotated[int | None, "The id of the last run in which it became new again"]
    renewed_by: Annotated[str | None, "Why: expired, widened, relapsed, new_finding, new_drift or new_loop"]


BREAKDOWN_COUNTS = View("breakdown_counts", BreakdownCount)
BREAKDOWN_SUMS = View("breakdown_sums", BreakdownSum)
GAP_BREAKDOWN = View("gap_breakdown", BreakdownGap)
ALERT_CAUSES = View("alert_causes", AlertCause)
INCIDENTS = View("incidents", Incident)

VIEWS = (BREAKDOWN_COUNTS, BREAKDOWN_SUMS, GAP_BREAKDOWN, ALERT_CAUSES, INCIDENTS)
