"""Apply `log.keep` and `log.skip` to a file's cells, before any is parsed: a row of totals has no id or date."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from equita.pipeline.read.cells import RawBatch
from equita.pipeline.read.corruption_checks import check_accents
from equita.pipeline.read.header import column_key
from equita.pipeline.read.text_values import by_distinct, cleaned, is_listed
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.log_settings import Log
from equita.schemas.rows import FileKind


class RowFilter:
    """Filters the batches of one file, and remembers the values of `log.keep` that it has not met."""

    def __init__(self, log: Log, kind: FileKind) -> None:
        self._keep, self._skip = (log.keep, log.skip) if kind == "decisions" else ({}, {})
        self._missing, self._encoding = log.missing, log.encoding
        self._unmet = [(column, value) for column, values in self._keep.items() for value in values]

    def split(self, cells: RawBatch) -> tuple[RawBatch, RawBatch]:
        """Return the rows that stay, and those that are filtered out."""
        if not (self._keep or self._skip):
            return cells, replace(cells, frame=cells.frame.clear())
        for column in (*self._keep, *self._skip):
            check_accents(column, cells.column(column_key(column)), self._encoding)
        excluded = pl.repeat(False, cells.frame.height, eager=True)
        for column, values in self._keep.items():
            excluded |= ~self._matches(cells, column, values)
        for column, values in self._skip.items():
            excluded |= self._matches(cells, column, values)
        self._unmet = [(name, value) for name, value in self._unmet if not self._matches(cells, name, [value]).any()]
        # A row whose cells cannot be trusted stays, to be quarantined as the bad row that it is.
        keys = [column_key(column) for column in (*self._keep, *self._skip)]
        excluded &= ~(cells.frame["malformed"] | cells.frame["differs"].is_in(keys).fill_null(False))
        return replace(cells, frame=cells.frame.filter(~excluded)), replace(cells, frame=cells.frame.filter(excluded))

    def _matches(self, cells: RawBatch, column: str, values: Sequence[str]) -> pl.Series:
        text = cells.column(column_key(column)).text.fill_null("")
        return by_distinct(text, lambda texts: is_listed(cleaned(texts, ()), values, self._missing))

    def warnings(self, stayed: int, filtered: int) -> Iterator[DataWarning]:
        if filtered and not stayed:
            setting = "log.keep" if self._keep else "log.skip"
            message = (
                f"all of its {filtered:,} rows are filtered out. Check {setting} against how it spells its values or, "
                "if it holds no case, take it back with: equita unload"
            )
            yield DataWarning(WarningKind.FILE_FILTERED_OUT, message, filtered, setting)
        for column, value in self._unmet:
            message = f"log.keep lists {value!r} for column {column!r}, and no row has it. Mend it, or remove it."
            yield DataWarning(WarningKind.KEEP_MATCHES_NOTHING, message, None, "log.keep")
