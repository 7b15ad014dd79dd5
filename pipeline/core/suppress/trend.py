"""The figures of each window, for the charts over time."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import date

import polars as pl

from equita.pipeline.core.measure import metric_tables
from equita.pipeline.core.measure.cells import widened
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.period_rows import shown_rows
from equita.pipeline.core.suppress.suppression import on_metrics
from equita.schemas.counts import Counts
from equita.schemas.periods import Period, shift, window_end, window_starts
from equita.schemas.projections import amounts_within_segments
from equita.schemas.safe_figures import TREND_RATES, TREND_SCORES
from equita.schemas.spec import Spec
from equita.schemas.views.counts import MODEL_VERSIONS
from equita.schemas.views.measures import GAPS
from equita.schemas.views.view import GROUP, GROUP_KEY, KEY, Tables
from equita.schemas.vocabulary import METRICS, Metric, Verdict

_c = pl.col
_DECIMALS = 3
_MIN_CASES_FOR_DECIMALS = 1000
_JUDGED = _c("verdict") != Verdict.NOT_ASSESSABLE.value
_NO_COUNT = pl.lit(None, pl.Int64)
_MAX_WINDOWS = 48
_EMPTY_WINDOWS_AT_THE_END = 3  # enough to show that the log has stopped, without squeezing it out of the chart
NO_TREND = {view.name: view.frame() for view in (GAPS, MODEL_VERSIONS, TREND_RATES, TREND_SCORES)}


def trend_windows(counts: Counts, period: Period, as_of: date, spec: Spec) -> pl.DataFrame:
    every = spec.every
    immature = dict(counts.group_counts.filter(grain=every).group_by("window_start").agg(pl.sum("immature")).rows())

    def state(start: date) -> str:
        if window_end(start, every) > as_of:
            return "open"
        return "empty" if start not in immature else "immature" if immature[start] else "mature"

    starts: list[date] = []
    if immature:
        last = min(as_of, shift(max(immature), every, _EMPTY_WINDOWS_AT_THE_END))
        last = min(last, period.end or last)  # a report tells of nothing after its period
        starts = list(window_starts(min(immature), last, every))[-_MAX_WINDOWS:]
    return pl.DataFrame([(s, state(s)) for s in starts], {"window_start": pl.Date, "state": pl.String}, orient="row")


def trend(published: Tables, windows: pl.DataFrame, hiding: Hiding, shown: Collection[Period]) -> Tables:
    """Rounded figures with no counts, which would give away by subtraction a window where a group is small.

    `shown` are the periods whose counts the report prints.
    """
    spec, first = hiding.spec, min(windows["window_start"][0], *(period.start or date.min for period in shown))
    in_reach = (_c("grain") == spec.every) & (_c("window_start") >= first)
    charted, mature = (
        _c("window_start").is_in(own["window_start"].implode()) for own in (windows, windows.filter(state="mature"))
    )
    counts = Counts.from_tables(published).map_windows(lambda frame: frame.filter(in_reach))
    cells = widened(hiding.groups.counts(replace(counts, score_counts=counts.score_counts.clear())), spec, counts)
    sizes = _sizes(cells.group_counts, shown, spec)
    pooled = metric_tables(cells, spec) if hiding.groups.shown_as else None

    def rows(view: str) -> pl.DataFrame:
        """With the columns of `sizes`."""
        own, *pools = (
            (amounts_within_segments(tables, spec) if view == "adjusted_gaps" else tables[view]).filter(in_reach)
            for tables in (published, pooled)
            if tables
        )
        own = shown_rows(view, own, pools[0] if pools else own, hiding)
        own = own.filter(charted, ~hiding.hides("group_name", _c("metric")))
        return own.join(sizes, [*GROUP_KEY, "metric"], maintain_order="left")

    within = on_metrics(metric for metric in spec.watched if metric.compare == "within_segments")
    gaps = pl.concat([rows("gaps").filter(~within), rows("adjusted_gaps").filter(within)], how="diagonal")
    enough, scored = max(spec.min_cases, spec.hide_below), _c("scored_positive") + _c("scored_negative")
    scores = cells.group_counts.filter(mature, scored >= enough)
    scores = scores.join(sizes.filter("printed", metric="base_rate"), GROUP_KEY, "semi", maintain_order="left")
    scores = scores.with_columns(
        mean_score=((_c("score_sum_positive") + _c("score_sum_negative")) / scored).round(_DECIMALS),
        outcome_rate=(_c("scored_positive") / scored).round(_DECIMALS),
    )
    return {
        "gaps": _gaps(gaps, sizes, spec),
        "model_versions": hiding.common.versions(counts.model_versions.filter(charted)).with_columns(n=_NO_COUNT),
        TREND_RATES.name: _rates(rows("group_metrics").filter("printed", _c("denominator") >= enough), mature, spec),
        TREND_SCORES.name: TREND_SCORES.conform(scores),
    }


def _gaps(gaps: pl.DataFrame, sizes: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    theirs = sizes.select(*KEY, "metric", reference="group_name", their_cases="cases", their_printed="printed")
    gaps = gaps.join(theirs, [*KEY, "metric", "reference"], "left", maintain_order="left")
    told = _JUDGED & _c("printed") & _c("their_printed").fill_null(False) & _c("gap").is_not_null()
    figures = rounded_figures(_c("gap", "ci_low", "ci_high"), pl.min_horizontal("cases", "their_cases"), spec)
    verdict = pl.when(told).then("verdict").otherwise(pl.lit(Verdict.NOT_ASSESSABLE.value))
    gaps = gaps.with_columns(pl.when(told).then(figures), verdict, ratio=None, cases_needed=None)
    return GAPS.conform(gaps.filter(_c("size") >= spec.hide_below))


def _rates(rates: pl.DataFrame, mature: pl.Expr, spec: Spec) -> pl.DataFrame:
    primary = [metric for metric in spec.metrics.values() if metric.primary]
    rates = rates.filter(on_metrics(primary), mature | ~on_metrics(own for own in primary if own.needs_outcomes))
    has_interval = (_c("cases") >= _MIN_CASES_FOR_DECIMALS) | _has_unit(spec)
    interval = pl.when(has_interval).then(rounded_figures(_c("ci_low", "ci_high"), _c("cases"), spec))
    return TREND_RATES.conform(
        rates.drop_nulls("value").with_columns(rounded_figures(_c("value"), _c("cases"), spec), interval)
    )


def _sizes(cells: pl.DataFrame, shown: Collection[Period], spec: Spec) -> pl.DataFrame:
    """By window, group and metric: its `cases`, the `size` of its cell, and whether its figures are `printed`.

    Where the windows that a shown period skips hold only a few people, the smallest of the others is skipped too.
    """

    def people_of(name: str, cases: pl.Expr) -> pl.Expr:
        return pl.coalesce(_c(f"^{re.escape(name)}\\.people$"), cases).cast(pl.Float64)

    def own(metric: Metric) -> pl.LazyFrame:
        cases = _c("n") if metric.restates else pl.sum_horizontal(metric.denominator)
        size = people_of(metric.name, cases) if metric.hidden_with else people_of("selection_rate", _c("n"))
        is_enough = (size >= spec.hide_below) & (people_of(metric.name, cases) >= spec.min_cases)
        return cells.lazy().select(
            *GROUP_KEY, metric=pl.lit(metric.name), cases=cases.cast(pl.Float64), size=size, printed=is_enough
        )

    rows = pl.concat(own(metric) for metric in spec.metrics.values() if metric.published).collect()
    series = [*GROUP, "metric"]
    for period in sorted(shown, key=str):
        inside = _c("window_start").is_between(period.start or date.min, period.end or date.max)
        skipped = _c("size").filter(inside & ~_c("printed")).sum().over(series)
        smallest = pl.when(inside & _c("printed")).then("size").rank("ordinal").over(series).eq_missing(1)
        rows = rows.with_columns(printed=_c("printed") & ~(smallest & skipped.is_between(0, spec.hide_below, "none")))
    return rows


def _has_unit(spec: Spec) -> pl.Expr:
    return on_metrics(metric for metric in spec.metrics.values() if metric.has_unit)


def rounded_figures(figures: pl.Expr, cases: pl.Expr, spec: Spec) -> pl.Expr:
    """On few cases a share is in whole points: three decimals of it and of its interval would tell its counts."""
    is_many = cases >= _MIN_CASES_FOR_DECIMALS
    share = pl.when(is_many).then(figures.round(_DECIMALS)).otherwise(figures.round(_DECIMALS - 1))
    return pl.when(_has_unit(spec)).then(figures.round_sig_figs(_DECIMALS)).otherwise(share)


def trend_gaps(over_time: Tables) -> pl.DataFrame:
    """The table of that name in the JSON and the attachments."""
    judged = over_time["gaps"].filter(_JUDGED, on_metrics(metric for metric in METRICS.values() if metric.primary))
    return judged.drop("ratio", "reason", "cases_needed")
