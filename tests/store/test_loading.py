"""Loading files: duplicates, corrections, order and refusals."""

import os

import pytest
from store.nightly import night, stored
from support import OUTCOME

from equita.pipeline.store.ledger import sources
from equita.schemas.errors import UsageError

IDS = "id,gruppo,delibera\n"
PLAIN = "gruppo,delibera\n"


def test_duplicates_corrections_and_their_history(audit):
    audit.configure(log={"id": "id"})
    audit.write(IDS + "1,A,1\n2,B,0\n1,a,1\n")
    audit.write(IDS + "1,A,1\n2,B,1\n3,B,0\n", "log2.csv")
    audit.run()
    assert audit.by_group("n, selected") == {"A": (1, 1), "B": (2, 1)}
    loads = audit.sql("SELECT file, received, accepted, duplicate, quarantined, corrections FROM loads")
    assert loads == [("log.csv", 3, 2, 1, 0, 0), ("log2.csv", 3, 2, 1, 0, 1)]
    assert stored(audit, "SELECT id, load_id, row, selected, to_load FROM past_decisions") == [("2", 1, 3, False, 2)]


def test_a_growing_file_does_not_undo_another_files_correction(audit):
    audit.configure(log={"id": "id"})
    audit.write(IDS + "1,A,0\n")
    audit.write(IDS + "1,A,1\n", "log_rettifiche.csv")
    night(audit)
    audit.write(IDS + "1,A,0\n2,B,0\n")
    assert night(audit).by_group() == {"A": (1, 1), "B": (1, 0)}
    audit.configure(log={"id": "id", "features": ["delibera"]})  # read anew, where log.csv comes last
    assert night(audit).by_group() == {"A": (1, 1), "B": (1, 0)}
    audit.write(IDS + "1,A,0\n2,B,0\n3,B,0\n")
    assert night(audit).by_group() == {"A": (1, 1), "B": (2, 0)}
    audit.write(IDS + "1,C,0\n")
    assert night(audit).by_group() == {"C": (1, 0), "B": (2, 0)}


def test_a_blank_outcome_in_a_later_export_is_a_correction_and_warns(audit, capsys):
    audit.configure(log={"id": "id"}, outcome=OUTCOME)
    audit.write("id,gruppo,delibera,esito\n1,A,1,1\n")
    audit.write("id,gruppo,delibera,esito\n1,A,1,\n", "log2.csv")
    assert night(audit).by_group("tp", "unobserved") == {"A": (0, 1)}
    assert "log2.csv leaves blank" in capsys.readouterr().err


def test_conflicting_ids_are_quarantined_and_count_towards_max_rejected(audit):
    audit.configure(log={"id": "id", "max_rejected": 0.5})
    audit.write(IDS + "1,A,1\n1,B,1\n1,A,1\n2,B,0\n")
    (refused,) = night(audit).loads
    assert refused.status == "refused"
    assert "3 of 4 rows" in refused.message and "row 2" in refused.message
    audit.configure(log={"id": "id", "max_rejected": 0.75})
    done = night(audit)
    assert done.by_group() == {"B": (1, 0)}
    assert done.quarantined == {("A", "conflicting_id"): 2, ("B", "conflicting_id"): 1}
    assert done.tables["loads"]["status"].to_list() == ["loaded"]


@pytest.mark.parametrize("log", [{"id": "id"}, {}])
def test_a_file_that_goes_back_counts_again_but_a_copy_never_does(audit, log):
    audit.configure(log=log)
    for decision in (0, 1, 0, 1):
        audit.write(IDS + f"1,A,{decision}\n")
        assert night(audit).by_group() == {"A": (1, decision)}
    audit.write(IDS + "1,A,0\n", "log_vecchio.csv")
    audit.write(IDS + "1,A,1\n", "log_copia.csv")
    done = night(audit)
    assert set(done.statuses.values()) == {"skipped"}
    assert done.by_group() == {"A": (1, 1)}


def test_a_file_that_caught_up_with_a_correction_can_take_it_back(audit):
    audit.configure(log={"id": "id"})
    audit.write(IDS + "1,A,0\n")
    audit.write(IDS + "1,A,1\n", "log_rettifiche.csv")
    night(audit)
    for rows, selected in (("1,A,1\n2,A,0\n", 1), ("1,A,1\n3,A,0\n", 1), ("1,A,0\n4,A,0\n", 0)):
        audit.write(IDS + rows)
        assert night(audit).by_group("selected") == {"A": selected}
        assert stored(audit, "SELECT count(*) FROM past_decisions WHERE to_load = load_id") == [(0,)]


