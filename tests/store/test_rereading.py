"""Reading the files again after a change of settings, also when some are gone."""

import pytest
from store.nightly import night, stored, workspace_bytes
from support import OUTCOME

from equita.schemas.errors import UsageError

pytestmark = pytest.mark.slow

HEADER = "id,data,gruppo,area,delibera\n"
BOTH = {"gruppo": {}, "area": {}}


def test_files_are_read_anew_in_the_order_they_came(audit):
    audit.configure(log={"id": "id"})
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,0\n", "log9.csv")
    night(audit)
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Nord,1\n", "log1.csv")
    night(audit)
    (audit.folder / "log9.csv").rename(audit.folder / "log_archivio.csv")
    audit.configure(log={"id": "id"}, attributes={"area": {}})
    assert night(audit).by_group(attribute="area") == {"Nord": (1, 1)}
    assert stored(audit, "SELECT count(*) FROM past_decisions") == [(1,)]
    assert b"GRUPPO-A" not in workspace_bytes(audit)


def test_a_change_of_policy_needs_no_file(audit):
    audit.configure(log={"time": "data"}, attributes=BOTH)
    path = audit.write(HEADER + "1,2025-01-01,A,Sud,0\n")
    night(audit)
    path.unlink()
    crossed = {"intersections": [["gruppo", "area"]]}
    audit.configure(log={"time": "data"}, attributes=BOTH, policy=crossed, windows={"every": "week"})
    assert night(audit).by_group("n", attribute="gruppo+area") == {"A+Sud": 1}


def test_a_file_that_is_gone_is_named_and_nothing_is_lost(audit):
    audit.configure(log={"time": "data"})
    first = HEADER + "1,2025-01-01,A,Sud,0\n2,2025-01-02,A,Sud,0\n"
    audit.write(first)
    night(audit)
    audit.write(HEADER + "2,2025-01-02,A,Sud,1\n3,2025-01-03,B,Sud,1\n")
    before = night(audit).by_group()
    audit.configure(log={"time": "data"}, attributes=BOTH)
    assert "log.csv as loaded on" in audit.run(code=2)
    audit.configure(log={"time": "data"})
    assert night(audit).by_group() == before == {"A": (2, 1), "B": (1, 1)}
    audit.write(first, "log_ritrovato.csv")
    audit.configure(log={"time": "data"}, attributes=BOTH)
    assert night(audit).by_group() == before


@pytest.mark.parametrize("log", [{"id": "id"}, {"time": "data"}, {}])
def test_a_growing_file_stands_in_for_its_earlier_versions(audit, log):
    audit.configure(log=log)
    audit.write(HEADER + "1,2025-01-01,A,Sud,0\n")
    night(audit)
    audit.write(HEADER + "1,2025-01-01,A,Sud,0\n2,2025-01-02,B,Nord,1\n")
    audit.configure(log=log, attributes=BOTH)
    done = night(audit)
    assert done.by_group(attribute="area") == {"Sud": (1, 0), "Nord": (1, 1)}
    assert done.tables["loads"]["status"].to_list() == ["superseded", "loaded"]


def test_two_readings_are_never_mixed(audit):
    audit.configure()
    audit.write(HEADER + "1,2025-01-01,A,Sud,0\n")
    audit.write("gruppo,delibera\nB,1\n", "log2.csv")
    night(audit)
    audit.configure(attributes=BOTH)
    with pytest.raises(UsageError, match=r"one is refused: log2\.csv.*area"):
        night(audit)
    audit.configure()
    done = night(audit)
    assert done.by_group("n") == {"A": 1, "B": 1} and set(done.statuses.values()) == {"skipped"}


def test_outcome_files_come_back_with_their_setting(audit):
    apart = {"log": {"id": "id"}, "outcome": OUTCOME | {"files": ["esiti.csv"]}}
    audit.write(HEADER + "1,2025-01-01,A,Sud,1\n")
    audit.write("id,esito\n1,1\n", "esiti.csv")
    for settings, true_positives in ((apart, 1), ({"log": {"id": "id"}}, 0), (apart, 1)):
        audit.configure(**settings)
        assert night(audit).by_group("tp") == {"A": true_positives}


