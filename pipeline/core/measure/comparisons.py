"""What a criterion compares across groups in one window: a few quantities (metrics or score bands) and their gaps."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.bounds import extremes, unobserved_by_decision
from equita.pipeline.core.measure.count_arrays import CountArrays, people, person_column, take, total
from equita.pipeline.core.measure.estimators import RateEstimator, estimator_of
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, newcombe, ratio
from equita.pipeline.core.measure.tolerance import RatioLimit, excess
from equita.pipeline.core.measure.under_recording import corrected_rate, corrected_share
from equita.schemas.spec import OutcomeSpec
from equita.schemas.vocabulary import BAND_RATE, METRICS, Metric, Reason

BAND_MIN_CASES = 100
# In fewer cases than this, a band's outcome rate is too noisy to rule out `within`.
_BAND_MIN_INFORMATIVE_CASES = 10
# Calibration is not called `within` on bands that hold less than this share of a group.
_MIN_BAND_COVERAGE = 0.5
FIRST, SECOND = (..., slice(None), None), (..., None, slice(None))


def all_pairs(first: Estimate, second: Estimate) -> Estimate:
    """Return each group's `first` minus each other group's `second`, as [..., group, other group]."""
    return newcombe(first.at(FIRST), second.at(SECOND))


def _pairs_of(groups: Flags) -> Flags:
    return np.asarray(groups[FIRST] & groups[SECOND] & ~np.eye(groups.shape[-1], dtype=bool))


def _stacked(estimates: list[Estimate], axis: int = -2) -> Estimate:
    return Estimate(*(np.stack(part, axis=axis) for part in zip(*estimates, strict=True)))


@dataclass(frozen=True)
class GroupComparison(ABC):
    """The quantities of one criterion, as arrays of [quantity, group]. α is divided among quantities and pairs."""

    cells: CountArrays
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
    def quantities_tested(self) -> int: ...

    @property
    @abstractmethod
    def incomplete(self) -> Reason | None:
        """Why the assessable pairs do not cover the whole criterion, which rules out `within`; None if they do."""

    @abstractmethod
    def gaps(self) -> Estimate: ...

    def ratio_limit(self) -> RatioLimit | None:
        """Return the limit on each pair's ratio, if the policy sets one and the quantities are plain rates."""
        return None

    @property
    def empty_denominator(self) -> Flags:
        return np.asarray((self.cases == 0).any(0))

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
    def alpha(self) -> float:
        return self.total_alpha / max(self.quantities_tested * comb(len(self.cells["n"]), 2), 1)

    @cached_property
    def assessable(self) -> Flags:
        return _pairs_of(self.people >= self.min_cases)

    @cached_property
    def informative(self) -> Flags:
        """The pairs that may be too small for a verdict, but can still rule out `within`."""
        return _pairs_of(self.cases >= self.min_informative_cases)


@dataclass(frozen=True)
class ShareComparison(GroupComparison):
    """A comparison of shares of cases, which can be recomputed for unobserved or unrecorded outcomes."""

    @abstractmethod
    def observed(self) -> Estimate: ...

    @abstractmethod
    def if_recorded(self, detection: Floats) -> Estimate:
        """Return the true values, were outcomes recorded with probability `detection`, which is [..., group]."""

    @abstractmethod
    def if_unobserved_known(self) -> tuple[Estimate, Estimate]:
        """Return the lowest and the highest values that the unobserved outcomes allow."""

    @property
    @abstractmethod
    def unobserved(self) -> Floats:
        """The most cases that each denominator could gain."""

    @property
    def assessable_if_known(self) -> Flags:
        everyone = self.cells.get(person_column(METRICS["selection_rate"], "people"), np.inf)
        return _pairs_of(np.minimum(self.people + self.unobserved, everyone) >= self.min_cases)

    def gaps(self) -> Estimate:
        observed = self.observed()
        return all_pairs(observed, observed)

    def ratio_limit(self) -> RatioLimit | None:
        return self._limit_between(self.observed(), self.observed()) if self.rules.min_ratio else None

    def excess_between(self, first: Estimate, second: Estimate) -> Estimate:
        """Return the `excess` of `all_pairs(first, second)`."""
        return excess(all_pairs(first, second), self.rules.tolerance, self._limit_between(first, second))

    def _limit_between(self, first: Estimate, second: Estimate) -> RatioLimit | None:
        return None


