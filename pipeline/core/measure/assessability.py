"""Which metrics a log can give and judge, given its score and the outcomes that it shows."""

from typing import NamedTuple

import numpy as np

from equita.pipeline.core.measure.count_arrays import CountArrays, total
from equita.pipeline.core.measure.intervals import Flags
from equita.schemas.spec import OutcomeSpec, ScoreSpec, Spec
from equita.schemas.vocabulary import LABELLED, METRICS, Metric, Reason


class VerdictRules(NamedTuple):
    """All that a verdict depends on besides the counts."""

    tolerance: float
    min_ratio: float | None
    min_cases: int
    harmful_error: str
    score: ScoreSpec | None
    outcome: OutcomeSpec | None
    few_matched: bool = False  # to the registry, which rules out `within`: the other cases may be of any group

    @classmethod
    def of(cls, spec: Spec, attribute: str) -> "VerdictRules":
        tolerance = spec.tolerance_of(attribute)
        return cls(tolerance, spec.min_ratio, spec.min_cases, spec.harmful_error, spec.score, spec.outcome)


def obstacle(metric: Metric, spec: Spec | VerdictRules) -> Reason | None:
    """Return why this log cannot give the metric, however many cases it has; None if it can."""
    if metric.unit == "score" and not spec.score:
        return Reason.NO_SCORE
    if not metric.needs_outcomes:
        return None
    if not spec.outcome:
        return Reason.NO_OUTCOME
    visible = spec.outcome.observed_for
    return None if visible == "all" or metric.needs_outcomes_of == (visible,) else Reason.OUTCOMES_HIDDEN


def verdict_obstacle(metric: Metric, spec: Spec | VerdictRules) -> Reason | None:
    """Return why the metric can have no verdict. The tolerance is a share, so it fits no score but a probability."""
    if metric.unit == "score" and spec.score and not spec.score.is_probability:
        return Reason.SCORE_NOT_PROBABILITY
    return obstacle(metric, spec)


def published_metrics(spec: Spec) -> list[Metric]:
    return [metric for metric in METRICS.values() if spec.score or metric.unit != "score"]


def visible_outcome_rates(spec: Spec) -> list[Metric]:
    return [
        metric for metric in METRICS.values() if metric.is_rate and metric.needs_outcomes and not obstacle(metric, spec)
    ]


def awaiting_outcomes(metric: Metric, cells: CountArrays) -> Flags:
    return np.asarray((total(cells, LABELLED) == 0) & (cells["pending"] > 0) & metric.needs_outcomes)
