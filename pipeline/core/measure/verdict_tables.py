"""Judge every criterion in every window, for the views `criteria`, `tipping_points` and `detection_checks`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.comparisons import ComparisonByMetric, ShareComparison
from equita.pipeline.core.measure.count_arrays import take, to_arrays, with_columns
from equita.pipeline.core.measure.criteria import WindowCounts
from equita.pipeline.core.measure.gaps import cases_needed
from equita.pipeline.core.measure.judging import WindowColumns, judge_windows
from equita.pipeline.core.measure.matching import few_matched_keys
from equita.pipeline.core.measure.tipping import detection_checks, verdict_tipping_points
from equita.pipeline.core.measure.tolerance import tolerances
from equita.schemas.counts import Counts
from equita.schemas.periods import SHORT_GRAINS
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.view import GROUP_KEY, KEY, Tables, View
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Role, Verdict

_PAIRS_AT_ONCE = 500_000  # of groups, in all the windows and score bands that are judged together


def verdict_tables(counts: Counts, spec: Spec) -> Tables:
    """Each part of a table is first kept as columns, with `row`: the first row of its window in `group_counts`."""
    criteria: list[WindowColumns] = []
    tipping_points: list[WindowColumns] = []
    checks: list[WindowColumns] = []
    is_short = counts.group_counts["grain"].is_in(SHORT_GRAINS).to_numpy()
    for attribute, rows, windows in alike_windows(counts, spec):
        groups, stated = np.array(windows.groups, object).reshape(len(rows), -1), spec.attributes.get(attribute)
        comparisons = {name: windows.comparison(name) for name in CRITERIA}
        judgements = {name: judge_windows(comparisons[name], groups) for name in CRITERIA}
        for name, role in _roles(spec.criterion, judgements).items():
            comparison = comparisons[name]
            alpha = comparison.alpha if isinstance(comparison, ComparisonByMetric) else np.nan
            judged = judgements[name] | {"row": rows, "criterion": np.full(len(rows), name), "role": role}
            criteria.append(judged | {"alpha": np.full(len(rows), alpha)})
            if not (CRITERIA[name].needs_outcomes and isinstance(comparison, ShareComparison)):
                continue
            assessed = judged["verdict"] != Verdict.NOT_ASSESSABLE
            if name == spec.criterion and (at := assessed & ~is_short[rows]).any():
                window, found = verdict_tipping_points(comparison.at(at), take(judged, at), groups[at])
                tipping_points.append(found | {"row": rows[at][window]})
            if stated and stated.detection and assessed.any():
                own = take(judged, assessed)
                verdicts = own["verdict"].astype(str)
                found = detection_checks(comparison.at(assessed), verdicts, groups[assessed], stated.detection)
                checks.append(own | found)
    keys = counts.group_counts.select(KEY)
    judged_criteria = joined_windows(measures.CRITERIA, criteria, keys, alpha=pl.Float64())
    return {
        "criteria": _with_cases_needed(judged_criteria, counts.group_counts, spec),
        "tipping_points": measures.TIPPING_POINTS.conform(
            joined_windows(measures.TIPPING_POINTS, tipping_points, keys)
        ),
        "detection_checks": measures.DETECTION_CHECKS.conform(joined_windows(measures.DETECTION_CHECKS, checks, keys)),
    }


def alike_windows(counts: Counts, spec: Spec) -> Iterator[tuple[str, NDArray[np.intp], WindowCounts]]:
    """Yield batches of windows that share an attribute, rules and a number of groups, with the first row of each."""
    few_matched, bands = few_matched_keys(counts.registry_matches, spec), counts.score_counts["score_low"].n_unique()
    keys = counts.group_counts.select(GROUP_KEY).with_row_index("row")
    alike: dict[tuple[str, bool, int], list[list[int]]] = defaultdict(list)
    for *key, rows in keys.group_by(KEY, maintain_order=True).agg("row").rows():
        alike[key[-1], tuple(key) in few_matched, len(rows)].append(rows)
    cells, names = to_arrays(counts.group_counts, spec), keys["group_name"].to_numpy()
    scores = counts.score_counts.join(keys, GROUP_KEY, nulls_equal=True)
    score_rows = scores.drop_in_place("row").to_numpy()
    for (attribute, is_few_matched, groups), windows in alike.items():
        rules = VerdictRules.of(spec, attribute)._replace(few_matched=is_few_matched)
        at_once = 1 + _PAIRS_AT_ONCE // (groups**2 * max(bands, 2))
        for start in range(0, len(windows), at_once):
            batch, places = np.array(windows[start : start + at_once]), np.full(keys.height, -1)
            places[batch.ravel()] = np.arange(batch.size)
            own = scores.with_columns(place=places[score_rows]).filter(pl.col("place") >= 0)
            yield attribute, batch[:, 0], WindowCounts(names[batch.ravel()].tolist(), take(cells, batch), own, rules)


def _roles(chosen: str, judgements: dict[str, WindowColumns]) -> WindowColumns:
    windows, given_up = len(judgements[chosen]["verdict"]), CRITERIA[chosen].sacrifices
    roles = {name: np.full(windows, Role.SACRIFICED if name in given_up else Role.OTHER, object) for name in CRITERIA}
    if CRITERIA[chosen].sacrifices_either:  # the one with the widest gap
        gaps = np.array([judgements[name].get("widest_gap", np.zeros(windows)) for name in given_up], float)
        widest = np.nan_to_num(gaps).argmax(0)
        roles |= {name: np.where(widest == at, Role.SACRIFICED, Role.OTHER) for at, name in enumerate(given_up)}
    return roles | {chosen: np.full(windows, Role.CHOSEN, object)}


def joined_windows(
    view: View[Any], parts: list[WindowColumns], keys: pl.DataFrame, **others: pl.DataType
) -> pl.DataFrame:
    """Return the view's columns and the `others` from all the parts, window by window."""

    def column(name: str) -> list[Any]:
        lists = (part[name].tolist() if name in part else [None] * len(part["row"]) for part in parts)
        return list(chain.from_iterable(lists))

    schema = {**view.schema, **others, "row": pl.UInt32()}
    rows = pl.DataFrame({name: column(name) for name in schema}, schema).sort("row", maintain_order=True)
    return rows.with_columns(keys[rows["row"]])


def _with_cases_needed(criteria: pl.DataFrame, group_counts: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Add `cases_needed`, for all of a metric's deciding pairs at once: the search is slow one pair at a time."""
    cells, needed = to_arrays(group_counts, spec), np.full(criteria.height, np.nan)
    row_of = {key: row for row, key in enumerate(group_counts.select(GROUP_KEY).rows())}
    undecided = criteria.with_row_index().filter(reason=Reason.INTERVAL_TOO_WIDE).drop_nulls("metric")
    for (metric,), pairs in undecided.group_by("metric"):
        high, low = (
            take(cells, [row_of[key] for key in pairs.select(*KEY, side).rows()])
            for side in ("group_high", "group_low")
        )
        at = pairs["index"].to_numpy()
        needed[at] = cases_needed(
            METRICS[metric], high, low, pairs["alpha"].to_numpy(), tolerances(pairs, spec), spec.min_ratio
        )
    return measures.CRITERIA.conform(with_columns(criteria, cases_needed=needed))
