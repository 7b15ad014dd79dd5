"""Prices the remedies and the challengers on recent cases: by their outcomes if these allow, else by the score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.measure.doubts import few_matched_keys
from equita.pipeline.core.remedies.challengers import challenger_obstacle, challenger_trial
from equita.pipeline.core.remedies.comparison import TrialComparison
from equita.pipeline.core.remedies.evaluation import EvaluationSet
from equita.pipeline.core.remedies.obstacles import model_obstacle, outcome_obstacle
from equita.pipeline.core.remedies.result import AnalysisResult, ViewRows
from equita.pipeline.core.remedies.sample import GroupLabels, Sample, sample_for_remedies
from equita.pipeline.core.remedies.threshold_remedies import try_thresholds
from equita.pipeline.core.remedies.weighted_cases import WeightedCases, weight_cases
from equita.schemas.spec import Spec
from equita.schemas.views.remedies import BY_SCORE, RETRAINED, VIEWS, Remedy, RemedyObstacle, baseline_of
from equita.schemas.views.view import Tables

if TYPE_CHECKING:
    from equita.pipeline.core.remedies.score_without_proxies import ScoreWithoutProxies
    from equita.pipeline.core.remedies.stand_in import StandIn

# A challenger is young. Fewer mature cases than this must be half of its cases, or all of them say more.
_ENOUGH_MATURE = 5000


@dataclass(frozen=True)
class _Evidence:
    """A sample, as outcomes or the score can price it."""

    sample: Sample
    spec: Spec  # with no outcome, if `unpriced`
    unpriced: RemedyObstacle | None = None  # why the outcomes cannot

    @cached_property
    def cases(self) -> WeightedCases:
        return weight_cases(self.sample.rows, self.spec)

    @property
    def is_enough(self) -> bool:
        usable = np.isfinite(self.cases.rank) if self.unpriced else self.cases.weight > 0
        return bool(usable.sum() >= max(2 * self.spec.min_cases, 20))

    def result(self, by_attribute: Sequence[ViewRows]) -> AnalysisResult:
        rows = {view.name: [row for own in by_attribute for row in own[view.name]] for view in VIEWS}
        outcome, used = self.spec.outcome, self.sample.subset(self.sample.rows[self.cases.row])
        basis = "all" if self.cases.weight.all() else "partial"
        basis = BY_SCORE if not outcome else "lottery" if outcome.observed_for != "all" else basis
        first, last, versions = used.rows.select(
            first=pl.min("decided_on"), last=pl.max("decided_on"), n=pl.col("model_version").drop_nulls().n_unique()
        ).row(0)
        return AnalysisResult(None, basis, used.population, used.rows.height, rows, first, last, versions or None)


@dataclass(frozen=True)
class Pricing:
    cases: DuckDBPyRelation
    published: Tables
    labels: GroupLabels
    spec: Spec
    as_of: date

    @cached_property
    def obstacle(self) -> RemedyObstacle | None:
        """Why the log's outcomes can price nothing."""
        return outcome_obstacle(self.spec, self.published)

    def remedies(
        self, proxies: AnalysisResult, advance: Callable[[float], None]
    ) -> tuple[AnalysisResult, dict[str, Any]]:
        """Tries every remedy on every attribute. Returns the result, and each attribute's threshold rules."""
        evidence = self._by_outcomes(self.cases) or (self._by_score(self.cases) if self.spec.score else None)
        if not evidence or not evidence.is_enough:
            is_scored = evidence and np.isfinite(evidence.cases.rank).any()
            return AnalysisResult((None if is_scored else self.obstacle) or RemedyObstacle.TOO_FEW_CASES), {}
        rows, rules, model = [], {}, None
        for comparison in self._comparisons(evidence):
            attribute = comparison.groups.attribute
            if thresholds := try_thresholds(comparison, evidence.unpriced):
                rules[attribute] = thresholds
            too_few = RemedyObstacle.TOO_FEW_CASES if comparison.targeted.sum() < 2 else None
            obstacle = model_obstacle(self.spec) or too_few
            for remedy in RETRAINED:
                if reason := obstacle if remedy == Remedy.DROP_PROXIES else evidence.unpriced or obstacle:
                    comparison.skip(remedy, reason)
            if not obstacle:
                from threadpoolctl import threadpool_limits

                with threadpool_limits(1):  # on arrays this small, threads cost far more than they save
                    model = model or _model(evidence)
                    model.try_remedies(comparison, _strongest_first(proxies, self.spec.groupings[attribute]))
            rows.append(comparison.rows)
            advance(len(rows) / len(self.spec.groupings))
        return evidence.result(rows), rules

    def challenger(self, remedy: str, column: str) -> AnalysisResult:
        """Compares one challenger with the logged decisions, on the recent cases that have its score."""
        assert self.spec.score
        score, scored = self.spec.score, self.cases.filter(f"{column} IS NOT NULL")
        evidence, mature = self._by_score(scored), self._by_outcomes(scored)
        if mature and mature.sample.population >= min(_ENOUGH_MATURE, evidence.sample.population / 2):
            evidence = mature
        if obstacle := challenger_obstacle(evidence.sample, column, score):
            return AnalysisResult(obstacle)
        if len(evidence.cases.row) < max(2 * self.spec.min_cases, 20):
            return AnalysisResult(RemedyObstacle.TOO_FEW_CASES)
        trial, rows = challenger_trial(remedy, evidence.sample.rows[column], evidence.cases, score), []
        for comparison in self._comparisons(evidence, baseline_of(remedy)):
            comparison.add(trial)
            rows.append(comparison.rows)
        return evidence.result(rows)

    def _by_outcomes(self, cases: DuckDBPyRelation) -> _Evidence | None:
        if self.obstacle:
            return None
        sample = sample_for_remedies(cases, self.published["group_counts"], self.spec, self.as_of)
        return evidence if (evidence := _Evidence(sample, self.spec)).is_enough else None

    def _by_score(self, cases: DuckDBPyRelation) -> _Evidence:
        spec = replace(self.spec, outcome=None)
        sample = sample_for_remedies(cases, self.published["group_counts"], spec, self.as_of)
        return _Evidence(sample, spec, self.obstacle or RemedyObstacle.TOO_FEW_OUTCOMES)

    def _comparisons(self, evidence: _Evidence, baseline: str = Remedy.NONE) -> Iterator[TrialComparison]:
        bands = self.published["score_counts"].filter(grain="all")["score_low"].unique().sort().to_numpy()
        few = few_matched_keys(self.published["registry_matches"], self.spec)
        sets = {
            name: EvaluationSet(
                evidence.cases,
                evidence.sample.groups(name, self.labels),
                evidence.spec,
                bands,
                ("all", None, name) in few,
            )
            for name in self.spec.groupings
        }
        for name, data in sets.items():
            yield TrialComparison(data, [sets[other] for other in self.spec.attributes if other != name], baseline)


def _model(evidence: _Evidence) -> "StandIn | ScoreWithoutProxies":
    features, score = evidence.sample.features(evidence.spec), evidence.spec.score
    if evidence.unpriced:
        from equita.pipeline.core.remedies.score_without_proxies import ScoreWithoutProxies

        return ScoreWithoutProxies(features, evidence.cases, bool(score and score.is_probability))
    from equita.pipeline.core.remedies.stand_in import StandIn  # needs the extra

    return StandIn(features, evidence.cases.halves()[0])


def _strongest_first(proxies: AnalysisResult, attributes: tuple[str, ...]) -> list[str]:
    found = [row for row in proxies.rows["proxies"] if row["is_proxy"] and row["attribute"] in attributes]
    return list(dict.fromkeys(row["feature"] for row in sorted(found, key=lambda row: -row["auc"]) if row["feature"]))
