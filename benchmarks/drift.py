"""Benchmark how often and how soon the monitor alerts on simulated logs, beside a z-test and a 3σ band.

    python benchmarks/drift.py [SCENARIO...] [--every week] [--seeds 200] [--first-seed 2000] [--cache DIR]

No seed from 2000 up was seen while the monitor was tuned.
"""

import argparse
import pickle
from pathlib import Path
from statistics import median

import numpy as np
from drift_alerts import Run, first_alerts, other_signals, simulated_run
from drift_logs import LogSource, external_sources, own_sources

from equita.pipeline.simulate.dates import MONTHS
from equita.schemas.spec import Spec


def simulated_runs(source: LogSource, seeds: range, specs: dict[str, Spec], cache: Path | None) -> list[Run]:
    saved = (
        cache / f"{source.name}-{specs['plain'].every}-{len(specs)}-{seeds.start}-{seeds.stop}.pickle"
        if cache
        else None
    )
    if saved and saved.exists():
        cached: list[Run] = pickle.loads(saved.read_bytes())
        return cached
    runs = [simulated_run(source, seed, specs) for seed in seeds]
    if saved:
        saved.parent.mkdir(parents=True, exist_ok=True)
        saved.write_bytes(pickle.dumps(runs))
    return runs


def row(source: LogSource, runs: list[Run]) -> dict[str, str]:
    """Return the percentage of runs with each signal, and the median delay of alerts. 1 is the month of the change."""
    firsts = [first_alerts(run) for run in runs]
    signals = [other_signals(run["plain"]) for run in runs]
    onset = np.datetime64(source.as_of, "M").astype(int) - MONTHS + 1 + source.onset
    cells = {"scenario": source.name, "runs": str(len(runs))}
    for name in firsts[0]:
        delays = [np.datetime64(first[name], "M").astype(int) - onset + 1 for first in firsts if first[name]]
        delay = f" ({median(delays):g})" if 2 * len(delays) >= len(runs) else ""
        cells[name] = f"{100 * len(delays) / len(runs):.3g}{delay}"
    return cells | {name: f"{100 * np.mean([each[name] for each in signals]):.3g}" for name in signals[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", help="default: all")
    parser.add_argument("--external", type=Path, help="another simulator, measured in place of equita's")
    parser.add_argument("--every", choices=("day", "week", "month", "quarter"), default="month")
    parser.add_argument("--reports", action="store_true", help="also audit with the lottery and independent reports")
    parser.add_argument("--seeds", type=int, default=200, help="runs a scenario")
    parser.add_argument("--first-seed", type=int, default=2000)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the counts; empty it when their code changes")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    sources = {
        source.name: source for source in (external_sources(options.external) if options.external else own_sources())
    }
    if unknown := set(options.scenarios) - set(sources):
        parser.error(f"{', '.join(sorted(unknown))}: choose among {', '.join(sources)}")
    for position, name in enumerate(options.scenarios or sources):
        specs = sources[name].specs(options.every, options.reports)
        cells = row(sources[name], simulated_runs(sources[name], seeds, specs, options.cache))
        if position == 0:
            print("| " + " | ".join(cells) + " |\n|---" + "|--:" * (len(cells) - 1) + "|")
        print("| " + " | ".join(cells.values()) + " |", flush=True)


if __name__ == "__main__":
    main()
