"""Remove hidden groups and small levels from what is told of the incidents' gaps."""

import polars as pl

from equita.pipeline.core.suppress.suppression import Suppression, blanked, unnamed
from equita.pipeline.core.suppress.trend import rounded_figures
from equita.schemas.follow_up import FINDING
from equita.schemas.spec import Spec
from equita.schemas.views.follow_up import FOLLOW_UP, INCIDENT_ACTIONS, INCIDENT_GAPS
from equita.schemas.views.view import Tables

_c = pl.col
_FIGURES = ("gap_before", "gap_after", "ci_low", "ci_high")
_NAMES = ("group_name", "reference", "level")


def shown_follow_up(tables: Tables, suppression: Suppression, rare: Suppression, spec: Spec, hidden: pl.Expr) -> Tables:
    """Every decision and result stays. Figures are rounded and have no counts, as in the trend.

    A gap that its finding could not name is not named here either.
    """
    gaps = tables[INCIDENT_GAPS.name]
    nameless = gaps.filter("leads", ~_c("is_named"))["incident"].implode()
    is_small = _c("cases").fill_null(0) < spec.hide_below
    results = blanked(tables[FOLLOW_UP.name], hidden | suppression.hides_pair() | is_small, _FIGURES)
    results = results.with_columns(rounded_figures(_c(_FIGURES), _c("cases"), spec).name.keep())
    results = blanked(
        unnamed(blanked(results, is_small, ["level"]), rare),
        _c("incident").is_in(nameless) & ~_c("side_effect"),
        _NAMES,
    )
    return {
        INCIDENT_ACTIONS.name: tables[INCIDENT_ACTIONS.name],
        INCIDENT_GAPS.name: blanked(gaps, pl.lit(True), (*_NAMES, "gap")),
        FOLLOW_UP.name: results.with_columns(cases=pl.lit(None, pl.Int64)),
        "incidents": blanked(
            tables["incidents"], _c("id").is_in(nameless) & (_c("kind") == FINDING), ("group_name", "level")
        ),
    }
