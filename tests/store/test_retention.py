"""Retention: expired rows are removed, and their archived counts give the same figures."""

from datetime import date, timedelta

import polars as pl
import pytest
from store import sample
from store.nightly import night, stored, workspace_bytes
from support import OUTCOME, Audit

from equita.pipeline.store import open_store
from equita.schemas.errors import UsageError

KEEP = {"retention_days": 90}
SIMPLE = {"system": KEEP, "log": {"id": "id", "time": "data"}}
HEADER = "id,data,gruppo,delibera,esito\n"


def test_rows_go_and_their_counts_stay_however_often_they_come_again(audit, tmp_path):
    rows, unexpired = sample.draw(3), Audit(tmp_path / "tutto")
    audit.configure(system=KEEP, **sample.settings())
    unexpired.configure(**sample.settings())
    for as_of in (date(2025, 3, 15), date(2025, 6, 20)):
        for each in (audit, unexpired):
            each.write(sample.frame([row for row in rows if row["data"] <= as_of]))
        archived, whole = night(audit, as_of), night(unexpired, as_of)
        for ours, theirs in ((archived.counts, whole.counts), (archived.monitor_counts, whole.monitor_counts)):
            assert all(frame.equals(theirs.tables[name]) for name, frame in ours.tables.items())
    cutoff, kept = as_of - timedelta(days=90), workspace_bytes(audit)
    assert [row["id"].encode() in kept for row in rows] == [row["data"] >= cutoff for row in rows]
    assert archived.reconciled()["frozen_cases"] == sum(row["n"] for row in rows if row["data"] < cutoff)


def test_history_outcomes_and_quarantine_go_with_their_decision(audit):
    log = SIMPLE["log"] | {"max_rejected": 1}
    audit.configure(system=KEEP, log=log, outcome=OUTCOME | {"files": ["esiti.csv"]})
    audit.write(HEADER + "VECCHIA-1,2025-01-01,A,0,\nVECCHIA-2,2025-01-01,B,VALORE-ERRATO,\nNUOVA,2025-12-01,A,0,\n")
    audit.write(HEADER + "VECCHIA-1,2025-01-01,A,1,\n", "log2.csv")
    audit.write("id,altro\n", "esiti.csv")
    assert night(audit).reconciled()["expired"] == 0  # it waits for the refused outcomes
    audit.write("id,esito\nVECCHIA-1,1\nNUOVA,0\n", "esiti.csv")
    night(audit)
    audit.write((audit.folder / "log.csv").read_text() + "ARRETRATA,2024-06-01,B,1,\n")
    done = night(audit)
    assert done.by_group("n", "tp", "tn") == {"A": (2, 1, 1), "B": (1, 0, 0)}
    assert done.quarantined == {("B", "unknown_answer"): 1}
    assert not any(trace in workspace_bytes(audit) for trace in (b"VECCHIA", b"VALORE-ERRATO", b"ARRETRATA"))


def test_a_mistyped_as_of_deletes_nothing_that_today_keeps(audit):
    audit.configure(**SIMPLE)
    today = audit.settings.today()
    audit.write(HEADER + f"1,{today - timedelta(days=90)},A,1,\n2,{today - timedelta(days=91)},A,1,\n")
    night(audit, date(2205, 1, 1))
    assert stored(audit, "SELECT id FROM decisions") == [("1",)]


def test_what_archived_counts_cannot_follow_is_refused(audit):
    audit.configure(**SIMPLE, outcome=OUTCOME)
    path = audit.write(HEADER + "1,2025-01-01,A,1,1\n")
    night(audit)
    path.unlink()
    for key, change in {
        "outcome.horizon_days": {"outcome": OUTCOME | {"horizon_days": 5}},
        "windows.every": {"windows": {"every": "day"}},
        "attributes": {"attributes": {"id": {}}},
        "decision.yes and no": {"decision": {"yes": ["0"], "no": ["1"]}},
    }.items():
        audit.configure(**SIMPLE | {"outcome": OUTCOME} | change)
        with pytest.raises(UsageError, match=f"cannot follow the change to {key}"):
            night(audit)
    audit.configure(log=SIMPLE["log"] | {"encoding": "utf-8"}, outcome=OUTCOME, windows={"every": "quarter"})
    audit.write(HEADER + "1,2025-01-01,A,1,1\n2,2025-12-01,A,1,0\n", "log2.csv")
    assert night(audit).by_group("tp", "fp") == {"A": (1, 1)}
    with pytest.raises(UsageError, match="--as-of 2025-01-01 or later"):
        night(audit, date(2024, 12, 31))


