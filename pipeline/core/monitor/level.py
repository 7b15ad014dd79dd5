"""Find level alerts: as each window closes (a "look"), judge each chosen parity on the last windows pooled."""

from collections.abc import Sequence
from functools import cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from equita.pipeline.core.measure.all_pairs import GroupComparison, WindowCounts
from equita.pipeline.core.measure.cells import with_person_columns
from equita.pipeline.core.measure.count_arrays import fraction, of_metric
from equita.pipeline.core.measure.estimators import MeanEstimator, RateEstimator
from equita.pipeline.core.measure.intervals import Flags, ratio
from equita.pipeline.core.measure.judging import TERMS_AT_ONCE, Judgement, judge
from equita.pipeline.core.measure.like_cells import like_cells, with_absent, with_returns_across
from equita.pipeline.core.measure.people import across_segments, sums_over_span
from equita.pipeline.core.measure.tolerance import ratio_limits
from equita.pipeline.core.monitor.candidates import AlertCandidate, Checked, alert_key, direction_of
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, trailing_sum
from equita.pipeline.core.monitor.history import History
from equita.schemas.alerts import Check, Kind, Obstacle
from equita.schemas.counts import Counts
from equita.schemas.metrics import Parity
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import ALPHA, BAND_RATE, METRICS, Compare, Reason, Verdict

_POOLED_WINDOWS = 12
_BY_BAND, _BY_SEGMENT = ("score_low", "score_high"), ("segment",)
_OBSTACLES = {
    Reason.NO_OUTCOME: Obstacle.NO_OUTCOME,
    Reason.NO_SCORE: Obstacle.NO_SCORE,
    Reason.OUTCOMES_HIDDEN: Obstacle.OUTCOMES_HIDDEN,
    Reason.OUTCOMES_PENDING: Obstacle.TOO_FEW_WINDOWS,
}

Span = tuple[int, int]  # the oldest and the newest window pooled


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


class LevelTests:
    """Tests the parities of one attribute, which share the counts of each span.

    `counts` have been through `with_metrics`. Without log.time they have been through `with_people` too: there is no
    history, and one look covers all the cases.
    """

    def __init__(self, attribute: str, counts: Counts, history: History | None, spec: Spec) -> None:
        self._attribute, self._history, self._spec = attribute, history, spec
        self._reference = counts.references.get(attribute)
        self._like_sums = counts.like_sums.filter(attribute=attribute)
        by_strata = {(): counts.group_counts, _BY_BAND: counts.score_counts, _BY_SEGMENT: counts.segment_counts}
        self._rows = {strata: rows.filter(attribute=attribute) for strata, rows in by_strata.items()}
        needed = (metric.name for parity in alerted_parities(spec) for metric in parity.metrics or [BAND_RATE])
        people = counts.person_sums.filter(pl.col("metric").is_in(["selection_rate", *needed]), attribute=attribute)
        self._has_people = bool(history and people.height)
        self._people = cache(lambda span: sums_over_span(people, spec.every, *map(self._start, span)))
        self._cells, self._judged = cache(self._cells_over), cache(self._judge)

    def check(self, parity: Parity) -> Checked:
        name = Check.LEVEL if parity.name == self._spec.criterion else f"{parity.name}_level"
        if not (spans := self._spans(parity)):
            return Checked(name, [], Obstacle.TOO_FEW_WINDOWS)
        latest, wide = self._judged(parity, spans[-1]), list(compress(spans, self._could_be_beyond(parity, spans)))
        tested: int | Obstacle = self._cells(spans[-1], ()).height - (latest.groups_unassessed or 0)
        if latest.verdict == Verdict.NOT_ASSESSABLE:
            tested = _OBSTACLES.get(latest.reason or Reason.NO_CASES, Obstacle.TOO_FEW_CASES)
        first, last = (
            next((span for span in among if self._judged(parity, span).verdict == Verdict.BEYOND), None)
            for among in (wide, reversed(wide))
        )
        return Checked(name, [self._candidate(parity, first, last)] if first and last else [], tested)

    def _candidate(self, parity: Parity, first: Span, last: Span) -> AlertCandidate:
        judgement = self._judged(parity, first)
        assert judgement.gap is not None
        group, other, gap = judgement.group_low, judgement.group_high, -judgement.gap
        if group == self._reference:
            group, other, gap = other, group, -gap
        return AlertCandidate(
            Kind.LEVEL,
            raised_in=self._start(first[1]),
            last_seen_in=self._start(last[1]),
            attribute=self._attribute,
            group_name=group,
            reference=other,
            metric=judgement.metric,
            direction=direction_of(gap),
            started_in=self._start(first[0]),
            gap_after=gap,
            **LevelPolicy.of(parity, self._attribute, self._spec)._asdict(),
            ratio=judgement.ratio if judgement.on_ratio else None,
        )

    def _start(self, window: int) -> Any:
        return self._history.calendar.start(window) if self._history else None

    def _spans(self, parity: Parity) -> list[Span]:
        if not (history := self._history):
            return [(0, 0)] if self._rows[()]["n"].sum() else []
        restart = history.restarts.get(alert_key(Kind.LEVEL, self._attribute, watched=parity.name))
        usable = history.calendar.usable(parity.needs_outcomes, restart)
        if parity.compare == "like_cases":  # a look pools only the windows whose rows are at hand
            absent = self._like_sums.filter(absent=1, grain=self._spec.every)["window_start"].to_numpy()
            usable &= ~np.isin(history.calendar.first_days, absent)
        newest = np.flatnonzero(usable & history.cells["n"].any(0)).tolist()
        return [(max(window - _POOLED_WINDOWS + 1, int(usable.argmax())), window) for window in newest]

    def _judge(self, parity: Parity, span: Span) -> Judgement:
        # The one look of a log with no dates has the full α, so that its alert agrees with the published verdict.
        alpha = alpha_per_look(parity, self._spec) if self._history else ALPHA
        return judge(self._comparison(parity, [span], self._cells(span, ()), self._cells(span, _strata(parity)), alpha))

    def _could_be_beyond(self, parity: Parity, spans: list[Span]) -> Flags:
        """Flag the looks that need the slower full judgement. People who come back only widen an interval."""
        if not self._history:
            return np.ones(1, bool)
        alpha, strata, wide = alpha_per_look(parity, self._spec), _strata(parity), []
        if parity.metrics and parity.compare == "all":
            return _extremes_are_apart(parity, self._history, spans, alpha)
        parts = max(self._rows[strata][strata[0]].n_unique(), 1) if strata else 1
        alpha *= 1 if parity.metrics else parts  # with fewer people than cases, fewer bands may share it
        step = 1 + TERMS_AT_ONCE // (len(self._history.groups) ** 2 * parts)
        for some in (spans[first : first + step] for first in range(0, len(spans), step)):
            groups, divided = (self._pooled(_narrowed(self._rows[own], parity), some, *own) for own in ((), strata))
            found = self._comparison(parity, some, groups, divided, alpha)
            pairs = None if isinstance(found, Reason) else found.pairs(*np.triu_indices(found.names.shape[1], 1))
            wide.append(pairs.beyond.any((1, 2)) if pairs else np.zeros(len(some), bool))
        return np.concatenate(wide)

    def _comparison(
        self, parity: Parity, spans: Sequence[Span], groups: pl.DataFrame, parts: pl.DataFrame, alpha: float
    ) -> GroupComparison | Reason:
        """`groups` and `parts` are pooled over these spans."""
        if parity.compare == "like_cases":
            sums = self._pooled(self._like_sums, spans, "other", "metric")
            groups = with_absent(groups, sums)
            parts = like_cells(groups, with_returns_across(sums, self._like_sums.filter(grain="all")), self._spec)
        window = WindowCounts.of(_narrowed(groups, parity), self._spec, self._attribute)
        return window.comparison(parity, parts.rename({"segment": "level"}, strict=False), alpha)

    def _cells_over(self, span: Span, strata: tuple[str, ...]) -> pl.DataFrame:
        """Return the cells of the groups, or of their strata, with the columns of their people."""
        rows = self._pooled(self._rows[strata], [span], *strata)
        if not self._has_people:
            return rows
        people = self._people(span)
        sums = people.drop_nulls(strata[0]) if strata else people.filter(OF_WHOLE_GROUP)
        if strata == _BY_SEGMENT:
            sums = across_segments(sums, people.filter(OF_WHOLE_GROUP), ["group_name"])
        return with_person_columns(rows, sums, ["group_name", *strata[:1]])

    def _pooled(self, rows: pl.DataFrame, spans: Sequence[Span], *parts: str) -> pl.DataFrame:
        """Sum the rows of each group, or of its parts, over each span, and date them by its newest window."""
        if not self._history:
            return rows
        windows = [(own, newest) for oldest, newest in spans for own in range(oldest, newest + 1)]
        looks = pl.DataFrame(self._history.calendar.first_days[windows], ["window_start", "newest"], orient="row")
        rows, key = rows.filter(grain=self._spec.every).join(looks, "window_start"), [*GROUP_KEY, *parts]
        rows = rows.with_columns(window_start="newest")
        return rows.group_by(key).agg(pl.selectors.numeric().sum()).sort(key)


