"""Stream a query's rows through any driver, and write its values as the text that a Parquet file's would give."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    from sqlalchemy import Connection, Select

_BATCH_CELLS = 500_000  # as Python objects, each takes some 100 bytes
_NUMBERS = (int, float, Decimal)


def streamed_cells(
    connection: "Connection", query: "Select[Any]", digest: Callable[[bytes], None]
) -> Iterator[list[tuple[pl.Series, pl.Series]]]:
    """Yield batches of `value_cells`, through a server-side cursor where the driver has one."""
    rows = max(_BATCH_CELLS // len(query.selected_columns), 1)
    with connection.execute(query, execution_options={"yield_per": rows}) as result:
        for batch in result.partitions(rows):
            columns = [value_cells(values) for values in zip(*batch, strict=True)]
            digest(pl.DataFrame({str(at): text for at, (text, _) in enumerate(columns)}).write_csv().encode())
            yield columns


def value_cells(values: Sequence[object]) -> tuple[pl.Series, pl.Series]:
    """Return a column's text, and where it holds numbers. Each value has its own type, as in SQLite."""
    text = [value if value is None or type(value) is str else _as_text(value) for value in values]
    is_number = [type(value) in _NUMBERS for value in values]
    return pl.Series(text, dtype=pl.String), pl.Series(is_number, dtype=pl.Boolean)


def _as_text(value: object) -> str | None:
    if isinstance(value, int):
        return str(value).lower()  # a bool too
    if isinstance(value, float):
        return None if math.isnan(value) else repr(value).removesuffix(".0")
    if isinstance(value, Decimal):
        digits = f"{value:f}"
        return None if value.is_nan() else digits.rstrip("0").removesuffix(".") if "." in digits else digits
    if isinstance(value, datetime):
        moment = value.astimezone(UTC) if value.tzinfo else value
        return moment.isoformat("T" if value.tzinfo else " ", "seconds").replace("+00:00", "Z")
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    return str(value)
