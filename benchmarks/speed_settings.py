"""The speed table's rows for the settings: each alone, all together, and a night on which nothing is new."""

import shutil
from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from speed_logs import AREAS, LAST_DAY, SETTINGS, Log, plain_log, plain_row, rows_sql, write_rows
from speed_timing import Bench, Row, memory_row, ratio_row


class Feature(NamedTuple):
    settings: str
    columns: str = ""  # that it adds to the log
    file: tuple[str, str] | None = None  # the name and the columns of a file of its own


FACTORS = {
    "income": "8000 + hash(id, 1) % 70000 - 3000 * (area = 'Sud')::INT",
    "burden": "(hash(id, 2) % 6000) / 10000",
    "years": "hash(id, 3) % 40",
    "arrears": "hash(id, 4) % 4",
    "savings": "CASE WHEN hash(id, 5) % 20 > 0 THEN (hash(id, 5) % 9000000) / 100 END",
    "rating": "300 + hash(id, 6) % 550",
    "contract": "['stabile', 'a termine', 'autonomo'][1 + (hash(id, 7) % 3)::INT]",
    "guarantor": "['sì', 'no'][1 + (hash(id, 8) % 2)::INT]",
}
_PERSON = 'log.person = "customer"'
_AMOUNT = 'amounts.rate = { higher_is = "adverse", tolerance = 0.25 }'
FEATURES = {
    "four attributes": Feature("attributes.citizenship = {}\nattributes.age.bands = [30, 45, 60]", "citizenship, age"),
    "log.person": Feature(_PERSON, "customer"),
    "a breakdown": Feature('log.breakdown = ["branch"]', "branch"),
    "a model version": Feature('log.model_version = "version"', "version"),
    "a segment": Feature('log.segment = "product"', "product"),
    "an outcome file": Feature('outcome.files = ["outcomes.csv"]', file=("outcomes.csv", "id, outcome")),
    "a shadow score": Feature('score.shadow = "shadow"', "shadow"),
    "a recommendation": Feature('recommendation.column = "advice"', "advice"),
    "a stage": Feature("stages.documents = {}", "documents"),
    "an amount": Feature(_AMOUNT, "rate"),
    "8 factors": Feature(f"policy.adjust_for = {list(FACTORS)}", ", ".join(FACTORS)),
    "a challenger": Feature('score.challengers = ["rival"]', "rival"),
    "a registry": Feature(
        _PERSON + '\npeople = { files = ["registry.csv"], key = "customer", columns = ["sex"] }',
        "customer",
        ("registry.csv", "DISTINCT customer, sex"),
    ),
}
_TOGETHER = [name for name in FEATURES if name not in ("8 factors", "a challenger", "a registry")]
_AT_NIGHT = ["four attributes", "a breakdown", "a model version"]  # the last brings the tests for loops
_USUAL_COLUMNS = ["id", "day", "sex", "area", "score", "decision", "outcome"]


def _full_rows_sql(rows: int) -> str:
    """Three people for ten cases. Each keeps their sex, area and citizenship, ages, and has one of 80 branches."""
    return f"""
        SELECT id, day, printf('C%09d', who) AS customer, ['F', 'M'][1 + (hash(who, 1) % 2)::INT] AS sex,
            {AREAS}[1 + (hash(hash(who), 2) % 5)::INT] AS area,
            ['IT', 'IT', 'IT', 'UE', 'extra-UE'][1 + (hash(who + 30000000000) % 5)::INT] AS citizenship,
            year(day) - 1955 - (hash(who + 40000000000) % 48)::INT AS age,
            'branch ' || hash(if(hash(id, 3) % 10 = 0, hash(id), who + 50000000000)) % 80 AS branch,
            'product ' || hash(hash(id), 4) % 4 AS product, strftime(date_trunc('quarter', day), 'v%Y%m') AS version,
            score, round(score * 0.9 + 0.05, 4) AS shadow, round(score * score, 4) AS rival, decision AS advice,
            (hash(hash(id), 5) % 10 > 0)::INT AS documents,
            documents * if(hash(hash(id), 6) % 20 = 0, 1 - decision, decision) AS decision,
            3 + (hash(hash(id), 7) % 500) / 100 AS rate, outcome,
            {", ".join(f"{sql} AS {name}" for name, sql in FACTORS.items())}
        FROM (SELECT *, (hash(id) % {rows * 3 // 10})::BIGINT AS who
              FROM ({rows_sql(0, rows, LAST_DAY - timedelta(1095), 1096)}))"""


def _log_with(bench: Bench, rows: int, names: list[str]) -> Log:
    """The usual log with these features. A column that has a file of its own is not in the log."""
    features, query = [FEATURES[name] for name in names], _full_rows_sql(rows)
    settings = "\n".join([SETTINGS, *(feature.settings for feature in features)])
    if "a segment" in names:
        settings = settings.replace(_AMOUNT, _AMOUNT.replace(" }", ', compare = "within_segments" }'))
    files = dict(feature.file for feature in features if feature.file)
    usual = [name for name in _USUAL_COLUMNS if not any(own.endswith(f", {name}") for own in files.values())]
    columns = ", ".join([*usual, *(feature.columns for feature in features if feature.columns)])
    log = Log(bench, rows, settings, query=f"SELECT {columns} FROM ({query})")
    for file, own in files.items():
        write_rows(f"SELECT {own} FROM ({query})", log.folder / file)
    return log


def each_setting(bench: Bench) -> Iterator[Row]:
    for name in FEATURES:
        log = _log_with(bench, bench.rows // 5, [name])
        yield plain_row(bench, f"With {name}", bench.median(log.first_run), 1.6)
        shutil.rmtree(log.folder)


def every_setting(bench: Bench) -> Iterator[Row]:
    fewer = [name for name in _TOGETHER if name not in ("a segment", "a model version")]
    for work, names in (("Every setting but the segment and the version", fewer), ("Every setting", _TOGETHER)):
        log = _log_with(bench, bench.rows // 5, names)
        ours, plain = (bench.median(own.first_run) for own in (log, plain_log(bench)))
        yield from (ratio_row(work, ours, plain, 4, in_plain) for in_plain in (False, True))
        shutil.rmtree(log.folder)


def every_setting_tenfold(bench: Bench) -> Iterator[Row]:
    rows = 2 * bench.rows
    yield memory_row(f"every setting on {rows:,} rows", _log_with(bench, rows, _TOGETHER).first_run())


def idle_night(bench: Bench) -> Iterator[Row]:
    log = _log_with(bench, bench.rows // 5, _AT_NIGHT)
    log.first_run()
    work = "A night with nothing new, with four attributes, a breakdown and the tests for loops"
    yield plain_row(bench, work, bench.median(log.run), 0.7)
