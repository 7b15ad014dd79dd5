"""Merge a load under `log.delivery = "snapshot"`: each file is the whole log, and replaces all earlier decisions."""

from collections.abc import Sequence

from equita.pipeline.store.checks.overlaps import MIN_MATCHING_ROWS
from equita.pipeline.store.db.row_tables import stored_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger import quarantine
from equita.pipeline.store.ledger.loads import HeldBack, Load
from equita.pipeline.store.ledger.sources import Source
from equita.pipeline.store.merge.replaced_rows import drop_copies, replace_rows
from equita.schemas.data_warnings import WarningKind
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings

_ROWS_SAMPLED = 1000
_CURRENT = "FROM loads WHERE kind = 'decisions' AND status = 'loaded' AND id < $id ORDER BY id DESC LIMIT 1"


def is_snapshot(settings: Settings, kind: FileKind) -> bool:
    return kind == "decisions" and settings.log.delivery == "snapshot"


def replace_decisions(store: Store, load: Load) -> None:
    """Replace every earlier row and quarantine entry, and keep only these for unloading."""
    drop_copies(store, "true")
    store.execute("UPDATE replacements SET kept = NULL; DELETE FROM old_quarantine WHERE kind = 'decisions'")
    load.replaced += replace_rows(store, load, f"load_id < {load.id}")
    quarantine.clear_loads(store, load, f"load_id < {load.id}")


def replace_snapshot(store: Store, load: Load, later_files: Sequence[str]) -> None:
    """Replace the decisions, and tell of a file that seems to be no snapshot. `later_files` sort after this one."""
    previous = store.value(f"SELECT held_by {_CURRENT}", id=load.id)
    is_apart = _shares_nothing(store, load)
    replace_decisions(store, load)
    if load.replaced and not load.received and not load.confirmed:
        raise HeldBack(
            f"{load.file} has no rows, and as a snapshot it would remove all {load.replaced:,} of the log. "
            f"Export it again or, if the log really is empty: equita run --accept {load.argument}"
        )
    undo = f"equita unload {load.argument}"
    if 2 * load.received < load.replaced:
        load.warn(
            WarningKind.DOUBTFUL_SNAPSHOT,
            load.replaced,
            f"it has {load.received:,} rows, and as a snapshot it replaces {load.replaced:,}. If each file "
            f"adds to the others, remove log.delivery; if this one was cut short: {undo}",
        )
    elif previous in later_files:
        load.warn(
            WarningKind.DOUBTFUL_SNAPSHOT,
            load.replaced,
            f"it sorts before {previous} but arrived or changed after it, and so replaces it. If it is older: {undo}",
        )
    elif is_apart and load.replaced >= MIN_MATCHING_ROWS:
        load.warn(
            WarningKind.DOUBTFUL_SNAPSHOT,
            load.replaced,
            f"as a snapshot it replaces {load.replaced:,} rows of {previous}, but it seems to hold other decisions. "
            "If each file adds to the others, remove log.delivery; if they are parts of one export, zip them together.",
        )


def _shares_nothing(store: Store, load: Load) -> bool:
    """Whether the load has none of a sample of the stored ids or, with no ids, none of their days."""
    key = next((name for name in ("id", "decided_on") if name in stored_columns(store, "decisions")), None)
    sample = f'SELECT {key} FROM decisions WHERE load_id < {load.id} ORDER BY hash("row") LIMIT {_ROWS_SAMPLED}'
    shared = f"SELECT 1 FROM decisions WHERE load_id = {load.id} AND {key} IN ({sample}) LIMIT 1"
    return bool(key) and not store.value(shared)


def returns_to_earlier_snapshot(store: Store, source: Source, sources: Sequence[Source]) -> bool:
    """Whether a file with an earlier snapshot's bytes is the newest export, by name and by time, and no backup."""
    decisions = {other.name: other for other in sources if other.kind == "decisions"}
    current = store.rows(f"SELECT held_by, sha256 {_CURRENT}", id=2**31 - 1)
    if not current or source.name != list(decisions)[-1] or source.sha256 == current[0][1]:
        return False
    if store.value("SELECT 1 FROM loads WHERE file = $name AND sha256 = $sha", name=source.name, sha=source.sha256):
        return False
    held = decisions.get(current[0][0])
    return not held or source.path.stat().st_mtime_ns > held.path.stat().st_mtime_ns
