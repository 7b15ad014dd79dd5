"""Judge a fairness criterion on all pairs of groups, so that its verdict never depends on the reference group."""

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules, awaiting_outcomes, verdict_obstacle
from equita.pipeline.core.measure.comparisons import (
    BandComparison,
    ComparisonByMetric,
    GroupComparison,
    RateComparison,
    ShareComparison,
)
from equita.pipeline.core.measure.count_arrays import GROUP_COLUMNS, CountArrays, to_arrays
from equita.pipeline.core.measure.intervals import Estimate, Flags, mover_ratio
from equita.pipeline.core.measure.tolerance import excess
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA, CRITERIA, METRICS, Reason, Role, Verdict

_PAIR_AXES = (-3, -2, -1)


@dataclass(frozen=True)
class Judgement:
    """The columns of the `criteria` view, but for `cases_needed`."""

    verdict: Verdict
    reason: Reason | None = None
    metric: str | None = None
    group_high: str | None = None
    group_low: str | None = None
    gap: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    score_low: float | None = None
    score_high: float | None = None
    pairs_beyond: int | None = None
    widest_gap: float | None = None
    groups_unassessed: int | None = None
    missing_could_overturn: bool | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    on_ratio: bool | None = None


@dataclass(frozen=True)
class WindowCounts:
    """One attribute's counts in one window, or summed over several."""

    groups: list[str]
    cells: CountArrays
    score_counts: pl.DataFrame
    rules: VerdictRules

    @classmethod
    def of(cls, group_counts: pl.DataFrame, score_counts: pl.DataFrame, spec: Spec) -> "WindowCounts":
        rules = VerdictRules.of(spec, str(group_counts["attribute"].first()))
        return cls(group_counts["group_name"].to_list(), to_arrays(group_counts, spec), score_counts, rules)

    def comparison(self, criterion: str, alpha: float = ALPHA) -> GroupComparison | Reason:
        """Return what the criterion compares in this window, or why this log cannot show it."""
        metrics = tuple(METRICS[name] for name in CRITERIA[criterion].metrics)
        if not metrics:
            return self._band_comparison(alpha)
        if blocked := verdict_obstacle(metrics[0], self.rules):
            return blocked
        return (RateComparison if metrics[0].is_rate else ComparisonByMetric)(self.cells, self.rules, alpha, metrics)

    def _band_comparison(self, alpha: float) -> GroupComparison | Reason:
        if not self.rules.score:
            return Reason.NO_SCORE
        if not self.rules.outcome:
            return Reason.NO_OUTCOME
        rows = self.score_counts
        lows, first, band = np.unique(rows["score_low"].to_numpy(), return_index=True, return_inverse=True)
        position = {name: index for index, name in enumerate(self.groups)}
        group = np.array([position[name] for name in rows["group_name"].to_list()], dtype=int)
        sums = rows.drop(*GROUP_COLUMNS, "score_low", "score_high", strict=False).columns
        bands = {name: np.zeros((len(lows), len(self.groups))) for name in sums}
        for name, table in bands.items():
            table[band, group] = rows[name].to_numpy()
        edges = np.column_stack([lows, rows["score_high"].to_numpy()[first]])
        return BandComparison(self.cells, self.rules, alpha, bands, edges)


def judge(
    criterion: str, group_counts: pl.DataFrame, score_counts: pl.DataFrame, spec: Spec, alpha: float = ALPHA
) -> Judgement:
    """Return the verdict on one attribute, from one row per group (and per score band) of `with_people`."""
    window = WindowCounts.of(group_counts, score_counts, spec)
    return judge_comparison(window.comparison(criterion, alpha), window.groups)


def unassessable_groups(
    criterion: str, group_counts: pl.DataFrame, score_counts: pl.DataFrame, spec: Spec
) -> tuple[str, ...]:
    """Return the groups behind the reason `group_not_assessable`, from one attribute's rows in one window."""
    window = WindowCounts.of(group_counts, score_counts, spec)
    comparison = window.comparison(criterion)
    return () if isinstance(comparison, Reason) else tuple(compress(window.groups, comparison.unassessable_groups))


def judge_comparison(comparison: GroupComparison | Reason, groups: list[str]) -> Judgement:
    if isinstance(comparison, Reason):
        return Judgement(Verdict.NOT_ASSESSABLE, comparison)
    if not comparison.assessable.any():
        return Judgement(Verdict.NOT_ASSESSABLE, _why_no_pair(comparison))
    gaps, tolerance, limit = comparison.gaps(), comparison.rules.tolerance, comparison.ratio_limit()
    over = excess(gaps, tolerance, limit)
    verdict = Verdict(str(decide(comparison, over)))
    beyond = comparison.assessable & (over.low > 0)
    undecided = comparison.assessable & (over.high > 0)
    apart = comparison.informative & (over.low > 0)
    if verdict == Verdict.BEYOND:
        reason, candidates = None, _harmful_first(comparison, beyond)
    elif apart.any():
        reason, candidates = Reason.SMALL_GROUP_APART, apart
    elif undecided.any():
        reason, candidates = Reason.INTERVAL_TOO_WIDE, undecided
    else:
        reason, candidates = comparison.incomplete, comparison.assessable
    if comparison.rules.few_matched and verdict != Verdict.BEYOND and reason in (None, Reason.INTERVAL_TOO_WIDE):
        reason = Reason.FEW_MATCHED  # more cases like these would not settle a wide interval either
    quantity, high, low = pair = _deciding_pair(gaps, over, candidates)
    judgement = Judgement(
        verdict,
        reason,
        group_high=groups[high],
        group_low=groups[low],
        gap=float(gaps.value[pair]),
        ci_low=float(gaps.low[pair]),
        ci_high=float(gaps.high[pair]),
        pairs_beyond=int(np.triu(beyond.any(0) | beyond.any(0).T).sum()),
        widest_gap=float(gaps.value[comparison.assessable].max()),
        groups_unassessed=_groups_unassessed(comparison),
        missing_could_overturn=_missing_could_overturn(comparison, verdict),
    )
    if limit:
        ratios = mover_ratio(limit.second, limit.first).at(pair)
        value, lowest, highest = (None if np.isnan(part) else float(part) for part in ratios)
        end, over_end = (gaps.low, over.low) if over.low[pair] > 0 else (gaps.high, over.high)
        on_ratio = bool(over_end[pair] > 0 and end[pair] <= tolerance)
        judgement = replace(judgement, ratio=value, ratio_low=lowest, ratio_high=highest, on_ratio=on_ratio)
    if isinstance(comparison, BandComparison):
        return replace(judgement, score_low=comparison.edges[quantity, 0], score_high=comparison.edges[quantity, 1])
    assert isinstance(comparison, ComparisonByMetric)
    return replace(judgement, metric=comparison.metrics[quantity].name)


