"""Gather the alerts into their incidents, each with its owner and what is known of its cause."""

from collections.abc import Sequence
from datetime import date

from equita.schemas.findings.monitoring import Closure, IncidentCause, OpenIncident
from equita.schemas.follow_up import Change
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.causes import ALERT_CAUSES, INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.views.monitoring import ALERTS, Alert
from equita.schemas.views.view import Tables

_MOSTLY = 0.5


def open_incidents(data: SafeFigures, still_open: Sequence[Alert]) -> tuple[OpenIncident, ...]:
    """In the order of `still_open`. The main alert is the register's, unless that one is closed.

    Those with no alert come after the ones that the data still support.
    """
    incidents = {incident.id: incident for incident in INCIDENTS.rows(data.whole_log)}
    found = []
    for number in dict.fromkeys(alert.incident for alert in still_open):
        incident, alerts = incidents[number], [alert for alert in still_open if alert.incident == number]
        main = next((alert for alert in alerts if alert.id == incident.main_alert), alerts[0])
        found.append(
            OpenIncident(
                incident,
                main,
                others=tuple(alert for alert in alerts if alert is not main),
                cause=None if main.unloaded_file else _cause(data, incident),
                overdue=is_overdue(incident, data.whole_log, data.as_of),
            )
        )
    alertless = (own for own in incidents.values() if own.main_alert is None and not own.closed_on)
    found += (OpenIncident(own, None, (), None, is_overdue(own, data.whole_log, data.as_of)) for own in alertless)
    return tuple(sorted(found, key=lambda entry: not entry.is_supported))


def is_overdue(incident: Incident, register: Tables, day: date) -> bool:
    """A remedy that was in force by the due date has met it, as long as it is too early to judge."""
    if incident.closed_on or incident.accepted_until or incident.resolved or not incident.due_on:
        return False
    awaited = FOLLOW_UP.row(register, incident=incident.id, side_effect=False, result=Change.TOO_EARLY)
    return incident.due_on < day and not (awaited and (awaited.applied_on or date.max) <= incident.due_on)


def closures(data: SafeFigures, closed: Sequence[Alert]) -> tuple[Closure, ...]:
    """The alerts of one incident that were closed together, the latest first, and within each as in `closed`."""
    incidents = {incident.id: incident for incident in INCIDENTS.rows(data.whole_log)}
    together: dict[tuple[object, ...], list[Alert]] = {}
    for alert in closed:
        together.setdefault((alert.closed_on, alert.incident, alert.note), []).append(alert)
    found = []
    for alerts in sorted(together.values(), key=lambda same: (same[0].closed_on, same[0].incident), reverse=True):
        incident = incidents[alerts[0].incident]
        main = next((alert for alert in alerts if alert.id == incident.main_alert), alerts[0])
        ended_it = (main.closed_on, main.note) == (incident.closed_on, incident.note)
        others = tuple(alert for alert in alerts if alert is not main)
        cause = _cause(data, incident) if ended_it and not main.unloaded_file else None
        found.append(Closure(incident, main, others, cause, incident.closed_by if ended_it else None))
    alertless = (own for own in incidents.values() if own.main_alert is None and own.closed_on)
    found += (Closure(own, None, (), None, own.closed_by) for own in alertless)
    return tuple(sorted(found, key=lambda entry: (entry.main or entry.incident).closed_on or date.min, reverse=True))


def _cause(data: SafeFigures, incident: Incident) -> IncidentCause | None:
    alert = ALERTS.row(data.whole_log, id=incident.cause_alert) if incident.cause_alert else None
    if not alert or not (rows := ALERT_CAUSES.rows(data.whole_log, alert=alert.id)):
        return None
    mix: dict[str, float] = {}
    for row in rows:
        mix[row.dimension] = mix.get(row.dimension, 0) + (row.mix_share or 0)
    most = max(mix, key=lambda dimension: mix[dimension])
    return IncidentCause(
        alert,
        dimensions=tuple(mix),
        named=tuple(sorted((row for row in rows if row.named), key=lambda row: -(row.share_of_change or 0))),
        mix=most if mix[most] >= _MOSTLY else None,
        version=next((row for row in rows if row.began_with_change), None),
    )
