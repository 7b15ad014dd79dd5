"""`equita erase`: no byte of the person stays, and later loads keep them out."""

import tempfile

import pytest
from store.nightly import night, workspace_bytes
from support import OUTCOME

from equita.pipeline.store import open_store
from equita.pipeline.store.db import scrubbing
from equita.pipeline.store.privacy.erasure import erase_people
from equita.schemas.errors import UsageError

PERSON = "RSSMRA80A01H501U"
HEADER = "id,gruppo,delibera,reddito\n"


def erase(audit, *ids):
    with open_store(audit.settings) as store:
        return erase_people(store, audit.settings, ids)


def test_no_byte_stays_in_rows_history_quarantine_outcomes_or_exports(audit):
    log = {"id": "id", "features": ["reddito"], "max_rejected": 0.5}
    audit.configure(log=log, outcome=OUTCOME | {"files": ["esiti.csv"]})
    audit.write(HEADER + f"{PERSON},A,1,PRIMO-VALORE\nP2,A,0,x\nP3,B,1,x\n")
    audit.write(HEADER + f"{PERSON},A,0,SECONDO-VALORE\n", "log2.csv")
    audit.write(HEADER + f"{PERSON},A,TERZO-VALORE,x\nP4,B,0,x\nP5,B,{PERSON},x\nP6,B,0,x\n", "log3.csv")
    audit.write(f"id,esito\n{PERSON},1\nP3,1\n", "esiti.csv")
    audit.run()
    audit.equita("quarantine")
    traces = [text.encode() for text in (PERSON, "PRIMO-VALORE", "SECONDO-VALORE", "TERZO-VALORE")]
    assert all(trace in workspace_bytes(audit) for trace in traces)
    audit.write(f"\ufeff{PERSON} \r\n\r\n", "persone.txt")
    assert "held nothing on P99" in audit.equita("erase", "P99", "--from", "persone.txt")
    assert not any(trace in workspace_bytes(audit) for trace in traces)
    assert audit.by_group("n, tp") == {"A": (1, 0), "B": (3, 1)}
    assert audit.sql("SELECT kind, erased FROM reconciliation") == [("decisions", 1), ("outcomes", 1)]
    assert (audit.workspace / "store.duckdb").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("by_person", [False, True])
def test_no_byte_stays_of_a_bad_row_that_was_mended_and_unloading_does_not_bring_it_back(audit, by_person):
    audit.configure(log={"id": "id", "person": "reddito", "max_rejected": 1})
    audit.write(HEADER + f"{PERSON},A,VALORE-ERRATO,CLIENTE-UNO\nP2,A,0,x\n")
    audit.write(HEADER + f"{PERSON},A,1,CLIENTE-UNO\n", "log2.csv")
    assert not night(audit).quarantined
    traces = (PERSON.encode(), b"VALORE-ERRATO", b"CLIENTE-UNO")
    assert all(trace in workspace_bytes(audit) for trace in traces)
    audit.equita("erase", *(("--person", "CLIENTE-UNO") if by_person else (PERSON,)))
    assert not any(trace in workspace_bytes(audit) for trace in traces)
    audit.equita("unload", "log2.csv")
    assert not audit.sql("FROM quarantine_counts")


def test_the_person_never_returns_and_never_gets_a_file_refused(audit):
    audit.configure(log={"id": "id"})
    audit.write(HEADER + f"{PERSON},A,1,x\nP2,A,0,x\n")
    night(audit)
    assert erase(audit, PERSON, "NON-ANCORA-VISTA") == ["NON-ANCORA-VISTA"]
    audit.write(HEADER + f"{PERSON},A,0,x\nNON-ANCORA-VISTA,A,0,x\nP3,B,1,x\n", "log2.csv")
    done = night(audit)
    assert (done.loads[1].status, done.loads[1].quarantined) == ("loaded", 2)
    audit.configure(log={"id": "id", "features": ["reddito"]})
    assert night(audit).by_group("n") == done.by_group("n") == {"A": 1, "B": 1}
    assert PERSON.encode() not in workspace_bytes(audit)
    audit.configure()
    with pytest.raises(UsageError, match="would come back"):
        night(audit)


