"""Hide what page one's gaps would give away. Their verdicts stay; their figures are of the cells that may be shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from math import floor, inf, isclose, log10
from typing import Any

import polars as pl

from equita.pipeline.core.conclude import Judged
from equita.pipeline.core.conclude.explanation import explanation
from equita.pipeline.core.conclude.periods import months_before
from equita.pipeline.core.conclude.spans import dimension_of
from equita.pipeline.core.conclude.statement import stated, without_figures
from equita.pipeline.core.measure.pairs import LIKE, SEGMENTS
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.signed_period import SignedPeriod
from equita.pipeline.core.suppress.sizes import ALL_CASES, group_sizes, sizes_in
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.findings.common import GroupRate
from equita.schemas.findings.conclusion import PageGaps, PageVerdict
from equita.schemas.findings.ranked import Finding
from equita.schemas.hiding import UNNAMED, Pool
from equita.schemas.periods import Period
from equita.schemas.views.measures import TippingPoint
from equita.schemas.views.view import GROUP


class GapHiding:
    """`periods` has the hiding of each period whose tables the report prints, and `previous` the ones before those.

    `signed` are the periods of the final reports.
    """

    def __init__(
        self, judged: Judged, periods: Mapping[Period, Hiding], previous: set[Period], signed: Sequence[SignedPeriod]
    ) -> None:
        self._judged, self._periods, self._spec = judged, periods, judged.spec
        self._altered = [own.period for own in signed if own.is_altered]
        # No new report is written on a signed period that has lost a few people, so nothing else has its exact counts.
        self._exact = {*periods} - {own.period for own in signed if own.period == judged.period and own.has_lost_a_few}
        self._common = periods[judged.period].common
        told = (verdict.finding for verdict in judged.gaps.verdicts)
        self._shown = {*periods, *previous, *(finding.period for finding in (*judged.gaps.others, *told) if finding)}
        self._spans: dict[tuple[Period, int], Hiding] = {}
        self._pools: list[Pool] = []

    def gaps(self) -> PageGaps:
        gaps = self._judged.gaps
        verdicts, others = tuple(map(self._verdict, gaps.verdicts)), tuple(map(self._finding, gaps.others))
        return replace(gaps, verdicts=verdicts, others=others, pools=tuple(dict.fromkeys(self._pools)))

    def _verdict(self, verdict: PageVerdict) -> PageVerdict:
        if not verdict.finding:
            return verdict
        own, finding = verdict.finding, self._finding(verdict.finding)
        if not finding.rates:
            return replace(verdict, finding=finding, outlook=None, tippings=())
        names = {own.group: finding.group, own.reference: finding.reference}
        pooled = self._periods[self._judged.mature].groups.shown_as

        def shown(group: str | None) -> str:
            key = verdict.attribute, str(group)
            return names.get(group) or (group if group and key not in pooled and self._common.has(*key) else UNNAMED)

        def renamed(row: TippingPoint) -> TippingPoint:
            groups = shown(row.group_name), shown(row.reference), shown(row.under_recorded)
            return replace(row, group_name=groups[0], reference=groups[1], under_recorded=groups[2])

        return replace(verdict, finding=finding, tippings=tuple(map(renamed, verdict.tippings)))

    def _finding(self, finding: Finding) -> Finding:
        declared = finding.declared and self._finding(finding.declared)
        if not finding.interval:
            return finding
        for hiding in self._hidings(finding):
            shown = self._under(hiding, finding)
            # A pool, or the cells that are left, may stand in only if they tell the same story.
            if shown and shown.gap is not None and finding.interval[0] <= shown.gap <= finding.interval[1]:
                explained = explanation(shown, hiding.cells, self._spec) if self._shows_alike(hiding, finding) else None
                shown = replace(shown, declared=declared, explanation=explained)
                if finding.period not in self._exact and self._could_be_subtracted(finding, shown):
                    shown = _rounded(shown, self._spec.hide_below)
                if shown:
                    return shown
                break
        tolerance = (finding.measure and finding.measure.tolerance) or self._spec.tolerance_of(finding.attribute)
        bare = replace(without_figures(finding), declared=declared, tolerance=tolerance)
        if self._may_be_named(finding):
            return bare
        return replace(bare, group=None, reference=None, level=finding.level and finding.level._replace(level=None))

    def _could_be_subtracted(self, finding: Finding, shown: Finding) -> bool:
        """Whether its months, less the quarters of other reports, could leave a few people."""
        first, last = finding.period.start or date.min, finding.period.end or date.max
        tables, hide_below = self._judged.tables, self._spec.hide_below
        if hide_below and any((own.start or first) <= last and first <= (own.end or last) for own in self._altered):
            return True
        is_drawn = pl.col("group_name").is_in([rate.group for rate in shown.groups])
        quarters = tables["group_counts"].filter(is_drawn, grain="quarter", attribute=finding.attribute)
        sizes = group_sizes(
            quarters.filter(pl.col("window_start").is_between(first, last)), tables["person_sums"], hide_below
        )
        return bool((sizes["n"] < hide_below).any())

    def _hidings(self, finding: Finding) -> Iterator[Hiding]:
        """Under the report's pools, and then, on months that it does not print, under the groups' own names."""
        period, judged = finding.period, self._judged
        if period in self._periods:
            yield self._periods[period]
            return
        assert finding.measure
        report = self._periods[judged.period].groups
        inside = (each for each in self._shown if each.end and period.end and each.end <= period.end)
        parts = [judged.cells_of(part) for each in sorted(inside, key=str) if (part := months_before(period, each))]
        # A group that is pooled in the period, and has no older case, would show the period's cases by itself.
        older = report.shown_as and months_before(period, judged.spans_of(finding.measure).period)
        present = set(judged.cells_of(older).counts.group_counts.select(GROUP).rows()) if older else set()
        unpooled = Suppression({group: None for group in report.shown_as if group not in present})
        for at, pools in enumerate((report, unpooled) if report.shown_as else (report,)):
            if (period, at) not in self._spans:
                self._spans[period, at] = Hiding(
                    judged.cells_of(period), parts, pools, self._common, finding.measure.name
                )
            yield self._spans[period, at]

    def _under(self, hiding: Hiding, finding: Finding) -> Finding | None:
        """The finding on the cells that this hiding shows."""
        assert finding.measure and finding.group and finding.reference
        metric, dimension, level = finding.measure, dimension_of(finding), finding.level
        names = hiding.names(metric)
        if not dimension and all(attribute != finding.attribute for attribute, _ in names.shown_as):
            return finding
        group, reference = (names.name_of(finding.attribute, name) for name in (finding.group, finding.reference))
        level = level and level._replace(level=hiding.groups.name_of(level.dimension, str(level.level)))
        if not group or not reference or group == reference or (level and not level.level):
            return None
        finding, rows = without_figures(finding), self._judged.spans_of(metric).rows(finding)
        if dimension == LIKE:
            return stated(finding, rows, self._spec) if self._shows_alike(hiding, finding) else None
        rows, pair = (
            hiding.regrouped(rows, metric, dimension),
            {(finding.attribute, group), (finding.attribute, reference)},
        )
        if dimension and (dimension != SEGMENTS or pair & hiding.exposed(metric)):
            rows = rows.join(hiding.kept(metric, dimension), [*GROUP, "level"], "semi", maintain_order="left")
        shown = stated(replace(finding, group=group, reference=reference, level=level), rows, self._spec)
        if shown.group != group:
            return None
        used = {rate.group for rate in shown.groups} | {level and level.level}
        pools = (*hiding.groups.pools, *names.pools)
        self._pools += (pool for pool in pools if pool.metric and pool.name in used)
        return shown

    def _shows_alike(self, hiding: Hiding, finding: Finding) -> bool:
        """Whether the pair's gap between like cases may be shown. Its weights hold for no pool."""
        if not (metric := finding.measure) or metric not in self._spec.like_metrics:
            return False
        pair = {(finding.attribute, name) for name in (finding.group, finding.reference)}
        return pair.isdisjoint(hiding.names(metric).shown_as) and pair.isdisjoint(hiding.exposed_alike(metric))

    def _may_be_named(self, finding: Finding) -> bool:
        """Whether both groups are common ones, and have enough people in the finding's own cells."""
        assert finding.measure
        cells, level, hide_below = self._judged.cells_of(finding.period), finding.level, self._spec.hide_below
        sizes = sizes_in(cells, hide_below, level and level.dimension, finding.measure.hidden_with or ALL_CASES)
        sizes = (sizes.filter(level=level.level) if level else sizes).filter(attribute=finding.attribute)
        pair = sizes.filter(pl.col("group_name").is_in([finding.group, finding.reference]))
        return not ((pair["n"] < hide_below).any() or self._common.rare(pair.select(GROUP).rows()))


