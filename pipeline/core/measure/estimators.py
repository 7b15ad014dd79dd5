"""A metric's estimate and confidence interval, for one group or a difference of two: one for rates, one for means.

Counts that have been through `cells.with_people` give intervals that allow for people who come back.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from equita.pipeline.core.measure.count_arrays import CountArrays, Fraction, fraction, person_column, total
from equita.pipeline.core.measure.intervals import (
    Estimate,
    Floats,
    Mean,
    Repetition,
    newcombe,
    ratio,
    student,
    welch,
    wilson,
)
from equita.pipeline.core.measure.pairs import Pairs
from equita.schemas.vocabulary import METRICS, Metric

# A mean of 0 and ±1 varies at least as if this many cases were not 0. With none, its interval is then about Wilson's.
_MIN_CHANGED = 4
_FEW_ANSWERS = 5  # times z²: a stratum with fewer of the rarer answer is small

# The weighted sum of some values over each pair's strata, with the weights raised to a power.
Weighted = Callable[[Floats, int], Floats]


def least_spread_column(metric: Metric) -> str:
    """Name the column, if the cells have one, with the least sum of squared deviations that a mean is taken to have."""
    return f"{metric.name}.least_spread"


def rate_variance(k: Floats, n: Floats) -> Floats:
    """The sampling variance of k/n, with Agresti and Caffo's correction, so that a rate of 0 or 1 has some."""
    return (k + 1) * (n - k + 1) / (n + 2) ** 3


def repetition(metric: Metric, cells: CountArrays) -> Repetition | None:
    """Return how the people in the metric's denominator come back; None if its cases are taken as independent."""
    pairs, excess = (cells.get(person_column(metric, figure)) for figure in ("pairs", "excess"))
    if pairs is None or excess is None:
        return None
    return Repetition.from_sums(total(cells, metric.denominator), pairs, excess)


@dataclass(frozen=True)
class RateEstimator:
    """Wilson's interval for a rate, and Newcombe's for a difference. Every rate metric gets its interval here."""

    metric: Metric
    min_cases = 1

    def estimate(self, cells: CountArrays, alpha: Floats | float, adjusted: Fraction | None = None) -> Estimate:
        """Return each group's rate. `adjusted` replaces its fraction when outcomes have been corrected."""
        return self.net(
            cells, wilson(*(adjusted or fraction(self.metric, cells)), alpha, repetition(self.metric, cells))
        )

    def net(self, cells: CountArrays, rate: Estimate) -> Estimate:
        """Return the rate less the mean that the metric is `net_of`, if any."""
        column = self.metric.net_of
        return rate.plus(-ratio(cells[column], total(cells, self.metric.denominator))) if column else rate

    def if_filled(self, cells: CountArrays, alpha: Floats | float, filled: Fraction) -> Estimate:
        """Return the rate of `filled`, which has the unobserved cases too. A person's added cases count as one."""
        own, everyone = repetition(self.metric, cells), repetition(METRICS["selection_rate"], cells)
        if own and everyone:
            added = 1 - np.nan_to_num(ratio(total(cells, self.metric.denominator), filled[1]))
            worst = np.maximum(everyone.cases_each, own.design_effect)
            own = Repetition(
                filled[1],
                own.cases_each + added * np.maximum(everyone.cases_each - own.cases_each, 0),
                own.design_effect + added * (worst - own.design_effect),
            )
        return self.net(cells, wilson(*filled, alpha, own))

    def variance(self, cells: CountArrays) -> Floats:
        repeated = repetition(self.metric, cells)
        return rate_variance(*fraction(self.metric, cells)) * (repeated.design_effect if repeated else 1)

    def compared(
        self, pairs: Pairs, alpha: Floats | float, weighted: Weighted | None
    ) -> tuple[list[Estimate], Estimate]:
        """Return the two groups' rates and their gap."""
        own = self.estimate(pairs.cells, cell_alpha := pairs.by_cell(alpha))
        rates = [Estimate(*side) for side in zip(*map(pairs.sides, own), strict=True)]
        if weighted:
            repeated = repetition(self.metric, pairs.cells)
            size = total(pairs.cells, self.metric.denominator) / (repeated.design_effect if repeated else 1)
            rarer = size * np.minimum(own.value, 1 - own.value)
            if_small = np.where(rarer < _FEW_ANSWERS * ndtri(cell_alpha / 2) ** 2, size, 0)
            rates = [_over_strata(*side, weighted, alpha) for side in zip(rates, pairs.sides(if_small), strict=True)]
        return rates, newcombe(*rates)

    def if_quarantined_counted(self, cells: CountArrays) -> tuple[Floats, Floats]:
        """Return how far the rate would fall and rise, were the quarantined cases all noes or all yeses."""
        (k, n), lost = fraction(self.metric, cells), cells.get("quarantined", np.zeros(1))
        share, rate = np.nan_to_num(ratio(lost, n + lost)), np.nan_to_num(ratio(k, n))
        return share * rate, share * (1 - rate)


