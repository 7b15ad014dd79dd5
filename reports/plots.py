"""Lay each section's figures out as a chart: its axes, series and marks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import cached_property
from itertools import groupby
from typing import Any

from equita.reports.charts import Axis, Plot, Series, heights
from equita.reports.italian import Grammar, percent
from equita.schemas.findings import Findings
from equita.schemas.findings.common import CurvesByName
from equita.schemas.findings.groups import CalibrationCurves, MetricTable
from equita.schemas.findings.monitoring import GapTrend
from equita.schemas.findings.outcome import TippingCurve
from equita.schemas.periods import window_start
from equita.schemas.spec import Spec
from equita.schemas.views.monitoring import Alert
from equita.schemas.vocabulary import METRICS, Verdict

_MAX_SERIES = 6  # as many as stay distinct in greyscale
_GREY = 4  # the colour of a series that is no group
_WITHIN_ENDS = ("within_low", "within_high")
_SWEPT = ("constrained", "adversarial")
_MAX_MARKERS = 18
_TREND_STEPS = 7  # fewer would round a shared scale far out
_MAX_DATE_LABELS = {"day": 6, "week": 4, "month": 6, "quarter": 4}


class Plots:
    """Templates call these as `charts`. Charts of one sort share their scales, so that equal gaps look equal."""

    def __init__(self, findings: Findings, spec: Spec, words: Mapping[str, Any]) -> None:
        self._trend, self._grain, self._words = findings.trend, spec.every, words
        self._compared = (*findings.groups.attributes, *findings.groups.intersections)
        self._spec = spec
        self._positions = {start: position for position, start in enumerate(findings.trend.windows)}
        self._styled: dict[str, dict[str, int]] = defaultdict(dict)
        listings = [
            (entry.name, [line.rate.group_name for table in entry.comparisons[:1] for line in table.lines])
            for entry in self._compared
        ]
        if not spec.has_decision:
            listings += [(table.attribute, [row.group_name for row in table.rows]) for table in findings.watched]
        for attribute, listed in listings:
            for group in listed if len(listed) <= _MAX_SERIES else listed[:1]:
                self.style(attribute, group)

    def style(self, attribute: str, group: str) -> int:
        """A group's colour, dash and marker, the same in every chart. Of many groups, the first drawn come first."""
        return self._styled[attribute].setdefault(group, len(self._styled[attribute]))

    @cached_property
    def gap_axis(self) -> Axis:
        """The axis of every table's intervals. That of a group too small for a verdict would squeeze the others."""
        gaps = [line.gap for entry in self._compared for table in entry.comparisons for line in table.lines if line.gap]
        ends = ((gap.gap,) if gap.verdict == Verdict.NOT_ASSESSABLE else (gap.ci_low, gap.ci_high) for gap in gaps)
        bands = (self._band(entry.name) for entry in self._compared)
        return Axis.spanning([end for pair in (*bands, *ends) for end in pair], "points")

    def calibration(self, drawn: CalibrationCurves, beside: Iterable[CalibrationCurves], is_probability: bool) -> Plot:
        every = [points for each in beside for points in each.curves.values()]
        series, rates = self._of_groups(drawn.attribute, drawn.curves, markers=True), heights(every)
        scores = [point.x for points in every for point in points]
        if is_probability:
            both = Axis.spanning([*scores, *rates], "percent")
            return Plot(both, both, series, diagonal=True)
        return Plot(Axis.spanning(scores, "number"), Axis.spanning([0, *rates], "percent"), series)

    def tipping(self, curve: TippingCurve, beside: Sequence[TippingCurve]) -> Plot:
        tipping, detection = curve.tipping, curve.tipping.detection
        band = self._band(tipping.attribute) if tipping.target == "verdict" else None
        bands = [
            end for each in beside if each.tipping.target == "verdict" for end in self._band(each.tipping.attribute)
        ]
        return Plot(
            Axis.spanning([*(each.points[0].x for each in beside), 1], "percent"),
            Axis.spanning([0, *bands, *heights(each.points for each in beside)], "points"),
            (Series(curve.points, markers=False, colour=_GREY),),
            y_band=band,
            flags=((detection, percent(detection, 0)),) if detection else (),
        )

    def frontier(self, attribute: str, curves: CurvesByName) -> Plot:
        series = tuple(
            Series(tuple(p._replace(x=100 * p.x) for p in points), method in _SWEPT, style=style, colour=_GREY)
            for style, (method, points) in enumerate(curves.items())
        )
        band = (0, 100 * self._spec.tolerance_of(attribute))
        gaps = Axis.spanning([*band, *(point.x for one in series for point in one.points)], "number")
        return Plot(gaps, Axis.spanning(heights(curves.values()), "percent"), series, x_band=band)

    def roc(self, attribute: str, curves: CurvesByName) -> Plot:
        unit, drawn = Axis.spanning([0, 1], "percent"), dict(list(curves.items())[:_MAX_SERIES])
        return Plot(unit, unit, self._of_groups(attribute, drawn, markers=False), diagonal=True)

    def gap_trend(self, gap: GapTrend) -> Plot:
        every = (points for each in self._trend.gaps for points in each.curves.values())
        bands = (end for each in self._trend.gaps for end in self._band(each.attribute))
        y = Axis.spanning([*bands, *heights(every)], "points", _TREND_STEPS)
        series = self._of_groups(gap.attribute, gap.curves, len(self._positions) <= _MAX_MARKERS)
        return self._over_time(series, y, METRICS[gap.metric].needs_outcomes, gap.alerts, self._band(gap.attribute))

    def metric_axis(self, tables: Sequence[MetricTable]) -> Axis:
        """The axis of the intervals in the tables of one amount, or of one attribute's stages."""
        ends: list[float | None] = []
        for table in tables:
            ends += -(table.judged.tolerance or 0), table.judged.tolerance
            for row in (row for row in table.rows if row.verdict != Verdict.NOT_ASSESSABLE):
                is_within = table.judged.compare == "within_segments"
                ends += (getattr(row, name) for name in (_WITHIN_ENDS if is_within else ("ci_low", "ci_high")))
        return Axis.spanning(ends, "number" if self._spec.metrics[tables[0].metric].has_unit else "points")

    def metric_trend(self, table: MetricTable, beside: Sequence[MetricTable]) -> Plot:
        """A stage's pass rates or an amount's means, from zero."""
        every = heights(points for each in beside for points in each.trend.values())
        y = Axis.spanning([0, *every], "number" if self._spec.metrics[table.metric].has_unit else "percent")
        series = self._of_groups(table.attribute, table.trend, len(self._positions) <= _MAX_MARKERS)
        return self._over_time(series, y, False, (), None)

    def score_trend(self, group: str) -> Plot:
        """One group's scores and outcomes, both in its colour."""
        every = (points for curves in self._trend.scores.values() for points in curves.values())
        markers, colour = len(self._positions) <= _MAX_MARKERS, self.style(self._trend.score_attribute, group)
        curves = self._trend.scores[group]
        series = Series(curves["score"], True, markers, 2, colour), Series(curves["outcome"], True, markers, 0, colour)
        return self._over_time(series, Axis.spanning(heights(every), "percent"), True, (), None)

    def _band(self, attribute: str) -> tuple[float, float]:
        return -self._spec.tolerance_of(attribute), self._spec.tolerance_of(attribute)

    def _of_groups(self, attribute: str, curves: CurvesByName, markers: bool) -> tuple[Series, ...]:
        return tuple(Series(points, True, markers, self.style(attribute, group)) for group, points in curves.items())

    def _over_time(
        self,
        series: tuple[Series, ...],
        y: Axis,
        outcomes: bool,
        alerts: Iterable[Alert],
        band: tuple[float, float] | None,
    ) -> Plot:
        windows, pattern = self._trend.windows, self._words["time_axis"][self._grain]
        ticks = tuple((at, Grammar(self._words).calendar(start, pattern)) for start, at in self._positions.items())
        shaded = {"empty", "open", "immature"} if outcomes else {"empty", "open"}
        stretches = [(str(state), [self._positions[s] for s in own]) for state, own in groupby(windows, windows.get)]
        changes = {self._position(version.first_day) for version in self._trend.versions[1:]}
        return Plot(
            Axis(-0.5, len(windows) - 0.5, ticks[:: math.ceil(len(windows) / _MAX_DATE_LABELS[self._grain])]),
            y,
            series,
            y_band=band,
            shaded=tuple((own[0] - 0.5, own[-1] + 0.5, state) for state, own in stretches if state in shaded),
            notches=tuple(sorted(position for position in changes if position is not None)),
            flags=self._flags(alerts),
        )

    def _position(self, day: date | None) -> int | None:
        return self._positions.get(window_start(day, self._grain)) if day else None

    def _flags(self, alerts: Iterable[Alert]) -> tuple[tuple[float, str], ...]:
        """One line per alert. Those too close for a label each share the first one's."""
        placed = sorted((at, alert.id) for alert in alerts if (at := self._position(alert.raised_in)) is not None)
        labels: dict[int, list[int]] = defaultdict(list)
        for at, number in placed:
            near = next((other for other in labels if at - other <= len(self._positions) / 9), at)
            labels[near].append(number)
        return tuple(
            (at, ", ".join(map(str, labels[at][:3])) + "…" * (len(labels[at]) > 3) if at in labels else "")
            for at in dict(placed)
        )
