"""Find drift: a group's gap from the reference that has moved. It is tested as each window closes (a "look")."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from equita.pipeline.core.measure.assessability import visible_outcome_rates
from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor import changepoint
from equita.pipeline.core.monitor.candidates import AlertCandidate, EvidenceItem, Restarts, alert_key, direction_of
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, MIN_CASES, GapSeries, log_odds, lookback_rows
from equita.pipeline.core.monitor.history import History, WithinSums
from equita.pipeline.core.monitor.mean_gaps import mean_gaps
from equita.pipeline.core.monitor.step_test import find_step
from equita.schemas.alerts import Kind, Shape
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import METRICS, Metric

SELECTION = METRICS["selection_rate"]
_OUTCOME_RATES = ("base_rate", "tpr", "fpr", "ppv", "npv")  # exchanging yes and no gives the same five
MIN_CHANGE = 0.2  # in log-odds: five points at a rate of 50%. A mean's series is scaled so that it is the tolerance
_MIN_SPLIT_Z = 3.0  # a change must stand this many standard errors clear of sampling noise
_SURE_OF_SHAPE = 0.9
_LOG_EVIDENCE_FOR_SHAPE = 2.0
WINDOWS_FOR_SHAPE = 4  # since the change began
_NEWEST_WINDOWS = 3  # pooled for the figures after a change


@dataclass(frozen=True)
class MonitoredSeries:
    """A series: one group's gap in one metric, window by window."""

    history: History
    group: int
    metric: Metric
    gaps: GapSeries
    usable: Flags  # the windows that count: mature if need be, and since the series last restarted

    def looks(self) -> tuple[Integers, GapSeries]:
        """Return the newest window of each look that is worth testing, and the gaps in its lookback."""
        newest = np.flatnonzero(self.gaps.present)
        lookbacks = self.gaps.at_looks(newest)
        testable = changepoint.can_test(lookbacks.present) & (lookbacks.max_split_z() >= _MIN_SPLIT_Z)
        return newest[testable], lookbacks.select_looks(testable)

    def loop_looks(self) -> tuple[Integers, Integers]:
        """Return each look's newest window, and how many windows were mature at the time.

        Here a window that closes empty makes a look too: outcomes go on maturing after decisions stop.
        """
        calendar, windows = self.history.calendar, np.arange(len(self.usable))
        newest = np.maximum.accumulate(np.where(self.gaps.present, windows, -1))
        mature = np.minimum(calendar.mature_at_close, newest + 1)
        is_new = (np.diff(newest, prepend=-1) > 0) | (np.diff(mature, prepend=0) > 0)
        kept = is_new & calendar.calibrated(self.history.calibration)[mature]
        return newest[kept], mature[kept]

    def candidate(
        self, kind: Kind, newest: int, start: int, size: float, last_seen: int, evidence: tuple[EvidenceItem, ...] = ()
    ) -> AlertCandidate:
        """Build the alert for a change at position `start` of the lookback that ends at the window `newest`."""
        oldest, calendar = newest - LOOKBACK_WINDOWS + 1, self.history.calendar
        present = np.flatnonzero(self.gaps.present[: newest + 1])
        present = present[present >= oldest]
        cut = min(max(1, int(np.searchsorted(present, oldest + start))), len(present) - 1)
        (before, gap_before), (after, gap_after) = map(self.pooled, (present[:cut], present[cut:][-_NEWEST_WINDOWS:]))
        return AlertCandidate(
            kind,
            raised_in=calendar.name(newest),
            last_seen_in=calendar.name(last_seen),
            attribute=self.history.attribute,
            group_name=self.history.groups[self.group],
            reference=self.history.groups[self.history.reference],
            metric=self.metric.name,
            direction=direction_of(size),
            started_in=calendar.start(present[cut]),
            value_before=before,
            value_after=after,
            gap_before=gap_before,
            gap_after=gap_after,
            evidence=evidence,
        )

    def standing_gap(self, windows: Integers, last_seen: int, evidence: tuple[EvidenceItem, ...]) -> AlertCandidate:
        """Build the alert for a loop that shows in these windows with no change: it has no figures from before."""
        calendar, (rate, gap) = self.history.calendar, self.pooled(windows)
        return AlertCandidate(
            Kind.FEEDBACK_LOOP,
            raised_in=calendar.name(windows[-1]),
            last_seen_in=calendar.name(last_seen),
            attribute=self.history.attribute,
            group_name=self.history.groups[self.group],
            reference=self.history.groups[self.history.reference],
            metric=self.metric.name,
            direction=direction_of(gap),
            started_in=calendar.start(windows[0]),
            value_after=rate,
            gap_after=gap,
            evidence=evidence,
        )

    def pooled(self, windows: Integers) -> tuple[float, float]:
        """Return the group's rate or mean over these windows, and its gap from the reference's."""
        pair = [self.group, self.history.reference]
        k, n = (part[pair][:, windows].sum(1) for part in fraction(self.metric, self.history.cells))
        own, reference = k / n
        if within := WithinSums.of(self.history.cells, self.metric):
            return float(own), float(within.total[self.group, windows].sum() / within.weight[self.group, windows].sum())
        return float(own), float(own - reference)


