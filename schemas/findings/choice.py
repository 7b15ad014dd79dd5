"""The types of the chapter on the choice of criterion: every verdict, and the impossibility results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.common import CriterionResult
from equita.schemas.views.measures import BaseRateConflict
from equita.schemas.vocabulary import Conflict, Role


class CriterionFindings(NamedTuple):
    criterion: str
    role: Role
    findings: tuple[CriterionResult, ...]  # one per attribute


class ConflictCases(NamedTuple):
    """A conflict's false positives as whole numbers, so that the printed ones add up."""

    conflict: BaseRateConflict
    observed: int | None  # None when either group has no negatives
    forced: int | None
    unexplained: int | None


@dataclass(frozen=True)
class WorkedExample:
    """Chouldechova's identity on one group and its reference."""

    cases: ConflictCases
    base_rate: float
    reference: Mapping[str, float]  # its rates, by metric
    forced_ppv: float | None  # under equalized odds: the group's predictive value at the reference's error rates


class MeanScores(NamedTuple):
    group: str
    base_rate: float | None
    positive: float
    negative: float


@dataclass(frozen=True)
class ChoiceSection:
    false_positives: int | None  # None when the log cannot show them
    false_negatives: int | None
    verdicts: tuple[CriterionFindings, ...]
    unassessed: Mapping[str | None, list[str]]  # by reason, the criteria that no attribute can be judged on
    conflicts: Mapping[Conflict, list[str]]  # the attributes that show each; empty if none is measurable
    forced: tuple[ConflictCases, ...]  # the groups whose conflict is shown, page one's first
    worked: WorkedExample | None
    calibration: CriterionResult  # this and what follows are on page one's attribute
    class_balance: CriterionResult
    mean_scores: tuple[MeanScores, ...]
    # Pleiss's generalised false-positive and false-negative rates: the lowest and the highest, each with its group.
    generalised_errors: tuple[tuple[tuple[float, str], ...], ...]
