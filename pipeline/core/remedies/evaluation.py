"""Evaluates a remedy's decisions on weighted cases: each group's rates, and each criterion's verdict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.all_pairs import GroupComparison, WindowCounts
from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.count_arrays import CountArrays, fraction, take
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats, ratio
from equita.pipeline.core.measure.judging import judge
from equita.pipeline.core.remedies.result import min_row_cases
from equita.pipeline.core.remedies.sampled_people import PeopleByCell
from equita.pipeline.core.remedies.weighted_cases import GroupIndex, Positions, WeightedCases
from equita.pipeline.core.sums import auc
from equita.schemas.metrics import Parity
from equita.schemas.spec import OutcomeSpec, ScoreSpec, Spec
from equita.schemas.views.counts import GROUP_COUNTS
from equita.schemas.vocabulary import BAND_RATE, CRITERIA, LABELLED, METRICS, Metric, Reason, Verdict

_TENTHS = np.arange(10) / 10
_MIN_EFFECT = 0.01
_MIN_REPRESENTED = 0.9  # the share of a group that its cases with an outcome must represent


@dataclass(frozen=True)
class Predictions:
    """What a remedy would decide, for each row of the sample."""

    chance: Floats | None = None  # of a yes; None for the logged decisions
    score: Floats | None = None  # another model's, with higher meaning yes; None if the log's own stays
    is_probability: bool = True  # of that score


@dataclass(frozen=True)
class EvaluationSet:
    """Weighted cases on which decisions are evaluated, grouped by one attribute."""

    cases: WeightedCases
    groups: GroupIndex
    spec: Spec  # of the log; with no outcome where its outcomes cannot price a remedy
    score_bands: Floats  # lower edges of the logged score's published bands
    few_matched: bool = False  # to the registry, which rules out `within`

    @cached_property
    def group(self) -> Positions:
        return self.groups.of(self.cases)

    def total(self, values: Floats | Flags) -> Floats:
        """Sums `values` by group."""
        return np.bincount(self.group, values, len(self.groups.names)).astype(float)

    @cached_property
    def people(self) -> PeopleByCell:
        return PeopleByCell.of(self.cases.person, self.group, len(self.groups.names))

    @cached_property
    def people_return(self) -> bool:
        return len(self.people.cell) < len(self.group)

    @cached_property
    def size(self) -> Floats:
        return self.total(self.cases.case_weight > 0)

    @cached_property
    def observed(self) -> Flags:
        """Flags the groups with enough known outcomes to estimate their error rates."""
        if not self.cases.censored.any():
            return self.total(self.cases.weight) >= _MIN_REPRESENTED * self.total(self.cases.case_weight)
        drawn = self.people.count(self.cases.censored * (self.cases.weight > 0))
        return np.asarray((drawn >= self.spec.min_cases) | (self.total(self.cases.censored) == 0))

    @cached_property
    def least_effect(self) -> float:
        """The smallest change in a share that is worth telling: a point, or a tenth of an answer rarer than 10%."""
        return min(_MIN_EFFECT, self.cases.share_of_yes / 10, (1 - self.cases.share_of_yes) / 10)

    def verdict_rules(self, decisions: Predictions) -> VerdictRules:
        """Describes these cases to the measures. Once weighted they represent the outcomes of every decision."""
        spec = self.spec
        score = spec.score if decisions.score is None else ScoreSpec(decisions.is_probability)
        outcome = spec.outcome and OutcomeSpec(spec.outcome.yes_predicts, observed_for="all")
        rules = VerdictRules.of(spec, self.groups.attribute)
        return rules._replace(score=score, outcome=outcome)

    def share(self, values: Floats) -> Floats:
        return ratio(self.total(self.cases.case_weight * values), self.total(self.cases.case_weight))

    def effective_size(self, among: Floats) -> Floats:
        """Returns each group's effective sample size (Kish) among the cases where `among` is 1."""
        weight = self.cases.weight * among
        return np.where(self.observed, np.nan_to_num(ratio(self.total(weight) ** 2, self.total(weight**2))), 0)


