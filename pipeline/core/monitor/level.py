"""Find level alerts: as each window closes (a "look"), judge the chosen criterion on the last windows pooled."""

from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.criteria import Judgement, judge
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.intervals import Flags
from equita.pipeline.core.measure.people import sums_over_span, with_people, with_person_columns
from equita.pipeline.core.monitor.candidates import AlertCandidate, direction_of
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History, Integers
from equita.schemas.alerts import Kind
from equita.schemas.counts import Counts
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA, BAND_RATE, CRITERIA, METRICS, Verdict

_POOLED_WINDOWS = 12
_ALPHA_PER_LOOK = ALPHA / LOOKBACK_WINDOWS

Span = tuple[date | None, date | None]  # the first and the newest window pooled; None without log.time


class LevelResult(NamedTuple):
    judgement: Judgement
    groups: int


class LevelMonitor:
    """Tests one attribute's criterion. Without log.time there is no history, and one look covers all the cases."""

    def __init__(
        self, attribute: str, counts: Counts, history: History | None, spec: Spec, restart: date | None
    ) -> None:
        self._attribute, self._spec = attribute, spec
        self._reference = counts.references[attribute]
        self._people = counts.person_sums.filter(pl.col("segment").is_null(), attribute=attribute)
        counts = counts if history else with_people(counts)
        self._counts = counts.group_counts.filter(attribute=attribute)
        self._bands = counts.score_counts.filter(attribute=attribute)
        self._history = history
        self._restart = restart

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
            criterion=self._spec.criterion,
            direction=direction_of(gap),
            started_in=first[0],
            gap_after=gap,
            tolerance=self._spec.tolerance_of(self._attribute),
            min_ratio=self._spec.min_ratio,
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
        usable = calendar.usable(CRITERIA[self._spec.criterion].needs_outcomes, self._restart)
        newest = np.flatnonzero(usable & self._history.cells["n"].any(0))
        oldest = np.maximum(newest - _POOLED_WINDOWS + 1, usable.argmax())
        kept = _could_be_beyond(self._history, oldest, newest, self._spec) if only_wide else slice(None)
        return [(calendar.start(a), calendar.start(b)) for a, b in zip(oldest[kept], newest[kept], strict=True)]

    def _is_beyond(self, span: Span) -> bool:
        return self._judge(span).judgement.verdict == Verdict.BEYOND

    def _judge(self, span: Span) -> LevelResult:
        criterion = self._spec.criterion
        first, last = span
        if first is None or last is None:  # tested once, at the full α, so the alert agrees with the published verdict
            return LevelResult(judge(criterion, self._counts, self._bands, self._spec), self._counts.height)
        within = pl.col("window_start").is_between(first, last)
        counts = _summed(self._counts.filter(within), "attribute", "group_name")
        bands = self._bands.clear() if CRITERIA[criterion].metrics else self._bands.filter(within)
        bands = _summed(bands, "group_name", "score_low", "score_high")
        if not self._people.is_empty():
            metrics = CRITERIA[criterion].metrics
            needed = pl.col("metric").is_in(["selection_rate", *(metrics or [BAND_RATE.name])])
            people = self._people.filter(needed, OF_WHOLE_GROUP | (not metrics))
            sums = sums_over_span(people, self._spec.every, first, last)
            counts = with_person_columns(counts, sums.filter(OF_WHOLE_GROUP), ["group_name"])
            bands = with_person_columns(bands, sums.drop_nulls("score_low"), ["group_name", "score_low"])
        return LevelResult(judge(criterion, counts, bands, self._spec, _ALPHA_PER_LOOK), counts.height)


def _summed(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.group_by(keys).agg(pl.selectors.numeric().sum()).sort(keys)


def _could_be_beyond(history: History, oldest: Integers, newest: Integers, spec: Spec) -> Flags:
    """Flag the looks whose verdict could be `beyond`, so that the others skip the slower full judgement.

    The half-width of a gap's interval is at least 1/√2 of the sum of its two groups' half-widths. People who come
    back only widen it, so they are left out here.
    """
    metrics = CRITERIA[spec.criterion].metrics
    wide = np.full(len(newest), not metrics)
    pooled = {
        name: part.cumsum(1)[:, newest] - part.cumsum(1)[:, oldest] + part[:, oldest]
        for name, part in history.cells.items()
    }
    for metric in (METRICS[name] for name in metrics):
        rate = RateEstimator(metric).estimate(pooled, _ALPHA_PER_LOOK)
        value = np.where(fraction(metric, pooled)[1] >= spec.min_cases, rate.value, np.nan)
        low, high = (value + (end - value) / np.sqrt(2) for end in (rate.low, rate.high))
        highest, lowest = np.fmax.reduce(low), np.fmin.reduce(high)
        wide |= (highest - lowest > spec.tolerance_of(history.attribute)) | (lowest < (spec.min_ratio or 0) * highest)
    return wide