@dataclass(frozen=True)
class ComparisonByMetric(GroupComparison):
    metrics: tuple[Metric, ...]

    @cached_property
    def cases(self) -> Floats:
        return np.array([total(self.cells, metric.denominator) for metric in self.metrics])

    @cached_property
    def people(self) -> Floats:
        return np.array([people(metric, self.cells) for metric in self.metrics])

    @cached_property
    def incomplete(self) -> Reason | None:
        if not self.assessable.any(axis=(1, 2)).all():
            return Reason.METRIC_NOT_ASSESSABLE
        return Reason.GROUP_NOT_ASSESSABLE if self.unassessable_groups.any() else None

    @property
    def quantities_tested(self) -> int:
        return len(self.metrics)

    @property
    def min_cases(self) -> int:
        return max(super().min_cases, *(estimator_of(metric).min_cases for metric in self.metrics))

    def gaps(self) -> Estimate:
        sides = take(self.cells, FIRST), take(self.cells, SECOND)
        return _stacked([estimator_of(metric).difference(*sides, self.alpha) for metric in self.metrics], axis=0)


@dataclass(frozen=True)
class RateComparison(ShareComparison, ComparisonByMetric):
    def observed(self) -> Estimate:
        return _stacked([RateEstimator(metric).estimate(self.cells, self.alpha) for metric in self.metrics])

    def _limit_between(self, first: Estimate, second: Estimate) -> RatioLimit | None:
        return RatioLimit(first.at(FIRST), second.at(SECOND), self.rules.min_ratio) if self.rules.min_ratio else None

    def if_recorded(self, detection: Floats) -> Estimate:
        return _stacked([corrected_rate(m, self.cells, detection, self.outcome, self.alpha) for m in self.metrics])

    @property
    def unobserved(self) -> Floats:
        by_decision = dict(zip(("yes", "no"), unobserved_by_decision(self.cells, self.outcome), strict=True))
        return np.array([total(by_decision, metric.needs_outcomes_of) for metric in self.metrics])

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
    def quantities_tested(self) -> int:
        return int(self.assessable.any(axis=(1, 2)).sum())

    @cached_property
    def incomplete(self) -> Reason | None:
        if self.outcome.observed_for != "all":
            return Reason.OUTCOMES_HIDDEN
        compared, labelled = (self.cases * self.assessable.any(2)).sum(0), self.cases.sum(0)
        if ((labelled >= self.min_cases) & (compared < _MIN_BAND_COVERAGE * labelled)).any():
            return Reason.SCORES_NOT_COVERED
        return Reason.GROUP_NOT_ASSESSABLE if self.unassessable_groups.any() else None

    @property
    def empty_denominator(self) -> Flags:
        return np.asarray(self.cases.sum(0) == 0)

    def _net_of_score(self, rate: Estimate) -> Estimate:
        assert self.rules.score
        expected = ratio(self.bands["score_sum"], self.cases) * self.rules.score.is_probability
        return Estimate(*(part - expected for part in rate))

    def observed(self) -> Estimate:
        return self._net_of_score(RateEstimator(BAND_RATE).estimate(self.bands, self.alpha))

    def if_recorded(self, detection: Floats) -> Estimate:
        recorded = RateEstimator(BAND_RATE).estimate(self.bands, self.alpha)
        return self._net_of_score(Estimate(*(corrected_share(p, detection[SECOND], self.outcome) for p in recorded)))

    @property
    def unobserved(self) -> Floats:
        # Bands do not tell pending from unobserved, so each is allowed all the group's unobserved that fit in it.
        return np.minimum(self.bands["n"] - self.cases, sum(unobserved_by_decision(self.cells, self.outcome)))

    def if_unobserved_known(self) -> tuple[Estimate, Estimate]:
        ends = ((self.bands["positives"] + more, self.cases + self.unobserved) for more in (0, self.unobserved))
        lowest, highest = (
            self._net_of_score(RateEstimator(BAND_RATE).if_filled(self.bands, self.alpha, end)) for end in ends
        )
        return lowest, highest
