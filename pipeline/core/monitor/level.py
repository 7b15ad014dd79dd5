"""Find level alerts: as each window closes (a "look"), judge each chosen parity on the last windows pooled."""

from datetime import date
from functools import cache
from itertools import compress, islice
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.cells import with_person_columns
from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.estimators import MeanEstimator, RateEstimator
from equita.pipeline.core.measure.intervals import Flags, Integers, ratio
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
from equita.schemas.vocabulary import ALPHA, BAND_RATE, Compare, Reason, Verdict

_POOLED_WINDOWS = 12
_BY_BAND, _BY_SEGMENT = ("score_low", "score_high"), ("segment",)
_OBSTACLES = {
    Reason.NO_OUTCOME: Obstacle.NO_OUTCOME,
    Reason.NO_SCORE: Obstacle.NO_SCORE,
    Reason.OUTCOMES_HIDDEN: Obstacle.OUTCOMES_HIDDEN,
    Reason.OUTCOMES_PENDING: Obstacle.TOO_FEW_WINDOWS,
}

Span = tuple[date, date] | None  # the first and the newest window pooled; None without log.time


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
        self._people = cache(lambda span: sums_over_span(people, spec.every, *span) if people.height else None)
        self._pooled, self._judged = cache(self._pool), cache(self._judge)

    def check(self, parity: Parity) -> Checked:
        name = Check.LEVEL if parity.name == self._spec.criterion else f"{parity.name}_level"
        spans, wide = self._spans(parity)
        if not spans:
            return Checked(name, [], Obstacle.TOO_FEW_WINDOWS)
        latest = self._judged(parity, spans[-1])
        tested: int | Obstacle = self._pooled(spans[-1], ()).height - (latest.groups_unassessed or 0)
        if latest.verdict == Verdict.NOT_ASSESSABLE:
            tested = _OBSTACLES.get(latest.reason or Reason.NO_CASES, Obstacle.TOO_FEW_CASES)

        def first_beyond(among: list[Span]) -> list[Span]:
            return list(islice((span for span in among if self._judged(parity, span).verdict == Verdict.BEYOND), 1))

        ends = zip(first_beyond(wide), first_beyond(wide[::-1]), strict=True)
        return Checked(name, [self._candidate(parity, first, last) for first, last in ends], tested)

    def _candidate(self, parity: Parity, first: Span, last: Span) -> AlertCandidate:
        judgement = self._judged(parity, first)
        assert judgement.gap is not None
        group, other, gap = judgement.group_low, judgement.group_high, -judgement.gap
        if group == self._reference:
            group, other, gap = other, group, -gap
        return AlertCandidate(
            Kind.LEVEL,
            raised_in=first and first[1],
            last_seen_in=last and last[1],
            attribute=self._attribute,
            group_name=group,
            reference=other,
            metric=judgement.metric,
            direction=direction_of(gap),
            started_in=first and first[0],
            gap_after=gap,
            **LevelPolicy.of(parity, self._attribute, self._spec)._asdict(),
            ratio=judgement.ratio if judgement.on_ratio else None,
        )

    def _spans(self, parity: Parity) -> tuple[list[Span], list[Span]]:
        """Return the spans of all the looks, and of those that could be beyond."""
        if not (history := self._history):
            whole: list[Span] = [None] if self._rows[()]["n"].sum() else []
            return whole, whole
        restart = history.restarts.get(alert_key(Kind.LEVEL, self._attribute, watched=parity.name))
        calendar, alpha = history.calendar, alpha_per_look(parity, self._spec)
        usable = calendar.usable(parity.needs_outcomes, restart)
        if parity.compare == "like_cases":  # a look pools only the windows whose rows are at hand
            absent = self._like_sums.filter(absent=1, grain=self._spec.every)["window_start"].to_numpy()
            usable &= ~np.isin(calendar.first_days, absent)
        if not (newest := np.flatnonzero(usable & history.cells["n"].any(0))).size:
            return [], []
        oldest, wide = np.maximum(newest - _POOLED_WINDOWS + 1, usable.argmax()), np.ones(len(newest), bool)
        if parity.compare == "within_segments":
            wide = _could_be_beyond_within(parity, history, self._rows[_BY_SEGMENT], oldest, newest, alpha)
        elif parity.compare == "all" and parity.metrics:
            wide = _could_be_beyond(parity, history, oldest, newest, alpha)
        spans: list[Span] = [(calendar.start(a), calendar.start(b)) for a, b in zip(oldest, newest, strict=True)]
        return spans, list(compress(spans, wide))

    def _judge(self, parity: Parity, span: Span) -> Judgement:
        strata = _BY_BAND if not parity.metrics else _BY_SEGMENT if parity.compare == "within_segments" else ()
        groups, parts = self._pooled(span, ()), self._pooled(span, strata)
        if parity.compare == "like_cases":
            whole, sums = {"grain": pl.lit("all"), "window_start": pl.lit(None, pl.Date)}, self._like_sums
            sums = sums.filter(pl.col("window_start").is_between(*span), grain=self._spec.every) if span else sums
            sums = _summed(sums, "attribute", "group_name", "other", "metric").with_columns(**whole)
            groups = with_absent(groups.with_columns(**whole), sums)
            parts = like_cells(groups, with_returns_across(sums, self._like_sums.filter(grain="all")), self._spec)
        # The one look of a log with no dates has the full α, so that its alert agrees with the published verdict.
        alpha = alpha_per_look(parity, self._spec) if span else ALPHA
        window = WindowCounts.of(groups, self._spec, self._attribute)
        return judge(window.comparison(parity, parts.rename({"segment": "level"}, strict=False), alpha))

    def _pool(self, span: Span, strata: tuple[str, ...]) -> pl.DataFrame:
        """Return the cells of the groups, or of their strata, over the span."""
        if not span:
            return self._rows[strata]
        rows = self._rows[strata].filter(pl.col("window_start").is_between(*span))
        rows = _summed(rows, "group_name", *(strata or ["attribute"]))
        if (people := self._people(span)) is None:
            return rows
        sums = people.drop_nulls(strata[0]) if strata else people.filter(OF_WHOLE_GROUP)
        if strata == _BY_SEGMENT:
            sums = across_segments(sums, people.filter(OF_WHOLE_GROUP), ["group_name"])
        return with_person_columns(rows, sums, ["group_name", *strata[:1]])


