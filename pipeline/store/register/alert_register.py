"""The alert register: record the monitor's alerts, each once, and keep them open until a person closes them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import date, timedelta
from typing import Any

from equita.pipeline.core.count.breakdown import Breakdown
from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.monitor.alert_spans import is_on_a_part
from equita.pipeline.core.monitor.candidates import AlertCandidate, Restarts, SeriesKey, alert_key
from equita.pipeline.core.monitor.check_coverage import CoverageRow
from equita.pipeline.core.monitor.level import LevelPolicy, alerted_parities
from equita.pipeline.core.monitor.run_monitor import MonitorResult, run_monitor
from equita.pipeline.progress import say
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.register.incidents import close_finished_incidents, update_incidents
from equita.pipeline.store.register.renewals import renew
from equita.schemas.alerts import Kind, Status
from equita.schemas.counts import Counts
from equita.schemas.errors import UsageError
from equita.schemas.follow_up import Renewal
from equita.schemas.periods import window_end, window_start
from equita.schemas.settings import Settings
from equita.schemas.text import fold
from equita.schemas.views.monitoring import MONITOR_CHECKS
from equita.schemas.vocabulary import INTERSECTION_JOINER

_AlertRow = dict[str, Any]


def update_register(
    store: Store, monitor_counts: Counts, breakdown: Breakdown, settings: Settings, as_of: date
) -> None:
    """Run the monitor, and record its new alerts and their incidents. Without log.time, pass the whole log's counts."""
    latest = store.value("SELECT as_of FROM monitor_state")
    if latest and as_of < latest:
        say(f"Alerts are left as they were on {latest}, which is later than this run.")
        return

    def monitor(restarts: Restarts) -> MonitorResult:
        # Today is not over: to a run at night its window would look empty, or as if the volume had collapsed.
        return run_monitor(monitor_counts, settings.spec, min(as_of, settings.today() - timedelta(1)), restarts)

    register = store.frame("FROM alerts WHERE unloaded_file IS NULL ORDER BY id").to_dicts()
    unsupported = _unsupported(register, monitor, settings)
    register = [alert for alert in register if alert["id"] not in unsupported]
    closed = {_series(alert): alert for alert in register if alert["status"] == Status.CLOSED}
    still_open = {
        key(alert): alert for alert in register if alert["status"] == Status.OPEN for key in (_identity, _series)
    }
    cases = int(monitor_counts.group_counts.filter(attribute=next(iter(settings.attributes)))["n"].sum())
    restarts = {series: alert["closed_as_of"] for series, alert in closed.items()}
    monitored, inserted = monitor(restarts), list[int]()
    with store.transaction():
        store.execute(
            """UPDATE alerts SET unloading = NULL, lapsed = if(status = $open, true, lapsed),
                   unloaded_file = if(list_contains($unsupported::BIGINT[], id), unloading, unloaded_file)""",
            open=Status.OPEN,
            unsupported=list(unsupported),
        )
        for candidate in monitored.candidates:
            found = asdict(candidate) | {"grain": _grain(settings), "status": Status.OPEN}
            if alert := still_open.get(_series(found)) or still_open.get(_identity(found)):
                _update_alert(store, alert, found)
            # With no windows there is no baseline to restart: a closed alert comes back only with new cases.
            elif settings.log.time or closed.get(_series(found), {}).get("closed_cases") != cases:
                found |= {"restarted_on": _restart(found, restarts)} | _as_mend(store, found, settings)
                inserted.append(_insert_alert(store, candidate, found))
        update_incidents(store, inserted, monitor_counts, breakdown, settings)
        _renew_incidents(store, inserted)
        store.execute("DELETE FROM monitor_checks; DELETE FROM monitor_state")
        checks = MONITOR_CHECKS.frame(row._asdict() for row in monitored.coverage).select(CoverageRow._fields)
        store.relation(checks).insert_into("monitor_checks")
        store.execute("INSERT INTO monitor_state VALUES ($as_of, $cases)", as_of=as_of, cases=cases)


