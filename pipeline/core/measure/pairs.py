"""Differences between every two groups, and a search of them that need not work out all."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, Mean, newcombe, welch

FIRST, SECOND = (..., slice(None), None), (..., None, slice(None))
IntervalEnd = Literal["low", "high"]

_PAIRS_AT_ONCE = 250_000
_ROUNDING = 1e-9  # a bound is trusted only by this much
_UNKNOWN = 1e9


def pairs_of(groups: Flags) -> Flags:
    """Flag the pairs of two different flagged groups, as [..., group, other group]."""
    return np.asarray(groups[FIRST] & groups[SECOND] & ~np.eye(groups.shape[-1], dtype=bool))


def all_pairs(first: Estimate, second: Estimate) -> Estimate:
    """Return each group's `first` minus each other group's `second`, as [..., group, other group]."""
    return newcombe(first.at(FIRST), second.at(SECOND))


def all_pairs_of_means(means: Mean, alpha: Floats | float) -> Estimate:
    """Like `all_pairs`, with Welch's intervals. Student's quantile is slow, so each pair is worked out in one order."""
    groups = means.value.shape[-1]
    first, second = np.triu_indices(groups, 1)
    one, other = (Mean(*(part[..., side] for part in means)) for side in (first, second))
    gaps = welch(one, other, alpha)
    pairs = Estimate(*np.zeros((3, *means.value.shape, groups)))
    for table, part, opposite in zip(pairs, gaps, (gaps.value, gaps.high, gaps.low), strict=True):
        table[..., first, second], table[..., second, first] = part, 0 - opposite
    return pairs


def any_pair_over(first: Estimate, second: Estimate, among: Flags, end: IntervalEnd, limit: float) -> Flags:
    """Whether this end of any interval of `all_pairs` is over the limit, for two groups flagged in `among`.

    All are [..., group]. A high end that is unknown counts as over. The groups are tried from the most extreme inwards,
    until a pair is found or `_bounds` rules out the others.
    """
    *arrays, among = np.broadcast_arrays(*first, *second, among)
    shape, groups = among.shape[:-1], among.shape[-1]
    flat, among = [part.reshape(-1, groups) for part in arrays], among.reshape(-1, groups)
    first, second = Estimate(*flat[:3]), Estimate(*flat[3:])
    upper, lower = _bounds(first, second, among, end)
    found = np.zeros(len(among), bool)

    def search(sets: NDArray[np.intp], tried: int) -> None:
        """Try the `tried` most extreme groups on each side, and then more where the bounds leave room."""
        at_once = 1 + _PAIRS_AT_ONCE // tried**2
        for start in range(0, len(sets), at_once):
            own = sets[start : start + at_once]
            highest, lowest = np.argsort(-upper[own]), np.argsort(lower[own])
            high, low = (own[:, None], highest[:, :tried]), (own[:, None], lowest[:, :tried])
            gaps = all_pairs(first.at(high), second.at(low))
            is_pair = among[high][FIRST] & among[low][SECOND] & (high[1][FIRST] != low[1][SECOND])
            found[own] = (is_pair & (gaps.low > limit if end == "low" else ~(gaps.high <= limit))).any((1, 2))
            if tried < groups:
                room = upper[own[:, None], highest[:, [0, tried]]] - lower[own[:, None], lowest[:, [tried, 0]]]
                search(own[~found[own] & (room.max(1) > limit - _ROUNDING)], min(4 * tried, groups))

    search(np.flatnonzero(upper.max(1) - lower.min(1) > limit - _ROUNDING), min(4, groups))
    return found.reshape(shape)


def _bounds(first: Estimate, second: Estimate, among: Flags, end: IntervalEnd) -> tuple[Floats, Floats]:
    """Return `upper` and `lower` by group, such that a pair's end is at most one's `upper` less the other's `lower`.

    They follow from (a + b) / √2 ≤ √(a² + b²) ≤ |a| + |b|.
    """
    if end == "low":
        upper = first.value - (first.value - first.low) / np.sqrt(2)
        lower = second.value + (second.high - second.value) / np.sqrt(2)
    else:
        upper, lower = first.value + abs(first.high - first.value), second.value - abs(second.value - second.low)
    unknown = _UNKNOWN if end == "high" else -_UNKNOWN
    upper, lower = np.where(np.isnan(upper), unknown, upper), np.where(np.isnan(lower), -unknown, lower)
    return np.where(among, upper, -np.inf), np.where(among, lower, np.inf)
