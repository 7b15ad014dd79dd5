"""Sum one batch of cases over the pairs of cases that are of one person, in NumPy.

A person with one case in a window is in no pair, and costs next to nothing. Sums are of whole numbers, so that they
do not depend on the order of the rows.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import score_scale
from equita.pipeline.core.count.decision_parts import AMOUNT_SCALE
from equita.pipeline.core.count.metric_counts import case_terms, summed_metrics
from equita.pipeline.core.count.person_rows import unpacked_flags
from equita.schemas.metrics import amount_metric
from equita.schemas.periods import REPORT_GRAINS, SHORT_GRAINS, Grain
from equita.schemas.person_sums import PAIR_SUMS
from equita.schemas.spec import Spec, amount_column
from equita.schemas.vocabulary import BAND_RATE, LOTTERY_RATE, METRICS, Metric

Array = NDArray[Any]
GRAINS: tuple[Grain, ...] = (*REPORT_GRAINS, *SHORT_GRAINS)
# A score or an amount may be of any size, so it is summed in parts: the multiples of each of these.
_PLACES = np.array([2.0**64, 2.0**32, 1, 2.0**-32])
_MAX_DENSE = 2**20


class CellSums(NamedTuple):
    """Sums by window and some of the batch's codes."""

    example: Array  # a row of the batch that has each cell's codes
    window: Array  # as `window_number` gives it
    sums: Array  # [cell, column], as `pair_figures` reads them


def window_number(start: pl.Expr, grain: pl.Expr) -> pl.Expr:
    return start.to_physical().fill_null(0).cast(pl.Int64) * len(GRAINS) + grain.cast(pl.Enum(GRAINS)).to_physical()


class PersonBatch:
    """A batch of `rows_by_person`. Its methods take some of the rows, by their positions in rising order."""

    def __init__(self, rows: pl.DataFrame, codes: Mapping[str, Array], spec: Spec) -> None:
        """`codes` numbers each row's group or level, by a name that the methods take in `keys`."""
        self._rows, self.codes, self._spec = rows, codes, spec
        self._person = _changes(rows["person"].to_numpy()).cumsum()
        self._n = rows["n"].to_numpy()
        self._with_under_way = self._n + rows["under_way"].to_numpy()
        bucket, examples = _numbered(rows["bucket"].to_physical().fill_null(0).to_numpy())
        self._windows = {
            grain: rows[examples]
            .with_columns(number=window_number(rollup.window_start(grain), pl.lit(grain)))["number"]
            .to_numpy()[bucket]
            for grain in spec.grains
        }
        self._matrices: dict[tuple[Metric, ...], Array] = {}

    def moves(self, key: str) -> NDArray[np.bool_]:
        """Flag the rows of the people whose cases differ in this code."""
        return _varies(self.codes[key], _changes(self._person))

    def pair_sums(
        self, rows: Array, keys: Sequence[str], grains: Sequence[Grain], metrics: tuple[Metric, ...]
    ) -> CellSums:
        key = self._key(rows, keys)
        unit = self._person[rows] * (key.max(initial=0) + 1) + key
        order = np.argsort(unit, kind="stable")  # so that each unit's cases stay in order of time
        rows, key, new_unit = rows[order], key[order], _changes(unit[order])
        parts = []
        for grain in grains:
            first = new_unit | _changes(self._windows[grain][rows])
            kept = np.flatnonzero(_in_pair(first, self._with_under_way[rows]))
            starts = np.flatnonzero(first[kept])
            runs = csr_array(
                (np.ones(len(kept)), rows[kept], np.append(starts, len(kept))), (len(starts), len(self._n))
            )
            by_person = self._by_person(runs @ self._matrix(metrics), metrics)
            parts.append(self._by_cell(rows[kept[starts]], key[kept[starts]], grain, by_person))
        return CellSums(*map(np.concatenate, zip(*parts, strict=True)))

    def moved_cases(self, rows: Array, key: str) -> CellSums:
        """The cases of the people who differ in this code within a window."""
        code, new_person, parts = self.codes[key][rows], _changes(self._person[rows]), []
        for grain, windows in self._windows.items():
            moved = _varies(code, new_person | _changes(windows[rows]))
            parts.append(self._by_cell(rows[moved], code[moved], grain, [self._n[rows[moved], None].astype(float)]))
        return CellSums(*map(np.concatenate, zip(*parts, strict=True)))

    def _matrix(self, metrics: tuple[Metric, ...]) -> Array:
        """What each row adds to the metrics' denominators, then to their numerators, then to the means' squares."""
        if metrics not in self._matrices:
            sides = [metric.denominator for metric in metrics] + [metric.numerator for metric in metrics]
            sides += [(metric.squares,) for metric in metrics if metric.squares]
            columns = {side: reduce(np.add, (self._values[name] for name in side)) for side in set(sides)}
            table = pl.DataFrame([columns[side].astype(float, copy=False) for side in sides], orient="col")
            self._matrices[metrics] = table.to_numpy(order="c")
        return self._matrices[metrics]

    @cached_property
    def _values(self) -> dict[str, Array]:
        """What each row adds to each column of the counts. Scores and amounts are scaled, and their squares once."""
        rows, spec, n = self._rows, self._spec, self._n
        score, flags = rows["scaled_score"].fill_null(0).to_numpy().astype(float), rows["flags"].to_numpy().astype(int)
        summed = {"n": n, "score_sum": score * n, "score_squares": np.rint(score**2 / score_scale(spec)) * n}
        values = {name: counted[flags] * summed[of] for name, (of, counted) in _counted_in().items()}
        if terms := case_terms(summed_metrics(spec), spec):
            cells = rows.hstack(unpacked_flags().select("selected", "positive")[flags])
            values |= {own.name: own.fill_null(0).to_numpy() for own in cells.select(**terms)}
        for position, amount in enumerate(spec.amounts):
            name, total = amount_metric(amount).name, rows[f"{amount_column(position)}_total"]
            values[f"{name}.cases"], values[f"{name}.total"] = (
                total.is_not_null().to_numpy() * n,
                total.fill_null(0).to_numpy(),
            )
            values[f"{name}.squares"] = values[f"{name}.total"] ** 2 / np.maximum(n, 1) / AMOUNT_SCALE
        return values

    def _by_person(self, sums: Array, metrics: tuple[Metric, ...]) -> list[Array]:
        """The blocks of columns that `pair_figures` reads, from each person's sums of `_matrix`."""
        cases, totals, squares = np.split(sums, [len(metrics), 2 * len(metrics)], axis=1)
        others = np.maximum(cases - 1, 0)
        pair_total, products, places = totals * others, totals * (totals - 1), []
        means = (at for at, metric in enumerate(metrics) if metric.squares)
        for at, own in zip(means, squares.T, strict=True):
            products[:, at] = (totals[:, at] ** 2 / _scale(metrics[at], self._spec) - own) * (others[:, at] > 0)
            if metrics[at].unit != "share":
                places += [_in_places(pair_total[:, at]), _in_places(products[:, at])]
                pair_total[:, at] = products[:, at] = 0
        return [others, cases * others, pair_total, products, *places]

    def _by_cell(self, rows: Array, key: Array, grain: Grain, blocks: Sequence[Array]) -> CellSums:
        window, _ = _numbered(self._windows[grain][rows])
        cell, examples = _numbered(key.astype(np.int64) * (window.max(initial=0) + 1) + window)
        adding = adding_into(cell, len(examples))
        sums = np.hstack([adding @ block for block in blocks])
        return CellSums(rows[examples], self._windows[grain][rows[examples]], sums)

    def _key(self, rows: Array, keys: Sequence[str]) -> Array:
        """A small number for each combination of codes."""
        key = np.zeros(len(rows), np.int64)
        for code in (self.codes[name][rows] for name in keys):
            key = key * (int(code.max(initial=0)) + 1) + code
            if key.max(initial=0) > _MAX_DENSE:
                key = _numbered(key)[0]
        return key


