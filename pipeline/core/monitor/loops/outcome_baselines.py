"""Sets of cases with known outcomes (the selected, a lottery, independent reports) to check the scores against."""

from dataclasses import dataclass

import numpy as np

from equita.pipeline.core.measure.count_arrays import CountArrays, fraction
from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.monitor.gap_series import MIN_CASES
from equita.pipeline.core.monitor.loops.records import Records
from equita.schemas.alerts import LoopSign
from equita.schemas.spec import OutcomeSpec, Spec
from equita.schemas.vocabulary import METRICS


@dataclass(frozen=True)
class OutcomeBaseline:
    """The observed and the expected events in one set of cases, each [group, window]."""

    cases: Floats
    observed: Floats
    expected: list[Floats]  # by the scores; for a lottery or reports in a fully observed log, also by the records
    sign: int = 1  # −1 when the event is the opposite of a positive

    @property
    def variance(self) -> Floats:
        """The variance of the log ratio, up to a constant."""
        return np.where(self.cases >= MIN_CASES, 1 / np.maximum(self.cases, 1), np.inf)

    def excesses(self) -> list[tuple[Floats, Floats]]:
        """Return ln(expected / observed) for each expectation, with its variance."""
        ratios = ((np.maximum(expected, 0) + 0.5) / (self.observed + 0.5) for expected in self.expected)
        return [(self.sign * np.log(ratio), self.variance) for ratio in ratios]


def outcome_baselines(cells: CountArrays, spec: Spec, outcome: OutcomeSpec) -> dict[LoopSign, OutcomeBaseline]:
    found = {}
    scores, positives = cells["score_sum_tp"] + cells["score_sum_fp"], cells["scored_tp"]
    cases = positives + cells["scored_fp"]
    if outcome.observed_for == "no":
        records = Records.of(cells, "no")  # a no bets on a negative, so that is the event
        found[LoopSign.OUTRUNS_UNSELECTED] = OutcomeBaseline(
            records.revealed[:-1], records.revealed_events[:-1], [records.revealed_expected[:-1]], sign=-1
        )
    else:
        found[LoopSign.OUTRUNS_SELECTED] = OutcomeBaseline(cases, positives, [scores])

    recorded = [_mean(*fraction(METRICS["base_rate"], cells))] if outcome.observed_for == "all" else []
    if spec.lottery_among:
        drawn = cells["explored_positive"] + cells["explored_negative"]
        rates = [_mean(cells["explored_score_sum"], cells["explored_scored"]), *recorded]
        found[LoopSign.OUTRUNS_LOTTERY] = OutcomeBaseline(
            cells["explored_scored"], cells["explored_positive"], [drawn * rate for rate in rates]
        )
    if outcome.reported:
        # Reports are of the outcome's yes, which is a negative when a yes decision bets against it.
        flipped = outcome.yes_predicts == "no"
        rates = [1 - rate if flipped else rate for rate in (_mean(cells["score_sum"], cells["scored"]), *recorded)]
        working = cells["reported"].any(0)  # in a window with no report at all, the channel was down
        found[LoopSign.OUTRUNS_REPORTS] = OutcomeBaseline(
            cells["scored"] * working, cells["reported"], [cells["n"] * rate for rate in rates], -1 if flipped else 1
        )
    return found


def _mean(total: Floats, cases: Floats) -> Floats:
    return total / np.maximum(cases, 1)
