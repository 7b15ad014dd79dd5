"""Collect the share of cases that match the registry, by decision, and find a period in which too few do."""

from equita.pipeline.core.findings.verdicts import figures_of_criterion
from equita.schemas.findings.beside_average import PeriodMatches
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import REGISTRY_MATCHES


def find_matches(data: SafeFigures) -> tuple[PeriodMatches, ...]:
    """For the period of the decisions and, if it is another, that of the verdict. One with too few comes first."""
    found = {}
    for figures in (data.decisions, figures_of_criterion(data, data.spec.criterion)):
        if REGISTRY_MATCHES.name in figures.tables:
            rows = tuple(sorted(REGISTRY_MATCHES.rows(figures.tables), key=lambda row: row.decision != "yes"))
            found[figures.period] = PeriodMatches(figures.period, rows, any(row.too_few for row in rows))
    return tuple(sorted(found.values(), key=lambda matches: not matches.too_few))
