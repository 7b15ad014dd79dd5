"""The measure stage: every published rate, gap and verdict, as a pure function of the counts."""

from dataclasses import replace

import polars as pl

from equita.pipeline.core.measure.cells import widened
from equita.pipeline.core.measure.conflicts import conflicts
from equita.pipeline.core.measure.count_arrays import to_arrays, total
from equita.pipeline.core.measure.decision_parts import decision_part_views
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.gaps import adjusted_gaps, against_reference, gaps, segment_gaps
from equita.pipeline.core.measure.group_metrics import calibration, group_metric, weights
from equita.pipeline.core.measure.like_gaps import gap_factors
from equita.pipeline.core.measure.lottery import lottery_estimates
from equita.pipeline.core.measure.representation import representation
from equita.pipeline.core.measure.tipping import gap_tipping_points
from equita.pipeline.core.measure.verdict_tables import verdict_tables
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.view import GROUP_KEY, Tables


def measure(counts: Counts, spec: Spec, among: Counts | None = None) -> Tables:
    """`among` is as for `widened`."""
    cells = widened(counts, spec, among)
    tables = metric_tables(cells, spec) | verdict_tables(cells, spec)
    decided = replace(cells, group_counts=cells.group_counts.filter(pl.col("n") > 0))
    tables["representation"] = representation(decided, spec)
    if spec.has_decision:
        pairs = against_reference(decided.group_counts, counts.references, spec)
        tables |= {
            "calibration": calibration(cells.score_counts, spec),
            "conflicts": conflicts(pairs, spec),
            "tipping_points": pl.concat([gap_tipping_points(pairs, spec), tables["tipping_points"]]),
            "lottery_estimates": lottery_estimates(decided.group_counts, spec),
            "weights": weights(counts.group_counts, spec),
        }
    return {view.name: view.frame() for view in measures.VIEWS} | {
        name: table.sort([column for column in GROUP_KEY if column in table.columns], maintain_order=True)
        for name, table in tables.items()
    }


def metric_tables(cells: Counts, spec: Spec) -> Tables:
    """The views with each metric of each group, and its gap from the reference."""
    rows, published = cells.group_counts, [metric for metric in spec.metrics.values() if metric.published]
    arrays, pairs = to_arrays(rows, spec), against_reference(rows, cells.references, spec)
    own = {name: group_metric(metric, rows.select(GROUP_KEY), arrays, spec) for name, metric in spec.metrics.items()}
    compared = [*published, *(spec.metrics[name] for metric in published for name in metric.between)]
    # A group whose cases are all under way has only the metrics that count those.
    has_row = {metric: (arrays["n"] > 0) | (total(arrays, metric.denominator) > 0) for metric in compared}
    each = (gaps(metric, pairs).filter(has_row[metric][pairs.first]) for metric in compared)
    all_gaps = with_doubts(measures.GAPS.conform(pl.concat(each)), cells, spec)
    in_segments = segment_gaps(cells, spec)
    adjusted = with_doubts(adjusted_gaps(in_segments, all_gaps, cells, spec), cells, spec)
    return decision_part_views(own, all_gaps, with_doubts(in_segments, cells, spec), cells, spec) | {
        "group_metrics": pl.concat(own[metric.name].filter(has_row[metric]) for metric in published),
        "gaps": all_gaps.filter(pl.col("metric").is_in([metric.name for metric in published])),
        "adjusted_gaps": adjusted,
        "gap_factors": gap_factors(adjusted, cells.like_factor_sums, spec),
    }
