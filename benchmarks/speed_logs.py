"""The simulated logs that the speed benchmark times, and `equita run` on them."""

import shutil
import subprocess
import sys
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from speed_timing import Bench, Cost, Row, cost_of, ratio_row

# In dotted keys, so that one more line adds a setting.
SETTINGS = """
system = { name = "Benchmark", simulated = true }
log.files = ["log*.*"]
log.id = "id"
log.time = "day"
score.column = "score"
score.is_probability = true
decision = { column = "decision", meaning = "prestito concesso", yes_is = "favourable" }
attributes.sex = {}
attributes.area = {}
outcome.column = "outcome"
outcome.meaning = "prestito rimborsato"
outcome.yes_predicts = "yes"
outcome.stands_for = "capacità di rimborso"
outcome.caveat = "Dati simulati."
outcome.observed_for = "all"
outcome.horizon_days = 0
policy.criterion = "equalized_odds"
policy.tolerance = 0.05
policy.rationale = "Dati simulati."
policy.decided_by = "Benchmark"
policy.decided_on = 2022-01-01
policy.intersections = [["sex", "area"]]
"""

AREAS = ["Nord-ovest", "Nord-est", "Centro", "Sud", "Isole"]
LAST_DAY = date(2024, 12, 31)

_COUNTED = """
import duckdb
query = "SELECT sum(n) FROM group_counts WHERE grain = 'all' AND attribute = 'area'"
print(duckdb.connect("out/metrics.duckdb", read_only=True).sql(query).fetchall()[0][0])
"""


def rows_sql(first: int, rows: int, first_day: date, days: int, areas: list[str] = AREAS) -> str:
    """DuckDB's SQL for the log's rows from `first` on. Each draw is a hash of the row's number; ids are in no order."""
    return f"""
        SELECT printf('P%010d', (i * 2654435761) % 4294967296) AS id,
            DATE '{first_day}' + ((i - {first}) * {days} // {rows})::INT AS day,
            ['F', 'M'][1 + (hash(i, 1) % 2)::INT] AS sex,
            {areas}[1 + (hash(hash(i), 2) % {len(areas)})::INT] AS area,
            (hash(i + 10000000000) % 10001) / 10000 AS score, (score >= 0.5)::INT AS decision,
            (hash(i + 20000000000) % 10000 < score * 10000)::INT AS outcome
        FROM range({first}, {first + rows}) AS numbers(i)"""


def write_rows(query: str, file: Path) -> None:
    """In the format of the file's name. Another process does it, or its memory would count towards later peaks."""
    cost_of(file.parent, "-c", "import sys, duckdb; duckdb.sql(sys.argv[1])", f"COPY ({query}) TO '{file.name}'")


def run_equita(folder: Path, cases: int, as_of: date = date(2025, 1, 31)) -> Cost:
    """Time a run, and check that it counted every case."""
    cost = cost_of(folder, "-m", "equita.pipeline", "run", "--no-report", "--as-of", as_of)
    counted = int(subprocess.check_output([sys.executable, "-c", _COUNTED], cwd=folder))
    if counted != cases:
        sys.exit(f"The run counted {counted:,} cases of {cases:,}.")
    return cost


class Log:
    """A folder with settings and a log: the rows of `query`, or else ones that fill the `days` up to `LAST_DAY`."""

    def __init__(
        self,
        bench: Bench,
        rows: int,
        settings: str = SETTINGS,
        days: int = 1096,
        areas: list[str] = AREAS,
        query: str | None = None,
        suffix: str = "csv",
    ) -> None:
        self.folder, self.rows, self.last_day = bench.new_folder(), rows, LAST_DAY
        self.configure(settings)
        query = query or rows_sql(0, rows, LAST_DAY - timedelta(days - 1), days, areas)
        write_rows(query, self.folder / f"log.{suffix}")

    def configure(self, settings: str) -> None:
        (self.folder / "equita.toml").write_text(settings, "utf-8")

    def run(self) -> Cost:
        return run_equita(self.folder, self.rows, self.last_day)

    def first_run(self) -> Cost:
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        return self.run()

    def add_day(self, rows: int, in_new_file: bool) -> None:
        """Write one more day's rows, in a file of their own or at the end of log.csv."""
        self.last_day += timedelta(1)
        file = self.folder / f"log-{self.last_day}.csv"
        write_rows(rows_sql(self.rows, rows, self.last_day, 1), file)
        self.rows += rows
        if not in_new_file:
            with (self.folder / "log.csv").open("ab") as log:
                log.write(file.read_bytes().partition(b"\n")[2])
            file.unlink()

    def night(self, rows: int, in_new_file: bool) -> Cost:
        self.add_day(rows, in_new_file)
        return self.run()

    def split(self, files: int) -> None:
        """Replace log.csv with so many files of consecutive rows."""
        header, *lines = (self.folder / "log.csv").read_bytes().splitlines(keepends=True)
        (self.folder / "log.csv").unlink()
        for part in range(files):
            own = lines[part * len(lines) // files : (part + 1) * len(lines) // files]
            (self.folder / f"log-{part}.csv").write_bytes(b"".join([header, *own]))

    def pack(self) -> None:
        """Replace the log's files with one zip of them."""
        with ZipFile(self.folder / "log.zip", "w", ZIP_DEFLATED) as archive:
            for file in list(self.folder.glob("log*.csv")):
                archive.write(file, file.name)
                file.unlink()


@cache
def plain_log(bench: Bench) -> Log:
    return Log(bench, bench.rows // 5)


def plain_row(bench: Bench, work: str, ours: Cost, at_most: float | None = None) -> Row:
    """Against plain, in CPU seconds: a first run on the usual log, with a fifth of the rows.

    It is timed anew beside each measure, since a shared machine's speed drifts.
    """
    return ratio_row(work, ours, bench.median(plain_log(bench).first_run), at_most, in_plain=True)
