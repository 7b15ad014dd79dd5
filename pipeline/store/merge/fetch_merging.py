"""Merge a fetch: a whole one is all that the store then holds, and a partial one adds to it and corrects it."""

from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import HeldBack, Load
from equita.pipeline.store.merge.history import move_to_history
from equita.pipeline.store.merge.merging import merge_by_id
from equita.pipeline.store.merge.snapshots import is_snapshot, replace_decisions
from equita.schemas.data_warnings import WarningKind
from equita.schemas.rows import id_columns, row_sources
from equita.schemas.settings import Settings


def merge_fetch(store: Store, settings: Settings, load: Load) -> None:
    kind, earlier = load.kind, f"load_id < {load.id}"
    # Only the latest fetch can be unloaded, so what undoing the earlier ones would need does not pile up.
    store.execute(
        f"""DELETE FROM history WHERE kind = '{kind}'; DELETE FROM old_quarantine WHERE kind = '{kind}';
            DELETE FROM duplicates WHERE load_id IN {load.earlier_versions}"""
    )
    if load.is_partial:
        quarantine.clear_redelivered(store, load)
        quarantine.clear_refetched(store, load)
        merge_by_id(store, settings, load, ())
        return
    if not id_columns(settings, kind) or is_snapshot(settings, kind):
        replace_decisions(store, load)
        check_dropped_rows(settings, load, load.replaced - load.received)
        return
    absent = f"{earlier} AND NOT EXISTS (FROM {kind} AS new WHERE new.load_id = {load.id} AND new.id = stored.id)"
    if store.value(f"SELECT 1 FROM {kind} WHERE {earlier} LIMIT 1"):
        load.replaced += move_to_history(store, settings, kind, absent, load.id)
    check_dropped_rows(settings, load, load.replaced)
    quarantine.clear_redelivered(store, load)
    quarantine.clear_loads(store, load, earlier)
    merge_by_id(store, settings, load, ())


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
