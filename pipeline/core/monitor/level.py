"""Find level alerts: as each window closes (a "look"), judge each rule on the last windows pooled."""

from datetime import date
from math import comb
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.count_arrays import fraction
from equita.pipeline.core.measure.criteria import Judgement, WindowCounts, judge, judge_comparison
from equita.pipeline.core.measure.estimators import MeanEstimator, RateEstimator
from equita.pipeline.core.measure.further_verdicts import metric_comparison
from equita.pipeline.core.measure.intervals import Flags, ratio
from equita.pipeline.core.measure.people import across_segments, sums_over_span, with_people, with_person_columns
from equita.pipeline.core.monitor.candidates import AlertCandidate, direction_of
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS
from equita.pipeline.core.monitor.history import History, Integers
from equita.schemas.alerts import Kind
from equita.schemas.counts import Counts
from equita.schemas.further_metrics import amount_of, judged_metrics, tolerance_of_metric
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.spec import Compare, Spec
from equita.schemas.vocabulary import ALPHA, BAND_RATE, CRITERIA, METRICS, Metric, Verdict

_POOLED_WINDOWS = 12
_PAIRS_AT_ONCE = 250_000  # of groups, in all the looks that are screened together
_ALPHA_PER_LOOK = ALPHA / LOOKBACK_WINDOWS
_BY_BAND: tuple[str, ...] = ("score_low", "score_high")
_BY_SEGMENT: tuple[str, ...] = ("segment",)

Span = tuple[date | None, date | None]  # the first and the newest window pooled; None without log.time


class LevelResult(NamedTuple):
    judgement: Judgement
    groups: int


class LevelRule(NamedTuple):
    """What a level alert tests: the chosen criterion, or one further metric."""

    name: str
    metrics: tuple[Metric, ...]  # empty for calibration
    tolerance: float
    min_ratio: float | None
    compare: Compare | None  # for an amount
    alpha: float  # of each look

    @property
    def is_criterion(self) -> bool:
        return self.name in CRITERIA


def level_rules(spec: Spec, attribute: str | None) -> list[LevelRule]:
    """Return the attribute's rules. In a log with both, the criterion and the further metrics each take half of α."""
    further, rules = judged_metrics(spec), []
    alpha = _ALPHA_PER_LOOK / (2 if further and spec.has_decision else 1)
    if spec.has_decision:
        metrics = tuple(METRICS[name] for name in CRITERIA[spec.criterion].metrics)
        rules.append(LevelRule(spec.criterion, metrics, spec.tolerance_of(attribute), spec.min_ratio, None, alpha))
    for metric in further:
        amount, tolerance = amount_of(metric.name, spec), tolerance_of_metric(metric.name, attribute, spec)
        min_ratio, compare = spec.min_ratio if metric.is_rate else None, amount.compare if amount else None
        rules.append(LevelRule(metric.name, (metric,), tolerance, min_ratio, compare, alpha / len(further)))
    return rules


class LevelMonitor:
    """Tests one rule on one attribute. Without log.time there is no history, and one look covers all the cases.

    For a further metric, `counts` must have been through `with_further_metrics`.
    """

    def __init__(
        self, rule: LevelRule, attribute: str, counts: Counts, history: History | None, spec: Spec, restart: date | None
    ) -> None:
        self._rule, self._attribute, self._spec = rule, attribute, spec
        self._reference = counts.references[attribute]
        needed = ["selection_rate", *(metric.name for metric in rule.metrics or [BAND_RATE])]
        strata = _BY_BAND if not rule.metrics else _BY_SEGMENT if rule.compare == "within_segments" else None
        people = counts.person_sums.filter(pl.col("metric").is_in(needed), attribute=attribute)
        self._people = people.filter(OF_WHOLE_GROUP | (pl.col(strata[0]).is_not_null() if strata else False))
        counts = counts if history else with_people(counts)
        self._counts = counts.group_counts.filter(attribute=attribute)
        # The rows that divide each group, where the rule needs them.
        parts = counts.segment_counts if strata == _BY_SEGMENT else counts.score_counts
        self._parts, self._strata = parts.filter(bool(strata), attribute=attribute), strata or _BY_BAND
        if not rule.is_criterion:  # summing the other further metrics at every look would be slow
            others = pl.selectors.contains(":") - pl.selectors.starts_with(f"{rule.name}.")
            self._counts, self._parts = self._counts.drop(others), self._parts.drop(others)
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
            criterion=self._rule.name,
            direction=direction_of(gap),
            started_in=first[0],
            gap_after=gap,
            tolerance=self._rule.tolerance,
            min_ratio=self._rule.min_ratio,
            compare=self._rule.compare,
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
        usable = calendar.usable(self._rule.is_criterion and CRITERIA[self._rule.name].needs_outcomes, self._restart)
        newest = np.flatnonzero(usable & self._history.cells["n"].any(0))
        oldest = np.maximum(newest - _POOLED_WINDOWS + 1, usable.argmax())
        kept: Flags | slice = slice(None)
        if only_wide and self._strata == _BY_SEGMENT:
            kept = _could_be_beyond_within(self._rule, self._history, self._parts, oldest, newest, self._spec)
        elif only_wide:
            kept = _could_be_beyond(self._rule, self._history, oldest, newest, self._spec)
        return [(calendar.start(a), calendar.start(b)) for a, b in zip(oldest[kept], newest[kept], strict=True)]

    def _is_beyond(self, span: Span) -> bool:
        return self._judge(span).judgement.verdict == Verdict.BEYOND

    def _judge(self, span: Span) -> LevelResult:
        first, last = span
        if first is None or last is None:  # tested once, at the full α, so the alert agrees with the published verdict
            return self._result(self._counts, self._parts, ALPHA)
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
        return self._result(counts, parts, self._rule.alpha)

    def _result(self, counts: pl.DataFrame, parts: pl.DataFrame, alpha: float) -> LevelResult:
        if self._rule.is_criterion:
            return LevelResult(judge(self._rule.name, counts, parts, self._spec, alpha), counts.height)
        window, segments = WindowCounts.of(counts, parts, self._spec), None
        if self._strata == _BY_SEGMENT:
            segments = parts.join(counts.select("group_name").with_row_index("place"), "group_name")
        comparison = metric_comparison(self._rule.metrics[0], window, segments, self._spec, alpha)
        return LevelResult(judge_comparison(comparison, window.groups), counts.height)


