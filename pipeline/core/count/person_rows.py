"""Fetch the cases that name a person, in order of person and time, in batches that never part a person's cases."""

from collections.abc import Iterator, Mapping

import polars as pl

from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import FLAGS, CaseRelations, live_cells
from equita.pipeline.core.count.further_cells import further_keys
from equita.pipeline.database import literal
from equita.schemas.spec import Spec, amount_column

Codes = Mapping[str, Mapping[str, int]]  # by column, a number for each spelling; a blank is ""

_FETCH_ROWS = 250_000
# Packed into one number, since DuckDB sorts narrow rows much faster. `positive` alone can be NULL.
_BITS = {name: f"{name} IS TRUE" for name in FLAGS}
_BITS |= {"labelled": "positive IS NOT NULL", "scored": "scaled_score IS NOT NULL"}


def rows_by_person(relations: CaseRelations, spec: Spec, bands: Bands, codes: Codes) -> Iterator[pl.DataFrame]:
    """Each case's bucket, flags, n, scaled_score and band, a hash for its person, `codes` and further columns."""
    spelled = [
        f"enum_code(coalesce({column}, '')::ENUM({', '.join(map(literal, spellings))})) AS {column}"
        for column, spellings in codes.items()
    ]
    flags = " + ".join(f"({condition})::USMALLINT * {1 << bit}" for bit, condition in enumerate(_BITS.values()))
    columns = ["person", "bucket", *spelled, f"({flags})::USMALLINT AS flags"]
    columns += ["n"] if relations.weighted else []
    columns += ["scaled_score"] if spec.score else []
    amounts = [f"{amount_column(i)}_{name}" for i in range(len(spec.amounts)) for name in ("cases", "total")]
    columns += [*further_keys(spec), *(f"{name}::DOUBLE AS {name}" for name in amounts)]
    cells = live_cells(relations, spec, "person").filter("person IS NOT NULL")
    if relations.under_way is not None:  # such a row may be of a group that has no case, and so no code
        columns += ["under_way::BIGINT AS under_way", *([] if relations.weighted else ["n"])]
        known = (f"coalesce({column}, '') IN ({', '.join(map(literal, own))})" for column, own in codes.items())
        cells = cells.filter(" AND ".join(known))
    cases = (
        cells.project("* REPLACE (hash(person) AS person)")
        .project(", ".join(columns))
        .order(", ".join(["person", "bucket", *amounts]))  # a person's amounts are then added in one order
        .project(f"*, {bands.lower_edge_sql() if spec.score else 'NULL::BIGINT'} AS band")
    )
    held: list[pl.DataFrame] = []  # the last person's cases, which the next batch may continue
    with cases.to_arrow_reader(_FETCH_ROWS) as reader:
        for batch in reader:
            rows = pl.concat([*held, pl.DataFrame(batch)], rechunk=True)
            last = rows["person"].search_sorted(rows["person"].tail(1), "left").item()
            held = [rows.slice(last)]
            if last:
                yield _coded(rows.head(last), codes)
    yield from (_coded(rows, codes) for rows in held)


def _coded(rows: pl.DataFrame, codes: Codes) -> pl.DataFrame:
    numbers = {column: pl.Series(list(spelled.values()), dtype=pl.UInt16) for column, spelled in codes.items()}
    absent = {"n": pl.lit(1, pl.Int64), "under_way": pl.lit(0, pl.Int8), "scaled_score": pl.lit(None, pl.Int64)}
    return rows.with_columns(
        **{column: numbers[column].gather(rows[column]) for column in codes},
        **{name: value for name, value in absent.items() if name not in rows.columns},
    )


def unpacked_flags() -> pl.DataFrame:
    """Row i has the `FLAGS`, and `scored`, of a case whose `flags` are i."""
    packed = pl.int_range(1 << len(_BITS))
    bits = pl.select(((packed & (1 << bit)) > 0).alias(name) for bit, name in enumerate(_BITS))
    return bits.with_columns(pl.when("labelled").then("positive"))
