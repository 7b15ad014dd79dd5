"""Judge every parity in every window, over all pairs of groups, and try the criteria against unrecorded outcomes."""

from collections.abc import Iterator
from itertools import chain, product
from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.all_pairs import GroupComparison, WindowCounts
from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.cells import parts_of
from equita.pipeline.core.measure.compare import cases_needed
from equita.pipeline.core.measure.count_arrays import take, to_arrays, with_columns
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.intervals import Integers
from equita.pipeline.core.measure.judging import TERMS_AT_ONCE, WindowColumns, judge_windows
from equita.pipeline.core.measure.other_outcomes import OtherOutcomes
from equita.pipeline.core.measure.pairs import pair_up
from equita.pipeline.core.measure.tipping import detection_checks, verdict_tipping_points, ways_to_miss
from equita.schemas.counts import Counts
from equita.schemas.metrics import DECIDER_METRICS, DECIDERS, Parity, decider_metric
from equita.schemas.periods import SHORT_GRAINS
from equita.schemas.spec import AttributeSpec, Spec
from equita.schemas.views import measures
from equita.schemas.views.decision_parts import METRIC_VERDICTS, OVERRIDE_CRITERIA
from equita.schemas.views.view import GROUP_KEY, KEY, Tables, View
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Role, Verdict

# Calibration and class balance are of the score alone, which no override changes.
_ON_DECISIONS = [
    name
    for name, own in CRITERIA.items()
    if own.compare == "all" and own.metrics and set(own.metrics) <= set(DECIDER_METRICS)
]
_SUBJECTS: dict[View[Any], str | None] = {  # the column that says which doubts cover a row
    measures.CRITERIA: "criterion",
    METRIC_VERDICTS: "metric",
    OVERRIDE_CRITERIA: "criterion",
    measures.TIPPING_POINTS: None,
    measures.DETECTION_CHECKS: None,
}
_Part = tuple[View[Any], WindowColumns]  # the columns have `row`: the first row of their window in `group_counts`


def verdict_tables(cells: Counts, spec: Spec) -> Tables:
    parts = [part for batch in _batches(cells, spec) for part in _judged(*batch, cells, spec)]
    keys, tables = cells.group_counts.select(KEY), {}
    for view, subject in _SUBJECTS.items():
        rows = _joined(view, [columns for own, columns in parts if own is view], keys)
        if view is measures.CRITERIA:
            rows = _with_cases_needed(rows, cells.group_counts, spec)
        elif view is OVERRIDE_CRITERIA:  # a column of its own names the decider
            rows = rows.with_columns(pl.col("metric").str.split(":").list.last())
        tables[view.name] = view.conform(with_doubts(rows, cells, spec, subject) if subject else rows)
    return tables


def parity_verdicts(parity: Parity, cells: Counts, spec: Spec, alpha: float) -> pl.DataFrame:
    """One parity's verdict in every window, at this α, with the columns of the view `criteria`."""
    parts = [
        judge_windows(windows.comparison(parity, parts_of(cells, parity), alpha), len(rows)) | {"row": rows}
        for _, rows, windows in _batches(cells, spec)
    ]
    return _joined(measures.CRITERIA, parts, cells.group_counts.select(KEY))


def _batches(cells: Counts, spec: Spec) -> Iterator[tuple[str, Integers, WindowCounts]]:
    """Yield an attribute's windows, those with most groups first and some at a time, with the first row of each."""
    keys, arrays = cells.group_counts.select(GROUP_KEY), to_arrays(cells.group_counts, spec)
    parts = max(cells.score_counts["score_low"].n_unique(), cells.segment_counts["segment"].n_unique())
    windows = keys.with_row_index("row").group_by(KEY, maintain_order=True).agg("row", groups=pl.len())
    for (attribute,), own in windows.sort("groups", descending=True, maintain_order=True).group_by("attribute"):
        while own.height:
            at_once = 1 + TERMS_AT_ONCE // (own["groups"][0] * max(own["groups"][0], parts))
            some, own = own["row"].head(at_once), own.slice(at_once)
            rows, rules = some.explode().to_numpy(), VerdictRules.of(spec, attribute)
            yield attribute, some.list.first().to_numpy(), WindowCounts.of_cells(keys[rows], take(arrays, rows), rules)


def _judged(attribute: str, rows: Integers, windows: WindowCounts, cells: Counts, spec: Spec) -> Iterator[_Part]:
    def judge(comparison: GroupComparison | Reason, **labels: Any) -> WindowColumns:
        same = {name: np.full(len(rows), value, object) for name, value in labels.items()}
        return judge_windows(comparison, len(rows)) | same | {"row": rows}

    criteria = {}
    for parity in spec.parities:
        comparison = windows.comparison(parity, parts_of(cells, parity))
        if parity.name not in CRITERIA:
            (metric,), role = parity.metrics, Role.CHOSEN if parity.chosen else Role.SACRIFICED
            fixed = {} if metric.relative else {"tolerance": windows.rules.tolerance_of(metric, 0, 0)}
            yield (
                METRIC_VERDICTS,
                judge(comparison, metric=metric.name, compare=parity.compare, role=role.value, **fixed),
            )
            continue
        criteria[parity.name] = judged = judge(comparison, criterion=parity.name)
        if isinstance(comparison, Reason):
            continue
        judged["alpha"], assessed = comparison.alpha.ravel(), judged["verdict"] != Verdict.NOT_ASSESSABLE
        if not (tried := OtherOutcomes(comparison, judged["incomplete"] == "")).can_be_tried:
            continue
        tipped = assessed & ~cells.group_counts["grain"][rows].is_in(SHORT_GRAINS).to_numpy()
        for target in ways_to_miss(tried) if parity.chosen and tipped.any() else ():
            window, found = verdict_tipping_points(tried.at(tipped), take(judged, tipped), target)
            yield measures.TIPPING_POINTS, found | {"row": rows[tipped][window]}
        if (ranges := spec.attributes.get(attribute, AttributeSpec()).detection) and assessed.any():
            own = take(judged, assessed)
            yield (
                measures.DETECTION_CHECKS,
                own | detection_checks(tried.at(assessed), own["verdict"].astype(str), ranges),
            )
    roles = _roles(spec.criterion, criteria) if criteria else {}
    yield from ((measures.CRITERIA, judged | {"role": roles[name]}) for name, judged in criteria.items())
    for decider, name in product(DECIDERS, _ON_DECISIONS) if spec.has_recommendation else ():
        parity = Parity(name, tuple(decider_metric(decider, metric) for metric in CRITERIA[name].metrics))
        judged = judge(windows.comparison(parity, parts_of(cells, parity)), criterion=name, decider=decider)
        yield OVERRIDE_CRITERIA, judged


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
    needed, overall = np.full(criteria.height, np.nan), [name for name, own in CRITERIA.items() if own.compare == "all"]
    too_wide = criteria.with_row_index().filter(pl.col("criterion").is_in(overall), reason=Reason.INTERVAL_TOO_WIDE)
    pairs = pair_up(too_wide.with_columns(group_name="group_high", reference="group_low"), group_counts, spec)
    for name in too_wide["metric"].drop_nulls().unique():
        at, metric = too_wide["metric"].eq_missing(name).to_numpy(), METRICS[name]
        alpha = too_wide["alpha"].to_numpy()[at]
        needed[too_wide["index"].to_numpy()[at]] = cases_needed(metric, pairs.apart(metric, at), alpha)
    return with_columns(criteria, cases_needed=needed)
