"""Derive `person_sums` for segments taken together, for pools of groups and for spans of windows."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.core.count.rollup import window_start
from equita.pipeline.core.sums import sum_in_order
from equita.schemas.periods import Grain
from equita.schemas.person_sums import ROW_KEY, STRATUM, excess, fewest_people, pair_sums
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.view import GROUP

_c = pl.col
# The shortest grain that is about as long as a dozen windows.
_LONGER: dict[Grain, Grain] = {"day": "month", "week": "quarter", "month": "year", "quarter": "year"}


def across_segments(segments: pl.DataFrame, groups: pl.DataFrame, group_key: Sequence[str]) -> pl.DataFrame:
    """Spread among a group's segments its pairs of cases that lie in two of them, taking such cases to be alike.

    The segments' variances can then be added. `counted_again` is their people less the group's.
    """
    key = [*group_key, "metric"]
    rows = segments.join(groups.select(*key, "people", "pairs"), key, nulls_equal=True, suffix="_of_group")
    across = (_c("pairs_of_group") - pl.sum("pairs").over(key)).clip(lower_bound=0)
    share = across * _c("cases") / pl.sum("cases").over(key)
    return rows.with_columns(
        _c("pairs", "excess") + share,
        counted_again=(pl.sum("people").over(key) - _c("people_of_group")).clip(lower_bound=0),
    )


def pooled_person_sums(renamed: pl.DataFrame) -> pl.DataFrame:
    """Merge the rows of `person_sums` that now share a group's name.

    This is exact unless people move between groups. Those who do are counted as few as they could be, and as having
    alike cases in every group of the pool.
    """
    movers = pl.min_horizontal("people", "moved_cases")
    added = ("cases", "total", "squares", "pairs", "pair_total", "pair_products", "moved_cases")
    rows = renamed.group_by(ROW_KEY, maintain_order=True).agg(
        *(sum_in_order(_c(name)) for name in added),
        people=(_c("people") - movers).sum() + movers.max(),
        others=(_c("moved_cases") > 0).sum().cast(pl.Int64) - 1,
        # Each pair across two groups has a case outside the one that holds most of the movers' cases.
        crossing=(moved := pl.min_horizontal("cases", "moved_cases")).sum() - moved.max(),
    )
    across = 2 * _c("others") * _c("crossing") * (1 + _c("pairs") / _c("cases"))
    widened = pair_sums(_c("pairs") + across, excess() + across)
    rows = rows.with_columns(
        pl.when(_c("crossing") > 0).then(value).otherwise(name).alias(name) for name, value in widened.items()
    )
    return PERSON_SUMS.conform(rows).sort(ROW_KEY)


def sums_over_spans(person_sums: pl.DataFrame, parts: pl.DataFrame, every: Grain) -> pl.DataFrame:
    """The rows of spans of windows, on the wide side. `parts` gives each attribute's windows their span's `newest`.

    People do not add up. A span's cases take the pairs of the longer windows that it touches, scaled up if it holds
    more cases than they do, or the whole log's scaled down, whichever is more; and never more than the whole log has.
    """
    key = [*GROUP, *STRATUM, "metric"]
    sums = person_sums.with_columns(_c("cases").cast(pl.Float64), excess=excess())

    def over(grain: Grain) -> pl.DataFrame:
        touched = parts.lazy().with_columns(window_start=window_start(grain, "window_start")).unique()
        rows = sums.lazy().filter(grain=grain).join(touched, ["attribute", "window_start"]).group_by(*key, "newest")
        totals = pl.sum("cases", "total", "squares", "pairs", "excess", "moved_cases")
        size = (_c("cases") ** 2).sum() / pl.sum("cases")
        return rows.agg(totals, pl.max("people"), size=size, windows=pl.len()).collect()

    rows = over(every).join(over(_LONGER[every]), [*key, "newest"], nulls_equal=True, suffix="_near")
    rows = rows.join(sums.filter(grain="all"), key, nulls_equal=True, suffix="_all")
    cases = _c("cases")

    def bounded(name: str) -> pl.Expr:
        near = _c(f"{name}_near") * cases / _c("cases_near") * (cases / _c("size_near")).clip(lower_bound=1)
        overall = _c(f"{name}_all") * (cases / _c("cases_all")) ** 2
        spanning = pl.min_horizontal(pl.max_horizontal(near, overall), f"{name}_all", cases * (cases - 1))
        return pl.when(_c("windows") > 1).then(pl.max_horizontal(name, spanning)).otherwise(name).alias(name)

    people = pl.max_horizontal("people", _c("people_all") - _c("cases_all") + cases, fewest_people(cases, _c("pairs")))
    rows = rows.with_columns(bounded("pairs"), bounded("excess"), grain=pl.lit(every), window_start="newest")
    return PERSON_SUMS.conform(rows.with_columns(**pair_sums(_c("pairs"), _c("excess")), people=people)).sort(ROW_KEY)
