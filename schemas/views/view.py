"""One published view: its columns, their SQL types and their comments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import polars as pl

SqlType = Literal["VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", "DATE", "TIMESTAMP"]
Tables = dict[str, pl.DataFrame]  # by view name

_POLARS_TYPES: dict[SqlType, pl.DataType] = {
    "VARCHAR": pl.String(),
    "BIGINT": pl.Int64(),
    "DOUBLE": pl.Float64(),
    "BOOLEAN": pl.Boolean(),
    "DATE": pl.Date(),
    "TIMESTAMP": pl.Datetime("us"),
}


class Column(NamedTuple):
    type: SqlType
    comment: str


@dataclass(frozen=True)
class View:
    name: str
    comment: str
    columns: Mapping[str, Column]

    @property
    def schema(self) -> pl.Schema:
        return pl.Schema({name: _POLARS_TYPES[column.type] for name, column in self.columns.items()})

    def frame(self, rows: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
        """A frame of this view from rows; a key that a row lacks is NULL."""
        return self.conform(pl.DataFrame([dict(row) for row in rows], schema=self.schema))

    def conform(self, frame: pl.DataFrame) -> pl.DataFrame:
        """This view's columns of `frame`, in order and typed, with NULL for NaN and infinity."""
        typed = frame.select(pl.col(name).cast(dtype) for name, dtype in self.schema.items())
        numbers = [name for name, column in self.columns.items() if column.type == "DOUBLE"]
        return typed.with_columns(pl.when(pl.col(name).is_finite()).then(pl.col(name)) for name in numbers)


WINDOW = {
    "grain": Column("VARCHAR", "all, year, quarter or month; week or day when windows.every asks"),
    "window_start": Column("DATE", "First day of the window of decisions; NULL for grain all"),
}
ATTRIBUTE = {"attribute": Column("VARCHAR", "The attribute's column, or columns joined by + for an intersection")}
GROUP_NAME = {"group_name": Column("VARCHAR", "The group, in its commonest spelling")}
KEY = WINDOW | ATTRIBUTE
GROUP_KEY = KEY | GROUP_NAME
