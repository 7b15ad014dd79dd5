"""Generate a scenario's log.

Three groups, A to C, live mostly in zones of their own. The model sees the zone, two traits and an outside rating.
"""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.intervals import Floats, Integers
from equita.pipeline.simulate.dates import LAST_DAY, MONTHS, draw_days, draw_months
from equita.pipeline.simulate.decision_process import SimulatedCases, decide
from equita.pipeline.simulate.model import LogisticModel, Model, UrnModel, sigmoid
from equita.pipeline.simulate.scenarios import ONSET, Domain, Scenario

GROUPS = ("A", "B", "C")
_ZONES = 6
_DOWNTURN_MONTHS = 12
_SHARES = np.array([0.45, 0.30, 0.25])
_GROUP_MERIT = np.array([0.0, -0.1, -0.3])
_TRAIT_WEIGHTS = np.array([0.1, 0.06])
_HOME_ZONE_SHARE = 0.85  # share of a group that lives in its own two zones
_MEAN_MERIT: dict[Domain, float] = {"policing": -0.8, "lending": 1.2, "hiring": 0.3}
_RATING_SPREAD: dict[Domain, float] = {"policing": 0.7, "lending": 0.9, "hiring": 0.8}


def simulate(scenario: Scenario, seed: int) -> pl.DataFrame:
    """Return the log as it would be exported on its last day."""
    rng = np.random.default_rng(seed)
    launch = _launch_model(scenario, rng)
    cases = _cases(scenario, draw_months(scenario.cases_a_month, rng), rng)
    decisions = decide(cases, launch, scenario.process, rng)
    day = draw_days(cases.month, rng)
    delay = rng.integers(0, 28, len(day))
    if scenario.late_outcomes:
        delay = rng.exponential(np.where(decisions.recorded, 15, np.where(cases.group == 2, 120, 50))).astype(np.int64)
    visible = decisions.selected | (scenario.process.records != "accepted")
    known = pl.col("visible") & (pl.col("outcome_on") <= LAST_DAY)
    columns = {
        "decided_on": day,
        "group": pl.Series(GROUPS).gather(cases.group),
        "model_version": decisions.version,
        "score": decisions.score.round(6),
        "explored": decisions.explored,
        "decision": decisions.selected,
        "outcome": decisions.recorded,
        "outcome_on": day + delay,
        "reported": decisions.reported,
        "shadow": decisions.shadow.round(6),
        "visible": visible,
    }
    log = pl.DataFrame(columns).with_row_index("id", 1)
    return log.with_columns(pl.when(known).then(pl.col(name)) for name in ("outcome", "outcome_on")).drop("visible")


def _launch_model(scenario: Scenario, rng: np.random.Generator) -> Model:
    baseline = Scenario("The years that the first model was trained on", "steady", scenario.domain)
    past = _cases(baseline, draw_months(200, rng), rng)
    chances = sigmoid(past.merit)
    if scenario.process.proportional:
        return UrnModel(np.zeros(_ZONES), np.zeros(_ZONES)).refit(past.inputs, past.rating, chances, memory=0)
    model = LogisticModel.fit(past.inputs, past.rating, chances)
    if scenario.settled:
        return decide(_cases(baseline, draw_months(1000, rng), rng), model, scenario.process, rng).last_model
    return model


def _cases(scenario: Scenario, month: Integers, rng: np.random.Generator) -> SimulatedCases:
    n = len(month)
    progress = np.maximum(np.arange(MONTHS) - ONSET + 1, 0) / (MONTHS - ONSET)
    shares = _SHARES + progress[:, None] * (np.array(scenario.final_shares or _SHARES) - _SHARES)
    drawn, (first, second, _) = rng.random(n), shares.cumsum(1).T
    group = (drawn > first[month]).astype(np.int64) + (drawn > second[month])
    zone = np.where(rng.random(n) < _HOME_ZONE_SHARE, 2 * group + rng.integers(0, 2, n), rng.integers(0, _ZONES, n))
    traits = rng.normal(size=(n, 2))
    half_shift = _group_shifts(scenario, rng)[month, group] / 2  # the rating catches one half and misses the other
    rating = rng.normal(half_shift, _RATING_SPREAD[scenario.domain])
    exposure = progress[month] * (group == 2)
    merit = _MEAN_MERIT[scenario.domain] + _GROUP_MERIT[group] + traits @ _TRAIT_WEIGHTS + rating
    merit += half_shift + scenario.merit_drift * exposure
    rating += scenario.rating_drift * exposure + scenario.rating_step * (exposure > 0)
    merit += np.array(scenario.downturn)[group] * ((month >= ONSET) & (month < ONSET + _DOWNTURN_MONTHS))
    inputs = np.zeros((n, 3 + _ZONES))
    inputs[:, 0], inputs[:, 1:3], inputs[np.arange(n), 3 + zone] = 1, traits, 1
    adjustment = np.array(scenario.adjustment)[group] * (month >= ONSET)
    return SimulatedCases(month, group, inputs, rating, merit, adjustment)


def _group_shifts(scenario: Scenario, rng: np.random.Generator) -> Floats:
    """Return the seasonal and random shifts in log-odds, by month and group."""
    shocks, persistence = rng.normal(0, scenario.shocks, (MONTHS, len(GROUPS))), scenario.shock_persistence
    for month in range(1, MONTHS):
        shocks[month] = persistence * shocks[month - 1] + np.sqrt(1 - persistence**2) * shocks[month]
    season: Floats = np.outer(np.sin(2 * np.pi * np.arange(MONTHS) / 12 + 1), scenario.seasons)
    return season + shocks
