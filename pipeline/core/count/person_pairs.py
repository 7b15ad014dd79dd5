"""Gather the sums over pairs of one person's cases for every split, window and metric, in one pass over the rows."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from threading import Lock

import numpy as np
import polars as pl

from equita.pipeline.core.count.aggregation import BAND, Split
from equita.pipeline.core.count.cells import CaseRelations, attribute_columns
from equita.pipeline.core.count.person_batch import (
    Array,
    CellSums,
    PersonBatch,
    adding_into,
    pair_columns,
    pair_figures,
    window_number,
)
from equita.pipeline.core.count.person_rows import rows_by_person
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import Metric

_THREADS = 2
_MAX_CODES = 2**14 + 1  # of the groups or the levels of one split


def with_pair_sums(
    relations: CaseRelations,
    sums: SplitSums,
    windows: Mapping[Split, pl.DataFrame],
    metrics: Mapping[Split, Sequence[Metric]],
) -> dict[Split, pl.DataFrame]:
    """Add to each split's windows the columns of `pair_figures`, and `moved_cases`."""
    coder, spec = _Coder(sums, windows), sums.spec
    tables = {split: _Table(coder.cells(split, rows), pair_columns(metrics[split])) for split, rows in windows.items()}
    moved = {split: _Table(tables[split].cells, 1) for split in windows if split.column is None}
    grains = {split: [grain for grain in spec.grains if grain in rows["grain"]] for split, rows in windows.items()}

    def sum_batch(rows: pl.DataFrame) -> None:
        batch = PersonBatch(*coder.coded(rows), spec)
        # Most people stay in the same groups, so their sums are worked out once and serve every attribute.
        moves = {name: batch.moves(name) for name in spec.groupings}
        steady = [name for name, flags in moves.items() if not flags.any()]
        moving = np.logical_or.reduce(list(moves.values()))
        for among, shared in ((np.flatnonzero(~moving), list(moves)), (np.flatnonzero(moving), steady)):
            work = defaultdict(list)
            for split in windows if len(among) else ():
                keys = tuple(dict.fromkeys([*shared, *sorted(coder.keys(split))]))
                work[keys, tuple(grains[split]), tuple(metrics[split])].append(split)
            for (keys, own_grains, own_metrics), served in work.items():
                found = batch.pair_sums(among, keys, own_grains, own_metrics) if own_grains else None
                for split in served if found else ():
                    tables[split].add(found, [batch.codes[key] for key in coder.keys(split)])
        for split, table in moved.items():
            (key,) = coder.keys(split)
            table.add(batch.moved_cases(np.flatnonzero(moves[key]), key), [batch.codes[key]])

    running: deque[Future[None]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for rows in rows_by_person(relations, spec, sums.bands, coder.spellings):
            running.append(threads.submit(sum_batch, rows))
            if len(running) > _THREADS:
                running.popleft().result()
        for future in running:
            future.result()
    result = {}
    for split, rows in windows.items():
        of_group = windows[Split(split.attribute)].select(
            *GROUP_KEY, moved_cases=moved[Split(split.attribute)].sums[:, 0]
        )
        rows = rows.with_columns(pair_figures(tables[split].sums, metrics[split], spec))
        result[split] = rows.join(of_group, GROUP_KEY, "left", nulls_equal=True)
    return result


class _Table:
    """The running sums of some cells. What is added to any other cell is dropped."""

    def __init__(self, cells: Array, columns: int) -> None:
        self.cells, self.sums = cells, np.zeros((len(cells), columns), np.int64)
        self._order, self._lock = np.argsort(cells), Lock()

    def add(self, found: CellSums | None, codes: Sequence[Array]) -> None:
        if found is None or not len(self.cells):
            return
        cells, cell = np.unique(
            _cell_numbers(found.window, [code[found.example] for code in codes]), return_inverse=True
        )
        sums = (adding_into(cell, len(cells)) @ found.sums).astype(np.int64)
        rows = self._order[np.searchsorted(self.cells, cells, sorter=self._order).clip(max=len(self.cells) - 1)]
        wanted = self.cells[rows] == cells
        with self._lock:
            self.sums[rows[wanted]] += sums[wanted]


def _cell_numbers(window: Array, codes: Sequence[Array]) -> Array:
    for code in codes:
        window = window * _MAX_CODES + code
    return window


class _Coder:
    """Numbers the groups of each attribute and the levels of each column. A key is the name of either."""

    def __init__(self, sums: SplitSums, windows: Mapping[Split, pl.DataFrame]) -> None:
        self._spec, self._groupings = sums.spec, sums.groupings
        self._attributes = dict(zip(attribute_columns(sums.spec), sums.spec.attributes, strict=True))
        self._levels = {column: names for column, names in sums.levels.items() if column not in self._attributes}
        bands = (rows["level"] for split, rows in windows.items() if split.column == BAND)
        self._bands = pl.concat([pl.Series("level", [], pl.Int64), *bands]).unique().sort().to_numpy()
        self._names = {name: list(grouping.names.values()) for name, grouping in sums.groupings.items()}
        self._names |= {_of_column(column): sorted(set(names.values())) for column, names in self._levels.items()}
        self.spellings = {column: list(names) for column, names in self._levels.items()}
        for column, name in self._attributes.items():
            self.spellings[column] = sums.groupings[name].spellings[column].fill_null("").unique().to_list()

    def keys(self, split: Split) -> list[str]:
        level = split.column and (self._attributes.get(split.column) or _of_column(split.column))
        return [key for key in (split.attribute, level) if key]

    def cells(self, split: Split, rows: pl.DataFrame) -> Array:
        """The number of each row of a split's windows."""
        window = rows.select(window_number(pl.col("window_start"), pl.col("grain"))).to_series().to_numpy()
        named = zip(self.keys(split), ("group_name", "level"), strict=False)
        return _cell_numbers(window, [self._code(key, rows[column]) for key, column in named])

    def coded(self, rows: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, Array]]:
        """A batch of `rows_by_person`, and its codes by key."""
        codes = {_of_column(BAND): self._code(_of_column(BAND), rows[BAND])}
        for key, (columns, known, numbers) in self._lookups.items():
            spelled = _cell_numbers(np.zeros(len(rows), np.int64), [rows[column].to_numpy() for column in columns])
            at = np.searchsorted(known, spelled).clip(max=len(known) - 1) if columns[1:] else spelled
            codes[key] = np.where(known[at] == spelled, numbers[at], len(self._names[key]))
        return rows, codes

    @cached_property
    def _lookups(self) -> dict[str, tuple[list[str], Array, Array]]:
        """By key: its columns, the combinations of their spellings' positions in rising order, and the code of each."""
        spelled = {name: grouping.spellings.fill_null("").unique() for name, grouping in self._groupings.items()}
        for column, names in self._levels.items():
            spelled[_of_column(column)] = pl.DataFrame({column: list(names), "group_name": list(names.values())})
        lookups = {}
        for key, rows in spelled.items():
            columns = rows.drop("group_name").columns
            positions = [
                rows[column].cast(pl.Enum(self.spellings[column])).to_physical().to_numpy() for column in columns
            ]
            known = _cell_numbers(np.zeros(len(rows), np.int64), positions)
            order = np.argsort(known)
            lookups[key] = columns, known[order], self._code(key, rows["group_name"])[order]
        return lookups

    def _code(self, key: str, values: pl.Series) -> Array:
        """A value that is not known, such as no band, gets the number after the last."""
        if key == _of_column(BAND):
            return np.where(values.is_null(), len(self._bands), np.searchsorted(self._bands, values.fill_null(0)))
        names = self._names[key]
        return values.cast(pl.Enum(names), strict=False).to_physical().cast(pl.Int64).fill_null(len(names)).to_numpy()


def _of_column(column: str) -> str:
    """A column's key, which no attribute's name can be."""
    return f"\0{column}"
