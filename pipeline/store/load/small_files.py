"""Load many small new files together, in one transaction, where that gives what loading them one by one does.

They go in as one load, which is then split by file. That holds only if they have nothing to do with each other or with
the stored rows, and none would be refused or warned of: otherwise the transaction is rolled back.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise

from equita.pipeline.progress import collecting_warnings, say, task
from equita.pipeline.read import limits, read_batches
from equita.pipeline.read.formats.archive import MEMBER_ROWS
from equita.pipeline.read.joined_files import JoinedFiles
from equita.pipeline.store.checks.overlaps import ID_LINES_COMPARED, bare_id_sql
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load, NoShortcut, next_load_id, record_new
from equita.pipeline.store.ledger.sources import Source
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.pipeline.store.load.cut_rows import note_open_ends
from equita.pipeline.store.merge.scopes import is_snapshot
from equita.schemas.errors import InputRefused
from equita.schemas.quarantine import QuarantineReason as Reason
from equita.schemas.rows import FileKind, id_columns
from equita.schemas.settings import Settings

_FEWEST, _FIRST_TRIED, _MOST = 8, 128, 2048  # files at once
_SMALL_BYTES = limits.MIB


def load_in_order(
    loader: BatchLoader, sources: Sequence[Source], load_one: Callable[[Source], Load], confirmed: set[str]
) -> Iterator[Load]:
    """Load the files: runs of small new ones together, and the others with `load_one`."""
    known = loader.store.rows("SELECT file, held_by, sha256 FROM loads")
    seen = confirmed.union(*known)

    def kind_if_small_and_new(source: Source) -> FileKind | None:
        is_new = seen.isdisjoint((source.name, source.sha256))
        seen.add(source.sha256)
        return (
            source.kind if is_new and source.size < _SMALL_BYTES and _can_join(loader.settings, source.kind) else None
        )

    for kind, run in groupby(sources, kind_if_small_and_new):
        files = list(run)
        yield from _load_run(loader, files, load_one) if kind else map(load_one, files)


def _can_join(settings: Settings, kind: FileKind) -> bool:
    """Not where each file is checked against the others' rows, or for the values of log.keep."""
    log = settings.log
    return kind != "people" and not is_snapshot(settings, kind) and bool(log.id or log.time) and not log.keep


