"""Make a finding of two groups' rates: who fares worse, by how many cases, and what to draw."""

from collections.abc import Mapping
from typing import Any

from equita.schemas.findings.common import CurvesByName, GroupRate, Point
from equita.schemas.findings.ranked import Finding
from equita.schemas.safe_figures import TREND_RATES, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import METRICS

# The rates that count outcomes, each with the decision that those outcomes bear out. None is a score band's.
_OF_OUTCOMES = {"ppv": "yes", "npv": "no", "base_rate": "yes", None: "yes"}
_MAX_BARS = 6
_MAX_LINES = 3
_MIN_WINDOWS = 3


def rate_finding(
    data: SafeFigures,
    rates: Mapping[str, GroupRate],
    pair: tuple[str, str],
    gap: float,
    interval: tuple[float | None, float | None],
    **fields: Any,
) -> Finding:
    """The finding on `pair`, turned so that its group is the one that fares worse.

    `gap` and `interval` are of the first minus the second. `fields` are those of `Finding`, with attribute and metric.
    """
    spec, attribute, metric = data.spec, fields["attribute"], fields["metric"]
    (group, reference), (low, high) = pair, interval
    ends = None if low is None or high is None else (low, high)
    if (gap > 0) != _higher_is_worse(spec, metric):
        group, reference, gap, ends = reference, group, -gap, ends and (-ends[1], -ends[0])
    drawn = drawn_groups(data, attribute, rates, group, reference)
    return Finding(
        group=group,
        reference=reference,
        rates=(rates[group], rates[reference]),
        gap=gap,
        interval=ends,
        tolerance=spec.tolerance_of(attribute),
        min_ratio=spec.min_ratio if metric and METRICS[metric].is_rate else None,
        cases=abs(gap) * rates[group].total if metric is None or METRICS[metric].is_rate else None,
        complement=spec.outcome is not None and _OF_OUTCOMES.get(metric) not in (None, spec.outcome.yes_predicts),
        groups=tuple(rates[name] for name in drawn),
        trend={} if fields.get("level") else rate_trend(data, attribute, metric, [group, reference, *drawn]),
        **fields,
    )


def _higher_is_worse(spec: Spec, metric: str | None) -> bool:
    if metric in ("ppv", "npv"):  # fewer of its decisions are borne out
        return False
    # More positives at one score mean that the score, and so the yeses, run too low for the group.
    return (spec.yes_is == "adverse") != (metric is None)


def drawn_groups(data: SafeFigures, attribute: str, rates: Mapping[str, GroupRate], *pair: str) -> list[str]:
    """The pair and the largest other groups that have cases enough: bands rising, or else the largest first."""
    stated, by_size = data.spec.attributes.get(attribute), sorted(rates, key=lambda name: (-rates[name].total, name))
    others = [name for name in by_size if name not in pair and rates[name].total >= data.spec.min_cases]
    drawn, bands = {*pair, *others[: _MAX_BARS - len(pair)]}, stated.band_names if stated else ()
    return [name for name in dict.fromkeys([*bands, *by_size]) if name in drawn]


def rate_trend(data: SafeFigures, attribute: str, metric: str | None, groups: list[str]) -> CurvesByName:
    """The groups' rates up to the end of the report's period; empty unless the first two have a few windows."""
    end, starts = data.decisions.period.end, data.trend_windows["window_start"].sort().to_list()
    starts = [start for start in starts if not end or start <= end]
    rows = TREND_RATES.rows(data.trend, attribute=attribute, metric=metric)
    known = {(row.group_name, row.window_start): row.value for row in rows}
    curves = {
        group: tuple(Point(position, known.get((group, start))) for position, start in enumerate(starts))
        for group in list(dict.fromkeys(groups))[:_MAX_LINES]
    }
    long = {g: points for g, points in curves.items() if sum(point.y is not None for point in points) >= _MIN_WINDOWS}
    return long if long.keys() >= set(groups[:2]) else {}
