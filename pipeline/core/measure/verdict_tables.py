"""Judge every parity in every window, over all pairs of groups, and try the criteria against unrecorded outcomes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules, obstacle
from equita.pipeline.core.measure.compare import cases_needed
from equita.pipeline.core.measure.comparisons import ComparisonByMetric, GroupComparison, ShareComparison
from equita.pipeline.core.measure.count_arrays import fraction, person_column, take, to_arrays, with_columns
from equita.pipeline.core.measure.criteria import WindowCounts
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.intervals import Flags
from equita.pipeline.core.measure.judging import WindowColumns, judge_windows
from equita.pipeline.core.measure.tipping import detection_checks, verdict_tipping_points, ways_to_miss
from equita.schemas.counts import Counts
from equita.schemas.metrics import DECIDER_METRICS, DECIDERS, Parity, decider_metric
from equita.schemas.periods import SHORT_GRAINS
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.view import GROUP_KEY, KEY, Tables, View
from equita.schemas.views.whole_decision import METRIC_VERDICTS, OVERRIDE_CRITERIA
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Role, Verdict

_PAIRS_AT_ONCE = 500_000  # of groups, in all the windows and score bands that are judged together


# Calibration and class balance are of the score alone, which no override changes.
_ON_DECISIONS = [
    name
    for name, own in CRITERIA.items()
    if own.compare == "all" and own.metrics and set(own.metrics) <= set(DECIDER_METRICS)
]
_Parts = dict[View[Any], list[WindowColumns]]


def verdict_tables(cells: Counts, spec: Spec) -> Tables:
    """Each part of a view is first kept as columns, with `row`: the first row of its window in `group_counts`."""
    subjects: dict[View[Any], str | None] = {
        measures.CRITERIA: "criterion",
        METRIC_VERDICTS: "metric",
        OVERRIDE_CRITERIA: "criterion",
    }
    subjects |= {measures.TIPPING_POINTS: None, measures.DETECTION_CHECKS: None}
    parts: _Parts = {view: [] for view in subjects}
    is_short = cells.group_counts["grain"].is_in(SHORT_GRAINS).to_numpy()
    for attribute, rows, windows in _alike_windows(cells, spec):
        groups, stated = np.array(windows.groups, object).reshape(len(rows), -1), spec.attributes.get(attribute)
        comparisons = {parity: windows.comparison(parity) for parity in spec.parities}
        judgements = {parity: _judged(compared, groups, rows) for parity, compared in comparisons.items()}
        roles = (
            _roles(spec.criterion, {parity.name: own for parity, own in judgements.items()})
            if spec.has_decision
            else {}
        )
        for parity, judged in judgements.items():
            if parity.name not in roles:
                (metric,), role = parity.metrics, Role.CHOSEN if parity.chosen else Role.SACRIFICED
                labels = {"metric": metric.name, "compare": parity.compare, "role": role.value}
                fixed = {} if metric.relative else {"tolerance": windows.rules.tolerance_of(metric, 0, 0)}
                parts[METRIC_VERDICTS].append(_labelled(judged, **labels, **fixed))
                continue
            judged, comparison = (
                _labelled(judged, criterion=parity.name) | {"role": roles[parity.name]},
                comparisons[parity],
            )
            parts[measures.CRITERIA].append(
                _labelled(judged, alpha=comparison.alpha if isinstance(comparison, ComparisonByMetric) else None)
            )
            if parity.needs_outcomes and isinstance(comparison, ShareComparison):
                tipped = ~is_short[rows] & parity.chosen
                _try_recording(parts, comparison, judged, groups, tipped, stated.detection if stated else {})
        for decider in DECIDERS if spec.has_recommendation else ():
            for name, compared in _decider_comparisons(decider, windows).items():
                parts[OVERRIDE_CRITERIA].append(
                    _labelled(_judged(compared, groups, rows), criterion=name, decider=decider)
                )
    keys = cells.group_counts.select(KEY)
    tables = {view: _joined(view, own, keys) for view, own in parts.items()}
    tables[measures.CRITERIA] = _with_cases_needed(tables[measures.CRITERIA], cells.group_counts, spec)
    return {
        view.name: view.conform(with_doubts(tables[view], cells, spec, subject) if subject else tables[view])
        for view, subject in subjects.items()
    }


def _judged(comparison: GroupComparison | Reason, groups: NDArray[np.object_], rows: NDArray[np.intp]) -> WindowColumns:
    return judge_windows(comparison, groups) | {"row": rows}


def _labelled(judged: WindowColumns, **labels: object) -> WindowColumns:
    return judged | {name: np.full(len(judged["row"]), value, object) for name, value in labels.items()}


def _try_recording(
    parts: _Parts,
    comparison: ShareComparison,
    judged: WindowColumns,
    groups: NDArray[np.object_],
    tipped: Flags,
    ranges: Mapping[str, tuple[float, float]],
) -> None:
    """Add the tipping points of the `tipped` windows, and the checks of the stated ranges of detection."""
    assessed = judged["verdict"] != Verdict.NOT_ASSESSABLE
    for target in ways_to_miss(comparison) if (at := assessed & tipped).any() else ():
        window, found = verdict_tipping_points(comparison.at(at), take(judged, at), groups[at], target)
        parts[measures.TIPPING_POINTS].append(found | {"row": judged["row"][at][window]})
    if ranges and assessed.any():
        own = take(judged, assessed)
        found = detection_checks(comparison.at(assessed), own["verdict"].astype(str), groups[assessed], ranges)
        parts[measures.DETECTION_CHECKS].append(own | found)


def _alike_windows(cells: Counts, spec: Spec) -> Iterator[tuple[str, NDArray[np.intp], WindowCounts]]:
    """Yield batches of windows that share an attribute and a number of groups, with the first row of each."""
    keys, bands = (
        cells.group_counts.select(*GROUP_KEY, "groups").with_row_index("row"),
        cells.score_counts["score_low"].n_unique(),
    )
    alike: dict[tuple[str, int, int], list[list[int]]] = defaultdict(list)
    for *_, attribute, among, rows in keys.group_by(*KEY, "groups", maintain_order=True).agg("row").rows():
        alike[attribute, among, len(rows)].append(rows)
    arrays, names = to_arrays(cells.group_counts, spec), keys["group_name"].to_numpy()
    is_within = any(parity.compare == "within_segments" for parity in spec.parities)
    parts = cells.score_counts, cells.segment_counts if is_within else cells.segment_counts.clear(), cells.like_sums
    numbered = [rows.join(keys.drop("groups"), GROUP_KEY, nulls_equal=True) for rows in parts]
    segments = parts[1]["segment"].n_unique()
    for (attribute, _, groups), windows in alike.items():
        at_once = 1 + _PAIRS_AT_ONCE // (groups * max(groups * max(bands, 2), segments))
        for start in range(0, len(windows), at_once):
            batch, places = np.array(windows[start : start + at_once]), np.full(keys.height, -1)
            places[batch.ravel()] = np.arange(batch.size)
            by_band, *by_stratum = (
                rows.with_columns(place=places[rows["row"].to_numpy()]).drop("row").filter(pl.col("place") >= 0)
                for rows in numbered
            )
            rules = VerdictRules.of(spec, attribute)
            yield (
                attribute,
                batch[:, 0],
                WindowCounts(names[batch.ravel()].tolist(), take(arrays, batch), by_band, rules, *by_stratum),
            )


def _decider_comparisons(decider: str, window: WindowCounts) -> dict[str, GroupComparison | Reason]:
    """Each criterion, as if the advised cases were the whole log, and this decider's answers its decisions."""
    cells, own = window.cells, {name: decider_metric(decider, name) for name in DECIDER_METRICS}
    selected, n = fraction(own["selection_rate"], cells)
    # What the unobserved outcomes could change is not worked out here.
    counted = {"n": n, "selected": selected, "unobserved": 0 * n, "pending": cells["pending"]}
    counted["immature"] = np.minimum(cells["immature"], n)
    counted |= {name: cells[name] for name in ("groups", "quarantined") if name in cells}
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
        name: obstacle(own[CRITERIA[name].metrics[0]], window.rules) or advised.comparison(Parity.of(name))
        for name in _ON_DECISIONS
    }


