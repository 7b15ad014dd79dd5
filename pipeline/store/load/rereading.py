"""Read every loaded file again when the settings change how columns are read: in one transaction, or not at all."""

from collections.abc import Collection, Sequence
from functools import partial

from equita.pipeline.progress import say
from equita.pipeline.store.db.row_tables import KINDS, create_row_tables, has_same_ids, stored_columns
from equita.pipeline.store.db.scrubbing import request_scrub
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, id_list, is_unloaded, new_load, read_loads, record_unload
from equita.pipeline.store.ledger.sources import Source, identify, is_loaded, locate
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.pipeline.store.load.fetching import NothingNew, fetch
from equita.pipeline.store.merge.duplicates import repeated_sql
from equita.pipeline.store.merge.fetch_merging import check_dropped_rows
from equita.pipeline.store.merge.history import forget_changed_columns
from equita.pipeline.store.merge.snapshots import is_snapshot
from equita.pipeline.store.merge.withdrawals import apply_withdrawals, list_withdrawals
from equita.schemas.errors import InputRefused
from equita.schemas.rows import QUERY_NAMES, FileKind, id_columns, queried_kinds, row_sources
from equita.schemas.settings import Settings

_FILES_NAMED = 10
_UNCONFIRMED = '"row" = 0'  # marks the stale repeats of the last reading, until this one has recognised them


class FilesNeeded(Exception):
    """The files cannot be read anew. `cause` says why, and ends with what to do, as part of a sentence."""

    def __init__(self, cause: str) -> None:
        self.cause = cause


def reread_files(
    store: Store,
    settings: Settings,
    sources: list[Source],
    accepted: Collection[str] = (),
    unloaded: Sequence[Load] = (),
) -> list[Load]:
    """Replay the loads in their order. A file that is gone is not needed if later ones deliver all its rows.

    A query is fetched whole, in place of all earlier loads of its kind. `accepted` has the hashes of the files, and the
    names of the queries, that must not be held back. The loads `unloaded` are left out from now on.
    """
    kinds = tuple(row_sources(settings))
    found, gone = _find_earlier(store, settings, sources, kinds, unloaded)
    with store.transaction():
        if store.value("SELECT 1 FROM loads WHERE status = 'loaded'"):
            request_scrub(store)  # of the columns that the settings no longer name
        for kind in set(KINDS) - set(kinds):
            _forget_files(store, kind)
        _list_missing_rows(store, settings, gone, unloaded)
        record_unload(store, unloaded)
        _clear_rows(store, settings, gone)
        for _, load in found:
            load.confirmed |= load.sha256 in accepted
        try:
            loads = _replay(store, settings, sources, found, accepted)
        except InputRefused as refusal:
            raise FilesNeeded(f"one is refused: {refusal}\nMend that") from None
        _check_nothing_is_missing(store)
    for load in loads:
        say(load.message)
    return loads


def _replay(
    store: Store, settings: Settings, sources: list[Source], found: list[tuple[Source, Load]], accepted: Collection[str]
) -> list[Load]:
    loader, before_merge = BatchLoader(store, settings, sources), partial(_before_merge, store, settings)
    loads = []
    for kind in KINDS:
        _forget_other_source(store, settings, kind)
        if kind in queried_kinds(settings) and store.value(f"SELECT 1 FROM missing WHERE kind = '{kind}' LIMIT 1"):
            loads.append(_fetch_anew(loader, kind, QUERY_NAMES[kind] in accepted))
    loads += [loader.load(source.batches(settings), load, before_merge) for source, load in found]
    for source in sources:  # a growing file's new version can replace one that is gone
        if store.value("SELECT 1 FROM missing LIMIT 1") and not (
            is_loaded(store, source) or is_unloaded(store, source.kind, source.sha256)
        ):
            load = new_load(store, source.kind, source.name, source.sha256, source.sha256 in accepted)
            loads.append(loader.load(source.batches(settings), load, before_merge))
    apply_withdrawals(store, settings, None)
    store.execute(f"DELETE FROM history WHERE {_UNCONFIRMED} AND outranked_by < load_id")
    return loads


def _forget_other_source(store: Store, settings: Settings, kind: FileKind) -> None:
    """Let a query take the place of this kind's files, or files that of its query."""
    is_queried = kind in queried_kinds(settings)
    others = f"kind = '{kind}' AND file {'<>' if is_queried else '='} '{QUERY_NAMES[kind]}'"
    store.execute(f"DELETE FROM loads WHERE {others} AND status = 'refused'")
    if is_queried:  # so that they load again, if the settings go back to them
        store.execute(f"UPDATE loads SET sha256 = NULL WHERE {others} AND status = 'superseded'")
    else:  # the query's rows are not lost: they stay in their database
        store.execute(f"DELETE FROM missing WHERE load_id IN (SELECT id FROM loads WHERE {others})")


