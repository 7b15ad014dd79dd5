"""`Store`: the connection to the store's database, with helpers for transactions, queries and single stored values."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import duckdb
import polars as pl

from equita.pipeline.database import Connection, connect

# DuckDB spills to disk past this. With the reader's batches, a run then stays under 1.5 GB.
_MEMORY_LIMIT = "400MB"
_THREADS = min(os.cpu_count() or 1, 4)  # each needs its own share of that memory


@contextmanager
def owner_only() -> Iterator[None]:
    """Make new files private meanwhile: DuckDB creates its write-ahead log at any time, with the umask's mode."""
    before = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(before)


def spill_folder(store_path: Path) -> Path:
    return store_path.with_name("store.spill")


def copy_prefix(store_path: Path) -> str:
    """How the temporary folder of a dry run's copy is named, so that an erasure finds one that a kill left behind."""
    return f"equita-{hashlib.sha256(os.fsencode(store_path.resolve())).hexdigest()[:16]}-"


class Store:
    """A connection to the store's file or, with no `path`, to a store in memory, which touches no file."""

    def __init__(self, path: Path | None, is_copy: bool = False) -> None:
        self.path = path
        self.is_copy = is_copy  # of a dry run, which must leave the workspace alone
        self._owner_only = owner_only if path else nullcontext
        self.connection = self.connect()

    def connect(self) -> Connection:
        if not self.path:
            return connect(threads=_THREADS, temp_directory="")
        with owner_only():
            spill = str(spill_folder(self.path))
            return connect(self.path, memory_limit=_MEMORY_LIMIT, threads=_THREADS, temp_directory=spill)

    def scratch_file(self) -> IO[bytes]:
        return TemporaryFile(dir=spill_folder(self.path)) if self.path else BytesIO()

    def close(self) -> None:
        with self._owner_only():
            self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep all that is written inside, or none of it. Every write goes inside one."""
        with self._owner_only():
            self.connection.begin()
            try:
                yield
            except BaseException:
                with suppress(duckdb.Error):  # after a failed write there may be nothing left to roll back
                    self.connection.rollback()
                raise
            self.connection.commit()

    def execute(self, statement: str, /, **parameters: object) -> None:
        self.connection.execute(statement, parameters)

    def insert(self, table: str, row: Mapping[str, object]) -> None:
        self.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join(f'${name}' for name in row)})", **row)

    def append(self, table: str, load_id: int, frame: pl.DataFrame) -> None:
        """Add a batch of a load's rows, on one thread.

        Several would leave a part-filled row group for each batch, and DuckDB would then write the table again.
        """
        self.execute("SET threads = 1")
        self.relation(frame).select(f"{load_id}, *").insert_into(table)
        self.execute(f"SET threads = {_THREADS}")

    def rows(self, query: str, /, **parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, /, **parameters: object) -> Any:
        """The first value of the first row, or None. Of an INSERT, UPDATE or DELETE: how many rows it touched."""
        rows = self.rows(query, **parameters)
        return rows[0][0] if rows else None

    def frame(self, query: str, /, **parameters: object) -> pl.DataFrame:
        frame: pl.DataFrame = self.connection.sql(query, params=parameters).pl()
        return frame

    def relation(self, frame: pl.DataFrame) -> duckdb.DuckDBPyRelation:
        """The frame as a relation. A registered one would stay in memory until the transaction ends."""
        return self.connection.from_arrow(frame.to_arrow(compat_level=pl.CompatLevel.newest()))  # copies no text

    def fact(self, name: str) -> Any:
        """What `set_fact` last kept under `name`, or None."""
        return json.loads(self.value("SELECT value FROM facts WHERE name = $name", name=name) or "null")

    def set_fact(self, name: str, value: object) -> None:
        self.execute("DELETE FROM facts WHERE name = $name", name=name)
        self.execute("INSERT INTO facts VALUES ($name, $value)", name=name, value=json.dumps(value))
