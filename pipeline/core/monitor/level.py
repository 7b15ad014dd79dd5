"""Find level alerts: as each window closes (a "look"), judge each chosen parity on the last windows pooled."""

from dataclasses import replace
from datetime import date
from math import comb
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from equita.pipeline.core.measure.cells import with_people, with_person_columns
from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.criteria import Judgement, WindowCounts, judge_comparison
from equita.pipeline.core.measure.estimators import MeanEstimator, RateEstimator
from equita.pipeline.core.measure.intervals import Flags, Integers, ratio
from equita.pipeline.core.measure.like_cells import like_cells, with_absent, with_returns_across
from equita.pipeline.core.measure.people import across_segments, sums_over_span
from equita.pipeline.core.measure.tolerance import ratio_limits
from equita.pipeline.core.monitor.candidates import AlertCandidate, direction_of
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History
from equita.schemas.alerts import Kind
from equita.schemas.counts import Counts
from equita.schemas.metrics import Parity
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA, BAND_RATE, CRITERIA, Compare, Reason, Verdict

_POOLED_WINDOWS = 12
_PAIRS_AT_ONCE = 250_000  # of groups, in all the looks that are screened together
_ALPHA_PER_LOOK = ALPHA / LOOKBACK_WINDOWS
_BY_BAND: tuple[str, ...] = ("score_low", "score_high")
_BY_SEGMENT: tuple[str, ...] = ("segment",)

Span = tuple[date | None, date | None]  # the first and the newest window pooled; None without log.time


class LevelResult(NamedTuple):
    judgement: Judgement
    groups: int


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


class LevelMonitor:
    """Tests one parity on one attribute. Without log.time there is no history, and one look covers all the cases."""

    def __init__(
        self, parity: Parity, attribute: str, counts: Counts, history: History | None, spec: Spec, restart: date | None
    ) -> None:
        """`counts` have been through `with_metrics`."""
        self._parity, self._attribute, self._spec = parity, attribute, spec
        self._reference, self._history, self._restart = counts.references[attribute], history, restart
        # In a log with both, the criterion and the watched metrics each take half of α.
        self._alpha = _ALPHA_PER_LOOK / (spec.has_decision + bool(spec.watched))
        self._alpha /= 1 if parity.name in CRITERIA else len(spec.watched)
        needed = ["selection_rate", *(metric.name for metric in parity.metrics or [BAND_RATE])]
        strata = _BY_BAND if not parity.metrics else _BY_SEGMENT if parity.compare == "within_segments" else None
        people = counts.person_sums.filter(pl.col("metric").is_in(needed), attribute=attribute)
        self._people = people.filter(OF_WHOLE_GROUP | (pl.col(strata[0]).is_not_null() if strata else False))
        counts = counts if history else with_people(replace(counts, person_sums=self._people))
        # The rows that divide each group, where the parity needs them.
        parts, self._strata = (
            counts.segment_counts if strata == _BY_SEGMENT else counts.score_counts,
            strata or _BY_BAND,
        )
        others = pl.selectors.contains(":") - pl.selectors.starts_with(f"{parity.name}.")  # slow to sum at every look
        self._counts = counts.group_counts.filter(attribute=attribute).drop(others)
        self._parts = parts.filter(bool(strata), attribute=attribute).drop(others)
        self._like_sums = counts.like_sums.filter(attribute=attribute)

    def candidate(self) -> AlertCandidate | None:
        spans = self._spans(only_wide=True)
        first = next((span for span in spans if self._is_beyond(span)), None)
        if first is None:
            return None
        last = next(span for span in reversed(spans) if self._is_beyond(span))
        judgement = self._judge(first).judgement
        assert judgement.gap is not None
        group, other, gap = judgement.group_low, judgement.group_high, -judgement.gap
        if group == self._reference:
            group, other, gap = other, group, -gap
        return AlertCandidate(
            Kind.LEVEL,
            raised_in=first[1],
            last_seen_in=last[1],
            attribute=self._attribute,
            group_name=group,
            reference=other,
            metric=judgement.metric,
            direction=direction_of(gap),
            started_in=first[0],
            gap_after=gap,
            **LevelPolicy.of(self._parity, self._attribute, self._spec)._asdict(),
            ratio=judgement.ratio if judgement.on_ratio else None,
        )

    def latest(self) -> LevelResult | None:
        spans = self._spans(only_wide=False)
        return self._judge(spans[-1]) if spans else None

    def _spans(self, only_wide: bool) -> list[Span]:
        if not self._history:
            return [(None, None)]
        calendar = self._history.calendar
        if not len(calendar):
            return []
        usable = calendar.usable(self._parity.needs_outcomes, self._restart)
        if self._parity.compare == "like_cases":  # a look pools only the windows whose rows are at hand
            absent = self._like_sums.filter(absent=1, grain=self._spec.every)["window_start"].to_numpy()
            usable = usable & ~np.isin(calendar.first_days[: len(usable)], absent)
        newest = np.flatnonzero(usable & self._history.cells["n"].any(0))
        oldest = np.maximum(newest - _POOLED_WINDOWS + 1, usable.argmax())
        kept: Flags | slice = slice(None)
        if only_wide and self._strata == _BY_SEGMENT:
            kept = _could_be_beyond_within(self._parity, self._history, self._parts, oldest, newest, self._alpha)
        elif only_wide and self._parity.compare == "all":
            kept = _could_be_beyond(self._parity, self._history, oldest, newest, self._alpha)
        return [(calendar.start(a), calendar.start(b)) for a, b in zip(oldest[kept], newest[kept], strict=True)]

    def _is_beyond(self, span: Span) -> bool:
        return self._judge(span).judgement.verdict == Verdict.BEYOND

    def _judge(self, span: Span) -> LevelResult:
        first, last = span
        if first is None or last is None:  # tested once, at the full α, so the alert agrees with the published verdict
            return self._result(self._counts, self._parts, self._like_sums, ALPHA)
        within = pl.col("window_start").is_between(first, last)
        counts = _summed(self._counts.filter(within), "attribute", "group_name")
        parts = _summed(self._parts.filter(within), "group_name", *self._strata)
        if not self._people.is_empty():
            sums, stratum = sums_over_span(self._people, self._spec.every, first, last), self._strata[0]
            of_groups, of_parts = sums.filter(OF_WHOLE_GROUP), sums.drop_nulls(stratum)
            if self._strata == _BY_SEGMENT:
                of_parts = across_segments(of_parts, of_groups, ["group_name"])
            counts = with_person_columns(counts, of_groups, ["group_name"])
            parts = with_person_columns(parts, of_parts, ["group_name", stratum])
        return self._result(counts, parts, self._like_sums.filter(within, grain=self._spec.every), self._alpha)

    def _result(self, counts: pl.DataFrame, parts: pl.DataFrame, like_sums: pl.DataFrame, alpha: float) -> LevelResult:
        if self._parity.compare == "like_cases":
            whole = {"grain": pl.lit("all"), "window_start": pl.lit(None, pl.Date)}
            sums = _summed(like_sums, "attribute", "group_name", "other", "metric").with_columns(**whole)
            counts = with_absent(counts.with_columns(**whole), sums)
            parts = like_cells(counts, with_returns_across(sums, self._like_sums.filter(grain="all")), self._spec)
        window = WindowCounts.of(counts, parts, self._spec, self._attribute)
        return LevelResult(judge_comparison(window.comparison(self._parity, alpha), window.groups), counts.height)


