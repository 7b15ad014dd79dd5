"""The sums that every stage takes: of a frame's counts by their key, and of arrays by position."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.schemas.views.view import BAND_EDGES

_NOT_ADDED = {"first_day": pl.min("first_day"), "last_day": pl.max("last_day"), "too_few": pl.col("too_few").any()}


def sum_in_order(values: pl.Expr) -> pl.Expr:
    """A group's sum in row order, since polars' grouped sum of floats differs from run to run."""
    return values.implode().list.sum()


def key_columns(frame: pl.DataFrame) -> list[str]:
    """The columns of a frame of counts that say what a row is of. The others add up."""
    names = (name for name, dtype in frame.schema.items() if not dtype.is_numeric() or name in BAND_EDGES)
    return [name for name in names if name not in _NOT_ADDED]


def summed(frame: pl.DataFrame, key: Sequence[str] | None = None) -> pl.DataFrame:
    """The counts added up and sorted by `key`, or else by all their `key_columns`. Any other of those is dropped."""
    names = key_columns(frame)
    key = key or names
    totals = {
        name: _NOT_ADDED.get(name, sum_in_order(pl.col(name)) if dtype.is_float() else pl.sum(name))
        for name, dtype in frame.schema.items()
        if name not in (*names, *key)
    }
    rows = frame.group_by(key).agg(**totals)
    return rows.select(name for name in frame.columns if name in rows).sort(key)


def tally(columns: Iterable[Any], at: tuple[NDArray[Any], ...], shape: tuple[int, ...]) -> list[NDArray[np.float64]]:
    """Each column as an array of this shape, with its values added up at their positions."""
    cell = np.ravel_multi_index(at, shape)
    return [np.bincount(cell, values, prod(shape)).reshape(shape).astype(float) for values in columns]


def auc(rank: NDArray[np.intp], positives: NDArray[Any], negatives: NDArray[Any]) -> float:
    """The chance that a positive outranks a negative, given each case's weight as either. A tie counts half."""
    own, others = np.bincount(rank, positives), np.bincount(rank, negatives)
    return float(own @ (others.cumsum() - others / 2) / (own.sum() * others.sum() or np.nan))


def person_of_rows(cases: pl.DataFrame) -> NDArray[np.intp]:
    """Each row's person, as the position of their first row. A case with no person is a person of its own."""
    first = pl.when(pl.col("person").is_null()).then("row").otherwise(pl.col("row").min().over("person"))
    return cases.select("person").with_row_index("row").select(first).to_series().to_numpy().astype(np.intp)
