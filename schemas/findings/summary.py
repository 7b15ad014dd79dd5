"""The types of the chosen criterion's summary in the period alone, which the annex opens with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.common import CriterionResult
from equita.schemas.spec import YesNo
from equita.schemas.views.measures import DetectionCheck
from equita.schemas.vocabulary import Conflict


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
    sacrificed: tuple[str, ...]  # the criteria given up, on the lead's attribute
    conflict: Conflict  # likewise
    detection_check: DetectionCheck | None  # likewise
    same_decision: YesNo | None  # everyone got this one
    pending: int  # cases that the verdict leaves out until their outcome is known
    vanished: Mapping[str, tuple[str, ...]]
    decisions: Totals
    outcomes: Totals
