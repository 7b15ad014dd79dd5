"""Searches the groups' ROC curves for the most accurate thresholds that equalise a criterion (Hardt et al. 2016).

Accuracy prices both errors alike, which no lender or court does, and with a rare outcome it favours a yes to nobody.
The logged share of yes reflects the real prices, so the search stays near it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.roc import RATE_TOLERANCE, RocCurve, ThresholdRule
from equita.schemas.views.remedies import VOLUME_LEEWAY

_GRID = np.linspace(0, 1, 1001)


@dataclass(frozen=True)
class GroupThresholds:
    rules: list[ThresholdRule]  # one per curve
    limiting: int | None = None  # the curve that the others are brought down to


def single_threshold(curve: RocCurve, share_of_yes: float) -> ThresholdRule:
    return curve.rule_at(_best(curve.tp - curve.fp, curve.selection_rate, share_of_yes))


def _equal_rate(rate: str, curves: Sequence[RocCurve], share_of_yes: float) -> GroupThresholds:
    return _best_positions(curves, [_first_reaching(getattr(curve, rate)) for curve in curves], share_of_yes)


def _predictive_parity(curves: Sequence[RocCurve], share_of_yes: float) -> GroupThresholds | None:
    """Equalises PPV. Returns None if one group's best PPV is below another's base rate."""
    ppv = [curve.tp[curve.tp > 0] / (curve.tp + curve.fp)[curve.tp > 0] for curve in curves]
    lowest, highest = max(values[-1] for values in ppv), min(values.max() for values in ppv)
    if lowest > highest:
        return None
    targets = lowest + (highest - lowest) * _GRID
    return _best_positions(curves, [_last_reaching(curve, targets) for curve in curves], share_of_yes)


def _equalized_odds(curves: Sequence[RocCurve], share_of_yes: float) -> GroupThresholds:
    hulls = np.array([curve.best_tpr(_GRID) for curve in curves])
    tpr = hulls.min(axis=0)
    positives, negatives = sum(curve.tp[-1] for curve in curves), sum(curve.fp[-1] for curve in curves)
    tp, fp = positives * tpr, negatives * _GRID
    best = _best(tp - fp, (tp + fp) / (positives + negatives), share_of_yes)
    limiting = int(hulls[:, best].argmin()) if np.ptp(hulls[:, best]) > RATE_TOLERANCE else None
    return GroupThresholds([curve.rule_reaching(_GRID[best], tpr[best]) for curve in curves], limiting)


def _equal_shares(curves: Sequence[RocCurve], share_of_yes: float) -> GroupThresholds:
    return GroupThresholds([curve.rule_selecting(share_of_yes) for curve in curves])


Solver = Callable[[Sequence[RocCurve], float], GroupThresholds | None]

SOLVERS_WITHOUT_OUTCOMES: dict[str, Solver] = {"demographic_parity": _equal_shares}
SOLVERS: dict[str, Solver] = {
    "demographic_parity": partial(_equal_rate, "selection_rate"),
    "equal_opportunity": partial(_equal_rate, "tpr"),
    "equalized_odds": _equalized_odds,
    "predictive_parity": _predictive_parity,
}


def leeway(share_of_yes: float) -> float:
    return min(VOLUME_LEEWAY, share_of_yes / 4, (1 - share_of_yes) / 4)


def _best(gain: Floats, volume: Floats, share_of_yes: float) -> int:
    """Returns the index of the candidate with most gain near the logged share of yes, else of the nearest one."""
    excess = np.maximum(abs(volume - share_of_yes) - leeway(share_of_yes), 0)
    return int(np.where(excess == excess.min(), gain, -np.inf).argmax())


def _best_positions(curves: Sequence[RocCurve], positions: Sequence[Floats], share_of_yes: float) -> GroupThresholds:
    """Returns the rules for the best common value of a rate. `positions` has where each curve meets each value."""
    along = list(zip(curves, positions, strict=True))
    gain = np.sum([curve.at(where, curve.tp - curve.fp) for curve, where in along], axis=0)
    selected = np.sum([curve.at(where, curve.selected) for curve, where in along], axis=0)
    best = _best(gain, selected / sum(curve.selected[-1] for curve in curves), share_of_yes)
    return GroupThresholds([curve.rule_at(where[best]) for curve, where in along])


def _first_reaching(rate: Floats) -> Floats:
    after = np.searchsorted(rate, _GRID).clip(1, len(rate) - 1)
    step = rate[after] - rate[after - 1]
    return np.asarray(after - 1 + (_GRID - rate[after - 1]) / np.where(step > 0, step, 1))


def _last_reaching(curve: RocCurve, ppv: Floats) -> Floats:
    """Returns, for each value of `ppv`, the position of the lowest threshold that still reaches it."""
    surplus = curve.tp - ppv[:, None] * (curve.tp + curve.fp)
    end = surplus.shape[1] - 1
    last = end - (surplus[:, ::-1] >= -1e-9).argmax(axis=1)
    here, beyond = (surplus[np.arange(len(ppv)), position] for position in (last, np.minimum(last + 1, end)))
    positions: Floats = last + np.where(last < end, here.clip(0) / np.maximum(here - beyond, 1e-12), 0)
    return positions
