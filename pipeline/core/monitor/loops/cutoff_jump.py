"""Test whether the decision itself changes what is recorded, by the jump in recorded positives at the cut-off.

Cases just above and just below the cut-off are alike, so a jump between them comes from the decision. This is a
fuzzy regression discontinuity: a local linear fit on each side, and the outcome's jump over the decision's.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.gap_series import trailing_sum
from equita.pipeline.core.monitor.history import History
from equita.schemas.counts import CUTOFF_BIN_WIDTH
from equita.schemas.spec import OutcomeSpec, YesNo

MIN_Z = 3.7
Z_95 = 1.96
# In the share of recorded positives. Both shrink with a rare outcome.
_MIN_JUMP = 0.03  # less may be the curve that a straight line misses
_RULED_OUT = 0.1  # "no jump" needs an interval that excludes one of this size
_MIN_EVENTS = 10  # of the rarer outcome, near the cut-off
_POOLED_MONTHS = (12, 36)  # the longer span serves where the shorter shows no jump
_NEAR_SHARE = 0.4  # of a window's cases: the nearest to the cut-off are fitted,
_MAX_SHARE_OF_SIDE = 0.6  # but no more than this share of either side's
_MIN_BINS = 3  # that hold a case, on each side
_MIN_CASES = 30  # on each side, pooled
_MIN_DECISION_JUMP = 0.5  # below it, the score does not decide
_BUNCHING_Z, _BUNCHING_RATIO = 3.0, 1.2

# The first axis of `cutoff_sums`. The first three are weighted moments of the distance from the cut-off.
_MOMENTS, _SQUARED_WEIGHT_MOMENTS, _POSITIVES, _SELECTED = slice(0, 3), slice(3, 6), slice(6, 8), slice(8, 10)
_AT_EDGE, _AT_EDGE_VARIANCE, _NEAR, _DENSITY, _ALL_CASES, _ALL_POSITIVES = range(10, 16)


def cutoff_sums(n: Floats, selected: Floats, positives: Floats, position_sum: Floats) -> Floats:
    """Reduce histograms, each [window, bin], to what the test adds up over windows: [sum, below or above, window].

    Each window has its own cut-off, since a rule that fills a quota moves it. Where the last no and the first yes
    lie in two bins, each counts for half, or one side would come to look crowded.
    """
    refused = n - selected
    misplaced = selected.cumsum(1) - selected + refused.sum(1, keepdims=True) - refused.cumsum(1)
    misplaced = np.where(n > 0, misplaced, np.inf)
    lowest, highest = misplaced.argmin(1), n.shape[1] - 1 - misplaced[:, ::-1].argmin(1)
    position = position_sum / np.maximum(n, 1)
    below, above = (_sums_around(cut[:, None], n, selected, positives, position) for cut in (lowest, highest))
    return (below + above) / 2


def _sums_around(cut: Integers, n: Floats, selected: Floats, positives: Floats, position: Floats) -> Floats:
    window = np.arange(len(n))[:, None]

    def by_side(values: Floats, steps: int) -> Floats:
        """Return the bins as [side, window, steps away]. The cut-off lies within its bin, which is on neither side."""
        bins = cut + np.array([-1, 1])[:, None, None] * np.arange(1, steps + 1)
        gathered: Floats = np.pad(values, ((0, 0), (steps, steps)))[window, bins + steps]
        return gathered

    within = by_side(n, n.shape[1]).cumsum(2)
    for_share = (within.sum(0) < _NEAR_SHARE * n.sum(1, keepdims=True)).sum(1)
    for_side = (within < _MAX_SHARE_OF_SIDE * within[..., -1:]).sum(2).min(0)
    steps = np.maximum(np.minimum(for_share, for_side) + 1, _MIN_BINS)
    reach, widest = (steps + 0.5) * CUTOFF_BIN_WIDTH, steps.max(initial=0) + 1
    cases, yeses, found, positions = (by_side(values, widest) for values in (n, selected, positives, position))
    distance = np.minimum(abs(positions - position[window, cut]) / reach[:, None], 1)
    weight = 1 - distance
    edge = weight * (6 - 12 * distance)  # the kernel of a local linear estimate of the density at the cut-off
    terms = [
        *(cases * weight**power * distance**order for power in (1, 2) for order in range(3)),
        *(values * weight * distance**order for values in (found, yeses) for order in range(2)),
        cases * edge,
        cases * edge**2,
        cases * (weight > 0),
    ]
    sums = [term.sum(2) for term in terms]
    halves = (n[window, cut][:, 0] / 2 + sums[0]) / reach, n.sum(1) / 2, positives.sum(1) / 2
    enough_bins = ((cases * weight > 0).sum(2) >= _MIN_BINS).all(0)
    stacked: Floats = np.stack(np.broadcast_arrays(*sums, *halves)) * enough_bins
    return stacked


@dataclass(frozen=True)
class Jump:
    """The test's result for each number of mature windows, from none to all. NaN: no cut-off could be found."""

    size: Floats  # in the share of recorded positives, from a no to a yes
    error: Floats  # its standard error
    bunched: Flags  # cases crowd on one side, as when people work their way over the cut-off. They fake a jump
    yes_reveals: Flags  # whether the outcomes vary more after a yes, so that it is a no that hides them
    gain: Floats  # per unit of the score's position: see `Calibration`
    cases: Floats  # near the cut-off
    rarer: Floats  # the share of them with the rarer outcome
    windows: Integers  # pooled

    @property
    def z(self) -> Floats:
        return np.where(self.bunched, np.nan, self.size / self.error)

    @property
    def found(self) -> Flags:
        return (abs(self.z) >= MIN_Z) & (abs(self.size) >= np.minimum(_MIN_JUMP, self.rarer / 2))

    @property
    def shapes(self) -> Flags:
        """A negative jump is a decision that prevents what it predicts. Learning from that narrows a gap."""
        return self.found & (self.size > 0)

    @property
    def ruled_out(self) -> Flags:
        small = abs(self.size) + Z_95 * self.error < np.minimum(_RULED_OUT, self.rarer)
        return small & ~(self.found | self.bunched)

    def where(self, keep: Flags, other: "Jump") -> "Jump":
        return Jump(**{name: np.where(keep, values, vars(other)[name]) for name, values in vars(self).items()})


