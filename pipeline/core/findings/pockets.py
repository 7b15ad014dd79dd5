"""Find the gaps that the average hides: beyond the tolerance in one segment, model version or other level."""

from equita.pipeline.core.findings.verdicts import figures_of_metric, find_verdict
from equita.schemas.findings.beside_average import Pocket
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.causes import GAP_BREAKDOWN, BreakdownGap
from equita.schemas.views.measures import GAPS
from equita.schemas.vocabulary import CRITERIA, Verdict


def find_pockets(data: SafeFigures) -> tuple[Pocket, ...]:
    """Those in the chosen criterion's metrics first, then the widest."""
    pockets = []
    for metric in data.spec.shown_metrics:
        figures = figures_of_metric(data, metric)
        beyond = GAP_BREAKDOWN.rows(figures.tables, metric=metric, verdict=Verdict.BEYOND)
        plain = {(gap.attribute, gap.dimension, gap.level) for gap in beyond}
        for gap in beyond:
            parts = set(data.spec.groupings[gap.attribute]) - {gap.attribute}
            is_echo = any((part, gap.dimension, gap.level) in plain for part in parts)
            if not is_echo and not _average_is_beyond(data, gap):
                pockets.append(Pocket(figures.period, gap))
    chosen = CRITERIA[data.spec.criterion].metrics
    return tuple(sorted(pockets, key=lambda pocket: (pocket.gap.metric not in chosen, -abs(pocket.gap.gap or 0))))


def _average_is_beyond(data: SafeFigures, gap: BreakdownGap) -> bool:
    key = {name: getattr(gap, name) for name in ("attribute", "group_name", "reference", "metric")}
    if average := GAPS.row(figures_of_metric(data, gap.metric).tables, **key):
        # A gap of the opposite sign is hidden by the average too.
        return average.verdict == Verdict.BEYOND and (average.gap or 0) * (gap.gap or 0) >= 0
    criterion = "demographic_parity" if gap.metric == "selection_rate" else data.spec.criterion  # of a hidden group
    return find_verdict(data, gap.attribute, criterion).verdict == Verdict.BEYOND
