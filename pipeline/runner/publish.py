"""`metrics.duckdb`: the file that analysts query and the report is made from."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import polars as pl
from polars.exceptions import ColumnNotFoundError

from equita.pipeline.database import Connection, connect, literal
from equita.pipeline.files import replacing
from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.settings import Settings
from equita.schemas.views import PUBLISHED
from equita.schemas.views.view import Tables

# Unsuppressed figures are confidential: the owner's group may read them, nobody else.
_MODE = 0o440
_READABLE_BY_OLD_CLIENTS: dict[str, Any] = {"storage_compatibility_version": "v1.0.0"}  # such as DBeaver


class OutdatedMetrics(EquitaError):
    """The published file lacks a view or a column of this version. A command meets it before it changes anything."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(f"{settings.metrics_path} was published by another version of equita. Run: equita run")
        self.settings = settings


def publish(settings: Settings, tables: Tables) -> None:
    with publishing(settings, {}) as finish:
        finish(tables)


@contextmanager
def publishing(settings: Settings, ready: Tables) -> Iterator[Callable[[Tables], None]]:
    """Write the views that are `ready` on another thread, and yield the call that adds the others and publishes.

    The file is built aside and renamed into place, so that an open session never blocks the job.
    """
    with ExitStack() as building:
        partial = building.enter_context(replacing(settings.metrics_path, _MODE))
        partial.touch(0o600)
        partial.write_bytes(_empty_database())
        metrics = building.enter_context(connect(partial, **_READABLE_BY_OLD_CLIENTS))
        metrics.execute("SET disabled_compression_methods = 'fsst,alprd'")  # slow to try, and of no use on names
        metrics.begin()
        written = building.enter_context(ThreadPoolExecutor(1)).submit(_fill, metrics, ready)

        def finish(tables: Tables) -> None:
            written.result()
            _fill(metrics, {name: tables[name] for name in PUBLISHED if name not in ready})
            metrics.commit()
            # Closing would checkpoint too, but would swallow a failure such as a full disk.
            metrics.execute("CHECKPOINT")
            # A log left by someone who opened the old file for writing would be replayed on the new one.
            settings.metrics_path.with_name(f"{settings.metrics_path.name}.wal").unlink(missing_ok=True)
            building.close()

        yield finish


@contextmanager
def preparing_to_publish() -> Iterator[None]:
    """Build the empty file on another thread meanwhile, since hashing a log keeps only one core busy."""
    with ThreadPoolExecutor(1) as worker:
        worker.submit(_empty_database)  # if it fails, `publish` tries again and tells why
        yield


def _fill(metrics: Connection, tables: Tables) -> None:
    for name, rows in tables.items():
        if rows.height:
            table = PUBLISHED[name].conform(rows).to_arrow(compat_level=pl.CompatLevel.newest())  # copies no text
            metrics.from_arrow(table).insert_into(f'"{name}"')


@cache
def _empty_database() -> bytes:
    """A database file with every view and its comments, and no rows. Commenting takes longer than filling it."""
    statements = ["BEGIN"]
    for name, view in PUBLISHED.items():
        columns = {f'"{key}"': column for key, column in view.columns.items()}
        statements += [
            f'CREATE TABLE "{name}" ({", ".join(f"{key} {column.type}" for key, column in columns.items())})',
            f'COMMENT ON TABLE "{name}" IS {literal(view.comment)}',
            *(f'COMMENT ON COLUMN "{name}".{key} IS {literal(column.comment)}' for key, column in columns.items()),
        ]
    with TemporaryDirectory() as folder:
        with connect(path := Path(folder, "empty.duckdb"), **_READABLE_BY_OLD_CLIENTS) as database:
            database.execute(";".join([*statements, "COMMIT", "CHECKPOINT"]))
        return path.read_bytes()


@contextmanager
def open_published(settings: Settings) -> Iterator[Connection]:
    """A session that can read the published figures, and nothing else on this machine."""
    path = settings.metrics_path
    if not path.exists():
        raise EquitaError(f"{path} does not exist: nothing is published yet. Run: equita run")
    # Attached to a private session, since DuckDB would share one opened by name with its older, replaced copy.
    with connect(temp_directory="") as metrics:
        try:
            metrics.execute(f"ATTACH {literal(path)} AS metrics (READ_ONLY); USE metrics")
        except duckdb.Error as error:
            raise EquitaError(f"{path} cannot be opened ({error}). To publish it again, run: equita run") from None
        metrics.execute("SET enable_external_access = false; SET lock_configuration = true")
        yield metrics


def read_published(settings: Settings, *names: str) -> Tables:
    """The named views, or all of them."""
    with open_published(settings) as metrics:
        try:
            return {name: PUBLISHED[name].conform(metrics.table(f'"{name}"').pl()) for name in names or PUBLISHED}
        except (duckdb.CatalogException, ColumnNotFoundError):
            raise OutdatedMetrics(settings) from None


def update_published(settings: Settings, tables: Tables) -> None:
    """Replace some views and keep the others. Hold the store meanwhile, so that no run publishes in between."""
    publish(settings, read_published(settings) | tables)


def current_run(runs: pl.DataFrame, settings: Settings) -> dict[str, Any]:
    """The run that the published figures come from, provided that today's settings would give the same ones."""
    run = runs.sort("id").row(-1, named=True)
    if run["figures_sha256"] != settings.figures_sha256:
        raise UsageError(f"{settings.file.name} has changed since the figures were published. First run: equita run")
    return run