def find_jump(history: History) -> Jump:
    """Test each way of counting the unknown outcomes, and return the gravest result."""
    assert history.cutoff_sums is not None
    jumps = []
    for sums in history.cutoff_sums:
        recent, longer = (_pooled_jump(sums, history, months) for months in _POOLED_MONTHS)
        jumps.append(recent.where(recent.found | recent.bunched, longer))
    return reduce(_graver, jumps)


def _graver(first: Jump, second: Jump) -> Jump:
    """Prefer a jump that shapes the records, then any, then one that is not ruled out, and then the larger z."""
    rank, other_rank = (np.sum([jump.shapes, jump.found, ~jump.ruled_out], axis=0) for jump in (first, second))
    z, other_z = (np.nan_to_num(abs(jump.size / jump.error), nan=-1) for jump in (first, second))
    return first.where(np.where(rank == other_rank, z >= other_z, rank > other_rank), second)


def revealing_decisions(jump: Jump, outcome: OutcomeSpec) -> dict[YesNo, Flags]:
    """Return, for each decision, when it is known to bring to the records what the other one hides."""
    if outcome.observed_for != "all":
        return {outcome.observed_for: np.ones_like(jump.found)}
    return {"yes": jump.shapes & jump.yes_reveals, "no": jump.shapes & ~jump.yes_reveals}


def _pooled_jump(by_window: Floats, history: History, months: int) -> Jump:
    ends, span = np.arange(len(history.calendar) + 1), history.calendar.windows_in(months)
    sums, design_effect = trailing_sum(by_window, ends, span), history.design_effect(months)
    s0, s1, s2 = sums[_MOMENTS]
    with np.errstate(divide="ignore", invalid="ignore"):
        on_value, on_slope = np.array([s2, -s1]) / (s0 * s2 - s1**2)  # they give each side's value at the cut-off
        positives, selected = (on_value * sums[part][0] + on_slope * sums[part][1] for part in (_POSITIVES, _SELECTED))
        q0, q1, q2 = sums[_SQUARED_WEIGHT_MOMENTS]
        rate = (sums[_POSITIVES][0] + 0.5) / (s0 + 1)
        variance = rate * (1 - rate) * (on_value**2 * q0 + 2 * on_value * on_slope * q1 + on_slope**2 * q2)
        decides = selected[1] - selected[0]
        rarer = 0.5 - abs(sums[_POSITIVES][0].sum(0) / s0.sum(0) - 0.5)
        enough = (sums[_NEAR] >= _MIN_CASES).all(0) & (rarer * sums[_NEAR].sum(0) >= _MIN_EVENTS)
        decides = np.where((decides >= _MIN_DECISION_JUMP) & enough, decides, np.nan)
        size = (positives[1] - positives[0]) / decides
        after_no, after_yes = positives[0] - size * selected[0], positives[1] + size * (1 - selected[1])
        sparser, denser = np.sort(sums[_AT_EDGE], axis=0)
        uneven = denser - sparser >= _BUNCHING_Z * np.sqrt(design_effect * sums[_AT_EDGE_VARIANCE].sum(0))
        density, mean = (sums[part].sum(0) / sums[_ALL_CASES].sum(0) for part in (_DENSITY, _ALL_POSITIVES))
        return Jump(
            size=size,
            error=np.sqrt(design_effect * variance.sum(0)) / decides,
            bunched=np.isfinite(size) & uneven & (denser >= _BUNCHING_RATIO * sparser),
            yes_reveals=abs(after_yes - 0.5) <= abs(after_no - 0.5),
            gain=size * density / (mean * (1 - mean)),
            cases=sums[_NEAR].sum(0),
            rarer=rarer,
            windows=np.minimum(ends, span),
        )
