"""Aggregate the cases inside DuckDB, which can spill to disk, and fetch the small results as polars frames."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import FLAGS, SUMS, CaseRelations, cell_columns, grouping_columns, live_cells
from equita.pipeline.core.count.further_cells import case_sums, further_keys
from equita.pipeline.core.count.limits import MAX_CELLS, MAX_WINDOWS
from equita.pipeline.core.count.rollup import window_start
from equita.schemas.errors import UsageError
from equita.schemas.spec import Spec

_FETCH_ROWS = 250_000
_BAND_SUMS = """sum(n * selected::INT)::BIGINT AS selected_cases,
                sum(n * (positive IS NOT NULL)::INT)::BIGINT AS labelled,
                coalesce(sum(n) FILTER (positive), 0)::BIGINT AS positives,
                coalesce(sum(score_sum) FILTER (positive IS NOT NULL), 0)::DECIMAL(38) AS labelled_score_sum"""


@dataclass(frozen=True)
class Aggregates:
    """Sums of the cases by time bucket and by some attributes, as the log spells them."""

    cells: pl.DataFrame  # also by segment, `FLAGS` and whether they have a score; n is 0 for cases under way
    bands: pl.DataFrame  # also by score band and `late`


def aggregate(relations: CaseRelations, spec: Spec, bands: Bands, attribute: str) -> Aggregates:
    """Sum the cases by the columns of `attribute`, in one pass over the rows."""
    group = ["bucket", *grouping_columns(spec, attribute)]
    keys = ", ".join([*group, "segment", *FLAGS, *further_keys(spec)])
    totals = ", ".join([SUMS, *(f"sum({name}) AS {name}" for name in case_sums(spec))])
    exact = (f"{name}::DECIMAL(38) AS {name}" for name in ("score_sum", "score_squares", *case_sums(spec)))
    live, archived = (
        cells.aggregate(f"{keys}, {bands.lower_edge_sql()} AS band, {totals}", "ALL")
        for cells in (live_cells(relations, spec), relations.archived)
    )
    # Segments and bands are summed apart: together they would multiply the rows to fetch.
    sums = (
        live.union(archived)
        .project("*, band IS NOT NULL AS scored")
        .aggregate(
            f"{keys}, scored, band, grouping(scored) = 1 AS by_band, {totals}, {_BAND_SUMS}",
            f"GROUPING SETS (({keys}, scored), ({', '.join(group)}, band, late))",
        )
        .project(f"* REPLACE ({', '.join(exact)})")
    )
    cell_names = [*group, "segment", *FLAGS, "scored", "n", "score_sum", "score_squares", "first_day", "last_day"]
    cell_names += [*further_keys(spec), *case_sums(spec)]
    band_names = [*group, "band", "late", "n", "labelled", "positives"]
    cells, by_band = [], []
    for batch in _batches(sums):
        cells.append(batch.filter(~pl.col("by_band")).select(cell_names))
        scored = batch.filter(pl.col("band").is_not_null())
        by_band.append(scored.select(*band_names, selected="selected_cases", score_sum="labelled_score_sum"))
        _check_size(max(sum(map(len, cells)), sum(map(len, by_band))), attribute)
    aggregates = Aggregates(pl.concat(cells), pl.concat(by_band))
    _check_windows(aggregates.cells, spec)
    return aggregates


def aggregate_model_versions(relations: CaseRelations, spec: Spec) -> pl.DataFrame:
    sums = "sum(n)::BIGINT AS n, min(first_day) AS first_day, max(last_day) AS last_day"
    named = "model_version IS NOT NULL" if spec.versioned else "false"
    live, archived = (
        cells.filter(named).aggregate(f"bucket, model_version, {sums}", "ALL")
        for cells in (relations.decisions.project(cell_columns(spec, relations.weighted)), relations.archived)
    )
    versions: pl.DataFrame = live.union(archived).limit(MAX_CELLS + 1).pl()
    _check_size(versions.height, "log.model_version")
    return versions


def _batches(sums: DuckDBPyRelation) -> Iterator[pl.DataFrame]:
    """The result in parts, starting with an empty one, so that there is a schema even with no row."""
    with sums.to_arrow_reader(_FETCH_ROWS) as reader:
        for batch in chain([reader.schema.empty_table()], reader):
            yield pl.DataFrame(batch).with_columns(pl.col(pl.Decimal).cast(pl.Int128))


def _check_size(cells: int, attribute: str) -> None:
    if cells > MAX_CELLS:
        raise UsageError(
            f"{attribute} splits the log into more than {MAX_CELLS:,} cells, which is the limit. "
            "Choose a longer windows.every, or fewer groups, segments or policy.intersections."
        )


def _check_windows(cells: pl.DataFrame, spec: Spec) -> None:
    windows, first, last = cells.select(
        window_start(spec.every).n_unique(), pl.min("first_day"), pl.max("last_day")
    ).row(0)
    if windows > MAX_WINDOWS:
        raise UsageError(
            f"The decisions from {first} to {last} fill {windows:,} windows of a {spec.every}, and the limit is "
            f"{MAX_WINDOWS:,}. Choose a longer windows.every, or check that log.time is the date of the decision."
        )
