"""Find feedback loops: a selection gap that grows with each retraining, further than the outcomes justify."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
from scipy.special import ndtri

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.monitor import changepoint
from equita.pipeline.core.monitor.candidates import AlertCandidate, Checked, EvidenceItem, Restarts, alert_key
from equita.pipeline.core.monitor.drift import WINDOWS_FOR_SHAPE
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.monitor.loops.early_loops import EarlyTests, ShapedRecords
from equita.pipeline.core.monitor.loops.loop_signs import MIN_VERSIONS, LoopSignTests, SignResult, evidence_at
from equita.pipeline.core.monitor.loops.outcome_baselines import Baselines, OutcomeBaseline, outcome_baselines
from equita.pipeline.core.monitor.loops.score_history import CALIBRATION_MONTHS
from equita.pipeline.core.monitor.series import (
    MIN_CHANGE,
    SELECTION,
    WINDOWS_TO_COVER,
    Series,
    all_series,
    family_sizes,
    groups_tested,
)
from equita.schemas.alerts import Check, Kind, LoopSign, Obstacle, Rival, Shape

_WINDOWS_FOR_A_LOOP = 12  # in a lookback, for the test of a growing loop to count as made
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


def rivals(items: Sequence[EvidenceItem]) -> list[Rival]:
    """Return the other causes that could produce this evidence."""
    signs = {item.evidence for item in items}
    return next((others for sign, others in _RIVALS.items() if sign in signs), [])


def check_loops(history: History, alpha: float) -> Iterator[Checked]:
    """Run each test on a history that `with_scores` has completed. A group is covered if any of them could run."""
    if history.cutoff_sums is None:
        return
    if not history.calibration:
        labelled = (history.cells["scored_positive"] + history.cells["scored_negative"]).any(0)
        mature = (labelled & history.calendar.usable(needs_outcomes=True)).sum()
        too_soon = mature < history.calendar.windows_in(CALIBRATION_MONTHS[0])
        yield Checked(Check.FEEDBACK_LOOP, [], Obstacle.TOO_FEW_WINDOWS if too_soon else Obstacle.SCORE_NOT_PROBABILITY)
        return
    alphas, baselines = alpha / family_sizes(history, [SELECTION]), outcome_baselines(history.cells, history.spec)
    every_series, shaped = all_series(history, SELECTION, Kind.FEEDBACK_LOOP), ShapedRecords(history)
    found, early, lookback = list[AlertCandidate](), set[int](), history.last_lookback()
    for series in every_series:
        tests = shaped.tests(series)
        found += _loops(series, tests, baselines, alphas)
        if series.is_current(lookback) and any(each.run_at_last_look() for each in tests):
            early.add(series.group)
    growing = _growing_loop_groups(history, every_series, baselines)
    tested = (early or growing) if isinstance(growing, Obstacle) else growing | early
    yield Checked(Check.FEEDBACK_LOOP, found, _nothing_varies(history) or tested)


def _loops(series: Series, tests: list[EarlyTests], baselines: Baselines, alphas: Floats) -> Iterator[AlertCandidate]:
    found, calendar = [loop for each in tests for loop in each.loops()], series.history.calendar
    if growing := _growing_loop(series, tests, baselines, alphas):
        found.append(growing)
        # A growing loop is a drift too, whichever test saw it first.
        if not _drift_closed_later(growing, series.history.restarts):
            yield replace(growing, kind=Kind.DRIFT, evidence=())
    reports = baselines.get(LoopSign.OUTRUNS_REPORTS)
    if reports and (preexisting := _preexisting_loop(series, reports, alphas)):
        # It is dated by its newest window, but known only once that has matured: another test may come between.
        too_soon = calendar.names[calendar.mature_at_close <= calendar.names.tolist().index(preexisting.raised_in)]
        if not any(other.raised_in in too_soon.tolist() for other in found):
            yield preexisting
    yield from found


def _drift_closed_later(loop: AlertCandidate, restarts: Restarts) -> bool:
    of_drift, of_loop = (
        restarts.get(alert_key(kind, loop.attribute, loop.group_name, loop.metric), date.min)
        for kind in (Kind.DRIFT, Kind.FEEDBACK_LOOP)
    )
    return of_drift > of_loop


def _growing_loop(
    series: Series, tests: list[EarlyTests], baselines: Baselines, alphas: Floats
) -> AlertCandidate | None:
    newest, mature = series.loop_looks
    # Where decisions shape the records, an input that decays for one group leaves all the signs below. It leaves the
    # other group's scores sound, though, whereas a loop draws both groups' scores to the records.
    fit, is_shaped = np.full(len(newest), np.nan), np.zeros(len(newest), bool)
    for each in tests:
        fit, is_shaped = np.where(each.reveals, each.recent.fit().min(0), fit), is_shaped | each.reveals
    looks = np.flatnonzero(np.isin(newest, series.looks()[0]) & ((fit >= _MIN_FIT) | ~is_shaped))
    if not looks.size or series.history.new_versions.sum() < MIN_VERSIONS:
        return None
    # The outcomes must confirm a loop, so this test can assume steadier noise than a drift alert's.
    seen, cycle = series.gaps.at_looks(newest[looks]), series.history.calendar.cycle
    change = changepoint.find_change(seen, cycle, changepoint.STEADY_NOISE)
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
    outcome = series.history.spec.outcome
    if outcome and outcome.observed_for == "all":  # otherwise the records follow the decisions by construction
        needed[LoopSign.RECORDS_FOLLOW] = signs.records_follow()
    fired = np.flatnonzero(holds & np.all([sign.holds for sign in needed.values()], axis=0))
    if not fired.size:
        return None
    first, last = fired[[0, -1]]
    items = evidence_at(needed | {LoopSign.FITS_RECORDS: SignResult(fit[looks], _MIN_FIT)} | outruns, first)
    loop = series.change(
        Kind.FEEDBACK_LOOP, newest[first], change.start[first], change.size[first], newest[last], items
    )
    return replace(loop, shape=Shape.GRADUAL)


def _preexisting_loop(series: Series, reports: OutcomeBaseline, alphas: Floats) -> AlertCandidate | None:
    """Test for a loop that settled before the log began: it leaves no drift, but scores that disagree with reports."""
    history, pair = series.history, series.pair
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


def _nothing_varies(history: History) -> Obstacle | None:
    """Return why no loop could show: all recent cases got one decision, or one score."""
    lookback = history.last_lookback()
    n, selected, scored, total = (history.cells[name][:, lookback] for name in ("n", "selected", "scored", "score_sum"))
    if n.any() and not 0 < selected.sum() < n.sum():
        return Obstacle.TOO_FEW_CASES
    means = total[scored > 0] / scored[scored > 0]
    return Obstacle.NO_SCORE if means.size > 1 and np.ptp(means) < 1e-9 else None


def _growing_loop_groups(history: History, series: list[Series], baselines: Baselines) -> set[int] | Obstacle:
    calendar, lookback = history.calendar, history.last_lookback()
    if isinstance(groups := groups_tested(series, lookback, _WINDOWS_FOR_A_LOOP), Obstacle):
        return groups
    mature = np.arange(len(calendar)) < calendar.mature_at_close[-1]
    if mature[lookback].sum() < WINDOWS_TO_COVER or not calendar.calibrated(history.calibration)[mature.sum()]:
        return Obstacle.TOO_FEW_WINDOWS
    if history.new_versions[lookback].sum() < MIN_VERSIONS:
        return Obstacle.TOO_FEW_VERSIONS
    known = ((mature & np.isfinite(baseline.variance))[:, lookback] for baseline in baselines.values())
    return {
        group for has in known for group in groups if (has[group] & has[history.reference]).sum() >= WINDOWS_TO_COVER
    }