def _roles(chosen: str, judgements: dict[str, WindowColumns]) -> WindowColumns:
    windows, given_up = len(judgements[chosen]["verdict"]), CRITERIA[chosen].sacrifices
    roles = {name: np.full(windows, Role.SACRIFICED if name in given_up else Role.OTHER, object) for name in CRITERIA}
    if CRITERIA[chosen].sacrifices_either:  # the one with the widest gap
        gaps = np.array([judgements[name].get("widest_gap", np.zeros(windows)) for name in given_up], float)
        widest = np.nan_to_num(gaps).argmax(0)
        roles |= {name: np.where(widest == at, Role.SACRIFICED, Role.OTHER) for at, name in enumerate(given_up)}
    return roles | {chosen: np.full(windows, Role.CHOSEN, object)}


def _joined(view: View[Any], parts: list[WindowColumns], keys: pl.DataFrame) -> pl.DataFrame:
    """Return the view's columns, and any `alpha`, from all the parts, window by window."""

    def column(name: str) -> list[Any]:
        lists = (part[name].tolist() if name in part else [None] * len(part["row"]) for part in parts)
        return list(chain.from_iterable(lists))

    schema = {**view.schema, "alpha": pl.Float64(), "row": pl.UInt32()}
    rows = pl.DataFrame({name: column(name) for name in schema}, schema).sort("row", maintain_order=True)
    return rows.with_columns(keys[rows["row"]])


def _with_cases_needed(criteria: pl.DataFrame, group_counts: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Add `cases_needed`, for all of a metric's deciding pairs at once: the search is slow one pair at a time."""
    cells, needed = to_arrays(group_counts, spec), np.full(criteria.height, np.nan)
    row_of = {key: row for row, key in enumerate(group_counts.select(GROUP_KEY).rows())}
    undecided = criteria.with_row_index().filter(reason=Reason.INTERVAL_TOO_WIDE).drop_nulls("metric")
    undecided = undecided.filter(pl.col("criterion").is_in([n for n, own in CRITERIA.items() if own.compare == "all"]))
    for (metric,), pairs in undecided.group_by("metric"):
        high, low = (
            take(cells, [row_of[key] for key in pairs.select(*KEY, side).rows()])
            for side in ("group_high", "group_low")
        )
        at = pairs["index"].to_numpy()
        rules = VerdictRules.of(spec, pairs["attribute"])
        needed[at] = cases_needed(METRICS[metric], high, low, pairs["alpha"].to_numpy(), rules)
    return with_columns(criteria, cases_needed=needed)
