"""Parse a column of amounts. A cell that is no amount costs only itself: its case counts, and a warning tells of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from equita.pipeline.read.cells import RawBatch, RawColumn
from equita.pipeline.read.header import column_key
from equita.pipeline.read.number_columns import NumberColumn
from equita.pipeline.read.numbers import NumberParser
from equita.pipeline.read.text_values import ERROR_MARK, MISSING_WORDS, cleaned
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.row_checks import MAX_AMOUNT, filled_flag
from equita.schemas.text import as_toml

_WORDS_NAMED = 5
_WORDS_KEPT = 1_000


class AmountParser:
    """Parses one column, batch by batch, and counts the cells of good rows that it could not read."""

    def __init__(self, column: NumberColumn, numbers: NumberParser) -> None:
        self._column, self._numbers = column, numbers
        self._words: Counter[str] = Counter()
        self._unread = self._blank_after_no = 0
        self._decisions: set[bool] = set()  # of the cases that have an amount

    def parse(self, column: RawColumn) -> pl.Series:
        """A percent sign is the amount's unit, as a currency is: 4,5% is 4.5."""
        if column.text.str.ends_with("%").any():
            self._numbers.units.add("%")
            column = replace(column, text=column.text.str.strip_suffix("%").str.strip_chars_end())
        amounts = self._numbers.parse(column)
        return amounts.set(amounts.abs() > MAX_AMOUNT, None)

    def observe(self, accepted: pl.DataFrame, cells: RawBatch) -> None:
        field, only_for = self._column.field, self._column.only_for
        applies = pl.lit(True) if only_for is None else pl.col("selected") == only_for
        rows = accepted.select("row", "selected", field, filled_flag(field)).filter(filled_flag(field), applies)
        self._decisions.update(rows["selected"].filter(rows[field].is_not_null()).drop_nulls().unique())
        if (unread := rows.filter(pl.col(field).is_null())).is_empty():
            return
        written = cells.column(column_key(self._column.name))
        found = pl.DataFrame({"row": written.rows, "word": written.text, "rows": cells.weights}).join(unread, "row")
        words = found.group_by(word=cleaned(found["word"], ())).agg(
            pl.sum("rows"), after_no=pl.col("rows").filter(pl.col("selected").ne_missing(True)).sum()
        )
        is_blank = pl.col("word").is_in(MISSING_WORDS) | pl.col("word").str.contains(f"{ERROR_MARK}|^[-–—./]+$")
        self._unread += int(words["rows"].sum())
        self._blank_after_no += int(words.filter(is_blank)["after_no"].sum())
        nameable = words.filter(is_blank | ~pl.col("word").str.contains("[0-9]"))
        self._words.update(dict(nameable.top_k(_WORDS_KEPT, by="rows").select("word", "rows").rows()))

    def warnings(self) -> Iterator[DataWarning]:
        if not self._unread:
            return
        column = self._column
        common = sorted(self._words.items(), key=lambda entry: (-entry[1], entry[0]))[:_WORDS_NAMED]
        words = [word for word, rows in common if rows >= column.rows_named or word in MISSING_WORDS]
        message = f"{self._unread:,} cells of column {column.name!r} are no amount. Their cases count without one."
        if words:
            message += f" If that is meant, set {column.table}.missing = {as_toml([*column.missing, *words])}."
        if sum(self._words[word] for word in words) < self._unread:
            message += f" Write each amount as one number within {MAX_AMOUNT:,} of zero, and check log.decimal."
        # Where only a yes has an amount, NA after a no hides nothing. Any other cell may have been an amount.
        lost = self._unread - (self._blank_after_no if self._decisions == {True} else 0)
        yield DataWarning(
            WarningKind.UNREAD_AMOUNTS,
            message,
            lost or self._unread,
            f"{column.table}.missing",
            name=f"unread cells in {column.name}",
            withholds=None if lost else False,
        )
