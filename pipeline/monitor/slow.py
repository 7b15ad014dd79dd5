"""The slow test: how much better some step or ramp explains a gap than no change does, as a Bayes factor.

The gap's level, its season and the size of its noise are unknown, and are integrated out. The factor may be
looked at after every window: with no change it ever reaches 1/α with probability α at most.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from equita.pipeline.measure.intervals import Flags, Floats
from equita.pipeline.monitor.gaps import HORIZON, Gaps
from equita.pipeline.monitor.history import Integers

LEAST_WINDOWS = 6
# How much of a window's noise carries over to the next, with the prior weight of each answer. A gap that
# wanders by itself favours the later ones, under which a ramp is little surprise.
PERSISTENCE = {0.3: 0.8, 0.6: 0.18, 0.85: 0.02}
_DURATIONS = (1, 6, 12, 24, 36)  # windows that a change takes; 1 is a step
_CHANGE_VARIANCE = 100.0  # the prior's, in units of the noise's
_TERMS = 3  # level, sine and cosine

_STARTS, _LENGTHS = (grid.ravel() for grid in np.meshgrid(np.arange(2, HORIZON), _DURATIONS))
_CURVES: Floats = np.clip((np.arange(HORIZON)[:, None] - _STARTS + 1) / _LENGTHS, 0, 1)  # [window, candidate]
_IS_STEP = _LENGTHS == 1
_PRIOR = np.where(_IS_STEP, 0.5 / _IS_STEP.sum(), 0.5 / (~_IS_STEP).sum())


@dataclass(frozen=True)
class Change:
    """One entry a look. Positions count within the look's horizon."""

    log_evidence: Floats
    step_share: Floats  # of the evidence
    size: Floats  # of the best candidate so far, in log-odds
    start: Integers
    curve: Floats  # [look, window], from 0 before the change


@dataclass(frozen=True)
class _Regression:
    """Weighted least squares on a level and a season, one fit a look."""

    weight: Floats  # [look, window]
    basis: Floats  # [look, term, window], orthonormal under the weights
    log_volume: Floats  # the part of the marginal likelihood that the values play no part in
    freedom: Floats

    @classmethod
    def of(cls, variance: Floats, cycle: float) -> Self:
        present = np.isfinite(variance)
        weight = 1 / variance
        weight *= (present.sum(1) / np.maximum(weight.sum(1), 1e-12))[:, None]
        angle = 2 * np.pi * np.arange(weight.shape[1]) / cycle
        terms = np.stack([np.ones_like(angle), np.sin(angle), np.cos(angle)])
        root = np.linalg.cholesky((terms * weight[:, None]) @ terms.T + 1e-9 * np.eye(_TERMS))
        log_weights = np.log(np.where(present, weight, 1)).sum(1)
        log_volume = log_weights / 2 - np.log(np.diagonal(root, axis1=1, axis2=2)).sum(1)
        return cls(weight, np.linalg.inv(root) @ terms, log_volume, present.sum(1) - float(_TERMS))

    def residual(self, values: Floats) -> Floats:
        coefficients = np.einsum("ltw,lw->lt", self.basis, self.weight * values)
        left: Floats = values - np.einsum("lt,ltw->lw", coefficients, self.basis)
        return left

    def dot(self, first: Floats, second: Floats) -> Floats:
        product: Floats = (self.weight * first * second).sum(1)
        return product


def can_test(present: Flags) -> Flags:
    """Whether each look holds enough pairs of consecutive windows."""
    enough: Flags = (present[..., 1:] & present[..., :-1]).sum(-1) >= LEAST_WINDOWS - 1
    return enough


def find_change(gaps: Gaps, cycle: float, persistence: dict[float, float]) -> Change:
    """`gaps` holds one row a look, each of which `can_test`."""
    log_null, log_candidates, slopes = map(np.array, zip(*(_fit(gaps, cycle, rho) for rho in persistence), strict=True))
    log_null += np.log(list(persistence.values()))[:, None]
    log_null -= np.logaddexp.reduce(log_null)
    log_support = log_null[:, :, None] + log_candidates
    peak = log_support.max((0, 2))
    support = np.exp(log_support - peak[:, None]).sum(0) * _PRIOR
    best, total = support.argmax(1), support.sum(1)
    return Change(
        log_evidence=peak + np.log(total),
        step_share=support[:, _IS_STEP].sum(1) / total,
        size=slopes[0, np.arange(len(best)), best] * _CURVES[-1, best],
        start=_STARTS[best],
        curve=_CURVES.T[best],
    )


def _fit(gaps: Gaps, cycle: float, rho: float) -> tuple[Floats, Floats, Floats]:
    """The log-likelihood of no change, each candidate's log factor against it, and each candidate's slope."""
    fit = _Regression.of(gaps.variance[:, 1:] + rho**2 * gaps.variance[:, :-1], cycle)
    curves = _CURVES[1:] - rho * _CURVES[:-1]
    residual = fit.residual(gaps.value[:, 1:] - rho * gaps.value[:, :-1])
    unexplained = fit.dot(residual, residual) + 1e-12
    absorbed = (fit.basis * fit.weight[:, None]) @ curves
    spread = np.maximum(fit.weight @ curves**2 - (absorbed**2).sum(1), 1e-9)
    covariance = (fit.weight * residual) @ curves
    explained = covariance**2 / (spread + 1 / _CHANGE_VARIANCE) / unexplained[:, None]
    log_factor = -np.log1p(_CHANGE_VARIANCE * spread) / 2 - fit.freedom[:, None] / 2 * np.log1p(-explained)
    return fit.log_volume - fit.freedom / 2 * np.log(unexplained), log_factor, covariance / spread


def follows(gaps: Gaps, curve: Floats, cycle: float) -> Floats:
    """For each look, Student's t for the gap moving along that look's curve; NaN with too few windows."""
    fit = _Regression.of(gaps.variance, cycle)
    residual, curve = fit.residual(gaps.value), fit.residual(curve)
    spread, covariance = fit.dot(curve, curve) + 1e-9, fit.dot(curve, residual)
    noise = (fit.dot(residual, residual) - covariance**2 / spread) / np.maximum(fit.freedom - 1, 1)
    t = covariance / np.sqrt(spread * np.maximum(noise, 1e-12))
    return np.where(gaps.present.sum(1) >= LEAST_WINDOWS, t, np.nan)
