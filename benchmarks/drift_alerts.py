"""Simulate one log for benchmarks/drift.py, and find what the monitor and two usual rules say of it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date

import numpy as np
from drift_counts import QuickCounts
from drift_logs import LogSource

from equita.pipeline.core.monitor.candidates import AlertCandidate, Restarts
from equita.pipeline.core.monitor.data_quality import find_jumps, find_vanished_groups
from equita.pipeline.core.monitor.drift import SELECTION, all_series
from equita.pipeline.core.monitor.history import History, histories
from equita.pipeline.core.monitor.loops.early_loops import ShapedRecords, find_early_loops
from equita.pipeline.core.monitor.loops.loop import find_loops
from equita.pipeline.core.monitor.loops.loop_risk import latest_risk
from equita.pipeline.core.monitor.loops.score_history import with_scores
from equita.pipeline.core.monitor.run_monitor import find_changes
from equita.schemas.alerts import Kind
from equita.schemas.spec import Spec

_EARLY_ONLY = ("shadow", "declared")  # modes that add an early test to those of the plain log, and change no other
_BASELINE = 6  # windows from which the 3σ band is drawn

Run = dict[str, History]  # one simulated log, by mode


def simulated_run(source: LogSource, seed: int, specs: dict[str, Spec]) -> Run:
    counts = QuickCounts(source.log(seed), specs["plain"], source.as_of)
    binned = {mode: counts.under(specs[mode]) for mode in ("shadow", "points", "reports") if mode in specs}
    unscored = histories(binned["shadow"], specs["plain"], source.as_of)
    run = {mode: with_scores(unscored, own, specs[mode])[0] for mode, own in binned.items()}
    return run | dict.fromkeys(("plain", "declared"), replace(run["shadow"], shadow_calibration=None))


def first_alerts(run: Run, specs: dict[str, Spec]) -> dict[str, date | None]:
    """Return the window of the plain log's first drift alert, and of the first loop alert in each mode."""
    plain = find_changes(run["plain"], specs["plain"], {})
    firsts = {"drift": _first(plain, Kind.DRIFT)}
    for mode, spec in specs.items():
        if mode in _EARLY_ONLY:
            found = plain + find_changes(run[mode], spec, {}, [_find_early_loops])
        else:
            found = plain if mode == "plain" else find_changes(run[mode], spec, {}, [find_loops])
        firsts[mode] = _first(found, Kind.FEEDBACK_LOOP)
    return firsts


def _first(candidates: list[AlertCandidate], kind: Kind) -> date | None:
    return min((found.raised_in for found in candidates if found.kind == kind), default=None)


def _find_early_loops(history: History, spec: Spec, restarts: Restarts, _: float) -> Iterator[AlertCandidate]:
    shaped = ShapedRecords(history, spec.outcome)
    for series in all_series(history, [SELECTION], Kind.FEEDBACK_LOOP, restarts):
        yield from find_early_loops(series, shaped, spec.score)


def other_signals(history: History, spec: Spec) -> dict[str, bool]:
    """Return what else a plain log shows: its last `loop_risk`, any data_quality alert, and the usual rules."""
    risk = latest_risk(history, spec)
    faults = [*find_jumps([history], spec, {}), *find_vanished_groups([history], spec, {})]
    signals = {"shaped": bool(risk["shapes_records"]), "question": bool(risk["question"]), "quality": bool(faults)}
    return signals | usual_rules(history)


def usual_rules(history: History) -> dict[str, bool]:
    """On each selection gap: a 5% z-test against the window before, and a band of the first windows' mean ± 3 SD."""
    cases = np.maximum(history.cells["n"], 1)
    rate = history.cells["selected"] / cases
    variance = rate * (1 - rate) / cases
    gap = rate[history.others] - rate[history.reference]
    noise = variance[history.others] + variance[history.reference]
    z_test = abs(np.diff(gap)) > 1.96 * np.sqrt(noise[:, 1:] + noise[:, :-1])
    first = gap[:, :_BASELINE]
    band = abs(gap[:, _BASELINE:] - first.mean(1, keepdims=True)) > 3 * first.std(1, ddof=1, keepdims=True)
    return {"z-test": bool(z_test.any()), "3σ band": bool(band.any())}
