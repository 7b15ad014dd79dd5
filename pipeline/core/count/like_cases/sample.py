"""Draw the cases that are weighted: all of a small group's, and a seeded sample of a large one's in each quarter."""

import numpy as np
import polars as pl

from equita.pipeline.core.count.cells import MAIN_PART, CaseRelations, bucket_sql
from equita.pipeline.core.count.decision_parts import part_keys
from equita.pipeline.core.count.grouping import Grouping
from equita.pipeline.core.count.like_cases.basis import Factor
from equita.pipeline.database import literal
from equita.schemas.metrics import amount_metric, stage_metric
from equita.schemas.spec import DAY, SEGMENT, Spec, amount_column, words_column
from equita.schemas.text import fold
from equita.schemas.vocabulary import Metric

_c = pl.col
QUARTER = (_c("window_start").dt.year() * 4 + _c("window_start").dt.quarter()).fill_null(0)


def draw(relations: CaseRelations, spec: Spec, metric: Metric, grouping: Grouping, rates: pl.DataFrame) -> pl.DataFrame:
    """One row for each case drawn, with its `value` and the `cases` that it stands for, in an order of their own.

    `rates` has the `rate` of each `group_name` in each `quarter`. A group that has none is left out.
    """
    attributes = grouping.spellings.drop("group_name").columns
    factors = [name for column in spec.factors.values() for name in _columns_of(column)]
    quarter = "year(decided_on) * 4 + quarter(decided_on)" if spec.dated else "0"
    rate = _rate_sql(grouping, rates, quarter)
    own = [*attributes, *factors, f"{bucket_sql(spec)} AS bucket", f"{quarter} AS quarter"]
    own += [f"({_value_sql(metric, spec)})::DOUBLE AS value", f"{rate} AS rate", "hash(person) AS person"]
    own += ["person IS NOT NULL AS has_person", f"floor(n * {rate} + (case_key >> 11) / 2 ** 53)::BIGINT AS copies"]
    sources = [
        relations.cases,
        *([relations.under_way(MAIN_PART)] if relations.under_way and metric.under_way else []),
    ]
    drawn = pl.concat(
        [rows.project(", ".join(own)).filter("copies > 0 AND value IS NOT NULL").pl() for rows in sources],
        how="vertical_relaxed",
    )
    drawn = grouping.named(drawn).join(rates, "group_name", "semi")
    drawn = drawn.with_columns(person=pl.when("has_person").then("person"), cases=1 / _c("rate"))
    drawn = drawn.drop(*attributes, "has_person", "rate")
    drawn = drawn[drawn.hash_rows().arg_sort()]
    return drawn[np.repeat(np.arange(drawn.height), drawn["copies"].to_numpy())]


def factor_of(rows: pl.DataFrame, column: str) -> Factor:
    """The day counts by its month, and words that differ only in case or spacing are one."""
    if column == DAY:
        months = rows.select(_c("bucket").dt.year() * 12 + _c("bucket").dt.month()).to_series()
        return Factor(months.cast(pl.Float64).to_numpy(), np.zeros(rows.height, np.intp))
    numbers = np.full(rows.height, np.nan) if column == SEGMENT else rows[column].to_numpy()
    words = rows[_columns_of(column)[-1]].cast(pl.String).fill_null("")
    folded = words.replace_strict({word: fold(word) for word in words.unique()}, return_dtype=pl.String)
    return Factor(numbers, np.where(np.isnan(numbers), folded.rank("dense").to_numpy(), 0).astype(np.intp))


def _columns_of(column: str) -> list[str]:
    return {DAY: [], SEGMENT: [SEGMENT]}.get(column, [column, words_column(column)])


def _value_sql(metric: Metric, spec: Spec) -> str:
    """What a case adds to the metric's total; NULL if it is not among its cases."""
    values = {"selection_rate": "selected"}
    values |= {amount_metric(name).name: amount_column(position) for position, name in enumerate(spec.amounts)}
    for position, stage in enumerate(spec.all_stages):
        passed = part_keys(spec)["stages_passed"]
        values[stage_metric(stage).name] = (
            f"CASE WHEN {passed} > {position} THEN true WHEN {passed} = {position} THEN selected END"
        )
    return values[metric.name]


def _rate_sql(grouping: Grouping, rates: pl.DataFrame, quarter: str) -> str:
    first, last = rates.select(pl.min("quarter"), last=pl.max("quarter")).row(0)
    sampled = rates.filter(_c("rate") < 1).rows_by_key("group_name", named=True)
    branches = []
    for row in grouping.spellings.filter(_c("group_name").is_in(list(sampled))).iter_rows(named=True):
        own = {each["quarter"]: each["rate"] for each in sampled[row.pop("group_name")]}
        spelled = (f"{name} IS NULL" if text is None else f"{name} = {literal(text)}" for name, text in row.items())
        listed = ", ".join(f"{own.get(each, 1):.9e}" for each in range(first, last + 1))
        branches.append(f"WHEN {' AND '.join(spelled)} THEN [{listed}][{quarter} - {first} + 1]")
    return f"(CASE {' '.join(branches)} ELSE 1 END)" if branches else "1::DOUBLE"
