"""Turn the core's tables into the published views, and back. They differ in two ways.

A log of amounts alone is counted as if every case were a no, and that placeholder is not published. And
`metric_counts` has only the amounts by segment: the other metrics' rows are in `breakdown_sums`.
"""

import polars as pl

from equita.schemas.spec import Spec
from equita.schemas.views.causes import BREAKDOWN_SUMS
from equita.schemas.views.counts import METRIC_COUNTS
from equita.schemas.views.decision_parts import AMOUNT_GAPS
from equita.schemas.views.measures import ADJUSTED_GAPS
from equita.schemas.views.view import Tables

_COUNTS = ("group_counts", "segment_counts", "breakdown_counts")
_OF_YESES = ("loop_risk", "logging_advice")  # those that are not left empty already


def as_published(tables: Tables, spec: Spec) -> Tables:
    if METRIC_COUNTS.name in tables:
        rows = tables[METRIC_COUNTS.name].filter(pl.col("segment").is_null() | _has_choice(spec))
        tables = tables | {METRIC_COUNTS.name: rows}
    if spec.has_decision:
        return tables
    blank = {
        name: rows.with_columns(pl.lit(None, rows.schema[column]).alias(column) for column in _of_a_decision(rows))
        for name, rows in tables.items()
        if name in _COUNTS
    }
    blank |= {name: tables[name].clear() for name in _OF_YESES if name in tables}
    if "registry_matches" in tables:
        blank["registry_matches"] = tables["registry_matches"].with_columns(pl.col("decision").replace("no", "all"))
    return tables | blank


def as_counted(published: Tables, spec: Spec) -> Tables:
    """The published counts as they were counted, for what sums them again."""
    tables = dict(published)
    for name in () if spec.has_decision else _COUNTS:
        tables[name] = tables[name].with_columns(pl.col(_of_a_decision(tables[name])).fill_null(0))
    if spec.segmented and spec.watched:
        watched = pl.col("metric").is_in([metric.name for metric in spec.watched])
        rows = tables[BREAKDOWN_SUMS.name].filter(watched, ~_has_choice(spec), dimension=spec.segment_name)
        by_segment = METRIC_COUNTS.conform(rows.with_columns(segment="level"))
        tables[METRIC_COUNTS.name] = pl.concat([tables[METRIC_COUNTS.name], by_segment])
    return tables


def amounts_within_segments(tables: Tables, spec: Spec) -> pl.DataFrame:
    """As `adjusted_gaps` has them without policy.adjust_for, the amounts that the settings compare within segments."""
    chosen = [metric.subject for metric in spec.watched if metric.compare == "within_segments"]
    rows = tables.get(AMOUNT_GAPS.name, AMOUNT_GAPS.frame()).filter(pl.col("amount").is_in(chosen))
    figures = {"gap": "within_gap", "ci_low": "within_low", "ci_high": "within_high"}
    rows = rows.drop_nulls("verdict").with_columns(**figures, raw_gap="gap", metric="amount:" + pl.col("amount"))
    return ADJUSTED_GAPS.conform(pl.concat([ADJUSTED_GAPS.frame(), rows.drop("ratio")], how="diagonal"))


def _has_choice(spec: Spec) -> pl.Expr:
    return pl.col("metric").is_in([metric.name for metric in spec.watched if metric.compare])


def _of_a_decision(counts: pl.DataFrame) -> list[str]:
    return [column for column, dtype in counts.schema.items() if dtype.is_numeric() and column != "n"]
