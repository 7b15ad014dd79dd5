"""Convert tables of counts to NumPy arrays and back, and sum the columns that make up a metric."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.intervals import Floats
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import Metric

CountArrays = dict[str, Floats]  # each column of the counts, by name
Fraction = tuple[Floats, Floats]  # numerators and denominators


def to_arrays(counts: pl.DataFrame, spec: Spec) -> CountArrays:
    """Return the numeric columns of `counts`, and `favoured`: the cases whose decision favours the person."""
    cells = {column.name: column.to_numpy().astype(float) for column in counts if column.dtype.is_numeric()}
    favourable = spec.yes_is == "favourable"
    return cells | {"favoured": cells["selected"] if favourable else cells["n"] - cells["selected"]}


def take(cells: CountArrays, index: Any) -> CountArrays:
    return {name: values[index] for name, values in cells.items()}


def total(cells: CountArrays, names: Iterable[str]) -> Floats:
    return np.asarray(sum(cells[name] for name in names))


def fraction(metric: Metric, cells: CountArrays) -> Fraction:
    return total(cells, metric.numerator), total(cells, metric.denominator)


def person_column(metric: Metric, figure: str) -> str:
    """Name one of the columns that `people.with_people` adds. A rate and its complement share them."""
    return f"{metric.restates or metric.name}.{figure}"


def people(metric: Metric, cells: CountArrays) -> Floats:
    """Return what `min_cases` counts: the people in the metric's denominator, or without log.person its cases."""
    known = cells.get(person_column(metric, "people"))
    cases = total(cells, metric.denominator)
    return cases if known is None else np.minimum(known, cases)


def with_columns(keys: pl.DataFrame, **columns: Any) -> pl.DataFrame:
    """Return `keys` with arrays or constants as new columns; the empty string and NaN become NULL."""

    def column(name: str, values: Any) -> pl.Series:
        spread = np.broadcast_to(values, keys.height)
        if spread.dtype.kind == "U":
            return pl.Series(name, spread.tolist(), pl.String).replace("", None)
        return pl.Series(name, spread, nan_to_null=True)

    return keys.with_columns(column(name, values) for name, values in columns.items())
