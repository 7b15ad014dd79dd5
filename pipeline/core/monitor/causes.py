"""Split the change behind an alert among the levels of each dimension, and name those where it is concentrated.

Arrays are [span, side, level]. The spans are before and after the change, or one alone for a standing gap. The sides
are the group and the reference.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri

from equita.pipeline.core.count.breakdown import Breakdown
from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.measure.count_arrays import fraction, to_arrays, total
from equita.pipeline.core.measure.estimators import rate_variance
from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.pipeline.core.monitor.alert_spans import AlertRow, alert_metric, alert_spans, in_span
from equita.pipeline.core.sums import tally
from equita.schemas.alerts import Shape
from equita.schemas.counts import Counts
from equita.schemas.periods import shift
from equita.schemas.person_sums import excess
from equita.schemas.spec import Spec
from equita.schemas.views.causes import ALERT_CAUSES
from equita.schemas.vocabulary import ALPHA, POOLED, Metric

# Besides points, a change can be even in log-odds, or as a multiple of the rate or of its complement.
_SCALES: tuple[tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]], ...] = (
    (logit, expit),
    (np.log, np.exp),
    (lambda p: -np.log1p(-p), lambda x: -np.expm1(-x)),
)
_MIN_EXCESS = 0.2  # of a level's own change: with millions of cases, any two levels differ measurably
_MOVED_Z = 2.0
_MIN_WINDOW_CASES = 5
_MEDIAN_CHI_SQUARE = 0.455
_START_ERROR = timedelta(28)  # at least: days and weeks are also tested in blocks of four weeks


@dataclass(frozen=True)
class LevelSums:
    """One dimension's numerators and denominators around an alert."""

    levels: list[str]
    metric: Metric
    k: Floats
    n: Floats
    squares: Floats
    dispersion: Floats  # the variance of each level's gap from window to window, over its sampling variance
    throughout: Flags  # the levels that have cases in every window of the last span, beside other levels
    # With log.person, [side, level] over the whole log: no span has more people, or a larger design effect.
    people: Floats | float = np.inf
    design_effect: Floats | float = 1

    @classmethod
    def of(cls, rows: pl.DataFrame, alert: AlertRow, spec: Spec) -> Self | None:
        """None if the group or the reference has no case in a span."""
        metric, spans = alert_metric(alert, spec), alert_spans(alert)
        assert metric
        rows = rows.filter(attribute=alert["attribute"])
        sides = _sides(rows, alert)
        rows = rows.filter(pl.col("group_name").is_in(list(sides)))
        rows = pl.concat(in_span(rows, span).with_columns(span=position) for position, span in enumerate(spans))
        if rows.is_empty():
            return None
        # Causes outlive the rows, so a rare value, which may be a person's, must not be kept by name.
        name = pl.when(pl.sum("n").over("level") >= spec.hide_below).then("level").otherwise(pl.lit(POOLED))
        side, window = pl.col("group_name").replace_strict(sides), pl.col("window_start").fill_null(date.min)
        at = rows.select("span", side, name.rank("dense") - 1, window.rank("dense") - 1).to_numpy().T
        levels, cells = rows.select(name.unique().sort()).to_series().to_list(), to_arrays(rows, spec)
        columns = *fraction(metric, cells), total(cells, [metric.squares] if metric.squares else metric.numerator)
        by_window = np.array(tally(columns, tuple(at), (len(spans), 2, len(levels), at[-1].max() + 1)))
        k, n, squares = by_window.sum(-1)
        if not n.sum(2).all():
            return None
        present = by_window[1, -1].any(0)[:, at[-1, at[0] == len(spans) - 1].min() :]  # in the last span's windows
        throughout = present.all(1) & (present.sum(0) > 1).all()
        return cls(levels, metric, k, n, squares, _dispersion(metric, *by_window.sum(1)), throughout)

    def with_people(self, level_sums: pl.DataFrame, alert: AlertRow) -> Self:
        """Allow for people who come back, given the dimension's `breakdown_sums` over the whole log."""
        people, design_effect = np.full(self.n.shape[1:], np.inf), np.ones(self.n.shape[1:])
        sides, rows = _sides(level_sums, alert), level_sums.filter(metric=self.metric.restates or self.metric.name)
        rows = rows.filter(pl.col("group_name").is_in(list(sides)), pl.col("level").is_in(self.levels))
        rows = rows.select("group_name", "level", "people", effect=1 + excess() / pl.col("cases"))
        for group, level, persons, effect in rows.rows():
            at = sides[group], self.levels.index(level)
            people[at], design_effect[at] = np.ceil(persons), effect
        return replace(self, people=people, design_effect=design_effect)

    @property
    def rates(self) -> Floats:
        return ratio(self.k, self.n)

    @property
    def overall(self) -> Floats:
        """The rates of all levels together, as [span, side, 1]."""
        return ratio(self.k.sum(2, keepdims=True), self.n.sum(2, keepdims=True))

    @property
    def direction(self) -> float:
        return float(np.sign(gap_change(self.overall)[0]))

    @property
    def variance(self) -> Floats:
        """Of each level's `gap_change`."""
        each = (
            rate_variance(self.k, self.n)
            if self.metric.is_rate
            else _spread(self.k, self.n, self.squares, (0, 1)) / np.maximum(self.n, 1)
        )
        return np.asarray((each * np.maximum(self.dispersion, self.design_effect)).sum((0, 1)))

    @property
    def moved(self) -> Flags:
        """The levels whose own gap moved measurably, the way that the whole did."""
        return np.asarray(self.direction * gap_change(self.rates) > _MOVED_Z * np.sqrt(self.variance))

    def with_baselines(self) -> Self:
        """Give a level that is new the earlier counts of all levels, to be measured against."""
        new = ~self.n[0].any(0) & (np.arange(len(self.n)) < len(self.n) - 1)[:, None, None]
        k, n, squares = (np.where(new, part.sum(2, keepdims=True), part) for part in (self.k, self.n, self.squares))
        return replace(self, k=k, n=n, squares=squares)