class Evaluation:
    """What some decisions give on a set of cases. `cells` has each group's confusion matrix, as sums of weights."""

    def __init__(self, data: EvaluationSet, decisions: Predictions) -> None:
        self.data, self.decisions, cases = data, decisions, data.cases
        self.score = cases.score if decisions.score is None else decisions.score[cases.row]
        self.chance = cases.logged_yes if decisions.chance is None else decisions.chance[cases.row]
        self._known: dict[str, tuple[GroupComparison | Reason, Estimate | None]] = {}
        self._by_case = self._of_each_case(1)
        self.cells, self._squares = self._by_group(self._by_case), self._by_group(self._of_each_case(2))

    def _of_each_case(self, power: int) -> CountArrays:
        """Returns what each case adds to the cells, with its weights raised to `power`."""
        cases = self.data.cases
        weight, case_weight = cases.weight**power, cases.case_weight**power
        # The system's own decision on a lottery case is unknown, so its yes is measured on the other cases.
        yes = cases.yes_weight**power if self.decisions.chance is None else weight * self.chance
        cells = {"n": case_weight, "selected": case_weight * self.chance}
        for hit, miss, outcome in (("tp", "fn", cases.positive), ("fp", "tn", 1 - cases.positive)):
            cells |= {hit: yes * outcome, miss: (weight - yes) * outcome}
        return cells

    def _by_group(self, by_case: CountArrays) -> CountArrays:
        cells = {name: self.data.total(values).clip(0) for name, values in by_case.items()}
        return cells | {name: cells[name] * self.data.observed for name in LABELLED}

    def rate(self, metric: str) -> Floats:
        return ratio(*fraction(METRICS[metric], self.cells))

    def accuracy(self, groups: Flags) -> float:
        accuracy = self.rate("accuracy")
        counted = groups & ~np.isnan(accuracy)
        return float(ratio(accuracy[counted] @ self.data.size[counted], self.data.size[counted].sum()))

    def mean_score(self, groups: Flags) -> float:
        """Returns the mean logged score of these groups' yeses, in its own scale; NaN if they are few."""
        cases, score = self.data.cases, self.data.spec.score
        yes = self.chance * groups[self.data.group] * ~np.isnan(cases.rank) * (cases.case_weight > 0)
        if not score or len(np.unique(cases.person[yes > 0])) < min_row_cases(self.data.spec):
            return np.nan
        mean = float(np.average(np.nan_to_num(cases.rank), weights=yes * cases.case_weight))
        return mean if score.higher_means == "yes" else -mean

    def auc(self) -> Floats:
        """Returns each group's area under the ROC curve of the score; a tie counts half."""
        data, cases = self.data, self.data.cases
        score = cases.rank if self.decisions.score is None else self.score
        weight, rank = (
            cases.weight * data.observed[data.group] * ~np.isnan(score),
            np.unique(score, return_inverse=True)[1],
        )
        own = (weight * (data.group == group) for group in range(len(data.size)))
        return np.array([auc(rank, each * cases.positive, each * (1 - cases.positive)) for each in own])

    def influence(self, metric: str) -> Floats:
        """Returns each case's part in the error of its group's rate."""
        hit, weight = fraction(METRICS[metric], self._by_case)
        rate, each = np.nan_to_num([self.rate(metric), ratio(1, fraction(METRICS[metric], self.cells)[1])], posinf=0)
        return np.asarray((hit - rate[self.data.group] * weight) * each[self.data.group])

    def step(self, metric: str) -> Floats:
        """Returns how far a typical case can move each group's rate: one over its effective cases."""
        return ratio(fraction(METRICS[metric], self._squares)[1], fraction(METRICS[metric], self.cells)[1] ** 2)

    def compared(self, criterion: str) -> tuple[GroupComparison | Reason, Estimate | None]:
        """Returns the criterion's comparison, and its `_pair_gaps` if it can be made."""
        if criterion not in self._known:
            blocked = CRITERIA[criterion].needs_outcomes and not self.data.spec.outcome
            found = Reason.NO_OUTCOME if blocked else self._comparison(criterion)
            self._known[criterion] = found, None if isinstance(found, Reason) else _pair_gaps(found)
        return self._known[criterion]

    def judge(self, criterion: str) -> dict[str, Any]:
        """Returns the criterion's verdict, by the published rule, and the widest gap between assessable groups."""
        comparison, gaps = self.compared(criterion)
        names, judged = self.data.groups.names, judge(comparison).verdict
        is_doubted = judged == Verdict.WITHIN and self.data.few_matched
        verdict = {"verdict": Verdict.INCONCLUSIVE if is_doubted else judged, "gap": None}
        if gaps is None or np.isnan(gaps.value).all():
            return verdict
        widest, metrics = np.nanargmax(gaps.value), CRITERIA[criterion].metrics
        series, high, low = pair = np.unravel_index(widest, gaps.value.shape)
        return verdict | {
            "metric": metrics[series] if metrics else None,
            "group_name": names[high],
            "reference": names[low],
            "gap": float(gaps.value[pair]),
            "ci_low": float(gaps.low[pair]),
            "ci_high": float(gaps.high[pair]),
        }

    def _comparison(self, criterion: str) -> GroupComparison | Reason:
        """Returns that of an unweighted log that would give the same rates with the same precision."""
        data, score = self.data, self.score
        cells = dict.fromkeys(GROUP_COUNTS.columns, np.zeros(len(data.size))) | {"n": data.size}
        bands = pl.DataFrame()
        if criterion == "calibration":
            bands = _band_counts(data, score, self._score_bands())
        elif criterion == "class_balance":
            cells |= _score_sums(data, score)
        else:
            for metric in CRITERIA[criterion].metrics:
                cells |= self._effective_cells(metric)
        groups = pl.DataFrame({"group_name": data.groups.names})
        window = WindowCounts.of_cells(groups, cells, data.verdict_rules(self.decisions))
        return window.comparison(Parity.of(criterion), bands)

    def _score_bands(self) -> Floats:
        if self.decisions.score is None:
            return self.data.score_bands
        return _TENTHS if self.decisions.is_probability else np.unique(np.quantile(self.score, _TENTHS))

    def _effective_cells(self, name: str) -> CountArrays:
        metric, rate = METRICS[name], np.nan_to_num(self.rate(name))
        _, mass = fraction(metric, self.cells)
        hits, squares = fraction(metric, self._squares)
        variance = ratio(hits * (1 - rate) ** 2 + (squares - hits) * rate**2, mass**2)
        certain = (rate < 1e-9) | (rate > 1 - 1e-9)
        cases = np.nan_to_num(np.where(certain, ratio(mass**2, squares), ratio(rate * (1 - rate), variance))).round(6)
        (counted,), rest = metric.numerator, metric.denominator[-1]
        cells = {counted: rate * cases, rest: cases if rest == "n" else cases - rate * cases}
        if self.data.people_return:
            hit, weight = fraction(metric, self._by_case)
            spread = np.where(certain, 0, np.nan_to_num(variance * mass**2))
            cells |= self.data.people.columns(metric, weight, hit - rate[self.data.group] * weight, spread, cases)
        return cells


