"""Gather the sums over pairs of one person's cases for every split, window and metric, in one pass over the rows.

A cell is known by the sum of the hashes of its window and of its value in each column.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Lock

import numpy as np
import polars as pl

from equita.pipeline.core.count.aggregation import BAND, Split
from equita.pipeline.core.count.cells import CaseRelations, attribute_columns, grouping_columns
from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.count.person_batch import (
    Array,
    CellSums,
    PersonBatch,
    added_into,
    moves,
    numbered,
    pair_columns,
    pair_figures,
    window_hash,
)
from equita.pipeline.core.count.person_rows import rows_by_person
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.spec import MODEL_VERSION
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import Metric

_THREADS = 2
_Columns = tuple[str, ...]


def with_pair_sums(
    relations: CaseRelations,
    sums: SplitSums,
    windows: Mapping[Split, pl.DataFrame],
    metrics: Mapping[Split, Sequence[Metric]],
) -> dict[Split, pl.DataFrame]:
    """Add to each split's windows the columns of `pair_figures`, and `moved_cases`."""
    spec, attributes = sums.spec, attribute_columns(sums.spec)
    cells = {split: _cells(split, rows, sums) for split, rows in windows.items()}
    by_level = defaultdict[str | None, list[Split]](list)
    for split in windows:  # a split by two attributes is served with the whole groups
        by_level[None if split.column in attributes else split.column].append(split)
    summed = {level: max((metrics[split] for split in own), key=len) for level, own in by_level.items()}
    tables = {
        level: _Table(map(cells.__getitem__, own), pair_columns(summed[level])) for level, own in by_level.items()
    }
    moved = _Table((cells[Split(name)] for name in spec.groupings), 1)
    names = {column: _hashes(column, pl.Series(own.values())) for column, own in sums.names.items()}

    def sum_batch(rows: pl.DataFrame) -> None:
        hashes = {column: own.gather(rows[column]).to_numpy() for column, own in names.items()}
        hashes[BAND] = _hashes(BAND, rows[BAND]).to_numpy()
        # Most people stay in the same groups, so their sums are worked out once and serve every attribute.
        movers = {column: moves(rows, hashes[column]) for column in attributes}
        steady, moving = [column for column in movers if not movers[column].any()], np.any(list(movers.values()), 0)
        for among, shared in ((~moving, attributes), (moving, steady)):
            if not among.any():
                continue
            batch = PersonBatch(rows.filter(among), {column: own[among] for column, own in hashes.items()}, spec)
            served = defaultdict[tuple[str | None, frozenset[str]], set[_Columns]](set)
            for level, columns in ((level, split.columns(spec)) for level, own in by_level.items() for split in own):
                served[level, frozenset((*shared, *columns))].add(columns)
            for (level, finest), coarser in served.items():
                tables[level].add(batch.pair_sums(finest, summed[level]), coarser, batch.hashes)
            for columns in {Split(name).columns(spec) for name in spec.groupings}:
                if not set(columns) <= set(shared):
                    moved.add(batch.moved_cases(columns), [columns], batch.hashes)

    running: deque[Future[None]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for rows in rows_by_person(relations, spec, sums.bands, sums.names):
            running.append(threads.submit(sum_batch, rows))
            if len(running) > _THREADS:
                running.popleft().result()
        for future in running:
            future.result()
    result = {}
    for level, split in ((level, split) for level, own in by_level.items() for split in own):
        rows = windows[split].hstack(list(pair_figures(tables[level].of(cells[split]), summed[level], spec)))
        whole = Split(split.attribute)
        of_group = windows[whole].select(*GROUP_KEY, moved_cases=moved.of(cells[whole])[:, 0])
        result[split] = rows.join(of_group, GROUP_KEY, "left", nulls_equal=True)
    return result


def _hashes(column: str, names: pl.Series) -> pl.Series:
    """One for each band, model version, or other name whatever its spelling."""
    if column not in (BAND, MODEL_VERSION):
        names = names.replace({name: group_key(name) for name in names.unique()})
    return names.cast(pl.Int64 if column == BAND else pl.String).hash(hash(column) % 2**32).reinterpret(signed=True)


def _cells(split: Split, rows: pl.DataFrame, sums: SplitSums) -> Array:
    """The cell of each row of a split's windows."""
    assert split.attribute
    names, columns = sums.groupings[split.attribute].names, grouping_columns(sums.spec, split.attribute)
    place = rows["group_name"].cast(pl.Enum(list(names.values()))).to_physical()
    hashes = [_hashes(column, pl.Series([key[at] for key in names])).gather(place) for at, column in enumerate(columns)]
    hashes += [_hashes(split.column, rows["level"])] if split.column else []
    return rows.select(window_hash(pl.col("window_start"), pl.col("grain")) + sum(hashes)).to_series().to_numpy()


class _Table:
    """The running sums of some cells. What is added to any other goes to a spare last row."""

    def __init__(self, cells: Iterable[Array], columns: int) -> None:
        self._cells, self._lock = np.unique(np.concatenate([*cells, [np.iinfo(np.int64).max]])), Lock()
        self._sums = np.zeros((len(self._cells), columns), np.int64)

    def add(self, found: CellSums, coarser: Iterable[_Columns], hashes: Mapping[str, Array]) -> None:
        cells = np.array([found.window + sum(hashes[column][found.example] for column in own) for own in coarser])
        cell, examples = numbered(cells.ravel())
        sums = added_into(cell, len(examples), np.tile(np.arange(len(found.sums)), len(cells)), found.sums)
        rows = np.searchsorted(self._cells, distinct := cells.ravel()[examples])
        with self._lock:
            self._sums[np.where(self._cells[rows] == distinct, rows, -1)] += sums.astype(np.int64)

    def of(self, cells: Array) -> Array:
        return self._sums[np.searchsorted(self._cells, cells)]
