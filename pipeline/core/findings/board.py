"""Choose what the pages for the board state: the main findings with their evidence, the criteria and the requests."""

from datetime import date
from operator import attrgetter

from equita.pipeline.core.findings.trend import with_trend
from equita.pipeline.core.findings.verdicts import period_verdict
from equita.schemas.alerts import Kind
from equita.schemas.findings.board import BoardSection, MainFinding
from equita.schemas.findings.conclusion import Conclusion, PageVerdict
from equita.schemas.findings.follow_up import FollowUpSection
from equita.schemas.findings.lottery import LotterySection
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.findings.ranked import MAX_MAIN_FINDINGS, Finding
from equita.schemas.findings.remedies import RemediesSection
from equita.schemas.findings.summary import SummarySection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.vocabulary import WORST_FIRST, Reason, Verdict

_CAUTIONS_BESIDE_FINDINGS = 2  # those on the data always show
_MIN_MONTHS = 2
_OWN_REQUEST = ("pocket", "withdrawal")  # kinds of finding
_REQUEST_BY_REASON: dict[str | None, str] = {
    **dict.fromkeys((Reason.NO_OUTCOME, Reason.NO_SCORE, Reason.OUTCOMES_HIDDEN), "collect_data"),
    Reason.OUTCOMES_PENDING: "wait",
    Reason.GROUP_NOT_ASSESSABLE: "explain_group",
    **dict.fromkeys((Reason.FEW_LIKE_CASES, Reason.ROWS_NOT_AT_HAND, Reason.TOO_MANY_GROUPS), "no_like_cases"),
    Reason.QUARANTINED: "excluded_data",
    Reason.DOUBTFUL_DATA: "resolve_reservations",
}
_REQUEST_BY_CAUTION = {kind: kind for kind in ("small_group", "vanished", "few_matched", "data_warnings")}
_REQUEST_BY_CAUTION |= dict.fromkeys(("refused", "held_back", "quarantine"), "excluded_data")


def find_board(
    data: SafeFigures,
    conclusion: Conclusion,
    summary: SummarySection,
    alerts: AlertsSection,
    remedies: RemediesSection,
    lottery: LotterySection,
    followed: FollowUpSection,
) -> BoardSection:
    main, lead, cautions = conclusion.findings[:MAX_MAIN_FINDINGS], conclusion.lead, conclusion.cautions
    always = {lead.attribute, *data.spec.attributes}
    stated = [own for own in conclusion.verdicts if own.attribute in always or own.verdict == Verdict.BEYOND]
    chosen = {verdict: [own.attribute for own in stated if own.verdict == verdict] for verdict in WORST_FIRST}
    periods = data.decisions.period, data.outcomes.period
    within = (own.finding for own in stated if own.verdict == Verdict.WITHIN)
    within = (own for own in within if own and own.period not in periods)
    open_in_period = {own.attribute for own in summary.verdicts if own.verdict != Verdict.WITHIN}
    room = max(sum(caution.on_data for caution in cautions), _CAUTIONS_BESIDE_FINDINGS) if main else len(cautions)
    shares_of_yes = next(own for own in data.gaps.verdicts if own.attribute == lead.attribute)
    closest = lead.finding or shares_of_yes.finding
    # Within holds for every attribute, so the one that is nearest to tipping counts.
    tipped = [own for own in (conclusion.verdicts if lead.verdict == Verdict.WITHIN else [lead]) if own.tippings]
    explained = next((own for own in (*main, closest) if own and own.explanation), None)
    told = (explained, *conclusion.findings, *(own.finding for own in conclusion.verdicts))
    stood_in = next((own for own in told if own and own.explanation and own.explanation.stand_ins), None)
    return BoardSection(
        main=tuple(_with_evidence(data, finding, remedies) for finding in main),
        closest=with_trend(data, closest) if closest and closest.rates and not main else None,
        explained=explained,
        stood_in=stood_in if stood_in is not explained else None,
        chosen={verdict: attributes for verdict, attributes in chosen.items() if attributes},
        longer_spans=tuple(own.period for own in within if own and own.attribute in open_in_period),
        sacrificed=tuple(_at_its_worst(data, name, summary.lead.attribute, lottery) for name in summary.sacrificed),
        first_cautions=room,
        requests=_requests(data, conclusion, summary, alerts) | _requests_on_incidents(conclusion, alerts, followed),
        tipped=max(tipped, key=lambda own: own.tippings[0].detection or 0, default=None),
        verdicts=data.gaps.verdicts,
    )


