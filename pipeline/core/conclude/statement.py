"""State a gap: its two groups' figures on its months, who fares worse, and what it would take to settle it."""

from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl

from equita.pipeline.core.conclude.periods import SPAN_MONTHS
from equita.pipeline.core.conclude.spans import dimension_of
from equita.pipeline.core.measure.compare import Comparison, compare, growth_needed
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, to_arrays
from equita.pipeline.core.measure.decision_parts import has_extreme_values, override_effects
from equita.pipeline.core.measure.intervals import ratio
from equita.pipeline.core.measure.pairs import Pairs, pair_up
from equita.pipeline.core.measure.tolerance import is_on_the_limit, ratio_columns, ratio_limits
from equita.schemas.findings.common import GroupRate
from equita.schemas.findings.conclusion import Outlook
from equita.schemas.findings.ranked import Finding, Overridden, Ratio
from equita.schemas.periods import Period, shift, window_end
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Metric

_OF_OUTCOMES = {"ppv": "yes", "npv": "no", "base_rate": "yes"}  # rates of outcomes, and the decision that they bear out
_MAX_BARS = 6


def stated(finding: Finding, rows: pl.DataFrame, spec: Spec) -> Finding:
    """The finding with its figures, turned so that its group fares worse. `rows` are as `Spans.rows` gives them.

    It stays without figures if the rows lack either group.
    """
    metric = finding.measure
    assert metric
    pair = _pair(finding, rows, spec)
    if np.isnan((found := compare(metric, pair, finding.alpha)).gap.low).any():
        return finding
    effect = None
    if metric.between and not dimension_of(finding):
        model, final = (compare(spec.metrics[name], pair, finding.alpha).gap for name in metric.between)
        effect = override_effects(found.gap, model, final).item()
    # Where people narrow the model's gap, it is the model that wrongs a group.
    if (found.gap.value.item() > 0) != (metric.higher_is_worse != (effect == "narrows")) and found.gap.value.item():
        finding = replace(finding, group=finding.reference, reference=finding.group)
        found = compare(metric, pair := pair._replace(first=pair.second, second=pair.first), finding.alpha)
    first, second = pair.side_cells(metric, *map(spec.metric, metric.between))
    gap, low, high = (part.item() for part in found.gap)
    # Within segments the values are over the same mix of them. A band's are not net of the score, as its gap is.
    values = (
        [found.first.value, found.second.value]
        if pair.strata
        else [ratio(*fraction(metric, side)) for side in (first, second)]
    )
    own, other = (
        GroupRate(str(name), value.item() * cases.item(), round(cases.item()), value.item())
        for name, value, cases in zip((finding.group, finding.reference), values, found.cases, strict=True)
    )
    return replace(
        finding,
        rates=(own, other),
        gap=gap,
        interval=(low, high),
        tolerance=np.asarray(found.tolerance).item(),
        ratio=_ratio(metric, found, spec),
        cases=abs(gap) * own.total if metric.is_share else own.total if metric.has_unit else None,
        complement=spec.outcome is not None and _OF_OUTCOMES.get(metric.name) not in (None, spec.outcome.yes_predicts),
        groups=(own, other)
        if pair.strata or finding.level or finding.compare == "like_cases"
        else _drawn(finding, _in_level(finding, rows), spec),
        extreme_values=metric.skewed
        and finding.compare != "like_cases"
        and any(
            has_extreme_values(metric, {name: values.sum() for name, values in side.items()})
            for side in (first, second)
        ),
        overrides=tuple(_overridden(metric, *side) for side in ((own, first), (other, second))) if effect else (),
        override_effect=effect,
    )


def without_figures(finding: Finding) -> Finding:
    return replace(
        finding,
        rates=None,
        gap=None,
        interval=None,
        ratio=None,
        cases=None,
        groups=(),
        extreme_values=False,
        overrides=(),
        override_effect=None,
    )


def outlook(finding: Finding, rows: pl.DataFrame, spec: Spec, strict: float, loose: float) -> Outlook | None:
    """For an inconclusive gap, which takes `strict` to be beyond and `loose` to be within."""
    if not (metric := finding.measure):
        return None
    pair = _pair(finding, rows, spec)
    found, lenient = (compare(metric, pair, alpha) for alpha in (strict, loose))
    if np.isnan(found.gap.low).any():
        return None
    growth = growth_needed(metric, pair, strict if found.over.value.item() > 0 else loose).item()
    smallest = np.asarray(found.tolerance + (found.gap.high - found.gap.low) / 2).item()
    on_ratio = bool(max(-lenient.gap.low.item(), lenient.gap.high.item()) <= finding.tolerance)
    if np.isnan(growth) or (not on_ratio and is_on_the_limit(finding.gap or 0, finding.tolerance, growth)):
        return Outlook(smallest, on_ratio)
    cases = max(ceil((growth - 1) * np.sum(pair.sides(pair.cells["n"]))), 1)
    if not finding.days:
        return Outlook(smallest, on_ratio, cases)
    months = Period.of_months(*finding.days).months
    more = max(ceil((growth - 1) * months), 1)
    fits = months + more <= (max(SPAN_MONTHS) if finding.period.start else months + max(SPAN_MONTHS))
    return Outlook(
        smallest, on_ratio, cases, window_end(shift(finding.days[1], "month", more), "month") if fits else None
    )


def _in_level(finding: Finding, rows: pl.DataFrame) -> pl.DataFrame:
    level = finding.level.level if finding.level else finding.band
    return rows if level is None else rows.filter(level=level)


def _pair(finding: Finding, rows: pl.DataFrame, spec: Spec) -> Pairs:
    names = {"attribute": finding.attribute, "group_name": finding.group, "reference": finding.reference}
    return pair_up(
        pl.DataFrame(names, dict.fromkeys(names, pl.String)), _in_level(finding, rows), spec, dimension_of(finding)
    )


def _ratio(metric: Metric, found: Comparison, spec: Spec) -> Ratio | None:
    if not (limits := ratio_limits(metric, spec.min_ratio)):
        return None
    columns = ratio_columns(limits, found.first, found.second, found.tolerance, bool(spec.min_ratio))
    value, minimum, of_complement, decides = (
        columns[name].item() for name in ("ratio", "min_ratio", "of_complement", "on_ratio")
    )
    return Ratio(value, minimum, of_complement, decides) if value is not None and (decides or value < minimum) else None


def _drawn(finding: Finding, rows: pl.DataFrame, spec: Spec) -> tuple[GroupRate, ...]:
    """The pair and the largest other groups that have cases enough: bands rising, or else the largest first."""
    assert finding.measure
    sums = zip(rows["group_name"], *fraction(finding.measure, to_arrays(rows, spec)), strict=True)
    rates = {name: GroupRate(name, float(k), round(n), float(k / n)) for name, k, n in sums if n}
    by_size, pair = sorted(rates, key=lambda name: (-rates[name].total, name)), (finding.group, finding.reference)
    others = [name for name in by_size if name not in pair and rates[name].total >= spec.min_cases]
    drawn, own = {*pair, *others[: _MAX_BARS - len(pair)]}, spec.attributes.get(finding.attribute)
    return tuple(rates[name] for name in dict.fromkeys([*(own.band_names if own else ()), *by_size]) if name in drawn)


def _overridden(metric: Metric, rate: GroupRate, cells: CountArrays) -> Overridden:
    model, final, changed = (
        round(cells[name].item()) for name in (*(f"{name}.total" for name in metric.between), str(metric.squares))
    )
    return Overridden(
        rate.group, rate.total, model, final, (changed + final - model) // 2, (changed - final + model) // 2
    )
