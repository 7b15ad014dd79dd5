"""Plan which groups a report pools or withholds, and rewrite the counts and the spec under the names shown."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from equita.pipeline.core.measure.people import pooled_person_sums
from equita.pipeline.core.suppress.pools import Cell, cells_to_withhold, groups_to_pool, is_small, pool_name, sizes_of
from equita.schemas.counts import Counts
from equita.schemas.hiding import UNNAMED, Pool
from equita.schemas.spec import AttributeSpec, Spec
from equita.schemas.text import fold
from equita.schemas.views.view import GROUP
from equita.schemas.vocabulary import INTERSECTION_JOINER

GroupKey = tuple[str, str]  # attribute, group_name


@dataclass
class Suppression:
    pools: list[Pool] = field(default_factory=list)
    # The name under which a group's counts are shown; None withholds them. Other groups keep their own.
    shown_as: dict[GroupKey, str | None] = field(default_factory=dict)

    @classmethod
    def plan(cls, counts: Counts, periods: Sequence[pl.DataFrame], spec: Spec) -> "Suppression":
        """The fewest pools that hide every group that is small in one of `periods` (rows of `group_sizes`)."""
        suppression, hide_below = cls(), spec.hide_below
        withheld: list[dict[str, str]] = []
        for attribute, parts in sorted(spec.groupings.items(), key=lambda grouping: len(grouping[1])):
            if len(parts) == 1:
                suppression._pool_groups(attribute, counts, periods, hide_below)
            else:
                withheld += suppression._withhold_cells(attribute, parts, counts, periods, hide_below, withheld)
        return suppression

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
        self,
        attribute: str,
        parts: tuple[str, ...],
        counts: Counts,
        periods: Sequence[pl.DataFrame],
        hide_below: int,
        withheld_before: list[dict[str, str]],
    ) -> list[dict[str, str]]:
        """Withhold an intersection's unsafe cells, and return what each is made of.

        It crosses the pooled groups, not the true ones, or a pool's large member could be subtracted from it.
        """
        made_of: dict[str, dict[str, str | None]] = {}
        for _, name, part, group in counts.intersection_parts.filter(attribute=attribute).rows():
            made_of.setdefault(name, {})[part] = self.name_of(part, group)
        names: dict[Cell, str] = {}
        pools = {(pool.attribute, pool.name) for pool in self.pools}
        for name, groups in made_of.items():
            cell = tuple(groups[part] or "" for part in parts)
            if not all(cell):
                self.shown_as[attribute, name] = None
            elif pools & set(zip(parts, cell, strict=True)):
                self.shown_as[attribute, name] = names[cell] = INTERSECTION_JOINER.join(cell)
            else:
                names[cell] = name
        present, sizes = sizes_of([self.regroup(period) for period in periods], attribute)
        if not present:
            return []
        cell_of = {name: cell for cell, name in names.items()}
        crossings = [dict(zip(parts, cell_of[name], strict=True)) for name in present]
        # Finer cells would add up to a coarser one that is already withheld.
        implied = np.array([any(c.items() >= coarse.items() for coarse in withheld_before) for c in crossings])
        chosen = cells_to_withhold([cell_of[name] for name in present], sizes, hide_below, implied)
        hidden = [name for position, name in enumerate(present) if chosen is None or chosen[position]]
        if hidden:
            self.pools.append(Pool(attribute, pool_name(present), () if chosen is None else tuple(hidden), False))
            self.shown_as |= {(attribute, name): None for name in made_of if self.name_of(attribute, name) in hidden}
        return [crossings[present.index(name)] for name in hidden]

    def name_of(self, attribute: str, group: str) -> str | None:
        return self.shown_as.get((attribute, group), group)

    def hides(self, column: str = "group_name") -> pl.Expr:
        """True for the rows on a group that is not shown under its own name."""
        hidden = [f"{attribute}\0{group}" for attribute, group in self.shown_as]
        return pl.concat_str("attribute", column, separator="\0").is_in(hidden).fill_null(False)

    def hides_pair(self) -> pl.Expr:
        return self.hides("group_name") | self.hides("reference")

    def pooling_only(self) -> "Suppression":
        """The same pools, with no group withheld."""
        return Suppression(shown_as={group: name for group, name in self.shown_as.items() if name})

    def rename(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Rows under the names shown, without those that are withheld."""
        if not self.shown_as:
            return frame
        names = pl.DataFrame(
            [(*group, name, True) for group, name in self.shown_as.items()],
            schema=dict.fromkeys((*GROUP, "shown_as"), pl.String()) | {"hidden": pl.Boolean()},
            orient="row",
        )
        renamed = frame.join(names, on=GROUP, how="left", maintain_order="left")
        renamed = renamed.filter(pl.col("hidden").is_null() | pl.col("shown_as").is_not_null())
        return renamed.with_columns(group_name=pl.coalesce("shown_as", "group_name")).select(frame.columns)

    def regroup(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Additive counts, summed under the names shown."""
        return summed(self.rename(frame)) if self.shown_as else frame

    def counts(self, counts: Counts) -> Counts:
        group_counts = self.regroup(counts.group_counts)
        parts = self.rename(counts.intersection_parts)
        part_names = [self.name_of(*part) for part in parts.select("part_attribute", "part_group").rows()]
        return Counts(
            group_counts,
            self.regroup(counts.score_counts),
            self.regroup(counts.segment_counts),
            counts.model_versions,
            self._groups(counts.groups, group_counts),
            parts.with_columns(part_group=pl.Series(part_names, dtype=pl.String)).unique(maintain_order=True),
            person_sums=pooled_person_sums(self.rename(counts.person_sums)),
            registry_matches=counts.registry_matches,
            metric_counts=self.regroup(counts.metric_counts),
            quarantined_cases=self.regroup(counts.quarantined_cases),
            doubts=counts.doubts,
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
        attributes = {name: self._attribute(name, stated) for name, stated in spec.attributes.items()}
        return replace(spec, attributes=attributes)

    def _attribute(self, attribute: str, stated: AttributeSpec) -> AttributeSpec:
        shown_as = {fold(group): name for (of, group), name in self.shown_as.items() if of == attribute}
        population: dict[str, float] = {}
        for group, share in stated.population.items():
            if name := shown_as.get(fold(group), group):
                population[name] = population.get(name, 0) + share
        return replace(stated, population=population)


def summed(frame: pl.DataFrame) -> pl.DataFrame:
    """Additive counts, with the rows that share all their names added up."""
    keys = [
        name for name, dtype in frame.schema.items() if not dtype.is_numeric() or name in ("score_low", "score_high")
    ]
    # Summed as a list, in row order: a grouped sum of floats differs from run to run.
    sums = [pl.col(name).implode().list.sum() for name in frame.columns if name not in keys]
    return frame.group_by(keys, maintain_order=True).agg(sums).select(frame.columns).sort(keys)


def blanked(frame: pl.DataFrame, rows: pl.Expr, columns: Sequence[str]) -> pl.DataFrame:
    """The frame with NULL in these columns of these rows."""
    return frame.with_columns(pl.when(~rows).then(pl.col(name)).alias(name) for name in columns)


def unnamed(frame: pl.DataFrame, rare: Suppression) -> pl.DataFrame:
    """The frame with UNNAMED for the groups and references that `rare` hides."""
    columns = (column for column in ("group_name", "reference") if column in frame)
    return frame.with_columns(pl.when(rare.hides(c)).then(pl.lit(UNNAMED)).otherwise(c).alias(c) for c in columns)
