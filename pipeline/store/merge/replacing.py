"""Merge a load when there is no `log.id`: a new version of a file replaces the old one's rows, even if renamed."""

from collections.abc import Collection

from equita.pipeline.store.checks.data_warnings import warnings_of
from equita.pipeline.store.checks.overlaps import LINE, MIN_MATCHING_ROWS, SNAPSHOT_REMEDY, warn_of_repeated_files
from equita.pipeline.store.db.row_tables import value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import Load, read_loads
from equita.pipeline.store.merge.replaced_rows import drop_copies, replace_rows
from equita.schemas.data_warnings import WarningKind
from equita.schemas.errors import InputRefused
from equita.schemas.settings import Settings

_FIRST_ROWS = 100


def replace_earlier_rows(store: Store, settings: Settings, load: Load, on_disk: Collection[str]) -> None:
    """Delete the earlier rows that this load replaces. `on_disk` has the hashes of the files at hand."""
    columns = list(value_columns(settings, "decisions"))
    if load.series != load.id:
        drop_copies(store, f"replaced_by IN {load.earlier_versions}")
        _replace_own_rows(store, load, columns)
    for earlier in _continued_loads(store, load, columns, on_disk):
        load.replaced += replace_rows(store, load, f"load_id = {earlier}")
        quarantine.clear_loads(store, load, f"load_id = {earlier}")
    warn_of_repeated_files(store, load, columns)


def _replace_own_rows(store: Store, load: Load, columns: list[str]) -> None:
    """Delete the rows of the file's earlier versions: all, or with dates those within the new version's range."""
    own, span, lost = f"load_id IN {load.earlier_versions}", "", 0
    if "decided_on" in columns:
        if not load.first_day:
            load.replaced = replace_rows(store, load, f"{own} AND decided_on IS NULL") if load.undecided else 0
            return
        span, within = f" from {load.first_day} to {load.last_day}", f"BETWEEN '{load.first_day}' AND '{load.last_day}'"
        keeps_history = store.value(f"SELECT 1 FROM decisions WHERE {own} AND decided_on NOT {within} LIMIT 1")
        # An undecided row may have no date. It goes with a version whose days this one shares.
        apart = f"SELECT id FROM loads WHERE first_day > '{load.last_day}' OR last_day < '{load.first_day}'"
        own += f" AND coalesce(decided_on {within}, load_id NOT IN ({apart}))"
        _refuse_to_wipe_history(store, load, f"FROM decisions WHERE {own}")
        if keeps_history:  # so it is no whole export, and may well start in the middle of a day
            values = f"SELECT {', '.join(columns)} FROM decisions WHERE"
            lost = store.value(f"SELECT count(*) FROM ({values} {own} EXCEPT ALL {values} load_id = {load.id})")
            _warn_of_rows_left_behind(store, load)
    load.replaced = replace_rows(store, load, own)
    if (lost := max(lost, load.replaced - load.received)) and not load.confirmed:
        load.warn(
            WarningKind.ROWS_NOT_REPEATED,
            lost,
            f"it replaces {load.replaced:,} of its earlier rows{span}, and does not repeat {lost:,} of them. "
            "If it was meant to add to them, give each export a name of its own, or set log.id.",
            "log.id",
        )


def _warn_of_rows_left_behind(store: Store, load: Load) -> None:
    """Warn if the last version's first or last rows still count, though they look mended or removed.

    A daily export shares no day with the last one. A rolling one always drops about as much as it adds.
    """
    *older, last = read_loads(store, f"id IN {load.earlier_versions}")[-2:] or [load]
    if not (last.first_day and last.last_day and load.first_day and load.last_day) or load.first_day > last.last_day:
        return
    ((before, after, shared, added),) = store.rows(
        f"""SELECT count(*) FILTER (load_id = {last.id} AND decided_on < '{load.first_day}'),
                count(*) FILTER (load_id = {last.id} AND decided_on > '{load.last_day}'),
                count(*) FILTER (load_id = {last.id} AND decided_on BETWEEN '{load.first_day}' AND '{load.last_day}'),
                count(*) FILTER (load_id = {load.id} AND decided_on > '{last.last_day}')
            FROM decisions WHERE load_id IN ({last.id}, {load.id})"""
    )
    was_growing = any(version.first_day == last.first_day for version in older)
    rolls = added and 2 * before >= added and before > 1 and not was_growing
    left = after + (0 if rolls else before) if shared else 0
    if load.first_day == last.first_day:  # what the last version left behind is still there
        left += sum(old.rows or 0 for old in warnings_of(store, last.id) if old.kind == WarningKind.ROWS_LEFT_BEHIND)
    if left:
        load.warn(
            WarningKind.ROWS_LEFT_BEHIND,
            left,
            f"it now runs from {load.first_day} to {load.last_day}, and {left:,} of its earlier rows, dated "
            f"outside that, still count. If they were mended or removed and this file is the whole log, "
            f"{SNAPSHOT_REMEDY}. If there are others: equita unload {load.argument} --all-versions, then "
            f"equita run --accept {load.argument}",
        )


def _refuse_to_wipe_history(store: Store, load: Load, to_delete: str) -> None:
    """Refuse a load that would delete many rows of days that it lacks, as one stray date in a daily export would."""
    wiped = store.value(
        f"""SELECT count(*) {to_delete} AND load_id < (SELECT max(id) FROM {load.earlier_versions})
            AND decided_on NOT IN (
                SELECT DISTINCT decided_on FROM decisions WHERE load_id = {load.id} AND decided_on IS NOT NULL)"""
    )
    if wiped > load.received:
        raise InputRefused(
            f"{load.file}: its dates run from {load.first_day} to {load.last_day}, so it would delete {wiped:,} rows "
            "of its earlier versions, of days on which it has none. Mend its first or last date, or give it a name "
            "of its own, so that it adds to them."
        )


def _continued_loads(store: Store, load: Load, columns: list[str], on_disk: Collection[str]) -> list[int]:
    """The loads that this file repeats line by line, though they are kept under another name.

    Either this file grew after a copy of it was put aside, or that one grew and was then rotated or packed.
    """
    others = store.rows(
        """SELECT id, file, sha256 FROM loads WHERE status = 'loaded' AND series <> $series AND id < $id
           AND (file = $file OR first_day >= $first AND last_day <= $last)""",
        series=load.series,
        id=load.id,
        file=load.file,
        first=load.first_day,
        last=load.last_day,
    )
    min_rows = {
        other: 1 if file == load.file else MIN_MATCHING_ROWS
        for other, file, sha256 in others
        if file == load.file or sha256 not in on_disk
    }

    def compare(loads: list[int], rows: str) -> list[tuple[int, int, int]]:
        same = " AND ".join(f"old.{column} IS NOT DISTINCT FROM new.{column}" for column in columns)
        query = f"""SELECT old.load_id, count(*), count(new.load_id)
                    FROM (FROM decisions WHERE load_id IN (SELECT unnest($loads)) AND {rows}) AS old
                    LEFT JOIN (FROM decisions WHERE load_id = {load.id} AND {rows}) AS new
                    ON old."row" = new."row" AND {same} GROUP BY 1"""
        return store.rows(query, loads=loads) if loads else []

    unlike = {other for other, held, found in compare(list(min_rows), f"{LINE} <= {_FIRST_ROWS}") if found < held}
    return [
        other
        for other, held, found in compare(list(min_rows.keys() - unlike), "true")
        if found == held >= min_rows[other]
    ]
