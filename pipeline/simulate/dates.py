"""Draw the months and days of simulated cases. Every simulated log covers the same three years."""

from datetime import date

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.intervals import Integers

MONTHS = 36
LAST_DAY = date(2025, 12, 31)
_FIRST_MONTH = np.datetime64(LAST_DAY, "M") - (MONTHS - 1)


def month_of(day: date) -> int:
    return int((np.datetime64(day, "M") - _FIRST_MONTH).astype(np.int64))


def draw_months(cases_a_month: int, rng: np.random.Generator) -> Integers:
    return np.repeat(np.arange(MONTHS), rng.poisson(cases_a_month, MONTHS))


def draw_days(month: Integers, rng: np.random.Generator) -> NDArray[np.datetime64]:
    """Return a random day within each case's month, sorted."""
    firsts = (_FIRST_MONTH + np.arange(MONTHS + 1)).astype("datetime64[D]")
    return np.sort(firsts[month] + rng.integers(0, np.diff(firsts).astype(np.int64)[month]))
