"""The size of a group or cell, which decides whether it is hidden: its people with log.person, else its cases."""

import polars as pl

from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP, GROUP_KEY

_ALMOST_NOTHING = 1e-6  # a cell that holds somebody must not pass for an empty one
ALL_CASES = "selection_rate"  # the metric whose cases are all of them


def addable(people: pl.Expr, shared: pl.Expr, hide_below: int) -> pl.Expr:
    """A size whose sum over cells reaches `hide_below` only if their people do, when `shared` may be in another too."""
    own = people - pl.min_horizontal(people, shared)
    return pl.when(people >= hide_below).then(people).otherwise(own + _ALMOST_NOTHING).cast(pl.Float64)


def group_sizes(
    rows: pl.DataFrame, person_sums: pl.DataFrame, hide_below: int, metric: str = ALL_CASES
) -> pl.DataFrame:
    """Rows by window and group, with the size of the metric's cases in place of their number `n`."""
    size = addable(pl.col("people"), pl.col("moved_cases"), hide_below)
    if (sizes := person_sums.filter(OF_WHOLE_GROUP, metric=metric).select(*GROUP_KEY, size=size)).is_empty():
        return rows
    joined = rows.join(sizes, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")
    return joined.with_columns(n=pl.coalesce("size", "n")).drop("size")


def sizes_in(
    cells: PeriodCells, hide_below: int, dimension: str | None = None, metric: str = ALL_CASES
) -> pl.DataFrame:
    """The attribute, group_name and any `level` of each cell that holds cases of the metric, and its size as `n`."""
    rows, key = cells.of(dimension), [*GROUP, *["level"] * bool(dimension)]
    cases = pl.col({ALL_CASES: "n", "base_rate": "labelled"}.get(metric, f"{metric}.cases"))
    if f"{metric}.people" not in rows:
        return rows.select(*key, n=cases.cast(pl.Float64)).filter(pl.col("n") > 0)
    moved, repeats = pl.col("selection_rate.moved_cases"), pl.col("n") - pl.col("selection_rate.people")
    shared = cells.of(None).select(*GROUP, shared=moved + repeats if dimension else moved)
    rows = rows.filter(cases > 0).join(shared, GROUP, "left", maintain_order="left")
    return rows.select(*key, n=addable(pl.col(f"{metric}.people"), pl.col("shared").fill_null(0), hide_below))


def cases_per_person(person_sums: pl.DataFrame, **equal: str) -> float:
    """How many cases the person behind a case has, on average, in the rows with these values; 1 without log.person.

    It turns cases into people, on the low side, where the people were not counted.
    """
    pairs, cases = person_sums.filter(OF_WHOLE_GROUP, metric=ALL_CASES, **equal).select("pairs", "cases").sum().row(0)
    return float(1 + pairs / max(cases, 1))


def vanished_groups(previous: PeriodCells, period: PeriodCells, spec: Spec) -> dict[str, tuple[str, ...]]:
    """The groups with no case in the period, though their share of the one before would be enough for a verdict."""
    is_plain = pl.col("attribute").is_in(list(spec.attributes))
    before, now = (sizes_in(cells, spec.hide_below).filter(is_plain) for cells in (previous, period))
    fewest = max(spec.min_cases, spec.hide_below)
    expected = pl.col("n") / pl.sum("n") * int(now["n"].sum())
    gone = before.filter(pl.col("n") >= fewest, expected >= fewest).join(now, GROUP, "anti").sort(GROUP)
    return {name: tuple(gone.filter(attribute=name)["group_name"]) for name in gone["attribute"]}