def _strata(parity: Parity) -> tuple[str, ...]:
    return _BY_BAND if not parity.metrics else _BY_SEGMENT if parity.compare == "within_segments" else ()


def _narrowed(rows: pl.DataFrame, parity: Parity) -> pl.DataFrame:
    """Leave out the columns of other metrics, which are slow to carry."""
    kept = of_metric(dict.fromkeys(rows.columns), METRICS["selection_rate"], *parity.metrics or [BAND_RATE])
    return rows.drop(name for name in rows.columns if "." in name and name not in kept)


def _extremes_are_apart(parity: Parity, history: History, spans: list[Span], alpha: float) -> Flags:
    """Flag the looks in which some pair could be beyond, without comparing every pair.

    The half-width of a gap's interval is at least 1/√2 of the sum of its two groups' half-widths.
    """
    (oldest, newest), wide, rules = np.array(spans).T, np.zeros(len(spans), bool), history.rules
    columns = {name for metric in parity.metrics for name in metric.columns}
    pooled = {name: trailing_sum(history.cells[name], newest + 1, newest + 1 - oldest) for name in columns}
    for metric in parity.metrics:
        total, cases = fraction(metric, pooled)
        value = np.where(cases >= rules.min_cases, ratio(total, cases), np.nan)
        if metric.is_rate:
            _, *ends = RateEstimator(metric).estimate(pooled, alpha)
        else:  # Welch's interval is wider than the normal one
            margin = -ndtri(alpha / 2) * np.sqrt(MeanEstimator(metric).mean(pooled).variance)
            ends = [value - margin, value + margin]
        low, high = (value + (end - value) / np.sqrt(2) for end in ends)
        highest, lowest = np.fmax.reduce(low), np.fmin.reduce(high)
        wide |= highest - lowest > rules.tolerance_of(metric, np.fmin.reduce(abs(value)), 0)
        for limit in ratio_limits(metric, rules.min_ratio):
            higher, lower = (1 - lowest, 1 - highest) if limit.of_complement else (highest, lowest)
            wide |= lower < limit.minimum * higher
    return wide
