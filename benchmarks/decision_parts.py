"""Measure the coverage of the intervals for overrides, stages and amounts, and false alerts on a steady log with all
three. See docs/reference/decision-parts.md.

One count serves many runs: for coverage each run is a day of one log, and for alerts it is a pair of groups.
"""

import argparse
from collections import Counter
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import ndtr

from equita.pipeline.core.measure import measure
from equita.pipeline.core.monitor.run_monitor import run_monitor
from equita.pipeline.read.dataframes import as_polars
from equita.pipeline.settings_file import parse_settings
from equita.pipeline.store import count_store, load_frame, open_memory_store
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec

AS_OF, FIRST_DAY = date(2024, 12, 31), np.datetime64("2010-01-01")
GAP, TOLERANCE = 50, 0.05  # group B's true gaps are the tolerances: in the amounts, the first stage and the overrides
SKEWS = {"normal": 0, "lognormal_0.5": 0.5, "lognormal_1": 1, "lognormal_2": 2}  # each has mean 500
SIZES = {"30 against 300": (30, 300, 1), "300 against 300": (300, 300, 1), "the same, 5 a person": (300, 300, 5)}


def simulated(
    rng: np.random.Generator, is_b: NDArray[np.bool_], each: int, lowered: tuple[float, float]
) -> pl.DataFrame:
    """A case for each flag. Each run of `each` cases is one person's, and shares half of its variance."""

    def normal() -> NDArray[np.float64]:
        return (rng.normal(size=len(is_b) // each).repeat(each) + rng.normal(size=len(is_b))) / np.sqrt(2)

    passed, dear = ndtr(normal()) < 0.8 - TOLERANCE * is_b, rng.random(len(is_b)) < 0.4 + 0.2 * is_b
    kept = ndtr(normal()) >= np.where(is_b, *lowered)
    amounts = {
        name: GAP * is_b + (500 * np.exp(skew * normal() - skew**2 / 2) if skew else 500 + 150 * normal())
        for name, skew in SKEWS.items()
    }
    # The model advises only on those who passed, and always says yes, so that the true change is the share lowered.
    columns = {"stage": passed, "advice": np.where(passed, "1", ""), "decision": passed & kept}
    others = {"segment": dear.astype(int), "person": np.arange(len(is_b)) // each}
    return pl.DataFrame(columns | amounts | others | {"by_segment": amounts["lognormal_0.5"] + 300 * dear})


def counted(rows: pl.DataFrame, amounts: list[str], every: str, people: bool) -> tuple[Counts, Spec]:
    amount = {"higher_is": "adverse", "tolerance": GAP}
    tables: dict[str, Any] = {
        "system": {"name": "Decision parts", "simulated": True},
        "log": {"files": ["the frame"], "time": "day", "segment": "segment"} | ({"person": "person"} if people else {}),
        "windows": {"every": every},
        "decision": {"column": "decision", "meaning": "prestito concesso", "yes_is": "favourable"},
        "recommendation": {"column": "advice"},
        "stages": {"stage": {}},
        "amounts": {
            name: amount | {"compare": "within_segments" if name == "by_segment" else "all"} for name in amounts
        },
        "attributes": {"group": {"reference": "A0"}},
        "policy": {
            "criterion": "demographic_parity",
            "tolerance": TOLERANCE,
            "rationale": "Dati simulati.",
            "decided_by": "Benchmark",
            "decided_on": date(2022, 1, 1),
        },
    }
    settings = parse_settings(tables, None)
    with open_memory_store() as store:
        load_frame(store, settings, as_polars(rows, settings))
        return count_store(store, settings, AS_OF).monitor_counts, settings.spec


def coverages(runs: int, b: int, a: int, each: int) -> dict[str, float]:
    rng, is_b = np.random.default_rng(0), np.tile(np.arange(a + b) < b, runs)
    keys = {"group": np.where(is_b, "B0", "A0"), "day": FIRST_DAY + np.arange(runs).repeat(a + b)}

    def measured(lowered: tuple[float, float], amounts: list[str]) -> dict[str, pl.DataFrame]:
        rows = simulated(rng, is_b, each, lowered).hstack(pl.DataFrame(keys))
        tables = measure(*counted(rows, amounts, "day", people=each > 1))
        return {name: view.filter(group_name="B0") for name, view in tables.items() if "group_name" in view}

    def covered(rows: pl.DataFrame, truth: float, ends: str = "ci") -> float:
        return float(rows.select(((pl.col(f"{ends}_low") <= truth) & (truth <= pl.col(f"{ends}_high"))).mean()).item())

    common, rare = measured((0.15, 0.1), [*SKEWS, "by_segment"]), measured((0.02, 0.005), [])
    return {
        "Overrides, 15% against 10%": covered(common["overrides"], -0.05),
        "Overrides, 2% against 0.5%": covered(rare["overrides"], -0.015),
        "A stage, 75% against 80%": covered(common["stage_gaps"].filter(stage="stage"), -TOLERANCE),
        **{f"An amount, {name}": covered(common["amount_gaps"].filter(amount=name), GAP) for name in SKEWS},
        "Within segments, lognormal_0.5": covered(common["amount_gaps"].filter(amount="by_segment"), GAP, "within"),
        **{
            f"Flagged as extreme, {name}": common["amount_gaps"].filter(amount=name)["extreme_values"].sum() / runs
            for name in list(SKEWS)[2:]
        },
    }


def false_alerts(runs: int, b: int = 50, a: int = 250, months: int = 36) -> Counter[str]:
    """The runs with any drift, and those with a level alert on a further metric."""
    is_b, run = np.tile(np.arange(a + b) < b, runs * months), np.arange(runs).repeat(months * (a + b))
    month = np.datetime64("2022-01") + np.tile(np.arange(months).repeat(a + b), runs).astype("timedelta64[M]")
    rows = simulated(np.random.default_rng(0), is_b, 1, (0.15, 0.1)).with_columns(
        day=pl.Series(month.astype("datetime64[D]")),
        group=pl.Series(np.where(is_b, "B", "A")) + pl.Series(run).cast(str),
    )
    counts, spec = counted(rows, ["lognormal_1", "by_segment"], "month", people=False)
    raised: Counter[str] = Counter()
    for number in range(runs):
        pair = pl.col("group_name").is_in([f"A{number}", f"B{number}"])
        own = Counts.from_tables(
            {name: t.filter(pair) for name, t in counts.tables.items() if "group_name" in t}
            | {"model_versions": counts.model_versions}
        )
        own = replace(own, groups=own.groups.with_columns(is_reference=pl.col("group_name") == f"A{number}"))
        alerts = run_monitor(own, spec, AS_OF, {}).candidates
        raised.update({alert.kind.value for alert in alerts if alert.kind == "drift" or ":" in (alert.metric or "")})
    return raised


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="for coverage; 4,000 at most")
    parser.add_argument("--alert-runs", type=int, default=200, help="250 at most")
    arguments = parser.parse_args()
    if arguments.runs:
        columns = [coverages(arguments.runs, *size) for size in SIZES.values()]
        print(f"| Cases of the two groups | {' | '.join(SIZES)} |\n|---|{'--:|' * len(SIZES)}")
        for name in columns[0]:
            print(f"| {name} | {' | '.join(f'{column[name]:.1%}' for column in columns)} |", flush=True)
    if runs := arguments.alert_runs:
        raised = false_alerts(runs)
        print(f"\nOf {runs} steady logs, {raised['drift']} had a drift and {raised['level']} a level alert.")


if __name__ == "__main__":
    main()
