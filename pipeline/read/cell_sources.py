"""`CellSource`, through which all rows enter, and the sources of files and frames. Queries are in query/."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from equita.pipeline.read.cells import RawBatch
from equita.pipeline.read.header import WantedColumns
from equita.schemas.log_settings import Log


class CellSource(ABC):
    """Gives rows as cells of text, which are then parsed and validated alike for every source."""

    name: str  # as messages call it
    repeated_rows = 0  # its first rows, if an earlier load may have judged them: they cannot get it refused
    # What `ColumnParser` says of all the rows, once they are read.
    met_ambiguous = False
    decimal_marks = ""

    @abstractmethod
    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        """Yield the wanted columns, from the first row on. It is called again when a number needs its whole column."""

    def locate_rows(self, message: str) -> str:
        """Return the message with each row's number as a user can look it up."""
        return message


class FileCells(CellSource):
    def __init__(self, path: Path) -> None:
        self.name, self._path = path.name, path
        self.lines: int | None = None  # of a CSV file that has been read to its end, and leaves no quote open

    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        from equita.pipeline.read.formats import open_file  # the readers' libraries are slow to import
        from equita.pipeline.read.formats.delimited import DelimitedReader

        with open_file(self._path, log) as reader:
            yield from reader.cells(wanted)
            self.lines = reader.lines if isinstance(reader, DelimitedReader) else None

    def locate_rows(self, message: str) -> str:
        from equita.pipeline.read.formats.archive import name_members

        return name_members(self._path, message)


class FrameCells(CellSource):
    name = "the frame"

    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame

    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        from equita.pipeline.read.formats.frame import FrameReader

        return FrameReader(self._frame).cells(wanted)
