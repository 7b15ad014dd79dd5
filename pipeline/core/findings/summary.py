"""Sum up the chosen criterion in the period alone, as the annex gives it."""

from equita.pipeline.core.findings.verdicts import chosen_verdicts, conflict_of, find_verdict
from equita.schemas.findings.common import CriterionResult
from equita.schemas.findings.summary import SummarySection, Totals
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import YesNo
from equita.schemas.views import measures
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.vocabulary import CRITERIA, WORST_FIRST, Reason, Role, Verdict

_NEVER_MEASURABLE = (Reason.NO_SCORE, Reason.OUTCOMES_HIDDEN)  # waiting for outcomes would not help


def find_summary(data: SafeFigures) -> SummarySection:
    def rank(own: CriterionResult) -> tuple[bool, bool, int, float]:
        """The worst first. An intersection leads only when it alone is beyond the tolerance."""
        crossed = own.attribute not in data.spec.attributes
        return own.verdict != Verdict.BEYOND, crossed, WORST_FIRST.index(own.verdict), -(own.judged.gap or 0)

    spec, verdicts = data.spec, sorted(chosen_verdicts(data), key=rank)
    lead, outcomes = verdicts[0], _totals(data, data.outcomes)
    selection = find_verdict(data, lead.attribute, "demographic_parity")
    checks = measures.DETECTION_CHECKS.rows(data.outcomes.tables, criterion=spec.criterion, attribute=lead.attribute)
    is_older, unassessed = lead.period != data.decisions.period, lead.verdict == Verdict.NOT_ASSESSABLE
    given_up = measures.CRITERIA.rows(data.outcomes.tables, attribute=lead.attribute, role=Role.SACRIFICED)
    named, candidates = [row.criterion for row in given_up], CRITERIA[spec.criterion].sacrifices * spec.has_decision
    return SummarySection(
        verdicts=tuple(verdicts),
        lead=lead,
        lead_is_older=is_older and bool(lead.pair or lead.judged.reason not in _NEVER_MEASURABLE),
        selection=selection if unassessed and selection.pair else None,
        sacrificed=tuple(name for name in candidates if not named or name in named),
        conflict=conflict_of(data, lead.attribute),
        detection_check=next((check for check in checks if check.impossible_for or check.survives is not None), None),
        same_decision=same_decision(data),
        pending=outcomes.pending if CRITERIA[spec.criterion].needs_outcomes and not unassessed else 0,
        vanished=data.vanished,
        decisions=_totals(data, data.decisions),
        outcomes=outcomes,
    )


def same_decision(data: SafeFigures) -> YesNo | None:
    """The decision that everyone got, if everyone got the same."""
    totals = _totals(data, data.of_criterion(data.spec.criterion))
    is_unanimous = data.spec.has_decision and totals.n and totals.selected in (0, totals.n)
    return ("yes" if totals.selected else "no") if is_unanimous else None


def _totals(data: SafeFigures, figures: PeriodFigures) -> Totals:
    """The period's totals. Every attribute divides the same cases, unless its groups are withheld."""
    by_attribute = [GROUP_COUNTS.rows(figures.tables, attribute=attribute) for attribute in data.spec.attributes]
    fullest = max(by_attribute, key=lambda groups: sum(group.n for group in groups))
    return Totals(*(sum(getattr(group, column) for group in fullest) for column in Totals._fields))
