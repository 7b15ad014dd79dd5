"""Find feedback loops: a selection gap that grows with each retraining, further than the outcomes justify."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
from scipy.special import ndtri

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.monitor import changepoint
from equita.pipeline.core.monitor.candidates import AlertCandidate, EvidenceItem, Restarts, alert_key
from equita.pipeline.core.monitor.drift import (
    MIN_CHANGE,
    SELECTION,
    WINDOWS_FOR_SHAPE,
    MonitoredSeries,
    all_series,
    family_sizes,
)
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.monitor.loops.early_loops import ShapedRecords, find_early_loops
from equita.pipeline.core.monitor.loops.loop_signs import MIN_VERSIONS, LoopSignTests, SignResult, evidence_at
from equita.pipeline.core.monitor.loops.outcome_baselines import OutcomeBaseline, outcome_baselines
from equita.schemas.alerts import Kind, LoopSign, Obstacle, Rival, Shape
from equita.schemas.spec import Spec

_FIRST_WINDOWS = 12  # in which scores are compared with independent reports, once
_MIN_Z_APART = 3.0
_MIN_FIT = 0.5  # of scores to the records, to confirm a growing loop
_RIVALS = {  # by the first of these signs that an alert has, which tells the test that raised it
    LoopSign.APART_FROM_REPORTS: [Rival.MISCALIBRATION, Rival.UNEQUAL_REPORTING],
    LoopSign.MOVES_TO_RECORDS: [Rival.MODEL_CHANGES, Rival.APPLICANTS_CHANGED],
    LoopSign.APART_FROM_OUTCOMES: [Rival.SCORES_RUN_LOW],
    LoopSign.MODEL_VERSIONS: [
        Rival.DECAYING_INPUT,
        Rival.MODEL_CHANGES,
        Rival.APPLICANTS_CHANGED,
        Rival.RECORDING_CHANGED,
    ],
}


def missing_from_log(spec: Spec) -> list[Obstacle]:
    """Return what the test needs and the settings do not name."""
    lacks = {
        Obstacle.NO_TIME: not spec.dated,
        Obstacle.NO_SCORE: not spec.score,
        Obstacle.NO_OUTCOME: not spec.outcome,
        Obstacle.NO_MODEL_VERSION: not spec.versioned,
    }
    return [obstacle for obstacle, lacking in lacks.items() if lacking]


def rivals(items: Sequence[EvidenceItem]) -> list[Rival]:
    """Return the other causes that could produce this evidence."""
    signs = {item.evidence for item in items}
    return next((others for sign, others in _RIVALS.items() if sign in signs), [])


def find_loops(history: History, spec: Spec, restarts: Restarts, alpha: float) -> Iterator[AlertCandidate]:
    """Yield what each test finds in a history that `with_scores` has completed."""
    if not (history.calibration and spec.score and spec.outcome and history.new_versions.any()):
        return
    alphas = alpha / family_sizes(history, [SELECTION])
    baselines = outcome_baselines(history.cells, spec, spec.outcome)
    reports, shaped = baselines.get(LoopSign.OUTRUNS_REPORTS), ShapedRecords(history, spec.outcome)
    for series in all_series(history, [SELECTION], Kind.FEEDBACK_LOOP, restarts):
        found = list(find_early_loops(series, shaped, spec.score))
        if growing := _growing_loop(series, baselines, shaped, alphas):
            found.append(growing)
            if not _drift_closed_later(growing, restarts):  # a growing loop is a drift too, whichever test saw it first
                yield replace(growing, kind=Kind.DRIFT, evidence=())
        if reports and (preexisting := _preexisting_loop(series, reports, alphas)):
            # It is dated by its newest window, but known only once that has matured: another test may come between.
            names = history.calendar.names
            too_soon = names[history.calendar.mature_at_close <= names.tolist().index(preexisting.raised_in)].tolist()
            if not any(other.raised_in in too_soon for other in found):
                yield preexisting
        yield from found


def _drift_closed_later(loop: AlertCandidate, restarts: Restarts) -> bool:
    of_drift, of_loop = (
        restarts.get(alert_key(kind, loop.attribute, loop.group_name, loop.metric), date.min)
        for kind in (Kind.DRIFT, Kind.FEEDBACK_LOOP)
    )
    return of_drift > of_loop


def _growing_loop(
    series: MonitoredSeries, baselines: dict[LoopSign, OutcomeBaseline], shaped: ShapedRecords, alphas: Floats
) -> AlertCandidate | None:
    newest, mature = series.loop_looks()
    # Where decisions shape the records, an input that decays for one group leaves all the signs below. It leaves the
    # other group's scores sound, though, whereas a loop draws both groups' scores to the records.
    fit, where_shaped = shaped.fit(series, mature)
    looks = np.flatnonzero(np.isin(newest, series.looks()[0]) & ((fit >= _MIN_FIT) | ~where_shaped))
    if not looks.size or series.history.new_versions.sum() < MIN_VERSIONS:
        return None
    # The outcomes must confirm a loop, so this test can assume steadier noise than a drift alert's.
    change = changepoint.find_change(
        series.gaps.at_looks(newest[looks]), series.history.calendar.cycle, changepoint.STEADY_NOISE
    )
    moved = (change.log_evidence >= -np.log(alphas[newest[looks]])) & (abs(change.size) >= MIN_CHANGE)
    moved &= LOOKBACK_WINDOWS - change.start >= WINDOWS_FOR_SHAPE
    if not moved.any():
        return None
    looks, change = looks[moved], change.select_looks(moved)
    newest = newest[looks]
    was_mature = newest[:, None] - LOOKBACK_WINDOWS + 1 + np.arange(LOOKBACK_WINDOWS) < mature[looks, None]
    signs = LoopSignTests(series, newest, was_mature, change)
    outruns = {name: signs.outruns(baseline) for name, baseline in baselines.items()}
    holds = np.any([sign.holds for sign in outruns.values()], axis=0)
    if not holds.any():
        return None
    needed = {
        LoopSign.GRADUAL_DRIFT: signs.gradual(),
        LoopSign.MODEL_VERSIONS: signs.versions(),
        LoopSign.MOVES_AT_RETRAINING: signs.moves_at_retraining(),
    }
    if shaped.outcome.observed_for == "all":  # otherwise the records follow the decisions by construction
        needed[LoopSign.RECORDS_FOLLOW] = signs.records_follow()
    fired = np.flatnonzero(holds & np.all([sign.holds for sign in needed.values()], axis=0))
    if not fired.size:
        return None
    first, last = fired[[0, -1]]
    items = evidence_at(needed | {LoopSign.FITS_RECORDS: SignResult(fit[looks], _MIN_FIT)} | outruns, first)
    candidate = series.candidate(
        Kind.FEEDBACK_LOOP, newest[first], change.start[first], change.size[first], newest[last], items
    )
    return replace(candidate, shape=Shape.GRADUAL)


def _preexisting_loop(series: MonitoredSeries, reports: OutcomeBaseline, alphas: Floats) -> AlertCandidate | None:
    """Test for a loop that settled before the log began: it leaves no drift, but scores that disagree with reports."""
    history, pair = series.history, [series.group, series.history.reference]
    usable = series.gaps.present & history.calendar.usable(needs_outcomes=True)
    windows = np.flatnonzero(usable & np.isfinite(reports.variance[pair]).all(0))[:_FIRST_WINDOWS]
    if len(windows) < _FIRST_WINDOWS or not history.calendar.calibrated(history.calibration)[windows[-1] + 1]:
        return None
    observed, *expected = (part[pair][:, windows].sum(1) + 0.5 for part in (reports.observed, *reports.expected))
    _, gap = series.pooled(windows)
    # A loop exaggerates a gap. Scores that understate one are something else.
    apart = min(np.sign(gap) * reports.sign * np.log(each / observed) @ [1, -1] for each in expected)
    versions = 1 + history.new_versions[windows[0] + 1 : windows[-1] + 1].sum()
    z = apart / np.sqrt((1 / observed).sum())
    items = (
        EvidenceItem(LoopSign.MODEL_VERSIONS, float(versions), MIN_VERSIONS),
        EvidenceItem(LoopSign.APART_FROM_REPORTS, float(z), max(_MIN_Z_APART, -float(ndtri(alphas[windows[-1]] / 4)))),
    )
    if apart < MIN_CHANGE or not all(item.holds for item in items):
        return None
    return series.standing_gap(windows, windows[-1], items)