def _summed(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.group_by(keys).agg(pl.selectors.numeric().sum()).sort(keys)


def _could_be_beyond(parity: Parity, history: History, oldest: Integers, newest: Integers, alpha: float) -> Flags:
    """Flag the looks whose verdict could be `beyond`, so that the others skip the slower full judgement.

    The half-width of a gap's interval is at least 1/√2 of the sum of its two groups' half-widths. People who come
    back only widen it, so they are left out here.
    """
    wide, rules = np.zeros(len(newest), bool), history.rules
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


def _could_be_beyond_within(
    parity: Parity, history: History, segments: pl.DataFrame, oldest: Integers, newest: Integers, alpha: float
) -> Flags:
    """Like `_could_be_beyond`, for an amount within segments."""
    window = np.searchsorted(history.calendar.first_days, segments["window_start"].to_numpy())
    rows = segments.select("group_name", "n", *parity.metrics[0].columns, level="segment", window=window)
    looks = pl.select(window_start=newest, window=pl.int_ranges(pl.lit(oldest), pl.lit(newest) + 1))
    wide = []
    for some in looks.iter_slices(1 + TERMS_AT_ONCE // (len(history.groups) ** 2 * rows["level"].n_unique())):
        pooled = _summed(
            some.explode("window").join(rows, "window").drop("window"), "window_start", "group_name", "level"
        )
        groups = _summed(pooled, "window_start", "group_name")
        comparison = WindowCounts.of_cells(groups, {}, history.rules).comparison(parity, pooled, alpha)
        assert not isinstance(comparison, Reason)
        found = comparison.pairs(*np.triu_indices(comparison.names.shape[1], 1))
        wide.append(found.beyond.any((1, 2)))
    return np.concatenate(wide)