def _sides(rows: pl.DataFrame, alert: AlertRow) -> dict[str, int]:
    """The alert's group and its reference as the rows spell them, each with its position."""
    pair = [group_key(alert["group_name"]), group_key(alert["reference"])]
    return {name: pair.index(key) for name in rows["group_name"].unique() if (key := group_key(name)) in pair}


def gap_change(rates: Floats) -> Floats:
    """From [span, side, ...]: the gap after less the gap before; with one span, the gap."""
    gaps = rates[:, 0] - rates[:, 1]
    return np.asarray(gaps[-1] - gaps[:-1].sum(0))


def find_causes(alert: AlertRow, breakdown: Breakdown, counts: Counts, spec: Spec) -> pl.DataFrame:
    """Return the alert's rows of `alert_causes`; none if it is on no metric, or its decisions are not in the counts."""
    by_dimension = breakdown.monitor_counts if alert_metric(alert, spec) else {}
    found = {name: sums for name, rows in by_dimension.items() if (sums := LevelSums.of(rows, alert, spec))}
    if found and counts.person_sums.height:
        people = breakdown.sums.filter(grain="all", attribute=alert["attribute"])
        found = {name: sums.with_people(people.filter(dimension=name), alert) for name, sums in found.items()}
    testable = {name: _testable(sums, name == breakdown.version_dimension, spec) for name, sums in found.items()}
    critical = -ndtri(ALPHA / 2 / max(sum(tried.sum() for tried in testable.values()), 1))
    after, frames = alert_spans(alert)[-1], []
    shared = {"alert": alert["id"], "measured_to": after and after.end - timedelta(1)}
    for name, sums in found.items():
        version = name == breakdown.version_dimension and _version_that_began(alert, sums, counts.model_versions)
        levels = {"dimension": name, "level": sums.levels, "named": testable[name] & _concentrated(sums, critical)}
        began = {"began_with_change": [level == version for level in sums.levels]}
        frames.append(pl.DataFrame(shared | levels | began | _figures(sums)))
    return ALERT_CAUSES.conform(pl.concat(frames)) if frames else ALERT_CAUSES.frame()


