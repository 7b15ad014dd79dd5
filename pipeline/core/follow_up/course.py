"""A gap month by month: where it moved, how much it swings in between, and its size over any stretch of months."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.special import ndtri, stdtrit

from equita.pipeline.core.measure.compare import Comparison
from equita.pipeline.core.measure.intervals import Estimate, Floats, ratio
from equita.schemas.vocabulary import ALPHA

_MIN_GAIN = 20  # of a break, in squared standard errors. A false one would understate the swings
_MEDIAN_SQUARE = 0.455  # of a standard normal
_OUTLIER = 12  # a squared step this many times the usual one is a move, not a swing
_MAX_PERSISTENCE = 0.6


@dataclass(frozen=True)
class Pooled:
    """The gap over a stretch of months. Its intervals allow for the swings from month to month."""

    months: range  # their positions in the course
    found: Comparison  # at ALPHA, on sampling alone
    swing: float  # the variance over that of sampling alone
    freedom: int

    @property
    def gap(self) -> float:
        return float(self.found.gap.value.item())

    @property
    def variance(self) -> float:
        return float(self.found.variance.item()) * self.swing

    @property
    def looks_within(self) -> bool:
        return bool(self.found.over.value.item() <= 0)

    def interval(self, alpha: float = ALPHA) -> tuple[float, float]:
        return self._ends(self.found.gap, alpha)

    def is_within(self, alpha: float) -> bool:
        is_sound = self.found.assessable.item() and not self.found.overturned.item()
        return is_sound and all(self._ends(excess, alpha)[1] <= 0 for excess in self.found.excesses)

    def is_beyond(self, alpha: float) -> bool:
        return self.found.assessable.item() and any(self._ends(excess, alpha)[0] > 0 for excess in self.found.excesses)

    def _ends(self, estimate: Estimate, alpha: float) -> tuple[float, float]:
        value, low, high = (float(part.item()) for part in estimate)
        times = float(stdtrit(self.freedom, alpha / 2) / ndtri(ALPHA / 2) * np.sqrt(self.swing))
        return value + times * (low - value), value + times * (high - value)


class Course:
    """`monthly` compares the two groups in each of `months`, and `over` from a first month to a last.

    A month in which either group has no case is left out.
    """

    def __init__(
        self, months: list[date], monthly: Comparison, over: Callable[[date, date], Comparison | None]
    ) -> None:
        known = np.isfinite(monthly.gap.value) & np.isfinite(monthly.variance) & (np.minimum(*monthly.cases) > 0)
        self.months, self.monthly, self.known = [months[at] for at in np.flatnonzero(known)], monthly, known
        self._over, self._gaps = over, monthly.gap.value[known]
        self._excesses = np.array([excess.value[known] for excess in monthly.excesses])
        # Months weigh by their cases: their own variances would favour those that happen to miss a tail.
        size = ratio(1, 1 / monthly.cases[0][known] + 1 / monthly.cases[1][known])
        each = float(np.nan_to_num(ratio((monthly.variance[known] * size**2).sum(), size.sum())))
        self._weights = size / max(each, 1e-12)

    def since(self, month: date) -> range:
        return range(sum(own < month for own in self.months), len(self.months))

    def steady_before(self, day: date) -> range:
        """The whole months before it, back to where the gap last moved. One bad quarter would flatter any remedy."""
        end = self.since(day.replace(day=1)).start
        return range(max((start for start in self._breaks if start < end), default=0), end)

    def latest(self, month: date) -> range:
        """The months from this one on, or from the gap's last move. A move that stays within the limits is none."""
        after = self.since(month)
        starts = [after.start, *(start for start in self._breaks if after.start < start < after.stop)]
        first = starts.pop()
        while starts and self.looks_within(range(first, after.stop)) and self.looks_within(range(starts[-1], first)):
            first = starts.pop()
        return range(first, after.stop)

    def looks_within(self, months: range) -> bool:
        """Whether the mean of these months is, which costs no count."""
        return bool(months) and bool((self._excesses[:, months] @ self._weights[months] <= 0).all())

    def pooled(self, months: range) -> Pooled | None:
        found = self._over(self.months[months[0]], self.months[months[-1]]) if months else None
        if not found or np.isnan(found.gap.low).any():
            return None
        own = (self._residuals(months) ** 2).sum() / max(len(months) - 1, 1)
        usual, persistence, freedom = self._swings
        swing = max(own, usual, 1)  # only what exceeds sampling can persist
        return Pooled(
            months, found, min(swing * _long_run(persistence), 1 + (swing - 1) * _long_run(_MAX_PERSISTENCE)), freedom
        )

    def _residuals(self, months: range) -> Floats:
        gaps, weights = self._gaps[months], self._weights[months]
        return np.asarray((gaps - np.average(gaps, weights=weights)) * np.sqrt(weights))

    @cached_property
    def _swings(self) -> tuple[float, float, int]:
        """Between the breaks: the variance over sampling's, its correlation with the next month's, and its freedom."""
        residuals = np.concatenate([self._residuals(range(*ends)) for ends in pairwise(self._breaks)])
        squares, freedom = max(float(residuals @ residuals), 1e-12), max(len(residuals) - len(self._breaks) + 1, 1)
        lag = np.clip(
            residuals[1:] @ residuals[:-1] / squares + len(self._breaks) / len(residuals), 0, _MAX_PERSISTENCE
        )
        return squares / freedom, float(lag), freedom

    @cached_property
    def _breaks(self) -> list[int]:
        """Where each steady stretch starts, and the last one's end: the least squares, with a price for each break."""
        gaps, weights = self._gaps, self._weights
        steps = np.diff(gaps) ** 2 / (1 / weights[1:] + 1 / weights[:-1])
        swings = steps[steps <= _OUTLIER * max(np.median(steps) / _MEDIAN_SQUARE, 1)] if len(steps) > 2 else np.ones(1)
        price = _MIN_GAIN * max(swings.mean(), 1)
        mass, total = (np.concatenate([[0], values.cumsum()]) for values in (weights, weights * gaps))
        cost, breaks = [0.0], [[0]]
        for end in range(1, len(gaps) + 1):
            costs = np.array(cost) + price - (total[end] - total[:end]) ** 2 / (mass[end] - mass[:end])
            cost.append(costs.min())
            breaks.append([*breaks[costs.argmin()], end])
        return breaks[-1]


def _long_run(correlation: float) -> float:
    """What the variance of a mean is multiplied by, when each month has this correlation with the next."""
    return (1 + correlation) / (1 - correlation)
