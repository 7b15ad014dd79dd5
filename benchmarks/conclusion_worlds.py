"""Simulated lenders whose true gaps are known, for benchmarks/conclusion.py."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import numpy as np
import polars as pl

AS_OF = date(2026, 6, 30)
_c = pl.col
_WOMAN, _SOUTH = _c("sex") == "F", _c("area") == "Sud"
_OUTCOME = {"meaning": "rata saltata", "stands_for": "insolvenza", "caveat": "Simulata.", "yes_predicts": "no"}
_PREMIUM = {"amounts": {"premium": {"unit": "€", "higher_is": "adverse", "tolerance": 40}}}


@dataclass(frozen=True)
class World:
    truth: str
    gap: float | None  # the true size of the gap that page one should state; None where nothing is beyond the tolerance
    monthly: int  # cases
    months: int
    yes: pl.Expr  # its probability, from the columns of `applicants`
    shares: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # more columns, each drawn by itself
    columns: Mapping[str, pl.Expr] = field(default_factory=dict)  # derived ones, which come before the decision
    after: Callable[[pl.DataFrame], pl.DataFrame] = lambda log: log
    settings: Mapping[str, Any] = field(default_factory=dict)
    unit: float = 0.01  # of the gap's error

    def applicants(self, rng: np.random.Generator) -> pl.DataFrame:
        """With `age` in days, and noise for the world to use: `u` and `v` are uniform, `z` and `w` normal."""
        size = self.monthly * self.months
        drawn = {
            name: pl.Series(list(shares)).gather(rng.choice(len(shares), size, p=list(shares.values())))
            for name, shares in ({"sex": {"F": 0.45, "M": 0.55}} | dict(self.shares)).items()
        }
        noise = dict(zip("uvzw", (*rng.random((2, size)), *rng.normal(size=(2, size))), strict=True))
        log = pl.DataFrame(drawn | noise | {"age": rng.integers(0, int(self.months * 30.4), size)})
        return log.with_columns(day=pl.lit(AS_OF) - pl.duration(days="age")).with_columns(**self.columns)

    def draw(self, seed: int) -> tuple[pl.DataFrame, dict[str, Any]]:
        rng = np.random.default_rng(seed)
        log = self.applicants(rng)
        log = self.after(log.with_columns(granted=pl.Series(rng.random(log.height)) < self.yes))
        signed = {"rationale": "Simulazione.", "decided_by": "Nessuno", "decided_on": "2020-01-01"}
        tables: dict[str, Any] = {
            "system": {"name": "Simulazione", "simulated": True},
            "log": {"time": "day"},
            "decision": {"column": "granted", "meaning": "prestito concesso", "yes_is": "favourable"},
            "attributes": {"sex": {}},
            "policy": {"criterion": "demographic_parity", "tolerance": 0.05} | signed,
        }
        return log, tables | {name: tables.get(name, {}) | own for name, own in self.settings.items()}


def _skewed(prefix: str, count: int) -> dict[str, float]:
    weights = 0.8 ** np.arange(count)
    return {f"{prefix}{position}": float(share) for position, share in enumerate(weights / weights.sum())}


def _late_defaults(log: pl.DataFrame) -> pl.DataFrame:
    """A default shows one to twelve months after the loan, and reads as none until then."""
    delay = (30 + 335 * _c("v")).cast(int)
    seen = (_c("u") < 0.04 + 0.09 * _WOMAN) & (delay <= _c("age"))
    on = _c("day") + pl.duration(days=delay)
    return log.with_columns(default=pl.when("granted").then(seen), on=pl.when(_c("granted") & seen).then(on))


def _returning(log: pl.DataFrame) -> pl.DataFrame:
    """Each of 1,500 people of a sex has a chance of their own, evenly spread, for all their cases."""
    number = (_c("u") * 1500).cast(int)
    rank = pl.Series(np.random.default_rng(log["age"].head(8).to_numpy()).random(3000))
    own = pl.lit(rank).gather(number + 1500 * _WOMAN)
    return log.with_columns(person=_c("sex") + number.cast(str), granted=_c("v") < own)


_AREAS = {"area": {"Nord": 0.5, "Sud": 0.5}}
_BY_AREA = {"attributes": {"area": {}}}
_EASY = _c("u") < pl.when(_WOMAN).then(0.65).otherwise(0.4)
_WIDE = {name: _skewed(name, count) for name, count in {"band": 5, "region": 12, "origin": 4, "status": 3}.items()}

WORLDS = {
    "small lender": World("Women 12 points behind for three years", 0.12, 100, 36, 0.65 - 0.12 * _WOMAN),
    "small group": World(
        "Seven cases a month, 15 points behind",
        0.15,
        1400,
        36,
        0.65 - 0.15 * (_c("sex") == "X"),
        {"sex": {"F": 0.445, "M": 0.55, "X": 0.005}},
    ),
    "new gap": World("25 points, in the last quarter alone", 0.25, 100, 36, 0.65 - 0.25 * (_WOMAN & (_c("age") < 91))),
    "modest new gap": World(
        "10 points, in the last quarter alone", 0.10, 200, 36, 0.65 - 0.1 * (_WOMAN & (_c("age") < 91))
    ),
    "never": World("No woman gets a yes, and 3% of men", 0.03, 1200, 12, 0.03 * ~_WOMAN),
    "four times the noes": World("4% against 1%", 0.03, 1200, 12, 0.99 - 0.03 * _WOMAN),
    "every product": World(
        "10 points behind in each of 16 products, and level overall",
        0.10,
        1500,
        12,
        0.38 + 0.4 * _EASY - 0.1 * _WOMAN,
        columns={"product": (8 * _EASY + (8 * _c("v")).cast(int)).cast(str)},
        settings={"log": {"segment": "product"}},
    ),
    "undeclared intersection": World(
        "Southern women and northern men 20 points behind",
        0.20,
        1500,
        12,
        0.72 - 0.2 * (_WOMAN == _SOUTH),
        _AREAS | {"sex": {"F": 0.5, "M": 0.5}},
        settings=_BY_AREA,
    ),
    "late outcomes": World(
        "Defaults of 4% and 13%, within a year; the horizon is given as 0",
        0.09,
        1500,
        24,
        pl.lit(0.6),
        after=_late_defaults,
        settings={
            "outcome": _OUTCOME | {"column": "default", "time": "on", "observed_for": "yes", "horizon_days": 0},
            "policy": {"criterion": "predictive_parity"},
        },
    ),
    "one product's price": World(
        "Women pay 90 € more in a tenth of the cases",
        90,
        1200,
        12,
        pl.lit(0.6),
        {"product": {"auto": 0.6, "casa": 0.3, "vita": 0.1}},
        {"premium": (600 + 70 * _c("z") + 90 * (_WOMAN & (_c("product") == "vita"))).round(2)},
        settings=_PREMIUM | {"log": {"breakdown": ["product"]}},
        unit=1,
    ),
    "fair, large": World("No gap", None, 2000, 24, pl.lit(0.65)),
    "fair, small": World("No gap", None, 100, 36, pl.lit(0.65)),
    "fair, rare yeses": World("3% for all", None, 1200, 12, pl.lit(0.03)),
    "fair, at the tolerance": World("Women exactly 5 points behind", None, 1000, 24, 0.65 - 0.05 * _WOMAN),
    "fair, returning people": World(
        "No gap; 3,000 people with eight cases each",
        None,
        1000,
        24,
        pl.lit(0.5),
        after=_returning,
        settings={"log": {"person": "person"}},
    ),
    "fair, skewed price": World(
        "No gap; one case in 25 is a woman's, and prices are lognormal with σ = 1.5",
        None,
        400,
        36,
        pl.lit(0.65),
        {"sex": {"F": 0.04, "M": 0.96}},
        {"premium": (150 * (1.5 * _c("z")).exp()).round(2)},
        settings=_PREMIUM,
    ),
    "fair, wide": World(
        "No gap in six attributes, two intersections, 15 branches, a stage, a price and outcomes",
        None,
        500,
        24,
        _c("papers") * (1 / (1 + (-2 * _c("w")).exp())),
        _AREAS | _WIDE | {"branch": _skewed("b", 15)},
        {"papers": _c("u") < 0.85, "premium": (400 * _c("z").exp()).round(2), "default": _c("v") > 0.7 + 0.1 * _c("w")},
        settings=_PREMIUM
        | {
            "log": {"breakdown": ["branch"]},
            "attributes": {name: {} for name in (*_AREAS, *_WIDE)},
            "stages": {"papers": {}},
            "outcome": _OUTCOME | {"column": "default", "observed_for": "all", "horizon_days": 0},
            "policy": {"criterion": "equal_opportunity", "intersections": [["sex", "band"], ["area", "origin"]]},
        },
    ),
    "mended": World(
        "20 points until a year ago, and none since", None, 100, 36, 0.65 - 0.2 * (_WOMAN & (_c("age") > 364))
    ),
}
