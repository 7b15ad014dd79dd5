"""The table `duplicates`: which stored rows each load repeated, as ranges of row numbers.

A whole export takes one range for each earlier load, whatever its size or order, and no range names a person.
"""

from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load


def record_duplicates(store: Store, load: Load, repeated: str) -> None:
    """Record the stored rows that the query `repeated` gives as `load_id` and `row`, after the load's corrections."""
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE spans AS
            WITH span AS (
                SELECT load_id, min("row") AS first_row, max("row") AS last_row, count(*) AS repeats
                FROM ({repeated}) GROUP BY 1)
            SELECT load_id, first_row, last_row, repeats, count(*) - repeats AS others
            FROM {load.kind} JOIN span USING (load_id) WHERE "row" BETWEEN first_row AND last_row
            GROUP BY load_id, first_row, last_row, repeats;
            INSERT INTO duplicates SELECT {load.id}, load_id, first_row, last_row FROM spans WHERE others = 0"""
    )
    if not store.value("SELECT 1 FROM spans WHERE others > 0 LIMIT 1"):
        return
    # Only the smaller side is sorted: the repeated rows into runs, or the others as the ends of the ranges.
    store.execute(
        f"""INSERT INTO duplicates SELECT {load.id}, load_id, min("row"), max("row") FROM (
                SELECT load_id, "row", "row" - row_number() OVER (PARTITION BY load_id ORDER BY "row") AS run
                FROM ({repeated}) WHERE load_id IN (SELECT load_id FROM spans WHERE others >= repeats)
            ) GROUP BY load_id, run;
            INSERT INTO duplicates WITH broken AS (FROM spans WHERE others BETWEEN 1 AND repeats - 1), ends AS (
                SELECT load_id, "row" FROM {load.kind} JOIN broken USING (load_id)
                ANTI JOIN ({repeated}) USING (load_id, "row") WHERE "row" BETWEEN first_row AND last_row
                UNION ALL SELECT load_id, unnest([first_row - 1, last_row + 1]) FROM broken)
            SELECT {load.id}, load_id, "row" + 1 AS first_row,
                lead("row") OVER (PARTITION BY load_id ORDER BY "row") - 1 AS last_row
            FROM ends QUALIFY first_row <= last_row"""
    )


def repeated_sql(versions: str, ranges: str) -> str:
    """SQL for the `versions` that the `ranges` cover, once for each load that repeated them, named `repeated_by`.

    `versions` has `load_id`, `row` and `outranked_by`, which is NULL for a current row.
    """
    return f"""SELECT offered.* FROM (
                SELECT known.*, pairs.load_id AS repeated_by FROM ({versions}) AS known
                JOIN (SELECT DISTINCT load_id, of_load FROM ({ranges})) AS pairs
                ON of_load = known.load_id AND coalesce(outranked_by > pairs.load_id, true)
            ) AS offered ASOF JOIN ({ranges}) AS ranges
            ON ranges.load_id = repeated_by AND of_load = offered.load_id AND offered."row" >= first_row
            WHERE offered."row" <= last_row"""
