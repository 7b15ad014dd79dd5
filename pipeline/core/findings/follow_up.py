"""Choose what the board is told of its earlier decisions, and of the problems that its last report left open."""

from equita.pipeline.core.findings.incidents import is_overdue
from equita.schemas.alerts import Status
from equita.schemas.findings.follow_up import Followed, FollowUpSection
from equita.schemas.follow_up import Action, Change
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.causes import INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP, INCIDENT_ACTIONS


def find_follow_up(data: SafeFigures) -> FollowUpSection:
    entries = filter(None, (_followed(data, incident) for incident in INCIDENTS.rows(data.whole_log)))
    return FollowUpSection(tuple(sorted(entries, key=_urgency)), INCIDENT_ACTIONS.rows(data.whole_log)[::-1])


def _followed(data: SafeFigures, incident: Incident) -> Followed | None:
    """None if there is nothing to tell: it is new and undecided, or the board has been told how it ended."""
    tables, signed, number = data.whole_log, data.signed_register, incident.id
    was = INCIDENTS.row(signed, id=number, opened_on=incident.opened_on) if signed else None
    known = {action.id for action in INCIDENT_ACTIONS.rows(signed)} if signed else set()
    actions = {action.id: action for action in INCIDENT_ACTIONS.rows(tables, incident=number)}
    last = {action.action: action for action in actions.values() if not action.withdrawn}
    result = FOLLOW_UP.row(tables, incident=number, side_effect=False)
    entry = Followed(
        incident,
        acceptance=last.get(Action.ACCEPT),
        remedy=last.get(Action.REMEDY),
        withdrawn=tuple(
            (actions[own.withdraws], own) for own in actions.values() if own.withdraws and own.id not in known
        ),
        result=result,
        side_effects=FOLLOW_UP.rows(tables, incident=number, side_effect=True),
        overdue=is_overdue(incident, data.whole_log, data.as_of),
        is_told=False,
    )
    told = FOLLOW_UP.rows(signed, incident=number) if signed and was else ()
    now = FOLLOW_UP.rows(tables, incident=number)
    is_same = [(row.attribute, row.metric, row.result) for row in told] == [
        (row.attribute, row.metric, row.result) for row in now
    ]
    if incident.status != Status.CLOSED:
        has_past = was or entry.acceptance or entry.remedy or entry.withdrawn or result or entry.overdue
        return entry._replace(is_told=incident.resolved and is_same) if has_past else None
    if was and was.status == Status.CLOSED:
        return entry if entry.withdrawn or (result and not is_same) else None
    is_recent = signed or str(incident.closed_on) >= str(data.decisions.period.start or "")
    return entry._replace(is_told=incident.resolved and is_same) if was or (is_recent and (actions or result)) else None


def _urgency(entry: Followed) -> tuple[bool, bool, bool, bool, int]:
    is_worse = entry.result is not None and entry.result.result in (Change.WIDENED, Change.REVERSED)
    has_ended = entry.acceptance is not None and entry.incident.status == Status.OPEN and not entry.remedy
    needs_board = is_worse or has_ended or entry.overdue or bool(entry.side_effects)
    return entry.is_told, not needs_board, not (entry.remedy or entry.result), not entry.acceptance, entry.incident.id
