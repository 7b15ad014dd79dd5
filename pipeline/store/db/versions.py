"""A row's versions. The one that counts is in its table, from `load_id` on. The others are in that table's past.

A past version has `to_load`, the load that ended it. If that is its own load, it was delivered and never counted.
"""

from equita.pipeline.store.db.store import Store
from equita.schemas.rows import FileKind


def with_past(*tables: str) -> list[str]:
    return [name for table in tables for name in (table, f"past_{table}")]


def versions_sql(table: str) -> str:
    """SQL for all the versions, with `to_load` NULL in the current ones."""
    return f"(FROM {table} UNION ALL BY NAME FROM past_{table})"


def past_sql(kind: FileKind) -> str:
    """SQL for the past versions, with those that need no copy since the load that ended them has the same lines."""
    return f"""(FROM past_{kind} UNION ALL SELECT {kind}.* REPLACE (repeats.load_id AS load_id), of_load
                FROM {kind} JOIN (FROM repeats WHERE load_id < of_load) AS repeats
                ON of_load = {kind}.load_id AND "row" BETWEEN first_row AND last_row)"""


def end_rows(store: Store, table: str, where: str, to_load: int, **parameters: object) -> int:
    """Move rows to the past, and return their number. `where` calls their table `old`."""
    rows = f"FROM {table} AS old WHERE {where}"
    if ended := store.value(f"INSERT INTO past_{table} SELECT *, {to_load} {rows}", **parameters):
        store.execute(f"DELETE {rows}", **parameters)
    return int(ended)


def forget_past(store: Store, kind: FileKind, loads: str) -> None:
    """Delete the versions that `loads`, a list in SQL, ended. `forgotten` tells that the store cannot undo those."""
    store.execute(
        f"""INSERT INTO forgotten SELECT load_id, to_load, count(*) FROM {past_sql(kind)}
                WHERE to_load IN {loads} AND load_id < to_load GROUP BY ALL;
            DELETE FROM past_{kind} WHERE to_load IN {loads};
            DELETE FROM past_quarantine WHERE to_load IN {loads};
            DELETE FROM repeats WHERE greatest(load_id, of_load) IN {loads}"""
    )