def adding_into(cell: Array, cells: int) -> Any:
    """The matrix that adds each row of another into its cell."""
    return csr_array((np.ones(len(cell)), cell, np.arange(len(cell) + 1)), (len(cell), cells)).T


def pair_columns(metrics: Sequence[Metric]) -> int:
    return len(PAIR_SUMS) * len(metrics) + 2 * len(_PLACES) * sum(metric.unit != "share" for metric in metrics)


def pair_figures(sums: Array, metrics: Sequence[Metric], spec: Spec) -> Iterator[pl.Series]:
    """Each metric's `PAIR_SUMS`, named METRIC.SUM, from the columns of `CellSums`."""
    wholes, places = np.split(sums.T.astype(float), [len(PAIR_SUMS) * len(metrics)])
    large = iter(places.reshape(len(places) // len(_PLACES), len(_PLACES), len(sums)))
    for at, metric in enumerate(metrics):
        figures = list(wholes[at :: len(metrics)])
        if metric.unit != "share":
            figures[2:] = ((next(large) * _PLACES[:, None]).sum(0) / _scale(metric, spec) for _ in figures[2:])
        yield from (pl.Series(f"{metric.name}.{name}", own) for name, own in zip(PAIR_SUMS, figures, strict=True))


def _scale(metric: Metric, spec: Spec) -> int:
    return {"share": 1, "score": score_scale(spec), "amount": AMOUNT_SCALE}[metric.unit]


@cache
def _counted_in() -> dict[str, tuple[str, Array]]:
    """For each column of the counts that a metric uses: what it sums, and 1 for each value of `flags` that it takes."""
    used = {
        name
        for metric in (*METRICS.values(), BAND_RATE, LOTTERY_RATE)
        if not metric.restates
        for name in metric.columns
    }
    definitions = {name: rollup.definition(name) for name in used}
    taken = unpacked_flags().with_columns(**{f"in {name}": where for name, (_, where) in definitions.items()})
    return {
        name: (of, taken[f"in {name}"].fill_null(False).to_numpy().astype(float))
        for name, (of, _) in definitions.items()
    }


def _in_places(values: Array) -> Array:
    parts = np.empty((len(values), len(_PLACES)))
    for position, place in enumerate(_PLACES):
        parts[:, position] = np.trunc(values / place)
        values = values - parts[:, position] * place
    return parts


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
