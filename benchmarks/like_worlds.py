"""Logs whose gap between like cases is known: at equal factors, group B gets a yes `GAP` less often."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

GAP = -0.06
Random = np.random.Generator


def _applicants(rng: Random, n: int, apart: float = 1) -> pl.DataFrame:
    """B earns less, is more often on a short contract and in arrears, and asks for as much."""
    in_b = rng.random(n) < 0.25
    contract = np.where(rng.random(n) < 0.2 + 0.15 * in_b, "a termine", rng.choice(["stabile", "autonomo"], n))
    income = rng.gamma(6, 5_000, n) * np.exp(-0.25 * apart * in_b) * np.where(contract == "a termine", 0.8, 1)
    return pl.DataFrame(
        {
            "gruppo": np.where(in_b, "B", "A"),
            "reddito": income.round(),
            "rata": rng.uniform(2_000, 14_000, n).round(),
            "arretrati": 1.0 * rng.poisson(0.3 + 0.25 * in_b),
            "contratto": contract,
        }
    )


def _decided(rng: Random, log: pl.DataFrame, merit: pl.Expr) -> pl.DataFrame:
    chance = 0.12 + 0.8 * merit.cast(pl.Float64) + GAP * (pl.col("gruppo") == "B")
    return log.with_columns(delibera=pl.Series(rng.random(log.height)) < chance)


_income, _burden, _arrears = pl.col("reddito"), pl.col("rata") / pl.col("reddito"), pl.col("arretrati")
_WITHIN_LIMITS = (_burden < 0.35) & (_arrears < 2) & (_income > 15_000 + 7_000 * (pl.col("contratto") == "a termine"))


def scorecard(rng: Random, n: int) -> pl.DataFrame:
    log = _applicants(rng, n)
    points = log.select(3 - 6 * _burden - 0.9 * _arrears).to_series()
    return _decided(rng, log, pl.lit(pl.Series(expit(points))))


def hard_limits(rng: Random, n: int, apart: float = 1) -> pl.DataFrame:
    return _decided(rng, _applicants(rng, n, apart), _WITHIN_LIMITS)


def blanks(rng: Random, n: int) -> pl.DataFrame:
    """An income is more often missing in B, and a case with none is refused."""
    log = _applicants(rng, n)
    is_known = pl.Series(rng.random(n)) > 0.05 + 0.1 * (pl.col("gruppo") == "B")
    return _decided(rng, log.with_columns(pl.when(is_known).then(_income)), _WITHIN_LIMITS.fill_null(False))


def branches(rng: Random, n: int) -> pl.DataFrame:
    """B applies more often at the strict ones among 150 branches."""
    log, is_strict = _applicants(rng, n), np.arange(150) % 3 == 0
    branch = np.where(log["gruppo"] == "B", rng.choice(150, n, p=(1 + 2 * is_strict) / 250), rng.integers(150, size=n))
    log = log.with_columns(filiale="F" + pl.Series(branch).cast(pl.String))
    return _decided(rng, log, _WITHIN_LIMITS * pl.Series(1 - 0.4 * is_strict[branch]))


def returning(rng: Random, n: int) -> pl.DataFrame:
    """Each person applies five times, and four of the five answers are the same draw."""
    people = hard_limits(rng, n // 5).with_row_index("persona")
    return pl.concat([*[people] * 4, _decided(rng, people, _WITHIN_LIMITS)])


def omitted(rng: Random, n: int) -> pl.DataFrame:
    return hard_limits(rng, n).drop("arretrati")


WORLDS: dict[str, tuple[Callable[[Random, int], pl.DataFrame], int]] = {
    "a scorecard": (scorecard, 3_000),
    "hard limits, a small log": (hard_limits, 400),
    "hard limits": (hard_limits, 3_000),
    "hard limits, a large log": (hard_limits, 30_000),
    "hard limits, little overlap": (partial(hard_limits, apart=4), 3_000),
    "blanks": (blanks, 3_000),
    "many branches": (branches, 6_000),
    "people who return": (returning, 5_000),
    "a factor omitted": (omitted, 30_000),
}
