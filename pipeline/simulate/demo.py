"""Generate the demo's log: a lender that retrains on its own records, where a refused applicant counts as a bad one.

Its model sees neither sex, age nor area, but the postcode is a proxy for the area, and carries the feedback loop.
The young miss more instalments than their scores say, which is what the chosen criterion sees.
In the last year the lender replaces the model with one that has no postcode, and stops retraining.
"""

from datetime import date
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from equita.pipeline.core.measure.intervals import Integers
from equita.pipeline.files import replacing
from equita.pipeline.simulate.dates import LAST_DAY, draw_days, draw_months, month_of
from equita.pipeline.simulate.decision_process import DecisionProcess, SimulatedCases, decide
from equita.pipeline.simulate.model import LogisticModel, sigmoid

REMEDY_APPLIED = date(2025, 5, 1)
_SEED = 1
_APPLICATIONS_A_MONTH = 5000
_HORIZON_DAYS = 90  # as in demo.toml
_LENDER = DecisionProcess(
    capacity=0.6, lottery=0.08, records="accepted", learns_from="records", first_retraining=10, training_lag=4
)

_AREAS = np.array(["Nord", "Centro", "Sud"])
_AREA_SHARES = (0.50, 0.21, 0.29)
_AREA_MERIT = np.array([0.0, -0.05, -0.35])
_ZONES = np.array([f"{digit}xxxx" for digit in range(10)])  # a postcode's first digit
_ZONE_SHARES = np.array(
    [
        [0.01, 0.21, 0.35, 0.24, 0.15, 0.01, 0.01, 0.00, 0.01, 0.01],
        [0.52, 0.01, 0.02, 0.01, 0.01, 0.29, 0.12, 0.00, 0.01, 0.01],
        [0.09, 0.01, 0.03, 0.01, 0.01, 0.01, 0.06, 0.20, 0.36, 0.22],
    ]
)
_PRODUCTS = np.array(["auto", "casa", "liquidità"])


def write_demo(folder: Path, as_of: date = LAST_DAY) -> tuple[Path, date]:
    """Write the settings, and the log's decisions up to `as_of`. Return the settings' path and that day."""
    with replacing(folder / "domande.csv") as partial:
        _applications().filter(pl.col("data") <= as_of).write_csv(partial)
    with replacing(folder / "equita.toml") as partial:
        partial.write_bytes(files("equita.data").joinpath("demo.toml").read_bytes())
    return folder / "equita.toml", as_of


@cache
def _applications() -> pl.DataFrame:
    rng = np.random.default_rng(_SEED)
    past, _ = _applicants(draw_months(500, rng), rng)
    cases, applicants = _applicants(draw_months(_APPLICATIONS_A_MONTH, rng), rng)
    no_postcode = np.arange(past.inputs.shape[1]) < past.inputs.shape[1] - len(_ZONES)
    launch, mended = (
        LogisticModel.fit(own, past.rating, sigmoid(past.merit)) for own in (past.inputs, past.inputs * no_postcode)
    )
    decisions = decide(cases, launch, _LENDER, rng, (month_of(REMEDY_APPLIED), mended))
    day = draw_days(cases.month, rng)
    # A missed instalment shows when it falls due; a clean record, only at the end of the horizon.
    known_on = day + np.where(decisions.recorded, _HORIZON_DAYS, 30 * rng.integers(1, 4, len(day)))
    known = pl.Series(decisions.selected & (known_on <= np.datetime64(LAST_DAY)))
    return applicants.select(
        pl.format("P{}", pl.int_range(1, pl.len() + 1).cast(pl.String).str.zfill(6)).alias("pratica"),
        pl.Series("data", day),
        pl.all(),
        modello=pl.format("v{}", pl.Series(decisions.version)),
        punteggio=pl.Series(decisions.score.round(4)),
        sorteggio=pl.Series(np.where(decisions.explored, "sì", "no")),
        delibera=pl.Series(np.where(decisions.selected, "accolta", "respinta")),
        insoluto=pl.when(known).then(pl.Series(np.where(decisions.recorded, "no", "sì"))),
        data_esito=pl.when(known).then(pl.Series(known_on)),
    )


def _applicants(month: Integers, rng: np.random.Generator) -> tuple[SimulatedCases, pl.DataFrame]:
    """Return the applicants as the process's cases and as the log's columns. Their distribution never changes."""
    n = len(month)
    area = rng.choice(len(_AREAS), n, p=_AREA_SHARES)
    zone = (rng.random((n, 1)) > _ZONE_SHARES.cumsum(1)[area, :-1]).sum(1)
    woman = rng.random(n) < 0.44
    age = rng.triangular(19, 42, 76, n).astype(np.int64)
    years_in_work = np.minimum(age - 18, rng.gamma(2, 3.5, n).astype(np.int64))
    earning = rng.normal(-0.2 * woman - 0.25 * (area == 2), 1)
    bureau = rng.normal(0, 1, n).clip(-3.5, 3.5)
    product = (rng.random((n, 1)) > np.array([[0.45, 0.75], [0.42, 0.70], [0.35, 0.60]])[area]).sum(1)
    tenure = (years_in_work - 6) / 5
    rating = 0.9 * bureau
    merit = 1.8 + rating + 0.15 * earning + 0.03 * tenure + _AREA_MERIT[area] - 0.8 * (age < 35)
    inputs = np.column_stack([np.ones(n), earning, tenure, np.eye(len(_ZONES))[zone]])
    shown = {
        "sesso": np.where(woman, "F", "M"),
        "eta": age,
        "area": _AREAS[area],
        "prodotto": _PRODUCTS[product],
        "zona_cap": _ZONES[zone],
        "reddito": (27_000 * np.exp(0.35 * earning)).round(-2).astype(np.int64),
        "anni_di_lavoro": years_in_work,
        "merito_creditizio": (600 + 80 * bureau).round().astype(np.int64),
    }
    return SimulatedCases(month, area, inputs, rating, merit), pl.DataFrame(shown)
