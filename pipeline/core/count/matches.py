"""Build the view `registry_matches`: how many cases of each window have their person in the registry."""

import polars as pl

from equita.pipeline.core.count.rollup import window_start
from equita.schemas.spec import Spec
from equita.schemas.views.counts import REGISTRY_MATCHES
from equita.schemas.views.view import WINDOW

MIN_PERCENT_MATCHED = 90


def registry_matches(cells: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """The view, from the sums `n` and `matched` by time `bucket` and `selected`.

    Yeses and noes are judged apart: a registry of customers often lacks just those who were refused.
    """
    decided = cells.with_columns(decision=pl.when("selected").then(pl.lit("yes")).otherwise(pl.lit("no")))
    windows = (decided.with_columns(grain=pl.lit(grain), window_start=window_start(grain)) for grain in spec.grains)
    return judged_matches(pl.concat(windows).group_by(*WINDOW, "decision").agg(pl.sum("n", "matched")))


def judged_matches(sums: pl.DataFrame) -> pl.DataFrame:
    """The view, from `n` and `matched` by window and decision."""
    n, matched = pl.col("n"), pl.col("matched")
    judged = sums.with_columns(share=matched / n, too_few=100 * matched < MIN_PERCENT_MATCHED * n)
    return REGISTRY_MATCHES.conform(judged).sort(*WINDOW, "decision")
