"""Decide, for any metric, under which names a period's groups are shown, and which of their parts are withheld.

A large group may have few cases at a stage, or few amounts. Each such metric pools its own small groups, so that it
costs the other figures nothing.
"""

from collections.abc import Sequence
from functools import cached_property

import polars as pl

from equita.pipeline.core.measure.pairs import BANDS, SEGMENTS
from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.pipeline.core.sums import summed
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.pools import is_small
from equita.pipeline.core.suppress.sizes import ALL_CASES, sizes_in
from equita.pipeline.core.suppress.strata import safe_cells
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression
from equita.schemas.hiding import Pool
from equita.schemas.spec import DAY
from equita.schemas.text import fold
from equita.schemas.views.view import GROUP
from equita.schemas.vocabulary import METRICS, POOLED, Metric

_c = pl.col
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
        self.cells, self._periods, self.common, self.spec = cells, [cells, *parts], names, names.spec
        self._kept: dict[tuple[str, str], pl.DataFrame] = {}
        self.groups = self._refined(pools, ALL_CASES, own_pools)[0] if own_pools else pools

    def names(self, metric: Metric) -> Suppression:
        return self._by_metric[metric.hidden_with] if metric.hidden_with else self.groups

    @property
    def metric_pools(self) -> tuple[Pool, ...]:
        return tuple(pool for names in self._by_metric.values() if names is not self.groups for pool in names.pools)

    def sized_by(self, metric: str) -> list[str]:
        """The metrics that are hidden with this one."""
        return [each.name for each in self.spec.metrics.values() if each.hidden_with == metric]

    def hides(self, column: str, metric: pl.Expr) -> pl.Expr:
        """True for the rows whose group in `column` is not shown under its own name for their `metric`."""
        own = {name: names for name, names in self._by_metric.items() if names is not self.groups}
        hidden = (
            metric.is_in(self.sized_by(name)).fill_null(False) & names.hides(column) for name, names in own.items()
        )
        return pl.any_horizontal(self.groups.hides(column), *hidden)

    def sizes(self, dimension: str | None = None, metric: str | None = None) -> pl.DataFrame:
        """The period's `sizes_in`: of all its cases, or of the metric's."""
        return sizes_in(self.cells, self.spec.hide_below, dimension, metric or ALL_CASES)

    def regrouped(self, rows: pl.DataFrame, metric: Metric, dimension: str | None) -> pl.DataFrame:
        """Cells summed under the names shown. Another attribute's levels are its groups, and are pooled as those."""
        return _regrouped(rows, self.names(metric), self.groups, dimension)

    def kept(self, metric: Metric, dimension: str) -> pl.DataFrame:
        """The attribute, group_name and level of the cells that may be shown, under the names shown."""
        sized_by = metric.hidden_with or ALL_CASES
        # The segments keep the cells of their own table: two choices could give away what each of them hides.
        dimension = SEGMENTS if dimension == self.spec.segment_name else dimension
        if (sized_by, dimension) not in self._kept:
            kept = self._safe(dimension, sized_by, self.names(metric))
            if metric.hidden_with:  # its cases may be nearly all of a cell's
                withheld = self.names(metric).rename(self.withheld(METRICS[ALL_CASES], dimension))
                kept = kept.join(withheld, _CELL, "anti")
            self._kept[sized_by, dimension] = kept
        return self._kept[sized_by, dimension]

    def withheld(self, metric: Metric, dimension: str) -> pl.DataFrame:
        """The other cells, with their size `n`."""
        sizes = self.regrouped(self.sizes(dimension, metric.hidden_with), metric, dimension)
        return sizes.join(self.kept(metric, dimension), _CELL, "anti")

    def exposed(self, metric: Metric) -> set[GroupKey]:
        """The groups whose gap within segments would give a withheld cell away.

        Any such cell does, where the report prints the others. Where it prints none, it takes a group with no large
        segment, or with a single one, whose gap could be subtracted from its overall one.
        """
        if not metric.hidden_with:
            return set(self.withheld(metric, SEGMENTS).select(GROUP).rows())
        sizes = self.regrouped(self.sizes(SEGMENTS, metric.hidden_with), metric, SEGMENTS)
        small = _c("n") < self.spec.hide_below
        is_lone = small.any() & (_c("n").filter(small).sum() < self.spec.hide_below) & ((~small).sum() == 1)
        return set(sizes.filter((small.all() | is_lone).over(GROUP)).select(GROUP).rows())

    def exposed_alike(self, metric: Metric) -> set[GroupKey]:
        """The same for the gap between like cases. Only a lone factor whose cells are printed has known weights."""
        spec = self.spec
        names = [fold(name) for name, column in spec.factors.items() if column != DAY]
        printed = (name for name in (*spec.dimensions, *spec.attributes) if [fold(name)] == names)
        return {group for name in printed for group in self.withheld(metric, name).select(GROUP).rows()}

    def _sizes(self, dimension: str | None, metric: str) -> list[pl.DataFrame]:
        return [sizes_in(cells, self.spec.hide_below, dimension, metric) for cells in self._periods]

    def _safe(self, dimension: str, sized_by: str, names: Suppression) -> pl.DataFrame:
        every_group = self._every_group(names)
        sizes = self._sizes(dimension, sized_by)
        sizes += [self.sizes(BANDS, "base_rate")] if dimension == BANDS else []
        cells, *others = (_regrouped(rows, every_group, self.groups.pooling_only(), dimension) for rows in sizes)
        for at, rows in enumerate(others):
            cells = cells.join(rows.rename({"n": f"n_{at}"}), _CELL, "left").fill_null(0)
        if not is_small(cells.drop(_CELL).to_numpy(), self.spec.hide_below).any():
            return cells.select(_CELL)
        kept = safe_cells(cells, "level", self.spec).select(_CELL)
        for attribute in kept["attribute"].unique() if dimension in self.spec.attributes else ():
            # The same table is also read the other way round.
            turned = cells.filter(attribute=attribute).with_columns(group_name="level", level="group_name")
            lost = turned.join(safe_cells(turned, "level", self.spec), _CELL, "anti")
            kept = kept.join(lost.with_columns(group_name="level", level="group_name"), _CELL, "anti")
        return kept

    def _every_group(self, names: Suppression) -> Suppression:
        """The same pools, with no group withheld. An intersection's withheld cells cross them, as its others do."""
        everyone = names.pooling_only()
        everyone.cross(self.cells.counts, self.spec)
        return everyone

    @cached_property
    def _by_metric(self) -> dict[str, Suppression]:
        """A stage's pool lasts through the later stages: a member that is shown again would give the others away."""
        found, carried = dict[str, Suppression](), dict[str | None, list[pl.DataFrame]]()
        for metric in self.spec.watched:
            name, earlier = metric.name, carried.get(metric.follows, [])
            found[name], carried[name] = self._refined(self.groups, name, name, earlier)
        return found

    def _refined(
        self, base: Suppression, sized_by: str, metric: str, carried: Sequence[pl.DataFrame] = ()
    ) -> tuple[Suppression, list[pl.DataFrame]]:
        """Pool further, for the metric, the groups that `base` shows and that are small. Intersections pool no cell.

        Also return, if any is pooled, sizes in which those are just too small to be shown alone, and any two are not.
        """
        spec, everyone = self.spec, self._every_group(base)
        own = [*carried, *map(everyone.regroup, self._sizes(None, sized_by))]
        if not any(is_small(rows["n"].to_numpy(), spec.hide_below).any() for rows in own):
            return base, []
        plan = Suppression.plan(everyone.counts(self.cells.counts), own, spec)
        plan.shown_as |= {group: None for group in plan.shown_as if group[0] not in spec.attributes}
        named, pools = {(pool.attribute, pool.name) for pool in base.pools}, []
        for pool in plan.pools:
            shown = [(pool.attribute, name) for name in pool.members if base.name_of(pool.attribute, name)]
            members = tuple(group[1] for group in shown if group in named or self.common.has(*group))
            name = f"{POOLED}: {', '.join(members)}"
            pools.append(Pool(pool.attribute, name, members, pool.shown, len(pool.members) - len(members), metric))
            plan.shown_as |= {(pool.attribute, member): name for member in pool.members if pool.shown}
        through = {group: name and plan.name_of(group[0], name) for group, name in base.shown_as.items()}
        hidden = pl.DataFrame([(*key, spec.hide_below - 0.5) for key in plan.shown_as], own[-1].schema, orient="row")
        to_carry = pl.concat([own[len(carried)].filter(~plan.hides()), hidden])
        return Suppression(plan.shown_as | through, pools), [to_carry]


def _regrouped(rows: pl.DataFrame, names: Suppression, groups: Suppression, dimension: str | None) -> pl.DataFrame:
    if all(attribute != dimension for attribute, _ in groups.shown_as):
        return names.regroup(rows)
    return summed(names.rename(rows.with_columns(groups.name_in("level", pl.lit(dimension))).drop_nulls("level")))
