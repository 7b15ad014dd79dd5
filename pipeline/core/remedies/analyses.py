"""Runs the analyses of `equita mitigate`: remedies, challengers, proxies and individual fairness."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from datetime import date
from typing import Any, NamedTuple

import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.remedies.individual_fairness import check_individuals
from equita.pipeline.core.remedies.obstacles import model_obstacle
from equita.pipeline.core.remedies.pricing import Pricing
from equita.pipeline.core.remedies.result import AnalysisResult
from equita.pipeline.core.remedies.sample import GroupLabels, Sample, group_labels, sample_everyone
from equita.pipeline.core.remedies.training_weights import case_weights
from equita.schemas.distance import Individual
from equita.schemas.spec import Spec, challenger_column
from equita.schemas.views.remedies import MITIGATION, VIEWS, RemedyObstacle, challenger_remedy
from equita.schemas.views.view import Tables

# Called with `sample` or an analysis's name; what it yields is called with the share of that step that is done.
OnStep = Callable[[str], AbstractContextManager[Callable[[float], None]]]

INPUT_VIEWS = ("group_counts", "score_counts", "lottery_estimates", "intersection_parts", "registry_matches")
_MAX_FOR_PROXIES = 30_000


class MitigationResults(NamedTuple):
    tables: Tables
    thresholds: dict[str, Any]  # the rules, by attribute
    pairs: pl.DataFrame | None  # similar cases that were treated differently
    weights: Iterator[pl.DataFrame] | None  # lazy: it reads the relation of cases


def analyse(
    cases: DuckDBPyRelation, published: Tables, spec: Spec, distance: Individual | None, as_of: date, step: OnStep
) -> MitigationResults:
    """Runs each analysis that the log allows, and gives the reason for the others. `published` has `INPUT_VIEWS`."""
    labels = group_labels(spec, published["intersection_parts"])
    with step("sample"):
        everyone = sample_everyone(cases)
    individuals, pairs = check_individuals(everyone, labels, spec, distance)
    proxies = _find_proxies(everyone, labels, spec, step)
    pricing = Pricing(cases, published, labels, spec, as_of)
    with step("remedies") as advance:
        remedies, rules = pricing.remedies(proxies, advance)
    results = {"remedies": remedies}
    for position, remedy in enumerate(map(challenger_remedy, spec.score.challengers if spec.score else ())):
        with step(remedy):
            results[remedy] = pricing.challenger(remedy, challenger_column(position))
    results |= {"proxies": proxies, "individual_fairness": individuals}
    tables = {
        view.name: view.frame(row for result in results.values() for row in result.rows.get(view.name, ()))
        for view in VIEWS
    }
    statuses = (vars(result) | {"analysis": name, "as_of": as_of} for name, result in results.items())
    weights = None if pricing.obstacle else case_weights(cases, published["group_counts"], labels, spec)
    return MitigationResults(tables | {"mitigation": MITIGATION.frame(statuses)}, rules, pairs, weights)


def _find_proxies(everyone: Sample, labels: GroupLabels, spec: Spec, step: OnStep) -> AnalysisResult:
    if obstacle := model_obstacle(spec):
        return AnalysisResult(obstacle)
    from equita.pipeline.core.remedies.proxies import find_proxies  # needs the extra

    sample = everyone.head(_MAX_FOR_PROXIES)
    features, people, rows = sample.features(spec), sample.people(), []
    with step("proxies") as advance:
        for done, attribute in enumerate(spec.attributes, 1):
            groups = sample.groups(attribute, labels)
            rows += list(find_proxies(features, groups, people, max(spec.min_cases, spec.hide_below)))
            advance(done / len(spec.attributes))
    reason = None if rows else RemedyObstacle.TOO_FEW_CASES
    return AnalysisResult(reason, None, sample.population, sample.rows.height, {"proxies": rows})
