"""Find how far a query's `cursor` column has come, and keep that value, with its type, as text."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from equita.schemas.errors import InputRefused

Stored = Sequence[str]  # the name of a type, and the value

_TYPES: dict[type, Callable[[str], object]] = {
    int: int,
    float: float,
    Decimal: Decimal,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    bytes: bytes.fromhex,  # as SQL Server's rowversion
    str: str,
}


def as_parameter(stored: Stored) -> sa.BindParameter[Any]:
    parse = next(parse for kind, parse in _TYPES.items() if kind.__name__ == stored[0])
    return _untyped(parse(stored[1]))


def highest(
    connection: sa.Connection, cursor: sa.ColumnElement[Any], since: Stored | None, timezone: str
) -> Stored | None:
    """Return the cursor's highest value, or `since` if no row is past that.

    A time in the future is passed over, or one mistyped year would hide every later change.
    """
    query = sa.select(sa.func.max(cursor)).where(cursor > as_parameter(since) if since else sa.true())
    if (value := connection.scalar(query)) is None:
        return since
    moment = _as_moment(value)
    if type(value) not in _TYPES or (isinstance(value, str) and not moment):
        raise InputRefused(
            f"its cursor holds {'text that is no ISO date' if isinstance(value, str) else type(value).__name__}, which "
            "does not sort as time goes. Name a column of timestamps or of rising numbers, or cast it in the query."
        )
    now = datetime.now(ZoneInfo(timezone))
    if moment and moment > (now := now if moment.tzinfo else now.replace(tzinfo=None)):
        value = connection.scalar(query.where(cursor <= _untyped(str(now) if isinstance(value, str) else now)))
    return since if value is None else [type(value).__name__, value.hex() if isinstance(value, bytes) else str(value)]


def _as_moment(value: object) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(str(value)) if isinstance(value, str | date) else None
    return None


def _untyped(value: object) -> sa.BindParameter[Any]:
    """The value as the driver gave it: SQLAlchemy would cast it, or write a date in its own way."""
    return sa.literal(value, sa.types.NullType())
