"""Keep an ended row from coming back when loads are merged again, and a file that had a part in its end is gone."""

from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import end_rows, versions_sql
from equita.pipeline.store.ledger.loads import GONE, Load
from equita.schemas.rows import FileKind


class Endings:
    """The keys whose row was ended by a load that is gone, or by a bad row that took back a version that is gone."""

    def __init__(self, store: Store, kind: FileKind, key: str, where: str = "true") -> None:
        self._store, self._kind, self._key = store, kind, key
        versions = f"(SELECT {key} AS key, load_id FROM {versions_sql(kind)})"
        store.execute(
            f"""CREATE OR REPLACE TEMP TABLE ended_{kind} AS SELECT old.key, to_load
                FROM (SELECT {key} AS key, load_id, to_load FROM past_{kind} WHERE EXISTS {GONE} AND {where}) AS old
                JOIN loads AS giver ON giver.id = old.load_id JOIN loads AS ender ON ender.id = to_load
                WHERE to_load > old.load_id AND (to_load IN {GONE}
                    OR (old.load_id IN {GONE} OR giver.series <> ender.series)
                    AND NOT EXISTS (FROM {versions} AS new WHERE new.key = old.key AND new.load_id = old.to_load))"""
        )
        self._due = [load for (load,) in store.rows(f"SELECT DISTINCT to_load FROM ended_{kind} ORDER BY 1 DESC")]

    def apply(self, load: Load | None = None) -> None:
        """End the rows that are due up to `load`, which is about to be merged, or all that remain.

        A load that is gone has no counts, so the rows that it ends count as replaced in their own load.
        """
        store, kind = self._store, self._kind
        while self._due and (not load or self._due[-1] <= load.id):
            to_load = self._due.pop()
            rows = f"load_id < {to_load} AND {self._key} IN (SELECT key FROM ended_{kind} WHERE to_load = {to_load})"
            if load and to_load == load.id:
                load.replaced += end_rows(store, kind, rows, to_load)
            else:
                counts = f"SELECT load_id, count(*) AS n FROM {kind} WHERE {rows} GROUP BY 1"
                store.execute(f"UPDATE loads SET replaced = replaced + n FROM ({counts}) WHERE id = load_id")
                end_rows(store, kind, rows, to_load)
