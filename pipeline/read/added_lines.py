"""`AddedLines`: the source of the lines that a CSV file has gained at its end."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from equita.pipeline.read.cell_sources import FileCells
from equita.pipeline.read.cells import RawBatch
from equita.pipeline.read.formats import open_file
from equita.pipeline.read.formats.delimited import DelimitedReader
from equita.pipeline.read.formats.text_blocks import decoded, whole_lines
from equita.pipeline.read.header import WantedColumns
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log

_OLD_ROWS_SAMPLED = 10_000


class AddedLines(FileCells):
    """A sample of the old rows comes first, to show the parser how the file writes its dates and numbers."""

    def __init__(self, path: Path, old_bytes: int, old_lines: int) -> None:
        super().__init__(path)
        self._old_bytes, self._old_lines = old_bytes, old_lines

    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        with open_file(self._path, log) as reader, self._path.open("rb") as file:
            if not isinstance(reader, DelimitedReader):
                raise InputRefused("only a CSV file can be read from the middle on.")
            first = next(reader.cells(wanted))
            old = first.frame.filter(pl.col("row") <= self._old_lines)
            yield replace(first, frame=old.gather_every(1 + old.height // _OLD_ROWS_SAMPLED))
            added = decoded(file, self._path.stat().st_size, log.encoding, self._old_bytes, self._old_lines + 1)
            yield from reader.cells(wanted, whole_lines(added))
            self.lines = reader.lines
