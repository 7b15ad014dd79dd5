"""Compare each group with the reference: overall, between like cases, and in each level of each dimension."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules, awaiting_outcomes, obstacle, verdict_obstacle
from equita.pipeline.core.measure.cells import level_cells
from equita.pipeline.core.measure.compare import Comparison, cases_needed, compare, with_weights
from equita.pipeline.core.measure.count_arrays import (
    CountArrays,
    Runs,
    of_metric,
    people,
    take,
    to_arrays,
    with_columns,
)
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.intervals import Floats, Integers, ratio
from equita.pipeline.core.measure.like_gaps import like_gaps
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.causes import GAP_BREAKDOWN
from equita.schemas.views.measures import ADJUSTED_GAPS
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import ALPHA, Metric, Reason, is_by_level


@dataclass(frozen=True)
class ReferencePairs:
    """Each group's cells beside those of the reference group in the same window, and part of it if they are parts."""

    keys: pl.DataFrame  # with `reference`
    rows: Integers  # the position of each group's own row among the cells
    group: CountArrays
    reference: CountArrays  # zeros where the reference has no case
    rules: VerdictRules

    @property
    def alpha(self) -> Floats:
        """5%, shared among the groups compared in the window."""
        return ALPHA / np.maximum(self.group["compared"], 1)


def against_reference(cells: pl.DataFrame, references: dict[str, str], spec: Spec, *within: str) -> ReferencePairs:
    shared = [*KEY, *within]
    rows = cells.select(*shared, "group_name").with_row_index("row")
    rows = rows.with_columns(reference=pl.col("attribute").replace_strict(references, default=None).cast(pl.String))
    is_reference = pl.col("group_name") == pl.col("reference")
    paired = (
        rows.filter(~is_reference)
        .join(rows.filter(is_reference).select(*shared, other="row"), on=shared, how="left", nulls_equal=True)
        .sort("row")
    )
    arrays = {name: np.append(values, 0) for name, values in to_arrays(cells, spec).items()}
    own, other = paired["row"].to_numpy(), paired["other"].fill_null(cells.height).to_numpy()
    keys = paired.select(*GROUP_KEY, *within, "reference")
    return ReferencePairs(keys, own, take(arrays, own), take(arrays, other), VerdictRules.of(spec, keys["attribute"]))


def gaps(metric: Metric, pairs: ReferencePairs) -> pl.DataFrame:
    """One metric's rows of the view of that name, one for each pair."""
    found, needed = (
        compare(metric, pairs.group, pairs.reference, pairs.alpha, pairs.rules),
        np.full(pairs.keys.height, np.nan),
    )
    if metric.published and (at := found.too_wide).any():
        first, second = (take(of_metric(side, metric), at) for side in (pairs.group, pairs.reference))
        needed[at] = cases_needed(metric, first, second, pairs.alpha[at], pairs.rules.at(at))
    pending = awaiting_outcomes(metric, pairs.group) | awaiting_outcomes(metric, pairs.reference)
    reason = verdict_obstacle(metric, pairs.rules) or found.reasons((pending, Reason.OUTCOMES_PENDING))
    return with_columns(pairs.keys, **_columns(metric, found, pairs.rules), reason=reason, cases_needed=needed)


def within_segments(
    metrics: Iterable[Metric], cells: Counts, spec: Spec
) -> Iterator[tuple[Metric, pl.DataFrame, Comparison]]:
    """Yield each metric with the pairs' keys and its gaps within segments, each weighted by its share of all cases."""
    rows = cells.segment_counts
    pairs, arrays = against_reference(rows, cells.references, spec, "segment"), to_arrays(rows, spec)
    segment, window, strata = Runs.of(rows, [*KEY, "segment"]), Runs.of(rows, KEY), Runs.of(pairs.keys, GROUP_KEY)
    keys, alpha, rules = (
        pairs.keys.drop("segment")[strata.first],
        pairs.alpha[strata.first],
        pairs.rules.at(strata.first),
    )
    for metric in metrics if pairs.keys.height else ():
        first = take(with_weights(metric, of_metric(arrays, metric), segment, window), pairs.rows)
        yield metric, keys, compare(metric, first, pairs.reference, alpha, rules, strata)


