"""Count what the store holds: check that it can be counted, call the core, and keep the reference groups."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import count
from equita.pipeline.core.count.cells import CaseRelations, attribute_columns
from equita.pipeline.core.count.counting import CountResult
from equita.pipeline.core.count.names import commonest_spellings, group_key
from equita.pipeline.database import literal
from equita.pipeline.progress import warn
from equita.pipeline.read import reading_sha256
from equita.pipeline.store.checks.repeated_outcomes import find_repeated_outcomes
from equita.pipeline.store.count.archived_counts import check_archive_matches_settings, check_as_of
from equita.pipeline.store.count.case_queries import case_relations, cases_by_spelling, cases_sql, counted_for
from equita.pipeline.store.count.quarantined import count_quarantined
from equita.pipeline.store.count.registry_matches import count_matches
from equita.pipeline.store.db.store import Store
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.spec import feature_column
from equita.schemas.vocabulary import UNDECLARED


def count_store(store: Store, settings: Settings, as_of: date) -> CountResult:
    _check_countable(store, settings, as_of)
    kept = {(name, configured): tuple(parts) for name, configured, parts in store.rows("FROM reference_groups")}
    with _joined_once(store, settings, case_relations(store, settings, as_of)) as relations:
        result = count(relations, settings.spec, kept)
    if result.kept_references != kept:
        rows = [(*key, list(parts)) for key, parts in result.kept_references.items()]
        with store.transaction():
            store.execute("DELETE FROM reference_groups")
            store.connection.executemany("INSERT INTO reference_groups VALUES (?, ?, ?)", rows)
    for attribute in result.stand_ins:
        warn(f"The reference group of {attribute} has no case up to as-of. Its largest group stands in.")
    for name, finest in result.breakdown.coarser.items():
        detail = f"by {finest} at the finest" if finest else "for no single window"
        warn(f"{name} has too many values for a full breakdown, so it is counted {detail}.")
    matches, lost = count_matches(store, settings, as_of), count_quarantined(store, settings, as_of, result.counts)
    return replace(result, counts=replace(result.counts, registry_matches=matches, quarantined_cases=lost))


@contextmanager
def _joined_once(store: Store, settings: Settings, relations: CaseRelations) -> Iterator[CaseRelations]:
    """Keep the cases in a temporary table if they come from a join.

    Each pass would repeat the join, and a join beside a sort or a large grouping runs out of memory.
    """
    has_join = settings.people or (settings.outcome and settings.outcome.has_source)
    if settings.counts_in_source or not has_join:
        yield relations
        return
    unused = (
        "id",
        *["case_key"] * (not settings.factors),
        "person",
        *map(feature_column, range(len(settings.log.features))),
    )
    person = "CASE WHEN person IS NOT NULL THEN hash(person) END AS person"
    narrow = relations.cases.project(f"* EXCLUDE ({', '.join(unused)}), {person}")
    with store.transaction():
        store.execute(f"CREATE OR REPLACE TEMP TABLE joined_cases AS {narrow.sql_query()}")
    try:
        yield replace(relations, cases=store.connection.table("joined_cases"))
    finally:
        store.execute("DROP TABLE joined_cases")


def cases(store: Store, settings: Settings, as_of: date) -> DuckDBPyRelation:
    """The rows that are counted, with groups and segments under their published names. Archived cases have none."""
    _check_countable(store, settings, as_of)
    find_repeated_outcomes(store, settings)
    named = [*(["segment"] if settings.log.segment else []), *attribute_columns(settings.spec)]
    columns = [
        *("id", "person", "case_key", "decided_on", "n", "score", "selected", "positive", "explored", "model_version"),
        *([] if settings.log.segment else ["segment"]),
        *(f"{_published_name_sql(store, settings, as_of, column)} AS {column}" for column in named),
        *map(feature_column, range(len(settings.log.features))),
        *settings.challenger_sources,
    ]
    return store.connection.sql(f"SELECT {', '.join(columns)} FROM ({cases_sql(settings, as_of)})")


def _check_countable(store: Store, settings: Settings, as_of: date) -> None:
    if store.fact("reading") != reading_sha256(settings) or store.fact("counted") != counted_for(settings, as_of):
        raise UsageError("The store has not read the log as these settings say. Load it first: equita run")
    check_archive_matches_settings(store, settings)
    check_as_of(store, as_of)


def _published_name_sql(store: Store, settings: Settings, as_of: date, column: str) -> str:
    spelled = cases_by_spelling(store, settings, as_of, column)
    names = commonest_spellings(spelled)
    variants = "".join(
        f" WHEN {column} = {literal(spelling)} THEN {literal(names[group_key(spelling)])}"
        for spelling, _ in spelled
        if spelling is not None and spelling != names[group_key(spelling)]
    )
    return f"CASE WHEN {column} IS NULL THEN {literal(UNDECLARED)}{variants} ELSE {column} END"
