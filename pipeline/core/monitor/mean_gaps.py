"""The gap in an amount, or in the overrides' change, window by window: what log-odds are to a rate's series."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from equita.pipeline.core.measure.estimators import MeanEstimator
from equita.pipeline.core.measure.intervals import Floats, ratio
from equita.pipeline.core.monitor.gap_series import MIN_CASES, GapSeries
from equita.pipeline.core.monitor.history import History, WithinSums
from equita.schemas.vocabulary import Metric

_RECENT_WINDOWS = 9
_MIN_VARIANCE = 1e-8  # in squared tolerances: a fixed price has none


def mean_gaps(history: History, metric: Metric) -> GapSeries:
    """Return each group's gap from the reference as [group, window], in units of the metric's tolerance."""
    mean = MeanEstimator(metric).mean(history.cells)
    if within := WithinSums.of(history.cells, metric):
        cases = np.minimum(within.first_cases, within.second_cases)
        gap = ratio(within.total, within.weight)
        variance = _steadied(ratio(within.variance, within.weight**2), cases)
    else:
        own = _steadied(mean.variance, mean.n)
        gap, variance = mean.value - mean.value[history.reference], own + own[history.reference]
    tolerance = history.rules.tolerance_of(metric, mean.value, mean.value[history.reference])
    tolerance = np.where(tolerance > 0, tolerance, 1)  # a percentage of no mean
    return GapSeries(np.nan_to_num(gap) / tolerance, np.maximum(variance / tolerance**2, _MIN_VARIANCE))


def _steadied(variance: Floats, cases: Floats) -> Floats:
    """Raise a window's variance to what the latest windows' median spread implies. It is infinite with too few cases.

    Skewed values that happen to be low also vary little, and would otherwise look like a sure change.
    """
    spread = np.nan_to_num(variance * cases)
    if not spread.size:
        return spread
    padded = np.pad(spread, ((0, 0), (_RECENT_WINDOWS - 1, 0)), "edge")
    usual = np.median(sliding_window_view(padded, _RECENT_WINDOWS, axis=1), axis=-1)
    return np.where(cases >= MIN_CASES, ratio(np.maximum(spread, usual), cases), np.inf)
