"""Find where a fetch must start, by checking the `cursor` column in the source against what the last fetch saw."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

from equita.schemas.errors import InputRefused

Stored = Sequence[str]  # the name of a type, and the value
Condition = sa.ColumnElement[bool]

_NEWEST_ROWS = 5_000
_WILD = 100  # times the usual number, as milliseconds are among seconds
_POSTGRES_TIMES = (1082, 1114, 1184)  # the types that have an infinity, which no driver can load
_TYPES: dict[type, Callable[[str], object]] = {
    int: int,
    float: float,
    Decimal: Decimal,
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    bytes: bytes.fromhex,  # as SQL Server's rowversion
    str: str,
}


@dataclass(frozen=True)
class Position:
    """What a fetch saw of the cursor. A row that is committed late adds to one of these counts."""

    highest: Stored
    lowest: Stored  # of the newest rows
    newest: dict[str, int]  # the rows at each value from `lowest` on, by its hash
    older: int
    rows: int


class Cursor:
    """The column in one transaction. `position` is None if it has no value to go by."""

    def __init__(
        self, connection: sa.Connection, column: sa.ColumnElement[Any], type_code: Any, last: Position | None, zone: str
    ) -> None:
        self._connection, self._column = connection, column
        has_infinity = connection.dialect.name == "postgresql" and type_code in _POSTGRES_TIMES
        self._is_set = sa.func.isfinite(column) if has_infinity else column.is_not(None)
        self.position: Position | None = None
        self._seen: object = None  # the highest value of the last fetch
        self._start: object = None
        if newest := self._newest_values(datetime.now(ZoneInfo(zone))):
            self._check(newest, last if last and _sort_of(_value(last.highest)) == _sort_of(newest[0]) else None)

    def parts(self, all_rows: bool) -> tuple[Condition, Condition | None]:
        """The rows to fetch: those that the last fetch may have given too, and those that it cannot have."""
        if self._seen is None:
            return sa.true(), None
        column, again = self._column, self._column <= _untyped(self._seen)
        if self._start is not None and not all_rows:
            again &= column >= _untyped(self._start)
        return again | column.is_(None), column > _untyped(self._seen)

    def _newest_values(self, now: datetime) -> list[Any]:
        """From the highest down. One in the future, or wildly high, is passed over: its row comes on every run."""
        query = sa.select(self._column).where(self._is_set).order_by(self._column.desc()).limit(_NEWEST_ROWS)
        if not (values := list(self._connection.scalars(query))):
            return []
        ((sort, _),) = Counter(map(_sort_of, values)).most_common(1)
        if not sort:
            held = "text that is no ISO date" if isinstance(values[0], str) else type(values[0]).__name__
            raise InputRefused(
                f"its cursor holds {held}, which does not sort as time goes. Name a column of timestamps or of rising "
                "numbers, or cast it in the query."
            )
        values = [value for value in values if _sort_of(value) == sort]
        if sort == "number":
            usual = values[len(values) // 2]
            return [value for value in values if usual <= 0 or value <= _WILD * usual]
        if (moment := _as_moment(values[0])) and moment > (now := now if moment.tzinfo else now.replace(tzinfo=None)):
            past = query.where(self._column <= _untyped(str(now) if isinstance(values[0], str) else now))
            return [value for value in self._connection.scalars(past) if _sort_of(value) == sort]
        return values

    def _check(self, newest: list[Any], last: Position | None) -> None:
        """Count the rows, and start from the lowest value that has gained some."""
        column, lowest = self._column, newest[-1]
        last_lowest = _value(last.lowest) if last else lowest
        under, last_under = (sa.func.count(sa.case((column < _untyped(value), 1))) for value in (lowest, last_lowest))
        rows, older, last_older = self._connection.execute(sa.select(sa.func.count(), under, last_under)).one()
        by_value = sa.select(column, sa.func.count()).where(self._is_set, column >= _untyped(min(lowest, last_lowest)))
        counted = self._connection.execute(by_value.group_by(column))
        counts = {value: n for value, n in counted if _sort_of(value) == _sort_of(lowest)}
        at_newest = {_hash(value): n for value, n in counts.items() if lowest <= value <= newest[0]}
        self.position = Position(_stored(newest[0]), _stored(lowest), at_newest, older, rows)
        if last:
            seen = self._seen = _value(last.highest)
            behind = (value for value in counts if last_lowest <= value < seen)
            gained = [value for value in behind if counts[value] > last.newest.get(_hash(value), 0)]
            self._start = None if last_older > last.older else min([seen, *gained])


def _sort_of(value: object) -> str | None:
    """Values of one sort can be compared. None for one that cannot stand for a time."""
    if isinstance(value, int | float | Decimal):
        return "number" if math.isfinite(value) and type(value) is not bool else None
    if isinstance(value, datetime):
        return "instant" if value.tzinfo else "time"
    return type(value).__name__ if isinstance(value, bytes) or _as_moment(value) else None


def _as_moment(value: object) -> datetime | None:
    with suppress(ValueError):
        return datetime.fromisoformat(str(value)) if isinstance(value, str | date) else None
    return None


def _stored(value: object) -> Stored:
    return [type(value).__name__, value.hex() if isinstance(value, bytes) else str(value)]


def _value(stored: Stored) -> Any:
    return next(parse for kind, parse in _TYPES.items() if kind.__name__ == stored[0])(stored[1])


def _hash(value: object) -> str:
    """Short, and unlike the value it names no case."""
    return hashlib.blake2s(_stored(value)[1].encode(), digest_size=5).hexdigest()


def _untyped(value: object) -> sa.BindParameter[Any]:
    """The value as the driver gave it: SQLAlchemy would cast it, or write a date in its own way."""
    return sa.literal(value, sa.types.NullType())
