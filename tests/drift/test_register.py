"""The alert register: no alert is repeated, closing one restarts its test, and checks that could not run are listed."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from drift.counted_logs import REGISTER, alerts, counted, end, obstacles, prepare, start

pytestmark = pytest.mark.slow

STEP = {"A": [0.5] * 40, "B": [0.5] * 12 + [0.3] * 16 + [0.1] * 12}


def test_nightly_runs_and_one_replay_raise_the_same_alerts(audit):
    latecomers = {f"G{i}": [None] * 20 + [0.5] * 10 for i in range(10)}
    rates = {"A": [0.5] * 30, "B": [0.5] * 8 + list(np.linspace(0.5, 0.15, 22)), "C": [0.5] * 15 + [0.75] * 15}
    log = counted(rates | latecomers, [1000] * 17 + [300] + [1000] * 12).filter(pl.col("data") != start(25))
    prepare(audit, log, tolerance=0.1)
    audit.run("--as-of", end(29))
    replayed = audit.sql(REGISTER)
    assert {row[0] for row in replayed} == {"level", "drift", "data_quality", "no_data"}

    prepare(audit, log, tolerance=0.1, system={"workspace": "nightly"})
    audit.workspace = audit.folder / "nightly"
    for day in (end(9), end(15) + timedelta(9), end(19), end(25), end(29)):
        audit.run("--as-of", day)
    assert audit.sql(REGISTER) == replayed


def test_closing_restarts_the_baseline(audit):
    prepare(audit, counted(STEP))
    audit.run("--as-of", end(15), "--fail-on-alert", code=10)
    audit.equita("alerts", "close", 1, "--note", "Nuova soglia, voluta")
    assert alerts(audit, "status, note") == [("closed", "Nuova soglia, voluta")]
    assert "No open alerts" in audit.equita("alerts")
    assert "Nuova soglia" in audit.equita("alerts", "--all")

    audit.run("--as-of", end(17), "--fail-on-alert")
    assert obstacles(audit)["selection_drift"] == "too_few_windows"
    audit.run("--as-of", end(39))
    ((started_in, gap_before),) = alerts(audit, "started_in, gap_before", "status = 'open'")
    assert (started_in, gap_before) == (start(28), pytest.approx(-0.2, abs=0.02))


def test_closed_level_alert_returns_only_on_later_windows(audit):
    prepare(audit, counted({"A": [0.5] * 6, "B": [0.2] * 6}), tolerance=0.05)
    audit.run("--as-of", end(2))
    audit.equita("alerts", "close", 1, "--note", "In esame")
    audit.run("--as-of", end(2), "--fail-on-alert")
    audit.run("--as-of", end(5))
    assert alerts(audit, "status, started_in") == [("closed", start(0)), ("open", start(3))]


def test_earlier_run_leaves_the_register_alone(audit):
    prepare(audit, counted(STEP))
    audit.run("--as-of", end(15))
    before = audit.sql(REGISTER)
    prepare(audit, counted(STEP), tolerance=0.01)
    assert "Alerts are left as they were" in audit.run("--as-of", end(14))
    assert audit.sql(REGISTER) == before


def test_new_spelling_or_window_length_repeats_nothing(audit):
    log = counted(STEP)
    prepare(
        audit,
        log.with_columns(
            gruppo=pl.when(pl.col("data") > start(15)).then(pl.col("gruppo").str.to_lowercase()).otherwise("gruppo")
        ),
    )
    audit.run("--as-of", end(15))
    audit.run("--as-of", end(38))
    assert ("b",) in audit.sql("SELECT group_name FROM groups")
    prepare(audit, (audit.folder / "log.csv").read_text(), "quarter")
    audit.run("--as-of", end(38))
    assert alerts(audit, "kind, grain, raised_in") == [("drift", "month", start(12))]


def test_wrong_closings_change_nothing(audit):
    prepare(audit, counted(STEP))
    assert "equita run" in audit.equita("alerts", "close", 1, "--note", "x", code=1)
    audit.run("--as-of", end(15))
    assert "no alert 7" in audit.equita("alerts", "close", 1, 7, "--note", "x", code=2)
    assert "blank" in audit.equita("alerts", "close", 1, "--note", " ", code=2)
    assert alerts(audit, "status") == [("open",)]

    (audit.folder / "equita.toml").rename(audit.folder / "other.toml")
    audit.equita("alerts", "-c", "other.toml", "close", 1, "--note", "x")
    assert "already closed" in audit.equita("alerts", "close", 1, "--note", "y", "-c", "other.toml", code=2)
    assert alerts(audit, "note") == [("x",)]


@pytest.mark.parametrize(
    "rates, cases, obstacle",
    [
        ({"A": [0.5] * 12}, 1000, "one_group"),
        ({"A": [None] * 8 + [0.5] * 4, "B": [None] * 8 + [0.5] * 4}, 1000, "too_few_windows"),
        ({"A": [0.5] * 12, "B": [0.5] * 12}, 5, "too_few_cases"),
    ],
)
def test_check_that_cannot_run_gives_its_obstacle(audit, rates, cases, obstacle):
    prepare(audit, counted(rates, cases))
    audit.run("--as-of", end(11))
    assert obstacles(audit)["selection_drift"] == obstacle
    assert f"selection_drift by gruppo: {obstacle.replace('_', ' ')}" in audit.equita("alerts")


def test_bare_log_is_told_what_to_start_logging(audit):
    audit.write_tables({"A": (50, 0, 0, 50), "B": (50, 0, 0, 50), "C": (2, 0, 0, 2)})
    audit.configure()
    audit.run()
    assert obstacles(audit) == {"level": None} | dict.fromkeys(
        ["selection_drift", "outcome_drift", "feedback_loop"], "no_time"
    )
    assert audit.sql("SELECT groups_tested, groups_untested FROM monitor_checks WHERE tested") == [(2, 1)]
    assert "log.time, score.column, outcome.column, log.model_version" in audit.equita("alerts")


@pytest.mark.parametrize("as_of, obstacle", [("2017-12-31", "too_few_cases"), ("2018-01-03", "too_few_windows")])
def test_run_before_any_window_has_closed(audit, as_of, obstacle):
    prepare(audit, counted(STEP, every="week"), "week")
    audit.run("--as-of", as_of)
    assert (alerts(audit), obstacles(audit)["selection_drift"]) == ([], obstacle)
