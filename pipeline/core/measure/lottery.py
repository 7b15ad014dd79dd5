"""The `lottery_estimates` view: rates that need the outcomes of refusals, estimated from cases accepted at random."""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.bounds import unobserved_by_decision
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, people, to_arrays, total, with_columns
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.schemas.spec import Spec
from equita.schemas.views.measures import LOTTERY_ESTIMATES
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import ALPHA, LOTTERY_RATE, METRICS, Metric, Reason


def lottery_estimates(group_counts: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    if not (spec.lottery_among and spec.outcome and spec.outcome.observed_for == "yes"):
        return LOTTERY_ESTIMATES.frame()
    cells, keys = to_arrays(group_counts, spec), group_counts.select(GROUP_KEY)
    explored = cells["explored_positive"] + cells["explored_negative"]
    suspect = with_columns(keys, suspect=_scores_not_random(cells) & (spec.lottery_among == "all"))
    too_few = people(LOTTERY_RATE, cells) < spec.min_cases
    reason = np.select(
        [suspect.select(pl.col("suspect").any().over(KEY)).to_series(), too_few],
        [Reason.LOTTERY_NOT_RANDOM, Reason.TOO_FEW_CASES],
        "",
    )
    known = np.where(reason == "", 1, np.nan)
    ppv = RateEstimator(METRICS["ppv"]).estimate(cells, ALPHA)
    drawn = RateEstimator(LOTTERY_RATE).estimate(cells, ALPHA)
    frames = []
    for metric in (metric for metric in METRICS.values() if metric.primary and "no" in metric.needs_outcomes_of):
        value = _rate(metric, cells, ppv.value, drawn.value, spec)
        # The two samples' margins add as in Newcombe's interval.
        moves = np.array(
            [
                [_rate(metric, cells, end, drawn.value, spec) for end in (ppv.low, ppv.high)],
                [_rate(metric, cells, ppv.value, end, spec) for end in (drawn.low, drawn.high)],
            ]
        )
        low = np.maximum(value - np.hypot(*(value - moves.min(1))), 0)
        high = np.minimum(value + np.hypot(*(moves.max(1) - value)), 1)
        why = np.where(np.isnan(value) & (reason == ""), Reason.NO_CASES, reason)
        figures = {"value": value * known, "ci_low": low * known, "ci_high": high * known}
        frames.append(with_columns(keys, metric=metric.name, explored=explored, reason=why, **figures))
    return LOTTERY_ESTIMATES.conform(pl.concat(frames))


def _rate(metric: Metric, cells: CountArrays, ppv: Floats, drawn: Floats, spec: Spec) -> Floats:
    """Return the rate among mature cases, if the selected are positive at `ppv` and the lottery's cases at `drawn`."""
    assert spec.outcome
    selected = cells["selected"] - cells["pending_selected"]
    refused = unobserved_by_decision(cells, spec.outcome)[1]
    tp = selected * ppv
    fn = refused * drawn if spec.lottery_among == "refused" else (selected + refused) * drawn - tp
    fn = np.clip(fn, 0, refused)
    return ratio(*fraction(metric, {"tp": tp, "fp": selected - tp, "fn": fn, "tn": refused - fn}))


def _scores_not_random(cells: CountArrays) -> Flags:
    """Whether the lottery cases' mean score is too far from everyone's for a random draw among all cases."""
    labelled = total(cells, ("scored_positive", "scored_negative"))
    mean = ratio(total(cells, ("score_sum_positive", "score_sum_negative")), labelled)
    variance = ratio(total(cells, ("score_squares_positive", "score_squares_negative")), labelled) - mean**2
    shift = ratio(cells["explored_score_sum"], cells["explored_scored"]) - ratio(cells["score_sum"], cells["scored"])
    allowed = np.sqrt(np.maximum(variance, 0)) * np.maximum(ratio(4, np.sqrt(cells["explored_scored"])), 0.3)
    return np.asarray(abs(shift) > allowed + 1e-9)
