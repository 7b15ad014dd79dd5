"""What counting needs of a database or of Spark, and the translation of equita's SQL into its dialect."""

from collections.abc import Iterable, Mapping
from typing import Literal, Protocol

import polars as pl
import sqlglot
from sqlglot import exp

from equita.pipeline.read.query.statements import bare_query

# `single` is a 32-bit float, `instant` a time with its zone, and `any` SQLite's, where each value has a type.
ColumnType = Literal["number", "single", "date", "timestamp", "instant", "text", "any"]
NUMBER_TYPES = ("number", "single")
DATE_TYPES = ("date", "timestamp", "instant")


class Engine(Protocol):
    dialect: str  # as sqlglot names it
    encoding: str  # of its text, as Python names it

    def column_types(self, statement: str) -> list[tuple[str, ColumnType]]:
        """Return the name and type of each column of a statement that gives no row."""

    def fetch(self, statement: str) -> pl.DataFrame: ...

    def exact_sql(self, name: str, column_type: ColumnType) -> str:
        """Return SQL for a column whose values are equal only if they are spelled alike, whatever its collation."""

    def local_time_sql(self, instant: str, zone: str) -> str:
        """Return SQL that a cast to DATE turns into the instant's day in `zone`."""


def translate(statement: str, dialect: str, queries: Mapping[str, str], encoding: str = "utf-8") -> str:
    """Return DuckDB's SQL in `dialect`. Each table that `queries` names becomes that query, as it is written."""
    tree = sqlglot.parse_one(statement, read="duckdb")
    for literal in tree.find_all(exp.Literal):  # a character that the source cannot hold is in none of its values
        literal.set("this", str(literal.this).encode(encoding, "ignore").decode(encoding))
    for extreme in tree.find_all(exp.Least, exp.Greatest):
        extreme.set("ignore_nulls", False)  # none gets a NULL, and to allow for one would repeat each argument
    for division in list(tree.find_all(exp.IntDiv, bfs=False))[::-1] if dialect == "sqlite" else ():
        division.replace(exp.Div(this=division.this, expression=division.expression, typed=True))  # not through floats
    for day in list(tree.find_all(exp.UnixDate)) if dialect == "spark" else ():
        day.replace(exp.Anonymous(this="unix_date", expressions=[day.this]))  # else it goes through slow timestamps
    for table in list(tree.find_all(exp.Table)):
        if table.name in queries:
            written = exp.Var(this=bare_query(queries[table.name]))
            table.replace(exp.Subquery(this=written, alias=exp.TableAlias(this=exp.to_identifier(table.alias_or_name))))
    return tree.sql(dialect)


def name_sql(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("duckdb")


def text_sql(text: str) -> str:
    return exp.Literal.string(text).sql("duckdb")


def texts_sql(texts: Iterable[str]) -> str:
    return f"({', '.join(map(text_sql, sorted(set(texts))))})"


def float_sql(number: float) -> str:
    """With an exponent, or Spark would take it for a decimal."""
    return f"({number:.17e})"
