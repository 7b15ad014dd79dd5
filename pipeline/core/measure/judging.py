"""Judge a parity on all pairs of groups, so that its verdict never depends on the reference group."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.all_pairs import GroupComparison
from equita.pipeline.core.measure.assessability import awaiting_outcomes
from equita.pipeline.core.measure.count_arrays import person_column
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers, either
from equita.pipeline.core.measure.other_outcomes import OtherOutcomes
from equita.pipeline.core.measure.tolerance import ratio_columns, ratio_limits, strength_of, worst
from equita.schemas.like_cases import MIN_ALIKE
from equita.schemas.views.view import BAND_EDGES
from equita.schemas.vocabulary import LABELLED, METRICS, Reason, Verdict

WindowColumns = dict[str, NDArray[Any]]  # each [window]; NULL is None, or a column that is absent
TERMS_AT_ONCE = 250_000  # pairs of groups, times their windows and their metrics, bands or segments
# Calibration is not called `within` on bands that hold less than this share of a group.
_MIN_BAND_COVERAGE = 0.5
# What a pair says of the verdict, from the least to the most. The last is beyond on the error that harms the person.
_NOTHING, _WITHIN, _TOO_WIDE, _APART, _BEYOND, _HARMFUL = range(6)


@dataclass(frozen=True)
class Judgement:
    """Some of the columns of the `criteria` view, for one window."""

    verdict: Verdict
    reason: Reason | None = None
    groups_unassessed: int | None = None
    incomplete: str = ""  # why the assessable pairs do not cover the whole parity, whatever `reason` says first


class _Says(NamedTuple):
    """What each pair says over all its quantities, as [window, pair]."""

    rank: Floats
    strength: Floats
    deciding: Floats  # twice the quantity that has both, and one more if the second group is then the higher
    widest: Floats  # -inf if the pair cannot be assessed
    overturned: Floats
    coverage: Floats


def judge(comparison: GroupComparison | Reason) -> Judgement:
    """Return the verdict on the comparison of one window."""
    columns = judge_windows(comparison, 1)
    row: dict[str, Any] = {field.name: columns[field.name][0] for field in fields(Judgement) if field.name in columns}
    verdict, reason = row.pop("verdict"), row.pop("reason")
    return Judgement(Verdict(verdict), reason and Reason(reason), **row)


def judge_windows(comparison: GroupComparison | Reason, windows: int) -> WindowColumns:
    """Return the columns of the `criteria` view but `cases_needed`, and `Judgement.incomplete`."""
    columns = {"verdict": np.full(windows, Verdict.NOT_ASSESSABLE.value, object)}
    if isinstance(comparison, Reason):
        return columns | {"reason": np.full(windows, comparison.value, object)}
    one, other = np.triu_indices(comparison.names.shape[1], 1)
    says = _what_pairs_say(comparison, one, other)
    incomplete, assessed = _incomplete(comparison, says, one, other), (says.widest >= 0).any(1)
    columns |= {"reason": _why_no_pair(comparison, incomplete).astype(object), "incomplete": incomplete}
    if assessed.any():
        own = comparison if assessed.all() else comparison.at(assessed)
        judged = _judge_pairs(own, _Says(*(each[assessed] for each in says)), one, other, incomplete[assessed])
        for name, values in judged.items():
            columns.setdefault(name, np.full(windows, None))[assessed] = values
    return columns


def _what_pairs_say(comparison: GroupComparison, one: Integers, other: Integers) -> _Says:
    """Compare the pairs, some at a time, in the windows in which two groups have cases enough."""
    says, active = np.zeros((len(_Says._fields), len(comparison.names), len(one))), comparison.compared.any((1, 2))
    _Says(*says).widest[:] = -np.inf
    own = comparison if active.all() else comparison.at(active)
    each = own.parts["n"].shape[-1] if own.parity.compare == "within_segments" else own.cases.shape[1]
    is_harmful = np.array([[(metric.subject or metric.name) == own.rules.harmful_error] for metric in own.metrics])
    step = 1 + TERMS_AT_ONCE // max(each * active.sum(), 1)
    for some in (slice(start, start + step) for start in range(0, len(one) * active.any(), step)):
        found = own.pairs(one[some], other[some])
        informative = own.informative.take(one[some], -1) & own.informative.take(other[some], -1)
        ranks, strengths = [], []
        for over in (worst(found.excesses[direction::2]) for direction in (0, 1)):
            if_assessed = np.where(over.low > 0, _BEYOND + is_harmful, _WITHIN + (over.high > 0))
            ranks.append(np.where(found.assessable, if_assessed, _APART * (informative & (over.low > 0))))
            strengths.append(strength_of(over))
        shape = active.sum(), -1, len(one[some])
        says[:, active, some] = (
            *_strongest(np.stack(ranks, 2).reshape(shape), np.stack(strengths, 2).reshape(shape)),
            np.where(found.assessable, abs(found.gap.value), -np.inf).max(1),
            (found.assessable & found.overturned).any(1),
            np.broadcast_to(found.coverage, found.assessable.shape)[:, 0],
        )
    return _Says(*says)


def _strongest(ranks: NDArray[Any], strengths: Floats) -> tuple[Floats, Floats, Integers]:
    """Along the second axis: the highest rank, the greatest strength among those that have it, and its position."""
    top = ranks.max(1)
    among = np.where(ranks == top[:, None], strengths, -np.inf)
    return top, among.max(1), among.argmax(1)


def _judge_pairs(
    comparison: GroupComparison, says: _Says, one: Integers, other: Integers, incomplete: NDArray[np.str_]
) -> WindowColumns:
    (rank, _, pair), window = _strongest(says.rank, says.strength), np.arange(len(incomplete))
    quantity, is_reversed = np.divmod(says.deciding[window, pair].astype(int), 2)
    distinct, place = np.unique(pair, return_inverse=True)
    found, at = comparison.pairs(one[distinct], other[distinct]), (window, quantity, place)
    gap, tolerance = found.gap.at(at), np.broadcast_to(found.tolerance, found.gap.value.shape)[at]
    turned = np.where(gap.value == 0, is_reversed, gap.value < 0).astype(bool)
    high, low = np.where(turned, (other[pair], one[pair]), (one[pair], other[pair]))
    doubts = [rank >= _BEYOND, rank == _APART, rank == _TOO_WIDE]
    reasons = np.select(doubts, ["", Reason.SMALL_GROUP_APART, Reason.INTERVAL_TOO_WIDE], incomplete)
    verdicts = np.select([rank >= _BEYOND, reasons == ""], [Verdict.BEYOND, Verdict.WITHIN], Verdict.INCONCLUSIVE)
    is_assessed, (in_window, in_pair) = np.zeros(comparison.names.shape, bool), np.nonzero(says.widest >= 0)
    is_assessed[in_window, one[in_pair]] = is_assessed[in_window, other[in_pair]] = True
    is_assessed &= comparison.by_band | comparison.compared.all(1)
    columns = {
        "verdict": verdicts,
        "reason": np.where(reasons == "", np.array(None), reasons),
        "group_high": comparison.names[window, high],
        "group_low": comparison.names[window, low],
        **dict(zip(("gap", "ci_low", "ci_high"), either(turned, gap.opposite.plus(0), gap), strict=True)),
        "pairs_beyond": (says.rank >= _BEYOND).sum(1),
        "widest_gap": says.widest.max(1),
        "groups_unassessed": (comparison.is_present & ~is_assessed).sum(1),
        "missing_could_overturn": OtherOutcomes(comparison, incomplete == "").missing_could_overturn(verdicts),
        "tolerance": tolerance,
    }
    if limits := ratio_limits(comparison.metrics[0], comparison.rules.min_ratio):
        first, second = found.first.at(at), found.second.at(at)
        rates = either(turned, second, first), either(turned, first, second)
        columns |= ratio_columns(limits, *rates, tolerance, bool(comparison.rules.min_ratio))
    if comparison.by_band:
        return columns | {edge: comparison.parts[edge][window, high, quantity] for edge in BAND_EDGES}
    return columns | {"metric": np.array([metric.name for metric in comparison.metrics])[quantity]}


def _incomplete(comparison: GroupComparison, says: _Says, one: Integers, other: Integers) -> NDArray[np.str_]:
    """Why the assessable pairs do not cover the whole parity, which rules out `within`; "" if they do."""
    compared, lacking = comparison.compared, comparison.unassessable_groups.any(1)
    # Quarantined cases rule it out if, as all yeses or all noes, they could take a pair over a limit.
    overturned = says.overturned.any(1) & ~np.isin(says.rank, (_TOO_WIDE, _BEYOND, _HARMFUL)).any(1)
    large = compared[:, 0, one] & compared[:, 0, other]
    if comparison.by_band:
        covered, labelled = (comparison.cases * compared).sum(1), comparison.cases.sum(1)
        uncovered = (labelled >= comparison.min_cases) & (covered < _MIN_BAND_COVERAGE * labelled)
        hidden = bool(comparison.rules.outcome and comparison.rules.outcome.observed_for != "all")
        reasons = [(hidden, Reason.OUTCOMES_HIDDEN), (uncovered.any(1), Reason.SCORES_NOT_COVERED)]
    elif comparison.parity.compare == "like_cases":  # two large groups have almost none, or none were sought
        drawn = comparison.parts[person_column(comparison.metrics[0], "drawn")][:, one, other] > 0
        unlike, are_two = large & (says.coverage < MIN_ALIKE), comparison.is_present.sum(1) <= 2
        reasons = [
            (comparison.cells["absent"].any(1), Reason.ROWS_NOT_AT_HAND),
            ((unlike & (drawn | are_two[:, None])).any(1), Reason.FEW_LIKE_CASES),
            (unlike.any(1), Reason.TOO_MANY_GROUPS),
        ]
    else:  # within segments, two large groups may share too few
        segregated = (large & (says.widest < 0)).any(1)
        reasons = [(segregated, Reason.GROUP_NOT_ASSESSABLE), (~compared.any(2).all(-1), Reason.METRIC_NOT_ASSESSABLE)]
    flags, codes = zip(*reasons, (lacking, Reason.GROUP_NOT_ASSESSABLE), (overturned, Reason.QUARANTINED), strict=True)
    return np.asarray(np.select(flags, [code.value for code in codes], ""))


def _why_no_pair(comparison: GroupComparison, incomplete: NDArray[np.str_]) -> NDArray[np.str_]:
    metric = METRICS["base_rate"] if comparison.by_band else comparison.metrics[0]
    everyone = {name: comparison.cells[name].sum(1) for name in (*LABELLED, "pending")}
    is_unlike: Flags = (incomplete != "") & (comparison.parity.compare == "like_cases")
    return np.select(
        [comparison.is_present.sum(1) < 2, awaiting_outcomes(metric, everyone), is_unlike],
        [Reason.ONE_GROUP, Reason.OUTCOMES_PENDING, incomplete],
        np.where(comparison.cases.any((1, 2)), Reason.TOO_FEW_CASES, Reason.NO_CASES),
    )
