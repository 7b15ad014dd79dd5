"""Run the monitor's tests over the whole history, so that nightly runs and one late run raise the same alerts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby, product

from equita.pipeline.core.measure.cells import with_metrics
from equita.pipeline.core.monitor.candidates import AlertCandidate, Restarts, alert_key
from equita.pipeline.core.monitor.check_coverage import CoverageRow, coverage
from equita.pipeline.core.monitor.data_quality import find_empty_windows, find_jumps, find_vanished_groups
from equita.pipeline.core.monitor.drift import find_drift
from equita.pipeline.core.monitor.history import History, histories
from equita.pipeline.core.monitor.level import LevelMonitor, LevelResult, alerted_parities
from equita.pipeline.core.monitor.loops.loop import find_loops
from equita.pipeline.core.monitor.loops.score_history import with_scores
from equita.schemas.alerts import Kind
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA

Test = Callable[[History, Spec, Restarts, float], Iterable[AlertCandidate]]  # the last argument is its α


@dataclass(frozen=True)
class MonitorResult:
    candidates: list[AlertCandidate]  # oldest first, at most one per kind, group and metric
    coverage: list[CoverageRow]


def run_monitor(counts: Counts, spec: Spec, as_of: date, restarts: Restarts) -> MonitorResult:
    over_time = {history.attribute: history for history in histories(counts, spec, as_of)}
    scored = {history.attribute: history for history in with_scores(list(over_time.values()), counts, spec)}
    candidates: list[AlertCandidate] = []
    covered: list[CoverageRow] = []
    cells = with_metrics(counts, spec)
    for attribute in spec.groupings:
        history, latest = over_time.get(attribute), dict[str, LevelResult | None]()
        for parity in alerted_parities(spec) if counts.group_counts.height else ():
            restart = restarts.get(alert_key(Kind.LEVEL, attribute, watched=parity.name))
            level = LevelMonitor(parity, attribute, cells, history, spec, restart)
            candidates += filter(None, [level.candidate()])
            latest[parity.name] = level.latest()
        if history:
            candidates += find_changes(scored[attribute], spec, restarts)
        groups = counts.groups.filter(attribute=attribute).height
        resolutions = _resolutions(scored[attribute]) if history else []
        covered += coverage(attribute, groups, latest, resolutions, spec, restarts)
    if over_time:
        candidates += find_jumps(list(over_time.values()), spec, restarts)
        candidates += find_vanished_groups(list(over_time.values()), spec, restarts)
        candidates += find_empty_windows(set(counts.group_counts["window_start"].unique()), spec, as_of, restarts)
    return MonitorResult(sorted(candidates, key=lambda candidate: candidate.raised_in or date.min), covered)


def find_changes(
    history: History, spec: Spec, restarts: Restarts, tests: Sequence[Test] = (find_drift, find_loops)
) -> list[AlertCandidate]:
    """Return one attribute's drift and loops. α is divided by attribute, so that many groups dilute no other."""
    resolutions = _resolutions(history)
    alpha = ALPHA / len(spec.groupings) / len(resolutions)
    found: list[AlertCandidate] = []
    for resolution, find in product(resolutions, tests):
        found += find(resolution, spec, restarts, alpha)

    def series_key(candidate: AlertCandidate) -> tuple[str, str, str]:
        return candidate.kind, candidate.group_name or "", candidate.metric or ""

    return [_earliest(list(same)) for _, same in groupby(sorted(found, key=series_key), key=series_key)]


def _resolutions(history: History) -> list[History]:
    return [history] if history.is_coarse else [history, history.in_blocks()]


def _earliest(candidates: list[AlertCandidate]) -> AlertCandidate:
    """Merge the candidates that different tests raised for one group and metric into the earliest."""
    first = min(candidates, key=lambda candidate: candidate.raised_in or date.min)
    last_seen = max(candidate.last_seen_in or date.min for candidate in candidates)
    if first.kind == Kind.DRIFT:
        first = replace(
            first, shape=first.shape or next((candidate.shape for candidate in candidates if candidate.shape), None)
        )
    return replace(first, last_seen_in=last_seen)
