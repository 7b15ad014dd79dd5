"""Give the source's rows the day of a column of dates. Dates written as text are parsed by equita's own reader."""

from dataclasses import dataclass
from datetime import date

import polars as pl

from equita.pipeline.in_source.engine import DATE_TYPES, text_sql, translate
from equita.pipeline.in_source.query import CellQuery
from equita.pipeline.in_source.tables import SourceTable
from equita.pipeline.in_source.values import SourceColumn
from equita.pipeline.read.ages import day_number_sql, day_numbers
from equita.pipeline.read.cells import RawColumn
from equita.pipeline.read.dates import DateParser
from equita.pipeline.read.text_values import cleaned
from equita.schemas.errors import InputRefused
from equita.schemas.row_checks import FIRST_DAY, LAST_DAY
from equita.schemas.settings import Settings

_MAX_SPELLINGS = 200_000
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Days:
    """SQL for a row's day. All but `spelling` are NULL unless it is one that a decision can have."""

    since_epoch: str
    month: str  # any value that tells months apart
    number: str  # as in 20250403
    spelling: str  # for the reader to judge, where there is no such day
    order_warning: str | None = None


def since_epoch(day: date) -> int:
    return (day - _EPOCH).days


def date_sql(query: CellQuery, column: SourceColumn, zone: str) -> str:
    moment = query.engine.local_time_sql(column.sql, zone) if column.type == "instant" else column.sql
    return f"CAST({moment} AS DATE)"


def define_days(query: CellQuery, table: SourceTable, column: SourceColumn, name: str, settings: Settings) -> Days:
    if column.type not in DATE_TYPES:
        return _looked_up(query, table, column, name, settings)
    written = query.define(f"{column.sql}_date", date_sql(query, column, settings.system.timezone))
    in_range = f"{written} BETWEEN DATE '{FIRST_DAY}' AND DATE '{LAST_DAY}'"
    day = query.define(f"{column.sql}_valid", f"CASE WHEN {in_range} THEN {written} END")
    number = query.define(f"{column.sql}_day", f"unix_date({day})")
    return Days(number, f"date_trunc('month', CAST({day} AS DATE))", day_number_sql(day), f"CAST({written} AS TEXT)")


def _looked_up(query: CellQuery, table: SourceTable, column: SourceColumn, name: str, settings: Settings) -> Days:
    """Fetch the column's distinct days as they are spelled, parse them, and join the rows to what they mean."""
    zone, lookup = settings.system.timezone, f"equita_{column.sql}_days"
    spelled = column.day_spelling(zone)
    text = query.fetch(f"SELECT DISTINCT {spelled} AS spelling FROM ({table.rows}) AS named LIMIT {_MAX_SPELLINGS + 1}")
    if text.height > _MAX_SPELLINGS:
        raise InputRefused(f"column {name!r} spells its days in over {_MAX_SPELLINGS:,} ways. Cast it to DATE.")
    spellings, parser = text["spelling"].cast(pl.String).sort(), DateParser(name, zone, settings.log.time_format)
    rows = pl.int_range(len(spellings), eager=True)
    days = parser.parse(RawColumn(cleaned(spellings, settings.log.missing), rows.is_null(), rows))
    known = pl.DataFrame({"spelling": spellings, "day": days.cast(pl.Int32), "number": day_numbers(days)})
    values = [
        f"({text_sql(spelling)}, {day}, {number})"
        for spelling, day, number in known.filter(days.is_between(FIRST_DAY, LAST_DAY)).iter_rows()
    ]
    key, day, number = (f"{column.sql}_{part}" for part in ("known", "day", "number"))
    listed = ", ".join(values) or "(CAST(NULL AS TEXT), 0, 0)"
    table_sql = f"WITH days({key}, {day}, {number}) AS (VALUES {listed}) SELECT * FROM days"
    query.queries[lookup] = translate(table_sql, query.engine.dialect, {})
    spelling = query.define(f"{column.sql}_spelling", spelled)
    query.join(lookup, f"{spelling} = {key}")
    return Days(day, f"{number} - {number} % 100", number, spelling, parser.order_warning)
