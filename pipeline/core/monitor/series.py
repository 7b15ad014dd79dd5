"""The series that the monitor tests: one group's gap from the reference in one metric, window by window."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from equita.pipeline.core.measure.cells import cells_in
from equita.pipeline.core.measure.compare import compare
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction
from equita.pipeline.core.measure.estimators import MeanEstimator
from equita.pipeline.core.measure.gaps import against_reference
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers, ratio
from equita.pipeline.core.measure.pairs import SEGMENTS
from equita.pipeline.core.monitor.candidates import AlertCandidate, EvidenceItem, alert_key, direction_of
from equita.pipeline.core.monitor.changepoint import MIN_WINDOWS, can_test
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, MIN_CASES, GapSeries, log_odds, trailing_sum
from equita.pipeline.core.monitor.history import History
from equita.schemas.alerts import Kind, Obstacle
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import ALPHA, METRICS, Metric

SELECTION = METRICS["selection_rate"]
MIN_CHANGE = 0.2  # in log-odds: five points at a rate of 50%. A mean's series is scaled so that it is the tolerance
# The changepoint test runs from the sixth window, but cannot tell a change from a season until about here.
WINDOWS_TO_COVER = 9
_MIN_SPLIT_Z = 3.0  # a change must stand this many standard errors clear of sampling noise
_NEWEST_WINDOWS = 3  # pooled for the figures after a change
_RECENT_WINDOWS = 9  # whose spread steadies a mean's
_MIN_VARIANCE = 1e-8  # in squared tolerances: a fixed price has none


@dataclass(frozen=True)
class Series:
    history: History
    group: int
    metric: Metric
    gaps: GapSeries
    usable: Flags  # the windows that count: mature if need be, and since the series last restarted

    @property
    def pair(self) -> list[int]:
        return [self.group, self.history.reference]

    def is_current(self, lookback: slice) -> bool:
        """A group that is missing from the newest windows is no longer being tested."""
        return bool(self.gaps.present[lookback][-_NEWEST_WINDOWS:].any())

    def looks(self) -> tuple[Integers, GapSeries]:
        """Return the newest window of each look that is worth testing, and the gaps in its lookback."""
        newest = np.flatnonzero(self.gaps.present)
        lookbacks = self.gaps.at_looks(newest)
        testable = can_test(lookbacks.present) & (lookbacks.max_split_z() >= _MIN_SPLIT_Z)
        return newest[testable], lookbacks[testable]

    @cached_property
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

    def standing_gap(self, windows: Integers, last_seen: int, evidence: tuple[EvidenceItem, ...]) -> AlertCandidate:
        """Build the alert for a loop that shows in these windows. It has no figures from before them."""
        calendar, (value, gap) = self.history.calendar, self.pooled(windows)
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
            value_after=value,
            gap_after=gap,
            compare=self.metric.compare,
            evidence=evidence,
        )

    def change(
        self, kind: Kind, newest: int, start: int, size: float, last_seen: int, evidence: tuple[EvidenceItem, ...] = ()
    ) -> AlertCandidate:
        """Build the alert for a change at position `start` of the lookback that ends at the window `newest`."""
        oldest, present = newest - LOOKBACK_WINDOWS + 1, np.flatnonzero(self.gaps.present[: newest + 1])
        present = present[present >= oldest]
        cut = min(max(1, int(np.searchsorted(present, oldest + start))), len(present) - 1)
        after = self.standing_gap(present[cut:][-_NEWEST_WINDOWS:], last_seen, evidence)
        (value, gap), began = self.pooled(present[:cut]), self.history.calendar.start(present[cut])
        return replace(
            after, kind=kind, direction=direction_of(size), started_in=began, value_before=value, gap_before=gap
        )

    def pooled(self, windows: Integers) -> tuple[float, float]:
        """Return the group's rate or mean over these windows, and its gap from the reference's."""
        k, n = (part[self.pair][:, windows].sum(1) for part in fraction(self.metric, self.history.cells))
        own, reference = k / n
        if within := _WithinSums.of(self.history.cells, self.metric):
            return float(own), float(within.total[self.group, windows].sum() / within.weight[self.group, windows].sum())
        return float(own), float(own - reference)


def all_series(history: History, metric: Metric, kind: Kind) -> list[Series]:
    """Return each group's, from where it restarted for alerts of this kind."""
    if metric.is_rate:
        gaps = GapSeries.from_reference(history.reference, *log_odds(*fraction(metric, history.cells)))
    else:
        gaps = _mean_gaps(history, metric)
    found = []
    for group in history.others:
        restart = history.restarts.get(alert_key(kind, history.attribute, history.groups[group], metric.name))
        usable = history.calendar.usable(metric.needs_outcomes, restart)
        found.append(Series(history, group, metric, gaps[group].restricted_to(usable), usable))
    return found


