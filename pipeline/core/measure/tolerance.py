"""Hold a gap against the policy's limits: the tolerance on its size and, for a rate, the least ratio."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.intervals import Estimate, Floats, either, mover_ratio, newcombe
from equita.schemas.vocabulary import BAND_RATE, DEFAULT_MIN_RATIO, Metric

_NEAR_THE_LIMIT = 0.4  # of the tolerance
_MANY_TIMES = 5
_RATIO = ("ratio", "ratio_low", "ratio_high")


class RatioLimit(NamedTuple):
    """The lower of two rates must be at least `minimum` times the higher."""

    minimum: float
    of_complement: bool = False  # the limit is on one minus each rate

    def sides(self, first: Estimate, second: Estimate) -> tuple[Estimate, Estimate]:
        """The higher and the lower of what is limited, where `first` is the higher rate."""
        return (second.opposite.plus(1), first.opposite.plus(1)) if self.of_complement else (first, second)

    def excess(self, first: Estimate, second: Estimate) -> Estimate:
        """How far the lower falls short. Its interval excludes zero just when `mover_ratio`'s excludes the limit."""
        higher, lower = self.sides(first, second)
        return newcombe(higher.times(self.minimum), lower)


def ratio_limits(metric: Metric, min_ratio: float | None) -> list[RatioLimit]:
    """The default limit holds for both answers, so the coding of yes cannot matter: only the rarer one can break it.

    A lower `min_ratio` takes its place, and a higher one holds beside it for the rate itself.
    """
    if not metric.is_rate or metric.numerator == BAND_RATE.numerator or min_ratio == 0:
        return []
    return [RatioLimit(min_ratio or DEFAULT_MIN_RATIO), RatioLimit(min(min_ratio or 1, DEFAULT_MIN_RATIO), True)]


def worst(excesses: Iterable[Estimate]) -> Estimate:
    """The excess over the tightest limit: `beyond` if its low end is over 0, `within` if neither end is."""
    return Estimate(*(reduce(np.maximum, parts) for parts in zip(*excesses, strict=True)))


def strength_of(over: Estimate) -> Floats:
    """How many interval widths a gap lies above its limit; negative below it."""
    half_width = np.where(over.value > 0, over.value - over.low, over.high - over.value)
    return np.asarray(over.value / np.maximum(half_width, 1e-12))


def ratio_columns(
    limits: Sequence[RatioLimit], one: Estimate, other: Estimate, tolerance: Floats | float, stated: bool
) -> dict[str, NDArray[Any]]:
    """The views' ratio columns. Unless the policy has `stated` a minimum, they are None where it decides nothing."""
    in_order = one.value >= other.value
    first, second = either(in_order, one, other), either(in_order, other, one)
    on_size = newcombe(first, second).plus(-tolerance)
    excesses = Estimate(*map(np.stack, zip(*(limit.excess(first, second) for limit in limits), strict=True)))
    over = worst([on_size, *(excesses.at(at) for at in range(len(limits)))])
    on_ratio = np.where(over.low > 0, on_size.low <= 0, (over.high > 0) & (on_size.high <= 0))
    tightest = np.nan_to_num(np.where(over.low > 0, excesses.low, excesses.high)).argmax(0) * on_ratio
    ratios = [mover_ratio(*reversed(limit.sides(first, second))) for limit in limits]
    columns = {name: np.choose(tightest, [each[at] for each in ratios]) for at, name in enumerate(_RATIO)}
    columns = {name: np.where(np.isnan(values), np.array(None), values) for name, values in columns.items()}
    columns["min_ratio"], columns["of_complement"] = (np.array(own)[tightest] for own in zip(*limits, strict=True))
    columns["on_ratio"] = on_ratio
    return {name: np.where(on_ratio | stated, values, np.array(None)) for name, values in columns.items()}


def is_on_the_limit(gap: float, tolerance: float, growth: float) -> bool:
    """Whether a gap is so near the tolerance that the `growth` in cases that would settle it is a misleading figure."""
    return abs(abs(gap) - tolerance) <= _NEAR_THE_LIMIT * tolerance and growth > _MANY_TIMES