def test_a_correction_that_looks_like_old_news_warns(audit, capsys):
    audit.configure(log={"id": "id"})
    audit.write(IDS + "1,A,0\n", "log2.csv")
    audit.write(IDS + "1,A,1\n2,B,1\n", "log3.csv")
    night(audit)
    assert "Warning" not in capsys.readouterr().err
    audit.write(IDS + "2,B,0\n", "log1.csv")
    audit.write(IDS + "1,A,0\n3,B,0\n", "log4.csv")
    assert night(audit).by_group() == {"A": (1, 0), "B": (2, 0)}
    stderr = capsys.readouterr().err
    assert "log1.csv sorts before log3.csv" in stderr and "log4.csv takes 1 rows back" in stderr


@pytest.mark.parametrize("invalid", ["1,A,forse\n", "1,A,1\n1,A,0\n"])
def test_a_row_that_its_own_file_invalidates_stops_counting_as_in_a_rebuild(audit, invalid):
    audit.configure(log={"id": "id", "max_rejected": 1})
    audit.write(IDS + "1,A,1\n2,B,0\n")
    night(audit)
    audit.write(IDS + "2,B,forse\n", "log2.csv")  # another file's bad row corrects nothing
    audit.write(IDS + invalid + "2,B,0\n")
    assert night(audit).by_group() == {"B": (1, 0)}
    audit.write(IDS + "1,A,0\n2,B,0\n")
    assert night(audit).by_group() == {"A": (1, 0), "B": (1, 0)}


def test_files_load_in_natural_order(audit):
    audit.configure(log={"files": ["log*", "log[1].csv", "altro/*.csv"]})
    names = ["log.csv", "log-2.csv", "log-10.csv", "log[1].csv"]
    for name in reversed(names):
        audit.write(PLAIN + f"{name},1\n", name)
    assert list(night(audit).statuses) == names


def test_a_wide_pattern_takes_only_the_log(audit):
    audit.configure(log={"files": ["**/*"], "id": "id"}, outcome=OUTCOME | {"files": ["esiti*.csv"]})
    audit.write(IDS + "1,A,1\n")
    audit.write("id,esito\n1,1\n", "esiti.csv")
    audit.write("lock", "~$log.xlsx")
    audit.run()
    audit.equita("quarantine")
    done = night(audit)
    assert [(load.file, load.kind) for load in done.loads] == [("log.csv", "decisions"), ("esiti.csv", "outcomes")]
    assert done.by_group("tp") == {"A": 1}


def test_no_file_is_an_error_until_the_store_has_rows(audit, capsys):
    audit.configure()
    with pytest.raises(UsageError, match=r"No file matches log\.files"):
        night(audit)
    path = audit.write(PLAIN + "A,1\n")
    night(audit)
    path.unlink()
    capsys.readouterr()
    assert night(audit).by_group() == {"A": (1, 1)}
    assert "no file matches 'log*'" in capsys.readouterr().err


def test_a_refused_file_leaves_nothing_and_keeps_one_row_in_loads(audit):
    audit.configure()
    audit.write(PLAIN + "A,1\n")
    audit.write(PLAIN + "B,1\nB,forse\n", "log2.csv")
    assert "Refused log2.csv" in audit.run(code=3)
    audit.write(PLAIN + "B,1\nB,forse\nB,0\n", "log2.csv")
    done = night(audit)
    assert done.by_group() == {"A": (1, 1)} and not done.quarantined
    assert done.tables["loads"].select("file", "status", "received").rows() == [
        ("log.csv", "loaded", 1),
        ("log2.csv", "refused", 0),
    ]


def test_a_name_of_absurd_length_is_refused_and_in_a_bad_row_blanked(audit):
    audit.configure(log={"max_rejected": 0.5})
    audit.write(PLAIN + f"A,1\n{'x' * 200_000},1\n")
    assert "gruppo has a value of 200,000 characters" in night(audit).loads[0].message
    audit.write(PLAIN + f"A,1\n{'x' * 200_000},forse\n")
    assert night(audit).quarantined == {("non dichiarato", "unknown_answer"): 1}


