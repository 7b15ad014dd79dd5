"""Collect the tables of overrides, stages and amounts, and find those of their gaps that are beyond the tolerance."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

from equita.pipeline.core.findings.ranking import table_groups
from equita.pipeline.core.findings.rate_findings import drawn_groups, rate_trend
from equita.pipeline.core.findings.undeclared import declared_counts
from equita.pipeline.core.findings.verdicts import find_verdict
from equita.pipeline.core.measure import measure
from equita.schemas.alerts import Kind
from equita.schemas.findings.board import Caution
from equita.schemas.findings.common import MAX_ROWS, CriterionResult, GroupRate
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.findings.ranked import Finding, Rank
from equita.schemas.findings.whole_decision import MetricTable, WholeDecisionSection
from equita.schemas.further_metrics import AMOUNT, OVERRIDE, STAGE, judged_metrics, kind_and_subject
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision as views
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.measures import GAPS, CriterionVerdict
from equita.schemas.views.view import Tables
from equita.schemas.views.whole_decision import AmountGap, MetricVerdict, Override, StageGap
from equita.schemas.vocabulary import WORST_FIRST, Reason, Role, Verdict

_NOTABLE_UNDER_WAY = 0.1  # of the cases that passed the first stage


def find_whole_decision(data: SafeFigures) -> WholeDecisionSection:
    spec = data.spec
    tables = [_table(data, attribute, metric.name) for attribute in spec.groupings for metric in judged_metrics(spec)]
    # An intersection is listed only where it is beyond the tolerance; the attached files have the rest.
    beyond = {(t.attribute, kind_and_subject(t.metric)[0]) for t in tables if t.judged.verdict == Verdict.BEYOND}

    def of(kind: str) -> list[MetricTable]:
        own = (table for table in tables if kind_and_subject(table.metric)[0] == kind)
        return [table for table in own if table.attribute in spec.attributes or (table.attribute, kind) in beyond]

    stages, amounts = of(STAGE), sorted(of(AMOUNT), key=lambda table: _severity(table.judged))
    criteria, outcomes = [], dict[tuple[str, str], dict[str, views.OverrideOutcome]]()
    for attribute in spec.attributes if spec.has_recommendation else ():
        judged = views.OVERRIDE_CRITERIA.rows(data.outcomes.tables, attribute=attribute)
        final = {row.criterion: row for row in judged if row.decider == "final"}
        pairs = ((row, final[row.criterion]) for row in judged if row.decider == "model" and row.criterion in final)
        criteria += [pair for pair in pairs if any(row.verdict != Verdict.NOT_ASSESSABLE for row in pair)]
        for row in views.OVERRIDE_OUTCOMES.rows(data.outcomes.tables, attribute=attribute):
            outcomes.setdefault((attribute, row.group_name), {})[row.handling] = row
    return WholeDecisionSection(
        overrides=tuple(of(OVERRIDE)),
        criteria=tuple(criteria),
        outcomes=outcomes,
        stages={table.attribute: tuple(t for t in stages if t.attribute == table.attribute) for table in stages},
        apart={attribute: _apart(data, attribute) for attribute in {table.attribute for table in stages}},
        amounts={name: tuple(table for table in amounts if table.subject == name) for name in spec.amounts},
    )


def chosen_verdicts(data: SafeFigures) -> tuple[CriterionResult, ...]:
    """Each attribute's verdict on the chosen criterion or, in a log of amounts alone, on its worst amount."""
    spec = data.spec
    if spec.has_decision:
        return tuple(find_verdict(data, attribute, spec.criterion) for attribute in spec.groupings)
    every = ([_verdict(data, attribute, f"{AMOUNT}:{name}") for name in spec.amounts] for attribute in spec.groupings)
    return tuple(as_result(min(verdicts, key=_severity), spec) for verdicts in every)


def closest_amount(data: SafeFigures, result: CriterionResult) -> Finding | None:
    """The pair that decides one of those verdicts on an amount, if it has one."""
    if data.spec.has_decision or result.verdict == Verdict.NOT_ASSESSABLE:
        return None
    finding = metric_finding(data, _verdict(data, result.attribute, result.criterion))
    return finding if finding.rates else None


def further_gaps(data: SafeFigures, alerts: AlertsSection) -> Iterator[Finding]:
    """Each stage, amount and effect of the overrides that is beyond: among the declared groups, if they are too."""
    if not judged_metrics(data.spec):
        return
    for judged in views.METRIC_VERDICTS.rows(data.decisions.tables, verdict=Verdict.BEYOND):
        declared = _among_declared(data, judged)
        if declared and declared.verdict == Verdict.BEYOND:
            judged, declared = declared, None
        finding = _with_alert(metric_finding(data, judged), alerts)
        yield replace(finding, declared=as_result(declared, data.spec)) if declared else finding


