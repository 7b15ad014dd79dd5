"""Sum one batch of cases over the pairs of cases that are of one person, in NumPy.

A cluster is one person's cases in one cell and window. One of a single case has no pair, and costs next to nothing.
Sums are of whole numbers, so that they do not depend on the order of the rows.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import score_scale
from equita.pipeline.core.count.decision_parts import AMOUNT_SCALE
from equita.pipeline.core.count.metric_counts import amount_columns
from equita.pipeline.core.count.person_rows import counts_of_flags
from equita.schemas.person_sums import PAIR_SUMS
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Metric

Array = NDArray[Any]
# A score or an amount may be of any size, so it is summed in parts: the multiples of each of these.
_PLACES = np.array([2.0**64, 2.0**32, 1, 2.0**-32])


class CellSums(NamedTuple):
    """Sums by window and some of the batch's columns."""

    example: Array  # a row of the batch that has each cell's values
    window: Array  # its `window_hash`
    sums: Array  # [cell, column], as `pair_figures` reads them


def window_hash(start: pl.Expr, grain: pl.Expr) -> pl.Expr:
    return pl.concat_str(grain, start, ignore_nulls=True).hash().reinterpret(signed=True)


def moves(rows: pl.DataFrame, values: Array) -> Array:
    """Flag the rows of the people whose cases differ in these values."""
    return _varies(values, _changes(rows["person"].to_numpy()))


class PersonBatch:
    """Some people's `rows_by_person`, with the `hashes` of each column's values."""

    def __init__(self, rows: pl.DataFrame, hashes: Mapping[str, Array], spec: Spec) -> None:
        self._rows, self.hashes, self._spec = rows, hashes, spec
        self._person, self._n = _changes(rows["person"].to_numpy()).cumsum(), rows["n"].to_numpy()
        self._flags, examples = numbered(rows["flags"].to_numpy())
        self._counted = {own.name: own.to_numpy() for own in counts_of_flags(rows["flags"][examples], spec)}
        self._flags_hash = rows["flags"].hash().to_numpy().view(np.int64) * self._n
        self._bucket, examples = numbered(rows["bucket"].to_physical().fill_null(0).to_numpy())
        each = {grain: window_hash(rollup.window_start(grain), pl.lit(grain)) for grain in spec.grains}
        self._window_hashes, windows = np.unique(rows[examples].with_columns(**each)[[*each]], return_inverse=True)
        self._windows = windows.T.astype(np.int32)  # [grain, bucket]

    def pair_sums(self, columns: Collection[str], metrics: Sequence[Metric]) -> CellSums:
        key = self._key(columns)
        unit = self._person * (key.max() + 1) + key
        order = np.argsort(unit, kind="stable")  # so that each unit's cases stay in order of time
        rows, window, first = self._clusters(order, unit)
        in_pair = np.flatnonzero(~(first & np.roll(first, -1)) | np.tile(self._n[order] > 1, len(self._windows)))
        rows, starts = rows[in_pair], np.flatnonzero(first[in_pair])
        clusters = csr_array((np.ones_like(rows), rows, np.append(starts, len(rows))), (len(starts), len(self._n)))
        # Clusters whose cases have the same flags give the same sums, and such mixes are few.
        mix, examples = numbered(clusters @ self._flags_hash)
        of_flags, of_mixes = self._of_flags(metrics), clusters[examples]
        by_flags = csr_array(
            (self._n[of_mixes.indices], self._flags[of_mixes.indices], of_mixes.indptr),
            (len(examples), of_flags.shape[1]),
        )
        cases, totals, squares = (by_flags @ table for table in of_flags)
        others = cases - (cases > 0)
        blocks = [(mix, np.hstack([others, cases * others, totals * others, totals**2 - squares]))]
        for at, metric in ((at, metric) for at, metric in enumerate(metrics) if not metric.is_share):
            total, square = (clusters @ values for values in self._values(metric, of_flags[0, self._flags, at]))
            products = (total**2 / _scale(metric, self._spec) - square) * (others[mix, at] > 0)
            blocks += ((np.arange(len(mix)), _in_places(own)) for own in (total * others[mix, at], products))
        return self._by_cell(rows[starts], key, window[in_pair[starts]], blocks)

    def moved_cases(self, columns: Collection[str]) -> CellSums:
        """The cases of the people who differ in these columns within a window."""
        key, (rows, window, first) = self._key(columns), self._clusters(np.arange(len(self._n)), self._person)
        moved, cases = _varies(key[rows], first), self._n * self._counted["n"][self._flags]
        return self._by_cell(rows[moved], key, window[moved], [(rows[moved], cases[:, None])])

    def _key(self, columns: Collection[str]) -> Array:
        return numbered(np.asarray(sum(self.hashes[column] for column in columns)))[0]

    def _clusters(self, order: Array, unit: Array) -> tuple[Array, Array, Array]:
        """The rows in this order, once for each grain; their windows; and a flag on the first of each cluster."""
        window, grains = self._windows.take(self._bucket[order], 1).ravel(), len(self._windows)
        return np.tile(order, grains), window, np.tile(_changes(unit[order]), grains) | _changes(window)

    def _of_flags(self, metrics: Sequence[Metric]) -> Array:
        """What a case adds to each denominator, and to a share's numerator and its squares, as [3, flags, metric]."""
        tables = np.zeros((3, len(self._counted["n"]), len(metrics)))
        for at, metric in enumerate(metrics):
            sides = [metric.denominator, metric.numerator, [metric.squares] if metric.squares else metric.numerator]
            for table, side in zip(tables, sides if metric.is_share else sides[:1], strict=False):
                table[:, at] = sum(self._counted[name] for name in side)
        return tables

    def _values(self, metric: Metric, counted: Array) -> tuple[Array, Array]:
        """What each row adds to the total of a score or an amount, and to its squares. Both are scaled once."""
        if metric.of_score:
            score = self._rows["scaled_score"].fill_null(0).to_numpy() * counted
            return score * self._n, np.rint(score**2 / score_scale(self._spec)) * self._n
        total = self._rows[f"{amount_columns(self._spec)[metric.name]}_total"].fill_null(0).to_numpy()
        return total, total**2 / self._n / AMOUNT_SCALE

    def _by_cell(self, rows: Array, key: Array, window: Array, blocks: Sequence[tuple[Array, Array]]) -> CellSums:
        """`blocks` are tables, each with the row of it that each cluster adds."""
        cell, examples = numbered(key[rows] * len(self._window_hashes) + window)
        sums = np.hstack([added_into(cell, len(examples), *block) for block in blocks])
        return CellSums(rows[examples], self._window_hashes[window[examples]], sums)


