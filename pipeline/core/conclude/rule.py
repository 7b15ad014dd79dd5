"""Page one's rule for each pair of groups: enough months, and one 5% for the whole page.

See docs/reference/conclusion.md.
"""

from collections.abc import Mapping
from functools import cache, partial

import numpy as np
import polars as pl

from equita.pipeline.core.measure.compare import Comparison, compare
from equita.pipeline.core.measure.count_arrays import (
    CountArrays,
    first_that_holds,
    person_column,
    take,
    total,
    with_columns,
)
from equita.pipeline.core.measure.intervals import Flags, newcombe, ratio
from equita.pipeline.core.measure.pairs import Pairs
from equita.pipeline.core.measure.tolerance import strength_of, worst
from equita.schemas.vocabulary import ALPHA, Metric, Reason, Verdict

_CHANGED_ALPHA = 0.01  # older months are left out once their gap differs from the later ones' at this α
_NEW_GAP_ALPHA = 0.2  # lenient, since an error here costs a green page, and never gives a red one
_MIN_EXPECTED = 20  # cases: chance then halves them once in 200 times
_MIN_RARE_ANSWERS = 5  # under this, Wilson's interval is too narrow for so many comparisons of a ratio


def alpha_beyond(tried: float, families: int, spans: int) -> float:
    """The chosen criterion has half of the 5%, and all else the other half. Each is divided among its comparisons."""
    return ALPHA / families / max(tried, 1) / spans


def alpha_within(spans: int) -> float:
    """Every pair must be within, so this is not divided among them, but a gap has a chance on each span."""
    return ALPHA if spans == 1 else ALPHA / 2


def judge_pairs(metric: Metric, pairs: Pairs, strict: float, groups: Mapping[str, int], allowed: Flags) -> pl.DataFrame:
    """The pairs that have a verdict: with it, its `reason`, the `span` to state it on, `alpha` and `strength`.

    `strict` is their `alpha_beyond`. A gap is stated at the α of the view `gaps`, given each attribute's `groups`.
    Only the `allowed` spans of each pair count. `side` is the gap's sign, and `is_apart` whether it is surely not 0.
    """
    spans, compared = len(pairs.cells["n"]), cache(partial(compare, metric, pairs))
    others = pairs.keys["attribute"].replace_strict(groups, default=2, return_dtype=pl.Int64).to_numpy() - 1
    alpha = np.maximum(ALPHA / np.maximum(others, 1), strict)
    stated, tight, loose = compare(metric, pairs, alpha), compared(strict), compared(alpha_within(spans))
    usable = stated.assessable & allowed & _unchanged(metric, pairs)
    beyond = (usable & tight.beyond & _has_answers(metric, tight)).any(0)
    alone = compare(metric, pairs._replace(cells=take(pairs.cells, slice(1))), _NEW_GAP_ALPHA)
    # Older months must not average away a gap that the period itself shows, though too few cases make it beyond.
    is_new = alone.assessable & (alone.over.value > 0) & (alone.gap.low * alone.gap.high > 0)
    suspect = (usable & compared(ALPHA).beyond).any(0) | is_new[0]
    has_stopped = _has_stopped(metric, pairs, stated)
    within = (usable & loose.within).any(0) & ~suspect & ~beyond & ~has_stopped
    # The longest span that bears the verdict out: a quarter that happened to cross the line overstates its gap.
    fitting = usable & np.where(beyond, stated.beyond, loose.within | ~within)
    span = spans - 1 - fitting[::-1].argmax(0)
    at = span, np.arange(len(span))
    only_quarantine = ~suspect & (usable & loose.overturned & ~loose.too_wide).any(0)
    return with_columns(
        pairs.keys,
        verdict=first_that_holds((beyond, Verdict.BEYOND), (within, Verdict.WITHIN), otherwise=Verdict.INCONCLUSIVE),
        reason=first_that_holds(
            (~beyond & has_stopped, Reason.GROUP_NOT_ASSESSABLE),
            (~beyond & ~within & only_quarantine, Reason.QUARANTINED),
            (~beyond & ~within, Reason.INTERVAL_TOO_WIDE),
        ),
        span=span,
        alpha=alpha,
        side=np.sign(stated.gap.value[at]),
        is_apart=(usable & (stated.gap.low * stated.gap.high > 0)).any(0),
        strength=strength_of(stated.over.at(at)),
    ).filter(np.asarray(usable.any(0)))


def _has_stopped(metric: Metric, pairs: Pairs, found: Comparison) -> Flags:
    """Flag the pairs of which a group has, in the period, under half its usual share of cases with the metric.

    Its outcomes or amounts have stopped coming, and older months cannot vouch for it.
    """
    stopped = np.zeros(pairs.keys.height, bool)
    mature = pairs.cells["n"] - pairs.cells.get("immature", 0) * metric.needs_outcomes
    for side, cases in zip(pairs.sides(mature), found.cases, strict=True):
        due = pairs.strata.pair.sum(side) if pairs.strata else side
        expected = due[0] * np.nan_to_num(ratio(cases[-1], due[-1]))
        stopped |= (expected >= _MIN_EXPECTED) & (cases[0] < expected / 2)
    return stopped


def _unchanged(metric: Metric, pairs: Pairs) -> Flags:
    """Flag the spans up to the first whose added months have a measurably different gap from the later ones."""
    if len(pairs.cells["n"]) == 1:
        return np.ones((1, 1), bool)
    later, added = (
        compare(metric, pairs._replace(cells=cells), _CHANGED_ALPHA)
        for cells in (take(pairs.cells, slice(-1)), _added(metric, pairs.cells))
    )
    change = newcombe(added.gap, later.gap)
    changed = added.assessable & later.assessable & ((change.low > 0) | (change.high < 0))
    return np.vstack([np.ones_like(changed[:1]), changed.cumsum(0) == 0])


def _added(metric: Metric, cells: CountArrays) -> CountArrays:
    """The months that each span adds. Sums over people do not subtract, so those months get their share of them."""
    cases = total(cells, metric.denominator)
    share = np.nan_to_num(ratio(np.diff(cases, axis=0), cases[1:]))
    of_people = {person_column(metric, figure) for figure in ("people", "pairs", "excess", "counted_again")}
    # A dimension with very many levels lacks its older windows, and so has no cell in the longer spans.
    return {
        name: values[1:] * share if name in of_people else np.diff(values, axis=0) * (cases[1:] > 0)
        for name, values in cells.items()
    }


def _has_answers(metric: Metric, found: Comparison) -> Flags:
    """Whether the gap's size alone is beyond, or the two groups have enough of the rarer answer for a ratio."""
    if not metric.is_rate:
        return np.ones(1, bool)
    yeses = found.first.value * found.cases[0] + found.second.value * found.cases[1]
    rarer = np.minimum(yeses, found.cases[0] + found.cases[1] - yeses).round()
    return np.asarray((worst(found.excesses[:2]).low > 0) | (rarer >= _MIN_RARE_ANSWERS))
