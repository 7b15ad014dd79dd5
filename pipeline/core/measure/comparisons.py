"""What a parity compares across all groups: a few quantities (metrics or score bands) and their gaps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.bounds import extremes, unobserved_by_decision
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, people, person_column, take, total
from equita.pipeline.core.measure.estimators import MeanEstimator, RateEstimator, estimator_of
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, ratio
from equita.pipeline.core.measure.pairs import (
    FIRST,
    SECOND,
    IntervalEnd,
    all_pairs,
    all_pairs_of_means,
    any_pair_over,
    pairs_of,
)
from equita.pipeline.core.measure.tolerance import RatioLimit, ratio_limits, worst
from equita.pipeline.core.measure.under_recording import corrected_rate, corrected_share
from equita.schemas.spec import OutcomeSpec, YesNo
from equita.schemas.vocabulary import BAND_RATE, METRICS, Metric, Reason

BAND_MIN_CASES = 100
# In fewer cases than this, a band's outcome rate is too noisy to rule out `within`.
_BAND_MIN_INFORMATIVE_CASES = 10
# Calibration is not called `within` on bands that hold less than this share of a group.
_MIN_BAND_COVERAGE = 0.5


def _stacked(estimates: list[Estimate], axis: int = -2) -> Estimate:
    return Estimate(*(np.stack(part, axis=axis) for part in zip(*estimates, strict=True)))


@dataclass(frozen=True)
class GroupComparison(ABC):
    """The quantities of one criterion, as arrays of [..., quantity, group]. α is divided among quantities and pairs.

    The leading axes, if any, are of windows with as many groups, which are judged at once.
    """

    cells: CountArrays  # each [..., group]
    rules: VerdictRules
    total_alpha: float

    @property
    @abstractmethod
    def cases(self) -> Floats: ...

    @property
    @abstractmethod
    def people(self) -> Floats:
        """Whose those cases are; without log.person, as many."""

    @property
    @abstractmethod
    def quantities_tested(self) -> Floats | int: ...

    @property
    @abstractmethod
    def incomplete(self) -> NDArray[np.str_]:
        """Why the assessable pairs do not cover the whole criterion, which rules out `within`; "" if they do."""

    @abstractmethod
    def gaps(self) -> Estimate: ...

    def at(self, windows: Any) -> Self:
        """Return the comparison with this index applied to the leading axes."""
        return replace(self, cells=take(self.cells, windows))

    @property
    def tolerance(self) -> Floats | float:
        return self.rules.tolerance

    @property
    def limits(self) -> list[RatioLimit]:
        """Those on each pair's ratio, where the quantities are plain rates."""
        return []

    def excess(self, gaps: Estimate) -> Estimate:
        """Return how far each of the `gaps` lies over its tightest limit."""
        return gaps.plus(-self.tolerance)

    @property
    def empty_denominator(self) -> Flags:
        return np.asarray((self.cases == 0).any(-2))

    @property
    def unassessable_groups(self) -> Flags:
        """The groups that have enough mature cases for a verdict, but none in a denominator."""
        mature = np.minimum(self.cells["n"] - self.cells["immature"], people(METRICS["selection_rate"], self.cells))
        return np.asarray((mature >= self.min_cases) & self.empty_denominator)

    @property
    def min_cases(self) -> int:
        return self.rules.min_cases

    @property
    def min_informative_cases(self) -> int:
        return 1

    @property
    def outcome(self) -> OutcomeSpec:
        assert self.rules.outcome
        return self.rules.outcome

    @cached_property
    def alpha(self) -> Floats | float:
        groups = int(np.max(self.cells["groups"] if "groups" in self.cells else self.cells["n"].shape[-1], initial=0))
        tests = self.quantities_tested * comb(groups, 2)
        return self.total_alpha / np.maximum(tests, 1)

    @cached_property
    def compared(self) -> Flags:
        """The groups that have enough cases for a verdict, where another group has too."""
        enough = self.people >= self.min_cases
        return np.asarray(enough & (enough.sum(-1, keepdims=True) > 1))

    @cached_property
    def assessable(self) -> Flags:
        return pairs_of(self.compared)

    @cached_property
    def informative(self) -> Flags:
        """The groups that may be too small for a verdict, but can still rule out `within`."""
        return self.cases >= self.min_informative_cases


