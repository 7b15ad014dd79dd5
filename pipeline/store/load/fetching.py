"""Load the rows of a `query`: all of them, or with `cursor` those that changed since the last fetch.

A fetch is a load whose file is the setting's name, such as `log.query`. Its hash is known only once its rows have come.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from equita.pipeline.progress import warn
from equita.pipeline.read import read_batches
from equita.pipeline.read.connection import database_identity, database_options
from equita.pipeline.read.watchdog import stopping_on_signals
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, is_unloaded, new_load, read_loads
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import QUERY_NAMES, FileKind, row_sources
from equita.schemas.settings import Settings, json_sha256


class NothingNew(Exception):
    """The fetch gave the rows of the last one, of one that was unloaded, or none. Its transaction is rolled back."""

    def __init__(self, sha256: str, was_unloaded: bool = False, position: dict[str, Any] | None = None) -> None:
        self.sha256, self.was_unloaded, self.position = sha256, was_unloaded, position


class RowsMissed(Exception):
    """The source has gained more rows than the fetch brought. Its transaction is rolled back."""


@dataclass(frozen=True)
class LoadedFetch:
    load_id: int
    sha256: str
    origin: str  # a hash of the query, the cursor's column and the database's address
    # A hash of the rest of that address. Format 2 kept none, and a migration has no address: then any matches, since
    # taking the source for another would drop the stored rows that it has since purged.
    options: str | None
    position: dict[str, Any] | None  # of the cursor


def fetch(
    loader: BatchLoader,
    kind: FileKind,
    confirmed: bool,
    before_merge: Callable[[Load], None] | None = None,
    all_rows: bool = False,
) -> Load:
    """Fetch, merge and record, inside the caller's transaction. `all_rows` also asks for those behind the cursor."""
    from equita.pipeline.read.query.cursors import Position  # they import SQLAlchemy
    from equita.pipeline.read.query.query_cells import QueryCells

    store, settings = loader.store, loader.settings
    origin, options = _origin(settings, kind), json_sha256(database_options(settings))
    last, load = _last_fetch(store, kind), new_load(store, kind, QUERY_NAMES[kind], None, confirmed)
    is_same_source = last is not None and last.origin == origin and last.options in (options, None)
    load.is_partial = is_same_source and bool(row_sources(settings)[kind].cursor)
    seen = Position(**last.position) if last and last.position and load.is_partial else None
    cells, known = QueryCells(settings, kind, seen, all_rows), _rows_known(store, kind)

    def position() -> dict[str, Any] | None:
        return asdict(cells.position) if cells.position else None

    def check_none_missed(_: Load) -> None:
        """A late row that takes the cursor's value of one that has moved on shows only in the total."""
        if seen and cells.position and not all_rows:
            gained = _rows_known(store, kind) - known if load.status == "loaded" else 0
            if cells.position.rows - seen.rows > gained:
                raise RowsMissed

    def check(load: Load) -> None:
        load.repeated_rows = cells.repeated_rows if seen or not load.is_partial else load.received
        load.sha256 = json_sha256([origin, cells.position and cells.position.highest, cells.digest.hexdigest()])
        if not (load.received or before_merge) and (
            load.is_partial or not store.value(f"SELECT 1 FROM {kind} LIMIT 1")
        ):
            warn(f"{load.file} gave no rows{', not even those at its last cursor' if seen else ''}. None was deleted.")
        if (load.is_partial and not load.received) or (last and last.sha256 == load.sha256 and not all_rows):
            load.status = "skipped"
            check_none_missed(load)
            raise NothingNew(load.sha256, position=position())
        if not confirmed and is_unloaded(store, kind, load.sha256):
            raise NothingNew(load.sha256, was_unloaded=True)
        if before_merge:
            before_merge(load)

    with stopping_on_signals():
        loader.load(read_batches(cells, settings, kind), load, check, check_none_missed)
    latest = LoadedFetch(load.id, load.sha256 or "", origin, options, position())
    store.set_fact(load.file, [asdict(each) for each in (last, latest) if each])  # the last, in case this is unloaded
    return load


def keep_position(store: Store, kind: FileKind, position: dict[str, Any] | None) -> None:
    """After a fetch with nothing new: rows may have gone, and their counts must not hide those that come late."""
    if (last := _last_fetch(store, kind)) and position != last.position:
        kept = (replace(each, position=position) if each == last else each for each in _kept(store, kind))
        with store.transaction():
            store.set_fact(QUERY_NAMES[kind], list(map(asdict, kept)))


def _rows_known(store: Store, kind: FileKind) -> int:
    """How many rows of the source the store accounts for, good and bad."""
    bad = f"SELECT count(*) FROM quarantine WHERE kind = '{kind}' AND reason <> '{QuarantineReason.PAST_RETENTION}'"
    return int(store.value(f"SELECT count(*) + ({bad}) FROM {kind}"))


def is_latest_fetch(store: Store, load: Load) -> bool:
    """Whether the store still has what this fetch changed, so that it can be unloaded."""
    return [each.load_id for each in _kept(store, load.kind)][-1:] == [load.id]


def _origin(settings: Settings, kind: FileKind) -> str:
    stated = row_sources(settings)[kind].model_dump(include={"query", "cursor"})
    return json_sha256([stated, database_identity(settings)])


def _kept(store: Store, kind: FileKind) -> list[LoadedFetch]:
    return [LoadedFetch(**each) for each in store.fact(QUERY_NAMES[kind]) or ()]


def _last_fetch(store: Store, kind: FileKind) -> LoadedFetch | None:
    """The last fetch that still counts: none once the settings have had the rows read anew."""
    for each in reversed(_kept(store, kind)):
        if [load.sha256 for load in read_loads(store, f"id = {each.load_id} AND status = 'loaded'")] == [each.sha256]:
            return each
    return None
