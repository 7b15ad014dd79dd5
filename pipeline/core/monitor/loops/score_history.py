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
from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.monitor.history import Calendar, Calibration, History, by_group_and_window
from equita.pipeline.core.monitor.loops.cutoff_jump import cutoff_sums, find_jump, revealing_decisions
from equita.pipeline.core.monitor.loops.outcome_baselines import telling_decision
from equita.pipeline.core.sums import tally
from equita.schemas.counts import BinnedCounts, Counts
from equita.schemas.periods import window_end
from equita.schemas.person_sums import OF_WHOLE_GROUP, excess
from equita.schemas.spec import OutcomeSpec

SHADOW = "shadow_"  # starts the names of the shadow's cells
CALIBRATION_MONTHS = (6, 12, 24)  # the first span in which the points predict the outcomes
_MIN_Z_OF_SLOPE = 3.0
_NEWTON_STEPS = 12
_SHOWN = {"all": "base_rate", "yes": "ppv", "no": "npv"}  # the metric of the outcomes that show
_LOG_ODDS = Calibration(0, 1, date.min)  # a probability's position is its log-odds already


def with_scores(histories: list[History], counts: Counts) -> list[History]:
    """Return the histories ready for the tests of loops; unchanged if the log cannot be tested."""
    if not (isinstance(counts, BinnedCounts) and histories):
        return histories
    first, score, outcome = histories[0], histories[0].spec.score, histories[0].spec.outcome
    assert score and outcome
    first = replace(
        first,
        cutoff_sums=_cutoff_sums(counts.cutoff_bins, first.calendar, outcome),
        repetition=_repetition(counts.person_sums, first.attribute, outcome),
    )
    live: Calibration | None = _LOG_ODDS
    shadow = _LOG_ODDS if score.has_shadow else None
    if not score.is_probability:
        live = _calibrate(counts.points_bins, first, outcome)
        shadow = _calibrate(counts.shadow_bins, first, outcome) if live and shadow else None

    def scored(history: History) -> History:
        cells = dict(history.cells)
        if live and live is not _LOG_ODDS:
            cells |= _score_cells(counts.points_bins, history, live, live)
        if live and shadow:
            of_shadow = _score_cells(counts.shadow_bins, history, shadow, live)
            cells |= {SHADOW + name: values for name, values in of_shadow.items()}
        history = replace(history, cutoff_sums=first.cutoff_sums, repetition=first.repetition)
        return replace(history, cells=cells, calibration=live, shadow_calibration=shadow)

    return [scored(history) for history in histories]


def _repetition(person_sums: pl.DataFrame, attribute: str, outcome: OutcomeSpec) -> tuple[tuple[date, int, float], ...]:
    """Return `History.repetition`, for all groups together."""
    long_enough = pl.col("grain").is_in(["month", "quarter", "year"])
    rows = person_sums.filter(OF_WHOLE_GROUP, long_enough, attribute=attribute, metric=_SHOWN[outcome.observed_for])
    summed = rows.group_by("grain", "window_start").agg(excess().sum() / pl.sum("cases").clip(lower_bound=1))
    ends = ((start, window_end(start, grain), value) for grain, start, value in summed.rows())
    return tuple((end, (end - start).days + 1, value) for start, end, value in ends)


def _columns(bins: pl.DataFrame) -> CountArrays:
    """Return the columns of the bins, with `negative` and no NULL."""
    positive = pl.col("positive")
    known = bins.with_columns(positive.fill_null(False), negative=~positive.fill_null(True))
    return {column.name: column.to_numpy() for column in known.select(pl.exclude(pl.String, pl.Date))}


def _cutoff_sums(bins: pl.DataFrame, calendar: Calendar, outcome: OutcomeSpec) -> Floats:
    """Return the sums once for each decision that may reveal outcomes: an unknown one is then its failure."""
    bins = bins.filter(calendar.windows_of(bins["window_start"]) < len(calendar))
    rows, window = _columns(bins), calendar.windows_of(bins["window_start"])
    n, place = rows["n"], (rows["bin"] - rows["bin"].min(initial=0)).astype(np.int64)
    sums = (n, n * rows["selected"], n * rows["positive"], n * rows["negative"], rows["position_sum"])
    cases, selected, positives, negatives, positions = tally(
        sums, (window, place), (len(calendar), place.max(initial=0) + 1)
    )
    recorded = {"yes": [positives], "no": [cases - negatives], "all": [positives, cases - negatives]}
    return np.stack([cutoff_sums(cases, selected, each, positions) for each in recorded[outcome.observed_for]])


def _score_cells(bins: pl.DataFrame, history: History, own: Calibration, live: Calibration) -> CountArrays:
    """Return the columns of `group_counts` that sum a score, and how far the live score's log-odds lie above it."""
    rows = _columns(bins := bins.filter(attribute=history.attribute))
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
    return by_group_and_window(bins, cells, history.groups, history.calendar)


def _calibrate(bins: pl.DataFrame, history: History, outcome: OutcomeSpec) -> Calibration | None:
    calendar, bins = history.calendar, bins.filter(attribute=history.attribute).drop_nulls("positive")
    if bins.is_empty():
        return None
    rows, window = _columns(bins), calendar.windows_of(bins["window_start"])
    revealing = revealing_decisions(find_jump(history), outcome)
    for months in CALIBRATION_MONTHS:
        end = int(window.min()) + calendar.windows_in(months)
        if end > calendar.usable(needs_outcomes=True).sum():
            return None
        telling = telling_decision(history.cells, outcome, calendar.windows_in(months))
        decision = next((decision for decision, reveals in revealing.items() if reveals[end]), telling)
        used = (np.where(rows["selected"], "yes", "no") == decision) & (window < end)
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
