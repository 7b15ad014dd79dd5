"""Simulate one log for benchmarks/drift.py, and find what the monitor and two usual rules say of it."""

from dataclasses import replace
from datetime import date

import numpy as np
from drift_counts import QuickCounts
from drift_logs import LogSource

from equita.pipeline.core.monitor.candidates import Checked
from equita.pipeline.core.monitor.data_quality import find_jumps, find_vanished_groups
from equita.pipeline.core.monitor.history import History, histories
from equita.pipeline.core.monitor.loops.loop import check_loops
from equita.pipeline.core.monitor.loops.loop_risk import latest_risk
from equita.pipeline.core.monitor.loops.score_history import with_scores
from equita.pipeline.core.monitor.run_monitor import check_changes
from equita.schemas.alerts import Kind
from equita.schemas.spec import Spec

_BASELINE = 6  # windows from which the 3σ band is drawn

Run = dict[str, History]  # one simulated log, by mode


def simulated_run(source: LogSource, seed: int, specs: dict[str, Spec]) -> Run:
    counts = QuickCounts(source.log(seed), specs["plain"], source.as_of)
    (unscored,) = histories(counts.under(specs["plain"]), specs["plain"], source.as_of, {})
    return {mode: with_scores([replace(unscored, spec=spec)], counts.under(spec))[0] for mode, spec in specs.items()}


def first_alerts(run: Run) -> dict[str, date | None]:
    """Return the window of the plain log's first drift alert, and of the first loop alert in each mode."""
    plain = check_changes(run["plain"])
    loops = {mode: plain if mode == "plain" else check_changes(own, [check_loops]) for mode, own in run.items()}
    return {"drift": _first(plain, Kind.DRIFT)} | {mode: _first(own, Kind.FEEDBACK_LOOP) for mode, own in loops.items()}


def _first(checks: list[Checked], kind: Kind) -> date | None:
    return min((found.raised_in for each in checks for found in each.candidates if found.kind == kind), default=None)


def other_signals(history: History) -> dict[str, bool]:
    """Return what else a plain log shows: its last `loop_risk`, any data_quality alert, and the usual rules."""
    risk, faults = latest_risk(history), [*find_jumps([history]), *find_vanished_groups([history])]
    signals = {"shaped": bool(risk["shapes_records"]), "question": risk["may_be_fitted"], "quality": bool(faults)}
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
