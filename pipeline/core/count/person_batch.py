"""Sum one batch of cases over the pairs of cases that are of one person, in NumPy.

A person with one case in a window is in no pair, and costs next to nothing. Sums are of whole numbers, so that they
do not depend on the order of the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import score_scale
from equita.pipeline.core.count.decision_parts import AMOUNT_SCALE
from equita.pipeline.core.count.metric_counts import amount_columns
from equita.pipeline.core.count.person_rows import counts_of_kinds
from equita.schemas.periods import REPORT_GRAINS, SHORT_GRAINS
from equita.schemas.person_sums import PAIR_SUMS
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Metric

Array = NDArray[Any]
_GRAINS = pl.Enum((*REPORT_GRAINS, *SHORT_GRAINS))
# A score or an amount may be of any size, so it is summed in parts: the multiples of each of these.
_PLACES = np.array([2.0**64, 2.0**32, 1, 2.0**-32])
_MAX_DENSE = 2**20


class CellSums(NamedTuple):
    """Sums by window and some of the batch's codes."""

    example: Array  # a row of the batch that has each cell's codes
    window: Array  # as `window_number` gives it
    sums: Array  # [cell, column], as `pair_figures` reads them


def window_number(start: pl.Expr, grain: pl.Expr) -> pl.Expr:
    return start.to_physical().fill_null(0).cast(pl.Int64) * len(_GRAINS.categories) + grain.cast(_GRAINS).to_physical()


def moves(rows: pl.DataFrame, code: Array) -> Array:
    """Flag the rows of the people whose cases differ in this code."""
    return _varies(code, _changes(rows["person"].to_numpy()))


