"""Withhold from a period's `gap_breakdown` the gaps of hidden groups and small cells, but no verdict of beyond."""

import polars as pl

from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.suppression import blanked
from equita.schemas.counts import rows_in_period
from equita.schemas.hiding import UNNAMED
from equita.schemas.spec import Spec
from equita.schemas.views.causes import GAP_BREAKDOWN
from equita.schemas.views.view import KEY, Tables
from equita.schemas.vocabulary import Verdict

_c = pl.col
_NAMES = ("group_name", "reference", "level")
_FIGURES = [name for name in GAP_BREAKDOWN.columns if name not in (*KEY, *_NAMES, "dimension", "metric", "verdict")]


def shown_breakdown(hiding: Hiding, published: Tables, spec: Spec) -> pl.DataFrame:
    """The gaps that have a verdict, in the log's own dimensions. One beyond on a withheld cell stays bare."""
    primary = [metric.name for metric in spec.metrics.values() if metric.primary]
    gaps = rows_in_period(published[GAP_BREAKDOWN.name], hiding.cells.period).filter(
        _c("dimension").is_in(list(spec.dimensions)),
        _c("metric").is_in(primary),
        _c("verdict") != Verdict.NOT_ASSESSABLE.value,
    )
    frames = [gaps.clear().with_row_index()]
    for (dimension, name), rows in gaps.with_row_index().group_by("dimension", "metric"):
        metric = spec.metrics[name]
        if hiding.cells.of(dimension)["level"].n_unique() < 2:  # a single level repeats the average
            continue
        kept = hiding.kept(metric, dimension).select(pl.concat_str(pl.all(), separator="\0")).to_series().implode()
        sides = (pl.concat_str("attribute", side, "level", separator="\0").is_in(kept) for side in _NAMES[:2])
        withheld = ~pl.all_horizontal(sides)
        if metric.hidden_with and dimension == spec.segment_name:  # see `Hiding.exposed`
            withheld |= _c("attribute").is_in(hiding.withheld(metric, dimension)["attribute"].implode())
        small = _c("people") < spec.hide_below  # which a low min_cases lets be judged
        rows = rows.with_columns(withheld=withheld | small).filter(~withheld | (_c("verdict") == Verdict.BEYOND.value))
        rows = rows.with_columns(
            pl.when(small).then(pl.lit(UNNAMED)).otherwise(column).alias(column) for column in _NAMES
        )
        frames.append(blanked(rows, _c("withheld"), _FIGURES).drop("withheld"))
    return pl.concat(frames).sort("index").drop("index")
