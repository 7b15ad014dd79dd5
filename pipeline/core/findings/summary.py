"""Sum up the chosen criterion: its worst verdict, what qualifies it, and what the board is asked to do."""

from collections.abc import Mapping, Sequence

from equita.pipeline.core.findings.verdicts import conflict_of, find_verdict
from equita.pipeline.core.findings.whole_decision import chosen_verdicts
from equita.schemas.alerts import Kind
from equita.schemas.findings.common import CriterionResult
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.findings.provenance import LoadsSection
from equita.schemas.findings.summary import Doubt, FurtherRequest, MainRequest, Reservation, SummarySection, Totals
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.views import measures
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.vocabulary import CRITERIA, WORST_FIRST, Reason, Role, Verdict

# The attribute of each finding beside the verdict, or None for one on the whole log.
_Beside = Mapping[Reservation, Sequence[str | None]]

_OF_FEW_MATCHES = (Reason.FEW_MATCHED, Reason.ONE_GROUP, Reason.TOO_FEW_CASES, Reason.HIDDEN_GROUPS)
_NEVER_MEASURABLE = (Reason.NO_SCORE, Reason.OUTCOMES_HIDDEN)  # waiting for outcomes would not help
_REQUEST_BY_REASON: dict[str | None, MainRequest] = {
    **dict.fromkeys((Reason.NO_OUTCOME, *_NEVER_MEASURABLE), "collect_data"),
    Reason.OUTCOMES_PENDING: "wait",
}


def find_summary(data: SafeFigures, alerts: AlertsSection, loads: LoadsSection, beside: _Beside) -> SummarySection:
    spec, concerned = data.spec, {attribute for attributes in beside.values() for attribute in attributes}
    lead, *others = verdicts = sorted(chosen_verdicts(data), key=_rank)
    sacrificed = _sacrificed(data, lead.attribute) if spec.has_decision else ()
    selection = find_verdict(data, lead.attribute, "demographic_parity")
    decisions, outcomes = _totals(data, data.decisions), _totals(data, data.outcomes)
    uses_outcomes = CRITERIA[spec.criterion].needs_outcomes
    totals = outcomes if uses_outcomes else decisions
    checks = measures.DETECTION_CHECKS.rows(data.outcomes.tables, criterion=spec.criterion)
    conclusive = (check for check in checks if check.impossible_for or check.survives is not None)
    within = [finding for finding in others if finding.verdict == Verdict.WITHIN]
    doubts: dict[Doubt, list[str]] = {
        "groups_left_out": [finding.attribute for finding in within if finding.judged.groups_unassessed],
        "missing_outcomes": [finding.attribute for finding in within if finding.judged.missing_could_overturn],
        "unequal_recording": [c.attribute for c in checks if c.survives is False and c.attribute != lead.attribute],
    }
    main_request = _main_request(lead, others, beside)
    requests: dict[FurtherRequest, object] = {
        "small_group": any(finding.judged.reason == Reason.SMALL_GROUP_APART for finding in verdicts),
        "vanished": data.vanished,
        "pocket": beside["pocket"],
        "withdrawal": beside["withdrawal"],
        "few_matched": beside["few_matched"] and main_request != "mend_matching",
        "data_warnings": beside["data_warnings"],
        "loop": alerts.of_kind[Kind.FEEDBACK_LOOP],
        "training": alerts.risk and alerts.risk.question and not alerts.of_kind[Kind.FEEDBACK_LOOP],
        "alerts": alerts.unassigned,
        "overdue": alerts.overdue,
        "excluded_data": loads.refused or loads.held_back or loads.notable_quarantine,
    }
    is_unanimous = spec.has_decision and totals.n and totals.selected in (0, totals.n)
    is_older, unassessed = lead.period != data.decisions.period, lead.verdict == Verdict.NOT_ASSESSABLE
    return SummarySection(
        verdicts=tuple(verdicts),
        lead=lead,
        lead_is_older=is_older and bool(lead.pair or lead.judged.reason not in _NEVER_MEASURABLE),
        selection=selection if unassessed and selection.pair else None,
        sacrificed=sacrificed,
        conflict=conflict_of(data, lead.attribute),
        detection_check=next((check for check in conclusive if check.attribute == lead.attribute), None),
        same_decision=("yes" if totals.selected else "no") if is_unanimous else None,
        doubts={doubt: attributes for doubt, attributes in doubts.items() if attributes},
        intersections_open=within != others,
        reservations=tuple(kind for kind, attributes in beside.items() if attributes),
        reserved=frozenset(name for name, parts in spec.groupings.items() if concerned & {None, name, *parts}),
        pending=outcomes.pending if uses_outcomes and not unassessed else 0,
        vanished=data.vanished,
        decisions=decisions,
        outcomes=outcomes,
        main_request=main_request,
        further_requests=tuple(request for request, cause in requests.items() if cause),
    )


def _rank(finding: CriterionResult) -> tuple[bool, bool, int, float]:
    """The worst first. An intersection leads only when it alone is beyond the tolerance."""
    severity = WORST_FIRST.index(finding.verdict)
    return finding.verdict != Verdict.BEYOND, finding.crossed, severity, -(finding.judged.gap or 0)


def _main_request(lead: CriterionResult, others: list[CriterionResult], beside: _Beside) -> MainRequest:
    if lead.verdict == Verdict.BEYOND:
        return "correct_gaps" if any(finding.verdict == Verdict.BEYOND for finding in others) else "correct_gap"
    if lead.verdict == Verdict.WITHIN:
        return "resolve_reservations" if any(beside.values()) else "take_note"
    if lead.attribute in beside["few_matched"] and lead.judged.reason in _OF_FEW_MATCHES:
        return "mend_matching"
    if lead.unassessable or lead.judged.reason == Reason.GROUP_NOT_ASSESSABLE:
        return "explain_group"
    return _REQUEST_BY_REASON.get(lead.judged.reason, "repeat")


def _sacrificed(data: SafeFigures, attribute: str) -> tuple[CriterionResult, ...]:
    rows = measures.CRITERIA.rows(data.outcomes.tables, attribute=attribute, role=Role.SACRIFICED)
    named = [row.criterion for row in rows]
    candidates = CRITERIA[data.spec.criterion].sacrifices
    return tuple(find_verdict(data, attribute, name) for name in candidates if not named or name in named)


def _totals(data: SafeFigures, figures: PeriodFigures) -> Totals:
    """The period's totals. Every attribute divides the same cases, unless its groups are withheld."""
    by_attribute = [GROUP_COUNTS.rows(figures.tables, attribute=attribute) for attribute in data.spec.attributes]
    fullest = max(by_attribute, key=lambda groups: sum(group.n for group in groups))
    return Totals(*(sum(getattr(group, column) for group in fullest) for column in Totals._fields))
