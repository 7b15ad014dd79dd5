"""The statistics that tell a feedback loop from other drift, each computed as every window closes (a "look")."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor import changepoint
from equita.pipeline.core.monitor.candidates import EvidenceItem
from equita.pipeline.core.monitor.gap_series import GapSeries, log_odds, lookback_rows
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.monitor.loops.outcome_baselines import OutcomeBaseline
from equita.pipeline.core.monitor.series import Series
from equita.schemas.alerts import LoopSign
from equita.schemas.vocabulary import METRICS

MIN_VERSIONS = 3
_GRADUAL_SHARE = 0.95
_SHARE_AT_RETRAINING = 0.75
_MIN_T_RECORDS_FOLLOW = 2.0
_MIN_T_OUTRUNS = 2.5


class SignResult(NamedTuple):
    value: Floats
    threshold: Floats | float

    @property
    def holds(self) -> Flags:
        return self.value >= self.threshold


Signs = dict[LoopSign, SignResult]


def evidence_at(signs: Signs, look: int) -> tuple[EvidenceItem, ...]:
    """Return the signs that could be computed at this look."""
    return tuple(
        EvidenceItem(name, float(sign.value[look]), float(np.broadcast_to(sign.threshold, sign.value.shape)[look]))
        for name, sign in signs.items()
        if np.isfinite(sign.value[look])
    )


def moves_at_releases(values: Floats, present: Flags, history: History) -> tuple[Floats, Floats]:
    """Return how far `values` moved in each window, and the same where a new model version came with the move."""
    windows = np.flatnonzero(present)
    moves, with_release = np.zeros((2, len(values)))
    moves[windows[1:]] = np.diff(values[windows])
    # A version released midway has moved only part of its window, and moves the rest in the next.
    released = (np.diff(history.new_versions.cumsum()[windows]) > 0) | history.released_midway[windows[:-1]]
    with_release[windows[1:]] = moves[windows[1:]] * released
    return moves, with_release


@dataclass(frozen=True)
class LoopSignTests:
    series: Series  # one group's selection gap over time
    newest: Integers  # each look's newest window
    mature: Flags  # [look, window of its lookback]
    change: changepoint.Change  # in the selection gap

    def gradual(self) -> SignResult:
        """Return the share of evidence for a gradual change, in the mean scores, which are steadier than decisions."""
        seen, cycle = self._score_gaps().at_looks(self.newest), self.series.history.calendar.cycle
        step_share = changepoint.find_change(seen, cycle, changepoint.STEADY_NOISE).step_share
        return SignResult(np.where(changepoint.can_test(seen.present), 1 - step_share, np.nan), _GRADUAL_SHARE)

    def versions(self) -> SignResult:
        return SignResult(self._sum_since_change(self.series.history.new_versions), MIN_VERSIONS)

    def moves_at_retraining(self) -> SignResult:
        gaps = self._score_gaps()
        moves, with_release = moves_at_releases(gaps.value, gaps.present, self.series.history)
        share = self._sum_since_change(with_release) / np.maximum(abs(self._sum_since_change(moves)), 1e-9)
        return SignResult(np.clip(np.sign(self.change.size) * share, 0, 1), _SHARE_AT_RETRAINING)

    def records_follow(self) -> SignResult:
        """Return t for the recorded outcomes following the drift. In a loop they do: the model learns from them."""
        cells = self.series.history.cells
        records, variance = log_odds(*fraction(METRICS["base_rate"], cells))
        scores, _ = log_odds(
            cells["score_sum_positive"] + cells["score_sum_negative"],
            cells["scored_positive"] + cells["scored_negative"],
        )
        follow, left_behind = (self._t_along(self._gaps(values, variance)) for values in (records, scores - records))
        return SignResult(follow, np.fmax(left_behind, _MIN_T_RECORDS_FOLLOW))

    def outruns(self, baseline: OutcomeBaseline) -> SignResult:
        """Return t for the scores moving further than the baseline's outcomes.

        Where the records can be compared too, they also must: otherwise the scores are merely overconfident.
        """
        t = np.min([self._t_along(self._gaps(*excess)) for excess in baseline.excesses()], axis=0)
        return SignResult(t, _MIN_T_OUTRUNS)

    def _gaps(self, value: Floats, variance: Floats) -> GapSeries:
        gaps = GapSeries.from_reference(self.series.history.reference, value, variance)
        return gaps[self.series.group].restricted_to(self.series.usable)

    def _score_gaps(self) -> GapSeries:
        return self._gaps(*log_odds(self.series.history.cells["score_sum"], self.series.history.cells["scored"]))

    def _t_along(self, gaps: GapSeries) -> Floats:
        """Return t for a gap following the drift's curve and direction, in mature windows."""
        seen, cycle = gaps.at_looks(self.newest).restricted_to(self.mature), self.series.history.calendar.cycle
        t: Floats = np.sign(self.change.size) * changepoint.follows(seen, self.change.curve, cycle)
        return t

    def _sum_since_change(self, values: Floats) -> Floats:
        total: Floats = (lookback_rows(values, self.newest) * (self.change.curve > 0)).sum(1)
        return total
