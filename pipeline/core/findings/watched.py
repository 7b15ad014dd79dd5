"""Collect the annex's tables of the metrics that must be equal in their own right."""

from equita.pipeline.core.findings.ranking import table_groups
from equita.pipeline.core.findings.trend import rate_trend
from equita.pipeline.core.findings.verdicts import metric_verdict
from equita.schemas.findings.common import MAX_ROWS
from equita.schemas.findings.groups import MetricTable
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.decision_parts import BY_KIND
from equita.schemas.vocabulary import Metric, Verdict


def find_watched(data: SafeFigures) -> tuple[MetricTable, ...]:
    """An intersection has its tables of a kind only if one is beyond the tolerance. The attachments have them all."""
    spec = data.spec
    tables = [_table(data, attribute, metric) for attribute in spec.groupings for metric in spec.watched]
    beyond = {(own.attribute, own.kind) for own in tables if own.judged.verdict == Verdict.BEYOND}
    return tuple(own for own in tables if own.attribute in spec.attributes or (own.attribute, own.kind) in beyond)


def _table(data: SafeFigures, attribute: str, metric: Metric) -> MetricTable:
    kind, judged = str(metric.finding_kind), metric_verdict(data, attribute, metric)
    subject = {kind: metric.subject} if kind in BY_KIND[kind].columns else {}
    rows = BY_KIND[kind].by_group(data.decisions.tables, attribute=attribute, **subject)
    pair = [name for name in (judged.group_high, judged.group_low) if name]
    in_order = [name for name in dict.fromkeys([*table_groups(data, attribute), *rows]) if name in rows]
    shown = list(dict.fromkeys([*pair, *in_order]))[:MAX_ROWS]
    return MetricTable(
        kind,
        judged,
        rows=tuple(rows[name] for name in in_order if name in shown),
        total=len(rows),
        pools=tuple(pool for pool in data.decisions.pools if (pool.attribute, pool.metric) == (attribute, metric.name)),
        trend=rate_trend(data, attribute, metric.name, shown),
    )
