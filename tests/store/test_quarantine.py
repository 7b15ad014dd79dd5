"""The quarantine: its export, its counts, and when an entry leaves it."""

from datetime import date

import pytest
from store.nightly import night
from support import OUTCOME

from equita.pipeline.store.ledger.quarantine import _EXPLANATIONS
from equita.schemas.quarantine import QuarantineReason

HEADER = "id,data,gruppo,delibera\n"
GOOD, UNKNOWN, UNDATED = "1,2025-01-01,A,1\n", "2,2025-01-01,a,forse\n", "3,,B,1\n"


def test_the_export_has_file_row_and_reason_and_runs_no_formula(audit):
    audit.configure(log={"id": "id", "max_rejected": 1})
    audit.write(HEADER + GOOD + "2,2025-01-01,A,=1+1\n")
    night(audit)
    path = audit.workspace / "exports" / "quarantine.csv"
    assert audit.equita("quarantine").out.strip() == str(path)
    assert path.read_text("utf-8-sig").splitlines() == [
        "file;row;id;reason;explanation;column;value",
        "log.csv;3;2;unknown_answer;the value is listed under neither yes nor no;delibera;'=1+1",
    ]
    assert path.stat().st_mode & 0o077 == 0
    assert "does not reach it" in audit.equita("quarantine", "--out", "scarti.csv")
    assert (audit.folder / "scarti.csv").read_bytes() == path.read_bytes()
    for harmful in ("log.csv", "log_scarti.csv", "equita.toml"):
        assert "Choose another name" in audit.equita("quarantine", "--out", harmful, code=2)


def test_there_is_nothing_to_export_before_the_first_run(audit):
    audit.configure()
    assert "equita run" in audit.equita("quarantine", code=2)
    assert not audit.workspace.exists()


def test_every_reason_has_an_explanation():
    assert set(_EXPLANATIONS) == set(QuarantineReason)


@pytest.mark.parametrize("log", [{"id": "id"}, {}])
def test_a_bad_row_counts_once_until_it_is_corrected(audit, log):
    audit.configure(log=log | {"time": "data", "max_rejected": 1})
    audit.write(HEADER + GOOD + UNKNOWN + UNDATED)
    night(audit)
    audit.write(HEADER + GOOD + UNKNOWN + UNDATED + "4,2025-01-02,A,0\n")
    assert night(audit).quarantined == {("A", "unknown_answer"): 1, ("B", "blank_value"): 1}
    audit.write(HEADER + GOOD + "2,2025-01-01,A,1\n3,2025-01-01,B,1\n4,2025-01-02,A,0\n")
    done = night(audit)
    assert not done.quarantined and done.by_group("n") == {"A": 3, "B": 1}


def test_a_daily_export_keeps_the_bad_rows_of_other_days(audit):
    audit.configure(log={"time": "data", "max_rejected": 1})
    audit.write(HEADER + GOOD + UNKNOWN + UNDATED)
    night(audit)
    audit.write(HEADER + "4,2025-01-02,A,0\n" + UNDATED)
    assert night(audit).quarantined == {("A", "unknown_answer"): 1, ("B", "blank_value"): 2}


def test_a_bad_outcome_counts_in_the_groups_of_its_decision(audit):
    audit.configure(
        log={"id": "id", "max_rejected": 1},
        outcome=OUTCOME | {"files": ["esiti.csv"]},
        attributes={"gruppo": {}, "data": {}},
        policy={"intersections": [["gruppo", "data"]]},
    )
    audit.write(HEADER + GOOD)
    audit.write("id,esito\n1,boh\n7,boh\n", "esiti.csv")
    counts = night(audit).tables["quarantine_counts"].filter(attribute="gruppo+data")
    assert counts.select("group_name", "n").rows() == [("A+2025-01-01", 1), ("non dichiarato+non dichiarato", 1)]


@pytest.mark.parametrize("log", [{"time": "data"}, {}])
def test_with_ids_bad_rows_leave_with_a_whole_export_and_stay_with_a_daily_one(audit, log):
    audit.configure(log=log | {"id": "id", "max_rejected": 1})
    bad = "TOTALE,2025-01-01,A,12\n9,2025-01-01,A,1,di troppo\n"
    both = {("A", "unknown_answer"): 1, ("non dichiarato", "malformed_row"): 1}
    for rows, quarantined in (
        (GOOD + bad, both),
        (GOOD + bad + "4,2025-01-01,A,0\n", both),
        (GOOD + "4,2025-01-01,A,0\n", {}),
        (bad + "5,2025-01-01,A,0\n", both),
        ("6,2025-01-02,A,0\n", both),
    ):
        audit.write(HEADER + rows)
        assert night(audit).quarantined == quarantined


def test_bad_rows_after_as_of_are_not_among_those_lost(audit):
    audit.configure(log={"time": "data", "max_rejected": 1})
    audit.write(HEADER + GOOD + UNDATED + "4,2025-03-01,A,forse\n")
    done = night(audit, date(2025, 2, 28))
    assert done.quarantined == {("B", "blank_value"): 1} and done.reconciled()["still_quarantined"] == 1


def test_a_bad_count_row_weighs_its_cases(audit):
    audit.configure(log={"id": "id", "count": "n", "max_rejected": 1}, outcome=OUTCOME | {"files": ["esiti.csv"]})
    audit.write("id,gruppo,delibera,n\n1,A,1,70\n2,B,forse,5000\n3,C,1,molti\n4,D,1,8\n4,D,0,9\n")
    audit.write("id,esito\n1,boh\n", "esiti.csv")
    counts = night(audit).tables["quarantine_counts"].select("group_name", "n", "cases")
    assert counts.rows() == [("A", 1, 70), ("B", 1, 5000), ("C", 1, 1), ("D", 2, 17)]
