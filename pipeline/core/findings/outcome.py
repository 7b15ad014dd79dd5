"""Find whose outcomes are known, where they differ, and how unequal their recording must be to change a conclusion."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import polars as pl

from equita.pipeline.core.findings.lottery import estimated_range
from equita.pipeline.core.findings.ranking import ranked_groups, table_groups
from equita.pipeline.core.measure.tipping import detection_curves
from equita.schemas.findings.common import CriterionResult, Point
from equita.schemas.findings.outcome import WIDEST_BOUNDS, OutcomeSection, TippingCurve
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import measures
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.measures import TIPPING_POINTS, TippingPoint
from equita.schemas.views.view import GroupRow, Tables
from equita.schemas.vocabulary import CRITERIA, METRICS, Conflict, Verdict

_BOUNDED_RATES = tuple(metric.name for metric in METRICS.values() if metric.primary and metric.needs_outcomes)
_MIN_DETECTION_DRAWN = 0.5
_NO_DIFFERENCE = (Conflict.BASE_RATES_ALIKE, Conflict.NOT_MEASURABLE)


def find_outcome(data: SafeFigures, lead: CriterionResult) -> OutcomeSection:
    tables, plain = data.outcomes.tables, data.spec.attributes
    listed = (GroupRow(name, group) for name in plain if data.spec.has_decision for group in table_groups(data, name))
    groups = tuple(row for own in listed for row in GROUP_COUNTS.rows(tables, **vars(own)))
    in_order = dict.fromkeys((lead.attribute, *plain))
    differing = [row for row in measures.CONFLICTS.rows(tables) if row.conflict not in _NO_DIFFERENCE]
    base_rates = [own for name in in_order for own in _base_rate_tippings(data, name, differing)]
    differing.sort(key=lambda row: (row.attribute != lead.attribute, -abs(row.base_rate_gap or 0)))
    estimated = filter(None, (estimated_range(data, name, "base_rate") for name in plain))
    verdict = _verdict_tipping(data, lead)
    every = detection_curves(tables[GROUP_COUNTS.name], tables[TIPPING_POINTS.name], data.spec)
    gap = _gap_tipping(every, verdict) if verdict and lead.verdict == Verdict.BEYOND else None
    stated = gap if gap and verdict and not verdict.detection else verdict
    widths = {metric: _widths(tables, groups, metric) for metric in _BOUNDED_RATES}
    return OutcomeSection(
        groups=groups,
        bounded=tuple(metric for metric, own in widths.items() if own and min(own) <= WIDEST_BOUNDS),
        unbounded=tuple(metric for metric, own in widths.items() if own and min(own) > WIDEST_BOUNDS),
        base_rate_gaps=tuple(row for row in differing if row.attribute in plain),
        lottery_base_rates=max(estimated, key=lambda ends: (ends[1].value or 0) - (ends[0].value or 0), default=None),
        verdict_tipping=verdict,
        gap_tipping=gap,
        base_rate_tippings=tuple(base_rates),
        curves=tuple(filter(None, (_drawn_curve(every, tipping) for tipping in (*base_rates[:1], stated) if tipping))),
    )


def _widths(tables: Tables, groups: Iterable[GroupRow], metric: str) -> list[float]:
    """Of the bounds that are not a single figure."""
    keys = ({"attribute": own.attribute, "group_name": own.group_name} for own in groups)
    rates = (rate for key in keys for rate in measures.GROUP_METRICS.rows(tables, **key, metric=metric))
    return [width for rate in rates if (width := (rate.bound_high or 0) - (rate.bound_low or 0))]


def _base_rate_tippings(data: SafeFigures, attribute: str, differing: Iterable[GroupRow]) -> list[TippingPoint]:
    tippings = TIPPING_POINTS.by_group(data.outcomes.tables, attribute=attribute, target="gap", metric="base_rate")
    differ = {row.group_name for row in differing if row.attribute == attribute}
    return [tippings[group] for group in ranked_groups(data, attribute) if group in tippings and group in differ]


def _verdict_tipping(data: SafeFigures, lead: CriterionResult) -> TippingPoint | None:
    """The least under-recording that changes the verdict, with the metric that it acts on."""
    tried = TIPPING_POINTS.rows(data.outcomes.tables, attribute=lead.attribute, target="verdict")
    if not tried or not CRITERIA[lead.criterion].needs_outcomes:
        return None
    return replace(max(tried, key=lambda row: (row.detection or 0, not row.with_others)), metric=lead.judged.metric)


def _gap_tipping(every: pl.DataFrame, tipping: TippingPoint) -> TippingPoint | None:
    """Where the deciding pair's curves cross zero. The view has this only for pairs with the reference."""
    sides = (replace(tipping, under_recorded=g, with_others=False) for g in (tipping.group_name, tipping.reference))
    zeros = [replace(side, detection=zero) for side in sides if (zero := _zero(_curve(every, side)))]
    return max(zeros, key=lambda side: side.detection or 0, default=None)


def _curve(every: pl.DataFrame, tipping: TippingPoint) -> list[tuple[float, float]]:
    """Each detection with the gap that it gives, rising. `every` has the curves of all the tipping points."""
    key = ("attribute", "metric", "group_name", "reference", "under_recorded")
    curve = every.filter(pl.col(name).eq_missing(getattr(tipping, name)) for name in key)
    return curve.sort("detection").select("detection", "gap").rows()


def _zero(curve: list[tuple[float, float]]) -> float | None:
    for (left, left_gap), (right, right_gap) in pairwise(curve):
        if left_gap * right_gap <= 0 and left_gap != right_gap:
            return left + left_gap / (left_gap - right_gap) * (right - left)
    return None


def _drawn_curve(every: pl.DataFrame, tipping: TippingPoint) -> TippingCurve | None:
    """The part of the curve worth drawing, or None for a rate that recording cannot move."""
    # Towards the least possible recording a gap grows without limit, and would flatten the part that matters.
    least = min(_MIN_DETECTION_DRAWN, (tipping.detection or 1) * 0.75)
    curve = [(detection, gap) for detection, gap in _curve(every, tipping) if detection >= least]
    moves = len({round(gap, 9) for _, gap in curve}) > 1
    return TippingCurve(tipping, tuple(Point(*step) for step in curve)) if moves else None
