"""Measures how much a remedy changes a gap, with a paired interval: both rules decide the same cases."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from equita.pipeline.core.remedies.evaluation import Evaluation
from equita.schemas.vocabulary import ALPHA, CRITERIA, Verdict


def paired_change(before: Evaluation, after: Evaluation, criterion: str) -> dict[str, Any] | None:
    """Returns the figures of `remedy_changes`, or None if no pair of groups has the criterion's rates under both rules.

    The pair is the one furthest apart under either rule, so that a gap that opens is seen like one that closes.
    """
    (_, old), (_, new) = before.compared(criterion), after.compared(criterion)
    if old is None or new is None or np.isnan(widest := np.maximum(then := old.value, now := new.value)).all():
        return None
    series, high, low = pair = np.unravel_index(np.nanargmax(widest), widest.shape)
    data, metric = after.data, CRITERIA[criterion].metrics[series]
    side = (data.group == high).astype(float) - (data.group == low)
    by_person = np.bincount(data.cases.person, side * (after.influence(metric) - before.influence(metric)))
    # Half a case more changes each way (Agresti and Min 2005), or a few changes would look certain.
    variance = (by_person**2).sum() + (np.maximum(before.step(metric), after.step(metric))[[high, low]] ** 2).sum()
    change, margin = float(now[pair] - then[pair]), float(-ndtri(ALPHA / 2) * np.sqrt(variance))
    growth = now[pair] - abs(then[pair])
    matters = now[pair] > data.spec.tolerance_of(data.groups.attribute) / 2
    return {
        "attribute": data.groups.attribute,
        "measured": criterion,
        "metric": metric,
        "group_name": data.groups.names[high],
        "reference": data.groups.names[low],
        "gap_before": float(then[pair]),
        "gap_after": float(now[pair]),
        "change": change,
        "ci_low": change - margin,
        "ci_high": change + margin,
        "widens": bool(growth > max(margin, data.least_effect))
        and bool(matters or after.judge(criterion)["verdict"] == Verdict.BEYOND),
    }
