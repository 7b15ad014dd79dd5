"""Alerts on the log itself: a jump common to all groups, a group that vanishes, and an empty window."""

import polars as pl
import pytest
from drift.counted_logs import alerts, counted, end, prepare, start
from pytest import approx

from equita.schemas.settings import Settings

pytestmark = pytest.mark.slow


def test_jump_common_to_all_groups_is_data_quality(audit):
    prepare(audit, counted({group: [0.3] * 10 + [0.7] * 3 for group in "AB"}))
    audit.run("--as-of", end(12))
    assert alerts(audit, "kind, attribute, metric, raised_in, value_before, value_after") == [
        ("data_quality", None, "selection_rate", start(10), approx(0.3, abs=0.02), approx(0.7, abs=0.03))
    ]


def test_jump_of_one_group_is_drift_even_if_it_moves_the_total(audit):
    prepare(audit, counted({"A": [0.3] * 12, "B": [0.3] * 10 + [0.9] * 2}))
    audit.run("--as-of", end(11))
    assert alerts(audit) == [("drift", "B")]


def test_fall_in_volume(audit):
    prepare(audit, counted({group: [0.5] * 9 for group in "AB"}, cases=[1000] * 8 + [200]))
    audit.run("--as-of", end(8))
    assert alerts(audit, "metric, direction, value_before, value_after") == [("volume", "down", 2000, 400)]


@pytest.mark.parametrize("rate", [0, 1])
def test_jump_to_none_or_all_in_a_small_window(audit, rate):
    prepare(audit, counted({group: [0.5] * 10 + [rate] for group in "AB"}, [50] * 10 + [18], "week"), "week")
    audit.run("--as-of", end(10, "week"))
    assert alerts(audit, "value_after", "kind = 'data_quality' AND metric = 'selection_rate'") == [(rate,)]


def test_large_group_that_vanishes(audit):
    large = counted({"A": [0.5] * 9, "B": [0.5] * 9, "C": [0.5] * 6 + [None] * 3}, 200)
    rare = counted({"D": [0.5] * 6 + [None] * 3}, 4)
    log = pl.concat([large, rare]).join(pl.DataFrame({"sesso": ["F", "M"]}), how="cross")
    crossed = {"attributes": {"gruppo": {}, "sesso": {}}, "policy": {"intersections": [["gruppo", "sesso"]]}}
    prepare(audit, log, **crossed)
    audit.run("--as-of", end(7))
    columns = "attribute, group_name, raised_in, last_seen_in, value_before, value_after"
    assert alerts(audit, columns, "kind = 'data_quality'") == [("gruppo", "C", start(6), start(7), 400, 0)]
    audit.equita("alerts", "close", alerts(audit, "id", "kind = 'data_quality'")[0][0], "--note", "Filiale ceduta")
    audit.run("--as-of", end(8))
    assert alerts(audit, "status", "kind = 'data_quality'") == [("closed",)]


def test_window_raises_no_data_only_once_it_has_closed(audit):
    prepare(audit, counted({group: [0.5] * 3 for group in "AB"}))
    audit.run("--as-of", "2018-04-29")
    assert alerts(audit) == []
    audit.run("--as-of", end(5))
    assert alerts(audit, "kind, raised_in, last_seen_in") == [("no_data", start(3), start(5))]

    audit.equita("alerts", "close", 1, "--note", "Export riavviato")
    audit.run("--as-of", end(6))
    assert alerts(audit, "status, raised_in") == [("closed", start(3)), ("open", start(6))]


def test_office_that_is_closed_at_weekends_raises_no_alert(audit):
    log = counted({group: [0.5] * 30 for group in "AB"}, every="day").filter(pl.col("data").dt.weekday() <= 5)
    prepare(audit, log, "day")
    audit.run("--as-of", end(29, "day"))
    assert alerts(audit) == []
    audit.run("--as-of", end(30, "day"))
    assert alerts(audit, "kind, raised_in") == [("no_data", start(30, "day"))]


@pytest.mark.parametrize("so_far", [0, 50])
def test_run_at_night_does_not_judge_the_day_that_has_just_begun(audit, monkeypatch, so_far):
    prepare(audit, counted({group: [0.5] * 31 for group in "AB"}, [1000] * 30 + [so_far], "day"), "day")
    monkeypatch.setattr(Settings, "today", lambda _: start(30, "day"))
    audit.run("--fail-on-alert")
    monkeypatch.setattr(Settings, "today", lambda _: start(31, "day"))
    audit.run()
    assert alerts(audit, "kind, raised_in") == [("data_quality" if so_far else "no_data", start(30, "day"))]