def _as_mend(store: Store, found: _AlertRow, settings: Settings) -> _AlertRow:
    """The columns that close a drift at once, in an earlier incident whose gap it only narrows; else none.

    Its series restarts there, or it would hide the next drift.
    """
    before, after, spec = found["gap_before"], found["gap_after"], settings.spec
    if found["kind"] != Kind.DRIFT or before is None or abs(after) >= abs(before):
        return {}
    metric = spec.metric(found["metric"])
    tolerance = VerdictRules.of(spec, found["attribute"]).tolerance_of(metric, found["value_after"], 0)
    earlier = store.rows(
        """SELECT incident, attribute, group_name, reference FROM (
               FROM incident_gaps UNION ALL BY NAME
               SELECT incident, attribute, group_name, reference, raised_in FROM alerts WHERE unloaded_file IS NULL
           ) WHERE incident IS NOT NULL AND reference IS NOT NULL AND raised_in < $raised ORDER BY incident DESC""",
        raised=found["raised_in"],
    )

    def parts(attribute: str, *groups: str) -> set[tuple[str, str]]:
        crossed = spec.groupings.get(attribute, (attribute,))
        names = (fold(group).split(INTERSECTION_JOINER) if crossed[1:] else [fold(group)] for group in groups)
        return {part for own in names for part in zip(crossed, own, strict=False)}

    own = parts(found["attribute"], found["group_name"])
    incident = next((number for number, *gap in earlier if own & parts(*gap)), None)
    if not incident or (before * after < 0 and abs(after) > tolerance):
        return {}
    seen = window_end(found["raised_in"], found["grain"])
    return {"status": Status.CLOSED, "closed_on": settings.today(), "closed_as_of": seen, "incident": incident}


def _renew_incidents(store: Store, inserted: Sequence[int]) -> None:
    """Tell of a first loop, and of a drift that began after the incident's other changes were raised."""
    alerts = (
        store.frame("FROM alerts WHERE status = $open ORDER BY id", open=Status.OPEN).to_dicts() if inserted else []
    )
    for alert in (alert for alert in alerts if alert["id"] in inserted):
        earlier = [other for other in alerts if other["incident"] == alert["incident"] and other["id"] not in inserted]
        changes = [other for other in earlier if other["kind"] in (Kind.DRIFT, Kind.FEEDBACK_LOOP)]
        if alert["kind"] == Kind.FEEDBACK_LOOP and all(other["kind"] == Kind.DRIFT for other in changes):
            renew(store, alert["incident"], Renewal.NEW_LOOP)
        elif alert["kind"] == Kind.DRIFT and all(other["raised_in"] < alert["started_in"] for other in changes):
            renew(store, alert["incident"], Renewal.NEW_DRIFT, began=alert["started_in"])


def mark_unloaded(store: Store, file: str) -> None:
    """Have the next `update_register` mark the alerts that are no longer raised now that `file` is unloaded.

    A marked alert stays in the register, but it neither stands for a later one nor restarts its series.
    """
    store.execute(
        """UPDATE alerts SET unloading = concat_ws(', ', unloading, $file)
           WHERE unloaded_file IS NULL AND lapsed IS NOT true
             AND NOT list_contains(string_split(coalesce(unloading, ''), ', '), $file)""",
        file=file,
    )


def _unsupported(
    register: Sequence[_AlertRow], monitor: Callable[[Restarts], MonitorResult], settings: Settings
) -> set[int]:
    """Of the alerts that wait on an unload, those not raised again from where their series then started."""
    unsupported, restarts = set[int](), dict[SeriesKey, date]()
    waiting = list(register) if any(alert["unloading"] for alert in register) else []
    while waiting:
        oldest = {_series(alert): alert for alert in reversed(waiting)}
        raised = {_series(asdict(found)): found for found in monitor(restarts).candidates}
        for series, alert in oldest.items():
            if alert["unloading"] and _is_tested(alert, settings) and not _is_same(alert, raised.get(series)):
                unsupported.add(alert["id"])
            elif alert["status"] == Status.CLOSED:
                restarts[series] = alert["closed_as_of"]
            waiting.remove(alert)
    return unsupported


