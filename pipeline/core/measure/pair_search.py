"""Search every two groups for a difference over a limit, without working out all."""

from typing import Literal

import numpy as np

from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, newcombe

IntervalEnd = Literal["low", "high"]

_FIRST, _SECOND = (..., slice(None), None), (..., None, slice(None))
_PAIRS_AT_ONCE = 250_000
_ROUNDING = 1e-9  # a bound is trusted only by this much
_UNKNOWN = 1e9


def any_pair_over(first: Estimate, second: Estimate, among: Flags, end: IntervalEnd, limit: float) -> Flags:
    """Whether one group's `first` less another's `second` has this end over the limit, for two flagged in `among`.

    All are [..., group]. A high end that is unknown counts as over. The groups are tried from the most extreme inwards,
    until a pair is found or `_bounds` rules out the others.
    """
    *arrays, among = np.broadcast_arrays(*first, *second, among)
    has_pair, groups = among.sum(-1) > 1, among.shape[-1]
    flat, among = [part[has_pair] for part in arrays], among[has_pair]
    first, second = Estimate(*flat[:3]), Estimate(*flat[3:])
    upper, lower = _bounds(first, second, among, end)
    found, tried = np.zeros(len(among), bool), min(4, groups)
    sets = np.flatnonzero(upper.max(1) - lower.min(1) > limit - _ROUNDING)
    while sets.size:  # try the most extreme groups on each side, and then more where the bounds leave room
        highest, lowest, at_once = np.argsort(-upper[sets]), np.argsort(lower[sets]), 1 + _PAIRS_AT_ONCE // tried**2
        for some in (slice(start, start + at_once) for start in range(0, len(sets), at_once)):
            high, low = (sets[some, None], highest[some, :tried]), (sets[some, None], lowest[some, :tried])
            gaps = newcombe(first.at(high).at(_FIRST), second.at(low).at(_SECOND))
            is_pair = among[high][_FIRST] & among[low][_SECOND] & (high[1][_FIRST] != low[1][_SECOND])
            found[sets[some]] = (is_pair & (gaps.low > limit if end == "low" else ~(gaps.high <= limit))).any((1, 2))
        if tried == groups:
            break
        room = upper[sets[:, None], highest[:, [0, tried]]] - lower[sets[:, None], lowest[:, [tried, 0]]]
        sets, tried = sets[~found[sets] & (room.max(1) > limit - _ROUNDING)], min(4 * tried, groups)
    has_pair[has_pair] = found
    return np.asarray(has_pair)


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