def test_an_interrupted_erasure_is_finished_by_the_next_command(audit, monkeypatch):
    audit.configure(log={"id": "id"})
    audit.write(HEADER + f"{PERSON},A,1,x\nP2,A,0,x\n")
    night(audit)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(scrubbing, "_rewrite", lambda store: 1 / 0)
        erase(audit, PERSON)
    assert PERSON.encode() in workspace_bytes(audit)
    assert night(audit).by_group() == {"A": (1, 0)}
    assert PERSON.encode() not in workspace_bytes(audit)


def test_erasing_needs_ids(audit):
    audit.configure()
    audit.write(HEADER + "P1,A,1,x\n")
    night(audit)
    assert "holds no ids" in audit.equita("erase", "P1", code=2)
    assert "Name the people" in audit.equita("erase", " ", code=2)
    assert "cannot be read" in audit.equita("erase", "--from", "nessuno.txt", code=2)


def test_an_id_in_the_wrong_column_stays_neither_in_the_summary_nor_in_later_loads(audit):
    audit.configure(log={"id": "id"})
    audit.write(HEADER + f"{PERSON},A,1,x\nP2,A,0,x\n")
    audit.write(HEADER + f"A,{PERSON},{PERSON},x\n", "log2.csv")
    audit.run(code=3)
    assert PERSON in (audit.workspace / "run.json").read_text()
    audit.equita("erase", PERSON)
    assert PERSON.encode() not in workspace_bytes(audit)
    assert "log2.csv was refused" in audit.equita("status")
    audit.configure(log={"id": "id", "max_rejected": 1})
    assert night(audit).quarantined == {("non dichiarato", "unknown_answer"): 1}
    assert PERSON.encode() not in workspace_bytes(audit)


def test_a_lifted_erasure_lets_the_id_load_again_even_from_a_file_already_loaded(audit):
    audit.configure(log={"id": "id"})
    audit.write("id,gruppo,delibera\n1,A,1\n")
    night(audit)
    assert "erase --lift" in audit.equita("erase", "2")
    audit.write("id,gruppo,delibera\n2,B,1\n", "log2.csv")
    assert night(audit).by_group("n") == {"A": 1}
    assert "No erasure blocks 3" in audit.equita("erase", "--lift", "2", "3")
    assert night(audit).by_group("n") == {"A": 1, "B": 1}


def test_an_id_in_the_place_of_a_group_is_blanked_but_not_a_group_that_reads_like_an_id(audit):
    audit.configure(log={"id": "id", "time": "data"}, system={"retention_days": 30})
    rows = "id,data,gruppo,delibera\nF,2025-12-30,ZZZYYY80A41,1\nM,2025-01-01,ZZZYYY80A41,1\n7,2025-12-30,1,1\n"
    audit.write(rows)
    night(audit)
    assert "Erased 1 of 2" in audit.equita("erase", "ZZZYYY80A41", "1")
    audit.write(rows + "8,2025-12-30,1,0\n")
    assert night(audit).by_group("n") == {"1": 2, "non dichiarato": 2}
    assert b"zzzyyy" not in workspace_bytes(audit).lower()


def test_an_id_with_spaces_around_it_in_a_bad_cell_is_erased_and_kept_out(audit):
    audit.configure(log={"id": "id", "max_rejected": 0.5})
    log = "id,gruppo,delibera\n1,A,1\n2,A, RSSMRA80A01H501U \n"
    audit.write(log)
    night(audit)
    audit.equita("erase", "RSSMRA80A01H501U")
    assert b"RSSMRA" not in workspace_bytes(audit)
    audit.write(log + "3,A,0\n")
    night(audit)
    assert b"RSSMRA" not in workspace_bytes(audit)


def test_an_erasure_deletes_the_copy_that_a_killed_dry_run_left(audit, monkeypatch):
    audit.write("id,gruppo,delibera\nP17,a,1\nP18,b,0\n")
    audit.configure(log={"id": "id"})
    audit.run()
    (temporary := audit.folder / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    with monkeypatch.context() as killed:
        killed.setattr(tempfile.TemporaryDirectory, "_rmtree", lambda *_, **__: None)
        audit.run("--dry-run")
    assert list(temporary.glob("*/store.duckdb"))
    audit.equita("erase", "P17")
    assert not list(temporary.iterdir())
