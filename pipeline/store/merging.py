"""Reconcile the rows of a load, already in their table, with each other and with the rows that were there."""

import polars as pl

from equita.pipeline.progress import warn
from equita.pipeline.store.loads import Load
from equita.pipeline.store.rows import attribute_list, value_columns
from equita.pipeline.store.store import Store
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.settings import Settings


def replace_earlier_versions(store: Store, load: Load) -> None:
    """Without ids, a file replaces its own earlier rows: all of them, or those within its dates."""
    doomed = f"DELETE FROM decisions WHERE load_id IN {load.earlier_versions}"
    if "decided_on" in store.connection.table("decisions").columns:
        dates = {"first": load.first_day, "last": load.last_day}
        load.replaced = store.value(f"{doomed} AND decided_on BETWEEN $first AND $last", **dates)
    else:
        load.replaced = store.value(doomed)
    if load.replaced > load.received:
        span = f" from {load.first_day} to {load.last_day}" if load.first_day else ""
        warn(
            f"{load.file} has {load.received:,} rows and replaces {load.replaced:,} of its earlier ones{span}. "
            "If it was meant to add to them, give each export a name of its own, or set log.id."
        )


def settle_repeated_ids(store: Store, settings: Settings, load: Load) -> int:
    """Keep the first of identical rows, and quarantine all rows of an id that differ. Return how many those are."""
    table, mine = load.kind, f"load_id = {load.id}"
    # Hashes are cheaper to group than whole rows. The few ids that they single out are then compared in full.
    suspects = f"SELECT hash(id) AS key FROM {table} WHERE {mine} GROUP BY key HAVING count(*) > 1"
    store.execute(f"CREATE OR REPLACE TEMP TABLE suspects AS {suspects}")
    values = [f"lower({c})" if dtype == pl.String else c for c, dtype in value_columns(settings, table).items()]
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE repeated AS
            SELECT id, min("row") AS first_row, count(*) > 1 AS differs FROM (
                SELECT id, min("row") AS "row" FROM {table}
                WHERE {mine} AND hash(id) IN (FROM suspects) GROUP BY id, {", ".join(values)}
            ) GROUP BY id"""
    )
    dated, grouped = "decided_on" in value_columns(settings, table), table == "decisions"
    conflict = f"FROM {table} WHERE {mine} AND id IN (SELECT id FROM repeated WHERE differs)"
    store.execute(
        f"""INSERT INTO quarantine SELECT $kind, load_id, "row", id, {"decided_on" if dated else "NULL"},
                $reason, $column, id, {attribute_list(settings) if grouped else "[]"} {conflict}""",
        kind=table,
        reason=QuarantineReason.CONFLICTING_ID.value,
        column=settings.log.id,
    )
    conflicting = int(store.value(f"DELETE {conflict}"))
    load.quarantined += conflicting
    load.duplicate += store.value(
        f'DELETE FROM {table} USING repeated WHERE {mine} AND {table}.id = repeated.id AND "row" > first_row'
    )
    return conflicting


def merge_by_id(store: Store, settings: Settings, load: Load) -> int:
    """Drop duplicates, and let a differing row correct the stored one. Return how many outcomes became blank."""
    table = load.kind
    if not store.value(f"SELECT 1 FROM {table} WHERE load_id < {load.id} LIMIT 1"):
        return 0
    columns = value_columns(settings, table)
    withdrawn = "old.outcome IS NOT NULL AND new.outcome IS NULL" if "outcome" in columns else "false"
    met = store.value(
        f"""CREATE OR REPLACE TEMP TABLE met AS
            SELECT new."row" AS new_row, old.load_id AS old_load, old."row" AS old_row, {withdrawn} AS withdrawn,
                {" OR ".join(f"new.{c} IS DISTINCT FROM old.{c}" for c in columns)} AS corrects
            FROM {table} AS old JOIN {table} AS new USING (id)
            WHERE new.load_id = {load.id} AND old.load_id < {load.id}"""
    )
    if not met:
        return 0
    version = f"to_json(struct_pack({', '.join(f'{c} := stored.{c}' for c in columns)}))::VARCHAR"
    if store.value("SELECT bool_or(corrects) FROM met"):
        _set_aside_echoes(store, load, version)
        corrected = 'corrects AND stored.load_id = old_load AND stored."row" = old_row'
        store.execute(
            f"""INSERT INTO history SELECT '{table}', id, load_id, "row", {version}, {load.id}
                FROM {table} AS stored JOIN met ON {corrected}"""
        )
        load.corrections = store.value(f"DELETE FROM {table} AS stored USING met WHERE {corrected}")
    load.duplicate += store.value(
        f'DELETE FROM {table} WHERE load_id = {load.id} AND "row" IN (SELECT new_row FROM met WHERE NOT corrects)'
    )
    return int(store.value("SELECT count(*) FROM met WHERE corrects AND withdrawn"))


def _set_aside_echoes(store: Store, load: Load, version: str) -> None:
    """A growing file that repeats its own row does not undo the correction that another file has made since.

    The echo is noted in the history, so that it stays one when the files are read anew.
    """
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE echoes AS
            SELECT stored.id, new_row, {version} AS version, old_load
            FROM {load.kind} AS stored JOIN met ON corrects AND stored.load_id = $load AND stored."row" = new_row
            JOIN (
                SELECT id, arg_max(version, load_id) AS last_said, max(load_id) = $load AS was_echo FROM history
                WHERE kind = $kind AND (load_id IN {load.earlier_versions} OR load_id = $load) GROUP BY id
            ) AS past ON past.id = stored.id
            WHERE old_load NOT IN {load.earlier_versions} AND (was_echo OR last_said = {version})""",
        load=load.id,
        kind=load.kind,
    )
    store.execute(f"DELETE FROM history WHERE load_id = {load.id}")
    store.execute(f"INSERT INTO history SELECT '{load.kind}', id, {load.id}, new_row, version, old_load FROM echoes")
    store.execute("UPDATE met SET corrects = false WHERE new_row IN (SELECT new_row FROM echoes)")
