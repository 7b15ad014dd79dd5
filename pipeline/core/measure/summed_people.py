"""Bound the `person_sums` of a half year or a run of months, which cannot be added up from its windows.

The people are never more than the true ones, and the pairs and the variance never less. See docs/methods.md.
"""

import polars as pl

from equita.pipeline.core.measure.breakdown import level_people
from equita.schemas.counts import Counts, rows_in_period, rows_in_windows
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP, ROW_KEY, fewest_people, pair_sums
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.view import GROUP_KEY, WINDOW

_c = pl.col
_KEY = [name for name in ROW_KEY if name not in WINDOW]


def summed_person_sums(person_sums: pl.DataFrame, period: Period) -> pl.DataFrame:
    """The period's rows, from those of the windows that make it up and of the one that encloses it."""
    window = {"grain": pl.lit(period.grain), "window_start": pl.lit(period.start)}
    parts = rows_in_windows(person_sums, period)
    if len(period.windows) == 1 or parts.is_empty():
        return parts.with_columns(**window)
    enclosing = rows_in_period(person_sums, period.enclosing)
    rows = _added(parts).join(enclosing, _KEY, "left", nulls_equal=True, suffix="_enclosing")
    cases, mean = _c("cases"), _c("total") / _c("cases")
    spread = (_c("squares") - mean * _c("total")).clip(lower_bound=0)
    # Minkowski's inequality gives one bound on each sum. The enclosing window's pairs give another.
    most_pairs = pl.min_horizontal(_c("root_of_sizes") ** 2 - cases, "pairs_enclosing")
    across = pl.when(_c("parts") > 1).then((most_pairs - _c("pairs")).clip(lower_bound=0)).otherwise(0)
    is_rate = _c("total") == _c("squares")
    largest_product = pl.when(is_rate).then(pl.max_horizontal(mean, 1 - mean) ** 2).otherwise(spread / 2)
    variance = pl.min_horizontal(_c("root_of_variance") ** 2, _c("variance") + across * largest_product)
    excess = pl.when(spread > 0).then((variance / spread - 1) * cases).otherwise(0)
    pairs = _c("pairs") + across
    people = pl.max_horizontal(
        "most_people",
        (_c("people") - across / 2).floor(),
        _c("people_enclosing") - (_c("cases_enclosing") - cases),
        fewest_people(cases, pairs),
    )
    moved = pl.max_horizontal("moved_cases", "moved_cases_enclosing")
    rows = rows.with_columns(**window, **pair_sums(pairs, excess), people=people, moved_cases=moved)
    return PERSON_SUMS.conform(rows).sort(ROW_KEY)


def _added(parts: pl.DataFrame) -> pl.DataFrame:
    """The windows' sums. `variance` is Σ(k − p·n)² over each window's people, where p is the whole period's mean."""

    def total(values: pl.Expr) -> pl.Expr:
        return values.implode().list.sum()  # in row order: a grouped sum of floats differs from run to run

    means = parts.group_by(_KEY).agg(mean=total(_c("total")) / pl.sum("cases"))
    mean, sizes = _c("mean"), _c("pairs") + _c("cases")
    variance = _c("pair_products") + _c("squares") - 2 * mean * (_c("pair_total") + _c("total")) + mean**2 * sizes
    rows = parts.join(means, _KEY, nulls_equal=True, maintain_order="left")
    rows = rows.with_columns(variance=variance.clip(lower_bound=0))
    return rows.group_by(_KEY).agg(
        *(total(_c(name)) for name in ("people", "cases", "total", "squares", "pairs", "moved_cases", "variance")),
        root_of_variance=total(_c("variance").sqrt()),
        root_of_sizes=total(sizes.sqrt()),
        most_people=pl.max("people"),
        parts=pl.len(),
    )


def level_person_sums(by_level: pl.DataFrame, counts: Counts, gaps: pl.DataFrame) -> pl.DataFrame:
    """The sums of one dimension's levels, which are not published: each is taken to hold all its group's pairs.

    `gaps` is the `gap_breakdown` of the period's windows: a level has at least the people that it had in each.
    """
    cell = ["attribute", "group_name", "dimension", "level", "metric"]
    sides = pl.concat([gaps, gaps.with_columns(group_name="reference")]).group_by(cell).agg(seen=pl.max("people"))
    levels = level_people(by_level, counts, {}).join(sides, cell, "left")
    levels = levels.select(*GROUP_KEY, "metric", "cases", "seen", segment="level")
    groups = counts.person_sums.filter(OF_WHOLE_GROUP).drop("segment")
    rows = levels.join(groups, [*GROUP_KEY, "metric"], suffix="_of_group")
    cases = _c("cases")
    pairs = pl.min_horizontal("pairs", cases * (cases - 1))
    people = pl.max_horizontal("seen", _c("people") - (_c("cases_of_group") - cases), fewest_people(cases, pairs))
    # With no spread on record, `excess` counts a person's cases as one.
    return PERSON_SUMS.conform(rows.with_columns(pairs=pairs, people=people, total=0, squares=0))