def _is_tested(alert: _AlertRow, settings: Settings) -> bool:
    """Whether today's settings could raise it."""
    spec = settings.spec
    if alert["kind"] == Kind.LEVEL:
        policies = [LevelPolicy.of(parity, alert["attribute"], spec) for parity in alerted_parities(spec)]
        is_kept = tuple(alert[name] for name in LevelPolicy._fields) in policies
    else:
        is_kept = not is_on_a_part(alert) or (alert["metric"], alert["compare"]) in [
            (m.name, m.compare) for m in spec.watched
        ]
    return is_kept and alert["grain"] == _grain(settings) and alert["attribute"] in (None, *settings.groupings)


def _is_same(alert: _AlertRow, found: AlertCandidate | None) -> bool:
    """Whether the candidate is the alert's change, perhaps seen later, rather than one that began after it."""
    return found is not None and (found.started_in or date.min) <= (alert["raised_in"] or date.max)


def _grain(settings: Settings) -> str:
    return settings.windows.every if settings.log.time else "all"


def _restart(alert: _AlertRow, restarts: Restarts) -> date | None:
    """The start of the first window that counts in the alert's series; None if it never restarted."""
    last_seen = restarts.get(_series(alert)) if alert["started_in"] else None
    return last_seen and window_start(last_seen + timedelta(1), alert["grain"])


def close_alerts(
    store: Store, ids: Sequence[int], note: str, today: date, closed_by: str | None, incidents: Sequence[int] = ()
) -> None:
    """Close all of them or none. Monitoring of each restarts with the windows that close from now on.

    Their incidents close too if no alert is left open, and so do `incidents`, which may have had none.
    """
    closed_on = dict(store.rows("SELECT id, closed_on FROM alerts"))
    for alert_id in ids:
        if alert_id not in closed_on:
            raise UsageError(f"there is no alert {alert_id}, so nothing was closed. To list them: equita alerts")
        if closed_on[alert_id]:
            raise UsageError(f"alert {alert_id} was already closed on {closed_on[alert_id]}, so nothing was closed.")
    with store.transaction():
        store.execute(
            """UPDATE alerts SET status = $status, closed_on = $today, note = $note,
                closed_as_of = monitor_state.as_of, closed_cases = monitor_state.cases
            FROM monitor_state WHERE list_contains($ids, id)""",
            status=Status.CLOSED,
            today=today,
            note=note,
            ids=list(ids),
        )
        theirs = store.rows("SELECT incident FROM alerts WHERE list_contains($ids, id)", ids=list(ids))
        close_finished_incidents(store, [*incidents, *(number for (number,) in theirs)], today, note, closed_by)


def _identity(alert: _AlertRow) -> SeriesKey:
    return alert_key(alert["kind"], alert["attribute"], alert["group_name"], alert["metric"])


def _series(alert: _AlertRow) -> SeriesKey:
    """The key of what the alert monitors. A criterion has one key, whichever pair of groups decides it."""
    if alert["kind"] == Kind.LEVEL:
        return alert_key(Kind.LEVEL, alert["attribute"], about=alert["criterion"])
    return _identity(alert)


def _insert_alert(store: Store, candidate: AlertCandidate, found: _AlertRow) -> int:
    alert_id: int = store.value("SELECT coalesce(max(id), 0) + 1 FROM alerts")
    row = {name: value for name, value in found.items() if name != "evidence"} | {"id": alert_id}
    store.insert("alerts", row)
    for item in candidate.evidence:
        store.connection.execute("INSERT INTO loop_evidence VALUES (?, ?, ?, ?)", [alert_id, *item])
    return alert_id


def _update_alert(store: Store, alert: _AlertRow, found: _AlertRow) -> None:
    """Update an open alert's shape and last window. The evidence stays as it was when the alert was raised."""
    if any(alert[name] != found[name] for name in ("grain", "criterion", "tolerance", "min_ratio", "compare")):
        return  # raised under other settings, which this run did not test
    store.execute(
        "UPDATE alerts SET shape = $shape, last_seen_in = $last_seen_in, lapsed = false WHERE id = $id",
        shape=alert["shape"] or found["shape"],
        last_seen_in=max(filter(None, [alert["last_seen_in"], found["last_seen_in"]]), default=None),
        id=alert["id"],
    )
