"""Leave a load one row for each key, before it is merged."""

import polars as pl

from equita.pipeline.store.db.row_tables import attribute_list, folded_sql, key_sql, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import id_name
from equita.schemas.settings import Settings


def resolve_repeated_ids(store: Store, settings: Settings, load: Load) -> int:
    """Keep the first of identical rows, and quarantine all rows of a key that differ. Return how many those are."""
    table, this_load, key = load.kind, f"load_id = {load.id}", key_sql(store, load.kind)
    # Hashes are cheaper to group than whole rows. The few ids that they single out are then compared in full.
    repeated_hashes = f"SELECT hash({key}) FROM {table} WHERE {this_load} GROUP BY 1 HAVING count(*) > 1"
    if not store.value(f"CREATE OR REPLACE TEMP TABLE repeated_hashes AS {repeated_hashes}"):
        return 0
    values = [folded_sql(c) if dtype == pl.String else c for c, dtype in value_columns(settings, table).items()]
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE repeated AS
            SELECT key, min("row") AS first_row, count(*) > 1 AS differs FROM (
                SELECT {key} AS key, min("row") AS "row" FROM {table}
                WHERE {this_load} AND hash({key}) IN (FROM repeated_hashes) GROUP BY key, {", ".join(values)}
            ) GROUP BY key"""
    )
    day, n, person = (c if c in value_columns(settings, table) else "NULL" for c in ("decided_on", "n", "person"))
    conflict = f"FROM {table} WHERE {this_load} AND {key} IN (SELECT key FROM repeated WHERE differs)"
    store.execute(
        f"""INSERT INTO quarantine SELECT $kind, load_id, "row", id, {day}, {n},
                $reason, $column, id, {attribute_list(settings, table)}, NULL, {person} {conflict}""",
        kind=table,
        reason=QuarantineReason.CONFLICTING_ID.value,
        column=id_name(settings, table),
    )
    conflicting = int(store.value(f"DELETE {conflict}"))
    load.quarantined += conflicting
    load.duplicate += store.value(
        f'DELETE FROM {table} USING repeated WHERE {this_load} AND {key} = repeated.key AND "row" > first_row'
    )
    return conflicting
