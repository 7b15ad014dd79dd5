"""Consistency checks on the counts, with pandera. A failure is a bug in equita, and nothing is published."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from equita.schemas.counts import Counts
from equita.schemas.pandera_import import ValidationDepth, config_context, pa
from equita.schemas.person_sums import ROW_KEY, STRATUM
from equita.schemas.views import counts as views
from equita.schemas.views.view import GROUP_KEY, WINDOW, View

_c = pl.col
_LABELLED = _c("tp") + _c("fp") + _c("fn") + _c("tn")
_GROUP_RULES = {
    "the cells add up to n": _c("n") == _LABELLED + _c("pending") + _c("unobserved"),
    "the cells of yes add up to selected": _c("selected")
    == _c("tp") + _c("fp") + _c("pending_selected") + _c("unobserved_selected"),
    "scored cases are cases": (_c("scored") <= _c("n")) & (_c("scored_positive") + _c("scored_negative") <= _LABELLED),
    "lottery cases got a yes": (_c("explored") <= _c("selected")) & (_c("explored_positive") <= _c("tp")),
    "every attribute has all of a window's cases": _c("n").sum().over(*WINDOW, "attribute")
    == _c("n").sum().over(*WINDOW) // _c("attribute").n_unique(),
    "every grain has all of a group's cases": _c("n").sum().over("grain", "attribute", "group_name")
    == _c("n").sum().over("attribute", "group_name") // _c("grain").n_unique(),
}
_SCORE_RULES = {
    "positives are labelled cases": (_c("positives") <= _c("labelled")) & (_c("labelled") <= _c("n")),
    "a band's edges are in order": _c("score_low") <= _c("score_high"),
}
_SEGMENT_RULES = {"the cells fit in n": _c("n") >= _LABELLED}
_METRIC_RULES = {"the total fits in the magnitudes": _c("total").abs() <= _c("magnitudes")}
_PERSON_RULES = {"every case has a person": _c("people").is_between(1, _c("cases")) & (_c("pairs") >= 0)}
_REFERENCE_RULES = {"each attribute has one reference": _c("is_reference").sum().over("attribute") == 1}
_MAY_BE_NULL = ("window_start", "first_day", "last_day")


def check_counts(counts: Counts) -> None:
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        for view, key, rules in (
            (views.GROUP_COUNTS, [*GROUP_KEY], _GROUP_RULES),
            (views.SCORE_COUNTS, [*GROUP_KEY, "score_low"], _SCORE_RULES),
            (views.SEGMENT_COUNTS, [*GROUP_KEY, "segment"], _SEGMENT_RULES),
            (views.METRIC_COUNTS, [*GROUP_KEY, "segment", "metric"], _METRIC_RULES),
            (views.PERSON_SUMS, [*ROW_KEY], _PERSON_RULES),
            (views.GROUPS, ["attribute", "group_name"], _REFERENCE_RULES),
        ):
            if not (frame := getattr(counts, view.name)).is_empty():
                _schema(view, key, rules).validate(frame)


def _schema(view: View[Any], key: list[str], rules: Mapping[str, pl.Expr]) -> pa.DataFrameSchema:
    """A schema with all rules on one column, since pandera's time grows with each and the view has typed them."""
    optional = (*_MAY_BE_NULL, *(STRATUM if view in (views.PERSON_SUMS, views.METRIC_COUNTS) else ()))
    filled = (_c(name).is_not_null() for name in view.columns if name not in optional)
    signed = (_c(name) >= 0 for name, column in view.columns.items() if column.type == "BIGINT")
    rules = {**rules, "no figure is missing and no count negative": pl.all_horizontal(*filled, *signed)}
    checks = [pa.Check(lambda data, rule=rule: data.lazyframe.select(rule), name=name) for name, rule in rules.items()]
    return pa.DataFrameSchema({"group_name": pa.Column(pl.String, checks)}, unique=key, name=view.name)
