"""Bayesian changepoint test: the Bayes factor for a step or a ramp in a gap over time, against no change.

The gap's mean, season and noise are integrated out. The test may be repeated as each window closes (a "look"):
on noise of the kinds assumed, the factor ever reaches 1/α with probability α at most.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, GapSeries

MIN_WINDOWS = 6
# How much of a window's noise carries over to the next, with the prior weight of each answer. A gap that
# wanders by itself favours the second, under which a ramp is little surprise.
MAY_WANDER = {0.1: 0.6, 0.6: 0.4}
STEADY_NOISE = {0.1: 1.0}
# Prior variances, in units of the noise's: of the season's sine and cosine (with each one's weight), and of a change.
_SEASONS = {0.01: 0.7, 3.0: 0.3}
_CHANGE_VARIANCE = 30.0
_DURATIONS = (1, 6, 12, 24, 36)  # windows that a change takes; 1 is a step

_STARTS, _LENGTHS = (grid.ravel() for grid in np.meshgrid(np.arange(2, LOOKBACK_WINDOWS), _DURATIONS))
_CURVES: Floats = np.clip((np.arange(LOOKBACK_WINDOWS)[:, None] - _STARTS + 1) / _LENGTHS, 0, 1)  # [window, candidate]
_IS_STEP = _LENGTHS == 1
_PRIOR = np.where(_IS_STEP, 0.5 / _IS_STEP.sum(), 0.5 / (~_IS_STEP).sum())


@dataclass(frozen=True)
class Change:
    """The test's result, one entry per look. Positions count within the look's lookback."""

    log_evidence: Floats
    step_share: Floats  # of the evidence
    size: Floats  # of the best candidate so far, in log-odds
    start: Integers
    curve: Floats  # [look, window], from 0 before the change

    def select_looks(self, rows: Flags) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


class _Fit:
    """Weighted regressions on a mean, a season and each curve in turn. Results are [look, curve].

    `curves` is [window, curve], or [look, window, curve] where each look has its own.
    """

    def __init__(self, values: Floats, variance: Floats, curves: Floats, cycle: float, season_variance: float) -> None:
        present = np.isfinite(variance)
        weight = 1 / variance
        weight *= (present.sum(1) / np.maximum(weight.sum(1), 1e-12))[:, None]
        angle = 2 * np.pi * np.arange(weight.shape[1]) / cycle
        terms = np.stack([np.ones_like(angle), np.sin(angle), np.cos(angle)])
        weighted_terms = terms * weight[:, None]
        root = np.linalg.cholesky(weighted_terms @ terms.T + np.diag([1e-9, 1 / season_variance, 1 / season_variance]))
        # The squares of these projections are what the mean and the season explain.
        project = np.linalg.inv(root) @ weighted_terms
        of_values, of_curves = project @ values[:, :, None], project @ curves

        self.freedom = np.maximum(present.sum(1, keepdims=True) - 1, 1)
        self.unexplained = np.maximum((weight * values**2).sum(1, keepdims=True) - (of_values**2).sum(1), 1e-9)
        self.spread = np.maximum((weight[:, None] @ curves**2)[:, 0] - (of_curves**2).sum(1), 1e-9)
        self.covariance = ((weight * values)[:, None] @ curves - of_values.transpose(0, 2, 1) @ of_curves)[:, 0]
        log_weights = np.log(np.where(present, weight, 1)).sum(1, keepdims=True)
        log_volume = np.log(season_variance * np.diagonal(root, axis1=1, axis2=2).prod(1, keepdims=True))
        self.log_no_change: Floats = log_weights / 2 - log_volume - self.freedom / 2 * np.log(self.unexplained)

    def log_factor(self) -> Floats:
        """Return the log Bayes factor of each curve against no change."""
        explained = self.covariance**2 / (self.spread + 1 / _CHANGE_VARIANCE) / self.unexplained
        factor: Floats = -np.log1p(_CHANGE_VARIANCE * self.spread) / 2 - self.freedom / 2 * np.log1p(-explained)
        return factor

    def t(self) -> Floats:
        noise = (self.unexplained - self.covariance**2 / self.spread) / np.maximum(self.freedom - 1, 1)
        t: Floats = self.covariance / np.sqrt(self.spread * np.maximum(noise, 1e-12))
        return t


def can_test(present: Flags) -> Flags:
    """Whether each look holds enough pairs of consecutive windows."""
    enough: Flags = (present[..., 1:] & present[..., :-1]).sum(-1) >= MIN_WINDOWS - 1
    return enough


def find_change(gaps: GapSeries, cycle: float, persistence: dict[float, float]) -> Change:
    """Test each row of `gaps`, one per look. `persistence` is the prior on the noise's autocorrelation."""
    fits, log_weights = [], []
    for rho, season in product(persistence, _SEASONS):
        values, curves = gaps.value[:, 1:] - rho * gaps.value[:, :-1], _CURVES[1:] - rho * _CURVES[:-1]
        fits.append(_Fit(values, gaps.variance[:, 1:] + rho**2 * gaps.variance[:, :-1], curves, cycle, season))
        log_weights.append(np.log(persistence[rho] * _SEASONS[season]) + fits[-1].log_no_change)
    log_support = log_weights - np.logaddexp.reduce(log_weights) + np.array([fit.log_factor() for fit in fits])
    peak = log_support.max((0, 2))
    by_noise = np.exp(log_support - peak[:, None])
    support = by_noise.sum(0) * _PRIOR
    look, best, total = np.arange(len(support)), support.argmax(1), support.sum(1)
    slopes = np.array([fit.covariance[look, best] / fit.spread[look, best] for fit in fits])
    return Change(
        log_evidence=peak + np.log(total),
        step_share=support[:, _IS_STEP].sum(1) / total,
        size=np.average(slopes, axis=0, weights=by_noise[:, look, best]) * _CURVES[-1, best],
        start=_STARTS[best],
        curve=_CURVES.T[best],
    )


def follows(gaps: GapSeries, curve: Floats, cycle: float) -> Floats:
    """Return, for each look, Student's t for the gap moving along that look's curve; NaN with too few windows."""
    fits = [_Fit(gaps.value, gaps.variance, curve[:, :, None], cycle, season) for season in _SEASONS]
    likelier = np.argmax([fit.log_no_change + fit.log_factor() for fit in fits], axis=0)
    t = np.choose(likelier, [fit.t() for fit in fits])[:, 0]
    return np.where(gaps.present.sum(1) >= MIN_WINDOWS, t, np.nan)
