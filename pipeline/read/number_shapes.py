"""Find in a column's profile the shapes that honest numbers lack: heaps apart, two scales, and a change of scale.

Distances are ratios wherever they can be, so that the long tail of a price or an income is no distance at all.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.read.number_columns import BINS_PER_E, CODES, NumberColumn

Floats = NDArray[np.float64]

MIN_ROWS = 10  # fewer say nothing of a column's range
_SCARCE = 1 / 20  # so few rows near a heap, beside its own, leave it apart
_MIN_SCALE_RATIO = 9  # a month's sum and a year's are 12 apart
_WIDE_SCALE_RATIO = 50  # from here on, two scales may overlap in their tails
_WINDOWS = (14, 24)  # in bins: a factor of 2, and one of 3.3
_VALLEY, _MIN_DEPTH = 0.7, 3.3  # of the lower hump, and in standard errors
_MIN_PERIOD_ROWS = 20
_MIN_CHANGE = 4


@dataclass(frozen=True)
class Bins:
    """A histogram, in the order of its values."""

    low: Floats
    high: Floats
    rows: Floats

    @classmethod
    def of(cls, profile: pl.DataFrame) -> Self:
        bins = profile.group_by("bin").agg(pl.min("low"), pl.max("high"), pl.sum("rows")).sort("low")
        return cls(*(bins[column].cast(pl.Float64).to_numpy() for column in ("low", "high", "rows")))

    def where(self, chosen: NDArray[np.bool_]) -> "Bins":
        return Bins(self.low[chosen], self.high[chosen], self.rows[chosen])

    def without(self, values: list[float]) -> "Bins":
        return self.where((self.low != self.high) | ~np.isin(self.low, values))

    @cached_property
    def total(self) -> int:
        return int(self.rows.sum())

    @property
    def is_measure(self) -> bool:
        """Whether it takes many values, unlike a list of prices or a count of children."""
        return len(self.rows) >= MIN_ROWS or bool((self.low != self.high).any())

    def quantile(self, share: float) -> float:
        """To a bin's width, and on the outer side, so that two ranges seem apart only if they are."""
        at = int(np.searchsorted(self.rows.cumsum(), share * self.total))
        return float(self.low[at] if share <= 0.5 else self.high[at])

    def rows_between(self, one: float, other: float) -> float:
        return float(self.rows[(self.high >= min(one, other)) & (self.low <= max(one, other))].sum())


class Scales(NamedTuple):
    lower: float  # the median of each
    upper: float
    rows: int  # of the rarer


class Change(NamedTuple):
    period: str
    before: float  # the medians
    after: float


def heaps(bins: Bins, column: NumberColumn) -> dict[float, int]:
    """The values that stand apart from a column's others, with their rows. A usual code needs less to do so."""
    measured, found = bins.without(CODES), {}
    if measured.total < MIN_ROWS:
        return {}
    singles, is_score = bins.where(bins.low == bins.high), not (column.is_amount or column.edges)
    for value, rows in zip(singles.low.tolist(), singles.rows.tolist(), strict=True):
        is_heap, rest = rows >= column.rows_named, measured.without([value])
        if value in CODES:  # in a table of counts by age, it has a single row
            is_apart = _is_code_apart(value, rows, rest, is_heap or bool(column.edges))
        elif is_heap and rest.is_measure:  # sums of money heap at round numbers, so they must be further off
            is_apart = _is_far(value, rows, rest, 3) or (is_score and _is_past_the_end(value, rows, rest))
        else:
            is_apart = False
        if is_apart:
            found[value] = int(rows)
    return found


def _is_code_apart(code: float, rows: float, rest: Bins, is_heap: bool) -> bool:
    lowest, highest = rest.quantile(0.01), rest.quantile(0.99)
    if code == 0:  # it is real among counts of children or among incomes, which come near it, and not among ages
        return is_heap and lowest > (highest - lowest) / 6 and (lowest > 5 or rest.is_measure)
    if -99 < code < 0:
        return rest.rows_between(-np.inf, 0) <= _SCARCE * rows and highest > -3 * code
    if not rest.is_measure:  # in a list of prices, 999 may well follow 499
        return _is_far(code, rows, rest, 5)
    # Among incomes a real 9999 is no commoner than its neighbours put together.
    is_spike = abs(code) > 1000 and rows > max(MIN_ROWS, rest.rows_between(code * 0.99, code * 1.01))
    return _is_far(code, rows, rest, 2) or is_spike or (is_heap and _is_past_the_end(code, rows, rest))


def _is_far(value: float, rows: float, rest: Bins, ratio: float) -> bool:
    return rest.rows_between(value / ratio, value * ratio) <= _SCARCE * rows


def _is_past_the_end(value: float, rows: float, rest: Bins) -> bool:
    """As 999 is from scores of 300 to 850."""
    lowest, highest = rest.quantile(0.01), rest.quantile(0.99)
    reach = (highest - lowest) / 5
    return not lowest <= value <= highest and rest.rows_between(value - reach, value + reach) <= _SCARCE * rows


def two_scales(bins: Bins) -> Scales | None:
    """Two humps with a valley between them. One hump, however skewed, is nowhere lower than on both sides."""
    bins = bins.where(bins.low > 0)
    if bins.total < 2 * MIN_ROWS:
        return None
    places = np.floor(np.log(bins.low) * BINS_PER_E).astype(np.int64)
    places -= places[0]
    for width in _WINDOWS:
        near = np.convolve(np.bincount(places, bins.rows), np.ones(width))  # the rows of the window that ends here
        hump = np.minimum(np.maximum.accumulate(near), np.maximum.accumulate(near[::-1])[::-1])
        depth = np.where(near <= _VALLEY * hump, (hump - near) / np.sqrt(hump + near + 1), 0)
        if depth[at := depth.argmax()] > _MIN_DEPTH:
            sides = bins.where(places < at - width / 2), bins.where(places >= at - width / 2)
            if all(side.is_measure for side in sides):
                low, high = (side.quantile(0.5) for side in sides)
                if high / low >= (_MIN_SCALE_RATIO if near[at] <= _SCARCE * hump[at] else _WIDE_SCALE_RATIO):
                    return Scales(low, high, min(side.total for side in sides))
    return None


def change_of_scale(profile: pl.DataFrame, is_cut: bool) -> Change | None:
    """The first period whose values share little with those of one of the last two: the one between may hold both.

    Under a threshold any such move is a sign. Otherwise it must be fourfold, since prices do move.
    """
    parts = profile.drop_nulls("period").filter(pl.col("low") != 0).sort("period").partition_by("period")
    periods = [(part["period"][0], Bins.of(part)) for part in parts if part["rows"].sum() >= _MIN_PERIOD_ROWS]
    for last in range(1, len(periods)):
        for (_, before), (period, after) in combinations(periods[max(last - 2, 0) : last + 1], 2):
            lower, upper = sorted((before, after), key=lambda bins: bins.quantile(0.5))
            is_manifold = 0 < _MIN_CHANGE * lower.quantile(0.5) <= upper.quantile(0.5)
            share = 0.25 if is_manifold else 0.05
            if (is_manifold or is_cut) and lower.quantile(1 - share) < upper.quantile(share):
                return Change(period, before.quantile(0.5), after.quantile(0.5))
    return None
