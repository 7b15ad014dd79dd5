"""The views on each group by itself: `group_metrics`, `calibration` and the training `weights`."""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import awaiting_outcomes, obstacle
from equita.pipeline.core.measure.bounds import extremes
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, to_arrays, with_columns
from equita.pipeline.core.measure.estimators import RateEstimator, estimator_of
from equita.pipeline.core.measure.intervals import Estimate, ratio
from equita.schemas.spec import Spec
from equita.schemas.views.measures import CALIBRATION, GROUP_METRICS, WEIGHTS
from equita.schemas.vocabulary import ALPHA, BAND_RATE, METRICS, Metric, Reason


def group_metric(metric: Metric, keys: pl.DataFrame, cells: CountArrays, spec: Spec) -> pl.DataFrame:
    """One metric's rows of `group_metrics`, one for each of `keys`."""
    blocked = obstacle(metric, spec)
    known = np.nan if blocked else 1
    numerator, denominator = (part * known for part in fraction(metric, cells))
    estimate = Estimate(*(part * known for part in estimator_of(metric).estimate(cells, ALPHA)))
    no_cases = np.where(awaiting_outcomes(metric, cells), Reason.OUTCOMES_PENDING, Reason.NO_CASES)
    bounds = [np.full(keys.height, np.nan)] * 2
    if spec.outcome and metric.needs_outcomes and metric.is_rate and metric.published:
        bounds = [ratio(*extreme) for extreme in extremes(metric, cells, spec.outcome)]
    return GROUP_METRICS.conform(
        with_columns(
            keys,
            metric=metric.name,
            numerator=numerator,
            denominator=denominator,
            value=estimate.value,
            ci_low=estimate.low,
            ci_high=estimate.high,
            reason=blocked or np.where(denominator == 0, no_cases, ""),
            bound_low=bounds[0],
            bound_high=bounds[1],
        )
    )


def calibration(score_counts: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    bands = score_counts.filter(pl.col("labelled") > 0)
    rate = RateEstimator(BAND_RATE).estimate(to_arrays(bands, spec), ALPHA)
    curve = bands.with_columns(n="labelled", mean_score=pl.col("score_sum") / pl.col("labelled"))
    return CALIBRATION.conform(with_columns(curve, outcome_rate=rate.value, ci_low=rate.low, ci_high=rate.high))


def weights(group_counts: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    return WEIGHTS.frame() if obstacle(METRICS["base_rate"], spec) else reweighing_weights(group_counts)


def reweighing_weights(group_counts: pl.DataFrame) -> pl.DataFrame:
    """Return Kamiran and Calders' weight for each pair of group and outcome that occurs in the whole log."""
    whole_log = group_counts.filter(grain="all")
    cases = pl.concat(
        whole_log.select("attribute", "group_name", positive=pl.lit(positive), cases=pl.sum_horizontal(cells))
        for positive, cells in ((True, ["tp", "fn"]), (False, ["fp", "tn"]))
    ).filter(pl.col("cases") > 0)

    def cases_by(*columns: str) -> pl.Expr:
        return pl.col("cases").sum().over("attribute", *columns).cast(pl.Float64)

    weight = cases_by("group_name") * cases_by("positive") / (cases_by() * pl.col("cases"))
    return WEIGHTS.conform(cases.with_columns(weight=weight))
