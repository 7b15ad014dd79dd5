"""Decides by another score at today's overall share of yes, so that only who gets one changes."""

from typing import NamedTuple

import numpy as np

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.weighted_cases import WeightedCases


class Cut(NamedTuple):
    rank: float
    chance: Floats  # of a yes, for each row of the sample


def cut_at_logged_share(rank: Floats, cases: WeightedCases) -> Cut:
    """Says yes to the highest ranks, as often as the log did among `cases`. Ties at the cut share what is left."""
    cases = cases.take(cases.case_weight > 0)
    known, share = rank[cases.row], cases.share_of_yes
    cut = float(np.quantile(known, 1 - share, weights=cases.case_weight, method="inverted_cdf"))
    above, tied = (np.average(among, weights=cases.case_weight) for among in (known > cut, known == cut))
    return Cut(cut, (rank > cut) + (rank == cut) * np.clip((share - above) / tied, 0, 1))
