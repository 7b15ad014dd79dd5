"""Page one. It also draws on the sections on the outcome, on time and on the loads."""

from dataclasses import dataclass

from equita.reports.findings import Finding, chosen_findings, conflict_of, find, sacrificed_criteria
from equita.reports.rows import rows
from equita.schemas.dossier import Dossier, PeriodFigures
from equita.schemas.vocabulary import Conflict


@dataclass(frozen=True)
class Totals:
    n: int
    selected: int
    tp: int
    fp: int
    fn: int
    tn: int
    pending: int
    unobserved: int

    @property
    def labelled(self) -> int:
        return self.tp + self.fp + self.fn + self.tn


@dataclass(frozen=True)
class Summary:
    findings: tuple[Finding, ...]  # the chosen criterion, the worst attribute first
    sacrificed: tuple[Finding, ...]  # on that attribute
    conflict: Conflict
    decisions: Totals
    outcomes: Totals

    @property
    def lead(self) -> Finding:
        return self.findings[0]


def build(dossier: Dossier) -> Summary:
    findings = chosen_findings(dossier)
    attribute = findings[0].attribute
    return Summary(
        findings,
        tuple(find(dossier, attribute, criterion) for criterion in sacrificed_criteria(dossier, attribute)),
        conflict_of(dossier, attribute),
        _totals(dossier, dossier.decisions),
        _totals(dossier, dossier.outcomes),
    )


def _totals(dossier: Dossier, figures: PeriodFigures) -> Totals:
    """Every attribute parts the same cases, unless its groups are withheld."""
    parted = [rows(figures.tables["group_counts"], attribute=attribute) for attribute in dossier.settings.attributes]
    fullest = max(parted, key=lambda groups: sum(group["n"] for group in groups))
    return Totals(*(sum(group[column] for group in fullest) for column in Totals.__match_args__))
