"""Sum one batch of cases over the pairs of cases that are of one person, in NumPy.

A person with one case in a window is in no pair, and costs next to nothing. Sums are of whole numbers, so that they
do not depend on the order of the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.person_rows import unpacked_flags
from equita.schemas.periods import Grain
from equita.schemas.vocabulary import Metric

Array = NDArray[Any]
PAIR_SUMS = ("repeats", "pairs", "pair_total", "pair_products")  # `repeats` is the cases less the people
_LIMB = 2**32  # scores are summed in two parts, each of which a float holds exactly
_MAX_DENSE = 2**20
# An amount may be of any size, so it is summed in parts: the multiples of each of these.
PLACES = tuple(float(_LIMB) ** power for power in range(3, -3, -1))


class PersonBatch:
    """A batch of `rows_by_person`. Its methods take some of the rows, by their positions in rising order."""

    def __init__(
        self,
        rows: pl.DataFrame,
        grains: Sequence[Grain],
        metrics: Sequence[Metric],
        scale: int,
        further: Mapping[str, pl.Expr],
    ) -> None:
        """`further` gives what a row adds to each column of the further metrics."""
        self._rows, self._grains, self._scale = rows, grains, scale
        self._person = _changes(rows["person"].to_numpy()).cumsum()
        self._n = rows["n"].to_numpy()
        self._with_under_way = self._n + rows["under_way"].to_numpy()
        self._bucket, examples = _numbered(rows["bucket"].to_physical().fill_null(0).to_numpy())
        self._starts = rows[examples].with_columns(rollup.window_start(grain).alias(grain) for grain in grains)
        self._windows = {
            grain: _numbered(self._starts[grain].to_physical().fill_null(0).to_numpy())[0][self._bucket]
            for grain in grains
        }
        score, flags = rows["scaled_score"].fill_null(0).to_numpy().astype(float), rows["flags"].to_numpy().astype(int)
        amounts = {"n": self._n, "score_sum": score * self._n, "score_squares": np.rint(score**2 / scale) * self._n}
        self._values = {}  # what each case adds to the counts that the metrics are made of
        if further:
            cells = rows.hstack(unpacked_flags().select("selected", "positive")[flags])
            self._values = {own.name: own.cast(pl.Float64).fill_null(0).to_numpy() for own in cells.select(**further)}
        for name in {name for metric in metrics for name in metric.columns} - further.keys():
            amount, counted = _counted_in(name)
            self._values[name] = counted[flags] * amounts[amount]

    def split(self, columns: Sequence[str]) -> tuple[Array, Array]:
        """The rows of the people whose cases agree in all of `columns`, and the rows of the others."""
        moves = _varies(self._key(np.arange(len(self._n)), columns), _changes(self._person))
        return np.flatnonzero(~moves), np.flatnonzero(moves)

    def pair_sums(self, rows: Array, columns: Sequence[str], metrics: Sequence[Metric]) -> pl.DataFrame:
        """Each metric's `PAIR_SUMS`, named METRIC.SUM, by window and `columns`."""
        if "band" in columns:
            rows = rows[self._rows["band"].is_not_null().to_numpy()[rows]]
        key = self._key(rows, columns)
        unit = self._person[rows] * (key.max(initial=0) + 1) + key
        order = np.argsort(unit, kind="stable")  # so that each unit's cases stay in order of time
        first = _changes(unit[order])
        kept = np.flatnonzero(_in_pair(first, self._with_under_way[rows[order]]))
        rows, key, new_unit = rows[order[kept]], key[order[kept]], first[kept]
        frames = []
        for grain in self._grains:
            first = new_unit | _changes(self._windows[grain][rows])
            kept = np.flatnonzero(_in_pair(first, self._with_under_way[rows]))
            members, person, leading = rows[kept], first[kept].cumsum() - 1, kept[first[kept]]
            names = {name for metric in metrics for name in metric.columns}
            by_person = {name: np.bincount(person, self._values[name][members]) for name in names}
            cell, cells = self._cells(rows[leading], key[leading], grain, columns)
            frames.append(cells.hstack(list(self._summed(metrics, by_person, cell))))
        return pl.concat(frames)

    def moved_cases(self, rows: Array, columns: Sequence[str]) -> pl.DataFrame:
        """By window and `columns`: the cases of the people who differ in those columns within that window."""
        key, new_person, frames = self._key(rows, columns), _changes(self._person[rows]), []
        for grain in self._grains:
            moved = _varies(key, new_person | _changes(self._windows[grain][rows]))
            cell, cells = self._cells(rows[moved], key[moved], grain, columns)
            frames.append(cells.hstack([_whole("moved.cases", cell, self._n[rows[moved]])]))
        return pl.concat(frames)

    def _summed(self, metrics: Sequence[Metric], by_person: dict[str, Array], cell: Array) -> Iterator[pl.Series]:
        """The last two of `PAIR_SUMS` are scaled for a mean score, and in `PLACES` for any other mean."""
        for metric in metrics:
            sides = metric.numerator, metric.denominator
            k, n = (sum((by_person[name] for name in names[1:]), by_person[names[0]]) for names in sides)
            others = np.maximum(n - 1, 0)
            repeats, pairs, pair_total, pair_products = (f"{metric.name}.{name}" for name in PAIR_SUMS)
            yield from (_whole(repeats, cell, others), _whole(pairs, cell, n * others))
            if metric.squares and metric.unit == "score":
                products = np.rint(k * k / self._scale - by_person[metric.squares]) * (others > 0)
                yield from (_large(pair_total, cell, k * others), _large(pair_products, cell, products))
            elif metric.squares:
                yield from _in_places(pair_total, cell, k * others)
                yield from _in_places(pair_products, cell, (k * k - by_person[metric.squares]) * (others > 0))
            else:
                yield from (_whole(pair_total, cell, k * others), _whole(pair_products, cell, k * (k - 1)))

    def _cells(self, rows: Array, key: Array, grain: Grain, columns: Sequence[str]) -> tuple[Array, pl.DataFrame]:
        """A number for each row's window and key, and the grain, window_start and `columns` of each number."""
        cell, examples = _numbered(key * self._starts.height + self._windows[grain][rows])
        window = [
            pl.Series("grain", np.full(len(examples), self._grains.index(grain), np.uint8)),
            self._starts[grain].gather(self._bucket[rows[examples]]).alias("window_start"),
        ]
        return cell, pl.DataFrame([*window, *(self._rows[column].gather(rows[examples]) for column in columns)])

    def _key(self, rows: Array, columns: Sequence[str]) -> Array:
        """A small number for each combination of `columns`."""
        key = np.zeros(len(rows), np.int64)
        for column in columns:
            code = (self._band if column == "band" else self._rows[column].to_numpy())[rows]
            key = key * (int(code.max(initial=0)) + 1) + code
            if key.max(initial=0) > _MAX_DENSE:
                key = _numbered(key)[0]
        return key

    @cached_property
    def _band(self) -> Array:
        band = self._rows["band"].fill_null(0)
        return np.searchsorted(band.unique().sort().to_numpy(), band.to_numpy())


