"""List what qualifies page one without being a finding: missing data, what a verdict leaves open, and other alerts."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

from equita.pipeline.core.findings.provenance import find_data_warnings, find_loads, find_matches
from equita.pipeline.core.findings.summary import same_decision
from equita.pipeline.core.findings.verdicts import chosen_verdicts
from equita.pipeline.core.measure.tolerance import ratio_limits
from equita.schemas.alerts import Kind
from equita.schemas.findings.conclusion import Caution, PageVerdict
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.findings.ranked import Finding
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.decision_parts import STAGE_GAPS
from equita.schemas.views.measures import DETECTION_CHECKS
from equita.schemas.views.view import GroupRow
from equita.schemas.vocabulary import FOUR_FIFTHS, Reason, Verdict

_ON_DATA = (Kind.DATA_QUALITY, Kind.NO_DATA)
_NOTABLE_UNDER_WAY = 0.1  # of the cases that passed the first stage


def find_cautions(
    data: SafeFigures, findings: tuple[Finding, ...], verdicts: tuple[PageVerdict, ...], alerts: AlertsSection
) -> tuple[Caution, ...]:
    """The gravest first. Where page one's rule already allows for one, it overturns nothing by itself."""
    return (*_on_data(data, alerts), *_on_verdicts(data, findings, verdicts, alerts), *_on_monitoring(findings, alerts))


def _on_data(data: SafeFigures, alerts: AlertsSection) -> Iterator[Caution]:
    loads, on_data = find_loads(data), partial(Caution, on_data=True)
    files = {"refused": loads.refused, "held_back": loads.held_back, "unloaded": loads.unloaded}
    yield from (on_data(kind, overturns=kind != "unloaded", count=len(names)) for kind, names in files.items() if names)
    if loads.notable_quarantine:  # the rule can bound what they would do to a rate, but not to an amount
        overturns = not data.spec.has_decision
        yield on_data("quarantine", overturns=overturns, count=loads.set_aside, group=loads.hardest_hit)
    if any(warnings.withholds for warnings in find_data_warnings(data)):
        yield on_data("data_warnings")
    if any(matches.too_few for matches in find_matches(data)):
        yield on_data("few_matched")
    quality = alerts.of_kind[Kind.DATA_QUALITY]
    vanished = [GroupRow(attribute, group) for attribute, groups in data.vanished.items() for group in groups]
    vanished += [GroupRow(a.attribute, a.group_name) for a in quality if a.attribute and a.group_name]
    if vanished:
        yield on_data("vanished", count=len(set(vanished)), group=vanished[0])
    if any(not alert.group_name for alert in quality):
        yield on_data("data_quality")
    if alerts.of_kind[Kind.NO_DATA]:
        yield on_data("no_data")


def _on_verdicts(
    data: SafeFigures, findings: Sequence[Finding], verdicts: Sequence[PageVerdict], alerts: AlertsSection
) -> Iterator[Caution]:
    spec, within = data.spec, [own for own in verdicts if own.verdict == Verdict.WITHIN]
    if same_decision(data):
        yield Caution("same_decision")
    if uneven := [own.finding for own in verdicts if own.finding and _is_uneven(own.finding, spec)]:
        yield Caution("rate_ratio", overturns=False, attributes=_attributes(uneven), finding=uneven[0])
    alone: list[Any] = [*(own for own in data.gaps.verdicts if own.beyond_alone), *data.pockets]
    known = {own.incident.attribute for own in alerts.incidents if own.incident.kind not in _ON_DATA}  # so no chance
    concerned: dict[tuple[str, bool], Sequence[Any]] = {
        ("small_group", True): [own for own in verdicts if own.reason == Reason.SMALL_GROUP_APART],
        ("missing_outcomes", True): [own for own in chosen_verdicts(data) if own.judged.missing_could_overturn],
        ("unequal_recording", True): DETECTION_CHECKS.rows(
            data.outcomes.tables, criterion=spec.criterion, survives=False
        ),
        ("groups_left_out", False): [own for own in within if own.groups_unassessed],
        ("beyond_alone", False): [] if findings else [own for own in alone if own.attribute not in known],
    }
    for own in data.gaps.verdicts if verdicts[0] in within else ():
        kind = own.parity.metrics[0].finding_kind if own.parity.metrics and own.parity.chosen else None
        if kind and own.attribute in spec.attributes and own.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_ASSESSABLE):
            concerned[f"{kind}_open", False] = [*concerned.get((f"{kind}_open", False), ()), own]
    for (kind, overturns), rows in concerned.items():
        if rows:
            yield Caution(kind, overturns=overturns, attributes=_attributes(rows))
    if spec.stages and _many_under_way(data):
        yield Caution("under_way")


def _attributes(rows: Sequence[Any]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(row.attribute for row in rows if row.attribute))


def _is_uneven(finding: Finding, spec: Spec) -> bool:
    """Whether two rates measurably differ, and those of the rarer answer by over the four-fifths mark."""
    if not (finding.rates and finding.interval and finding.measure and ratio_limits(finding.measure, None)):
        return False
    low, high = sorted(rate.value for rate in finding.rates)
    is_uneven = low < FOUR_FIFTHS * high or 1 - high < FOUR_FIFTHS * (1 - low)
    return spec.min_ratio is None and finding.verdict == Verdict.WITHIN and prod(finding.interval) > 0 and is_uneven


def _many_under_way(data: SafeFigures) -> bool:
    """Early refusals are counted while those who passed still wait, so the shares of yes and their gaps run low."""
    tables = data.decisions.tables
    for attribute in data.spec.attributes:
        first = STAGE_GAPS.rows(tables, attribute=attribute, position=1)
        decided = sum(row.n for row in GROUP_COUNTS.rows(tables, attribute=attribute))
        if sum(row.reached for row in first) - decided > _NOTABLE_UNDER_WAY * sum(row.passed for row in first):
            return True
    return False


def _on_monitoring(findings: tuple[Finding, ...], alerts: AlertsSection) -> Iterator[Caution]:
    told = {number for finding in findings for number in finding.incidents}
    still_open = alerts.unsettled((*alerts.open, *alerts.later))
    untold = [alert for alert in still_open if alert.incident not in told and alert.kind not in _ON_DATA]
    earlier = [own.incident for own in alerts.incidents if not (own.main or own.is_settled or own.incident.id in told)]
    if untold or earlier:
        # With no finding, the page would otherwise read as if no gap had ever been found.
        beyond = not findings and (bool(earlier) or any(alert.kind == Kind.LEVEL for alert in untold))
        yield Caution("open_level" if beyond else "open_alerts", attributes=_attributes([*untold, *earlier]))
    if any(alert.kind in _ON_DATA for alert in alerts.later):
        yield Caution("later_data", overturns=False)
    if overdue := sum(entry.overdue for entry in alerts.pending):
        yield Caution("overdue", count=overdue)
    # That a refusal hides its outcome is true of every lender, and alone it is no news for page one.
    has_sign = alerts.risk and (alerts.risk.question or alerts.risk.basis == "jump")
    if has_sign and alerts.records_shaped == "loop_possible" and not alerts.of_kind[Kind.FEEDBACK_LOOP]:
        yield Caution("loop_possible", overturns=False)
    if not alerts.drift_check.tested and not any(finding.alert for finding in findings):
        yield Caution("drift_unchecked", overturns=False)
