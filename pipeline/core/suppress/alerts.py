"""Remove the figures of hidden groups and small cells from the alerts, their incidents and their causes."""

import polars as pl

from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.monitor.alert_spans import GAP_KINDS, AlertRow, alert_spans, in_span
from equita.pipeline.core.suppress.suppression import Suppression, blanked, unnamed
from equita.schemas.alerts import VOLUME
from equita.schemas.spec import Spec
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import POOLED

_ALERT_FIGURES = ("value_before", "value_after", "gap_before", "gap_after", "ratio", "direction", "detail")
_CAUSE_FIGURES = (
    "gap_before",
    "gap_after",
    "weight_before",
    "weight_after",
    "reference_weight_before",
    "reference_weight_after",
)


def shown_alerts(published: Tables, suppression: Suppression, rare: Suppression, spec: Spec, hidden: pl.Expr) -> Tables:
    """Every alert and incident stays. `rare` has the groups that may not be named; `hidden` flags more alerts."""
    alerts = published["alerts"]
    # What is left of a group that vanished may be a few cases, or one person's.
    few_left = (pl.col("value_after") > 0) & ((pl.col("value_after") < spec.hide_below) | pl.lit(spec.names_people))
    on_remnant = pl.col("metric").eq_missing(VOLUME) & pl.col("group_name").is_not_null() & few_left.fill_null(False)
    small = pl.col("id").is_in([alert["id"] for alert in alerts.to_dicts() if _was_small(alert, published, spec)])
    hidden = hidden | suppression.hides_pair() | small
    on_hidden = alerts.filter(hidden)["id"].to_list()
    return {
        "alerts": unnamed(blanked(alerts, hidden | on_remnant, _ALERT_FIGURES), rare),
        "loop_evidence": published["loop_evidence"].filter(~pl.col("alert_id").is_in(on_hidden)),
        "incidents": unnamed(published["incidents"].with_columns(cause=pl.lit(None, pl.String)), rare),
        "alert_causes": _causes(published["alert_causes"], on_hidden, spec.hide_below),
    }


def _was_small(alert: AlertRow, published: Tables, spec: Spec) -> bool:
    """Whether one of its groups had few cases in the days that its figures are of, as a high `hide_below` allows."""
    if alert["kind"] not in GAP_KINDS:
        return False
    counts = published["group_counts"].filter(attribute=alert["attribute"], grain=alert["grain"])
    pair = {group_key(alert["group_name"]), group_key(alert["reference"])}
    sizes = (in_span(counts, span).group_by("group_name").agg(pl.sum("n")).rows() for span in alert_spans(alert))
    return any(n < spec.hide_below for own in sizes for name, n in own if group_key(name) in pair)


def _causes(causes: pl.DataFrame, on_hidden: list[int], hide_below: int) -> pl.DataFrame:
    """Rounded and with no counts, as the trend is. A small level keeps only its share of the change."""
    small = (pl.col("cases") < hide_below) | (pl.col("level") == POOLED)
    rows = blanked(causes, small | pl.col("alert").is_in(on_hidden), _CAUSE_FIGURES)
    return blanked(rows, small, ["level"]).with_columns(
        pl.col("^gap_.*$").round(3), pl.col("^.*(share|weight).*$").round(2), cases=pl.lit(None, pl.Int64)
    )
