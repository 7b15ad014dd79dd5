"""Profile each column of a log from a sample of its rows: distinct values, dates, numbers, blanks."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import polars as pl
from stdnum.it import codicefiscale

from equita.pipeline.read.cells import RawBatch, RawColumn
from equita.pipeline.read.dates import DateParser, MonthFirstDate
from equita.pipeline.read.numbers import NumberParser
from equita.pipeline.read.text_values import MISSING_WORDS, cleaned
from equita.schemas.errors import InputRefused
from equita.schemas.row_checks import FIRST_DAY, LAST_DAY
from equita.schemas.text import fold

_VALUES_TRIED = 200
_MAX_GROUPS = 60
_MOSTLY = 0.9
_FIRST_BIRTH = date(1900, 1, 1)
_TAX_CODE_LENGTH = 16  # a person's; the library also takes a company's 11 digits


@dataclass(frozen=True)
class ColumnProfile:
    name: str
    filled: int
    distinct: int
    values: list[str]  # commonest first; empty if there are too many to be groups
    missing_words: list[str]
    is_unique: bool
    is_tax_code: bool  # a codice fiscale
    is_date: bool
    could_be_birth_date: bool
    time_format: str | None  # if the month comes first
    number_range: tuple[float, float] | None
    needs_decimal: bool
    text: pl.Series = field(compare=False, repr=False)  # of every sampled row

    def is_named(self, pattern: str) -> bool:
        """Whether a word of its name matches the pattern, without case or accents."""
        return any(re.fullmatch(pattern, word) for word in self.words)

    @property
    def words(self) -> list[str]:
        return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", without_accents(self.name))]

    @property
    def has_groups(self) -> bool:
        """Whether it has few, repeated values, so that listing them names no person."""
        return 1 < len(self.values) <= self.filled / 2


def without_accents(text: str) -> str:
    return "".join(sign for sign in unicodedata.normalize("NFKD", text) if not unicodedata.combining(sign))


def profile_columns(names: Mapping[str, str], rows: pl.DataFrame) -> list[ColumnProfile]:
    """`names` has each column's name by its key, and `rows` is the frame of a `RawBatch`."""
    return [_profile(name, RawBatch(rows, 1).column(key)) for key, name in names.items()]


def _profile(name: str, column: RawColumn) -> ColumnProfile:
    text = cleaned(column.text, ())
    missing = text.filter(text.is_in(MISSING_WORDS)).unique().sort().to_list()
    kept = (~text.is_in(MISSING_WORDS)).fill_null(False)
    column = RawColumn(text.filter(kept), column.is_number.filter(kept), column.rows.filter(kept))
    distinct = column.text.n_unique()
    return ColumnProfile(
        name,
        len(column.text),
        distinct,
        _commonest(column.text) if distinct <= _MAX_GROUPS else [],
        missing,
        distinct == len(text),
        _is_tax_code(column.text),
        *_dates(name, column),
        *_numbers(name, column),
        text,
    )


def _commonest(text: pl.Series) -> list[str]:
    counts = text.alias("value").value_counts().sort("count", "value", descending=[True, False])
    spellings: dict[str, str] = {}
    for value in counts["value"]:
        spellings.setdefault(fold(value), value)
    return list(spellings.values())


def _is_tax_code(text: pl.Series) -> bool:
    """Whether most values are a person's codice fiscale: a bank's log holds companies too."""
    some = text.gather_every(len(text) // _VALUES_TRIED + 1)
    return sum(len(code) >= _TAX_CODE_LENGTH and codicefiscale.is_valid(code) for code in some) > len(some) / 2


def _dates(name: str, column: RawColumn) -> tuple[bool, bool, str | None]:
    step = len(column.text) // _VALUES_TRIED + 1
    some = RawColumn(*(series.gather_every(step) for series in (column.text, column.is_number, column.rows)))
    try:
        days = DateParser(name, "UTC", None).parse(some)
    except MonthFirstDate as found:
        return True, True, found.time_format
    needed = max(_MOSTLY * len(days), 1)
    recent, any_age = (days.is_between(first, LAST_DAY).sum() >= needed for first in (FIRST_DAY, _FIRST_BIRTH))
    return recent, any_age, None


def _numbers(name: str, column: RawColumn) -> tuple[tuple[float, float] | None, bool]:
    try:
        numbers = NumberParser(name, "quantity", None, lambda: iter(()), percentages=True).parse(column)
    except InputRefused:
        return (1, float("inf")), True
    if numbers.is_empty() or numbers.count() < _MOSTLY * len(numbers):
        return None, False
    ordered = numbers.drop_nulls().sort()
    return (ordered[0], ordered[-1]), False
