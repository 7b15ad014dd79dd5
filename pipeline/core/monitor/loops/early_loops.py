"""Find feedback loops before the selection gap has visibly drifted, in a log whose decisions shape its records.

One test compares the live score with a shadow that is never retrained. The other, for a model declared to be trained
on its own log, finds scores that predict the records. Each is repeated as every window closes (a "look").
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.candidates import AlertCandidate
from equita.pipeline.core.monitor.drift import MIN_CHANGE, MonitoredSeries
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, MIN_CASES, log_odds, lookback_rows
from equita.pipeline.core.monitor.history import History, trailing_sum
from equita.pipeline.core.monitor.loops import cutoff_jump
from equita.pipeline.core.monitor.loops.loop_signs import (
    MIN_VERSIONS,
    SignResult,
    Signs,
    evidence_at,
    moves_at_releases,
)
from equita.pipeline.core.monitor.loops.records import MIN_SHORTFALL, Records, with_total
from equita.pipeline.core.monitor.loops.score_history import SHADOW
from equita.schemas.alerts import Kind, LoopSign
from equita.schemas.spec import OutcomeSpec, ScoreSpec, YesNo

_MIN_FIT = 0.7
MIN_Z_APART = 4.0
FIT_MONTHS = (3, 12)  # a small or seasonal log needs the longer span
_SHADOW_MONTHS = 6
_UNEXPLAINED_MONTHS = (1, 6, 12)  # the newest outcomes show a downturn, and the oldest one that has just ended
_MIN_SHARE_MOVED = 0.25
_MIN_SHARE_UNEXPLAINED = 0.5
_MIN_SHARE_AT_OTHER_RELEASES = 0.125
_MIN_MOVE = 0.1  # in log-odds
_MIN_WIDENING = 0.05
_MIN_CASES_FOR_A_MOVE = 30  # of a group, in the newest window
_GAP_MONTHS = 6
_MIN_Z_OF_GAP = 3.0
_PAIR = slice(0, 2)  # of the rows: the group, the reference, and all groups together


class ShapedRecords:
    """What one attribute's tests share: when each decision is known to reveal outcomes, and the records."""

    def __init__(self, history: History, outcome: OutcomeSpec) -> None:
        self.history, self.outcome = history, outcome
        self.jump = cutoff_jump.find_jump(history)
        self.revealing = cutoff_jump.revealing_decisions(self.jump, outcome)  # by the number of mature windows
        self.records = {decision: Records.of(history.cells, decision) for decision in self.revealing}

    def fit(self, series: MonitoredSeries, mature: Integers) -> tuple[Floats, Flags]:
        """Return how well the pair's scores fit the records at each look, and where the decisions shape the records."""
        fit, shaped = np.full(len(mature), np.nan), np.zeros(len(mature), np.bool_)
        for decision, reveals in self.revealing.items():
            if reveals[mature].any():
                own = _of_series(self.records[decision], series)
                pooled = own.pooled(mature, self.history.calendar.windows_in(FIT_MONTHS[0]))
                fit, shaped = np.where(reveals[mature], pooled.fit().min(0), fit), shaped | reveals[mature]
        return fit, shaped


