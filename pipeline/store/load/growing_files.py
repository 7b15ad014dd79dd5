"""Load a file. Of a large CSV file that has only grown, read just the new lines, and leave the store as if all were.

The old part is known by its hash, so its rows would all be duplicates, or replace themselves. Wherever that is in
doubt, or the new lines touch an old row, the file is read whole.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import polars as pl

from equita.pipeline.progress import collecting_warnings
from equita.pipeline.read import limits
from equita.pipeline.read.added_lines import AddedLines
from equita.pipeline.read.cell_sources import FileCells
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import forget_past
from equita.pipeline.store.ledger.loads import Load, NoShortcut, new_load, read_loads
from equita.pipeline.store.ledger.sources import Source
from equita.pipeline.store.load.batch_loader import BatchLoader
from equita.pipeline.store.merge.scopes import is_keyed, is_snapshot
from equita.schemas.errors import InputRefused
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import Batch, id_columns

_ERASURES = """SELECT coalesce(sum(hash(salted_sha256)), 0)::VARCHAR
               FROM (FROM erasures UNION ALL FROM erased_people UNION ALL SELECT salted_sha256 FROM erased_cases)"""


@dataclass(frozen=True)
class FileEnd:
    """A row of the table `file_ends`."""

    load_id: int
    bytes: int
    lines: int
    undecided: int
    decimal_marks: str
    erasures: str


def load_file(loader: BatchLoader, source: Source, confirmed: bool) -> Load:
    """Load the file in one transaction."""
    store, load = loader.store, new_load(loader.store, source.kind, source.name, source.sha256, confirmed)
    # A smaller file could change its encoding or its header by growing. A registry is checked against all its rows,
    # and with log.count the bad rows are weighed by their cases.
    if source.size < limits.ENCODING_WITHIN_BYTES or source.kind == "people" or loader.settings.log.count:
        with store.transaction():
            return loader.load(source.batches(loader.settings), load)
    erasures = store.value(_ERASURES)
    for row in store.rows(
        "SELECT file_ends.* FROM file_ends JOIN heads ON id = load_id WHERE series = $series AND sha256 = $start",
        series=load.series,
        start=source.start_sha256,
    ):
        if (end := FileEnd(*row)).erasures == erasures:
            with suppress(InputRefused), store.transaction(), collecting_warnings():  # a whole reading tells why
                return _Growth(loader, source, end).load(replace(load, warnings=[]))
    with store.transaction():
        cells = FileCells(source.path)
        _keep_end(store, source, loader.load(source.batches(loader.settings, cells), load), cells, erasures)
    return load


def _keep_end(store: Store, source: Source, load: Load, cells: FileCells, erasures: str) -> None:
    """Record where the file ended, unless it left a warning, which new lines could change."""
    store.execute(f"DELETE FROM file_ends WHERE load_id IN {load.earlier_versions}")
    is_doubtful = store.value(f"SELECT 1 FROM data_warnings WHERE load_id = {load.id}")
    if cells.lines and cells.lines > 2 * limits.HEADER_WITHIN_ROWS and not is_doubtful:
        end = vars(FileEnd(load.id, source.size, cells.lines, load.undecided, cells.decimal_marks, erasures))
        store.execute(f"INSERT INTO file_ends VALUES (${', $'.join(end)})", **end)


class _Growth:
    """The load of the lines that a file has gained since `end`."""

    def __init__(self, loader: BatchLoader, source: Source, end: FileEnd) -> None:
        self._loader, self._store, self._settings, self._source, self._end = (
            loader,
            loader.store,
            loader.settings,
            source,
            end,
        )
        (self._last,) = read_loads(self._store, f"id = {end.load_id}")
        self._cells = AddedLines(source.path, end.bytes, end.lines)
        self._has_ids = bool(id_columns(self._settings, source.kind))
        self._replaces = not is_keyed(self._settings, source.kind)

    def load(self, load: Load) -> Load:
        self._check_old_rows_stand(load)
        self._loader.load(self._batches(), load, self._add_old_part, self._finish)
        _keep_end(self._store, self._source, load, self._cells, self._end.erasures)
        return load

    def _rule_out(self, *queries: str) -> None:
        if any(self._store.value(f"SELECT 1 {query} LIMIT 1") for query in queries):
            raise NoShortcut

    def _check_old_rows_stand(self, load: Load) -> None:
        """Check that the store has the last version's rows as it gave them, and that no other file has a say."""
        last, kind, versions = self._last, load.kind, load.earlier_versions
        self._rule_out("FROM archived_days", f"FROM past_quarantine WHERE load_id = {last.id}")
        if self._replaces:
            replaced = "true" if is_snapshot(self._settings, kind) else f"load_id IN {versions}"
            rows = self._store.rows(f"SELECT load_id, count(*) FROM decisions WHERE {replaced} GROUP BY 1")
            if rows != [(last.id, last.accepted)] or (self._settings.log.time and not last.first_day):
                raise NoShortcut
        else:
            self._rule_out(
                f"FROM past_{kind} WHERE load_id = {last.id} OR load_id IN {versions} AND to_load > {last.id}",
                f"FROM repeats WHERE load_id = {last.id} AND (of_past OR of_load NOT IN {versions})",
                f"""FROM {kind} WHERE load_id IN {versions}
                    AND id IN (SELECT id FROM quarantine WHERE kind = '{kind}' AND load_id > {last.id})""",
            )

    def _batches(self) -> Iterator[Batch]:
        is_new = pl.col("row") > self._end.lines
        for batch in self._source.batches(self._settings, self._cells):
            if batch.warnings:
                raise NoShortcut
            yield replace(batch, accepted=batch.accepted.filter(is_new), rejected=batch.rejected.filter(is_new))
        if self._cells.decimal_marks != self._end.decimal_marks:
            raise NoShortcut

    def _add_old_part(self, load: Load) -> None:
        """Give the load what reading the old lines would: their counts, their bad rows and, to replace, their rows."""
        store, last = self._store, self._last
        if self._has_ids:  # an id of the old part would conflict with a new row, where a stored one is corrected
            new_ids = f"id IN (SELECT id FROM {load.kind} WHERE load_id = {load.id})"
            conflicting = f"load_id = {last.id} AND reason = '{QuarantineReason.CONFLICTING_ID}'"
            self._rule_out(f"FROM quarantine WHERE {conflicting} AND {new_ids}")
            if self._replaces:
                self._rule_out(f"FROM decisions WHERE load_id = {last.id} AND {new_ids}")
        store.execute(
            f"""INSERT INTO quarantine SELECT * REPLACE ({load.id} AS load_id, NULL AS since)
                FROM quarantine WHERE load_id = {last.id}"""
        )
        load.received += last.received
        load.quarantined += last.quarantined
        load.filtered += last.filtered
        load.undecided += self._end.undecided
        load.duplicate += last.duplicate + (0 if self._replaces else last.accepted)
        if days := [day for own in (load, last) for day in (own.first_day, own.last_day) if day]:
            load.first_day, load.last_day = min(days), max(days)
        span = f'SELECT min("row"), max("row") FROM {load.kind} WHERE load_id = {last.id}'
        ((self._first_row, self._last_row),) = store.rows(span)
        if self._replaces:
            forget_past(store, load.kind, f"({last.id})")  # the merge would no longer find the rows to count
            store.execute(f"UPDATE decisions SET load_id = {load.id} WHERE load_id = {last.id}")

    def _finish(self, load: Load) -> None:
        """Check that the new lines touched no stored row, and record the old ones as repeated or replaced."""
        store, last, span = self._store, self._last, f"{self._first_row}, {self._last_row}"
        too_many_bad = load.quarantined > self._settings.log.max_rejected * (load.received - load.filtered)
        if load.corrections or load.replaced or too_many_bad:
            raise NoShortcut
        if self._replaces:
            load.replaced = last.accepted
            store.execute(f"INSERT INTO repeats VALUES ({last.id}, {load.id}, {span}, false)")
            return
        self._rule_out(f"FROM repeats WHERE load_id = {load.id}", f"FROM past_{load.kind} WHERE load_id = {load.id}")
        repeated = f"SELECT * REPLACE ({load.id} AS load_id) FROM repeats WHERE load_id = {last.id}"
        store.execute(f"INSERT INTO repeats {repeated}")
        if self._first_row is not None:
            store.execute(f"INSERT INTO repeats VALUES ({load.id}, {last.id}, {span}, false)")
