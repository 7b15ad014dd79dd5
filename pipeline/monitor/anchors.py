"""What the scores can be held against: sets of cases whose outcomes are known."""

from dataclasses import dataclass

import numpy as np

from equita.pipeline.measure.cells import Cells
from equita.pipeline.measure.intervals import Floats
from equita.pipeline.monitor.gaps import LEAST_CASES, Gaps
from equita.schemas.alerts import Evidence
from equita.schemas.settings import Outcome, Settings


@dataclass(frozen=True)
class Anchor:
    """Events that the scores led one to expect, and those recorded, each [group, window]."""

    expected: Floats
    observed: Floats
    cases: Floats
    sign: int = 1  # −1 when the event is the opposite of a positive

    def excess(self, group: int, reference: int) -> Gaps:
        """How much more the scores promise than the outcomes bear out, for the group against the reference."""
        value = self.sign * np.log((np.maximum(self.expected, 0) + 0.5) / (self.observed + 0.5))
        variance = np.where(self.cases >= LEAST_CASES, 1 / np.maximum(self.cases, 1), np.inf)
        return Gaps.between(group, reference, value, variance)


def anchors(cells: Cells, settings: Settings, outcome: Outcome) -> dict[Evidence, Anchor]:
    found = {}
    scores, positives = cells["score_sum_tp"] + cells["score_sum_fp"], cells["scored_tp"]
    cases = positives + cells["scored_fp"]
    if outcome.observed_for == "no":
        found[Evidence.OUTRUNS_UNSELECTED] = Anchor(
            cells["score_sum_positive"] + cells["score_sum_negative"] - scores,
            cells["scored_positive"] - positives,
            cells["scored_positive"] + cells["scored_negative"] - cases,
        )
    else:
        found[Evidence.OUTRUNS_SELECTED] = Anchor(scores, positives, cases)
    if settings.log.explored:
        drawn = cells["explored_positive"] + cells["explored_negative"]
        expected = cells["explored_score_sum"] * drawn / np.maximum(cells["explored_scored"], 1)
        found[Evidence.OUTRUNS_LOTTERY] = Anchor(expected, cells["explored_positive"], cells["explored_scored"])
    if outcome.reported:
        found[Evidence.OUTRUNS_REPORTS] = _reports(cells, outcome)
    return found


def _reports(cells: Cells, outcome: Outcome) -> Anchor:
    """Reports are of the outcome's yes, which is a negative when a yes decision bets against it."""
    expected = cells["score_sum"] * cells["n"] / np.maximum(cells["scored"], 1)
    # A window with no report at all is one in which the channel was not working.
    cases = cells["scored"] * cells["reported"].any(0)
    if outcome.yes_predicts == "no":
        return Anchor(cells["n"] - expected, cells["reported"], cases, sign=-1)
    return Anchor(expected, cells["reported"], cases)