def _spread(k: Floats, n: Floats, squares: Floats, over: Any) -> Floats:
    """The variance of one case, pooled over these axes."""
    within = np.maximum(squares - np.nan_to_num(ratio(k * k, n)), 0).sum(over, keepdims=True)
    return np.asarray(np.maximum(within / np.maximum(np.maximum(n - 1, 0).sum(over, keepdims=True), 1), 1e-18))


def _dispersion(metric: Metric, k: Floats, n: Floats, squares: Floats) -> Floats:
    """Estimate it from successive windows, with the few large jumps capped: a real change is among those.

    The same swings stand further out of a large level's sampling noise, so the excess grows with the level's size.
    """
    enough = n.min(0) >= _MIN_WINDOW_CASES
    pooled = (k.sum(-1, keepdims=True) + 1) / (n.sum(-1, keepdims=True) + 2)
    variance = ratio(pooled * (1 - pooled) if metric.is_rate else _spread(k, n, squares, -1), n).sum(0)
    squares = np.diff(gap_change(ratio(k, n)[None])) ** 2 / (variance[:, 1:] + variance[:, :-1])
    used = enough[:, 1:] & enough[:, :-1]
    squares, sizes = squares[used], n.sum((0, 2)) / np.maximum(n.any(0).sum(1), 1)
    if not squares.size:
        return np.ones(len(sizes))
    cap = 9 * max(float(np.median(squares)) / _MEDIAN_CHI_SQUARE, 1)
    extra = max(squares.clip(max=cap).mean() - 1, 0)
    return np.asarray(1 + extra * np.maximum(sizes / np.average(sizes, weights=used.sum(1)), 1))


def _testable(sums: LevelSums, is_version: bool, spec: Spec) -> Flags:
    """The levels with cases enough, in them and in the others.

    After a change, versions are compared only if they ran side by side: else the later one just shows a later time.
    """
    n = np.minimum(sums.with_baselines().n, sums.people)
    others = _others(np.where(n.all((0, 1)), n, 0))
    enough = np.minimum(n, others).min((0, 1)) >= spec.min_cases
    return np.asarray(enough & sums.throughout if is_version and len(n) > 1 else enough)


def _others(values: Floats) -> Floats:
    """For each level, the sum over the other levels."""
    return np.asarray(values.sum(-1, keepdims=True) - values)


def _concentrated(whole: LevelSums, critical: float) -> Flags:
    """Flag the levels whose gap moved measurably further than it would have, had it moved as the others' did."""
    sums, direction = whole.with_baselines(), whole.direction
    rates, own = sums.rates, direction * gap_change(sums.rates)
    # The others keep the same weights in every span and side, so that a change of mix does not move them.
    weight = np.nan_to_num(1 / ratio(1, sums.n).sum((0, 1)))
    rest = ratio(_others(weight * np.nan_to_num(rates)), _others(weight))
    variance = sums.variance + ratio(_others(weight**2 * sums.variance), _others(weight) ** 2)
    edge, further = 0.5 / (sums.n + 2), own - direction * gap_change(rest)
    if sums.metric.is_rate:
        scales, inside, rest_inside = _SCALES, rates.clip(edge, 1 - edge), rest.clip(1e-4, 1 - 1e-4)
    else:  # a positive amount can change evenly as a multiple, too
        is_positive = sums.metric.has_unit and not ((rates <= 0).any() or (rest <= 0).any())
        scales, inside, rest_inside = _SCALES[1:2] * is_positive, rates, rest
    for scale, back in scales:
        expected = back(scale(inside[-1, 0]) - gap_change(scale(inside)) + gap_change(scale(rest_inside)))
        further = np.minimum(further, direction * (inside[-1, 0] - expected))
    moved = own > _MOVED_Z * np.sqrt(sums.variance)
    return np.asarray(moved & (further > critical * np.sqrt(variance)) & (further > _MIN_EXCESS * own))


