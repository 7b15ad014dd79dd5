"""A group's gap from the reference as a time series, in log-odds.

A "look" is one test of the series as a window closes. It sees the last LOOKBACK_WINDOWS windows, its "lookback".
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers

LOOKBACK_WINDOWS = 36  # error rates are also promised per this many looks
MIN_CASES = 10  # in a window, for it to count


def log_odds(k: Floats, n: Floats) -> tuple[Floats, Floats]:
    """Return the log-odds of k in n and its sampling variance, which is infinite where n is too small."""
    yes, no = k + 0.5, np.maximum(n - k, 0) + 0.5
    return np.log(yes / no), np.where(n >= MIN_CASES, 1 / yes + 1 / no, np.inf)


def trailing_sum(values: Floats | Flags, ends: Integers, span: Integers | int) -> Floats:
    """Return the sums of the `span` windows before each of `ends`, along the last axis."""
    running = np.concatenate([np.zeros((*values.shape[:-1], 1)), values.cumsum(-1)], axis=-1)
    sums: Floats = running[..., ends] - running[..., np.maximum(ends - span, 0)]
    return sums


def lookback_rows(values: Floats, newest: Integers, before_the_log: float = 0) -> Floats:
    """Return one row per look: the LOOKBACK_WINDOWS values that end at its `newest` window."""
    padded = np.concatenate([np.full(LOOKBACK_WINDOWS - 1, before_the_log), values])
    rows: Floats = padded[newest[:, None] + np.arange(LOOKBACK_WINDOWS)]
    return rows


@dataclass(frozen=True)
class GapSeries:
    """A group minus the reference, by window along the last axis. An infinite variance marks a missing window."""

    value: Floats
    variance: Floats

    @classmethod
    def from_reference(cls, reference: int, value: Floats, variance: Floats) -> Self:
        """Return every group's gap, from their own values as [group, window]."""
        return cls(value - value[reference], variance + variance[reference])

    def __getitem__(self, rows: Flags | Integers | int) -> Self:
        return type(self)(self.value[rows], self.variance[rows])

    @property
    def present(self) -> Flags:
        return np.isfinite(self.variance)

    def restricted_to(self, windows: Flags) -> Self:
        return type(self)(self.value, np.where(windows, self.variance, np.inf))

    def at_looks(self, newest: Integers) -> Self:
        return type(self)(lookback_rows(self.value, newest), lookback_rows(self.variance, newest, np.inf))

    def max_split_z(self) -> Floats:
        """Return, for each look, the largest z between the windows before and after a cut, on sampling noise alone."""
        weight = 1 / self.variance
        before, total = weight.cumsum(1), weight.sum(1, keepdims=True)
        centred = self.value - (weight * self.value).sum(1, keepdims=True) / np.maximum(total, 1e-9)
        spread = before * (total - before) / np.maximum(total, 1e-9)
        z: Floats = (abs((weight * centred).cumsum(1)) / np.sqrt(np.maximum(spread, 1e-6))).max(1)
        return z
