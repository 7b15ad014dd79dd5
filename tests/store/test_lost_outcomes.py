"""Outcomes that come after their cases were archived withhold the verdicts on outcomes; repeated ones do not."""

import sqlite3
from contextlib import closing

import pytest
from store.nightly import a_week_passes, night
from support import OUTCOME

from equita.pipeline.store import open_store

pytestmark = pytest.mark.slow

KEEP, LOG = {"retention_days": 90}, {"id": "id", "time": "data"}
APART = OUTCOME | {"files": ["esiti*"], "horizon_days": 30}
DATED = APART | {"time": "il"}
FIRST, LATE, LIVE = [*range(240)], [*range(240, 400)], [*range(400, 440)]
EARLY, STRAY = [*range(500, 700)], [*range(5000, 5050)]  # their decisions come later, and never


def outcome_of(case):
    """The groups fare alike, but for the outcomes that come late."""
    return int(case % 2 if case in LATE else case // 4 % 10 > 0)


def write_log(audit, with_outcome=(), cases=FIRST + LATE + LIVE, name="log.csv"):
    rows = (
        f"{i},2025-{'11-01' if i >= LIVE[0] else '01-10'},{'FM'[i % 2]},{int(i // 2 % 5 > 0)},"
        f"{outcome_of(i) if i in with_outcome else ''}\n"
        for i in cases
    )
    audit.write("id,data,gruppo,delibera,esito\n" + "".join(rows), name)


def write_outcomes(audit, cases, name="esiti.csv", day="02-01"):
    rows = (f"{i},{outcome_of(i)},2025-{'11-20' if i in LIVE + EARLY else day}\n" for i in cases)
    audit.write("id,esito,il\n" + "".join(rows), name)


def archive(audit, outcome, first=FIRST):
    audit.configure(system=KEEP, log=LOG, outcome=outcome)
    write_log(audit)
    write_outcomes(audit, first + LIVE[:30])
    assert night(audit).reconciled()["expired"] == 400


def lost(audit):
    return night(audit).tables["data_warnings"].filter(kind="past_retention")["rows"].to_list()


def test_late_outcomes_withhold_their_verdicts_and_a_new_workspace_counts_them(audit):
    def run():
        said = audit.run("--as-of", "2025-12-31")
        return said, dict(audit.sql("SELECT metric, verdict FROM gaps WHERE grain = 'all'"))

    settings = {"log": LOG, "outcome": DATED, "policy": {"tolerance": 0.2, "min_ratio": 0}}
    audit.configure(system=KEEP, **settings)
    write_log(audit)
    write_outcomes(audit, FIRST + LIVE)
    run()
    with open_store(audit.settings) as store:
        a_week_passes(store, audit.settings)
    said, verdicts = run()
    assert "Removed 400 rows" in said and verdicts["ppv"] == "within"
    write_outcomes(audit, LATE, "esiti-2.csv")
    for _ in range(2):  # the first run removes them
        said, verdicts = run()
        assert "esiti-2.csv: 160 outcomes match no decision" in said and "new system.workspace" in said
        assert (verdicts["ppv"], verdicts["selection_rate"]) == ("inconclusive", "within")
    audit.configure(system=KEEP | {"workspace": "nuovo"}, **settings)
    audit.workspace = audit.folder / "nuovo"
    assert run()[1]["ppv"] == "beyond"


@pytest.mark.parametrize("outcome", [APART, DATED], ids=["undated", "dated"])
@pytest.mark.parametrize("name, repeated", [("esiti.csv", FIRST + LIVE), ("esiti-2.csv", [])], ids=["grown", "new"])
def test_they_are_told_once_however_often_they_are_read(audit, outcome, name, repeated):
    archive(audit, outcome)
    for live in (LIVE[30:35], LIVE[30:]):
        write_outcomes(audit, sorted({*repeated, *LATE[:100], *live}), name)
        assert lost(audit) == [100]
        repeated = [*repeated, *live]
    audit.configure(system=KEEP, log=LOG | {"features": ["gruppo"]}, outcome=outcome)
    assert lost(audit) == [100]


def test_a_late_list_of_defaulters_is_told_until_it_is_confirmed(audit):
    outcome = APART | {"absent_means": "yes"}
    archive(audit, outcome, [i for i in FIRST if not outcome_of(i)])
    write_outcomes(audit, LATE[::2])  # in place of the first list
    assert lost(audit) == [80]
    audit.configure(system=KEEP, log=LOG | {"confirmed": ["outcomes with no decision"]}, outcome=outcome)
    assert lost(audit) == []


def test_outcomes_that_are_repeated_or_past_every_horizon_are_not_lost(audit):
    archive(audit, DATED)
    for name, live in (("esiti.csv", LIVE[:32]), ("esiti-2.csv", LIVE[:34])):
        write_outcomes(audit, FIRST + live, name)
        assert lost(audit) == []
    write_outcomes(audit, FIRST, "esiti-3.csv", day="12-01")
    assert lost(audit) == []
    write_outcomes(audit, FIRST + LIVE)  # on the night that the files are read anew
    audit.configure(system=KEEP, log=LOG | {"features": ["gruppo"]}, outcome=DATED)
    assert lost(audit) == []


def test_nothing_is_lost_if_every_archived_case_had_its_outcome(audit):
    archive(audit, APART, FIRST + LATE)
    write_outcomes(audit, range(900, 990), "esiti-2.csv")
    assert lost(audit) == []


@pytest.mark.parametrize("key", ["id", None])
def test_outcomes_that_fill_the_rows_of_archived_days(audit, key):
    audit.configure(system=KEEP, log=LOG | {"id": key}, outcome=OUTCOME)
    for filled, expected in ((FIRST, []), (FIRST + LIVE, []), (FIRST + LIVE + LATE, [160])):
        write_log(audit, filled)
        assert lost(audit) == expected
    audit.configure(system=KEEP, log=LOG | {"id": key, "features": ["gruppo"]}, outcome=OUTCOME)
    assert lost(audit) == [160]
    assert all("ppv" in doubt.metrics for doubt in night(audit).doubts)


def test_a_line_written_twice_does_not_make_a_whole_export(audit):
    archive(audit, DATED)
    write_outcomes(audit, LATE + LATE[:1], "esiti-2.csv")
    assert lost(audit) == [160]


def test_a_file_of_only_the_changed_rows_is_told_even_once_it_is_overwritten(audit):
    audit.configure(system=KEEP, log=LOG, outcome=OUTCOME)
    write_log(audit, FIRST)
    assert lost(audit) == []
    for changed in (LATE + LIVE[:2], LIVE):
        write_log(audit, changed, changed, "log-2.csv")
        assert lost(audit) == [160]


def test_files_that_share_an_archived_day_lose_nothing_when_read_anew(audit):
    for cases, name in ((FIRST[:100], "log.csv"), (FIRST[100:] + LATE + LIVE, "log-2.csv")):
        write_log(audit, FIRST, cases, name)
    for log in (LOG, LOG | {"features": ["gruppo"]}):
        audit.configure(system=KEEP, log=log, outcome=OUTCOME)
        assert lost(audit) == []


@pytest.mark.parametrize("outcome", [APART, DATED], ids=["undated", "dated"])
def test_outcomes_that_never_had_a_decision_are_not_lost(audit, outcome):
    archive(audit, outcome, FIRST + STRAY + EARLY)
    write_log(audit, cases=EARLY, name="log-2.csv")  # so these were no strays, and excuse nothing
    for late, expected in (([], []), (LATE[:30], [30])):
        write_outcomes(audit, FIRST + STRAY + EARLY + LIVE + late)
        assert lost(audit) == expected


def test_strays_that_went_before_anything_was_archived_are_not_lost(audit):
    write_log(audit)
    write_outcomes(audit, STRAY, "esiti-0.csv", day="01-01")
    write_outcomes(audit, FIRST + LIVE[:30])
    for days, expired in ((360, 0), (90, 400)):
        audit.configure(system={"retention_days": days}, log=LOG, outcome=DATED)
        done = night(audit)
        assert (done.reconciled()["expired"], done.reconciled("outcomes")["unmatched"]) == (expired, 0)
    write_outcomes(audit, STRAY + FIRST + LIVE)
    assert lost(audit) == []


@pytest.mark.parametrize("late", [[], LATE[:30]], ids=["alone", "with late ones"])
@pytest.mark.parametrize(
    "name, repeated", [("esiti.csv", FIRST + LIVE[:30]), ("esiti-2.csv", [])], ids=["grown", "new"]
)
def test_outcomes_that_come_early_are_lost_only_until_their_decisions_come(audit, name, repeated, late):
    archive(audit, APART)
    for live in (LIVE[30:35], LIVE[30:]):
        write_outcomes(audit, repeated + late + EARLY + live, name)
        assert lost(audit) == [160]
    write_log(audit, cases=EARLY[:150], name="log-2.csv")
    assert lost(audit) == [50 + len(late)]
    write_log(audit, cases=EARLY, name="log-2.csv")
    for log in (LOG, LOG | {"features": ["gruppo"]}):
        audit.configure(system=KEEP, log=log, outcome=APART)
        assert lost(audit) == ([30] if late else [])


def test_early_outcomes_that_many_whole_fetches_repeat(audit):
    def add(cases):
        with closing(sqlite3.connect(audit.folder / "esiti.db")) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS esiti (id, esito)")
            database.executemany("INSERT INTO esiti VALUES (?, ?)", [(i, outcome_of(i)) for i in cases])

    outcome = OUTCOME | {"query": "SELECT * FROM esiti", "horizon_days": 30}
    audit.configure(system=KEEP, log=LOG, outcome=outcome, database={"url": f"sqlite:///{audit.folder}/esiti.db"})
    write_log(audit)
    for cases, expected in ((FIRST, []), (EARLY[:40], [40]), (LIVE[:5], [40]), (LATE[:10], [50])):
        add(cases)
        assert lost(audit) == expected
    write_log(audit, cases=EARLY, name="log-2.csv")
    assert lost(audit) == [10]


def test_many_small_files_each_answer_for_their_own_early_outcomes(audit):
    archive(audit, APART)
    for number in range(10):
        write_outcomes(audit, EARLY[number::10], f"esiti-{number}.csv")
    assert lost(audit) == [20] * 10
    write_log(audit, cases=EARLY, name="log2.csv")
    assert lost(audit) == []
