"""Build the view `quarantined_cases`: the cases that the rows set aside would add to each group's windows."""

import polars as pl

from equita.pipeline.core.count import rollup
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views.counts import QUARANTINED_CASES
from equita.schemas.views.view import GROUP, GROUP_KEY, WINDOW
from equita.schemas.vocabulary import UNDECLARED

_c = pl.col


def quarantined_cases(rows: pl.DataFrame, counts: Counts, spec: Spec) -> pl.DataFrame:
    """The view, from the `cases` by attribute, group_name and time `bucket`, which is NULL where no date was read.

    What has no date is shared among the group's windows, and what has no group of the log among the window's groups.
    """
    if rows.is_empty():
        return QUARANTINED_CASES.frame()
    is_known = rows.select(GROUP).join(counts.groups.select(*GROUP, known=True), GROUP, "left", maintain_order="left")[
        "known"
    ]
    rows = rows.with_columns(
        pl.when(is_known.fill_null(False) & (rows["group_name"] != UNDECLARED)).then("group_name"),
        _c("cases").cast(pl.Float64),
    )
    dated = rollup.by_window(rows.drop_nulls("bucket"), spec.grains, GROUP, 1)
    undated = rows.filter(_c("bucket").is_null()).group_by(GROUP).agg(pl.sum("cases"))
    cells, parts = counts.group_counts.select(*GROUP_KEY, "n"), []
    for lost, window in ((dated, WINDOW), (undated, ())):
        for group in (GROUP, GROUP[:1]):
            own = lost.filter(_c("group_name").is_not_null() == (group == GROUP)).select(*window, *group, "cases")
            found = cells.join(own, [*window, *group], "left", nulls_equal=True, maintain_order="left")
            parts.append(
                found.select(
                    _c("cases").fill_null(0) * _c("n") / _c("n").sum().over(*(window or ["grain"]), *group)
                ).to_series()
            )
    return QUARANTINED_CASES.conform(cells.with_columns(cases=sum(parts[1:], parts[0])).filter(_c("cases") > 0))