def added_into(cell: Array, cells: int, row: Array, table: Array) -> Array:
    """Add each `row` of the table into its `cell`."""
    return np.reshape(
        coo_array((np.ones(len(cell)), (cell, row)), (cells, len(table))) @ table, (cells, table.shape[1])
    )


def pair_columns(metrics: Sequence[Metric]) -> int:
    return len(PAIR_SUMS) * len(metrics) + 2 * len(_PLACES) * sum(not metric.is_share for metric in metrics)


def pair_figures(sums: Array, metrics: Sequence[Metric], spec: Spec) -> Iterator[pl.Series]:
    """Each metric's `PAIR_SUMS`, named METRIC.SUM, from the columns of `CellSums`."""
    wholes, places = np.split(sums.T.astype(float, order="C"), [len(PAIR_SUMS) * len(metrics)])
    large = iter(places.reshape(len(places) // len(_PLACES), len(_PLACES), len(sums)))
    for at, metric in enumerate(metrics):
        figures = list(wholes[at :: len(metrics)])
        if not metric.is_share:
            figures[2:] = ((next(large) * _PLACES[:, None]).sum(0) / _scale(metric, spec) for _ in figures[2:])
        yield from (pl.Series(f"{metric.name}.{name}", own) for name, own in zip(PAIR_SUMS, figures, strict=True))


def numbered(values: Array) -> tuple[Array, Array]:
    """Number the distinct values from 0. Returns each value's number, and the position of an example of each."""
    numbers = pa.array(values).dictionary_encode().indices.to_numpy().astype(np.intp)
    examples = np.empty(numbers.max(initial=-1) + 1, np.intp)
    examples[numbers] = np.arange(len(values))
    return numbers, examples


def _scale(metric: Metric, spec: Spec) -> int:
    return score_scale(spec) if metric.of_score else AMOUNT_SCALE


def _in_places(values: Array) -> Array:
    parts = np.empty((len(values), len(_PLACES)))
    for position, place in enumerate(_PLACES):
        parts[:, position] = whole = np.trunc(values / place)
        values = values - whole * place
    return parts


def _changes(values: Array) -> Array:
    """Flag the first value, and each that differs from the one before."""
    changed = np.ones(len(values), bool)
    changed[1:] = values[1:] != values[:-1]
    return changed


def _varies(key: Array, first: Array) -> Array:
    """Flag the rows of the clusters that hold more than one key, given each one's first row."""
    cluster = first.cumsum()
    varies = np.zeros(len(key) + 1, bool)
    varies[cluster[_changes(key) & ~first]] = True
    return np.asarray(varies[cluster])
