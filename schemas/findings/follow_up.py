"""The types of what a report tells of earlier decisions: what was decided, what was done and what came of it."""

from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.views.causes import Incident
from equita.schemas.views.follow_up import FollowUp, IncidentAction


class Followed(NamedTuple):
    incident: Incident
    acceptance: IncidentAction | None  # the last one that was not withdrawn; it may have ended
    remedy: IncidentAction | None  # likewise
    withdrawn: tuple[
        tuple[IncidentAction, IncidentAction], ...
    ]  # since the last final report, each with its withdrawal
    result: FollowUp | None
    side_effects: tuple[FollowUp, ...]
    overdue: bool
    is_told: bool  # the last final report has already told it as resolved


@dataclass(frozen=True)
class FollowUpSection:
    entries: tuple[Followed, ...]  # what most needs the board comes first
    actions: tuple[IncidentAction, ...]  # every decision ever recorded, the latest first

    @property
    def news(self) -> tuple[Followed, ...]:
        """Those for page one."""
        return tuple(entry for entry in self.entries if not entry.is_told)

    def of(self, incidents: tuple[int, ...]) -> Followed | None:
        """That of a finding, given its incidents."""
        return next((entry for entry in self.entries if entry.incident.id in incidents[:1]), None)
