"""Which metrics a log can give and judge, given its score and the outcomes that it shows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.measure.count_arrays import CountArrays, total
from equita.pipeline.core.measure.intervals import Flags, Floats
from equita.schemas.spec import OutcomeSpec, ScoreSpec, Spec
from equita.schemas.vocabulary import BAND_RATE, LABELLED, METRICS, Metric, Reason


class VerdictRules(NamedTuple):
    """All that a verdict depends on besides the counts."""

    tolerance: Floats | float  # the attribute's, or that of each row's
    min_ratio: float | None
    min_cases: int
    harmful_error: str
    score: ScoreSpec | None
    outcome: OutcomeSpec | None

    @classmethod
    def of(cls, spec: Spec, attribute: str | pl.Series) -> "VerdictRules":
        if isinstance(attribute, str):
            tolerance: Floats | float = spec.tolerance_of(attribute)
        else:
            own = {name: spec.tolerance_of(name) for name in spec.attributes}
            tolerance = attribute.replace_strict(own, default=spec.tolerance, return_dtype=pl.Float64).to_numpy()
        return cls(tolerance, spec.min_ratio, spec.min_cases, spec.harmful_error, spec.score, spec.outcome)

    def at(self, rows: Any) -> "VerdictRules":
        return self._replace(tolerance=np.asarray(self.tolerance)[rows]) if np.ndim(self.tolerance) else self

    def tolerance_of(self, metric: Metric, first: Floats | float, second: Floats | float) -> Floats | float:
        """The largest gap that the policy accepts between these two values of the metric."""
        if metric.tolerance is None:
            return self.tolerance
        return metric.tolerance * np.maximum(np.abs(first), np.abs(second)) if metric.relative else metric.tolerance


def obstacle(metric: Metric, spec: Spec | VerdictRules) -> Reason | None:
    """Return why this log cannot give the metric, however many cases it has; None if it can."""
    if metric.of_score and not spec.score:
        return Reason.NO_SCORE
    if not metric.needs_outcomes:
        return None
    if not spec.outcome:
        return Reason.NO_OUTCOME
    visible = spec.outcome.observed_for
    return None if visible == "all" or metric.needs_outcomes_of == (visible,) else Reason.OUTCOMES_HIDDEN


def verdict_obstacle(metric: Metric, spec: Spec | VerdictRules) -> Reason | None:
    """Return why the metric can have no verdict. The tolerance is a share, so it fits no score but a probability."""
    if metric.of_score and spec.score and not spec.score.is_probability:
        return Reason.SCORE_NOT_PROBABILITY
    return obstacle(metric, spec)


def band_rate(spec: Spec | VerdictRules) -> Metric:
    """What calibration compares. More positives at one score mean that the score, and so the yeses, run too low.

    A probability's outcome rate is net of the band's mean score, which differs by group.
    """
    net_of = "score_sum" if spec.score and spec.score.is_probability else None
    return replace(BAND_RATE, net_of=net_of, higher_is_worse=spec.harmful_error != "fpr")


def visible_outcome_rates(spec: Spec) -> list[Metric]:
    return [
        metric for metric in METRICS.values() if metric.is_rate and metric.needs_outcomes and not obstacle(metric, spec)
    ]


def awaiting_outcomes(metric: Metric, cells: CountArrays) -> Flags:
    return np.asarray((total(cells, LABELLED) == 0) & (cells["pending"] > 0) & metric.needs_outcomes)