def further_cautions(data: SafeFigures, chosen: Verdict) -> Iterator[Caution]:
    """Many cases under way, and each kind of metric whose verdict is open while the `chosen` criterion's is within."""
    spec = data.spec
    if spec.stages and _many_under_way(data):
        yield Caution("under_way", False)
    if not spec.has_decision or chosen != Verdict.WITHIN:
        return
    still_open: dict[str, dict[str, None]] = {}
    for metric, attribute in product(judged_metrics(spec), spec.attributes):
        if _verdict(data, attribute, metric.name).verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_ASSESSABLE):
            still_open.setdefault(kind_and_subject(metric.name)[0], {})[attribute] = None
    yield from (Caution(f"{kind}_open", False, attributes=tuple(names)) for kind, names in still_open.items())


def _many_under_way(data: SafeFigures) -> bool:
    """Early refusals are counted while those who passed still wait, so the shares of yes and their gaps run low."""
    tables = data.decisions.tables
    for attribute in data.spec.attributes:
        first = views.STAGE_GAPS.rows(tables, attribute=attribute, position=1)
        decided = sum(row.n for row in GROUP_COUNTS.rows(tables, attribute=attribute))
        if sum(row.reached for row in first) - decided > _NOTABLE_UNDER_WAY * sum(row.passed for row in first):
            return True
    return False


def metric_finding(data: SafeFigures, judged: MetricVerdict) -> Finding:
    """The deciding pair of a verdict, whichever it is. One that rests on hidden groups has no pair."""
    spec, (kind, subject) = data.spec, kind_and_subject(judged.metric)
    finding = Finding(
        kind=kind,
        rank=Rank.CHOSEN if judged.role == Role.CHOSEN and not spec.has_decision else Rank.OTHER,
        period=data.decisions.period,
        attribute=judged.attribute,
        topic=judged.metric,
        metric=judged.metric,
        tolerance=judged.tolerance,
        min_ratio=spec.min_ratio if kind == STAGE else None,
        unit=spec.amounts[subject].unit if kind == AMOUNT else None,
        compare=judged.compare if kind == AMOUNT else None,
    )
    high, low, gap, ends = judged.group_high, judged.group_low, judged.gap, (judged.ci_low, judged.ci_high)
    if high is None or low is None or gap is None or ends[0] is None or ends[1] is None:
        return finding
    rows = _rows(data.decisions.tables, judged.attribute, judged.metric)
    rates = {group: rate for group, row in rows.items() if (rate := _rate(row))}
    is_high_worse = (spec.amounts[subject].higher_is if kind == AMOUNT else spec.yes_is) == "adverse"
    if replace(finding, rows=(rows[high], rows[low])).corrects_model:  # then it is the model that wrongs a group
        is_high_worse = not is_high_worse
    group, reference = (high, low) if is_high_worse else (low, high)
    drawn = drawn_groups(data, judged.attribute, rates, group, reference)
    return replace(
        finding,
        group=group,
        reference=reference,
        rates=(rates[group], rates[reference]),
        gap=gap if is_high_worse else -gap,
        interval=(ends[0], ends[1]) if is_high_worse else (-ends[1], -ends[0]),
        cases=rates[group].total * (1 if kind == AMOUNT else gap),
        groups=tuple(rates[name] for name in drawn),
        trend=rate_trend(data, judged.attribute, judged.metric, [group, reference, *drawn]),
        rows=(rows[group], rows[reference]),
    )


def as_result(judged: MetricVerdict, spec: Spec) -> CriterionResult:
    """The verdict in the form of a criterion's, with the metric's name as the criterion."""
    fields = {name: getattr(judged, name, None) for name in CriterionVerdict.__match_args__}
    stated: dict[str, Any] = fields | {"criterion": judged.metric}
    return CriterionResult(
        Period(judged.grain, judged.window_start),
        judged.attribute,
        judged.metric,
        Verdict(judged.verdict),
        CriterionVerdict(**stated),
        crossed=judged.attribute not in spec.attributes,
        pair=None,
        harm=None,
        rate_ratio=None,
        on_the_limit=False,
        wider_gap=None,
        unassessable=(),
    )


def _apart(data: SafeFigures, attribute: str) -> frozenset[str]:
    """Only their stages' shares of the gap mean anything: those of a gap near zero are noise."""
    gaps = GAPS.rows(data.decisions.tables, attribute=attribute, metric="selection_rate")
    return frozenset(gap.group_name for gap in gaps if (gap.ci_low or 0) > 0 or (gap.ci_high or 0) < 0)


