"""Bring `metric_counts` to the estimators, as more columns of the counts by group and by segment."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from equita.schemas.counts import Counts
from equita.schemas.further_metrics import further_metrics
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import Metric

_SUMS = ("cases", "total", "squares", "magnitudes")


def with_further_metrics(counts: Counts, spec: Spec) -> Counts:
    """The counts with each further metric's columns, and a row of zeros for a group with only cases under way."""
    if not (metrics := further_metrics(spec)):
        return counts
    sums, amounts = counts.metric_counts, [metric for metric in metrics if metric.unit == "amount"]
    return replace(
        counts,
        group_counts=_joined(counts.group_counts, sums.filter(pl.col("segment").is_null()), GROUP_KEY, metrics),
        segment_counts=_joined(counts.segment_counts, sums.drop_nulls("segment"), [*GROUP_KEY, "segment"], amounts),
    )


def _joined(counts: pl.DataFrame, sums: pl.DataFrame, key: Sequence[str], metrics: Sequence[Metric]) -> pl.DataFrame:
    columns = {
        f"{metric.name}.{name}": pl.col(name).filter(pl.col("metric") == metric.name).first()
        for metric in metrics
        for name in _SUMS
    }
    joined = counts.join(sums.group_by(key).agg(**columns), key, "full", nulls_equal=True, coalesce=True)
    return joined.with_columns(pl.selectors.numeric().fill_null(0)).sort(key)
