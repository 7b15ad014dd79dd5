"""Gather the gaps that page one's rule holds to be beyond the tolerance, each with its incident and its trend."""

from collections.abc import Iterator
from dataclasses import replace

from equita.pipeline.core.findings.left_out import find_left_out
from equita.pipeline.core.monitor.alert_spans import GAP_KINDS
from equita.schemas.alerts import Kind
from equita.schemas.findings.common import CurvesByName, GroupRate, Point
from equita.schemas.findings.monitoring import AlertsSection, OpenIncident
from equita.schemas.findings.ranked import Finding, Rank
from equita.schemas.hiding import UNNAMED
from equita.schemas.periods import Period
from equita.schemas.safe_figures import TREND_RATES, SafeFigures
from equita.schemas.spec import MODEL_VERSION, Spec
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.follow_up import INCIDENT_GAPS
from equita.schemas.views.monitoring import ALERTS, Alert
from equita.schemas.vocabulary import METRICS, Verdict

_MAX_LINES = 3
_MIN_WINDOWS = 3


def gaps_beyond(data: SafeFigures, alerts: AlertsSection) -> Iterator[Finding]:
    of_parities = (verdict.finding for verdict in data.gaps.verdicts if verdict.verdict == Verdict.BEYOND)
    for finding in (*data.gaps.others, *filter(None, of_parities)):
        # The alert as it is shown, since its own figures may be hidden.
        alert = finding.alert and ALERTS.row(data.whole_log, id=finding.alert.id)
        finding = with_trend(data, replace(finding, alert=alert, gone=_gone(data, finding)))
        yield replace(finding, incident=_incident_of(finding, alerts, data))
    for finding in _unequal_withdrawals(data):
        finding = replace(finding, key=finding.identity.key)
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


def with_trend(data: SafeFigures, finding: Finding) -> Finding:
    if not finding.rates or finding.level or finding.overrides or finding.compare == "like_cases":
        return finding
    groups = [str(finding.group), str(finding.reference), *(rate.group for rate in finding.groups)]
    return replace(finding, trend=rate_trend(data, finding.attribute, finding.metric, groups))


def rate_trend(data: SafeFigures, attribute: str, metric: str | None, groups: list[str]) -> CurvesByName:
    """The groups' rates up to the end of the report's period; empty unless the first two have a few windows."""
    end, starts = data.decisions.period.end, data.trend_windows["window_start"].sort().to_list()
    starts = [start for start in starts if not end or start <= end]
    rows = TREND_RATES.rows(data.trend, attribute=attribute, metric=metric)
    known = {(row.group_name, row.window_start): row.value for row in rows}
    curves = {
        group: tuple(Point(position, known.get((group, start))) for position, start in enumerate(starts))
        for group in list(dict.fromkeys(groups))[:_MAX_LINES]
    }
    long = {g: points for g, points in curves.items() if sum(point.y is not None for point in points) >= _MIN_WINDOWS}
    return long if long.keys() >= set(groups[:2]) else {}


def _unequal_withdrawals(data: SafeFigures) -> Iterator[Finding]:
    """Over the whole log. The group is the one whose cases stay undecided more often."""
    for row, reference in find_left_out(data).unequal:
        if not any(
            attribute == row.attribute and row.group_name in (group, UNNAMED)
            for attribute, group in data.gaps.withdrawals
        ):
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


def _incident_of(finding: Finding, alerts: AlertsSection, data: SafeFigures) -> OpenIncident | None:
    """The open incident with an alert on the finding's group, or on its pair, that had begun by the period's end.

    Failing that, the one in which a run has recorded this very gap or, for a model version, the gap in all of them.
    """

    def concerns(alert: Alert) -> bool:
        if finding.measure and finding.measure.kind:  # a level alert is on the metric, whichever pair decided it
            same = (alert.metric, alert.compare or finding.compare) == (finding.metric, finding.compare)
            same &= alert.kind == Kind.LEVEL or alert.group_name in (finding.group, finding.reference)
        else:
            on_pair = (alert.reference, alert.group_name) == (finding.group, finding.reference)
            same = alert.metric in (*METRICS, None) and (alert.group_name == finding.group or on_pair)
        began, end = alert.started_in or alert.raised_in, finding.period.end
        return (
            alert.kind in GAP_KINDS
            and alert.attribute == finding.attribute
            and same
            and not (end and began and began > end)
        )

    alert = finding.alert or next(filter(concerns, alerts.open if finding.measure else ()), None)
    keys = {finding.key}
    if is_of_version(finding, data.spec):
        keys.add(finding.identity._replace(dimension=None, level=None).key)
    numbers = [alert.incident] if alert else [g.incident for g in INCIDENT_GAPS.rows(data.whole_log) if g.key in keys]
    return next((entry for entry in alerts.incidents if entry.incident.id in numbers), None)