def _figures(sums: LevelSums) -> dict[str, Floats]:
    """A rate is Σ w·r over the levels, and Δ(w·r) = mean(w)·Δr + mean(r)·Δw: treatment, and mix."""
    rates, weights = sums.rates, sums.n / sums.n.sum(2, keepdims=True)
    gaps, has_before = rates[:, 0] - rates[:, 1], len(rates) > 1
    if has_before:
        filled = _filled(rates, sums.overall[:, 0] - sums.overall[:, 1])
        treatment, mix = gap_change(weights.mean(0) * filled), gap_change(filled.mean(0) * weights)
    else:
        filled = _filled(rates, _gap_within_levels(sums))
        treatment = gap_change(weights.mean(1, keepdims=True) * filled)
        mix = gap_change(filled.mean(1, keepdims=True) * weights)
    change, before = gap_change(sums.overall).round(12), 1 if has_before else np.nan
    return {
        "share_of_change": ratio(treatment + mix, change),
        "treatment_share": ratio(treatment, change),
        "mix_share": ratio(mix, change),
        "gap_before": gaps[0] * before,
        "gap_after": gaps[-1],
        "weight_before": weights[0, 0] * before,
        "weight_after": weights[-1, 0],
        "reference_weight_before": weights[0, 1] * before,
        "reference_weight_after": weights[-1, 1],
        "cases": np.nan_to_num(np.where(sums.n > 0, np.minimum(sums.n, sums.people), np.inf).min((0, 1)), posinf=0),
    }


def _gap_within_levels(sums: LevelSums) -> Floats:
    """The mean gap in the levels that hold both groups, as [span, 1]; 0 if none does."""
    weight = np.nan_to_num(1 / ratio(1, sums.n).sum(1))
    gaps = np.nan_to_num(sums.rates[:, 0] - sums.rates[:, 1])
    return np.nan_to_num(ratio((weight * gaps).sum(1, keepdims=True), weight.sum(1, keepdims=True)))


def _filled(rates: Floats, usual_gaps: Floats) -> Floats:
    """The rates, with that span's usual gap where a level has no case: else a new or a sparse level counts as mix."""
    reference = _either(_either(rates[:, 1], rates[::-1, 1]), rates[:, 0] - usual_gaps)
    reference = np.nan_to_num(_either(reference, reference[::-1]))
    return np.stack([_either(rates[:, 0], reference + usual_gaps), reference], axis=1)


def _either(first: Floats, second: Floats) -> Floats:
    return np.where(np.isnan(first), second, first)


def _version_that_began(alert: AlertRow, sums: LevelSums, versions: pl.DataFrame) -> str | None:
    """The one model version first used about when the change began, unless the gap moved at another time than it."""
    if len(sums.n) == 1:
        return None
    start, grain = alert["started_in"], alert["grain"]
    end, first_days = shift(start, grain, 1), dict(versions.group_by("model_version").agg(pl.min("first_day")).rows())
    error, raised_by = max(end - start, _START_ERROR), shift(alert["raised_in"], grain, 1)
    oldest = min(first_days.values(), default=None)
    near = {name: day for name, day in first_days.items() if start - error <= day < min(end + error, raised_by)}
    near = {name: day for name, day in near.items() if day != oldest}
    if len(near) > 1 and alert["shape"] != Shape.GRADUAL:
        near = {name: day for name, day in near.items() if start <= day < end}
    if len(near) != 1:
        return None
    ((version, day),) = near.items()
    moved = {level for level, flag in zip(sums.levels, sums.moved, strict=True) if flag}
    return None if version in moved or (moved and day >= end) else str(version)