def test_a_file_that_changes_while_it_is_read_is_refused(audit, monkeypatch):
    audit.configure()
    audit.write(PLAIN + "A,1\n")
    read_batches = sources.read_batches

    def still_exporting(*arguments):
        yield from read_batches(*arguments)
        audit.write(PLAIN + "A,1\nB,0\n")

    with monkeypatch.context() as patch:
        patch.setattr(sources, "read_batches", still_exporting)
        assert "changed while it was being read" in night(audit).loads[0].message
    assert night(audit).by_group("n") == {"A": 1, "B": 1}


def test_a_change_that_keeps_size_and_time_is_seen(audit, monkeypatch):
    monkeypatch.setattr(sources, "_MIN_AGE_NANOSECONDS", -1)
    audit.configure()
    before = audit.write(PLAIN + "A,1\n").stat()
    night(audit)
    assert stored(audit, "SELECT file FROM file_hashes") == [("log.csv",)]
    os.utime(audit.write(PLAIN + "A,0\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert night(audit).by_group() == {"A": (1, 0)}


def test_outcomes_arrive_before_after_and_corrected(audit, capsys):
    audit.configure(log={"id": "id", "time": "data"}, outcome=OUTCOME | {"files": ["esiti*"], "time": "il"})
    audit.write("id,data,gruppo,delibera\n1,2025-01-10,A,1\n3,2025-01-10,A,1\n")
    audit.write("id,esito,il\n1,1,2025-02-01\n2,0,2025-02-01\n3,1,2024-01-01\n", "esiti1.csv")
    done = night(audit)
    assert done.by_group("tp", "fp", "unobserved") == {"A": (1, 0, 1)}
    assert done.reconciled("outcomes")["unmatched"] == 2
    assert "match no decision" in capsys.readouterr().err
    audit.write("id,data,gruppo,delibera\n1,2025-01-11,A,1\n2,2025-01-10,B,0\n", "log2.csv")
    audit.write("id,esito,il\n3,0,2025-02-01\n", "esiti2.csv")
    done = night(audit)
    assert done.by_group("tp", "fp", "tn") == {"A": (1, 1, 0), "B": (0, 0, 1)}
    assert done.reconciled("outcomes")["unmatched"] == 1  # the row of the wrong date, which has a key of its own


def test_dated_outcomes_have_a_row_for_each_date_and_only_that_date_corrects_it(audit):
    outcome = OUTCOME | {"files": ["esiti*"], "time": "il"}
    audit.configure(log={"id": "id", "max_rejected": 1}, outcome=outcome)
    audit.write(IDS + "1,A,1\n2,A,1\n")
    for rows in ("1,0,2025-03-01\n2,,\n", "1,1,2025-04-01\n1,0,2025-05-01\n", "1,boh,2025-06-01\n2,1,2025-06-01\n"):
        audit.write("id,esito,il\n" + rows, "esiti.csv")
        night(audit)
    audit.write("id,esito,il\n1,1,2025-05-01\n", "esiti2.csv")
    assert night(audit).reconciled("outcomes")["corrected"] == 1
    months = stored(audit, "SELECT id, month(outcome_on), outcome::INT FROM outcomes ORDER BY ALL")
    assert months == [("1", 3, 0), ("1", 4, 1), ("1", 5, 1), ("2", 6, 1)]
    audit.write("id,esito,il\n1,0,2025-07-01\n2,0,2025-07-01\n", "esiti.csv")
    audit.configure(log={"id": "id", "max_rejected": 1, "missing": ["NA"]}, outcome=outcome)
    with pytest.raises(UsageError, match="gone or have changed"):  # July stands in for no other month
        night(audit)


@pytest.mark.parametrize("log", [{"id": "id"}, {}])
def test_filtered_and_undecided_rows_of_a_growing_file_count_once_and_are_not_bad(audit, log):
    audit.configure(log=log | {"time": "data", "keep": {"tipo": ["fido"]}}, decision={"undecided": ["attesa"]})
    rows = "id,data,tipo,gruppo,delibera\n1,2025-01-01,fido,A,1\n1,2025-01-01,nota,A,0\n2,,fido,B,attesa\n"
    for more in ("", "3,2025-01-02,fido,A,0\n"):
        audit.write(rows + more)
        done = night(audit)
    assert done.by_group() == {"A": (2, 1)} and not done.quarantined
    left_out = done.tables["left_out"].filter(n=1).select("reason", "group_name")
    assert sorted(left_out.rows()) == [("filtered", "A"), ("undecided", "B")]
    assert stored(audit, "SELECT count(*) FROM past_quarantine") == [(0,)]
