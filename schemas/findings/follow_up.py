"""The types of what a report tells of earlier decisions: what was decided, what was done and what came of it."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from equita.schemas.alerts import Kind
from equita.schemas.periods import Period
from equita.schemas.views.causes import Incident
from equita.schemas.views.follow_up import FollowUp, IncidentAction


class Followed(NamedTuple):
    incident: Incident
    acceptance: IncidentAction | None  # the last one that was not withdrawn; it may have ended
    remedy: IncidentAction | None  # likewise
    withdrawn: tuple[tuple[IncidentAction, IncidentAction], ...]  # since the last report, each with its withdrawal
    result: FollowUp | None
    side_effects: tuple[FollowUp, ...]
    overdue: bool
    is_lapsing: bool  # its acceptance ends before the board can be expected to meet again
    is_told: bool  # it asks for nothing, and is as the last final report told it

    def shares_remedy_with(self, other: "Followed") -> bool:
        """Whether one decision was recorded for both incidents."""
        first, second = ((a.note, a.decided_on, a.applied_on) if a else None for a in (self.remedy, other.remedy))
        return first is not None and first == second


@dataclass(frozen=True)
class FollowUpSection:
    entries: tuple[Followed, ...]  # what most needs the board comes first
    actions: tuple[IncidentAction, ...]  # every decision ever recorded, the latest first

    @property
    def news(self) -> tuple[Followed, ...]:
        """Those for page one."""
        return tuple(entry for entry in self.entries if not entry.is_told)

    @property
    def open_gaps(self) -> tuple[Incident, ...]:
        """The incidents on a gap that is neither closed nor resolved."""
        incidents = (entry.incident for entry in self.entries if entry.incident.kind != Kind.DATA_QUALITY)
        return tuple(own for own in incidents if own.attribute and not (own.closed_on or own.resolved))

    def applied_in(self, attribute: str, period: Period) -> date | None:
        """The day on which a remedy for the attribute took effect, if the period has decisions before and after."""
        remedies = (entry.remedy for entry in self.entries if entry.incident.attribute == attribute)
        days = (remedy.applied_on for remedy in remedies if remedy and remedy.applied_on)
        return max((day for day in days if (period.start or date.min) < day <= (period.end or date.max)), default=None)

    def of(self, incidents: tuple[int, ...]) -> Followed | None:
        """That of a finding, given its incidents."""
        return next((entry for entry in self.entries if entry.incident.id in incidents[:1]), None)
