"""Parse and validate a source's cells, and split each batch into accepted rows and rejected rows."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import polars as pl

from equita.pipeline.read.cell_sources import CellSource
from equita.pipeline.read.cells import RawBatch
from equita.pipeline.read.column_mapping import columns_read, derived_from, log_settings, source_columns
from equita.pipeline.read.column_parser import ColumnParser
from equita.pipeline.read.header import WantedColumns, column_key
from equita.pipeline.read.prefetch import prefetch
from equita.pipeline.read.rejections import RejectionCounter
from equita.pipeline.read.row_filter import RowFilter
from equita.pipeline.read.tax_codes import TAX_CODE
from equita.pipeline.read.text_values import by_distinct, cleaned
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.row_checks import FIRST_DAY, LAST_DAY, first_failures, is_count, row_schema
from equita.schemas.rows import Batch, FileKind, id_columns, rejected_columns, row_columns
from equita.schemas.settings import Settings

_VALUE_KEPT = 80


def validated_batches(source: CellSource, settings: Settings, kind: FileKind) -> Generator[Batch, None, None]:
    log, (required, optional) = log_settings(settings, kind), columns_read(settings, kind)
    wanted = WantedColumns.named(required, optional, log.aliases)
    scan, row_filter = partial(_scan, source, log, wanted), RowFilter(log, kind)
    parser = ColumnParser(settings, kind, lambda: (row_filter.split(cells)[0] for cells in scan()))
    filtered_parser = ColumnParser(settings, kind, scan)  # apart, so that such rows settle and warn of nothing
    schema, rejections = row_schema(settings, kind), RejectionCounter(settings, kind)
    accepted_columns, no_rejected = row_columns(settings, kind), rejected_columns(settings).to_frame()
    above_header = filtered = 0
    for all_cells in prefetch(scan()):
        above_header += all_cells.rows_above_header
        cells, excluded = row_filter.split(all_cells)
        rows, rejected = parser.parse(cells), no_rejected
        if (failures := first_failures(schema, rows)).height:
            failing = replace(cells, frame=cells.frame[failures["index"]])
            failed = pl.concat([rows[failures["index"]], failures], how="horizontal")
            rejected = _with_failing_cell(failed, failing, settings, kind)
            rejected = _cast_to(rejected.filter(~_repeats_header(failing, wanted)), no_rejected.schema)
            rows = rows.filter(pl.repeat(True, rows.height, eager=True).scatter(failures["index"], False))
        parser.observe_accepted(rows, cells)
        rejections.add(rows, rejected.filter(pl.col("row") > source.repeated_rows), cells)
        if excluded.frame.height:
            excluded = replace(excluded, frame=excluded.frame.filter(~_repeats_header(excluded, wanted)))
            filtered += int(excluded.weights.filter(excluded.frame["row"] > source.repeated_rows).sum())
            rejected = pl.concat([rejected, _filtered_rows(excluded, filtered_parser, settings)]).sort("row")
        yield Batch(_cast_to(rows, accepted_columns), _without_tax_codes(rejected, settings), cells.progress)
    rejections.enforce()
    source.met_ambiguous = parser.met_ambiguous or filtered_parser.met_ambiguous
    source.decimal_marks = f"{parser.decimal_marks} {filtered_parser.decimal_marks}"
    warnings = (*_header_warnings(above_header), *parser.warnings(), *row_filter.warnings(rejections.rows, filtered))
    if warnings:
        yield Batch(accepted_columns.to_frame(), no_rejected, 1, warnings)


def _scan(source: CellSource, log: Log, wanted: WantedColumns) -> Generator[RawBatch, None, None]:
    for cells in source.cells(log, wanted):
        yield from cells.in_batches()


def _header_warnings(rows: int) -> list[DataWarning]:
    message = (
        f"rows above the header that look like data, and are not read: {rows:,}. Move the header back to the top or, "
        "if they are no cases, remove them."
    )
    return [DataWarning(WarningKind.DATA_ABOVE_HEADER, message, rows)] if rows else []


def _filtered_rows(cells: RawBatch, parser: ColumnParser, settings: Settings) -> pl.DataFrame:
    """The rows as rejected ones, with only their id, person, date, count and groups, where those can be read."""
    rows = cells.frame.select("row").with_columns(reason=pl.lit(QuarantineReason.FILTERED.value))
    schema = rejected_columns(settings)
    for field in source_columns(settings, "decisions").keys() & schema.keys():
        with suppress(InputRefused):
            rows = rows.with_columns(parser.parse_field(field, cells)[0])
    return _cast_to(_without_out_of_range(rows), schema)


def _cast_to(rows: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    return rows.select(
        (pl.col(name) if name in rows else pl.lit(None)).cast(dtype).alias(name) for name, dtype in schema.items()
    )


def _with_failing_cell(rows: pl.DataFrame, cells: RawBatch, settings: Settings, kind: FileKind) -> pl.DataFrame:
    """Add the failing column and its cell. A malformed row keeps no cell, since any may be of another column."""
    columns, log = source_columns(settings, kind), settings.log
    spelled = {column_key(name): name for name in chain(*columns_read(settings, kind))}
    keys = {field: column_key(name) for field, name in columns.items()}
    key = pl.col("field").replace_strict(keys, default=pl.col("differs"), return_dtype=pl.String)
    if ids := id_columns(settings, kind):  # of an id's several columns, the first that is blank is at fault
        parts = {key: cleaned(cells.column(key).text, log.missing) for key in map(column_key, ids)}
        blank_part = pl.coalesce(pl.when(text.is_null()).then(pl.lit(part)) for part, text in parts.items())
        key = pl.when(pl.col("field") == "id").then(blank_part).otherwise(key)
    quoted = spelled.keys() - set(map(column_key, derived_from(settings)))
    cell = (pl.when(key == name).then(cells.column(name).text) for name in quoted)
    value = pl.coalesce(*cell, pl.lit(None, pl.String))
    is_well_formed = ~pl.col("malformed")
    described = rows.with_columns(
        column=key.replace_strict(spelled, default=None, return_dtype=pl.String),
        value=value.str.head(_VALUE_KEPT).replace("", None),
    ).with_columns(pl.when(is_well_formed).then(pl.exclude("row", "reason", "malformed")).name.keep())
    return _without_out_of_range(described)


def _without_tax_codes(rejected: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Blank each codice fiscale that shifted cells have put in another column, where the settings derive from one."""
    cells = pl.col("value", "^attribute_.*$")
    return (
        rejected.with_columns(pl.when(~cells.str.contains(TAX_CODE)).then(cells))
        if derived_from(settings)
        else rejected
    )


