"""The types of the chosen criterion's summary in the period alone, which the annex opens with."""

from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.common import CriterionResult
from equita.schemas.spec import YesNo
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
    selection: CriterionResult | None  # the selection rates, when the chosen criterion cannot be assessed
    sacrificed: tuple[str, ...]  # the criteria given up, on the lead's attribute
    conflict: Conflict  # likewise
    same_decision: YesNo | None  # everyone got this one
    decisions: Totals
    outcomes: Totals

    @property
    def lead(self) -> CriterionResult:
        return self.verdicts[0]