def _requests(
    data: SafeFigures, conclusion: Conclusion, summary: SummarySection, alerts: AlertsSection
) -> dict[str, tuple[int, ...]]:
    """What the board is asked to do about the chosen criterion, and then about all else."""
    lead, kinds = conclusion.lead, [caution.kind for caution in conclusion.cautions]
    requests = [_REQUEST_BY_CAUTION[kind] for kind in kinds if kind in _REQUEST_BY_CAUTION]
    if lead.verdict == Verdict.WITHIN:
        first = [] if conclusion.findings else ["resolve_reservations" if conclusion.reserved else "take_note"]
    elif lead.verdict == Verdict.BEYOND:
        first = []
    elif "few_matched" in kinds and lead.attribute in data.spec.registry_groupings:
        first, requests = ["mend_matching"], [name for name in requests if name != "few_matched"]
    elif any(result.unassessable for result in summary.verdicts if result.attribute == lead.attribute):
        first = ["explain_group"]
    elif lead.finding and lead.finding.declared:
        first = ["declare"]
    else:
        first = [_REQUEST_BY_REASON.get(lead.reason, "repeat")]
    loops = alerts.of_kind[Kind.FEEDBACK_LOOP]
    requests += (own.kind for own in conclusion.findings if own.kind in _OWN_REQUEST and not own.accepted_until)
    requests += ["loop"] if alerts.unsettled(loops) else []
    requests += ["training"] if alerts.risk and alerts.risk.question and not loops else []
    covered = {finding.kind for finding in conclusion.findings[:MAX_MAIN_FINDINGS]}
    return {name: () for name in (*first, *requests) if name not in covered}


def _requests_on_incidents(
    conclusion: Conclusion, alerts: AlertsSection, followed: FollowUpSection
) -> dict[str, tuple[int, ...]]:
    """A main finding's proposal has its own line for an owner."""
    told = {number for finding in conclusion.findings for number in finding.incidents}
    main = {number for finding in conclusion.findings[:MAX_MAIN_FINDINGS] for number in finding.incidents}
    concerned = {
        "lapsing": [own.incident for own in followed.entries if own.is_lapsing],
        "overdue": [own.incident for own in alerts.pending if own.overdue],
        "alerts": [own.incident for own in alerts.pending if not own.incident.owner and own.incident.id not in main],
        "close": [own.incident for own in alerts.incidents if own.incident.resolved and own.incident.id not in told],
    }
    return {name: tuple(sorted(each.id for each in incidents)) for name, incidents in concerned.items() if incidents}


def _at_its_worst(data: SafeFigures, criterion: str, lead: str, lottery: LotterySection) -> PageVerdict:
    """The criterion on the attribute with the worst verdict and, among those, the widest gap, measured or estimated."""

    def badness(own: PageVerdict) -> tuple[int, float, bool]:
        gap = period_verdict(data, own.attribute, criterion).gap or lottery.estimated_gap(own.attribute, criterion)
        return WORST_FIRST.index(own.verdict), -(gap or 0), own.attribute != lead

    verdicts = (own for own in data.gaps.verdicts if own.attribute in (*data.spec.attributes, lead))
    return min((own for own in verdicts if own.criterion == criterion), key=badness)


def _with_evidence(data: SafeFigures, finding: Finding, remedies: RemediesSection) -> MainFinding:
    def months(first: date | None, last: date) -> int | None:
        count = 12 * (last.year - first.year) + last.month - first.month if first else 0
        return count if count >= _MIN_MONTHS else None

    measure = attrgetter("attribute", "metric", "reference", "level")
    alike = (other for other in finding.related if measure(other) == measure(finding))
    return MainFinding(
        finding,
        months_seen=months(finding.first_alert, finding.days[1] if finding.days else data.as_of),
        months_told=months(finding.incident.incident.opened_on if finding.incident else None, data.as_of),
        other_groups=tuple({other.group: other for other in alike if other.group != finding.group}.values()),
        remedies=remedies.on(finding.attribute, finding.criterion) if finding.topic == "decision" else None,
    )
