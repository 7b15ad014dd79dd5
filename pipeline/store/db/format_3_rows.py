"""The part of the step to format 3 that depends on a store's own columns. Like a script, it never changes."""

import hashlib
import json

from equita.pipeline.read.formats.partitions import partition_values
from equita.pipeline.store.db.store import Store

_GONE = "(SELECT id FROM loads WHERE status = 'superseded')"


def convert_rows(store: Store) -> None:
    tables = {name for (name,) in store.rows("SELECT table_name FROM duckdb_tables()")}
    unread = set[str]()
    for kind in (kind for kind in ("decisions", "outcomes", "people") if kind in tables):
        store.execute(f"CREATE TABLE past_{kind} AS SELECT *, 0 AS to_load FROM {kind} LIMIT 0")
        if store.value(f"SELECT 1 FROM history WHERE kind = '{kind}' LIMIT 1"):
            unread |= _type_history(store, kind)
    if store.value("SELECT 1 FROM loads LIMIT 1"):
        store.set_fact("unread_columns", sorted(unread))
        _convert_replacements(store, "replaced_rows" in tables)
        _mark_untraced(store)
        _hash_partitions(store)
        _forget_cursors(store)
        if "outcomes" in tables and "outcome_on" in store.connection.table("outcomes").columns:
            _key_outcomes_by_date(store)
    store.execute(
        """DROP TABLE history; DROP TABLE replacements; DROP TABLE IF EXISTS replaced_rows;
           ALTER TABLE loads DROP COLUMN traced;
           CREATE OR REPLACE VIEW heads AS
               FROM loads WHERE status IN ('loaded', 'superseded') QUALIFY id = max(id) OVER (PARTITION BY series)"""
    )


def _type_history(store: Store, kind: str) -> set[str]:
    """Turn the entries into past versions, and return the columns that some of them lack."""
    table = store.connection.table(kind)
    if "id" not in table.columns:
        return set()
    types = {name: str(dtype) for name, dtype in list(zip(table.columns, table.types, strict=True))[3:]}
    values = f"id, unnest(from_json(version, '{json.dumps(types)}'))"
    counted = f"outranked_by > load_id AND load_id NOT IN {_GONE}"
    # An entry that never counted stood for all the versions of its file from `since` on.
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE entries AS SELECT *, coalesce(since, load_id) AS first,
                -(1::BIGINT << 40) + row_number() OVER (ORDER BY first, load_id) AS line
                FROM history WHERE kind = '{kind}' AND NOT ({counted});
            INSERT INTO past_{kind} SELECT load_id, "row", {values}, outranked_by
                FROM history WHERE kind = '{kind}' AND {counted};
            INSERT INTO past_{kind} SELECT first, line, {values}, first FROM entries;
            INSERT INTO repeats SELECT later.id, first, first_line, last_line, true
                FROM (SELECT first, load_id, min(line) AS first_line, max(line) AS last_line FROM entries GROUP BY ALL)
                JOIN loads AS own ON own.id = load_id
                JOIN loads AS later ON later.series = own.series AND later.id > first AND later.id <= load_id;
            INSERT INTO forgotten SELECT DISTINCT load_id, outranked_by, 0 FROM entries WHERE outranked_by > load_id;
            DROP TABLE entries"""
    )
    keys = store.rows(f"SELECT DISTINCT json_keys(version) FROM history WHERE kind = '{kind}'")
    return {name for (held,) in keys for name in types if name not in held}


def _convert_replacements(store: Store, has_copies: bool) -> None:
    lost = "(kept IS NULL OR replaced_by IN (SELECT load_id FROM replacements))"
    store.execute(
        f"""INSERT INTO forgotten SELECT DISTINCT load_id, of_load, 0 FROM repeats WHERE load_id IN {_GONE};
            INSERT INTO forgotten SELECT load_id, replaced_by, "rows" FROM replacements WHERE {lost};
            INSERT INTO repeats SELECT load_id, replaced_by, first_row, last_row, false FROM replacements
                WHERE kept = 'lines' AND NOT {lost}"""
    )
    if has_copies:
        store.execute(
            "INSERT INTO past_decisions FROM replaced_rows WHERE replaced_by NOT IN (SELECT load_id FROM replacements)"
        )


def _mark_untraced(store: Store) -> None:
    """Format 1 did not record whose rows a load repeated or replaced: take it to be any load's that they could be."""
    pairs = """FROM (SELECT *, coalesce(lag(accepted + duplicate) OVER (PARTITION BY series ORDER BY id), 0) AS known
                     FROM loads WHERE status = 'loaded' AND NOT traced) AS new
               JOIN loads AS old ON old.kind = new.kind AND old.id < new.id AND old.status = 'loaded'
               WHERE coalesce(old.first_day <= new.last_day AND old.last_day >= new.first_day, true)"""
    store.execute(
        f"""INSERT INTO forgotten SELECT new.id, old.id, 0 {pairs}
            AND new.duplicate > if(old.series = new.series, 0, new.known)"""
    )
    if not store.fact("id_column"):  # with ids, the history had the rows
        # The earlier load cannot be taken out of the later one's counts either, so each pair goes both ways.
        replaced = f"{pairs} AND new.replaced > 0 AND (old.series = new.series OR new.replaced > new.known)"
        for pair in ("old.id, new.id", "new.id, old.id"):
            store.execute(f"INSERT INTO forgotten SELECT {pair}, 0 {replaced}")


