"""Merge a load's rows by `log.id`: drop duplicates, quarantine conflicts, and apply corrections to earlier rows."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.core.count.names import group_key
from equita.pipeline.database import literal
from equita.pipeline.progress import warn
from equita.pipeline.read.ages import CENTURY
from equita.pipeline.store.checks.misspelt_keys import bare_key_sql
from equita.pipeline.store.db.row_tables import attribute_list, folded_sql, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import HeldBack, Load
from equita.pipeline.store.merge import history
from equita.pipeline.store.merge.duplicates import record_duplicates
from equita.schemas.data_warnings import WarningKind
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import id_name
from equita.schemas.settings import Settings
from equita.schemas.spec import amount_column, attribute_column

# A file is held back if more rows than both of these change a decision's date or group.
_MAX_MOVED_ROWS = 20
_MAX_MOVED_SHARE = 0.05
_MIN_OVERWRITTEN_ROWS = 5  # fewer can be most of a small file, and still be corrections


def resolve_repeated_ids(store: Store, settings: Settings, load: Load) -> int:
    """Keep the first of identical rows, and quarantine all rows of an id that differ. Return how many those are."""
    table, this_load = load.kind, f"load_id = {load.id}"
    # Hashes are cheaper to group than whole rows. The few ids that they single out are then compared in full.
    repeated_hashes = f"SELECT hash(id) AS key FROM {table} WHERE {this_load} GROUP BY key HAVING count(*) > 1"
    if not store.value(f"CREATE OR REPLACE TEMP TABLE repeated_hashes AS {repeated_hashes}"):
        return 0
    values = [folded_sql(c) if dtype == pl.String else c for c, dtype in value_columns(settings, table).items()]
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE repeated AS
            SELECT id, min("row") AS first_row, count(*) > 1 AS differs FROM (
                SELECT id, min("row") AS "row" FROM {table}
                WHERE {this_load} AND hash(id) IN (FROM repeated_hashes) GROUP BY id, {", ".join(values)}
            ) GROUP BY id"""
    )
    day, n, person = (c if c in value_columns(settings, table) else "NULL" for c in ("decided_on", "n", "person"))
    conflict = f"FROM {table} WHERE {this_load} AND id IN (SELECT id FROM repeated WHERE differs)"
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
        f'DELETE FROM {table} USING repeated WHERE {this_load} AND {table}.id = repeated.id AND "row" > first_row'
    )
    return conflicting


