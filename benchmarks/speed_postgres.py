"""Time a first run on a PostgreSQL table, against COPY to a file and a first run on that."""

import sys
from collections.abc import Iterator
from pathlib import Path

from speed_logs import SETTINGS, Log
from speed_timing import Bench, Cost, Row, cost_of, memory_row, ratio_row

_TABLE = "CREATE TABLE log (id text, day date, sex text, area text, score float8, decision int, outcome int)"
_EXEC = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"


def against_copy(bench: Bench) -> Iterator[Row]:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    import postgres_server

    work = f"{bench.rows:,} rows from PostgreSQL"
    if missing := postgres_server.missing():
        yield Row(work, "", f"skipped: {missing}")
        return
    log = Log(bench, bench.rows)
    with postgres_server.running() as server:

        def psql(command: str) -> Cost:
            program, url = postgres_server.programs() / "psql", server.url.replace("+psycopg", "")
            return cost_of(log.folder, "-c", _EXEC, program, "--no-psqlrc", "--dbname", url, "--command", command)

        def through_a_file() -> Cost:
            copy, run = psql(r"\copy log TO log.csv CSV HEADER"), log.first_run()
            return Cost(copy.seconds + run.seconds, copy.cpu_seconds + run.cpu_seconds, run.gigabytes)

        for command in (_TABLE, r"\copy log FROM log.csv CSV HEADER", "VACUUM ANALYZE log"):
            psql(command)
        theirs = bench.median(through_a_file)
        queried = SETTINGS.replace('files = ["log*.*"]', 'query = "SELECT * FROM log"')
        log.configure(f'database = {{ url = "{server.url}" }}\n{queried}')
        ours = bench.median(log.first_run)
    yield ratio_row(f"{work}, against COPY to a file and a run on it", ours, theirs, 2)
    yield memory_row(work, ours)