def test_archived_points_follow_their_bands_as_the_range_grows(audit):
    audit.configure(system=KEEP, log={"time": "data"}, score={"column": "punteggio", "is_probability": False})
    old, new = range(150), range(0, 450, 3)
    for name, day, scores in (("log.csv", "2025-01-01", old), ("log2.csv", "2025-12-01", new)):
        audit.write(pl.DataFrame({"data": day, "gruppo": "A", "delibera": 1, "punteggio": scores}), name)
        bands = night(audit).counts.score_counts.filter(grain="all").select("score_low", "score_high", "n").rows()
    assert bands == [(low, low + 5, sum(low <= score < low + 5 for score in (*old, *new))) for low in range(0, 450, 5)]


def test_a_refused_file_does_not_find_its_days_archived_once_corrected(audit):
    audit.configure(**SIMPLE)
    audit.write(HEADER + "1,2025-01-01,A,1,\n")
    for answer in ("forse", 0):
        audit.write(HEADER + f"2,2025-01-01,B,{answer},\n", "log2.csv")
        done = night(audit)
    assert done.by_group("n") == {"A": 1, "B": 1} and done.reconciled()["expired"] == 2


@pytest.mark.parametrize("files", [["esiti.csv"], None])
def test_a_run_dated_in_the_past_archives_no_case_before_its_known_outcome(audit, files):
    audit.configure(**SIMPLE, outcome=OUTCOME | {"time": "il", "files": files})
    outcome = "1,2023-12-01"
    audit.write(f"id,data,gruppo,delibera,esito,il\n1,2023-01-01,A,1,{',' if files else outcome}\n2,2022-01-01,B,1,,\n")
    audit.write(f"id,esito,il\n1,{outcome}\n", "esiti.csv")
    assert night(audit, date(2023, 6, 1)).reconciled()["expired"] == 1
    assert night(audit).by_group("tp") == {"A": 1, "B": 0}


def test_what_comes_too_late_for_retention_gives_a_warning(audit, capsys):
    audit.configure(**SIMPLE, outcome=OUTCOME | {"time": "il", "files": ["esiti.csv"]})
    audit.write(HEADER + "1,2025-01-01,A,1,\n")
    audit.write("id,esito,il\n2,1,2025-02-01\n", "esiti.csv")
    night(audit)
    assert "Removing 1 outcomes from before 2025-10-02 that have no decision" in capsys.readouterr().err
    audit.write(HEADER + "2,2025-01-01,B,1,\n", "log2.csv")
    assert night(audit).by_group("n") == {"A": 1}
    assert "log2.csv: 1 rows are of days that retention has archived" in capsys.readouterr().err


def test_a_setting_that_the_archive_did_not_record_must_keep_its_default(audit):
    audit.configure(**SIMPLE)
    audit.write(HEADER + "1,2025-01-01,A,1,1\n")
    night(audit)
    with open_store(audit.settings) as store, store.transaction():
        recorded = store.fact("archived_settings")
        del recorded["system.timezone"]  # as if a later version had added it
        store.set_fact("archived_settings", recorded | {"score.column": None})  # how format 1 stores an absent table
    assert night(audit).by_group("n") == {"A": 1}
    audit.configure(**SIMPLE | {"system": KEEP | {"timezone": "UTC"}})
    with pytest.raises(UsageError, match=r"cannot follow the change to system\.timezone\. Undo"):
        night(audit)
