"""The decisions that an alert is about: the days before and after its start, and a metric's counts in them."""

from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any, NamedTuple

import polars as pl

from equita.schemas.alerts import VOLUME, Kind, Status
from equita.schemas.periods import shift, window_start
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import METRICS, Metric, is_by_level

AlertRow = Mapping[str, Any]  # a row of the alert register

GAP_KINDS = (Kind.FEEDBACK_LOOP, Kind.DRIFT, Kind.LEVEL)  # the alerts on a gap between groups, gravest first
_BEFORE = timedelta(366)
_AFTER_RAISING = timedelta(184)  # later windows sharpen the estimate, until they are more likely about something else


class DayRange(NamedTuple):
    first: date
    end: date  # excluded


def alert_metric(alert: AlertRow, spec: Spec) -> Metric | None:
    """The metric whose gap the alert is about, if it is counted by level. None for other alerts and calibration."""
    metric = spec.metrics.get(alert["metric"]) if alert["kind"] in GAP_KINDS else None
    return metric if metric and is_by_level(metric) else None


def is_on_a_part(alert: AlertRow) -> bool:
    """Whether it is about a watched metric, which says less of a problem than an alert on the decision itself."""
    return alert["metric"] not in (*METRICS, VOLUME, None)


def is_mend(alert: AlertRow) -> bool:
    """Whether it is a drift that closed itself, since it only showed an incident's gap narrowing."""
    return alert["status"] == Status.CLOSED and alert["note"] is None


def alert_spans(alert: AlertRow) -> list[DayRange | None]:
    """The days before the change and those after it; only the latter if no change was seen. None is the whole log."""
    if not (start := alert["started_in"]):
        return [None]
    grain = alert["grain"]
    latest = window_start(shift(alert["raised_in"], grain, 1) + _AFTER_RAISING, grain)
    end = min(shift(alert["last_seen_in"], grain, 1), latest)
    after = DayRange(start, end)
    if alert["gap_before"] is None:
        return [after]
    return [DayRange(max(start - _BEFORE, alert.get("restarted_on") or date.min), start), after]


def in_span(rows: pl.DataFrame, span: DayRange | None) -> pl.DataFrame:
    """Those of `rows`, all of one grain, whose window lies wholly in the span."""
    if rows.is_empty() or (grain := rows["grain"][0]) == "all":
        return rows.clear() if span else rows
    if not span:
        return rows
    return rows.filter(pl.col("window_start").is_between(span.first, window_start(span.end, grain), closed="left"))
