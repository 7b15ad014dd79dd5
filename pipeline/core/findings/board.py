"""Choose what the pages for the board state: the main findings with their evidence, the criteria and the requests."""

from equita.pipeline.core.findings.cautions import could_overturn
from equita.pipeline.core.findings.finders import criterion_finding
from equita.pipeline.core.findings.verdicts import figures_of_metric, find_verdict
from equita.pipeline.core.findings.whole_decision import closest_amount
from equita.schemas.findings.board import BoardSection, Caution, MainFinding, Standing
from equita.schemas.findings.common import CriterionResult
from equita.schemas.findings.lottery import LotterySection
from equita.schemas.findings.ranked import MAX_MAIN_FINDINGS, Finding
from equita.schemas.findings.remedies import RemediesSection
from equita.schemas.findings.summary import SummarySection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.measures import ADJUSTED_GAPS, LOTTERY_ESTIMATES, AdjustedGap, LotteryEstimate
from equita.schemas.vocabulary import METRICS, WORST_FIRST, Verdict

_CAUTIONS_BESIDE_FINDINGS = 2  # those on the data always show
_MIN_MONTHS = 2
_COVERED_BY_ANY_FINDING = ("correct_gap", "correct_gaps", "take_note", "resolve_reservations")


def find_board(
    data: SafeFigures,
    ranked: tuple[Finding, ...],
    summary: SummarySection,
    cautions: tuple[Caution, ...],
    remedies: RemediesSection,
    lottery: LotterySection,
) -> BoardSection:
    main = ranked[:MAX_MAIN_FINDINGS]
    closest = next((result for result in (summary.lead, summary.selection) if result and result.pair), None)
    chosen = {v: [r.attribute for r in summary.verdicts if r.verdict == v and _is_stated(r)] for v in WORST_FIRST}
    covered = {*_COVERED_BY_ANY_FINDING, *(finding.kind for finding in main)} if main else set()
    request = (
        "resolve_reservations"
        if summary.main_request == "take_note" and could_overturn(cautions)
        else summary.main_request
    )
    room = max(sum(caution.on_data for caution in cautions), _CAUTIONS_BESIDE_FINDINGS) if main else len(cautions)
    return BoardSection(
        standing=_standing(ranked, summary.lead, cautions),
        main=tuple(_with_evidence(data, finding, remedies) for finding in main),
        closest=None if main else criterion_finding(data, closest) if closest else closest_amount(data, summary.lead),
        chosen={verdict: attributes for verdict, attributes in chosen.items() if attributes},
        sacrificed=tuple(_at_its_worst(data, result, lottery) for result in summary.sacrificed),
        cautions=cautions,
        first_cautions=room,
        requests=tuple(name for name in (request, *summary.further_requests) if name not in covered),
    )


def _standing(ranked: tuple[Finding, ...], lead: CriterionResult, cautions: tuple[Caution, ...]) -> Standing:
    if ranked or lead.verdict == Verdict.BEYOND:
        return "beyond"
    if lead.verdict == Verdict.WITHIN:
        return "reserved" if could_overturn(cautions) else "within"
    return "inconclusive" if lead.verdict == Verdict.INCONCLUSIVE else "not_assessable"


def _is_stated(result: CriterionResult) -> bool:
    return not result.crossed or result.verdict == Verdict.BEYOND


def _at_its_worst(data: SafeFigures, result: CriterionResult, lottery: LotterySection) -> CriterionResult:
    """The criterion on the attribute with the worst verdict and, among those, the widest gap, measured or estimated."""

    def badness(each: CriterionResult) -> tuple[int, float]:
        gap = each.judged.gap or lottery.estimated_gap(each.attribute, each.criterion) or 0
        return WORST_FIRST.index(each.verdict), -gap

    results = (result, *(find_verdict(data, attribute, result.criterion) for attribute in data.spec.attributes))
    return min(results, key=badness)


def _with_evidence(data: SafeFigures, finding: Finding, remedies: RemediesSection) -> MainFinding:
    first = finding.first_alert
    months = 12 * (data.as_of.year - first.year) + data.as_of.month - first.month if first else 0
    same_measure = finding.attribute, finding.metric, finding.reference, finding.level
    alike = (
        other
        for other in finding.related
        if (other.attribute, other.metric, other.reference, other.level) == same_measure
    )
    on_decision = finding.topic == "decision"
    return MainFinding(
        finding,
        months_open=months if months >= _MIN_MONTHS else None,
        other_groups=tuple({other.group: other for other in alike if other.group != finding.group}.values()),
        lottery=_lottery(data, finding) if on_decision and finding.metric == "selection_rate" else (),
        adjusted=_adjusted(data, finding) if on_decision else None,
        remedies=remedies.on(finding.attribute, finding.criterion) if on_decision and finding.criterion else None,
    )


def _lottery(data: SafeFigures, finding: Finding) -> tuple[LotteryEstimate, ...]:
    metric = data.spec.harmful_error
    estimates = LOTTERY_ESTIMATES.by_group(data.outcomes.tables, attribute=finding.attribute, metric=metric)
    pair = tuple(estimates[group] for group in (finding.group, finding.reference) if group in estimates)
    return pair if sum(estimate.value is not None for estimate in pair) > 1 else ()


def _adjusted(data: SafeFigures, finding: Finding) -> AdjustedGap | None:
    if finding.metric not in METRICS:
        return None
    rows = ADJUSTED_GAPS.rows(
        figures_of_metric(data, finding.metric).tables, attribute=finding.attribute, metric=finding.metric
    )
    on_pair = (row for row in rows if {row.group_name, row.reference} == {finding.group, finding.reference})
    return next((row for row in on_pair if row.gap is not None and row.verdict != Verdict.NOT_ASSESSABLE), None)
