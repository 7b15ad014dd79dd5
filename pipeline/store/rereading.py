"""When the settings change how columns are read, read every file anew in one transaction, or change nothing."""

from functools import partial

from equita.pipeline.progress import say
from equita.pipeline.store.intake import Intake
from equita.pipeline.store.loads import Load, next_load_id
from equita.pipeline.store.merging import EARLIER_VERSIONS, lineage
from equita.pipeline.store.rows import KINDS, create_row_tables, stored_columns
from equita.pipeline.store.scrubbing import owe_scrub
from equita.pipeline.store.sources import Source, identify, is_loaded
from equita.pipeline.store.store import Store
from equita.schemas.errors import InputRefused, UsageError
from equita.schemas.settings import Settings

_FILES_NAMED = 10
_CHANGED = "The settings change how the log is read, so its files must be read anew"
_WAY_OUT = "undo the change, or set a new system.workspace to start again from the files at hand. Nothing was changed."


def read_anew(store: Store, settings: Settings, sources: list[Source], reading: str) -> list[Load]:
    """Replay the loads in their order. A file that is gone is not needed if later ones deliver all its rows."""
    earlier = _find_earlier(store, settings, sources)
    found = {load_id: source for load_id, source in earlier.items() if source}
    gone = [load_id for load_id in earlier if load_id not in found]
    if earlier:
        say(_CHANGED)
    loads = []
    with store.transaction():
        _note_missing_rows(store, gone)
        _empty(store, settings, gone, reading)
        intake, cover = Intake(store, settings), partial(_cover_missing_rows, store, settings)
        try:
            loads += [intake.take(source, load_id, cover) for load_id, source in found.items()]
            for source in sources:  # tonight's version of a growing file stands in for last night's
                if store.value("SELECT 1 FROM missing LIMIT 1") and not is_loaded(store, source):
                    loads.append(intake.take(source, next_load_id(store), cover))
        except InputRefused as refusal:
            raise UsageError(f"{_CHANGED}, but one is refused: {refusal}\nMend that, {_WAY_OUT}") from None
        _check_nothing_is_missing(store)
        if earlier:
            owe_scrub(store)  # of the columns that the settings no longer name
    for load in loads:
        say(load.message)
    return loads


def _find_earlier(store: Store, settings: Settings, sources: list[Source]) -> dict[int, Source | None]:
    """Each load in order, with the file that still holds its bytes, whether or not the settings still match it."""
    matched = {(source.kind, source.name): source for source in sources}
    earlier: dict[int, Source | None] = {}
    for load_id, kind, name, sha256 in store.rows(
        "SELECT id, kind, held_by, sha256 FROM loads WHERE status = 'loaded' ORDER BY id"
    ):
        source = matched.get((kind, name))
        readable = kind == "decisions" or (settings.outcome and settings.outcome.files)
        if not source and settings.resolve(name).is_file():
            source = identify(store, settings, name, kind)
        if source and source.sha256 == sha256 and not readable:
            with store.transaction():  # it loads again when the settings name outcome files again
                store.execute("UPDATE loads SET status = 'superseded' WHERE id = $id", id=load_id)
        else:
            earlier[load_id] = source if source and source.sha256 == sha256 else None
    return earlier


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
    store.execute("DELETE FROM quarantine; DELETE FROM removals")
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
        f"""DELETE FROM missing WHERE id IS NULL AND load_id IN {EARLIER_VERSIONS}
            AND (decided_on IS NULL OR decided_on BETWEEN $first AND $last)""",
        **lineage(load),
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
