"""Remove from the registry the people who have no case left, and read them again if they come back with one."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date

import polars as pl

from equita.pipeline.progress import say, warn
from equita.pipeline.store.count.case_queries import day_sql
from equita.pipeline.store.db.row_tables import record_removal
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import ARRIVED, is_refused, read_loads
from equita.pipeline.store.ledger.sources import Source
from equita.pipeline.store.privacy.erased_rows import salted_sql, without_erased_labels
from equita.pipeline.store.privacy.expired_corrections import is_corrected_sql, note_corrections
from equita.pipeline.store.privacy.late_rows import expiry_salt
from equita.schemas.errors import InputRefused
from equita.schemas.rows import QUERY_NAMES, queried_kinds
from equita.schemas.settings import Settings


def remove_people(store: Store, expiring: str, cutoff: date, today: date) -> int:
    """Remove those whose last decisions are `expiring`, and those with none who arrived before `cutoff`.

    A salted hash tells the former from newcomers when an export repeats them. Return how many rows went.
    """
    hashed, before = salted_sql(expiry_salt(store), "id"), f"< {day_sql(cutoff)}"
    staying = f"SELECT person FROM decisions WHERE NOT ({expiring}) UNION ALL SELECT person FROM quarantine"
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE leaving AS
            SELECT id, load_id, (id IN (SELECT person FROM decisions WHERE {expiring})
                OR {hashed} IN (SELECT salted_sha256 FROM expired_people)) IS TRUE AS had_cases
            FROM (FROM people ANTI JOIN ({staying}) ON person = id) WHERE had_cases OR {ARRIVED} {before};
            DELETE FROM expired_people WHERE seen_on {before} OR salted_sha256 IN (SELECT {hashed} FROM leaving);
            INSERT INTO expired_people SELECT {hashed}, {day_sql(today)} FROM leaving WHERE had_cases;
            UPDATE loads SET archived = true WHERE id IN (SELECT load_id FROM leaving)"""
    )
    leaving = "id IN (SELECT id FROM leaving)"
    note_corrections(store, "SELECT id FROM leaving")
    record_removal(store, "people", "expired", people := store.value(f"DELETE FROM people WHERE {leaving}"))
    theirs = f"({leaving} OR id IN (SELECT person FROM decisions WHERE {expiring} EXCEPT ({staying})))"
    changes = (
        f"DELETE FROM past_people WHERE {theirs} OR {ARRIVED} {before} AND id NOT IN (SELECT id FROM people)",
        f"DELETE FROM past_quarantine WHERE kind = 'people' AND {theirs}",
        f"UPDATE quarantine SET id = NULL, value = NULL, since = NULL WHERE kind = 'people' AND {theirs}",
    )
    return int(people + sum(map(store.value, changes)))


def _has_removed_people(store: Store) -> bool:
    return bool(store.value("SELECT 1 FROM removals WHERE kind = 'people' AND cause = 'expired' LIMIT 1"))


def _unknown_people(store: Store) -> pl.Series:
    """The people of the cases that came since the last look, whom the registry lacks."""
    checked = store.fact("people_restored_for") or 0
    known = "SELECT id FROM people UNION ALL SELECT id FROM quarantine WHERE kind = 'people'"
    return store.frame(
        f"""SELECT DISTINCT person FROM decisions ANTI JOIN ({known}) AS known ON known.id = person
            WHERE load_id > {checked} AND person IS NOT NULL"""
    )["person"]


def people_may_have_returned(store: Store) -> bool:
    """Whether a new case may be of someone whom retention removed, so that people.query must give all its rows."""
    return _has_removed_people(store) and not _unknown_people(store).is_empty()


def restore_returning_people(store: Store, settings: Settings, sources: Sequence[Source]) -> None:
    """Look in the registry's loaded files for the people of new cases, if retention may have removed their rows."""
    if not _has_removed_people(store) or (
        "people" in queried_kinds(settings) and is_refused(store, QUERY_NAMES["people"])
    ):
        return
    wanted, latest = _unknown_people(store), store.value("SELECT max(load_id) FROM decisions") or 0
    on_disk, restored = {source.sha256: source for source in sources if source.kind == "people"}, 0
    with store.transaction():
        for load in reversed(read_loads(store, f"kind = 'people' AND status = 'loaded' AND id < {latest}")):
            if len(wanted) and (source := on_disk.get(load.sha256 or "")):
                with suppress(InputRefused):  # it has just changed, and the next run loads it anew
                    found = _rows_of(wanted, source, settings)
                    found = store.relation(found).filter(f"NOT ({is_corrected_sql(store, load)})").pl()
                    wanted = wanted.filter(~wanted.is_in(found["id"].implode()))
                    found = without_erased_labels(store, found.filter(pl.col("id").is_unique()))
                    store.append("people", load.id, found)
                    store.execute(f"UPDATE loads SET archived = true WHERE id = {load.id} AND {found.height} > 0")
                    restored += found.height
        record_removal(store, "people", "expired", -restored)
        store.set_fact("people_restored_for", latest)
        hashes = f"SELECT {salted_sql(expiry_salt(store), 'unnest($ids::VARCHAR[])')}"
        corrected = f"""SELECT count(DISTINCT salted_id) FROM expired_corrections WHERE is_corrected
            AND salted_id IN ({hashes})"""
        if lost := store.value(corrected, ids=wanted.to_list()):
            warn(
                f"{lost:,} people with a new case have no group: the file that corrected their row in the registry is "
                "gone, and the others still have the old one. Deliver that correction again, in a new file."
            )
    if restored:
        say(f"People with a new case who were read again from the registry: {restored:,}")


def _rows_of(people: pl.Series, source: Source, settings: Settings) -> pl.DataFrame:
    """The file's distinct rows of these people."""
    batches = source.batches(settings)
    rows = pl.concat(batch.accepted.filter(pl.col("id").is_in(people.implode())) for batch in batches)
    return rows.unique(rows.drop("row").columns, keep="first")
