"""The merge: end the stored rows in a load's scope that it does not repeat, and keep those of its rows that are new."""

from collections.abc import Sequence
from itertools import dropwhile

import polars as pl

from equita.pipeline.store.checks.overlaps import warn_of_repeated_files
from equita.pipeline.store.db.row_tables import differs_sql, key_sql, stored_columns, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.db.versions import end_rows, forget_past
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import Load
from equita.pipeline.store.ledger.sources import Source
from equita.pipeline.store.merge.correction_checks import check_corrections, signs_sql
from equita.pipeline.store.merge.repeats import find_old_news, record_repeats
from equita.pipeline.store.merge.replacement_checks import check_dropped_rows, check_replacement
from equita.pipeline.store.merge.scopes import is_keyed, is_whole, scope_of
from equita.schemas.settings import Settings


def merge(store: Store, settings: Settings, load: Load, sources: Sequence[Source] = ()) -> None:
    """Merge a load whose rows are in its table, and add to its counts. `sources` are the files at hand, in order."""
    kind, whole = load.kind, is_whole(settings, load)
    later_files = list(dropwhile(load.held_by.__ne__, (source.name for source in sources)))[1:]
    scope = scope_of(store, settings, load, {source.sha256 for source in sources})
    if scope.settled:
        forget_past(store, kind, scope.settled)
    if is_keyed(settings, kind):
        quarantine.clear_redelivered(store, load)
        if store.value(f"SELECT 1 FROM {kind} WHERE load_id < {load.id} LIMIT 1"):
            if scope.rows:
                given = f"FROM {kind} AS new WHERE new.load_id = {load.id} AND {_same_key(store, load)}"
                load.replaced += end_rows(store, kind, f"{scope.rows} AND NOT EXISTS ({given})", load.id)
            if whole:
                check_dropped_rows(settings, load, load.replaced)
            _compare_by_key(store, settings, load, later_files)
    else:
        check_replacement(store, settings, load, later_files)
        load.replaced += _end_all(store, load, scope.rows) if scope.rows else 0
        if not whole:
            warn_of_repeated_files(store, load, list(value_columns(settings, kind)))
    if scope.whole_loads:
        quarantine.clear_loads(store, load, f"load_id IN {scope.whole_loads}")
    if load.is_partial:
        quarantine.clear_refetched(store, load)
    elif not whole and load.series != load.id:
        quarantine.clear_replaced(store, settings, load)
        quarantine.carry_on_repeated(store, load)


def _same_key(store: Store, load: Load) -> str:
    return " = ".join(key_sql(store, load.kind, table) for table in ("old.", "new."))


def _compare_by_key(store: Store, settings: Settings, load: Load, later_files: Sequence[str]) -> None:
    """Let each row that differs from the stored one end it, as a correction, and drop the others as duplicates."""
    kind, columns = load.kind, value_columns(settings, load.kind)
    # The limit cuts nothing. It tells DuckDB which side is the small one, or it would hash the whole store.
    arrived = f"(FROM {kind} WHERE load_id = {load.id} LIMIT {load.received - load.duplicate}) AS new"
    paired = f"{arrived} ON {_same_key(store, load)} WHERE old.load_id < {load.id}"
    if not store.value(f"SELECT 1 FROM {kind} AS old SEMI JOIN {paired} LIMIT 1"):
        return  # as on most nights, which thus read no stored column but the ids
    respelt = [f"new.{c} <> old.{c}" for c, dtype in columns.items() if dtype == pl.String]
    store.execute(
        f"""CREATE OR REPLACE TEMP TABLE matches AS
            SELECT new."row" AS new_row, old.load_id AS old_load, old."row" AS old_row, false AS of_past,
                {" OR ".join(differs_sql(*column) for column in columns.items())} AS corrects,
                NOT corrects AND ({" OR ".join(["false", *respelt])}) IS TRUE AS is_variant, {signs_sql(settings, load)}
            FROM {kind} AS old JOIN {paired}"""
    )
    find_old_news(store, settings, load)
    ((corrects, has_variants, repeats, of_past),) = store.rows(
        "SELECT bool_or(corrects), bool_or(is_variant), bool_or(NOT corrects), bool_or(of_past) FROM matches"
    )
    if corrects:
        check_corrections(store, settings, load, later_files)
        corrected = 'EXISTS (FROM matches WHERE corrects AND old_load = old.load_id AND old_row = old."row")'
        load.corrections += end_rows(store, kind, corrected, load.id)
    own = f'load_id = {load.id} AND "row" IN (SELECT new_row FROM matches WHERE'
    if has_variants:  # they count for nothing, but are what the file gave if the stored row is unloaded
        load.duplicate += end_rows(store, kind, f"{own} is_variant)", load.id)
    if repeats:
        load.duplicate += store.value(f"DELETE FROM {kind} WHERE {own} NOT corrects)")
        record_repeats(store, load, of_past=False)
    if of_past:
        record_repeats(store, load, of_past=True)


def _end_all(store: Store, load: Load, rows: str) -> int:
    """End the rows, and return their number. Those that a grown file has on the same lines need no copy."""
    columns = ", ".join(f'"{name}"' for name in stored_columns(store, load.kind)[1:])
    content, ended = f"count(*) AS n, sum(hash(hash({columns}))) FROM {load.kind} WHERE", 0
    largest = f'SELECT load_id, min("row"), max("row"), {content} {rows} GROUP BY 1 ORDER BY n DESC LIMIT 1'
    for earlier, first, last, *checksum in store.rows(largest):
        if store.rows(f'SELECT {content} load_id = {load.id} AND "row" BETWEEN {first} AND {last}') == [(*checksum,)]:
            store.execute(f"INSERT INTO repeats VALUES ({earlier}, {load.id}, {first}, {last}, false)")
            ended = store.value(f"DELETE FROM {load.kind} WHERE load_id = {earlier} AND {rows}")
        ended += end_rows(store, load.kind, rows, load.id)
    return ended
