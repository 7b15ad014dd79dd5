"""Keep a corrected row from coming back when loads are merged again and the file that corrected it is gone."""

from equita.pipeline.store.db.row_tables import KINDS, stored_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import Load
from equita.pipeline.store.merge.history import move_to_history
from equita.schemas.settings import Settings

_GONE = "(SELECT id FROM loads WHERE status = 'superseded')"


def list_withdrawals(store: Store) -> None:
    """Fill the temporary table `withdrawals` with each id whose row a load took away, where no file would again.

    Either that load's file is gone, or its bad row displaced a row of a version that is gone.
    """
    store.execute("CREATE OR REPLACE TEMP TABLE withdrawals (kind VARCHAR, id VARCHAR, by_load INTEGER)")
    if not store.value(_GONE):
        return
    for kind in (kind for kind in KINDS if "id" in stored_columns(store, kind)):
        store.execute(
            f"""INSERT INTO withdrawals SELECT old.kind, old.id, outranked_by FROM history AS old
                JOIN loads AS giver ON giver.id = old.load_id JOIN loads AS taker ON taker.id = outranked_by
                WHERE old.kind = '{kind}' AND outranked_by > old.load_id AND (taker.status = 'superseded'
                    OR (giver.status = 'superseded' OR giver.series <> taker.series) AND NOT EXISTS (
                        FROM (SELECT id, load_id FROM {kind} UNION ALL SELECT id, load_id FROM history) AS new
                        WHERE new.id = old.id AND new.load_id = old.outranked_by))"""
        )


def apply_withdrawals(store: Store, settings: Settings, load: Load | None) -> None:
    """Move to the history the rows withdrawn up to `load`, which is about to be merged, or all that remain.

    A load that is gone has no counts, so the rows that it withdrew count as replaced in their own load.
    """
    due = f"FROM withdrawals WHERE {f'by_load <= {load.id}' if load else 'true'}"
    for kind, by_load in (pending := store.rows(f"SELECT DISTINCT kind, by_load {due} ORDER BY by_load")):
        rows = f"load_id < {by_load} AND id IN (SELECT id FROM withdrawals WHERE by_load = {by_load})"
        if load and by_load == load.id:
            load.replaced += move_to_history(store, settings, kind, rows, by_load)
        else:
            _add_to_replaced(store, f"SELECT load_id, count(*) AS n FROM {kind} WHERE {rows} GROUP BY 1")
            move_to_history(store, settings, kind, rows, by_load)
    if pending:
        store.execute(f"DELETE {due}")


def uncount_withdrawals(store: Store, first: Load) -> None:
    """Take out of the counts the rows withdrawn by loads that are gone, from `first` on, before they come back."""
    _add_to_replaced(
        store,
        f"""SELECT load_id, -count(*) AS n FROM history WHERE kind = '{first.kind}' AND outranked_by > load_id
            AND outranked_by >= {first.id} AND outranked_by IN {_GONE} AND load_id NOT IN {_GONE} GROUP BY 1""",
    )


def _add_to_replaced(store: Store, counts: str) -> None:
    store.execute(f"UPDATE loads SET replaced = replaced + n FROM ({counts}) WHERE id = load_id")
