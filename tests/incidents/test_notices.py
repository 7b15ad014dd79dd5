"""Notices, against a server on loopback: each is told once, retried where it failed, and gives nothing away."""

import json
import logging
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import polars as pl
import pytest
from incidents.planted import BY_SEX, SETTINGS, last_day, planted, prepare, women_online
from report.reading import Page
from store.nightly import workspace_bytes

from equita.pipeline.runner.concluding import Concluded
from equita.pipeline.runner.final_record import make_record, write_record
from equita.pipeline.runner.job import run_job
from equita.pipeline.runner.notices import plain, send_notices
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.pipeline.runner.summary import RunSummary

NOTIFY = {"urls_env": "AVVISI"}


@pytest.fixture
def server(monkeypatch):
    """Two URLs. It keeps the messages by path, and fails for the paths in `down`."""

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"]
            if self.path not in hook.down:
                hook.received[self.path].append(message)
            self.send_response(503 if self.path in hook.down else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as hook:
        hook.received, hook.down = {"/segreto1": [], "/segreto2": []}, set()
        threading.Thread(target=hook.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("AVVISI", ", ".join(f"json://127.0.0.1:{hook.server_port}{path}" for path in hook.received))
        yield hook
        hook.shutdown()


def summary(**fields):
    return RunSummary("2024-01-02T03:00:00", "2024-01-01", **fields)


def test_an_incident_is_told_once_to_each_url(audit, server, caplog):
    caplog.set_level(logging.DEBUG)
    prepare(audit, planted(women_online), notify=NOTIFY, **BY_SEX)
    server.down = {"/segreto2"}
    said = audit.run("--as-of", last_day(16))
    assert "could not be delivered to URL 2 of AVVISI" in said
    assert "segreto" not in said.err + caplog.text and b"segreto" not in workspace_bytes(audit)
    server.down = set()
    audit.run("--as-of", last_day(17), "--fail-on-new-alert")
    (message,) = server.received["/segreto1"]
    assert server.received["/segreto2"] == [message]
    assert all(words in message for words in ("Fidi", "gap of F from M", "canale = web", "v2"))

    tables = read_published(audit.settings)
    as_loop = tables["incidents"].with_columns(kind=tables["incidents"]["kind"].replace("drift", "feedback_loop"))
    audit.configure(**SETTINGS | BY_SEX | {"notify": NOTIFY, "policy": {"hide_below": 100_000}})
    for _ in range(2):
        send_notices(audit.settings, summary(published=True), Concluded(tables | {"incidents": as_loop}))
    _, loop = server.received["/segreto1"]
    assert "feedback loop" in loop and "give a few people away" in loop and "F from M" not in loop
    send_notices(audit.settings, summary(published=True), Concluded(tables))
    assert len(server.received["/segreto1"]) == 2, "a loop that is dismissed makes no new incident"


def test_a_failure_or_a_refusal_is_told_once_and_quotes_no_cell(audit, server):
    audit.configure(notify=NOTIFY)
    audit.run(code=2)
    audit.run(code=2)
    (failure,) = server.received["/segreto1"]
    assert "the run failed" in failure

    for rows in (3, 40):
        refused = {"file": "dati/log.csv", "status": "refused", "message": f"{rows} bad rows, such as 'Rossi'"}
        send_notices(audit.settings, summary(files=[refused], error=None))
    server.down = {"/segreto1"}
    send_notices(audit.settings, summary(error="row 3 has 'Rossi'"))
    server.down = set()
    send_notices(audit.settings, summary(files=[refused]))
    _, refusal, late = server.received["/segreto1"]
    assert "refused log.csv" in refusal and "the run failed" in late
    assert server.received["/segreto2"] == server.received["/segreto1"]
    assert "Rossi" not in refusal + late and b"Rossi" not in (audit.workspace / "notices.json").read_bytes()


def test_a_url_that_is_down_silences_no_other(audit, server):
    audit.configure(notify=NOTIFY)
    server.down = {"/segreto2"}
    for error in ("disk", None, "disk"):
        send_notices(audit.settings, summary(error=error))
    assert len(server.received["/segreto1"]) == 2
    server.down = set()
    send_notices(audit.settings, summary(error="disk"))
    assert [len(messages) for messages in server.received.values()] == [2, 2]


def test_a_run_that_cannot_write_its_summary_says_so(audit, server):
    prepare(audit, planted(women_online, [0]), notify=NOTIFY, **BY_SEX)
    (audit.workspace / "run.json").mkdir(parents=True)
    with pytest.raises(OSError):
        run_job(audit.settings, last_day(0), report=False)
    (failure,) = server.received["/segreto1"]
    assert "published the figures but did not finish" in failure


def test_the_few_cases_left_of_a_group_are_not_told(audit, server):
    log = planted(women_online, range(5), lambda number, sex, *_: 1 if (number, sex) == (4, "F") else 400)
    prepare(audit, log, notify=NOTIFY, **BY_SEX | {"policy": {"hide_below": 10}})
    audit.run("--as-of", last_day(4))
    assert "to 6 in" in audit.sql("SELECT detail FROM alerts WHERE group_name = 'F'")[0][0]
    (message,) = (message for message in server.received["/segreto1"] if "vanished" in message)
    assert "F all but vanished in the month of 2023-05-01." in message


@pytest.mark.slow
def test_what_stops_a_notice_is_named_and_it_waits(audit, server, monkeypatch, capsys):
    audit.configure(notify=NOTIFY)
    for obstacle, words in [
        (lambda patch: patch.delenv("AVVISI"), "AVVISI is not set"),
        (lambda patch: patch.setenv("AVVISI", "nessuno://segreto"), "URL 1 of AVVISI is not one"),
        (lambda patch: patch.setitem(sys.modules, "apprise", None), ".[notify]"),
    ]:
        with monkeypatch.context() as patch:
            obstacle(patch)
            send_notices(audit.settings, summary(error="disk"))
        said = capsys.readouterr().err
        assert words in said and "segreto" not in said
    send_notices(audit.settings, summary())
    assert len(server.received["/segreto1"]) == 1


def test_users_text_is_no_markup():
    assert plain("<!here> @all *a* _b_ [c](http://d)\n# <25") == "＜!here＞ ＠all ＊a＊ ＿b＿ ［c］(http：//d) ＃ ＜25"
    assert plain("selection_rate of F+Sud, età 25-44") == "selection_rate of F+Sud, età 25-44"


@pytest.mark.slow
def test_a_finding_a_new_drift_and_a_resolution_are_each_told_once(audit, server):
    def fall(number, sex, area, channel):
        """A pocket, then a fault in every channel, and from month 20 neither."""
        return (sex == "F" and number < 20) * (0.14 * (channel == "web") + 0.2 * (number >= 15))

    prepare(audit, planted(fall, range(28), lambda *_: 1500), notify=NOTIFY, **BY_SEX)
    for number in (11, 17, 18, 26, 27):
        audit.run("--as-of", last_day(number))
    pocket, drift, resolved = server.received["/segreto1"]
    assert "incident 1, finding by sesso" in pocket and "where canale is web" in pocket
    assert "incident 1, drift by sesso, new again" in drift and "incident 1 is resolved" in resolved


@pytest.mark.slow
@pytest.mark.parametrize("record", ["whole", "damaged"])
def test_a_span_that_holds_a_corrected_signed_period_is_rounded_wherever_it_is_told(audit, server, record):
    """Beside the two quarters' exact counts, those of the half-year would show the one corrected case."""
    days, case = np.datetime64("2025-01-01") + np.arange(1806) // 10, np.arange(1806)
    is_woman = case % 3 == 0
    log = {"id": case, "data": days, "gruppo": np.where(is_woman, "F", "M"), "delibera": case % 7 < 5 - 2 * is_woman}
    audit.write(log := pl.DataFrame(log | {"contratto": np.where(case % 5 < 2, "fisso", "altro")}))
    tables = {"log": {"id": "id", "time": "data"}, "policy": {"adjust_for": ["contratto"]}}
    audit.configure(**tables)
    audit.run("--as-of", "2025-04-15")
    signed = make_record(report_data_of(audit.settings, None), read_published(audit.settings), {}, [])
    write_record(audit.settings, signed)
    audit.write(log.head(1).with_columns(delibera=False), "log2.csv")
    audit.configure(**tables, notify=NOTIFY)
    if record == "damaged":
        (path,) = (audit.workspace / "records").iterdir()
        path.unlink()
        path.write_text("{}")
    said = audit.run("--as-of", "2025-07-15")

    (told,) = json.loads((audit.workspace / "run.json").read_text("utf-8"))["findings"]
    assert (told["first_day"], told["last_day"], told["value"], told["gap"]) == (
        "2025-01-01",
        "2025-06-30",
        0.425,
        -0.29,
    )
    assert told["like_cases"]["raw_gap"] == -0.29
    assert audit.sql("SELECT value, gap FROM findings") == [(0.425, -0.29)]
    (message,) = server.received["/segreto1"]
    assert all("42.5% for F against 71.5% for M" in words for words in (message, said))
    if record == "whole":
        (printed,) = Page(report_data_of(audit.settings, None)).findings.conclusion.findings
        assert printed.rounded and (printed.rates[0].value, printed.gap) == (0.425, -0.29)
    else:
        assert "is damaged" in said.err
