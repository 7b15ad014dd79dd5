"""Rank the alerts for the report, and sum up what the monitor could not check."""

from datetime import date

from equita.pipeline.core.findings.incidents import problems
from equita.schemas.alerts import Check, Kind, ShapingBasis, Status
from equita.schemas.findings.monitoring import AlertsSection, CheckSummary, RecordsShaped
from equita.schemas.follow_up import Change
from equita.schemas.periods import shift
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import monitoring as views
from equita.schemas.views.causes import INCIDENTS
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.views.loops import LOOP_RISK, LoopRisk

GRAVEST_FIRST = (Kind.FEEDBACK_LOOP, Kind.DRIFT, Kind.LEVEL, Kind.DATA_QUALITY, Kind.NO_DATA)


def find_alerts(data: SafeFigures) -> AlertsSection:
    def rank(alert: views.Alert) -> tuple[object, ...]:
        gravity, crossed = GRAVEST_FIRST.index(alert.kind), alert.attribute not in data.spec.attributes
        moved = abs((alert.gap_after or 0) - (alert.gap_before or 0))
        return bool(alert.unloaded_file), gravity, crossed, alert.metric != "selection_rate", -moved, alert.id

    tables, in_findings = data.whole_log, {finding.alert.id for finding in data.gaps.others if finding.alert}
    ranked, end = sorted(views.ALERTS.rows(tables), key=rank), data.decisions.period.end or date.max
    # A drift that was noticed after the period belongs to it, if it had begun and its gap there is a finding.
    told = [alert for alert in ranked if (alert.raised_in or end) <= end or alert.id in in_findings]
    supported = [alert for alert in ranked if alert.status == Status.OPEN and not alert.unloaded_file]
    still_open = tuple(alert for alert in supported if alert in told)
    over = {alert.id for alert in supported if _is_over(data, alert)}
    accepted = {incident.id for incident in INCIDENTS.rows(tables) if incident.accepted_until}
    loops = [alert.id for alert in still_open if alert.kind == Kind.FEEDBACK_LOOP]
    evidence = {loop: {row.evidence: row for row in views.LOOP_EVIDENCE.rows(tables, alert_id=loop)} for loop in loops}
    risk = LOOP_RISK.row(tables)
    closed = sorted(problems(data, told, closed=True), key=lambda own: own.incident.id, reverse=True)
    return AlertsSection(
        open=still_open,
        later=tuple(alert for alert in supported if alert not in told),
        incidents=tuple(sorted(problems(data, told, closed=False), key=lambda own: not own.is_supported)),
        closed=tuple(sorted(closed, key=lambda own: (own.main or own.incident).closed_on or date.min, reverse=True)),
        settled=frozenset(over | {alert.id for alert in supported if alert.incident in accepted}),
        past=frozenset(over - in_findings),
        evidence={loop: items for loop, items in evidence.items() if items},
        rivals=tuple(dict.fromkeys(row.rival for own in loops for row in views.LOOP_RIVALS.rows(tables, alert_id=own))),
        loop_closed=any(
            a.kind == Kind.FEEDBACK_LOOP and a.status == Status.CLOSED and not a.unloaded_file for a in told
        ),
        risk=risk,
        records_shaped=_records_shaped(risk) if risk else None,
        checks=_checks(data),
    )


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


def _checks(data: SafeFigures) -> dict[str, CheckSummary]:
    """Each check's coverage. Those of the overrides, stages and amounts are one, at each attribute's weakest."""
    rows = views.MONITOR_CHECKS.rows(data.whole_log)
    by_check = {name.value: [row for row in rows if row.check_name == name] for name in Check if data.spec.has_decision}
    for check in ("level", "drift") if data.spec.watched else ():
        own = (row for row in rows if row.check_name not in list(Check) and row.check_name.endswith(check))
        weakest_last = sorted(own, key=lambda row: (not row.tested, row.groups_untested or 0))
        by_check[f"watched_{check}"] = list({row.attribute: row for row in weakest_last}.values())
    return {name: _coverage(own) for name, own in by_check.items()}


def _coverage(checks: list[views.MonitorCheck]) -> CheckSummary:
    obstacles: dict[str | None, list[str]] = {}
    for check in checks:
        if not check.tested:
            obstacles.setdefault(check.obstacle, []).append(check.attribute)
    ran = [check for check in checks if check.tested]
    return CheckSummary(tuple(c.attribute for c in ran), obstacles, sum(c.groups_untested or 0 for c in ran))
