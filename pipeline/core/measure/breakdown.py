"""The `gap_breakdown` view: each gap within each level of a dimension, which shows a pocket that the average hides."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.measure.assessability import obstacle
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, people, with_columns
from equita.pipeline.core.measure.estimators import RateEstimator, repetition
from equita.pipeline.core.measure.gaps import ReferencePairs, against_reference
from equita.pipeline.core.measure.intervals import Floats, ratio
from equita.pipeline.core.measure.matching import allow_for_matches
from equita.pipeline.core.measure.people import with_person_columns
from equita.pipeline.core.measure.tolerance import ratio_limit, tolerances, verdicts
from equita.schemas.counts import Counts
from equita.schemas.person_sums import OF_WHOLE_GROUP, excess
from equita.schemas.spec import Spec
from equita.schemas.views.causes import GAP_BREAKDOWN
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import ALPHA, METRICS, Metric

_LEVEL_COLUMNS = [*GROUP_KEY, "dimension", "level"]


def gap_breakdown(
    by_level: pl.DataFrame, counts: Counts, spec: Spec, person_sums: Mapping[str, pl.DataFrame] | None = None
) -> pl.DataFrame:
    """Judge the gaps of `by_level`, a frame of `breakdown_counts`. `person_sums` is that of its `Breakdown`."""
    if by_level.is_empty():
        return GAP_BREAKDOWN.frame()
    if counts.person_sums.height:
        sums = level_people(by_level, counts, person_sums or {})
        by_level = with_person_columns(by_level, sums, _LEVEL_COLUMNS)
    pairs = against_reference(by_level, counts.references, spec, "dimension", "level")
    rates = (metric for metric in METRICS.values() if metric.is_rate and not obstacle(metric, spec))
    judged = pl.concat(_one_metric(metric, pairs, spec) for metric in rates)
    return allow_for_matches(judged, counts, spec).sort(_LEVEL_COLUMNS, maintain_order=True)


def level_people(by_level: pl.DataFrame, counts: Counts, person_sums: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """Each level's `cases`, `people`, `pairs` and `excess`, by rate.

    Cases that `person_sums` lacks, as archived ones, are taken to come back as often as the whole group's do.
    """
    figures, groups = ("people", "pairs", "excess"), counts.person_sums.filter(OF_WHOLE_GROUP)
    rates = [METRICS[name] for name in groups["metric"].unique() if name in METRICS and METRICS[name].is_rate]
    rows = pl.concat(
        by_level.select(*_LEVEL_COLUMNS, metric=pl.lit(rate.name), cases=pl.sum_horizontal(rate.denominator))
        for rate in rates
    )
    dimensions = {"": groups.clear(), **person_sums}.items()
    known = pl.concat(own.with_columns(dimension=pl.lit(name), level="segment") for name, own in dimensions)

    def folded(frame: pl.DataFrame) -> pl.DataFrame:
        """The rows at hand may spell a name otherwise than the whole log does."""
        keys = {name: {text: group_key(text) for text in frame[name].unique()} for name in ("group_name", "level")}
        return frame.with_columns(pl.col(name).replace(own).alias(f"{name}_key") for name, own in keys.items())

    of_group = [*GROUP_KEY, "metric"]
    of_level = [*KEY, "dimension", "group_name_key", "level_key", "metric"]
    rows = folded(rows)
    for sums, key, suffix in ((groups, of_group, "_of_group"), (folded(known), of_level, "_known")):
        named = (pl.col(name).alias(name + suffix) for name in ("cases", *figures))
        rows = rows.join(sums.with_columns(excess=excess()).select(*key, *named), key, "left", nulls_equal=True)
    unknown = (pl.col("cases") - pl.col("cases_known").fill_null(0)).clip(lower_bound=0) / pl.col("cases_of_group")
    totals = {name: pl.col(f"{name}_known").fill_null(0) + unknown * pl.col(f"{name}_of_group") for name in figures}
    return rows.filter(pl.col("cases") > 0).select(*_LEVEL_COLUMNS, "metric", "cases", **totals)


def rate_variance(k: Floats, n: Floats) -> Floats:
    """The sampling variance of k/n, with Agresti and Caffo's correction, so that a rate of 0 or 1 has some."""
    return (k + 1) * (n - k + 1) / (n + 2) ** 3


def _variance(metric: Metric, cells: CountArrays) -> Floats:
    repeated = repetition(metric, cells)
    return rate_variance(*fraction(metric, cells)) * (repeated.design_effect if repeated else 1)


def _one_metric(metric: Metric, pairs: ReferencePairs, spec: Spec) -> pl.DataFrame:
    ours, theirs = fraction(metric, pairs.group), fraction(metric, pairs.reference)
    fewest = np.ceil(np.minimum(people(metric, pairs.group), people(metric, pairs.reference)))
    enough = fewest >= spec.min_cases
    tried = pairs.keys.with_columns(enough=pl.Series(enough)).select(pl.sum("enough").over(KEY)).to_series()
    comparisons = np.maximum(tried.to_numpy(), 1)
    gap = RateEstimator(metric).difference(pairs.group, pairs.reference, ALPHA / comparisons)
    limit = ratio_limit(metric, pairs.group, pairs.reference, ALPHA / comparisons, spec.min_ratio)
    rows = with_columns(
        pairs.keys,
        metric=metric.name,
        gap=gap.value,
        ci_low=gap.low,
        ci_high=gap.high,
        verdict=verdicts(gap, enough, tolerances(pairs.keys, spec), limit),
        value=ratio(*ours),
        reference_value=ratio(*theirs),
        cases=ours[1],
        reference_cases=theirs[1],
        people=fewest,
        standard_error=np.sqrt(_variance(metric, pairs.group) + _variance(metric, pairs.reference)),
        comparisons=comparisons,
    )
    return GAP_BREAKDOWN.conform(rows.filter(fewest > 0))
