"""Collect the annex's tables of overrides, stages and amounts."""

from typing import Any

from equita.pipeline.core.findings.ranking import table_groups
from equita.pipeline.core.findings.trend import rate_trend
from equita.pipeline.core.findings.verdicts import metric_verdict, severity
from equita.schemas.findings.common import MAX_ROWS
from equita.schemas.findings.whole_decision import MetricTable, WholeDecisionSection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import whole_decision as views
from equita.schemas.views.measures import GAPS
from equita.schemas.views.view import View
from equita.schemas.vocabulary import Metric, Role, Verdict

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
    beyond = {(t.attribute, spec.metrics[t.metric].finding_kind) for t in tables if t.judged.verdict == Verdict.BEYOND}

    def of(kind: str) -> list[MetricTable]:
        own = (table for table in tables if spec.metrics[table.metric].finding_kind == kind)
        return [table for table in own if table.attribute in spec.attributes or (table.attribute, kind) in beyond]

    stages, amounts = of("stage"), sorted(of("amount"), key=lambda table: severity(table.judged))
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


def _apart(data: SafeFigures, attribute: str) -> frozenset[str]:
    """Only their stages' shares of the gap mean anything: those of a gap near zero are noise."""
    gaps = GAPS.rows(data.decisions.tables, attribute=attribute, metric="selection_rate")
    return frozenset(gap.group_name for gap in gaps if (gap.ci_low or 0) > 0 or (gap.ci_high or 0) < 0)


def _table(data: SafeFigures, attribute: str, measure: Metric) -> MetricTable:
    tables, judged, metric = data.decisions.tables, metric_verdict(data, attribute, measure), measure.name
    view, subject = _VIEWS[measure.finding_kind]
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
