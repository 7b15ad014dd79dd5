"""Which of the monitor's checks could run, and what to log to enable the rest: no alert is not an all-clear."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from equita.pipeline.core.monitor import changepoint
from equita.pipeline.core.monitor.candidates import Restarts
from equita.pipeline.core.monitor.drift import SELECTION, all_series, outcome_metrics
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.monitor.level import LevelResult
from equita.pipeline.core.monitor.loops.early_loops import ShapedRecords, runs_at_last_look
from equita.pipeline.core.monitor.loops.loop import missing_from_log
from equita.pipeline.core.monitor.loops.loop_signs import MIN_VERSIONS
from equita.pipeline.core.monitor.loops.outcome_baselines import outcome_baselines
from equita.pipeline.core.monitor.loops.score_history import CALIBRATION_MONTHS
from equita.schemas.alerts import Advice, Check, Kind, Obstacle
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Metric, Reason, Verdict

# The changepoint test runs from the sixth window, but cannot tell a change from a season until about here.
_MIN_WINDOWS = 9
_MIN_WINDOWS_FOR_A_LOOP = 12

_OBSTACLES = {
    Reason.NO_OUTCOME: Obstacle.NO_OUTCOME,
    Reason.NO_SCORE: Obstacle.NO_SCORE,
    Reason.OUTCOMES_HIDDEN: Obstacle.OUTCOMES_HIDDEN,
    Reason.OUTCOMES_PENDING: Obstacle.TOO_FEW_WINDOWS,
}
_REQUIRED = {
    Obstacle.NO_TIME: Advice.TIME,
    Obstacle.NO_SCORE: Advice.SCORE,
    Obstacle.NO_OUTCOME: Advice.OUTCOME,
    Obstacle.NO_MODEL_VERSION: Advice.MODEL_VERSION,
}


class CoverageRow(NamedTuple):
    attribute: str
    check_name: str
    obstacle: Obstacle | None
    groups_tested: int
    groups_untested: int


def coverage(
    attribute: str,
    groups: int,
    levels: Mapping[str, LevelResult | None],
    resolutions: list[History],
    spec: Spec,
    restarts: Restarts,
) -> list[CoverageRow]:
    """Return a `monitor_checks` row for each check. `levels` has each rule's latest test, if there was one."""

    def level(rule: str) -> Callable[[], int | Obstacle]:
        return lambda: _level_groups(levels.get(rule))

    def drift(metrics: list[Metric]) -> Callable[[], int | Obstacle]:
        return lambda: _tested([_drift_groups(own, metrics, Kind.DRIFT, restarts, _MIN_WINDOWS) for own in resolutions])

    def loops() -> int | Obstacle:
        return _tested([_loop_groups(resolution, spec, restarts) for resolution in resolutions])

    no_time = [] if spec.dated else [Obstacle.NO_TIME]
    no_outcome = [] if spec.outcome else [Obstacle.NO_OUTCOME]
    checks: dict[str, tuple[list[Obstacle], Callable[[], int | Obstacle]]] = {}
    if spec.has_decision:
        checks = {
            Check.LEVEL: ([], level(spec.criterion)),
            Check.SELECTION_DRIFT: (no_time, drift([SELECTION])),
            Check.OUTCOME_DRIFT: (no_time + no_outcome, drift(outcome_metrics(spec))),
            Check.FEEDBACK_LOOP: (missing_from_log(spec), loops),
        }
    for metric in spec.watched:
        checks |= {f"{metric.name}_level": ([], level(metric.name)), f"{metric.name}_drift": (no_time, drift([metric]))}
    rows = []
    for check, (obstacles, groups_tested) in checks.items():
        if obstacles or groups < 2:
            result: int | Obstacle = [*obstacles, Obstacle.ONE_GROUP if groups else Obstacle.TOO_FEW_CASES][0]
        else:
            result = groups_tested()
        obstacle, tested = (result, 0) if isinstance(result, Obstacle) else (None, result)
        rows.append(CoverageRow(attribute, check, obstacle, tested, groups - tested))
    return rows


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
    required = {_REQUIRED[obstacle]: True for obstacle in missing_from_log(spec)}
    return required | {advice: False for advice, lacking in helpful.items() if lacking}


def _level_groups(latest: LevelResult | None) -> int | Obstacle:
    if latest is None:
        return Obstacle.TOO_FEW_WINDOWS
    level = latest.judgement
    if level.verdict == Verdict.NOT_ASSESSABLE:
        return _OBSTACLES.get(level.reason or Reason.NO_CASES, Obstacle.TOO_FEW_CASES)
    return latest.groups - (level.groups_unassessed or 0)