def _rounded(finding: Finding, hide_below: int) -> Finding | None:
    """The finding with no exact count, and each figure to a step that `hide_below` cases would make.

    A step of over a tenth would mislead: a group that needs one is left out, and None is returned if the pair does.
    """
    assert finding.rates and finding.interval and finding.gap is not None

    def step(rate: GroupRate) -> float:
        exact = hide_below / rate.total * (1 if finding.unit is None else abs(rate.value) or 1)
        power = 10 ** floor(log10(exact))
        return float(next(size * power for size in (1, 2, 5, 10) if size * power >= exact))

    def to(figure: float, size: float) -> float:
        return round(round(figure / size) * size, 9)

    def rough(rate: GroupRate) -> GroupRate:
        total = round(float(f"{rate.total:.2g}"))
        total = round(to(total, 2 * hide_below)) or total
        return GroupRate(rate.group, values[rate.group] * total, total, values[rate.group])

    size = min(max(map(step, finding.rates)), finding.tolerance / 2 or inf)
    gap, ratio = to(finding.gap, size), finding.ratio
    large = (rate for rate in (*finding.groups, *finding.rates) if rate.total >= 10 * hide_below)
    values = {rate.group: to(rate.value, step(rate)) for rate in large}
    smaller, larger = sorted(finding.rates, key=lambda rate: rate.total)
    if larger.group in values and isclose(finding.rates[0].value - finding.rates[1].value, finding.gap):
        # A reader can add the gap to the larger group's figure, so the smaller's says no more and agrees with both.
        value = round(values[larger.group] + (gap if smaller.group == finding.group else -gap), 9)
        values[smaller.group] = value if finding.unit is not None or finding.is_change else min(max(value, 0), 1)
    if smaller.group not in values:
        return None
    own, other = map(rough, finding.rates)
    if explained := finding.explanation:  # its raw gap is the same one, and follows from its other figures
        figures = {name: getattr(explained.row, name) for name in ("raw_gap", "gap", "ci_low", "ci_high")}
        rough_figures: dict[str, Any] = {name: exact and to(exact, size) for name, exact in figures.items()}
        explained = explained._replace(row=replace(explained.row, **rough_figures))
    return replace(
        finding,
        rounded=True,
        rates=(own, other),
        groups=tuple(rough(rate) for rate in finding.groups if rate.group in values),
        gap=gap,
        interval=(to(finding.interval[0], size), to(finding.interval[1], size)),
        ratio=ratio and ratio._replace(value=floor(ratio.value * 20) / 20),
        cases=finding.cases and (float(f"{abs(gap) * own.total:.2g}") if finding.unit is None else own.total),
        overrides=(),
        explanation=explained,
    )
