"""Run the monitor's tests over the whole history, so that nightly runs and one late run raise the same alerts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from itertools import zip_longest
from typing import NamedTuple

from equita.pipeline.core.measure.cells import with_metrics
from equita.pipeline.core.monitor.candidates import AlertCandidate, Checked, Restarts, earliest
from equita.pipeline.core.monitor.check_coverage import CoverageRow, coverage
from equita.pipeline.core.monitor.data_quality import find_empty_windows, find_jumps, find_vanished_groups
from equita.pipeline.core.monitor.drift import check_drift
from equita.pipeline.core.monitor.history import History, histories
from equita.pipeline.core.monitor.level import check_levels
from equita.pipeline.core.monitor.loops.loop import check_loops
from equita.pipeline.core.monitor.loops.score_history import with_scores
from equita.pipeline.core.monitor.series import with_within_sums
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA

Test = Callable[[History, float], Iterable[Checked]]  # the second argument is its α


class MonitorResult(NamedTuple):
    candidates: list[AlertCandidate]  # oldest first, at most one per kind, group and metric
    coverage: list[CoverageRow]


def run_monitor(counts: Counts, spec: Spec, as_of: date, restarts: Restarts) -> MonitorResult:
    over_time = with_scores(
        histories(with_within_sums(with_metrics(counts, spec), spec), spec, as_of, restarts), counts
    )
    of_levels = list(check_levels(counts, over_time, spec))
    found, covered = list[AlertCandidate](), list[CoverageRow]()
    for attribute, history in zip_longest(spec.groupings, over_time):
        levels = [checked for of, checked in of_levels if of == attribute]
        changes = check_changes(history) if history else []
        found += (*(candidate for each in levels for candidate in each.candidates), *merged(changes))
        covered += coverage(attribute, counts.groups.filter(attribute=attribute).height, levels + changes, spec)
    if over_time:
        found += (*find_jumps(over_time), *find_vanished_groups(over_time))
        found += find_empty_windows(set(counts.group_counts["window_start"].unique()), spec, as_of, restarts)
    return MonitorResult(sorted(found, key=lambda candidate: candidate.raised_in or date.min), covered)


def check_changes(history: History, tests: Sequence[Test] = (check_drift, check_loops)) -> list[Checked]:
    """Test one attribute for drift and loops. α is divided by attribute, so that many groups dilute no other."""
    resolutions = [history] if history.is_coarse else [history, history.in_blocks()]
    alpha = ALPHA / len(history.spec.groupings) / len(resolutions)
    return [checked for resolution in resolutions for test in tests for checked in test(resolution, alpha)]


def merged(changes: Iterable[Checked]) -> list[AlertCandidate]:
    """Return one candidate for each kind, group and metric."""
    by_series = defaultdict(list)
    for candidate in (candidate for checked in changes for candidate in checked.candidates):
        by_series[candidate.kind, candidate.group_name, candidate.metric].append(candidate)
    return [earliest(by_series[series]) for series in sorted(by_series)]
