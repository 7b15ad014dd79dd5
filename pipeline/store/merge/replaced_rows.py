"""Delete the rows that a new version or a snapshot replaces, and keep the latest of them so that it can be unloaded.

The table `replacements` says who replaced whose rows. Rows that the new file repeats line by line, as a growing file
does, need no copy. The others go to `replaced_rows`, until the file's next version.
"""

from equita.pipeline.store.db.row_tables import stored_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load


def replace_rows(store: Store, load: Load, where: str) -> int:
    """Delete the decisions that match `where` in favour of this load, and return their number."""
    columns = ", ".join(f'"{name}"' for name in stored_columns(store, "decisions")[1:])
    content = f"count(*) AS n, sum(hash(hash({columns})))"
    earlier = store.rows(
        f'SELECT load_id, min("row"), max("row"), {content} FROM decisions WHERE {where} GROUP BY 1 ORDER BY n DESC'
    )
    for position, (load_id, first, last, rows, checksum) in enumerate(earlier):
        lines = f'SELECT {content} FROM decisions WHERE load_id = {load.id} AND "row" BETWEEN {first} AND {last}'
        kept = "lines" if position == 0 and store.rows(lines) == [(rows, checksum)] else "copy"
        store.execute(f"INSERT INTO replacements VALUES ({load_id}, {load.id}, {rows}, {first}, {last}, '{kept}')")
        if kept == "copy":
            copy = f"SELECT *, {load.id} AS replaced_by FROM decisions WHERE load_id = {load_id} AND {where}"
            store.execute(f"CREATE TABLE IF NOT EXISTS replaced_rows AS {copy} LIMIT 0")
            store.execute(f"INSERT INTO replaced_rows {copy}")
    return int(store.value(f"DELETE FROM decisions WHERE {where}")) if earlier else 0


def restore_rows(store: Store, loads: str) -> None:
    """Bring back the rows that `loads`, a list in SQL, replaced of other loads. Their own must still be stored."""
    store.execute(
        f"""INSERT INTO decisions SELECT new.* REPLACE (old.load_id AS load_id)
            FROM decisions AS new JOIN replacements AS old ON new.load_id = replaced_by
            WHERE kept = 'lines' AND "row" BETWEEN first_row AND last_row
                AND replaced_by IN {loads} AND old.load_id NOT IN {loads}"""
    )
    if has_copies(store):
        store.execute(
            f"""INSERT INTO decisions SELECT * EXCLUDE (replaced_by) FROM replaced_rows
                WHERE replaced_by IN {loads} AND load_id NOT IN {loads}"""
        )


def has_copies(store: Store) -> bool:
    return bool(store.value("SELECT 1 FROM duckdb_tables() WHERE table_name = 'replaced_rows'"))


def drop_copies(store: Store, where: str) -> int:
    """Delete all the copies kept for each load that has one matching `where`, and return their number."""
    if not has_copies(store):
        return 0
    loads = f"replaced_by IN (SELECT replaced_by FROM replaced_rows WHERE {where})"
    store.execute(f"UPDATE replacements SET kept = NULL WHERE {loads}")
    return int(store.value(f"DELETE FROM replaced_rows WHERE {loads}"))
