"""The figures of each window, for the charts over time."""

from dataclasses import replace
from datetime import date

import polars as pl

from equita.pipeline.core.measure.gaps import against_reference, gaps
from equita.pipeline.core.measure.group_metrics import group_metrics
from equita.pipeline.core.measure.matching import allow_for_matches
from equita.pipeline.core.measure.people import with_people
from equita.pipeline.core.measure.whole_decision import whole_decision
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.counts import Counts
from equita.schemas.further_metrics import AMOUNT, STAGE, with_judged_gap
from equita.schemas.periods import Period, shift, window_end, window_starts
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.safe_figures import TREND_FURTHER_GAPS, TREND_RATES, TREND_SCORES
from equita.schemas.spec import Spec
from equita.schemas.views.measures import GAPS
from equita.schemas.views.view import GROUP_KEY, KEY, Tables
from equita.schemas.vocabulary import METRICS, Verdict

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


def trend(counts: Counts, windows: pl.DataFrame, suppression: Suppression, spec: Spec) -> Tables:
    """Rounded figures with no counts, which would give away by subtraction a window where a group is small."""
    shown = (pl.col("grain") == spec.every) & pl.col("window_start").is_in(windows["window_start"].implode())
    in_windows = counts.map_windows(lambda frame: frame.filter(shown))
    pooled = with_people(suppression.counts(replace(in_windows, score_counts=counts.score_counts.clear())))
    group_counts = pooled.group_counts.filter(_size("selection_rate") >= spec.hide_below)
    figures = pl.when(_JUDGED).then(pl.col("gap", "ci_low", "ci_high").round(_DECIMALS)).name.keep()
    all_gaps = allow_for_matches(gaps(against_reference(group_counts, pooled.references, spec), spec), pooled, spec)
    scored = pl.col("scored_positive") + pl.col("scored_negative")
    mature = group_counts.join(windows.filter(state="mature"), "window_start", "semi", maintain_order="left")
    size = pl.min_horizontal(scored, _size("base_rate"))
    scores = mature.filter(size >= max(spec.min_cases, spec.hide_below)).with_columns(
        mean_score=((pl.col("score_sum_positive") + pl.col("score_sum_negative")) / scored).round(_DECIMALS),
        outcome_rate=(pl.col("scored_positive") / scored).round(_DECIMALS),
    )
    further_rates, further_gaps = _further(in_windows, suppression, spec)
    if not spec.has_decision:
        all_gaps, group_counts, mature = all_gaps.clear(), group_counts.clear(), mature.clear()
    return {
        "gaps": GAPS.conform(all_gaps.with_columns(figures, ratio=None, cases_needed=None)),
        "model_versions": pooled.model_versions.with_columns(n=pl.lit(None, pl.Int64)),
        TREND_RATES.name: pl.concat([_rates(group_counts, mature, spec), further_rates]),
        TREND_FURTHER_GAPS.name: further_gaps,
        TREND_SCORES.name: TREND_SCORES.conform(scores),
    }


def no_trend(counts: Counts) -> Tables:
    """The tables of `trend`, with no rows."""
    views = (GAPS, TREND_FURTHER_GAPS, TREND_RATES, TREND_SCORES)
    return {"model_versions": counts.model_versions.clear()} | {view.name: view.frame() for view in views}


def _rates(group_counts: pl.DataFrame, mature: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    rates, fewest = group_metrics(group_counts, spec), max(spec.min_cases, spec.hide_below)
    shown = (
        rates.filter(pl.col("denominator") >= fewest, pl.col("value").is_not_null(), metric=metric.name).join(
            (mature if metric.needs_outcomes else group_counts).filter(_size(metric.name) >= fewest),
            GROUP_KEY,
            "semi",
            maintain_order="left",
        )
        for metric in METRICS.values()
        if metric.primary
    )
    return TREND_RATES.conform(
        pl.concat(shown).with_columns(_rounded_rate("denominator", "value", "ci_low", "ci_high"))
    )


def _rounded_rate(cases: str, value: str, *interval: str) -> list[pl.Expr]:
    """On few cases, a rate in whole points and with no interval: three decimals of each would tell its counts."""
    many = pl.col(cases) >= _MIN_CASES_FOR_DECIMALS
    rate = pl.when(many).then(pl.col(value).round(_DECIMALS)).otherwise(pl.col(value).round(_DECIMALS - 1))
    return [rate, pl.when(many).then(pl.col(*interval).round(_DECIMALS)).name.keep()]


def _further(in_windows: Counts, suppression: Suppression, spec: Spec) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each stage's pass rate and each amount's mean, where a group has enough of them; and their gaps."""
    if not (spec.stages or spec.amounts):
        return TREND_RATES.frame(), TREND_FURTHER_GAPS.frame()
    pooled = suppression.counts(in_windows)
    figures, fewest = whole_decision(pooled, spec), max(spec.min_cases, spec.hide_below)
    key, value, gap = [*GROUP_KEY, "metric"], ("value", "low", "high"), ("gap", "ci_low", "ci_high")
    stages = figures["stage_gaps"].with_columns(
        metric=f"{STAGE}:" + pl.col("stage"), n="reached", value="pass_rate", low="pass_rate_low", high="pass_rate_high"
    )
    amounts = with_judged_gap(figures["amount_gaps"], spec).with_columns(
        metric=f"{AMOUNT}:" + pl.col("amount"), value="mean", low="mean_low", high="mean_high"
    )
    rounded = (
        stages.with_columns(*_rounded_rate("n", *value), pl.col(gap).round(_DECIMALS)),
        amounts.with_columns(pl.col(*value, *gap).round_sig_figs(_DECIMALS)),
    )
    few = pooled.person_sums.filter(OF_WHOLE_GROUP, pl.col("people") < fewest)
    rows = pl.concat(rounded, how="diagonal").filter(pl.col("n") >= fewest)
    rows = rows.join(few, key, "anti", maintain_order="left")
    both_shown = rows.join(rows.select(*KEY, "metric", reference="group_name"), [*KEY, "metric", "reference"], "semi")
    judged = both_shown.filter(_JUDGED).with_columns(ratio=None, cases_needed=None).sort(key)
    return TREND_RATES.conform(rows.with_columns(ci_low="low", ci_high="high")), TREND_FURTHER_GAPS.conform(judged)


def _size(metric: str) -> pl.Expr:
    """The people behind a metric's denominator or, where they were not counted, all the cases."""
    return pl.coalesce(pl.col(rf"^{metric}\.people$"), "n")


def trend_gaps(over_time: Tables) -> pl.DataFrame:
    """The table of that name in the JSON and the attachments."""
    primary = [metric.name for metric in METRICS.values() if metric.primary]
    judged = over_time["gaps"].filter(_JUDGED, pl.col("metric").is_in(primary))
    return judged.drop("ratio", "reason", "cases_needed")
