"""Time a process, and word the result as a row of the speed table."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s (CPU {self.cpu_seconds:.1f} s)"


def cost_of(folder: Path, *arguments: object) -> Cost:
    """Run Python as a process of its own, so that its time includes its imports and its memory is its own."""
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=folder, stdout=said, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            said.seek(0)
            sys.exit(said.read())
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak_bytes / 1e9)


@dataclass(frozen=True)
class Bench:
    """What each measure is given."""

    scratch: Path
    rows: int  # 10 million by default; each measure states its size as a multiple of this
    repeats: int

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def median(self, once: Callable[[], Cost]) -> Cost:
        return sorted(once() for _ in range(self.repeats))[self.repeats // 2]


@dataclass(frozen=True)
class Row:
    work: str
    times: str
    result: str
    target: str = "none"
    met: bool | None = None

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return f"| {self.work} | {self.times} | {self.result} | {self.target} | {verdict} |"


def ratio_row(work: str, ours: Cost, theirs: Cost, at_most: float | None = None, in_plain: bool = False) -> Row:
    ratio = ours.cpu_seconds / theirs.cpu_seconds if in_plain else ours.seconds / theirs.seconds
    cells = work, f"{ours} against {theirs}", f"{ratio:.2f} {'plain' if in_plain else 'times'}"
    return Row(*cells, f"at most {at_most:.2g}", ratio <= at_most) if at_most else Row(*cells)


def memory_row(work: str, run: Cost, at_most: float = 1.5) -> Row:
    peak = run.gigabytes
    return Row(f"Peak memory, {work}", str(run), f"{peak:.2f} GB", f"at most {at_most} GB", peak <= at_most)
