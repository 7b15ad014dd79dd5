"""Run the counting queries in the user's `[database]`, all in one read-only transaction."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import polars as pl

from equita.pipeline.in_source.engine import ColumnType, Engine, name_sql, text_sql
from equita.pipeline.read.connection import database_url, read_only_connection
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings

if TYPE_CHECKING:
    from sqlalchemy import Connection, CursorResult

_DIALECTS = {"postgresql": "postgres", "sqlite": "sqlite"}  # those that the tests compare with a full load
_WAY_OUT = (
    "Remove database.count_in_source, to fetch the rows: with log.cursor, a night fetches only those that changed."
)
# PostgreSQL takes these for fixed offsets, with no summer time. In the tz database they are links.
_ZONES = {"CET": "Europe/Brussels", "MET": "Europe/Brussels", "EET": "Europe/Athens", "WET": "Europe/Lisbon"}
_POSTGRES_TYPES: dict[int, ColumnType] = {700: "single", 1082: "date", 1114: "timestamp", 1184: "instant"}
_POSTGRES_NUMBERS = (20, 21, 23, 701, 1700)
_FETCH_ROWS = 50_000


@contextmanager
def open_database(settings: Settings) -> Iterator[Engine]:
    if (name := database_url(settings).get_backend_name()) not in _DIALECTS:
        raise UsageError(
            f"database.count_in_source works with PostgreSQL and SQLite. The figures that {name} would give are not "
            f"tested, and engines differ in how they group text. {_WAY_OUT}"
        )
    with read_only_connection(settings) as connection:
        yield DatabaseEngine(connection)


class DatabaseEngine:
    def __init__(self, connection: "Connection") -> None:
        self._connection, self.dialect, self.encoding = connection, _DIALECTS[connection.dialect.name], "utf-8"
        if self.dialect == "postgres":
            stored = connection.exec_driver_sql("SHOW server_encoding").scalar_one()
            try:
                self.encoding = codecs.lookup(stored.replace("WIN", "CP")).name
            except LookupError:
                raise UsageError(
                    f"A database in {stored} cannot tell letters apart as equita does. {_WAY_OUT}"
                ) from None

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

    def exact_sql(self, name: str, column_type: ColumnType) -> str:
        collated = {"any": "{} COLLATE BINARY", "text": 'CAST({} AS TEXT) COLLATE "C"'}
        return collated.get(column_type, "{}").format(name_sql(name))

    def local_time_sql(self, instant: str, zone: str) -> str:
        return f"({instant} AT TIME ZONE {text_sql(_ZONES.get(zone, zone))})"

    def _execute(self, statement: str, **options: bool) -> "CursorResult[Any]":
        return self._connection.exec_driver_sql(statement, execution_options={"no_parameters": True, **options})

    def _type(self, code: Any) -> ColumnType:
        if self.dialect == "sqlite":
            return "any"
        return "number" if code in _POSTGRES_NUMBERS else _POSTGRES_TYPES.get(code, "text")