def _hash_partitions(store: Store) -> None:
    """Format 1 knew a file under partition folders by its bytes alone."""
    for load_id, file, sha256 in store.rows("SELECT id, file, sha256 FROM loads WHERE NOT traced AND file LIKE '%=%'"):
        if sha256 and (values := partition_values(file)):
            known_by = hashlib.sha256(json.dumps([sha256, values], sort_keys=True).encode()).hexdigest()
            store.execute("UPDATE loads SET sha256 = $sha WHERE id = $id", sha=known_by, id=load_id)
    store.execute("DELETE FROM file_hashes WHERE file LIKE '%=%/%'")


def _forget_cursors(store: Store) -> None:
    """Nothing was kept by which to check them. So the next fetch takes every row, and finds any that was missed."""
    for name, fetches in store.rows("SELECT name, value FROM facts WHERE name LIKE '%.query'"):
        kept = ({key: each[key] for key in ("load_id", "sha256", "origin")} for each in json.loads(fetches))
        store.set_fact(name, [each | {"options": None, "position": None} for each in kept])


def _key_outcomes_by_date(store: Store) -> None:
    """A file's outcome of another date was a correction. Now each date's row lasts until one of that date comes."""
    store.execute(
        """CREATE OR REPLACE TEMP TABLE dated AS SELECT load_id, "row", to_load AS was, now FROM (
                   SELECT *, lead(load_id) OVER (PARTITION BY id, outcome_on ORDER BY load_id) AS now,
                       lead(load_id) OVER (PARTITION BY id ORDER BY load_id) AS next,
                       bool_or(to_load IS NULL) OVER (PARTITION BY id) AS stands
                   FROM (FROM outcomes WHERE id IN (SELECT id FROM past_outcomes)
                       UNION ALL BY NAME FROM past_outcomes WHERE to_load > load_id))
               WHERE stands AND to_load = next AND now IS DISTINCT FROM next
                   AND load_id IN (SELECT id FROM loads WHERE file <> 'outcome.query');
           UPDATE loads SET corrections = corrections - (SELECT count(*) FROM dated WHERE was = id)
               + (SELECT count(*) FROM dated WHERE now = id);
           UPDATE past_outcomes AS past SET to_load = now FROM dated
               WHERE dated.load_id = past.load_id AND dated."row" = past."row";
           INSERT INTO outcomes SELECT * EXCLUDE (to_load) FROM past_outcomes WHERE to_load IS NULL;
           DELETE FROM past_outcomes WHERE to_load IS NULL;
           DROP TABLE dated"""
    )
