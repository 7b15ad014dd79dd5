"""Find drift: a group's gap from the reference that has moved. It is tested as each window closes (a "look")."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from equita.pipeline.core.measure.assessability import visible_outcome_rates
from equita.pipeline.core.measure.intervals import Flags, Floats
from equita.pipeline.core.monitor import changepoint
from equita.pipeline.core.monitor.candidates import AlertCandidate, Checked
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, lookback_rows
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.monitor.series import MIN_CHANGE, SELECTION, Series, all_series, family_sizes, groups_tested
from equita.pipeline.core.monitor.step_test import find_step
from equita.schemas.alerts import Check, Kind, Shape
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Metric

WINDOWS_FOR_SHAPE = 4  # since the change began
_OUTCOME_RATES = ("base_rate", "tpr", "fpr", "ppv", "npv")  # exchanging yes and no gives the same five
_SURE_OF_SHAPE = 0.9
_LOG_EVIDENCE_FOR_SHAPE = 2.0


def outcome_metrics(spec: Spec) -> list[Metric]:
    """Return the rates monitored besides selection, as far as the log shows them."""
    return [metric for metric in visible_outcome_rates(spec) if metric.name in _OUTCOME_RATES]


def check_drift(history: History, alpha: float) -> Iterator[Checked]:
    """Find each series' first drift.

    α is divided equally among selection, the rates that need outcomes, and the watched metrics, as far as the log has
    them. Selection, which needs no outcome and shows a loop first, never takes more than half.
    """
    spec = history.spec
    checks = {SELECTION: Check.SELECTION_DRIFT} | dict.fromkeys(outcome_metrics(spec), Check.OUTCOME_DRIFT)
    families = list(filter(None, ([SELECTION] * spec.has_decision, outcome_metrics(spec), spec.watched)))
    for family in families:
        alphas = alpha / max(len(families), 1 + spec.has_decision) / family_sizes(history, family)
        lookback = history.last_lookback(family[0].needs_outcomes)
        for check, metrics in groupby(family, lambda metric: checks.get(metric, f"{metric.name}_drift")):
            series = [each for metric in metrics for each in all_series(history, metric, Kind.DRIFT)]
            found = [drift for each in series if (drift := _first_drift(each, alphas))]
            yield Checked(check, found, groups_tested(series, lookback))


def _first_drift(series: Series, alphas: Floats) -> AlertCandidate | None:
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
    candidate = series.change(Kind.DRIFT, newest[first], test.start[first], test.size[first], newest[fired[-1]])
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
