"""The figures of each window, for the charts over time."""

import re
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import Any

import polars as pl

from equita.pipeline.core.measure import metric_tables
from equita.pipeline.core.measure.cells import widened
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.period_figures import shown_rows
from equita.schemas.counts import Counts
from equita.schemas.periods import Period, shift, window_end, window_starts
from equita.schemas.projections import amounts_within_segments
from equita.schemas.safe_figures import TREND_RATES, TREND_SCORES
from equita.schemas.spec import Spec
from equita.schemas.views.counts import MODEL_VERSIONS
from equita.schemas.views.measures import ADJUSTED_GAPS, GAPS, GROUP_METRICS
from equita.schemas.views.view import GROUP, GROUP_KEY, KEY, Tables, View
from equita.schemas.vocabulary import METRICS, Metric, Verdict

_DECIMALS = 3
_MIN_CASES_FOR_DECIMALS = 1000
_JUDGED = pl.col("verdict") != Verdict.NOT_ASSESSABLE.value
_MAX_WINDOWS = 48
_EMPTY_WINDOWS_AT_THE_END = 3  # enough to show that the log has stopped, without squeezing it out of the chart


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


def trend(published: Tables, windows: pl.DataFrame, hiding: Hiding, shown: Collection[Period], spec: Spec) -> Tables:
    """Rounded figures with no counts, which would give away by subtraction a window where a group is small.

    `shown` are the periods whose counts the report prints.
    """
    first = min(
        (day for day in (*windows["window_start"][:1], *(period.start or date.min for period in shown))),
        default=date.min,
    )
    in_reach = (pl.col("grain") == spec.every) & (pl.col("window_start") >= first)
    counts = Counts.from_tables(published).map_windows(lambda frame: frame.filter(in_reach))
    cells = widened(hiding.groups.counts(replace(counts, score_counts=counts.score_counts.clear())), spec, counts)
    pooled, charted = (
        metric_tables(cells, spec) if hiding.groups.shown_as else {},
        pl.col("window_start").is_in(windows["window_start"].implode()),
    )
    views: tuple[View[Any], ...] = GROUP_METRICS, GAPS, ADJUSTED_GAPS
    own = {view: published[view.name].filter(in_reach) for view in views}
    own[ADJUSTED_GAPS] = amounts_within_segments(published, spec).filter(in_reach)
    pooled |= {ADJUSTED_GAPS.name: amounts_within_segments(pooled, spec)} if pooled else {}
    rates, raw, within = (
        shown_rows(view, rows, pooled.get(view.name, rows), hiding).filter(
            charted, ~hiding.hides("group_name", pl.col("metric"))
        )
        for view, rows in own.items()
    )
    chosen = pl.col("metric").is_in([metric.name for metric in spec.watched if metric.compare == "within_segments"])
    sizes, key = _sizes(cells.group_counts, shown, spec), [*GROUP_KEY, "metric"]
    gaps = pl.concat([raw.filter(~chosen), within.filter(chosen)], how="diagonal").join(
        sizes, key, maintain_order="left"
    )
    theirs = sizes.select(*KEY, "metric", reference="group_name", reference_cases="cases", reference_printed="printed")
    gaps = gaps.join(theirs, [*KEY, "metric", "reference"], "left", maintain_order="left").filter(
        pl.col("size") >= spec.hide_below
    )
    told = _JUDGED & pl.col("printed") & pl.col("reference_printed").fill_null(False) & pl.col("gap").is_not_null()
    gaps = gaps.with_columns(
        pl.when(told)
        .then(rounded_figures(pl.col("gap", "ci_low", "ci_high"), pl.min_horizontal("cases", "reference_cases"), spec))
        .name.keep(),
        verdict=pl.when(told).then("verdict").otherwise(pl.lit(Verdict.NOT_ASSESSABLE.value)),
        ratio=None,
        cases_needed=None,
    )
    mature = pl.col("window_start").is_in(windows.filter(state="mature")["window_start"].implode())
    primary = [metric for metric in spec.metrics.values() if metric.primary]
    rates = rates.join(sizes.filter("printed"), key, maintain_order="left").filter(
        pl.col("metric").is_in([metric.name for metric in primary]),
        mature | ~pl.col("metric").is_in([metric.name for metric in primary if metric.needs_outcomes]),
        pl.col("denominator") >= max(spec.min_cases, spec.hide_below),
        pl.col("value").is_not_null(),
    )
    has_interval = (pl.col("cases") >= _MIN_CASES_FOR_DECIMALS) | _is_amount(spec)
    rates = rates.with_columns(
        rounded_figures(pl.col("value"), pl.col("cases"), spec).name.keep(),
        pl.when(has_interval).then(rounded_figures(pl.col("ci_low", "ci_high"), pl.col("cases"), spec)).name.keep(),
    )
    scored = pl.col("scored_positive") + pl.col("scored_negative")
    scores = cells.group_counts.filter(charted, mature, scored >= max(spec.min_cases, spec.hide_below))
    scores = scores.join(
        sizes.filter("printed", metric="base_rate"), GROUP_KEY, "semi", maintain_order="left"
    ).with_columns(
        mean_score=((pl.col("score_sum_positive") + pl.col("score_sum_negative")) / scored).round(_DECIMALS),
        outcome_rate=(pl.col("scored_positive") / scored).round(_DECIMALS),
    )
    return {
        "gaps": GAPS.conform(gaps),
        "model_versions": counts.model_versions.filter(charted).with_columns(n=pl.lit(None, pl.Int64)),
        TREND_RATES.name: TREND_RATES.conform(rates),
        TREND_SCORES.name: TREND_SCORES.conform(scores),
    }


