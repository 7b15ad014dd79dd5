"""Gather the alerts into their incidents, each with its owner and what is known of its cause."""

from collections.abc import Sequence
from datetime import date

from equita.schemas.alerts import Status
from equita.schemas.findings.monitoring import IncidentCause, Problem
from equita.schemas.follow_up import Change
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.causes import ALERT_CAUSES, INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.views.monitoring import ALERTS, Alert
from equita.schemas.views.view import Tables

_MOSTLY = 0.5


def problems(data: SafeFigures, alerts: Sequence[Alert], closed: bool) -> list[Problem]:
    """The open incidents, or each one's alerts that were closed together, in the order of `alerts`.

    The main alert is the register's, if it is among them. The incidents that have no alert come last.
    """
    incidents = {incident.id: incident for incident in INCIDENTS.rows(data.whole_log)}
    together: dict[tuple[object, ...], list[Alert]] = {}
    for alert in (alert for alert in alerts if (alert.status == Status.CLOSED) == closed):
        together.setdefault((alert.incident, alert.closed_on, closed and alert.note), []).append(alert)

    def problem(incident: Incident, own: list[Alert]) -> Problem:
        own = sorted(own, key=lambda alert: alert.id != incident.main_alert)
        main = own[0] if own else None
        is_whole = not closed or not main or (main.closed_on, main.note) == (incident.closed_on, incident.note)
        cause = _cause(data, incident) if main and is_whole and not main.unloaded_file else None
        overdue = is_overdue(incident, data.whole_log, data.as_of)
        return Problem(incident, main, tuple(own[1:]), cause, overdue, incident.closed_by if is_whole else None)

    found = [problem(incidents[own[0].incident], own) for own in together.values()]
    return found + [
        problem(own, []) for own in incidents.values() if not own.main_alert and bool(own.closed_on) == closed
    ]


def is_overdue(incident: Incident, register: Tables, day: date) -> bool:
    """A remedy that was in force by the due date has met it, while it is too early to judge or the gap looks within."""
    if incident.closed_on or incident.accepted_until or incident.resolved or not incident.due_on:
        return False
    row = FOLLOW_UP.row(register, incident=incident.id, side_effect=False)
    applied_on = row.applied_on if row and (row.result == Change.TOO_EARLY or row.looks_within) else None
    return incident.due_on < min(day, applied_on or date.max)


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
