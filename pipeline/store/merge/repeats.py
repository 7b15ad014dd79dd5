"""The table `repeats`: which versions of other loads each load gave too, as ranges of row numbers.

A whole export takes one range for each earlier load, whatever its size or order, and no range names a person. With the
versions, they tell all that each load delivered.
"""

from equita.pipeline.store.db.row_tables import differs_sql, key_sql, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import versions_sql
from equita.pipeline.store.ledger.loads import GONE, Load
from equita.schemas.settings import Settings


def given_sql(versions: str, loads: str, ranges: str = "repeats") -> str:
    """SQL for the `versions` once for each of the `loads` that gave them, first or again, named `given_by`."""
    own_ranges = f"(FROM {ranges} WHERE load_id IN {loads})"
    return f"""(SELECT *, load_id AS given_by FROM {versions} WHERE load_id IN {loads} UNION ALL
                SELECT offered.* EXCLUDE (of_past) FROM (
                    SELECT known.*, pairs.load_id AS given_by, of_past FROM {versions} AS known
                    JOIN (SELECT DISTINCT load_id, of_load, of_past FROM {own_ranges}) AS pairs
                    ON of_load = known.load_id WHERE of_past = coalesce(to_load <= pairs.load_id, false)
                ) AS offered ASOF JOIN {own_ranges} AS ranges ON ranges.load_id = given_by AND of_load = offered.load_id
                    AND ranges.of_past = offered.of_past AND offered."row" >= first_row
                WHERE offered."row" <= last_row)"""


def find_old_news(store: Store, settings: Settings, load: Load) -> None:
    """Mark in `matches` as repeats the rows that differ from the stored ones, but not from what their file last gave.

    A growing file would otherwise undo another file's correction on every run.
    """
    kind, columns = load.kind, value_columns(settings, load.kind)
    doubtful = f"FROM matches WHERE is_variant OR corrects AND old_load NOT IN {load.earlier_versions}"
    if load.series == load.id or not store.value(f"SELECT 1 {doubtful} LIMIT 1"):
        return
    rows = f'FROM {kind} WHERE load_id = {load.id} AND "row" IN (SELECT new_row {doubtful})'
    store.execute(f"CREATE OR REPLACE TEMP TABLE doubtful AS {rows}")
    versions = f"(FROM {versions_sql(kind)} WHERE load_id < {load.id} AND id IN (SELECT id FROM doubtful))"
    unread = store.fact("unread_columns") or ()  # of files that are gone, since the settings changed
    differs = " OR ".join(
        differs_sql(c, dtype) + (f" AND NOT (old.{c} IS NULL AND old.load_id IN {GONE})" if c in unread else "")
        for c, dtype in columns.items()
    )
    old, new = (key_sql(store, kind, table) for table in ("old.", "new."))
    for loads in (f"(SELECT max(id) FROM {load.earlier_versions})", load.earlier_versions):  # the last has most
        store.execute(
            f"""CREATE OR REPLACE TEMP TABLE last_given AS
                    SELECT new."row", old.load_id, old."row" AS its_row, NOT ({differs}) AS is_repeat,
                        {" AND ".join(f"old.{c} IS NOT DISTINCT FROM new.{c}" for c in columns)} AS is_exact
                    FROM {given_sql(versions, loads)} AS old JOIN doubtful AS new ON {old} = {new}
                    QUALIFY given_by = max(given_by) OVER (PARTITION BY new."row");
                UPDATE matches SET corrects = false, is_variant = NOT is_exact, of_past = true, old_load = load_id,
                    old_row = its_row FROM last_given WHERE is_repeat AND new_row = "row";
                DELETE FROM doubtful WHERE "row" IN (SELECT "row" FROM last_given)"""
        )
        if not store.value("SELECT 1 FROM doubtful LIMIT 1"):
            return


def record_repeats(store: Store, load: Load, of_past: bool) -> None:
    """Record the current or the past versions that `matches` pairs with an identical row, after the corrections."""
    table = f"past_{load.kind}" if of_past else load.kind
    insert = f"INSERT INTO repeats SELECT {load.id}, *, {of_past} FROM"
    repeated = f"""SELECT old_load AS load_id, old_row AS "row" FROM matches
                   WHERE of_past = {of_past} AND NOT corrects AND NOT is_variant"""
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE spans AS
            WITH span AS (
                SELECT load_id, min("row") AS first_row, max("row") AS last_row, count(*) AS repeats
                FROM ({repeated}) GROUP BY 1)
            SELECT load_id, first_row, last_row, repeats, count(*) - repeats AS others
            FROM {table} JOIN span USING (load_id) WHERE "row" BETWEEN first_row AND last_row
            GROUP BY load_id, first_row, last_row, repeats;
            {insert} (SELECT load_id, first_row, last_row FROM spans WHERE others = 0)"""
    )
    if not store.value("SELECT 1 FROM spans WHERE others > 0 LIMIT 1"):
        return
    # Only the smaller side is sorted: the repeated rows into runs, or the others as the ends of the ranges.
    store.execute(
        f"""{insert} (SELECT load_id, min("row"), max("row") FROM (
                SELECT load_id, "row", "row" - row_number() OVER (PARTITION BY load_id ORDER BY "row") AS run
                FROM ({repeated}) WHERE load_id IN (SELECT load_id FROM spans WHERE others >= repeats)
            ) GROUP BY load_id, run);
            {insert} (WITH broken AS (FROM spans WHERE others BETWEEN 1 AND repeats - 1), ends AS (
                SELECT load_id, "row" FROM {table} JOIN broken USING (load_id)
                ANTI JOIN ({repeated}) USING (load_id, "row") WHERE "row" BETWEEN first_row AND last_row
                UNION ALL SELECT load_id, unnest([first_row - 1, last_row + 1]) FROM broken)
            SELECT load_id, "row" + 1 AS first_row,
                lead("row") OVER (PARTITION BY load_id ORDER BY "row") - 1 AS last_row
            FROM ends QUALIFY first_row <= last_row)"""
    )
