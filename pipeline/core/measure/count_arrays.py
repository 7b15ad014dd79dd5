"""Convert tables of counts to NumPy arrays and back, and sum the columns that make up a metric."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import LABELLED, METRICS, Metric

CountArrays = dict[str, Floats]  # each column of the counts, by name
Fraction = tuple[Floats, Floats]  # numerators and denominators


def to_arrays(counts: pl.DataFrame, spec: Spec) -> CountArrays:
    """Return the numeric columns of `counts`, and `favoured`: the cases whose decision favours the person."""
    numbers = counts.select(pl.selectors.numeric())
    cells = dict(zip(numbers.columns, numbers.to_numpy().T.astype(float, copy=False), strict=True))
    favourable = spec.yes_is == "favourable"
    return cells | {"favoured": cells["selected"] if favourable else cells["n"] - cells["selected"]}


def take(cells: CountArrays, index: Any) -> CountArrays:
    return {name: values[index] for name, values in cells.items()}


def of_metric(cells: Mapping[str, Any], *metrics: Metric) -> CountArrays:
    """Only the columns that a comparison of these metrics reads, since a log with every setting has a hundred."""
    read = {"n", "immature", "pending", "quarantined", *LABELLED}
    for metric in (*metrics, *(METRICS[own.restates] for own in metrics if own.restates)):
        read |= {
            *metric.columns,
            *filter(None, [metric.net_of]),
            *(name for name in cells if name.startswith(f"{metric.name}.")),
        }
    return {name: values for name, values in cells.items() if name in read}


class Sets(NamedTuple):
    """Sets of positions along the arrays' last axis, numbered from 0 with none left empty."""

    number: Integers  # of each position's set

    @classmethod
    def of(cls, rows: pl.DataFrame, key: Sequence[str]) -> "Sets":
        """The rows that agree in `key`, numbered in the order in which they first occur."""
        first = rows.select(key).with_row_index("_row").select(pl.col("_row").min().over(key)).to_series()
        return cls(np.unique(first.to_numpy(), return_inverse=True)[1])

    @property
    def first(self) -> NDArray[np.intp]:
        return np.unique(self.number, return_index=True)[1]

    def sum(self, values: NDArray[Any]) -> Floats:
        order = np.argsort(self.number, kind="stable")  # so that each sum is taken in one order
        starts = np.flatnonzero(np.diff(self.number[order], prepend=-1))
        return np.asarray(np.add.reduceat(values[..., order], starts, -1) if len(order) else values, float)

    def each(self, values: Any) -> Any:
        """Give each position the value of its set."""
        return values[..., self.number] if np.ndim(values) else values


def total(cells: CountArrays, names: Iterable[str]) -> Floats:
    return np.asarray(sum(cells[name] for name in names))


def fraction(metric: Metric, cells: CountArrays) -> Fraction:
    return total(cells, metric.numerator), total(cells, metric.denominator)


def person_column(metric: Metric, figure: str) -> str:
    """Name one of the columns that `cells.with_people` adds. A rate and its complement share them."""
    return f"{metric.restates or metric.name}.{figure}"


def people(metric: Metric, cells: CountArrays) -> Floats:
    """Return what `min_cases` counts: the people in the metric's denominator, or without log.person its cases."""
    known = cells.get(person_column(metric, "people"))
    cases = total(cells, metric.denominator)
    return cases if known is None else np.minimum(known, cases)


def first_that_holds(*choices: tuple[Flags | np.bool_ | bool, str], otherwise: str | None = None) -> pl.Series:
    """Return, for each position, the text of the first choice whose condition holds there."""
    conditions = np.broadcast_arrays(*(np.asarray(condition) for condition, _ in choices))
    texts = pl.Series([*(str(text) for _, text in choices), otherwise and str(otherwise)], dtype=pl.String)
    return texts.gather(np.select(conditions, list(range(len(choices))), len(choices)).ravel())


def with_columns(keys: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """Return `keys` with arrays or constants as new columns; the empty string and NaN become NULL."""

    def column(name: str, values: Any) -> pl.Series | pl.Expr:
        if isinstance(values, pl.Series):
            return values.alias(name)
        if isinstance(values, str):
            return pl.lit(str(values)).alias(name)
        spread = np.broadcast_to(values, keys.height)
        if spread.dtype.kind == "U":
            return pl.Series(name, spread.tolist(), pl.String).replace("", None)
        return pl.Series(name, spread, nan_to_null=True)

    return keys.with_columns(column(name, values) for name, values in columns.items())
