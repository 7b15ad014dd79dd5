"""Take back a row that was caught while it was being written, once the rest of its file arrives.

Many whole files lack a final line end too, so such a row counts until a later load shows that it was cut short.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from equita.pipeline.progress import say
from equita.pipeline.read.added_lines import continued_lines, ends_inside_line
from equita.pipeline.store.db.row_tables import value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import versions_sql
from equita.pipeline.store.ledger.loads import Load, read_loads, record
from equita.pipeline.store.ledger.sources import Source, in_partition
from equita.pipeline.store.merge.repeats import given_sql
from equita.pipeline.store.merge.scopes import is_keyed, is_snapshot
from equita.pipeline.store.merge.undoing import merge_again
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.settings import Settings

_GONE_FILES_COMPARED = 20
# 2025-02-17 may have been read as 2025-02-1, and 17/02/2025 as 17/02/20.
_COMPLETES_DATE = """(strftime(old.decided_on, '%Y-%m-%-d') = left(new.decided_on::VARCHAR, 9)
                      OR strftime(old.decided_on, '%d%m%y') = left(strftime(new.decided_on, '%d%m%Y'), 6))"""


def note_open_ends(store: Store, loaded: Iterable[tuple[Load, Source]]) -> None:
    if ends := [
        (load.id, load.last_row, source.size)
        for load, source in loaded
        if load.last_row and ends_inside_line(source.path, source.size)
    ]:
        store.relation(pl.DataFrame(ends, orient="row")).insert_into("open_ends")


def take_back_cut_rows(store: Store, settings: Settings, load: Load, source: Source, sources: Sequence[Source]) -> None:
    """Before the load is merged: take back the last row of any load of which it is the whole file."""
    if is_snapshot(settings, load.kind) or not store.value("SELECT 1 FROM open_ends LIMIT 1"):
        return
    open_ends = store.rows(
        f"""SELECT id, series, sha256, file, "row", bytes FROM open_ends JOIN loads ON id = load_id
            WHERE kind = '{load.kind}' AND status = 'loaded' AND id < {load.id} ORDER BY id DESC"""
    )
    on_disk = {other.sha256 for other in sources}
    # Under another name, it was rotated or renamed when it was done.
    open_ends = [end for end in open_ends if end[1] == load.series or end[2] not in on_disk][:_GONE_FILES_COMPARED]
    starts = continued_lines(source.path, [end[-1] for end in open_ends])
    for load_id, series, sha256, file, row, size in open_ends:
        (cut,) = read_loads(store, f"id = {load_id}")
        is_continued = size in starts and in_partition(starts[size], file) == sha256
        if is_continued or (series == load.series and _is_exported_anew(store, settings, load, cut, row)):
            _take_back(store, settings, cut, row)
            say(f"{file} was last read in the middle of row {row:,}, which is taken back")


def forget_answered_ends(store: Store) -> None:
    """Once all files are loaded: an earlier version's last row that none has shown to be cut was whole."""
    answered = "FROM open_ends WHERE load_id NOT IN (SELECT id FROM heads)"
    if store.value(f"SELECT 1 {answered} LIMIT 1"):
        with store.transaction():
            store.execute(f"DELETE {answered}")


