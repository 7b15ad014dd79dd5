"""Hide what page one's gaps would give away. Their verdicts stay; their figures are of the cells that may be shown."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import date
from math import floor, inf, log10

import polars as pl

from equita.pipeline.core.conclude import Judged
from equita.pipeline.core.conclude.explanation import explanation
from equita.pipeline.core.conclude.periods import months_before
from equita.pipeline.core.conclude.spans import dimension_of
from equita.pipeline.core.conclude.statement import stated, without_figures
from equita.pipeline.core.measure.pairs import LIKE, SEGMENTS
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.sizes import sizes_in
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.findings.common import GroupRate
from equita.schemas.findings.conclusion import PageGaps, PageVerdict
from equita.schemas.findings.ranked import Finding
from equita.schemas.hiding import UNNAMED, Pool
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.views.view import GROUP, GROUP_KEY
from equita.schemas.vocabulary import Verdict


class GapHiding:
    """`periods` has the hiding of each period whose tables the report prints, and `previous` the ones before those.

    `altered` are the signed periods that may have changed by a few people since.
    """

    def __init__(
        self,
        judged: Judged,
        periods: Mapping[Period, Hiding],
        previous: Collection[Period],
        names: CommonNames,
        altered: Collection[Period],
    ) -> None:
        self._altered = altered
        self._judged, self._periods, self._common, self._spec = judged, periods, names, judged.spec
        stated = [
            *judged.gaps.others,
            *(verdict.finding for verdict in judged.gaps.verdicts if verdict.finding and self._is_told(verdict)),
        ]
        self._shown = {*periods, *previous, *(finding.period for finding in stated)}
        self._spans: dict[tuple[Period, bool], Hiding] = {}
        self._pools: list[Pool] = []

    def gaps(self) -> PageGaps:
        gaps = self._judged.gaps
        verdicts, others = tuple(map(self._verdict, gaps.verdicts)), tuple(map(self._finding, gaps.others))
        return replace(gaps, verdicts=verdicts, others=others, pools=tuple(dict.fromkeys(self._pools)))

    def _is_told(self, verdict: PageVerdict) -> bool:
        """Whether the board's pages may state its pair: the shares of yes stand in for a criterion with no verdict."""
        return verdict.verdict == Verdict.BEYOND or verdict.parity in (*self._spec.headline, self._spec.parities[0])

    def _verdict(self, verdict: PageVerdict) -> PageVerdict:
        if not (verdict.finding and self._is_told(verdict)):
            return replace(verdict, finding=None)
        own, finding = verdict.finding, self._finding(verdict.finding)
        if not finding.rates:
            return replace(verdict, finding=finding, outlook=None, tippings=())
        names = {own.group: finding.group, own.reference: finding.reference}
        pools = self._periods[self._judged.mature].groups

        def shown(group: str | None) -> str:
            is_named = (
                group
                and (verdict.attribute, group) not in pools.shown_as
                and self._common.has(verdict.attribute, group)
            )
            return names.get(group) or (str(group) if is_named else UNNAMED)

        tippings = (
            replace(
                row,
                group_name=shown(row.group_name),
                reference=shown(row.reference),
                under_recorded=shown(row.under_recorded),
            )
            for row in verdict.tippings
        )
        return replace(verdict, finding=finding, tippings=tuple(tippings))

    def _finding(self, finding: Finding) -> Finding:
        declared = finding.declared and self._finding(finding.declared)
        if not finding.interval:
            return finding
        for hiding in self._hidings(finding):
            shown = self._under(hiding, without_figures(finding))
            # A pool, or the cells that are left, may stand in only if they tell the same story.
            if shown and shown.gap is not None and finding.interval[0] <= shown.gap <= finding.interval[1]:
                explained = explanation(shown, hiding.cells, self._spec) if self._shows_alike(hiding, finding) else None
                if finding.period not in self._periods and self._could_be_subtracted(finding, shown):
                    shown = _rounded(shown, self._spec.hide_below)
                return replace(shown, declared=declared, explanation=explained)
        bare = replace(
            without_figures(finding),
            declared=declared,
            tolerance=(finding.measure and finding.measure.tolerance) or self._spec.tolerance_of(finding.attribute),
        )
        if self._may_be_named(finding):
            return bare
        return replace(bare, group=None, reference=None, level=finding.level and finding.level._replace(level=None))

    def _could_be_subtracted(self, finding: Finding, shown: Finding) -> bool:
        """Whether its months, less the quarters of other reports, could leave a few people."""
        first, last = finding.period.start or date.min, finding.period.end or date.max
        if self._spec.hide_below and any(
            (own.start or first) <= last and first <= (own.end or last) for own in self._altered
        ):
            return True
        tables = self._judged.tables
        quarters = tables["group_counts"].filter(
            pl.col("window_start").is_between(first, last),
            pl.col("group_name").is_in([rate.group for rate in shown.groups]),
            grain="quarter",
            attribute=finding.attribute,
        )
        people = tables["person_sums"].filter(OF_WHOLE_GROUP, metric="selection_rate")
        sizes = quarters.join(people, GROUP_KEY, "left").select(pl.coalesce("people", "n")).to_series()
        return bool((sizes < self._spec.hide_below).any())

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
        for is_pooled in (True, False) if report.shown_as else (True,):
            # A group that is pooled in the period, and has no older case, would show the period's cases by itself.
            older = months_before(period, judged.spans_of(finding.measure).periods[0])
            present = set(judged.cells_of(older).counts.group_counts.select(GROUP).rows()) if older else set()
            pools = (
                report
                if is_pooled
                else Suppression(shown_as={group: None for group in report.shown_as if group not in present})
            )
            if (period, is_pooled) not in self._spans:
                self._spans[period, is_pooled] = Hiding(
                    judged.cells_of(period), parts, pools, self._common, finding.measure.name
                )
            yield self._spans[period, is_pooled]

    def _under(self, hiding: Hiding, finding: Finding) -> Finding | None:
        """The finding on the cells that this hiding shows."""
        assert finding.measure and finding.group and finding.reference
        metric, dimension, level = finding.measure, dimension_of(finding), finding.level
        names = hiding.names(metric)
        group, reference = (names.name_of(finding.attribute, name) for name in (finding.group, finding.reference))
        level = level and level._replace(level=hiding.groups.name_of(level.dimension, str(level.level)))
        if not group or not reference or group == reference or (level and not level.level):
            return None
        if dimension == LIKE:
            rows = self._judged.spans_of(metric).rows(finding)
            return stated(finding, rows, self._spec) if self._shows_alike(hiding, finding) else None
        rows = hiding.regrouped(self._judged.spans_of(metric).rows(finding), metric, dimension)
        is_whole = dimension == SEGMENTS and hiding.exposed(metric).isdisjoint(
            (finding.attribute, name) for name in (group, reference)
        )
        if dimension and not is_whole:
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
        sizes = sizes_in(
            self._judged.cells_of(finding.period),
            finding.level and finding.level.dimension,
            finding.measure.hidden_with or "selection_rate",
            self._spec.hide_below,
        )
        sizes = sizes.filter(
            pl.col("group_name").is_in([finding.group, finding.reference]), attribute=finding.attribute
        )
        sizes = sizes.filter(level=finding.level.level) if finding.level else sizes
        return all(
            n >= self._spec.hide_below and self._common.has(finding.attribute, name)
            for name, n in sizes["group_name", "n"].rows()
        )


