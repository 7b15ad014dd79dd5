"""Keep a correction to the registry while its person is away, by noting which files gave them, under a hash.

Otherwise the export that still has the old row would seem new when they return. Only where files disagree
is a hash of each one's row kept too.
"""

from equita.pipeline.store.db.row_tables import folded_sql, stored_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import versions_sql
from equita.pipeline.store.ledger.loads import Load
from equita.pipeline.store.merge.repeats import given_sql
from equita.pipeline.store.privacy.erased_rows import salted_sql
from equita.pipeline.store.privacy.late_rows import expiry_salt

_AGREED = "salted_id NOT IN (SELECT salted_id FROM expired_corrections WHERE is_corrected)"


def note_corrections(store: Store, leaving: str) -> None:
    """Before the people of the query `leaving` are removed."""
    hashes = _hashes_sql(store)
    theirs = f"(FROM {versions_sql('people')} WHERE id IN ({leaving}))"
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE last_given AS
                SELECT series, {hashes}, salted_row NOT IN (SELECT salted_row FROM (
                    SELECT {hashes} FROM {theirs} WHERE to_load IS NULL)) AS is_corrected
                FROM {given_sql(theirs, "(SELECT id FROM loads)")} JOIN (SELECT id AS given_by, series FROM loads)
                USING (given_by) QUALIFY given_by = max(given_by) OVER (PARTITION BY series, id);
            DELETE FROM expired_corrections WHERE (series, salted_id) IN (SELECT series, salted_id FROM last_given);
            INSERT INTO expired_corrections FROM last_given;
            UPDATE expired_corrections SET salted_row = NULL WHERE salted_row IS NOT NULL AND {_AGREED};
            DELETE FROM expired_corrections WHERE {_AGREED}
                AND salted_id NOT IN (SELECT salted_sha256 FROM expired_people)"""
    )


def drop_corrected_rows(store: Store, load: Load) -> None:
    """Before the merge: count as duplicates the rows that their file only repeats, and note the others as its word."""
    if load.kind != "people" or not store.value("SELECT 1 FROM expired_corrections LIMIT 1"):
        return
    present = f"SELECT {salted_sql(expiry_salt(store), 'id')} FROM people WHERE load_id < {load.id}"
    store.execute(f"DELETE FROM expired_corrections WHERE {_AGREED} AND salted_id IN ({present})")  # the merge knows
    own = f"FROM expired_corrections WHERE series = {load.series}"
    # Where their rows are not known, a much smaller file corrects an export, and another export just follows it.
    no_larger = f"SELECT series FROM heads WHERE received <= {2 * load.received}"
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE arrived AS
                SELECT new.*, old.is_corrected,
                    old.salted_id IS NOT NULL AND coalesce(old.salted_row = new.salted_row, true) AS is_repeat
                FROM (SELECT "row", {_hashes_sql(store)} FROM people WHERE load_id = {load.id}) AS new
                LEFT JOIN ({own}) AS old USING (salted_id)
                WHERE new.salted_id IN (SELECT salted_id FROM expired_corrections);
            DELETE FROM expired_corrections WHERE salted_row IS NULL AND NOT is_corrected AND series IN ({no_larger})
                AND salted_id IN (SELECT salted_id FROM arrived WHERE NOT is_repeat);
            UPDATE expired_corrections AS old SET is_corrected = old.salted_row IS DISTINCT FROM arrived.salted_row
                FROM arrived WHERE NOT is_repeat AND arrived.salted_id = old.salted_id;
            DELETE {own} AND salted_id IN (SELECT salted_id FROM arrived);
            INSERT INTO expired_corrections
                SELECT {load.series}, salted_id, salted_row, is_repeat AND is_corrected FROM arrived"""
    )
    corrected = 'SELECT "row" FROM arrived WHERE is_repeat AND is_corrected'
    load.duplicate += store.value(f'DELETE FROM people WHERE load_id = {load.id} AND "row" IN ({corrected})')


def is_corrected_sql(store: Store, load: Load) -> str:
    """SQL for whether another file has corrected what this load's file gives for the person `id`."""
    corrected = f"SELECT salted_id FROM expired_corrections WHERE series = {load.series} AND is_corrected"
    return f"{salted_sql(expiry_salt(store), 'id')} IN ({corrected})"


def _hashes_sql(store: Store) -> str:
    salt, values = expiry_salt(store), ", ".join(stored_columns(store, "people")[2:])
    row = folded_sql(f"to_json(row({values}))")
    return f"{salted_sql(salt, 'id')} AS salted_id, {salted_sql(salt, f'id || {row}')} AS salted_row"
