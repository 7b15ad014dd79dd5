"""What must hold of the counts, whatever the log. A failure here is a fault of equita, and nothing is published."""

from collections.abc import Mapping

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context

from equita.schemas.counts import Counts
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
_REFERENCE_RULES = {"each attribute has one reference": _c("is_reference").sum().over("attribute") == 1}
_MAY_BE_NULL = ("window_start", "first_day", "last_day")


def check_counts(counts: Counts) -> None:
    with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        _schema(views.GROUP_COUNTS, [*GROUP_KEY], _GROUP_RULES).validate(counts.group_counts)
        _schema(views.SCORE_COUNTS, [*GROUP_KEY, "score_low"], _SCORE_RULES).validate(counts.score_counts)
        _schema(views.SEGMENT_COUNTS, [*GROUP_KEY, "segment"], _SEGMENT_RULES).validate(counts.segment_counts)
        _schema(views.GROUPS, ["attribute", "group_name"], _REFERENCE_RULES).validate(counts.groups)


def _schema(view: View, key: list[str], rules: Mapping[str, pl.Expr]) -> pa.DataFrameSchema:
    rules = {**rules, "no count is negative": pl.all_horizontal(_c("group_name").is_not_null(), _c(pl.Int64) >= 0)}
    checks = [pa.Check(lambda data, rule=rule: data.lazyframe.select(rule), name=name) for name, rule in rules.items()]
    columns = {
        name: pa.Column(dtype, checks if name == "group_name" else None, nullable=name in _MAY_BE_NULL)
        for name, dtype in view.schema.items()
    }
    return pa.DataFrameSchema(columns, unique=key, strict=True, name=view.name)
