"""Compare two groups on any metric, in any months, overall, within strata or between like cases.

Every gap and verdict comes from here.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import verdict_obstacle
from equita.pipeline.core.measure.count_arrays import Sets, first_that_holds, of_metric, people, person_column, total
from equita.pipeline.core.measure.estimators import RateEstimator, estimator_of
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, newcombe, ratio
from equita.pipeline.core.measure.pairs import Pairs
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
    cases: list[Floats]  # the two denominators
    people: Floats  # in the smaller of the two; without log.person, its cases
    weight: Floats  # the cases, of all groups, in the strata compared; 1 without strata
    coverage: Floats  # their share
    tolerance: Floats | float
    excesses: list[Estimate]  # over each limit, in turn of the first group over the second and the reverse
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


def compare(metric: Metric, pairs: Pairs, alpha: Floats | float) -> Comparison:
    """`alpha` and the tolerance are by pair.

    Each segment that holds both groups is weighted by its share of all groups' cases. The cells of like cases come
    weighted already: see like_cells.py.
    """
    estimator, cells, rules = estimator_of(metric), pairs.cells, pairs.rules
    denominator = total(cells, metric.denominator)
    cases, persons = pairs.sides(denominator), pairs.sides(people(metric, cells))
    weighted, weight, coverage, least_coverage = None, np.ones(1), np.ones(1), MIN_COVERAGE
    if pairs.strata:
        (pair, segment, whole), shared = pairs.strata, np.minimum(*cases) >= estimator.min_cases
        counted = cells["n"] * segment.each(segment.sum(denominator) > 0)  # a segment without the metric has none
        size, of_all = (sets.each(sets.sum(counted))[..., pairs.first] for sets in (segment, whole))
        weight = pair.sum(size * shared)
        share, coverage = ratio(size, pair.each(weight)), ratio(weight, of_all[..., pair.first])
        weighted = partial(_weighted, pair, np.where(shared, share, 0), np.where(weight > 0, 1, np.nan))
        # A person may be in several segments, so these are the fewest that the shared ones can hold.
        again = pairs.sides(cells.get(person_column(metric, "counted_again"), 0 * denominator))
        persons = [
            pair.sum(own * shared) - pair.sum(twice * shared) / np.maximum(pair.sum(1.0 * shared), 1)
            for own, twice in zip(persons, again, strict=True)
        ]
        cases = [pair.sum(own * shared) for own in cases]
    if (alike := cells.get(person_column(metric, "alike"))) is not None:
        coverage, least_coverage = ratio(alike[..., pairs.first], cases[0]), MIN_ALIKE
    values, gap = estimator.compared(pairs, alpha, weighted)
    tolerance, fewest = rules.tolerance_of(metric, values[0].value, values[1].value), np.minimum(*persons)
    # A complement has another ratio, but must get the verdict of the rate that it restates.
    judged = RateEstimator(METRICS[metric.restates]) if metric.restates else estimator
    rates, size = judged.compared(pairs, alpha, weighted) if metric.restates else (values, gap)
    limits = ratio_limits(metric, rules.min_ratio)
    excesses = [size.plus(-tolerance), size.opposite.plus(-tolerance)]
    excesses += (limit.excess(*order) for limit in limits for order in (rates, rates[::-1]))
    overturned = np.zeros(np.shape(gap.value), bool)
    if isinstance(judged, RateEstimator) and cells.get("quarantined", np.zeros(1)).any():
        falls, rises = (
            [weighted(side, 1) if weighted else side for side in pairs.sides(move)]
            for move in judged.if_quarantined_counted(cells)
        )
        for high, low in ((0, 1), (1, 0)):
            apart = rates[high].plus(rises[high]), rates[low].plus(-falls[low])
            over = worst([newcombe(*apart).plus(-tolerance), *(limit.excess(*apart) for limit in limits)])
            overturned |= over.high > 0
    enough = (fewest >= rules.min_cases) & (coverage >= least_coverage) & ~np.isnan(gap.low)
    variance = np.add(*pairs.sides(estimator.variance(cells)))
    return Comparison(
        values[0],
        values[1],
        gap,
        weighted(variance, 2) if weighted else variance,
        cases,
        fewest,
        weight,
        np.nan_to_num(coverage),
        tolerance,
        excesses,
        enough & (not verdict_obstacle(metric, rules)),
        overturned,
    )


def _weighted(strata: Sets, share: Floats, known: Floats, values: Floats, power: int) -> Floats:
    return strata.sum(np.where(share > 0, share**power * values, 0)) * known


def growth_needed(metric: Metric, pairs: Pairs, alpha: Floats | float) -> Floats:
    """Return how many times the cases, at the same values, put each interval on one side of the limits; NaN if none.

    No two of the pairs may share a cell.
    """
    cells = of_metric(pairs.cells, metric)

    def compared_at(growth: Floats | float) -> Comparison:
        each = pairs.by_cell(growth)
        return compare(metric, pairs._replace(cells={name: values * each for name, values in cells.items()}), alpha)

    now = compared_at(1)
    over = np.stack([excess.value for excess in now.excesses])
    margin = now.tolerance / 50 if metric.has_unit else _MIN_MARGIN
    settles, outside = abs(over.max(0)) >= margin, over > 0
    growth = np.ones(settles.shape)  # with log.person, the further cases are of new people who come back as often
    for _ in range(12 * settles.any()):  # an interval narrows about as the root of the cases, so this converges fast
        _, low, high = map(np.stack, zip(*compared_at(growth).excesses, strict=True))
        to_leave_one = np.where(outside, ratio(over - low, over), np.inf).min(0)
        too_wide = np.where(outside.any(0), to_leave_one, ratio(high - over, -over).max(0))
        growth = np.where(settles, np.maximum(growth * too_wide**2, 1), 1)
    return np.where(settles, growth, np.nan)


def cases_needed(metric: Metric, pairs: Pairs, alpha: Floats) -> Floats:
    """Return the same as a number of further cases of the two groups."""
    counted = sum(pairs.sides(pairs.cells["n"] - pairs.cells["immature"] * metric.needs_outcomes))
    return np.maximum(np.ceil((growth_needed(metric, pairs, alpha) - 1) * counted), 1)
