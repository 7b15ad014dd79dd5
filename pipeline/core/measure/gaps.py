"""Compare each group with the reference: overall, between like cases, and in each level of each dimension."""

from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules, awaiting_outcomes, obstacle, verdict_obstacle
from equita.pipeline.core.measure.cells import cells_in, level_cells
from equita.pipeline.core.measure.compare import Comparison, cases_needed, compare
from equita.pipeline.core.measure.count_arrays import Sets, people, with_columns
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.intervals import Floats, ratio
from equita.pipeline.core.measure.like_gaps import like_gaps
from equita.pipeline.core.measure.pairs import SEGMENTS, Pairs, pair_up
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.causes import GAP_BREAKDOWN
from equita.schemas.views.measures import ADJUSTED_GAPS
from equita.schemas.views.view import GROUP_KEY, KEY, LEVEL_KEY
from equita.schemas.vocabulary import ALPHA, Metric, Reason, is_by_level


def against_reference(rows: pl.DataFrame, references: dict[str, str], spec: Spec, where: str | None = None) -> Pairs:
    """Each other group with the reference, in every window and level of `rows`. `where` is as for `pair_up`."""
    keys = (
        rows.select(GROUP_KEY).unique(maintain_order=True)
        if where
        else rows.select(name for name in LEVEL_KEY if name in rows)
    )
    keys = keys.with_columns(reference=pl.col("attribute").replace_strict(references, default=None).cast(pl.String))
    return pair_up(keys.filter(pl.col("group_name") != pl.col("reference")), rows, spec, where)


def shared_alpha(pairs: Pairs) -> Floats:
    """5%, shared among the groups that are compared with the reference in the pair's window."""
    first = pairs.first[pairs.strata.pair.first] if pairs.strata else pairs.first
    return np.asarray(ALPHA / np.maximum(pairs.cells["compared"][first], 1))


def gaps(metric: Metric, pairs: Pairs) -> pl.DataFrame:
    """One metric's rows of the view of that name, one for each pair."""
    alpha, needed = shared_alpha(pairs), np.full(pairs.keys.height, np.nan)
    found = compare(metric, pairs, alpha)
    if metric.published and (at := found.too_wide).any():
        needed[at] = cases_needed(metric, pairs.apart(metric, at), alpha[at])
    pending = np.logical_or(*pairs.sides(awaiting_outcomes(metric, pairs.cells)))
    reason = verdict_obstacle(metric, pairs.rules) or found.reasons((pending, Reason.OUTCOMES_PENDING))
    return with_columns(pairs.keys, **_columns(metric, found, pairs.rules), reason=reason, cases_needed=needed)


def segment_gaps(cells: Counts, spec: Spec) -> pl.DataFrame:
    """Rows of `adjusted_gaps`, less the raw gap, for every metric within segments."""
    if not spec.segmented:
        return ADJUSTED_GAPS.frame()
    frames, pairs = (
        [ADJUSTED_GAPS.frame()],
        against_reference(cells_in(cells, SEGMENTS), cells.references, spec, SEGMENTS),
    )
    for metric in filter(is_by_level, spec.metrics.values()):
        found, blocked = compare(metric, pairs, shared_alpha(pairs)), obstacle(metric, spec)
        columns = _columns(metric, found, spec) | {"coverage": found.coverage * (not blocked)}
        frames.append(with_columns(pairs.keys, **columns, reason=blocked or found.reasons()))
    return pl.concat(frames, how="diagonal_relaxed")


def adjusted_gaps(in_segments: pl.DataFrame, raw_gaps: pl.DataFrame, cells: Counts, spec: Spec) -> pl.DataFrame:
    """The view: the gaps between like cases where there are factors, and else those of `segment_gaps`."""
    names = [metric.name for metric in spec.like_metrics]
    names += (metric.name for metric in spec.metrics.values() if metric.restates in names)
    frames = [in_segments.filter(~pl.col("metric").is_in(names))]
    frames += (like_gaps(spec.metrics[name], raw_gaps.filter(metric=name), cells, spec) for name in names)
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
    pairs = against_reference(level_cells(by_level, sums, counts, spec), counts.references, spec)
    # The log's own dimensions share one 5%, and the other attributes another.
    family = Sets.of(pairs.keys.with_columns(own=pl.col("dimension").is_in(list(spec.dimensions))), [*KEY, "own"])
    frames = [GAP_BREAKDOWN.frame()]
    for metric in (metric for metric in spec.metrics.values() if is_by_level(metric) and not obstacle(metric, spec)):
        fewest = np.ceil(np.minimum(*pairs.sides(people(metric, pairs.cells))))
        comparisons = np.maximum(family.each(family.sum(1.0 * (fewest >= spec.min_cases))), 1)
        found = compare(metric, pairs, ALPHA / comparisons)
        figures = {"value": found.first.value, "reference_value": found.second.value, "people": fewest}
        figures |= {"cases": found.cases[0], "reference_cases": found.cases[1], "comparisons": comparisons}
        rows = with_columns(pairs.keys, **_columns(metric, found, spec), **figures, standard_error=found.variance**0.5)
        frames.append(GAP_BREAKDOWN.conform(rows).filter(fewest > 0))
    return with_doubts(pl.concat(frames), counts, spec)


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
