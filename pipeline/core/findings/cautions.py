"""List what qualifies page one without being a finding: missing data, doubts about a verdict, and other alerts."""

from collections.abc import Iterable, Iterator

from equita.pipeline.core.findings.finders import criterion_finding
from equita.pipeline.core.findings.whole_decision import further_cautions
from equita.schemas.alerts import Kind
from equita.schemas.findings.board import Caution
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.findings.provenance import LoadsSection
from equita.schemas.findings.ranked import Finding
from equita.schemas.findings.summary import SummarySection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.measures import DETECTION_CHECKS
from equita.schemas.views.view import GroupRow
from equita.schemas.vocabulary import Reason, Verdict

# These limit what a verdict covers. Any other caution could overturn it.
_LIMITS = ("unloaded", "groups_left_out", "intersections_open", "loop_possible", "later_data", "drift_unchecked")
_FURTHER_OPEN = ("override_open", "stage_open", "amount_open")
_ON_DATA = (Kind.DATA_QUALITY, Kind.NO_DATA)


def find_cautions(
    data: SafeFigures, ranked: tuple[Finding, ...], summary: SummarySection, alerts: AlertsSection, loads: LoadsSection
) -> tuple[Caution, ...]:
    """The gravest first."""
    return (*_on_data(summary, alerts, loads), *_on_verdicts(data, summary), *_on_monitoring(ranked, alerts))


def could_overturn(cautions: Iterable[Caution]) -> bool:
    return any(caution.kind not in (*_LIMITS, *_FURTHER_OPEN) for caution in cautions)


def _on_data(summary: SummarySection, alerts: AlertsSection, loads: LoadsSection) -> Iterator[Caution]:
    files = {"refused": loads.refused, "held_back": loads.held_back, "unloaded": loads.unloaded}
    yield from (Caution(kind, True, len(names)) for kind, names in files.items() if names)
    if loads.notable_quarantine:
        yield Caution("quarantine", True, loads.set_aside, group=loads.hardest_hit)
    yield from (Caution(kind, True) for kind in ("data_warnings", "few_matched") if kind in summary.reservations)
    quality = alerts.of_kind[Kind.DATA_QUALITY]
    vanished = [GroupRow(attribute, group) for attribute, groups in summary.vanished.items() for group in groups]
    vanished += [GroupRow(a.attribute, a.group_name) for a in quality if a.attribute and a.group_name]
    if vanished:
        yield Caution("vanished", True, len(set(vanished)), group=vanished[0])
    if any(not alert.group_name for alert in quality):
        yield Caution("data_quality", True)
    if alerts.of_kind[Kind.NO_DATA]:
        yield Caution("no_data", True)


def _on_verdicts(data: SafeFigures, summary: SummarySection) -> Iterator[Caution]:
    verdicts = summary.verdicts
    within = [result for result in verdicts if result.verdict == Verdict.WITHIN]
    checks = DETECTION_CHECKS.rows(data.outcomes.tables, criterion=data.spec.criterion, survives=False)
    shown = (*verdicts, *filter(None, [summary.selection]))
    if summary.same_decision:
        yield Caution("same_decision", False)
    if uneven := [result for result in shown if result.rate_ratio]:
        widest = criterion_finding(data, max(uneven, key=lambda result: result.rate_ratio or 0))
        yield Caution("rate_ratio", False, attributes=tuple(result.attribute for result in uneven), finding=widest)
    concerned = {
        "small_group": [result.attribute for result in verdicts if result.judged.reason == Reason.SMALL_GROUP_APART],
        "missing_outcomes": [result.attribute for result in verdicts if result.judged.missing_could_overturn],
        "unequal_recording": [check.attribute for check in checks],
        "groups_left_out": [result.attribute for result in within if result.judged.groups_unassessed],
    }
    yield from (Caution(kind, False, attributes=tuple(names)) for kind, names in concerned.items() if names)
    if summary.lead.verdict == Verdict.WITHIN and summary.intersections_open:
        yield Caution("intersections_open", False)
    yield from further_cautions(data, summary.lead.verdict)


def _on_monitoring(ranked: tuple[Finding, ...], alerts: AlertsSection) -> Iterator[Caution]:
    told = {number for finding in ranked for number in finding.incidents}
    still_open = (*alerts.open, *alerts.later)
    untold = [alert for alert in still_open if alert.incident not in told and alert.kind not in _ON_DATA]
    if untold:
        attributes = tuple(dict.fromkeys(alert.attribute for alert in untold if alert.attribute))
        # With no finding, the page would otherwise read as if no gap had ever been found.
        beyond = not ranked and any(alert.kind == Kind.LEVEL for alert in untold)
        yield Caution("open_level" if beyond else "open_alerts", False, attributes=attributes)
    if any(alert.kind in _ON_DATA for alert in alerts.later):
        yield Caution("later_data", False)
    if alerts.overdue:
        yield Caution("overdue", False, alerts.overdue)
    if alerts.records_shaped == "loop_possible" and not alerts.of_kind[Kind.FEEDBACK_LOOP]:
        yield Caution("loop_possible", False)
    if not alerts.drift_check.tested and not any(finding.alert for finding in ranked):
        yield Caution("drift_unchecked", False)
