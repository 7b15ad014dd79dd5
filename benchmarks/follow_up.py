"""Measure how often `follow_up` gives each result, on gaps whose truth is known. See docs/reference/incidents.md.

Each run draws two groups' monthly counts, and is judged by the pipeline's own rule at the end of every month.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np

from equita.pipeline.core.follow_up.course import Course
from equita.pipeline.core.follow_up.rule import closed_by_itself, since_remedy, worse_since
from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.compare import Comparison, compare
from equita.pipeline.core.measure.pairs import Pairs
from equita.schemas.follow_up import Change
from equita.schemas.periods import shift
from equita.schemas.vocabulary import ALPHA, METRICS

BEFORE, AFTER = 15, 24  # months
MONTHS = [shift(date(2020, 1, 1), "month", number) for number in range(BEFORE + AFTER)]
RULES = VerdictRules(tolerance=0.05, min_ratio=None, min_cases=30, harmful_error="tpr", score=None, outcome=None)


class World(NamedTuple):
    after: float  # the true gap from the decision on
    before: float = 0.15
    cases: int = 1000  # a month, in each group
    swing: float = 0.02  # the standard deviation of the true gap from month to month
    persistence: float = 0  # the correlation of one month's swing with the next
    bad_quarter: float = 0  # added to the gap in the three months before the decision
    recorded: bool = True  # as a remedy


WORLDS = {
    "Closed": World(0),
    "Closed, 300 cases a month": World(0, cases=300),
    "Closed, with swings that persist": World(0, persistence=0.5),
    "Closed, with no recorded remedy": World(0, recorded=False),
    "At the tolerance": World(0.05),
    "At the tolerance, 20,000 cases a month": World(0.05, cases=20_000),
    "At the tolerance, with swings that persist": World(0.05, persistence=0.5),
    "At the tolerance all along, with no remedy": World(0.05, before=0.05, recorded=False),
    "Halved, to 7.5 points": World(0.075),
    "Unchanged": World(0.15),
    "Unchanged, after a quarter that was 3 points worse": World(0.15, bad_quarter=0.03),
    "Widened to 22 points": World(0.22),
    "Reversed to 10 points": World(-0.10),
}


def courses(world: World, seed: int) -> Iterator[Course]:
    """The gap's course at the end of each month after the decision."""
    rng, swings = np.random.default_rng(seed), np.zeros(len(MONTHS))
    for at, shock in enumerate(rng.normal(0, world.swing, len(MONTHS))):
        kept = world.persistence if at else 0
        swings[at] = kept * swings[at - 1] + np.sqrt(1 - kept**2) * shock
    gaps = np.repeat([world.before, world.after], [BEFORE, AFTER]) + swings
    gaps[BEFORE - 3 : BEFORE] += world.bad_quarter
    yeses = rng.binomial(world.cases, [0.6 - gaps, np.full(len(gaps), 0.6)]).astype(float)

    def compared(selected: np.ndarray, cases: int) -> Comparison:
        first, second = ({"selected": own, "n": np.full(own.shape, float(cases))} for own in selected)
        return compare(METRICS["selection_rate"], Pairs.of_sides(first, second, RULES), ALPHA)

    @cache
    def over(first: date, last: date) -> Comparison:
        own = yeses[:, MONTHS.index(first) : MONTHS.index(last) + 1]
        return compared(own.sum(1, keepdims=True), world.cases * own.shape[1])

    # A year tells what is found. The second is for a gap at the tolerance, which gets a further chance to pass.
    for end in range(BEFORE + 1, BEFORE + (AFTER if world.after == RULES.tolerance else 12) + 1):
        yield Course(MONTHS[:end], compared(yeses[:, :end], world.cases), over)


def outcomes(world: World, seed: int) -> set[str]:
    """The result after a year, whether it was resolved at any time, and whether an acceptance would have ended."""
    found, day = set[str](), MONTHS[BEFORE]
    for months, course in enumerate(courses(world, seed), 1):
        progress = since_remedy(course, day, course, day) if world.recorded else closed_by_itself(course, course, day)
        if progress and months == 12:
            found.add(progress.result)
        if progress and progress.result == Change.RESOLVED:
            found.add("ever")
        if months <= 12 and worse_since(course, day):
            found.add("reopened")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--first-seed", type=int, default=10_000)
    options = parser.parse_args()
    results = Change.RESOLVED, Change.NARROWED, Change.UNCHANGED, Change.WIDENED, Change.REVERSED
    print(f"| The gap | {' | '.join(f'`{result}`' for result in results)} | Ever `resolved` | An acceptance ends |")
    print("|---" + "|--:" * 7 + "|")
    for name, world in WORLDS.items():
        seeds = range(options.first_seed, options.first_seed + options.runs)
        counts = Counter(each for seed in seeds for each in outcomes(world, seed))
        shares = (f"{100 * counts[column] / options.runs:.3g}" for column in (*results, "ever", "reopened"))
        print(f"| {name} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    main()
