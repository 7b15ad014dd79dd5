"""Give an amount's gaps within segments without its small cells, and with the weights and verdicts of all cells."""

from dataclasses import replace

import polars as pl

from equita.pipeline.core.measure.whole_decision import whole_decision
from equita.pipeline.core.suppress.suppression import blanked
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP, KEY, Tables
from equita.schemas.views.whole_decision import AMOUNT_GAPS
from equita.schemas.vocabulary import Reason


def safe_segments(sizes: pl.DataFrame, hide_below: int) -> pl.DataFrame:
    """The cells of one amount on which its gaps within segments may rest.

    No segment's mean is printed, so other groups' cells need not go with a small one. But a gap on a group's only
    large segment could be subtracted from its overall mean.
    """
    is_small = pl.col("n") < hide_below
    few_withheld = is_small.any() & (pl.col("n").filter(is_small).sum() < hide_below)
    return sizes.filter(~is_small, ~(few_withheld & ((~is_small).sum() == 1)).over(GROUP))


def with_true_weights(measured: Tables, shown: Counts, full: Counts, spec: Spec) -> Tables:
    """The views, with each segment of an amount weighted by all its cases, whether or not their cells are shown."""
    if not (spec.segmented and spec.amounts):
        return measured
    # Only a segment's total counts, so any one group can hold it.
    holders = shown.group_counts.group_by(KEY).agg(pl.min("group_name"))
    totals = full.segment_counts.group_by(*KEY, "segment").agg(pl.sum("n")).join(holders, KEY, nulls_equal=True)
    segments = pl.concat([shown.segment_counts.clear(), totals], how="diagonal_relaxed")
    return measured | whole_decision(replace(shown, segment_counts=segments), spec)


def with_published_within_verdicts(shown: pl.DataFrame, published: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Rows of `amount_gaps`, with the verdicts reached before hiding. Where those differ, the figures are NULL."""
    key = [*GROUP, "reference", "amount"]
    within = [name for name, amount in spec.amounts.items() if amount.compare == "within_segments"]
    verdicts = published.filter(pl.col("amount").is_in(within)).select(*key, unpooled="verdict")
    merged = shown.join(verdicts, key, "left", maintain_order="left")
    differs = (pl.col("verdict") != pl.col("unpooled")).fill_null(False)
    return AMOUNT_GAPS.conform(
        blanked(merged, differs, ("within_gap", "within_low", "within_high", "coverage")).with_columns(
            verdict=pl.coalesce("unpooled", "verdict"),
            reason=pl.when(differs).then(pl.lit(Reason.HIDDEN_GROUPS.value)).otherwise("reason"),
        )
    )
