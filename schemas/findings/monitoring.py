"""The types of the chapter on time: the alerts, the monitor's coverage, and the series by window."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from equita.schemas.alerts import Kind
from equita.schemas.findings.common import CurvesByName
from equita.schemas.views.causes import AlertCause, Incident
from equita.schemas.views.counts import ModelVersion
from equita.schemas.views.loops import LoopRisk
from equita.schemas.views.monitoring import Alert, LoopEvidence

# Whether the decisions change what is recorded, and to what effect.
RecordsShaped = Literal["loop_possible", "outcome_prevented", "not_seen", "unknown"]


class CheckSummary(NamedTuple):
    tested: tuple[str, ...]  # attributes
    obstacles: Mapping[str | None, list[str]]  # the other attributes, by what stood in the way
    groups_untested: int  # of the attributes tested


class IncidentCause(NamedTuple):
    alert: Alert  # whose gap it explains
    dimensions: tuple[str, ...]  # those searched
    named: tuple[AlertCause, ...]  # the levels where the change is concentrated; a small one has no `level`
    mix: str | None  # the dimension over which the cases' mix, rather than their treatment, makes most of it
    version: AlertCause | None  # the model version that began with it


class Problem(NamedTuple):
    """An incident with its open alerts, or with some that were closed together."""

    incident: Incident
    main: Alert | None  # None if it rests on findings alone
    others: tuple[Alert, ...]
    cause: IncidentCause | None
    overdue: bool
    closed_by: str | None  # of closed alerts, if the incident was closed with them

    def on_other_gaps(self, attributes: Collection[str]) -> list[Alert]:
        """One of `others` for each further gap or change on these attributes: an intersection's echo theirs."""
        gaps: dict[object, Alert] = {}
        for alert in filter(None, (self.main, *self.others)):
            if alert is self.main or (not alert.unloaded_file and alert.attribute in (*attributes, None)):
                gaps.setdefault((alert.attribute, alert.group_name, alert.metric, alert.kind == "level"), alert)
        return list(gaps.values())[1:]

    @property
    def is_supported(self) -> bool:
        """Whether the data still bear it out, as they do not once its file is unloaded."""
        return not (self.main and self.main.unloaded_file)

    @property
    def is_settled(self) -> bool:
        """Whether it is accepted or resolved, and so asks nothing and colours no page."""
        return bool(self.incident.accepted_until) or self.incident.resolved


@dataclass(frozen=True)
class AlertsSection:
    open: tuple[Alert, ...]  # the gravest first, less those that rested on an unloaded file
    later: tuple[Alert, ...]  # the open ones on decisions after the period, which no other field holds
    incidents: tuple[Problem, ...]  # not closed: the gravest first, and last those that rested on an unloaded file
    settled: frozenset[int]  # the alerts of an accepted incident, and those from before its gap was resolved
    past: frozenset[int]  # those of the latter that no finding of the period rests on
    evidence: Mapping[int, Mapping[str, LoopEvidence]]  # by open loop alert, less those on hidden groups
    rivals: tuple[str, ...]  # of the open loop alerts
    closed: tuple[Problem, ...]  # the latest first
    loop_closed: bool
    risk: LoopRisk | None  # None if the log cannot be tested for loops
    records_shaped: RecordsShaped | None
    checks: Mapping[str, CheckSummary]

    @property
    def of_kind(self) -> dict[str, list[Alert]]:
        return {kind: [alert for alert in self.open if alert.kind == kind] for kind in Kind}

    @property
    def pending(self) -> list[Problem]:
        """The incidents that ask for something."""
        return [own for own in self.incidents if own.is_supported and not own.is_settled]

    def unsettled(self, alerts: Iterable[Alert]) -> list[Alert]:
        return [alert for alert in alerts if alert.id not in self.settled]

    def current(self, kind: str) -> list[Alert]:
        return [alert for alert in self.of_kind[kind] if alert.id not in self.past]

    @property
    def drift_check(self) -> CheckSummary:
        """That of the share of yes or, in a log of amounts alone, of the amounts."""
        return self.checks.get("selection_drift") or self.checks["watched_drift"]


class GapTrend(NamedTuple):
    attribute: str
    metric: str
    reference: str
    curves: CurvesByName  # by group; x is the window's position
    groups_left_out: int
    alerts: tuple[Alert, ...]  # the open ones on this gap or on the whole log


@dataclass(frozen=True)
class TrendSection:
    windows: Mapping[date, str]  # each one's state, as in `SafeFigures.trend_windows`
    versions: tuple[ModelVersion, ...]  # each one's first appearance
    gaps: tuple[GapTrend, ...]
    charts_left_out: int
    score_attribute: str
    scores: Mapping[str, CurvesByName]  # by group: the mean score and the outcome rate of the cases with an outcome
