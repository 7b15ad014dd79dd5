"""Find the header, of one row or two, among the first rows of a text file or a sheet, and any data above it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median_low

import polars as pl

from equita.pipeline.read import limits
from equita.pipeline.read.cells import PADDING, RawBatch
from equita.pipeline.read.header import RawRow, WantedColumns, check_width, column_key, filled_width

_MOSTLY = 0.75
_DIGIT = re.compile(r"\d")
_NUMBER_OR_DATE = re.compile(r"[-+€\s]*\d[-+\d\s.,:/%€TZEe]*")


@dataclass(frozen=True)
class Header:
    """One name for each column, and the rows that they come from: from `start` up to `end`, counted from 0."""

    names: RawRow
    start: int
    end: int

    def batch(self, frame: pl.DataFrame, progress: float, wanted: WantedColumns, rows_above: int = 0) -> RawBatch:
        """Return these rows of the table, with what it takes to recognise a repeat of the header among them."""
        spellings = {key: wanted.names_of(key) for key in wanted.positions(self.names)}
        keys = frozenset(map(column_key, self.names)).union(*spellings.values())
        return RawBatch(frame, progress, keys, header_names=spellings, rows_above_header=rows_above)


@dataclass(frozen=True)
class TopRows:
    """The first rows of a table. `lengths` has the number of lines of each CSV record that takes several."""

    rows: Sequence[RawRow]
    lengths: Mapping[int, int]

    def header(self, wanted: WantedColumns, within: int = limits.HEADER_WITHIN_ROWS) -> Header | None:
        """Return the first row that has the required columns, or None.

        It is joined with the row above or below it only if that supplies more of the wanted columns.
        """
        for start in range(min(len(self.rows), within)):
            if not wanted.absent_from(self.rows[start]):
                above = next((row for row in range(start) if self._after(row) == start), None)
                pairs = [self._pair(row, wanted) for row in (above, start) if row is not None]
                headers = [Header(self.rows[start], start, self._after(start)), *pairs]
                complete = (header for header in headers if not wanted.absent_from(header.names))
                return max(complete, key=lambda header: len(wanted.positions(header.names)))
        return None

    def two_row_header(self, wanted: WantedColumns) -> Header | None:
        """Return the first two rows that have the required columns between them, or None."""
        pairs = (self._pair(start, wanted) for start in range(min(len(self.rows), limits.HEADER_WITHIN_ROWS)))
        return next((header for header in pairs if not wanted.absent_from(header.names)), None)

    def rows_above(self, header: Header, positions: Sequence[int]) -> int:
        """Count the rows above the header that look like those below it, in the wanted columns at `positions`.

        Such a row is about as full, has digits where they do, and has a value or a pattern of digits of theirs.
        """
        above = [row for row in self.rows[: header.start] if 0 < filled_width(row) <= len(header.names)]
        if not above:
            return 0
        below = [row for row in self.rows[header.end :] if filled_width(row)]
        fullness = _MOSTLY * median_low(map(_filled, below or [header.names]))
        patterns = {at: {_pattern(row, at) for row in below} - {""} for at in positions}
        has_digits = {at: {"9" in pattern for pattern in seen} for at, seen in patterns.items()}

        def is_data(row: RawRow) -> bool:
            cells = {at: pattern for at in positions if (pattern := _pattern(row, at))}
            if not below:  # as when a sheet was sorted with its header
                return len(cells) == len(positions)
            alike = sum(not has_digits[at] or ("9" in cell) in has_digits[at] for at, cell in cells.items())
            return alike >= _MOSTLY * len(cells) and any(cell in patterns[at] for at, cell in cells.items())

        return sum(_filled(row) >= fullness and is_data(row) for row in above)

    def likely_names(self) -> list[str]:
        """Guess the column names without settings: the first mostly filled row that is as wide as the table.

        Two rows are taken if the lower one has only words, and they leave blanks that only the other fills.
        """
        widths = Counter(width for width in map(filled_width, self.rows) if width > 1)
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        fullest = max(map(_filled, self.rows), default=0)
        for start, row in enumerate(self.rows[: limits.HEADER_WITHIN_ROWS] if width else ()):
            if self._heads_two_rows(start, width):
                columns = _column_names(row, self._row(self._after(start)))
                repeats = Counter(column_key(names[-1]) for names in columns if names)
                return [names[-1 if repeats[column_key(names[-1])] == 1 else 0] for names in columns if names]
            if filled_width(row) >= width and _filled(row) >= max(2, _MOSTLY * fullest):
                check_width(filled_width(row))
                return [cell.strip(PADDING) for cell in row if cell and column_key(cell)]
        return []

    def _heads_two_rows(self, start: int, width: int) -> bool:
        upper, lower = self.rows[start], self._row(self._after(start))
        keys = list(zip_longest(map(column_key, upper), map(column_key, lower), fillvalue=""))
        keys = keys[: max(filled_width(upper), filled_width(lower))]
        alone = [at for at, (top, low) in enumerate(keys) if top and low in ("", top)]
        return (
            _filled(upper) > 1
            and len(keys) >= width
            and not any(_NUMBER_OR_DATE.fullmatch(key) for pair in keys for key in pair)
            and any(low and not top for top, low in keys[1:])
            and (bool(alone) or len({low for _, low in keys}) < len(keys))
            and not self._recur(lower, start)
        )

    def _recur(self, row: RawRow, start: int) -> bool:
        """Whether the later rows repeat a cell of this one in its column, as they do with values and not with names."""
        later = self.rows[self._after(self._after(start)) :]
        return any(cell and cell == other for below in later for cell, other in zip(row, below, strict=False))

    def _pair(self, start: int, wanted: WantedColumns) -> Header:
        """Join two rows. Each column takes the first of its names that is wanted."""
        second = self._after(start)
        names = [
            next((name for name in names if column_key(name) in wanted.names), names[-1] if names else None)
            for names in _column_names(self.rows[start], self._row(second))
        ]
        return Header(names, start, self._after(second))

    def _row(self, index: int) -> RawRow:
        return self.rows[index] if index < len(self.rows) else ()

    def _after(self, index: int) -> int:
        return index + self.lengths.get(index, 1)


def _column_names(upper: RawRow, lower: RawRow) -> list[list[str]]:
    """Return the names that two rows give each column: both cells joined, the upper one alone, the lower one alone.

    An upper cell also heads the blank cells to its right, as a merged one does. It then names none of them by itself.
    """
    pairs = [((top or "").strip(PADDING), (low or "").strip(PADDING)) for top, low in zip_longest(upper, lower)]
    columns: list[list[str]] = []
    heading = ""
    for (top, low), (next_top, next_low) in zip_longest(pairs, pairs[1:], fillvalue=("", "")):
        if not low or low == top:
            columns.append([top] if top else [])
            heading = ""
            continue
        is_alone = top not in ("", heading, next_top) and (next_top or not next_low)
        heading = top or heading
        columns.append([*([f"{heading} {low}"] if heading else []), *([top] if is_alone else []), low])
    return columns


def _filled(row: RawRow) -> int:
    return sum(bool(cell and cell.strip(PADDING)) for cell in row)


def _pattern(row: RawRow, position: int) -> str:
    """Return a cell's key with 9 for each digit, so that P001 is like P002."""
    return _DIGIT.sub("9", column_key(row[position])) if position < len(row) else ""
