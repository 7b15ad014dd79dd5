"""Load the rows of a `query`: all of them, or with `cursor` those that changed since the last fetch.

A fetch is a load whose file is the setting's name, such as `log.query`. Its hash is known only once its rows have come.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from equita.pipeline.progress import warn
from equita.pipeline.read import read_batches
from equita.pipeline.read.connection import database_identity
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, is_unloaded, new_load, read_loads
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.schemas.rows import QUERY_NAMES, FileKind, row_sources
from equita.schemas.settings import Settings, json_sha256


class NothingNew(Exception):
    """The fetch gave the rows of the last one, of one that was unloaded, or none. Its transaction is rolled back."""

    def __init__(self, sha256: str, was_unloaded: bool = False) -> None:
        self.sha256, self.was_unloaded = sha256, was_unloaded


@dataclass(frozen=True)
class LoadedFetch:
    load_id: int
    sha256: str
    origin: str  # a hash of the query, the cursor's column and the database's address
    cursor: list[str] | None


def fetch(
    loader: BatchLoader,
    kind: FileKind,
    confirmed: bool,
    before_merge: Callable[[Load], None] | None = None,
    all_rows: bool = False,
) -> Load:
    """Fetch, merge and record, inside the caller's transaction. `all_rows` also asks for those behind the cursor."""
    from equita.pipeline.read.query.query_cells import QueryCells  # it imports SQLAlchemy

    store, settings = loader.store, loader.settings
    origin, last = _origin(settings, kind), _last_fetch(store, kind)
    since = last.cursor if last and last.origin == origin else None
    cells = QueryCells(settings, kind, None if all_rows else since)
    load = new_load(store, kind, cells.name, None, confirmed)
    load.is_partial = bool(since)

    def check(load: Load) -> None:
        load.repeated_rows = cells.repeated_rows
        load.sha256 = json_sha256([origin, cells.highest, cells.digest.hexdigest()])
        if not (load.received or before_merge) and (
            load.is_partial or not store.value(f"SELECT 1 FROM {kind} LIMIT 1")
        ):
            warn(f"{load.file} gave no rows{', not even those at its last cursor' if since else ''}. None was deleted.")
        if (load.is_partial and not load.received) or (last and last.sha256 == load.sha256 and not all_rows):
            raise NothingNew(load.sha256)
        if not confirmed and is_unloaded(store, kind, load.sha256):
            raise NothingNew(load.sha256, was_unloaded=True)
        if before_merge:
            before_merge(load)

    loader.load(read_batches(cells, settings, kind), load, check)
    latest = LoadedFetch(load.id, load.sha256 or "", origin, list(cells.highest) if cells.highest else None)
    store.set_fact(load.file, [asdict(each) for each in (last, latest) if each])  # the last, in case this is unloaded
    return load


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
