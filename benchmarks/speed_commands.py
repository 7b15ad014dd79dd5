"""The speed table's rows for small work, where the fixed costs decide: each command, the report and `audit`."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from speed_logs import Log
from speed_timing import Bench, Row, cost_of

_COMMANDS = (["--help"], ["status"], ["sql", "FROM criteria"], ["alerts"], ["incidents"], ["report"])
_COMPAS_ROWS, _COMPAS_DAYS, _COMPAS_GROUPS = 7_214, 730, 6
# Prints the CPU seconds of the imports and the first call, and the median of the later calls.
_AUDIT = """
import statistics, time, polars
from equita.pipeline import audit
frame, ends = polars.read_csv("log.csv"), []
for _ in range(6):
    audit(frame, "equita.toml")
    ends.append(time.process_time())
print(ends[0], statistics.median(end - start for start, end in zip(ends, ends[1:])))
"""


def _small_log(bench: Bench) -> Log:
    return Log(bench, _COMPAS_ROWS, days=_COMPAS_DAYS, areas=[f"Area {i}" for i in range(_COMPAS_GROUPS)])


def each_command(bench: Bench) -> Iterator[Row]:
    """On the demo's workspace, but for those that start from a log."""

    def command(*arguments: object) -> tuple[object, ...]:
        return "-m", "equita.pipeline", *arguments

    log, demo = _small_log(bench), bench.new_folder() / "demo"
    costs = {
        f"A first run on {log.rows:,} rows": bench.median(log.first_run),
        "`equita init`": bench.median(lambda: cost_of(bench.new_folder(), *command("init", log.folder / "log.csv"))),
        "`equita demo`, once": cost_of(demo.parent, *command("demo", demo)),
    }
    for arguments in _COMMANDS:
        costs[f"`equita {arguments[0]}` on the demo"] = bench.median(partial(cost_of, demo, *command(*arguments)))
    yield from (Row(work, str(cost), f"{cost.cpu_seconds:.2f} s of CPU") for work, cost in costs.items())


def small_audit(bench: Bench) -> Iterator[Row]:
    log = _small_log(bench)
    first, later = map(float, subprocess.check_output([sys.executable, "-c", _AUDIT], cwd=log.folder).split())
    work = f"`audit` on {log.rows:,} rows, as many as COMPAS has, after imports"
    yield Row(work, f"CPU {first:.1f} s with the imports", f"{later:.2f} s of CPU")
