"""The store's format versions, and the migrations between them."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files

from equita.pipeline.store.db.format_3_rows import convert_rows
from equita.pipeline.store.db.store import Store


def _run_scripts(folder: str, store: Store) -> None:
    for script in sorted(files(__package__).joinpath(folder).iterdir(), key=lambda script: script.name):
        if script.name.endswith(".sql"):
            store.execute(script.read_text("utf-8"))


def _to_format_3(store: Store) -> None:
    _run_scripts("format_3", store)
    convert_rows(store)


# The step at position i leads from format i to format i + 1. A released step never changes: add another.
MIGRATIONS: list[Callable[[Store], None]] = [
    partial(_run_scripts, "format_1"),
    partial(_run_scripts, "format_2"),
    _to_format_3,
]


def migrate(store: Store, version: int) -> None:
    """Bring a store of format `version` (0: an empty database) to the latest."""
    for reached, step in enumerate(MIGRATIONS[version:], start=version + 1):
        with store.transaction():
            step(store)
            store.execute("INSERT INTO formats VALUES ($reached)", reached=reached)
