"""The types of the chapter on the choice of criterion: every verdict, and the impossibility results."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.views.measures import BaseRateConflict, CriterionVerdict
from equita.schemas.vocabulary import Conflict, Role


class CriterionFindings(NamedTuple):
    criterion: str
    role: Role
    rows: tuple[CriterionVerdict, ...]  # one per attribute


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
    verdicts: tuple[CriterionFindings, ...]
    unassessed: Mapping[str | None, list[str]]  # by reason, the criteria that no attribute can be judged on
    conflicts: Mapping[Conflict, list[str]]  # the attributes that show each; empty if none is measurable
    forced: tuple[ConflictCases, ...]  # the groups whose conflict is shown, page one's first
    worked: WorkedExample | None
    mean_scores: tuple[MeanScores, ...]  # on page one's attribute
