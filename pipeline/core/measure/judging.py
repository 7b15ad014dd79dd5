"""Judge one parity in many windows at once: each window's verdict, its reason and the pair that decides it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import awaiting_outcomes
from equita.pipeline.core.measure.comparisons import (
    BandComparison,
    ComparisonByMetric,
    GroupComparison,
    RateComparison,
    ShareComparison,
)
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats
from equita.pipeline.core.measure.pairs import pairs_of
from equita.pipeline.core.measure.stratified import LikeComparison
from equita.pipeline.core.measure.tolerance import ratio_columns
from equita.pipeline.core.measure.verdict_rule import Verdicts, decide, missing_could_overturn
from equita.schemas.vocabulary import METRICS, Reason, Verdict

WindowColumns = dict[str, NDArray[Any]]  # each [window]; NULL is None, or a column that is absent
_Pairs = tuple[NDArray[np.intp], ...]  # window, quantity, higher group, lower group
_PAIR_AXES = (1, 2, 3)


def judge_windows(comparison: GroupComparison | Reason, groups: NDArray[np.object_]) -> WindowColumns:
    """Return the fields of `criteria.Judgement`. `groups` has the names, as [window, group]."""
    columns = {"verdict": np.full(len(groups), Verdict.NOT_ASSESSABLE.value, object)}
    if isinstance(comparison, Reason):
        return columns | {"reason": np.full(len(groups), comparison.value, object)}
    assessed = comparison.compared.any((1, 2))
    columns["reason"] = np.full(len(groups), None) if assessed.all() else _why_no_pair(comparison).astype(object)
    if assessed.any():
        judged = _judge_pairs(comparison if assessed.all() else comparison.at(assessed), groups[assessed])
        for name, values in judged.items():
            columns.setdefault(name, np.full(len(groups), None))[assessed] = values
    return columns


def _judge_pairs(comparison: GroupComparison, groups: NDArray[np.object_]) -> WindowColumns:
    gaps, assessable = comparison.gaps(), comparison.assessable
    over = comparison.excess(gaps)
    beyond, apart = assessable & (over.low > 0), pairs_of(comparison.informative) & (over.low > 0)
    undecided = assessable & (over.high > 0)
    in_doubt = apart | assessable & ~(over.high <= 0)
    verdicts = decide(comparison, _any_pair(beyond), _any_pair(in_doubt))
    candidates = _first_with_pairs(_on_harmful_error(comparison, beyond), beyond, apart, undecided, assessable)
    window, quantity, high, low = pair = _deciding_pairs(gaps, over, candidates)
    either_order = np.asarray((beyond | beyond.swapaxes(2, 3)).any(1))
    compared = comparison.compared.any(1) if isinstance(comparison, BandComparison) else comparison.compared.all(1)
    columns = {
        "verdict": verdicts,
        "reason": _reasons(comparison, verdicts, _any_pair(apart), _any_pair(undecided)),
        "group_high": groups[window, high],
        "group_low": groups[window, low],
        **dict(zip(("gap", "ci_low", "ci_high"), gaps.at(pair), strict=True)),
        "pairs_beyond": either_order.sum((1, 2)) // 2,
        "widest_gap": np.where(assessable, gaps.value, -np.inf).max(_PAIR_AXES),
        "groups_unassessed": (~compared).sum(1),
        "missing_could_overturn": _missing_could_overturn(comparison, verdicts),
        "tolerance": np.broadcast_to(comparison.tolerance, gaps.value.shape)[pair],
    }
    if isinstance(comparison, RateComparison | LikeComparison) and comparison.limits:
        first, second = comparison.rates_of(pair)
        on_size = gaps.at(pair).plus(-columns["tolerance"])
        columns |= ratio_columns(comparison.limits, first, second, on_size, bool(comparison.rules.min_ratio))
    if isinstance(comparison, BandComparison):
        return columns | {"score_low": comparison.edges[quantity, 0], "score_high": comparison.edges[quantity, 1]}
    assert isinstance(comparison, ComparisonByMetric)
    return columns | {"metric": np.array([metric.name for metric in comparison.metrics])[quantity]}


def _any_pair(pairs: Flags) -> Flags:
    return np.asarray(pairs.any(_PAIR_AXES))


def _why_no_pair(comparison: GroupComparison) -> NDArray[np.str_]:
    windows, groups = comparison.cells["n"].shape
    if groups < 2:
        return np.full(windows, Reason.ONE_GROUP.value)
    metric = comparison.metrics[0] if isinstance(comparison, ComparisonByMetric) else METRICS["base_rate"]
    everyone = {name: values.sum(1) for name, values in comparison.cells.items()}
    too_few = np.where(comparison.cases.any((1, 2)), Reason.TOO_FEW_CASES, Reason.NO_CASES)
    if isinstance(comparison, LikeComparison):
        too_few = np.where(comparison.incomplete == "", too_few, comparison.incomplete)
    return np.where(awaiting_outcomes(metric, everyone), Reason.OUTCOMES_PENDING, too_few)


def _reasons(comparison: GroupComparison, verdicts: Verdicts, apart: Flags, undecided: Flags) -> NDArray[np.object_]:
    reasons = np.select(
        [verdicts == Verdict.BEYOND, apart, undecided],
        ["", Reason.SMALL_GROUP_APART, Reason.INTERVAL_TOO_WIDE],
        comparison.incomplete,
    )
    return np.where(reasons == "", np.array(None), reasons)


def _on_harmful_error(comparison: GroupComparison, pairs: Flags) -> Flags:
    if not isinstance(comparison, RateComparison):
        return pairs
    is_harmful = np.array([metric.name == comparison.rules.harmful_error for metric in comparison.metrics])
    return np.asarray(pairs & is_harmful[:, None, None])


def _first_with_pairs(*choices: Flags) -> Flags:
    """Return, for each window, the first of the choices that flags any of its pairs."""
    chosen = choices[-1].copy()
    for pairs in choices[-2::-1]:
        windows = _any_pair(pairs)
        chosen[windows] = pairs[windows]
    return chosen


def strength_of(over: Estimate) -> Floats:
    """How many interval widths a gap lies above its limit; negative below it."""
    half_width = np.where(over.value > 0, over.value - over.low, over.high - over.value)
    return np.asarray(over.value / np.maximum(half_width, 1e-12))


def _deciding_pairs(gaps: Estimate, over: Estimate, candidates: Flags) -> _Pairs:
    """Return each window's strongest candidate."""
    strength = np.where(candidates, strength_of(over), -np.inf)
    window = np.arange(len(strength))
    strongest: NDArray[np.intp] = strength.reshape(len(window), -1).argmax(1)
    quantity, first, second = np.unravel_index(strongest, strength.shape[1:])
    in_order = gaps.value[window, quantity, first, second] >= 0
    high, low = np.where(in_order, (first, second), (second, first))
    return window, quantity, high, low


def _missing_could_overturn(comparison: GroupComparison, verdicts: Verdicts) -> NDArray[np.object_]:
    """False where nothing is missing, and None where that cannot be told."""
    on_decisions_only = isinstance(comparison, ComparisonByMetric) and not comparison.metrics[0].needs_outcomes
    is_missing = comparison.cells["unobserved"].any(1) & (not on_decisions_only)
    could = np.where(is_missing, np.array(None), False)
    if isinstance(comparison, ShareComparison) and (firm := is_missing & (verdicts != Verdict.INCONCLUSIVE)).any():
        could[firm] = missing_could_overturn(comparison.at(firm), verdicts[firm])
    return could
