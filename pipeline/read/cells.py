"""What every format is reduced to: the wanted columns as text, with each row's number."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from equita.pipeline.read import limits

# Besides spaces: what fixed-width exports, web pages and joined files leave around a value.
PADDING = " \t\r\n\v\f\x00\x1a\u00a0\u2002\u2003\u2007\u2009\u200b\u202f\u3000\ufeff"
_SAMPLE_ROWS = 10_000


@dataclass(frozen=True)
class Column:
    text: pl.Series
    # True where the file holds a number and not text, so that its point is surely a decimal point.
    is_number: pl.Series
    rows: pl.Series

    def distinct(self) -> tuple["Column", pl.Series | None]:
        """If values repeat, as dates and groups do: each one's first cell, and each cell's place among those."""
        sample = self.text.head(_SAMPLE_ROWS)
        if sample.n_unique() > len(sample) / 2 or (self.is_number.any() and not self.is_number.all()):
            return self, None
        firsts = self.text.arg_unique()
        firsts = firsts.filter(self.text.gather(firsts).is_not_null())
        spellings = Column(self.text.gather(firsts), self.is_number.gather(firsts), self.rows.gather(firsts))
        return spellings, self.text.cast(pl.Enum(spellings.text)).to_physical()


@dataclass(frozen=True)
class Cells:
    """Consecutive rows of a file. Columns are looked up by their folded name."""

    frame: pl.DataFrame
    progress: float
    header: frozenset[str] = field(default_factory=frozenset)

    def column(self, name: str) -> Column:
        """A column that the file lacks is blank."""
        rows = self.frame["row"]
        text = (
            self.frame[f"text:{name}"] if f"text:{name}" in self.frame else pl.Series(dtype=pl.String).clear(len(rows))
        )
        return Column(text, self.frame.get_column(f"number:{name}", default=rows.is_null()), rows)

    def in_batches(self) -> Iterator["Cells"]:
        return (replace(self, frame=part) for part in self.frame.iter_slices(limits.BATCH_ROWS))


def cell_column(position: int) -> str:
    return f"cell_{position}"


def number_column(position: int) -> str:
    return f"number_{position}"


def gather(grid: pl.DataFrame, positions: Mapping[str, Sequence[int]]) -> pl.DataFrame:
    """The frame of `Cells`, from `row`, a `cell_column` per position and, optionally, `number_column`s and `malformed`.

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
    """Floats or decimals in their shortest exact spelling, so that 1.0 is the same id, answer or group as 1."""
    if numbers.dtype.is_float():
        return numbers.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return numbers.cast(pl.String).str.replace(r"\.0*$|(\.\d*[1-9])0+$", "$1")


def shortened(text: str, length: int = 40) -> str:
    """A value as a message quotes it."""
    return repr(text if len(text) <= length else text[: length - 1] + "…")
