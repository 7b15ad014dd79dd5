"""Runs the three analyses of `equita mitigate` on a relation of cases: remedies, proxies and individual fairness."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.measure.doubts import few_matched_keys
from equita.pipeline.core.remedies.comparison import TrialComparison
from equita.pipeline.core.remedies.evaluation import EvaluationSet
from equita.pipeline.core.remedies.individual_fairness import check_individuals
from equita.pipeline.core.remedies.obstacles import model_obstacle, outcome_obstacle
from equita.pipeline.core.remedies.result import AnalysisResult, ViewRows
from equita.pipeline.core.remedies.sample import GroupLabels, Sample, group_labels, sample_everyone, sample_for_remedies
from equita.pipeline.core.remedies.threshold_remedies import try_thresholds
from equita.pipeline.core.remedies.training_weights import case_weights
from equita.pipeline.core.remedies.weighted_cases import weight_cases
from equita.schemas.distance import Individual
from equita.schemas.spec import Spec
from equita.schemas.views.remedies import RETRAINED, VIEWS, RemedyObstacle
from equita.schemas.views.view import Tables

# Called with a step's title; what it yields is called with the share of the step that is done.
OnStep = Callable[[str], AbstractContextManager[Callable[[float], None]]]

INPUT_VIEWS = ("group_counts", "score_counts", "lottery_estimates", "intersection_parts", "registry_matches")
_MAX_FOR_PROXIES = 30_000


@dataclass(frozen=True)
class MitigationResults:
    tables: Tables
    thresholds: dict[str, Any]  # the rules, by attribute
    pairs: pl.DataFrame | None  # similar cases that were treated differently
    weights: Iterator[pl.DataFrame] | None  # lazy: it reads the relation of cases


def analyse(
    cases: DuckDBPyRelation, published: Tables, spec: Spec, distance: Individual | None, as_of: date, step: OnStep
) -> MitigationResults:
    """Runs each analysis that the log allows, and gives the reason for the others. `published` has `INPUT_VIEWS`."""
    labels = group_labels(spec, published["intersection_parts"])
    with step("Sampling cases"):
        everyone = sample_everyone(cases)
    individuals, pairs = check_individuals(everyone, labels, spec, distance)
    proxies = _find_proxies(everyone, labels, spec, step)
    remedies, weights = AnalysisResult(outcome_obstacle(spec, published)), None
    rules: dict[str, Any] = {}
    if not remedies.reason:
        sample = sample_for_remedies(cases, published["group_counts"], spec, as_of)
        remedies, rules = _compare_remedies(sample, labels, spec, published, proxies, step)
        weights = case_weights(cases, published["group_counts"], labels, spec)
    rows = remedies.rows | proxies.rows | individuals.rows
    results = {"remedies": remedies, "proxies": proxies, "individual_fairness": individuals}
    rows["mitigation"] = [vars(result) | {"analysis": name, "as_of": as_of} for name, result in results.items()]
    return MitigationResults({view.name: view.frame(rows.get(view.name, ())) for view in VIEWS}, rules, pairs, weights)


def _find_proxies(everyone: Sample, labels: GroupLabels, spec: Spec, step: OnStep) -> AnalysisResult:
    if obstacle := model_obstacle(spec):
        return AnalysisResult(obstacle)
    from equita.pipeline.core.remedies.proxies import find_proxies  # needs the extra

    sample = everyone.head(_MAX_FOR_PROXIES)
    features, people, rows = sample.features(spec), sample.people(), []
    with step("Looking for proxies") as advance:
        for done, attribute in enumerate(spec.attributes, 1):
            groups = sample.groups(attribute, labels)
            rows += list(find_proxies(features, groups, people, max(spec.min_cases, spec.hide_below)))
            advance(done / len(spec.attributes))
    reason = None if rows else RemedyObstacle.TOO_FEW_CASES
    return AnalysisResult(reason, None, sample.population, sample.rows.height, {"proxies": rows})


def _compare_remedies(
    sample: Sample, labels: GroupLabels, spec: Spec, published: Tables, proxies: AnalysisResult, step: OnStep
) -> tuple[AnalysisResult, dict[str, Any]]:
    """Tries every remedy on every attribute. Returns the result, and each attribute's threshold rules."""
    assert spec.outcome
    cases = weight_cases(sample.rows, spec)
    if (cases.weight > 0).sum() < max(2 * spec.min_cases, 20):
        return AnalysisResult(RemedyObstacle.TOO_FEW_CASES), {}
    rows: ViewRows = defaultdict(list)
    rules, stand_in = {}, None
    bands = published["score_counts"].filter(grain="all")["score_low"].unique().sort().to_numpy()
    few_matched = few_matched_keys(published["registry_matches"], spec)
    with step("Comparing remedies") as advance:
        for done, (attribute, parts) in enumerate(spec.groupings.items(), 1):
            groups, is_few = sample.groups(attribute, labels), ("all", None, attribute) in few_matched
            comparison = TrialComparison(EvaluationSet(cases, groups, spec, bands, is_few))
            if thresholds := try_thresholds(comparison):
                rules[attribute] = thresholds
            too_few = RemedyObstacle.TOO_FEW_CASES if comparison.targeted.sum() < 2 else None
            if obstacle := model_obstacle(spec) or too_few:
                for remedy in RETRAINED:
                    comparison.skip(remedy, obstacle)
            else:
                from threadpoolctl import threadpool_limits

                from equita.pipeline.core.remedies.stand_in import StandIn  # needs the extra

                with threadpool_limits(1):  # on arrays this small, threads cost far more than they save
                    stand_in = stand_in or StandIn(sample.features(spec), comparison.fitting.cases)
                    stand_in.try_remedies(comparison, _strongest_first(proxies, parts))
            for view, found in comparison.rows.items():
                rows[view] += found
            advance(done / len(spec.groupings))
    basis = "lottery" if spec.outcome.observed_for != "all" else "all" if cases.weight.all() else "partial"
    used = sample.subset(sample.rows[cases.row])
    first_day, last_day, versions = used.rows.select(
        first=pl.min("decided_on"), last=pl.max("decided_on"), versions=pl.col("model_version").drop_nulls().n_unique()
    ).row(0)
    result = AnalysisResult(None, basis, used.population, used.rows.height, rows, first_day, last_day, versions or None)
    return result, rules


def _strongest_first(proxies: AnalysisResult, attributes: tuple[str, ...]) -> list[str]:
    found = [row for row in proxies.rows["proxies"] if row["is_proxy"] and row["attribute"] in attributes]
    return list(dict.fromkeys(row["feature"] for row in sorted(found, key=lambda row: -row["auc"]) if row["feature"]))
