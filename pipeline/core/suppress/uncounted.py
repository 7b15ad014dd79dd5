"""Hide small groups and stray names in the rows that are not counted, the loads, and the warnings about the data."""

import polars as pl

from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.suppression import Suppression, on_pair, unnamed
from equita.schemas.counts import Counts
from equita.schemas.data_warnings import WarningKind
from equita.schemas.views.data_quality import LEFT_OUT
from equita.schemas.views.loading import LOADS
from equita.schemas.views.view import GROUP, Tables
from equita.schemas.vocabulary import Verdict

# A partition's folders may name a small group, so their values become *, and so does the name of a file inside them.
_NO_VALUES = pl.col("file").str.replace_all(r"([^/\\]+=)[^/\\]*([/\\])", "${1}*${2}")
_WHOLE_PATH = _NO_VALUES.str.replace(r"(=\*.*[/\\])[^/\\]*$", "${1}*")


def shown_uncounted(published: Tables, suppression: Suppression, names: CommonNames) -> Tables:
    counts, quarantined = Counts.from_tables(published), published["quarantine_counts"]
    return {
        "quarantine_counts": _without_strays(quarantined, counts, suppression, names).regroup(quarantined),
        "left_out": _left_out(published["left_out"], counts, suppression, names),
        "data_warnings": _warnings(published["data_warnings"], names.spec.hide_below),
        "loads": _without_partitions(published["loads"]),
    }


def _without_strays(rows: pl.DataFrame, counts: Counts, suppression: Suppression, names: CommonNames) -> Suppression:
    """The suppression, also of any rare name that only these rows carry: it may be a misplaced surname."""
    unknown = rows.join(counts.group_counts.filter(grain="all"), GROUP, "anti").group_by(GROUP).agg(pl.sum("cases"))
    few = unknown.filter(pl.col("cases") < names.spec.hide_below).select(GROUP).rows()
    return Suppression(suppression.shown_as | dict.fromkeys((*few, *names.rare(unknown.rows()))))


def _left_out(rows: pl.DataFrame, counts: Counts, suppression: Suppression, names: CommonNames) -> pl.DataFrame:
    """The counts and shares under the names shown. A hidden group's gap stays only if beyond, and with no figures."""
    if rows.is_empty():
        return rows
    hiding, key = _without_strays(rows, counts, suppression, names), [*GROUP, "reason"]
    counted = suppression.regroup(counts.group_counts.filter(grain="all").select(*GROUP, counted="n"))
    judged = rows.filter(~on_pair(hiding.shown_as)).select(*key, "reference", "gap", "ci_low", "ci_high", "verdict")
    shown = (
        hiding.regroup(rows.select(*key, "n", "cases"))
        .join(counted, GROUP, "left", maintain_order="left")
        .with_columns(share=pl.col("cases") / (pl.col("cases") + pl.col("counted").fill_null(0)))
        .join(judged, key, "left", maintain_order="left")
    )
    lost = rows.filter(on_pair(hiding.shown_as), verdict=Verdict.BEYOND.value).select(*key, "reference", "verdict")
    rare = names.rare((of, name) for of, *pair in lost.select(*GROUP, "reference").rows() for name in pair)
    both = LEFT_OUT.conform(pl.concat([shown, unnamed(lost, rare)], how="diagonal"))
    # Not `counted`: less the cases of the periods shown, it could leave a few.
    return both.with_columns(pl.col("share", "gap", "ci_low", "ci_high").round(3), counted=pl.lit(None, pl.Int64))


def _warnings(warnings: pl.DataFrame, hide_below: int) -> pl.DataFrame:
    """No message, which quotes cells. The rows of a warning about groups are a group's size, so are rounded down."""
    step = max(2 * hide_below, 1)
    on_groups = pl.col("attribute").is_not_null() | (pl.col("kind") == WarningKind.FEW_MATCHED.value)
    rows = pl.when(on_groups).then(pl.col("rows") // step * step).otherwise("rows")
    return warnings.with_columns(_WHOLE_PATH, rows=rows, message=pl.lit(None, pl.String))


def _without_partitions(loads: pl.DataFrame) -> pl.DataFrame:
    """The loads, with the files that differ only in their partition as one."""
    is_parted, is_loaded = pl.col("file") != _WHOLE_PATH, pl.col("status") == "loaded"
    # Any other file stays apart, under its load's number, as long as that is its last.
    parted = loads.filter(is_parted, is_loaded | (pl.col("id") == pl.max("id").over("file")))
    number = pl.when(is_loaded).then(pl.lit("")).otherwise(pl.format(" ({})", "id"))
    files = parted.with_columns(file=_WHOLE_PATH + number, sha256=None).group_by(
        "file", "kind", "status", "held_back", "sha256"
    )
    summed = files.agg(pl.max("id"), (pl.selectors.integer() - pl.selectors.by_name("id")).sum())
    return pl.concat(map(LOADS.conform, (loads.filter(~is_parted), summed))).sort("id")
