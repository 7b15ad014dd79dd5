"""Save and load the results of `equita mitigate`, so that later runs publish them again."""

import hashlib
import io

import polars as pl

from equita.pipeline.store.db.store import Store
from equita.schemas.settings import Settings
from equita.schemas.views.remedies import VIEWS
from equita.schemas.views.view import Tables


def remedy_tables(store: Store, settings: Settings) -> Tables:
    """The views as last computed; empty if they never were, or were under other settings.

    A column that was added since is NULL.
    """
    rows = store.connection.sql("SELECT view_name, valid_for, arrow_ipc FROM mitigation_results").fetchall()
    kept = {name: pl.read_ipc(io.BytesIO(content)) for name, _, content in rows}
    if not rows or rows[0][1] != _valid_for(settings, kept):
        kept = {}
    return {view.name: view.frame(kept[view.name].to_dicts() if view.name in kept else ()) for view in VIEWS}


def save_remedy_results(store: Store, settings: Settings, tables: Tables) -> None:
    rows = [(name, _valid_for(settings, tables), frame.write_ipc(None).getvalue()) for name, frame in tables.items()]
    with store.transaction():
        store.connection.execute("DELETE FROM mitigation_results")
        store.connection.executemany("INSERT INTO mitigation_results VALUES (?, ?, ?)", rows)


def _valid_for(settings: Settings, tables: Tables) -> str:
    layout = [(view.name, tables[view.name].columns) for view in VIEWS if view.name in tables]
    return hashlib.sha256(f"{settings.figures_sha256} {layout}".encode()).hexdigest()
