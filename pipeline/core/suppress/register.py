"""Remove hidden groups and small cells from the alerts and incidents, their causes, and what is told of their gaps."""

import polars as pl

from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.monitor.alert_spans import GAP_KINDS, AlertRow, alert_spans, in_span
from equita.pipeline.core.suppress.suppression import GroupKey, blanked, unnamed
from equita.pipeline.core.suppress.trend import rounded_figures
from equita.schemas.alerts import VOLUME
from equita.schemas.follow_up import FINDING
from equita.schemas.spec import Spec
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import POOLED

_c = pl.col
_OF_ALERT = ("value_before", "value_after", "gap_before", "gap_after", "ratio", "direction", "detail")
_OF_CAUSE = [f"{figure}_{when}" for figure in ("gap", "weight", "reference_weight") for when in ("before", "after")]
_OF_RESULT = ("gap_before", "gap_after", "ci_low", "ci_high")
_NAMES = ("group_name", "reference", "level")
_NO_COUNT = pl.lit(None, pl.Int64)


def shown_incidents(published: Tables, hidden: pl.Expr, rare: set[GroupKey], spec: Spec) -> Tables:
    """Every alert, incident, decision and result stays, but the `hidden` lose their figures and the `rare` their names.

    Causes and results are rounded and have no counts, as the trend is. A small level keeps only its share of a change.
    """
    alerts, gaps = published["alerts"], published["incident_gaps"]
    was_small = _c("id").is_in([alert["id"] for alert in alerts.to_dicts() if _was_small(alert, published, spec)])
    on_hidden = alerts.filter(hidden | was_small)["id"].to_list()
    # What is left of a group that vanished may be a few cases, or one person's.
    few_left = (_c("value_after") > 0) & ((_c("value_after") < spec.hide_below) | pl.lit(spec.names_people))
    on_remnant = _c("metric").eq_missing(VOLUME) & _c("group_name").is_not_null() & few_left.fill_null(False)

    is_small = (_c("cases") < spec.hide_below) | (_c("level") == POOLED)
    causes = blanked(published["alert_causes"], is_small | _c("alert").is_in(on_hidden), _OF_CAUSE)
    causes = blanked(causes, is_small, ["level"])

    is_small = _c("cases").fill_null(0) < spec.hide_below
    results = blanked(blanked(published["follow_up"], hidden | is_small, _OF_RESULT), is_small, ["level"])
    results = results.with_columns(rounded_figures(_c(_OF_RESULT), _c("cases"), spec), cases=_NO_COUNT)

    # A gap that its finding could not name is not named here either.
    nameless = gaps.filter("leads", ~_c("is_named"))["incident"].implode()
    incidents = unnamed(published["incidents"].with_columns(cause=pl.lit(None, pl.String)), rare)
    return {
        "alerts": unnamed(blanked(alerts, _c("id").is_in(on_hidden) | on_remnant, _OF_ALERT), rare),
        "loop_evidence": published["loop_evidence"].filter(~_c("alert_id").is_in(on_hidden)),
        "alert_causes": causes.with_columns(
            _c("^gap_.*$").round(3), _c("^.*(share|weight).*$").round(2), cases=_NO_COUNT
        ),
        "incidents": blanked(incidents, _c("id").is_in(nameless) & (_c("kind") == FINDING), ("group_name", "level")),
        "incident_actions": published["incident_actions"],
        "incident_gaps": blanked(gaps, pl.lit(True), (*_NAMES, "gap")),
        "follow_up": blanked(unnamed(results, rare), _c("incident").is_in(nameless) & ~_c("side_effect"), _NAMES),
    }


def _was_small(alert: AlertRow, published: Tables, spec: Spec) -> bool:
    """Whether one of its groups had few cases in the days that its figures are of, as a high `hide_below` allows."""
    if alert["kind"] not in GAP_KINDS:
        return False
    counts = published["group_counts"].filter(attribute=alert["attribute"], grain=alert["grain"])
    pair = {group_key(alert["group_name"]), group_key(alert["reference"])}
    sizes = (in_span(counts, span).group_by("group_name").agg(pl.sum("n")).rows() for span in alert_spans(alert))
    return any(n < spec.hide_below for own in sizes for name, n in own if group_key(name) in pair)
