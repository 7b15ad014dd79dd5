"""Lay a finding's rates out as a chart, from zero. `templates/board/charts.html.j2` draws it."""

import math
from collections.abc import Mapping
from datetime import date
from typing import Any, NamedTuple

from equita.reports.charts import Axis, Series, Unit
from equita.reports.italian import Grammar
from equita.schemas.findings.monitoring import TrendSection
from equita.schemas.findings.ranked import Finding
from equita.schemas.periods import Grain, window_start

_MAX_DATE_LABELS = 6
_LABEL_HEIGHT = 0.11  # of the vertical axis


class Line(NamedTuple):
    group: str
    series: Series
    label_at: float  # on the vertical axis, clear of the other labels


class LinePlot(NamedTuple):
    x: Axis
    y: Axis
    lines: tuple[Line, ...]
    period: tuple[float, float] | None  # the windows that the finding is measured on
    versions: tuple[int, ...]  # where the model changed
    first_alert: int | None


class FindingPlots:
    """Templates call these as `finding_charts`."""

    def __init__(self, trend: TrendSection, grain: Grain, words: Mapping[str, Any]) -> None:
        self._trend, self._grain, self._words = trend, grain, words

    def bars(self, finding: Finding) -> Axis:
        if overrides := finding.overrides:
            return Axis.spanning([0, *(max(row.model_yes, row.final_yes) / row.n for row in overrides)], "percent")
        return Axis.spanning([0, *(finding.stated(rate.value) for rate in finding.groups)], _unit(finding))

    def lines(self, finding: Finding) -> LinePlot:
        curves = {
            group: tuple(p._replace(y=None if p.y is None else finding.stated(p.y)) for p in points)
            for group, points in finding.trend.items()
        }
        known = {group: [p.y for p in points if p.y is not None] for group, points in curves.items()}
        y = Axis.spanning([0, *(value for values in known.values() for value in values)], _unit(finding))
        labels = _apart({group: values[-1] for group, values in known.items()}, y)
        starts = list(self._trend.windows)[: len(next(iter(curves.values())))]
        pattern, step = self._words["time_axis"][self._grain], math.ceil(len(starts) / _MAX_DATE_LABELS)
        ticks = tuple((at, Grammar(self._words).calendar(start, pattern)) for at, start in enumerate(starts))[::step]
        first, last = finding.period.start, finding.period.end
        inside = [at for at, start in enumerate(starts) if first and last and first <= start <= last]

        def position(day: date | None) -> int | None:
            start = day and window_start(day, self._grain)
            return starts.index(start) if start in starts else None

        changes = {position(version.first_day) for version in self._trend.versions[1:]}
        return LinePlot(
            Axis(-0.5, len(starts) - 0.5, ticks),
            y,
            tuple(Line(group, Series(points), labels[group]) for group, points in curves.items()),
            (inside[0] - 0.5, inside[-1] + 0.5) if 0 < len(inside) < len(starts) else None,
            tuple(sorted(at for at in changes if at is not None)),
            position(finding.first_alert),
        )


def _unit(finding: Finding) -> Unit:
    return "percent" if finding.unit is None else "number"


def _apart(heights: Mapping[str, float], axis: Axis) -> dict[str, float]:
    """The heights, moved just enough to leave room for a label at each."""
    room, placed, below = _LABEL_HEIGHT * (axis.high - axis.low), {}, -math.inf
    for name in sorted(heights, key=heights.__getitem__):
        placed[name] = below = max(heights[name], below + room)
    above = axis.high + room
    for name in reversed(placed):
        placed[name] = above = min(placed[name], above - room)
    return placed