def decide(comparison: GroupComparison, over: Estimate) -> NDArray[np.str_]:
    """Return the verdict for each set along the leading axes. `over` holds every pair's `excess`, in both orders."""
    apart = over.low > 0
    beyond = (apart & comparison.assessable).any(_PAIR_AXES)
    in_doubt = (~(over.high <= 0) & comparison.assessable) | (apart & comparison.informative)
    within = ~in_doubt.any(_PAIR_AXES) & (comparison.incomplete is None and not comparison.rules.few_matched)
    return np.where(beyond, Verdict.BEYOND, np.where(within, Verdict.WITHIN, Verdict.INCONCLUSIVE))


def holds_throughout(comparison: ShareComparison, verdict: Verdict, lowest: Estimate, highest: Estimate) -> bool:
    """Whether a firm verdict stands wherever each group lies between its lowest and its highest value."""
    least_favourable = (lowest, highest) if verdict == Verdict.BEYOND else (highest, lowest)
    return bool(decide(comparison, comparison.excess_between(*least_favourable)) == verdict)


def roles(chosen: str, judgements: dict[str, Judgement]) -> dict[str, Role]:
    given_up = CRITERIA[chosen].sacrifices
    if CRITERIA[chosen].sacrifices_either:
        given_up = (max(given_up, key=lambda name: judgements[name].widest_gap or 0),)
    return dict.fromkeys(CRITERIA, Role.OTHER) | dict.fromkeys(given_up, Role.SACRIFICED) | {chosen: Role.CHOSEN}


def _why_no_pair(comparison: GroupComparison) -> Reason:
    if len(comparison.cells["n"]) < 2:
        return Reason.ONE_GROUP
    metric = comparison.metrics[0] if isinstance(comparison, ComparisonByMetric) else METRICS["base_rate"]
    everyone = {name: values.sum(keepdims=True) for name, values in comparison.cells.items()}
    if awaiting_outcomes(metric, everyone).all():
        return Reason.OUTCOMES_PENDING
    return Reason.TOO_FEW_CASES if comparison.cases.any() else Reason.NO_CASES


def _harmful_first(comparison: GroupComparison, beyond: Flags) -> Flags:
    """Keep the pairs that are beyond on the error that harms the person, or all of `beyond` if there is none."""
    if isinstance(comparison, RateComparison):
        on_harm = (
            beyond
            & np.array([metric.name == comparison.rules.harmful_error for metric in comparison.metrics])[:, None, None]
        )
        return on_harm if on_harm.any() else beyond
    return beyond


def _deciding_pair(gaps: Estimate, over: Estimate, candidates: Flags) -> tuple[int, int, int]:
    """Return the pair whose gap lies most interval widths above its limit, or fewest below it."""
    half_width = np.where(over.value > 0, over.value - over.low, over.high - over.value)
    strength = over.value / np.maximum(half_width, 1e-12)
    quantity, first, second = np.unravel_index(np.where(candidates, strength, -np.inf).argmax(), strength.shape)
    high, low = (first, second) if gaps.value[quantity, first, second] >= 0 else (second, first)
    return int(quantity), int(high), int(low)


def _groups_unassessed(comparison: GroupComparison) -> int:
    compared = comparison.assessable.any(2)
    return int((~(compared.any(0) if isinstance(comparison, BandComparison) else compared.all(0))).sum())


def _missing_could_overturn(comparison: GroupComparison, verdict: Verdict) -> bool | None:
    on_decisions_only = isinstance(comparison, ComparisonByMetric) and not comparison.metrics[0].needs_outcomes
    if on_decisions_only or not comparison.cells["unobserved"].any():
        return False
    if verdict == Verdict.INCONCLUSIVE or not isinstance(comparison, ShareComparison):
        return None
    lowest, highest = comparison.if_unobserved_known()
    # A group that has too few outcomes to be compared could have enough, were they all known.
    in_doubt = comparison.assessable_if_known & ~(comparison.excess_between(highest, lowest).high <= 0)
    return not holds_throughout(comparison, verdict, lowest, highest) or (
        verdict == Verdict.WITHIN and bool(in_doubt.any())
    )
