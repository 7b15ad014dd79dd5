"""Unload a file: leave the store as it would be had the file never come, or refuse and say why it cannot be."""

from collections.abc import Sequence
from typing import NoReturn

from equita.pipeline.progress import say, warn
from equita.pipeline.read import reading_sha256
from equita.pipeline.store.db.row_tables import record_removal
from equita.pipeline.store.db.scrubbing import request_scrub, scrub_if_requested
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import Load, id_list, names_file, read_loads, record_unload
from equita.pipeline.store.load.fetching import is_latest_fetch
from equita.pipeline.store.load.loading import find_sources
from equita.pipeline.store.load.remerging import remerge_without
from equita.pipeline.store.load.rereading import FilesNeeded, reread_files
from equita.pipeline.store.merge.replaced_rows import drop_copies, restore_rows
from equita.pipeline.store.merge.snapshots import is_snapshot
from equita.schemas.errors import UsageError
from equita.schemas.rows import FileKind, id_columns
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
        if _needs_tracing(store, settings, loads):
            say("An earlier equita loaded these files without recording their duplicates, so they are read anew")
            _reread(store, settings, loads, without=[])
            loads = read_loads(store, f"id IN {id_list(loads)}")
        _refuse_if_others_are_gone(store, loads)
        _remove(store, settings, loads)
        _warn_if_untraced(store, [load for load in chosen if load not in refused])
    with store.transaction():
        record_unload(store, refused)
    scrub_if_requested(store, settings)


def _remove(store: Store, settings: Settings, loads: list[Load]) -> None:
    kind = loads[0].kind
    by_id = bool(id_columns(settings, kind)) and not is_snapshot(settings, kind)
    can_restore = by_id or _can_restore(store, settings, loads)
    if loads[0].is_fetch and not (can_restore and is_latest_fetch(store, loads[0])):
        _refuse(loads, f"the store keeps only the rows that its latest fetch replaced. {_FETCH_AGAIN}")
    if not can_restore:
        _reread(store, settings, loads, without=loads)
        return
    with store.transaction():
        (remerge_without if by_id else _remove_replacing_loads)(store, settings, loads)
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


def _needs_tracing(store: Store, settings: Settings, loads: list[Load]) -> bool:
    """Whether a load of format 1 repeated or replaced rows in a way that matters here."""
    first, ids = loads[0], id_list(loads)
    outside = f"id NOT IN {ids} AND duplicate + replaced > 0"
    if not id_columns(settings, first.kind):  # versions that are unloaded together may well have replaced each other
        outside += f" OR replaced > 0 AND id = {first.id}"
    untraced = f"NOT traced AND status = 'loaded' AND kind = '{first.kind}' AND id >= {first.id} AND ({outside})"
    return bool(read_loads(store, untraced))


def _refuse_if_others_are_gone(store: Store, loads: list[Load]) -> None:
    """Refuse if rows would have to come back from a file that was gone when the files were last read anew."""
    ids = id_list(loads)
    # A whole fetch stood in for all that was gone, so only that one cannot be unloaded.
    own = "false" if loads[0].is_fetch else f"series = {loads[0].series} AND id < {loads[0].id}"
    gone = read_loads(
        store,
        f"""status = 'superseded' AND id NOT IN {ids} AND ({own}
            OR id IN (SELECT load_id FROM history WHERE outranked_by IN {ids} AND outranked_by > load_id)
            OR id IN (SELECT load_id FROM duplicates WHERE of_load IN {ids})
            OR id IN (SELECT load_id FROM replacements WHERE replaced_by IN {ids}))""",
    )
    if gone:
        _refuse(
            loads,
            f"rows would have to come back from {gone[-1].file} as loaded on {gone[-1].loaded_on}, which was gone "
            f"when the files were last read anew. {_INSTEAD}",
        )


def _warn_if_untraced(store: Store, chosen: list[Load]) -> None:
    first = chosen[0]
    if not first.traced and read_loads(store, f"NOT traced AND kind = '{first.kind}' AND series <> 0"):
        warn(
            f"An earlier equita loaded {first.file}, and recorded less. Quarantined rows that it had mended do not "
            "come back, nor do rows that it shared with a file that is gone."
        )


def _reread(store: Store, settings: Settings, loads: list[Load], without: list[Load]) -> None:
    sources, _ = find_sources(store, settings)
    counting = {load.sha256 or "" for load in read_loads(store, "status = 'loaded'")}  # so none is held back now
    try:
        reread_files(store, settings, sources, counting, without)
    except FilesNeeded as error:
        _refuse(loads, f"the files must be read anew for that, but {error.cause} and unload it again.")


def _can_restore(store: Store, settings: Settings, loads: list[Load]) -> bool:
    """Whether the store still has the rows that these loads replaced, or they would have been replaced anyway."""
    ids, last = id_list(loads), loads[-1]
    if is_snapshot(settings, last.kind) and _next_snapshot(store, last):
        return True
    lost, replaced = store.rows(
        f"""SELECT count(*) FILTER (kept IS NULL), count(*) FROM replacements
            WHERE replaced_by IN {ids} AND load_id NOT IN {ids}"""
    )[0]
    followed = read_loads(
        store,
        f"""id NOT IN {ids} AND (series = {last.series} AND id > {last.id}
            OR id IN (SELECT replaced_by FROM replacements WHERE load_id IN {ids}))""",
    )
    return not lost and not (replaced and followed)


def _next_snapshot(store: Store, load: Load) -> int | None:
    query = "SELECT min(id) FROM loads WHERE kind = 'decisions' AND status = 'loaded' AND id > $id"
    following: int | None = store.value(query, id=load.id)
    return following


def _remove_replacing_loads(store: Store, settings: Settings, loads: list[Load]) -> None:
    """Remove loads that have no ids, or are snapshots."""
    ids = id_list(loads)
    if is_snapshot(settings, "decisions"):
        for load in loads:  # what it replaced, the next one would have
            if following := _next_snapshot(store, load):
                store.execute(
                    f"""UPDATE loads SET replaced = replaced + (
                            SELECT coalesce(sum("rows"), 0) FROM replacements WHERE replaced_by = {load.id}
                        ) WHERE id = {following};
                        UPDATE replacements SET replaced_by = {following}, kept = NULL WHERE replaced_by = {load.id}"""
                )
    restore_rows(store, ids)
    drop_copies(store, f"load_id IN {ids} OR replaced_by IN {ids}")
    store.execute(
        f"""DELETE FROM decisions WHERE load_id IN {ids};
            UPDATE loads SET replaced = replaced - undone."rows" FROM (
                SELECT replaced_by, sum("rows") AS "rows" FROM replacements WHERE load_id IN {ids} GROUP BY 1
            ) AS undone WHERE id = replaced_by"""
    )
    quarantine.undo_loads(store, loads[0].id, ids)
    record_unload(store, loads)


def _recount_erased(store: Store, kind: FileKind) -> None:
    """Count as erased what the remaining loads gave and the store lacks: erasure keeps no trace of a row's file."""
    store.execute("DELETE FROM removals WHERE kind = $kind AND cause = 'erased'", kind=kind)
    erased = store.value(
        f"""SELECT coalesce(sum(accepted - corrections - replaced), 0) - (SELECT count(*) FROM {kind})
                - (SELECT coalesce(sum("rows"), 0) FROM removals WHERE kind = $kind)
            FROM loads WHERE kind = $kind AND status = 'loaded'""",
        kind=kind,
    )
    record_removal(store, kind, "erased", erased)
