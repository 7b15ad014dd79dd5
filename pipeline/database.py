"""Open DuckDB the one way that equita does: offline, in UTC, and silent."""

from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection


def connect(path: Path | None = None, *, read_only: bool = False, **options: str | bool | int) -> Connection:
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(str(path or ":memory:"), read_only=read_only, config={**offline, **options})
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal(text: object) -> str:
    """Text as an SQL string, for the statements that take no parameter."""
    return "'" + str(text).replace("'", "''") + "'"
