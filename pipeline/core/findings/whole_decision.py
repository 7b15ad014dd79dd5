"""Collect the annex's tables of overrides, stages and amounts."""

from typing import Any

from equita.pipeline.core.findings.finders import rate_trend
from equita.pipeline.core.findings.ranking import table_groups
from equita.pipeline.core.findings.verdicts import find_verdict
from equita.schemas.findings.common import MAX_ROWS, CriterionResult
from equita.schemas.findings.whole_decision import MetricTable, WholeDecisionSection
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision as views
from equita.schemas.views.measures import GAPS, CriterionVerdict
from equita.schemas.views.view import View
from equita.schemas.views.whole_decision import MetricVerdict
from equita.schemas.vocabulary import WORST_FIRST, Metric, Reason, Role, Verdict

# By kind of metric: the view with each group's row, and its column that names the subject.
_VIEWS: dict[str | None, tuple[View[Any], str | None]] = {
    "override": (views.OVERRIDES, None),
    "stage": (views.STAGE_GAPS, "stage"),
    "amount": (views.AMOUNT_GAPS, "amount"),
}


def find_whole_decision(data: SafeFigures) -> WholeDecisionSection:
    spec = data.spec
    tables = [_table(data, attribute, metric) for attribute in spec.groupings for metric in spec.watched]
    # An intersection is listed only where it is beyond the tolerance; the attached files have the rest.
    beyond = {(t.attribute, spec.metrics[t.metric].kind) for t in tables if t.judged.verdict == Verdict.BEYOND}

    def of(kind: str) -> list[MetricTable]:
        own = (table for table in tables if spec.metrics[table.metric].kind == kind)
        return [table for table in own if table.attribute in spec.attributes or (table.attribute, kind) in beyond]

    stages, amounts = of("stage"), sorted(of("amount"), key=lambda table: _severity(table.judged))
    criteria, outcomes = [], dict[tuple[str, str], dict[str, views.OverrideOutcome]]()
    for attribute in spec.attributes if spec.has_recommendation else ():
        judged = views.OVERRIDE_CRITERIA.rows(data.outcomes.tables, attribute=attribute)
        final = {row.criterion: row for row in judged if row.decider == "final"}
        pairs = ((row, final[row.criterion]) for row in judged if row.decider == "model" and row.criterion in final)
        criteria += [pair for pair in pairs if any(row.verdict != Verdict.NOT_ASSESSABLE for row in pair)]
        for row in views.OVERRIDE_OUTCOMES.rows(data.outcomes.tables, attribute=attribute):
            outcomes.setdefault((attribute, row.group_name), {})[row.handling] = row
    return WholeDecisionSection(
        overrides=tuple(of("override")),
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
    every = ([_verdict(data, attribute, metric) for metric in spec.watched] for attribute in spec.groupings)
    return tuple(_as_result(min(verdicts, key=_severity), spec) for verdicts in every)


def _as_result(judged: MetricVerdict, spec: Spec) -> CriterionResult:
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
    return WORST_FIRST.index(Verdict(judged.verdict)), -(judged.gap or 0) / (judged.tolerance or 1)


def _verdict(data: SafeFigures, attribute: str, metric: Metric) -> MetricVerdict:
    """The verdict on the chosen comparison. A metric with no case in the period may have no row."""
    period, key = data.decisions.period, {"attribute": attribute, "metric": metric.name, "role": Role.CHOSEN}
    if row := views.METRIC_VERDICTS.row(data.decisions.tables, **key):
        return row
    stated: dict[str, Any] = dict.fromkeys(MetricVerdict.__match_args__) | key
    stated |= {"grain": period.grain, "window_start": period.start, "compare": metric.compare or "all"}
    stated["tolerance"] = None if metric.relative else metric.tolerance or data.spec.tolerance_of(attribute)
    stated |= {"verdict": Verdict.NOT_ASSESSABLE, "reason": Reason.NO_CASES}
    return MetricVerdict(**stated)


def _table(data: SafeFigures, attribute: str, measure: Metric) -> MetricTable:
    tables, judged, metric = data.decisions.tables, _verdict(data, attribute, measure), measure.name
    view, subject = _VIEWS[measure.kind]
    rows = view.by_group(tables, attribute=attribute, **{subject: measure.subject} if subject else {})
    pair = [name for name in (judged.group_high, judged.group_low) if name]
    in_order = [name for name in dict.fromkeys([*table_groups(data, attribute), *rows]) if name in rows]
    others = [name for name in in_order if name not in pair][: MAX_ROWS - len(pair)]
    return MetricTable(
        attribute=attribute,
        metric=metric,
        subject=measure.subject,
        judged=judged,
        sacrificed=views.METRIC_VERDICTS.row(tables, attribute=attribute, metric=metric, role=Role.SACRIFICED),
        rows=tuple(rows[name] for name in in_order if name in (*pair, *others)),
        total=len(rows),
        pools=tuple(pool for pool in data.decisions.pools if (pool.attribute, pool.metric) == (attribute, metric)),
        trend=rate_trend(data, attribute, metric, [*pair, *others]),
    )
