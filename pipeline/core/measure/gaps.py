"""Pair each group with the reference, judge its gaps and estimate the cases needed: the `gaps` view."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import awaiting_outcomes, obstacle, published_metrics, verdict_obstacle
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, people, take, to_arrays, with_columns
from equita.pipeline.core.measure.estimators import estimator_of
from equita.pipeline.core.measure.intervals import Estimate, Floats, ratio
from equita.pipeline.core.measure.tolerance import excesses, ratio_limit, tolerances, verdicts
from equita.schemas.further_metrics import amount_of
from equita.schemas.spec import Spec
from equita.schemas.views.measures import GAPS
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import ALPHA, METRICS, Metric, Reason, Verdict

# Nearer to the tolerance than this, no realistic number of cases settles a gap.
_MIN_MARGIN = 0.001


@dataclass(frozen=True)
class ReferencePairs:
    """Each group's counts beside those of the reference group in the same window."""

    keys: pl.DataFrame  # with `reference`
    group: CountArrays
    reference: CountArrays  # zeros where the reference has no case
    alpha: Floats  # 5%, shared among the groups compared in that window


def against_reference(counts: pl.DataFrame, references: dict[str, str], spec: Spec, *within: str) -> ReferencePairs:
    shared = [*KEY, *within]
    rows = counts.select(*shared, "group_name").with_row_index("row")
    rows = rows.with_columns(reference=pl.col("attribute").replace_strict(references, default=None).cast(pl.String))
    is_reference = pl.col("group_name") == pl.col("reference")
    paired = (
        rows.filter(~is_reference)
        .join(rows.filter(is_reference).select(*shared, other="row"), on=shared, how="left", nulls_equal=True)
        .sort("row")
        .with_columns(pl.col("other").fill_null(counts.height), compared=pl.col("group_name").n_unique().over(KEY))
    )
    cells = {name: np.append(values, 0) for name, values in to_arrays(counts, spec).items()}
    return ReferencePairs(
        paired.select(*GROUP_KEY, *within, "reference"),
        take(cells, paired["row"].to_numpy()),
        take(cells, paired["other"].to_numpy()),
        ALPHA / paired["compared"].to_numpy(),
    )


def cases_needed(
    metric: Metric,
    first: CountArrays,
    second: CountArrays,
    alpha: Floats | float,
    tolerance: Floats | float,
    min_ratio: float | None = None,
) -> Floats:
    """Return how many more cases in both groups, at the same rates, put the interval on one side of the limits."""

    def excesses_at(growth: Floats | float) -> Estimate:
        more = [{name: values * growth for name, values in side.items()} for side in (first, second)]
        gap = estimator_of(metric).difference(more[0], more[1], alpha)
        return excesses(gap, tolerance, ratio_limit(metric, more[0], more[1], alpha, min_ratio))

    over = excesses_at(1).value
    settles, outside = abs(over.max(0)) >= _MIN_MARGIN, over > 0
    growth = np.ones(settles.shape)  # with log.person, the further cases are of new people who come back as often
    for _ in range(12):  # an interval narrows about as the root of the cases, so this converges fast
        grown = excesses_at(growth)
        to_leave_one = np.where(outside, ratio(over - grown.low, over), np.inf).min(0)
        to_fit_all = ratio(grown.high - over, -over).max(0)
        too_wide = np.where(outside.any(0), to_leave_one, to_fit_all)
        growth = np.where(settles, np.maximum(growth * too_wide**2, 1), 1)
    counted = sum(side["n"] - side["immature"] * metric.needs_outcomes for side in (first, second))
    return np.where(settles, np.maximum(np.ceil((growth - 1) * counted), 1), np.nan)


def gaps(pairs: ReferencePairs, spec: Spec) -> pl.DataFrame:
    return pl.concat(metric_gaps(metric, pairs, spec) for metric in published_metrics(spec))


def metric_gaps(metric: Metric, pairs: ReferencePairs, spec: Spec) -> pl.DataFrame:
    """Return one metric's rows of the view `gaps`. A further metric gets no `cases_needed`."""
    sides = pairs.group, pairs.reference
    known = np.nan if obstacle(metric, spec) else 1
    no_verdict = verdict_obstacle(metric, spec)
    gap = Estimate(*(part * known for part in estimator_of(metric).difference(*sides, pairs.alpha)))
    ours, theirs = (fraction(metric, side) for side in sides)
    fewest = np.minimum(*(people(metric, side) for side in sides))
    tolerance, limit = tolerances(pairs.keys, spec), ratio_limit(metric, *sides, pairs.alpha, spec.min_ratio)
    if amount := amount_of(metric.name, spec):
        tolerance = np.full_like(tolerance, amount.tolerance)
    verdict = verdicts(gap, (fewest >= spec.min_cases) & (not no_verdict), tolerance, limit)
    undecided = verdict == Verdict.INCONCLUSIVE
    needed = np.full(len(verdict), np.nan)
    if metric.name in METRICS:
        first, second = (take(side, undecided) for side in sides)
        needed[undecided] = cases_needed(
            metric, first, second, pairs.alpha[undecided], tolerance[undecided], spec.min_ratio
        )
    reason = np.select(
        [
            awaiting_outcomes(metric, pairs.group) | awaiting_outcomes(metric, pairs.reference),
            fewest == 0,
            verdict == Verdict.NOT_ASSESSABLE,
            undecided,
        ],
        [Reason.OUTCOMES_PENDING, Reason.NO_CASES, Reason.TOO_FEW_CASES, Reason.INTERVAL_TOO_WIDE],
        "",
    )
    return GAPS.conform(
        with_columns(
            pairs.keys,
            metric=metric.name,
            gap=gap.value,
            ci_low=gap.low,
            ci_high=gap.high,
            ratio=ratio(ratio(*ours), ratio(*theirs)) * known,
            verdict=verdict,
            reason=obstacle(metric, spec) or no_verdict or reason,
            cases_needed=needed,
        )
    )
