"""Time `equita mitigate` on a large store, and measure its peak memory. See docs/reference/remedies.md."""

import argparse
import os
import platform
import tempfile
from pathlib import Path

from speed_logs import SETTINGS, Log
from speed_timing import Bench, Row, cost_of, memory_row

MAX_SECONDS = 60
FEATURES = ["income", "debt", "age", "years", "postcode", "contract"]
DISTANCE = """
[individual.features]
income = { weight = 0.1, scale = 5000 }
debt = { weight = 0.2, scale = 0.1 }
age = { weight = 0.05, scale = 10 }
contract = { weight = 0.1 }
"""
# Income and debt carry the score, and the postcode, one of 4,000, is a proxy for the area.
ADD_FEATURES = """
import duckdb
duckdb.sql('''
    SELECT *, (12000 + 30000 * score + 3000 * (sex = 'M')::INT + hash(id, 1) % 15000)::INT AS income,
        round(0.6 - 0.4 * score + (hash(id, 2) % 300) / 1000, 3) AS debt, 20 + hash(id || 'a') % 55 AS age,
        hash(id || 'y') % 30 AS years, printf('%05d', hash(area) % 97 * 1000 + hash(id || 'p') % 800) AS postcode,
        ['permanent', 'fixed-term', 'self-employed', 'retired'][1 + (hash(id || 'c') % 4)::INT] AS contract
    FROM read_csv('plain.csv')''').write_csv('log.csv')
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.rows, options.repeats)
        settings = f"{SETTINGS}log.features = {FEATURES}{DISTANCE}"
        log = Log(bench, options.rows, settings)
        (log.folder / "log.csv").rename(log.folder / "plain.csv")
        cost_of(log.folder, "-c", ADD_FEATURES)
        log.run()
        cost = bench.median(lambda: cost_of(log.folder, "-m", "equita.pipeline", "mitigate"))
    work = f"mitigate on {options.rows:,} rows"
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(Row(work, str(cost), f"{cost.seconds:.1f} s", f"under {MAX_SECONDS} s", cost.seconds < MAX_SECONDS))
    print(memory_row(work, cost))


if __name__ == "__main__":
    main()
