"""Kill `run`, `erase`, `unload` and `report --final` at random moments, and check that repeating each one recovers.

The libraries are imported once, and every command runs in a fork, so a kill falls in the work and not in the imports.
This process itself computes nothing: a fork would not inherit the threads of DuckDB and polars.
"""

import argparse
import hashlib
import importlib
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from equita.pipeline import cli
from equita.pipeline.database import connect

SETTINGS = """
system = { name = "Benchmark", simulated = true, retention_days = 200 }
log = { files = ["log*.csv"], id = "id", time = "day" }
decision = { column = "decision", meaning = "prestito concesso", yes_is = "favourable" }
attributes = { sex = {} }

[policy]
criterion = "demographic_parity"
tolerance = 0.05
rationale = "Dati simulati."
decided_by = "Benchmark"
decided_on = 2022-01-01
"""
ERASED = "PERSONA-00850"
RUN = ("run", "--no-report", "--as-of", "2024-12-31")
# Each starts from the folder as it is after so many runs on the second night's files: one that has grown and two new
# ones. The first run loads them, and the second archives their old rows.
COMMANDS = ((0, RUN), (1, RUN), (2, ("erase", ERASED)), (2, ("unload", "log-2.csv")), (2, ("report", "--final")))
VIEWS = ("group_counts", "gaps", "criteria", "alerts", "loads", "reconciliation", "quarantine_counts")
PRELOADED = ("runner.job", "runner.erase", "runner.unload", "runner.reporting", "runner.verify", "settings_file")


def write_log(path: Path, numbers: range, seed: int) -> None:
    rng, lines = random.Random(seed), ["id,day,sex,decision"]
    for number in numbers:
        decision = "?" if rng.random() < 0.02 else int(rng.random() < (0.3, 0.6)[number % 2])
        lines.append(
            f"PERSONA-{number:05},2024-{1 + number // 100:02}-{1 + number % 28:02},{'FM'[number % 2]},{decision}"
        )
    path.write_text("\n".join(lines) + "\n")


def in_fork(folder: Path, work: Callable[[], object], kill_after: float | None = None) -> int:
    """Do the work in a child process, in `folder`, and return its exit code: negative if it was killed."""
    if not (child := os.fork()):
        code = 1
        try:
            os.chdir(folder)
            output = os.open(folder.parent / "output.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            os.dup2(output, 1)
            os.dup2(output, 2)
            work()
            code = 0
        except SystemExit as stop:
            code = int(stop.code or 0)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(code)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def finish(folder: Path, command: tuple[str, ...], times: int = 1) -> str:
    """Run the command to its end, and return the published figures as text."""

    def work() -> None:
        for _ in range(times):
            try:
                cli.main(command)
            except SystemExit as stop:
                if stop.code:
                    raise
        with connect(Path("out/metrics.duckdb"), read_only=True) as metrics:
            figures = [metrics.sql(f"FROM {view} ORDER BY ALL").fetchall() for view in VIEWS]
        signed = {json.loads(path.read_bytes())["counts_sha256"] for path in Path("out/records").glob("[0-9]*.json")}
        Path("figures.txt").write_text(repr((figures, sorted(signed))))

    if code := in_fork(folder, work):
        raise RuntimeError(f"exit {code}: {(folder.parent / 'output.txt').read_text()}")
    return (folder / "figures.txt").read_text()


def report_faults(workspace: Path, must_be_whole: bool) -> list[str]:
    """No draft is ever written here, so each report's file must be in a record, and at the end each recorded file."""
    recorded = {
        name: sha256
        for record in workspace.glob("records/[0-9]*.json")
        for name, sha256 in json.loads(record.read_bytes())["files"].items()
    }
    found = {
        path.relative_to(workspace).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in workspace.glob("reports/*/relazione*")
    }
    faults = [f"{name} has no record" for name in found if found[name] != recorded.get(name)]
    return faults + [f"{name} is missing" for name in recorded if must_be_whole and name not in found]


def recovery_faults(folder: Path, command: tuple[str, ...], times: int, undisturbed: str) -> list[str]:
    workspace = folder / "out"
    faults = report_faults(workspace, must_be_whole=False)
    try:
        if finish(folder, command, times) != undisturbed:
            faults.append("the figures differ")
    except RuntimeError as error:
        faults.append(str(error))
    if ERASED in command:
        files = (path for path in workspace.rglob("*") if path.is_file())
        faults += [f"{path.name} holds the erased id" for path in files if ERASED.encode() in path.read_bytes()]
    return faults + report_faults(workspace, must_be_whole=True)


def prepare(root: Path) -> list[Path]:
    """The folder before the second night, and after one and two runs."""
    before, loaded, archived = folders = [root / name for name in ("before", "loaded", "archived")]
    before.mkdir()
    (before / "equita.toml").write_text(SETTINGS)
    write_log(before / "log-1.csv", range(400), seed=1)
    finish(before, (*RUN[:-1], "2024-04-30"))
    write_log(before / "log-1.csv", range(900), seed=1)
    write_log(before / "log-2.csv", range(800, 1100), seed=2)
    write_log(before / "log-3.csv", range(1000, 1200), seed=3)
    finish(fresh_copy(before, loaded), RUN)
    finish(fresh_copy(loaded, archived), RUN)
    return folders


def fresh_copy(source: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    return Path(shutil.copytree(source, target))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int, nargs="?", default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for module in PRELOADED:
        importlib.import_module(f"equita.pipeline.{module}")
    rng, failures = random.Random(arguments.seed), 0
    with tempfile.TemporaryDirectory() as root:
        folders, trial = prepare(Path(root)), Path(root, "trial")
        for position, (runs, command) in enumerate(COMMANDS):
            # A killed run may or may not have seen the old rows, so the two are compared once both have archived them.
            start, times = folders[runs], 1 if runs else 2
            undisturbed = finish(fresh_copy(start, trial), command, times)
            began = time.perf_counter()
            finish(fresh_copy(start, trial), command)
            seconds, recovered = time.perf_counter() - began, 0
            kills = len(range(position, arguments.kills, len(COMMANDS)))
            for _ in range(kills):
                moment = rng.uniform(0, seconds)
                while in_fork(fresh_copy(start, trial), partial(cli.main, command), moment) >= 0:
                    moment = rng.uniform(0, moment)  # it had finished, so that was no kill
                faults = recovery_faults(trial, command, times, undisturbed)
                recovered += not faults
                for fault in faults:
                    print(f"{command[0]}, killed after {moment:.3f} s: {fault}", flush=True)
            print(f"{' '.join(command)} ({seconds:.1f} s): {recovered} of {kills} kills recovered", flush=True)
            failures += kills - recovered
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
