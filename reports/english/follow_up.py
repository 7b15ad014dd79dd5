"""Word the decisions on an incident, and what came of them."""

from equita.reports.english.alerts import signed, unit_of
from equita.schemas.follow_up import CALIBRATION, Action, Change, Renewal
from equita.schemas.spec import Spec
from equita.schemas.views.causes import Incident
from equita.schemas.views.follow_up import FollowUp, IncidentAction

_RESULTS = {
    Change.TOO_EARLY: "Too early to tell",
    Change.UNCHANGED: "Not measurably changed",
    Change.NARROWED: "Narrowed, but not shown to be within the tolerance",
    Change.RESOLVED: "Resolved",
    Change.WIDENED: "Widened",
    Change.REVERSED: "Reversed",
}
_RENEWALS = {
    Renewal.EXPIRED: "its acceptance has expired",
    Renewal.WIDENED: "its gap has widened or reversed since it was accepted",
    Renewal.NEW_FINDING: "it has a new finding",
    Renewal.NEW_LOOP: "it may be a feedback loop",
    Renewal.NEW_DRIFT: "it has a new drift",
    Renewal.RELAPSED: "its gap is no longer resolved",
}


def result_in_words(row: FollowUp, spec: Spec) -> str:
    pair = f" of {row.group_name} from {row.reference}" if row.group_name else ""
    where = f", where {row.dimension} is {row.level}," if row.dimension and row.level else ""
    said = f"{'Side effect' if row.side_effect else _RESULTS[Change(row.result)]}: the gap{pair} in {row.metric}{where}"
    metric = spec.metric("base_rate" if row.metric == CALIBRATION else row.metric or "")
    if row.gap_before is not None and row.gap_after is not None:
        said += f" was {signed(row.gap_before, metric)} and is {signed(row.gap_after, metric)}{unit_of(metric)}"
        said += f" {'over all cases ' * row.level_ended}from {row.first_day:%Y-%m} to {row.last_day:%Y-%m}"
    return f"{said.rstrip(',')}." + (
        f" The next look needs the decisions up to {row.next_look}." if row.next_look else ""
    )


def action_in_words(action: IncidentAction) -> str:
    what = {
        Action.ACCEPT: f"accepted until {action.until}",
        Action.REMEDY: f"remedy, applied on {action.applied_on}" if action.applied_on else "remedy, not yet applied",
        Action.WITHDRAW: f"withdraws decision {action.withdraws}",
    }[Action(action.action)]
    by, state = (
        f" by {action.decided_by}" * bool(action.decided_by),
        "withdrawn" if action.withdrawn else action.ended_by,
    )
    state = f" ({state.replace('_', ' ')})" if state else ""
    return f"Decision {action.id}, on {action.decided_on}{by}: {what}{state}. {action.note}"


def renewal_in_words(incident: Incident) -> str | None:
    return (
        incident.renewed_by
        and f"New again in run {incident.renewed_in_run}: {_RENEWALS[Renewal(incident.renewed_by)]}."
    )


def finding_of(incident: Incident) -> str:
    """What an incident with no alert is about."""
    where = f", where {incident.dimension} is {incident.level}" if incident.dimension and incident.level else ""
    return f"A run found the gap in {incident.metrics or 'undecided cases'} beyond the tolerance{where}."
