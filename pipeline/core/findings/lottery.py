"""Work out the rates without the lottery's cases, and pick its estimates for the criteria that have no verdict."""

from itertools import product

from equita.schemas.findings.lottery import LotterySection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views.counts import GROUP_COUNTS, GroupCount
from equita.schemas.views.measures import LOTTERY_ESTIMATES, LotteryEstimate
from equita.schemas.vocabulary import CRITERIA, METRICS, Metric


def find_lottery(data: SafeFigures) -> LotterySection:
    spec = data.spec
    if not spec.lottery_among:
        return LotterySection()
    rates: dict[tuple[str, str], dict[str, tuple[float, float]]] = {}
    for metric in (metric for metric in METRICS.values() if metric.primary):
        if not spec.outcome or spec.outcome.observed_for == "all" or "no" not in metric.needs_outcomes_of:
            for row in GROUP_COUNTS.rows(data.of_metric(metric.name).tables):
                judged, own = _rate(metric, vars(row)), _rate(metric, _own_decisions(row, spec.lottery_among))
                if judged is not None and own is not None:
                    rates.setdefault((row.attribute, metric.name), {})[row.group_name] = judged, own
    extremes = {
        (attribute, criterion): estimated_range(data, attribute, _telling_metric(criterion, spec))
        for attribute, criterion in product(spec.groupings, spec.criteria)
    }
    return LotterySection(
        counted=any(figures.tables[GROUP_COUNTS.name]["explored"].sum() for figures in (data.decisions, data.outcomes)),
        rates=rates,
        estimates={key: ends for key, ends in extremes.items() if ends},
    )


def _own_decisions(row: GroupCount, lottery_among: str) -> dict[str, int]:
    """The counts less the lottery's yeses. If it draws among the refused, those are the system's noes."""
    refused = lottery_among == "refused"
    return {
        "n": row.n - (0 if refused else row.explored),
        "selected": row.selected - row.explored,
        "tp": row.tp - row.explored_positive,
        "fp": row.fp - row.explored_negative,
        "fn": row.fn + (row.explored_positive if refused else 0),
        "tn": row.tn + (row.explored_negative if refused else 0),
    }


def _rate(metric: Metric, cells: dict[str, int]) -> float | None:
    total = sum(cells[name] for name in metric.denominator)
    return sum(cells[name] for name in metric.numerator) / total if total else None


def _telling_metric(criterion: str, spec: Spec) -> str:
    """The error that harms the person if the criterion compares it, since that one needs no explaining."""
    metrics = CRITERIA[criterion].metrics
    return spec.harmful_error if spec.harmful_error in metrics else next(iter(metrics), "")


def estimated_range(data: SafeFigures, attribute: str, metric: str) -> tuple[LotteryEstimate, LotteryEstimate] | None:
    """The lowest and the highest of the groups' estimates."""
    rows = LOTTERY_ESTIMATES.rows(data.outcomes.tables, attribute=attribute, metric=metric, reason=None)
    ordered = sorted(rows, key=lambda row: row.value or 0)
    return (ordered[0], ordered[-1]) if len(ordered) > 1 else None
