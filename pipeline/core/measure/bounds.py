"""The lowest and highest value that a rate could have if its unobserved outcomes were known."""

from itertools import product

import numpy as np

from equita.pipeline.core.measure.count_arrays import CountArrays, Fraction, fraction
from equita.pipeline.core.measure.intervals import Floats, ratio
from equita.schemas.spec import OutcomeSpec
from equita.schemas.vocabulary import Metric


def unobserved_by_decision(cells: CountArrays, outcome: OutcomeSpec) -> tuple[Floats, Floats]:
    """Count the mature cases with no outcome among the selected, and among the others.

    A hidden outcome is unobserved however young its case is. Those young cases are left out here, as the pending
    ones are, so that both decisions cover the same dates.
    """
    selected = cells["unobserved_selected"]
    others = cells["unobserved"] - selected
    young = cells["immature"] - cells["pending"]
    return (selected - young, others) if outcome.observed_for == "no" else (selected, others - young)


def extremes(metric: Metric, cells: CountArrays, outcome: OutcomeSpec) -> tuple[Fraction, Fraction]:
    """Return a rate's lowest and highest fractions, which lie where each decision's missing outcomes are all alike."""
    selected, others = unobserved_by_decision(cells, outcome)
    corners = np.array(
        [
            fraction(metric, cells | {yes_cell: cells[yes_cell] + selected, no_cell: cells[no_cell] + others})
            for yes_cell, no_cell in product(("tp", "fp"), ("fn", "tn"))
        ]
    )
    rates = ratio(corners[:, 0], corners[:, 1])
    lowest, highest = (
        np.take_along_axis(corners, corner[None, None], 0)[0]
        for corner in (np.nan_to_num(rates, nan=np.inf).argmin(0), np.nan_to_num(rates, nan=-np.inf).argmax(0))
    )
    return (lowest[0], lowest[1]), (highest[0], highest[1])
