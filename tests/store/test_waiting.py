"""Retention does nothing irreversible to rows whose delivery may be incomplete, and changes no published figure."""

from contextlib import nullcontext
from datetime import date, timedelta

import pytest
from store import nightly
from store.nightly import AS_OF, a_week_passes, night
from support import OUTCOME

from equita.pipeline.store import apply_retention, load_files, open_memory_store, open_store

pytestmark = pytest.mark.slow

KEEP, LOG = {"retention_days": 90}, {"id": "id", "time": "data"}
HEADER = "id,data,gruppo,delibera\n"
BACKLOG = [f"{i:03},2025-01-{1 + i % 5:02},{'MF'[i // 20]},{i % 2}\n" for i in range(40)]
OUTCOMES = [f"{i:03},{i // 2 % 2}\n" for i in range(40)]


@pytest.fixture
def store(monkeypatch):
    with open_memory_store() as store:
        monkeypatch.setattr(nightly, "open_store", lambda _: nullcontext(store))
        yield store


def rows_after_a_run(audit, store):
    load_files(store, audit.settings)
    apply_retention(store, audit.settings, AS_OF)
    return store.value("SELECT count(*) FROM decisions")


@pytest.mark.parametrize("key", ["id", None])
def test_a_backlog_is_archived_once_it_has_stopped_growing(audit, store, key):
    audit.configure(system=KEEP, log=LOG | {"id": key})
    for copied in (22, 31, 40):
        audit.write(HEADER + "".join(BACKLOG[:copied]))
        assert rows_after_a_run(audit, store) == copied
    audit.write(HEADER + "".join(BACKLOG) + "nuova,2025-12-30,F,1\n")
    assert rows_after_a_run(audit, store) == 1
    assert night(audit).by_group("n") == {"F": 21, "M": 20}


def test_old_rows_that_change_every_night_are_archived_after_a_week(audit, store):
    audit.configure(system=KEEP, log=LOG)
    for copied in (1, 2):
        audit.write(HEADER + "".join(BACKLOG[:copied]))
        assert rows_after_a_run(audit, store) == copied
    a_week_passes(store, audit.settings)
    audit.write(HEADER + "".join(BACKLOG[:3]))
    assert rows_after_a_run(audit, store) == 0


def test_outcomes_that_are_still_being_copied_all_count(audit, store):
    audit.configure(system=KEEP, log=LOG, outcome=OUTCOME | {"files": ["esiti*"]})
    audit.write(HEADER + "".join(BACKLOG))
    for copied in (0, 0, 10, 40):
        audit.write("id,esito\n" + "".join(OUTCOMES[:copied]), "esiti.csv")
        assert rows_after_a_run(audit, store) == 40
    done = night(audit)
    assert done.reconciled()["expired"] == 40 and done.by_group("unobserved") == {"F": 0, "M": 0}


def test_a_backlog_waits_for_the_second_half_of_its_outcomes(audit):
    audit.configure(system=KEEP, log=LOG, outcome=OUTCOME | {"files": ["esiti*"]})
    audit.write(HEADER + "".join(BACKLOG))
    audit.write("id,esito\n" + "".join(OUTCOMES[:20]), "esiti-1.csv")
    audit.run()
    assert f"Deliver the rest before {audit.settings.today() + timedelta(days=7)}" in audit.run()
    audit.write("id,esito\n" + "".join(OUTCOMES[20:]), "esiti-2.csv")
    audit.run()
    assert "Removed 40 rows" in audit.run()
    assert audit.by_group("tp + fp + fn + tn") == {"F": 20, "M": 20}


@pytest.mark.parametrize(("observed_for", "kept"), [("all", 40), ("yes", 0)])
def test_outcomes_that_never_come_are_awaited_for_a_week_if_they_could(audit, store, observed_for, kept):
    audit.configure(system=KEEP, log=LOG, outcome=OUTCOME | {"files": ["esiti*"], "observed_for": observed_for})
    audit.write(HEADER + "".join(BACKLOG))
    audit.write("id,esito\n" + "".join(OUTCOMES[1::2]), "esiti.csv")
    assert [rows_after_a_run(audit, store) for _ in range(2)] == [40, kept]
    a_week_passes(store, audit.settings)
    assert rows_after_a_run(audit, store) == 0


