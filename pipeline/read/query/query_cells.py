"""Read the rows of a `query` from `[database]` as a stream of cells: all of them, or those from a cursor on."""

import hashlib
from collections.abc import Iterator
from typing import Any

import polars as pl
import sqlalchemy as sa

from equita.pipeline.read.cell_sources import CellSource
from equita.pipeline.read.cells import RawBatch, cell_column, number_column, select_wanted
from equita.pipeline.read.connection import read_only_connection
from equita.pipeline.read.header import WantedColumns, column_key
from equita.pipeline.read.query.cursors import Cursor, Position
from equita.pipeline.read.query.driver_rows import streamed_cells
from equita.pipeline.read.query.exact_values import exact_value
from equita.pipeline.read.query.postgres_copy import copied_cells
from equita.pipeline.read.query.statements import bare_query
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log
from equita.schemas.rows import QUERY_NAMES, FileKind, row_sources
from equita.schemas.settings import Settings


class QueryCells(CellSource):
    """One fetch. With `last`, only the rows that its cursor shows to have come or changed since, unless `all_rows`."""

    def __init__(
        self, settings: Settings, kind: FileKind, last: Position | None = None, all_rows: bool = False
    ) -> None:
        self.name, self._settings, self._last, self._all_rows = QUERY_NAMES[kind], settings, last, all_rows
        self._stated = row_sources(settings)[kind]
        self._is_started = False
        # Known once the cells have been read:
        self.position: Position | None = None
        self.digest = hashlib.sha256()

    def cells(self, log: Log, wanted: WantedColumns) -> Iterator[RawBatch]:
        is_first, self._is_started = not self._is_started, True
        digest, done = self.digest if is_first else hashlib.sha256(), 0
        with read_only_connection(self._settings) as connection:
            # text() would take :name for a parameter.
            query = sa.text(bare_query(self._stated.query or "").replace(":", r"\:"))
            with connection.execute(
                sa.select(sa.text("*")).select_from(query.columns().subquery("source")).where(sa.false())
            ) as probe:
                header = list(probe.keys())
                types: list[Any] = [column[1] for column in probe.cursor.description]
            source = query.columns(*map(sa.column, header)).subquery("source")
            places = _places(header, wanted)
            rows, positions = (
                sa.select(*(exact_value(source.c[header[at]], types[at], connection.dialect.name) for at in places)),
                wanted.positions(list(places.values())),
            )
            parts = [rows]
            if (column := self._cursor_column(source, header)) is not None:
                zone, type_code = self._settings.system.timezone, types[header.index(column.name)]
                cursor = Cursor(connection, column, type_code, self._last, zone)
                if is_first:  # before the rows, so that one added meanwhile is fetched again
                    self.position = cursor.position
                parts = [rows.where(part) for part in cursor.parts(self._all_rows) if part is not None]
            for part in parts:
                for columns in (
                    copied_cells(connection, part, [types[at] for at in places], digest.update)
                    if connection.dialect.driver == "psycopg" and connection.dialect.name == "postgresql"
                    else streamed_cells(connection, part, digest.update)
                ):
                    grid = _grid(columns, done)
                    done += grid.height
                    if is_first and self._last and part is parts[0]:
                        self.repeated_rows = done
                    yield RawBatch(select_wanted(grid, positions), 0)

    def _cursor_column(self, source: sa.Subquery, header: list[str]) -> sa.ColumnElement[Any] | None:
        if not (stated := self._stated.cursor):
            return None
        if found := [name for name in header if column_key(name) == column_key(stated)]:
            return source.c[found[0]]
        raise InputRefused(f"it has no column {stated!r}, which is its cursor. Select that too, or remove cursor.")


def _places(header: list[str], wanted: WantedColumns) -> dict[int, str]:
    """The wanted columns by position. No other leaves the database."""
    if absent := wanted.absent_from(header):
        raise InputRefused(
            f"it has no column {', '.join(map(repr, absent))}. Its columns are {', '.join(map(repr, header))}. "
            "Mend the name in the settings, or rename the column in the query with AS."
        )
    places = {at: header[at] for found in wanted.positions(header).values() for at in found}
    if repeated := [name for name in places.values() if header.count(name) > 1]:
        raise InputRefused(f"it has two columns named {repeated[0]!r}. Select only one of them.")
    return places


def _grid(columns: list[tuple[pl.Series, pl.Series]], done: int) -> pl.DataFrame:
    grid = [pl.int_range(done + 1, done + len(columns[0][0]) + 1, eager=True).alias("row")]
    for position, (text, is_number) in enumerate(columns):
        grid += [text.alias(cell_column(position)), is_number.alias(number_column(position))]
    return pl.DataFrame(grid)
