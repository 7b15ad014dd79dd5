"""Build the published views about loading: `loads`, `quarantine_counts` and `reconciliation`."""

from datetime import date

from equita.pipeline.progress import warn
from equita.pipeline.store.count.case_queries import day_sql
from equita.pipeline.store.count.group_totals import UncountedRows, totals_by_group
from equita.pipeline.store.count.left_out import future_sql, row_cases_sql, rows_sql, up_to_sql
from equita.pipeline.store.count.quarantined import quarantined_sql
from equita.pipeline.store.count.registry_join import with_registry, with_registry_groups
from equita.pipeline.store.db.row_tables import attribute_list
from equita.pipeline.store.db.store import Store
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings
from equita.schemas.views.loading import LOADS, QUARANTINE_COUNTS, RECONCILIATION
from equita.schemas.views.view import Tables


def loading_views(store: Store, settings: Settings, as_of: date) -> Tables:
    kinds = [_reconcile(store, settings, "decisions", as_of) | _decisions_counted(store, settings, as_of)]
    if settings.outcome and settings.outcome.has_source:
        kinds.append(_reconcile(store, settings, "outcomes", as_of) | _outcomes_counted(store, settings, as_of))
        if unmatched := kinds[-1]["unmatched"]:
            warn(
                f"outcomes that match no decision, or are dated before theirs: {unmatched:,}. They count once their "
                f"decision arrives. If it has, check that {settings.log.id_name} is spelt alike in both files."
                + (" Those of decisions that retention has removed never count." if kinds[0]["expired"] else "")
                + (" Nor do those of rows that log.keep or log.skip left out." if kinds[0]["filtered"] else "")
            )
    if settings.people:
        kinds.append(_reconcile(store, settings, "people", as_of) | _people_counted(store))
    quarantined = totals_by_group(store, settings, as_of, _quarantined_by_attributes(store, settings, as_of))
    return {
        LOADS.name: LOADS.conform(store.frame("FROM loads ORDER BY id")),
        QUARANTINE_COUNTS.name: QUARANTINE_COUNTS.frame(quarantined),
        RECONCILIATION.name: RECONCILIATION.frame(kinds),
    }


def _reconcile(store: Store, settings: Settings, kind: FileKind, as_of: date) -> dict[str, object]:
    sums = ", ".join(
        f"coalesce(sum({column}), 0)::BIGINT AS {column}"
        for column in ("received", "accepted", "duplicate", "quarantined", "filtered", "corrections", "replaced")
    )
    totals = store.frame(
        f"""SELECT $kind AS kind, {sums},
                (SELECT {rows_sql(settings)} FROM {quarantined_sql(settings, as_of)} WHERE kind = $kind)
                    AS still_quarantined
            FROM loads WHERE kind = $kind AND status = 'loaded'""",
        kind=kind,
    ).rename({"corrections": "corrected"})
    removed = store.rows('SELECT cause, sum("rows") FROM removals WHERE kind = $kind GROUP BY cause', kind=kind)
    return totals.row(0, named=True) | {"erased": 0, "expired": 0} | dict(removed)


def _decisions_counted(store: Store, settings: Settings, as_of: date) -> dict[str, object]:
    due = up_to_sql(settings, as_of)
    included = f"{due} AND selected IS NOT NULL" if settings.has_undecided else due
    sizes = (rows_sql(settings, condition) for condition in ("true", due, future_sql(settings, as_of), included))
    ((stored, up_to_as_of, future, counted, cases),) = store.rows(
        f"SELECT {', '.join(sizes)}, coalesce(sum({row_cases_sql(settings)}) FILTER ({included}), 0) FROM decisions"
    )
    archived = store.value("SELECT coalesce(sum(n), 0) FROM archived_cells")
    return {
        "after_as_of": stored - up_to_as_of,
        "future": future,
        "undecided": up_to_as_of - counted,
        "unmatched": 0,
        "counted": counted,
        "frozen_cases": archived,
        "cases": cases + archived,
    }


def _outcomes_counted(store: Store, settings: Settings, as_of: date) -> dict[str, object]:
    dated = settings.outcome and settings.outcome.time
    early = "outcomes.outcome_on < decided_on" if dated and settings.log.time else "false"
    later = f"outcomes.outcome_on > {day_sql(as_of)}" if dated else "false"
    states = store.rows(
        f"""SELECT CASE WHEN decisions.id IS NULL OR {early} THEN 'unmatched'
                WHEN {later} OR NOT {up_to_sql(settings, as_of)} THEN 'after_as_of'
                WHEN selected IS NULL THEN 'undecided' ELSE 'counted' END, {rows_sql(settings, table="outcomes.")}
            FROM outcomes LEFT JOIN decisions USING (id) GROUP BY 1"""
    )
    return {"unmatched": 0, "after_as_of": 0, "undecided": 0, "counted": 0} | dict(states)


def _people_counted(store: Store) -> dict[str, object]:
    stored = store.value("SELECT count(*) FROM people")
    counted = store.value("SELECT count(*) FROM people SEMI JOIN decisions ON person = people.id")
    return {"unmatched": stored - counted, "after_as_of": 0, "undecided": 0, "counted": counted}


def _quarantined_by_attributes(store: Store, settings: Settings, as_of: date) -> list[UncountedRows]:
    """Quarantined rows and cases by attributes and reason. A bad outcome row takes those of its decision."""
    bad, size = quarantined_sql(settings, as_of), "n_rows" if settings.counts_in_source else "1"
    entries = f"""SELECT attributes, reason, {size} AS size, CASE WHEN kind = 'people' THEN 0 ELSE n END AS n
                  FROM {with_registry_groups(settings, bad)} WHERE kind <> 'outcomes'"""
    if settings.outcome and settings.outcome.has_source:
        decided = f"""(FROM (SELECT id, reason, {size} AS size FROM {bad} WHERE kind = 'outcomes')
                       LEFT JOIN decisions USING (id))"""
        entries += f""" UNION ALL SELECT {attribute_list(settings)}, reason, size, {row_cases_sql(settings)}
                        FROM {with_registry(settings, decided)}"""
    totals = f"SELECT attributes, reason, sum(size), sum(coalesce(n, size)) FROM ({entries}) GROUP BY ALL"
    return [UncountedRows(*row) for row in store.rows(totals)]