def _severity(judged: MetricVerdict) -> tuple[int, float]:
    return WORST_FIRST.index(Verdict(judged.verdict)), -(judged.gap or 0) / judged.tolerance


def _verdict(data: SafeFigures, attribute: str, metric: str) -> MetricVerdict:
    """The verdict on the chosen comparison. A metric with no case in the period may have no row."""
    if row := views.METRIC_VERDICTS.row(data.decisions.tables, attribute=attribute, metric=metric, role=Role.CHOSEN):
        return row
    period, (kind, subject) = data.decisions.period, kind_and_subject(metric)
    amount = data.spec.amounts[subject] if kind == AMOUNT else None
    stated: dict[str, Any] = dict.fromkeys(MetricVerdict.__match_args__)
    stated |= {"grain": period.grain, "window_start": period.start, "attribute": attribute, "metric": metric}
    stated |= {"verdict": Verdict.NOT_ASSESSABLE, "reason": Reason.NO_CASES, "role": Role.CHOSEN}
    stated["compare"] = amount.compare if amount else "all"
    stated["tolerance"] = amount.tolerance if amount else data.spec.tolerance_of(attribute)
    return MetricVerdict(**stated)


def _table(data: SafeFigures, attribute: str, metric: str) -> MetricTable:
    tables, judged = data.decisions.tables, _verdict(data, attribute, metric)
    rows, pair = _rows(tables, attribute, metric), [name for name in (judged.group_high, judged.group_low) if name]
    in_order = [name for name in dict.fromkeys([*table_groups(data, attribute), *rows]) if name in rows]
    others = [name for name in in_order if name not in pair][: MAX_ROWS - len(pair)]
    return MetricTable(
        attribute=attribute,
        metric=metric,
        subject=kind_and_subject(metric)[1],
        judged=judged,
        sacrificed=views.METRIC_VERDICTS.row(tables, attribute=attribute, metric=metric, role=Role.SACRIFICED),
        rows=tuple(rows[name] for name in in_order if name in (*pair, *others)),
        total=len(rows),
        pools=tuple(pool for pool in data.decisions.pools if (pool.attribute, pool.metric) == (attribute, metric)),
        trend=rate_trend(data, attribute, metric, [*pair, *others]),
    )


def _rows(tables: Tables, attribute: str, metric: str) -> dict[str, Override | StageGap | AmountGap]:
    kind, subject = kind_and_subject(metric)
    if kind == STAGE:
        return {**views.STAGE_GAPS.by_group(tables, attribute=attribute, stage=subject)}
    if kind == AMOUNT:
        return {**views.AMOUNT_GAPS.by_group(tables, attribute=attribute, amount=subject)}
    return {**views.OVERRIDES.by_group(tables, attribute=attribute)}


def _rate(row: Override | StageGap | AmountGap) -> GroupRate | None:
    """A pass rate, a mean, or the net share of a group's cases that people turned into a yes."""
    if isinstance(row, StageGap):
        total, cases = float(row.passed), row.reached
    else:
        total, cases = row.raised - row.lowered if isinstance(row, Override) else (row.mean or 0) * row.n, row.n
    return GroupRate(row.group_name, total, cases, total / cases) if cases else None


def _among_declared(data: SafeFigures, judged: MetricVerdict) -> MetricVerdict | None:
    """The verdict on the declared groups alone; None if both of its pair are declared, when it is not needed."""
    counts = declared_counts(data.decisions.tables, judged.attribute, judged.group_high, judged.group_low)
    key = {"attribute": judged.attribute, "metric": judged.metric, "compare": judged.compare}
    return None if counts is None else views.METRIC_VERDICTS.row(measure(counts, data.spec), **key)


def _with_alert(finding: Finding, alerts: AlertsSection) -> Finding:
    """The finding with the incident of an open alert on its pair. Under a drift it ranks first."""
    pair = {finding.group, finding.reference}
    for alert in alerts.open:
        on_it = (alert.attribute, alert.metric) == (finding.attribute, finding.metric)
        if (
            on_it
            and alert.compare in (None, finding.compare)
            and (alert.kind == Kind.LEVEL or alert.group_name in pair)
        ):
            incident = next((entry for entry in alerts.incidents if entry.incident.id == alert.incident), None)
            drifts = alert.kind == Kind.DRIFT and {alert.group_name, alert.reference} == pair
            finding = replace(finding, incident=incident)
            return replace(finding, rank=Rank.DRIFTING, alert=alert) if drifts else finding
    return finding
