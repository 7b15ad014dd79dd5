"""Count the store by the levels of each dimension, and archive those of `log.breakdown` when retention removes rows."""

from dataclasses import replace
from datetime import date

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count.breakdown import MODEL_VERSION, SEGMENT, Breakdown, count_breakdown, level_cells
from equita.pipeline.core.count.cells import attribute_columns
from equita.pipeline.database import literal
from equita.pipeline.progress import warn
from equita.pipeline.store.count.case_queries import case_relations, day_sql
from equita.pipeline.store.db.store import Store
from equita.schemas.counts import Counts
from equita.schemas.settings import Settings
from equita.schemas.spec import breakdown_column
from equita.schemas.text import fold


def count_store_breakdown(
    store: Store, settings: Settings, as_of: date, counts: Counts, monitor_counts: Counts
) -> Breakdown:
    if not (dimensions := _dimensions(settings)):
        return Breakdown()
    archived = {column: _archived(store, settings, name) for column, name in _own_columns(settings).items()}
    relations = case_relations(store, settings, as_of)
    breakdown = count_breakdown(relations, archived, dimensions, settings.spec, counts, monitor_counts)
    for warning in breakdown.warnings:
        warn(warning)
    return breakdown


def archive_breakdown(store: Store, settings: Settings, cutoff: date, as_of: date) -> None:
    """Add the cases decided before `cutoff` to the archived counts of each column of log.breakdown."""
    relations, attributes = case_relations(store, settings, as_of), ", ".join(attribute_columns(settings.spec))
    expiring = replace(relations, cases=relations.cases.filter(f"decided_on < {day_sql(cutoff)}"))
    for column, name in _own_columns(settings).items():
        cells = level_cells(expiring, settings.spec, column)
        cells.project(f"{literal(fold(name))}, level, bucket, [{attributes}], selected, positive, late, n").insert_into(
            "archived_breakdown"
        )
    if settings.log.breakdown:  # else each night would add its own cells to a bucket
        store.execute(
            """CREATE OR REPLACE TEMP TABLE archiving AS
                   SELECT * EXCLUDE (n), sum(n) AS n FROM archived_breakdown GROUP BY ALL;
               DELETE FROM archived_breakdown; INSERT INTO archived_breakdown FROM archiving; DROP TABLE archiving"""
        )


def _dimensions(settings: Settings) -> dict[str, str]:
    """The name in the log of each column of the cases that is a dimension. One that is named twice counts once."""
    log, found = settings.log, dict[str, str]()
    listed = [(breakdown_column(position), name) for position, name in enumerate(log.breakdown)]
    for column, name in [(MODEL_VERSION, log.model_version), (SEGMENT, log.segment), *listed]:
        if name and fold(name) not in map(fold, found.values()):
            found[column] = name
    return found


def _own_columns(settings: Settings) -> dict[str, str]:
    """The dimensions that the other archived counts do not keep."""
    return {column: name for column, name in _dimensions(settings).items() if column not in (SEGMENT, MODEL_VERSION)}


def _archived(store: Store, settings: Settings, name: str) -> DuckDBPyRelation:
    attributes = (f"attributes[{i + 1}] AS {column}" for i, column in enumerate(attribute_columns(settings.spec)))
    return store.connection.sql(
        f"""SELECT bucket, {", ".join(attributes)}, level, selected, positive, late, n
            FROM archived_breakdown WHERE dimension = {literal(fold(name))}"""
    )
