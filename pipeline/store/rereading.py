"""When the settings change how columns are read, read every file anew in one transaction, or change nothing."""

from functools import partial
from typing import NamedTuple

from equita.pipeline.progress import say
from equita.pipeline.store.intake import Intake
from equita.pipeline.store.loads import Load, new_place
from equita.pipeline.store.rows import KINDS, create_row_tables, stored_columns
from equita.pipeline.store.scrubbing import owe_scrub
from equita.pipeline.store.sources import Source, identify, is_loaded, locate
from equita.pipeline.store.store import Store
from equita.schemas.errors import InputRefused, UsageError
from equita.schemas.settings import Settings

_FILES_NAMED = 10
_CHANGED = "The settings change how the log is read, so its files must be read anew"
_WAY_OUT = "undo the change, or set a new system.workspace to start again from the files at hand. Nothing was changed."


class Replay(NamedTuple):
    source: Source
    load_id: int
    series: int


def read_anew(store: Store, settings: Settings, sources: list[Source], reading: str) -> list[Load]:
    """Replay the loads in their order. A file that is gone is not needed if later ones deliver all its rows."""
    found, gone = _find_earlier(store, settings, sources)
    reads_outcome_files = settings.outcome and settings.outcome.files
    unread = [replay for replay in found if replay.source.kind == "outcomes" and not reads_outcome_files]
    if found or gone:
        say(_CHANGED)
    with store.transaction():
        _note_missing_rows(store, gone)
        _empty(store, settings, gone, reading)
        for replay in unread:  # forgotten, so that they load if the settings name outcome files again
            store.execute(f"DELETE FROM loads WHERE id = {replay.load_id}")
            store.execute(f"DELETE FROM history WHERE load_id = {replay.load_id}")
        intake, cover = Intake(store, settings), partial(_cover_missing_rows, store, settings)
        try:
            loads = [intake.take(*replay, cover) for replay in found if replay not in unread]
            for source in sources:  # tonight's version of a growing file stands in for last night's
                if store.value("SELECT 1 FROM missing LIMIT 1") and not is_loaded(store, source):
                    loads.append(intake.take(source, *new_place(store, source), cover))
        except InputRefused as refusal:
            raise UsageError(f"{_CHANGED}, but one is refused: {refusal}\nMend that, {_WAY_OUT}") from None
        _check_nothing_is_missing(store)
        if found or gone:
            owe_scrub(store)  # of the columns that the settings no longer name
    for load in loads:
        say(load.message)
    return loads


def _find_earlier(store: Store, settings: Settings, sources: list[Source]) -> tuple[list[Replay], list[int]]:
    """The loads whose bytes are still on disk, in order, and the ids of the others."""
    matched = {(source.kind, source.sha256): source for source in reversed(sources)}
    found, gone = [], []
    for load_id, series, kind, name, sha256 in store.rows(
        "SELECT id, series, kind, held_by, sha256 FROM loads WHERE status = 'loaded' ORDER BY id"
    ):
        named = next((source for source in sources if (source.kind, source.name) == (kind, name)), None)
        if not named and locate(name, settings).is_file():  # its rows stay even if the settings no longer match it
            named = identify(store, settings, name, kind)
        source = named if named and named.sha256 == sha256 else matched.get((kind, sha256))
        if source:
            found.append(Replay(source, load_id, series))
        else:
            gone.append(load_id)
    return found, gone


def _note_missing_rows(store: Store, gone: list[int]) -> None:
    """List the current rows that came from files which are gone."""
    store.execute("CREATE OR REPLACE TEMP TABLE missing (kind VARCHAR, load_id INTEGER, id VARCHAR, decided_on DATE)")
    for kind in KINDS if gone else ():
        keys = ", ".join(name if name in stored_columns(store, kind) else "NULL" for name in ("id", "decided_on"))
        store.execute(
            f"INSERT INTO missing SELECT '{kind}', load_id, {keys} FROM {kind} WHERE load_id IN (SELECT unnest($gone))",
            gone=gone,
        )


def _empty(store: Store, settings: Settings, gone: list[int], reading: str) -> None:
    store.execute("UPDATE loads SET status = 'superseded' WHERE id IN (SELECT unnest($gone::INTEGER[]))", gone=gone)
    # The replay writes the other corrections again. Echoes stay, to be known as such.
    store.execute(
        """DELETE FROM history WHERE outranked_by > load_id
           AND load_id IN (SELECT id FROM loads WHERE status = 'loaded')"""
    )
    if not settings.log.id:
        store.execute("DELETE FROM history")
    store.execute("DELETE FROM quarantine WHERE decided_on IS NULL OR decided_on NOT IN (FROM frozen_days)")
    store.execute("DELETE FROM removals")
    create_row_tables(store, settings)
    store.set_fact("reading", reading)
    store.set_fact("id_column", settings.log.id)


def _cover_missing_rows(store: Store, settings: Settings, load: Load) -> None:
    """Strike off the missing rows that this load delivers again: by id, else as a new version of their file."""
    if not store.value("SELECT 1 FROM missing LIMIT 1"):
        return
    for table in (load.kind, "quarantine") if settings.log.id else ():
        store.execute(
            f"""DELETE FROM missing WHERE kind = '{load.kind}' AND load_id < {load.id}
                AND id IN (SELECT id FROM {table} WHERE load_id = {load.id})"""
        )
    store.execute(
        f"""DELETE FROM missing WHERE id IS NULL AND load_id IN {load.earlier_versions}
            AND (decided_on IS NULL OR decided_on BETWEEN $first AND $last)""",
        first=load.first_day,
        last=load.last_day,
    )


def _check_nothing_is_missing(store: Store) -> None:
    gone = store.rows(
        """SELECT file, sha256, loaded_on, count(*) FROM missing JOIN loads ON loads.id = load_id
           GROUP BY load_id, file, sha256, loaded_on ORDER BY load_id"""
    )
    if gone:
        lines = [
            f"  {file} as loaded on {day} (sha256 {sha256[:12]}): {rows:,} rows"
            for file, sha256, day, rows in gone[:_FILES_NAMED]
        ]
        if len(gone) > _FILES_NAMED:
            lines.append(f"  and {len(gone) - _FILES_NAMED:,} more")
        raise UsageError(
            "\n".join([f"{_CHANGED}, but these are gone or have changed:", *lines])
            + f"\nPut them back under any name that the settings match, {_WAY_OUT}"
        )
