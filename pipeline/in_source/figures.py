"""Add to a plan what the figures need of the scores and amounts: their bands, their bins and their exact sums."""

from collections.abc import Mapping

from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import MAIN_PART, Scale, score_scale
from equita.pipeline.core.count.decision_parts import AMOUNT_SCALE, amount_terms
from equita.pipeline.core.count.score_bins import PRECISION, histograms, position_sql
from equita.pipeline.in_source.engine import float_sql
from equita.pipeline.in_source.plan import CountPlan
from equita.pipeline.in_source.values import rounded_sql
from equita.schemas.spec import Spec, amount_column


def define_scores(plan: CountPlan, spec: Spec) -> None:
    """Define the columns `score`, `shadow` and `scaled_score`, as the core's cases have them."""
    assert spec.score
    for column in sorted(plan.numbers.keys() & {"score", "shadow"}):
        is_reversed = spec.score.is_probability and spec.score.higher_means == "no"
        number = plan.numbers[column]
        complement = (
            f"CASE WHEN {number} IS NOT NULL THEN floor((1 - {number}) * 1e15 + 5e-1) / 1e15 END"  # 15 decimals
        )
        flushed = f"CASE WHEN abs({number}) < 1e-100 THEN 0 ELSE {number} END"  # PostgreSQL fails on an underflow
        plan.query.define(column, complement if is_reversed else flushed)
    plan.query.define("whole_score", rounded_sql(f"score * {float_sql(score_scale(spec))}"))
    plan.query.define("scaled_score", "CAST(whole_score AS BIGINT)")


def add_score_sums(plan: CountPlan, spec: Spec, bands: Bands, scales: Mapping[str, Scale]) -> None:
    query, weight, binned = plan.query, plan.numbers.get("n"), histograms(spec)
    query.split_by(bands.lower_edge_sql(), [MAIN_PART])
    squares = rounded_sql(f"score * score * {float_sql(score_scale(spec))}")
    plan.sums["score_sum"] = query.exact_sum("score_sum", "whole_score", weight)
    plan.sums["score_squares"] = query.exact_sum("score_squares", squares, weight)
    for column in sorted({histogram.column for histogram in binned}):
        name = f"{column}_position"
        query.define(name, position_sql(column, spec, scales))
        whole = rounded_sql(f"{name} * {PRECISION}") + (f" * {weight}" if weight else "")
        plan.sums[f"{name}_sum"] = query.select(f"{name}_sum", query.total(f"{name}_total", "sum", whole))
    for histogram in binned:
        bin_sql = rounded_sql(f"{histogram.column}_position * {float_sql(1 / histogram.width)}")
        both = " AND ".join(f"{column}_position IS NOT NULL" for column in sorted({"score", histogram.column}))
        query.split_by(f"CASE WHEN {both} THEN {bin_sql} END", [histogram.name])


def add_amount_sums(plan: CountPlan, spec: Spec) -> None:
    query = plan.query
    for amount in map(amount_column, range(len(spec.amounts))):
        whole = rounded_sql(f"{query.define(amount, plan.numbers[amount])} * {AMOUNT_SCALE}")
        for name, term in amount_terms(amount, query.define(f"{amount}_scaled", f"CAST({whole} AS BIGINT)")).items():
            plan.sums[name] = query.integer_sum(name, term, plan.numbers.get("n"))