@pytest.mark.parametrize(
    "patterns, spelling, words",
    [
        (["esito*"], str, "'esito*' in outcome.files"),
        (["esiti-1.csv", "esito-2.csv"], str, "'esito-2.csv' in outcome.files"),
        (["esiti*"], lambda row: row[1:], "write their id as the log does"),
    ],
)
def test_it_waits_for_outcomes_that_are_absent_or_misspelt(audit, store, capsys, patterns, spelling, words):
    audit.write(HEADER + "".join(BACKLOG))
    for files, spell, expired in ((patterns, spelling, 0), (["esiti*"], str, 40)):
        audit.configure(system=KEEP, log=LOG, outcome=OUTCOME | {"files": files})
        for number, rows in enumerate((OUTCOMES[:20], OUTCOMES[20:]), 1):
            audit.write("id,esito\n" + "".join(map(spell, rows)), f"esiti-{number}.csv")
        done = night(audit)
        assert done.reconciled()["expired"] == expired
    assert words in capsys.readouterr().err and done.by_group("unobserved") == {"F": 0, "M": 0}


def test_outcome_files_may_be_deleted_once_they_are_loaded(audit, store):
    audit.configure(system=KEEP, log=LOG, outcome=OUTCOME | {"files": ["in/**/esiti*"]})
    audit.write(HEADER + "".join(BACKLOG))
    path = audit.write("id,esito\n" + "".join(OUTCOMES), "in/esiti.csv")
    rows_after_a_run(audit, store)
    path.unlink()
    assert rows_after_a_run(audit, store) == 0


def test_it_waits_while_a_warning_withholds_a_verdict(audit):
    outcome = OUTCOME | {"files": ["esiti.csv"]}
    audit.configure(system=KEEP, log=LOG, outcome=outcome)
    audit.write(HEADER + "".join(BACKLOG))
    audit.write("id,esito\n" + "".join(row for row in OUTCOMES if row.endswith(",1\n")), "esiti.csv")
    audit.run()
    with open_store(audit.settings) as store:
        a_week_passes(store, audit.settings)
    assert "waits until the warning doubtful_outcomes is answered" in audit.run()
    audit.configure(system=KEEP, log=LOG, outcome=outcome | {"absent_means": "no"})
    assert "Removed 40 rows" in audit.run()
    assert audit.by_group("unobserved") == {"F": 0, "M": 0}


@pytest.mark.parametrize("name, rest", [("log.csv", BACKLOG), ("log2.csv", BACKLOG[22:])])
def test_rows_that_come_too_late_leave_a_lasting_warning_unlike_those_that_come_again(audit, store, name, rest):
    audit.configure(system=KEEP, log=LOG)
    for more in ("", "nuova,2025-12-30,F,1\n"):
        audit.write(HEADER + "".join(BACKLOG[:22]) + more)
        assert night(audit).tables["data_warnings"].is_empty()
    audit.write(HEADER + "".join(rest) + more * (name == "log.csv"), name)
    for features in ([], ["gruppo"]):
        audit.configure(system=KEEP, log=LOG | {"features": features})
        assert night(audit).tables["data_warnings"]["kind", "rows"].rows() == [("past_retention", 18)]


@pytest.mark.parametrize("log", [{}, {"id": None}, {"id": None, "delivery": "snapshot"}])
def test_withdrawals_with_no_date_count_once_after_they_expire(audit, store, log):
    audit.configure(system=KEEP, log=LOG | log, decision={"undecided": ["ritirata"]})
    text = HEADER + "1,2025-12-01,F,1\n2,,F,ritirata\n3,,F,ritirata\n"

    def withdrawn():
        return night(audit).tables["left_out"].filter(reason="undecided")["n"].to_list()

    for more in ("", "4,2025-12-02,F,0\n"):
        audit.write(text + more)
        assert withdrawn() == [2]
        store.execute("UPDATE loads SET loaded_on = $day", day=date(2025, 1, 1))
        assert withdrawn() == [2] and not store.rows("FROM decisions WHERE selected IS NULL")