@cache
def _counted_in(column: str) -> tuple[str, Array]:
    """The amount that a column of the counts sums, and 1 for each value of `flags` whose cases it takes."""
    amount, where = rollup.definition(column)
    return amount, unpacked_flags().with_columns(taken=where)["taken"].fill_null(False).to_numpy().astype(float)


def _whole(name: str, cell: Array, values: Array) -> pl.Series:
    return pl.Series(name, np.bincount(cell, values).astype(np.int64))


def _large(name: str, cell: Array, values: Array) -> pl.Series:
    high = np.floor(values / _LIMB)
    upper, lower = (_whole(name, cell, part).cast(pl.Int128) for part in (high, values - high * _LIMB))
    return upper * pl.Series([_LIMB], dtype=pl.Int128) + lower


def _in_places(name: str, cell: Array, values: Array) -> Iterator[pl.Series]:
    for position, place in enumerate(PLACES):
        part = np.trunc(values / place)
        values = values - part * place
        yield _whole(f"{name}.{position}", cell, part)


def _numbered(values: Array) -> tuple[Array, Array]:
    """Number the distinct values from 0. Returns each value's number, and the position of an example of each."""
    values = values.astype(np.int64) - values.min(initial=0)
    if values.max(initial=0) > _MAX_DENSE:
        _, examples, numbers = np.unique(values, return_index=True, return_inverse=True)
        return numbers, examples
    example = np.full(values.max(initial=0) + 1, -1)  # which spares a sort
    example[values] = np.arange(len(values))
    return ((example >= 0).cumsum() - 1)[values], example[example >= 0]


def _changes(values: Array) -> Array:
    """Flag the first value, and each that differs from the one before."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def _in_pair(first: Array, n: Array) -> Array:
    """Flag the rows of the runs that hold more than one case, given each run's first row."""
    return np.asarray(~(first & np.roll(first, -1)) | (n > 1))


def _varies(key: Array, first: Array) -> Array:
    """Flag the rows of the runs that hold more than one key, given each run's first row."""
    run = first.cumsum()
    varies = np.zeros(len(key) + 1, bool)
    varies[run[_changes(key) & ~first]] = True
    return np.asarray(varies[run])
