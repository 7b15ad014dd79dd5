"""Blank an erased id that a swapped cell has put among the groups, segments, model versions or breakdown levels.

Only a long value that few rows hold is taken for an id, or erasing the case "1" would blank a group coded 1.
"""

from collections.abc import Iterable
from itertools import product

import polars as pl

from equita.pipeline.store.db.row_tables import KINDS, stored_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import with_past

_MIN_LENGTH = 6
_MAX_ROWS = 4
_LABELS = ("attribute_", "breakdown_", "segment", "model_version")
_STRAY = "IN (SELECT id FROM strays)"
_OF_TEXT = "data_type IN ('VARCHAR', 'VARCHAR[]')"
# Wherever a table of counts or alerts names a group or a level.
_NAMING_COLUMNS = ("attributes", "segment", "model_version", "level", "group_name", "reference", "parts", "subject")


def label_columns(columns: Iterable[str]) -> list[str]:
    return [column for column in columns if column.startswith(_LABELS)]


def possible_ids(rows: pl.DataFrame) -> pl.Series:
    """The labels of these rows that could be an id."""
    counts = pl.concat(rows[column].rename("id").value_counts() for column in label_columns(rows.columns))
    return counts.filter(pl.col("count") <= _MAX_ROWS, pl.col("id").str.len_chars() >= _MIN_LENGTH)["id"]


def blank_stray_ids(store: Store) -> list[str]:
    """Blank the ids of the temporary table `erasing` wherever they stand as a label, and return those found."""
    tables = {kind: own for kind in KINDS if (own := label_columns(stored_columns(store, kind)))}
    labels = [
        "SELECT unnest([segment, model_version] || attributes) AS id, n FROM archived_cells",
        *(f"SELECT unnest([{', '.join(own)}]), 1 FROM {kind}" for kind, own in tables.items()),
        *(f"SELECT unnest([{', '.join(own)}]), 0 FROM past_{kind}" for kind, own in tables.items()),
        "SELECT level, n FROM archived_breakdown",
        "SELECT unnest(attributes), 0 FROM archived_undecided",
        "SELECT unnest(attributes), 0 FROM archived_undated",
    ]
    if not store.value(
        f"""CREATE OR REPLACE TEMP TABLE strays AS SELECT id FROM ({" UNION ALL ".join(labels)})
            WHERE id IN (SELECT id FROM erasing WHERE length(id) >= {_MIN_LENGTH})
            GROUP BY id HAVING sum(n) <= {_MAX_ROWS}"""
    ):
        return []
    found = [stray for (stray,) in store.rows("FROM strays")]
    for kind, own in tables.items():
        for table, column in product(with_past(kind), own):
            store.execute(f"UPDATE {table} SET {column} = NULL WHERE {column} {_STRAY}")
    _blank_in_counts_and_alerts(store, [stray.lower() for stray in found])
    return found


def _blank_in_counts_and_alerts(store: Store, strays: list[str]) -> None:
    """Blank the name or, in a column that must have one, delete the row."""
    for table, column, data_type, may_be_blank in store.rows(
        f"""SELECT table_name, column_name, data_type, is_nullable FROM duckdb_columns()
            SEMI JOIN (FROM duckdb_tables() WHERE NOT temporary) USING (table_oid)
            WHERE {_OF_TEXT} AND list_contains($names, column_name)""",
        names=list(_NAMING_COLUMNS),
    ):
        if data_type == "VARCHAR[]":
            blanked = f'list_transform("{column}", lambda part: if(list_contains($strays, lower(part)), NULL, part))'
            change, where = f'UPDATE {table} SET "{column}" = {blanked}', f'"{column}" IS DISTINCT FROM {blanked}'
            if table == "reference_groups":  # it is then chosen anew
                change = f"DELETE FROM {table}"
        else:  # an intersection's name joins its parts with +
            change = f'UPDATE {table} SET "{column}" = NULL' if may_be_blank else f"DELETE FROM {table}"
            where = f"""list_has_any(string_split(lower("{column}"), '+'), $strays)"""
        store.execute(f"{change} WHERE {where}", strays=strays)
