"""Builds a score's ROC curve, and the threshold rule, randomised if need be, that reaches a point on or under it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.weighted_cases import WeightedCases

# A plain threshold that misses its target by no more than this is preferred to a randomised one.
RATE_TOLERANCE = 0.005


@dataclass(frozen=True)
class ThresholdRule:
    """A decision rule: a case's chance of a yes is that of the first threshold that its rank reaches, else 0."""

    thresholds: Floats  # falling
    chances: Floats

    def chance_of_yes(self, rank: Floats) -> Floats:
        return np.append(self.chances, 0.0)[np.searchsorted(-self.thresholds, -rank)]


@dataclass(frozen=True)
class RocCurve:
    """The weighted counts that each threshold would select, from nobody (the first) to everybody (the last)."""

    thresholds: Floats
    selected: Floats
    tp: Floats
    fp: Floats

    @classmethod
    def of(cls, cases: WeightedCases, steps: int = 1000) -> Self:
        """Builds the curve with every score as a threshold, or with `steps` quantiles if there are more scores."""
        cuts = np.unique(cases.rank)
        if len(cuts) > steps:
            cuts = np.unique(np.sort(cases.rank)[np.arange(steps) * len(cases.rank) // steps])
        reached = len(cuts) + 1 - np.searchsorted(cuts, cases.rank, side="right")
        amounts = (cases.case_weight, cases.weight * cases.positive, cases.weight * (1 - cases.positive))
        selected, tp, fp = (np.bincount(reached, amount, len(cuts) + 1).cumsum(dtype=float) for amount in amounts)
        return cls(np.array([np.inf, *cuts[:0:-1], -np.inf]), selected, tp, fp)

    @property
    def selection_rate(self) -> Floats:
        return self.selected / float(self.selected[-1])

    @property
    def tpr(self) -> Floats:
        return self.tp / (float(self.tp[-1]) or 1)

    @property
    def fpr(self) -> Floats:
        return self.fp / float(self.fp[-1])

    def at(self, positions: Floats, values: Floats) -> Floats:
        """Interpolates `values` along the curve. A fractional position randomises between adjacent thresholds."""
        return np.interp(positions, np.arange(len(values)), values)

    def best_tpr(self, fpr: Floats) -> Floats:
        """Returns the convex hull at each FPR: the highest TPR that randomising between thresholds can reach."""
        points = np.column_stack([[*self.fpr, 1], [*self.tpr, -1]])  # the last one leaves only upper corners beside it
        corners = points[np.sort(ConvexHull(points).vertices)[:-1]]
        return np.asarray(np.interp(fpr, corners[:, 0], corners[:, 1]))

    def rule_at(self, position: float) -> ThresholdRule:
        stricter = min(int(position), len(self.thresholds) - 2)
        share = position - stricter
        step = max(float(np.diff(rate)[stricter]) for rate in (self.selection_rate, self.tpr))
        if min(share, 1 - share) * step <= RATE_TOLERANCE * min(1.0, 10 * self.selection_rate[stricter + 1]):
            share = round(share)
        mix = np.zeros(len(self.thresholds))
        mix[stricter : stricter + 2] = 1 - share, share
        return self._rule(mix)

    def rule_selecting(self, share: float) -> ThresholdRule:
        return self.rule_at(float(np.interp(share, self.selection_rate, np.arange(len(self.thresholds)))))

    def rule_reaching(self, fpr: float, tpr: float) -> ThresholdRule:
        """Returns the rule that gives these rates, randomising among thresholds as close together as possible."""
        miss = np.maximum(abs(self.fpr - fpr), abs(self.tpr - tpr))
        if miss.min() <= RATE_TOLERANCE * min(1.0, 10 * tpr):
            return self.rule_at(float(miss.argmin()))
        rates = np.array([self.fpr, self.tpr, np.ones_like(miss)])
        spread = (self.fpr + self.tpr) ** 2
        return self._rule(np.asarray(linprog(spread, A_eq=rates, b_eq=np.array([fpr, tpr, 1.0])).x))

    def _rule(self, mix: Floats) -> ThresholdRule:
        """Returns the rule that applies each threshold with its probability in `mix`."""
        chances = mix[::-1].cumsum()[::-1].round(4)
        used = (chances > np.append(chances[1:], 0)) & (self.thresholds < np.inf)
        return ThresholdRule(self.thresholds[used], chances[used])
