"""Derive `person_sums` for segments taken together, for pools of groups and for spans of windows."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from equita.schemas.periods import Grain, window_start
from equita.schemas.person_sums import ROW_KEY, STRATUM, excess, fewest_people, pair_sums
from equita.schemas.views.counts import PERSON_SUMS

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
        # Summed as a list, in row order: a grouped sum of floats differs from run to run.
        *(_c(name).implode().list.sum() for name in added),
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


def sums_over_span(person_sums: pl.DataFrame, every: Grain, first: date, last: date) -> pl.DataFrame:
    """One attribute's people, pairs and excess in the windows from `first` to `last` together, on the wide side.

    They cannot be added up. A span's cases take those of the longer windows that it touches, scaled up if it holds
    more cases than they do, or the whole log's scaled down, whichever is more; and never more than the whole log has.
    """
    key, longer = ["group_name", *STRATUM, "metric"], _LONGER[every]
    sums = person_sums.with_columns(_c("cases").cast(pl.Float64), excess=excess())

    def summed(grain: Grain, start: date) -> pl.DataFrame:
        rows = sums.filter(_c("window_start").is_between(start, last), grain=grain).group_by(key)
        totals = (_c(name).implode().list.sum() for name in ("cases", "pairs", "excess"))
        return rows.agg(*totals, pl.max("people"), size=(_c("cases") ** 2).sum() / pl.sum("cases"), windows=pl.len())

    rows = (
        summed(every, first)
        .join(summed(longer, window_start(first, longer)), key, nulls_equal=True, suffix="_near")
        .join(sums.filter(grain="all"), key, nulls_equal=True, suffix="_all")
    )
    cases = _c("cases")

    def bounded(name: str) -> pl.Expr:
        near = _c(f"{name}_near") * cases / _c("cases_near") * (cases / _c("size_near")).clip(lower_bound=1)
        overall = _c(f"{name}_all") * (cases / _c("cases_all")) ** 2
        spanning = pl.min_horizontal(pl.max_horizontal(near, overall), f"{name}_all", cases * (cases - 1))
        return pl.when(_c("windows") > 1).then(pl.max_horizontal(name, spanning)).otherwise(name).alias(name)

    rows = rows.with_columns(bounded("pairs"), bounded("excess"))
    not_outside = _c("people_all") - (_c("cases_all") - cases)
    return rows.with_columns(people=pl.max_horizontal("people", not_outside, fewest_people(cases, _c("pairs"))))
