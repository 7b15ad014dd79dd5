"""Gather the sums over pairs of one person's cases for every split, window and metric, in one pass over the rows."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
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
    moves,
    numbered,
    pair_columns,
    pair_figures,
    window_number,
)
from equita.pipeline.core.count.person_rows import rows_by_person
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import Metric

_THREADS = 2
_MAX_CODES, _MAX_WINDOWS = 2**14 + 1, 2**25  # of the groups or the levels of one split, and of `window_number`


def with_pair_sums(
    relations: CaseRelations,
    sums: SplitSums,
    windows: Mapping[Split, pl.DataFrame],
    metrics: Mapping[Split, Sequence[Metric]],
) -> dict[Split, pl.DataFrame]:
    """Add to each split's windows the columns of `pair_figures`, and `moved_cases`."""
    coder, spec = _Coder(sums, windows), sums.spec
    by_level = defaultdict[tuple[str, ...], dict[Split, pl.DataFrame]](dict)
    for split, rows in windows.items():  # a split by two attributes is served with the whole groups
        by_level[tuple(key for key in coder.keys(split) if key not in spec.groupings)][split] = rows
    summed = {level: max((metrics[split] for split in own), key=len) for level, own in by_level.items()}
    tables = {level: _Table(coder, own, pair_columns(summed[level])) for level, own in by_level.items()}
    moved = _Table(coder, {Split(name): windows[Split(name)] for name in spec.groupings}, 1)

    def sum_batch(rows: pl.DataFrame) -> None:
        codes = coder.codes(rows)
        # Most people stay in the same groups, so their sums are worked out once and serve every attribute.
        movers = {name: moves(rows, codes[name]) for name in spec.groupings}
        steady, moving = [name for name in movers if not movers[name].any()], np.any(list(movers.values()), 0)
        for among, shared in ((~moving, list(movers)), (moving, steady)):
            if not among.any():
                continue
            batch = PersonBatch(rows.filter(among), {key: code[among] for key, code in codes.items()}, spec)
            served = defaultdict(list)
            for level, split in ((level, split) for level, own in by_level.items() for split in own):
                served[(*shared, *sorted({*coder.keys(split)} - {*shared, *level})), level].append(split)
            for (keys, level), splits in served.items():
                tables[level].add(batch.pair_sums((*keys, *level), summed[level]), splits, batch.codes)
            for name in movers.keys() - shared:
                moved.add(batch.moved_cases(name), [Split(name)], batch.codes)

    running: deque[Future[None]] = deque()
    with ThreadPoolExecutor(_THREADS) as threads:
        for rows in rows_by_person(relations, spec, sums.bands, coder.spellings):
            running.append(threads.submit(sum_batch, rows))
            if len(running) > _THREADS:
                running.popleft().result()
        for future in running:
            future.result()
    result = {}
    for level, split in ((level, split) for level, own in by_level.items() for split in own):
        rows = windows[split].hstack(list(pair_figures(tables[level].of(split), summed[level], spec)))
        whole = Split(split.attribute)
        of_group = windows[whole].select(*GROUP_KEY, moved_cases=moved.of(whole)[:, 0])
        result[split] = rows.join(of_group, GROUP_KEY, "left", nulls_equal=True)
    return result


class _Coder:
    """Numbers the groups of each attribute and the levels of each column. A key is the name of either."""

    def __init__(self, sums: SplitSums, windows: Mapping[Split, pl.DataFrame]) -> None:
        self._attributes = dict(zip(attribute_columns(sums.spec), sums.spec.attributes, strict=True))
        named = {name: grouping.spellings.fill_null("").unique() for name, grouping in sums.groupings.items()}
        for column in sums.levels.keys() - self._attributes.keys():
            names = sums.levels[column]
            named[_of_column(column)] = pl.DataFrame({column: list(names), "group_name": list(names.values())})
        self.spellings = {
            rows.columns[0]: rows.to_series().to_list() for rows in named.values() if rows.width == 2
        }  # as `rows_by_person` takes them
        if bands := [rows["level"] for split, rows in windows.items() if split.column == BAND]:
            named[_of_column(BAND)] = pl.concat(bands).unique().to_frame(BAND).with_columns(group_name=BAND)
        positions = {column: pl.col(column).cast(pl.Enum(own)).to_physical() for column, own in self.spellings.items()}
        self._lookups = {
            key: rows.with_columns(
                *(positions[column] for column in rows.columns if column in positions),
                code=pl.col("group_name").rank("dense").cast(pl.Int64),
            )
            for key, rows in named.items()
        }

    def keys(self, split: Split) -> list[str]:
        level = split.column and (self._attributes.get(split.column) or _of_column(split.column))
        return [key for key in (split.attribute, level) if key]

    def codes(self, rows: pl.DataFrame) -> dict[str, Array]:
        """By key, those of a batch of `rows_by_person`. A value that is not known, such as no band, gets 0."""
        return {key: _looked_up(rows, lookup.drop("group_name")) for key, lookup in self._lookups.items()}

    def of_windows(self, split: Split, rows: pl.DataFrame) -> list[Array]:
        """The codes of each row of a split's windows."""
        return [
            _looked_up(rows.select(group_name=column), self._lookups[key].select("group_name", "code").unique())
            for key, column in zip(self.keys(split), ("group_name", "level"), strict=False)
        ]


class _Table:
    """The running sums of some splits' windows. What is added to any other cell goes to a spare last row."""

    def __init__(self, coder: _Coder, windows: Mapping[Split, pl.DataFrame], columns: int) -> None:
        self._coder, self._splits, self._lock = coder, list(windows), Lock()
        number = window_number(pl.col("window_start"), pl.col("grain"))
        self._cells = {
            split: self._numbers(split, rows.select(number).to_series().to_numpy(), coder.of_windows(split, rows))
            for split, rows in windows.items()
        }
        self._sorted = np.append(np.sort(np.concatenate(list(self._cells.values()))), np.iinfo(np.int64).max)
        self._sums = np.zeros((len(self._sorted), columns), np.int64)

    def add(self, found: CellSums, splits: Sequence[Split], codes: Mapping[str, Array]) -> None:
        own = ((split, [codes[key][found.example] for key in self._coder.keys(split)]) for split in splits)
        cells = np.stack([self._numbers(split, found.window, each) for split, each in own])
        rows = np.searchsorted(self._sorted, cells)
        rows = np.where(self._sorted[rows] == cells, rows, len(self._sorted) - 1).T.ravel()
        touched, examples = numbered(rows)
        sums = adding_into(touched.reshape(-1, len(splits)), len(examples)) @ found.sums
        with self._lock:
            self._sums[rows[examples]] += sums.astype(np.int64)

    def of(self, split: Split) -> Array:
        return self._sums[np.searchsorted(self._sorted, self._cells[split])]

    def _numbers(self, split: Split, window: Array, codes: Sequence[Array]) -> Array:
        group, level = codes if codes[1:] else (codes[0], 0)
        return np.asarray(
            ((self._splits.index(split) * _MAX_CODES + group) * _MAX_CODES + level) * _MAX_WINDOWS + window
        )


def _looked_up(rows: pl.DataFrame, lookup: pl.DataFrame) -> Array:
    """Each row's `code`, by the lookup's other columns."""
    keys = rows.select(lookup.drop("code").columns)
    found = keys.join(lookup.cast(keys.schema), keys.columns, "left", maintain_order="left")
    return found["code"].fill_null(0).to_numpy()


def _of_column(column: str) -> str:
    """A column's key, which no attribute's name can be."""
    return f"\0{column}"