def merge_by_id(store: Store, settings: Settings, load: Load, later_files: Sequence[str]) -> None:
    """Drop duplicates, and let a differing row correct the stored one. `later_files` sort after this one."""
    table = load.kind
    if not store.value(f"SELECT 1 FROM {table} WHERE load_id < {load.id} LIMIT 1"):
        return
    if load.quarantined or load.filtered:  # else a row would count with values that its file no longer gives
        set_aside = f"""SELECT id FROM quarantine WHERE load_id = {load.id} AND (reason <> '{QuarantineReason.FILTERED}'
                        OR id NOT IN (SELECT id FROM {table} WHERE load_id = {load.id}))"""
        now_invalid = f"load_id IN {load.earlier_versions} AND id IN ({set_aside})"
        load.replaced += history.move_to_history(store, settings, table, now_invalid, load.id)
    columns = value_columns(settings, table)
    withdrawn = "old.outcome IS NOT NULL AND new.outcome IS NULL" if "outcome" in columns else "false"
    respelt = [f"new.{c} <> old.{c}" for c, dtype in columns.items() if dtype == pl.String]
    # The limit cuts nothing. It tells DuckDB which side is the small one, or it would hash the whole store.
    arrived = f"FROM {table} WHERE load_id = {load.id} LIMIT {load.received - load.duplicate}"
    if not store.value(f"SELECT 1 FROM {table} SEMI JOIN ({arrived}) USING (id) WHERE load_id < {load.id} LIMIT 1"):
        return  # as on most nights, which thus read no stored column but the ids
    # `matches` pairs each new row with the stored row of its id. history.py reads it too.
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE matches AS
            SELECT new."row" AS new_row, old.load_id AS old_load, old."row" AS old_row, {withdrawn} AS withdrawn,
                {" OR ".join(_differs(c, dtype) for c, dtype in columns.items())} AS corrects,
                NOT corrects AND ({" OR ".join(["false", *respelt])}) AS respelt,
                corrects AND ({_moved_sql(settings, load)}) AS moved,
                corrects AND ({_reversed_sql(settings, load)}) AS reversed, false AS noted
            FROM {table} AS old JOIN ({arrived}) AS new USING (id) WHERE old.load_id < {load.id}"""
    )
    history.ignore_stale_repeats(store, settings, load)
    if store.value("SELECT bool_or(corrects) FROM matches"):
        if table == "people":
            _check_keys_name_the_same_people(store, settings, load)
        elif not load.confirmed and (load.is_partial or not load.is_fetch):  # a whole fetch is a snapshot
            _hold_back_mass_corrections(store, settings, load)
            _warn_of_reused_ids(store, settings, load)
        _warn_of_doubtful_corrections(store, settings, load, later_files)
        corrected = 'EXISTS (FROM matches WHERE corrects AND old_load = stored.load_id AND old_row = stored."row")'
        load.corrections += history.move_to_history(store, settings, table, corrected, load.id)
    if duplicates := store.value(
        f'DELETE FROM {table} WHERE load_id = {load.id} AND "row" IN (SELECT new_row FROM matches WHERE NOT corrects)'
    ):
        load.duplicate += duplicates
        repeated = 'SELECT old_load AS load_id, old_row AS "row" FROM matches WHERE NOT corrects AND NOT noted'
        record_duplicates(store, load, repeated)


def _differs(column: str, dtype: pl.DataType | type[pl.DataType]) -> str:
    new, old = f"new.{column}", f"old.{column}"
    if dtype != pl.String:
        return f"({new} IS DISTINCT FROM {old})"
    folded = f"{folded_sql(new)} IS DISTINCT FROM {folded_sql(old)}"
    return f"CASE WHEN {new} IS DISTINCT FROM {old} THEN {folded} ELSE false END"


def _moved_sql(settings: Settings, load: Load) -> str:
    """SQL for whether a correction changes a date or a group. Filling in a blank, or deciding a case, does not."""
    columns, undeclared = value_columns(settings, load.kind), literal(group_key(None))
    if load.kind == "people":  # a group may well change, and a date of birth does not
        births = (column for column in columns if column.startswith("birth"))
        return " OR ".join(f"(new.{birth} - old.{birth}) % {CENTURY} <> 0" for birth in births) or "false"
    changes = [
        f"CASE WHEN {_differs(column, pl.String)} THEN {folded_sql(f'old.{column}')} <> {undeclared} END"
        for column in map(attribute_column, range(len(settings.attributes)))
        if column in columns
    ]
    if settings.people and "person" in columns:  # and so the groups that the registry gives
        new, old = bare_key_sql("new.person"), bare_key_sql("old.person")
        changes.append(f"CASE WHEN new.person <> old.person THEN {new} <> {old} END")
    if "decided_on" in columns:
        changes.append("new.decided_on <> old.decided_on AND (old.selected IS NOT NULL OR new.selected IS NULL)")
    return " OR ".join(changes) or "false"


def _reversed_sql(settings: Settings, load: Load) -> str:
    """SQL for whether a correction changes the decision in a log with no dates, where little else can differ."""
    columns = value_columns(settings, load.kind)
    if load.kind != "decisions" or "decided_on" in columns:
        return "false"
    decided = ["selected"] if settings.has_decision else [amount_column(i) for i in range(len(settings.amounts))]
    return " OR ".join(f"new.{name} <> old.{name}" for name in (*decided, "n", "n_selected") if name in columns)


def _are_many(corrections: int, load: Load) -> bool:
    return corrections > max(_MAX_MOVED_ROWS, _MAX_MOVED_SHARE * (load.received - load.filtered))


def _hold_back_mass_corrections(store: Store, settings: Settings, load: Load) -> None:
    """Refuse a file whose ids seem to name other decisions than the stored ones."""
    ((moved, other),) = store.rows(
        "SELECT count(*), mode(held_by) FROM matches JOIN loads ON loads.id = old_load WHERE corrects AND moved"
    )
    if _are_many(moved, load):
        raise HeldBack(
            f"{load.file} is held back: {moved:,} of its {load.received - load.filtered:,} rows have the "
            f"{settings.log.id_name} of a stored decision (most from {other}) but another date or group, and would "
            f"replace it as corrections. {_reused_id_remedies(settings, load)}"
        )


def _check_keys_name_the_same_people(store: Store, settings: Settings, load: Load) -> None:
    """Refuse a registry that changes most dates of birth, and warn of one that changes many groups."""
    ((known, corrected, moved),) = store.rows(
        "SELECT count(*), count(*) FILTER (corrects), count(*) FILTER (corrects AND moved) FROM matches"
    )
    doubt = f"If its {id_name(settings, 'people')} is numbered anew in each export, export a key that lasts"
    if moved > max(_MAX_MOVED_ROWS, known / 2) and not load.confirmed:
        raise HeldBack(
            f"{load.file} is held back: {moved:,} of the {known:,} people that it shares with the registry have "
            f"another date of birth, and all their cases would change groups. {doubt}. "
            f"If they really are corrections: equita run --accept {load.argument}"
        )
    if corrected > max(_MAX_MOVED_ROWS, known / 4) and not load.confirmed:
        warn(
            f"{load.file} changes {corrected:,} of the {known:,} people that it shares with the registry, for all "
            f"their past cases too. {doubt}, and take this file back with: equita unload"
        )


def _warn_of_reused_ids(store: Store, settings: Settings, load: Load) -> None:
    """Warn where reused ids are not held back: they overwrite most of a small file, or only the decision differs."""
    overwritten = store.rows(
        """SELECT held_by, count(*) AS n, accepted + duplicate FROM matches JOIN loads ON loads.id = old_load
           WHERE corrects AND (moved OR reversed) GROUP BY old_load, held_by, accepted, duplicate
           ORDER BY n DESC, old_load"""
    )
    rows = sum(n for _, n, _ in overwritten)
    if _are_many(rows, load) or any(n >= _MIN_OVERWRITTEN_ROWS and 2 * n > held for _, n, held in overwritten):
        load.warn(
            WarningKind.ROWS_NOT_REPEATED,
            rows,
            f"it replaces {rows:,} decisions as corrections, most of them from {overwritten[0][0]}, and they may be "
            f"other ones with the same {settings.log.id_name}. {_reused_id_remedies(settings, load)}",
            "log.id",
        )


def _reused_id_remedies(settings: Settings, load: Load) -> str:
    log = settings.log
    columns = ", ".join(f'"{name}"' for name in (*log.id_columns, log.time or "anno"))
    return (
        "If the numbering starts again in each file, set log.id to columns that together name one decision, as in "
        f"id = [{columns}], or remove it if there are none. If {log.id_name} names a person, move it from log.id to "
        f"log.person. If they really are corrections: equita run --accept {load.argument}"
    )


def _warn_of_doubtful_corrections(store: Store, settings: Settings, load: Load, later_files: Sequence[str]) -> None:
    if withdrawn := store.value("SELECT count(*) FROM matches WHERE corrects AND withdrawn"):
        warn(f"{load.file} leaves blank {withdrawn:,} outcomes that an earlier file gave. They are unknown again.")
    remedy = "If it holds the older values, deliver the newer ones again in a new file."
    if undone := history.count_undone(store, settings, load):
        warn(f"{load.file} takes {undone:,} rows back to values that another file had corrected. {remedy}")
    elif load.series == load.id and later_files:
        overwritten = """SELECT count(*), min(held_by) FROM matches JOIN loads ON loads.id = old_load
                       WHERE corrects AND held_by IN (SELECT unnest($later))"""
        ((rows, file),) = store.rows(overwritten, later=list(later_files))
        if rows:
            warn(f"{load.file} sorts before {file} but arrived after it, and so corrects {rows:,} rows. {remedy}")