def _tested(found: list[set[int] | Obstacle]) -> int | Obstacle:
    """Count the groups that a check covers at any resolution, the reference included, or say why there are none."""
    covered = {group for groups in found if isinstance(groups, set) for group in groups}
    if covered:
        return len(covered) + 1
    return next((obstacle for obstacle in found if isinstance(obstacle, Obstacle)), Obstacle.TOO_FEW_CASES)


def _latest_lookback(history: History, needs_outcomes: bool) -> slice:
    filled = np.flatnonzero(history.cells["n"].any(0) & history.calendar.usable(needs_outcomes))
    end = filled[-1] + 1 if filled.size else 0
    return slice(max(end - LOOKBACK_WINDOWS, 0), end)


def _drift_groups(
    history: History, metrics: list[Metric], kind: Kind, restarts: Restarts, min_windows: int
) -> set[int] | Obstacle:
    latest = _latest_lookback(history, metrics[0].needs_outcomes)
    monitored = all_series(history, metrics, kind, restarts)
    long_enough = [series for series in monitored if series.usable[latest].sum() >= min_windows]
    if not long_enough:
        return Obstacle.TOO_FEW_WINDOWS
    present = [(series.group, series.gaps.present[latest]) for series in long_enough]
    # A group that is missing from the newest windows is no longer being tested.
    return {
        group for group, has in present if has.sum() >= min_windows and has[-3:].any() and changepoint.can_test(has)
    }


def _loop_groups(history: History, spec: Spec, restarts: Restarts) -> set[int] | Obstacle:
    """Return the groups that any of the tests of loops covers, or why the test of a growing loop covers none."""
    assert spec.outcome and spec.score
    if not history.calibration:
        labelled = (history.cells["scored_positive"] + history.cells["scored_negative"]).any(0)
        mature = (labelled & history.calendar.usable(needs_outcomes=True)).sum()
        too_soon = mature < history.calendar.windows_in(CALIBRATION_MONTHS[0])
        return Obstacle.TOO_FEW_WINDOWS if too_soon else Obstacle.SCORE_NOT_PROBABILITY
    if obstacle := _nothing_varies(history):
        return obstacle
    growing, early = _growing_loop_groups(history, spec, restarts), set()
    if history.is_coarse and (history.shadow_calibration or spec.score.trained_on_own_log):
        shaped, latest = ShapedRecords(history, spec.outcome), _latest_lookback(history, needs_outcomes=False)
        early = {
            series.group
            for series in all_series(history, [SELECTION], Kind.FEEDBACK_LOOP, restarts)
            if series.gaps.present[latest][-3:].any() and runs_at_last_look(series, shaped, spec.score)
        }
    return (early or growing) if isinstance(growing, Obstacle) else growing | early


def _nothing_varies(history: History) -> Obstacle | None:
    """Return why no loop could show: all recent cases got one decision, or one score."""
    cells = {name: values[:, _latest_lookback(history, needs_outcomes=False)] for name, values in history.cells.items()}
    if cells["n"].any() and not 0 < cells["selected"].sum() < cells["n"].sum():
        return Obstacle.TOO_FEW_CASES
    scored = cells["scored"] > 0
    means = cells["score_sum"][scored] / cells["scored"][scored]
    return Obstacle.NO_SCORE if means.size > 1 and np.ptp(means) < 1e-9 else None


def _growing_loop_groups(history: History, spec: Spec, restarts: Restarts) -> set[int] | Obstacle:
    assert spec.outcome
    groups = _drift_groups(history, [SELECTION], Kind.FEEDBACK_LOOP, restarts, _MIN_WINDOWS_FOR_A_LOOP)
    if isinstance(groups, Obstacle):
        return groups
    latest = _latest_lookback(history, needs_outcomes=False)
    mature = np.arange(len(history.calendar)) < history.calendar.mature_at_close[-1]
    if mature[latest].sum() < _MIN_WINDOWS or not history.calendar.calibrated(history.calibration)[mature.sum()]:
        return Obstacle.TOO_FEW_WINDOWS
    if history.new_versions[latest].sum() < MIN_VERSIONS:
        return Obstacle.TOO_FEW_VERSIONS
    return {
        group
        for baseline in outcome_baselines(history.cells, spec, spec.outcome).values()
        for group in groups
        if (mature & np.isfinite(baseline.variance[[group, history.reference]]).all(0))[latest].sum() >= _MIN_WINDOWS
    }
