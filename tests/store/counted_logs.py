"""A log with every kind of column and of bad value, and the comparison of its count in a source with a full load."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal
from support import OUTCOME, SCORE, Audit

from equita.pipeline.runner.publish import open_published
from equita.pipeline.store import count_store, open_store

AS_OF = date(2024, 4, 17)
QUERY = {"files": None, "query": "SELECT * FROM domande; -- tutte"}
SQLITE = {"url": "sqlite:///dwh.db", "count_in_source": True}
ODD_NAME = 'l\'area "x" `y` 100%'


def sample(rows=1500):
    """Times are in UTC, and a tenth of them near midnight at the end of a month."""
    random = np.random.default_rng(5)
    minutes = random.integers(0, 125 * 1440, rows)
    minutes[::10] = random.choice([31, 60, 91], len(minutes[::10])) * 1440 - random.integers(1, 180, len(minutes[::10]))
    score = random.random(rows)
    score[::3] = score[::3].round(1)
    log = pl.DataFrame(
        {
            "pratica": np.arange(rows) + 7_000_000,
            "quando": [datetime(2024, 1, 1) + timedelta(minutes=int(m), seconds=7) for m in minutes],
            "gruppo": random.choice(["A", "B", "b ", "d'Oltre\\", ""], rows, p=[0.45, 0.35, 0.05, 0.1, 0.05]),
            "eta": random.choice([*range(18, 80), 999], rows),
            ODD_NAME: random.choice(["Nord", "Sud"], rows),
            "canale": random.choice(["web", "app", "l'ufficio", "PROVA"], rows),
            "modello": np.where(minutes < 70 * 1440, "v1", "v2"),
            "punteggio": score,
            "ombra": (score + random.random(rows)) / 2,
            "delibera": np.where(
                random.random(rows) < 0.03, "ritirata", (score + random.normal(0, 0.1, rows) > 0.5) * 1
            ),
            "esito": (random.random(rows) < score) * 1,
            "ritardo": random.integers(0, 45, rows),
            "tasso": random.normal(5, 2, rows).round(3) * 1000,
        }
    )
    place = pl.int_range(pl.len())
    return log.with_columns(
        pl.col("quando").dt.replace_time_zone("UTC"),
        pl.when(place % 97 != 1).then("pratica"),
        pl.when(place % 89 == 2).then(1.5).when(place % 29 != 3).then("punteggio").alias("punteggio"),
        pl.when(place % 83 == 4).then(pl.lit("forse")).otherwise("delibera").alias("delibera"),
        pl.when(place % 11 != 5).then("esito"),
        pl.when(place % 7 != 6).then("tasso"),
        noto_il=pl.col("quando").dt.date() + pl.duration(days=pl.when(place % 79 == 7).then(-3).otherwise("ritardo")),
    ).with_columns(pl.when(place % 131 != 8).then("quando"))


def settings(**tables):
    stated = {
        "log": {
            "id": "pratica",
            "time": "quando",
            "model_version": "modello",
            "segment": ODD_NAME,
            "breakdown": ["canale"],
            "skip": {"canale": ["prova"]},
            "max_rejected": 0.2,
        },
        "score": SCORE | {"shadow": "ombra"},
        "decision": {"undecided": ["ritirata"]},
        "outcome": OUTCOME | {"time": "noto_il", "horizon_days": 30},
        "amounts": {"tasso": {"higher_is": "adverse", "tolerance": 250.0, "compare": "all"}},
        "attributes": {"gruppo": {}, "eta": {"bands": [30, 50]}},
    }
    return {name: stated.get(name, {}) | tables.get(name, {}) for name in stated | tables}


def write_sqlite(audit, **tables):
    """Columns have no declared type, so each value keeps its own."""
    with closing(sqlite3.connect(audit.folder / "dwh.db")) as database, database:
        for name, frame in tables.items():
            columns = ", ".join('"' + column.replace('"', '""') + '"' for column in frame.columns)
            rows = frame.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String)).rows()
            database.execute(f"DROP TABLE IF EXISTS {name}")
            database.execute(f"CREATE TABLE {name} ({columns})")
            database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", rows)


def figures(audit):
    """Every view but those that name loads and runs, and the bins of the tests of feedback loops."""
    with open_published(audit.settings) as metrics:
        names = {name for (name,) in metrics.sql("SHOW TABLES").fetchall()} - {"runs", "loads"}
        views = {name: metrics.sql(f"FROM {name} ORDER BY ALL").pl() for name in sorted(names)}
    views["data_warnings"] = views["data_warnings"].select("kind", "rows", "setting", "withholds").sort(pl.all())
    with open_store(audit.settings) as store:
        monitored = count_store(store, audit.settings, AS_OF).monitor_counts.tables
    return views | {f"monitored {name}": frame for name, frame in monitored.items()}


def assert_counts_as_it_loads(audit, log, stated, source, outcomes=None):
    """Compare a run on `source`, which holds `log`, with one on files. Return the figures."""
    loaded = Audit(audit.folder / "from files")
    loaded.write(log)
    apart = {"outcome": stated["outcome"] | {"files": ["esiti.csv"]}} if outcomes is not None else {}
    if apart:
        loaded.write(outcomes, "esiti.csv")
    loaded.configure(**stated | apart)
    loaded.run("--as-of", AS_OF)
    audit.configure(**stated | {name: stated.get(name, {}) | table for name, table in source.items()})
    audit.run("--as-of", AS_OF)
    expected, counted = figures(loaded), figures(audit)
    assert counted.keys() == expected.keys()
    differences = []
    for name, frame in expected.items():
        try:
            assert_frame_equal(counted[name], frame, check_exact=name.endswith("_counts"), rel_tol=1e-5, abs_tol=1e-5)
        except AssertionError as error:
            differences.append(f"{name}: {error}")
    assert not differences, "\n".join(differences)
    return counted
