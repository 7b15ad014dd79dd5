"""The finders: each yields the gaps of one kind that are beyond the tolerance. A new kind is an entry in FINDERS."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from equita.pipeline.core.findings.left_out import find_left_out
from equita.pipeline.core.findings.pockets import find_pockets
from equita.pipeline.core.findings.rate_findings import rate_finding
from equita.pipeline.core.findings.undeclared import among_declared
from equita.pipeline.core.findings.verdicts import figures_of_criterion, figures_of_metric, find_verdict, group_rates
from equita.pipeline.core.findings.whole_decision import further_gaps
from equita.schemas.alerts import Kind
from equita.schemas.findings.common import CriterionResult, GroupRate
from equita.schemas.findings.monitoring import AlertsSection, OpenIncident
from equita.schemas.findings.ranked import Finding, Level, Rank
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.measures import GAPS
from equita.schemas.views.monitoring import Alert
from equita.schemas.vocabulary import CRITERIA, METRICS, Verdict


def drifting_gaps(data: SafeFigures, alerts: AlertsSection) -> Iterator[Finding]:
    """Each open loop or drift that had begun by the period's end, and whose gap in the period is beyond."""
    end = data.decisions.period.end
    for alert in (*alerts.of_kind[Kind.FEEDBACK_LOOP], *alerts.of_kind[Kind.DRIFT]):
        began = alert.started_in or alert.raised_in
        if alert.metric not in METRICS or (end and began and began > end):
            continue
        figures = figures_of_metric(data, alert.metric)
        series = {name: _shown_as(data, alert.attribute, getattr(alert, name)) for name in ("group_name", "reference")}
        series |= {"attribute": alert.attribute, "metric": alert.metric}
        if not (gap := GAPS.row(figures.tables, **series, verdict=Verdict.BEYOND)) or gap.gap is None:
            continue
        criterion = _criterion_of(data, gap.metric)
        finding = rate_finding(
            data,
            group_rates(figures, gap.attribute, gap.metric),
            (gap.group_name, gap.reference),
            gap.gap,
            (gap.ci_low, gap.ci_high),
            kind="loop" if alert.kind == Kind.FEEDBACK_LOOP else "drift",
            rank=Rank.DRIFTING,
            period=figures.period,
            attribute=gap.attribute,
            metric=gap.metric,
            criterion=criterion,
            alert=alert,
            incident=next(entry for entry in alerts.incidents if entry.incident.id == alert.incident),
        )
        declared = among_declared(data, gap.attribute, criterion or "demographic_parity", gap.group_name, gap.reference)
        yield replace(finding, declared=declared) if declared and declared.verdict != Verdict.BEYOND else finding


def broken_criteria(data: SafeFigures, alerts: AlertsSection) -> Iterator[Finding]:
    """Each criterion on each attribute, on its deciding pair: that of the declared groups, if they break it too."""
    for criterion in dict.fromkeys([data.spec.criterion, *CRITERIA]) if data.spec.has_decision else ():
        for attribute in data.spec.groupings:
            result = find_verdict(data, attribute, criterion)
            if result.verdict != Verdict.BEYOND:
                continue
            declared = among_declared(data, attribute, criterion, result.judged.group_high, result.judged.group_low)
            if declared and declared.verdict == Verdict.BEYOND:
                result, declared = declared, None
            finding = replace(criterion_finding(data, result), declared=declared)
            yield replace(finding, incident=_incident_of(finding, alerts))


def criterion_finding(data: SafeFigures, result: CriterionResult) -> Finding:
    """The deciding pair of a verdict, whichever it is. One that rests on hidden groups has no pair."""
    judged = result.judged
    bare = Finding(
        kind="criterion",
        rank=Rank.CHOSEN if result.criterion == data.spec.criterion else Rank.OTHER,
        period=result.period,
        attribute=result.attribute,
        criterion=result.criterion,
        metric=judged.metric,
        tolerance=data.spec.tolerance_of(result.attribute),
    )
    if not result.pair or judged.gap is None:
        return bare
    figures = figures_of_criterion(data, result.criterion)
    pair = judged.group_high or "", judged.group_low or ""
    fields = {name: getattr(bare, name) for name in ("kind", "rank", "period", "attribute", "criterion", "metric")}
    rates = group_rates(figures, judged.attribute, judged.metric, judged.score_low)
    return rate_finding(data, rates, pair, judged.gap, (judged.ci_low, judged.ci_high), **fields)


