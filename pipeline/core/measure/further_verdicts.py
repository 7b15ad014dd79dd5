"""Judge stages, amounts and overrides on all pairs of groups: the views `metric_verdicts` and `override_criteria`."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.amounts_within import WithinComparison
from equita.pipeline.core.measure.assessability import obstacle
from equita.pipeline.core.measure.comparisons import GroupComparison, MeanComparison, RateComparison
from equita.pipeline.core.measure.count_arrays import fraction, person_column
from equita.pipeline.core.measure.criteria import WindowCounts
from equita.pipeline.core.measure.judging import WindowColumns, judge_windows
from equita.pipeline.core.measure.verdict_tables import alike_windows, joined_windows
from equita.schemas.counts import Counts
from equita.schemas.further_metrics import DECIDER_METRICS, DECIDERS, amount_of, decider_metric, judged_metrics
from equita.schemas.spec import Compare, Spec
from equita.schemas.views.view import GROUP_KEY, KEY, Tables, View
from equita.schemas.views.whole_decision import METRIC_VERDICTS, OVERRIDE_CRITERIA
from equita.schemas.vocabulary import ALPHA, CRITERIA, METRICS, Metric, Reason, Role

# Calibration and class balance are of the score alone, which no override changes.
_ON_DECISIONS = [name for name, own in CRITERIA.items() if own.metrics and set(own.metrics) <= set(DECIDER_METRICS)]


def further_verdicts(counts: Counts, spec: Spec) -> Tables:
    """Return both views, from counts that have been through `with_further_metrics` and `with_people`."""
    verdicts: list[WindowColumns] = []
    criteria: list[WindowColumns] = []
    numbered = counts.group_counts.with_row_index("number")
    segments = counts.segment_counts.join(numbered.select(*GROUP_KEY, "number"), GROUP_KEY, nulls_equal=True)
    only_groups = replace(counts, group_counts=numbered, score_counts=counts.score_counts.clear())
    for _, rows, windows in alike_windows(only_groups, spec):
        groups, places = np.array(windows.groups, object).reshape(len(rows), -1), np.full(numbered.height, -1)
        places[windows.cells["number"].astype(int).ravel()] = np.arange(groups.size)
        own = segments.with_columns(place=places[segments["number"].to_numpy()]).filter(pl.col("place") >= 0)
        for metric in judged_metrics(spec):
            amount = amount_of(metric.name, spec)
            ways: tuple[Compare, ...] = ("all", "within_segments") if amount and spec.segmented else ("all",)
            for compare in ways:
                comparison = metric_comparison(metric, windows, own if compare == "within_segments" else None, spec)
                role = Role.SACRIFICED if amount and compare != amount.compare else Role.CHOSEN
                labels = {"metric": metric.name, "compare": compare, "role": role.value}
                verdicts.append(_judged(comparison, groups, rows, tolerance=comparison.rules.tolerance, **labels))
        for decider in DECIDERS if spec.has_recommendation else ():
            for name, compared in _decider_comparisons(decider, windows).items():
                criteria.append(_judged(compared, groups, rows, criterion=name, decider=decider))
    keys = numbered.select(KEY)
    parts: dict[View[Any], list[WindowColumns]] = {METRIC_VERDICTS: verdicts, OVERRIDE_CRITERIA: criteria}
    return {view.name: view.conform(joined_windows(view, judged, keys)) for view, judged in parts.items()}


def _judged(
    comparison: GroupComparison | Reason, groups: NDArray[np.object_], rows: NDArray[np.intp], **labels: object
) -> WindowColumns:
    constants = {name: np.full(len(rows), value, object) for name, value in labels.items()}
    return judge_windows(comparison, groups) | constants | {"row": rows}


def metric_comparison(
    metric: Metric, windows: WindowCounts, segments: pl.DataFrame | None, spec: Spec, alpha: float = ALPHA
) -> GroupComparison:
    """Return a further metric's comparison: overall, or within `segments`.

    Those are rows of `segment_counts`, with `place`: the position of each row's group in `windows.groups`.
    """
    amount = amount_of(metric.name, spec)
    rules = windows.rules._replace(tolerance=amount.tolerance) if amount else windows.rules
    if segments is None:
        return (RateComparison if metric.is_rate else MeanComparison)(windows.cells, rules, alpha, (metric,))
    names, segment = np.unique(segments["segment"].to_numpy(), return_inverse=True)
    shape = windows.cells["n"].shape
    wanted = ("n", *metric.columns, *(person_column(metric, figure) for figure in ("pairs", "excess")))
    tables = {name: np.zeros((len(names), *shape)) for name in wanted if name in segments}
    for name, table in tables.items():
        table[segment, *np.unravel_index(segments["place"].to_numpy(), shape)] = segments[name].to_numpy()
    return WithinComparison(windows.cells, rules, alpha, (metric,), tables)


def _decider_comparisons(decider: str, window: WindowCounts) -> dict[str, GroupComparison | Reason]:
    """Each criterion, as if the advised cases were the whole log, and this decider's answers its decisions."""
    cells, own = window.cells, {name: decider_metric(decider, name) for name in DECIDER_METRICS}
    selected, n = fraction(own["selection_rate"], cells)
    # What the unobserved outcomes could change is not worked out here.
    counted = {"n": n, "selected": selected, "unobserved": 0 * n, "pending": cells["pending"]}
    counted["immature"] = np.minimum(cells["immature"], n)
    if window.rules.outcome:
        (tp, positives), (fp, negatives) = (fraction(own[name], cells) for name in ("tpr", "fpr"))
        counted |= {"tp": tp, "fn": positives - tp, "fp": fp, "tn": negatives - fp}
    else:
        counted |= dict.fromkeys(("tp", "fn", "fp", "tn"), 0 * n)
    for name, metric in own.items():
        columns = ((figure, person_column(metric, figure)) for figure in ("people", "pairs", "excess"))
        counted |= {person_column(METRICS[name], figure): cells[at] for figure, at in columns if at in cells}
    advised = replace(window, cells=counted)
    return {
        name: obstacle(own[CRITERIA[name].metrics[0]], window.rules) or advised.comparison(name)
        for name in _ON_DECISIONS
    }
