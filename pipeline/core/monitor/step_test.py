"""A t-test of a gap in the last few windows against the earlier ones, repeated as each window closes (a "look")."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from equita.pipeline.core.measure.intervals import Floats, Integers
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, GapSeries

_RECENT = (1, 2, 3)  # windows compared with the earlier ones, at any look
_SINCE_RELEASE = (1, 2, 3, 4, 6, 9)  # and after a release, where the date of the change is known
_MIN_EARLIER = 8
_MIN_WINDOWS_UNCHANGED = 6  # windows with no new model version, after which the next one counts as a release


@dataclass(frozen=True)
class Step:
    """The test's result, one entry per look."""

    p_value: Floats  # already multiplied by the looks of a lookback
    size: Floats  # in log-odds
    start: Integers  # position within the look's lookback


def find_step(gaps: GapSeries, new_versions: Floats) -> Step:
    """Test each look (a row of both arguments). Half of α goes to the few looks that follow a new model version."""
    p_values, sizes = [], []
    for recent in _SINCE_RELEASE:
        p_value, size = _compare(gaps, recent)
        released = (new_versions[:, -recent] > 0) & ~new_versions[:, -recent - _MIN_WINDOWS_UNCHANGED : -recent].any(1)
        looks = np.where(
            released,
            LOOKBACK_WINDOWS / (_MIN_WINDOWS_UNCHANGED + 1) * len(_SINCE_RELEASE),
            LOOKBACK_WINDOWS * len(_RECENT),
        )
        p_values.append(np.where(released | (recent in _RECENT), p_value * 2 * looks, np.inf))
        sizes.append(size)
    best = np.argmin(p_values, axis=0)
    return Step(np.choose(best, p_values), np.choose(best, sizes), LOOKBACK_WINDOWS - np.array(_SINCE_RELEASE)[best])


def _compare(gaps: GapSeries, recent: int) -> tuple[Floats, Floats]:
    """Return the p-value and the size of the step, by a t-test on the larger of the binomial and observed variances."""
    weight = 1 / gaps.variance
    earlier, later = np.s_[:, :-recent], np.s_[:, -recent:]
    mass = [np.maximum(weight[part].sum(1), 1e-12) for part in (earlier, later)]
    before = (weight * gaps.value)[earlier].sum(1) / mass[0]
    size = (weight * gaps.value)[later].sum(1) / mass[1] - before
    freedom = np.maximum(gaps.present[earlier].sum(1) - 1, 1)
    dispersion = (weight[earlier] * (gaps.value[earlier] - before[:, None]) ** 2).sum(1) / freedom
    t = size / np.sqrt(np.maximum(dispersion, 1) * (1 / mass[0] + 1 / mass[1]))
    return np.where(freedom >= _MIN_EARLIER - 1, 2 * stdtr(freedom, -abs(t)), 1), size
