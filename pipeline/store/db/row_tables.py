"""The tables `decisions`, `outcomes` and `people`: each row's current version, in the columns of the settings."""

import polars as pl

from equita.pipeline.read import reading_sha256
from equita.pipeline.store.db.store import Store
from equita.schemas.rows import FileKind, attribute_fields, id_name, row_columns
from equita.schemas.settings import Settings
from equita.schemas.spec import attribute_column
from equita.schemas.text import fold

KINDS: tuple[FileKind, ...] = ("decisions", "outcomes", "people")
_SQL_TYPES = {pl.String: "VARCHAR", pl.Int64: "BIGINT", pl.Float64: "DOUBLE", pl.Boolean: "BOOLEAN", pl.Date: "DATE"}


def create_row_tables(store: Store, settings: Settings) -> None:
    """Replace the tables with empty ones, and note the settings under which their rows will be read."""
    store.set_fact("reading", reading_sha256(settings))
    store.set_fact("id_column", settings.log.id_name or None)
    store.set_fact("person_column", settings.log.person)
    store.set_fact("key_column", id_name(settings, "people") or None)
    for kind in KINDS:
        columns = ", ".join(_column_sql(*column) for column in row_columns(settings, kind).items())
        store.execute(
            f"""CREATE OR REPLACE TABLE {kind} (load_id INTEGER, {columns});
                CREATE OR REPLACE TABLE past_{kind} (load_id INTEGER, {columns}, to_load INTEGER)"""
        )


def _column_sql(name: str, dtype: pl.DataType) -> str:
    """Ids and measured numbers seldom repeat, and compressing them would take a third of the time of storing a row."""
    is_kept_whole = name in ("id", "person") or dtype == pl.Float64
    return f'"{name}" {_SQL_TYPES[dtype.base_type()]}{" USING COMPRESSION uncompressed" * is_kept_whole}'


def has_same_ids(store: Store, settings: Settings, kind: FileKind) -> bool:
    """Whether the stored rows have their id from the columns that the settings now name."""
    return fold(store.fact("key_column" if kind == "people" else "id_column") or "") == fold(id_name(settings, kind))


def stored_columns(store: Store, kind: FileKind) -> list[str]:
    """The table's columns, which are not those of the settings while a changed reading waits to be loaded."""
    return store.connection.table(kind).columns


def is_dated_by_key(store: Store, kind: FileKind) -> bool:
    """Whether a case can have a row for each date, as in monthly files of its status."""
    return kind == "outcomes" and "outcome_on" in stored_columns(store, kind)


def key_sql(store: Store, kind: FileKind, table: str = "") -> str:
    """SQL for what names a row: no two current ones share it."""
    return f"concat_ws(chr(31), {table}id, {table}outcome_on)" if is_dated_by_key(store, kind) else f"{table}id"


def value_columns(settings: Settings, kind: FileKind) -> dict[str, pl.DataType]:
    """The columns on which two rows with one id are compared."""
    return {name: dtype for name, dtype in row_columns(settings, kind).items() if name not in ("row", "id")}


def folded_sql(text: str) -> str:
    """SQL for a text as two rows with one id are compared: its case and the curl of an apostrophe do not matter."""
    return f"replace(lower({text}), chr(8217), chr(39))"


def differs_sql(column: str, dtype: pl.DataType | type[pl.DataType]) -> str:
    """SQL for whether the rows `old` and `new` differ in this column."""
    new, old = f"new.{column}", f"old.{column}"
    if dtype != pl.String:
        return f"({new} IS DISTINCT FROM {old})"
    folded = f"{folded_sql(new)} IS DISTINCT FROM {folded_sql(old)}"
    return f"CASE WHEN {new} IS DISTINCT FROM {old} THEN {folded} ELSE false END"


def attribute_list(settings: Settings, kind: FileKind | None = None) -> str:
    """SQL for a row's attributes as one list. With `kind`, NULL stands for those that its table lacks."""
    columns = map(attribute_column, range(len(settings.attributes)))
    return f"[{', '.join(c if not kind or c in attribute_fields(settings, kind) else 'NULL' for c in columns)}]"


def record_removal(store: Store, kind: FileKind, cause: str, rows: int) -> None:
    if rows:
        store.execute("INSERT INTO removals VALUES ($kind, $cause, $rows)", kind=kind, cause=cause, rows=rows)
