"""Simulate an organisation that decides, records outcomes and retrains its model, month after month.

No trend is coded here: a feedback loop arises from the cycle itself.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.simulate.model import Model, sigmoid

_GAMING_REACH = 0.4  # in log-odds below the cut-off
_GAMERS_MERIT = 1.5  # their true log-odds above the others'


@dataclass(frozen=True)
class SimulatedCases:
    """The cases to decide, in order of month. The model never sees `group`."""

    month: Integers
    group: Integers
    inputs: Floats  # one row a case
    rating: Floats  # the outside rating, in log-odds
    merit: Floats  # the true log-odds of a positive outcome
    adjustment: Floats | None = None  # log-odds that are added by hand to the live model's, but not to the shadow's


@dataclass(frozen=True)
class DecisionProcess:
    """How an organisation decides, which outcomes it records, and what it learns from."""

    capacity: float = 0.4  # share of cases that get a yes on their score
    proportional: bool = False  # a yes is drawn with a chance in proportion to the score, with no cut-off
    gamers: float = 0.0  # share of people, abler than the rest, who work their way over the cut-off from just below
    caution: float = 0.0  # log-odds taken off every score
    overconfidence: float = 1.0  # multiplies the log-odds of every score
    lottery: float = 0.05  # share that get one whatever their score
    reporting: float = 0.2  # share of positives that are reported whatever the decision
    # Which positives are recorded. all. accepted: those with a yes. patrolled: those with a yes, or reported.
    # presence: the reported, and others in proportion to the whole group's share of yes.
    records: Literal["all", "accepted", "patrolled", "presence"] = "all"
    # records: its own, in which an unseen outcome counts as a failure. truth: unbiased data from outside.
    learns_from: Literal["nothing", "records", "truth"] = "nothing"
    first_retraining: int = 12
    retrain_every: int = 1
    training_lag: int = 2  # months until a month's outcomes can be trained on
    memory: float = 0.75  # weight that the earlier data keep at each month's refit
    harm: float = 0.0  # true log-odds that a group gains each month, per unit of its share of yes above the average


@dataclass(frozen=True)
class SimulatedDecisions:
    """What the process decided and recorded, with one entry per case."""

    score: Floats
    shadow: Floats  # the launch model's score
    selected: Flags
    explored: Flags
    recorded: Flags  # a positive that the organisation knows of
    reported: Flags
    version: Integers
    last_model: Model


def decide(
    cases: SimulatedCases,
    launch: Model,
    process: DecisionProcess,
    rng: np.random.Generator,
    remedy: tuple[int, Model] | None = None,
) -> SimulatedDecisions:
    """`remedy` is a month, and a model that decides from then on and is never retrained."""
    size, groups = len(cases.month), int(cases.group.max()) + 1
    score, version = np.empty(size), np.empty(size, np.int64)
    selected, positive, recorded, reported = (np.empty(size, np.bool_) for _ in range(4))
    explored = rng.random(size) < process.lottery
    shadow = launch.log_odds(cases.inputs, cases.rating)
    gamer = rng.random(size) < process.gamers if process.gamers else np.zeros(size, np.bool_)
    merit = cases.merit + _GAMERS_MERIT * (gamer - process.gamers)
    edges = np.searchsorted(cases.month, np.arange(cases.month[-1] + 2))
    months = [slice(*edges[month : month + 2]) for month in range(len(edges) - 1)]
    learning, deployed, release, harm_done = launch, launch, 1, np.zeros(groups)

    for month, now in enumerate(months):
        age = month - process.first_retraining
        if remedy and month >= remedy[0]:
            deployed, release = remedy[1], release + (month == remedy[0])
        elif process.learns_from != "nothing" and age >= 0 and month >= process.training_lag:
            past = months[month - process.training_lag]
            labels = (recorded if process.learns_from == "records" else positive)[past]
            learning = learning.refit(cases.inputs[past], cases.rating[past], labels.astype(np.float64), process.memory)
            if age % process.retrain_every == 0:
                deployed, release = learning, release + 1

        group, n = cases.group[now], now.stop - now.start
        log_odds = deployed.log_odds(cases.inputs[now], cases.rating[now])
        if cases.adjustment is not None:
            log_odds += cases.adjustment[now]
        cutoff = np.quantile(log_odds, 1 - process.capacity)
        short = cutoff - log_odds
        gained = 1.5 * short * (gamer[now] & (short > 0) & (short < _GAMING_REACH))
        log_odds, shadow[now] = log_odds + gained, shadow[now] + gained
        score[now], version[now] = _published(log_odds, process), release
        if process.proportional:
            selected[now] = (rng.random(n) < process.capacity * score[now] / score[now].mean()) | explored[now]
        else:
            selected[now] = (log_odds >= cutoff) | explored[now]
        share_of_yes = np.bincount(group, selected[now], groups) / np.maximum(np.bincount(group, minlength=groups), 1)

        positive[now] = rng.random(n) < sigmoid(merit[now] + harm_done[group])
        reported[now] = positive[now] & (rng.random(n) < process.reporting)
        recorded[now] = positive[now] & _is_recorded(process, selected[now], reported[now], share_of_yes[group], rng)
        if age >= 0:
            harm_done += process.harm * (share_of_yes - selected[now].mean())
    return SimulatedDecisions(
        score, _published(shadow, process), selected, explored, recorded, reported, version, learning
    )


def _published(log_odds: Floats, process: DecisionProcess) -> Floats:
    return sigmoid(process.overconfidence * log_odds - process.caution)


def _is_recorded(
    process: DecisionProcess, selected: Flags, reported: Flags, presence: Floats, rng: np.random.Generator
) -> Flags:
    match process.records:
        case "all":
            return np.ones_like(selected)
        case "accepted":
            return selected
        case "patrolled":
            return selected | reported
        case "presence":
            return reported | (rng.random(len(selected)) < presence)