def segment_gaps(cells: Counts, spec: Spec) -> pl.DataFrame:
    """Rows of `adjusted_gaps`, less the raw gap, for every metric within segments."""
    frames = [ADJUSTED_GAPS.frame()]
    for metric, keys, found in (
        within_segments(filter(is_by_level, spec.metrics.values()), cells, spec) if spec.segmented else ()
    ):
        blocked = obstacle(metric, spec)
        columns = _columns(metric, found, spec) | {"coverage": found.coverage * (not blocked)}
        frames.append(with_columns(keys, **columns, reason=blocked or found.reasons()))
    return pl.concat(frames, how="diagonal_relaxed")


def adjusted_gaps(in_segments: pl.DataFrame, raw_gaps: pl.DataFrame, cells: Counts, spec: Spec) -> pl.DataFrame:
    """The view: the gaps between like cases where there are factors, and else those of `segment_gaps`."""
    names = [metric.name for metric in spec.like_metrics]
    names += (metric.name for metric in spec.metrics.values() if metric.restates in names)
    frames = [in_segments.filter(~pl.col("metric").is_in(names))]
    for name in names:
        raw = raw_gaps.filter(metric=name)
        compared = raw.join(cells.group_counts, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")["compared"]
        frames.append(like_gaps(spec.metrics[name], raw, ALPHA / np.maximum(compared.to_numpy(), 1), cells, spec))
    return with_raw_gaps(pl.concat(frames, how="diagonal_relaxed").drop("raw_gap"), raw_gaps)


def with_raw_gaps(rows: pl.DataFrame, raw_gaps: pl.DataFrame) -> pl.DataFrame:
    key = [*GROUP_KEY, "metric"]
    rows = rows.join(raw_gaps.select(*key, raw_gap="gap"), key, nulls_equal=True, maintain_order="left")
    # Rounded, so that float noise around a gap of zero has no sign.
    return ADJUSTED_GAPS.conform(
        rows.with_columns(sign_reversed=pl.col("gap").round(9) * pl.col("raw_gap").round(9) < 0)
    )


def gap_breakdown(by_level: pl.DataFrame, sums: pl.DataFrame, counts: Counts, spec: Spec) -> pl.DataFrame:
    """The view, from `breakdown_counts` and `breakdown_sums`. It shows a pocket that the average hides."""
    if by_level.is_empty():
        return GAP_BREAKDOWN.frame()
    pairs = against_reference(level_cells(by_level, sums, counts, spec), counts.references, spec, "dimension", "level")
    # The log's own dimensions share one 5%, and the other attributes another.
    family = Runs.of(pairs.keys.with_columns(own=pl.col("dimension").is_in(list(spec.dimensions))), [*KEY, "own"])
    frames = [GAP_BREAKDOWN.frame()]
    for metric in (metric for metric in spec.metrics.values() if is_by_level(metric) and not obstacle(metric, spec)):
        fewest = np.ceil(np.minimum(people(metric, pairs.group), people(metric, pairs.reference)))
        at, comparisons = fewest > 0, np.maximum(family.each(family.sum(1.0 * (fewest >= spec.min_cases))), 1)
        first, second = (take(of_metric(side, metric), at) for side in (pairs.group, pairs.reference))
        found = compare(metric, first, second, ALPHA / comparisons[at], pairs.rules.at(at))
        figures = {"value": found.first.value, "reference_value": found.second.value, "people": fewest[at]}
        figures |= {"cases": found.cases[0], "reference_cases": found.cases[1], "comparisons": comparisons[at]}
        frames.append(
            GAP_BREAKDOWN.conform(
                with_columns(
                    pairs.keys.filter(at),
                    **_columns(metric, found, spec),
                    **figures,
                    standard_error=np.sqrt(found.variance),
                )
            ).with_columns(row=pairs.rows[at])
        )
    return with_doubts(pl.concat(frames, how="diagonal").sort("row", maintain_order=True).drop("row"), counts, spec)


def _columns(metric: Metric, found: Comparison, rules: Spec | VerdictRules) -> dict[str, Any]:
    known = np.nan if obstacle(metric, rules) else 1
    figures = {
        **dict(zip(("gap", "ci_low", "ci_high"), found.gap, strict=True)),
        "ratio": ratio(found.first.value, found.second.value),
    }
    return {name: values * known for name, values in figures.items()} | {
        "metric": metric.name,
        "verdict": found.verdicts(),
    }
