"""The speed table's rows for a log with every setting on, against the same cases with none."""

from collections.abc import Iterator
from datetime import timedelta

from speed_logs import AREAS, LAST_DAY, SETTINGS, Log, rows_sql, write_csv
from speed_timing import Bench, Row, memory_row, ratio_row

EVERY_SETTING = (
    SETTINGS.replace('time = "day"', 'time = "day", person = "customer", breakdown = ["branch"], segment = "product"')
    .replace('id = "id"', 'id = "id", model_version = "version"')
    .replace("is_probability = true", 'is_probability = true, shadow = "shadow"')
    .replace("area = {}", "area = {}, citizenship = {}, age = { bands = [30, 45, 60] }")
    .replace('observed_for = "all"', 'observed_for = "all"\nfiles = ["outcomes.csv"]')
    + """
[recommendation]
column = "advice"

[stages.documents]

[amounts.rate]
higher_is = "adverse"
tolerance = 0.25
compare = "within_segments"
"""
)


def full_rows_sql(rows: int) -> str:
    """Three people for ten cases. Each keeps their sex, area and citizenship, ages, and has one of 80 branches."""
    return f"""
        SELECT id, day, printf('C%09d', who) AS customer, ['F', 'M'][1 + (hash(who, 1) % 2)::INT] AS sex,
            {AREAS}[1 + (hash(hash(who), 2) % 5)::INT] AS area,
            ['IT', 'IT', 'IT', 'UE', 'extra-UE'][1 + (hash(who + 30000000000) % 5)::INT] AS citizenship,
            year(day) - 1955 - (hash(who + 40000000000) % 48)::INT AS age,
            'branch ' || hash(if(hash(id, 3) % 10 = 0, hash(id), who + 50000000000)) % 80 AS branch,
            'product ' || hash(hash(id), 4) % 4 AS product, strftime(date_trunc('quarter', day), 'v%Y%m') AS version,
            score, round(score * 0.9 + 0.05, 4) AS shadow, decision AS advice,
            (hash(hash(id), 5) % 10 > 0)::INT AS documents,
            documents * if(hash(hash(id), 6) % 20 = 0, 1 - decision, decision) AS decision,
            3 + (hash(hash(id), 7) % 500) / 100 AS rate, outcome
        FROM (SELECT *, (hash(id) % {rows * 3 // 10})::BIGINT AS who
              FROM ({rows_sql(0, rows, LAST_DAY - timedelta(1095), 1096)}))"""


def full_log(bench: Bench, rows: int) -> Log:
    log, query = Log(bench, 1, EVERY_SETTING), full_rows_sql(rows)
    write_csv(f"SELECT * EXCLUDE (outcome) FROM ({query})", log.folder / "log.csv")
    write_csv(f"SELECT id, outcome FROM ({query})", log.folder / "outcomes.csv")
    log.rows = rows
    return log


def every_setting(bench: Bench) -> Iterator[Row]:
    rows = bench.rows // 5
    full, plain = (bench.median(log.first_run) for log in (full_log(bench, rows), Log(bench, rows)))
    yield ratio_row(f"Every setting on {rows:,} rows, against none", full, plain, 4)


def every_setting_tenfold(bench: Bench) -> Iterator[Row]:
    yield memory_row(f"every setting on {2 * bench.rows:,} rows", full_log(bench, 2 * bench.rows).first_run())
