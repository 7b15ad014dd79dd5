"""Hold back a load that would replace far more than it brings, and warn of one that seems to replace the wrong rows."""

from collections.abc import Sequence

from equita.pipeline.store.checks.data_warnings import warnings_of
from equita.pipeline.store.checks.overlaps import MIN_MATCHING_ROWS, SNAPSHOT_REMEDY
from equita.pipeline.store.db.row_tables import stored_columns, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import HeldBack, Load, read_loads
from equita.pipeline.store.merge.scopes import is_whole, own_days
from equita.schemas.data_warnings import WarningKind
from equita.schemas.errors import InputRefused
from equita.schemas.rows import row_sources
from equita.schemas.settings import Settings

_ROWS_SAMPLED = 1000


def check_replacement(store: Store, settings: Settings, load: Load, later_files: Sequence[str]) -> None:
    """Check a load that is not merged by key, before it is. `later_files` sort after this one."""
    if not is_whole(settings, load):
        if load.series != load.id and (load.first_day or not settings.log.time):
            _check_new_version(store, settings, load)
    elif stored := store.value(f"SELECT count(*) FROM decisions WHERE load_id < {load.id}"):
        if load.is_fetch:
            check_dropped_rows(settings, load, stored - load.received)
        else:
            _check_snapshot(store, load, stored, later_files)


def _check_new_version(store: Store, settings: Settings, load: Load) -> None:
    own, span, lost = own_days(settings, load), "", 0
    if settings.log.time:
        span, within = f" from {load.first_day} to {load.last_day}", f"BETWEEN '{load.first_day}' AND '{load.last_day}'"
        _refuse_to_wipe_history(store, load, f"FROM decisions WHERE {own}")
        outside = f"load_id IN {load.earlier_versions} AND decided_on NOT {within}"
        # Then it is no whole export, and may well start in the middle of a day.
        if store.value(f"SELECT 1 FROM decisions WHERE {outside} LIMIT 1"):
            values = f"SELECT {', '.join(value_columns(settings, load.kind))} FROM decisions WHERE"
            lost = store.value(f"SELECT count(*) FROM ({values} {own} EXCEPT ALL {values} load_id = {load.id})")
            _warn_of_rows_left_behind(store, load)
    replaced = store.value(f"SELECT count(*) FROM decisions WHERE {own}")
    if (lost := max(lost, replaced - load.received)) and not load.confirmed:
        load.warn(
            WarningKind.ROWS_NOT_REPEATED,
            lost,
            f"it replaces {replaced:,} of its earlier rows{span}, and does not repeat {lost:,} of them. "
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


def _check_snapshot(store: Store, load: Load, replaced: int, later_files: Sequence[str]) -> None:
    previous = read_loads(store, f"kind = 'decisions' AND status = 'loaded' AND id < {load.id}")[-1].held_by
    if not load.received and not load.confirmed:
        raise HeldBack(
            f"{load.file} has no rows, and as a snapshot it would remove all {replaced:,} of the log. "
            f"Export it again or, if the log really is empty: equita run --accept {load.argument}"
        )
    undo = f"equita unload {load.argument}"
    if 2 * load.received < replaced:
        load.warn(
            WarningKind.DOUBTFUL_SNAPSHOT,
            replaced,
            f"it has {load.received:,} rows, and as a snapshot it replaces {replaced:,}. If each file "
            f"adds to the others, remove log.delivery; if this one was cut short: {undo}",
        )
    elif previous in later_files:
        load.warn(
            WarningKind.DOUBTFUL_SNAPSHOT,
            replaced,
            f"it sorts before {previous} but arrived or changed after it, and so replaces it. If it is older: {undo}",
        )
    elif replaced >= MIN_MATCHING_ROWS and _shares_nothing(store, load):
        load.warn(
            WarningKind.DOUBTFUL_SNAPSHOT,
            replaced,
            f"as a snapshot it replaces {replaced:,} rows of {previous}, but it seems to hold other decisions. "
            "If each file adds to the others, remove log.delivery; if they are parts of one export, zip them together.",
        )


def _shares_nothing(store: Store, load: Load) -> bool:
    """Whether the load has none of a sample of the stored ids or, with no ids, none of their days."""
    key = next((name for name in ("id", "decided_on") if name in stored_columns(store, "decisions")), None)
    sample = f'SELECT {key} FROM decisions WHERE load_id < {load.id} ORDER BY hash("row") LIMIT {_ROWS_SAMPLED}'
    shared = f"SELECT 1 FROM decisions WHERE load_id = {load.id} AND {key} IN ({sample}) LIMIT 1"
    return bool(key) and not store.value(shared)


def check_dropped_rows(settings: Settings, load: Load, dropped: int) -> None:
    """Hold back a whole fetch with no rows. Warn if it drops most stored rows or, where a cursor had kept them, any."""
    if load.confirmed or dropped <= 0:
        return
    accept = f"equita run --accept {load.file}"
    if not load.received:
        raise HeldBack(
            f"{load.file} gave no rows, and would remove all {dropped:,} that are stored. They stay. Check the query "
            f"and its tables or, if there really are none: {accept}"
        )
    if dropped > load.received or row_sources(settings)[load.kind].cursor:
        load.warn(
            WarningKind.ROWS_NOT_REPEATED,
            dropped,
            f"it gave {load.received:,} rows, and no longer gives {dropped:,} that were stored, which stop counting. "
            f"If that is right: {accept}. If not, mend the query or its tables; meanwhile: equita unload {load.file}",
            load.file,
        )
