"""Gather the gaps that page one's rule holds to be beyond the tolerance, each with its incident and its trend."""

from collections.abc import Iterator
from dataclasses import replace

from equita.pipeline.core.findings.provenance import find_left_out
from equita.pipeline.core.findings.trend import with_trend
from equita.pipeline.core.monitor.alert_spans import GAP_KINDS
from equita.schemas.alerts import Kind
from equita.schemas.findings.common import GroupRate
from equita.schemas.findings.monitoring import AlertsSection, Problem
from equita.schemas.findings.ranked import Finding, Rank
from equita.schemas.hiding import UNNAMED
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import MODEL_VERSION, Spec
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.follow_up import INCIDENT_GAPS
from equita.schemas.views.monitoring import ALERTS, Alert
from equita.schemas.vocabulary import METRICS, Verdict


def gaps_beyond(data: SafeFigures, alerts: AlertsSection) -> Iterator[Finding]:
    of_parities = (own.finding for own in data.gaps.verdicts if own.finding and own.verdict == Verdict.BEYOND)
    for finding in (*data.gaps.others, *of_parities, *_unequal_withdrawals(data)):
        if finding.measure:
            alert = finding.alert and ALERTS.row(data.whole_log, id=finding.alert.id)  # its figures may be hidden
            finding = with_trend(data, replace(finding, alert=alert, gone=_gone(data, finding)))
        yield replace(finding, incident=_incident_of(finding, alerts, data))


def _gone(data: SafeFigures, finding: Finding) -> str | None:
    """A finding rests on older months too, so one of its groups may have no case in the period. No hidden one is."""
    pools = [pool for pool in data.all_pools if pool.attribute == finding.attribute]
    present = {name for pool in pools for name in (pool.name, *pool.members)}
    present |= GROUP_COUNTS.by_group(data.decisions.tables, attribute=finding.attribute).keys()
    pair = (finding.group, finding.reference) if finding.attribute in data.spec.attributes else ()
    return next((group for group in pair if group not in present), None)


def is_of_version(finding: Finding, spec: Spec) -> bool:
    """Such a gap is that of all the cases, in the months of one model version: it is no problem apart."""
    return finding.level is not None and spec.dimensions.get(finding.level.dimension) == MODEL_VERSION


def _unequal_withdrawals(data: SafeFigures) -> Iterator[Finding]:
    """Over the whole log. The group is the one whose cases stay undecided more often."""
    for row, reference in find_left_out(data).unequal:
        if not any(of == row.attribute and row.group_name in (group, UNNAMED) for of, group in data.gaps.withdrawals):
            continue
        finding = Finding(
            kind="withdrawal",
            rank=Rank.OTHER,
            period=Period(),
            days=data.days,
            attribute=row.attribute,
            topic="withdrawal",
            group=row.group_name,
            reference=row.reference,
            tolerance=data.spec.tolerance_of(row.attribute),
        )
        if reference and row.gap is not None and row.ci_low is not None and row.ci_high is not None:
            # The totals are withheld, so they are estimated from the rounded shares.
            sides = ((own.group_name, own.cases, own.share or 0) for own in (row, reference))
            rates = (GroupRate(name, cases, round(cases / (share or 1)), share) for name, cases, share in sides)
            more, fewer = sorted(rates, key=lambda rate: -rate.value)
            gap, (low, high) = abs(row.gap), sorted((abs(row.ci_low), abs(row.ci_high)))
            finding = replace(finding, group=more.group, reference=fewer.group, rates=(more, fewer), gap=gap)
            finding = replace(
                finding, groups=(more, fewer), interval=(low, high), cases=float(f"{gap * more.total:.2g}")
            )
        yield replace(finding, key=finding.identity.key)


def _incident_of(finding: Finding, alerts: AlertsSection, data: SafeFigures) -> Problem | None:
    """The open incident with an alert on the finding's group, or on its pair, that had begun by the period's end.

    Failing that, the one in which a run has recorded this very gap or, for a model version, the gap in all of them.
    """

    def concerns(alert: Alert) -> bool:
        if finding.measure and finding.measure.is_watched:  # a level alert is on the metric, whichever pair decided it
            same = (alert.metric, alert.compare or finding.compare) == (finding.metric, finding.compare)
            same &= alert.kind == Kind.LEVEL or alert.group_name in (finding.group, finding.reference)
        else:
            on_pair = (alert.reference, alert.group_name) == (finding.group, finding.reference)
            same = alert.metric in (*METRICS, None) and (alert.group_name == finding.group or on_pair)
        began, end = alert.started_in or alert.raised_in, finding.period.end
        is_later = end and began and began > end
        return same and alert.kind in GAP_KINDS and alert.attribute == finding.attribute and not is_later

    alert = finding.alert or next(filter(concerns, alerts.open if finding.measure else ()), None)
    keys = {finding.key}
    if is_of_version(finding, data.spec):
        keys.add(finding.identity._replace(dimension=None, level=None).key)
    numbers = [alert.incident] if alert else [g.incident for g in INCIDENT_GAPS.rows(data.whole_log) if g.key in keys]
    return next((entry for entry in alerts.incidents if entry.incident.id in numbers), None)
