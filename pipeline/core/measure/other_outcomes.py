"""What the verdict on a criterion would be, were the unobserved outcomes known or the unrecorded ones counted."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.all_pairs import EACH_QUANTITY, GroupComparison
from equita.pipeline.core.measure.bounds import extremes, unobserved_by_decision
from equita.pipeline.core.measure.count_arrays import people, person_column, total
from equita.pipeline.core.measure.estimators import RateEstimator
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, either
from equita.pipeline.core.measure.pair_search import IntervalEnd, any_pair_over
from equita.pipeline.core.measure.tolerance import ratio_limits
from equita.pipeline.core.measure.under_recording import corrected_rate, corrected_share
from equita.schemas.spec import OutcomeSpec, YesNo
from equita.schemas.vocabulary import BAND_RATE, METRICS, Verdict

Verdicts = NDArray[np.str_]


class OtherOutcomes(NamedTuple):
    """Its estimates are [..., quantity, group]. They are so many that pairs are searched, and not all compared."""

    groups: GroupComparison
    is_complete: Flags  # whether each window's assessable pairs cover the whole criterion

    def at(self, windows: Any) -> "OtherOutcomes":
        return OtherOutcomes(self.groups.at(windows), self.is_complete[windows])

    @property
    def can_be_tried(self) -> bool:
        """Only shares of the groups' own outcomes can."""
        metric = self.groups.metrics[0]
        return self.groups.parity.needs_outcomes and metric.is_rate and metric.published

    @property
    def outcome(self) -> OutcomeSpec:
        assert self.groups.rules.outcome
        return self.groups.rules.outcome

    def if_recorded(self, detection: Floats, after: YesNo | None = None) -> Estimate:
        """Return the true values, were outcomes recorded with probability `detection`, which is [..., group].

        With `after`, that holds after this decision, and those after the other are all recorded. Bands cannot tell.
        """
        groups, (metric, bands) = self.groups, self.groups.quantities
        if groups.by_band:
            recorded = RateEstimator(BAND_RATE).estimate(bands, groups.alpha)
            true = Estimate(*(corrected_share(part, detection[EACH_QUANTITY], self.outcome) for part in recorded))
            return RateEstimator(metric).net(bands, true)
        alpha = groups.alpha[..., 0]
        return _stacked(
            corrected_rate(own, groups.cells, detection, self.outcome, alpha, after) for own in groups.metrics
        )

    def verdicts(self, first: Estimate, second: Estimate) -> Verdicts:
        """Return the verdicts, were each pair's gap one group's `first` minus the other's `second`."""
        compared, informative = self.groups.compared, self.groups.informative
        beyond = self._any_over(first, second, compared, "low")
        too_wide = self._any_over(first, second, compared & ~beyond[..., None, None], "high")
        apart = self._any_over(first, second, informative & ~(beyond | too_wide)[..., None, None], "low")
        within = ~too_wide & ~apart & self.is_complete
        return np.where(beyond, Verdict.BEYOND, np.where(within, Verdict.WITHIN, Verdict.INCONCLUSIVE))

    def holds_throughout(self, verdicts: Verdicts, lowest: Estimate, highest: Estimate) -> Flags:
        """Whether each firm verdict stands wherever each group lies between its lowest and its highest value."""
        is_beyond = (verdicts == Verdict.BEYOND)[..., None, None]
        least_favourable = either(is_beyond, lowest, highest), either(is_beyond, highest, lowest)
        return np.asarray(self.verdicts(*least_favourable) == verdicts)

    def missing_could_overturn(self, verdicts: Verdicts) -> NDArray[np.object_]:
        """Whether the unobserved outcomes could change each firm verdict. None where that cannot be told."""
        is_missing = self.groups.cells["unobserved"].any(1) & self.groups.parity.needs_outcomes
        could, firm = np.where(is_missing, np.array(None), False), is_missing & (verdicts != Verdict.INCONCLUSIVE)
        if self.can_be_tried and firm.any():
            own, verdicts = self.at(firm), verdicts[firm]
            unobserved, lowest, highest = own._if_unobserved_known()
            # A group that has too few outcomes to be compared could have enough, were they all known.
            everyone = own.groups.cells.get(person_column(METRICS["selection_rate"], "people"), np.array([np.inf]))
            enough = (
                np.minimum(people(*own.groups.quantities) + unobserved, everyone[EACH_QUANTITY]) >= own.groups.min_cases
            )
            in_doubt = (verdicts == Verdict.WITHIN) & own._any_over(highest, lowest, enough, "high")
            could[firm] = in_doubt | ~own.holds_throughout(verdicts, lowest, highest)
        return could

    def _if_unobserved_known(self) -> tuple[Floats, Estimate, Estimate]:
        """Return the most cases that each denominator could gain, and the lowest and highest values that allows."""
        groups, (rate, bands) = self.groups, self.groups.quantities
        by_decision = dict(zip(("yes", "no"), unobserved_by_decision(groups.cells, self.outcome), strict=True))
        if groups.by_band:  # they do not tell pending from unobserved, so each is allowed all the group's that fit
            gained = np.minimum(bands["n"] - groups.cases, total(by_decision, by_decision)[EACH_QUANTITY])
            ends = ((bands["positives"] + more, groups.cases + gained) for more in (0, gained))
            lowest, highest = (RateEstimator(rate).if_filled(bands, groups.alpha, end) for end in ends)
            return gained, lowest, highest
        each = (
            [
                RateEstimator(metric).if_filled(groups.cells, groups.alpha[..., 0], end)
                for end in extremes(metric, groups.cells, self.outcome)
            ]
            for metric in groups.metrics
        )
        lowest, highest = map(_stacked, zip(*each, strict=True))
        return np.stack([total(by_decision, own.needs_outcomes_of) for own in groups.metrics], -2), lowest, highest

    def _any_over(self, first: Estimate, second: Estimate, among: Flags, end: IntervalEnd) -> Flags:
        """Whether this end of any pair's interval is over a limit."""
        rules = self.groups.rules
        over = np.asarray(any_pair_over(first, second, among, end, float(rules.tolerance)).any(-1))
        for limit in ratio_limits(self.groups.metrics[0], rules.min_ratio):
            (higher, lower), rest = limit.sides(first, second), among & ~over[..., None, None]
            over |= any_pair_over(higher.times(limit.minimum), lower, rest, end, 0).any(-1)
        return over


def _stacked(estimates: Iterable[Estimate]) -> Estimate:
    return Estimate(*(np.stack(part, -2) for part in zip(*estimates, strict=True)))
