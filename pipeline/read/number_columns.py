"""The columns of numbers that are checked, and the profile of one: a histogram that is small whatever its rows.

A profile has a row for each `period`, decision (`selected`) and bin, with the bin's `low` and `high` value and its
`rows`. A bin is 5% wide, and each of `CODES` has its own. One SQL gives it in the store, in a source and in polars.
"""

import re
from dataclasses import dataclass

import polars as pl

from equita.pipeline.read.column_mapping import thresholds
from equita.schemas.data_warnings import MIN_ROWS_NAMED
from equita.schemas.settings import Settings
from equita.schemas.spec import amount_column, attribute_column

BINS_PER_E = 20  # in a factor of e
_NINES = [10**digits - 1 for digits in range(2, 11)]
# 99, 999…, with 998, 888 and 777, which surveys use for "does not know" and "does not answer".
_HIGH_CODES = [99, *(code for nines in _NINES[1:] for code in (nines, nines - 1, nines // 9 * 8, nines // 9 * 7))]
CODES = [float(code) for code in (0, -1, -2, -7, -8, -9, *(-code for code in _HIGH_CODES), *_HIGH_CODES)]
PROFILE = pl.Schema(
    {
        "period": pl.String(),
        "selected": pl.Boolean(),
        "bin": pl.Float64(),
        "low": pl.Float64(),
        "high": pl.Float64(),
        "rows": pl.Int64(),
    }
)
_UNITS = {"€": "€|eur", "$": r"\$|usd|dollar", "£": "£|gbp|sterlin|pound", "%": "%|percent"}


@dataclass(frozen=True)
class NumberColumn:
    field: str  # of the typed rows
    name: str  # of its column
    table: str  # of its settings, such as `amounts.tasso`. It has the key `missing`
    missing: tuple[str, ...]
    rows_named: int  # the fewest that a value needs to be quoted
    attribute: str | None = None
    edges: tuple[float, ...] = ()  # of its bands
    is_cut: bool = False  # by a threshold
    is_probability: bool = False
    is_amount: bool = False
    is_challenger: bool = False  # no verdict rests on it
    unit: str | None = None  # the declared one, as its sign if cells can hold one
    tolerance: float = 0  # in that unit
    only_for: bool | None = None  # the decision that it follows


def number_columns(settings: Settings) -> list[NumberColumn]:
    """Probabilities are checked only under a threshold: their range already rules out codes and other units."""
    score, named, columns = settings.score, max(MIN_ROWS_NAMED, settings.policy.hide_below), []
    if score and ((is_cut := bool(thresholds(settings))) or not score.is_probability):
        columns.append(
            NumberColumn(
                "score", score.column, "score", score.missing, named, is_cut=is_cut, is_probability=score.is_probability
            )
        )
    columns += [
        NumberColumn(field, name, "score", score.missing, named, is_challenger=True)
        for field, name in settings.challenger_sources.items()
        if score
    ]
    columns += [
        NumberColumn(
            amount_column(position),
            name,
            f"amounts.{name}",
            amount.missing,
            named,
            is_amount=True,
            unit=unit_sign(amount.unit or "") or amount.unit,
            tolerance=0 if amount.spec.relative else amount.spec.tolerance,
            only_for=amount.only_for == "yes" if amount.only_for else None,
        )
        for position, (name, amount) in enumerate(settings.amounts.items())
    ]
    return columns + [
        NumberColumn(
            attribute_column(position),
            stated.source or name,
            f"attributes.{name}",
            stated.missing,
            named,
            attribute=name,
            edges=stated.bands,
        )
        for position, (name, stated) in enumerate(settings.attributes.items())
        if stated.bands and not stated.derive
    ]


def unit_sign(unit: str) -> str | None:
    return next((sign for sign, spellings in _UNITS.items() if re.search(spellings, unit, re.IGNORECASE)), None)


def bin_sql(number: str) -> str:
    """SQL for a number's bin. That of a code is the code plus a half, and no other has decimals."""
    codes = ", ".join(f"{code:.0f}" for code in CODES)
    return f"""CASE WHEN {number} = floor({number}) AND {number} IN ({codes}) THEN {number} + 0.5
                    WHEN {number} > 0 THEN floor(ln({number}) * {BINS_PER_E})
                    ELSE 100000 + floor(ln(0 - {number}) * {BINS_PER_E}) END"""


def profile_sql(numbers: str) -> str:
    """SQL for the profile of a query with the columns `period`, `selected` and `x`."""
    binned = f"SELECT period, selected, {bin_sql('x')} AS bin, x FROM ({numbers}) AS numbers WHERE x IS NOT NULL"
    return f"""SELECT period, selected, bin, min(x) AS low, max(x) AS high, count(*) AS "rows"
               FROM ({binned}) AS binned GROUP BY period, selected, bin"""


def profile_of(values: pl.Series, rows: pl.Series) -> pl.DataFrame:
    """The profile of values that are each in so many rows, with no period or decision."""
    numbers = pl.DataFrame({"x": values, "rows": rows}).drop_nulls()
    bins = numbers.group_by(bin=pl.sql_expr(bin_sql("x"))).agg(pl.sum("rows"), low=pl.min("x"), high=pl.max("x"))
    return bins.with_columns(period=None, selected=None).select(PROFILE.names()).cast(PROFILE)
