"""The `adjusted_gaps` view: gaps within each segment (a product, say), weighted by its share of all cases."""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import obstacle
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, people, person_column, with_columns
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.gaps import ReferencePairs, against_reference
from equita.pipeline.core.measure.intervals import Estimate, ratio
from equita.pipeline.core.measure.matching import allow_for_matches
from equita.pipeline.core.measure.people import with_people
from equita.pipeline.core.measure.tolerance import ratio_limit, tolerances, verdicts
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.measures import ADJUSTED_GAPS
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import METRICS, Metric, Reason, Verdict

# With less than this share of the cases in segments that hold both groups, the gap says little about the whole.
MIN_COVERAGE = 0.5


def adjusted_gaps(counts: Counts, raw_gaps: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    if counts.segment_counts.is_empty():
        return ADJUSTED_GAPS.frame()
    counts = with_people(counts)
    share = pl.col("n").sum().over(*KEY, "segment") / pl.col("n").sum().over(KEY)
    pairs = against_reference(counts.segment_counts.with_columns(share=share), counts.references, spec, "segment")
    raw = raw_gaps.select(*GROUP_KEY, "metric", raw_gap="gap")
    adjusted = pl.concat(_one_metric(metric, pairs, spec) for metric in METRICS.values() if metric.is_rate)
    compared = adjusted.join(raw, on=[*GROUP_KEY, "metric"], how="left", nulls_equal=True)
    # Rounded, so that float noise around a gap of zero has no sign.
    reversed_sign = pl.col("gap").round(9) * pl.col("raw_gap").round(9) < 0
    return allow_for_matches(ADJUSTED_GAPS.conform(compared.with_columns(sign_reversed=reversed_sign)), counts, spec)


def _one_metric(metric: Metric, pairs: ReferencePairs, spec: Spec) -> pl.DataFrame:
    blocked = obstacle(metric, spec)
    within = RateEstimator(metric).difference(pairs.group, pairs.reference, pairs.alpha)
    shared = ~np.isnan(within.value) & (not blocked)
    # Rows are sorted by group, so each group's segments lie together and sum in a fixed order.
    group = pairs.keys.select(pl.struct(GROUP_KEY).rle_id()).to_series().to_numpy().astype(np.int64)

    def summed(values: np.ndarray | int) -> np.ndarray:
        return np.bincount(group, np.where(shared, values, 0))

    def people_compared(side: CountArrays) -> np.ndarray:
        """The fewest people that the shared segments can hold, since a person may be in several."""
        counted_again = np.nan_to_num(ratio(summed(side.get(person_column(metric, "counted_again"), 0)), summed(1)))
        return np.asarray(summed(people(metric, side)) - counted_again)

    coverage = summed(pairs.group["share"])
    weight = ratio(pairs.group["share"], coverage[group])
    known = np.where(coverage > 0, 1, np.nan)

    def weighted(each: Estimate) -> Estimate:
        """The segments are independent, so their margins add as Newcombe adds two."""
        value = summed(weight * each.value) * known
        below, above = (np.sqrt(summed((weight * (end - each.value)) ** 2)) for end in (each.low, each.high))
        return Estimate(value, value - below, value + above)

    gap, keys = weighted(within), pairs.keys.drop("segment").unique(maintain_order=True)
    if limit := ratio_limit(metric, pairs.group, pairs.reference, pairs.alpha, spec.min_ratio):
        limit = limit._replace(first=weighted(limit.first), second=weighted(limit.second))
    ours, theirs = fraction(metric, pairs.group), fraction(metric, pairs.reference)
    enough = np.minimum(people_compared(pairs.group), people_compared(pairs.reference)) >= spec.min_cases
    verdict = verdicts(gap, enough & (coverage >= MIN_COVERAGE), tolerances(keys, spec), limit)
    reason = np.select(
        [coverage == 0, verdict == Verdict.NOT_ASSESSABLE, verdict == Verdict.INCONCLUSIVE],
        [Reason.NO_CASES, Reason.TOO_FEW_CASES, Reason.INTERVAL_TOO_WIDE],
        "",
    )
    return with_columns(
        keys,
        metric=metric.name,
        gap=gap.value,
        ci_low=gap.low,
        ci_high=gap.high,
        ratio=ratio(summed(weight * ratio(*ours)), summed(weight * ratio(*theirs))),
        verdict=verdict,
        reason=blocked or reason,
        coverage=coverage,
    )
