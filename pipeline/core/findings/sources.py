"""Find the signs of historical and representation bias: unequal base rates, and groups scarce in the log."""

from equita.pipeline.core.findings.lottery import estimated_range
from equita.schemas.findings.outcome import SourcesSection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.views.measures import CONFLICTS, REPRESENTATION
from equita.schemas.vocabulary import UNDECLARED, Conflict


def find_sources(data: SafeFigures, lead_attribute: str) -> SourcesSection:
    plain, tables = data.spec.attributes, data.decisions.tables
    conflicts = CONFLICTS.rows(data.outcomes.tables)
    compared = [row for row in conflicts if row.attribute in plain and row.conflict != Conflict.NOT_MEASURABLE]
    differing = [row for row in compared if row.conflict != Conflict.BASE_RATES_ALIKE]
    differing.sort(key=lambda row: (row.attribute != lead_attribute, -abs(row.base_rate_gap or 0)))
    shares = [row for row in REPRESENTATION.rows(tables) if row.population_share is not None]
    scarce = [row for row in shares if row.ci_high is not None and row.ci_high < (row.population_share or 0)]
    residual = {UNDECLARED, *(pool.name for pool in data.pools)}
    declared = [row for row in GROUP_COUNTS.rows(tables) if row.attribute in plain and row.group_name not in residual]
    estimated = filter(None, (estimated_range(data, name, "base_rate") for name in plain))
    return SourcesSection(
        base_rate_gaps=tuple(differing),
        base_rates_compared=bool(compared),
        lottery_base_rates=max(estimated, key=lambda ends: (ends[1].value or 0) - (ends[0].value or 0), default=None),
        representation=tuple(shares),
        under_represented=min(scarce, key=lambda row: row.ratio or 0, default=None),
        smallest=min(declared, key=lambda row: row.n, default=None),
    )
