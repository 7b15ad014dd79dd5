"""Hide the gaps between like cases that are a pool's, or that would give a withheld cell away."""

import polars as pl

from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.suppression import blanked
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP, Tables
from equita.schemas.vocabulary import Reason

_KEY = [*GROUP, "reference", "metric"]
_FIGURES = ("gap", "ci_low", "ci_high", "ratio", "sign_reversed", "coverage", "robustness", "sampled")


def shown_like_cases(adjusted: pl.DataFrame, factors: pl.DataFrame, hiding: Hiding, spec: Spec) -> Tables:
    """`adjusted` is under the names shown. The weights hold for two groups alone, so a pool has no like cases."""
    groups = set(hiding.cells.counts.groups.select(GROUP).rows())
    metrics = (spec.metrics[name] for name in adjusted.drop_nulls("factors")["metric"].unique())
    safe = {metric.name: groups - hiding.exposed_alike(metric) for metric in metrics}
    is_safe = [
        metric not in safe or {(attribute, group), (attribute, reference)} <= safe[metric]
        for attribute, group, reference, metric in adjusted.select(_KEY).rows()
    ]
    hidden = pl.lit(Reason.HIDDEN_GROUPS.value)
    lost = pl.col("reason").eq_missing(hidden) & pl.col("factors").is_not_null() | ~pl.Series(is_safe, dtype=pl.Boolean)
    rows = blanked(adjusted, lost, _FIGURES).with_columns(reason=pl.when(lost).then(hidden).otherwise("reason"))
    shown = factors.join(rows.drop_nulls("gap"), _KEY, "semi", maintain_order="left")
    return {"adjusted_gaps": rows, "gap_factors": shown}
