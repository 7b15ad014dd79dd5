"""Count what the store holds: check that it can be counted, call the core, and keep the reference groups."""

from dataclasses import replace
from datetime import date

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import count
from equita.pipeline.core.count.cells import attribute_columns
from equita.pipeline.core.count.names import commonest_spellings, group_key
from equita.pipeline.database import literal
from equita.pipeline.progress import warn
from equita.pipeline.read import reading_sha256
from equita.pipeline.store.checks.repeated_outcomes import find_repeated_outcomes
from equita.pipeline.store.count.archived_counts import check_archive_matches_settings, check_as_of
from equita.pipeline.store.count.case_queries import case_relations, cases_by_spelling, cases_sql, counted_for
from equita.pipeline.store.count.registry_matches import count_matches
from equita.pipeline.store.db.store import Store
from equita.schemas.counts import Counts
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.spec import feature_column
from equita.schemas.vocabulary import UNDECLARED


def count_store(store: Store, settings: Settings, as_of: date) -> tuple[Counts, Counts]:
    """The counts at every grain, and the monitor's counts."""
    _check_countable(store, settings, as_of)
    kept = {(name, configured): tuple(parts) for name, configured, parts in store.rows("FROM reference_groups")}
    result = count(case_relations(store, settings, as_of), settings.spec, kept)
    if result.kept_references != kept:
        rows = [(*key, list(parts)) for key, parts in result.kept_references.items()]
        with store.transaction():
            store.execute("DELETE FROM reference_groups")
            store.connection.executemany("INSERT INTO reference_groups VALUES (?, ?, ?)", rows)
    for warning in result.warnings:
        warn(warning)
    return replace(result.counts, registry_matches=count_matches(store, settings, as_of)), result.monitor_counts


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
