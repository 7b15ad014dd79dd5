"""Take loads out of the store: go back to before the first of them, and merge the later ones again.

No file is read. What each load delivered is known from its versions, its repeats and the quarantine.
"""

from dataclasses import replace

from equita.pipeline.progress import collecting_warnings
from equita.pipeline.store.db.row_tables import key_sql
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import past_sql, versions_sql
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import GONE, Load, id_list, read_loads, record, record_unload
from equita.pipeline.store.merge.endings import Endings
from equita.pipeline.store.merge.merging import merge
from equita.pipeline.store.merge.repeats import given_sql
from equita.pipeline.store.merge.scopes import is_keyed
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings


def undo_loads(store: Store, settings: Settings, unloaded: list[Load]) -> None:
    """Inside the caller's transaction. The loads are of one kind, in order, and none of their past is forgotten."""
    kind, first, ids = unloaded[0].kind, unloaded[0].id, id_list(unloaded)
    if is_keyed(settings, kind):
        merge_again(store, settings, kind, first, unloaded)
        return
    # Without keys, what a later load does to the other rows does not depend on these.
    replaced = f"""SELECT to_load, sum(n) AS n FROM (SELECT load_id, to_load, 1 AS n FROM {past_sql(kind)}
                   UNION ALL FROM forgotten) WHERE load_id IN {ids} GROUP BY 1"""
    store.execute(f"UPDATE loads SET replaced = replaced - n FROM ({replaced}) WHERE id = to_load")
    _go_back(store, kind, first, ids)
    record_unload(store, unloaded)


def merge_again(
    store: Store, settings: Settings, kind: FileKind, first: int, unloaded: list[Load], left_out: int | None = None
) -> None:
    """Merge the loads from `first` on again, without the `unloaded` ones, or without that load's row `left_out`."""
    ids = id_list(unloaded)
    endings = Endings(store, kind, key_sql(store, kind), f"to_load >= {first} AND to_load NOT IN {ids}")
    ended = f"""SELECT load_id, count(*) AS n FROM past_{kind}
                WHERE to_load >= {first} AND to_load IN {GONE} AND to_load > load_id GROUP BY 1"""
    store.execute(f"UPDATE loads SET replaced = replaced - n FROM ({ended}) WHERE id = load_id")
    later = read_loads(store, f"kind = '{kind}' AND status = 'loaded' AND id >= {first} AND id NOT IN {ids}")
    _set_aside(store, kind, id_list(later))
    _go_back(store, kind, first, id_list([*unloaded, *later]), f"to_load >= {first}")
    record_unload(store, unloaded)
    with collecting_warnings():  # they were given when the files came
        for load in later:
            again = _deliver_again(store, load, left_out if load.id == first else None)
            endings.apply(again)
            merge(store, settings, again)
            again.accepted = again.received - again.duplicate - again.quarantined - again.filtered
            record(store, replace(again, confirmed=load.confirmed))
    endings.apply()


def _set_aside(store: Store, kind: FileKind, later: str) -> None:
    """Copy into temporary tables all that the `later` loads gave or ended."""
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE later_repeats AS FROM repeats WHERE load_id IN {later};
            CREATE OR REPLACE TEMP TABLE later_versions AS FROM {versions_sql(kind)}
                WHERE load_id IN {later} OR to_load IN {later} OR load_id IN (SELECT of_load FROM later_repeats);
            CREATE OR REPLACE TEMP TABLE later_entries AS
                SELECT * EXCLUDE (to_load) FROM {versions_sql("quarantine")} WHERE load_id IN {later}"""
    )


def _go_back(store: Store, kind: FileKind, first: int, undone: str, ended: str = "") -> None:
    """Delete the versions of the loads `undone`, which start at `first`, and bring back those that they `ended`."""
    back = f"({ended or f'to_load IN {undone}'}) AND load_id < to_load AND load_id NOT IN {undone}"
    store.execute(
        f"""INSERT INTO {kind} SELECT * EXCLUDE (to_load) FROM {past_sql(kind)} WHERE {back};
            DELETE FROM {kind} WHERE load_id IN {undone};
            DELETE FROM past_{kind} WHERE load_id IN {undone} OR {back};
            DELETE FROM repeats WHERE load_id IN {undone}"""
    )
    quarantine.undo_loads(store, first, undone)


def _deliver_again(store: Store, load: Load, left_out: int | None) -> Load:
    """Insert the load's rows and bad rows. Return it without the counts that merging will add again.

    What remains of those counts is of rows that have since been erased, or removed by retention.
    """
    kind, key = load.kind, key_sql(store, load.kind)
    own = f"FROM later_versions WHERE load_id = {load.id}"
    kept = "true" if left_out is None else f'NOT (load_id = {load.id} AND "row" IS NOT DISTINCT FROM {left_out})'
    ((lowest, begun),) = store.rows(
        f'SELECT least(min("row"), 0), count(*) FILTER (to_load IS DISTINCT FROM load_id AND {kept}) {own}'
    )
    # A repeat's own row number is not kept. It takes a negative one, which no other row of the load has.
    given = store.value(
        f"""INSERT INTO {kind} SELECT * EXCLUDE (to_load, given_by) REPLACE (given_by AS load_id,
                if(load_id = given_by, "row", {lowest} - row_number() OVER ()) AS "row")
            FROM {given_sql("later_versions", f"({load.id})", "later_repeats")} WHERE {kept}"""
    )
    store.execute(
        f"""INSERT INTO quarantine SELECT * REPLACE ({load.id} AS load_id, NULL AS since) FROM later_entries
            WHERE load_id IN (SELECT id FROM loads WHERE series = {load.series}) AND {kept}
                AND {load.id} BETWEEN coalesce(since, load_id) AND load_id"""
    )
    ((ended, corrected),) = store.rows(
        f"""SELECT count(*), count(*) FILTER ({key} IN (SELECT {key} {own})) FROM later_versions
            WHERE to_load = {load.id} AND load_id < {load.id}"""
    )
    corrected = min(corrected, load.corrections)
    return replace(
        load,
        confirmed=True,  # it was let in once
        duplicate=load.duplicate - (given - begun),
        corrections=load.corrections - corrected,
        replaced=max(load.replaced - (ended - corrected), 0),
    )
