"""Time a run that counts generated rows on a local Spark, against Spark's own GROUP BY, and one on a billion rows."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from speed_logs import AREAS, SETTINGS
from speed_timing import Bench, Cost, Row, cost_of, memory_row, ratio_row

_OPTIONS = {"spark.master": "local[*]", "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
_BARE = """SELECT trunc(day, 'month'), sex, area, decision, outcome, floor(score * 10), count(*), sum(score),
           sum(score * score) FROM ({rows}) GROUP BY ALL"""
# Waits for the JVM, so that its CPU time counts, and writes the peak memory of each of the two processes.
_MEASURED = """
import json, resource, sys
{work}
from pyspark import SparkContext
SparkContext._gateway.proc.communicate()
peaks = [resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
json.dump([peak * (1 if sys.platform == "darwin" else 1024) / 1e9 for peak in peaks], open("peaks.json", "w"))
"""
_EQUITA = "from equita.pipeline import run; run('equita.toml', as_of='2025-01-31', report=False)"
_SPARK = """
from pyspark.sql import SparkSession
spark = SparkSession.builder.config(map=json.loads(sys.argv[1])).getOrCreate()
spark.sql(sys.argv[2]).toArrow()
spark.stop()
"""
_ARRIVED = """
import duckdb, json
counted = "SELECT sum(n_rows), count(*) + (SELECT count(*) FROM counted_parts) FROM decisions"
json.dump(duckdb.connect("out/store.duckdb", read_only=True).sql(counted).fetchall()[0], open("arrived.json", "w"))
"""


def against_group_by(bench: Bench) -> Iterator[Row]:
    rows = 10 * bench.rows
    work = f"{rows:,} rows through local Spark, against its own GROUP BY"
    if _is_missing():
        yield Row(work, "", "skipped: it needs the extra spark, and Java")
        return
    folder, bare = _configured(bench, rows), _BARE.format(rows=_rows_sql(rows))
    ours = bench.median(lambda: _run(folder, rows)[0])
    theirs = bench.median(lambda: _measured(folder, _SPARK, json.dumps(_OPTIONS), bare)[0])
    yield ratio_row(work, ours, theirs, at_most=2)
    yield memory_row("the Python process of that run", ours, at_most=1)


def billion(bench: Bench) -> Iterator[Row]:
    rows = 100 * bench.rows
    work = f"{rows:,} rows through local Spark, once"
    if _is_missing():
        yield Row(work, "", "skipped: it needs the extra spark, and Java")
        return
    folder = _configured(bench, rows)
    cost, jvm_gigabytes, cells = _run(folder, rows)
    stored = (folder / "out" / "store.duckdb").stat().st_size / 1e6
    memory = f"Python {cost.gigabytes:.2f} GB, Spark {jvm_gigabytes:.2f} GB"
    yield Row(work, str(cost), f"{cells:,} cells arrived, in a store of {stored:.1f} MB; {memory}")


def _is_missing() -> bool:
    return not (find_spec("pyspark") and shutil.which("java"))


def _rows_sql(rows: int) -> str:
    """Three years of rows, drawn from one hash of each row's number, so that making them costs little."""
    areas = ", ".join(map(repr, AREAS))
    return f"""SELECT date_add(DATE '2022-01-01', CAST(id * 1096 DIV {rows} AS INT)) AS day,
            IF(draw % 2 = 0, 'F', 'M') AS sex, elt(CAST(1 + shiftright(draw, 1) % 5 AS INT), {areas}) AS area, score,
            IF(score >= 5e-1, 1, 0) AS decision, IF(shiftright(draw, 40) % 10000 < score * 10000, 1, 0) AS outcome
        FROM (SELECT id, shiftrightunsigned(xxhash64(id), 1) AS draw, shiftright(draw, 8) % 1000001 / 1e6 AS score
              FROM range({rows}))"""


def _configured(bench: Bench, rows: int) -> Path:
    """With no log.id, since a count of repeated ids is a second query, which the GROUP BY does not make."""
    folder, query = bench.new_folder(), f"query = {json.dumps(_rows_sql(rows))}"
    settings = SETTINGS.replace('files = ["log*.*"]\nlog.id = "id"', query)
    (folder / "equita.toml").write_text(f'spark = {{ master = "local[*]" }}\n{settings}', "utf-8")
    return folder


def _run(folder: Path, rows: int) -> tuple[Cost, float, int]:
    """Return the cost of a first run, the JVM's peak memory, and the number of cells that arrived."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    cost, jvm_gigabytes = _measured(folder, _EQUITA)
    cost_of(folder, "-c", _ARRIVED)
    counted, cells = json.loads((folder / "arrived.json").read_text())
    if counted != rows:
        raise SystemExit(f"The run counted {counted:,} cases of {rows:,}.")
    return cost, jvm_gigabytes, cells


def _measured(folder: Path, work: str, *arguments: str) -> tuple[Cost, float]:
    """Return the cost, with the memory of Python alone, and the JVM's memory."""
    cost = cost_of(folder, "-c", _MEASURED.format(work=work), *arguments)
    python, jvm = json.loads((folder / "peaks.json").read_text())
    return replace(cost, gigabytes=python), jvm
