"""Find feedback loops before the selection gap has visibly drifted, in a log whose decisions shape its records.

One test compares the live score with a shadow that is never retrained. The other, for a model declared to be trained
on its own log, finds scores that predict the records. Each is repeated as every window closes (a "look").
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.candidates import AlertCandidate
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, MIN_CASES, log_odds, lookback_rows, trailing_sum
from equita.pipeline.core.monitor.history import History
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
from equita.pipeline.core.monitor.series import MIN_CHANGE, Series
from equita.schemas.alerts import Kind, LoopSign
from equita.schemas.spec import YesNo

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


class ShapedRecords:
    """What one attribute's tests share: when each decision is known to reveal outcomes, and the records."""

    def __init__(self, history: History) -> None:
        assert history.spec.outcome and history.spec.score
        self.history, self.outcome, self.score = history, history.spec.outcome, history.spec.score
        self.jump = cutoff_jump.find_jump(history)
        self.revealing = cutoff_jump.revealing_decisions(self.jump, self.outcome)  # by the number of mature windows
        self.records = {decision: Records.of(history.cells, decision) for decision in self.revealing}

    def tests(self, series: Series) -> list["EarlyTests"]:
        """Return the tests for each decision that reveals outcomes at some look."""
        mature = series.loop_looks[1]
        return [EarlyTests(series, self, decision) for decision, when in self.revealing.items() if when[mature].any()]