def _pair_gaps(comparison: GroupComparison) -> Estimate:
    """Returns the gaps as [metric, group, reference], NaN for a pair that cannot be assessed."""
    groups = comparison.names.size
    found = comparison.pairs(*np.indices((groups, groups)).reshape(2, -1))
    assessable = found.assessable & ~np.eye(groups, dtype=bool).ravel()
    return Estimate(*(np.where(assessable, part, np.nan).reshape(-1, groups, groups) for part in found.gap))


def _score_sums(data: EvaluationSet, score: Floats) -> CountArrays:
    cells, known = CountArrays(), np.nan_to_num(score)
    for side, outcome in (("positive", data.cases.positive), ("negative", 1 - data.cases.positive)):
        values = {f"score_sum_{side}": known, f"score_squares_{side}": known**2}
        among = outcome * ~np.isnan(score)
        cells |= _as_unweighted(METRICS[f"mean_score_{side}"], values, data, among, data.group, len(data.size))
    return cells


def _band_counts(data: EvaluationSet, score: Floats, lows: Floats) -> pl.DataFrame:
    known, names = np.nan_to_num(score), data.groups.names
    cell = (np.searchsorted(lows, known + 1e-9, side="right") - 1).clip(0) * len(names) + data.group
    values = {"positives": data.cases.positive, "score_sum": known}
    cells = _as_unweighted(BAND_RATE, values, data, ~np.isnan(score), cell, max(len(lows), 1) * len(names))
    filled = np.flatnonzero(cells["labelled"])
    rows = pl.DataFrame(take(cells, filled)).with_columns(n="labelled", score_low=lows[filled // len(names)])
    return rows.with_columns(group_name=pl.Series(names).gather(filled % len(names)), score_high="score_low")


def _as_unweighted(
    metric: Metric, values: CountArrays, data: EvaluationSet, among: Floats | Flags, cell: Positions, cells: int
) -> CountArrays:
    """Returns each cell's effective cases (Kish) among some, and the sums of `values` that give them the same means."""
    (counted,), (denominator,) = metric.numerator, metric.denominator
    weight = data.cases.weight * among * data.observed[data.group]
    mass = np.bincount(cell, weight, cells)
    cases = np.nan_to_num(ratio(mass**2, np.bincount(cell, weight**2, cells)))
    means = {name: np.nan_to_num(ratio(np.bincount(cell, weight * own, cells), mass)) for name, own in values.items()}
    sums = {denominator: cases} | {name: cases * mean for name, mean in means.items()}
    if data.people_return:
        people = PeopleByCell.of(data.cases.person, cell, cells)
        residual = weight * (values[counted] - means[counted][cell])
        sums |= people.columns(metric, weight, residual, np.bincount(cell, residual**2, cells).astype(float), cases)
    return sums