class PersonBatch:
    """Some people's `rows_by_person`. A run is one person's rows in one cell and window."""

    def __init__(self, rows: pl.DataFrame, codes: Mapping[str, Array], spec: Spec) -> None:
        """`codes` numbers each row's group or level, by a name that the methods take in `keys`."""
        self._rows, self.codes, self._spec = rows, codes, spec
        self._person, self._n = _changes(rows["person"].to_numpy()).cumsum(), rows["n"].to_numpy().astype(float)
        self._kind, examples = numbered(rows["kind"].to_numpy())
        self._kinds = counts_of_kinds(rows["kind"][examples], spec)
        self._counted = dict(zip(self._kinds.columns, self._kinds.to_numpy().T, strict=True))
        self._bucket, examples = numbered(rows["bucket"].to_physical().fill_null(0).to_numpy())
        each = {grain: window_number(rollup.window_start(grain), pl.lit(grain)) for grain in spec.grains}
        numbers = rows[examples].with_columns(**each).select(*each).to_numpy().T
        self._window_numbers, windows = np.unique(numbers, return_inverse=True)
        self._windows = windows.astype(np.int32)  # [grain, bucket]
        self._keys: dict[tuple[str, ...], Array] = {(): np.zeros(rows.height, np.int64)}

    def pair_sums(self, keys: tuple[str, ...], metrics: Sequence[Metric]) -> CellSums:
        key = self._key(keys)
        unit = self._person * (key.max() + 1) + key
        order = np.argsort(unit, kind="stable")  # so that each unit's cases stay in order of time
        rows, window, first = self._runs(order, unit)
        in_pair = np.flatnonzero(~(first & np.roll(first, -1)) | np.tile(self._n[order] > 1, len(self._windows)))
        rows, starts = rows[in_pair], np.flatnonzero(first[in_pair])
        ends = np.append(starts, len(rows))
        by_kind = csr_array((self._n[rows], self._kind[rows], ends), (len(starts), self._kinds.height))
        of_kinds = self._of_kinds(metrics)
        cases, totals, squares = (by_kind @ table for table in of_kinds)
        others = cases - (cases > 0)
        squares -= totals**2  # in place, since these are the largest arrays
        blocks = [
            others,
            np.multiply(cases, others, cases),
            np.multiply(totals, others, totals),
            np.negative(squares, squares),
        ]
        for at, metric in ((at, metric) for at, metric in enumerate(metrics) if not metric.is_share):
            by_row = csr_array((np.ones(len(rows)), rows, ends), (len(starts), len(self._n)))
            total, square = (by_row @ values for values in self._values(metric, of_kinds[0][self._kind, at]))
            products = (total**2 / _scale(metric, self._spec) - square) * (others[:, at] > 0)
            blocks += [_in_places(total * others[:, at]), _in_places(products)]
        return self._by_cell(rows[starts], key, window[in_pair[starts]], blocks)

    def moved_cases(self, key: str) -> CellSums:
        """The cases of the people who differ in this code within a window."""
        rows, window, first = self._runs(np.arange(len(self._n)), self._person)
        moved = _varies(self.codes[key][rows], first)
        cases = self._n * self._counted["n"][self._kind]
        return self._by_cell(rows[moved], self.codes[key], window[moved], [cases[rows[moved], None]])

    def _runs(self, order: Array, unit: Array) -> tuple[Array, Array, Array]:
        """The rows in this order, once for each grain; their windows; and a flag on the first of each run."""
        window = self._windows.take(self._bucket[order], 1).ravel()
        grains = len(self._windows)
        return np.tile(order, grains), window, np.tile(_changes(unit[order]), grains) | _changes(window)

    def _of_kinds(self, metrics: Sequence[Metric]) -> Array:
        """What a case adds to each denominator, and to a share's numerator and its squares, as [3, kind, metric]."""
        tables = np.zeros((3, self._kinds.height, len(metrics)))
        for at, metric in enumerate(metrics):
            sides = [metric.denominator, metric.numerator, [metric.squares] if metric.squares else metric.numerator]
            for table, side in zip(tables, sides if metric.is_share else sides[:1], strict=False):
                table[:, at] = sum(self._counted[name] for name in side)
        return tables

    def _values(self, metric: Metric, counted: Array) -> tuple[Array, Array]:
        """What each row adds to the total of a score or an amount, and to its squares. Both are scaled once."""
        if metric.has_unit:
            total = self._rows[f"{amount_columns(self._spec)[metric.name]}_total"].fill_null(0).to_numpy()
            return total, total**2 / self._n / AMOUNT_SCALE
        score = self._rows["scaled_score"].fill_null(0).to_numpy() * counted
        return score * self._n, np.rint(score**2 / score_scale(self._spec)) * self._n

    def _by_cell(self, rows: Array, key: Array, window: Array, blocks: Sequence[Array]) -> CellSums:
        cell, examples = numbered(key[rows] * len(self._window_numbers) + window)
        adding = adding_into(cell[:, None], len(examples))
        sums = np.hstack([adding @ block for block in blocks])
        return CellSums(rows[examples], self._window_numbers[window[examples]], sums)

    def _key(self, keys: tuple[str, ...]) -> Array:
        """A small number for each row's combination of codes."""
        if keys not in self._keys:
            code = self.codes[keys[-1]]
            self._keys[keys] = numbered(self._key(keys[:-1]) * (code.max() + 1) + code)[0]
        return self._keys[keys]


def adding_into(cell: Array, cells: int) -> Any:
    """The matrix that adds each row of another into all its cells, which are [row, any]."""
    return csr_array((np.ones(cell.size), cell.ravel(), np.arange(len(cell) + 1) * cell.shape[1]), (len(cell), cells)).T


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
    if values.min(initial=0) < 0 or values.max(initial=0) > _MAX_DENSE:
        _, examples, numbers = np.unique(values, return_index=True, return_inverse=True)
        return numbers, examples
    number = np.full(values.max(initial=0) + 1, -1)  # which spares a sort
    number[values] = np.arange(len(values))
    examples = number[present := np.flatnonzero(number >= 0)]
    number[present] = np.arange(len(present))
    return number[values], examples


def _scale(metric: Metric, spec: Spec) -> int:
    return AMOUNT_SCALE if metric.has_unit else score_scale(spec)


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
    """Flag the rows of the runs that hold more than one key, given each run's first row."""
    run = first.cumsum()
    varies = np.zeros(len(key) + 1, bool)
    varies[run[_changes(key) & ~first]] = True
    return np.asarray(varies[run])