def pockets(data: SafeFigures, alerts: AlertsSection) -> Iterator[Finding]:
    for period, gap in find_pockets(data):
        finding = Finding(
            kind="pocket",
            rank=Rank.OTHER,
            period=period,
            attribute=gap.attribute,
            topic="pocket",
            metric=gap.metric,
            level=Level(gap.dimension, gap.level),
            group=gap.group_name,
            reference=gap.reference,
            tolerance=data.spec.tolerance_of(gap.attribute),
        )
        if gap.gap is not None:
            sides = (gap.group_name, gap.cases, gap.value), (gap.reference, gap.reference_cases, gap.reference_value)
            rates = {group: GroupRate(group, value * total, total, value) for group, total, value in sides}
            names = ("kind", "rank", "period", "attribute", "topic", "metric", "level")
            fields = {name: getattr(finding, name) for name in names}
            pair = gap.group_name, gap.reference
            finding = rate_finding(data, rates, pair, gap.gap, (gap.ci_low, gap.ci_high), **fields)
        yield replace(finding, incident=_incident_of(finding, alerts))


def unequal_withdrawals(data: SafeFigures, _: AlertsSection) -> Iterator[Finding]:
    """Over the whole log. The group is the one whose cases stay undecided more often."""
    for row, reference in find_left_out(data).unequal:
        finding = Finding(
            kind="withdrawal",
            rank=Rank.OTHER,
            period=Period(),
            attribute=row.attribute,
            topic="withdrawal",
            group=row.group_name,
            reference=row.reference,
            tolerance=data.spec.tolerance_of(row.attribute),
        )
        if reference and row.gap is not None and row.ci_low is not None and row.ci_high is not None:
            # The totals are withheld, so they are estimated from the rounded shares.
            sides = (
                GroupRate(s.group_name, s.cases, round(s.cases / (s.share or 1)), s.share or 0)
                for s in (row, reference)
            )
            more, fewer = sorted(sides, key=lambda side: -side.value)
            low, high = sorted((abs(row.ci_low), abs(row.ci_high)))
            finding = replace(
                finding, group=more.group, reference=fewer.group, rates=(more, fewer), groups=(more, fewer)
            )
            finding = replace(
                finding, gap=abs(row.gap), interval=(low, high), cases=float(f"{abs(row.gap) * more.total:.2g}")
            )
        yield finding


def _shown_as(data: SafeFigures, attribute: str | None, group: str | None) -> str | None:
    """The pool that holds the group, if one does: a stray row must not cost a large group its finding."""
    return next((pool.name for pool in data.pools if pool.attribute == attribute and group in pool.members), group)


def _criterion_of(data: SafeFigures, metric: str) -> str | None:
    """The chosen criterion if it compares this metric, else the first that does."""
    return next((name for name in (data.spec.criterion, *CRITERIA) if metric in CRITERIA[name].metrics), None)


def _incident_of(finding: Finding, alerts: AlertsSection) -> OpenIncident | None:
    """The open incident with an alert on the finding's group, or on its pair, that had begun by the period's end."""

    def concerns(alert: Alert) -> bool:
        on_a_gap = alert.kind in (Kind.LEVEL, Kind.DRIFT, Kind.FEEDBACK_LOOP) and alert.metric in (*METRICS, None)
        same = alert.group_name == finding.group or (alert.reference, alert.group_name) == (
            finding.group,
            finding.reference,
        )
        began, end = alert.started_in or alert.raised_in, finding.period.end
        return on_a_gap and alert.attribute == finding.attribute and same and not (end and began and began > end)

    number = next((alert.incident for alert in alerts.open if concerns(alert)), None)
    return next((entry for entry in alerts.incidents if entry.incident.id == number), None)


FINDERS: tuple[Callable[[SafeFigures, AlertsSection], Iterator[Finding]], ...] = (
    drifting_gaps,
    broken_criteria,
    pockets,
    unequal_withdrawals,
    further_gaps,
)
