"""An amount's gap within segments, each weighted by its cases, with Welch's interval: from the reference, or on all
pairs of groups."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.comparisons import MeanComparison
from equita.pipeline.core.measure.count_arrays import CountArrays, take, total
from equita.pipeline.core.measure.estimators import MeanEstimator, repetition
from equita.pipeline.core.measure.gaps import against_reference
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, ratio, t_interval
from equita.pipeline.core.measure.pairs import FIRST, SECOND, pairs_of
from equita.pipeline.core.measure.segments import MIN_COVERAGE
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY, KEY
from equita.schemas.vocabulary import Metric, Reason

_MAX_TERMS = 500_000  # segments times pairs of groups, held at once


class WithinSums(NamedTuple):
    """Sums over the segments in which both groups have two amounts or more. They add up over windows too."""

    weight: Floats
    total: Floats  # of weight × gap
    variance: Floats  # of that total
    satterthwaite: Floats  # the denominator of its degrees of freedom
    first_cases: Floats
    second_cases: Floats
    first_pairs: Floats  # of two cases of one person
    second_pairs: Floats

    @classmethod
    def terms(cls, metric: Metric, first: CountArrays, second: CountArrays, weight: Floats) -> Floats:
        """Return what each segment adds to each sum, along a new first axis."""
        sides = first, second
        ours, theirs = (MeanEstimator(metric).mean(side) for side in sides)
        variances = [weight**2 * mean.variance for mean in (ours, theirs)]
        cases = [total(side, metric.denominator) for side in sides]
        repeated = (repetition(metric, side) for side in sides)
        terms = np.broadcast_arrays(
            weight,
            weight * (ours.value - theirs.value),
            variances[0] + variances[1],
            ratio(variances[0] ** 2, ours.n - 1) + ratio(variances[1] ** 2, theirs.n - 1),
            *cases,
            *(own.cases * (own.cases_each - 1) if own else np.zeros(1) for own in repeated),
        )
        return np.where((cases[0] >= MeanEstimator.min_cases) & (cases[1] >= MeanEstimator.min_cases), terms, 0)

    def gap(self, alpha: Floats | float) -> Estimate:
        freedom = np.where(self.variance > 0, ratio(self.variance**2, self.satterthwaite), 1)
        return t_interval(ratio(self.total, self.weight), ratio(self.variance, self.weight**2), freedom, alpha)

    @property
    def people(self) -> Floats:
        """The fewest people that the smaller side can hold; without log.person, its cases."""
        sides = (self.first_cases, self.first_pairs), (self.second_cases, self.second_pairs)
        return np.asarray(np.minimum(*(np.nan_to_num(ratio(cases**2, cases + pairs)) for cases, pairs in sides)))


class WithinGaps(NamedTuple):
    """Each group against the reference, in each window."""

    keys: pl.DataFrame
    sums: WithinSums
    coverage: Floats
    alpha: Floats


def within_gaps(metric: Metric, counts: Counts, spec: Spec) -> WithinGaps:
    """Compare the groups in counts that have been through `with_further_metrics`."""
    segment = [*KEY, "segment"]
    cases = pl.col("n") * (pl.sum_horizontal(metric.denominator).sum().over(segment) > 0)
    rows = counts.segment_counts.with_columns(weight=cases.sum().over(segment), of_all=cases.sum().over(KEY))
    pairs = against_reference(rows, counts.references, spec, "segment")
    # Rows are sorted by group, so each group's segments lie together and sum in a fixed order.
    group = pairs.keys.select(pl.struct(GROUP_KEY).rle_id()).to_series().to_numpy().astype(np.int64)
    terms = WithinSums.terms(metric, pairs.group, pairs.reference, pairs.group["weight"])
    sums = WithinSums(*(np.bincount(group, term).astype(float) for term in terms))
    first = np.unique(group, return_index=True)[1]
    coverage = ratio(sums.weight, pairs.group["of_all"][first])
    return WithinGaps(pairs.keys.select(GROUP_KEY)[first], sums, coverage, pairs.alpha[first])


@dataclass(frozen=True)
class WithinComparison(MeanComparison):
    """One amount's gaps within segments, on all pairs of groups."""

    segments: CountArrays  # each [segment, ..., group]

    def at(self, windows: Any) -> Self:
        return replace(super().at(windows), segments=take(self.segments, (slice(None), windows)))

    @cached_property
    def _weights(self) -> Floats:
        """As [segment, ..., 1, 1]."""
        has_amount = total(self.segments, self.metrics[0].denominator).any(-1)
        return np.asarray(self.segments["n"].sum(-1) * has_amount)[..., None, None]

    @cached_property
    def _sums(self) -> WithinSums:
        """As [..., quantity, group, other group]."""
        shape = self.cells["n"].shape
        sums = np.zeros((len(WithinSums._fields), *shape, shape[-1]))
        step = 1 + _MAX_TERMS // sums[0].size
        for start in range(0, len(self._weights), step):
            some, weight = take(self.segments, slice(start, start + step)), self._weights[start : start + step]
            sums += WithinSums.terms(self.metrics[0], take(some, FIRST), take(some, SECOND), weight).sum(1)
        return WithinSums(*np.expand_dims(sums, -3))

    def gaps(self) -> Estimate:
        return self._sums.gap(self.alpha)

    @cached_property
    def assessable(self) -> Flags:
        covered = self._sums.weight >= MIN_COVERAGE * np.expand_dims(self._weights.sum(0), -3)
        return np.asarray(pairs_of(self.informative) & covered & (self._sums.people >= self.min_cases))

    @cached_property
    def compared(self) -> Flags:
        return np.asarray(self.assessable.any(-1))

    @cached_property
    def incomplete(self) -> NDArray[np.str_]:
        """Two large groups that share too few segments rule out `within`."""
        overall = MeanComparison(self.cells, self.rules, self.total_alpha, self.metrics)
        segregated = (overall.assessable & ~self.assessable).any((-3, -2, -1))
        return np.where(segregated, Reason.GROUP_NOT_ASSESSABLE, overall.incomplete)
