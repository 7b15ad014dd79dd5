"""Bound the `person_sums` of a half year or a run of months, which cannot be added up from its windows.

The people are never more than the true ones, and the pairs and the variance never less. See docs/reference/methods.md.
"""

import polars as pl

from equita.pipeline.core.sums import sum_in_order
from equita.schemas.counts import rows_in_period, rows_in_windows
from equita.schemas.periods import Period
from equita.schemas.person_sums import STRATUM, fewest_people, pair_sums

_c = pl.col
_ADDED = ("people", "cases", "total", "squares", "magnitudes", "pairs", "moved_cases")
_KEYS = ("attribute", "group_name", *STRATUM, "dimension", "level", "metric")


def summed_person_sums(person_sums: pl.DataFrame, period: Period) -> pl.DataFrame:
    """The period's rows, from those of the windows that make it up and of the one that encloses it.

    It serves `breakdown_sums` too.
    """
    key = [name for name in _KEYS if name in person_sums]
    window = {"grain": pl.lit(period.grain), "window_start": pl.lit(period.start, pl.Date)}
    parts = rows_in_windows(person_sums, period)
    if len(period.windows) == 1 or parts.is_empty():
        return parts.with_columns(**window)
    enclosing = rows_in_period(person_sums, period.enclosing)
    rows = _added(parts, key).join(enclosing, key, "left", nulls_equal=True, suffix="_enclosing")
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
    moved = pl.max_horizontal("moved_cases", "moved_cases_enclosing") if "moved_cases" in parts else None
    rows = rows.with_columns(**window, **pair_sums(pairs, excess), people=people, moved_cases=moved)
    return rows.select(parts.columns).cast(parts.schema).sort(key)


def _added(parts: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """The windows' sums. `variance` is Σ(k − p·n)² over each window's people, where p is the whole period's mean."""

    means = parts.group_by(key).agg(mean=sum_in_order(_c("total")) / pl.sum("cases"))
    mean, sizes = _c("mean"), _c("pairs") + _c("cases")
    variance = _c("pair_products") + _c("squares") - 2 * mean * (_c("pair_total") + _c("total")) + mean**2 * sizes
    rows = parts.join(means, key, nulls_equal=True, maintain_order="left")
    rows = rows.with_columns(variance=variance.clip(lower_bound=0))
    return rows.group_by(key).agg(
        *(sum_in_order(_c(name)) for name in (*_ADDED, "variance") if name in rows),
        root_of_variance=sum_in_order(_c("variance").sqrt()),
        root_of_sizes=sum_in_order(sizes.sqrt()),
        most_people=pl.max("people"),
        parts=pl.len(),
    )
