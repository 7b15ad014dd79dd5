"""A published view, defined by the dataclass of its rows: the fields are its columns, the docstring its comment."""

import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, get_args, get_type_hints

import polars as pl

Tables = dict[str, pl.DataFrame]  # by view name
RowT = TypeVar("RowT")

_SQL_TYPES = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", date: "DATE", datetime: "TIMESTAMP"}
_Index = dict[tuple[object, ...], list[int]]
_INDEXES: dict[int, dict[tuple[str, ...], _Index]] = {}  # by the id of a frame, which cannot be hashed


class Column(NamedTuple):
    python_type: type
    comment: str

    @property
    def type(self) -> str:
        return _SQL_TYPES[self.python_type]


def _index(frame: pl.DataFrame, key: tuple[str, ...]) -> _Index:
    """The rows' positions by their values in `key`, kept while the frame lives: a report asks a thousand times."""
    if id(frame) not in _INDEXES:
        _INDEXES[id(frame)] = {}
        weakref.finalize(frame, _INDEXES.pop, id(frame))
    indexes = _INDEXES[id(frame)]
    if key not in indexes:
        grouped = frame.select(key).with_row_index("_position").group_by(key).agg("_position")
        indexes[key] = {row[:-1]: row[-1] for row in grouped.iter_rows()}
    return indexes[key]


@dataclass(frozen=True)
class View(Generic[RowT]):
    name: str
    row_type: type[RowT]

    @property
    def comment(self) -> str:
        return " ".join((self.row_type.__doc__ or "").split()).removesuffix(".")

    @cached_property
    def columns(self) -> dict[str, Column]:
        hints = {name: get_args(hint) for name, hint in get_type_hints(self.row_type, include_extras=True).items()}
        return {name: Column((get_args(kind) or [kind])[0], comment) for name, (kind, comment) in hints.items()}

    @cached_property
    def schema(self) -> pl.Schema:
        return pl.DataFrame(schema={name: column.python_type for name, column in self.columns.items()}).schema

    def frame(self, rows: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
        """A frame of this view from rows; a key that a row lacks is NULL."""
        listed = [dict(row) for row in rows]
        return self.conform(pl.DataFrame(listed, schema=self.schema)) if listed else self._empty.clone()

    @cached_property
    def _empty(self) -> pl.DataFrame:
        return self.schema.to_frame()

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """This view's columns of `frame`, in order and typed, with NULL for NaN and infinity."""
        return frame.select(self._typed_columns)

    @cached_property
    def _typed_columns(self) -> list[pl.Expr]:
        typed = ((pl.col(name).cast(dtype), dtype) for name, dtype in self.schema.items())
        return [pl.when(column.is_finite()).then(column) if dtype.is_float() else column for column, dtype in typed]

    def rows(self, tables: Tables, **equal: object) -> tuple[RowT, ...]:
        """This view's rows in `tables` whose columns have these values, in the frame's order."""
        frame = tables[self.name]
        found = _index(frame, tuple(equal)).get(tuple(equal.values()), []) if equal else range(frame.height)
        return tuple(self.row_type(**frame.row(position, named=True)) for position in found)

    def row(self, tables: Tables, **equal: object) -> RowT | None:
        return next(iter(self.rows(tables, **equal)), None)

    def by_group(self, tables: Tables, **equal: object) -> dict[str, RowT]:
        return {vars(row)["group_name"]: row for row in self.rows(tables, **equal)}


@dataclass(frozen=True)
class WindowRow:
    grain: Annotated[str, "all, year, quarter or month; week or day when windows.every asks"]
    window_start: Annotated[date | None, "First day of the window of decisions; NULL for grain all"]


@dataclass(frozen=True)
class AttributeRow:
    attribute: Annotated[str, "The attribute's column, or columns joined by + for an intersection"]


@dataclass(frozen=True)
class GroupRow(AttributeRow):
    group_name: Annotated[str, "The group, in its commonest spelling"]


@dataclass(frozen=True)
class AttributeWindowRow(AttributeRow, WindowRow): ...


@dataclass(frozen=True)
class GroupWindowRow(GroupRow, AttributeWindowRow): ...


GROUP = ("attribute", "group_name")
BAND_EDGES = ("score_low", "score_high")
WINDOW = ("grain", "window_start")
KEY = (*WINDOW, "attribute")
GROUP_KEY = (*KEY, "group_name")
LEVEL_KEY = (*GROUP_KEY, "dimension", "level")
