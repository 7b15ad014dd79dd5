"""The arithmetic of the view `person_sums`, which both `count` and `measure` need. See docs/reference/methods.md."""

import polars as pl

from equita.schemas.views.view import GROUP_KEY

STRATUM = ("segment", "score_low", "score_high")
ROW_KEY = (*GROUP_KEY, *STRATUM, "metric")
PAIR_SUMS = ("repeats", "pairs", "pair_total", "pair_products")  # `repeats` is the cases less the people
OF_WHOLE_GROUP = pl.col("segment").is_null() & pl.col("score_low").is_null()


def _mean_and_spread(suffix: str = "") -> tuple[pl.Expr, pl.Expr]:
    """The cases' mean, and the sum of their squared distances from it."""
    cases, total, squares = (pl.col(name + suffix) for name in ("cases", "total", "squares"))
    return total / cases, squares - total * total / cases


def excess(suffix: str = "") -> pl.Expr:
    """(design effect − 1) × cases, never negative. Where the row cannot show it, a person's cases count as one.

    `suffix` is that of the row's columns.
    """
    people, cases, squares, pairs, pair_total, pair_products = (
        pl.col(name + suffix) for name in ("people", "cases", "squares", "pairs", "pair_total", "pair_products")
    )
    mean, spread = _mean_and_spread(suffix)
    covariance = pair_products - 2 * mean * pair_total + mean * mean * pairs
    measurable = (people > 1) & (spread > 1e-12 * squares)
    return pl.when(measurable).then(covariance / spread * cases).otherwise(pairs).clip(lower_bound=0)


def pair_sums(pairs: pl.Expr, wanted_excess: pl.Expr) -> dict[str, pl.Expr]:
    """The columns that give a row these pairs and this `excess`, where its own sums cannot be had."""
    mean, spread = _mean_and_spread()
    return {
        "pairs": pairs,
        "pair_total": mean * pairs,
        "pair_products": wanted_excess * spread / pl.col("cases") + mean * mean * pairs,
    }


def fewest_people(cases: pl.Expr, pairs: pl.Expr) -> pl.Expr:
    """The fewest people who can have so many cases with so few pairs."""
    return (cases / (1 + pairs / cases)).floor().clip(lower_bound=1)
