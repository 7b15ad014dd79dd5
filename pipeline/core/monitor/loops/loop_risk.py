"""Build the `loop_risk` view: whether the decisions shape the records, which makes a feedback loop possible."""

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
from equita.schemas.views.loops import LOOP_RISK
from equita.schemas.views.view import Tables

_MIN_FIT = 0.6  # a question needs less than an alert
_POSSIBLE = "A model trained on these records would learn its own decisions, so a feedback loop is possible."
_UNKNOWN = "Whether the decisions shape the records could not be tested: "
_WARNINGS = {
    ShapingBasis.OUTCOMES_HIDDEN: f"One decision hides the outcome. {_POSSIBLE}",
    ShapingBasis.JUMP: f"The decision itself changes what is recorded. {_POSSIBLE}",
    ShapingBasis.BUNCHING: _UNKNOWN + "cases crowd on one side of the cut-off, as when people work their way over it.",
    ShapingBasis.NO_CUTOFF: _UNKNOWN + "no cut-off in the score decides, or too few known outcomes lie near it.",
}
_PREVENTS = (
    "The decision itself makes the outcome that it predicts rarer, so the records understate the risk behind it."
)
_QUESTION = (
    "Is the model trained on this log, with the outcomes that a decision hides counted as failures? Its scores predict "
    "the records rather than the outcomes that the decision reveals. If it is, set score.trained_on_own_log = true. "
    "If not, they merely run low."
)


def loop_risk(monitor_counts: Counts, spec: Spec, as_of: date) -> Tables:
    """Return the view as of the latest mature windows. It is empty unless the log can be tested for loops."""
    if not (spec.can_test_loops and spec.outcome):
        return {LOOP_RISK.name: LOOP_RISK.frame()}
    found = with_scores(histories(monitor_counts, spec, as_of)[:1], monitor_counts, spec)
    return {LOOP_RISK.name: LOOP_RISK.frame(latest_risk(history, spec) for history in found)}


def latest_risk(history: History, spec: Spec) -> dict[str, Any]:
    """Return the view's row. Any attribute's history serves, since the figures are the whole log's."""
    assert spec.outcome and spec.score
    filled = np.flatnonzero(history.cells["n"].any(0) & history.calendar.usable(needs_outcomes=True))
    mature = int(filled.max(initial=-1)) + 1
    shaped = ShapedRecords(history, spec.outcome)
    basis = _basis(shaped.jump, mature, spec.outcome)
    fit, fitted = _fit(shaped, mature)
    prevents = basis == ShapingBasis.JUMP and shaped.jump.size[mature] < 0
    verdicts = {ShapingBasis.OUTCOMES_HIDDEN: True, ShapingBasis.JUMP: True, ShapingBasis.NO_JUMP: False}
    return _figures(shaped.jump, mature, history) | {
        "shapes_records": verdicts.get(basis),
        "basis": basis,
        "fit_to_records": fit,
        "warning": _PREVENTS if prevents else _WARNINGS.get(basis),
        "question": _QUESTION if fitted and not spec.score.trained_on_own_log else None,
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
        fit, z = float(records.fit()[0, 0]), records.z_above(slice(None), history.design_effect(months)[look])[0]
        fits.append(fit)
        fitted |= bool(fit >= _MIN_FIT and z >= MIN_Z_APART and not by_window.outcomes_rose(look, span)[0])
    return float(np.fmax.reduce(fits)), fitted