def test_outcome_files_that_the_settings_drop_may_be_gone(audit):
    audit.configure(log={"id": "id"}, outcome=OUTCOME | {"files": ["esiti.csv"]})
    audit.write(HEADER + "1,2025-01-01,A,Sud,1\n")
    outcomes = audit.write("id,esito\n1,1\n", "esiti.csv")
    night(audit)
    outcomes.unlink()
    audit.configure(log={"id": "id"})
    assert night(audit).by_group("unobserved") == {"A": 1}


def corrected_by_another_file(audit, **settings):
    audit.configure(log={"id": "id"}, **settings)
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,0\n")
    corrections = audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,1\n", "log_rettifiche.csv")
    night(audit)
    return corrections


def test_a_correction_outlives_a_new_reading_and_a_new_export_in_one_night(audit):
    corrected_by_another_file(audit)
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,0\n2,2025-01-01,B,Sud,0\n")
    audit.configure(log={"id": "id", "time": "data"}, attributes={"area": {}})
    assert night(audit).by_group(attribute="area") == {"Sud": (2, 1)}
    assert b"GRUPPO-A" not in workspace_bytes(audit)  # nor in the history, whose file is gone


@pytest.mark.parametrize("runs_between", [0, 1])
def test_a_file_stands_in_for_a_lost_correction_only_once_it_has_caught_up(audit, runs_between):
    corrected_by_another_file(audit).unlink()
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,0\n2,2025-01-01,B,Sud,0\n")
    for _ in range(runs_between):
        night(audit)
    audit.configure(log={"id": "id"}, attributes=BOTH)
    with pytest.raises(UsageError, match=r"log_rettifiche\.csv as loaded"):
        night(audit)
    audit.configure(log={"id": "id"})
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,1\n2,2025-01-01,B,Sud,0\n")
    night(audit)
    audit.configure(log={"id": "id"}, attributes=BOTH)
    assert night(audit).by_group(attribute="area") == {"Sud": (2, 1)}


def test_a_bad_row_does_not_stand_in_for_a_good_one_that_is_gone(audit):
    log = {"id": "id", "max_rejected": 1}
    audit.configure(log=log)
    good = audit.write(HEADER + "1,2025-01-01,A,Sud,0\n")
    audit.write(HEADER + "1,2025-01-01,A,Sud,forse\n", "log2.csv")
    night(audit)
    good.unlink()
    audit.configure(log=log, attributes=BOTH)
    with pytest.raises(UsageError, match=r"log\.csv as loaded"):
        night(audit)


def test_ids_of_another_column_are_not_mistaken_for_the_old_ones(audit):
    header = "id,codice,data,gruppo,delibera\n"
    audit.configure(log={"id": "id", "time": "data"})
    audit.write(header + "1,7,2025-01-01,A,0\n")
    night(audit)
    audit.configure(log={"id": "codice", "time": "data"})
    audit.write(header + "2,1,2025-01-02,B,0\n")
    with pytest.raises(UsageError, match=r"log\.csv as loaded"):
        night(audit)
    audit.write(header + "1,7,2025-01-01,A,0\n2,1,2025-01-02,B,0\n")
    assert night(audit).by_group("n") == {"A": 1, "B": 1}


@pytest.mark.parametrize("runs_between", [0, 1])
def test_a_row_whose_correction_was_quarantined_does_not_come_back(audit, runs_between):
    log = {"id": "id", "max_rejected": 1}
    corrected_by_another_file(audit)
    audit.configure(log=log)
    audit.write(HEADER + "1,2025-01-01,GRUPPO-A,Sud,forse\n2,2025-01-01,B,Sud,1\n", "log_rettifiche.csv")
    for _ in range(runs_between):
        night(audit)
    for features in (["area"], []):
        audit.configure(log=log | {"features": features})
        assert night(audit).by_group() == {"B": (1, 1)}
