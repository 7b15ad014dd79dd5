"""`count_in_source`: run the queries that count a log where it is, and return its validated cells."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from equita.pipeline.core.count.bands import Bands, fixed_bands
from equita.pipeline.core.count.cells import MAIN_PART, Scale
from equita.pipeline.core.count.score_bins import histograms
from equita.pipeline.in_source import points
from equita.pipeline.in_source.cells import ValidatedCells, validate, without_row_numbers
from equita.pipeline.in_source.checks import source_number_warnings, source_outcome_warnings
from equita.pipeline.in_source.database import open_database
from equita.pipeline.in_source.engine import Engine
from equita.pipeline.in_source.figures import add_amount_sums, add_score_sums, define_scores
from equita.pipeline.in_source.plan import CountPlan
from equita.pipeline.in_source.query import CellQuery
from equita.pipeline.in_source.spark import open_spark
from equita.pipeline.in_source.tables import SourceTable, describe, joined_sql, query_name
from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.errors import InputRefused
from equita.schemas.rows import FileKind
from equita.schemas.settings import Settings


@dataclass(frozen=True)
class SourceCounts:
    cells: dict[FileKind, ValidatedCells]  # of the main part. The accepted decisions have their sums too
    other_parts: dict[FileKind, pl.DataFrame]  # only their accepted cells
    bands: Bands
    scales: dict[str, Scale]
    sha256: str
    arrived: int  # cells
    single: int  # those of them that stand for one row


def count_in_source(settings: Settings, as_of: date) -> SourceCounts:
    """Raises `InputRefused` if the source fails, is empty or has too many bad rows."""
    try:
        with (open_spark if settings.spark else open_database)(settings) as engine:
            return _count(engine, settings, as_of)
    except InputRefused as refusal:
        raise InputRefused(without_row_numbers(str(refusal))) from None


def _count(engine: Engine, settings: Settings, as_of: date) -> SourceCounts:
    stated: dict[FileKind, str | None] = {"decisions": settings.log.query}
    stated["outcomes"] = settings.outcome.query if settings.outcome else None
    tables = [describe(engine, settings, kind, query) for kind, query in stated.items() if query]
    log, *outcomes = tables
    rows = joined_sql(log, outcomes[0], engine.dialect) if outcomes else log.rows
    query = CellQuery(engine, {query_name(kind): query for kind, query in stated.items() if query}, rows)
    for table in outcomes:
        _check_outcomes(query, table, settings)
    plan = CountPlan(query, tables, settings, as_of)
    bands, scales = _plan_scores(plan, settings, as_of)
    add_amount_sums(plan, settings.spec)
    cells = _fetch(plan, plan.parts)
    main, others = cells.filter(part=MAIN_PART), cells.filter(pl.col("part") != MAIN_PART)
    by_kind = {table.kind: _validate(main, plan, settings, table.kind) for table in tables}
    other_parts = {kind: _validate(others, plan, settings, kind).accepted for kind in by_kind}
    decisions = by_kind["decisions"]
    if decisions.accepted.is_empty() and decisions.rejected.is_empty():
        raise InputRefused("it gives no row. Check the query, and that the table has been filled.")
    decisions.warnings.extend(_repeated_ids(plan, log, decisions, settings))
    decisions.warnings.extend(source_number_warnings(plan, log, decisions, settings, as_of))
    decisions.warnings.extend(source_outcome_warnings(plan, by_kind, settings, as_of))
    for (kind, _), days in plan.days.items():
        if days.order_warning:
            by_kind[kind].warnings.append(
                DataWarning(WarningKind.DAY_ORDER, days.order_warning, None, "log.time_format")
            )
    single = cells.filter(n_rows=1).height
    return SourceCounts(by_kind, other_parts, bands, scales, _sha256(cells), cells.height, single)


def _fetch(plan: CountPlan, parts: list[str]) -> pl.DataFrame:
    cells = plan.query.fetch_cells(parts).with_columns(row=pl.int_range(pl.len()) + 1)
    for name, is_unreadable in plan.unreadable_births.items():
        if cells.select(is_unreadable.any()).item():
            raise InputRefused(
                f"column {name!r} has dates of birth that are no DATE and not written as 1980-04-03, or codici "
                "fiscali, and the source cannot work out their ages. Convert it to a DATE in the query."
            )
    return cells


def _validate(cells: pl.DataFrame, plan: CountPlan, settings: Settings, kind: FileKind) -> ValidatedCells:
    validated = validate(cells, plan, settings, kind)
    if kind != "decisions":
        return validated
    sums = cells.select("row", **plan.sums)
    return replace(validated, accepted=validated.accepted.drop(plan.sums, strict=False).join(sums, "row").sort("row"))


def _plan_scores(plan: CountPlan, settings: Settings, as_of: date) -> tuple[Bands, dict[str, Scale]]:
    """Add the scores to the plan, and return their bands and scales. Those of points take more queries."""
    spec, scales = settings.spec, dict[str, Scale]()
    if not spec.score:
        return Bands(), scales
    define_scores(plan, spec)
    if (bands := fixed_bands(spec)) is None:
        rows = _validate(_fetch(plan, ["validity"]), plan, settings, "decisions").accepted.drop_nulls("selected")
        rows = rows.filter(pl.col("decided_on") <= as_of) if spec.dated else rows
        rows = rows.filter(pl.col("n") > 0) if settings.log.count else rows

        def cases_with(column: str) -> str:
            return plan.query.rows_with(set(rows.drop_nulls(column)["signature"]))

        bands = points.bands_of(plan, cases_with("score"))
        for column in sorted({histogram.column for histogram in histograms(spec)}):
            if scale := points.first_scale(plan, cases_with(column), column):
                scales[column] = scale
    add_score_sums(plan, spec, bands, scales)
    return bands, scales


def _check_outcomes(query: CellQuery, outcomes: SourceTable, settings: Settings) -> None:
    counts = f"SELECT count(*) AS n, {outcomes.surplus_sql} AS surplus FROM ({outcomes.rows}) AS named"
    rows, surplus = query.fetch(counts).row(0)
    if not rows:
        raise InputRefused("outcome.query gives no row. Check it or, until there are outcomes, remove [outcome].")
    if surplus:
        raise InputRefused(
            f"{surplus:,} rows of outcome.query repeat the {settings.log.id_name} of another, so their decisions would "
            "count twice. Select one outcome for each: the latest or, if a yes on any day counts, the first yes."
        )


def _repeated_ids(
    plan: CountPlan, log: SourceTable, cells: ValidatedCells, settings: Settings
) -> Iterator[DataWarning]:
    """Warn of good rows that share an id, or refuse them past log.max_rejected. A full load would resolve them."""
    if not log.ids:
        return
    good = plan.query.rows_with(set(cells.accepted["signature"])) if cells.rejected.height else log.rows
    surplus = plan.query.fetch(f"SELECT {log.surplus_sql} AS surplus FROM ({good}) AS good").item()
    message = (
        f"{surplus:,} rows repeat the {settings.log.id_name} of another, and counted in the source all of them count. "
        "Select each decision once, with DISTINCT or its latest version, or remove log.id if they are other decisions."
    )
    if surplus > settings.log.max_rejected * int(cells.accepted["n_rows"].sum()):
        raise InputRefused(message)
    if surplus:
        yield DataWarning(WarningKind.REPEATED_ROWS, message, surplus, "log.query")


def _sha256(cells: pl.DataFrame) -> str:
    digest = hashlib.sha256()
    for part in cells.iter_slices():
        digest.update(part.write_csv().encode())
    return digest.hexdigest()
