"""Remove the rows that are older than `system.retention_days`, and archive their counts."""

from collections.abc import Callable, Sequence
from datetime import date, timedelta

from equita.pipeline.progress import say, warn
from equita.pipeline.store.count.archived_counts import archive_counts
from equita.pipeline.store.count.case_queries import day_sql
from equita.pipeline.store.count.left_out import archive_undecided
from equita.pipeline.store.count.registry_join import with_registry_groups
from equita.pipeline.store.count.registry_matches import archive_matches
from equita.pipeline.store.db.row_tables import record_removal, stored_columns
from equita.pipeline.store.db.scrubbing import request_scrub, scrub_if_requested
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import forget_past
from equita.pipeline.store.ledger.loads import ARRIVED
from equita.pipeline.store.merge.scopes import is_keyed
from equita.pipeline.store.privacy.late_rows import note_expiring_rows
from equita.pipeline.store.privacy.lost_outcomes import note_strays
from equita.pipeline.store.privacy.registry_retention import remove_people
from equita.pipeline.store.privacy.waiting import expiring_sql, missing_delivery, waits_until
from equita.schemas.data_warnings import WarningKind
from equita.schemas.doubts import Doubt
from equita.schemas.settings import Settings


def apply_retention(
    store: Store, settings: Settings, as_of: date, doubts: Callable[[], Sequence[Doubt]] = tuple
) -> None:
    """Remove the rows decided more than `retention_days` before as-of or today, whichever is earlier.

    `doubts` gives the warnings that withhold a verdict. It counts the store, so it is asked last.
    """
    if not settings.system.retention_days:
        return
    day = min(as_of, settings.today())
    cutoff = day - timedelta(days=min(settings.system.retention_days, (day - date.min).days))
    cutoff = min(cutoff, _first_day_with_later_outcomes(store, settings, day) or cutoff)
    expiring, awaited = expiring_sql(cutoff), missing_delivery(store, settings, cutoff)
    expired = store.value(f"SELECT count(*) FROM decisions WHERE {expiring}")
    if (until := waits_until(store, settings, cutoff, bool(awaited))) and not awaited:
        say(
            f"Rows from before {cutoff} have just arrived or changed, or still lack outcomes, so retention leaves them "
            f"for a later run. Deliver the rest before {until}: archived cases cannot be mended"
        )
        return
    if awaited := awaited or (expired and _unanswered(doubts())):
        warn(f"system.retention_days waits until {awaited}, since archived cases cannot be mended.")
        return
    with store.transaction():
        archives = store.value(f"SELECT 1 FROM decisions WHERE decided_on < {day_sql(cutoff)} LIMIT 1")
        if settings.outcome and settings.outcome.has_source:
            note_strays(store, "true" if archives else f"{_outcome_day_sql(store)} < {day_sql(cutoff)}")
        if archives:
            archive_counts(store, settings, cutoff, day)
            archive_undecided(store, settings, cutoff)
            archive_matches(store, settings, cutoff, day)
        if expired:
            note_expiring_rows(store, settings, expiring)
        others = 0 if is_keyed(settings, "decisions") else _forget_replaced_rows(store, expiring)
        others += _remove_outcomes_and_past(store, cutoff) if settings.log.id else 0
        others += _anonymise_quarantine(store, settings, expiring)
        others += remove_people(store, expiring, cutoff, day) if settings.people else 0
        if expired:
            _remove(store, f"FROM decisions WHERE {expiring}")
            record_removal(store, "decisions", "expired", expired)
        if expired or others:
            request_scrub(store)
    if expired:
        say(f"Removed {expired:,} rows decided before {cutoff}. Their counts stay, archived")
    scrub_if_requested(store, settings)


def _remove(store: Store, rows: str) -> int:
    """Delete `rows`, a FROM clause, and return their number. Their loads can no longer be unloaded."""
    store.execute(f"UPDATE loads SET archived = true WHERE id IN (SELECT load_id {rows})")
    return int(store.value(f"DELETE {rows}"))