def _rounded(finding: Finding, hide_below: int) -> Finding:
    """The finding with no exact count, and each figure to a step that `hide_below` cases would make."""
    assert finding.rates and finding.interval and finding.gap is not None

    def step(rate: GroupRate) -> float:
        exact = hide_below / rate.total * (1 if finding.unit is None else abs(rate.value) or 1)
        power = 10 ** floor(log10(exact))
        return float(next(size * power for size in (1, 2, 5, 10) if size * power >= exact))

    def to(figure: float, size: float) -> float:
        return round(round(figure / size) * size, 9)

    def rough(rate: GroupRate) -> GroupRate:
        value, total = to(rate.value, step(rate)), round(float(f"{rate.total:.2g}"))
        total = round(to(total, 2 * hide_below)) or total
        return GroupRate(rate.group, value * total, total, value)

    size, (own, other) = min(max(map(step, finding.rates)), finding.tolerance / 2 or inf), map(rough, finding.rates)
    gap, ratio = to(finding.gap, size), finding.ratio
    return replace(
        finding,
        rounded=True,
        rates=(own, other),
        groups=tuple(map(rough, finding.groups)),
        gap=gap,
        interval=(to(finding.interval[0], size), to(finding.interval[1], size)),
        ratio=ratio and ratio._replace(value=floor(ratio.value * 20) / 20),
        cases=finding.cases and (float(f"{abs(gap) * own.total:.2g}") if finding.unit is None else own.total),
        overrides=(),
    )