def _is_exported_anew(store: Store, settings: Settings, load: Load, cut: Load, row: int) -> bool:
    """Whether the load has the other rows of `cut` and, in place of the last, one that completes its id or its date."""
    kind = load.kind
    new, last = f"FROM {kind} WHERE load_id = {load.id}", f'FROM {kind} WHERE load_id = {cut.id} AND "row" = {row}'
    if is_keyed(settings, kind):
        is_last_lacking, has_others = f"old.id NOT IN (SELECT id {new})", f"id IN (SELECT id {new})"
        completes, given = "starts_with(new.id, old.id)", given_sql(versions_sql(kind), f"({cut.id})")
    elif load.first_day:
        has_others = f"decided_on BETWEEN '{load.first_day}' AND '{load.last_day}'"
        is_last_lacking, given = f"NOT old.{has_others}", f"(FROM decisions WHERE load_id = {cut.id})"
        same = (f"new.{c} IS NOT DISTINCT FROM old.{c}" for c in value_columns(settings, kind) if c != "decided_on")
        completes = " AND ".join([*same, _COMPLETES_DATE])
    else:
        return False
    others = f'{given} WHERE NOT (load_id = {cut.id} AND "row" = {row})'
    return bool(
        store.value(f"SELECT 1 FROM ({last}) AS old WHERE {is_last_lacking}")
        and store.value(f"SELECT 1 FROM ({last}) AS old, ({new}) AS new WHERE {completes} LIMIT 1")
        and store.value(f"SELECT bool_and({has_others}) FROM {others}")
    )


def _take_back(store: Store, settings: Settings, load: Load, row: int) -> None:
    kind, its_row = load.kind, f'load_id = {load.id} AND "row" = {row}'
    store.execute(f"DELETE FROM open_ends WHERE load_id = {load.id}")
    ids = [key for (key,) in store.rows(f"SELECT id FROM {versions_sql('quarantine')} WHERE {its_row}")]
    if reason := store.value(f"SELECT reason FROM {versions_sql('quarantine')} WHERE {its_row}"):
        counted = "filtered" if reason == QuarantineReason.FILTERED else "quarantined"
    elif stored := store.rows(f"SELECT to_load FROM {versions_sql(kind)} WHERE {its_row}"):
        counted = "duplicate" if stored == [(load.id,)] else "accepted"
    else:  # it repeated a stored row, and so changed nothing
        return
    load = replace(load, received=load.received - 1, **{counted: getattr(load, counted) - 1})
    record(store, load)
    if not is_keyed(settings, kind):
        _take_back_days(store, load, its_row)
    elif any(ids) or (not ids and _bears_on_others(store, load, its_row)):
        merge_again(store, settings, kind, load.id, [], left_out=row)
        return
    for table in (kind, "quarantine", "past_quarantine"):
        store.execute(f"DELETE FROM {table} WHERE {its_row}")


def _bears_on_others(store: Store, load: Load, its_row: str) -> bool:
    """Whether the row has a past, or a later load may have repeated it."""
    its_id = f"id IN (SELECT id FROM {versions_sql(load.kind)} WHERE {its_row})"
    queries = (
        f"past_{load.kind} WHERE {its_id}",
        f"past_quarantine WHERE {its_id}",
        f"repeats WHERE of_load = {load.id}",
    )
    return any(store.value(f"SELECT 1 FROM {query} LIMIT 1") for query in queries)


def _take_back_days(store: Store, load: Load, its_row: str) -> None:
    """Narrow the load's days to those of its other rows, and bring back what it ended outside them."""
    if not load.first_day:
        return
    others = f"SELECT decided_on FROM {{}} WHERE load_id = {load.id} AND NOT ({its_row})"
    ((load.first_day, load.last_day),) = store.rows(
        f"""SELECT min(decided_on), max(decided_on)
            FROM ({others.format(versions_sql("decisions"))} UNION ALL {others.format("quarantine")})"""
    )
    outside = f"to_load = {load.id} AND decided_on IS NOT NULL AND (decided_on BETWEEN $first AND $last) IS NOT TRUE"
    for table in ("quarantine", "decisions"):
        rows, days = f"FROM past_{table} WHERE {outside}", {"first": load.first_day, "last": load.last_day}
        store.execute(f"INSERT INTO {table} SELECT * EXCLUDE (to_load) {rows}", **days)
        back = store.value(f"DELETE {rows}", **days)
    record(store, replace(load, replaced=load.replaced - back))
    if ended_by := store.value(f"SELECT to_load FROM past_decisions WHERE {its_row}"):
        store.execute(
            f"""UPDATE loads SET replaced = replaced - 1 WHERE id = {ended_by};
                DELETE FROM past_decisions WHERE {its_row}"""
        )
