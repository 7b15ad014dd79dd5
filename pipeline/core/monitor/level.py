"""Find level alerts: as each window closes (a "look"), judge each chosen parity on the last windows pooled."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.measure.cells import widened
from equita.pipeline.core.measure.like_cells import with_returns_across
from equita.pipeline.core.measure.people import sums_over_spans
from equita.pipeline.core.measure.verdict_tables import parity_verdicts
from equita.pipeline.core.monitor.candidates import AlertCandidate, Checked, alert_key, direction_of
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History
from equita.pipeline.core.sums import key_columns
from equita.schemas.alerts import Check, Kind, Obstacle
from equita.schemas.counts import Counts
from equita.schemas.metrics import Parity
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA, BAND_RATE, Compare, Reason, Verdict

_POOLED_WINDOWS = 12
_OBSTACLES = {
    Reason.NO_OUTCOME: Obstacle.NO_OUTCOME,
    Reason.NO_SCORE: Obstacle.NO_SCORE,
    Reason.OUTCOMES_HIDDEN: Obstacle.OUTCOMES_HIDDEN,
    Reason.OUTCOMES_PENDING: Obstacle.TOO_FEW_WINDOWS,
}
_Part = tuple[str, date, date]  # an attribute, the newest window of one of its looks, and a window that the look pools
_PARTS = {"attribute": pl.String, "newest": pl.Date, "window_start": pl.Date}


def alerted_parities(spec: Spec) -> list[Parity]:
    return [parity for parity in spec.parities if parity.chosen]


class LevelPolicy(NamedTuple):
    """The settings under which a level alert is raised, as the columns of `alerts` keep them."""

    criterion: str
    tolerance: float
    min_ratio: float | None
    compare: Compare | None

    @classmethod
    def of(cls, parity: Parity, attribute: str | None, spec: Spec) -> "LevelPolicy":
        metric = next(iter(parity.metrics), BAND_RATE)
        min_ratio = spec.min_ratio if metric.is_rate else None
        return cls(parity.name, metric.tolerance or spec.tolerance_of(attribute), min_ratio, metric.compare)


def alpha_per_look(parity: Parity, spec: Spec) -> float:
    """In a log with both, the criterion and the watched metrics each take half of α."""
    alpha = ALPHA / LOOKBACK_WINDOWS / (spec.has_decision + bool(spec.watched))
    return alpha if parity.name == spec.criterion else alpha / len(spec.watched)


def check_levels(counts: Counts, histories: list[History], spec: Spec) -> Iterator[tuple[str, Checked]]:
    """Yield each parity's check of each attribute.

    Without log.time one look covers all the cases, and has the full α, so that its alert agrees with the views.
    """
    cells_of = cache(lambda parts: widened(_pooled(counts, parts, spec) if spec.dated else counts, spec))
    for parity in alerted_parities(spec):
        parts = tuple(part for history in histories for part in _parts(parity, history, counts))
        cells, oldest = cells_of(parts), {part[:2]: part[2] for part in reversed(parts)}
        judged = parity_verdicts(parity, cells, spec, alpha_per_look(parity, spec) if spec.dated else ALPHA)
        name = Check.LEVEL if parity.name == spec.criterion else f"{parity.name}_level"
        for attribute in spec.groupings:
            looks = judged.filter(attribute=attribute).to_dicts()
            beyond = [look for look in looks if look["verdict"] == Verdict.BEYOND]
            found = [_candidate(parity, beyond, oldest, counts.references[attribute], spec)] if beyond else []
            yield attribute, Checked(name, found, _tested(looks[-1], cells) if looks else Obstacle.TOO_FEW_WINDOWS)


def _parts(parity: Parity, history: History, counts: Counts) -> Iterator[_Part]:
    calendar, attribute = history.calendar, history.attribute
    restart = history.restarts.get(alert_key(Kind.LEVEL, attribute, about=parity.name))
    usable, starts = calendar.usable(parity.needs_outcomes, restart), calendar.first_days.tolist()
    if parity.compare == "like_cases":  # a look pools only the windows whose rows are at hand
        absent = counts.like_sums.filter(absent=1, attribute=attribute, grain=history.spec.every)
        usable &= ~np.isin(calendar.first_days, absent["window_start"].to_numpy())
    for newest in np.flatnonzero(usable & history.cells["n"].any(0)):
        oldest = max(newest - _POOLED_WINDOWS + 1, usable.argmax())
        yield from ((attribute, starts[newest], start) for start in starts[oldest : newest + 1])


def _pooled(counts: Counts, parts: tuple[_Part, ...], spec: Spec) -> Counts:
    """The counts that the alerted parities read, summed over each look and dated by its newest window."""
    windows, parities = pl.DataFrame(parts, _PARTS, orient="row"), alerted_parities(spec)
    is_read = pl.col("metric").is_in(["selection_rate", *(m.name for p in parities for m in p.metrics or [BAND_RATE])])

    def pooled(rows: pl.DataFrame, is_needed: pl.Expr | bool = True) -> pl.DataFrame:
        key = key_columns(rows)
        # Lazily, so that the twelve copies of each row never stand in memory together.
        copies = rows.lazy().filter(is_needed, grain=spec.every).join(windows.lazy(), ["attribute", "window_start"])
        return copies.with_columns(window_start="newest").drop("newest").group_by(key).sum().sort(key).collect()

    by_segment = any(parity.compare == "within_segments" for parity in parities)
    by_band = any(not parity.metrics for parity in parities)
    is_part = (pl.col("segment").is_null() | by_segment) & is_read
    people = counts.person_sums.filter(is_part, pl.col("score_low").is_null() | by_band)
    return replace(
        counts,
        group_counts=pooled(counts.group_counts),
        score_counts=pooled(counts.score_counts, by_band),
        segment_counts=pooled(counts.segment_counts, by_segment),
        metric_counts=pooled(counts.metric_counts, is_part),
        person_sums=sums_over_spans(people, windows, spec.every) if people.height else people,
        like_sums=with_returns_across(pooled(counts.like_sums), counts.like_sums.filter(grain="all")),
    )


def _tested(look: dict[str, Any], cells: Counts) -> int | Obstacle:
    if look["verdict"] == Verdict.NOT_ASSESSABLE:
        return _OBSTACLES.get(look["reason"], Obstacle.TOO_FEW_CASES)
    groups = cells.group_counts.filter(pl.col(name).eq_missing(look[name]) for name in ("attribute", "window_start"))
    return int(groups.height - look["groups_unassessed"])


def _candidate(
    parity: Parity, beyond: list[dict[str, Any]], oldest: dict[tuple[str, date], date], reference: str, spec: Spec
) -> AlertCandidate:
    first = beyond[0]
    group, other, gap = first["group_low"], first["group_high"], -first["gap"]
    if group == reference:
        group, other, gap = other, group, -gap
    return AlertCandidate(
        Kind.LEVEL,
        raised_in=first["window_start"],
        last_seen_in=beyond[-1]["window_start"],
        attribute=first["attribute"],
        group_name=group,
        reference=other,
        metric=first["metric"],
        direction=direction_of(gap),
        started_in=oldest.get((first["attribute"], first["window_start"])),
        gap_after=gap,
        **LevelPolicy.of(parity, first["attribute"], spec)._asdict(),
        ratio=first["ratio"] if first["on_ratio"] else None,
    )
