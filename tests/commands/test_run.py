"""`equita run`: its summary, default period, dates and failures."""

import json
import os
import pty
import re
from contextlib import suppress
from datetime import date, timedelta

import duckdb
import pytest
from support import OUTCOME

LOG = "data,gruppo,delibera\n" + "2025-02-03,a,1\n2025-02-04,b,0\n" * 60


@pytest.fixture(autouse=True)
def dated_log(audit):
    audit.write(LOG)
    audit.configure(log={"time": "data"})


def summary(audit):
    return json.loads((audit.workspace / "run.json").read_text())


def test_the_summary_tells_a_scheduler_what_happened(audit):
    audit.write("altro\n1\n", "log2.csv")
    said = audit.run("--as-of", "28/02/2025", "--fail-on-alert", code=3)
    told = summary(audit)
    assert (told["exit_code"], told["as_of"], told["published"], told["cases"]) == (3, "2025-02-28", True, 120)
    assert [(file["file"], file["status"]) for file in told["files"]] == [
        ("log.csv", "loaded"),
        ("log2.csv", "refused"),
    ]
    assert told["verdicts"] == {"gruppo": "beyond"}
    assert [alert["kind"] for alert in told["open_alerts"]] == ["level"]
    assert "\x1b" not in said.err and "Counting\n" in said.err  # plain lines without a terminal
    assert "log2.csv" in audit.equita("status")


def test_a_verdict_of_within_comes_with_what_it_leaves_out(audit):
    audit.write("gruppo,delibera,esito,n\na,1,1,9000\na,1,0,900\nb,1,1,9000\nb,1,0,900\nc,1,1,9\nc,1,,900\n")
    audit.configure(log={"count": "n"}, outcome=OUTCOME, policy={"criterion": "predictive_parity"})
    assert "within; groups left out: 1; missing outcomes could overturn it" in audit.run()
    doubts = {"reason": None, "groups_unassessed": 1, "missing_could_overturn": True}
    assert summary(audit)["doubts"] == {"gruppo": doubts}


def test_a_failed_run_leaves_its_error_in_the_summary_and_in_status(audit):
    assert "from 2025-Q1 to 2025-Q1" in audit.equita("run", "--period", "2024-Q4", code=2)
    assert (summary(audit)["exit_code"], summary(audit)["published"]) == (2, True)
    assert "2024-Q4 holds no decision" in audit.equita("status")


@pytest.mark.parametrize("arguments", [("--period", "2025-Q5"), ("--as-of", "ieri"), ("--boh",)])
def test_a_wrong_call_does_nothing(audit, arguments):
    assert arguments[0] in audit.equita("run", *arguments, code=2)
    assert not audit.workspace.exists()


@pytest.mark.parametrize(("as_of", "period"), [("2025-03-30", "all"), ("2025-03-31", "2025-Q1")])
def test_the_default_period_is_the_last_complete_quarter_else_all(audit, as_of, period):
    audit.equita("run", "--as-of", as_of)
    assert [folder.name for folder in (audit.workspace / "reports").iterdir()] == [period]


def test_status_shows_the_standing_warnings_and_that_an_incident_is_accepted(audit):
    audit.write("data,gruppo,delibera\n" + "2025-02-03,A,1\n2025-02-03,B,0\n" * 100 + "2099-01-01,A,1\n")
    audit.run()
    audit.equita("incidents", "accept", "1", "--note", "Noto", "--until", str(date.today() + timedelta(30)))
    said = audit.equita("status").out
    assert re.search(r"future_dates +rows dated in the future", said) and re.search(r"1 +level .* accepted", said)


def test_a_date_before_every_decision_gives_no_report(audit):
    assert "no decision up to 2020-01-01" in audit.equita("run", "--as-of", "2020-01-01")
    assert "nothing to report on" in audit.equita("report", code=1)


def test_a_date_in_the_future_raises_no_alert(audit):
    assert "in the future" in audit.run("--as-of", "2205-02-28")
    assert audit.sql("FROM alerts") == []


def test_a_report_never_mixes_new_settings_with_old_figures(audit):
    assert "equita run" in audit.equita("report", code=1)
    audit.run()
    audit.configure(log={"time": "data"}, policy={"tolerance": 0.2})
    assert "First run: equita run" in audit.equita("report", code=2)
    assert "settings have changed" in audit.equita("status")
    audit.configure(log={"time": "data"}, system={"name": "Nuovo nome"})
    audit.equita("report")
    assert "Nuovo nome" in (audit.workspace / "reports/2025-Q1/relazione.html").read_text()


def test_an_unexpected_failure_shows_no_traceback(audit, monkeypatch):
    monkeypatch.delenv("EQUITA_DEBUG")
    audit.write("not a folder", "out")
    said = audit.run(code=1)
    assert "out" in said and "Traceback" not in said


def test_a_terminal_gets_progress_bars(audit):
    screen, terminal = pty.openpty()
    process = audit.spawn("run", "--no-report", stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # raised once the process has closed its end
        while chunk := os.read(screen, 4096):
            shown += chunk
    assert process.wait() == 0
    assert "━" in shown.decode() and b"Counting" in shown


def test_a_curled_apostrophe_does_not_split_a_group(audit):
    audit.write("data,gruppo,delibera\n" + "2025-02-03,L'Aquila,1\n" * 2 + "2025-02-03,L’Aquila,0\n")
    audit.run()
    assert audit.by_group("n, selected") == {"L'Aquila": (3, 2)}


@pytest.mark.parametrize("content", ["", '{"started_at": "2025-03-01", "error": "cell P17', "[]", '{"error": "P17"}'])
def test_a_damaged_summary_stops_neither_status_nor_an_erasure_and_keeps_no_cell(audit, content):
    audit.write("id,gruppo,delibera\nP17,a,1\nP18,b,0\n")
    audit.configure(log={"id": "id"})
    audit.run()
    audit.write(content, "out/run.json")
    assert "Last runs" in audit.equita("status")
    audit.equita("erase", "P17")
    assert audit.by_group("n") == {"b": 1}
    assert not (audit.workspace / "run.json").exists()


def test_a_command_publishes_again_the_metrics_of_an_earlier_version(audit):
    audit.run("--as-of", "2025-02-28")
    metrics = audit.workspace / "metrics.duckdb"
    metrics.chmod(0o600)
    with duckdb.connect(metrics) as earlier:
        earlier.execute("DROP TABLE incidents; ALTER TABLE alerts DROP COLUMN incident")
    assert "Closed: 1" in audit.equita("alerts", "close", "1", "--note", "Visto.")
    assert audit.sql("SELECT status FROM incidents") == [("closed",)]
    assert audit.sql("SELECT DISTINCT as_of::VARCHAR FROM runs") == [("2025-02-28",)]
