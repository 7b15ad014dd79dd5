"""Unload a file: leave the store as it would be had the file never come, or refuse and say why it cannot be."""

from collections.abc import Sequence
from typing import NoReturn

from equita.pipeline.read import reading_sha256
from equita.pipeline.store.db.row_tables import record_removal
from equita.pipeline.store.db.scrubbing import request_scrub, scrub_if_requested
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, id_list, names_file, read_loads, record_unload
from equita.pipeline.store.load.fetching import is_latest_fetch
from equita.pipeline.store.load.loading import find_sources
from equita.pipeline.store.load.rereading import FilesNeeded, reread_files
from equita.pipeline.store.merge.scopes import is_snapshot
from equita.pipeline.store.merge.undoing import undo_loads
from equita.schemas.errors import UsageError
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings

_INSTEAD = "Deliver the right rows in a new file, or start a new system.workspace from the right files."
_FETCH_AGAIN = "Mend the query or its tables, and run once with no cursor: that fetch replaces every row."


def choose_loads(
    store: Store, settings: Settings, file: str, load_id: int | None = None, all_versions: bool = False
) -> list[Load]:
    """The loads that `equita unload` means, in order. Those already unloaded are among them, so it can be repeated."""
    loads = read_loads(store, "true")
    named = [load for load in loads if names_file(file, load.held_by, settings)] or [
        load for load in loads if names_file(file, load.file, settings)
    ]
    if not named:
        raise UsageError(
            f"No file named {file} was loaded. If it is a copy, it was skipped: unload the file that it copies. "
            'To list them: equita sql "SELECT id, file FROM loads"'
        )
    series = next((load.series for load in reversed(named) if load.series), None)
    versions = [load for load in loads if load in named[-1:] or load.series == series]
    if load_id is not None:
        if chosen := [load for load in (*named, *versions) if load.id == load_id]:
            return chosen[:1]
        raise UsageError(f"--load {load_id} is no load of {file}, whose latest is {versions[-1].id}.")
    if all_versions:
        return versions
    if versions[-1].is_fetch:  # a refusal after it changed nothing
        return [load for load in named if load.status != "refused"][-1:] or versions[-1:]
    last = versions[-1]
    if last.status in ("refused", "unloaded") or is_snapshot(settings, last.kind):
        return [last]
    stored = store.value(f"SELECT count(*) FROM {last.kind} WHERE load_id IN {id_list(versions)}")
    if stored > last.accepted + last.duplicate:
        raise UsageError(
            f"{file} was loaded in {len(versions):,} versions, and the earlier ones gave rows that it no longer has. "
            f"Add --load {last.id} to unload only the latest, or --all-versions to unload all {stored:,} rows."
        )
    return versions


def has_loaded_versions(store: Store, load: Load) -> bool:
    query = "SELECT 1 FROM loads WHERE status = 'loaded' AND held_by = $name LIMIT 1"
    return not load.is_fetch and bool(store.value(query, name=load.held_by))


def unload_loads(store: Store, settings: Settings, chosen: Sequence[Load]) -> None:
    """Remove these loads of one file in one transaction, and keep their bytes from loading again."""
    loads = [load for load in chosen if load.status in ("loaded", "superseded")]
    refused = [load for load in chosen if load.status == "refused"]
    if loads:
        _check_can_unload(store, settings, loads)
        _remove(store, settings, loads)
    with store.transaction():
        record_unload(store, refused)
    scrub_if_requested(store, settings)


def _remove(store: Store, settings: Settings, loads: list[Load]) -> None:
    """Undo the loads in the store or, if it has forgotten rows that would count again, read the files anew."""
    kind, ids = loads[0].kind, id_list(loads)
    following = read_loads(store, f"kind = '{kind}' AND status = 'loaded' AND id > {loads[-1].id}")
    # What a snapshot replaced, the next one would have.
    heir = following[0].id if following and is_snapshot(settings, kind) and not loads[0].is_fetch else None
    needed = read_loads(store, f"id NOT IN {ids} AND id IN (SELECT load_id FROM forgotten WHERE to_load IN {ids})")
    if not heir and (gone := [load for load in needed if load.status == "superseded"]):
        _refuse(
            loads,
            f"rows would have to come back from {gone[-1].file} as loaded on {gone[-1].loaded_on}, which was gone "
            f"when the files were last read anew. {_INSTEAD}",
        )
    if loads[0].is_fetch and (needed or not is_latest_fetch(store, loads[0])):
        _refuse(loads, f"the store keeps only the rows that its latest fetch replaced. {_FETCH_AGAIN}")
    if needed and not heir:
        _reread_without(store, settings, loads)
        return
    with store.transaction():
        if heir:
            passed_on = f"to_load IN {ids} AND load_id NOT IN {ids}"
            store.execute(
                f"""UPDATE loads SET replaced = replaced + (
                        SELECT coalesce(sum("rows"), 0) FROM forgotten WHERE {passed_on}) WHERE id = {heir};
                    UPDATE forgotten SET to_load = {heir} WHERE {passed_on}"""
            )
        undo_loads(store, settings, loads)
        _recount_erased(store, kind)
        request_scrub(store)


def _refuse(loads: list[Load], cause: str) -> NoReturn:
    raise UsageError(f"{loads[-1].held_by} cannot be unloaded, and still counts: {cause}")


def _check_can_unload(store: Store, settings: Settings, loads: list[Load]) -> None:
    if store.fact("reading") != reading_sha256(settings):
        _refuse(loads, "the settings have changed how the log is read. Run first, or undo the change until it is done.")
    if any(load.archived for load in loads):
        _refuse(
            loads,
            "system.retention_days has removed some of its rows, and archived counts do not say which file they "
            "came from. Start a new system.workspace from the right files"
            + (f", or unload only its latest version with --load {loads[-1].id}." if not loads[-1].archived else "."),
        )


def _reread_without(store: Store, settings: Settings, loads: list[Load]) -> None:
    sources, _ = find_sources(store, settings)
    counting = {load.sha256 or "" for load in read_loads(store, "status = 'loaded'")}  # so none is held back now
    try:
        reread_files(store, settings, sources, counting, loads)
    except FilesNeeded as error:
        _refuse(loads, f"the files must be read anew for that, but {error.cause} and unload it again.")


def _recount_erased(store: Store, kind: FileKind) -> None:
    """Count as erased what the remaining loads gave and the store lacks: erasure keeps no trace of a row's file."""
    store.execute("DELETE FROM removals WHERE kind = $kind AND cause = 'erased'", kind=kind)
    erased = store.value(
        f"""SELECT coalesce(sum(accepted - corrections - replaced), 0) - (SELECT count(*) FROM {kind})
                - (SELECT coalesce(sum("rows"), 0) FROM removals WHERE kind = $kind)
            FROM loads WHERE kind = $kind AND status = 'loaded'""",
        kind=kind,
    )
    if erased < 0:  # a load still counts as replaced an erased row of the unloaded ones
        most = f"SELECT arg_max(id, replaced) FROM loads WHERE kind = '{kind}'"
        store.execute(f"UPDATE loads SET replaced = replaced + {erased} WHERE id = ({most})")
    record_removal(store, kind, "erased", max(erased, 0))
