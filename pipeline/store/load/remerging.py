"""Take loads out of a log with ids: go back to before the first of them, and merge the later ones again.

No file is read. What each load delivered is known from its rows, the history, the duplicates and the quarantine.
"""

from dataclasses import replace

from equita.pipeline.progress import collecting_warnings
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import (
    Load,
    delivered_by,
    id_list,
    last_version_before,
    read_loads,
    record_unload,
)
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.pipeline.store.merge.duplicates import repeated_sql
from equita.pipeline.store.merge.history import typed_history_sql
from equita.pipeline.store.merge.withdrawals import apply_withdrawals, list_withdrawals, uncount_withdrawals
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings


def remerge_without(store: Store, settings: Settings, unloaded: list[Load]) -> None:
    """Inside the caller's transaction. The loads are of one kind, and in order."""
    kind, first, ids = unloaded[0].kind, unloaded[0].id, id_list(unloaded)
    uncount_withdrawals(store, unloaded[0])
    later = read_loads(store, f"kind = '{kind}' AND status = 'loaded' AND id > {first} AND id NOT IN {ids}")
    list_withdrawals(store)
    store.execute(f"DELETE FROM withdrawals WHERE kind <> '{kind}' OR by_load < {first} OR by_load IN {ids}")
    _set_aside_deliveries(store, kind, later)
    _go_back(store, kind, first, id_list([*unloaded, *later]))
    record_unload(store, unloaded)
    loader = BatchLoader(store, settings, ())
    with collecting_warnings():  # they were given when the files came
        for load in later:
            again = _deliver_again(store, load)
            apply_withdrawals(store, settings, again)
            loader.merge_again(again)
    apply_withdrawals(store, settings, None)


def _set_aside_deliveries(store: Store, kind: FileKind, later: list[Load]) -> None:
    """Copy into temporary tables all that the `later` loads delivered, repeated or outranked."""
    ids = id_list(later)
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE later_ranges AS FROM duplicates WHERE load_id IN {ids};
            CREATE OR REPLACE TEMP TABLE later_versions AS
                FROM (FROM {kind} UNION ALL BY NAME {typed_history_sql(store, kind)})
                WHERE load_id IN {ids} OR load_id IN (SELECT of_load FROM later_ranges)
                    OR outranked_by IN {ids} AND load_id IN (SELECT id FROM loads WHERE status = 'loaded');
            CREATE OR REPLACE TEMP TABLE later_entries AS
                FROM (FROM quarantine UNION ALL SELECT * EXCLUDE (cleared_by) FROM old_quarantine)
                WHERE load_id IN {ids}"""
    )


def _go_back(store: Store, kind: FileKind, first: int, undone: str) -> None:
    """Give the tables the content that they had before the load `first`."""
    outranked = f"""load_id < {first} AND outranked_by >= {first}
                    AND load_id IN (SELECT id FROM loads WHERE kind = '{kind}' AND status = 'loaded')"""
    before = last_version_before(first, "history")
    store.execute(
        f"""DELETE FROM {kind} WHERE load_id >= {first};
            INSERT INTO {kind} BY NAME
                SELECT * EXCLUDE (outranked_by, since) FROM ({typed_history_sql(store, kind)}) WHERE {outranked};
            DELETE FROM history WHERE {outranked};
            UPDATE history SET load_id = {before},
                outranked_by = CASE WHEN outranked_by = load_id THEN {before} ELSE least(outranked_by, {before} - 1) END
                WHERE load_id IN {undone} AND since <= {before};
            DELETE FROM history WHERE load_id IN {undone};
            DELETE FROM duplicates WHERE load_id IN {undone}"""
    )
    quarantine.undo_loads(store, first, undone)


def _deliver_again(store: Store, load: Load) -> Load:
    """Insert the load's rows and bad rows. Return it without the counts that merging will add again.

    What remains of those counts is of rows that have since been erased, or removed by retention.
    """
    versions = "FROM later_versions WHERE coalesce(outranked_by > load_id, true)"
    own = f"{versions} AND load_id = {load.id}"
    repeated = repeated_sql(versions, f"FROM later_ranges WHERE load_id = {load.id}")
    # A duplicate's own row number is not kept. It takes a negative one, which no other row of the load has.
    lowest = store.value(f'SELECT least(min("row"), 0) {own}')
    store.execute(f"INSERT INTO {load.kind} BY NAME SELECT * EXCLUDE (outranked_by, since) {own}")
    duplicates = store.value(
        f"""INSERT INTO {load.kind} BY NAME SELECT * EXCLUDE (outranked_by, since)
                REPLACE ({load.id} AS load_id, {lowest} - row_number() OVER () AS "row")
            FROM (SELECT * EXCLUDE (repeated_by) FROM ({repeated})
                UNION ALL FROM later_versions WHERE outranked_by <= load_id AND {delivered_by(load)})"""
    )
    store.execute(
        f"""INSERT INTO quarantine SELECT * REPLACE ({load.id} AS load_id, NULL AS since)
            FROM later_entries WHERE {delivered_by(load)}"""
    )
    ((outranked, corrected),) = store.rows(
        f"""SELECT count(*), count(*) FILTER (id IN (SELECT id {own})) FROM later_versions
            WHERE outranked_by = {load.id} AND load_id < {load.id}"""
    )
    corrected = min(corrected, load.corrections)
    return replace(
        load,
        duplicate=load.duplicate - duplicates,
        corrections=load.corrections - corrected,
        replaced=max(load.replaced - (outranked - corrected), 0),
    )
