"""List the period's gaps between like cases, each with its factors."""

from equita.schemas.findings.ranked import Explanation
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.measures import ADJUSTED_GAPS


def find_like_cases(data: SafeFigures) -> dict[str, list[Explanation]]:
    """By metric: plain attributes first, and the widest raw gap first."""
    tables, found = data.decisions.tables, {}
    for metric in data.spec.like_metrics:
        rows = (row for row in ADJUSTED_GAPS.rows(tables, metric=metric.name) if row.raw_gap is not None)
        ranked = sorted(
            rows, key=lambda row: (row.attribute not in data.spec.attributes, row.gap is None, -abs(row.raw_gap or 0))
        )
        found[metric.name] = [Explanation.of(row, tables) for row in ranked]
    return found
