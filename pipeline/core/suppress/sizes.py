"""The size of a group or cell, which decides whether it is hidden: its people with log.person, else its cases."""

import polars as pl

from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP, GROUP_KEY

_ALMOST_NOTHING = 1e-6  # a cell that holds somebody must not pass for an empty one
_ALL_CASES = pl.col("metric") == "selection_rate"


def addable(people: pl.Expr, shared: pl.Expr, hide_below: int) -> pl.Expr:
    """A size whose sum over cells reaches `hide_below` only if their people do, when `shared` may be in another too."""
    own = people - pl.min_horizontal(people, shared)
    return pl.when(people >= hide_below).then(people).otherwise(own + _ALMOST_NOTHING).cast(pl.Float64)


def group_sizes(group_counts: pl.DataFrame, person_sums: pl.DataFrame, hide_below: int) -> pl.DataFrame:
    """`group_counts` with each group's size as `n`."""
    size = addable(pl.col("people"), pl.col("moved_cases"), hide_below)
    if (sizes := person_sums.filter(OF_WHOLE_GROUP, _ALL_CASES).select(*GROUP_KEY, size=size)).is_empty():
        return group_counts
    joined = group_counts.join(sizes, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(n=pl.coalesce("size", "n")).drop("size")


def sizes_in(cells: PeriodCells, dimension: str | None, metric: str, hide_below: int) -> pl.DataFrame:
    """The attribute, group_name and any `level` of each cell that holds cases of the metric, and its size as `n`."""
    rows, key = cells.of(dimension), [*GROUP, *["level"] * bool(dimension)]
    cases = pl.col({"selection_rate": "n", "base_rate": "labelled"}.get(metric, f"{metric}.cases"))
    if f"{metric}.people" not in rows:
        return rows.select(*key, n=cases.cast(pl.Float64)).filter(pl.col("n") > 0)
    moved, repeats = pl.col("selection_rate.moved_cases"), pl.col("n") - pl.col("selection_rate.people")
    shared = cells.of(None).select(*GROUP, shared=moved + repeats if dimension else moved)
    rows = rows.filter(cases > 0).join(shared, GROUP, "left", maintain_order="left")
    return rows.select(*key, n=addable(pl.col(f"{metric}.people"), pl.col("shared").fill_null(0), hide_below))


def cases_per_person(counts: Counts) -> dict[tuple[str, str], float]:
    """By attribute and group, how many cases the person behind a case has, on average. Empty without log.person.

    It turns cases into people, on the low side, where the people were not counted.
    """
    sums = counts.person_sums.filter(OF_WHOLE_GROUP, _ALL_CASES, grain="all")
    rows = sums.select("attribute", "group_name", 1 + pl.col("pairs") / pl.col("cases")).rows()
    return {(attribute, group): cases for attribute, group, cases in rows}


def vanished_groups(period: Period, group_counts: pl.DataFrame, spec: Spec) -> dict[str, tuple[str, ...]]:
    """The groups with no case in the period, though their share of the one before would be enough for a verdict."""
    previous = period.previous()
    if previous is None:
        return {}
    before, now = (
        rows_in_period(group_counts, each).filter(pl.col("attribute").is_in(list(spec.attributes)))
        for each in (previous, period)
    )
    fewest = max(spec.min_cases, spec.hide_below)
    expected = pl.col("n") / pl.sum("n") * int(now["n"].sum())
    gone = before.filter(pl.col("n") >= fewest, expected >= fewest).join(now, ["attribute", "group_name"], how="anti")
    named = gone.sort("attribute", "group_name").group_by("attribute", maintain_order=True).agg("group_name")
    return {attribute: tuple(groups) for attribute, groups in named.rows()}
