"""`JoinedFiles`: the source of several small files' rows as one table, which is parsed and validated once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import polars as pl

from equita.pipeline.read import limits
from equita.pipeline.read.cell_sources import CellSource, FileCells
from equita.pipeline.read.cells import RawBatch
from equita.pipeline.read.corruption_checks import ROUNDED_ID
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
        def layout(entry: tuple[int, RawBatch]) -> object:
            cells = entry[1]
            return cells.header, cells.header_names, cells.frame.columns

        for _, alike in groupby(self._of_each_file(log, wanted), layout):
            waiting, size = [], 0
            for position, cells in alike:
                waiting.append((position, cells))
                if (size := size + cells.frame.height * cells.frame.width) > limits.BATCH_CELLS:
                    yield self._joined(waiting)
                    waiting, size = [], 0
            if waiting:
                yield self._joined(waiting)

    def _of_each_file(self, log: Log, wanted: WantedColumns) -> Iterator[tuple[int, RawBatch]]:
        for position, path in enumerate(self._paths):
            yield from ((position, cells) for cells in FileCells(path).cells(log, wanted))

    def _joined(self, batches: list[tuple[int, RawBatch]]) -> RawBatch:
        frame = pl.concat((cells.frame for _, cells in batches), rechunk=True)
        # A zip numbers its rows this way already, and rounded ids are looked for only at the top of a batch.
        if (frame["row"] >= MEMBER_ROWS).any() or any(
            text.str.contains(ROUNDED_ID).any() for text in frame.select("^text:.*$")
        ):
            raise InputRefused("they must be read one by one.")
        positions = pl.Series(np.repeat([at for at, _ in batches], [cells.frame.height for _, cells in batches]))
        return replace(
            batches[0][1],
            frame=frame.with_columns(row=frame["row"] + positions * MEMBER_ROWS),
            progress=batches[-1][0] / len(self._paths),
            rows_above_header=sum(cells.rows_above_header for _, cells in batches),
        )
