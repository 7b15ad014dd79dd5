"""Benchmark how often an alert's cause is named rightly, wrongly or not at all, on simulated counts.

    python benchmarks/causes.py [--seeds 200] [--first-seed 2000]

Each log has 24 months, two groups and 20 levels. From month 19 the group's rate falls, and the monitor itself finds
the drift and its start. Where it raises no alert, the true start stands in, so that every run counts.
The test was tuned on seeds under 2,000.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from scipy.special import expit, logit

from equita.pipeline.core.count.breakdown import Breakdown
from equita.pipeline.core.monitor.candidates import AlertCandidate
from equita.pipeline.core.monitor.causes import find_causes
from equita.pipeline.core.monitor.drift import check_drift
from equita.pipeline.core.monitor.history import histories
from equita.schemas.alerts import Kind
from equita.schemas.counts import Counts
from equita.schemas.periods import shift
from equita.schemas.spec import AttributeSpec, Spec
from equita.schemas.views import counts as views
from equita.schemas.views.causes import BREAKDOWN_COUNTS
from equita.schemas.vocabulary import ALPHA

LEVELS, MONTHS, START = 20, 24, 18
WINDOWS = [shift(date(2023, 1, 1), "month", month) for month in range(MONTHS)]
NO_COUNTS = {view.name: view.frame() for view in views.VIEWS}
TRUE_ALERT = AlertCandidate(
    Kind.DRIFT, WINDOWS[START], WINDOWS[-1], "g", "F", "M", "selection_rate", started_in=WINDOWS[START], gap_before=0
)
SPEC = Spec(
    criterion="demographic_parity",
    tolerance=0.05,
    min_cases=30,
    hide_below=10,
    yes_is="favourable",
    attributes={"g": AttributeSpec("M")},
    groupings={"g": ("g",)},
    score=None,
    outcome=None,
    every="month",
    dated=True,
    segmented=False,
    versioned=False,
    lottery_among=None,
    features=(),
    breakdown=("branch",),
)


@dataclass(frozen=True)
class World:
    change: Callable[[np.ndarray], np.ndarray]  # from the group's rates to those after the start
    planted: bool = False  # the change is in the first level alone
    share: float = 0.25  # of all cases, in the first level; the others' sizes are random
    cases: int = 2000  # a month, in each group
    shocks: float = 0  # the deviation, in log-odds, of each level's own monthly swings
    later_share: float | None = None  # the first level's share of the group after the start; its rate is then low


WORLDS = {
    "One level with 25% of the cases falls by 30 points": World(lambda p: p - 0.3, planted=True),
    "One with 5% falls by 30 points": World(lambda p: p - 0.3, planted=True, share=0.05),
    "The first, with monthly swings in every level": World(lambda p: p - 0.3, planted=True, shocks=0.3),
    "All fall by 10 points": World(lambda p: p - 0.1),
    "All fall by 10 points, with monthly swings": World(lambda p: p - 0.1, shocks=0.3),
    "All fall by a third, with 200,000 cases a month": World(lambda p: p * 2 / 3, cases=200_000),
    "The group moves to a level with a low rate": World(lambda p: p, later_share=0.55),
}


def simulate(world: World, seed: int) -> pl.DataFrame:
    """Return rows of `breakdown_counts`. The arrays are [month, F or M, level]."""
    rng, shape = np.random.default_rng(seed), (MONTHS, 2, LEVELS)
    sizes = rng.dirichlet(np.full(LEVELS - 1, 3))
    weights = np.tile(np.append(world.share, (1 - world.share) * sizes), (MONTHS, 2, 1))
    rates = np.tile(rng.uniform(0.4, 0.85, LEVELS), (MONTHS, 2, 1))
    changed = np.s_[START:, 0, : 1 if world.planted else LEVELS]
    rates[changed] = world.change(rates[changed])
    if world.later_share:
        rates[..., 0], weights[START:, 0] = 0.25, np.append(world.later_share, (1 - world.later_share) * sizes)
    n = rng.multinomial(world.cases, weights)
    selected = rng.binomial(n, expit(logit(rates) + rng.normal(0, world.shocks, shape)))
    month, side, level = np.indices(shape).reshape(3, -1)
    columns = {"window_start": pl.Series(WINDOWS)[month], "group_name": pl.Series(["F", "M"])[side], "level": level}
    rows = pl.DataFrame(columns | {"n": n.ravel(), "selected": selected.ravel()}).filter(pl.col("n") > 0)
    constants = {"grain": "month", "attribute": "g", "dimension": "branch", "tp": 0, "fp": 0, "fn": 0, "tn": 0}
    return BREAKDOWN_COUNTS.conform(rows.with_columns(**{name: pl.lit(value) for name, value in constants.items()}))


def find_alert(by_level: pl.DataFrame) -> tuple[Counts, AlertCandidate | None]:
    totals = by_level.group_by("grain", "window_start", "attribute", "group_name").agg(pl.sum("n", "selected"))
    zeros = (pl.lit(0).alias(name) for name in views.GROUP_COUNTS.columns if name not in totals.columns)
    groups = [{"attribute": "g", "group_name": name, "is_reference": name == "M"} for name in "FM"]
    given = {
        "group_counts": views.GROUP_COUNTS.conform(totals.with_columns(zeros)),
        "groups": views.GROUPS.frame(groups),
    }
    counts = Counts.from_tables(NO_COUNTS | given)
    checks = check_drift(histories(counts, SPEC, date(2024, 12, 31), {})[0], ALPHA)
    return counts, next((found for checked in checks for found in checked.candidates), None)


def one_run(world: World, seed: int) -> list[bool]:
    """Whether the monitor alerted; then, at the log's end and on the alert's first night, what was named."""
    by_level = simulate(world, seed)
    counts, found = find_alert(by_level)
    results, planted = [found is not None], {"0"} if world.planted else set()
    alert = vars(found or TRUE_ALERT) | {"id": 1, "grain": "month"}
    for last_seen in (alert["last_seen_in"], alert["raised_in"]):
        breakdown = Breakdown(monitor_counts={"branch": by_level})
        causes = find_causes(alert | {"last_seen_in": last_seen}, breakdown, counts, SPEC)
        named, mix = set(causes.filter("named")["level"]), causes["mix_share"].sum()
        results += [bool(named & planted), bool(named - planted), mix >= 0.5]
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=2000)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    print("| Change | Alert raised | Right level named | A wrong one | Put down to mix |\n|---|--:|--:|--:|--:|")
    for name, world in WORLDS.items():
        alerts, *shares = 100 * np.mean([one_run(world, seed) for seed in seeds], axis=0)
        cells = [f"{at_end:.3g} ({at_first:.3g})" for at_end, at_first in zip(shares[:3], shares[3:], strict=True)]
        print(f"| {name} | {alerts:.3g} | {cells[0] if world.planted else ''} | {' | '.join(cells[1:])} |", flush=True)


if __name__ == "__main__":
    main()
