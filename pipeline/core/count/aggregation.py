"""Sum the cases for every split, in as few passes as memory allows: DuckDB groups the rows, and the rest rolls up."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from math import prod
from typing import NamedTuple

import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import (
    FLAGS,
    LEVEL_FLAGS,
    MAIN_PART,
    CaseRelations,
    attribute_columns,
    grouping_columns,
    live_cells,
)
from equita.pipeline.core.count.decision_parts import case_sums, part_keys
from equita.pipeline.core.count.limits import MAX_CELLS, MAX_WINDOWS
from equita.pipeline.core.count.metric_counts import metric_terms, summed_metrics
from equita.schemas.core_errors import too_many_cells, too_many_windows
from equita.schemas.periods import Grain
from equita.schemas.spec import MODEL_VERSION, SEGMENT, Spec

BAND = "band"  # the column with the lower edge of a case's score band
_CELLS_A_PASS = 300_000  # splits share a pass while it is expected to give no more
_ONE_IN = 20  # the rows from which that is foreseen
_FETCH_ROWS = 100_000


class Split(NamedTuple):
    """One way to divide the cases: by an attribute's groups and by a column. Either may be left out."""

    attribute: str | None
    column: str | None = None

    def columns(self, spec: Spec) -> tuple[str, ...]:
        own = grouping_columns(spec, self.attribute) if self.attribute else []
        return tuple(sorted({*own, *filter(None, [self.column])}))

    def terms(self, spec: Spec) -> dict[str, pl.Expr]:
        """What one cell adds to each of its sums."""
        if self.attribute is None:
            return rollup.terms(["n"]) | rollup.DAYS
        if self.column == BAND:
            return rollup.BAND_TERMS
        if self.column:
            return rollup.terms(rollup.CONFUSION) | metric_terms(spec.watched, spec)
        return rollup.terms(rollup.GROUP_SUMS) | metric_terms(summed_metrics(spec), spec) | rollup.DAYS


class Sums(NamedTuple):
    """A split's sums by time bucket and its columns, as the log spells them, and by `rollup.STATES`."""

    rows: pl.DataFrame
    grains: tuple[Grain, ...]  # those that the buckets can give


class _TooManyCells(Exception):
    pass


def aggregate(relations: CaseRelations, spec: Spec, bands: Bands, splits: Sequence[Split]) -> dict[Split, Sums]:
    """A split with too many cells is an error if a view needs it whole, and else gets coarser windows, or none."""
    sums: dict[Split, Sums] = {}
    for part, own in _by_part(splits, relations).items():
        cells = _cells(relations, spec, bands, part)
        for together in _passes(cells, spec, own):
            sums |= _summed(cells, spec, together)
    _check_windows(sums[splits[0]].rows, spec)
    return sums


def _by_part(splits: Sequence[Split], relations: CaseRelations) -> dict[str, list[Split]]:
    """The splits by the cells that can give them. Those that are archived or counted have one column of levels each."""
    parts = defaultdict(list)
    for split in splits:
        parts[split.column if split.column and split.column in relations.archived_levels else MAIN_PART].append(split)
    return parts


def _cells(relations: CaseRelations, spec: Spec, bands: Bands, part: str) -> DuckDBPyRelation:
    """The live and the archived cells together."""
    columns = ["bucket", *attribute_columns(spec), *part_keys(spec), "n", *case_sums(spec)]
    if part == MAIN_PART:
        live, archived = live_cells(relations, spec), relations.archived
        columns += [SEGMENT, MODEL_VERSION, *FLAGS, f"{bands.lower_edge_sql()} AS {BAND}"]
        columns += ["scaled_score IS NOT NULL AS scored", "score_sum", "score_squares", "first_day", "last_day"]
    else:
        live, archived = live_cells(relations, spec, part), relations.archived_levels[part]
        columns += [part, *LEVEL_FLAGS]
    cells = live.project(", ".join([*columns, "false AS archived"]))
    # Archived sums have 128 bits, and a union would widen every live one, so it waits for a store that has some.
    return cells.union(archived.project(", ".join([*columns, "true"]))) if len(archived.limit(1)) else cells


