"""Incidents: put each alert in one, keep its causes, and record who owns it and who closed it."""

from collections.abc import Collection, Sequence
from datetime import date

import polars as pl

from equita.pipeline.core.count.breakdown import Breakdown
from equita.pipeline.core.monitor.alert_spans import AlertRow
from equita.pipeline.core.monitor.causes import find_causes
from equita.pipeline.core.monitor.subjects import Subject, find_subjects, topic_of
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.register.renewals import IN_FORCE, THIS_RUN, renew
from equita.schemas.alerts import Status
from equita.schemas.counts import Counts
from equita.schemas.errors import UsageError
from equita.schemas.follow_up import Renewal
from equita.schemas.settings import Settings
from equita.schemas.spec import Spec


def update_incidents(
    store: Store, new: Collection[int], counts: Counts, breakdown: Breakdown, settings: Settings
) -> None:
    """Group the alerts of the open incidents again, and find the causes of the open and the `new` alerts.

    `counts` are the monitor's. Call it inside a transaction.
    """
    alerts = store.frame(
        """FROM alerts WHERE unloaded_file IS NULL AND (list_contains($new::BIGINT[], id)
               OR incident IN (SELECT id FROM incidents WHERE closed_on IS NULL)) ORDER BY id""",
        new=list(new),
    ).to_dicts()
    for alert in alerts:
        stored = alert["subject"]
        alert["subject"] = stored and Subject(stored[0], stored[1], tuple(stored[2:]))
    subjects = find_subjects(alerts, counts, settings.spec) if alerts else {}
    _regroup(store, [alert for alert in alerts if alert["status"] == Status.OPEN], subjects, settings)
    for alert in alerts:
        if (subject := subjects[alert["id"]]) != alert["subject"]:
            parts = [subject.topic, subject.attribute, *subject.parts]
            store.execute("UPDATE alerts SET subject = $parts WHERE id = $id", parts=parts, id=alert["id"])
    # An alert keeps its causes if the counts no longer give any.
    measured = (alert for alert in alerts if alert["status"] == Status.OPEN or alert["id"] in new)
    if causes := [own for alert in measured if (own := find_causes(alert, breakdown, counts, settings.spec)).height]:
        store.execute(
            "DELETE FROM alert_causes WHERE list_contains($ids, alert)", ids=[own["alert"][0] for own in causes]
        )
        store.relation(pl.concat(causes)).insert_into("alert_causes")


def _regroup(store: Store, alerts: Sequence[AlertRow], subjects: dict[int, Subject], settings: Settings) -> None:
    """Give each subject one incident. An incident follows its oldest alert, and of two that meet the older stays."""
    incident_of: dict[Subject, int] = {}
    oldest = {alert["incident"]: alert for alert in reversed(alerts) if alert["incident"]}
    for incident, alert in sorted(oldest.items()):
        if (kept := incident_of.setdefault(subjects[alert["id"]], incident)) != incident:
            merge_incidents(store, incident, kept)
    for alert in alerts:
        subject = subjects[alert["id"]]
        if subject not in incident_of:
            of_finding = _finding_on(store, alert, set(incident_of.values()), settings.spec)
            incident_of[subject] = of_finding or open_incident(store, settings.today())
        if incident_of[subject] != alert["incident"]:
            store.execute("UPDATE alerts SET incident = $to WHERE id = $id", to=incident_of[subject], id=alert["id"])


def _finding_on(store: Store, alert: AlertRow, taken: Collection[int], spec: Spec) -> int | None:
    """The open incident with no alert whose finding is on the alert's group and topic."""
    gaps = store.rows(
        """SELECT incident, metric FROM incident_gaps WHERE leads AND attribute = $attribute AND metric IS NOT NULL
             AND $reference IS NOT NULL AND lower(group_name) IN (lower($group_name), lower($reference))
           ORDER BY dimension IS NOT NULL, incident""",
        **{name: alert[name] for name in ("attribute", "group_name", "reference")},
    )
    free, topic = without_alerts(store) - set(taken) if gaps else set(), topic_of(alert["metric"], spec)
    return next((incident for incident, metric in gaps if incident in free and topic_of(metric, spec) == topic), None)


