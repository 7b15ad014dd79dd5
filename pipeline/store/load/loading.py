"""Load the log's new and changed files, and its queries, into the store, each in one transaction; or a frame."""

import shlex
from collections.abc import Collection, Sequence

import polars as pl

from equita.pipeline.progress import say, warn
from equita.pipeline.read import read_batches, reading_sha256
from equita.pipeline.read.cell_sources import FrameCells
from equita.pipeline.read.connection import database_identity
from equita.pipeline.store.count.archived_counts import check_archive_matches_settings
from equita.pipeline.store.db.row_tables import create_row_tables
from equita.pipeline.store.db.scrubbing import scrub_if_requested
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import (
    HeldBack,
    Load,
    clear_refusal,
    is_unloaded,
    names_file,
    record_acceptance,
    record_refusal,
)
from equita.pipeline.store.ledger.sources import (
    Source,
    follow_renames,
    identify,
    is_loaded,
    known_hashes,
    matching_files,
    returns_to_earlier_snapshot,
)
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.pipeline.store.load.cut_rows import forget_answered_ends
from equita.pipeline.store.load.fetching import NothingNew, RowsMissed, fetch, keep_position
from equita.pipeline.store.load.growing_files import load_file
from equita.pipeline.store.load.rereading import FilesNeeded, reread_files
from equita.pipeline.store.load.small_files import load_in_order
from equita.pipeline.store.merge.scopes import is_snapshot
from equita.pipeline.store.privacy.erasure import check_erased_columns_unchanged
from equita.pipeline.store.privacy.registry_retention import people_may_have_returned, restore_returning_people
from equita.schemas.errors import InputRefused, UsageError
from equita.schemas.rows import QUERY_NAMES, FileKind, queried_kinds
from equita.schemas.settings import Settings

_ALREADY_LOADED = "already loaded"
_UNLOADED = "it was unloaded. To load it after all: equita run --accept "
_CHANGED = "The settings change how the log is read, so its files must be read anew"
_ALTERNATIVES = (
    "undo the change, or set a new system.workspace to start again from the files at hand. Nothing was changed."
)


def load_files(store: Store, settings: Settings, accept: Sequence[str] = ()) -> list[Load]:
    """Bring the store up to date with the files on disk and the queries, and return what became of each.

    The files in `accept` load even if they would be held back, or were unloaded.
    """
    check_archive_matches_settings(store, settings)
    check_erased_columns_unchanged(store, settings)
    if queries := {QUERY_NAMES[kind]: kind for kind in queried_kinds(settings)}:
        database_identity(settings)  # a wrong URL or a missing driver is told before anything loads
    sources, loads = find_sources(store, settings)
    accepted = _accepted_hashes(store, settings, sources, [given for given in accept if given not in queries])
    accepted |= queries.keys() & accept
    loads += _reread_if_needed(store, settings, sources, accepted)
    done = {(load.held_by, load.sha256) for load in loads}
    loader, unchanged = BatchLoader(store, settings, sources), _unchanged_files(store)
    fetched = {load.file for load in loads}
    due = [kind for name, kind in queries.items() if name not in fetched]
    if "decisions" in due:  # as among files, decisions come first
        loads.append(_fetch(loader, due.pop(0), accepted))

    def load_one(source: Source) -> Load:
        returns = is_snapshot(settings, source.kind) and returns_to_earlier_snapshot(store, source, sources)
        if (source.kind, source.name, source.sha256) in unchanged and not returns:
            return _skipped(source)
        return _load(loader, source, source.sha256 in accepted, returns)

    waiting = [source for source in sources if (source.name, source.sha256) not in done]
    loads += load_in_order(loader, waiting, load_one, accepted)
    loads += [_fetch(loader, kind, accepted) for kind in due]
    if all(load.status != "refused" for load in loads):
        forget_answered_ends(store)
    restore_returning_people(store, settings, sources)
    scrub_if_requested(store, settings)  # of the outcomes that came before their erased person's case
    if skipped := sum(load.message == _ALREADY_LOADED for load in loads):
        say(f"Skipped {skipped:,} {'file' if skipped == 1 else 'files'} already loaded")
    return loads


def find_sources(store: Store, settings: Settings) -> tuple[list[Source], list[Load]]:
    """The files on disk, hashed and followed through renames, and the refusals of those that cannot be read."""
    files = matching_files(settings)
    if (
        settings.log.files
        and "decisions" not in files.values()
        and not store.value("SELECT 1 FROM loads WHERE status <> 'refused'")
    ):
        raise UsageError(
            f"No file matches log.files = {list(settings.log.files)} in {settings.file.parent}. "
            "Paths are relative to the settings file: mend them, or put the log there."
        )
    refusals, sources = [], []
    with known_hashes(store) as hashes:
        for name, kind in files.items():
            try:
                sources.append(identify(store, settings, name, kind, hashes))
            except InputRefused as refusal:
                refusals.append(_refuse(store, kind, name, None, refusal))
    follow_renames(store, sources)
    return sources, refusals


