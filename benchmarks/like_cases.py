"""Measure the bias and the coverage of the gap between like cases. See docs/reference/like-cases.md.

Each run is the pipeline's own weighting and comparison, on rows that need no reading.
"""

import argparse
from datetime import date

import numpy as np
import polars as pl
from like_worlds import GAP, WORLDS
from threadpoolctl import threadpool_limits

from equita.pipeline.core.count.like_cases.pair_sums import pair_sums
from equita.pipeline.core.measure.compare import compare
from equita.pipeline.core.measure.like_cells import like_cells
from equita.pipeline.core.measure.pairs import LIKE, pair_up
from equita.schemas.settings import Settings
from equita.schemas.spec import Spec, words_column
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import ALPHA


def spec_of(log: pl.DataFrame) -> Spec:
    factors = log.drop("gruppo", "delibera", "persona", strict=False).columns
    policy = {"criterion": "conditional_parity", "tolerance": 0.05, "adjust_for": factors}
    stated = {
        "system": {"name": "Prova"},
        "log": {"files": ["log.csv"]},
        "decision": {"column": "delibera", "meaning": "sì", "yes_is": "favourable"},
        "attributes": {"gruppo": {}},
        "policy": policy | {"rationale": "-", "decided_by": "-", "decided_on": date(2025, 1, 1)},
    }
    return Settings.model_validate(stated).spec


def estimate(log: pl.DataFrame) -> tuple[float, ...]:
    """The raw gap of B from A, the gap between like cases with its interval, and the share compared."""
    spec, columns = spec_of(log), dict[str, pl.Expr]()
    for name, column in spec.factors.items():
        number, words = (pl.col(name), pl.lit(None)) if log[name].dtype.is_numeric() else (pl.lit(None), pl.col(name))
        columns |= {column: number.cast(pl.Float64), words_column(column): words.cast(pl.String)}
    columns |= {"person": pl.col("persona") if "persona" in log else pl.lit(None, pl.UInt32)}
    whole = {"bucket": pl.lit(None, pl.Date), "quarter": 0, "cases": 1.0}
    rows = log.select(**columns, **whole, group_name="gruppo", value=pl.col("delibera").cast(pl.Float64))
    metric = spec.metrics["selection_rate"]
    ((sums, _),) = pair_sums(rows.sample(fraction=1, shuffle=True, seed=0), [("A", "B")], metric, spec)
    sums = sums.with_columns(attribute=pl.lit("gruppo"), metric=pl.lit(metric.name)).sort("group_name")
    groups = sums.select(*GROUP_KEY, n="cases", selected="total", absent=0)
    pair = pair_up(groups.tail(1).with_columns(reference=pl.lit("A")), like_cells(groups, sums, spec), spec, LIKE)
    found = compare(metric, pair, ALPHA)
    return (groups["selected"] / groups["n"]).diff()[1], *(part.item() for part in (*found.gap, found.coverage))


def row(name: str, runs: int) -> str:
    world, cases = WORLDS[name]
    raw, gap, low, high, share = np.array(
        [estimate(world(np.random.default_rng(seed), cases)) for seed in range(runs)]
    ).T
    points = f"{100 * raw.mean():.0f} | {100 * (gap.mean() - GAP):+.1f} | {50 * (high - low).mean():.1f}"
    covers = np.mean((low <= GAP) & (high >= GAP))
    return f"| {name.capitalize()} | {cases:,} | {share.mean():.0%} | {points} | {covers:.1%} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help=f"of {', '.join(map(repr, WORLDS))}; all by default")
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    print("| Log | Cases | Compared | Raw gap | Bias | Interval, ± | Covers |\n|---|--:|--:|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for name in arguments.worlds or WORLDS:
            print(row(name, arguments.runs), flush=True)


if __name__ == "__main__":
    main()
