"""`JoinedFiles`: the source of several small files' rows as one table, which is parsed and validated once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from equita.pipeline.read.cell_sources import CellSource, FileCells
from equita.pipeline.read.cells import RawBatch, joined
from equita.pipeline.read.formats.archive import MEMBER_ROWS
from equita.pipeline.read.header import WantedColumns
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log


class JoinedFiles(CellSource):
    """Rows are numbered as in a zip: `MEMBER_ROWS` times the file's position, plus the row's own number."""

    name = "the files"

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths

    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        return joined(self._of_each_file(log, wanted))

    def _of_each_file(self, log: Log, wanted: WantedColumns) -> Iterator[tuple[int, RawBatch]]:
        for position, path in enumerate(self._paths):
            for cells in FileCells(path).cells(log, wanted):
                if cells.frame.height and cells.frame["row"][-1] >= MEMBER_ROWS:  # a zip numbers its rows so already
                    raise InputRefused("they must be read one by one.")
                yield position * MEMBER_ROWS, replace(cells, progress=position / len(self._paths))