def _fetch_anew(loader: BatchLoader, kind: FileKind, confirmed: bool) -> Load:
    """Fetch a query whole. With a cursor, the store may have the only copy of a row that its table has dropped."""
    store, settings, of_kind = loader.store, loader.settings, f"kind = '{kind}'"
    accept = f"equita run --accept {QUERY_NAMES[kind]}"

    def stand_in(load: Load) -> None:
        if has_cursor := row_sources(settings)[kind].cursor:
            _drop_redelivered_rows(store, settings, load)
        lost = store.value(f"SELECT count(*) FROM missing WHERE {of_kind}")
        if has_cursor and lost and not confirmed:
            raise FilesNeeded(f"{load.file} no longer gives {lost:,} of the stored rows. Let them go with {accept}")
        check_dropped_rows(settings, load, lost - load.received)
        _stand_in(store, load, of_kind)

    try:
        return fetch(loader, kind, confirmed, stand_in)
    except NothingNew:
        raise FilesNeeded(f"{QUERY_NAMES[kind]} gives the rows that were unloaded. Load them with {accept}") from None


def _before_merge(store: Store, settings: Settings, load: Load) -> None:
    _drop_redelivered_rows(store, settings, load)
    apply_withdrawals(store, settings, load)


def _forget_files(store: Store, kind: FileKind) -> None:
    """Delete the records of a kind of file, so that they load as new if the settings name them again."""
    for table in ("duplicates", "replacements", "data_warnings"):
        store.execute(f"DELETE FROM {table} WHERE load_id IN (SELECT id FROM loads WHERE kind = '{kind}')")
    store.execute(f"DELETE FROM loads WHERE kind = '{kind}' AND status <> 'unloaded'")
    for table in ("history", "quarantine", "old_quarantine"):
        store.execute(f"DELETE FROM {table} WHERE kind = '{kind}'")
    if kind == "people":
        store.execute("DELETE FROM expired_people")


def _find_earlier(
    store: Store, settings: Settings, sources: list[Source], kinds: tuple[FileKind, ...], unloaded: Sequence[Load]
) -> tuple[list[tuple[Source, Load]], list[int]]:
    """The loads whose bytes are still on disk, in order, and the ids of the others."""
    by_name = {(source.kind, source.name): source for source in sources}
    by_bytes = {(source.kind, source.sha256): source for source in reversed(sources)}
    found, gone = [], []
    for was in read_loads(store, f"status = 'loaded' AND id NOT IN {id_list(unloaded)}"):
        kind, name, sha256 = was.kind, was.held_by, was.sha256 or ""
        if kind not in kinds:
            continue
        if was.is_fetch or kind in queried_kinds(settings):
            gone.append(was.id)
            continue
        if (kind, name) not in by_name and locate(name, settings).is_file():  # the settings no longer match it
            by_name[kind, name] = identify(store, settings, name, kind, {})
        named = by_name.get((kind, name))
        if source := named if named and named.sha256 == sha256 else by_bytes.get((kind, sha256)):
            load = Load(kind, was.file, source.name, sha256, id=was.id, series=was.series, loaded_on=was.loaded_on)
            load.confirmed, load.archived = was.confirmed, was.archived
            found.append((source, load))
        else:
            gone.append(was.id)
    return found, gone


