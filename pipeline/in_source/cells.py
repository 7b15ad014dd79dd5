"""Hand the fetched cells to the reader that files go through, each as one row that stands for all of its own."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import polars as pl

from equita.pipeline.in_source.engine import NUMBER_TYPES
from equita.pipeline.in_source.plan import OUT_OF_RANGE, CountPlan, Spelling
from equita.pipeline.read import read_batches
from equita.pipeline.read.cell_sources import CellSource
from equita.pipeline.read.cells import WEIGHT, RawBatch, RawColumn
from equita.pipeline.read.header import WantedColumns
from equita.pipeline.read.numbers import NumberParser
from equita.pipeline.read.text_values import by_distinct, cleaned
from equita.schemas.data_warnings import DataWarning
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log
from equita.schemas.rows import QUERY_NAMES, FileKind, rejected_columns, row_columns
from equita.schemas.settings import Settings

_EXAMPLE = re.compile(r"row \d+( \(.*?\))?(?: and ([\d,]+) more have| has) ")
_ROW_NUMBER = re.compile(r"\brow \d+: |, such as row \d+,")


@dataclass(frozen=True)
class ValidatedCells:
    """In `row` and in any `id` is the cell's number. Both frames also have `part`, `signature` and `n_rows`."""

    accepted: pl.DataFrame
    rejected: pl.DataFrame
    warnings: list[DataWarning]


def validate(cells: pl.DataFrame, plan: CountPlan, settings: Settings, kind: FileKind) -> ValidatedCells:
    """`cells` has each cell's number in `row`. Raises `InputRefused` as for a file."""
    has_kind = f"has_{kind}"
    cells = cells.filter(pl.col(has_kind).is_not_null()) if has_kind in cells else cells
    batches = list(read_batches(_CountedCells(cells, plan.spellings[kind], settings, kind), settings, kind))
    accepted = pl.concat([row_columns(settings, kind).to_frame(), *(batch.accepted for batch in batches)])
    rejected = pl.concat([rejected_columns(settings).to_frame(), *(batch.rejected for batch in batches)])
    accepted = accepted.with_columns(id=pl.col("row").cast(pl.String)) if "id" in accepted else accepted
    known = cells.select("row", "part", "signature", "n_rows")
    return ValidatedCells(
        accepted.join(known, "row", maintain_order="left"),
        rejected.join(known, "row", maintain_order="left").with_columns(pl.col("value").replace(OUT_OF_RANGE, None)),
        [warning for batch in batches for warning in batch.warnings],
    )


class _CountedCells(CellSource):
    def __init__(self, cells: pl.DataFrame, spellings: dict[str, Spelling], settings: Settings, kind: FileKind) -> None:
        self.name = QUERY_NAMES[kind]
        self._frame = cells.select(
            "row", pl.col("n_rows").alias(WEIGHT), malformed=False, differs=pl.lit(None, pl.String)
        )
        for key, spelling in spellings.items():
            own, stand_in = cells.select("row", own=spelling.own, stand_in=spelling.stand_in).drop("row")
            if is_numeric := spelling.column.type in NUMBER_TYPES:
                own = by_distinct(own, lambda texts: pl.Series(map(_plain_number, texts), dtype=pl.String))
            if spelling.is_number:
                _check_unreadable(spelling.name, own, settings)
            is_number = own.is_null() & spelling.is_number | is_numeric
            text = own.fill_null(stand_in)
            self._frame = self._frame.with_columns(text.alias(f"text:{key}"), is_number.alias(f"number:{key}"))

    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        yield RawBatch(self._frame, 1)

    def locate_rows(self, message: str) -> str:
        return without_row_numbers(message)


def without_row_numbers(message: str) -> str:
    """Reword a message of the reader, whose row numbers are those of cells and tell a user nothing."""

    def counted(example: re.Match[str]) -> str:
        rows, value = 1 + int((example[2] or "0").replace(",", "")), example[1] or ""
        return f"{rows:,} {'rows have' if rows > 1 else 'row has'}{'' if OUT_OF_RANGE in value else value} "

    return _ROW_NUMBER.sub("", _EXAMPLE.sub(counted, message))


def _plain_number(text: str) -> str | None:
    """Write an engine's 1.50 or 1.0E7 as a fetched row would have it."""
    number = Decimal(text)
    return None if number.is_nan() else f"{number.normalize():f}"


def _check_unreadable(name: str, own: pl.Series, settings: Settings) -> None:
    """Refuse text that the source could not read as a number and the reader can: its rows would lose their values."""
    masked = cleaned(own.unique().drop_nulls(), settings.log.missing)
    masked = masked.filter(~masked.str.contains(r"[0-8]|^-?9+([.,]00?)?$"))
    column = RawColumn(masked, masked.is_null(), pl.int_range(len(masked), eager=True))
    for mark in settings.log.decimal or ".,":
        numbers = NumberParser(name, "quantity", mark, lambda: iter(()), percentages=True).parse(column)
        if len(readable := masked.filter(numbers.is_not_null())):
            is_ambiguous = not settings.log.decimal and readable.str.contains(r"^[+-]?9+[.,]999$").all()
            raise InputRefused(
                f"column {name!r} holds numbers as text, written like {readable.sort()[0]!r}, which the source cannot "
                "sum. Convert it to a number in the query"
                + (' or, if those are decimals, set log.decimal to "." or ",".' if is_ambiguous else ".")
            )
