"""Fetch what the checks of numbers and of late outcomes need of the rows, since the cells are too coarse for them."""

from collections.abc import Iterator
from datetime import date
from functools import partial

import polars as pl

from equita.pipeline.in_source.cells import ValidatedCells
from equita.pipeline.in_source.plan import CountPlan
from equita.pipeline.in_source.tables import SourceTable
from equita.pipeline.read.header import column_key
from equita.pipeline.read.late_outcomes import awaited_answer, late_outcome_warnings
from equita.pipeline.read.number_check import number_warnings
from equita.pipeline.read.number_columns import PROFILE, NumberColumn, number_columns, profile_sql
from equita.schemas.data_warnings import DataWarning
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings


def source_number_warnings(
    plan: CountPlan, table: SourceTable, cells: ValidatedCells, settings: Settings, as_of: date
) -> Iterator[DataWarning]:
    query, log = plan.query, settings.log
    cases = cells.accepted.drop_nulls("selected").filter(pl.col("decided_on") <= as_of if log.time else True)
    # A file's banded numbers are checked as it is read, and so with its bad rows too.
    read = pl.concat([cells.accepted, cells.rejected.remove(reason=QuarantineReason.FILTERED.value)], how="diagonal")

    def label(name: str | None) -> str:
        return table.columns[column_key(name)].trimmed if name else "CAST(NULL AS TEXT)"

    def profile(column: NumberColumn, key: str) -> pl.DataFrame:
        rows = (read if column.edges else cases).drop_nulls(column.field)
        number = plan.numbers.get(column.field) or table.columns[column_key(column.name)].number(".,")
        is_yes = query.has_signature(set(rows.filter("selected")["signature"]) if column.is_amount else ())
        numbers = f"""SELECT {key} AS period, CASE WHEN {is_yes} THEN 1 ELSE 0 END AS selected, {number} AS x
                      FROM ({query.rows_with(set(rows["signature"]))}) AS cases"""
        return query.fetch(profile_sql(numbers)).cast(PROFILE)

    period = label(log.model_version)
    if plan.decided:
        day = f"CAST({plan.decided.number} AS TEXT)"
        period = f"substr({day}, 1, 4) || '-' || substr({day}, 5, 2)"
    for column in number_columns(settings):
        by_segment = partial(profile, column, label(log.segment)) if log.segment and not column.edges else None
        yield from number_warnings(column, profile(column, label(None) if column.edges else period), by_segment)


def source_outcome_warnings(
    plan: CountPlan, cells: dict[FileKind, ValidatedCells], settings: Settings, as_of: date
) -> Iterator[DataWarning]:
    kind: FileKind = "outcomes" if "outcomes" in cells else "decisions"
    if not (plan.decided and (arrived := plan.days.get((kind, "outcome_on")))):
        return
    dated = cells[kind].accepted.filter(pl.col("outcome_on") <= as_of).drop_nulls("outcome")
    if (answer := awaited_answer(settings, dict(dated.group_by("outcome").agg(pl.sum("n_rows")).rows()))) is None:
        return
    signatures = set(dated.filter(outcome=answer)["signature"]) & set(cells["decisions"].accepted["signature"])
    days = (
        f"SELECT {arrived.since_epoch} - {plan.decided.since_epoch} AS days FROM ({plan.query.rows_with(signatures)})"
    )
    delays = plan.query.fetch(
        f'SELECT days, count(*) AS "rows" FROM ({days} AS cases) AS d WHERE days >= 0 GROUP BY days'
    )
    yield from late_outcome_warnings(delays.cast(pl.Int64), settings, as_of)
