"""Takes out of the logged score what its proxies add to it. This needs no outcomes, where retraining does."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logit

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.comparison import Trial, TrialComparison
from equita.pipeline.core.remedies.design import Design
from equita.pipeline.core.remedies.evaluation import Predictions
from equita.pipeline.core.remedies.features import Feature
from equita.pipeline.core.remedies.same_share import cut_at_logged_share
from equita.pipeline.core.remedies.weighted_cases import Positions, WeightedCases
from equita.schemas.views.remedies import Remedy

_RIDGE = 0.1
_LEAST_PROBABILITY = 1e-4


class ScoreWithoutProxies:
    """Fits the score on all the features and on all but the proxies, and takes the difference off the score.

    What the features do not explain stays in it, so that the comparison is with the real model, not with a copy.
    """

    def __init__(self, features: Sequence[Feature], cases: WeightedCases, is_probability: bool) -> None:
        scored = cases.take(~np.isnan(cases.rank))
        self._training, rows = scored.halves()[0], int(cases.row.max()) + 1
        self._design = Design.of(features, self._training.row)
        self._score, self._logged_yes = np.full(rows, np.nan), np.zeros(rows)
        bounded = scored.score.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        self._score[scored.row] = logit(bounded) if is_probability else scored.rank
        self._logged_yes[cases.row] = cases.logged_yes
        inputs, target = self._design.matrix[self._training.row], self._score[self._training.row]
        self._moments, self._cross = (inputs.T @ inputs).toarray(), inputs.T @ (target - target.mean())
        self._unexplained = self._score - self._fitted(np.arange(len(self._cross)))

    def try_remedies(self, comparison: TrialComparison, proxies: Sequence[str]) -> None:
        """`proxies` come strongest first."""
        comparison.sweep_proxies(list(self._trials(proxies)), proxies)

    def _trials(self, proxies: Sequence[str]) -> Iterator[Trial]:
        for dropped, kept in self._design.without(proxies):
            rank = (self._unexplained + self._fitted(kept)).round(9)
            chance = np.where(np.isnan(rank), self._logged_yes, cut_at_logged_share(rank, self._training).chance)
            yield Trial(Remedy.DROP_PROXIES, Predictions(chance), strength=len(dropped), dropped=", ".join(dropped))

    def _fitted(self, columns: Positions) -> Floats:
        moments = self._moments[np.ix_(columns, columns)] + _RIDGE * np.eye(len(columns))
        fitted = self._design.matrix[:, columns] @ np.linalg.solve(moments, self._cross[columns])
        return np.asarray(fitted[: len(self._score)])