def _list_missing_rows(store: Store, settings: Settings, gone: list[int], unloaded: Sequence[Load]) -> None:
    """Fill the temporary table `missing` with the current rows whose files are gone.

    Two more list the ids whose redelivery cannot replace such a row: `outdated`, where a file still has the values that
    were corrected, and `invalid`, where the row was in the quarantine already.
    """
    store.execute("CREATE OR REPLACE TEMP TABLE missing (kind VARCHAR, load_id INTEGER, id VARCHAR, decided_on DATE)")
    for kind in KINDS if gone else ():
        held, same_ids = stored_columns(store, kind), has_same_ids(store, settings, kind)
        day = "decided_on" if "decided_on" in held else "NULL"
        # The ids of another column match nothing. Dates can tell instead; '' marks a row that only its file can give.
        key = "NULL" if "id" not in held else "id" if same_ids else "NULL" if "decided_on" in held else "''"
        # A person with no case, whom the registry has since dropped, is no loss.
        needed = "id IN (SELECT person FROM decisions)" if kind == "people" and store.fact("key_column") else "true"
        store.execute(
            f"""INSERT INTO missing SELECT '{kind}', load_id, {key}, {day} FROM {kind}
                WHERE load_id IN (SELECT unnest($gone)) AND {needed}""",
            gone=gone,
        )
    store.execute(
        f"""INSERT INTO missing SELECT 'decisions', load_id, '', NULL FROM replacements, unnest(range("rows"))
            WHERE replaced_by IN {id_list(unloaded)} AND load_id IN (SELECT unnest($gone::INTEGER[]))""",
        gone=gone,
    )
    given = "SELECT kind, id, load_id, outranked_by <> load_id AS is_outdated FROM history"
    for kind in (kind for kind in KINDS if gone and "id" in stored_columns(store, kind)):
        contested = f"id IN (SELECT id FROM history WHERE kind = '{kind}') AND id IN (SELECT id FROM missing)"
        versions = f"""SELECT id, load_id, "row", NULL::INTEGER AS outranked_by FROM {kind} WHERE {contested}
                       UNION ALL SELECT id, load_id, "row", outranked_by FROM history
                       WHERE kind = '{kind}' AND outranked_by > load_id AND {contested}"""
        repeated = repeated_sql(versions, "FROM duplicates")
        given += f" UNION ALL SELECT '{kind}', id, repeated_by, outranked_by IS NOT NULL FROM ({repeated})"
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE outdated AS
               SELECT given.kind, series, given.id FROM ({given}) AS given JOIN loads ON loads.id = load_id
               GROUP BY ALL HAVING arg_max(is_outdated, load_id);
           CREATE OR REPLACE TEMP TABLE invalid AS SELECT kind, id FROM quarantine WHERE id IS NOT NULL"""
    )


def _clear_rows(store: Store, settings: Settings, gone: list[int]) -> None:
    store.execute("UPDATE loads SET status = 'superseded' WHERE id IN (SELECT unnest($gone::INTEGER[]))", gone=gone)
    list_withdrawals(store)
    # The replay writes the other entries again. Stale repeats stay, to be recognised again.
    replayed = "load_id IN (SELECT id FROM loads WHERE status = 'loaded')"
    store.execute(
        f"""DELETE FROM history WHERE outranked_by >= load_id AND {replayed};
            UPDATE history SET {_UNCONFIRMED} WHERE {replayed};
            DELETE FROM duplicates WHERE {replayed};
            DELETE FROM replacements WHERE {replayed};
            UPDATE replacements SET "rows" = 0, kept = NULL;
            DELETE FROM quarantine WHERE decided_on IS NULL OR decided_on NOT IN (FROM archived_days);
            DELETE FROM old_quarantine;
            DELETE FROM removals"""
    )
    if is_snapshot(settings, "decisions"):
        store.execute("DELETE FROM withdrawals WHERE kind = 'decisions'")
    for kind in (kind for kind in KINDS if not has_same_ids(store, settings, kind)):
        store.execute(
            f"""DELETE FROM history WHERE kind = '{kind}'; DELETE FROM withdrawals WHERE kind = '{kind}';
                DELETE FROM duplicates WHERE load_id IN (SELECT id FROM loads WHERE kind = '{kind}')"""
        )
        if kind == "decisions":  # the replay lists them again
            store.execute("DELETE FROM erased_cases")
    forget_changed_columns(store, settings)
    store.set_fact("erasure_lifted", False)
    create_row_tables(store, settings)


def _drop_redelivered_rows(store: Store, settings: Settings, load: Load) -> None:
    """Delete from `missing` the rows that this load delivers again: by id, else as a new version of their file."""
    if not store.value("SELECT 1 FROM missing LIMIT 1"):
        return
    this_kind, own = f"kind = '{load.kind}'", f"load_id IN {load.earlier_versions}"
    if is_snapshot(settings, load.kind):
        _stand_in(store, load, f"{this_kind} AND load_id < {load.id}")
        return
    if id_columns(
        settings, load.kind
    ):  # not by a row that was bad already, nor by one that the missing row had corrected
        good = f"SELECT id FROM {load.kind} WHERE load_id = {load.id}"
        bad = f"SELECT id FROM quarantine WHERE load_id = {load.id} EXCEPT SELECT id FROM invalid WHERE {this_kind}"
        outdated = f"SELECT id FROM outdated WHERE {this_kind} AND series = {load.series}"
        _stand_in(
            store,
            load,
            f"""{this_kind} AND load_id < {load.id} AND id IN ({good} UNION ALL ({bad}))
                AND ({own} OR id NOT IN ({outdated}))""",
        )
    by_date = f"id IS NULL AND {own} AND (decided_on IS NULL OR decided_on BETWEEN $first AND $last)"
    _stand_in(store, load, by_date, first=load.first_day, last=load.last_day)


def _stand_in(store: Store, load: Load, where: str, **parameters: object) -> None:
    """Let the load stand in for missing rows, and record that, since they cannot come back if it is unloaded."""
    rows = f"FROM missing WHERE {where}"
    if store.value(f"INSERT INTO replacements SELECT DISTINCT load_id, {load.id}, 0, 0, 0, NULL {rows}", **parameters):
        store.execute(f"DELETE {rows}", **parameters)


def _check_nothing_is_missing(store: Store) -> None:
    gone = store.rows(
        """SELECT file, sha256, loaded_on, count(*) FROM missing JOIN loads ON loads.id = load_id
           GROUP BY load_id, file, sha256, loaded_on ORDER BY load_id"""
    )
    if gone:
        lines = [
            f"  {file} as loaded on {day} (sha256 {sha256[:12]}): {rows:,} rows"
            for file, sha256, day, rows in gone[:_FILES_NAMED]
        ]
        if len(gone) > _FILES_NAMED:
            lines.append(f"  and {len(gone) - _FILES_NAMED:,} more")
        raise FilesNeeded(
            "\n".join(
                ["these are gone or have changed:", *lines, "Put them back under any name that the settings match"]
            )
        )