def _summed(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.group_by(keys).agg(pl.selectors.numeric().sum()).sort(keys)


def _could_be_beyond(parity: Parity, history: History, oldest: Integers, newest: Integers, alpha: float) -> Flags:
    """Flag the looks whose verdict could be `beyond`, so that the others skip the slower full judgement.

    The half-width of a gap's interval is at least 1/√2 of the sum of its two groups' half-widths. People who come
    back only widen it, so they are left out here.
    """
    wide = np.full(len(newest), not parity.metrics)
    pooled = {
        name: part.cumsum(1)[:, newest] - part.cumsum(1)[:, oldest] + part[:, oldest]
        for name, part in history.cells.items()
        if any(name in metric.columns for metric in parity.metrics)
    }
    for metric in parity.metrics:
        total, cases = fraction(metric, pooled)
        value = np.where(cases >= history.rules.min_cases, ratio(total, cases), np.nan)
        if metric.is_rate:
            _, *ends = RateEstimator(metric).estimate(pooled, alpha)
        else:  # Welch's interval is wider than the normal one
            margin = -ndtri(alpha / 2) * np.sqrt(MeanEstimator(metric).mean(pooled).variance)
            ends = [value - margin, value + margin]
        low, high = (value + (end - value) / np.sqrt(2) for end in ends)
        highest, lowest = np.fmax.reduce(low), np.fmin.reduce(high)
        wide |= highest - lowest > history.rules.tolerance_of(metric, np.fmin.reduce(abs(value)), 0)
        for limit in ratio_limits(metric, history.rules.min_ratio):
            higher, lower = (1 - lowest, 1 - highest) if limit.of_complement else (highest, lowest)
            wide |= lower < limit.minimum * higher
    return wide


def _could_be_beyond_within(
    parity: Parity, history: History, segments: pl.DataFrame, oldest: Integers, newest: Integers, alpha: float
) -> Flags:
    """Like `_could_be_beyond`, for an amount within segments: each pair is tried at the look's whole α."""
    (metric,), groups, starts = parity.metrics, len(history.groups), history.calendar.first_days
    window, group = np.searchsorted(starts, segments["window_start"].to_numpy()), pl.col("group_name")
    rows = segments.with_columns(window=window, group=group.cast(pl.Enum(history.groups)).to_physical())
    looks = pl.DataFrame({"oldest": oldest, "newest": newest}).with_row_index("look")
    looks = looks.select(pl.col("look").cast(pl.Int64), window=pl.int_ranges("oldest", pl.col("newest") + 1))
    wide = [np.zeros(0, bool)]
    for some in looks.iter_slices(1 + _PAIRS_AT_ONCE // groups**2):
        spread = some.with_columns(pl.col("look") - pl.min("look")).explode("window").join(rows, "window")
        pooled = spread.group_by("segment", place=pl.col("look") * groups + pl.col("group")).agg(
            pl.sum("n", *metric.columns)
        )
        shape = WindowCounts([], {"n": np.zeros((some.height, groups))}, pooled, history.rules, pooled)
        comparison = shape.comparison(parity, alpha * max(comb(groups, 2), 1))
        assert not isinstance(comparison, Reason)
        wide.append(np.ravel((comparison.excess(comparison.gaps()).low > 0).any((1, 2, 3))))
    return np.concatenate(wide)
