"""Read every loaded file again when the settings change how columns are read: in one transaction, or not at all."""

from collections.abc import Collection, Sequence

from equita.pipeline.progress import say
from equita.pipeline.store.db.row_tables import KINDS, create_row_tables, has_same_ids
from equita.pipeline.store.db.scrubbing import request_scrub
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import with_past
from equita.pipeline.store.ledger.loads import GONE, Load, id_list, is_unloaded, new_load, read_loads, record_unload
from equita.pipeline.store.ledger.sources import Source, identify, is_loaded, locate
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.pipeline.store.load.fetching import NothingNew, fetch
from equita.pipeline.store.load.gone_files import GoneFiles
from equita.pipeline.store.merge.replacement_checks import check_dropped_rows
from equita.schemas.errors import InputRefused
from equita.schemas.rows import QUERY_NAMES, FileKind, queried_kinds, row_sources
from equita.schemas.settings import Settings

_FILES_NAMED = 10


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
        store.execute("UPDATE loads SET status = 'superseded' WHERE id IN (SELECT unnest($gone::INT[]))", gone=gone)
        store.execute(f"UPDATE loads SET status = 'unloaded' WHERE id IN {id_list(unloaded)}")
        gone_files = GoneFiles(store, settings, id_list(unloaded))
        record_unload(store, unloaded)
        _clear_rows(store, settings)
        gone_files.carry_over()
        for _, load in found:
            load.confirmed |= load.sha256 in accepted
        try:
            loads = _replay(BatchLoader(store, settings, sources), gone_files, found, accepted)
        except InputRefused as refusal:
            raise FilesNeeded(f"one is refused: {refusal}\nMend that") from None
        _check_nothing_is_missing(store)
    for load in loads:
        say(load.message)
    return loads


def _replay(
    loader: BatchLoader, gone: GoneFiles, found: list[tuple[Source, Load]], accepted: Collection[str]
) -> list[Load]:
    store, settings, loads = loader.store, loader.settings, []
    for kind in KINDS:
        _forget_other_source(store, settings, kind)
        if kind in queried_kinds(settings) and gone.count_missing(kind):
            loads.append(_fetch_anew(loader, gone, kind, QUERY_NAMES[kind] in accepted))
    loads += [loader.load(source.batches(settings), load, gone.before_merge) for source, load in found]
    for source in loader.sources:  # a growing file's new version can replace one that is gone
        if gone.count_missing() and not (is_loaded(store, source) or is_unloaded(store, source.kind, source.sha256)):
            load = new_load(store, source.kind, source.name, source.sha256, source.sha256 in accepted)
            loads.append(loader.load(source.batches(settings), load, gone.before_merge))
    gone.finish()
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


def _fetch_anew(loader: BatchLoader, gone: GoneFiles, kind: FileKind, confirmed: bool) -> Load:
    """Fetch a query whole. With a cursor, the store may have the only copy of a row that its table has dropped."""
    settings, accept = loader.settings, f"equita run --accept {QUERY_NAMES[kind]}"

    def stand_in(load: Load) -> None:
        if has_cursor := row_sources(settings)[kind].cursor:
            gone.find_again(load)
        lost = gone.count_missing(kind)
        if has_cursor and lost and not confirmed:
            raise FilesNeeded(f"{load.file} no longer gives {lost:,} of the stored rows. Let them go with {accept}")
        check_dropped_rows(settings, load, lost - load.received)
        gone.stand_in(load, "true")

    try:
        return fetch(loader, kind, confirmed, stand_in)
    except NothingNew:
        raise FilesNeeded(f"{QUERY_NAMES[kind]} gives the rows that were unloaded. Load them with {accept}") from None


def _forget_files(store: Store, kind: FileKind) -> None:
    """Delete the records of a kind of file, so that they load as new if the settings name them again."""
    for table in ("repeats", "forgotten", "data_warnings"):
        store.execute(f"DELETE FROM {table} WHERE load_id IN (SELECT id FROM loads WHERE kind = '{kind}')")
    store.execute(f"DELETE FROM loads WHERE kind = '{kind}' AND status <> 'unloaded'")
    for table in with_past("quarantine"):
        store.execute(f"DELETE FROM {table} WHERE kind = '{kind}'")
    if kind == "people":
        store.execute("DELETE FROM expired_people; DELETE FROM expired_corrections")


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


def _clear_rows(store: Store, settings: Settings) -> None:
    """Empty what the replay fills again. Of the loads that are gone, only whose rows depend on whose is kept."""
    store.execute(
        f"""INSERT INTO forgotten SELECT load_id, of_load, 0 FROM repeats WHERE load_id IN {GONE};
            CREATE OR REPLACE TEMP TABLE depending AS
                SELECT DISTINCT load_id, to_load, 0 FROM forgotten WHERE load_id IN {GONE};
            DELETE FROM forgotten; INSERT INTO forgotten FROM depending;
            DELETE FROM repeats;
            DELETE FROM open_ends;
            UPDATE expired_corrections SET salted_row = NULL;
            DELETE FROM quarantine WHERE decided_on IS NULL OR decided_on NOT IN (FROM archived_days);
            DELETE FROM past_quarantine;
            DELETE FROM removals"""
    )
    if not has_same_ids(store, settings, "decisions"):  # the replay lists them again
        store.execute("DELETE FROM erased_cases")
    store.set_fact("erasure_lifted", False)
    create_row_tables(store, settings)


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
