"""Tipping points: how unequal the recording of outcomes would have to be to erase a gap or change a verdict."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import visible_outcome_rates
from equita.pipeline.core.measure.count_arrays import fraction, people, take, to_arrays, with_columns
from equita.pipeline.core.measure.intervals import Floats, either, ratio
from equita.pipeline.core.measure.judging import WindowColumns
from equita.pipeline.core.measure.other_outcomes import OtherOutcomes, Verdicts
from equita.pipeline.core.measure.pairs import Pairs
from equita.pipeline.core.measure.under_recording import corrected, detection_to_reach, min_detection
from equita.schemas.periods import SHORT_GRAINS
from equita.schemas.spec import Spec, YesNo
from equita.schemas.text import fold
from equita.schemas.views.measures import TIPPING_POINTS
from equita.schemas.vocabulary import Metric, Verdict

_STEP = 0.01
_FINE_STEPS = np.linspace(_STEP, 0, 11)
_VALUES_AT_ONCE = 20_000
_CURVE_SCHEMA = pl.Schema(
    dict.fromkeys(("attribute", "metric", "group_name", "reference", "under_recorded"), pl.String())
    | dict.fromkeys(("detection", "gap"), pl.Float64())
)


def _tested_metrics(spec: Spec) -> list[Metric]:
    return [metric for metric in visible_outcome_rates(spec) if metric.primary]


def gap_tipping_points(pairs: Pairs, spec: Spec) -> pl.DataFrame:
    """Return, for each gap from the reference, the mildest under-recording of either side that makes it zero."""
    frames = [TIPPING_POINTS.frame()]
    for metric in _tested_metrics(spec):
        assert spec.outcome
        ours, theirs = pairs.side_cells(metric)
        of_group = detection_to_reach(metric, ours, ratio(*fraction(metric, theirs)), spec.outcome)
        of_reference = detection_to_reach(metric, theirs, ratio(*fraction(metric, ours)), spec.outcome)
        detection = np.fmax(of_group, of_reference)
        rows = with_columns(
            pairs.keys,
            target="gap",
            metric=metric.name,
            detection=detection,
            is_group=detection == of_group,
            assessable=np.minimum(people(metric, ours), people(metric, theirs)) >= spec.min_cases,
        ).filter("assessable", ~pl.col("grain").is_in(SHORT_GRAINS))
        side = pl.when("is_group").then("group_name").when(pl.col("detection").is_not_null()).then("reference")
        frames.append(
            TIPPING_POINTS.conform(rows.with_columns(under_recorded=side, with_others=None, verdict_after=None))
        )
    return pl.concat(frames)


def ways_to_miss(tried: OtherOutcomes) -> dict[str, YesNo | None]:
    """By `target`, the decision after which outcomes are missed: either, or only one where the rates need both's."""
    needs_both = len(tried.groups.metrics[0].needs_outcomes_of) > 1
    return {"verdict": None, "verdict_after_yes": "yes", "verdict_after_no": "no"} if needs_both else {"verdict": None}


def verdict_tipping_points(
    tried: OtherOutcomes, judged: WindowColumns, target: str
) -> tuple[NDArray[np.intp], WindowColumns]:
    """Under-record each group of the deciding pair, alone and with all outside the pair, until the verdict changes.

    Return the window of each such trial, and its columns.
    """
    has_others = tried.groups.is_present.sum(1) > 2
    trials = product(range(len(has_others)), (True, False), (False, True))
    window, is_high, with_others = map(
        np.array, zip(*(each for each in trials if has_others[each[0]] or not each[2]), strict=True)
    )
    high, low, verdicts = (judged[name][window] for name in ("group_high", "group_low", "verdict"))
    name, tried, decision = np.where(is_high, high, low), tried.at(window), ways_to_miss(tried)[target]
    groups = tried.groups.names
    is_own, is_outside = groups == name[:, None], (groups != high[:, None]) & (groups != low[:, None])
    lowest = np.maximum(min_detection(tried.groups.cells, tried.outcome, decision), _STEP)
    floors = np.where(is_own | with_others[:, None] & is_outside, lowest, 1)
    own_floor = floors[is_own]
    coarse = np.maximum(np.arange(1, own_floor.min() - _STEP, -_STEP)[1:], own_floor[:, None])
    detections, after = _first_changes(tried, verdicts, floors, coarse, decision)
    if (found := ~np.isnan(detections)).any():
        finer = np.minimum(detections[found, None] + _FINE_STEPS, 1)
        detections[found], after[found] = _first_changes(
            tried.at(found), verdicts[found], floors[found], finer, decision
        )
    return window, {
        "target": np.full(len(window), target),
        "group_name": high,
        "reference": low,
        "under_recorded": name,
        "with_others": with_others,
        "detection": np.array([round(detection, 3) for detection in detections.tolist()]),
        "verdict_after": after,
    }


def _first_changes(
    tried: OtherOutcomes, verdicts: Verdicts, floors: Floats, steps: Floats, decision: YesNo | None
) -> tuple[Floats, NDArray[np.object_]]:
    """Return each trial's first of `steps` that changes its verdict and the new verdict, or NaN and None."""
    detections, after = np.full(len(steps), np.nan), np.full(len(steps), None)
    trials, start = np.arange(len(steps)), 0
    while trials.size and start < steps.shape[1]:  # a few steps at a time, since most verdicts change early
        at_once = max(1, _VALUES_AT_ONCE // (tried.groups.cases[0].size * trials.size))
        some, own = steps[trials, start : start + at_once], tried.at(trials[:, None])
        true = own.if_recorded(np.maximum(some[..., None], floors[trials, None]), decision)
        decided = own.verdicts(true, true)
        differs = decided != verdicts[trials, None]
        changed = differs.any(1)
        first = np.flatnonzero(changed), differs.argmax(1)[changed]
        detections[trials[changed]], after[trials[changed]] = some[first], decided[first]
        trials, start = trials[~changed & (some[:, -1] != steps[trials, -1])], start + at_once
    return detections, after


def detection_checks(
    tried: OtherOutcomes, verdicts: Verdicts, ranges: Mapping[str, tuple[float, float]]
) -> WindowColumns:
    """Whether each verdict holds over each group's stated range. A group with no range is taken as fully recorded."""
    stated, groups = {fold(name): ends for name, ends in ranges.items()}, tried.groups.names
    each = [stated.get(fold(str(group)), (1, 1)) for group in groups.flat]
    ends = np.array(each, np.float64).T.reshape(2, *groups.shape)
    floors = min_detection(tried.groups.cells, tried.outcome)
    ruled_out = (ends[1] < floors) & tried.groups.compared.any(1)
    impossible_for = np.where(ruled_out.any(1), groups[np.arange(len(groups)), ruled_out.argmax(1)], np.array(None))
    survives = np.full(len(groups), None)
    if (firm := ~ruled_out.any(1) & (verdicts != Verdict.INCONCLUSIVE)).any():
        # Each rate moves one way as detection falls, so its extremes lie at the ends of the range.
        own = tried.at(firm)
        true = own.if_recorded(np.maximum(ends, floors)[:, firm])
        first_is_lower, first, second = true.value[0] <= true.value[1], true.at(0), true.at(1)
        lowest, highest = either(first_is_lower, first, second), either(first_is_lower, second, first)
        survives[firm] = own.holds_throughout(verdicts[firm], lowest, highest)
    return {"impossible_for": impossible_for, "survives": survives}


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