def family_sizes(history: History, metrics: list[Metric]) -> Floats:
    """Count, for each window, the series that were testable then. A group that appears later changes no count."""
    present = np.concatenate([fraction(metric, history.cells)[1][history.others] >= MIN_CASES for metric in metrics])
    so_far = trailing_sum(present, np.arange(len(history.calendar)) + 1, LOOKBACK_WINDOWS)
    return np.asarray((so_far >= MIN_WINDOWS).sum(0), float).clip(1)


def groups_tested(series: list[Series], lookback: slice, min_windows: int = WINDOWS_TO_COVER) -> set[int] | Obstacle:
    """Return the groups that have windows enough in the last look."""
    if not any(each.usable[lookback].sum() >= min_windows for each in series):
        return Obstacle.TOO_FEW_WINDOWS
    current = ((each.group, each.gaps.present[lookback]) for each in series if each.is_current(lookback))
    return {group for group, present in current if present.sum() >= min_windows and can_test(present)}


class _WithinSums(NamedTuple):
    """A group's gap from the reference within segments, as sums that add up over windows."""

    weight: Floats
    total: Floats  # weight × gap
    variance: Floats  # of that total
    first_cases: Floats
    second_cases: Floats

    @classmethod
    def columns(cls, metric: Metric) -> list[str]:
        return [f"{metric.name}.within_{name}" for name in cls._fields]

    @classmethod
    def of(cls, cells: CountArrays, metric: Metric) -> "_WithinSums | None":
        """None unless the metric is compared within segments."""
        sums = (cells.get(name, 0 * cells["n"]) for name in cls.columns(metric))
        return cls(*sums) if metric.compare == "within_segments" else None


def with_within_sums(counts: Counts, spec: Spec) -> Counts:
    """Give the groups the columns of `_WithinSums`. `counts` have been through `with_metrics`."""
    rows = counts.group_counts
    for metric in (metric for metric in spec.watched if metric.compare == "within_segments"):
        pairs = against_reference(cells_in(counts, SEGMENTS), counts.references, spec, SEGMENTS)
        found = compare(metric, pairs, ALPHA)
        sums = found.weight, found.weight * found.gap.value, found.weight**2 * found.variance, *found.cases
        own = pairs.keys.select(GROUP_KEY).with_columns(map(pl.Series, _WithinSums.columns(metric), sums))
        rows = rows.join(own, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")
    return replace(counts, group_counts=rows)


def _mean_gaps(history: History, metric: Metric) -> GapSeries:
    """Return each group's gap as [group, window], in a unit in which the metric's tolerance is MIN_CHANGE."""
    mean = MeanEstimator(metric).mean(history.cells)
    if within := _WithinSums.of(history.cells, metric):
        variance, cases = ratio(within.variance, within.weight**2), np.minimum(within.first_cases, within.second_cases)
        gaps = GapSeries(ratio(within.total, within.weight), _steadied(variance, cases))
    else:
        gaps = GapSeries.from_reference(history.reference, mean.value, _steadied(mean.variance, mean.n))
    tolerance = history.rules.tolerance_of(metric, mean.value, mean.value[history.reference])
    tolerance = np.where(tolerance > 0, tolerance, 1)  # a percentage of no mean
    variance = np.maximum(gaps.variance / tolerance**2, _MIN_VARIANCE)
    return GapSeries(np.nan_to_num(gaps.value) / tolerance * MIN_CHANGE, variance * MIN_CHANGE**2)


def _steadied(variance: Floats, cases: Floats) -> Floats:
    """Raise a window's variance to what the latest windows' median spread implies. It is infinite with too few cases.

    Skewed values that happen to be low also vary little, and would otherwise look like a sure change.
    """
    spread = np.nan_to_num(variance * cases)
    if not spread.size:
        return spread
    padded = np.pad(spread, ((0, 0), (_RECENT_WINDOWS - 1, 0)), "edge")
    usual = np.median(sliding_window_view(padded, _RECENT_WINDOWS, axis=1), axis=-1)
    return np.where(cases >= MIN_CASES, ratio(np.maximum(spread, usual), cases), np.inf)
