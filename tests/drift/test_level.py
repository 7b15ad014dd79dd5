"""Level alerts: the chosen criterion goes beyond the tolerance."""

import numpy as np
import polars as pl
from drift.counted_logs import alerts, counted, end, obstacles, prepare, start
from pytest import approx
from scipy.stats import binomtest
from support import OUTCOME, SCORE


def test_small_windows_are_pooled_until_they_suffice(audit):
    log = counted({"A": [0.5] * 20, "B": [0.35] * 20}, cases=100)
    prepare(audit, log, tolerance=0.05)
    audit.run("--as-of", end(19))
    ((group, reference, criterion, raised_in, gap),) = alerts(
        audit, "group_name, reference, criterion, raised_in, gap_after"
    )
    assert (group, reference, criterion) == ("B", "A", "demographic_parity")
    assert start(0) < raised_in <= start(11)
    pooled = log.filter(pl.col("data") <= raised_in)
    rate = {g: pooled.filter(gruppo=g, delibera=1)["n"].sum() / pooled.filter(gruppo=g)["n"].sum() for g in "AB"}
    assert gap == approx(rate["B"] - rate["A"])


def test_gap_at_the_tolerance_raises_no_alert(audit):
    prepare(audit, counted({"A": [0.5] * 36, "B": [0.45] * 36}), tolerance=0.05)
    audit.run("--as-of", end(35))
    assert alerts(audit) == []


def test_one_alert_whichever_pair_decides(audit):
    prepare(audit, counted({"A": [0.5] * 4, "B": [0.3] * 4, "C": [0.5, 0.1, 0.1, 0.1]}), tolerance=0.05)
    audit.run("--as-of", end(0))
    audit.run("--as-of", end(3))
    assert alerts(audit, "group_name, raised_in, last_seen_in") == [("B", start(0), start(3))]


def test_first_window_is_judged_only_once_it_has_closed(audit):
    prepare(audit, counted({"A": [0.6], "B": [0.2]}), tolerance=0.05)
    audit.run("--as-of", "2018-01-10", "--fail-on-alert")
    assert obstacles(audit)["level"] == "too_few_windows"
    audit.run("--as-of", end(0), "--fail-on-alert", code=10)
    assert alerts(audit, "kind, raised_in") == [("level", start(0))]
    assert "5 points in the month of 2018-01-01:" in audit.equita("alerts")


def test_log_without_time_alerts_again_only_on_new_cases(audit):
    audit.write_tables({"A": (300, 0, 0, 200), "B": (100, 0, 0, 300)})
    audit.configure()
    audit.run()
    assert alerts(audit, "kind, grain, raised_in, gap_after") == [("level", "all", None, approx(-0.35))]
    audit.equita("alerts", "close", 1, "--note", "Visto")
    audit.run("--fail-on-alert")
    audit.write_tables({"A": (30, 0, 0, 20), "B": (10, 0, 0, 30)}, "log2.csv")
    audit.run("--fail-on-alert", code=10)


def test_calibration_is_monitored_too(audit):
    log = counted({"A": [0.65] * 3, "B": [0.4] * 3}).with_columns(esito="delibera", punteggio=pl.lit(0.65))
    prepare(audit, log, score=SCORE, outcome=OUTCOME, policy={"criterion": "calibration"})
    audit.run("--as-of", end(2))
    assert alerts(audit, "group_name, criterion, metric") == [("B", "calibration", None)]


def test_criterion_that_needs_hidden_outcomes_is_not_tested(audit):
    log = counted({"A": [0.6] * 3, "B": [0.2] * 3}).with_columns(esito=pl.lit(1))
    prepare(audit, log, outcome=OUTCOME | {"observed_for": "yes"}, policy={"criterion": "equal_opportunity"})
    audit.run("--as-of", end(2))
    assert (alerts(audit), obstacles(audit)["level"]) == ([], "outcomes_hidden")


def test_an_alert_is_raised_at_the_first_look_whose_last_twelve_windows_are_beyond(audit):
    log = counted({"A": [0.5] * 30, "B": np.linspace(0.47, 0.36, 30)}, cases=400)
    prepare(audit, log, tolerance=0.05)
    audit.run("--as-of", end(29))
    months = audit.frame("FROM group_counts WHERE grain = 'month' ORDER BY window_start")
    first, second = (months.filter(group_name=name) for name in "AB")

    def is_beyond(newest):
        pooled = (own[max(newest - 11, 0) : newest + 1] for own in (first, second))
        high, low = (binomtest(own["selected"].sum(), own["n"].sum()) for own in pooled)
        ends = (own.proportion_ci(1 - 0.05 / 36, "wilson")[side] - own.statistic for own, side in ((high, 0), (low, 1)))
        return high.statistic - low.statistic - np.hypot(*ends) > 0.05

    beyond = [newest for newest in range(30) if is_beyond(newest)]
    expected = tuple(first["window_start"][at] for at in (beyond[0] - 11, beyond[0], beyond[-1]))
    assert audit.sql("SELECT started_in, raised_in, last_seen_in FROM alerts WHERE kind = 'level'") == [expected]