def _load_run(loader: BatchLoader, waiting: list[Source], load_one: Callable[[Source], Load]) -> Iterator[Load]:
    """Try more files at once after a success, and fewer after a failure. If few fail too, load ever more singly."""
    together, singly = _FIRST_TRIED, _FEWEST
    while len(waiting) >= _FEWEST:
        tried = waiting[:together]
        if loads := _load_together(loader, tried):
            together, singly = min(4 * together, _MOST), _FEWEST
        elif len(tried) > _FEWEST:
            together = max(len(tried) // 4, _FEWEST)
        else:
            loads, singly = list(map(load_one, waiting[:singly])), 2 * singly
        yield from loads
        del waiting[: len(loads)]
    yield from map(load_one, waiting)


def _load_together(loader: BatchLoader, sources: list[Source]) -> list[Load]:
    """Return the files' loads, or none if they must be loaded one by one."""
    store, settings, kind = loader.store, loader.settings, sources[0].kind
    cells, loads = JoinedFiles([source.path for source in sources]), list[Load]()

    def split(joined: Load) -> None:
        if cells.met_ambiguous or joined.duplicate or joined.corrections or joined.warnings or warnings:
            raise NoShortcut
        for source in sources:
            source.check_unchanged()
        _check_unrelated(store, settings, joined)
        loads.extend(map(loader.sum_up, _split(store, settings, joined, sources)))
        _check_each(store, settings, loads)

    try:
        with task(f"Loading {len(sources):,} files"), store.transaction(), collecting_warnings() as warnings:
            first = next_load_id(store)
            joined = Load(kind, sources[0].name, sources[0].name, None, id=first, series=first)
            loader.load(read_batches(cells, settings, kind), joined, after_merge=split)
            store.execute(f"DELETE FROM loads WHERE id = {first}")
            record_new(store, loads)
            note_open_ends(store, zip(loads, sources, strict=True))
    except InputRefused:
        return []
    say("\n".join(load.message for load in loads))
    return loads


def _check_unrelated(store: Store, settings: Settings, joined: Load) -> None:
    """Check that the load gave no warning, dropped no row or entry, and shares no id, however it is written."""
    own, kind = f"load_id = {joined.id}", joined.kind
    of_store = ", ".join(f"'{reason}'" for reason in (Reason.ERASED, Reason.PAST_RETENTION, Reason.CONFLICTING_ID))
    doubts = [
        f"FROM data_warnings WHERE {own}",
        f"FROM lost_outcomes WHERE {own}",
        f"FROM past_quarantine WHERE to_load = {joined.id}",
        f"FROM quarantine WHERE {own} AND reason IN ({of_store})",
    ]
    if id_columns(settings, kind):
        ids = f"""SELECT id, "row" FROM quarantine WHERE {own} AND id IS NOT NULL UNION ALL
                  SELECT id, "row" FROM {kind} WHERE {own} AND id IN (SELECT id FROM quarantine WHERE {own})"""
        doubts.append(f'FROM ({ids}) GROUP BY id HAVING count(DISTINCT "row" // {MEMBER_ROWS}) > 1')
    if settings.log.id and kind == "decisions":
        days = f"decided_on BETWEEN '{joined.first_day}' AND '{joined.last_day}'" if joined.first_day else "true"
        doubts.append(
            f"""FROM decisions WHERE "row" % {MEMBER_ROWS} <= {ID_LINES_COMPARED} AND ({own} OR {days})
                GROUP BY {bare_id_sql(settings)} HAVING count(*) > 1 AND bool_or({own})"""
        )
    if joined.replaced or any(store.value(f"SELECT 1 {doubt} LIMIT 1") for doubt in doubts):
        raise NoShortcut


def _split(store: Store, settings: Settings, joined: Load, sources: list[Source]) -> list[Load]:
    """Give each file's rows the id of a load of its own, and return those loads with their counts."""
    kind, first = joined.kind, joined.id
    loads = [
        Load(kind, source.name, source.name, source.sha256, id=load_id, series=load_id)
        for load_id, source in enumerate(sources, first)
    ]
    for table in (kind, "quarantine"):
        store.execute(
            f"""UPDATE {table} SET load_id = {first} + "row" // {MEMBER_ROWS}, "row" = "row" % {MEMBER_ROWS}
                WHERE load_id = {first}"""
        )
    day = "decided_on" if kind == "decisions" and settings.log.time else "NULL::DATE"
    undecided = "selected IS NULL" if kind == "decisions" else "false"
    for load_id, *counts, last_row in store.rows(
        f"""SELECT load_id, count(*), count(*) FILTER (reason <> '{Reason.FILTERED}'),
                count(*) FILTER (reason = '{Reason.FILTERED}'), count(*) FILTER (undecided), min(day), max(day),
                max("row")
            FROM (SELECT load_id, "row", {day} AS day, {undecided} AS undecided, NULL AS reason FROM {kind}
                UNION ALL SELECT load_id, "row", {day}, false, reason FROM quarantine)
            WHERE load_id >= {first} GROUP BY 1"""
    ):
        load = loads[load_id - first]
        load.received, load.quarantined, load.filtered, load.undecided, load.first_day, load.last_day = counts
        load.last_row = last_row
    return loads


def _check_each(store: Store, settings: Settings, loads: list[Load]) -> None:
    """Check that no file has too many bad rows or only filtered ones, nor, without ids, shares a day with another."""
    allowed = 0 if settings.log.count else settings.log.max_rejected  # with log.count a bad row weighs its cases
    for load in loads:
        if load.quarantined > allowed * (load.received - load.filtered) or load.filtered == load.received > 0:
            raise NoShortcut
    if not settings.log.id:
        spans = [(load.first_day, load.last_day) for load in loads if load.first_day and load.last_day]
        if any(load.received and not load.first_day for load in loads):
            raise NoShortcut
        spans += store.rows(
            "SELECT first_day, last_day FROM loads WHERE status = 'loaded' AND last_day >= $first",
            first=min(spans, default=(None,))[0],
        )
        if any(earlier[1] >= later[0] for earlier, later in pairwise(sorted(spans))):
            raise NoShortcut
