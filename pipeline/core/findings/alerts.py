"""Rank the alerts for the report, and sum up what the monitor could not check."""

from datetime import date

from equita.pipeline.core.findings.incidents import closures, open_incidents
from equita.pipeline.core.findings.verdicts import figures_of_metric
from equita.schemas.alerts import Check, Kind, ShapingBasis, Status
from equita.schemas.findings.monitoring import AlertsSection, CheckSummary, RecordsShaped
from equita.schemas.follow_up import Change
from equita.schemas.periods import shift
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import monitoring as views
from equita.schemas.views.causes import INCIDENTS
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.views.loops import LOOP_RISK, LoopRisk
from equita.schemas.views.measures import GAPS, Gap
from equita.schemas.vocabulary import METRICS, Verdict

GRAVEST_FIRST = (Kind.FEEDBACK_LOOP, Kind.DRIFT, Kind.LEVEL, Kind.DATA_QUALITY, Kind.NO_DATA)


def find_alerts(data: SafeFigures) -> AlertsSection:
    tables = data.whole_log

    def rank(alert: views.Alert) -> tuple[int, bool, bool, float, int]:
        crossed = alert.attribute not in data.spec.attributes
        moved = abs((alert.gap_after or 0) - (alert.gap_before or 0))
        return GRAVEST_FIRST.index(alert.kind), crossed, alert.metric != "selection_rate", -moved, alert.id

    ranked = sorted(views.ALERTS.rows(tables), key=lambda alert: (bool(alert.unloaded_file), rank(alert)))
    later = [alert for alert in ranked if _is_later(data, alert)]
    ranked = [alert for alert in ranked if alert not in later]
    still_open = tuple(alert for alert in ranked if alert.status == Status.OPEN and not alert.unloaded_file)
    closed = [alert for alert in ranked if alert.status == Status.CLOSED]
    incidents = open_incidents(data, [alert for alert in ranked if alert.status == Status.OPEN])
    accepted = {entry.id for entry in INCIDENTS.rows(tables) if entry.accepted_until}
    over = {alert.id for alert in (*still_open, *later) if _is_over(data, alert)}
    past = over - {finding.alert.id for finding in data.gaps.others if finding.alert}
    advice, risk = views.LOGGING_ADVICE.rows(tables), LOOP_RISK.row(tables)
    of_kind = {kind.value: tuple(alert for alert in still_open if alert.kind == kind) for kind in Kind}
    loops = [alert for alert in of_kind[Kind.FEEDBACK_LOOP] if alert.id not in past]
    evidence = {a.id: {row.evidence: row for row in views.LOOP_EVIDENCE.rows(tables, alert_id=a.id)} for a in loops}
    main_loops: dict[int, int] = {}
    for loop in loops:
        if evidence[loop.id]:
            main_loops.setdefault(loop.incident, loop.id)
    return AlertsSection(
        open=still_open,
        of_kind=of_kind,
        later=tuple(alert for alert in later if alert.status == Status.OPEN and not alert.unloaded_file),
        incidents=incidents,
        causes={entry.incident.id: entry.cause for entry in incidents if entry.cause},
        pending=tuple(entry for entry in incidents if entry.is_supported and not entry.is_settled),
        settled=frozenset(over | {alert.id for alert in (*still_open, *later) if alert.incident in accepted}),
        past=frozenset(past),
        later_gaps={alert.id: gap for alert in still_open if (gap := _later_gap(data, alert))},
        evidence={number: items for number, items in evidence.items() if items},
        main_loops=tuple(main_loops.values()),
        evidence_withheld=not all(evidence.values()),
        rivals=tuple(dict.fromkeys(row.rival for a in loops for row in views.LOOP_RIVALS.rows(tables, alert_id=a.id))),
        closed=closures(data, closed),
        loop_closed=any(alert.kind == Kind.FEEDBACK_LOOP and not alert.unloaded_file for alert in closed),
        risk=risk,
        records_shaped=_records_shaped(risk) if risk else None,
        checks=_checks(data),
        advice={must: found for must in (True, False) if (found := [a.setting for a in advice if a.required == must])},
    )


def _is_later(data: SafeFigures, alert: views.Alert) -> bool:
    """Whether it is about decisions after the report's period.

    A drift that was noticed later is not, if it had begun and its gap in the period is beyond the tolerance.
    """
    end = data.decisions.period.end
    if not (end and alert.raised_in and alert.raised_in > end):
        return False
    return not any(finding.alert and finding.alert.id == alert.id for finding in data.gaps.others)


def _is_over(data: SafeFigures, alert: views.Alert) -> bool:
    """Whether its gap has since been resolved. A change that began after that is another matter."""
    closed = FOLLOW_UP.row(data.whole_log, incident=alert.incident, result=Change.RESOLVED)
    return bool(closed and closed.first_day and (alert.started_in or date.min) <= shift(closed.first_day, "month", 1))


def _records_shaped(risk: LoopRisk) -> RecordsShaped:
    if risk.shapes_records is None:
        return "unknown"
    if risk.basis == ShapingBasis.JUMP and (risk.jump or 0) < 0:
        return "outcome_prevented"
    return "loop_possible" if risk.shapes_records else "not_seen"


def _series(alert: views.Alert) -> dict[str, str | None]:
    return {column: getattr(alert, column) for column in ("attribute", "group_name", "reference", "metric")}


def _later_gap(data: SafeFigures, alert: views.Alert) -> Gap | None:
    """The alert's gap in the report's period. An alert keeps its first figures, and the gap may have grown since."""
    if alert.metric not in METRICS or not alert.raised_in or not data.spec.has_decision:
        return None
    gap = GAPS.row(figures_of_metric(data, alert.metric).tables, **_series(alert))
    is_later = gap and gap.window_start and gap.window_start > alert.raised_in
    return gap if gap and is_later and gap.verdict != Verdict.NOT_ASSESSABLE else None


def _checks(data: SafeFigures) -> dict[str, CheckSummary]:
    """Each check's coverage. Those of the overrides, stages and amounts are one, at each attribute's weakest."""
    rows = views.MONITOR_CHECKS.rows(data.whole_log)
    by_check = {
        check.value: [row for row in rows if row.check_name == check] for check in Check if data.spec.has_decision
    }
    for kind in ("level", "drift") if data.spec.watched else ():
        own = (row for row in rows if ":" in row.check_name and row.check_name.endswith(kind))
        weakest_last = sorted(own, key=lambda row: (not row.tested, row.groups_untested or 0))
        by_check[f"watched_{kind}"] = list({row.attribute: row for row in weakest_last}.values())
    return {name: _coverage(tuple(own)) for name, own in by_check.items()}


def _coverage(checks: tuple[views.MonitorCheck, ...]) -> CheckSummary:
    obstacles: dict[str | None, list[str]] = {}
    for check in checks:
        if not check.tested:
            obstacles.setdefault(check.obstacle, []).append(check.attribute)
    ran = [check for check in checks if check.tested]
    return CheckSummary(tuple(c.attribute for c in ran), obstacles, sum(c.groups_untested or 0 for c in ran))