@dataclass(frozen=True)
class EarlyTests:
    """Both tests of one group, taking `decision` as the one that reveals outcomes."""

    series: MonitoredSeries
    shaped: ShapedRecords
    decision: YesNo
    newest: Integers  # each look's newest window
    mature: Integers  # and how many windows were mature at the time

    def fitted(self, months: int = FIT_MONTHS[0]) -> Signs:
        """Test whether the scores predict the records rather than the revealed outcomes."""
        by_window = _of_series(self.shaped.records[self.decision], self.series)
        records = self._pooled(by_window, months)
        by_scores = ~by_window.outcomes_rose(self.mature, self.series.history.calendar.windows_in(months))
        return self._given(versions=2) | {
            LoopSign.FITS_RECORDS: SignResult(records.fit().min(0) * by_scores, _MIN_FIT),
            LoopSign.APART_FROM_OUTCOMES: SignResult(records.z_above(_PAIR, self._design_effect(months)), MIN_Z_APART),
        }

    def shadow(self) -> Signs:
        """Test whether the live score has left the shadow for the records, and so widened the gap."""
        history = self.series.history
        of_shadow = _of_series(Records.of(history.cells, self.decision, SHADOW), self.series)
        records, moved = self._pooled(of_shadow, _SHADOW_MONTHS), self._moved[:, self.newest]
        distance = np.where(records.above_scores > -MIN_SHORTFALL, np.inf, -records.above_scores)
        shown = np.array([self._pooled(of_shadow, months).revealed_above_scores[-1] for months in _UNEXPLAINED_MONTHS])
        unexplained = 1 - np.fmin.reduce(shown) / np.minimum(moved[-1], -1e-9)
        least_elsewhere = np.fmax(_MIN_SHARE_AT_OTHER_RELEASES, _MIN_MOVE / distance[-1])
        apart = records.z_above(_PAIR, self._design_effect(_SHADOW_MONTHS), moved)
        widened = np.sign(self.gap) * self._towards_yes * (moved[0] - moved[1])
        signs = self._given(MIN_VERSIONS) | {
            LoopSign.MOVES_TO_RECORDS: SignResult((-moved / distance).min(0), _MIN_SHARE_MOVED),
            LoopSign.MOVES_AT_SEVERAL_RELEASES: SignResult(self._at_other_releases() / distance[-1], least_elsewhere),
            LoopSign.UNEXPLAINED_BY_OUTCOMES: SignResult(unexplained.clip(0, 1), _MIN_SHARE_UNEXPLAINED),
            LoopSign.APART_FROM_OUTCOMES: SignResult(apart, MIN_Z_APART),
            LoopSign.WIDENS_GAP: SignResult(widened, _MIN_WIDENING),
        }
        known = history.calendar.calibrated(history.shadow_calibration)[self.mature]
        return {name: sign._replace(value=np.where(known, sign.value, np.nan)) for name, sign in signs.items()}

    def holding(self, signs: Signs) -> Integers:
        """Return the looks at which all the signs hold, and there is a selection gap for the loop to feed."""
        holds = np.all([sign.holds for sign in signs.values()], axis=0)
        return np.flatnonzero(holds & self.shaped.revealing[self.decision][self.mature] & (self.gap != 0))

    def fitted_loop(self, months: int) -> AlertCandidate | None:
        signs = self.fitted(months)
        if not (fired := self.holding(signs)).size:
            return None
        first, newest = fired[0], self.newest[fired[0]]
        oldest = self.mature[first] - self.series.history.calendar.windows_in(months)
        windows = np.flatnonzero(self.series.gaps.present[: newest + 1])
        return self.series.standing_gap(windows[windows >= oldest], self.newest[fired[-1]], evidence_at(signs, first))

    def shadow_loop(self) -> AlertCandidate | None:
        signs = self.shadow()
        fired = self.holding(signs)
        for look in fired:
            newest, (steps, _) = self.newest[look], self._release_steps
            start = int(np.argmax(steps[look] <= min(steps[look].min() / 4, -1e-9)))
            if not self.series.gaps.present[max(newest - LOOKBACK_WINDOWS + 1, 0) : newest].any():
                continue
            found = self.series.candidate(
                Kind.FEEDBACK_LOOP, newest, start, self.gap[look], self.newest[fired[-1]], evidence_at(signs, look)
            )
            assert found.gap_after is not None and found.gap_before is not None
            if np.sign(self.gap[look]) * (found.gap_after - found.gap_before) > 0:  # the decisions have followed
                return found
        return None

    @cached_property
    def gap(self) -> Floats:
        """The recent selection gap at each look, in log-odds; 0 if it is small or may be chance."""
        history, pair = self.series.history, [self.series.group, self.series.history.reference]
        counts = np.array([history.cells[name][pair] for name in ("selected", "n")]) * self.series.usable
        value, variance = log_odds(*trailing_sum(counts, self.newest + 1, history.calendar.windows_in(_GAP_MONTHS)))
        gap = value[0] - value[1]
        return np.where(abs(gap) >= np.maximum(MIN_CHANGE, _MIN_Z_OF_GAP * np.sqrt(variance.sum(0))), gap, 0)

    def _given(self, versions: int) -> Signs:
        """Return what both tests need first: records that the decisions shape, and a model that is retrained."""
        releases = self.series.history.new_versions * self.series.usable
        used = 1 + trailing_sum(releases, self.newest + 1, LOOKBACK_WINDOWS)
        signs = {LoopSign.MODEL_VERSIONS: SignResult(used, versions)}
        if self.shaped.outcome.observed_for == "all":
            signs[LoopSign.JUMP_AT_CUTOFF] = SignResult(self.shaped.jump.z[self.mature], cutoff_jump.MIN_Z)
        return signs

    def _pooled(self, records: Records, months: int) -> Records:
        return records.pooled(self.mature, self.series.history.calendar.windows_in(months))

    def _design_effect(self, months: int) -> Floats:
        return self.series.history.design_effect(months)[self.mature]

    @property
    def _towards_yes(self) -> int:
        return 1 if self.decision == "yes" else -1

    @cached_property
    def _moved(self) -> Floats:
        """How far the live score lies above the shadow in each window, in log-odds of the event."""
        above, cases = (
            with_total(self.series.history.cells[SHADOW + name])[_rows(self.series)]
            for name in ("live_above", "scored")
        )
        enough = (cases >= _MIN_CASES_FOR_A_MOVE) & self.series.usable
        return np.where(enough, self._towards_yes * above / np.maximum(cases, MIN_CASES), np.nan)

    @cached_property
    def _release_steps(self) -> tuple[Floats, Floats]:
        """The whole log's moves at releases, [look, window]: each alone, and with that of a release begun midway."""
        history = self.series.history
        _, steps = moves_at_releases(self._moved[-1], np.isfinite(self._moved[-1]), history)
        whole = steps + np.r_[0, (steps * history.released_midway)[:-1]]
        return lookback_rows(steps, self.newest), lookback_rows(whole, self.newest)

    def _at_other_releases(self) -> Floats:
        """Return the fall at all releases but the one with the largest: a single one may lower all scores by design."""
        steps, whole = self._release_steps
        fall: Floats = np.minimum(steps, whole).min(1) - steps.sum(1)
        return fall


