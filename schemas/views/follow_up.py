"""What people decided about each incident, and what came of it. The codes are those of `schemas.follow_up`."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from equita.schemas.views.view import View


@dataclass(frozen=True)
class IncidentAction:
    """The decisions on the incidents, in the order recorded. None is ever deleted: a mistaken one is withdrawn."""

    id: Annotated[int, "The number that `equita incidents withdraw --decision` takes"]
    incident: Annotated[int, "The incident's id"]
    action: Annotated[str, "accept, remedy or withdraw"]
    decided_on: Annotated[date, "The day of the decision"]
    decided_by: Annotated[str | None, "Who took it"]
    note: Annotated[str, "What was decided, or why"]
    until: Annotated[date | None, "For accept: the last day that it covers"]
    applied_on: Annotated[date | None, "For remedy: the day on which it took effect; NULL until it has"]
    applied_note: Annotated[str | None, "What was written when that day was added"]
    recorded_on: Annotated[date, "The day on which the decision was recorded"]
    withdraws: Annotated[int | None, "For withdraw: the id of the decision that it takes back"]
    withdrawn: Annotated[bool, "Whether a later row takes this one back"]
    ended_by: Annotated[str | None, "For accept: expired, widened, new_finding, new_loop or new_drift"]


@dataclass(frozen=True)
class IncidentGapRow:
    incident: Annotated[int, "The incident's id"]
    attribute: Annotated[str, "The attribute's column, or columns joined by + for an intersection"]
    group_name: Annotated[str | None, "The group"]
    reference: Annotated[str | None, "The one that it is compared with"]
    metric: Annotated[str | None, "The metric, or calibration; NULL for the share of undecided cases"]
    compare: Annotated[str | None, "within_segments or like_cases; or all, for an amount"]
    dimension: Annotated[str | None, "For a gap in one level: the column or other attribute"]
    level: Annotated[str | None, "And its value; for calibration, the lower edge of the score band"]


@dataclass(frozen=True)
class IncidentGap(IncidentGapRow):
    """Every gap that a run has told as a finding, or as part of one, with its incident. No group is hidden."""

    key: Annotated[str, "The same for the same gap in every run"]
    topic: Annotated[str, "As in the view findings"]
    leads: Annotated[bool, "Whether it is the one that follow_up judges: the gravest, until a remedy is recorded"]
    raised_in: Annotated[date | None, "The last month that it rested on when it was first a finding"]
    last_day: Annotated[date | None, "The last day that it rested on when it was last a finding"]
    gap: Annotated[float | None, "Its size then"]
    is_named: Annotated[bool, "Whether the report could name its groups and level"]


@dataclass(frozen=True)
class FollowUp(IncidentGapRow):
    """What became of an incident's gap since its remedy, or since it closed by itself; and any other gap that has
    widened beyond the tolerance since the remedy."""

    side_effect: Annotated[bool, "True for such another gap"]
    result: Annotated[str, "too_early, unchanged, narrowed, resolved, widened or reversed"]
    applied_on: Annotated[date | None, "The day on which the latest remedy took effect; NULL with none"]
    gap_before: Annotated[float | None, "The group's value minus the reference's, in the steady months before"]
    gap_after: Annotated[float | None, "The same from first_day to last_day; NULL until a month is complete"]
    ci_low: Annotated[float | None, "Lower end of gap_after's 95% interval, with the swings from month to month"]
    ci_high: Annotated[float | None, "Upper end of that interval"]
    looks_within: Annotated[bool | None, "Whether gap_after itself is within the limits; resolved takes more"]
    first_day: Annotated[date | None, "Of the whole months since the remedy, or since the gap last moved"]
    last_day: Annotated[date | None, "Their last day"]
    cases: Annotated[int | None, "The smallest denominator behind the two gaps; or its people, if fewer"]
    level_ended: Annotated[bool, "The level decides no more, so gap_after is over all cases"]
    next_look: Annotated[date | None, "Unless resolved: the last day of the decisions that the next look needs"]


INCIDENT_ACTIONS = View("incident_actions", IncidentAction)
INCIDENT_GAPS = View("incident_gaps", IncidentGap)
FOLLOW_UP = View("follow_up", FollowUp)

VIEWS = (INCIDENT_ACTIONS, INCIDENT_GAPS, FOLLOW_UP)
