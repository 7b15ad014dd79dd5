"""Formulas for confidence intervals (Wilson, Newcombe, MOVER, Student, Welch) on arrays. What has no value is NaN."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]


class Estimate(NamedTuple):
    value: Floats
    low: Floats
    high: Floats

    def at(self, index: Any) -> "Estimate":
        return Estimate(self.value[index], self.low[index], self.high[index])

    def times(self, factor: Floats | float) -> "Estimate":
        """By a factor that is not negative."""
        return Estimate(*(factor * part for part in self))

    def plus(self, shift: Floats | float) -> "Estimate":
        return Estimate(*(part + shift for part in self))

    @property
    def opposite(self) -> "Estimate":
        return Estimate(-self.value, -self.high, -self.low)


def either(condition: Flags, if_true: Estimate, if_false: Estimate) -> Estimate:
    return Estimate(*(np.where(condition, *parts) for parts in zip(if_true, if_false, strict=True)))


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """Return the quotient, and NaN where the denominator is zero."""
    return np.asarray(np.divide(numerator, np.where(denominator, denominator, np.nan)), float)


class Repetition(NamedTuple):
    """How the people behind some cases come back. Where none does, the last two are 1 and change no interval."""

    cases: Floats
    cases_each: Floats  # Σn²/Σn: the cases of a case's person, on average
    design_effect: Floats  # the variance over people, over that of independent cases

    @classmethod
    def from_sums(cls, cases: Floats, pairs: Floats, excess: Floats) -> "Repetition":
        return cls(cases, *(1 + np.nan_to_num(ratio(part, cases)) for part in (pairs, excess)))

    @property
    def freedom(self) -> Floats:
        """Degrees of freedom: one less than as many people of equal weight as these are worth."""
        return np.maximum(self.cases / self.cases_each - 1, 1)

    def inflation(self, alpha: ArrayLike) -> Floats:
        """Return the design effect, raised for being estimated from few people (Korn and Graubard, 1998).

        The correction fades with the share of repeated cases, so that one person's return makes no jump.
        """
        tail = np.asarray(alpha) / 2
        few_people = (stdtrit(self.freedom, tail) / ndtri(tail)) ** 2 * (1 + 1 / self.freedom)
        return np.asarray(self.design_effect * (1 + (few_people - 1) * (1 - 1 / self.cases_each)))

    def widen(self, mean: "Mean") -> "Mean":
        """Return the mean with its variance over people, and with their number for its degrees of freedom."""
        repeated = self.cases_each > 1
        unbiased = ratio(mean.n - 1, mean.n) * (1 + 1 / self.freedom)
        variance = np.where(repeated, mean.variance * self.design_effect * unbiased, mean.variance)
        return Mean(mean.value, variance, np.where(repeated, self.freedom + 1, mean.n))


def wilson(k: ArrayLike, n: ArrayLike, alpha: ArrayLike, repeated: Repetition | None = None) -> Estimate:
    """Return the share k/n with Wilson's score interval of confidence 1 − alpha, on the effective number of cases."""
    share = ratio(k, n)
    if repeated:
        n = np.maximum(ratio(n, repeated.inflation(alpha)), np.minimum(n, 1))
    shrinkage = ratio(ndtri(np.asarray(alpha) / 2) ** 2, n)
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    half_width = np.sqrt(np.maximum(shrinkage * share * (1 - share) + shrinkage**2 / 4, 0)) / (1 + shrinkage)
    return Estimate(share, (centre - half_width).clip(0, share), (centre + half_width).clip(share, 1))


def newcombe(first: Estimate, second: Estimate) -> Estimate:
    """Return `first` minus `second`, with Newcombe's square-and-add interval."""
    gap = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(gap, gap - below, gap + above)


def mover_ratio(first: Estimate, second: Estimate) -> Estimate:
    """Return one rate over another, with the interval that Donner and Zou (2012) recover from theirs."""

    def lowest(top: Estimate, bottom: Estimate) -> Floats:
        product, shrunk = top.value * bottom.value, top.low * (2 * top.value - top.low)
        root = np.sqrt(np.maximum(product**2 - shrunk * bottom.high * (2 * bottom.value - bottom.high), 0))
        return np.where(top.value == 0, 0, ratio(shrunk, product + root))

    return Estimate(ratio(first.value, second.value), lowest(first, second), ratio(1, lowest(second, first)))


class Mean(NamedTuple):
    value: Floats
    variance: Floats  # of the mean, not of the cases
    n: Floats

    @classmethod
    def from_sums(cls, total: Floats, squares: Floats, n: Floats) -> "Mean":
        value = ratio(total, n)
        return cls(value, ratio(np.maximum(squares - total * value, 0), n * (n - 1)), n)


def student(mean: Mean, alpha: ArrayLike) -> Estimate:
    return t_interval(mean.value, mean.variance, mean.n - 1, alpha)


def welch(first: Mean, second: Mean, alpha: ArrayLike) -> Estimate:
    """Return `first` minus `second`, with Welch's interval for unequal variances."""
    variance = first.variance + second.variance
    freedom = ratio(variance**2, ratio(first.variance**2, first.n - 1) + ratio(second.variance**2, second.n - 1))
    return t_interval(first.value - second.value, variance, np.where(variance == 0, 1, freedom), alpha)


def t_interval(value: Floats, variance: Floats, freedom: Floats, alpha: ArrayLike) -> Estimate:
    half_width = -stdtrit(freedom, np.asarray(alpha) / 2) * np.sqrt(variance)
    return Estimate(value, value - half_width, value + half_width)
