"""Archive the counts of the rows that retention removes, and refuse settings or dates that they cannot follow."""

from datetime import date
from typing import Any

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import count_people
from equita.pipeline.core.count.bands import choose_bands
from equita.pipeline.core.count.cells import FLAGS, LEVEL_FLAGS, SUMS, attribute_columns, live_cells
from equita.pipeline.core.count.decision_parts import amount_sums, part_keys
from equita.pipeline.database import literal
from equita.pipeline.store.count.archived_bins import archive_bins
from equita.pipeline.store.count.case_queries import case_relations, day_sql, own_dimensions
from equita.pipeline.store.db.store import Store
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.settings_table import ARCHIVE
from equita.schemas.spec import Spec
from equita.schemas.text import fold

_FINENESS = {"quarter": 0, "month": 0, "week": 1, "day": 2}


def archive_counts(store: Store, settings: Settings, cutoff: date, as_of: date) -> None:
    """Add the cases decided before `cutoff`, as they stand at `as_of`, to the archived cells.

    A cell keeps a window, a score band and sums, and no id or feature.
    """
    spec, relations = settings.spec, case_relations(store, settings, as_of)
    if spec.names_people:  # these sums need the rows, and cannot be added to later
        people = count_people(relations, spec)
        store.execute("DELETE FROM archived_person_sums")
        store.relation(people).insert_into("archived_person_sums")
    bands = choose_bands(relations, spec)
    score = bands.lower_edge_sql() if spec.score and spec.score.is_probability else _floor_sql(bands.unit)
    archive_bins(store, settings, relations, f"decided_on < {day_sql(cutoff)}")
    expiring = f"first_day < {day_sql(cutoff)}"
    for name, column in own_dimensions(settings).items():
        levels = live_cells(relations, spec, column).filter(expiring)
        levels = levels.project(f"*, {literal(fold(name))} AS dimension, {column} AS level")
        _add_cells(
            store, "archived_breakdown", levels, ["dimension", "level", "bucket", *LEVEL_FLAGS], "sum(n) AS n", spec
        )
    cells = live_cells(relations, spec).filter(expiring).project(f"* REPLACE ({score} AS scaled_score)")
    _add_cells(
        store, "archived_cells", cells, ["bucket", "segment", "model_version", "scaled_score", *FLAGS], SUMS, spec
    )
    store.execute(f"INSERT INTO archived_days SELECT DISTINCT decided_on {_expiring(cutoff)}")
    finest = min(settings.windows.every, store.fact("archived_every") or "day", key=_FINENESS.__getitem__)
    store.set_fact("archived_every", finest)
    store.set_fact("archived_score_unit", max(bands.unit, store.fact("archived_score_unit") or 0))
    store.set_fact("archived_as_of", max(_earliest_as_of(store, settings, cutoff, as_of), _as_of(store)))
    store.set_fact("archived_settings", _archive_settings(settings))
    store.set_fact("archived_answers", _answers(settings))
    if any((parts := _part_settings(settings)).values()):
        store.set_fact("archived_parts", parts)


