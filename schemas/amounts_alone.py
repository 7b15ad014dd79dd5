"""A log of amounts alone is counted as if every case were a no. This keeps that placeholder from being published."""

import polars as pl

from equita.schemas.spec import Spec
from equita.schemas.views.view import Tables

_COUNTS = ("group_counts", "segment_counts", "breakdown_counts")
_OF_YESES = ("gap_breakdown", "loop_risk", "logging_advice")  # those that `measure` does not leave empty itself


def without_decision(tables: Tables, spec: Spec) -> Tables:
    """The views with NULL for every count of yeses, noes and outcomes, if the log has no decision."""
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


def with_placeholders(tables: Tables, spec: Spec) -> Tables:
    """The published counts as they were counted, for what sums them again."""
    return tables | {
        name: tables[name].with_columns(pl.col(_of_a_decision(tables[name])).fill_null(0))
        for name in _COUNTS
        if name in tables and not spec.has_decision
    }


def _of_a_decision(counts: pl.DataFrame) -> list[str]:
    return [column for column, dtype in counts.schema.items() if dtype.is_numeric() and column != "n"]
