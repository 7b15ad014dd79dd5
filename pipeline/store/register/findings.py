"""Give every finding an incident, and keep its gaps, so that later runs know it again and can follow it."""

from collections.abc import Mapping, Sequence
from datetime import date
from types import SimpleNamespace
from typing import Any

from equita.pipeline.store.db.store import Store
from equita.pipeline.store.register.incidents import merge_incidents, open_incident, without_alerts
from equita.pipeline.store.register.renewals import IN_FORCE, STANDING, renew
from equita.schemas.findings.ranked import Finding
from equita.schemas.follow_up import Action, GapId, Renewal

_Row = dict[str, Any]


def record_findings(store: Store, findings: Sequence[Finding], unhidden: Mapping[str, Finding], today: date) -> None:
    """`findings` are ranked, as page one shows them. `unhidden` has their gaps as they were judged, by key."""
    led = {number for (number,) in store.rows(f"SELECT incident FROM ({STANDING}) WHERE action = '{Action.REMEDY}'")}
    with store.transaction():
        for finding in findings:
            gaps = {each.key: _row(unhidden.get(each.key, each), each) for each in (finding, *finding.related)}
            lead = gaps[finding.key]
            if not (incident := _incident_for(store, finding, lead, today)):
                continue
            if _is_new_to(store, incident, lead):
                renew(store, incident, Renewal.NEW_FINDING)
            elif _is_wider_than_accepted(store, incident, unhidden.get(finding.key, finding)):
                renew(store, incident, Renewal.WIDENED)
            for each in (finding, *finding.related):
                _keep(store, _current(store, each.incident.incident.id) if each.incident else incident, gaps[each.key])
            # The gap that a remedy was decided on stays the one that it is judged by.
            has_lead = store.value("SELECT bool_or(leads) FROM incident_gaps WHERE incident = $id", id=incident)
            if not has_lead or (finding.incidents and incident not in led):
                store.execute(
                    "UPDATE incident_gaps SET leads = (key = $key) WHERE incident = $id", key=finding.key, id=incident
                )
                led.add(incident)


def _row(finding: Finding, shown: Finding) -> _Row:
    last_day = finding.days and finding.days[1]
    return finding.identity._asdict() | {
        "key": shown.key,
        "topic": finding.topic,
        "raised_in": last_day and last_day.replace(day=1),
        "last_day": last_day,
        "gap": finding.gap,
        "is_named": shown.identity == finding.identity,
    }


def _current(store: Store, incident: int) -> int:
    return int(store.value("SELECT coalesce(merged_into, id) FROM incidents WHERE id = $id", id=incident))


def _incident_for(store: Store, finding: Finding, lead: _Row, today: date) -> int | None:
    """Its own, one of its parts', or a new one; None if a person closed it, and it rests on nothing new since."""
    alertless = without_alerts(store)
    if finding.incidents:
        incident = _current(store, finding.incidents[0])
        earlier = store.rows("SELECT incident FROM incident_gaps WHERE key = $key", key=finding.key)
        for other in {number for (number,) in earlier if number in alertless} - {incident}:  # an alert has come since
            merge_incidents(store, max(incident, other), incident := min(incident, other))
        return incident
    # Which group the incident's own is furthest from, and in which score band, changes by chance.
    same = store.value(
        """SELECT min(incident) FROM incident_gaps AS gap JOIN incident_gaps AS lead USING (incident, attribute)
           WHERE lead.leads AND attribute = $attribute AND lead.group_name IN ($group_name, $reference)
             AND (gap.metric, gap.compare, gap.dimension, if(gap.dimension IS NULL, NULL, gap.level))
                 IS NOT DISTINCT FROM ($metric::VARCHAR, $compare::VARCHAR, $dimension::VARCHAR, $level::VARCHAR)
             AND incident IN (SELECT id FROM incidents WHERE closed_on IS NULL)""",
        **{name: lead[name] for name in ("attribute", "group_name", "reference", "metric", "compare", "dimension")},
        level=lead["dimension"] and lead["level"],
    )
    if same:
        return int(same)
    seen = store.rows("SELECT last_day, gap FROM incident_gaps WHERE key = $key", key=finding.key)
    is_seen = any(lead["last_day"] <= day if day and lead["last_day"] else gap == lead["gap"] for day, gap in seen)
    return None if is_seen else open_incident(store, today)


def _is_new_to(store: Store, incident: int, lead: _Row) -> bool:
    """Whether the incident has been about no such gap so far."""
    rows = store.frame(
        """FROM incident_gaps WHERE incident = $id
           UNION ALL BY NAME
           SELECT coalesce(metric, criterion) AS metric, compare, criterion FROM alerts WHERE incident = $id""",
        id=incident,
    )
    known = {GapId.of(SimpleNamespace(**row)).measure for row in rows.to_dicts()}
    return bool(known) and GapId.of(SimpleNamespace(**lead)).measure not in known


def _is_wider_than_accepted(store: Store, incident: int, finding: Finding) -> bool:
    """For a log without dates, which has no months to follow."""
    if finding.days or not finding.interval:
        return False
    query = f"""SELECT accepted_gap FROM ({IN_FORCE}) JOIN incident_gaps USING (incident)
                WHERE incident = $id AND leads AND key = $key"""
    size = store.value(query, id=incident, key=finding.key)
    return size is not None and (size * finding.interval[0] < 0 or min(map(abs, finding.interval)) > abs(size))


def _keep(store: Store, incident: int, gap: _Row) -> None:
    """A known gap keeps its groups in the order first seen, so that its sign shows a reversal."""
    is_known = store.value(
        """UPDATE incident_gaps SET last_day = $last_day, is_named = $is_named,
               gap = if(lower(group_name) = lower($reference), -1, 1) * $gap::DOUBLE
           WHERE incident = $incident AND key = $key""",
        incident=incident,
        **{name: gap[name] for name in ("key", "last_day", "is_named", "reference", "gap")},
    )
    if not is_known:
        store.insert("incident_gaps", gap | {"incident": incident, "leads": False})
