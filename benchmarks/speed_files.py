"""The speed table's rows for a log in files. Each function yields those of one measure."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from speed_logs import AREAS, SETTINGS, Log, plain_row
from speed_timing import Bench, Cost, Row, cost_of, memory_row, ratio_row

# Gives log.csv three people for every ten cases. Each keeps their sex, and one in ten changes area once.
ADD_PEOPLE = """
import os, sys, duckdb
duckdb.sql(f'''
    SELECT * EXCLUDE (who) REPLACE (['F', 'M'][1 + (hash(who, 1) % 2)::INT] AS sex,
        ['Nord-ovest', 'Nord-est', 'Centro', 'Sud', 'Isole'][
            1 + ((hash(hash(who), 2) % 5)::INT + (who % 10 = 0 AND day >= DATE '2023-07-01')::INT) % 5] AS area),
        printf('C%09d', who) AS customer
    FROM (SELECT *, (hash(id) % ({sys.argv[1]} * 0.312)::BIGINT)::BIGINT AS who FROM 'log.csv')
''').write_csv("people.tmp")
os.replace("people.tmp", "log.csv")
"""
REGISTRY = """
people = { files = ["registry.csv"], key = "customer", columns = ["code"] }
attributes.sex = { from = "code", derive = "sex" }
attributes.age = { from = "code", derive = "age", bands = [30, 50, 65] }
"""
# Gives each customer of log.csv an invented codice fiscale, one of 500,000.
WRITE_REGISTRY = """
import duckdb, polars
from stdnum.it.codicefiscale import calc_check_digit
codes = [f"ZZZYYY{40 + i % 59}{'ABCDEHLMPRST'[i % 12]}{1 + i % 23 + 40 * (i % 5 % 2):02}H{i % 997:03}"
         for i in range(500_000)]
codes = polars.DataFrame({"code": [code + calc_check_digit(code) for code in codes]}).with_row_index("i")
duckdb.sql('''SELECT customer, code FROM (SELECT DISTINCT customer FROM 'log.csv')
              JOIN codes ON i = hash(customer) % 500000''').write_csv("registry.csv")
"""
BARE_DUCKDB = """
import sys, duckdb
with duckdb.connect(sys.argv[1]) as connection:
    connection.execute("CREATE TABLE log AS FROM read_csv('log.csv')")
    connection.sql('''SELECT date_trunc('month', day), sex, area, count(*), sum(decision), sum(outcome),
        sum(decision * outcome), sum(score) FROM log GROUP BY ALL''').fetchall()
"""
FAIRLEARN = """
import pandas
from fairlearn import metrics
from sklearn.metrics import precision_score
log = pandas.read_csv("log.csv")
rates = {"selection_rate": metrics.selection_rate, "tpr": metrics.true_positive_rate,
         "fpr": metrics.false_positive_rate, "ppv": precision_score}
for groups in (["sex"], ["area"], ["sex", "area"]):
    metrics.MetricFrame(metrics=rates, y_true=log.outcome, y_pred=log.decision, sensitive_features=log[groups],
                        control_features=log.day.str[:7]).by_group