class EarlyTests:
    """Both tests of one group, taking `decision` as the one that reveals outcomes.

    The rows of its arrays are the group, the reference, and all groups together.
    """

    def __init__(self, series: Series, shaped: ShapedRecords, decision: YesNo) -> None:
        self.series, self.history, self.shaped, self.decision = series, series.history, shaped, decision
        self.newest, self.mature = series.loop_looks
        self.reveals: Flags = shaped.revealing[decision][self.mature]
        self._rows, self._towards_yes = [*series.pair, -1], 1 if decision == "yes" else -1
        self._records = shaped.records[decision].select(self._rows, series.usable)
        self.recent = self._pooled(self._records, FIT_MONTHS[0])
        # Days and weeks are too noisy, and are tested in blocks.
        self._has_shadow = self.history.is_coarse and self.history.shadow_calibration
        self._is_declared = self.history.is_coarse and shaped.score.trained_on_own_log

    def loops(self) -> Iterator[AlertCandidate]:
        """Yield each test's first alert."""
        yield from filter(None, [self._shadow_loop()] if self._has_shadow else [])
        yield from filter(None, map(self._fitted_loop, FIT_MONTHS) if self._is_declared else [])

    def run_at_last_look(self) -> bool:
        """Whether either test had all that it needs, whatever it found."""
        shown = self.reveals[-1] and (self.recent.revealed[1:, -1] >= MIN_CASES).all()
        if not shown or self.series.usable[: self.mature[-1]].sum() < self.history.calendar.windows_in(FIT_MONTHS[0]):
            return False
        available = (
            self._shadow if self._has_shadow else None,
            self._fitted(FIT_MONTHS[0]) if self._is_declared else None,
        )
        return any(
            signs[LoopSign.MODEL_VERSIONS].holds[-1] and all(np.isfinite(sign.value[-1]) for sign in signs.values())
            for signs in filter(None, available)
        )

    def _fitted(self, months: int) -> Signs:
        """Test whether the scores predict the records rather than the revealed outcomes."""
        records = self._pooled(self._records, months)
        by_scores = ~self._records.outcomes_rose(self.mature, self.history.calendar.windows_in(months))
        return self._given(versions=2) | {
            LoopSign.FITS_RECORDS: SignResult(records.fit().min(0) * by_scores, _MIN_FIT),
            LoopSign.APART_FROM_OUTCOMES: SignResult(records.z_above(self._design_effect(months)), MIN_Z_APART),
        }

    @cached_property
    def _shadow(self) -> Signs:
        """Test whether the live score has left the shadow for the records, and so widened the gap."""
        of_shadow = Records.of(self.history.cells, self.decision, SHADOW).select(self._rows, self.series.usable)
        records, moved = self._pooled(of_shadow, _SHADOW_MONTHS), self._moved[:, self.newest]
        distance = np.where(records.above_scores > -MIN_SHORTFALL, np.inf, -records.above_scores)
        shown = np.array([self._pooled(of_shadow, months).revealed_above_scores[-1] for months in _UNEXPLAINED_MONTHS])
        unexplained = 1 - np.fmin.reduce(shown) / np.minimum(moved[-1], -1e-9)
        # The fall at all releases but the one with the largest: a single one may lower all scores by design.
        steps, whole = self._release_steps
        elsewhere = np.minimum(steps, whole).min(1) - steps.sum(1)
        least_elsewhere = np.fmax(_MIN_SHARE_AT_OTHER_RELEASES, _MIN_MOVE / distance[-1])
        apart = records.z_above(self._design_effect(_SHADOW_MONTHS), moved)
        widened = np.sign(self._gap) * self._towards_yes * (moved[0] - moved[1])
        signs = self._given(MIN_VERSIONS) | {
            LoopSign.MOVES_TO_RECORDS: SignResult((-moved / distance).min(0), _MIN_SHARE_MOVED),
            LoopSign.MOVES_AT_SEVERAL_RELEASES: SignResult(elsewhere / distance[-1], least_elsewhere),
            LoopSign.UNEXPLAINED_BY_OUTCOMES: SignResult(unexplained.clip(0, 1), _MIN_SHARE_UNEXPLAINED),
            LoopSign.APART_FROM_OUTCOMES: SignResult(apart, MIN_Z_APART),
            LoopSign.WIDENS_GAP: SignResult(widened, _MIN_WIDENING),
        }
        known = self.history.calendar.calibrated(self.history.shadow_calibration)[self.mature]
        return {name: sign._replace(value=np.where(known, sign.value, np.nan)) for name, sign in signs.items()}

    def _holding(self, signs: Signs) -> Integers:
        """Return the looks at which all the signs hold, and there is a selection gap for the loop to feed."""
        return np.flatnonzero(np.all([self.reveals, self._gap != 0, *(sign.holds for sign in signs.values())], axis=0))

    def _fitted_loop(self, months: int) -> AlertCandidate | None:
        signs = self._fitted(months)
        if not (fired := self._holding(signs)).size:
            return None
        first, newest = fired[0], self.newest[fired[0]]
        oldest = self.mature[first] - self.history.calendar.windows_in(months)
        windows = np.flatnonzero(self.series.gaps.present[: newest + 1])
        return self.series.standing_gap(windows[windows >= oldest], self.newest[fired[-1]], evidence_at(signs, first))

    def _shadow_loop(self) -> AlertCandidate | None:
        for look in (fired := self._holding(self._shadow)):
            newest, steps, gap = self.newest[look], self._release_steps[0][look], self._gap[look]
            if not self.series.gaps.present[max(newest - LOOKBACK_WINDOWS + 1, 0) : newest].any():
                continue
            start, evidence = int(np.argmax(steps <= min(steps.min() / 4, -1e-9))), evidence_at(self._shadow, look)
            found = self.series.change(Kind.FEEDBACK_LOOP, newest, start, gap, self.newest[fired[-1]], evidence)
            assert found.gap_after is not None and found.gap_before is not None
            if np.sign(gap) * (found.gap_after - found.gap_before) > 0:  # the decisions have followed
                return found
        return None

    @cached_property
    def _gap(self) -> Floats:
        """The recent selection gap at each look, in log-odds; 0 if it is small or may be chance."""
        counts = np.array([self.history.cells[name][self.series.pair] for name in ("selected", "n")])
        span = self.history.calendar.windows_in(_GAP_MONTHS)
        value, variance = log_odds(*trailing_sum(counts * self.series.usable, self.newest + 1, span))
        gap = value[0] - value[1]
        return np.where(abs(gap) >= np.maximum(MIN_CHANGE, _MIN_Z_OF_GAP * np.sqrt(variance.sum(0))), gap, 0)

    def _given(self, versions: int) -> Signs:
        """Return what both tests need first: records that the decisions shape, and a model that is retrained."""
        used = 1 + trailing_sum(self.history.new_versions * self.series.usable, self.newest + 1, LOOKBACK_WINDOWS)
        signs = {LoopSign.MODEL_VERSIONS: SignResult(used, versions)}
        if self.shaped.outcome.observed_for == "all":
            signs[LoopSign.JUMP_AT_CUTOFF] = SignResult(self.shaped.jump.z[self.mature], cutoff_jump.MIN_Z)
        return signs

    def _pooled(self, records: Records, months: int) -> Records:
        return records.pooled(self.mature, self.history.calendar.windows_in(months))

    def _design_effect(self, months: int) -> Floats:
        return self.history.design_effect(months)[self.mature]

    @cached_property
    def _moved(self) -> Floats:
        """How far the live score lies above the shadow in each window, in log-odds of the event."""
        above, cases = (with_total(self.history.cells[SHADOW + name])[self._rows] for name in ("live_above", "scored"))
        enough = (cases >= _MIN_CASES_FOR_A_MOVE) & self.series.usable
        return np.where(enough, self._towards_yes * above / np.maximum(cases, MIN_CASES), np.nan)

    @cached_property
    def _release_steps(self) -> tuple[Floats, Floats]:
        """The whole log's moves at releases, [look, window]: each alone, and with that of a release begun midway."""
        _, steps = moves_at_releases(self._moved[-1], np.isfinite(self._moved[-1]), self.history)
        whole = steps + np.r_[0, (steps * self.history.released_midway)[:-1]]
        return lookback_rows(steps, self.newest), lookback_rows(whole, self.newest)
