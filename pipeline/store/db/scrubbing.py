"""Scrub the store: rewrite its file after a removal, since DuckDB otherwise keeps the bytes of deleted rows."""

import shutil
from pathlib import Path
from tempfile import gettempdir

from equita.pipeline.database import literal
from equita.pipeline.files import replacing
from equita.pipeline.progress import task
from equita.pipeline.store.db.exports import PERSONAL_EXPORTS, remove_exports
from equita.pipeline.store.db.store import Store, copy_prefix, owner_only
from equita.schemas.settings import Settings


def request_scrub(store: Store) -> None:
    """Mark the store for a scrub. Call it in the deleting transaction, so that the mark survives a crash."""
    store.set_fact("scrub_owed", True)
    store.execute("DELETE FROM file_ends")  # the stored rows are no longer all that their files gave


def scrub_if_requested(store: Store, settings: Settings) -> None:
    """If the store is marked, delete the exports and copies that name people, and rewrite its file."""
    if store.is_copy or not store.path or not store.fact("scrub_owed"):
        return
    with task("Rewriting the store without the removed rows"):
        remove_exports(settings, PERSONAL_EXPORTS)
        for copy in Path(gettempdir()).glob(f"{copy_prefix(store.path)}*"):
            shutil.rmtree(copy, ignore_errors=True)
        _rewrite(store)
    with store.transaction():
        store.set_fact("scrub_owed", False)


def _rewrite(store: Store) -> None:
    assert store.path
    with owner_only(), replacing(store.path) as partial:
        store.execute("CHECKPOINT")  # no write-ahead log may outlive the file that it belongs to
        _copy(store, partial)
        store.close()
    store.connection = store.connect()


def _copy(store: Store, path: Path) -> None:
    current = store.value("SELECT current_database()")
    store.execute(f"ATTACH {literal(path)} AS rewritten")
    store.execute(f'COPY FROM DATABASE "{current}" TO rewritten')
    store.execute("CHECKPOINT rewritten; DETACH rewritten")
