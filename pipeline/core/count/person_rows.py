"""Fetch the cases that name a person, in order of person and time, in batches that never part a person's cases."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import polars as pl

from equita.pipeline.core.count.aggregation import BAND
from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import FLAGS, CaseRelations, live_cells
from equita.pipeline.core.count.decision_parts import part_keys
from equita.pipeline.database import literal
from equita.schemas.spec import Spec, amount_column

_FETCH_ROWS = 100_000
# Packed into one number, since DuckDB sorts narrow rows much faster. `positive` alone can be NULL.
_BITS = {name: f"{name} IS TRUE" for name in FLAGS}
_BITS |= {"labelled": "positive IS NOT NULL", "scored": "scaled_score IS NOT NULL"}


def rows_by_person(
    relations: CaseRelations, spec: Spec, bands: Bands, spellings: Mapping[str, Sequence[str]]
) -> Iterator[pl.DataFrame]:
    """Each case's bucket, flags, n, scaled_score, band and decision parts, and a hash for its person.

    Each column of `spellings` comes as the position of its value there; a blank is "". A row with another value, which
    is under way in a group that has no case, is left out.
    """
    spelled = [
        f"enum_code(TRY_CAST(coalesce({column}, '') AS ENUM({', '.join(map(literal, own))}))) AS {column}"
        for column, own in spellings.items()
    ]
    flags = " + ".join(f"({condition})::USMALLINT * {1 << bit}" for bit, condition in enumerate(_BITS.values()))
    columns = ["hash(person) AS person", "bucket", *spelled, f"({flags})::USMALLINT AS flags"]
    columns += ["n"] if relations.weighted or relations.under_way else []
    columns += ["under_way::BIGINT AS under_way"] if relations.under_way else []
    columns += ["scaled_score"] if spec.score else []
    amounts = [f"{amount_column(position)}_total" for position in range(len(spec.amounts))]
    columns += [*part_keys(spec), *(f"{name}::DOUBLE AS {name}" for name in amounts)]
    cases = (
        live_cells(relations, spec, "person", *(column for column in spellings if column in relations.archived_levels))
        .filter("person IS NOT NULL")
        .project(", ".join(columns))
        .order(", ".join(["person", "bucket", *amounts]))  # a person's amounts are then added in one order
        .project(f"*, {bands.lower_edge_sql() if spec.score else '0'} AS {BAND}")
    )
    absent = {"n": pl.lit(1, pl.Int64), "under_way": pl.lit(0, pl.Int8), "scaled_score": pl.lit(None, pl.Int64)}
    absent = {name: value for name, value in absent.items() if name not in cases.columns}
    held: list[pl.DataFrame] = []  # the last person's cases, which the next batch may continue
    with cases.to_arrow_reader(_FETCH_ROWS) as reader:
        for batch in reader:
            rows = pl.concat(
                [*held, pl.DataFrame(batch).drop_nulls(list(spellings)).with_columns(**absent)], rechunk=True
            )
            last = rows["person"].search_sorted(rows["person"].tail(1), "left").sum()
            held = [rows.slice(int(last))]
            if last:
                yield rows.head(int(last))
    yield from (rows for rows in held if rows.height)


@cache
def unpacked_flags() -> pl.DataFrame:
    """Row i has the `FLAGS`, and `scored`, of a case whose `flags` are i."""
    packed = pl.int_range(1 << len(_BITS))
    bits = pl.select(((packed & (1 << bit)) > 0).alias(name) for bit, name in enumerate(_BITS))
    return bits.with_columns(pl.when("labelled").then("positive"))
