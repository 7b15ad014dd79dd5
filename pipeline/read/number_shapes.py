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

from equita.pipeline.read.number_columns import BINS_PER_E, CODES

Floats = NDArray[np.float64]

MIN_ROWS = 10  # fewer say nothing of a column's range
_SCARCE = 1 / 20  # so few rows near a heap, beside its own, leave it apart
_MIN_SCALE_RATIO = 9  # a month's sum and a year's are 12 apart
_WIDE_SCALE_RATIO = 50  # from here on, two scales may overlap in their tails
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


def heaps(bins: Bins, min_rows: int, min_code_rows: int) -> dict[float, int]:
    """The values that stand apart from a column's others, with their rows. A usual code needs less to do so."""
    measured, found = bins.without(CODES), {}
    if measured.total < MIN_ROWS:
        return {}
    singles = bins.where(bins.low == bins.high)
    for value, rows in zip(singles.low.tolist(), singles.rows.tolist(), strict=True):
        if value in CODES:
            is_apart = _is_code_apart(value, rows, measured, min_code_rows)
        else:
            rest = measured.without([value])
            is_apart = (
                rows >= min_rows and rest.is_measure and rest.rows_between(value / 3, value * 3) <= _SCARCE * rows
            )
        if is_apart:
            found[value] = int(rows)
    return found


def _is_code_apart(code: float, rows: float, rest: Bins, min_rows: int) -> bool:
    lowest, highest, scarce = rest.quantile(0.01), rest.quantile(0.99), _SCARCE * rows
    if code == 0:  # it is real among counts of children or among incomes, which come near it, and not among ages
        return rows >= min_rows and lowest > (highest - lowest) / 6 and (lowest > 5 or rest.is_measure)
    if -99 < code < 0:
        return rest.rows_between(-np.inf, 0) <= scarce and highest > -3 * code
    ratio = 2 if rest.is_measure else 5  # in a list of prices, 999 may well follow 499
    if rest.rows_between(code / ratio, code * ratio) <= scarce:
        return True
    if rows < min_rows or not rest.is_measure:
        return False
    reach = (highest - lowest) / 5  # as 999 is from scores of 300 to 850
    is_past_the_end = not lowest <= code <= highest and rest.rows_between(code - reach, code + reach) <= scarce
    # Among incomes 9999 is not far, but it is no commoner than its neighbours put together.
    is_spike = abs(code) > 1000 and rows > max(MIN_ROWS, rest.rows_between(code * 0.99, code * 1.01))
    return is_past_the_end or is_spike


def two_scales(bins: Bins) -> Scales | None:
    """Two humps with a valley between them. One hump, however skewed, is nowhere lower than on both sides."""
    bins = bins.where(bins.low > 0)
    if bins.total < 2 * MIN_ROWS:
        return None
    places = np.floor(np.log(bins.low) * BINS_PER_E).astype(np.int64)
    below = np.concatenate([[0], np.bincount(places - places[0], bins.rows).cumsum()])
    found = []
    for width in range(14, min(len(below), 6 * BINS_PER_E), 2):  # of three windows, which lie half of it apart
        starts = np.arange(-width, len(below))
        edges = [below[np.clip(starts + step * width // 2, 0, len(below) - 1)] for step in (0, 2, 3, 5, 6, 8)]
        lower, valley, upper = (edges[at + 1] - edges[at] for at in (0, 2, 4))
        hump = np.minimum(lower, upper)
        depth = np.where(3 * valley <= hump, (hump - valley) / np.sqrt(hump + valley + 1), 0)
        if depth[at := depth.argmax()] > 3.5:  # standard errors
            is_lower = places - places[0] < starts[at] + 2 * width
            sides = bins.where(is_lower), bins.where(~is_lower)
            low, high = (side.quantile(0.5) for side in sides)
            is_empty = valley[at] <= _SCARCE * hump[at]
            if high / low >= (_MIN_SCALE_RATIO if is_empty else _WIDE_SCALE_RATIO) and all(s.is_measure for s in sides):
                found.append((depth[at], Scales(low, high, min(side.total for side in sides))))
    return max(found)[1] if found else None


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
