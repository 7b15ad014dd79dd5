"""Compare two groups on any metric, in any months, overall, within strata or between like cases.

Every gap and verdict comes from here.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules, verdict_obstacle
from equita.pipeline.core.measure.count_arrays import (
    CountArrays,
    Runs,
    first_that_holds,
    of_metric,
    people,
    person_column,
    total,
)
from equita.pipeline.core.measure.estimators import RateEstimator, estimator_of
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, newcombe, ratio
from equita.pipeline.core.measure.tolerance import ratio_limits, worst
from equita.schemas.like_cases import MIN_ALIKE
from equita.schemas.vocabulary import METRICS, Metric, Reason, Verdict

# With less than this share of the cases in strata that hold both groups, a gap says little about the whole.
MIN_COVERAGE = 0.5
# Nearer to its limit than this share, or a fiftieth of an amount's tolerance, no likely number of cases settles a gap.
_MIN_MARGIN = 0.001


class Comparison(NamedTuple):
    """Pairs of groups, along the last axis."""

    first: Estimate  # each group's value, over the same mix of strata if there are any
    second: Estimate
    gap: Estimate
    variance: Floats  # of the gap
    cases: tuple[Floats, Floats]  # the denominators
    people: Floats  # in the smaller of the two; without log.person, its cases
    weight: Floats  # the cases, of all groups, in the strata compared; 1 without strata
    coverage: Floats  # their share
    tolerance: Floats | float
    excesses: list[Estimate]  # over each limit, in each direction
    assessable: Flags
    overturned: Flags  # the quarantined cases could take it over a limit

    @property
    def over(self) -> Estimate:
        return worst(self.excesses)

    @property
    def beyond(self) -> Flags:
        return self.assessable & (self.over.low > 0)

    @property
    def too_wide(self) -> Flags:
        return self.assessable & ~self.beyond & ~(self.over.high <= 0)

    @property
    def within(self) -> Flags:
        return self.assessable & (self.over.high <= 0) & ~self.overturned

    def verdicts(self) -> pl.Series:
        firm = (self.beyond, Verdict.BEYOND), (self.within, Verdict.WITHIN)
        return first_that_holds(*firm, (self.assessable, Verdict.INCONCLUSIVE), otherwise=Verdict.NOT_ASSESSABLE)

    def reasons(self, *first: tuple[Flags | bool, Reason]) -> pl.Series:
        """Why each verdict is not a firmer one, unless one of the reasons in `first` holds."""
        return first_that_holds(
            *first,
            (np.minimum(*self.cases) == 0, Reason.NO_CASES),
            (~self.assessable, Reason.TOO_FEW_CASES),
            (self.too_wide, Reason.INTERVAL_TOO_WIDE),
            (self.overturned & ~self.beyond, Reason.QUARANTINED),
        )


def with_weights(metric: Metric, cells: CountArrays, stratum: Runs, whole: Runs) -> CountArrays:
    """Give each row its stratum's cases as `weight`, and all strata's as `of_all`. One without the metric has none."""
    cases = cells["n"] * stratum.each(stratum.sum(total(cells, metric.denominator)) > 0)
    return cells | {"weight": stratum.each(stratum.sum(cases)), "of_all": whole.each(whole.sum(cases))}


def compare(
    metric: Metric,
    first: CountArrays,
    second: CountArrays,
    alpha: Floats | float,
    rules: VerdictRules,
    strata: Runs | None = None,
) -> Comparison:
    """Compare each position of `first` with that of `second`.

    With `strata`, the positions of each run are the strata of one pair, and have been through `with_weights`. Those
    that lack either group are left out. `alpha` and the tolerance are by pair. The cells of like cases come weighted
    already: see like_cells.py.
    """
    estimator, sides = estimator_of(metric), (first, second)
    cases, persons = ([count(metric, side) for side in sides] for count in (_cases, people))
    weighted, weight, coverage = None, np.ones(1), np.ones(1)
    if strata:
        shared = np.minimum(*cases) >= estimator.min_cases
        weight = strata.sum(first["weight"] * shared)
        share, coverage = ratio(first["weight"], strata.each(weight)), ratio(weight, first["of_all"][..., strata.first])
        weighted = partial(_weighted, strata, np.where(shared, share, 0), np.where(weight > 0, 1, np.nan))
        # A person may be in several strata, so these are the fewest that the shared ones can hold.
        again = (side.get(person_column(metric, "counted_again"), np.zeros(1)) for side in sides)
        persons = [
            strata.sum(own * shared) - strata.sum(twice * shared) / np.maximum(strata.sum(1.0 * shared), 1)
            for own, twice in zip(persons, again, strict=True)
        ]
        cases = [strata.sum(own * shared) for own in cases]
    least_coverage = MIN_COVERAGE
    if (alike := first.get(person_column(metric, "alike"))) is not None:
        coverage, least_coverage = np.nan_to_num(ratio(alike, cases[0])), MIN_ALIKE
    each_alpha = strata.each(alpha) if strata else alpha
    values, gap = estimator.compared(sides, alpha, each_alpha, weighted)
    tolerance, fewest = rules.tolerance_of(metric, values[0].value, values[1].value), np.minimum(*persons)
    # A complement has another ratio, but must get the verdict of the rate that it restates.
    judged = RateEstimator(METRICS[metric.restates]) if metric.restates else estimator
    rates, size = judged.compared(sides, alpha, each_alpha, weighted) if metric.restates else (values, gap)
    limits = ratio_limits(metric, rules.min_ratio)
    excesses = [size.plus(-tolerance), size.opposite.plus(-tolerance)]
    excesses += (limit.excess(*order) for limit in limits for order in (rates, rates[::-1]))
    overturned = np.zeros(np.shape(gap.value), bool)
    if isinstance(judged, RateEstimator) and any(side.get("quarantined", np.zeros(1)).any() for side in sides):
        moves = [
            [weighted(move, 1) if weighted else move for move in judged.if_quarantined_counted(side)] for side in sides
        ]
        for high, low in ((0, 1), (1, 0)):
            apart = rates[high].plus(moves[high][1]), rates[low].plus(-moves[low][0])
            overturned |= (
                worst([newcombe(*apart).plus(-tolerance), *(limit.excess(*apart) for limit in limits)]).high > 0
            )
    enough = (fewest >= rules.min_cases) & (coverage >= least_coverage) & ~np.isnan(gap.low)
    assessable = enough & (not verdict_obstacle(metric, rules))
    variance = estimator.variance(first) + estimator.variance(second)
    variance = weighted(variance, 2) if weighted else variance
    return Comparison(
        values[0],
        values[1],
        gap,
        variance,
        (cases[0], cases[1]),
        fewest,
        weight,
        np.nan_to_num(coverage),
        tolerance,
        excesses,
        assessable,
        overturned,
    )


def _cases(metric: Metric, cells: CountArrays) -> Floats:
    return total(cells, metric.denominator)


def _weighted(strata: Runs, share: Floats, known: Floats, values: Floats, power: int) -> Floats:
    return strata.sum(np.where(share > 0, share**power * values, 0)) * known


def growth_needed(
    metric: Metric,
    first: CountArrays,
    second: CountArrays,
    alpha: Floats | float,
    rules: VerdictRules,
    strata: Runs | None = None,
) -> Floats:
    """Return how many times the cases, at the same values, put each interval on one side of the limits; NaN if none."""
    sides = [of_metric(side, metric) for side in (first, second)]

    def compared_at(growth: Floats | float) -> Comparison:
        more = [
            {name: values * (strata.each(growth) if strata else growth) for name, values in side.items()}
            for side in sides
        ]
        return compare(metric, more[0], more[1], alpha, rules, strata)

    now = compared_at(1)
    over = np.stack([excess.value for excess in now.excesses])
    margin = now.tolerance / 50 if metric.unit == "amount" else _MIN_MARGIN
    settles, outside = abs(over.max(0)) >= margin, over > 0
    growth = np.ones(settles.shape)  # with log.person, the further cases are of new people who come back as often
    for _ in range(12 * settles.any()):  # an interval narrows about as the root of the cases, so this converges fast
        _, low, high = map(np.stack, zip(*compared_at(growth).excesses, strict=True))
        to_leave_one = np.where(outside, ratio(over - low, over), np.inf).min(0)
        too_wide = np.where(outside.any(0), to_leave_one, ratio(high - over, -over).max(0))
        growth = np.where(settles, np.maximum(growth * too_wide**2, 1), 1)
    return np.where(settles, growth, np.nan)


def cases_needed(metric: Metric, first: CountArrays, second: CountArrays, alpha: Floats, rules: VerdictRules) -> Floats:
    """Return the same as a number of further cases of the two groups."""
    counted = sum(side["n"] - side["immature"] * metric.needs_outcomes for side in (first, second))
    return np.maximum(np.ceil((growth_needed(metric, first, second, alpha, rules) - 1) * counted), 1)
