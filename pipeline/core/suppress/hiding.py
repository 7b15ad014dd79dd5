"""Decide, for any metric, under which names a period's groups are shown, and which of their parts are withheld.

A large group may have few cases at a stage, or few amounts. Each such metric pools its own small groups, so that it
costs the other figures nothing.
"""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from equita.pipeline.core.measure.pairs import BANDS, SEGMENTS
from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.pools import is_small
from equita.pipeline.core.suppress.sizes import sizes_in
from equita.pipeline.core.suppress.strata import safe_cells
from equita.pipeline.core.suppress.suppression import Suppression, summed
from equita.schemas.counts import Counts
from equita.schemas.hiding import Pool
from equita.schemas.spec import DAY, Spec
from equita.schemas.text import fold
from equita.schemas.views.view import GROUP
from equita.schemas.vocabulary import INTERSECTION_JOINER, METRICS, POOLED, Metric

_c = pl.col
_ALL_CASES = "selection_rate"
_CELL = [*GROUP, "level"]


class Hiding:
    def __init__(
        self,
        cells: PeriodCells,
        parts: Sequence[PeriodCells],
        pools: Suppression,
        names: CommonNames,
        own_pools: str | None = None,
    ) -> None:
        """`parts` are months of the period that follow by subtraction, and must be safe too.

        `pools` are the report's. For months that they were not planned on, `own_pools` names the metric to pool for.
        """
        self.cells, self._periods, self._common, self._spec = cells, [cells, *parts], names, names.spec
        self._kept: dict[tuple[str, str], pl.DataFrame] = {}
        self.groups = self._refined(pools, self._sizes(None, _ALL_CASES), own_pools)[0] if own_pools else pools

    def names(self, metric: Metric) -> Suppression:
        return self._by_metric[metric.hidden_with] if metric.hidden_with else self.groups

    @property
    def metric_pools(self) -> tuple[Pool, ...]:
        return tuple(pool for names in self._by_metric.values() if names is not self.groups for pool in names.pools)

    def hides(self, column: str, metric: pl.Expr) -> pl.Expr:
        """True for the rows whose group in `column` is not shown under its own name for their `metric`."""
        hidden = self.groups.hides(column)
        for name, names in self._by_metric.items():
            if names is not self.groups:
                family = [each.name for each in self._spec.metrics.values() if each.hidden_with == name]
                hidden |= metric.is_in(family).fill_null(False) & names.hides(column)
        return hidden

    def regrouped(self, rows: pl.DataFrame, metric: Metric, dimension: str | None) -> pl.DataFrame:
        """Cells summed under the names shown. Another attribute's levels are its groups, and are pooled as those."""
        return _regrouped(rows, self.names(metric), self.groups, dimension)

    def kept(self, metric: Metric, dimension: str) -> pl.DataFrame:
        """The attribute, group_name and level of the cells that may be shown, under the names shown."""
        sized_by = metric.hidden_with or _ALL_CASES
        # The segments keep the cells of their own table: two choices could give away what each of them hides.
        dimension = SEGMENTS if dimension == self._spec.segment_name else dimension
        if (sized_by, dimension) not in self._kept:
            kept = self._safe(dimension, sized_by, self.names(metric))
            if metric.hidden_with:  # its cases may be nearly all of a cell's
                withheld = self.names(metric).rename(self.withheld(METRICS[_ALL_CASES], dimension))
                kept = kept.join(withheld, _CELL, "anti")
            self._kept[sized_by, dimension] = kept
        return self._kept[sized_by, dimension]

    def withheld(self, metric: Metric, dimension: str) -> pl.DataFrame:
        """The other cells, with their size `n`."""
        sizes = sizes_in(self.cells, dimension, metric.hidden_with or _ALL_CASES, self._spec.hide_below)
        return self.regrouped(sizes, metric, dimension).join(self.kept(metric, dimension), _CELL, "anti")

    def exposed(self, metric: Metric) -> set[tuple[str, str]]:
        """The groups whose gap within segments would give a withheld cell away.

        Any such cell does, where the report prints the others. Where it prints none, it takes a group with no large
        segment, or with a single one, whose gap could be subtracted from its overall one.
        """
        if not metric.hidden_with:
            return set(self.withheld(metric, SEGMENTS).select(GROUP).rows())
        hide_below = self._spec.hide_below
        sizes = self.regrouped(sizes_in(self.cells, SEGMENTS, metric.hidden_with, hide_below), metric, SEGMENTS)
        small = _c("n") < hide_below
        groups = sizes.group_by(GROUP).agg(
            exposed=small.all() | (small.any() & (_c("n").filter(small).sum() < hide_below) & ((~small).sum() == 1))
        )
        return set(groups.filter("exposed").select(GROUP).rows())

    def exposed_alike(self, metric: Metric) -> set[tuple[str, str]]:
        """The same for the gap between like cases. Only a lone factor whose cells are printed has known weights."""
        spec = self._spec
        names = [fold(name) for name, column in spec.factors.items() if column != DAY]
        printed = (name for name in (*spec.dimensions, *spec.attributes) if [fold(name)] == names)
        return {group for name in printed for group in self.withheld(metric, name).select(GROUP).rows()}

    def _sizes(self, dimension: str | None, metric: str) -> list[pl.DataFrame]:
        return [sizes_in(cells, dimension, metric, self._spec.hide_below) for cells in self._periods]

    def _safe(self, dimension: str, sized_by: str, names: Suppression) -> pl.DataFrame:
        every_group = _without_withholding(names, self.cells.counts, self._spec)
        sizes = self._sizes(dimension, sized_by)
        sizes += [sizes_in(self.cells, BANDS, "base_rate", self._spec.hide_below)] if dimension == BANDS else []
        cells, *others = (_regrouped(rows, every_group, self.groups.pooling_only(), dimension) for rows in sizes)
        for at, rows in enumerate(others):
            cells = cells.join(rows.rename({"n": f"n_{at}"}), _CELL, "left").fill_null(0)
        if not is_small(cells.drop(_CELL).to_numpy(), self._spec.hide_below).any():
            return cells.select(_CELL)
        kept = safe_cells(cells, "level", self._spec).select(_CELL)
        for attribute in kept["attribute"].unique() if dimension in self._spec.attributes else ():
            # The same table is also read the other way round.
            turned = cells.filter(attribute=attribute).with_columns(group_name="level", level="group_name")
            lost = turned.join(safe_cells(turned, "level", self._spec), _CELL, "anti")
            kept = kept.join(lost.with_columns(group_name="level", level="group_name"), _CELL, "anti")
        return kept

    @cached_property
    def _by_metric(self) -> dict[str, Suppression]:
        """A stage's pool lasts through the later stages: a member that is shown again would give the others away."""
        found, pooled = dict[str, Suppression](), dict[str | None, pl.DataFrame]()
        for metric in self._spec.watched:
            carried = [pooled[metric.follows]] if metric.follows in pooled else []
            found[metric.name], to_carry = self._refined(
                self.groups, self._sizes(None, metric.name), metric.name, carried
            )
            if to_carry:
                pooled[metric.name] = to_carry[-1]
        return found

    def _refined(
        self, base: Suppression, sizes: Sequence[pl.DataFrame], metric: str, carried: Sequence[pl.DataFrame] = ()
    ) -> tuple[Suppression, list[pl.DataFrame]]:
        """Pool further the groups that `base` shows, where they are small in these sizes. Intersections pool no cell.

        Also return, if any is pooled, sizes in which those are just too small to be shown alone, and any two are not.
        """
        spec, counts = self._spec, self.cells.counts
        everyone = _without_withholding(base, counts, spec)
        own = [*carried, *map(everyone.regroup, sizes)]
        if not any(is_small(rows["n"].to_numpy(), spec.hide_below).any() for rows in own):
            return base, []
        plan = Suppression.plan(everyone.counts(counts), own, spec)
        plan.shown_as |= {group: None for group in plan.shown_as if group[0] not in spec.attributes}
        named, pools = {(pool.attribute, pool.name) for pool in base.pools}, []
        for pool in plan.pools:
            shown = [name for name in pool.members if base.name_of(pool.attribute, name)]
            members = tuple(
                name for name in shown if (pool.attribute, name) in named or self._common.has(pool.attribute, name)
            )
            name = f"{POOLED}: {', '.join(members)}"
            pools.append(Pool(pool.attribute, name, members, pool.shown, len(pool.members) - len(members), metric))
            plan.shown_as |= {(pool.attribute, member): name for member in pool.members if pool.shown}
        through = {group: name and plan.name_of(group[0], name) for group, name in base.shown_as.items()}
        hidden = pl.DataFrame(
            [(*group, spec.hide_below - 0.5) for group in plan.shown_as], own[-1].schema, orient="row"
        )
        return Suppression(pools, plan.shown_as | through), [
            pl.concat([own[len(carried)].filter(~plan.hides()), hidden])
        ]


def _regrouped(rows: pl.DataFrame, names: Suppression, groups: Suppression, dimension: str | None) -> pl.DataFrame:
    levels = {group: name for (attribute, group), name in groups.shown_as.items() if attribute == dimension}
    if not levels:
        return names.regroup(rows)
    return summed(names.rename(rows.with_columns(_c("level").replace(levels)).drop_nulls("level")))


def _without_withholding(suppression: Suppression, counts: Counts, spec: Spec) -> Suppression:
    """The same pools, with no group withheld. An intersection's withheld cells cross the pools, as its others do."""
    everyone, parts = suppression.pooling_only(), dict[tuple[str, str], dict[str, str]]()
    for attribute, name, part, group in counts.intersection_parts.rows():
        parts.setdefault((attribute, name), {})[part] = group
    for (attribute, name), groups in parts.items():
        if any(group in everyone.shown_as for group in groups.items()):
            crossed = (everyone.name_of(part, groups[part]) or "" for part in spec.groupings[attribute])
            everyone.shown_as[attribute, name] = INTERSECTION_JOINER.join(crossed)
    return everyone