def _over_strata(rates: Estimate, small: Floats, weighted: Weighted, alpha: Floats | float) -> Estimate:
    """One group's rate over the strata. They are independent, so their margins add as Newcombe's.

    But Wilson's margin never passes 0 or 1, so those of many small strata add up to too little. `small` has the cases
    of those, which are also taken together as one sample, and the wider margin holds.
    """
    value, is_small = weighted(rates.value, 1), small > 0
    share = weighted(is_small.astype(float), 1)
    cases = ratio(share**2, weighted(np.nan_to_num(ratio(1, small)), 2))  # Kish's effective number
    together = wilson(ratio(weighted(rates.value * is_small, 1), share) * cases, cases, alpha)

    def margin(ends: Floats, end_together: Floats) -> Floats:
        squares = (ends - rates.value) ** 2
        pooled = weighted(squares * ~is_small, 2) + (share * (end_together - together.value)) ** 2
        return np.sqrt(np.fmax(weighted(squares, 2), pooled))

    return Estimate(value, value - margin(rates.low, together.low), value + margin(rates.high, together.high))


@dataclass(frozen=True)
class MeanEstimator:
    """Student's interval for a mean, and Welch's for a difference."""

    metric: Metric
    min_cases = 2

    def estimate(self, cells: CountArrays, alpha: Floats | float) -> Estimate:
        return student(self.mean(cells), alpha)

    def variance(self, cells: CountArrays) -> Floats:
        return self.mean(cells).variance

    def compared(
        self, pairs: Pairs, alpha: Floats | float, weighted: Weighted | None
    ) -> tuple[list[Estimate], Estimate]:
        """Return the two groups' means, with no interval, and their gap. Over strata the freedom is Satterthwaite's."""
        means = [Mean(*side) for side in zip(*map(pairs.sides, self.mean(pairs.cells)), strict=True)]
        for side, mean in enumerate(means) if weighted else ():
            assert weighted
            variance = weighted(mean.variance, 2)
            freedom = ratio(variance**2, weighted(ratio(mean.variance**2, mean.n - 1), 4))
            means[side] = Mean(weighted(mean.value, 1), variance, 1 + np.where(variance > 0, freedom, 1))
        return [Estimate(mean.value, mean.value, mean.value) for mean in means], welch(means[0], means[1], alpha)

    def mean(self, cells: CountArrays) -> Mean:
        assert self.metric.squares
        total, cases = fraction(self.metric, cells)
        mean, repeated = Mean.from_sums(total, cells[self.metric.squares], cases), repetition(self.metric, cells)
        if self.metric.is_share:
            mean = mean._replace(variance=np.maximum(mean.variance, ratio(_MIN_CHANGED, cases**2)))
        if (least := cells.get(least_spread_column(self.metric))) is not None:
            mean = mean._replace(variance=np.maximum(mean.variance, ratio(least, cases**2)))
        return repeated.widen(mean) if repeated else mean


def estimator_of(metric: Metric) -> RateEstimator | MeanEstimator:
    return RateEstimator(metric) if metric.is_rate else MeanEstimator(metric)
