"""Derive an attribute from a column of codici fiscali or dates of birth, and count the values that give none."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from equita.pipeline.read.ages import CENTURY, MAX_AGE, YEAR, age_bands, day_numbers
from equita.pipeline.read.cells import RawBatch, RawColumn
from equita.pipeline.read.dates import FIRST_BIRTH_YEAR, BirthDateParser
from equita.pipeline.read.tax_codes import decode_tax_codes, is_vat_number
from equita.pipeline.read.text_values import merged
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.settings import Settings
from equita.schemas.vocabulary import UNDECLARED

_GROUPS = {"sex": ("is_woman", "F", "M"), "born_abroad": ("is_foreign_born", "estero", "Italia")}
_VAT_NUMBERS = "VAT numbers"
IMPOSSIBLE_BIRTHS = f"births after the decision or over {MAX_AGE} years before it"


class Deriver:
    """Derives one attribute, batch by batch."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._attribute, self._column = name, settings.attributes[name], settings.attribute_sources[name]
        self._dates = BirthDateParser(
            self._column,
            settings.system.timezone,
            self._attribute.time_format,
            f"attributes.{name}.time_format",
            settings.log.time_format,
        )
        self._failed: Counter[str] = Counter()
        self._first_failed_row: int | None = None

    def parse(self, column: RawColumn) -> pl.Series:
        """Return the groups or, for an age, the births as `ages` numbers them."""
        codes = decode_tax_codes(column.text)
        if self._attribute.derive in _GROUPS:
            flag, if_true, if_false = _GROUPS[self._attribute.derive]
            names = merged(pl.Series([if_false, if_true]), self._attribute.spellings)
            return names.gather(codes[flag].cast(pl.UInt32))
        if not codes["birth"].has_nulls():
            return codes["birth"]
        days = day_numbers(self._dates.parse(replace(column, text=column.text.set(codes["birth"].is_not_null(), None))))
        return codes["birth"].fill_null((days % CENTURY).zip_with(days < FIRST_BIRTH_YEAR * YEAR, days))

    def observe(self, values: pl.Series, column: RawColumn, rows: pl.Series) -> None:
        """Take note of the cells that gave no value, each of which is in so many `rows`."""
        failed = values.is_null() & column.text.is_not_null()
        is_company = is_vat_number(column.text.filter(failed))
        others = "bad dates or codes" if self._attribute.derive == "age" else "bad codes"
        self._failed[_VAT_NUMBERS] += int(rows.filter(failed).filter(is_company).sum())
        self._failed[others] += int(rows.filter(failed).filter(~is_company).sum())
        self._note_first(column.rows.filter(failed))

    def bands(self, births: pl.Series, days: pl.Series, cells: RawBatch) -> pl.Series:
        bands = age_bands(self._attribute, births, days)
        impossible = bands.is_null() & births.is_not_null() & days.is_not_null()
        self._failed[IMPOSSIBLE_BIRTHS] += int(cells.weights.filter(impossible).sum())
        self._note_first(cells.frame["row"].filter(impossible))
        return bands

    def _note_first(self, row_numbers: pl.Series) -> None:
        if self._first_failed_row is None and len(row_numbers):
            self._first_failed_row = row_numbers[0]

    @property
    def met_ambiguous(self) -> bool:
        return self._dates.met_ambiguous

    def warnings(self) -> Iterator[DataWarning]:
        name, failed = self._name, +self._failed
        if self._dates.order_warning:
            yield DataWarning(WarningKind.DAY_ORDER, self._dates.order_warning, None, self._dates.setting, name)
        if not failed:
            return
        takes = "a codice fiscale"
        if self._attribute.derive == "age":
            takes += (
                f" or a date of birth (not a year or a day number), whose format can be set in {self._dates.setting}"
            )
        message = (
            f"{failed.total():,} rows, such as row {self._first_failed_row}, are {UNDECLARED!r} in attributes.{name}, "
            f"since column {self._column!r} has {' and '.join(f'{what} ({rows:,})' for what, rows in failed.items())}. "
            f"It takes {takes}. List stand-ins for blank in attributes.{name}.missing."
        )
        yield DataWarning(WarningKind.NOT_DERIVED, message, failed.total(), f"attributes.{name}.from", name)
