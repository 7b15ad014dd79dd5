"""The counts and figures of any run of months, summed from the published windows that it is made of."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import polars as pl

from equita.pipeline.core.count.matches import judged_matches
from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.all_pairs import GroupComparison, WindowCounts
from equita.pipeline.core.measure.cells import cells_in, level_cells, parts_of, widened
from equita.pipeline.core.measure.gaps import gap_breakdown
from equita.pipeline.core.measure.like_cells import with_returns_across
from equita.pipeline.core.measure.pairs import BANDS, LIKE, SEGMENTS
from equita.pipeline.core.measure.summed_people import summed_person_sums
from equita.pipeline.core.sums import summed
from equita.schemas.counts import Counts, rows_in_period, rows_in_windows
from equita.schemas.metrics import Parity
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.views.view import BAND_EDGES, Tables
from equita.schemas.vocabulary import ALPHA, Reason


def with_periods(published: Tables, periods: Iterable[Period | None], spec: Spec) -> Tables:
    """The views, with the counts and figures of those `periods` that hold cases and have no rows yet."""
    for period in periods:
        if period and period.is_summed and rows_in_period(published["group_counts"], period).is_empty():
            own = PeriodCells(published, period, spec)
            if own.counts.group_counts.height:
                tables = own.tables | measure(own.counts, spec)
                tables["gap_breakdown"] = gap_breakdown(
                    tables["breakdown_counts"], tables["breakdown_sums"], own.counts, spec
                )
                added = {name: rows for name, rows in tables.items() if "grain" in rows and rows.height}
                published = published | {name: pl.concat([published[name], rows]) for name, rows in added.items()}
    return published


class PeriodCells:
    """One period's counts, and the cells that `compare` reads. Each is worked out when it is first asked for."""

    def __init__(self, published: Tables, period: Period, spec: Spec) -> None:
        self._published, self.period, self._spec = published, period, spec

    @cached_property
    def counts(self) -> Counts:
        whole = Counts.from_tables(self._published)
        if not self.period.is_summed:
            return whole.map_windows(lambda rows: rows_in_period(rows, self.period))
        others = replace(whole, person_sums=whole.person_sums.clear()).map_windows(self._summed)
        if others.like_sums.height:
            enclosing = rows_in_period(whole.like_sums, self.period.enclosing)
            others = replace(others, like_sums=with_returns_across(others.like_sums, enclosing))
        matches = judged_matches(others.registry_matches) if whole.registry_matches.height else whole.registry_matches
        return replace(others, person_sums=summed_person_sums(whole.person_sums, self.period), registry_matches=matches)

    @cached_property
    def tables(self) -> Tables:
        """`counts`, and the breakdown by the dimensions that have all the period's cases: some lack older windows."""
        levels, sums = self._summed(self._published["breakdown_counts"]), self._published["breakdown_sums"]
        cases = self.counts.group_counts.group_by("attribute").agg(of_all=pl.sum("n"))
        whole = (
            levels.group_by("attribute", "dimension")
            .agg(of_all=pl.sum("n"))
            .join(cases, ["attribute", "of_all"], "semi")
        )
        sums = summed_person_sums(sums, self.period) if self._spec.names_people else self._summed(sums)
        kept = {"breakdown_counts": levels, "breakdown_sums": sums}
        return self.counts.tables | {
            name: rows.join(whole, ["attribute", "dimension"], "semi", maintain_order="left")
            for name, rows in kept.items()
        }

    @cached_property
    def cells(self) -> Counts:
        return widened(self.counts, self._spec)

    @cached_property
    def levels(self) -> pl.DataFrame:
        return level_cells(self.tables["breakdown_counts"], self.tables["breakdown_sums"], self.counts, self._spec)

    def of(self, dimension: str | None) -> pl.DataFrame:
        """The cells of whole groups or, with `level`, of their parts in a dimension, in SEGMENTS, BANDS or LIKE."""
        if dimension in (None, SEGMENTS, BANDS, LIKE):
            return cells_in(self.cells, dimension).drop(BAND_EDGES, strict=False)
        return self.levels.filter(dimension=dimension).drop("dimension")

    def comparison(
        self, parity: Parity, attribute: str, alpha: float = ALPHA, only: Collection[str | None] = ()
    ) -> GroupComparison | Reason:
        """What the parity compares of an attribute's groups, or `only` of some."""
        groups = self.cells.group_counts.filter(attribute=attribute)
        groups = groups.filter(pl.col("group_name").is_in(list(only))).drop("groups") if only else groups
        return WindowCounts.of(groups, self._spec, attribute).comparison(parity, parts_of(self.cells, parity), alpha)

    def _summed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The period's rows of a view of additive counts."""
        if frame.is_empty() or not self.period.is_summed:
            return rows_in_period(frame, self.period)
        window = {"grain": pl.lit(self.period.grain), "window_start": pl.lit(self.period.start)}
        return summed(rows_in_windows(frame, self.period).with_columns(**window))
