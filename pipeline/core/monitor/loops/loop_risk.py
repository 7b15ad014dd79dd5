"""The facts of the view `loop_risk`: whether the decisions shape the records, which makes a loop possible."""

from datetime import date
from typing import Any

import numpy as np

from equita.pipeline.core.monitor.history import History, histories
from equita.pipeline.core.monitor.loops.cutoff_jump import Z_95, Jump
from equita.pipeline.core.monitor.loops.early_loops import FIT_MONTHS, MIN_Z_APART, ShapedRecords
from equita.pipeline.core.monitor.loops.score_history import with_scores
from equita.schemas.alerts import ShapingBasis
from equita.schemas.counts import Counts
from equita.schemas.spec import OutcomeSpec, Spec

_MIN_FIT = 0.6  # a question needs less than an alert
_SHAPES_RECORDS = {ShapingBasis.OUTCOMES_HIDDEN: True, ShapingBasis.JUMP: True, ShapingBasis.NO_JUMP: False}


def loop_risk(monitor_counts: Counts, spec: Spec, as_of: date) -> list[dict[str, Any]]:
    """Return the view's row as of the latest mature windows, if the log can be tested for loops."""
    first = histories(monitor_counts, spec, as_of, {})[:1] if spec.can_test_loops else []
    return [latest_risk(history) for history in with_scores(first, monitor_counts)]


def latest_risk(history: History) -> dict[str, Any]:
    """Any attribute's history serves, since the figures are the whole log's.

    `may_be_fitted` is whether the scores clearly fit the records, of a model not declared to be trained on them.
    """
    shaped, mature = ShapedRecords(history), history.last_lookback(needs_outcomes=True).stop
    basis, (fit, fitted) = _basis(shaped.jump, mature, shaped.outcome), _fit(shaped, mature)
    return _figures(shaped.jump, mature, history) | {
        "shapes_records": _SHAPES_RECORDS.get(basis),
        "basis": basis,
        "fit_to_records": fit,
        "may_be_fitted": fitted and not shaped.score.trained_on_own_log,
    }


def _basis(jump: Jump, mature: int, outcome: OutcomeSpec) -> ShapingBasis:
    if outcome.observed_for != "all":
        return ShapingBasis.OUTCOMES_HIDDEN
    if jump.bunched[mature]:
        return ShapingBasis.BUNCHING
    if jump.found[mature]:
        return ShapingBasis.JUMP
    return ShapingBasis.NO_JUMP if jump.ruled_out[mature] else ShapingBasis.NO_CUTOFF


def _figures(jump: Jump, mature: int, history: History) -> dict[str, Any]:
    if not np.isfinite(jump.z[mature]):
        return {}
    size, margin, calendar = float(jump.size[mature]), Z_95 * float(jump.error[mature]), history.calendar
    calibration = history.calibration if jump.found[mature] else None
    return {
        "first_window": calendar.start(mature - jump.windows[mature]),
        "last_window": calendar.start(mature - 1),
        "cases": round(jump.cases[mature]),
        "jump": size,
        "ci_low": size - margin,
        "ci_high": size + margin,
        "gain": float(jump.gain[mature]) / calibration.slope if calibration else None,
    }


def _fit(shaped: ShapedRecords, mature: int) -> tuple[float | None, bool]:
    """Return how well the whole log's scores fit the records, and whether they clearly do."""
    history, look = shaped.history, np.array([mature])
    decision = next((decision for decision, reveals in shaped.revealing.items() if reveals[mature]), None)
    if not (decision and history.calibration):
        return None, False
    fits, fitted = [], False
    for months in FIT_MONTHS:
        by_window, span = shaped.records[decision], history.calendar.windows_in(months)
        records = by_window.select([-1]).pooled(look, span)
        fit, z = float(records.fit()[0, 0]), records.z_above(history.design_effect(months)[look])[0]
        fits.append(fit)
        fitted |= bool(fit >= _MIN_FIT and z >= MIN_Z_APART and not by_window.outcomes_rose(look, span)[0])
    return float(np.fmax.reduce(fits)), fitted
