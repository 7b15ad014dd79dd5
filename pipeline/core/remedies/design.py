"""Encodes `log.features` as the columns of a regression: splines of numbers, and indicators of categories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.features import Feature
from equita.pipeline.core.remedies.penalised_regression import DesignMatrix
from equita.pipeline.core.remedies.weighted_cases import Positions

_KNOTS = 6
_MAX_CATEGORY_COLUMNS = 300
_CASES_PER_CATEGORY = 20
_MAX_DROPPED = 4


@dataclass(frozen=True)
class Design:
    matrix: DesignMatrix  # a row for each row of the sample; the first column is the intercept
    feature_of_column: NDArray[np.str_]

    @classmethod
    def of(cls, features: Sequence[Feature], training: Positions) -> Self:
        """The knots and the categories are those of the `training` rows."""
        quota = _MAX_CATEGORY_COLUMNS // max(sum(feature.codes is not None for feature in features), 1)
        blocks = [(feature.name, block) for feature in features for block in _encode(feature, training, quota)]
        intercept = csr_array(np.ones((blocks[0][1].shape[0], 1)))
        return cls(
            csr_array(hstack([intercept, *(block for _, block in blocks)], format="csr")),
            np.array(["", *(name for name, block in blocks for _ in range(block.shape[1]))]),
        )

    def without(self, proxies: Sequence[str]) -> Iterator[tuple[Sequence[str], Positions]]:
        """Yields the first proxy, the first two, and so on, each time with the columns that are left."""
        limit = min(len(proxies), len(set(self.feature_of_column[1:])) - 1, _MAX_DROPPED)
        for count in range(1, limit + 1):
            yield proxies[:count], np.flatnonzero(~np.isin(self.feature_of_column, proxies[:count]))


def _encode(feature: Feature, training: Positions, max_categories: int) -> Iterator[DesignMatrix]:
    if feature.numbers is not None:
        yield _piecewise_linear(feature.numbers, feature.numbers[training])
    if feature.codes is not None:
        common = int((np.bincount(feature.codes[training]) >= _CASES_PER_CATEGORY).sum())
        column = feature.codes.clip(max=min(common, max_categories))
        # A small entry makes the ridge pull hard on the many coefficients that rest on few cases each.
        entry = np.full(len(column), 0.4)
        yield csr_array((entry, column.astype(np.int32), np.arange(len(column) + 1, dtype=np.int32)))


def _piecewise_linear(numbers: Floats, training: Floats) -> DesignMatrix:
    """Encodes numbers as a linear spline: each is split between its two knots. Missing ones get their own column."""
    known = training[~np.isnan(training)]
    knots = np.unique(np.quantile(known, np.linspace(0.005, 0.995, _KNOTS))) if len(known) else np.zeros(1)
    position = np.where(np.isnan(numbers), len(knots), np.interp(numbers, knots, np.arange(len(knots))))
    left = position.astype(np.int32).clip(max=len(knots) - 1)
    shares, columns = np.column_stack([1 - (position - left), position - left]), np.column_stack([left, left + 1])
    return csr_array((shares.ravel(), columns.ravel(), np.arange(0, shares.size + 1, 2, dtype=np.int32)))