def _add_cells(store: Store, table: str, cells: DuckDBPyRelation, keys: list[str], sums: str, spec: Spec) -> None:
    """Add cells to an archived table, which keeps one row for each key."""
    sums += ", sum(under_way) AS under_way" if spec.stages else ""
    if amounts := list(amount_sums(spec)):
        totals = (f"sum(coalesce({name}, amount_sums[{i + 1}]))" for i, name in enumerate(amounts))
        sums += f", [{', '.join(totals)}] AS amount_sums"
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE archiving AS
            SELECT attributes, {", ".join([*keys, *part_keys(spec)])}, {sums} FROM (
                SELECT *, [{", ".join(attribute_columns(spec))}] AS attributes FROM ({cells.sql_query()})
                UNION ALL BY NAME FROM {table}
            ) GROUP BY ALL;
            DELETE FROM {table}; INSERT INTO {table} BY NAME FROM archiving; DROP TABLE archiving"""
    )


def check_archive_matches_settings(store: Store, settings: Settings) -> None:
    """Refuse settings under which the archived cases would have been counted differently."""
    last_archived = store.value("SELECT max(day) FROM archived_days")
    if not last_archived:
        return
    stored, now, answers = store.fact("archived_settings"), _archive_settings(settings), _answers(settings)
    archived_parts = store.fact("archived_parts") or {}
    never_archived = tuple(
        f"amounts.{name}." for name in settings.amounts if name not in archived_parts.get("amounts", ())
    )
    # A setting that was not stored, since it came with a later version, was at its default.
    changed = [
        key
        for key in stored | _archive_settings(settings, stated_only=True)
        if _as_counted(key, stored.get(key)) != _as_counted(key, now.get(key)) and not key.startswith(never_archived)
    ]
    changed += [  # a new spelling of yes or no alters no archived case
        f"{table}.yes and no"
        for table, was in store.fact("archived_answers").items()
        if was.items() - answers[table].items()
    ]
    parts = _part_settings(settings)
    changed += [  # what was never archived may be added, and so may another amount: the older windows then lack it
        table
        for table, was in archived_parts.items()
        if was and was != parts[table][: len(was) if table == "amounts" else None]
    ]
    if _FINENESS[settings.windows.every] > _FINENESS[store.fact("archived_every")]:
        changed.append("windows.every")
    if changed:
        raise UsageError(
            f"The rows decided up to {last_archived} were removed by system.retention_days, and their archived counts "
            f"cannot follow the change to {', '.join(changed)}. Undo it, or set a new system.workspace to start "
            "again from the files at hand."
        )


def check_as_of(store: Store, as_of: date) -> None:
    if as_of.isoformat() < _as_of(store):
        raise UsageError(
            f"The archived counts hold decisions or outcomes up to {_as_of(store)}, and their rows are gone, so they "
            f"cannot be counted as of {as_of}. Use --as-of {_as_of(store)} or later."
        )


def _floor_sql(unit: int) -> str:
    """SQL for the scaled score, rounded down to a multiple of `unit`."""
    return f"scaled_score - ((scaled_score % {unit}) + {unit}) % {unit}" if unit else "scaled_score"


def _expiring(cutoff: date) -> str:
    return f"FROM decisions WHERE decided_on < {day_sql(cutoff)}"


def _as_of(store: Store) -> str:
    return store.fact("archived_as_of") or ""


def _earliest_as_of(store: Store, settings: Settings, cutoff: date, as_of: date) -> str:
    """The earliest as-of at which the cases being archived would count as they do now."""
    outcome = settings.outcome
    expiring = _expiring(cutoff)
    days = [f"SELECT decided_on + {outcome.horizon_days if outcome else 0} AS day {expiring}"]
    if outcome and outcome.time:
        days.append(f"SELECT outcome_on {expiring}")
    if outcome and outcome.time and outcome.has_source:
        days.append(f"SELECT outcome_on FROM outcomes WHERE id IN (SELECT id {expiring})")
    return str(store.value(f"SELECT max(day) FROM ({' UNION ALL '.join(days)}) WHERE day <= {day_sql(as_of)}"))


def _archive_settings(settings: Settings, stated_only: bool = False) -> dict[str, Any]:
    """The settings that archived counts depend on. Attributes are one list with their bands, since order matters."""
    marked = settings.marked(ARCHIVE, stated_only)
    attributes = [[name, marked.pop(f"attributes.{name}.bands", [])] for name in settings.attributes]
    return marked | {"attributes": attributes}


def _as_counted(key: str, value: Any) -> Any:
    """Saying that an absent outcome is unknown answers a warning, and changes no count."""
    return None if (key, value) == ("outcome.absent_means", "unknown") else value


def _part_settings(settings: Settings) -> dict[str, list[Any]]:
    """Where the recommendation, the stages and the amounts come from, in the order in which cells hold them."""
    advice = settings.recommendation
    return {
        "recommendation": [advice.column, advice.threshold] if advice else [],
        "stages": list(settings.stages),
        "amounts": list(settings.amounts),
    }


def _answers(settings: Settings) -> dict[str, dict[str, bool]]:
    return {"decision": settings.decision.answers, "outcome": settings.outcome.answers if settings.outcome else {}}