@dataclass(frozen=True)
class ShareComparison(GroupComparison):
    """A comparison of shares of cases, which can be recomputed for unobserved or unrecorded outcomes."""

    @abstractmethod
    def observed(self) -> Estimate: ...

    @abstractmethod
    def if_recorded(self, detection: Floats, after: YesNo | None = None) -> Estimate:
        """Return the true values, were outcomes recorded with probability `detection`, which is [..., group].

        With `after`, that holds after this decision, and those after the other are all recorded.
        """

    @abstractmethod
    def if_unobserved_known(self) -> tuple[Estimate, Estimate]:
        """Return the lowest and the highest values that the unobserved outcomes allow."""

    @property
    @abstractmethod
    def unobserved(self) -> Floats:
        """The most cases that each denominator could gain."""

    @property
    def assessable_if_known(self) -> Flags:
        """The groups that could have enough cases for a verdict, were the unobserved outcomes known."""
        everyone = self.cells.get(person_column(METRICS["selection_rate"], "people"), np.array([np.inf]))
        return np.asarray(np.minimum(self.people + self.unobserved, everyone[SECOND]) >= self.min_cases)

    def gaps(self) -> Estimate:
        observed = self.observed()
        return all_pairs(observed, observed)

    def any_excess(self, first: Estimate, second: Estimate, among: Flags, end: IntervalEnd) -> Flags:
        """Whether this end of the `excess` of `all_pairs(first, second)` is over zero for any pair of these groups."""
        over = any_pair_over(first, second, among, end, float(self.tolerance)).any(-1)
        for limit in self.limits:
            higher, lower = limit.sides(first, second)
            over |= any_pair_over(
                higher.times(limit.minimum), lower, among & ~np.asarray(over)[..., None, None], end, 0
            ).any(-1)
        return np.asarray(over)


@dataclass(frozen=True)
class ComparisonByMetric(GroupComparison):
    metrics: tuple[Metric, ...]

    @cached_property
    def cases(self) -> Floats:
        return np.stack([total(self.cells, metric.denominator) for metric in self.metrics], -2)

    @cached_property
    def people(self) -> Floats:
        return np.stack([people(metric, self.cells) for metric in self.metrics], -2)

    @cached_property
    def incomplete(self) -> NDArray[np.str_]:
        return self._lacking

    @property
    def _lacking(self) -> NDArray[np.str_]:
        of_groups = np.where(self.unassessable_groups.any(-1), Reason.GROUP_NOT_ASSESSABLE, "")
        return np.where(self.compared.any(-1).all(-1), of_groups, Reason.METRIC_NOT_ASSESSABLE)

    @property
    def quantities_tested(self) -> int:
        return len(self.metrics)

    @property
    def min_cases(self) -> int:
        return max(super().min_cases, *(estimator_of(metric).min_cases for metric in self.metrics))


@dataclass(frozen=True)
class MeanComparison(ComparisonByMetric):
    def gaps(self) -> Estimate:
        means = (MeanEstimator(metric).mean(self.cells) for metric in self.metrics)
        return _stacked([all_pairs_of_means(mean, self.alpha) for mean in means], axis=-3)

    @cached_property
    def tolerance(self) -> Floats | float:
        means = ratio(*fraction(self.metrics[0], self.cells))[..., None, :]
        return self.rules.tolerance_of(self.metrics[0], means[FIRST], means[SECOND])


