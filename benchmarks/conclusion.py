"""Measure how often page one is red or green on logs whose truth is known. See docs/reference/conclusion.md.

Each run is a whole `audit`, under default settings.
"""

import argparse
import logging
from collections import Counter
from statistics import fmean

from conclusion_worlds import AS_OF, WORLDS, World

from equita.pipeline import audit


def row(name: str, world: World, seeds: range) -> str:
    standings, errors = Counter[str](), []
    for seed in seeds:
        result = audit(*world.draw(seed), AS_OF)
        standings[result["conclusion"]["standing"].item()] += 1
        if world.gap:
            errors += [abs(gap) - world.gap for gap in result["findings"]["gap"].head(1).drop_nulls()]
    red, green = (f"{100 * standings[standing] / len(seeds):g}%" for standing in ("beyond", "within"))
    error = f"{fmean(errors) / world.unit:+.1f}" if errors else ""
    return f"| {name.capitalize()} | {world.truth} | {world.monthly:,} | {world.months} | {red} | {green} | {error} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help=f"of {', '.join(map(repr, WORLDS))}; all by default")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=1000)
    options = parser.parse_args()
    logging.getLogger("equita").setLevel(logging.ERROR)
    print("| World | Truth | Cases a month | Months | Red | Green | Error of the headline |")
    print("|---|---" + "|--:" * 5 + "|")
    for name in options.worlds or WORLDS:
        print(row(name, WORLDS[name], range(options.first_seed, options.first_seed + options.runs)), flush=True)


if __name__ == "__main__":
    main()