def _accepted_hashes(store: Store, settings: Settings, sources: list[Source], accept: Sequence[str]) -> set[str]:
    accepted = []
    for given in accept:
        if not (named := [source for source in sources if names_file(given, source.name, settings)]):
            raise UsageError(f"--accept {given} is none of the files that the settings match. Nothing was loaded.")
        accepted += named
    for source in accepted:
        record_acceptance(store, source.sha256)
    return {source.sha256 for source in accepted}


def _reread_if_needed(store: Store, settings: Settings, sources: list[Source], accepted: Collection[str]) -> list[Load]:
    """Read the files anew if the settings have changed how, or if an erasure was lifted since the last run."""
    loads = []
    if store.fact("reading") != reading_sha256(settings):
        if store.value("SELECT 1 FROM loads WHERE status = 'loaded'"):
            say(_CHANGED)
        try:
            loads = reread_files(store, settings, sources, accepted)
        except FilesNeeded as error:
            raise UsageError(f"{_CHANGED}, but {error.cause}, {_ALTERNATIVES}") from None
    elif store.fact("erasure_lifted"):
        say("An erasure was lifted, so the files are read anew")
        try:
            loads = reread_files(store, settings, sources, accepted)
        except FilesNeeded:
            warn("Some files are gone or have changed. The lifted ids count only once a file delivers them again.")
            with store.transaction():
                store.set_fact("erasure_lifted", False)
    scrub_if_requested(store, settings)
    return loads


def load_frame(store: Store, settings: Settings, frame: pl.DataFrame) -> Load:
    """Load a frame of decisions, with their outcomes, into an empty store. Raises `InputRefused` if it is unfit."""
    if settings.outcome and settings.outcome.has_source:
        raise UsageError("A frame must hold its own outcomes. Join them to it, and remove outcome.files or query.")
    if settings.people:
        raise UsageError("A frame must hold its own attributes. Join the registry to it, and remove [people].")
    with store.transaction():
        create_row_tables(store, settings)
        load = Load("decisions", FrameCells.name, FrameCells.name, None, id=1, series=1)
        return BatchLoader(store, settings, ()).load(read_batches(FrameCells(frame), settings, "decisions"), load)


def _unchanged_files(store: Store) -> set[tuple[str, ...]]:
    """The kind, name and hash of each file's latest load (the view `heads`). One query, as they may be thousands."""
    refused = "SELECT file FROM loads GROUP BY file HAVING arg_max(status, id) = 'refused'"
    return set(store.rows(f"SELECT kind, held_by, sha256 FROM heads WHERE held_by NOT IN ({refused})"))


def _skipped(source: Source, message: str = _ALREADY_LOADED) -> Load:
    return Load(source.kind, source.name, source.name, source.sha256, "skipped", message=message)


def _load(loader: BatchLoader, source: Source, confirmed: bool, even_if_loaded: bool) -> Load:
    store = loader.store
    if is_unloaded(store, source.kind, source.sha256):
        clear_refusal(store, source.name)
        message = _UNLOADED + shlex.quote(source.name)
        say(f"Skipped {source.name}: {message}")
        return _skipped(source, message)
    if not even_if_loaded and is_loaded(store, source):
        clear_refusal(store, source.name)
        return _skipped(source)
    try:
        load = load_file(loader, source, confirmed)
    except InputRefused as refusal:
        return _refuse(store, source.kind, source.name, source.sha256, refusal)
    say(load.message)
    return load


def _fetch(loader: BatchLoader, kind: FileKind, accepted: Collection[str], all_rows: bool = False) -> Load:
    store, name = loader.store, QUERY_NAMES[kind]
    all_rows |= kind == "people" and people_may_have_returned(store)
    try:
        with store.transaction():
            load = fetch(loader, kind, name in accepted, all_rows=all_rows)
    except InputRefused as refusal:
        return _refuse(store, kind, name, None, refusal)
    except RowsMissed:
        say(f"{name} has gained rows behind its cursor, so all are fetched again")
        return _fetch(loader, kind, accepted, all_rows=True)
    except NothingNew as same:
        clear_refusal(store, name)
        if not same.was_unloaded:
            keep_position(store, kind, same.position)
        message = _UNLOADED + name if same.was_unloaded else "it gave nothing new"
        load = Load(kind, name, name, same.sha256, "skipped", message=message)
    if name in accepted:  # with a cursor, the fetch that left a warning is never the one at hand
        warned = "SELECT sha256 FROM loads WHERE file = $name AND id IN (SELECT load_id FROM data_warnings)"
        for (sha256,) in [(load.sha256,), *store.rows(warned, name=name)]:
            record_acceptance(store, sha256)
    say(f"Skipped {name}: {load.message}" if load.status == "skipped" else load.message)
    return load


def _refuse(store: Store, kind: FileKind, name: str, sha256: str | None, refusal: InputRefused) -> Load:
    load = Load(kind, name, name, sha256, "refused", held_back=isinstance(refusal, HeldBack), message=str(refusal))
    say(f"Would refuse {name}: {refusal}" if store.is_copy else f"Refused {name}, and loaded none of it: {refusal}")
    record_refusal(store, load)
    return load
