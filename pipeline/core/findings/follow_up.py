"""Choose what the board is told of its earlier decisions, and of the problems that its last report left open."""

from datetime import timedelta

from equita.pipeline.core.findings.incidents import is_overdue
from equita.schemas.alerts import Status
from equita.schemas.findings.follow_up import Followed, FollowUpSection
from equita.schemas.follow_up import Action, Change
from equita.schemas.safe_figures import REGISTER, SafeFigures
from equita.schemas.views.causes import INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP, INCIDENT_ACTIONS

_NEXT_MEETING = timedelta(days=120)  # a quarter, and the weeks in which its report is written


def find_follow_up(data: SafeFigures) -> FollowUpSection:
    entries = filter(None, (_followed(data, incident) for incident in INCIDENTS.rows(data.whole_log)))
    return FollowUpSection(tuple(sorted(entries, key=_urgency)), INCIDENT_ACTIONS.rows(data.whole_log)[::-1])


def _followed(data: SafeFigures, incident: Incident) -> Followed | None:
    """None if there is nothing to tell: it is new and undecided, or the board has been told how it ended."""
    tables, number = data.whole_log, incident.id
    signed = data.signed_register or {name: tables[name].clear() for name in REGISTER}
    was, known = (
        INCIDENTS.row(signed, id=number, opened_on=incident.opened_on),
        set(signed[INCIDENT_ACTIONS.name]["id"]),
    )
    actions = {action.id: action for action in INCIDENT_ACTIONS.rows(tables, incident=number)}
    last = {action.action: action for action in actions.values() if not action.withdrawn}
    told, now = (
        [(row.attribute, row.metric, row.result) for row in FOLLOW_UP.rows(register, incident=number)]
        for register in (signed, tables)
    )
    is_same = bool(was) and told == now and known >= actions.keys()
    is_lapsing = bool(incident.accepted_until and incident.accepted_until <= data.as_of + _NEXT_MEETING)
    entry = Followed(
        incident,
        acceptance=last.get(Action.ACCEPT),
        remedy=last.get(Action.REMEDY),
        withdrawn=tuple((actions[a.withdraws], a) for a in actions.values() if a.withdraws and a.id not in known),
        result=FOLLOW_UP.row(tables, incident=number, side_effect=False),
        side_effects=FOLLOW_UP.rows(tables, incident=number, side_effect=True),
        overdue=is_overdue(incident, tables, data.as_of),
        is_lapsing=is_lapsing and not incident.resolved,
        is_told=is_same and (incident.resolved or bool(incident.accepted_until and not is_lapsing)),
    )
    has_past: object
    if incident.status != Status.CLOSED:
        has_past = was or entry.acceptance or entry.remedy or entry.withdrawn or entry.result or entry.overdue
    elif was:
        has_past = was.status != Status.CLOSED or entry.withdrawn or (entry.result and told != now)
    else:
        is_recent = data.signed_register or str(incident.closed_on) >= str(data.decisions.period.start or "")
        has_past = is_recent and (actions or entry.result)
    return entry if has_past else None


def _urgency(entry: Followed) -> tuple[bool, bool, bool, bool, int]:
    is_worse = entry.result is not None and entry.result.result in (Change.WIDENED, Change.REVERSED)
    has_ended = entry.acceptance is not None and entry.incident.status == Status.OPEN and not entry.remedy
    needs_board = is_worse or has_ended or entry.is_lapsing or entry.overdue or bool(entry.side_effects)
    return entry.is_told, not needs_board, not (entry.remedy or entry.result), not entry.acceptance, entry.incident.id
