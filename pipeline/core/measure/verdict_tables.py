"""Judge every criterion in every window, for the views `criteria`, `tipping_points` and `detection_checks`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.comparisons import GroupComparison, ShareComparison
from equita.pipeline.core.measure.count_arrays import GROUP_COLUMNS, KEY_COLUMNS, take, to_arrays, with_columns
from equita.pipeline.core.measure.criteria import WindowCounts, judge_comparison, roles
from equita.pipeline.core.measure.gaps import cases_needed
from equita.pipeline.core.measure.matching import few_matched_keys
from equita.pipeline.core.measure.tipping import detection_check, verdict_tipping_points
from equita.pipeline.core.measure.tolerance import tolerances
from equita.schemas.counts import Counts
from equita.schemas.periods import SHORT_GRAINS
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Verdict


def verdict_tables(counts: Counts, spec: Spec) -> Tables:
    chosen = spec.criterion
    criteria: list[dict[str, Any]] = []
    tipping_points: list[dict[str, Any]] = []
    checks: list[dict[str, Any]] = []
    alphas: list[float] = []
    for key, window in _windows(counts, spec):
        comparisons = {name: window.comparison(name) for name in CRITERIA}
        judgements = {name: judge_comparison(comparisons[name], window.groups) for name in CRITERIA}
        stated = spec.attributes.get(key["attribute"])
        for name, role in roles(chosen, judgements).items():
            judgement, comparison = judgements[name], comparisons[name]
            row = key | {"criterion": name, "role": role} | vars(judgement)
            criteria.append(row)
            alphas.append(comparison.alpha if isinstance(comparison, GroupComparison) else np.nan)
            assessed = CRITERIA[name].needs_outcomes and judgement.verdict != Verdict.NOT_ASSESSABLE
            if not (assessed and isinstance(comparison, ShareComparison)):
                continue
            if name == chosen and key["grain"] not in SHORT_GRAINS:
                tipping_points += (
                    key | found for found in verdict_tipping_points(comparison, judgement, window.groups)
                )
            if stated and stated.detection:
                checks.append(row | detection_check(comparison, judgement.verdict, window.groups, stated.detection))
    return {
        "criteria": _with_cases_needed(measures.CRITERIA.frame(criteria), alphas, counts.group_counts, spec),
        "tipping_points": measures.TIPPING_POINTS.frame(tipping_points),
        "detection_checks": measures.DETECTION_CHECKS.frame(checks),
    }


def _windows(counts: Counts, spec: Spec) -> Iterator[tuple[dict[str, Any], WindowCounts]]:
    cells, names = to_arrays(counts.group_counts, spec), counts.group_counts["group_name"].to_list()
    bands = counts.score_counts.partition_by(KEY_COLUMNS, as_dict=True)
    no_bands, few_matched = counts.score_counts.clear(), few_matched_keys(counts.registry_matches, spec)
    rows_by_key = counts.group_counts.with_row_index("row").group_by(KEY_COLUMNS, maintain_order=True).agg("row")
    for *key, rows in rows_by_key.rows():
        rules = VerdictRules.of(spec, key[-1])._replace(few_matched=tuple(key) in few_matched)
        window = WindowCounts([names[row] for row in rows], take(cells, rows), bands.get(tuple(key), no_bands), rules)
        yield dict(zip(KEY_COLUMNS, key, strict=True)), window


def _with_cases_needed(
    criteria: pl.DataFrame, alphas: list[float], group_counts: pl.DataFrame, spec: Spec
) -> pl.DataFrame:
    """Add `cases_needed`, for all of a metric's deciding pairs at once: the search is slow one pair at a time."""
    cells, needed = to_arrays(group_counts, spec), np.full(criteria.height, np.nan)
    row_of = {key: row for row, key in enumerate(group_counts.select(GROUP_COLUMNS).rows())}
    undecided = criteria.with_row_index().filter(reason=Reason.INTERVAL_TOO_WIDE).drop_nulls("metric")
    for (metric,), pairs in undecided.group_by("metric"):
        high, low = (
            take(cells, [row_of[key] for key in pairs.select(*KEY_COLUMNS, side).rows()])
            for side in ("group_high", "group_low")
        )
        at = pairs["index"].to_numpy()
        needed[at] = cases_needed(
            METRICS[metric], high, low, np.array(alphas)[at], tolerances(pairs, spec), spec.min_ratio
        )
    return measures.CRITERIA.conform(with_columns(criteria, cases_needed=needed))
