"""How often the check of numbers warns of honest columns, and of misread ones: `make bench-number_check`."""

import argparse
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray

from equita.pipeline.database import Connection, connect
from equita.pipeline.read.number_check import number_warnings
from equita.pipeline.read.number_columns import PROFILE, NumberColumn, profile_sql

Draw = Callable[[Generator, int], NDArray[np.float64]]
SIZES, MONTHS = (60, 600, 6_000, 60_000), 12


def prices(spread: float, decimals: int = 2, median: float = 500) -> Draw:
    return lambda rng, n: (median * np.exp(spread * rng.normal(size=n))).round(decimals)


def points(rng: Generator, n: int) -> NDArray[np.float64]:
    return rng.normal(680, 70, n).clip(300, 850).round()


def round_sums(rng: Generator, n: int) -> NDArray[np.float64]:
    sums = np.outer(10.0 ** np.arange(8), [1, 2, 5]).ravel()
    return sums[np.searchsorted(sums, prices(2)(rng, n))]


def mixed(usual: Draw, share: float, other: Draw | float) -> Draw:
    return lambda rng, n: np.where(rng.random(n) < share, other(rng, n) if callable(other) else other, usual(rng, n))


def later(first: Draw, then: Draw) -> Draw:
    return lambda rng, n: np.where(np.arange(n) < 0.7 * n, first(rng, n), then(rng, n))


HONEST: dict[str, Draw] = {
    **{f"lognormal, σ = {spread}": prices(spread) for spread in (0.1, 0.5, 1, 2, 3)},
    "lognormal, σ = 1, in whole euros": prices(1, 0),
    "lognormal, σ = 1, in thousands": prices(1, -3, 8_000),
    "lognormal, σ = 2, half at a round sum": mixed(prices(2), 0.5, round_sums),
    "lognormal, σ = 1, capped": lambda rng, n: prices(1)(rng, n).clip(max=2_000),
    "lognormal, σ = 1, 40% zeros": mixed(prices(1), 0.4, 0),
    "Pareto, α = 1.2": lambda rng, n: (1_000 * (1 + rng.pareto(1.2, n))).round(),
    "two products, five times apart": mixed(prices(0.3), 0.3, prices(0.3, median=2_500)),
    "a list of prices": lambda rng, n: rng.choice([9.0, 49, 99, 199, 499, 999], n),
    "gains and losses": lambda rng, n: (50 * rng.standard_t(3, n)).round(),
    "prices that double in a year": lambda rng, n: (prices(0.2)(rng, n) * 2 ** np.linspace(0, 1, n)).round(2),
    "score from 300 to 850": points,
    "score in deciles": lambda rng, n: rng.binomial(9, 0.3, n) + 1.0,
}
MISREAD: dict[str, Draw] = {
    "3% are 999, in a score to 850": mixed(points, 0.03, 999),
    "3% are 0, in that score": mixed(points, 0.03, 0),
    "3% are −1, σ = 1": mixed(prices(1), 0.03, -1),
    "3% are 99999, σ = 1": mixed(prices(1, 0, 20_000), 0.03, 99_999),
    "10% in cents, σ = 0.5": mixed(prices(0.5), 0.1, prices(0.5, 0, 50_000)),
    "5% in cents, σ = 1": mixed(prices(1), 0.05, prices(1, 0, 50_000)),
    "30% in cents, σ = 1": mixed(prices(1), 0.3, prices(1, 0, 50_000)),
    "30% a year's and not a month's, σ = 0.3": mixed(prices(0.3), 0.3, prices(0.3, median=6_000)),
    "in cents from a month on, σ = 1": later(prices(1), prices(1, 0, 50_000)),
    "a score to 100 from a month on": later(points, lambda rng, n: rng.uniform(0, 100, n).round()),
}


def warns(database: Connection, values: NDArray[np.float64], is_score: bool) -> bool:
    months = np.arange(len(values)) * MONTHS // len(values)
    numbers = pl.DataFrame({"period": months + 10, "selected": True, "x": values})
    profile = database.from_arrow(numbers.to_arrow()).query("drawn", profile_sql("FROM drawn")).pl().cast(PROFILE)
    return any(number_warnings(NumberColumn("x", "x", "x", (), 5, is_cut=is_score, is_amount=not is_score), profile))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    seeds, database = range(parser.parse_args().seeds), connect()
    print(f"| Percent warned of, by rows | {' | '.join(f'{n:,}' for n in SIZES)} |\n|---|{'---|' * len(SIZES)}")
    for name, draw in (HONEST | MISREAD).items():
        logs = ((draw(np.random.default_rng([seed, n]), n) for seed in seeds) for n in SIZES)
        shares = (np.mean([warns(database, values, "score" in name) for values in drawn]) for drawn in logs)
        print(f"| {name} | {' | '.join(f'{100 * share:.0f}' for share in shares)} |")


if __name__ == "__main__":
    main()
