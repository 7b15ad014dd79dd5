"""Incidents: one for each problem, with a stable id, an owner and a closing; and alerts that rested on a file."""

from datetime import date

import polars as pl
import pytest
from incidents.planted import (
    BY_SEX,
    SETTINGS,
    START,
    incidents,
    last_day,
    monitor,
    month,
    planted,
    prepare,
    women_online,
)

from equita.pipeline.store import Store
from equita.pipeline.store.db import formats
from equita.pipeline.store.register.alert_register import close_alerts, mark_unloaded
from equita.pipeline.store.views.alert_views import monitoring_views


def falls(**by_group):
    """From the start, each of these groups loses so much: F, Sud, or FSud for both."""
    return lambda number, sex, area, _: (number >= START) * sum(by_group.get(key, 0) for key in (sex, area, sex + area))


@pytest.mark.parametrize(
    "fall, expected",
    [
        (falls(F=0.2), {("sesso", "F")}),
        (falls(FSud=0.3), {("sesso+area", "F+Sud")}),
        (falls(F=0.15, FSud=0.3), {("sesso", "F"), ("sesso+area", "F+Sud")}),
        (falls(F=0.2, Sud=0.2), {("sesso", "F"), ("area", "Sud")}),
    ],
)
def test_each_problem_is_one_incident(audit, store, fall, expected):
    audit.configure(**SETTINGS)
    tables = monitor(store, audit, planted(fall))
    assert tables["alerts"].height > 4
    assert sorted(row[1:] for row in incidents(tables)) == sorted(expected)


def test_echoes_raised_first_keep_their_incident(audit, store):
    def women_move_north(number, sex, area, _):
        """For one month this hides their fall from the gap by sex alone."""
        return 9000 if (number, sex, area) == (START, "F", "Nord") else 1000

    def fall(number, sex, area, channel):
        return 0.4 * (area == "Sud") + falls(F=0.16)(number, sex, area, channel)

    audit.configure(**SETTINGS | {"policy": SETTINGS["policy"] | {"tolerance": 0.9, "min_ratio": 0}})
    first = monitor(store, audit, log := planted(fall, cases=women_move_north), START)
    assert (
        first["alerts"].filter(attribute="sesso").is_empty() and first["alerts"].filter(attribute="sesso+area").height
    )
    assert [row[0] for row in incidents(first)] == [1]
    assert [row for row in incidents(monitor(store, audit, log)) if row[1] != "area"] == [(1, "sesso", "F")]


@pytest.mark.parametrize("old, new", [("F", "FSud"), ("FSud", "F")])
def test_a_standing_gap_hides_no_new_fault_in_an_overlapping_group(audit, store, old, new):
    def fall(number, *cell):
        return falls(**{old: 0.2})(START, *cell) + falls(**{new: 0.25})(number, *cell)

    audit.configure(**SETTINGS)
    log, names = planted(fall), {"F": ("sesso", "F"), "FSud": ("sesso+area", "F+Sud")}
    assert incidents(monitor(store, audit, log, START - 1)) == [(1, *names[old])]
    for number in (START + 1, 17):
        assert incidents(monitor(store, audit, log, number)) == [(1, *names[old]), (2, *names[new])]


def test_a_loop_leads_its_incident_until_it_is_closed(audit, store):
    audit.configure(**SETTINGS)
    alerts = monitor(store, audit, planted(falls(F=0.2)))["alerts"]
    loop = alerts.filter(kind="drift", group_name="F+Sud")["id"][0]
    store.execute("UPDATE alerts SET kind = 'feedback_loop' WHERE id = $id", id=loop)

    def told():
        return monitoring_views(store, audit.settings)["incidents"].select("kind", "main_alert", "cause_alert").row(0)

    assert told() == ("feedback_loop", loop, loop)
    close_alerts(store, [loop], "Non lo è", date(2024, 7, 1), None)
    drift = alerts.filter(kind="drift", group_name="F")["id"][0]
    assert told() == ("drift", drift, drift)


def test_an_incident_is_new_until_a_run_ends_well(audit):
    prepare(audit, planted(women_online, [START]), **BY_SEX)
    run = ("--as-of", last_day(START), "--fail-on-new-alert")
    audit.write("altro\n1\n", "log2.csv")
    audit.run(*run, code=3)
    (audit.folder / "log2.csv").unlink()
    audit.run(*run, code=10)
    audit.run(*run)


