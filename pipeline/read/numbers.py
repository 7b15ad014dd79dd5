"""Read numbers however they are written. `1.234` has two readings, and only its column can say which."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from equita.pipeline.read.cells import Column, shortened
from equita.schemas.errors import InputRefused

Kind = Literal["probability", "count", "quantity"]

_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_CURRENCY = r"(?:[€$£]|(?i:euro?))"
_GAP = r"[\s'’]"


def _spelling(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:{_GAP}[0-9]{{3}})+)"
    return rf"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


_SPELLING = {".": _spelling(".", ","), ",": _spelling(",", ".")}


@dataclass
class NumberReader:
    """Reads one column, batch by batch, and remembers which decimal marks it has shown."""

    name: str
    kind: Kind
    stated_mark: str | None
    whole_column: Callable[[], Iterator[Column]]
    percentages: bool = False

    def __post_init__(self) -> None:
        self._marks: set[str] = set()
        self._doubt: tuple[int, str] | None = None

    def read(self, column: Column) -> pl.Series:
        """The numbers; NULL where the text is blank or no finite number."""
        plain = column.text.cast(pl.Float64, strict=False)
        if plain.null_count() == column.text.null_count() and self._may_trust_points(column):
            numbers = plain
        else:
            written = replace(column, text=column.text.set(column.is_number, None))
            numbers = plain.zip_with(column.is_number, self._read_written(written))
        is_finite = numbers.is_finite()
        return numbers if is_finite.all() else numbers.set(~is_finite, None)

    def _may_trust_points(self, column: Column) -> bool:
        if self.stated_mark == "." or column.is_number.all():
            return True
        if not self.stated_mark and self.kind == "probability":
            return True
        if self._marks == {"."}:
            return bool(self._doubt) or not column.text.str.contains(_EITHER_WAY).any()
        return not column.text.str.contains(".", literal=True).any()

    def _read_written(self, column: Column) -> pl.Series:
        digits, is_percentage = _bare(column.text)
        as_point, as_comma = (digits.str.contains(pattern).fill_null(False) for pattern in _SPELLING.values())
        if self.stated_mark:
            takes_comma = as_comma & (self.stated_mark == ",")
            is_readable = as_comma if self.stated_mark == "," else as_point
        else:
            takes_comma, is_readable = self._takes_comma(digits, as_point, as_comma, column), as_point | as_comma
        if not self.percentages:
            is_readable &= ~is_percentage
        digits = digits.set(~is_readable, None)
        with_comma = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        digits = with_comma.zip_with(takes_comma, digits.str.replace_all(",", "", literal=True))
        digits = digits.str.replace_all(_GAP, "")
        if is_percentage.any():  # moving the point in the text is exact, and dividing is not
            digits = (digits + "e-2").zip_with(is_percentage, digits)
        return digits.cast(pl.Float64, strict=False)

    def _takes_comma(self, digits: pl.Series, as_point: pl.Series, as_comma: pl.Series, column: Column) -> pl.Series:
        """Where the decimal mark is the comma: by the value itself, or else by the rest of its column."""
        self._marks |= _marks_shown(as_point, as_comma)
        surely = as_comma & ~as_point
        if self.kind == "probability":  # never in the thousands
            return as_comma & digits.str.contains(",", literal=True).fill_null(False)
        doubtful = digits.str.contains(_EITHER_WAY).fill_null(False)
        if self._doubt is None and doubtful.any():
            first = doubtful.arg_true()[0]
            self._doubt = column.rows[first], column.text[first]
            self._marks = self._marks or self._look_ahead()
        if self._doubt and len(self._marks) != 1:
            row, value = self._doubt
            raise InputRefused(
                f"row {row}: {shortened(value)} in column {self.name!r} may have decimals or thousands, and the "
                'rest of the column does not settle it. Set log.decimal to "." or ",", whichever marks the decimals.'
            )
        return surely | (doubtful & (self._marks == {","}))

    def _look_ahead(self) -> set[str]:
        for column in self.whole_column():
            digits = _bare(column.text.set(column.is_number, None))[0]
            if marks := _marks_shown(*(digits.str.contains(pattern) for pattern in _SPELLING.values())):
                return marks
            if self.kind == "count":  # 1.250 cases are not one and a quarter
                grouped = digits.filter(digits.str.contains(_EITHER_WAY) & ~digits.str.ends_with("000"))
                if marks := {"," if "." in value else "." for value in grouped.unique()}:
                    return marks
        return set()


def _bare(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The text without its currency or percent sign, and where it had the latter."""
    is_percentage = text.str.ends_with("%").fill_null(False)
    if text.str.contains(r"[^0-9.,\-]").any():
        text = text.str.replace("−", "-", literal=True).str.replace(rf"^([+-]?){_CURRENCY}\s*", "$1")
        text = text.str.replace(rf"\s*(?:{_CURRENCY}|%)$", "")
    return text, is_percentage


def _marks_shown(as_point: pl.Series, as_comma: pl.Series) -> set[str]:
    shown = {".": as_point & ~as_comma, ",": as_comma & ~as_point}
    return {mark for mark, where in shown.items() if where.any()}
