"""Assemble the GROUP BY that turns the source's rows into cells, from keys and sums that others define.

The rows are grouped once, by every key. Those cells are then summed into parts, each by only the keys that one kind
of figure needs: crossing narrow bins of the score with every other column would give nearly a cell for each row.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from equita.pipeline.in_source.engine import Engine, texts_sql, translate
from equita.pipeline.in_source.values import SourceColumn, rounded_sql
from equita.schemas.errors import InputRefused

MAX_CELLS_FETCHED = 2_000_000
# A large whole number is summed in two halves: its multiples of one of these, and the rest.
_FLOAT_LIMB, _INTEGER_LIMB = 2**24, 2**30


@dataclass(frozen=True)
class Key:
    column: SourceColumn
    parts: Collection[str] | None  # None is all of them
    validates: bool  # it may decide whether a row is a case
    fetched: bool


@dataclass
class CellQuery:
    """SQL is written in DuckDB's dialect. `rows` selects from the tables that `queries` names."""

    engine: Engine
    queries: dict[str, str]
    rows: str
    _earlier: list[str] = field(default_factory=list)  # the selects that lead up to `rows`
    _columns: dict[str, tuple[int, str]] = field(default_factory=dict)  # each with the step that adds it to `rows`
    _keys: dict[str, Key] = field(default_factory=dict)
    _totals: dict[str, tuple[str, str]] = field(default_factory=dict)
    _results: dict[str, str] = field(default_factory=dict)

    def define(self, name: str, sql: str) -> str:
        """Add a column to the rows, and return its name. It may use those that were added before."""
        used = (self._columns[word][0] for word in re.findall(r"\w+", sql) if word in self._columns)
        self._columns[name] = max(used, default=-1) + 1, sql
        return name

    def join(self, lookup: str, condition: str) -> None:
        self._earlier, self._columns = self._selects(), {}
        self.rows = f"SELECT * FROM equita_{len(self._earlier) - 1} LEFT JOIN {lookup} ON {condition}"

    def split_by(self, sql: str, parts: Collection[str] | None = None, validates: bool = False) -> None:
        """Add a key whose value is not fetched."""
        name = self.define(f"key_{len(self._keys)}", sql)
        self._keys[name] = Key(SourceColumn(name, "number"), parts, validates, fetched=False)

    def group_by(self, name: str, value: SourceColumn, parts: Collection[str] | None = None) -> pl.Expr:
        """Add a key, and return its text in the cells. One that every part has may decide which rows are cases."""
        self._keys[name] = Key(SourceColumn(self.define(name, value.sql), value.type), parts, parts is None, True)
        return pl.col(name).cast(pl.String)

    def total(self, name: str, function: Literal["sum", "min", "max"], sql: str) -> str:
        """Add an aggregate, and return SQL for its value in a cell, to pass to `select`."""
        self._totals[name] = function, sql
        return f"{function}({name})"

    def select(self, name: str, sql: str) -> pl.Expr:
        """Fetch a number for each cell, and return it."""
        self._results[name] = f"CAST({sql} AS DOUBLE)"
        return pl.col(name).cast(pl.Float64)

    def exact_sum(self, name: str, whole: str, weight: str | None) -> pl.Expr:
        """Fetch the sum of a float with no decimals. Unlike a plain one, it is the same in whatever order rows come."""
        value, times = self.define(f"{name}_term", whole), f" * {weight}" if weight else ""
        limbs = self.define(f"{name}_limbs", rounded_sql(f"{value} * {1 / _FLOAT_LIMB:.17e}"))
        high, low = (
            self.select(f"{name}_{half}", self.total(f"{name}_{half}_total", "sum", sql + times)).cast(pl.Int128)
            for half, sql in (("high", limbs), ("low", f"({value} - {limbs} * {_FLOAT_LIMB})"))
        )
        return high * _FLOAT_LIMB + low

    def integer_sum(self, name: str, integer: str, weight: str | None) -> pl.Expr:
        """Fetch the sum of a BIGINT, which may itself be too large for one."""
        value, times = self.define(f"{name}_term", integer), f" * CAST({weight} AS BIGINT)" if weight else ""
        for half, sql in (("high", f"({value} // {_INTEGER_LIMB})"), ("low", f"({value} % {_INTEGER_LIMB})")):
            self._results[f"{name}_{half}"] = (
                f"CAST({self.total(f'{name}_{half}_total', 'sum', sql + times)} AS BIGINT)"
            )
        return pl.col(f"{name}_high").cast(pl.Int128) * _INTEGER_LIMB + pl.col(f"{name}_low").cast(pl.Int128)

    def fetch_cells(self, parts: Sequence[str]) -> pl.DataFrame:
        """Return the cells, each with its `part`, its number of rows `n_rows`, and its `signature`."""
        keys = {name: key for name, key in self._keys.items() if key.parts is None or set(key.parts) & set(parts)}
        totals = (f"{function}({sql}) AS {name}" for name, (function, sql) in self._totals.items())
        grouped = f"""SELECT {", ".join([*keys, "count(*) AS n_rows", *totals])}
                      FROM ({self._defined()}) AS defined GROUP BY {", ".join(keys)}"""
        kept = {name: key.column.spelled if key.fetched else name for name, key in keys.items()}
        kept |= {
            name: f"CASE WHEN part IN {texts_sql(key.parts)} THEN {kept[name]} END"
            for name, key in keys.items()
            if key.parts is not None
        }
        each_part = " UNION ALL ".join(f"SELECT '{part}' AS part" for part in parts)
        columns = [*(f"{sql} AS {name}" for name, sql in kept.items()), f"{self._signature()} AS signature"]
        copies = f"""SELECT part, n_rows, {", ".join([*columns, *self._totals])}
                     FROM ({grouped}) AS cells CROSS JOIN ({each_part}) AS parts"""
        fetched = [name if name in keys else f"CAST(NULL AS TEXT) AS {name}" for name in self._fetched_keys()]
        fetched += [f"{sql} AS {name}" for name, sql in self._results.items()]
        cells = self.fetch(
            f"""SELECT part, signature, CAST(sum(n_rows) AS BIGINT) AS n_rows, {", ".join(fetched)}
                FROM ({copies}) AS copies GROUP BY part, signature, {", ".join(keys)} LIMIT {MAX_CELLS_FETCHED + 1}"""
        )
        if cells.height > MAX_CELLS_FETCHED:
            raise InputRefused(
                f"its rows fall into more than {MAX_CELLS_FETCHED:,} cells, which is the limit. Choose a longer "
                "windows.every, or fewer or coarser attributes and segments."
            )
        return cells.sort(pl.all())

    def rows_with(self, signatures: Collection[str] | None) -> str:
        """Return SQL for the rows of the cells with these signatures; with None, for all."""
        if signatures is None:
            return self._defined()
        return f"SELECT * FROM ({self._defined()}) AS defined WHERE {self.has_signature(signatures)}"

    def has_signature(self, signatures: Collection[str]) -> str:
        return f"{self._signature()} IN {texts_sql(signatures)}" if signatures else "1 = 0"

    def fetch(self, statement: str) -> pl.DataFrame:
        return self.engine.fetch(translate(statement, self.engine.dialect, self.queries, self.engine.encoding))

    def _fetched_keys(self) -> list[str]:
        return [name for name, key in self._keys.items() if key.fetched]

    def _signature(self) -> str:
        """The keys that decide whether a row is a case, as one text. Later queries select the cases by it."""
        keys = (f"coalesce('=' || {key.column.spelled}, '')" for key in self._keys.values() if key.validates)
        return " || '|' || ".join(["''", *keys])

    def _defined(self) -> str:
        steps = [f"equita_{step} AS ({select})" for step, select in enumerate(self._selects())]
        return f"WITH {', '.join(steps)} SELECT * FROM equita_{len(steps) - 1}"

    def _selects(self) -> list[str]:
        selects = [*self._earlier, self.rows]
        for step in sorted({step for step, _ in self._columns.values()}):
            added = (f"{sql} AS {name}" for name, (own, sql) in self._columns.items() if own == step)
            selects.append(f"SELECT *, {', '.join(added)} FROM equita_{len(selects) - 1}")
        return selects
