"""Cut an attribute's numbers into bands, and warn of those that are no measure: stand-ins for blank, and dates."""

import math
from collections import Counter
from collections.abc import Iterator

import polars as pl

from equita.schemas.attribute import Attribute
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.text import as_toml

_NINES = [10**digits - 1 for digits in range(2, 11)]
# 99, 999…, with 998, 888 and 777, which surveys use for "does not know" and "does not answer".
_HIGH_CODES = [99, *(code for nines in _NINES[1:] for code in (nines, nines - 1, nines // 9 * 8, nines // 9 * 7))]
STAND_INS = [float(code) for code in (0, -1, -2, -7, -8, -9, *(-code for code in _HIGH_CODES), *_HIGH_CODES)]
_MIN_OTHER_VALUES = 10  # fewer say nothing of the column's range
_FIRST_YEAR = 1900


class BandCutter:
    """Cuts one column, batch by batch, and remembers enough of its values to tell which of them stand apart."""

    def __init__(self, name: str, column: str, attribute: Attribute) -> None:
        self._name, self._column, self._attribute = name, column, attribute
        self._codes: Counter[tuple[float, str]] = Counter()  # each possible stand-in, with its text
        self._among_others: set[int] = set()  # the high codes that have other values near them
        self._others = self._date_like = 0
        self._lowest, self._highest = math.inf, -math.inf

    def cut(self, values: pl.Series) -> pl.Series:
        first, *edges = self._attribute.bands
        band = sum(((values >= edge).cast(pl.UInt32) for edge in edges), values >= first)
        return pl.Series(self._attribute.band_names).gather(band.cast(pl.UInt32))

    def observe(self, values: pl.Series, text: pl.Series, rows: pl.Series) -> None:
        """Take note of `values`, written as `text`, each of which is in so many `rows`."""
        cells = pl.DataFrame({"value": values, "text": text, "rows": rows}).drop_nulls()
        is_code = pl.col("value").is_in(STAND_INS)
        for value, written, count in cells.filter(is_code).group_by("value", "text").sum().iter_rows():
            self._codes[value, written] += count
        if (others := cells.filter(~is_code)).is_empty():
            return
        lowest, highest = others.select(pl.min("value"), highest=pl.max("value")).row(0)
        self._lowest, self._highest = min(self._lowest, lowest), max(self._highest, highest)
        self._others += int(others["rows"].sum())
        far_above = max(_FIRST_YEAR, 10 * abs(self._attribute.bands[-1]))
        self._date_like += int(others.filter(pl.col("value") >= far_above)["rows"].sum())
        for code in _HIGH_CODES:
            if code not in self._among_others and code <= 2 * highest:
                low = code - 15 if code == 99 else code / 2  # 99 is an age, if others come near it
                self._among_others |= {code} if others["value"].is_between(low, 2 * code).any() else set()

    @property
    def met_ambiguous(self) -> bool:
        """Whether a value could be a stand-in or a date, which the column's other values settle."""
        return bool(self._codes or self._date_like)

    def warnings(self) -> Iterator[DataWarning]:
        name, column = self._name, self._column
        if self._date_like > 0.9 * self._others:
            message = (
                f"the values of column {column!r} lie far above the last edge of attributes.{name}.bands, and so "
                'share one band. If they are dates of birth, add derive = "age". If they are years, export the age '
                "instead, or write the edges as the column writes its values, as in bands = [1970, 1990]."
            )
            yield DataWarning(WarningKind.DATES_IN_BANDS, message, self._date_like, f"attributes.{name}.bands", name)
        if codes := sorted(code for code in self._codes if self._stands_apart(code[0])):
            rows, written = sum(self._codes[code] for code in codes), [text for _, text in codes]
            message = (
                f"{', '.join(written)} in column {column!r} ({rows:,} rows) is far from its other values, as a "
                f"stand-in for blank would be, but counts in a band. Add {as_toml(written)} to "
                f"attributes.{name}.missing or, if it is a real value, give it a band of its own."
            )
            yield DataWarning(WarningKind.STAND_INS_IN_BANDS, message, rows, f"attributes.{name}.missing", name)

    def _stands_apart(self, code: float) -> bool:
        edges = self._attribute.bands
        if self._others < _MIN_OTHER_VALUES:
            return False
        if code > 0:
            return code not in self._among_others and code not in edges
        if any(code < edge <= max(code + 1, 0) for edge in edges):
            return False
        # 0 is real among counts of children or among incomes, which come near it, and not among ages of adults.
        return self._lowest >= 0 if code else self._lowest > max(5, (self._highest - self._lowest) / 10)
