"""Add to a history what the tests of feedback loops read: the sums at the cut-off, and every score as a probability.

Points become probabilities by a logistic fit on the first mature months, among the cases whose outcome shows. The fit
is made once, so that a score which later moves away from the outcomes is seen to move.
"""

from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit

from equita.pipeline.core.measure.count_arrays import CountArrays
from equita.pipeline.core.measure.intervals import Floats, Integers
from equita.pipeline.core.monitor.design_effects import DesignEffects
from equita.pipeline.core.monitor.history import Calendar, Calibration, History
from equita.pipeline.core.monitor.loops.cutoff_jump import cutoff_sums, find_jump, revealing_decisions
from equita.pipeline.core.monitor.loops.outcome_baselines import telling_decision
from equita.schemas.counts import BinnedCounts, Counts
from equita.schemas.spec import OutcomeSpec, Spec

SHADOW = "shadow_"  # starts the names of the shadow's cells
CALIBRATION_MONTHS = (6, 12, 24)  # the first span in which the points predict the outcomes
_MIN_Z_OF_SLOPE = 3.0
_NEWTON_STEPS = 12
_LOG_ODDS = Calibration(0, 1, date.min)  # a probability's position is its log-odds already


def with_scores(histories: list[History], counts: Counts, spec: Spec) -> list[History]:
    """Return the histories ready for the tests of loops; unchanged if the log cannot be tested."""
    if not (isinstance(counts, BinnedCounts) and histories and spec.score and spec.outcome):
        return histories
    sums = _cutoff_sums(counts.cutoff_bins, histories[0].calendar, spec.outcome)
    effects = DesignEffects.of(counts.person_sums, spec)
    histories = [replace(history, cutoff_sums=sums, design_effects=effects) for history in histories]
    first = histories[0]
    live: Calibration | None = _LOG_ODDS
    shadow = _LOG_ODDS if spec.score.has_shadow else None
    if not spec.score.is_probability:
        live = _calibrate(counts.points_bins, first, spec.outcome)
        shadow = _calibrate(counts.shadow_bins, first, spec.outcome) if live and shadow else None

    def scored(history: History) -> History:
        cells = dict(history.cells)
        if live and live is not _LOG_ODDS:
            cells |= _score_cells(_Bins(counts.points_bins, history), live, live)
        if live and shadow:
            of_shadow = _score_cells(_Bins(counts.shadow_bins, history), shadow, live)
            cells |= {SHADOW + name: values for name, values in of_shadow.items()}
        return replace(history, cells=cells, calibration=live, shadow_calibration=shadow)

    return [scored(history) for history in histories]


def _closed(bins: pl.DataFrame, calendar: Calendar) -> CountArrays:
    """Return the columns of the bins in closed windows, with `window`, `negative` and no NULL."""
    columns = {name: bins[name].to_numpy() for name in bins.columns if name not in ("attribute", "positive")}
    columns |= {"positive": bins["positive"].fill_null(False).to_numpy()}
    columns |= {"negative": ~bins["positive"].fill_null(True).to_numpy()}
    columns |= {"window": np.searchsorted(calendar.last_days, columns.pop("window_start"))}
    closed = columns["window"] < len(calendar)
    return {name: values[closed] for name, values in columns.items()}


def _cutoff_sums(bins: pl.DataFrame, calendar: Calendar, outcome: OutcomeSpec) -> Floats:
    """Return the sums once for each decision that may reveal outcomes: an unknown one is then its failure."""
    rows = _closed(bins, calendar)
    place = (rows["bin"] - rows["bin"].min(initial=0)).astype(np.int64)
    shape = len(calendar), int(place.max(initial=0)) + 1
    cell, n = rows["window"].astype(np.int64) * shape[1] + place, rows["n"]
    sums = (n, n * rows["selected"], n * rows["positive"], n * rows["negative"], rows["position_sum"])
    cases, selected, positives, negatives, positions = (_sum_by_cell(cell, values, shape) for values in sums)
    recorded = {"yes": [positives], "no": [cases - negatives], "all": [positives, cases - negatives]}
    return np.stack([cutoff_sums(cases, selected, each, positions) for each in recorded[outcome.observed_for]])


def _sum_by_cell(cell: Integers, values: Floats, shape: tuple[int, int]) -> Floats:
    return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)


class _Bins:
    """One attribute's bins, to be summed by group and window."""

    def __init__(self, bins: pl.DataFrame, history: History) -> None:
        own = bins.filter(attribute=history.attribute)
        self.rows = _closed(
            own.with_columns(pl.col("group_name").cast(pl.Enum(history.groups)).to_physical()), history.calendar
        )
        self._shape = len(history.groups), len(history.calendar)
        self._cell = self.rows["group_name"].astype(np.int64) * self._shape[1] + self.rows["window"].astype(np.int64)

    def total(self, values: Floats) -> Floats:
        return _sum_by_cell(self._cell, values, self._shape)


def _score_cells(bins: _Bins, own: Calibration, live: Calibration) -> CountArrays:
    """Return the columns of `group_counts` that sum a score, and how far the live score's log-odds lie above it."""
    rows = bins.rows
    n, yes, positive, negative = (rows[name] for name in ("n", "selected", "positive", "negative"))
    log_odds = own.log_odds(rows["position_sum"] / n)
    expected, drawn = n * expit(log_odds), rows["explored"] * (positive + negative)
    cells = {
        "scored": n,
        "score_sum": expected,
        "explored_scored": n * drawn,
        "explored_score_sum": expected * drawn,
        "live_above": n * (live.log_odds(rows["live_position_sum"] / n) - log_odds),
    }
    for name, among in {"positive": positive, "negative": negative, "tp": yes * positive, "fp": yes * negative}.items():
        cells |= {f"scored_{name}": n * among, f"score_sum_{name}": expected * among}
    return {name: bins.total(values) for name, values in cells.items()}


def _calibrate(bins: pl.DataFrame, history: History, outcome: OutcomeSpec) -> Calibration | None:
    calendar, rows = history.calendar, _Bins(bins, history).rows
    labelled = (rows["positive"] + rows["negative"]) > 0
    if not labelled.any():
        return None
    revealing = revealing_decisions(find_jump(history), outcome)
    for months in CALIBRATION_MONTHS:
        end = int(rows["window"][labelled].min()) + calendar.windows_in(months)
        if end > calendar.usable(needs_outcomes=True).sum():
            return None
        telling = telling_decision(history.cells, outcome, calendar.windows_in(months))
        decision = next((decision for decision, reveals in revealing.items() if reveals[end]), telling)
        used = labelled & (np.where(rows["selected"], "yes", "no") == decision) & (rows["window"] < end)
        n = rows["n"][used]
        if line := _logistic_fit(rows["position_sum"][used] / n, rows["positive"][used], n):
            return Calibration(*line, last_day=calendar.last_days[end - 1].item())
    return None


def _logistic_fit(position: Floats, positive: Floats, n: Floats) -> tuple[float, float] | None:
    """Return the intercept and the slope, or None unless higher positions are clearly likelier positives."""
    terms, line = np.stack([np.ones_like(position), position]), np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        chance = expit(line @ terms)
        covariance = np.linalg.inv((terms * n * chance * (1 - chance)) @ terms.T + 1e-6 * np.eye(2))
        line += covariance @ terms @ (n * (positive - chance))
    return (float(line[0]), float(line[1])) if line[1] >= _MIN_Z_OF_SLOPE * np.sqrt(covariance[1, 1]) else None