def early_tests(series: MonitoredSeries, shaped: ShapedRecords) -> Iterator[EarlyTests]:
    """Yield the tests for each decision that reveals outcomes at some look."""
    newest, mature = series.loop_looks()
    for decision, reveals in shaped.revealing.items():
        if newest.size and reveals[mature].any():
            yield EarlyTests(series, shaped, decision, newest, mature)


def find_early_loops(series: MonitoredSeries, shaped: ShapedRecords, score: ScoreSpec) -> Iterator[AlertCandidate]:
    """Yield each test's first alert. Days and weeks are too noisy, and are tested in blocks."""
    if not (series.history.is_coarse and (score.has_shadow or score.trained_on_own_log)):
        return
    for tests in early_tests(series, shaped):
        if series.history.shadow_calibration and (found := tests.shadow_loop()):
            yield found
        if score.trained_on_own_log:
            yield from filter(None, map(tests.fitted_loop, FIT_MONTHS))


def runs_at_last_look(series: MonitoredSeries, shaped: ShapedRecords, score: ScoreSpec) -> bool:
    """Whether either test had all that it needs, whatever it found."""
    span = series.history.calendar.windows_in(FIT_MONTHS[0])
    for tests in early_tests(series, shaped):
        mature = tests.mature[-1:]
        revealed = _of_series(shaped.records[tests.decision], series).pooled(mature, span).revealed
        shown = shaped.revealing[tests.decision][mature[0]] and (revealed[[1, -1]] >= MIN_CASES).all()
        if not shown or series.usable[: mature[0]].sum() < span:
            continue
        available = {tests.shadow: series.history.shadow_calibration, tests.fitted: score.trained_on_own_log}
        for signs in (test() for test, given in available.items() if given):
            if signs[LoopSign.MODEL_VERSIONS].holds[-1] and all(np.isfinite(sign.value[-1]) for sign in signs.values()):
                return True
    return False


def _rows(series: MonitoredSeries) -> list[int]:
    return [series.group, series.history.reference, -1]


def _of_series(records: Records, series: MonitoredSeries) -> Records:
    return records.select(_rows(series), series.usable.astype(np.float64))
