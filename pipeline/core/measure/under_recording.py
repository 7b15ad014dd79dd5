"""Correct counts and rates for under-recording: only a share of the true outcomes reaches the log.

A true "yes" of the outcome is recorded with probability `detection`, whatever the decision or only `after` one. A true
"no" never reads as a yes. What goes unrecorded is the outcome's yes, so with `yes_predicts = "no"` the negatives grow.
"""

import numpy as np

from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, total
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.intervals import Estimate, Floats, ratio
from equita.schemas.spec import OutcomeSpec, YesNo
from equita.schemas.vocabulary import LABELLED, Metric


def _recorded_and_not(outcome: OutcomeSpec, after: YesNo | None) -> list[tuple[str, str]]:
    """Name, for each decision or only `after` one, the column of the recorded yeses and that of the unrecorded."""
    columns = {"yes": ("tp", "fp"), "no": ("fn", "tn")}
    own = (columns[decision] for decision in ([after] if after else columns))
    return [(first, second) if outcome.yes_predicts == "yes" else (second, first) for first, second in own]


def min_detection(cells: CountArrays, outcome: OutcomeSpec, after: YesNo | None = None) -> Floats:
    """Return the lowest possible detection: any less would need more true outcomes than there are cases."""
    shares = [ratio(cells[seen], cells[seen] + cells[unseen]) for seen, unseen in _recorded_and_not(outcome, after)]
    return np.asarray(np.nan_to_num(np.fmax.reduce(shares)))


def corrected(
    cells: CountArrays, detection: Floats | float, outcome: OutcomeSpec, after: YesNo | None = None
) -> CountArrays:
    true = {name: cells[name] + 0 * detection for name in LABELLED}
    for seen, unseen in _recorded_and_not(outcome, after):
        true[seen] = cells[seen] / detection
        true[unseen] = cells[unseen] + cells[seen] - true[seen]
    return true


def corrected_rate(
    metric: Metric,
    cells: CountArrays,
    detection: Floats,
    outcome: OutcomeSpec,
    alpha: Floats | float,
    after: YesNo | None = None,
) -> Estimate:
    """Return the true rate, with an interval on the effective sample size of its delta-method variance."""
    numerator, denominator = fraction(metric, corrected(cells, detection, outcome, after))
    rate = np.clip(ratio(numerator, denominator), 0, 1)
    spread = np.zeros_like(rate)
    for cell in LABELLED:
        one_case = {name: np.array(float(name == cell)) for name in LABELLED}
        top, bottom = fraction(metric, corrected(one_case, detection, outcome, after))
        spread = spread + cells[cell] * (top - rate * bottom) ** 2
    effective_n = ratio(rate * (1 - rate) * denominator**2, spread)
    effective_n = np.where(effective_n > 1e-9, effective_n, total(cells, metric.denominator) * detection)
    return RateEstimator(metric).estimate(cells, alpha, adjusted=(rate * effective_n, effective_n))


def corrected_share(positives: Floats, detection: Floats, outcome: OutcomeSpec) -> Floats:
    """Return the true share of positives in a set of cases, from the recorded one."""
    true = positives / detection if outcome.yes_predicts == "yes" else 1 - (1 - positives) / detection
    return np.clip(true, 0, 1)


def detection_to_reach(metric: Metric, cells: CountArrays, target: Floats, outcome: OutcomeSpec) -> Floats:
    """Return the detection at which the true rate equals `target`; NaN if the counts allow none.

    Numerator and denominator are both linear in 1/detection, so two points give the root.
    """

    def excess(detection: float) -> Floats:
        numerator, denominator = fraction(metric, corrected(cells, detection, outcome))
        return numerator - target * denominator

    at_one, at_half = excess(1.0), excess(0.5)
    detection = ratio(at_one - at_half, 2 * at_one - at_half)
    allowed = (detection > 1e-9) & (detection <= 1) & (detection >= min_detection(cells, outcome) - 1e-12)
    return np.where(at_one == 0, 1, np.where(allowed, detection, np.nan))
