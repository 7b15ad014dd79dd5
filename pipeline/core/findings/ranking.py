"""Which groups the report's tables and charts show, and in what order."""

from equita.pipeline.core.findings.verdicts import period_verdict
from equita.schemas.findings.common import MAX_ROWS
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import GROUP_COUNTS, GROUPS
from equita.schemas.views.measures import GAPS
from equita.schemas.vocabulary import UNDECLARED, Verdict


def reference_of(data: SafeFigures, attribute: str) -> str | None:
    found = GROUPS.row(data.decisions.tables, attribute=attribute, is_reference=True)
    return found.group_name if found else None


def ranked_groups(data: SafeFigures, attribute: str) -> list[str]:
    """Every group: the reference, the deciding pair, those beyond the tolerance, then the largest."""
    judged = period_verdict(data, attribute, data.spec.criterion)
    judged = judged if judged.group_high else period_verdict(data, attribute, "demographic_parity")
    reference, deciding = reference_of(data, attribute), (judged.group_high, judged.group_low)
    beyond = {
        gap.group_name
        for metric in data.spec.shown_metrics
        for gap in GAPS.rows(data.of_metric(metric).tables, attribute=attribute, metric=metric)
        if gap.verdict == Verdict.BEYOND
    }
    sizes = _sizes(data, attribute)
    return sorted(sizes, key=lambda g: (g != reference, g not in deciding, g not in beyond, -sizes[g], g))


def table_groups(data: SafeFigures, attribute: str, most: int = MAX_ROWS) -> list[str]:
    """The first `ranked_groups`, in reading order: the reference, bands rising or the largest first, pools last."""
    stated, sizes = data.spec.attributes.get(attribute), _sizes(data, attribute)
    bands = {name: position for position, name in enumerate(stated.band_names if stated else ())}
    residual = {UNDECLARED, *(pool.name for pool in data.pools if pool.attribute == attribute)}
    reference = reference_of(data, attribute)
    return sorted(
        ranked_groups(data, attribute)[:most],
        key=lambda g: (g != reference, g in residual, bands.get(g, 0), -sizes[g], g),
    )


def _sizes(data: SafeFigures, attribute: str) -> dict[str, int]:
    periods = (data.outcomes, data.decisions)
    return {row.group_name: row.n for each in periods for row in GROUP_COUNTS.rows(each.tables, attribute=attribute)}
