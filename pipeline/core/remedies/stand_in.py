"""Tries the remedies that retrain a model, on a stand-in for the real one: a logistic regression on `log.features`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from equita.pipeline.core.measure.intervals import Floats, ratio
from equita.pipeline.core.remedies.comparison import Trial, TrialComparison
from equita.pipeline.core.remedies.design import Design
from equita.pipeline.core.remedies.evaluation import Predictions
from equita.pipeline.core.remedies.features import Feature, quantile_bins
from equita.pipeline.core.remedies.penalised_regression import DesignMatrix, PenalisedRegression
from equita.pipeline.core.remedies.penalties import TrainingCases, adversary, constraint
from equita.pipeline.core.remedies.same_share import cut_at_logged_share
from equita.pipeline.core.remedies.weighted_cases import Positions, WeightedCases
from equita.pipeline.core.sums import tally
from equita.schemas.views.remedies import Remedy

_MAX_TRAINING_CASES = 15_000
_STRENGTHS = (0.3, 1.0, 3.0, 10.0, 30.0, 100.0)


class StandIn:
    """The stand-in model. Each variant keeps the logged share of yes, so that they differ only in who gets one."""

    def __init__(self, features: Sequence[Feature], fitting: WeightedCases) -> None:
        self._fitting = fitting.take(fitting.case_weight > 0)
        self._training = _training_cases(fitting)
        self._columns = Design.of(features, self._training.row)
        self._design: DesignMatrix = self._columns.matrix
        self._inputs: DesignMatrix = self._design[self._training.row]
        self._plain = self._fit(self._inputs, self._training.weight)
        self._unconstrained = self._decide(self._design @ self._plain)

    def try_remedies(self, comparison: TrialComparison, proxies: Sequence[str]) -> None:
        """Adds the stand-in and each of its variants to the comparison. `proxies` come strongest first."""
        group = comparison.groups.of(self._training)
        comparison.add(Trial(Remedy.STAND_IN, self._unconstrained))
        balanced = self._training.weight * _reweighing(group, self._training)
        comparison.add(Trial(Remedy.REWEIGHING, self._decide(self._design @ self._fit(self._inputs, balanced))))
        # Systematic resampling: each case is drawn as often as its weight asks, give or take one.
        times_drawn = np.diff(np.floor((balanced / balanced.mean()).cumsum() + 0.5), prepend=0)
        comparison.add(Trial(Remedy.RESAMPLING, self._decide(self._design @ self._fit(self._inputs, times_drawn))))
        comparison.sweep_proxies(list(self._drop_proxies(proxies)), proxies)
        comparison.add(Trial(Remedy.DECORRELATION, self._decorrelated(comparison.groups.of_row)))

        training, criterion = self._training, comparison.aim
        weight = training.weight / training.weight.sum()
        problem = PenalisedRegression(self._inputs, training.positive, weight, self._fitting.share_of_yes)
        band = quantile_bins(self._inputs @ self._plain, 3)
        cases = TrainingCases(group, training.positive, weight * comparison.targeted[group], band)
        for remedy, penalty in ((Remedy.CONSTRAINED, constraint), (Remedy.ADVERSARIAL, adversary)):
            fits = problem.sweep(self._plain, penalty(criterion, cases), _STRENGTHS)
            decisions = (self._decide(self._design @ coefficients) for coefficients in fits)
            comparison.sweep([Trial(remedy, each, strength=s) for each, s in zip(decisions, _STRENGTHS, strict=True)])

    def _fit(self, inputs: DesignMatrix | Floats, weight: Floats) -> Floats:
        model = LogisticRegression(solver="newton-cholesky", fit_intercept=False)
        coefficients: Floats = model.fit(inputs, self._training.positive, weight / weight.mean()).coef_[0]
        return coefficients

    def _decide(self, logit: Floats) -> Predictions:
        logit = logit.round(9)
        return Predictions(cut_at_logged_share(logit, self._fitting).chance, expit(logit))

    def _drop_proxies(self, proxies: Sequence[str]) -> Iterator[Trial]:
        for dropped, kept in self._columns.without(proxies):
            coefficients = np.zeros_like(self._plain)
            coefficients[kept] = self._fit(self._inputs[:, kept], self._training.weight)
            decisions = self._decide(self._design @ coefficients)
            yield Trial(Remedy.DROP_PROXIES, decisions, strength=len(dropped), dropped=", ".join(dropped))

    def _decorrelated(self, group_of_row: Positions) -> Predictions:
        """Refits on inputs less the part that the group predicts, which a deployed model would have to subtract too."""
        rows = self._fitting.row[:_MAX_TRAINING_CASES]
        shift = decorrelating_shifts(self._design[rows].toarray(), group_of_row[rows], group_of_row.max() + 1)
        inputs = self._inputs.toarray() + shift[group_of_row[self._training.row]]
        coefficients = self._fit(inputs, self._training.weight)
        return self._decide(self._design @ coefficients + (shift @ coefficients)[group_of_row])


def decorrelating_shifts(inputs: Floats, group: Positions, groups: int) -> Floats:
    """Returns the vector to add to each group's inputs so that no input is correlated with the group."""
    indicators = np.eye(groups)[:, 1:]
    centred = indicators - indicators[group].mean(axis=0)
    return np.asarray(-centred @ np.linalg.lstsq(centred[group], inputs)[0])


def _training_cases(fitting: WeightedCases) -> WeightedCases:
    """Subsamples the cases to train on. Lottery cases are few and have large weights, so they are kept first."""
    kept, weight = np.zeros(len(fitting.row), bool), fitting.weight.copy()
    for stratum, quota in ((1, _MAX_TRAINING_CASES * 2 // 3), (0, _MAX_TRAINING_CASES)):
        members = np.flatnonzero((fitting.weight > 0) & (fitting.censored == stratum))
        chosen = members[: quota - kept.sum()]
        kept[chosen] = True
        weight[chosen] *= len(members) / max(len(chosen), 1)
    return replace(fitting, weight=weight).take(kept)


def _reweighing(group: Positions, cases: WeightedCases) -> Floats:
    """Returns each case's weight P(group) P(outcome) / P(group, outcome)."""
    outcome = cases.positive.astype(int)
    (joint,) = tally([cases.weight], (group, outcome), (group.max() + 1, 2))
    return np.asarray(ratio(np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint * joint.sum())[group, outcome])
