"""The table `quarantine`: store each invalid row once, drop it when it is delivered again, and export the rest."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from equita.pipeline.export import export
from equita.pipeline.store.db.exports import QUARANTINE_FILE, export_path
from equita.pipeline.store.db.row_tables import attribute_list
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import end_rows, versions_sql
from equita.pipeline.store.ledger.loads import Load, last_version_before
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import id_columns
from equita.schemas.settings import Settings

_EXPORT_BATCH = 100_000
_EXPLANATIONS = {
    QuarantineReason.MALFORMED_ROW: "the row does not have the header's columns",
    QuarantineReason.BLANK_VALUE: 'a needed value is blank; for a blank decision, list "" in decision.undecided',
    QuarantineReason.UNREADABLE_NUMBER: "the value is not a number",
    QuarantineReason.UNREADABLE_DATE: "the value is not a date",
    QuarantineReason.UNKNOWN_ANSWER: "the value is listed under neither yes nor no",
    QuarantineReason.OUT_OF_RANGE: "the value is out of range",
    QuarantineReason.OUTCOME_BEFORE_DECISION: "the outcome is dated before the decision",
    QuarantineReason.YES_AFTER_NO: "the value is a yes, after an earlier stage's no",
    QuarantineReason.REPEATED_COLUMNS_DIFFER: "two columns of this name hold different values",
    QuarantineReason.CONFLICTING_ID: "another row of the file has this id and different values",
    QuarantineReason.FILTERED: "log.keep or log.skip leaves the row out",
    QuarantineReason.ERASED: "the person was erased",
    QuarantineReason.PAST_RETENTION: "this many rows are of days whose counts are archived, and are not counted again",
}


def add_rejected(store: Store, settings: Settings, load: Load, rejected: pl.DataFrame) -> None:
    """Store the rejected rows: the bad ones, and those that `log.keep` or `log.skip` leave out."""
    if rejected.is_empty():
        return
    filtered = int((rejected["reason"] == QuarantineReason.FILTERED.value).sum())
    load.filtered += filtered
    load.quarantined += rejected.height - filtered
    cells = '"row", id, decided_on, n, reason, "column", value'
    entry = f"'{load.kind}', {load.id}, {cells}, {attribute_list(settings)}, NULL, person"
    store.relation(rejected).select(entry).insert_into("quarantine")


def add_erased(store: Store, load: Load, rows: list[int]) -> None:
    load.quarantined += len(rows)
    store.execute(
        'INSERT INTO quarantine (kind, load_id, "row", reason) SELECT $kind, $load, unnest($rows), $reason',
        kind=load.kind,
        load=load.id,
        rows=rows,
        reason=QuarantineReason.ERASED.value,
    )


def add_expired(store: Store, load: Load, rows: int) -> None:
    """Count rows that are past retention, in one entry for the whole file, since they may be most of it."""
    load.quarantined += rows
    key = {"kind": load.kind, "load": load.id, "reason": QuarantineReason.PAST_RETENTION.value}
    counted = """UPDATE quarantine SET value = value::BIGINT + $rows
                 WHERE kind = $kind AND load_id = $load AND reason = $reason"""
    if rows and not store.value(counted, **key, rows=rows):
        first = "INSERT INTO quarantine (kind, load_id, reason, value) VALUES ($kind, $load, $reason, $rows)"
        store.execute(first, **key, rows=rows)


def expired_rows(store: Store, load: Load) -> int:
    query = "SELECT value FROM quarantine WHERE load_id = $load AND reason = $reason"
    return int(store.value(query, load=load.id, reason=QuarantineReason.PAST_RETENTION.value) or 0)


def count_bad(store: Store, load: Load, reason: QuarantineReason) -> tuple[int, int]:
    """The bad rows of the load that it does not repeat from the last: those with this reason, and all."""
    ((own, bad),) = store.rows(
        f"""SELECT count(*) FILTER (reason = $reason), count(*) FROM quarantine
            WHERE load_id = {load.id} AND "row" > {load.repeated_rows} AND NOT list_contains($fine, reason)""",
        reason=reason.value,
        fine=[QuarantineReason.FILTERED.value, QuarantineReason.ERASED.value],
    )
    return own, bad


def first_row(store: Store, load: Load, reason: QuarantineReason) -> int:
    query = 'SELECT min("row") FROM quarantine WHERE load_id = $load AND reason = $reason'
    return int(store.value(query, load=load.id, reason=reason.value))


def clear_redelivered(store: Store, load: Load) -> None:
    """Drop the earlier entries for the ids that this load delivers again, valid or not."""
    for table in (load.kind, "quarantine") if _has_earlier_entries(store, load) else ():
        _clear(store, load, f"load_id < {load.id} AND id IN (SELECT id FROM {table} WHERE load_id = {load.id})")


def clear_replaced(store: Store, settings: Settings, load: Load) -> None:
    """Drop the entries of the file's earlier versions that this version replaces."""
    if not _has_earlier_entries(store, load):
        return
    own, has_ids = f"load_id IN {load.earlier_versions}", id_columns(settings, load.kind)
    if has_ids:
        clear_loads(store, load, f"{own} AND load_id = $previous", previous=_repeated_version(store, load))
    # Otherwise a row with no id is known by its date, or by its like in a version that overlaps.
    alike = f"""EXISTS (FROM quarantine AS new WHERE new.load_id = {load.id} AND new.decided_on IS NULL
                AND new.reason = old.reason AND new.attributes IS NOT DISTINCT FROM old.attributes)"""
    if settings.log.time and load.kind == "decisions":
        clear_loads(
            store,
            load,
            f"""{own} AND id IS NULL AND CASE WHEN decided_on IS NOT NULL THEN decided_on BETWEEN $first AND $last
                ELSE load_id IN (SELECT id FROM loads WHERE first_day >= $first AND last_day <= $last)
                    OR load_id IN (SELECT id FROM loads WHERE first_day <= $last AND last_day >= $first) AND {alike}
                END""",
            first=load.first_day,
            last=load.last_day,
        )
    elif not has_ids:
        clear_loads(store, load, own)
    elif load.duplicate:
        clear_loads(store, load, f"{own} AND id IS NULL AND {alike}")


