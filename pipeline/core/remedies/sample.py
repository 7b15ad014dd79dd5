"""Draws seeded samples of the cases, one row per case even where the log has a `count` column."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.remedies.features import Feature
from equita.pipeline.core.remedies.recent_months import first_recent_month
from equita.pipeline.core.remedies.weighted_cases import GroupIndex, Positions
from equita.pipeline.core.sums import person_of_rows
from equita.pipeline.database import literal
from equita.schemas.spec import Spec, attribute_column, feature_column

GroupLabels = dict[str, pl.Expr]  # by attribute or intersection, the expression of a case's group name

SEED = 0
MAX_FOR_REMEDIES = 300_000
MAX_OF_EVERYONE = 50_000
_MAX_RARE = 100_000
_FEATURES_AT_FULL_SIZE = 10


@dataclass(frozen=True)
class Sample:
    rows: pl.DataFrame  # in a random order that depends on their values alone, each person's together
    population: int

    def subset(self, rows: pl.DataFrame) -> "Sample":
        """Returns the sample of just these rows, with the population scaled to their share of the weight."""
        share = float(rows["sample_weight"].sum()) / (float(self.rows["sample_weight"].sum()) or 1)
        return Sample(rows, round(self.population * share))

    def head(self, cases: int) -> "Sample":
        """Returns a smaller sample of the same population: the people who start within the first `cases` rows."""
        return Sample(self.rows.filter(self.people() < cases), self.population)

    def people(self) -> Positions:
        return person_of_rows(self.rows)

    def groups(self, attribute: str, labels: GroupLabels) -> GroupIndex:
        return GroupIndex.from_names(attribute, self.rows.select(labels[attribute]).to_series())

    def features(self, spec: Spec) -> list[Feature]:
        return [Feature.read(name, self.rows[feature_column(i)]) for i, name in enumerate(spec.features)]


def group_labels(spec: Spec, intersection_parts: pl.DataFrame) -> GroupLabels:
    labels = {name: pl.col(attribute_column(position)) for position, name in enumerate(spec.attributes)}
    for attribute, parts in spec.groupings.items():
        if len(parts) > 1:
            made_of: dict[str, dict[str, str]] = defaultdict(dict)
            for _, group, part, value in intersection_parts.filter(attribute=attribute).rows():
                made_of[group][part] = value
            names = {"\0".join(values[part] for part in parts): group for group, values in made_of.items()}
            key = pl.concat_str((labels[part] for part in parts), separator="\0")
            labels[attribute] = key.replace_strict(names, return_dtype=pl.String)
    return labels


def sample_everyone(cases: DuckDBPyRelation) -> Sample:
    return _draw(cases, "false", (MAX_OF_EVERYONE, 0))


def sample_for_remedies(cases: DuckDBPyRelation, group_counts: pl.DataFrame, spec: Spec, as_of: date) -> Sample:
    """Samples the recent mature cases. Lottery cases, or else those with no outcome, get a quota of their own.

    With no outcome in `spec`, every case is mature.
    """
    outcome = spec.outcome
    rare = "false" if not outcome else "(positive IS NULL)" if outcome.observed_for == "all" else "explored"
    last_mature_day = as_of - timedelta(outcome.horizon_days if outcome else 0)
    if last_mature_day < as_of:
        cases = cases.filter(f"decided_on <= DATE {literal(last_mature_day)}")
    if since := first_recent_month(group_counts, spec, last_mature_day):
        cases = cases.filter(f"decided_on >= DATE {literal(since)}")
    width = max(len(spec.features) / _FEATURES_AT_FULL_SIZE, 1)  # fewer rows when they are wide, to bound memory
    return _draw(cases, rare, (int(MAX_FOR_REMEDIES / width), int(_MAX_RARE / width)))


def _draw(cases: DuckDBPyRelation, rare: str, quotas: tuple[int, int]) -> Sample:
    """Draws about `quotas[1]` of the cases that meet the SQL condition `rare`, and `quotas[0]` of the others.

    All the cases of a person share one draw.
    """
    ((with_id, *totals),) = cases.aggregate(
        f"count(id), coalesce(sum(n) FILTER (NOT {rare}), 0), coalesce(sum(n) FILTER ({rare}), 0)"
    ).fetchall()
    rates = [min(limit / int(total), 1) if total else 1 for limit, total in zip(quotas, totals, strict=True)]
    rate = f"(CASE WHEN {rare} THEN {rates[1]} ELSE {rates[0]} END)::DOUBLE"
    if min(rates) < 1 and not with_id:
        # Without an id, case_key follows the order of loading. Equal rows are merged, or they would share one draw.
        values = ", ".join(name for name in cases.columns if name not in ("n", "case_key"))
        cases = cases.aggregate(f"{values}, sum(n)::BIGINT AS n, hash({values}) AS case_key", values)
    of_cases, of_person = f"n * {rate} + (case_key >> 11) / 2 ** 53", f"{rate} + (hash(person) >> 11) / 2 ** 53"
    times = f"CASE WHEN person IS NULL THEN floor({of_cases}) ELSE n * floor({of_person}) END"
    copied = f"*, 1 / {rate} AS sample_weight, ({times})::BIGINT AS copies"
    drawn = cases.select(copied).filter("copies > 0").select("* EXCLUDE (n, case_key, segment)").pl()
    drawn = drawn.sort(pl.exclude("copies"))
    copies = np.repeat(np.arange(drawn.height), drawn["copies"].to_numpy())
    rows = drawn.drop("copies")[np.random.default_rng(SEED).permutation(copies)]
    return Sample(rows[_each_person_together(person_of_rows(rows))], int(sum(totals)))


def _each_person_together(person: Positions) -> Positions:
    """Orders the rows by person. Where people come back they are shuffled, or those with most cases would lead."""
    repeated = (person != np.arange(len(person))).any()
    return np.argsort(
        np.random.default_rng(SEED).permutation(len(person))[person] if repeated else person, kind="stable"
    )
