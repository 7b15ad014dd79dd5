"""`equita incidents`: each incident in words, with its cause, its owner, the decisions on it and what came of them."""

from collections.abc import Iterator

from equita.pipeline.core.findings.incidents import is_overdue
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.summary import read_summary
from equita.reports.english.follow_up import action_in_words, finding_of, renewal_in_words, result_in_words
from equita.schemas.alerts import Status
from equita.schemas.settings import Settings
from equita.schemas.views.causes import INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP, INCIDENT_ACTIONS
from equita.schemas.views.monitoring import ALERTS
from equita.schemas.views.view import Tables


def listed_incidents(
    settings: Settings, with_closed: bool = False, only: int | None = None
) -> Iterator[tuple[str, list[str]]]:
    """Each one's heading and lines."""
    tables = read_published(settings, *(view.name for view in (INCIDENTS, ALERTS, INCIDENT_ACTIONS, FOLLOW_UP)))
    for incident in INCIDENTS.rows(tables):
        if incident.id == only or (only is None and (with_closed or not incident.closed_on)):
            about = ", ".join(filter(None, (incident.attribute, incident.group_name)))
            when = f"raised in {incident.raised_in}" if incident.raised_in else ""
            state = "(accepted)" if incident.accepted_until else "(resolved)" * incident.resolved
            heading = "  ".join(filter(None, [str(incident.id), incident.kind, about, when, state]))
            yield heading, list(filter(None, _lines(incident, tables, settings)))


def _lines(incident: Incident, tables: Tables, settings: Settings) -> Iterator[str | None]:
    main, alerts = ALERTS.row(tables, id=incident.main_alert), ALERTS.rows(tables, incident=incident.id)
    yield main.detail if main else finding_of(incident)
    if main and main.unloaded_file:
        yield f"It rested on {main.unloaded_file}, since unloaded."
    yield incident.cause
    yield (
        f"Alerts: {', '.join(str(alert.id) for alert in alerts) or 'none'}. Owner: {incident.owner or 'none'}. "
        f"Due: {incident.due_on or 'not set'}{' (overdue)' * is_overdue(incident, tables, settings.today())}."
    )
    yield from map(action_in_words, INCIDENT_ACTIONS.rows(tables, incident=incident.id))
    yield from (result_in_words(row, settings.spec) for row in FOLLOW_UP.rows(tables, incident=incident.id))
    if incident.status == Status.OPEN and _is_new(incident, settings):
        yield renewal_in_words(incident)
    if incident.closed_on:
        yield f"Closed on {incident.closed_on}{f' by {incident.closed_by}' * bool(incident.closed_by)}: {incident.note}"


def _is_new(incident: Incident, settings: Settings) -> bool:
    """Whether the last run told of its renewal, or the next one will."""
    if not (incident.renewed_in_run and (last := read_summary(settings))):
        return True
    return incident.id in last.new_incidents or incident.renewed_in_run > last.last_clean_run
