"""Plan which groups a report pools or withholds, and rewrite the counts and the spec under the names shown."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from equita.pipeline.core.measure.people import pooled_person_sums
from equita.pipeline.core.sums import summed
from equita.pipeline.core.suppress.pools import Cell, cells_to_withhold, groups_to_pool, is_small, pool_name, sizes_of
from equita.schemas.counts import Counts
from equita.schemas.hiding import UNNAMED, Pool
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.view import GROUP
from equita.schemas.vocabulary import INTERSECTION_JOINER, Metric

GroupKey = tuple[str, str]  # attribute, group_name
_Column = str | pl.Expr
_Cells = list[dict[str, str]]  # of intersections, each as its group by attribute


@dataclass
class Suppression:
    # The name under which a group's counts are shown; None withholds them. Other groups keep their own.
    shown_as: dict[GroupKey, str | None] = field(default_factory=dict)
    pools: list[Pool] = field(default_factory=list)

    @classmethod
    def plan(cls, counts: Counts, periods: Sequence[pl.DataFrame], spec: Spec) -> "Suppression":
        """The fewest pools that hide every group that is small in one of `periods` (rows of `group_sizes`)."""
        plan, withheld = cls(), _Cells()
        for attribute in spec.attributes:
            plan._pool_groups(attribute, counts, periods, spec.hide_below)
        cells = plan.cross(counts, spec)
        for attribute, parts in sorted(spec.groupings.items(), key=lambda grouping: len(grouping[1])):
            if len(parts) > 1:
                withheld += plan._withhold_cells(attribute, cells, periods, spec, withheld)
        return plan

    def cross(self, counts: Counts, spec: Spec) -> dict[GroupKey, Cell]:
        """Have the intersections cross the pools, or a pool's large member could be subtracted from it.

        Returns what each cell is then made of.
        """
        made_of: dict[GroupKey, dict[str, str]] = {}
        for attribute, name, part, group in counts.intersection_parts.rows():
            made_of.setdefault((attribute, name), {})[part] = group
        cells = {}
        for key, groups in made_of.items():
            cells[key] = cell = tuple(self.name_of(part, groups[part]) or "" for part in spec.groupings[key[0]])
            if any(group in self.shown_as for group in groups.items()):
                self.shown_as[key] = INTERSECTION_JOINER.join(cell) if all(cell) else None
        return cells

    def _pool_groups(self, attribute: str, counts: Counts, periods: Sequence[pl.DataFrame], hide_below: int) -> None:
        groups, sizes = sizes_of(periods, attribute)
        pooled = groups_to_pool(sizes, hide_below)
        if pooled.any():
            name = pool_name(counts.groups.filter(attribute=attribute)["group_name"].to_list())
            members = tuple(group for group, hidden in zip(groups, pooled, strict=True) if hidden)
            shown = not is_small(sizes[:, pooled].sum(1), hide_below).any()
            self.pools.append(Pool(attribute, name, members, shown))
            self.shown_as |= {(attribute, member): name if shown else None for member in members}

    def _withhold_cells(
        self, attribute: str, cells: dict[GroupKey, Cell], periods: Sequence[pl.DataFrame], spec: Spec, before: _Cells
    ) -> _Cells:
        """Withhold an intersection's unsafe cells, given those withheld `before` from coarser ones, and return them."""
        present, sizes = sizes_of([self.regroup(period) for period in periods], attribute)
        if not present:
            return []
        shown = {key: self.name_of(*key) for key in cells if key[0] == attribute}
        cell_of = {name: cells[key] for key, name in shown.items()}
        crossings = {name: dict(zip(spec.groupings[attribute], cell_of[name], strict=True)) for name in present}
        # Finer cells would add up to a coarser one that is already withheld.
        implied = np.array([any(own.items() >= coarse.items() for coarse in before) for own in crossings.values()])
        chosen = cells_to_withhold([cell_of[name] for name in present], sizes, spec.hide_below, implied)
        hidden = [name for position, name in enumerate(present) if chosen is None or chosen[position]]
        if hidden:
            self.pools.append(Pool(attribute, pool_name(present), () if chosen is None else tuple(hidden), False))
            self.shown_as |= {key: None for key, name in shown.items() if name in hidden}
        return [crossings[name] for name in hidden]

    def name_of(self, attribute: str, group: str) -> str | None:
        return self.shown_as.get((attribute, group), group)

    def name_in(self, column: str, attribute: _Column = "attribute") -> pl.Expr:
        """`name_of` for a column of groups."""
        names = {"\0".join(group): name for group, name in self.shown_as.items()}
        key = pl.concat_str(attribute, column, separator="\0")
        return key.replace_strict(names, default=pl.col(column), return_dtype=pl.String).alias(column)

    def hides(self, column: str = "group_name") -> pl.Expr:
        """True for the rows on a group that is not shown under its own name."""
        return is_among(self.shown_as, "attribute", column)

    def pooling_only(self) -> "Suppression":
        """The same pools, with no group withheld."""
        return Suppression({group: name for group, name in self.shown_as.items() if name})

    def rename(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Rows under the names shown, without those that are withheld."""
        return frame.with_columns(self.name_in("group_name")).drop_nulls("group_name") if self.shown_as else frame

    def regroup(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Additive counts, summed under the names shown."""
        return summed(self.rename(frame)) if self.shown_as else frame

    def counts(self, counts: Counts) -> Counts:
        additive = ("group_counts", "score_counts", "segment_counts", "metric_counts", "quarantined_cases")
        tables = {name: self.regroup(getattr(counts, name)) for name in additive}
        parts = self.rename(counts.intersection_parts).with_columns(self.name_in("part_group", "part_attribute"))
        return replace(
            counts,
            **tables,
            groups=self._groups(counts.groups, tables["group_counts"]),
            intersection_parts=parts.unique(maintain_order=True),
            person_sums=pooled_person_sums(self.rename(counts.person_sums)),
            like_sums=counts.like_sums.clear(),  # their weights hold for no pool
            like_factor_sums=counts.like_factor_sums.clear(),
        )

    def _groups(self, groups: pl.DataFrame, group_counts: pl.DataFrame) -> pl.DataFrame:
        """The groups under the names shown. Where the reference is withheld, the largest group takes its place."""
        sizes = group_counts.group_by(GROUP).agg(pl.col("n").sum())
        merged = (
            self.rename(groups)
            .group_by(GROUP)
            .agg(pl.col("is_reference").any(), pl.col("first_day").min(), pl.col("last_day").max())
            .join(sizes, on=GROUP, how="left")
            .sort("is_reference", "n", "group_name", descending=[True, True, False], nulls_last=True)
        )
        return merged.with_columns(is_reference=pl.col("attribute").is_first_distinct()).drop("n").sort(GROUP)

    def spec(self, spec: Spec) -> Spec:
        """The spec with a pool's population share in place of its members'."""
        shown_as = {(attribute, fold(group)): name for (attribute, group), name in self.shown_as.items()}
        attributes = {}
        for attribute, stated in spec.attributes.items():
            population: dict[str, float] = {}
            for group, share in stated.population.items():
                if name := shown_as.get((attribute, fold(group)), group):
                    population[name] = population.get(name, 0) + share
            attributes[attribute] = replace(stated, population=population)
        return replace(spec, attributes=attributes)


def is_among(keys: Iterable[tuple[str, ...]], *columns: _Column) -> pl.Expr:
    """True for the rows whose values in these columns are one of the keys."""
    return pl.concat_str(*columns, separator="\0").is_in(["\0".join(key) for key in keys]).fill_null(False)


def on_pair(groups: Iterable[GroupKey]) -> pl.Expr:
    """True for the rows whose group or reference is one of these."""
    groups = list(groups)
    return is_among(groups, "attribute", "group_name") | is_among(groups, "attribute", "reference")


def on_metrics(metrics: Iterable[Metric]) -> pl.Expr:
    return pl.col("metric").is_in([metric.name for metric in metrics]).fill_null(False)


def blanked(frame: pl.DataFrame, rows: pl.Expr, columns: Iterable[str], value: str | None = None) -> pl.DataFrame:
    """The frame with NULL, or this value, in these columns of these rows."""
    return frame.with_columns(pl.when(~rows).then(name).otherwise(pl.lit(value)).alias(name) for name in columns)


def unnamed(frame: pl.DataFrame, rare: Iterable[GroupKey]) -> pl.DataFrame:
    """The frame with UNNAMED for these groups, also where they are the reference."""
    names = Suppression(dict.fromkeys(rare, UNNAMED))
    return frame.with_columns(names.name_in(column) for column in ("group_name", "reference") if column in frame)
