"""Why retention must wait. Archiving cannot be undone, so it spares rows whose delivery may be incomplete."""

from datetime import date, timedelta
from fnmatch import fnmatch

from equita.pipeline.core.count.matches import MIN_PERCENT_MATCHED
from equita.pipeline.store.checks.misspelt_keys import bare_key_sql, find_mismatch
from equita.pipeline.store.count.case_queries import day_sql
from equita.pipeline.store.count.registry_join import with_registry
from equita.pipeline.store.db.row_tables import value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import ARRIVED, next_load_id
from equita.pipeline.store.ledger.sources import locate, matching_names
from equita.pipeline.store.privacy.lost_outcomes import observed_sql
from equita.schemas.rows import QUERY_NAMES, FileKind, file_patterns, queried_kinds, row_sources
from equita.schemas.settings import Settings

_LONGEST_WAIT = timedelta(days=7)  # in some logs old rows never stop changing, or never all get an outcome


def expiring_sql(cutoff: date) -> str:
    """The condition on rows that expire. An undecided one may have no date: then the day of its load decides."""
    return f"coalesce(decided_on, {ARRIVED}) < {day_sql(cutoff)}"


def waits_until(store: Store, settings: Settings, cutoff: date, is_blocked: bool) -> date | None:
    """The day until which the expiring rows may wait for the rest of their delivery, if they must. Notes how they are.

    A wait begins when they, their outcomes or their people have changed since the last run. It lasts while that goes
    on, or while some lack their outcome. Its days do not count while retention `is_blocked` by another cause.
    """
    last, today = store.fact("retention_saw") or {"days": {}, "load": 0, "since": None}, settings.today()
    content = f"sum(hash({', '.join(value_columns(settings, 'decisions'))}))::VARCHAR"
    dated = "FROM decisions WHERE decided_on IS NOT NULL"
    days = dict(store.rows(f"SELECT decided_on::VARCHAR, {content} {dated} GROUP BY 1"))
    changed = any(day < cutoff.isoformat() and last["days"].get(day) != days[day] for day in days)
    for kind, key in (("outcomes", "id"), ("people", "person")):
        if not changed and kind in row_sources(settings):
            theirs = f"id IN (SELECT {key} FROM decisions WHERE {expiring_sql(cutoff)})"
            # The outcomes of a backlog can come before its decisions. Later, those with none are of archived cases.
            if kind == "outcomes" and settings.outcome and settings.outcome.time:
                theirs += f" OR outcome_on < {day_sql(cutoff)} AND NOT EXISTS (FROM archived_days)"
            changed = bool(store.value(f"SELECT 1 FROM {kind} WHERE load_id > {last['load']} AND ({theirs}) LIMIT 1"))
    since = date.fromisoformat(last["since"]) if last["since"] and not is_blocked else today
    is_incomplete = changed or (last["since"] and _lack_outcomes(store, settings, cutoff))
    waits = is_incomplete and today - since < _LONGEST_WAIT
    with store.transaction():
        saw = {"days": days, "load": next_load_id(store) - 1, "since": since.isoformat() if waits else None}
        store.set_fact("retention_saw", saw)
    return since + _LONGEST_WAIT if waits else None


def _lack_outcomes(store: Store, settings: Settings, cutoff: date) -> bool:
    """Whether an expiring case could have a row in the outcome files, and has none. A blank row is one."""
    if not (settings.outcome and settings.outcome.has_source):
        return False
    expected = f"{expiring_sql(cutoff)} AND {observed_sql(settings)} AND outcome IS NULL"
    return bool(store.value(f"SELECT 1 FROM (FROM decisions WHERE {expected}) ANTI JOIN outcomes USING (id) LIMIT 1"))


def missing_delivery(store: Store, settings: Settings, cutoff: date) -> str | None:
    """What must happen first, if a source of the expiring rows is refused, absent or misspelt."""
    refused = store.rows("SELECT file FROM loads GROUP BY file HAVING arg_max(status, id) = 'refused' ORDER BY 1")
    queries = [QUERY_NAMES[kind] for kind in queried_kinds(settings)]
    if file := next((file for (file,) in refused if file in queries or locate(file, settings).exists()), None):
        return f"{file} is mended or removed"
    expiring = f"(FROM decisions WHERE {expiring_sql(cutoff)})"
    if not store.value(f"SELECT 1 FROM {expiring} LIMIT 1"):
        return None
    for kind in (kind for kind in row_sources(settings) if kind != "decisions"):
        if absent := _absent_source(store, settings, kind, cutoff):
            return absent
    if "outcomes" in row_sources(settings) and _outcomes_are_misspelt(store, expiring):
        return f"the outcomes write their {settings.log.id_name} as the log does"
    if settings.people:
        ((rows, matched),) = store.rows(f"SELECT count(*), count_if(matched) FROM {with_registry(settings, expiring)}")
        if 100 * matched < MIN_PERCENT_MATCHED * rows and find_mismatch(store, expiring).cause:
            return "the registry writes its keys as the log does"
    return None


def _absent_source(store: Store, settings: Settings, kind: FileKind, cutoff: date) -> str | None:
    """Files may be deleted once loaded. But a pattern must have given some, and outcomes once those were due."""
    loads = store.rows(f"SELECT file, loaded_on FROM loads WHERE kind = '{kind}' AND received > 0")
    table, patterns = file_patterns(settings).get(kind, ("", ()))
    due = date.min
    if kind == "outcomes" and settings.outcome:
        due = store.value(f"SELECT max(decided_on) FROM decisions WHERE decided_on < {day_sql(cutoff)}") or due
        due += timedelta(days=settings.outcome.horizon_days)
    for pattern in (pattern for pattern in patterns if not matching_names(pattern, settings)):
        own = str(settings.resolve(pattern)).replace("**/", "")
        if not any(day >= due and fnmatch(str(locate(file, settings)), own) for file, day in loads):
            return f"{pattern!r} in {table}.files matches a file, or is removed"
    return None if loads else f"the {'outcomes have' if kind == 'outcomes' else 'registry has'} arrived"


def _outcomes_are_misspelt(store: Store, expiring: str) -> bool:
    """Whether more of these rows have an outcome under another spelling of their id than under their own."""
    orphans = f"SELECT {bare_key_sql('id')} FROM outcomes ANTI JOIN decisions USING (id)"
    return bool(
        store.value(
            f"""SELECT count_if(NOT has_own AND {bare_key_sql("id")} IN ({orphans})) > count_if(has_own)
                FROM (SELECT id, id IN (SELECT id FROM outcomes) AS has_own FROM {expiring})"""
        )
    )
