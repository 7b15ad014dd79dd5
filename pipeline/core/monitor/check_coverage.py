"""Which of the monitor's checks could run, and what to log to enable the rest: no alert is not an all-clear."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from equita.pipeline.core.monitor.candidates import Checked
from equita.schemas.alerts import Advice, Check, Obstacle
from equita.schemas.spec import Spec


class CoverageRow(NamedTuple):
    attribute: str
    check_name: str
    obstacle: Obstacle | None
    groups_tested: int
    groups_untested: int


def coverage(attribute: str, groups: int, checked: Sequence[Checked], spec: Spec) -> Iterator[CoverageRow]:
    """Yield a `monitor_checks` row for each check that the settings call for, whether or not it was made."""
    needs: dict[str, Sequence[Obstacle]] = {}
    if spec.has_decision:
        needs = {
            Check.LEVEL: [],
            Check.SELECTION_DRIFT: [Obstacle.NO_TIME],
            Check.OUTCOME_DRIFT: [Obstacle.NO_TIME, Obstacle.NO_OUTCOME],
            Check.FEEDBACK_LOOP: list(_missing_from_log(spec)),
        }
    for metric in spec.watched:
        needs |= {f"{metric.name}_level": [], f"{metric.name}_drift": [Obstacle.NO_TIME]}
    too_few = [] if groups > 1 else [Obstacle.ONE_GROUP if groups else Obstacle.TOO_FEW_CASES]
    for check, needed in needs.items():
        blocked = [obstacle for obstacle in _missing_from_log(spec) if obstacle in needed] + too_few
        result = _tested(blocked or [each.tested for each in checked if each.check == check])
        obstacle, tested = (result, 0) if isinstance(result, Obstacle) else (None, result)
        yield CoverageRow(attribute, check, obstacle, tested, groups - tested)


def _tested(found: Sequence[set[int] | int | Obstacle]) -> int | Obstacle:
    """Count the groups that a check covers at any resolution, the reference included, or say why there are none."""
    if covered := {group for groups in found if isinstance(groups, set) for group in groups}:
        return len(covered) + 1
    return next((result for result in found if not isinstance(result, set)), Obstacle.TOO_FEW_CASES)


def _missing_from_log(spec: Spec) -> dict[Obstacle, Advice]:
    """Return what the test for feedback loops needs and the settings do not name."""
    needs = (
        (spec.dated, Obstacle.NO_TIME, Advice.TIME),
        (spec.score, Obstacle.NO_SCORE, Advice.SCORE),
        (spec.outcome, Obstacle.NO_OUTCOME, Advice.OUTCOME),
        (spec.versioned, Obstacle.NO_MODEL_VERSION, Advice.MODEL_VERSION),
    )
    return {obstacle: advice for given, obstacle, advice in needs if not given}


def logging_advice(spec: Spec) -> dict[Advice, bool]:
    """Return what to start logging, each with whether the test for feedback loops requires it."""
    outcome, score = spec.outcome, spec.score
    helpful = {
        Advice.PROBABILITY: score and not score.is_probability,
        Advice.OUTCOME_TIME: outcome and not outcome.dated,
        Advice.LOTTERY: outcome and outcome.observed_for == "yes" and not spec.lottery_among,
        Advice.REPORTS: outcome and not outcome.reported,
        Advice.SHADOW: outcome and score and not score.has_shadow,
    }
    required = dict.fromkeys(_missing_from_log(spec).values(), True)
    return required | {advice: False for advice, lacking in helpful.items() if lacking}
