"""Hide small groups and stray names among the rows that are not counted, and in the warnings about the data."""

import polars as pl

from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.suppression import Suppression, unnamed
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import WarningKind
from equita.schemas.views.data_quality import LEFT_OUT
from equita.schemas.views.view import GROUP, Tables
from equita.schemas.vocabulary import Verdict


def shown_uncounted(published: Tables, suppression: Suppression, names: CommonNames) -> Tables:
    counts, quarantined = Counts.from_tables(published), published["quarantine_counts"]
    return {
        "quarantine_counts": _without_strays(quarantined, counts, suppression, names).regroup(quarantined),
        "left_out": _left_out(published["left_out"], counts, suppression, names),
        "data_warnings": _warnings(published["data_warnings"], names.spec.hide_below),
    }


def _without_strays(rows: pl.DataFrame, counts: Counts, suppression: Suppression, names: CommonNames) -> Suppression:
    """The suppression, also of any rare name that only these rows carry: it may be a misplaced surname."""
    unknown = rows.join(counts.group_counts.filter(grain="all"), GROUP, "anti").group_by(GROUP).agg(pl.sum("cases"))
    few = dict.fromkeys(unknown.filter(pl.col("cases") < names.spec.hide_below).select(GROUP).rows())
    return Suppression(shown_as=suppression.shown_as | few | names.withheld(unknown.rows()))


def _left_out(rows: pl.DataFrame, counts: Counts, suppression: Suppression, names: CommonNames) -> pl.DataFrame:
    """The counts and shares under the names shown. A hidden group's gap stays only if beyond, and with no figures."""
    if rows.is_empty():
        return rows
    hiding, key = _without_strays(rows, counts, suppression, names), [*GROUP, "reason"]
    counted = suppression.regroup(counts.group_counts.filter(grain="all").select(*GROUP, counted="n"))
    judged = rows.filter(~hiding.hides_pair()).select(*key, "reference", "gap", "ci_low", "ci_high", "verdict")
    shown = (
        hiding.regroup(rows.select(*key, "n", "cases"))
        .join(counted, GROUP, "left", maintain_order="left")
        .with_columns(share=pl.col("cases") / (pl.col("cases") + pl.col("counted").fill_null(0)))
        .join(judged, key, "left", maintain_order="left")
    )
    lost = rows.filter(hiding.hides_pair(), verdict=Verdict.BEYOND.value).select(*key, "reference", "verdict")
    rare = names.withheld((of, name, 0) for of, *pair in lost.select(*GROUP, "reference").rows() for name in pair)
    both = LEFT_OUT.conform(pl.concat([shown, unnamed(lost, Suppression(shown_as={**rare}))], how="diagonal"))
    # Not `counted`: less the cases of the periods shown, it could leave a few.
    return both.with_columns(pl.col("share", "gap", "ci_low", "ci_high").round(3), counted=pl.lit(None, pl.Int64))


def _warnings(warnings: pl.DataFrame, hide_below: int) -> pl.DataFrame:
    """No message, which quotes cells. The rows of a warning about groups are a group's size, so are rounded down."""
    step = max(2 * hide_below, 1)
    on_groups = pl.col("attribute").is_not_null() | (pl.col("kind") == WarningKind.FEW_MATCHED.value)
    rows = pl.when(on_groups).then(pl.col("rows") // step * step).otherwise("rows")
    return warnings.with_columns(rows=rows, message=pl.lit(None, pl.String))
