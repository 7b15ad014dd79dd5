"""Tipping points: how unequal the recording of outcomes would have to be to erase a gap or change a verdict."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import visible_outcome_rates
from equita.pipeline.core.measure.comparisons import ShareComparison
from equita.pipeline.core.measure.count_arrays import fraction, people, take, to_arrays, with_columns
from equita.pipeline.core.measure.criteria import Judgement, decide, holds_throughout
from equita.pipeline.core.measure.gaps import ReferencePairs
from equita.pipeline.core.measure.intervals import Estimate, Floats, ratio
from equita.pipeline.core.measure.under_recording import corrected, detection_to_reach, min_detection
from equita.schemas.periods import SHORT_GRAINS
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.measures import TIPPING_POINTS
from equita.schemas.vocabulary import Metric, Verdict

_STEP = 0.01
_FINE_STEPS = np.linspace(_STEP, 0, 11)
_CURVE_SCHEMA = pl.Schema(
    dict.fromkeys(("attribute", "metric", "group_name", "reference", "under_recorded"), pl.String())
    | dict.fromkeys(("detection", "gap"), pl.Float64())
)


def _tested_metrics(spec: Spec) -> list[Metric]:
    return [metric for metric in visible_outcome_rates(spec) if metric.primary]


def gap_tipping_points(pairs: ReferencePairs, spec: Spec) -> pl.DataFrame:
    """Return, for each gap from the reference, the mildest under-recording of either side that makes it zero."""
    frames = [TIPPING_POINTS.frame()]
    for metric in _tested_metrics(spec):
        assert spec.outcome
        ours, theirs = fraction(metric, pairs.group), fraction(metric, pairs.reference)
        of_group = detection_to_reach(metric, pairs.group, ratio(*theirs), spec.outcome)
        of_reference = detection_to_reach(metric, pairs.reference, ratio(*ours), spec.outcome)
        detection = np.fmax(of_group, of_reference)
        rows = with_columns(
            pairs.keys,
            target="gap",
            metric=metric.name,
            detection=detection,
            is_group=detection == of_group,
            assessable=np.minimum(people(metric, pairs.group), people(metric, pairs.reference)) >= spec.min_cases,
        ).filter("assessable", ~pl.col("grain").is_in(SHORT_GRAINS))
        side = pl.when("is_group").then("group_name").when(pl.col("detection").is_not_null()).then("reference")
        frames.append(
            TIPPING_POINTS.conform(rows.with_columns(under_recorded=side, with_others=None, verdict_after=None))
        )
    return pl.concat(frames)


def verdict_tipping_points(
    comparison: ShareComparison, judgement: Judgement, groups: list[str]
) -> Iterator[dict[str, Any]]:
    """Under-record each group of the deciding pair, alone and with all outside the pair, until the verdict changes."""
    pair = (judgement.group_high, judgement.group_low)
    trials = list(product(pair, (False, True) if len(groups) > 2 else (False,)))
    moved = [[group == name or (with_others and group not in pair) for group in groups] for name, with_others in trials]
    floors = np.where(moved, np.maximum(min_detection(comparison.cells, comparison.outcome), _STEP), 1)
    own_floor = np.array([[floor[groups.index(str(name))]] for floor, (name, _) in zip(floors, trials, strict=True)])
    coarse = np.maximum(np.arange(1, own_floor.min() - _STEP, -_STEP)[1:], own_floor)
    detections, verdicts = _first_changes(comparison, judgement.verdict, floors, coarse)
    if (found := ~np.isnan(detections)).any():
        finer = np.minimum(detections[found, None] + _FINE_STEPS, 1)
        detections[found], verdicts[found] = _first_changes(comparison, judgement.verdict, floors[found], finer)
    for (name, with_others), changes, detection, verdict in zip(trials, found, detections, verdicts, strict=True):
        yield {
            "target": "verdict",
            "group_name": pair[0],
            "reference": pair[1],
            "under_recorded": name,
            "with_others": with_others,
            "detection": round(float(detection), 3) if changes else None,
            "verdict_after": verdict,
        }


def _first_changes(
    comparison: ShareComparison, verdict: Verdict, floors: Floats, steps: Floats
) -> tuple[Floats, NDArray[np.object_]]:
    """Return each trial's first of `steps` that changes the verdict and the new verdict, or NaN and None."""
    detections, verdicts = np.full(len(steps), np.nan), np.full(len(steps), None)
    # A few steps at a time: most verdicts change early, and all at once would take gigabytes for hundreds of groups.
    at_once = max(1, 5_000 // comparison.assessable.size)
    for start in range(0, steps.shape[1], at_once):
        trials = np.flatnonzero(np.isnan(detections))
        if not trials.size:
            break
        tried = steps[trials, start : start + at_once]
        true = comparison.if_recorded(np.maximum(tried[..., None], floors[trials, None]))
        decided = decide(comparison, comparison.excess_between(true, true))
        for trial, its_steps, after in zip(trials, tried, decided, strict=True):
            if (changed := np.flatnonzero(after != verdict)).size:
                detections[trial], verdicts[trial] = its_steps[changed[0]], str(after[changed[0]])
    return detections, verdicts


def detection_check(
    comparison: ShareComparison, verdict: Verdict, groups: list[str], ranges: Mapping[str, tuple[float, float]]
) -> dict[str, Any]:
    """Whether the verdict holds over each group's stated range. A group with no range is taken as fully recorded."""
    stated = {fold(name): ends for name, ends in ranges.items()}
    ends = np.array([stated.get(fold(group), (1, 1)) for group in groups], dtype=float).T
    floors = min_detection(comparison.cells, comparison.outcome)
    ruled_out = (ends[1] < floors) & comparison.assessable.any(axis=(0, 2))
    if ruled_out.any():
        return {"impossible_for": groups[ruled_out.argmax()]}
    if verdict == Verdict.INCONCLUSIVE:
        return {}
    # Each rate moves one way as detection falls, so its extremes lie at the ends of the range.
    true = comparison.if_recorded(np.maximum(ends, floors))
    first_is_lower = true.value[0] <= true.value[1]
    lowest = Estimate(*(np.where(first_is_lower, part[0], part[1]) for part in true))
    highest = Estimate(*(np.where(first_is_lower, part[1], part[0]) for part in true))
    return {"survives": holds_throughout(comparison, verdict, lowest, highest)}


def detection_curves(group_counts: pl.DataFrame, tipping_points: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """Return each pair's gaps in one window as the detection of one side falls from 1 to the lowest possible."""
    cells = to_arrays(group_counts, spec)
    row = {key: index for index, key in enumerate(group_counts.select("attribute", "group_name").rows())}
    pairs = tipping_points.select("attribute", "group_name", "reference").unique(maintain_order=True).rows()
    curves = [pl.DataFrame(schema=_CURVE_SCHEMA)]
    for (attribute, *pair), side, metric in product(pairs, (0, 1), _tested_metrics(spec)):
        assert spec.outcome
        moved, fixed = (take(cells, row[attribute, pair[index]]) for index in (side, 1 - side))
        detection = np.linspace(1, max(float(min_detection(moved, spec.outcome)), _STEP), 41)
        gap = ratio(*fraction(metric, corrected(moved, detection, spec.outcome))) - ratio(*fraction(metric, fixed))
        names = (attribute, metric.name, *pair, pair[side])
        columns = [*([name] * len(gap) for name in names), detection, -gap if side else gap]
        curves.append(pl.DataFrame(columns, schema=_CURVE_SCHEMA, orient="col"))
    return pl.concat(curves).filter(pl.col("gap").is_finite())
