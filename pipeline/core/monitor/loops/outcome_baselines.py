"""Sets of cases with known outcomes (of one decision, a lottery, independent reports) to check the scores against."""

from dataclasses import dataclass

import numpy as np

from equita.pipeline.core.measure.count_arrays import CountArrays, fraction
from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.monitor.changepoint import MIN_WINDOWS
from equita.pipeline.core.monitor.gap_series import MIN_CASES
from equita.pipeline.core.monitor.loops.records import Records
from equita.schemas.alerts import LoopSign
from equita.schemas.spec import OutcomeSpec, Spec, YesNo
from equita.schemas.vocabulary import LABELLED, METRICS

_AFTER = {"yes": (LoopSign.OUTRUNS_SELECTED, 1), "no": (LoopSign.OUTRUNS_UNSELECTED, -1)}  # a no bets on a negative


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


Baselines = dict[LoopSign, OutcomeBaseline]


def telling_decision(cells: CountArrays, outcome: OutcomeSpec, windows: int) -> YesNo | None:
    """Return the decision whose outcomes test the score: the only one that has any, or the one where they vary more.

    The first `windows` with outcomes settle it, so that no look depends on later cases; more of them if they tie.
    """
    if outcome.observed_for != "all":
        return outcome.observed_for
    tp, fp, fn, tn = (cells[name].sum(0).cumsum() for name in LABELLED)
    more_after_yes = _mean(tp * fp, (tp + fp) ** 2) - _mean(fn * tn, (fn + tn) ** 2)
    settled = more_after_yes[((tp + fp + fn + tn > 0).cumsum() >= windows) & (more_after_yes != 0)]
    if not settled.size:
        return None
    return "yes" if settled[0] > 0 else "no"


def outcome_baselines(cells: CountArrays, spec: Spec) -> Baselines:
    assert spec.outcome
    outcome, found = spec.outcome, {}
    if decision := telling_decision(cells, outcome, MIN_WINDOWS):
        name, sign = _AFTER[decision]
        records = Records.of(cells, decision).select(list(range(len(cells["n"]))))
        found[name] = OutcomeBaseline(records.revealed, records.revealed_events, [records.revealed_expected], sign)

    positives, labelled = fraction(METRICS["base_rate"], cells)
    recorded = [_mean(positives, labelled)] if outcome.observed_for == "all" else []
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
        comparable = working & (labelled > 0 if recorded else True)
        found[LoopSign.OUTRUNS_REPORTS] = OutcomeBaseline(
            cells["scored"] * comparable, cells["reported"], [cells["n"] * rate for rate in rates], -1 if flipped else 1
        )
    return found


def _mean(total: Floats, cases: Floats) -> Floats:
    return total / np.maximum(cases, 1)