def _summed(rows: pl.DataFrame, *keys: str) -> pl.DataFrame:
    return rows.group_by(keys).agg(pl.selectors.numeric().sum()).sort(keys)


def _could_be_beyond(rule: LevelRule, history: History, oldest: Integers, newest: Integers, spec: Spec) -> Flags:
    """Flag the looks whose verdict could be `beyond`, so that the others skip the slower full judgement.

    The half-width of a gap's interval is at least 1/√2 of the sum of its two groups' half-widths. People who come
    back only widen it, so they are left out here.
    """
    wide = np.full(len(newest), not rule.metrics)
    pooled = {
        name: part.cumsum(1)[:, newest] - part.cumsum(1)[:, oldest] + part[:, oldest]
        for name, part in history.cells.items()
        if any(name in metric.columns for metric in rule.metrics)
    }
    for metric in rule.metrics:
        total, cases = fraction(metric, pooled)
        value = np.where(cases >= spec.min_cases, ratio(total, cases), np.nan)
        if metric.is_rate:
            _, *ends = RateEstimator(metric).estimate(pooled, rule.alpha)
        else:  # Welch's interval is wider than the normal one
            margin = -ndtri(rule.alpha / 2) * np.sqrt(MeanEstimator(metric).mean(pooled).variance)
            ends = [value - margin, value + margin]
        low, high = (value + (end - value) / np.sqrt(2) for end in ends)
        highest, lowest = np.fmax.reduce(low), np.fmin.reduce(high)
        wide |= highest - lowest > rule.tolerance
        if rule.min_ratio:
            wide |= lowest < rule.min_ratio * highest
    return wide


def _could_be_beyond_within(
    rule: LevelRule, history: History, segments: pl.DataFrame, oldest: Integers, newest: Integers, spec: Spec
) -> Flags:
    """Like `_could_be_beyond`, for an amount within segments: each pair is tried at the look's whole α."""
    (metric,), groups, starts = rule.metrics, len(history.groups), history.calendar.first_days
    window, group = np.searchsorted(starts, segments["window_start"].to_numpy()), pl.col("group_name")
    rows = segments.with_columns(window=window, group=group.cast(pl.Enum(history.groups)).to_physical())
    looks = pl.DataFrame({"oldest": oldest, "newest": newest}).with_row_index("look")
    looks = looks.select(pl.col("look").cast(pl.Int64), window=pl.int_ranges("oldest", pl.col("newest") + 1))
    rules, wide = VerdictRules.of(spec, history.attribute), [np.zeros(0, bool)]
    for some in looks.iter_slices(1 + _PAIRS_AT_ONCE // groups**2):
        spread = some.with_columns(pl.col("look") - pl.min("look")).explode("window").join(rows, "window")
        pooled = spread.group_by("segment", place=pl.col("look") * groups + pl.col("group")).agg(
            pl.sum("n", *metric.columns)
        )
        shape = WindowCounts([], {"n": np.zeros((some.height, groups))}, segments.clear(), rules)
        comparison = metric_comparison(metric, shape, pooled, spec, rule.alpha * max(comb(groups, 2), 1))
        wide.append(np.ravel((comparison.gaps().low > rule.tolerance).any((1, 2, 3))))
    return np.concatenate(wide)
