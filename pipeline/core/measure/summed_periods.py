"""Add the rows of a half year or a run of months to the published views, by summing the windows that it is made of."""

from collections.abc import Iterable

import polars as pl

from equita.pipeline.core.count.matches import judged_matches
from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.breakdown import gap_breakdown
from equita.pipeline.core.measure.summed_people import level_person_sums, summed_person_sums
from equita.schemas.counts import Counts, rows_in_period, rows_in_windows
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.views.causes import BREAKDOWN_COUNTS, GAP_BREAKDOWN
from equita.schemas.views.counts import PERSON_SUMS, REGISTRY_MATCHES
from equita.schemas.views.view import Tables

_BAND_EDGES = ("score_low", "score_high")
_CELL = ["attribute", "group_name", "level", "n"]


def with_periods(published: Tables, periods: Iterable[Period | None], spec: Spec) -> Tables:
    """The views, with the counts and figures of those `periods` that hold cases and have no rows yet."""
    for period in periods:
        if period and period.is_summed and rows_in_period(published["group_counts"], period).is_empty():
            own = _tables_of(period, published, spec).items()
            published = published | {name: pl.concat([published[name], rows]) for name, rows in own if rows.height}
    return published


def _tables_of(period: Period, published: Tables, spec: Spec) -> Tables:
    whole = Counts.from_tables(published)
    own = {name: _summed(frame, period) for name, frame in whole.tables.items() if "grain" in frame.columns}
    if own["group_counts"].is_empty():
        return {}
    own[PERSON_SUMS.name] = summed_person_sums(whole.person_sums, period)
    own[REGISTRY_MATCHES.name] = judged_matches(_summed(whole.registry_matches.drop("share", "too_few"), period))
    counts = Counts.from_tables(whole.tables | own)
    figures = {name: table for name, table in measure(counts, spec).items() if "grain" in table.columns}
    return own | figures | _breakdown(period, published, counts, spec)


def _summed(frame: pl.DataFrame, period: Period) -> pl.DataFrame:
    """The period's rows of a view of additive counts."""
    totals = {
        # Summed as a list, in row order: a grouped sum of floats differs from run to run.
        name: pl.col(name).implode().list.sum()
        for name, dtype in frame.schema.items()
        if dtype.is_numeric() and name not in _BAND_EDGES
    }
    if "first_day" in frame.columns:
        totals |= {"first_day": pl.min("first_day"), "last_day": pl.max("last_day")}
    key = [name for name in frame.columns if name not in totals]
    rows = rows_in_windows(frame, period).with_columns(grain=pl.lit(period.grain), window_start=pl.lit(period.start))
    return rows.group_by(key).agg(**totals).select(frame.columns).sort(key)


def _breakdown(period: Period, published: Tables, counts: Counts, spec: Spec) -> Tables:
    """The breakdown by the dimensions that have all the period's cases: one with many levels lacks some windows."""
    cases = counts.group_counts["n"].sum()
    by_level = _summed(published[BREAKDOWN_COUNTS.name], period).filter(pl.sum("n").over("dimension") == cases)
    people = {}
    if counts.person_sums.height:
        segments = set(counts.segment_counts.rename({"segment": "level"}).select(_CELL).rows())
        gaps = rows_in_windows(published[GAP_BREAKDOWN.name], period)
        for (dimension,), own in by_level.group_by("dimension"):
            is_segment = set(own.select(_CELL).rows()) == segments
            people[dimension] = (
                counts.person_sums.drop_nulls("segment") if is_segment else level_person_sums(own, counts, gaps)
            )
    return {BREAKDOWN_COUNTS.name: by_level, GAP_BREAKDOWN.name: gap_breakdown(by_level, counts, spec, people)}
