"""Follow each incident's gap over the months: whether it has closed, what a remedy did, and whether an accepted one
has widened."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

import polars as pl

from equita.pipeline.core.follow_up.course import Course
from equita.pipeline.core.follow_up.courses import Courses
from equita.pipeline.core.follow_up.rule import Progress, closed_by_itself, since_remedy, worse_since
from equita.pipeline.core.monitor.alert_spans import GAP_KINDS
from equita.schemas.alerts import Status
from equita.schemas.follow_up import Action, GapId
from equita.schemas.periods import Period, first_month, shift, window_end
from equita.schemas.views.causes import INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP, INCIDENT_ACTIONS, INCIDENT_GAPS
from equita.schemas.views.monitoring import ALERTS
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import ALPHA

__all__ = ["Courses", "follow_up", "widened_since_accepted"]

_Row = dict[str, Any]
_MONTHS_AFTER_CLOSING = 12  # from its remedy, for which a closed incident is still followed
_MONTHS_TO_END = 2  # with no case, after which a level is taken to decide no more


def follow_up(register: Tables, courses: Courses) -> pl.DataFrame:
    """The view `follow_up`, from the register's views."""
    return FOLLOW_UP.frame(
        row | {"incident": incident.id}
        for incident in INCIDENTS.rows(register)
        for row in _followed(incident, register, courses)
    )


def widened_since_accepted(register: Tables, courses: Courses) -> Iterator[int]:
    """The accepted incidents with a gap that is measurably wider than at the decision, or has reversed."""
    for incident in INCIDENTS.rows(register, status=Status.ACCEPTED):
        accepted = INCIDENT_ACTIONS.rows(register, incident=incident.id, action=Action.ACCEPT, withdrawn=False)[-1]
        gaps = {gap.key: gap for gap, _ in _gaps_of(incident, register)}
        followed = filter(None, map(courses.of, gaps.values()))
        if any(worse_since(course, accepted.decided_on + timedelta(1)) for course in followed):
            yield incident.id


def _gaps_of(incident: Incident, register: Tables) -> list[tuple[GapId, date | None]]:
    """Its gaps, with the windows that raised them: that of its finding, its main alert's, then the others."""
    lead, others = (INCIDENT_GAPS.rows(register, incident=incident.id, leads=leads) for leads in (True, False))
    alerts = [own for own in ALERTS.rows(register, incident=incident.id, unloaded_file=None) if own.kind in GAP_KINDS]
    in_order: list[Any] = [*lead, *sorted(alerts, key=lambda alert: alert.id != incident.main_alert), *others]
    return [(GapId.of(gap), gap.raised_in) for gap in in_order]


def _followed(incident: Incident, register: Tables, courses: Courses) -> Iterator[_Row]:
    remedies = INCIDENT_ACTIONS.rows(register, incident=incident.id, action=Action.REMEDY, withdrawn=False)
    applied = max(filter(None, (remedy.applied_on for remedy in remedies)), default=None)
    gaps = _gaps_of(incident, register)
    if not gaps or (incident.closed_on and not (applied or incident.resolved)):
        return
    gap = gaps[0][0]
    raised = min(filter(None, (day for own, day in gaps if own.key == gap.key)), default=None)
    day = applied or (raised and shift(raised, "month", 1))
    until = incident.closed_on and day and max(incident.closed_on, shift(day, "month", _MONTHS_AFTER_CLOSING + 1))
    if not (day and (course := courses.of(gap, until))):
        return
    # A model version or a branch that decides no more: its cases are now among all the others.
    whole = courses.of(gap._replace(dimension=None, level=None), until) if gap.dimension else None
    ended = shift(course.months[-1], "month", 1)
    later = whole if whole and len(whole.since(ended)) >= _MONTHS_TO_END else course
    start = first_month(day) if later is course else max(first_month(day), ended)
    progress = since_remedy(course, applied, later, start) if applied else closed_by_itself(course, later, start)
    if not progress:
        return
    shared = {"applied_on": applied, "level_ended": False, "side_effect": False}
    yield _row(gap, later, progress) | shared | {"level_ended": later is not course}
    if applied and progress.after:
        since = Period.of_months(first_month(applied), later.months[-1])
        yield from (row | shared | {"side_effect": True} for row in _side_effects(gap, applied, since, courses, until))


def _side_effects(own: GapId, applied: date, since: Period, courses: Courses, until: date | None) -> Iterator[_Row]:
    """The other gaps that have widened beyond the tolerance. An intersection does not repeat what a part shows."""
    spec, told = courses.spec, {(own.attribute, own.metric)}
    found = [each for attribute in spec.groupings for each in courses.from_references(attribute, since).items()]
    for gap in (gap for gap, is_beyond in found if is_beyond and gap.key != own.key):
        parts = set(spec.groupings[gap.attribute]) - {gap.attribute}
        course = None if any((part, gap.metric) in told for part in parts) else courses.of(gap, until)
        worse = course and worse_since(course, applied)
        if course and worse and worse.after and worse.after.is_beyond(ALPHA / len(found)):
            told.add((gap.attribute, gap.metric))
            yield _row(gap, course, worse)


def _row(gap: GapId, course: Course, progress: Progress) -> _Row:
    result, before, after, next_look = progress
    people = min((int(side.found.people.item()) for side in (before, after) if side), default=None)
    row = gap._asdict() | {"result": result, "next_look": next_look}
    row |= {"gap_before": before and before.gap, "cases": people}
    if after:
        row |= dict(zip(("ci_low", "ci_high"), after.interval(), strict=True)) | {"looks_within": after.looks_within}
        first, last = (course.months[after.months[at]] for at in (0, -1))
        row |= {"gap_after": after.gap, "first_day": first, "last_day": window_end(last, "month")}
    return row
