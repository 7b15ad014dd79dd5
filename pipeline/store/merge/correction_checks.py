"""Hold back a load whose corrections look like other decisions, and warn of those that look like old news."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.core.count.names import group_key
from equita.pipeline.database import literal
from equita.pipeline.progress import warn
from equita.pipeline.read.ages import CENTURY
from equita.pipeline.store.checks.misspelt_keys import bare_key_sql
from equita.pipeline.store.db.row_tables import differs_sql, folded_sql, value_columns
from equita.pipeline.store.db.store import Store
from equita.pipeline.store.ledger.loads import HeldBack, Load
from equita.pipeline.store.merge.scopes import is_whole
from equita.schemas.data_warnings import WarningKind
from equita.schemas.rows import id_name
from equita.schemas.settings import Settings
from equita.schemas.spec import amount_column, attribute_column

# A file is held back if more rows than both of these change a decision's date or group.
_MAX_MOVED_ROWS = 20
_MAX_MOVED_SHARE = 0.05
_MIN_OVERWRITTEN_ROWS = 5  # fewer can be most of a small file, and still be corrections


def signs_sql(settings: Settings, load: Load) -> str:
    """The columns of `matches` that the checks read, from the rows `old` and `new`."""
    has_outcome = "outcome" in value_columns(settings, load.kind)
    return f"""{"old.outcome IS NOT NULL AND new.outcome IS NULL" if has_outcome else "false"} AS blanked,
               corrects AND ({_moved_sql(settings, load)}) AS moved,
               corrects AND ({_reversed_sql(settings, load)}) AS reversed"""


def check_corrections(store: Store, settings: Settings, load: Load, later_files: Sequence[str]) -> None:
    """Check the corrections in `matches`. `later_files` sort after this one."""
    if load.kind == "people":
        _check_keys_name_the_same_people(store, settings, load)
    elif not load.confirmed and not is_whole(settings, load):
        _hold_back_mass_corrections(store, settings, load)
        _warn_of_reused_ids(store, settings, load)
    _warn_of_doubtful_corrections(store, settings, load, later_files)


def _moved_sql(settings: Settings, load: Load) -> str:
    """SQL for whether a correction changes a date or a group. Filling in a blank, or deciding a case, does not."""
    columns, undeclared = value_columns(settings, load.kind), literal(group_key(None))
    if load.kind == "people":  # a group may well change, and a date of birth does not
        births = (column for column in columns if column.startswith("birth"))
        return " OR ".join(f"(new.{birth} - old.{birth}) % {CENTURY} <> 0" for birth in births) or "false"
    changes = [
        f"CASE WHEN {differs_sql(column, pl.String)} THEN {folded_sql(f'old.{column}')} <> {undeclared} END"
        for column in map(attribute_column, range(len(settings.attributes)))
        if column in columns
    ]
    if settings.people and "person" in columns:  # and so the groups that the registry gives
        new, old = bare_key_sql("new.person"), bare_key_sql("old.person")
        changes.append(f"CASE WHEN new.person <> old.person THEN {new} <> {old} END")
    if "decided_on" in columns:
        changes.append("new.decided_on <> old.decided_on AND (old.selected IS NOT NULL OR new.selected IS NULL)")
    return " OR ".join(changes) or "false"


def _reversed_sql(settings: Settings, load: Load) -> str:
    """SQL for whether a correction changes the decision in a log with no dates, where little else can differ."""
    columns = value_columns(settings, load.kind)
    if load.kind != "decisions" or "decided_on" in columns:
        return "false"
    decided = ["selected"] if settings.has_decision else [amount_column(i) for i in range(len(settings.amounts))]
    return " OR ".join(f"new.{name} <> old.{name}" for name in (*decided, "n", "n_selected") if name in columns)


def _are_many(corrections: int, load: Load) -> bool:
    return corrections > max(_MAX_MOVED_ROWS, _MAX_MOVED_SHARE * (load.received - load.filtered))


def _hold_back_mass_corrections(store: Store, settings: Settings, load: Load) -> None:
    """Refuse a file whose ids seem to name other decisions than the stored ones."""
    ((moved, other),) = store.rows(
        "SELECT count(*), mode(held_by) FROM matches JOIN loads ON loads.id = old_load WHERE corrects AND moved"
    )
    if _are_many(moved, load):
        raise HeldBack(
            f"{load.file} is held back: {moved:,} of its {load.received - load.filtered:,} rows have the "
            f"{settings.log.id_name} of a stored decision (most from {other}) but another date or group, and would "
            f"replace it as corrections. {_reused_id_remedies(settings, load)}"
        )


def _check_keys_name_the_same_people(store: Store, settings: Settings, load: Load) -> None:
    """Refuse a registry that changes most dates of birth, and warn of one that changes many groups."""
    ((known, corrected, moved),) = store.rows(
        "SELECT count(*), count(*) FILTER (corrects), count(*) FILTER (corrects AND moved) FROM matches"
    )
    doubt = f"If its {id_name(settings, 'people')} is numbered anew in each export, export a key that lasts"
    if moved > max(_MAX_MOVED_ROWS, known / 2) and not load.confirmed:
        raise HeldBack(
            f"{load.file} is held back: {moved:,} of the {known:,} people that it shares with the registry have "
            f"another date of birth, and all their cases would change groups. {doubt}. "
            f"If they really are corrections: equita run --accept {load.argument}"
        )
    if corrected > max(_MAX_MOVED_ROWS, known / 4) and not load.confirmed:
        warn(
            f"{load.file} changes {corrected:,} of the {known:,} people that it shares with the registry, for all "
            f"their past cases too. {doubt}, and take this file back with: equita unload"
        )


def _warn_of_reused_ids(store: Store, settings: Settings, load: Load) -> None:
    """Warn where reused ids are not held back: they overwrite most of a small file, or only the decision differs."""
    overwritten = store.rows(
        """SELECT held_by, count(*) AS n, accepted + duplicate FROM matches JOIN loads ON loads.id = old_load
           WHERE corrects AND (moved OR reversed) GROUP BY old_load, held_by, accepted, duplicate
           ORDER BY n DESC, old_load"""
    )
    rows = sum(n for _, n, _ in overwritten)
    if _are_many(rows, load) or any(n >= _MIN_OVERWRITTEN_ROWS and 2 * n > held for _, n, held in overwritten):
        load.warn(
            WarningKind.ROWS_NOT_REPEATED,
            rows,
            f"it replaces {rows:,} decisions as corrections, most of them from {overwritten[0][0]}, and they may be "
            f"other ones with the same {settings.log.id_name}. {_reused_id_remedies(settings, load)}",
            "log.id",
        )


def _reused_id_remedies(settings: Settings, load: Load) -> str:
    log = settings.log
    columns = ", ".join(f'"{name}"' for name in (*log.id_columns, log.time or "anno"))
    return (
        "If the numbering starts again in each file, set log.id to columns that together name one decision, as in "
        f"id = [{columns}], or remove it if there are none. If {log.id_name} names a person, move it from log.id to "
        f"log.person. If they really are corrections: equita run --accept {load.argument}"
    )


def _warn_of_doubtful_corrections(store: Store, settings: Settings, load: Load, later_files: Sequence[str]) -> None:
    if blanked := store.value("SELECT count(*) FROM matches WHERE corrects AND blanked"):
        warn(f"{load.file} leaves blank {blanked:,} outcomes that an earlier file gave. They are unknown again.")
    remedy = "If it holds the older values, deliver the newer ones again in a new file."
    if undone := _count_undone(store, settings, load):
        warn(f"{load.file} takes {undone:,} rows back to values that another file had corrected. {remedy}")
    elif load.series == load.id and later_files:
        overwritten = """SELECT count(*), min(held_by) FROM matches JOIN loads ON loads.id = old_load
                       WHERE corrects AND held_by IN (SELECT unnest($later))"""
        ((rows, file),) = store.rows(overwritten, later=list(later_files))
        if rows:
            warn(f"{load.file} sorts before {file} but arrived after it, and so corrects {rows:,} rows. {remedy}")


def _count_undone(store: Store, settings: Settings, load: Load) -> int:
    """How many of the corrections bring back a version that another file had corrected."""
    differs = " OR ".join(differs_sql(*column) for column in value_columns(settings, load.kind).items())
    undone = store.value(
        f"""SELECT count(DISTINCT new_row) FROM {load.kind} AS new
            JOIN matches ON corrects AND new.load_id = {load.id} AND new."row" = new_row
            JOIN past_{load.kind} AS old ON old.id = new.id AND to_load = old_load AND old.load_id < to_load
            WHERE old_load NOT IN {load.earlier_versions} AND NOT ({differs})"""
    )
    return int(undone)