def _unanswered(doubts: Sequence[Doubt]) -> str | None:
    kind = next((doubt.kind for doubt in doubts if doubt.kind != WarningKind.PAST_RETENTION), None)
    return kind and f"the warning {kind} is answered"


def _first_day_with_later_outcomes(store: Store, settings: Settings, as_of: date) -> date | None:
    """The first day with an outcome dated between as-of and today, which archiving that day would lose for good."""
    if not (settings.outcome and settings.outcome.time) or as_of >= settings.today():
        return None
    later = "outcome_on > $as_of AND outcome_on <= $today"
    apart = f"OR id IN (SELECT id FROM outcomes WHERE {later})" if settings.outcome.has_source else ""
    query = f"SELECT min(decided_on) FROM decisions WHERE {later} {apart}"
    first: date | None = store.value(query, as_of=as_of, today=settings.today())
    return first


def _forget_replaced_rows(store: Store, expiring: str) -> int:
    """Forget all that a load replaced, if some of it has expired. Return how many loads those are."""
    loads = [str(load) for (load,) in store.rows(f"SELECT DISTINCT to_load FROM past_decisions WHERE {expiring}")]
    if loads:
        forget_past(store, "decisions", f"({', '.join(loads)})")
    return len(loads)


def _outcome_day_sql(store: Store) -> str:
    return f"least(outcome_on, {ARRIVED})" if "outcome_on" in stored_columns(store, "outcomes") else ARRIVED


def _remove_outcomes_and_past(store: Store, cutoff: date) -> int:
    """Remove those of expired decisions, and return their number. With no decision, their own date or load decides."""
    dated = _outcome_day_sql(store)

    def remove(table: str, own_date: str) -> int:
        if not store.value(f"SELECT 1 FROM {table} LIMIT 1"):
            return 0
        rows = f"""FROM {table} WHERE (id IN (SELECT id FROM decisions WHERE {expiring_sql(cutoff)})
                   OR ({own_date} < {day_sql(cutoff)} AND id NOT IN (SELECT id FROM decisions)))"""
        return _remove(store, rows)

    orphans = (
        f"SELECT count(*) FROM outcomes WHERE {dated} < {day_sql(cutoff)} AND id NOT IN (SELECT id FROM decisions)"
    )
    if unused := store.value(orphans):
        say(f"Removing {unused:,} outcomes from before {cutoff} that have no decision in the store")
    outcomes = remove("outcomes", dated)
    record_removal(store, "outcomes", "expired", outcomes)
    orphaned = f"CASE WHEN id NOT IN (SELECT id FROM outcomes) THEN '-infinity'::DATE ELSE {ARRIVED} END"
    return outcomes + remove("past_outcomes", orphaned) + remove("past_decisions", ARRIVED)


def _anonymise_quarantine(store: Store, settings: Settings, expiring: str) -> int:
    """Blank the id, person and value of expired entries, and return their number. Group and reason stay, to count."""
    if store.fact("id_column"):
        expiring = f"({expiring} OR kind <> 'people' AND id IN (SELECT id FROM decisions WHERE {expiring}))"
    if settings.people:  # the person is needed for their groups
        entries = f"(SELECT rowid AS entry, * FROM quarantine WHERE person IS NOT NULL AND {expiring})"
        store.execute(
            f"""UPDATE quarantine SET attributes = placed.attributes
                FROM {with_registry_groups(settings, entries)} AS placed WHERE quarantine.rowid = entry"""
        )
    changed = store.value(
        f"""UPDATE quarantine SET id = NULL, person = NULL, value = NULL, since = NULL WHERE attributes IS NOT NULL
            AND coalesce(id, person, value) IS NOT NULL AND {expiring}"""
    )
    return int(changed + store.value(f"DELETE FROM past_quarantine WHERE {expiring}"))