def test_an_incident_is_assigned_explained_and_closed(audit):
    prepare(audit, planted(women_online), **BY_SEX | {"policy": {"tolerance": 0.01}})
    audit.run("--as-of", last_day(17), "--fail-on-new-alert", code=10)
    audit.equita("incidents", "assign", 1, "--owner", "Rischi", "--due", "31/07/2024")
    assert "Owner: Rischi. Due: 2024-07-31 (overdue)" in audit.equita("incidents")
    ((alert,),) = audit.sql("SELECT cause_alert FROM incidents")
    said = audit.equita("alerts", "explain", alert)
    assert "Concentrated in canale = web" in said and "versione = v2 began" in said
    assert "no alert 99" in audit.equita("alerts", "explain", 99, code=2)
    assert "no incident 2" in audit.equita("incidents", "close", 1, 2, "--note", "x", code=2)

    audit.equita("alerts", "close", alert, "--note", "Prima")
    assert audit.sql("SELECT status FROM incidents") == [("open",)]
    audit.equita("incidents", "close", 1, "--note", "Ritirata la v2", "--by", "Audit")
    assert audit.sql("SELECT status, owner, due_on, closed_by, note FROM incidents") == [
        ("closed", "Rischi", date(2024, 7, 31), "Audit", "Ritirata la v2")
    ]
    assert set(audit.sql("SELECT status, note FROM alerts")) == {("closed", "Prima"), ("closed", "Ritirata la v2")}
    assert "already closed" in audit.equita("incidents", "assign", 1, "--owner", "Altri", code=2)


def test_alerts_of_format_1_get_their_incidents(audit, store, monkeypatch):
    audit.configure(**SETTINGS)
    earlier = monitor(store, audit, log := planted(falls(F=0.2)))["alerts"].drop("incident")
    with monkeypatch.context() as patch:
        patch.setattr(formats, "MIGRATIONS", formats.MIGRATIONS[:1])
        old = Store(None)
        formats.migrate(old, 0)
    columns = ", ".join(name for name, *_ in old.rows("DESCRIBE alerts"))
    old.relation(store.frame(f"SELECT {columns} FROM alerts")).insert_into("alerts")
    closing = "'closed' AS status, '2024-02-01' AS closed_on, '2023-01-01' AS closed_as_of, 'Visto' AS note"
    old.execute(f"INSERT INTO alerts SELECT * REPLACE (id + 10 AS id, {closing}) FROM alerts")
    formats.migrate(old, 1)
    tables = monitor(old, audit, log)
    assert tables["alerts"].filter(status="open").drop("incident").equals(earlier)
    assert tables["alerts"].filter(status="closed").height == earlier.height
    found = tables["incidents"].select("group_name", "status", "note", "opened_in_run").rows()
    closed = [(group, "closed", "Visto", None) for group in earlier["group_name"].unique(maintain_order=True)]
    assert found == [("F", "open", None, None), *closed]  # the open ones are regrouped


@pytest.mark.parametrize("closed", [False, True])
def test_an_alert_that_rested_on_an_unloaded_file_hides_no_later_one(audit, store, closed):
    audit.configure(**SETTINGS | BY_SEX | {"policy": {"tolerance": 0.9}})
    log = planted(falls(F=0.3))
    ((false_alert,),) = monitor(store, audit, log, START)["alerts"].filter(kind="drift").select("id").rows()
    if closed:
        close_alerts(store, [false_alert], "File errato", date(2024, 2, 1), None)
    for _ in range(2):
        mark_unloaded(store, "gennaio.csv")
    # A restarted series would have no baseline from which to see the later months' fall.
    drifts = monitor(store, audit, log.filter(pl.col("data") != month(START)))["alerts"].filter(kind="drift")
    assert drifts["unloaded_file"].to_list() == ["gennaio.csv", None]
    assert drifts["incident"].n_unique() == 2
    mark_unloaded(store, "altro.csv")
    drifts = monitor(store, audit, log.filter(pl.col("data") > month(0), pl.col("data") != month(START)))["alerts"]
    assert drifts.filter(kind="drift")["unloaded_file"].to_list() == ["gennaio.csv", None]
