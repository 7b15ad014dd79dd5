"""The comparisons across all groups in which each pair has a mix of its own: within segments, or of like cases."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.compare import Comparison, compare, with_weights
from equita.pipeline.core.measure.comparisons import ComparisonByMetric, MeanComparison
from equita.pipeline.core.measure.count_arrays import CountArrays, Runs, person_column, take
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats
from equita.pipeline.core.measure.tolerance import RatioLimit, ratio_limits
from equita.schemas.like_cases import MIN_ALIKE
from equita.schemas.vocabulary import Reason

_MAX_TERMS = 500_000  # segments times pairs of groups, held at once
_PAIR_AXES = (-3, -2, -1)
_Groups = NDArray[np.intp]


@dataclass(frozen=True)
class StratifiedComparison(ComparisonByMetric):
    """One metric's gaps, as `compare` gives them."""

    parts: CountArrays  # each [..., group, part]

    @abstractmethod
    def _compared(self) -> Iterator[tuple[_Groups, _Groups, Comparison]]:
        """Yield the positions of some pairs' groups, each pair in one order, with their comparison."""

    def at(self, windows: Any) -> Self:
        return replace(super().at(windows), parts=take(self.parts, windows))

    @cached_property
    def _pairs(self) -> Floats:
        """The figures below, as [figure, ..., 1, group, other group]."""
        *windows, groups = self.cells["n"].shape
        tables = np.full((13, *windows, 1, groups, groups), np.nan)
        for one, other, found in self._compared():
            rest = np.broadcast_arrays(*found.over, found.tolerance, found.assessable, found.coverage, found.overturned)
            tables[..., 0, one, other] = [*found.gap, *found.first, *rest]
            tables[..., 0, other, one] = [*found.gap.opposite, *found.second, *rest]
        return tables

    def gaps(self) -> Estimate:
        return Estimate(*self._pairs[:3])

    def rates_of(self, pair: tuple[Any, ...]) -> tuple[Estimate, Estimate]:
        """The two values at this index of `gaps`."""
        values = Estimate(*self._pairs[3:6])
        return values.at(pair), values.at((*pair[:-2], pair[-1], pair[-2]))

    def excess(self, gaps: Estimate) -> Estimate:
        return Estimate(*self._pairs[6:9])

    @property
    def tolerance(self) -> Floats:
        return np.asarray(self._pairs[9])

    @property
    def limits(self) -> list[RatioLimit]:
        return ratio_limits(self.metrics[0], self.rules.min_ratio)

    @cached_property
    def assessable(self) -> Flags:
        return np.asarray(self._pairs[10] == 1)

    @property
    def _coverage(self) -> Floats:
        return np.asarray(self._pairs[11])

    @property
    def _overturned(self) -> Flags:
        return np.asarray(self._pairs[12] == 1)

    @cached_property
    def compared(self) -> Flags:
        return np.asarray(self.assessable.any(-1))

    @cached_property
    def _overall(self) -> MeanComparison:
        return MeanComparison(self.cells, self.rules, self.total_alpha, self.metrics)


@dataclass(frozen=True)
class WithinComparison(StratifiedComparison):
    """The parts are the segments."""

    def _compared(self) -> Iterator[tuple[_Groups, _Groups, Comparison]]:
        (metric,), (*windows, groups, segments) = self.metrics, self.parts["n"].shape
        flat = {name: values.reshape(*windows, -1) for name, values in self.parts.items()}
        rows = np.arange(groups * segments).reshape(groups, segments)
        flat = with_weights(metric, flat, Runs(rows.ravel() % max(segments, 1)), Runs(0 * rows.ravel()))
        first, second = np.triu_indices(groups if segments else 0, 1)
        step = 1 + _MAX_TERMS // max(segments * prod(windows), 1)
        for one, other in ((first[at : at + step], second[at : at + step]) for at in range(0, len(first), step)):
            sides = take(flat, (..., rows[one].ravel())), take(flat, (..., rows[other].ravel()))
            yield (
                one,
                other,
                compare(metric, *sides, self.alpha, self.rules, Runs(np.arange(len(one)).repeat(segments))),
            )

    @cached_property
    def incomplete(self) -> NDArray[np.str_]:
        """Two large groups that share too few segments rule out `within`."""
        segregated = (self._overall.assessable & ~self.assessable).any(_PAIR_AXES)
        return np.where(segregated, Reason.GROUP_NOT_ASSESSABLE, self._overall.incomplete)


@dataclass(frozen=True)
class LikeComparison(StratifiedComparison):
    """A group's parts are its `like_cells`, one for each other group."""

    def _compared(self) -> Iterator[tuple[_Groups, _Groups, Comparison]]:
        one, other = np.triu_indices(self.cells["n"].shape[-1], 1)
        sides = take(self.parts, (..., one, other)), take(self.parts, (..., other, one))
        yield one, other, compare(self.metrics[0], *sides, self.alpha, self.rules)

    @cached_property
    def incomplete(self) -> NDArray[np.str_]:
        """Two large groups that have almost no like cases, or in which none were sought, rule out `within`."""
        apart = self._overall.assessable & (self._coverage < MIN_ALIKE)
        drawn = self.parts[person_column(self.metrics[0], "drawn")][..., None, :, :] > 0
        reasons = {
            Reason.ROWS_NOT_AT_HAND: self.cells["absent"].any(-1),
            Reason.FEW_LIKE_CASES: (apart & (drawn | (drawn.shape[-1] <= 2))).any(_PAIR_AXES),
            Reason.TOO_MANY_GROUPS: apart.any(_PAIR_AXES),
            Reason.QUARANTINED: (self.assessable & self._overturned).any(_PAIR_AXES),
        }
        return np.select(list(reasons.values()), [str(reason) for reason in reasons], "")