def _passes(cells: DuckDBPyRelation, spec: Spec, splits: Sequence[Split]) -> list[list[Split]]:
    """Put each split in the pass that it enlarges least, if that stays within `_CELLS_A_PASS`."""
    columns = sorted({column for split in splits for column in split.columns(spec)})
    # Within a bucket, since a model version or a branch lasts only some of them.
    counted = ", ".join(f"approx_count_distinct(hash({column}))" for column in columns)
    sample = cells.filter(f"random() < 1 / {_ONE_IN}").aggregate(f"count(*), {counted}", "bucket")
    buckets = [dict(zip(["n", *columns], row, strict=True)) for row in sample.fetchall()]
    flagged = (4 if spec.outcome else 2) * (1 + spec.has_recommendation) * (1 + len(spec.stages))

    def size(together: Sequence[Split]) -> int:
        used = {column for split in together for column in split.columns(spec)}
        return sum(min(_ONE_IN * own["n"], flagged * prod(own[column] for column in used)) for own in buckets)

    passes: list[list[Split]] = []
    for split in sorted(splits, key=lambda split: -size([split])):
        fitting = [own for own in passes if size([*own, split]) <= max(_CELLS_A_PASS, size(own))]
        if fitting:
            min(fitting, key=lambda own: size([*own, split]) / max(size(own), 1)).append(split)
        else:
            passes.append([split])
    return passes


def _summed(cells: DuckDBPyRelation, spec: Spec, splits: Sequence[Split]) -> dict[Split, Sums]:
    try:
        return {split: Sums(rows, spec.grains) for split, rows in _one_pass(cells, spec, splits).items()}
    except _TooManyCells:
        if len(splits) > 1:
            return {split: sums for each in splits for split, sums in _summed(cells, spec, [each]).items()}
    ((attribute, column),) = splits
    if not attribute or column in (None, SEGMENT, BAND):
        raise too_many_cells(attribute, MAX_CELLS)
    for finest in range(len(spec.grains) - 2, -1, -1):
        start = "NULL" if spec.grains[finest] == "all" else f"date_trunc('{spec.grains[finest]}', bucket)"
        with suppress(_TooManyCells):
            rows = _one_pass(cells.project(f"* REPLACE ({start}::DATE AS bucket)"), spec, splits)[splits[0]]
            return {splits[0]: Sums(rows, spec.grains[: finest + 1])}
    return {}


def _one_pass(cells: DuckDBPyRelation, spec: Spec, splits: Sequence[Split]) -> dict[Split, pl.DataFrame]:
    """Group the cells by all that the splits need, and roll each batch of the result up as it arrives."""
    terms = {split: split.terms(spec) for split in splits}
    read = {name for own in terms.values() for term in own.values() for name in term.meta.root_names()}
    sums = {name: f"sum({name})::DECIMAL(38)" for name in ("score_sum", "score_squares", *case_sums(spec))}
    sums |= {"n": "sum(n)::BIGINT", "first_day": "min(first_day)", "last_day": "max(last_day)"}
    keys = {"bucket", "archived", *LEVEL_FLAGS, *(column for split in splits for column in split.columns(spec))}
    selected = [*sorted(keys | read - sums.keys()), *(f"{sql} AS {name}" for name, sql in sums.items() if name in read)]
    found: dict[Split, list[pl.DataFrame]] = {split: [] for split in splits}
    with cells.aggregate(", ".join(selected), "ALL").to_arrow_reader(_FETCH_ROWS) as reader:
        for batch in chain([reader.schema.empty_table()], reader):  # so that there is a schema even with no row
            rows = rollup.with_states(pl.DataFrame(batch).with_columns(pl.col(pl.Decimal).cast(pl.Int128)))
            for split, parts in found.items():
                key = ["bucket", *split.columns(spec), *rollup.STATES]
                parts.append(rollup.added(rows.lazy().select(*key, **terms[split]), key))
                if sum(map(len, parts)) > MAX_CELLS:
                    parts[:] = [rollup.added(pl.concat(parts).lazy(), key)]
                    if len(parts[0]) > MAX_CELLS:
                        raise _TooManyCells
    return {split: pl.concat(parts) for split, parts in found.items()}


def _check_windows(rows: pl.DataFrame, spec: Spec) -> None:
    windows, first, last = rows.select(
        rollup.window_start(spec.every).n_unique(), pl.min("first_day"), pl.max("last_day")
    ).row(0)
    if windows > MAX_WINDOWS:
        raise too_many_windows(first, last, windows, spec.every, MAX_WINDOWS)
