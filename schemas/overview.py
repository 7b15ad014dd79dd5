"""What the overview states of one system."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from equita.schemas.findings import Findings
from equita.schemas.report_data import ReportData
from equita.schemas.settings import Settings
from equita.schemas.views.causes import Incident
from equita.schemas.views.follow_up import IncidentAction

# Each is a key of [overview] in words.toml.
Missing = Literal["never_run", "settings_changed", "unreadable", "no_decisions"]
Stale = Literal["not_run_lately", "future", "last_run_failed", "no_recent_decisions"]


class ListedIncident(NamedTuple):
    incident: Incident
    remedy: IncidentAction | None  # the last one that was not withdrawn
    result: str | None  # as in the view follow_up
    overdue: bool


@dataclass(frozen=True)
class SystemOverview:
    settings: Settings
    report: tuple[ReportData, Findings] | None = None
    missing: Missing | None = None  # why there is no report
    stale: tuple[Stale, ...] = ()  # why its figures may not be today's
    incidents: tuple[ListedIncident, ...] = ()  # all that are not closed, whatever their period
    link: str | None = None  # to its report's HTML, relative to the overview
