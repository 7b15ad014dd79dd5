"""Fetch the cases that name a person, in order of person and time, in batches that never part a person's cases."""

from collections.abc import Collection, Iterator, Mapping

import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.aggregation import BAND
from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import FLAGS, CaseRelations, live_cells
from equita.pipeline.core.count.decision_parts import case_sums, part_keys
from equita.pipeline.core.count.metric_counts import amount_columns, case_terms, summed_metrics
from equita.pipeline.database import literal
from equita.schemas.spec import Spec

_FETCH_ROWS = 122_880  # a row group of DuckDB, which gives no longer batches
_MAY_BE_NULL = ("positive", "recommended")


def rows_by_person(
    relations: CaseRelations, spec: Spec, bands: Bands, spellings: Mapping[str, Collection[str]]
) -> Iterator[pl.DataFrame]:
    """Each row's bucket, `flags`, n, scaled_score, band and amounts, and a hash for its person.

    Each column of `spellings` comes as the position of its value there; a blank is "".
    """
    spelled = [
        f"enum_code(CAST(coalesce({column}, '') AS ENUM({', '.join(map(literal, own))}))) AS {column}"
        for column, own in spellings.items()
    ]
    bits = [*_bits(spec).values(), *["stages_passed"] * bool(spec.stages)]
    flags = " + ".join(f"({sql})::BIGINT * {1 << at}" for at, sql in enumerate(bits))
    amounts = [f"{column}_total" for column in amount_columns(spec).values()]
    columns = ["hash(person) AS person", "bucket", *spelled, f"{flags} AS flags", *["scaled_score"] * bool(spec.score)]
    columns += (f"{name}::DOUBLE AS {name}" for name in amounts)
    columns += [f"(n{' + under_way' * bool(spec.stages)})::BIGINT AS n"] * relations.weighted
    unsorted = [
        f"{bands.lower_edge_sql() if spec.score else 0} AS {BAND}",
        *["1::BIGINT AS n"] * (not relations.weighted),
    ]
    cases = (
        live_cells(relations, spec, "person", *(column for column in spellings if column in relations.archived_levels))
        .filter("person IS NOT NULL")
        .project(", ".join(columns))
        .order(", ".join(["person", "bucket", *amounts]))  # a person's amounts are then added in one order
        .project(", ".join(["*", *unsorted]))
    )
    held: list[pl.DataFrame] = []  # the last person's cases, which the next batch may continue
    with cases.to_arrow_reader(_FETCH_ROWS) as reader:
        for batch in reader:
            rows = pl.concat([*held, pl.DataFrame(batch)], rechunk=True)
            last = rows["person"].search_sorted(rows["person"].tail(1), "left").sum()
            held = [rows.slice(int(last))]
            if last:
                yield rows.head(int(last))
    yield from (rows for rows in held if rows.height)


def counts_of_flags(flags: pl.Series, spec: Spec) -> pl.DataFrame:
    """What one case with these flags adds to each column that counts cases."""
    bits = _bits(spec)
    cells = pl.DataFrame(((flags & (1 << at)) > 0).alias(name) for at, name in enumerate(bits)).with_columns(
        *(pl.when(f"{name} known").then(name) for name in _MAY_BE_NULL if name in bits),
        pl.col(_counts(spec)).cast(pl.Int64),
        stages_passed=flags // (1 << len(bits)),
    )
    amounts = {f"{name}.cases": f"{column}_cases" for name, column in amount_columns(spec).items()}
    return cells.select(**rollup.terms(rollup.COUNTS), **case_terms(summed_metrics(spec), spec), **amounts).fill_null(0)


def _bits(spec: Spec) -> dict[str, str]:
    """A row's flags. They are packed into one number, since DuckDB sorts narrow rows much faster."""
    flags = [*FLAGS, *(name for name in part_keys(spec) if name != "stages_passed")]
    return {
        **{name: f"{name} IS TRUE" for name in flags},
        **{f"{name} known": f"{name} IS NOT NULL" for name in _MAY_BE_NULL if name in flags},
        **{name: f"({name} > 0) IS TRUE" for name in _counts(spec)},
        "scored": "scaled_score IS NOT NULL",
    }


def _counts(spec: Spec) -> list[str]:
    return ["n", *(name for name in case_sums(spec) if name == "under_way" or name.endswith("_cases"))]
