"""A metric's estimate and confidence interval, for one group or a difference of two: one estimator per kind.

Counts that have been through `people.with_people` give intervals that allow for people who come back.
"""

from dataclasses import dataclass

import numpy as np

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
from equita.schemas.vocabulary import METRICS, Metric

# A mean of 0 and ±1 varies at least as if this many cases were not 0. With none, its interval is then about Wilson's.
_MIN_CHANGED = 4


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
        return wilson(*(adjusted or fraction(self.metric, cells)), alpha, repetition(self.metric, cells))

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
        return wilson(*filled, alpha, own)

    def difference(self, first: CountArrays, second: CountArrays, alpha: Floats | float) -> Estimate:
        return newcombe(self.estimate(first, alpha), self.estimate(second, alpha))


@dataclass(frozen=True)
class MeanEstimator:
    """Student's interval for a mean, and Welch's for a difference."""

    metric: Metric
    min_cases = 2

    def estimate(self, cells: CountArrays, alpha: Floats | float) -> Estimate:
        return student(self.mean(cells), alpha)

    def difference(self, first: CountArrays, second: CountArrays, alpha: Floats | float) -> Estimate:
        return welch(self.mean(first), self.mean(second), alpha)

    def mean(self, cells: CountArrays) -> Mean:
        assert self.metric.squares
        total, cases = fraction(self.metric, cells)
        mean, repeated = Mean.from_sums(total, cells[self.metric.squares], cases), repetition(self.metric, cells)
        if self.metric.unit == "share":
            mean = mean._replace(variance=np.maximum(mean.variance, ratio(_MIN_CHANGED, cases**2)))
        return repeated.widen(mean) if repeated else mean


def estimator_of(metric: Metric) -> RateEstimator | MeanEstimator:
    return RateEstimator(metric) if metric.is_rate else MeanEstimator(metric)
