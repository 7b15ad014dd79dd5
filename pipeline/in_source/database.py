"""Run the counting queries in the user's `[database]`, all in one read-only transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl
from sqlglot import Dialect

from equita.pipeline.in_source.engine import ColumnType, Engine, text_sql
from equita.pipeline.progress import warn
from equita.pipeline.read.connection import read_only_connection
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy import Connection, CursorResult

_TESTED = ("sqlite", "postgres")
_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}  # where sqlglot's name differs
_POSTGRES_TYPES: dict[int, ColumnType] = {700: "single", 1082: "date", 1114: "timestamp", 1184: "instant"}
_POSTGRES_NUMBERS = (20, 21, 23, 701, 1700)
_FETCH_ROWS = 50_000


@contextmanager
def open_database(settings: Settings) -> Iterator[Engine]:
    with read_only_connection(settings) as connection:
        yield DatabaseEngine(connection)


class DatabaseEngine:
    def __init__(self, connection: "Connection") -> None:
        self._connection, name = connection, connection.dialect.name
        self.dialect = _DIALECTS.get(name, name)
        if not Dialect.get(self.dialect):
            raise UsageError(f"equita cannot write {name}'s SQL. Remove database.count_in_source, to fetch the rows.")
        if self.dialect not in _TESTED:
            warn(
                f"database.count_in_source is not tested with {name}. Compare a part of the log with a run without it."
            )

    def column_types(self, statement: str) -> list[tuple[str, ColumnType]]:
        with self._execute(statement) as result:
            return [(column[0], self._type(column[1])) for column in result.cursor.description]

    def fetch(self, statement: str) -> pl.DataFrame:
        with self._execute(statement, stream_results=True) as result:
            names = [name.lower() for name in result.keys()]  # noqa: SIM118
            frames = [
                pl.DataFrame(list(map(tuple, rows)), names, orient="row", infer_schema_length=None)
                for rows in result.partitions(_FETCH_ROWS)
            ]
        return pl.concat(frames, how="vertical_relaxed") if frames else pl.DataFrame(schema=names)

    def local_time_sql(self, instant: str, zone: str) -> str:
        return f"({instant} AT TIME ZONE {text_sql(zone)})"

    def _execute(self, statement: str, **options: bool) -> "CursorResult[Any]":
        return self._connection.exec_driver_sql(statement, execution_options={"no_parameters": True, **options})

    def _type(self, code: Any) -> ColumnType:
        if self.dialect == "sqlite":
            return "any"
        if self.dialect == "postgres":
            return "number" if code in _POSTGRES_NUMBERS else _POSTGRES_TYPES.get(code, "text")
        driver = self._connection.dialect.loaded_dbapi
        return "number" if code == driver.NUMBER else "timestamp" if code == driver.DATETIME else "text"