def _without_out_of_range(rows: pl.DataFrame) -> pl.DataFrame:
    """Blank the date and the count of rejected rows where they are impossible."""
    in_range = {"decided_on": pl.col("decided_on").is_between(FIRST_DAY, LAST_DAY), "n": is_count(pl.col("n"))}
    return rows.with_columns(pl.when(holds).then(field) for field, holds in in_range.items() if field in rows)


def _repeats_header(cells: RawBatch, wanted: WantedColumns) -> pl.Series:
    """Flag the rows that repeat the header. Refuse one in another order, since the next rows would be misread."""

    def keys(texts: pl.Series) -> pl.Series:
        return pl.Series(map(column_key, texts), dtype=pl.String)

    spellings = {name: list(cells.header_names[name]) for name in wanted.required if name in cells.header_names}
    if not spellings:
        return cells.frame["row"].is_null()
    found = {name: by_distinct(cells.column(name).text, keys).fill_null("") for name in spellings}
    names = list(cells.header - {""})
    is_header = pl.select(pl.all_horizontal(text.is_in(names) for text in found.values())).to_series()
    is_same = pl.select(pl.all_horizontal(text.is_in(spellings[name]) for name, text in found.items())).to_series()
    if (reordered := cells.frame["row"].filter(is_header & ~is_same)).len():
        raise InputRefused(f"row {reordered[0]} is another header, in another order. Save each table as its own file.")
    return is_header
