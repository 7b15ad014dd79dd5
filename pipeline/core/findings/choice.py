"""Collect every criterion's verdict, and work the three impossibility results on the user's data."""

from equita.pipeline.core.findings.ranking import ranked_groups
from equita.pipeline.core.findings.verdicts import conflict_of, period_verdict
from equita.schemas.findings.choice import ChoiceSection, ConflictCases, CriterionFindings, MeanScores, WorkedExample
from equita.schemas.findings.summary import SummarySection
from equita.schemas.rounding import rounded
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.measures import CONFLICTS, GROUP_METRICS, BaseRateConflict
from equita.schemas.vocabulary import Conflict, Role, Verdict


def find_choice(data: SafeFigures, summary: SummarySection) -> ChoiceSection:
    attribute = summary.lead.attribute
    verdicts, unassessed = [], dict[str | None, list[str]]()
    roles = {data.spec.criterion: Role.CHOSEN} | dict.fromkeys(summary.sacrificed, Role.SACRIFICED)
    for criterion in dict.fromkeys([*roles, *data.spec.criteria]):
        found = tuple(period_verdict(data, name, criterion) for name in data.spec.groupings)
        if {(own.verdict, own.reason) for own in found} == {(Verdict.NOT_ASSESSABLE, found[0].reason)}:
            unassessed.setdefault(found[0].reason, []).append(criterion)
        else:
            verdicts.append(CriterionFindings(criterion, roles.get(criterion, Role.OTHER), found))
    conflicts = {name: conflict_of(data, name) for name in (attribute, *data.spec.attributes)}
    seen = sorted(set(conflicts.values()), reverse=True)  # `shown` first
    attributes = {conflict: [name for name in conflicts if conflicts[name] == conflict] for conflict in seen}

    def rank(row: BaseRateConflict) -> tuple[bool, str, bool, float]:
        on_page_one = row.group_name == summary.lead.judged.group_high
        return row.attribute != attribute, row.attribute, not on_page_one, -abs(row.observed_cases or 0)

    shown = sorted(CONFLICTS.rows(data.outcomes.tables, conflict=Conflict.SHOWN), key=rank)
    forced = tuple(_in_cases(row) for row in shown if row.attribute in conflicts)
    return ChoiceSection(
        verdicts=tuple(verdicts),
        unassessed=unassessed,
        conflicts={} if seen == [Conflict.NOT_MEASURABLE] else attributes,
        forced=forced,
        worked=next(filter(None, (_worked_example(data, cases) for cases in forced)), None),
        mean_scores=_mean_scores(data, attribute),
    )


def _in_cases(row: BaseRateConflict) -> ConflictCases:
    observed, forced = (None if n is None else int(rounded(n)) for n in (row.observed_cases, row.forced_cases))
    return ConflictCases(row, observed, forced, None if observed is None or forced is None else observed - forced)


def _worked_example(data: SafeFigures, cases: ConflictCases) -> WorkedExample | None:
    """The example, or None when a rate that it needs is undefined, as in a group with no negatives."""
    if cases.forced is None or cases.unexplained is None:
        return None
    row = cases.conflict
    rates = GROUP_METRICS.rows(data.outcomes.tables, attribute=row.attribute, group_name=row.reference)
    reference = {rate.metric: rate.value for rate in rates if rate.value is not None}
    base_rate = reference["base_rate"] + (row.base_rate_gap or 0)
    hits, misses = base_rate * reference["tpr"], (1 - base_rate) * reference["fpr"]
    forced_ppv = hits / (hits + misses) if hits and data.spec.criterion == "equalized_odds" else None
    return WorkedExample(cases, base_rate, reference, forced_ppv)


def _mean_scores(data: SafeFigures, attribute: str) -> tuple[MeanScores, ...]:
    """The mean scores of the groups with enough positives and negatives."""
    positive, negative = (
        {
            mean.group_name: mean.value
            for mean in GROUP_METRICS.rows(data.outcomes.tables, attribute=attribute, metric=metric)
            if mean.value is not None and (mean.denominator or 0) >= data.spec.min_cases
        }
        for metric in ("mean_score_positive", "mean_score_negative")
    )
    base = GROUP_METRICS.by_group(data.outcomes.tables, attribute=attribute, metric="base_rate")
    groups = (group for group in ranked_groups(data, attribute) if group in positive and group in negative)
    return tuple(MeanScores(group, base[group].value, positive[group], negative[group]) for group in groups)
