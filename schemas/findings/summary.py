"""The types of the chosen criterion's summary, which the annex opens with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from equita.schemas.findings.common import CriterionResult
from equita.schemas.spec import YesNo
from equita.schemas.views.measures import DetectionCheck
from equita.schemas.vocabulary import Conflict

Doubt = Literal["groups_left_out", "missing_outcomes", "unequal_recording"]
Reservation = Literal["pocket", "withdrawal", "few_matched", "data_warnings"]
MainRequest = Literal[
    "correct_gap",
    "correct_gaps",
    "take_note",
    "resolve_reservations",
    "collect_data",
    "mend_matching",
    "explain_group",
    "wait",
    "repeat",
]
FurtherRequest = Literal[
    "small_group", "vanished", Reservation, "loop", "training", "alerts", "overdue", "excluded_data"
]


class Totals(NamedTuple):
    n: int
    selected: int
    fp: int
    fn: int
    labelled: int
    pending: int
    unobserved: int


@dataclass(frozen=True)
class SummarySection:
    verdicts: tuple[CriterionResult, ...]  # the chosen criterion on each attribute, the worst first
    lead: CriterionResult  # the first of them
    lead_is_older: bool  # it is on an earlier period, since the report's own still awaits outcomes
    selection: CriterionResult | None  # the selection rates, when the chosen criterion cannot be assessed
    sacrificed: tuple[CriterionResult, ...]  # on the lead's attribute
    conflict: Conflict  # likewise
    detection_check: DetectionCheck | None  # likewise
    # These three qualify a headline that is within the tolerance.
    same_decision: YesNo | None  # everyone got this one
    doubts: Mapping[Doubt, list[str]]  # with the other attributes that each concerns
    intersections_open: bool
    reservations: tuple[Reservation, ...]  # findings beside the verdict, with which a within is not shown as green
    reserved: frozenset[str]  # the attributes that they concern
    pending: int  # cases that the verdict leaves out until their outcome is known
    vanished: Mapping[str, tuple[str, ...]]
    decisions: Totals
    outcomes: Totals
    main_request: MainRequest  # to the board
    further_requests: tuple[FurtherRequest, ...]