@dataclass(frozen=True)
class RateComparison(ShareComparison, ComparisonByMetric):
    def observed(self) -> Estimate:
        return _stacked([RateEstimator(metric).estimate(self.cells, self.alpha) for metric in self.metrics])

    @property
    def limits(self) -> list[RatioLimit]:
        return ratio_limits(self.metrics[0], self.rules.min_ratio)

    def rates_of(self, pair: tuple[Any, ...]) -> tuple[Estimate, Estimate]:
        """The two rates at this index of `gaps`."""
        return self.observed().at(pair[:-1]), self.observed().at((*pair[:-2], pair[-1]))

    def excess(self, gaps: Estimate) -> Estimate:
        rates = self.observed()
        return worst(
            [super().excess(gaps), *(limit.excess(rates.at(FIRST), rates.at(SECOND)) for limit in self.limits)]
        )

    @cached_property
    def incomplete(self) -> NDArray[np.str_]:
        """Quarantined cases rule out `within` if, as all yeses or all noes, they could take a pair over a limit."""
        reasons = self._lacking
        if not self.cells.get("quarantined", np.zeros(1)).any():
            return reasons
        fall, rise = np.stack([RateEstimator(metric).if_quarantined_counted(self.cells) for metric in self.metrics], -2)
        rates = self.observed()
        now, then = (
            self.any_excess(*apart, self.compared, "high")
            for apart in ((rates, rates), (rates.plus(rise), rates.plus(-fall)))
        )
        return np.where((reasons == "") & then & ~now, Reason.QUARANTINED, reasons)

    def if_recorded(self, detection: Floats, after: YesNo | None = None) -> Estimate:
        return _stacked(
            [corrected_rate(m, self.cells, detection, self.outcome, self.alpha, after) for m in self.metrics]
        )

    @property
    def unobserved(self) -> Floats:
        by_decision = dict(zip(("yes", "no"), unobserved_by_decision(self.cells, self.outcome), strict=True))
        return np.stack([total(by_decision, metric.needs_outcomes_of) for metric in self.metrics], -2)

    def if_unobserved_known(self) -> tuple[Estimate, Estimate]:
        ends = [
            [RateEstimator(m).if_filled(self.cells, self.alpha, end) for end in extremes(m, self.cells, self.outcome)]
            for m in self.metrics
        ]
        return _stacked([lowest for lowest, _ in ends]), _stacked([highest for _, highest in ends])


@dataclass(frozen=True)
class BandComparison(ShareComparison):
    """Outcome rates by score band. A probability's are net of the band's mean score, which differs by group."""

    bands: CountArrays
    edges: Floats  # [band, low and high]

    def at(self, windows: Any) -> Self:
        return replace(self, cells=take(self.cells, windows), bands=take(self.bands, windows))

    @property
    def cases(self) -> Floats:
        return self.bands["labelled"]

    @property
    def people(self) -> Floats:
        return people(BAND_RATE, self.bands)

    @property
    def min_cases(self) -> int:
        return max(super().min_cases, BAND_MIN_CASES)

    @property
    def min_informative_cases(self) -> int:
        return _BAND_MIN_INFORMATIVE_CASES

    @property
    def quantities_tested(self) -> Floats:
        return np.asarray(self.compared.any(-1, keepdims=True).sum(-2, keepdims=True), float)

    @cached_property
    def incomplete(self) -> NDArray[np.str_]:
        compared, labelled = (self.cases * self.compared).sum(-2), self.cases.sum(-2)
        uncovered = (labelled >= self.min_cases) & (compared < _MIN_BAND_COVERAGE * labelled)
        return np.select(
            [self.outcome.observed_for != "all", uncovered.any(-1), self.unassessable_groups.any(-1)],
            [Reason.OUTCOMES_HIDDEN, Reason.SCORES_NOT_COVERED, Reason.GROUP_NOT_ASSESSABLE],
            "",
        )

    @property
    def empty_denominator(self) -> Flags:
        return np.asarray(self.cases.sum(-2) == 0)

    def _net_of_score(self, rate: Estimate) -> Estimate:
        assert self.rules.score
        expected = ratio(self.bands["score_sum"], self.cases) * self.rules.score.is_probability
        return Estimate(*(part - expected for part in rate))

    def observed(self) -> Estimate:
        return self._net_of_score(RateEstimator(BAND_RATE).estimate(self.bands, self.alpha))

    def if_recorded(self, detection: Floats, after: YesNo | None = None) -> Estimate:
        assert not after, "bands do not split their outcomes by decision"
        recorded = RateEstimator(BAND_RATE).estimate(self.bands, self.alpha)
        return self._net_of_score(Estimate(*(corrected_share(p, detection[SECOND], self.outcome) for p in recorded)))

    @property
    def unobserved(self) -> Floats:
        # Bands do not tell pending from unobserved, so each is allowed all the group's unobserved that fit in it.
        selected, others = unobserved_by_decision(self.cells, self.outcome)
        return np.minimum(self.bands["n"] - self.cases, (selected + others)[SECOND])

    def if_unobserved_known(self) -> tuple[Estimate, Estimate]:
        ends = ((self.bands["positives"] + more, self.cases + self.unobserved) for more in (0, self.unobserved))
        lowest, highest = (
            self._net_of_score(RateEstimator(BAND_RATE).if_filled(self.bands, self.alpha, end)) for end in ends
        )
        return lowest, highest