def outcome_metrics(spec: Spec) -> list[Metric]:
    """Return the rates monitored besides selection, as far as the log shows them."""
    return [metric for metric in visible_outcome_rates(spec) if metric.name in _OUTCOME_RATES]


def all_series(history: History, metrics: list[Metric], kind: Kind, restarts: Restarts) -> Iterator[MonitoredSeries]:
    for metric in metrics:
        every_group = _gaps(history, metric)
        for group in history.others:
            restart = restarts.get(alert_key(kind, history.attribute, history.groups[group], metric.name))
            usable = history.calendar.usable(metric.needs_outcomes, restart)
            gaps = GapSeries(every_group.value[group], every_group.variance[group]).restricted_to(usable)
            yield MonitoredSeries(history, group, metric, gaps, usable)


def _gaps(history: History, metric: Metric) -> GapSeries:
    """Return every group's series, as [group, window]."""
    if metric.is_rate:
        value, variance = log_odds(*fraction(metric, history.cells))
        return GapSeries(value - value[history.reference], variance + variance[history.reference])
    means = mean_gaps(history, metric)
    return GapSeries(means.value * MIN_CHANGE, means.variance * MIN_CHANGE**2)


def family_sizes(history: History, metrics: list[Metric]) -> Floats:
    """Count, for each window, the series that were testable then. A group that appears later changes no count."""
    sizes = np.zeros(len(history.calendar))
    for metric in metrics:
        so_far = (fraction(metric, history.cells)[1][history.others] >= MIN_CASES).cumsum(1)
        so_far[:, LOOKBACK_WINDOWS:] -= so_far[:, :-LOOKBACK_WINDOWS].copy()
        sizes += (so_far >= changepoint.MIN_WINDOWS).sum(0)
    return np.maximum(sizes, 1)


def find_drift(history: History, spec: Spec, restarts: Restarts, alpha: float) -> Iterator[AlertCandidate]:
    """Yield each series' first drift.

    α is divided equally among selection, the rates that need outcomes, and the watched metrics, as far as the log has
    them. Selection, which needs no outcome and shows a loop first, never takes more than half.
    """
    families = list(filter(None, ([SELECTION] * spec.has_decision, outcome_metrics(spec), spec.watched)))
    for metrics in families:
        alphas = alpha / max(len(families), 1 + spec.has_decision) / family_sizes(history, metrics)
        for series in all_series(history, metrics, Kind.DRIFT, restarts):
            if candidate := _first_drift(series, alphas):
                yield replace(candidate, compare=series.metric.compare)


def _first_drift(series: MonitoredSeries, alphas: Floats) -> AlertCandidate | None:
    newest, lookbacks = series.looks()
    if not newest.size:
        return None
    each_test = alphas[newest] / 2
    change = changepoint.find_change(lookbacks, series.history.calendar.cycle, changepoint.MAY_WANDER)
    step = find_step(lookbacks, lookback_rows(series.history.new_versions, newest))
    by_changepoint = (change.log_evidence >= -np.log(each_test)) & (abs(change.size) >= MIN_CHANGE)
    by_step_test = (step.p_value <= each_test) & (abs(step.size) >= MIN_CHANGE)
    fired = np.flatnonzero(by_changepoint | by_step_test)
    if not fired.size:
        return None
    first = fired[0]
    test = change if by_changepoint[first] else step
    candidate = series.candidate(Kind.DRIFT, newest[first], test.start[first], test.size[first], newest[fired[-1]])
    # A change that begins after this alert was raised is another one, and says nothing of its shape.
    same_change = newest - LOOKBACK_WINDOWS + 1 + change.start <= newest[first]
    return replace(candidate, shape=_shape(change, same_change & (newest >= newest[first])))


def _shape(change: changepoint.Change, among: Flags) -> Shape | None:
    """Return step or gradual, by the first of these looks that was sure enough; None if none was."""
    sure = np.maximum(change.step_share, 1 - change.step_share) >= _SURE_OF_SHAPE
    sure &= change.log_evidence >= _LOG_EVIDENCE_FOR_SHAPE
    shares = change.step_share[among & sure & (LOOKBACK_WINDOWS - change.start >= WINDOWS_FOR_SHAPE)]
    if not shares.size:
        return None
    return Shape.STEP if shares[0] > 0.5 else Shape.GRADUAL
