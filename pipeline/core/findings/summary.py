"""Sum up the chosen criterion in the period alone, as the annex gives it."""

from equita.pipeline.core.findings.verdicts import chosen_verdicts, conflict_of, find_verdict
from equita.schemas.findings.common import CriterionResult
from equita.schemas.findings.summary import SummarySection, Totals
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import YesNo
from equita.schemas.views import measures
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.vocabulary import CRITERIA, WORST_FIRST, Role, Verdict


def find_summary(data: SafeFigures) -> SummarySection:
    def rank(own: CriterionResult) -> tuple[bool, bool, int, float]:
        """The worst first. An intersection leads only when it alone is beyond the tolerance."""
        crossed = own.attribute not in data.spec.attributes
        return own.verdict != Verdict.BEYOND, crossed, WORST_FIRST.index(own.verdict), -(own.judged.gap or 0)

    spec, verdicts = data.spec, sorted(chosen_verdicts(data), key=rank)
    lead, is_assessed = verdicts[0].attribute, verdicts[0].verdict != Verdict.NOT_ASSESSABLE
    selection = None if is_assessed else find_verdict(data, lead, "demographic_parity")
    given_up = measures.CRITERIA.rows(data.outcomes.tables, attribute=lead, role=Role.SACRIFICED)
    named, candidates = [row.criterion for row in given_up], CRITERIA[spec.criterion].sacrifices * spec.has_decision
    return SummarySection(
        verdicts=tuple(verdicts),
        selection=selection if selection and selection.pair else None,
        sacrificed=tuple(name for name in candidates if not named or name in named),
        conflict=conflict_of(data, lead),
        same_decision=same_decision(data),
        decisions=_totals(data, data.decisions),
        outcomes=_totals(data, data.outcomes),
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
