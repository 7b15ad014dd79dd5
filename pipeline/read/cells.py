"""The raw batch that every format's reader returns: the wanted columns as text, with each row's number."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np
import polars as pl

from equita.pipeline.read import limits

# Besides spaces: what fixed-width exports, web pages and joined files leave around a value.
PADDING = " \t\r\n\v\f\x00\x1a\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
_SAMPLE_ROWS = 10_000
WEIGHT = "weight"  # in a batch of rows that were counted in their source: how many each stands for


@dataclass(frozen=True)
class RawColumn:
    """One column of a batch as text, with the row number of each cell."""

    text: pl.Series
    # True where the file holds a number and not text, so that its point is surely a decimal point.
    is_number: pl.Series
    rows: pl.Series

    def distinct(self) -> tuple["RawColumn", pl.Series | None]:
        """If values repeat, as dates and groups do: each one's first cell, and each cell's place among those."""
        sample = self.text.head(_SAMPLE_ROWS)
        if sample.n_unique() > len(sample) / 2 or (self.is_number.any() and not self.is_number.all()):
            return self, None
        # Arrow numbers the values in the order of their first cells, in one pass where polars takes two.
        encoded = self.text.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
        places = pl.Series(encoded.indices).cast(pl.UInt32)
        all_in_sample = places.head(_SAMPLE_ROWS).max() == len(encoded.dictionary) - 1
        firsts = (places.head(_SAMPLE_ROWS) if all_in_sample else places).arg_unique()
        firsts = firsts.filter(places.gather(firsts).is_not_null())
        return RawColumn(self.text.gather(firsts), self.is_number.gather(firsts), self.rows.gather(firsts)), places


@dataclass(frozen=True)
class RawBatch:
    """Consecutive rows of a source, as text. Columns are looked up by their `column_key`."""

    frame: pl.DataFrame
    progress: float
    header: frozenset[str] = frozenset()
    # The keys under which a repeat of the header may name each wanted column that the header has.
    header_names: Mapping[str, frozenset[str]] = field(default_factory=dict)
    rows_above_header: int = 0  # those that look like data, not titles; told in one batch of a table only

    def column(self, name: str) -> RawColumn:
        """Return the column with this key; all blank if the source lacks it."""
        rows = self.frame["row"]
        text = (
            self.frame[f"text:{name}"] if f"text:{name}" in self.frame else pl.Series(dtype=pl.String).clear(len(rows))
        )
        return RawColumn(text, self.frame.get_column(f"number:{name}", default=rows.is_null()), rows)

    @property
    def weights(self) -> pl.Series:
        """How many of the source's rows each row stands for."""
        if WEIGHT in self.frame:
            return self.frame[WEIGHT]
        return pl.repeat(1, self.frame.height, dtype=pl.Int64, eager=True)

    def in_batches(self) -> Iterator["RawBatch"]:
        """Yield the rows in parts, of which the first tells `rows_above_header`, even if there is no row."""
        for start in range(0, max(self.frame.height, bool(self.rows_above_header)), limits.BATCH_ROWS):
            part = self.frame.slice(start, limits.BATCH_ROWS)
            yield replace(self, frame=part, rows_above_header=0 if start else self.rows_above_header)


def joined(tables: Iterable[tuple[int, RawBatch]]) -> Iterator[RawBatch]:
    """Join the small batches of tables with the same columns, since validating a batch has a fixed cost.

    Each comes with what to add to the numbers of its rows.
    """

    def layout(entry: tuple[int, RawBatch]) -> object:
        return entry[1].header, entry[1].header_names, entry[1].frame.columns

    def as_one(entries: list[tuple[int, RawBatch]]) -> RawBatch:
        offsets, batches = [offset for offset, _ in entries], [cells for _, cells in entries]
        frame = pl.concat((cells.frame for cells in batches), rechunk=True)
        rows = frame["row"] + pl.Series(np.repeat(offsets, [cells.frame.height for cells in batches]))
        above = sum(cells.rows_above_header for cells in batches)
        return replace(batches[-1], frame=frame.with_columns(rows), rows_above_header=above)

    for _, alike in groupby(tables, layout):
        waiting, size = [], 0
        for offset, cells in alike:
            waiting.append((offset, cells))
            if (size := size + cells.frame.height * cells.frame.width) > limits.JOINED_CELLS:
                yield as_one(waiting)
                waiting, size = [], 0
        if waiting:
            yield as_one(waiting)


def cell_column(position: int) -> str:
    return f"cell_{position}"


def number_column(position: int) -> str:
    return f"number_{position}"


def select_wanted(grid: pl.DataFrame, positions: Mapping[str, Sequence[int]]) -> pl.DataFrame:
    """Build a `RawBatch`'s frame from `row`, a `cell_column` per position, and any `number_column`s and `malformed`.

    `differs` names a repeated column whose copies disagree in that row.
    """
    flags = {name: number_column(places[0]) for name, places in positions.items()}
    disagreements = [
        pl.when(_comparable(places[0]) != _comparable(other)).then(pl.lit(name))
        for name, places in positions.items()
        for other in places[1:]
    ]
    return grid.select(
        "row",
        *(pl.col(cell_column(places[0])).alias(f"text:{name}") for name, places in positions.items()),
        *(
            pl.col(flag).fill_null(False).alias(f"number:{name}")
            for name, flag in flags.items()
            if flag in grid.columns
        ),
        malformed=pl.col("malformed") if "malformed" in grid.columns else pl.lit(False),
        differs=pl.coalesce(*disagreements, pl.lit(None, pl.String)),
    )


def _comparable(position: int) -> pl.Expr:
    return pl.col(cell_column(position)).fill_null("").str.strip_chars(PADDING).str.to_lowercase()


def is_blank(column: str) -> pl.Expr:
    return pl.col(column).fill_null("").str.strip_chars(PADDING) == ""


def number_as_text(numbers: pl.Series) -> pl.Series:
    """Write floats or decimals as their shortest exact text, so that 1.0 is the same id, answer or group as 1."""
    if numbers.dtype.is_float():
        return numbers.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return numbers.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")


def shortened(text: str, length: int = 40) -> str:
    """Quote a value for a message, cut to `length` characters."""
    return repr(text if len(text) <= length else text[: length - 1] + "…")