def without_alerts(store: Store) -> set[int]:
    """The open incidents that rest on findings alone."""
    query = """SELECT id FROM incidents WHERE closed_on IS NULL AND merged_into IS NULL
               EXCEPT SELECT incident FROM alerts WHERE status = $open"""
    return {incident for (incident,) in store.rows(query, open=Status.OPEN)}


def open_incident(store: Store, today: date) -> int:
    incident: int = store.value("SELECT coalesce(max(id), 0) + 1 FROM incidents")
    store.execute(
        f"INSERT INTO incidents (id, opened_on, opened_in_run) SELECT $id, $today, {THIS_RUN}",
        id=incident,
        today=today,
    )
    return incident


def merge_incidents(store: Store, incident: int, kept: int) -> None:
    """The other incident's decisions come with it, but an acceptance of one of the two does not cover both."""
    accepted = {number for (number,) in store.rows(f"SELECT incident FROM ({IN_FORCE})")} & {incident, kept}
    for statement in (
        "UPDATE incident_actions SET incident = $kept WHERE incident = $incident",
        """DELETE FROM incident_gaps
           WHERE incident = $incident AND key IN (SELECT key FROM incident_gaps WHERE incident = $kept)""",
        """UPDATE incident_gaps SET incident = $kept,
               leads = leads AND NOT EXISTS (FROM incident_gaps WHERE incident = $kept AND leads)
           WHERE incident = $incident""",
        "UPDATE alerts SET incident = $kept WHERE incident = $incident",
        "UPDATE incidents SET merged_into = $kept WHERE $incident IN (id, merged_into)",
        """UPDATE incidents AS own SET owner = coalesce(own.owner, old.owner), due_on = least(own.due_on, old.due_on)
           FROM incidents AS old WHERE own.id = $kept AND old.id = $incident""",
    ):
        store.execute(statement, incident=incident, kept=kept)
    is_fresh = store.value(f"SELECT opened_in_run = {THIS_RUN} FROM incidents WHERE id = $id", id=incident)
    if len(accepted) == 1 and not is_fresh:
        renew(store, kept, Renewal.NEW_FINDING)


def close_finished_incidents(store: Store, ids: Sequence[int], today: date, note: str, closed_by: str | None) -> None:
    """Close those of these incidents that have no open alert left."""
    store.execute(
        """UPDATE incidents SET closed_on = $today, note = $note, closed_by = $closed_by
           WHERE list_contains($ids, id) AND closed_on IS NULL
             AND id NOT IN (SELECT incident FROM alerts WHERE status = $open)""",
        ids=list(ids),
        today=today,
        note=note,
        closed_by=closed_by,
        open=Status.OPEN,
    )


def open_alerts_of(store: Store, incidents: Sequence[int]) -> list[int]:
    for incident in incidents:
        check_open(store, incident)
    query = "SELECT id FROM alerts WHERE list_contains($incidents, incident) AND status = $open ORDER BY id"
    return [alert for (alert,) in store.rows(query, incidents=list(incidents), open=Status.OPEN)]


def assign_incident(store: Store, incident: int, owner: str | None, due_on: date | None) -> None:
    """Set the owner, the due date or both. What is None stays as it was."""
    check_open(store, incident)
    with store.transaction():
        store.execute(
            "UPDATE incidents SET owner = coalesce($owner, owner), due_on = coalesce($due_on, due_on) WHERE id = $id",
            owner=owner,
            due_on=due_on,
            id=incident,
        )


def check_open(store: Store, incident: int) -> None:
    known = {row[0]: row[1:] for row in store.rows("SELECT id, merged_into, closed_on FROM incidents")}
    if incident not in known:
        raise UsageError(f"there is no incident {incident}, so nothing was changed. To list them: equita incidents")
    merged_into, closed_on = known[incident]
    if merged_into:
        raise UsageError(f"incident {incident} is now part of incident {merged_into}, so nothing was changed.")
    if closed_on:
        raise UsageError(f"incident {incident} was already closed on {closed_on}, so nothing was changed.")