def clear_refetched(store: Store, load: Load) -> None:
    """Drop an earlier entry for each like one, with no id, among the rows that a fetch repeats."""
    entries = f"""SELECT rowid AS entry, hash(person, decided_on, n, reason, "column", value, attributes) AS content,
                      row_number() OVER (PARTITION BY content ORDER BY load_id DESC, "row") AS nth
                  FROM quarantine WHERE kind = '{load.kind}' AND id IS NULL"""
    again = f'{entries} AND load_id = {load.id} AND "row" <= {load.repeated_rows}'
    alike = f"SELECT entry FROM ({entries} AND load_id < {load.id}) SEMI JOIN ({again}) USING (content, nth)"
    _clear(store, load, f"old.rowid IN ({alike})")


def clear_loads(store: Store, load: Load, where: str, **parameters: object) -> None:
    """Drop the entries that match `where`, except those of archived days, which no file can deliver again."""
    _clear(store, load, f"{where} AND (decided_on IS NULL OR decided_on NOT IN (FROM archived_days))", **parameters)


def _clear(store: Store, load: Load, where: str, **parameters: object) -> None:
    end_rows(store, "quarantine", f"kind = '{load.kind}' AND {where}", load.id, **parameters)


def carry_on_repeated(store: Store, load: Load) -> None:
    """Keep once the entries that the file's last version gave too, so that the store does not grow every night."""
    cleared = f"to_load = {load.id} AND load_id = (SELECT max(id) FROM {load.earlier_versions})"
    if not store.value(f"SELECT 1 FROM past_quarantine WHERE {cleared} LIMIT 1"):
        return
    entry = """SELECT coalesce("row", 0) AS line, coalesce(since, load_id) AS first_load,
               hash(id, person, decided_on, n, reason, "column", value, attributes) AS content,
               row_number() OVER (PARTITION BY content ORDER BY line) AS nth"""
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE carried AS SELECT old.line AS old_line, new.line AS new_line, old.first_load
                FROM ({entry} FROM past_quarantine WHERE {cleared}) AS old
                JOIN ({entry} FROM quarantine WHERE load_id = {load.id}) AS new USING (content, nth);
            UPDATE quarantine SET since = first_load FROM carried
                WHERE load_id = {load.id} AND coalesce("row", 0) = new_line;
            DELETE FROM past_quarantine WHERE {cleared} AND coalesce("row", 0) IN (SELECT old_line FROM carried)"""
    )


def undo_loads(store: Store, first: int, undone: str) -> None:
    """Delete the entries of the loads `undone`, which start at `first`, and bring back those that they cleared."""
    entries = f"(SELECT * EXCLUDE (to_load) FROM {versions_sql('quarantine')})"
    before = last_version_before(first, "entries")
    store.execute(
        f"""INSERT INTO quarantine SELECT * REPLACE ({before} AS load_id) FROM {entries} AS entries
                WHERE load_id IN {undone} AND since <= {before};
            INSERT INTO quarantine SELECT * EXCLUDE (to_load) FROM past_quarantine WHERE to_load IN {undone};
            DELETE FROM quarantine WHERE load_id IN {undone};
            DELETE FROM past_quarantine WHERE load_id IN {undone} OR to_load IN {undone}"""
    )


def _has_earlier_entries(store: Store, load: Load) -> bool:
    return bool(store.value(f"SELECT 1 FROM quarantine WHERE load_id < {load.id} LIMIT 1"))


def _repeated_version(store: Store, load: Load) -> int | None:
    """The file's last version, if this one brings as many known rows as that had good ones: it is a whole export."""
    erased = "SELECT count(*) FROM quarantine WHERE load_id = $load AND reason = $reason"
    known = load.duplicate + load.corrections + load.replaced + expired_rows(store, load)
    known += store.value(erased, load=load.id, reason=QuarantineReason.ERASED.value)
    previous: int | None = store.value(
        f"""SELECT id FROM loads WHERE id = (SELECT max(id) FROM {load.earlier_versions})
            AND accepted + duplicate BETWEEN 1 AND {known}"""
    )
    return previous


def default_export(settings: Settings) -> Path:
    return export_path(settings, QUARANTINE_FILE)


def export_quarantine(store: Store, path: Path) -> int:
    """Write the quarantine as CSV, and return the number of rows."""
    return export(_export_frames(store), path)


def _export_frames(store: Store) -> Iterator[pl.DataFrame]:
    cause = 'reason, reason AS explanation, "column", value'
    bad = f"JOIN loads ON loads.id = load_id WHERE reason <> '{QuarantineReason.FILTERED}'"
    entries = store.connection.sql(
        f"""SELECT held_by AS file, {cause}, sum(n_rows)::BIGINT AS "rows" FROM counted_quarantine {bad}
            GROUP BY ALL ORDER BY ALL"""
        if store.fact("counted")
        else f"""SELECT held_by AS file, "row", quarantine.id, {cause} FROM quarantine {bad}
                 ORDER BY load_id, quarantine."row" """
    )
    words = pl.col("explanation").replace({reason.value: text for reason, text in _EXPLANATIONS.items()})
    yield entries.limit(0).pl()  # the header, even of an empty quarantine
    for batch in entries.to_arrow_reader(_EXPORT_BATCH):
        yield pl.DataFrame(batch).with_columns(words)
