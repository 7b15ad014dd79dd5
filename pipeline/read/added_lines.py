"""What a text file has gained at its end: new lines, or the rest of its last one."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from equita.pipeline.read import limits
from equita.pipeline.read.cell_sources import FileCells
from equita.pipeline.read.cells import RawBatch
from equita.pipeline.read.formats import open_file
from equita.pipeline.read.formats.delimited import DelimitedReader
from equita.pipeline.read.formats.signatures import OLE, ZIP, is_parquet
from equita.pipeline.read.formats.text_blocks import decoded, whole_lines
from equita.pipeline.read.header import WantedColumns
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log

_OLD_ROWS_SAMPLED = 10_000
_GZIP = b"\x1f\x8b"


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


def ends_inside_line(path: Path, size: int) -> bool:
    """Whether the file, as it was at this size, is plain text with no final line end. JSON shows its own end."""
    with path.open("rb") as file:
        start = file.read(8)
        file.seek(max(size - 2, 0))
        end = file.read(2).rstrip(b"\0")  # as in UTF-16
    is_text = not (is_parquet(start) or start.startswith((ZIP, OLE, _GZIP)))
    return is_text and not end.endswith((b"\n", b"\r", b"}", b"]"))


def continued_lines(path: Path, sizes: Iterable[int]) -> dict[int, str]:
    """The hash of the file's first bytes, for each of these sizes at which a line goes on."""
    digest, hashes = hashlib.sha256(), {}
    with path.open("rb") as file:
        for size in sorted(set(sizes)):
            hashed = file.tell()
            file.seek(size)
            following = file.read(2)
            file.seek(hashed)
            if following.lstrip(b"\0")[:1] in (b"", b"\n", b"\r"):
                continue
            while block := file.read(min(size - file.tell(), limits.MIB)):
                digest.update(block)
            hashes[size] = digest.hexdigest()
    return hashes
