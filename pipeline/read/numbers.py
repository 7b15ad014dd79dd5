"""Parse a text column of numbers, inferring from the column whether `1.234` has decimals or thousands."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from equita.pipeline.read.cells import RawColumn, shortened
from equita.schemas.errors import InputRefused

NumberKind = Literal["probability", "count", "quantity", "challenger"]

AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_CURRENCY = r"(?:[€$£]|(?i:euro?))"
_GAP = r"[\s'’]"


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:{_GAP}[0-9]{{3}})+)"
    return rf"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


@dataclass
class NumberParser:
    """Parses one column, batch by batch, and remembers which decimal marks it has shown."""

    name: str
    kind: NumberKind
    stated_mark: str | None
    whole_column: Callable[[], Iterator[RawColumn]]
    percentages: bool = False
    other_columns: Callable[[], Iterable[RawColumn]] = tuple  # of numbers, in the same file

    def __post_init__(self) -> None:
        self.units: set[str] = set()  # the signs that its numbers were written with
        self._marks: set[str] = set()
        self._first_ambiguous: tuple[int, str] | None = None

    @property
    def met_ambiguous(self) -> bool:
        return self._first_ambiguous is not None

    @property
    def marks(self) -> str:
        """The decimal marks shown so far, where they decide how an ambiguous number is read."""
        return "" if self.kind == "probability" else "".join(sorted(self._marks))

    def parse(self, column: RawColumn) -> pl.Series:
        """Return the numbers; NULL where the text is blank or no finite number."""
        plain = column.text.cast(pl.Float64, strict=False)
        if plain.null_count() == column.text.null_count() and self._can_cast_directly(column):
            numbers = plain
        else:
            written = replace(column, text=column.text.set(column.is_number, None))
            numbers = plain.zip_with(column.is_number, self._parse_text(written))
        return numbers.set(~numbers.is_finite(), None)

    def _can_cast_directly(self, column: RawColumn) -> bool:
        if self.stated_mark == "." or column.is_number.all():
            return True
        if not self.stated_mark and self.kind == "probability":
            return True
        if self._marks == {"."}:
            return bool(self._first_ambiguous) or not column.text.str.contains(AMBIGUOUS).any()
        return not column.text.str.contains(".", literal=True).any()

    def _parse_text(self, column: RawColumn) -> pl.Series:
        digits, is_percentage = _strip_units(column.text)
        as_point, as_comma = (digits.str.contains(pattern).fill_null(False) for pattern in _PATTERNS.values())
        if self.stated_mark:
            takes_comma = as_comma & (self.stated_mark == ",")
            is_readable = as_comma if self.stated_mark == "," else as_point
        else:
            takes_comma, is_readable = self._takes_comma(digits, as_point, as_comma, column), as_point | as_comma
        if not self.percentages:
            is_readable &= ~is_percentage
        digits = digits.set(~is_readable, None)
        if (has_unit := is_readable & (digits != column.text)).any():
            signs = column.text.filter(has_unit).str.extract(f"({_CURRENCY})").drop_nulls().unique()
            self.units |= {sign if sign in "$£" else "€" for sign in signs}
        with_comma = digits.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        digits = with_comma.zip_with(takes_comma, digits.str.replace_all(",", "", literal=True))
        digits = digits.str.replace_all(_GAP, "")
        if is_percentage.any():  # moving the point in the text is exact, and dividing is not
            digits = (digits + "e-2").zip_with(is_percentage, digits)
        return digits.cast(pl.Float64, strict=False)

    def _takes_comma(self, digits: pl.Series, as_point: pl.Series, as_comma: pl.Series, column: RawColumn) -> pl.Series:
        """Flag the values whose decimal mark is the comma, judging by the value or else by the rest of its column."""
        self._marks |= _marks_shown(as_point, as_comma)
        surely = as_comma & ~as_point
        if self.kind == "probability":  # never in the thousands
            return as_comma & digits.str.contains(",", literal=True).fill_null(False)
        is_ambiguous = digits.str.contains(AMBIGUOUS).fill_null(False)
        if self._first_ambiguous is None and is_ambiguous.any():
            first = is_ambiguous.arg_true()[0]
            self._first_ambiguous = column.rows[first], column.text[first]
            self._marks = self._marks or self._scan_for_marks()
        if self._first_ambiguous and len(self._marks) != 1:
            row, value = self._first_ambiguous
            if self.kind == "count":
                raise InputRefused(
                    f"row {row}: {shortened(value)} in column {self.name!r} may be a count in the thousands or a "
                    "weight with decimals, and the file does not settle it. If it is a count, set log.decimal = "
                    f'"{_other_mark(value)}". Weights are not supported: remove log.count to count each row once.'
                )
            raise InputRefused(
                f"row {row}: {shortened(value)} in column {self.name!r} may have decimals or thousands, and the "
                'rest of the column does not settle it. Set log.decimal to "." or ",", whichever marks the decimals.'
            )
        return surely | (is_ambiguous & (self._marks == {","}))

    def _scan_for_marks(self) -> set[str]:
        if_grouped: set[str] = set()  # the decimal marks, if the ambiguous values are in the thousands
        longest_whole = 0
        for column in self.whole_column():
            if marks := _marks_of(column):
                return marks
            if self.kind == "count":
                digits = column.text.set(column.is_number, None).unique()
                if_grouped |= set(map(_other_mark, digits.filter(digits.str.contains(AMBIGUOUS))))
                longest_whole = max([longest_whole, *map(len, digits.filter(digits.str.contains("^[1-9][0-9]*$")))])
        if self.kind == "challenger":  # written as the score beside it is
            return set().union(*map(_marks_of, self.other_columns()))
        if not if_grouped:
            return set()
        # Beside 830 cases, or beside a score of 0,5, a count of 1.250 is not one and a quarter.
        if longest_whole == 3 or set().union(*map(_marks_of, self.other_columns())) == if_grouped:
            return if_grouped
        return set()


def _other_mark(number: str) -> str:
    return "," if "." in number else "."


def _marks_of(column: RawColumn) -> set[str]:
    digits = _strip_units(column.text.set(column.is_number, None))[0]
    return _marks_shown(*(digits.str.contains(pattern) for pattern in _PATTERNS.values()))


def _strip_units(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Return the text without its currency or percent sign, and where it had the latter."""
    is_percentage = text.str.ends_with("%").fill_null(False)
    if text.str.contains(r"[^0-9.,\-]").any():
        text = text.str.replace("−", "-", literal=True).str.replace(rf"^([+-]?){_CURRENCY}\s*", "$1")
        text = text.str.replace(rf"\s*(?:{_CURRENCY}|%)$", "")
    return text, is_percentage


def _marks_shown(as_point: pl.Series, as_comma: pl.Series) -> set[str]:
    shown = {".": as_point & ~as_comma, ",": as_comma & ~as_point}
    return {mark for mark, where in shown.items() if where.any()}
