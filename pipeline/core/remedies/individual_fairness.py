"""Checks on a sample that similar cases are treated similarly (Dwork et al. 2012), and lists the pairs to review."""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.intervals import Floats
from equita.pipeline.core.remedies.features import as_codes, as_numbers
from equita.pipeline.core.remedies.neighbours import Distance, NearPairs, count_pairs, near_pairs
from equita.pipeline.core.remedies.result import AnalysisResult, min_row_cases
from equita.pipeline.core.remedies.sample import SEED, GroupLabels, Sample
from equita.schemas.distance import Individual, Term
from equita.schemas.spec import Spec, attribute_column, feature_column
from equita.schemas.text import fold
from equita.schemas.views.remedies import RemedyObstacle

_MAX_PAIRS = 10_000


class NoQuantity(ValueError):
    """The feature that it names has a scale, but its column does not hold numbers."""


def check_individuals(
    everyone: Sample, labels: GroupLabels, spec: Spec, declared: Individual | None
) -> tuple[AnalysisResult, pl.DataFrame | None]:
    """Returns the result, and the pairs whose treatment differs by most beyond their distance."""
    if not declared:
        return AnalysisResult(RemedyObstacle.NO_DISTANCE), None
    column_of = {fold(name): feature_column(position) for position, name in enumerate(spec.features)}
    terms = {name: (column_of[fold(name)], term) for name, term in declared.features.items()}
    has_score = everyone.rows["score"].is_not_null().any()
    # A lottery is the same for everyone, and its yes says nothing of how the system treats a case.
    comparable = everyone.rows.with_columns(
        _parse_quantity(everyone.rows[column], name) for name, (column, term) in terms.items() if term.scale
    ).filter(~pl.col("explored"), pl.col("score").is_not_null() | (not has_score))
    sample = everyone.subset(comparable.drop_nulls([column for column, term in terms.values() if term.scale]))
    rows, person = sample.rows, sample.people()
    if len(np.unique(person)) < max(spec.min_cases, 2):
        return AnalysisResult(RemedyObstacle.TOO_FEW_CASES), None

    scaled = [rows[column].to_numpy() * term.weight / term.scale for column, term in terms.values() if term.scale]
    categories = [(as_codes(rows[column]), term.weight) for column, term in terms.values() if not term.scale]
    if spec.versioned:  # cases scored by different model versions are never neighbours
        categories.append((as_codes(rows["model_version"]), 1.0))
    distance = Distance(np.array(scaled).reshape(-1, rows.height).T, categories)
    basis, treatment = _treatment(rows, spec)
    pairs = near_pairs(distance, treatment, rows["selected"].to_numpy(), person, np.random.default_rng(SEED))
    groupings = (sample.groups(attribute, labels) for attribute in spec.attributes)
    counts = [row for groups in groupings for row in count_pairs(pairs, groups, person, min_row_cases(spec))]
    reason = None if counts else RemedyObstacle.NO_NEAR_PAIRS
    result = AnalysisResult(reason, basis, sample.population, rows.height, {"individual_fairness": counts})
    return result, _pairs_to_review(rows, pairs, spec, terms)


def _parse_quantity(text: pl.Series, name: str) -> pl.Series:
    numbers = as_numbers(text)
    if numbers is None and text.count():
        raise NoQuantity(name)
    return text.cast(pl.Float64) if numbers is None else pl.Series(text.name, numbers, nan_to_null=True)


def _treatment(rows: pl.DataFrame, spec: Spec) -> tuple[str, Floats]:
    """Returns the name of what is compared, and its value for each case on a scale from 0 to 1."""
    if not (spec.score and rows["score"].count()):
        return "decision", rows["selected"].to_numpy().astype(float)
    score = rows["score"].to_numpy()
    return ("probability", score) if spec.score.is_probability else ("score", score / (np.ptp(score) or 1))


def _pairs_to_review(
    rows: pl.DataFrame, pairs: NearPairs, spec: Spec, terms: dict[str, tuple[str, Term]]
) -> pl.DataFrame:
    score = pl.col("score")
    if spec.score and spec.score.is_probability and spec.score.higher_means == "no":
        score = (1 - score).round(12)
    shown = {"id": pl.col("id"), "decided_on": pl.col("decided_on"), "score": score, "selected": pl.col("selected")}
    named = {name: attribute_column(position) for position, name in enumerate(spec.attributes)}
    named |= {name: column for name, (column, _) in terms.items()}
    shown |= {f"log_{name}" if name in shown else name: pl.col(column) for name, column in named.items()}
    ends = np.sort([pairs.case, pairs.neighbour], axis=0)
    found = pl.DataFrame({"a": ends[0], "b": ends[1], "distance": pairs.distance, "difference": pairs.difference})
    found = found.filter(pairs.breaking).unique(["a", "b"])
    found = found.sort(pl.col("distance") - pl.col("difference"), "a", "b").head(_MAX_PAIRS)
    sides = {side: rows[found[side]].select(**shown) for side in ("a", "b")}
    return found.select(
        pl.col("distance", "difference").round(6),
        *(sides[side][name].alias(f"{name}_{side}") for name in shown for side in sides),
    )
