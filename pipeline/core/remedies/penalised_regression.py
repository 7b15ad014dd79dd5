"""Fits a logistic regression that minimises its loss plus a multiple of a fairness penalty."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import brentq, minimize
from scipy.special import expit

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.penalties import PROBABILITY, SOFT_DECISION, STANDARD_SCORE, Penalty

# Decisions are smoothed over this many standard deviations of the score: a fixed width would let the model look
# fair by shrinking its scores.
_SOFTNESS = 0.15
_MAX_STEPS = 20

# A scipy csr_array, with a row per case. Its stubs cannot tell that a product with a vector is a vector.
DesignMatrix = Any


@dataclass(frozen=True)
class PenalisedRegression:
    design: DesignMatrix
    positive: Floats
    weight: Floats  # adds up to 1
    share_of_yes: float

    def objective(self, coefficients: Floats, penalty: Penalty, strength: float) -> tuple[float, Floats]:
        """Returns the penalised loss and its gradient. The ridge is scikit-learn's default, as in the stand-in."""
        weight, ridge = self.weight, 1 / len(self.weight)
        logit = self.design @ coefficients
        centred = logit - weight @ logit
        spread = np.sqrt(weight @ centred**2 + 1e-12)
        score, probability = centred / spread, expit(logit)
        decision = self._soft_decisions(score)
        unfairness, slopes = penalty(np.array([score, decision, probability]))

        # The threshold follows the scores, and they are standardised: both enter the chain rule.
        steepness = decision * (1 - decision) / _SOFTNESS
        by_score = slopes[SOFT_DECISION] * steepness
        by_score -= weight * steepness * by_score.sum() / (weight @ steepness + 1e-12)
        by_score += slopes[STANDARD_SCORE]
        by_logit = (by_score - weight * (by_score.sum() + score * (by_score @ score))) / spread
        by_logit += slopes[PROBABILITY] * probability * (1 - probability)

        loss = weight @ (np.logaddexp(0, logit) - self.positive * logit) + ridge * (coefficients @ coefficients) / 2
        gradient = (weight * (probability - self.positive) + strength * by_logit) @ self.design + ridge * coefficients
        return float(loss + strength * unfairness), gradient

    def _soft_decisions(self, score: Floats) -> Floats:
        share = min(max(self.share_of_yes, 1e-3), 1 - 1e-3)
        steep = score / _SOFTNESS
        odds = np.exp(-steep.clip(-200, 200))
        cut = brentq(lambda cut: self.weight @ (1 / (1 + odds * np.exp(cut))) - share, -220, 220, xtol=1e-7)
        decisions: Floats = expit(steep - cut)
        return decisions

    def sweep(self, unconstrained: Floats, penalty: Penalty, strengths: Sequence[float]) -> Iterator[Floats]:
        """Yields the fitted coefficients at each strength, warm-starting each fit from the last."""
        # Preconditioned by the Hessian of the loss, the search needs few steps.
        probability = expit(self.design @ unconstrained)
        curvature = self.weight * probability * (1 - probability)
        identity = np.eye(len(unconstrained))
        hessian = (self.design.T @ (self.design * curvature[:, None])).toarray() + identity / len(self.weight)
        axes = 0.1 * solve_triangular(np.linalg.cholesky(hessian), identity, lower=True).T

        def along_axes(point: Floats, strength: float) -> tuple[float, Floats]:
            value, gradient = self.objective(unconstrained + axes @ point, penalty, strength)
            return value, gradient @ axes

        point = np.zeros_like(unconstrained)
        for strength in strengths:
            point = minimize(
                along_axes, point, (strength,), "L-BFGS-B", jac=True, options={"maxiter": _MAX_STEPS, "ftol": 1e-5}
            ).x
            yield unconstrained + axes @ point