"""
_BY_AREA = SETTINGS.replace("attributes.sex = {}", "").replace('policy.intersections = [["sex", "area"]]', "")
_FILES = 3_000
_FORMATS = {"jsonl": 2, "parquet": None, "csv.gz": None}  # with their targets


def against_duckdb(bench: Bench) -> Iterator[Row]:
    log = Log(bench, bench.rows)

    def bare(database: str) -> Cost:
        (log.folder / database).unlink(missing_ok=True)
        return cost_of(log.folder, "-c", BARE_DUCKDB, database)

    ours, rows = bench.median(log.first_run), f"{log.rows:,} rows"
    yield ratio_row(f"{rows}, against DuckDB into a file", ours, bench.median(partial(bare, "bare.duckdb")), 2)
    yield ratio_row(f"{rows}, against DuckDB in memory", ours, bare(":memory:"))
    yield memory_row(rows, ours)


def growing_log(bench: Bench) -> Iterator[Row]:
    log = Log(bench, bench.rows)
    first = bench.median(log.first_run)
    grown, added = (bench.median(partial(log.night, bench.rows // 100, in_new_file)) for in_new_file in (False, True))
    yield ratio_row("One growing file that gained 1%, against its first run", grown, first, 1 / 3)
    yield ratio_row("A new file of 1%, against the first run", added, first, 1 / 3)


def many_groups(bench: Bench) -> Iterator[Row]:
    logs = (Log(bench, bench.rows // 10, _BY_AREA, areas=[f"Area {i}" for i in range(n)]) for n in (400, 100))
    yield ratio_row("400 groups, against 100", *(bench.median(log.first_run) for log in logs), 4)


def many_windows(bench: Bench) -> Iterator[Row]:
    def night(days: int, settings: str, areas: list[str], repeats: int) -> Cost:
        each_day = max(bench.rows // 50_000, 1)
        log = Log(bench, days * each_day, 'windows.every = "day"' + settings, days, areas)
        log.first_run()
        return replace(bench, repeats=repeats).median(partial(log.night, each_day, in_new_file=True))

    of_two = (night(days, _BY_AREA, AREAS[:2], bench.repeats) for days in (3653, 366))
    yield ratio_row("A night after 10 years of daily windows, against after 1", *of_two, 2)
    yield ratio_row("The same with 17 groups, not 2", *(night(days, SETTINGS, AREAS, 1) for days in (3653, 366)))


def many_files(bench: Bench) -> Iterator[Row]:
    log = Log(bench, _FILES * max(bench.rows // 100_000, 1))
    in_one = bench.median(log.first_run)
    log.split(_FILES)
    loose = bench.median(log.first_run)
    yield ratio_row(f"{_FILES:,} small files, against the same rows in one", loose, in_one, 10)
    log.pack()
    yield ratio_row("A zip of those files, against them loose", bench.median(log.first_run), loose, 1)


def other_formats(bench: Bench) -> Iterator[Row]:
    for suffix, at_most in _FORMATS.items():
        yield plain_row(
            bench, f"As {suffix}", bench.median(Log(bench, bench.rows // 5, suffix=suffix).first_run), at_most
        )


def against_fairlearn(bench: Bench) -> Iterator[Row]:
    log = Log(bench, bench.rows // 10)
    ours, theirs = bench.median(log.first_run), cost_of(log.folder, "-c", FAIRLEARN)
    ratio = theirs.seconds / ours.seconds
    work = f"{log.rows:,} rows, against fairlearn"
    yield Row(work, f"{ours} against {theirs}", f"{ratio:.1f} times faster", "at least 15", ratio >= 15)


def with_people(bench: Bench) -> Iterator[Row]:
    """The same file without log.person, then with it, and then with sex and age taken from a registry."""
    log, rows = Log(bench, bench.rows), f"{bench.rows:,} rows"
    cost_of(log.folder, "-c", ADD_PEOPLE, log.rows)
    without = bench.median(log.first_run)
    log.configure(settings := SETTINGS + 'log.person = "customer"')
    named = bench.median(log.first_run)
    yield ratio_row(f"{rows} with log.person, against without", named, without, 2)
    yield memory_row(f"{rows} with log.person", named)
    cost_of(log.folder, "-c", WRITE_REGISTRY)
    log.configure(settings.replace("attributes.sex = {}", REGISTRY))
    joined = bench.median(log.first_run)
    yield ratio_row(f"{rows} with a registry, against without log.person", joined, without)
    yield memory_row(f"{rows} with a registry", joined)


def tenfold(bench: Bench) -> Iterator[Row]:
    small, large = bench.median(Log(bench, bench.rows).first_run), Log(bench, 10 * bench.rows).first_run()
    yield ratio_row(f"{10 * bench.rows:,} rows, against {bench.rows:,}", large, small, 12)
    yield memory_row(f"{10 * bench.rows:,} rows", large)
