"""Traces of a feedback loop: a gap that grows with each retraining, further than the outcomes bear out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from equita.pipeline.measure.cells import fraction
from equita.pipeline.measure.intervals import Flags, Floats
from equita.pipeline.monitor import slow
from equita.pipeline.monitor.anchors import Anchor, anchors
from equita.pipeline.monitor.drift import (
    LEAST_CHANGE,
    SELECTION,
    SURE_OF_SHAPE,
    WINDOWS_FOR_SHAPE,
    Watch,
    family_sizes,
    watches,
)
from equita.pipeline.monitor.findings import Finding, Piece, Restarts, direction_of
from equita.pipeline.monitor.gaps import HORIZON, Gaps, behind, log_odds
from equita.pipeline.monitor.history import History, Integers
from equita.schemas.alerts import Evidence, Kind, Obstacle, Rival, Shape
from equita.schemas.settings import Outcome, Settings
from equita.schemas.vocabulary import METRICS

LEAST_VERSIONS = 3
_FIRST_WINDOWS = 12  # in which scores are held against reports, once
_THRESHOLDS = {
    Evidence.GRADUAL_DRIFT: SURE_OF_SHAPE,
    Evidence.MODEL_VERSIONS: LEAST_VERSIONS,
    Evidence.MOVES_AT_RETRAINING: 0.75,
    Evidence.RECORDS_FOLLOW: 2.0,
}
_OUTRUNS = 3.0
# The outcomes are a second witness here, so the gap need not rule out its own wandering as a drift alert must.
_PERSISTENCE = {0.3: 1.0}


def missing_from_log(settings: Settings) -> list[Obstacle]:
    """What the test needs and the settings do not name."""
    lacks = {
        Obstacle.NO_TIME: not settings.log.time,
        Obstacle.NO_SCORE: not settings.score,
        Obstacle.SCORE_NOT_PROBABILITY: settings.score and not settings.score.is_probability,
        Obstacle.NO_OUTCOME: not settings.outcome,
        Obstacle.NO_MODEL_VERSION: not settings.log.model_version,
    }
    return [obstacle for obstacle, lacking in lacks.items() if lacking]


def rivals(pieces: Sequence[Piece]) -> list[Rival]:
    """The other causes that would leave this evidence."""
    if any(piece.evidence == Evidence.APART_FROM_REPORTS for piece in pieces):
        return [Rival.MISCALIBRATION, Rival.UNEQUAL_REPORTING]
    growing = [Rival.DECAYING_INPUT, Rival.MODEL_CHANGES, Rival.APPLICANTS_CHANGED, Rival.RECORDING_CHANGED]
    return growing if pieces else []


def find_loops(history: History, settings: Settings, restarts: Restarts, alpha: float) -> Iterator[Finding]:
    if missing_from_log(settings) or not settings.outcome or history.new_versions.sum() < LEAST_VERSIONS - 1:
        return
    alphas = alpha / family_sizes(history, [SELECTION])
    held_against = anchors(history.cells, settings, settings.outcome)
    reports = held_against.get(Evidence.OUTRUNS_REPORTS)
    for watch in watches(history, [SELECTION], Kind.FEEDBACK_LOOP, restarts):
        if reports and (settled := _settled_loop(watch, reports, alphas)):
            yield settled
        if growing := _growing_loop(watch, held_against, settings.outcome, alphas):
            yield growing


def _growing_loop(
    watch: Watch, held_against: dict[Evidence, Anchor], outcome: Outcome, alphas: Floats
) -> Finding | None:
    history, cycle = watch.history, watch.history.calendar.cycle
    newest, mature = _looks(watch)
    if not newest.size:
        return None
    change = slow.find_change(watch.gaps.seen_from(newest), cycle, _PERSISTENCE)
    moved = (change.log_evidence >= -np.log(alphas[newest])) & (abs(change.size) >= LEAST_CHANGE)
    moved &= HORIZON - change.start >= WINDOWS_FOR_SHAPE
    if not moved.any():
        return None

    def along_the_drift(gaps: Gaps) -> Floats:
        seen = gaps.only(watch.usable).seen_from(newest).only(mature)
        return np.sign(change.size) * slow.follows(seen, change.curve, cycle)

    needed = {Evidence.GRADUAL_DRIFT: 1 - change.step_share} | _retraining(watch, newest, change)
    if outcome.observed_for == "all":  # otherwise the records follow the decisions by construction
        records = log_odds(*fraction(METRICS["base_rate"], history.cells))
        needed[Evidence.RECORDS_FOLLOW] = along_the_drift(Gaps.between(watch.group, history.reference, *records))
    outruns = {name: along_the_drift(a.excess(watch.group, history.reference)) for name, a in held_against.items()}
    all_needed = np.all([values >= _THRESHOLDS[name] for name, values in needed.items()], axis=0)
    fired = np.flatnonzero(moved & all_needed & np.any([t >= _OUTRUNS for t in outruns.values()], axis=0))
    if not fired.size:
        return None
    first = fired[0]
    pieces = tuple(
        Piece(name, float(values[first]), _THRESHOLDS.get(name, _OUTRUNS))
        for name, values in (needed | outruns).items()
        if np.isfinite(values[first])
    )
    finding = watch.finding(
        Kind.FEEDBACK_LOOP, newest[first], change.start[first], change.size[first], newest[fired[-1]]
    )
    return replace(finding, shape=Shape.GRADUAL, pieces=pieces)


def _looks(watch: Watch) -> tuple[Integers, Flags]:
    """Each look's newest window, and which windows of its horizon were mature at the time.

    A look is taken whenever a window closes, even an empty one: outcomes go on maturing after decisions stop.
    """
    windows = np.arange(len(watch.usable))
    newest = np.maximum.accumulate(np.where(watch.gaps.present, windows, -1))
    mature = np.minimum(watch.history.calendar.mature_at_close, newest + 1)
    looks = np.unique(np.column_stack([newest, mature])[np.isin(newest, watch.looks()[0])], axis=0)
    newest, mature = looks.T
    return newest, newest[:, None] - HORIZON + 1 + np.arange(HORIZON) < mature[:, None]


def _retraining(watch: Watch, newest: Integers, change: slow.Change) -> dict[Evidence, Floats]:
    """The versions released since the change began, and their share of the movement in the mean-score gap."""
    history = watch.history
    scores = log_odds(history.cells["score_sum"], history.cells["scored"])
    gaps = Gaps.between(watch.group, history.reference, *scores).only(watch.usable)
    present = np.flatnonzero(gaps.present)
    moves, with_release = np.zeros((2, len(watch.usable)))
    moves[present[1:]] = np.diff(gaps.value[present])
    # A version released midway has moved only part of its window, and moves the rest in the next.
    released = (np.diff(history.new_versions.cumsum()[present]) > 0) | history.released_midway[present[:-1]]
    with_release[present[1:]] = moves[present[1:]] * released

    def since_the_start(values: Floats) -> Floats:
        total: Floats = (behind(values, newest) * (change.curve > 0)).sum(1)
        return total

    share = np.sign(change.size) * since_the_start(with_release) / np.maximum(abs(since_the_start(moves)), 1e-9)
    return {
        Evidence.MODEL_VERSIONS: since_the_start(history.new_versions),
        Evidence.MOVES_AT_RETRAINING: np.clip(share, 0, 1),
    }


def _settled_loop(watch: Watch, reports: Anchor, alphas: Floats) -> Finding | None:
    """A loop that ran its course before the log began leaves no drift, but scores that reports do not bear out."""
    history, pair = watch.history, [watch.group, watch.history.reference]
    excess = reports.excess(*pair).only(watch.gaps.present & history.calendar.usable(needs_outcomes=True))
    windows = np.flatnonzero(excess.present)[:_FIRST_WINDOWS]
    if len(windows) < _FIRST_WINDOWS:
        return None
    expected, observed = (values[np.ix_(pair, windows)].sum(1) + 0.5 for values in (reports.expected, reports.observed))
    apart = reports.sign * float(np.log(expected / observed) @ [1, -1])
    rate, gap = watch.pooled(windows)
    versions = 1 + history.new_versions[windows[0] + 1 : windows[-1] + 1].sum()
    z = abs(apart) / np.sqrt((1 / observed).sum())
    pieces = (
        Piece(Evidence.MODEL_VERSIONS, float(versions), LEAST_VERSIONS),
        Piece(Evidence.APART_FROM_REPORTS, float(z), max(_OUTRUNS, -float(ndtri(alphas[windows[-1]] / 4)))),
    )
    # A loop exaggerates a gap. Scores that understate one are something else.
    if abs(apart) < LEAST_CHANGE or apart * gap <= 0 or not all(piece.holds for piece in pieces):
        return None
    return Finding(
        Kind.FEEDBACK_LOOP,
        raised_in=history.calendar.name(windows[-1]),
        last_seen_in=history.calendar.name(windows[-1]),
        attribute=history.attribute,
        group_name=history.groups[watch.group],
        reference=history.groups[history.reference],
        metric=SELECTION.name,
        direction=direction_of(gap),
        started_in=history.calendar.start(windows[0]),
        value_after=rate,
        gap_after=gap,
        pieces=pieces,
    )