def no_trend() -> Tables:
    """The tables of `trend`, with no rows."""
    return {view.name: view.frame() for view in (GAPS, MODEL_VERSIONS, TREND_RATES, TREND_SCORES)}


def _sizes(cells: pl.DataFrame, shown: Collection[Period], spec: Spec) -> pl.DataFrame:
    """By window, group and metric: its `cases`, the `size` of its cell, and whether its figures are `printed`.

    Where the windows that a shown period skips hold only a few people, the smallest of the others is skipped too.
    """

    def people_of(name: str, cases: pl.Expr) -> pl.Expr:
        return pl.coalesce(pl.col(f"^{re.escape(name)}\\.people$"), cases).cast(pl.Float64)

    def own(metric: Metric) -> pl.LazyFrame:
        cases = pl.col("n") if metric.restates else pl.sum_horizontal(metric.denominator)
        size = people_of(metric.name, cases) if metric.hidden_with else people_of("selection_rate", pl.col("n"))
        is_enough = (size >= spec.hide_below) & (people_of(metric.name, cases) >= spec.min_cases)
        return cells.lazy().select(
            *GROUP_KEY, metric=pl.lit(metric.name), cases=cases.cast(pl.Float64), size=size, printed=is_enough
        )

    rows, series = (
        pl.concat(own(metric) for metric in spec.metrics.values() if metric.published).collect(),
        [*GROUP, "metric"],
    )
    for period in sorted(shown, key=str):
        inside = pl.col("window_start").is_between(period.start or date.min, period.end or date.max)
        skipped = pl.col("size").filter(inside & ~pl.col("printed")).sum().over(series)
        smallest = pl.when(inside & pl.col("printed")).then("size").rank("ordinal").over(series).eq_missing(1)
        rows = rows.with_columns(
            printed=pl.col("printed") & ~(smallest & skipped.is_between(0, spec.hide_below, "none"))
        )
    return rows


def _is_amount(spec: Spec) -> pl.Expr:
    return pl.col("metric").is_in([metric.name for metric in spec.metrics.values() if metric.unit == "amount"])


def rounded_figures(figures: pl.Expr, cases: pl.Expr, spec: Spec) -> pl.Expr:
    """On few cases a share is in whole points: three decimals of it and of its interval would tell its counts."""
    share = (
        pl.when(cases >= _MIN_CASES_FOR_DECIMALS).then(figures.round(_DECIMALS)).otherwise(figures.round(_DECIMALS - 1))
    )
    return pl.when(_is_amount(spec)).then(figures.round_sig_figs(_DECIMALS)).otherwise(share)


def trend_gaps(over_time: Tables) -> pl.DataFrame:
    """The table of that name in the JSON and the attachments."""
    primary = [metric.name for metric in METRICS.values() if metric.primary]
    judged = over_time["gaps"].filter(_JUDGED, pl.col("metric").is_in(primary))
    return judged.drop("ratio", "reason", "cases_needed")
