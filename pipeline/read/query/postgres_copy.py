"""Stream a query's rows from PostgreSQL with COPY, which makes no Python object of each value."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from selectors import EVENT_READ, DefaultSelector
from typing import TYPE_CHECKING, Any

import polars as pl

from equita.pipeline.read import limits
from equita.pipeline.read.cells import number_as_text

if TYPE_CHECKING:
    from psycopg import Connection as Driver
    from sqlalchemy import Connection, Select

# The oids of PostgreSQL's types.
_BOOLEAN, _NUMERIC = 16, 1700
_INTEGERS, _FLOATS = (20, 21, 23), (700, 701)


def copied_cells(
    connection: "Connection", query: "Select[Any]", types: Sequence[int], digest: Callable[[bytes], None]
) -> Iterator[list[tuple[pl.Series, pl.Series]]]:
    """Yield batches of each column's text, and where it holds numbers. `types` has the columns' oids."""
    from psycopg import ClientCursor

    driver, compiled = connection.connection.driver_connection, query.compile(connection)
    assert driver
    driver.execute("SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 1")  # whatever the server's defaults
    select, encoding = ClientCursor(driver).mogrify(str(compiled), compiled.params), driver.info.encoding
    # With a header, no first cell can pass for a byte order mark or for the signature of compressed data.
    header = ",".join(map(str, range(len(types)))).encode() + b"\n"
    with closing(_blocks(driver, f"COPY ({select}) TO STDOUT (FORMAT csv)")) as blocks:
        for block in blocks:
            digest(block)
            text = block if encoding == "utf-8" else block.decode(encoding).encode()
            columns = pl.read_csv(header + text, infer_schema=False)
            yield [_cells(column, oid) for column, oid in zip(columns, types, strict=True)]


def _blocks(driver: "Driver[Any]", statement: str) -> Generator[bytes, None, None]:
    """Yield whole rows, in blocks. It calls libpq itself: psycopg's own loop takes over twice as long."""
    from psycopg.errors import error_from_result
    from psycopg.pq import ExecStatus

    libpq, block = driver.pgconn, bytearray()
    next_row, full = libpq.get_copy_data, limits.BLOCK_BYTES
    with driver.cursor().copy(statement.encode(driver.info.encoding)), DefaultSelector() as socket:
        socket.register(libpq.socket, EVENT_READ)
        while True:
            size, row = next_row(1)
            if size > 0:
                block += row
                if len(block) >= full:
                    yield bytes(block)
                    block.clear()
            elif size == 0:
                socket.select()
                libpq.consume_input()
            else:
                break
        for result in list(iter(libpq.get_result, None)):  # an error halfway ends the rows like any other end
            if result.status != ExecStatus.COMMAND_OK:
                raise error_from_result(result, encoding=driver.info.encoding)
    if block:
        yield bytes(block)


def _cells(text: pl.Series, oid: int) -> tuple[pl.Series, pl.Series]:
    if oid == _BOOLEAN:
        text = (text == "t").cast(pl.String)
    elif oid in (*_FLOATS, _NUMERIC):
        text = (number_as_text(text) if oid == _NUMERIC else text).set(text == "NaN", None)
    return text, pl.repeat(oid in (*_INTEGERS, *_FLOATS, _NUMERIC), len(text), eager=True)
