"""Measure how often a gap's 95% interval holds the true gap when people come back. See docs/reference/methods.md.

Each run is a month of one log, with people of its own, so that one count serves all the runs.
"""

import argparse
import sys
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure import measure
from equita.pipeline.read.dataframes import as_polars
from equita.pipeline.settings_file import parse_settings
from equita.pipeline.store import count_store, load_frame, open_memory_store
from equita.schemas.counts import Counts

RATES = np.array([0.60, 0.55])  # of groups A and B
CORRELATION = 0.5  # between two decisions on one person
SETTINGS = {
    "system": {"name": "Coverage", "simulated": True},
    "log": {"files": ["the frame"], "person": "person", "time": "day"},
    "decision": {"column": "decision", "meaning": "prestito concesso", "yes_is": "favourable"},
    "attributes": {"group": {"reference": "A"}},
    "policy": {
        "criterion": "demographic_parity",
        "tolerance": 0.05,
        "min_cases": 10,
        "rationale": "Dati simulati.",
        "decided_by": "Benchmark",
        "decided_on": date(2022, 1, 1),
    },
}
MIN_COVERAGE, MAX_WIDTH = 0.93, 1.1
SPREAD_RUNS = 20_000


@dataclass(frozen=True)
class Design:
    people: int  # in each group
    cases_each: int
    unequal: bool  # the numbers of cases are geometric, with that mean

    def draw(self, runs: int, random: np.random.Generator) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Each person's number of cases and chance of a yes, as [run, group, person]."""
        shape, strength = (runs, 2, self.people), 1 / CORRELATION - 1
        cases = random.geometric(1 / self.cases_each, shape) if self.unequal else np.full(shape, self.cases_each)
        return cases, random.beta(strength * RATES[:, None], strength * (1 - RATES[:, None]), shape)

    def needed_width(self, random: np.random.Generator) -> float:
        """The width that holds 95% of the gaps of many more runs, worked out without the product."""
        cases, chance = self.draw(SPREAD_RUNS, random)
        rates = random.binomial(cases, chance).sum(2) / cases.sum(2)
        return float(2 * np.quantile(abs(np.diff(rates) - np.diff(RATES)), 0.95))

    def log(self, runs: int, random: np.random.Generator) -> pl.DataFrame:
        cases, chance = self.draw(runs, random)
        person = np.repeat(np.arange(cases.size), cases.ravel())
        months = np.datetime64("1975-01") + (person // (2 * self.people)).astype("timedelta64[M]")
        return pl.DataFrame(
            {
                "person": person,
                "day": months.astype("datetime64[D]"),
                "group": pl.Series(["A", "B"]).gather(person // self.people % 2),
                "decision": (random.random(len(person)) < chance.ravel()[person]).astype(np.int8),
            }
        )


def intervals(log: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each run's gap as the product measures it, with log.person and without."""
    settings = parse_settings(SETTINGS, None)
    with open_memory_store() as store:
        load_frame(store, settings, as_polars(log, settings))
        counts = count_store(store, settings, date(2025, 12, 31)).counts.map_windows(
            lambda rows: rows.filter(grain="month")
        )

    def gaps(counts: Counts) -> pl.DataFrame:
        return measure(counts, settings.spec)["gaps"].filter(metric="selection_rate")

    return gaps(counts), gaps(replace(counts, person_sums=counts.person_sums.clear()))


def coverage(gaps: pl.DataFrame) -> float:
    truth = float(RATES[1] - RATES[0])
    return float(((gaps["ci_low"] <= truth) & (gaps["ci_high"] >= truth)).sum() / gaps.height)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, choices=range(1, 601), metavar="N", help="runs per row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    designs = [Design(100, cases, False) for cases in (1, 3, 12, 36)]
    designs += [Design(100, cases, True) for cases in (3, 12, 36)] + [Design(20, 12, False), Design(20, 12, True)]
    print("| People a group | Cases a person | Coverage | Width, over that needed | Coverage without `log.person` |")
    print("|--:|---|--:|--:|--:|")
    missed = False
    for position, design in enumerate(designs):
        random = np.random.default_rng([options.seed, position])
        ours, independent = intervals(design.log(options.runs, random))
        width = (ours["ci_high"] - ours["ci_low"]).to_numpy().mean() / design.needed_width(random)
        missed |= coverage(ours) < MIN_COVERAGE or width > MAX_WIDTH
        cases = f"{design.cases_each}{' on average' if design.unequal else ''}"
        print(
            f"| {design.people} | {cases} | {coverage(ours):.1%} | {width:.2f} | {coverage(independent):.1%} |",
            flush=True,
        )
    if missed:
        sys.exit(f"MISSED: coverage must be at least {MIN_COVERAGE:.0%}, and the width at most {MAX_WIDTH}.")


if __name__ == "__main__":
    main()
