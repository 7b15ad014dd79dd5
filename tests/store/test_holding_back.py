"""Files whose "corrections" look like other decisions: holding them back, the remedies, and the dry run."""

import pytest
from store.nightly import night

from equita.schemas.errors import UsageError

pytestmark = pytest.mark.slow

HEADER = "anno,n,data,gruppo,delibera\n"
LOG = {"id": "n", "time": "data"}


def year(number, yes, rows=30):
    return HEADER + "".join(f"{number},{i},{number}-03-01,A,{int(i < yes)}\n" for i in range(rows))


def restart_ids(audit):
    audit.configure(log=LOG)
    audit.write(year(2024, 10), "log-2024.csv")
    audit.write(year(2025, 20), "log-2025.csv")


def test_a_file_is_held_back_every_night_until_a_remedy_is_followed(audit):
    restart_ids(audit)
    for _ in range(2):
        done = night(audit)
        assert done.by_group() == {"A": (30, 10)} and done.tables["loads"]["held_back"].to_list() == [False, True]
        assert all(words in done.loads[1].message for words in ('["n", "data"]', "log.person", "--accept log-2025.csv"))
    for remedy in ({"id": ["n", "data"]}, {"id": None, "person": "n"}):
        audit.configure(log=LOG | remedy)
        assert night(audit).by_group() == {"A": (60, 30)}
    audit.configure(log=LOG)
    with pytest.raises(UsageError, match="held back"):
        night(audit)


def test_an_accepted_file_stays_accepted_when_it_has_grown_and_is_read_anew(audit):
    restart_ids(audit)
    assert night(audit, accept=["log-2025.csv"]).by_group() == {"A": (30, 20)}
    audit.write(year(2025, 20, rows=31), "log-2025.csv")
    for features in (["anno"], []):
        audit.configure(log=LOG | {"features": features})
        assert night(audit).by_group() == {"A": (31, 20)}


def test_filled_in_groups_new_answers_and_a_few_new_dates_load(audit):
    audit.configure(log=LOG)
    audit.write(year(2024, 10).replace(",A,", ",,"))
    audit.write(year(2024, 30).replace("-03-01", "-03-02", 20), "log2.csv")
    assert night(audit).by_group() == {"A": (30, 30)}


def test_a_dry_run_says_what_would_happen_and_writes_nothing(audit):
    restart_ids(audit)
    said = audit.run("--dry-run", code=3)
    assert "Would load log-2024.csv: 30 rows" in said and "Would refuse log-2025.csv" in said
    assert not audit.workspace.exists()
    night(audit)
    audit.equita("quarantine")
    audit.configure(log=LOG | {"features": ["anno"]})  # a real run would rewrite the store and delete the export

    def files():
        return {path: path.read_bytes() for path in audit.workspace.rglob("*") if path.is_file()}

    before = files()
    assert "30 of them corrections" in audit.run("--dry-run", "--accept", "log-2025.csv")
    assert files() == before
    assert "none of the files" in audit.run("--accept", "altro.csv", code=2)


def warned(done):
    return done.tables["data_warnings"].select("kind", "rows").rows()


def test_small_files_that_restart_their_ids_warn_until_they_are_accepted(audit):
    audit.configure(log=LOG)
    for number in (2024, 2025):
        audit.write(year(number, 4, rows=12), f"log-{number}.csv")
    assert warned(night(audit)) == warned(night(audit)) == [("rows_not_repeated", 12)]
    assert warned(night(audit, accept=["log-2025.csv"])) == []
    audit.configure(log=LOG | {"features": ["anno"]})
    assert warned(night(audit)) == []


def test_with_no_dates_many_reversed_decisions_warn_and_removing_the_id_counts_both_files(audit):
    audit.configure(log={"id": "n"})
    audit.write(year(2024, 10, rows=100), "log-2024.csv")
    audit.write(year(2025, 60, rows=100), "log-2025.csv")
    assert warned(night(audit)) == [("rows_not_repeated", 50)]
    audit.configure()
    assert night(audit).by_group() == {"A": (200, 70)}


@pytest.mark.parametrize("log", [{"id": ["anno", "n"]}, {"time": "data"}])
def test_a_snapshot_of_other_decisions_or_an_edited_old_one_warns(audit, log):
    audit.configure(log=log | {"delivery": "snapshot"})
    audit.write(year(2024, 10), "log-1.csv")
    audit.write(year(2025, 20), "log-2.csv")
    assert warned(night(audit)) == [("doubtful_snapshot", 30)]
    audit.write(year(2025, 20, rows=31), "log-3.csv")
    assert warned(night(audit)) == []
    audit.write(year(2025, 19), "log-2.csv")
    assert warned(night(audit)) == [("doubtful_snapshot", 31)]


def test_the_day_in_an_id_of_several_columns_may_be_written_in_any_way(audit):
    audit.configure(log=LOG | {"id": ["n", "data"], "time_format": "%d/%m/%Y"})
    for number, day in enumerate(["2024-03-01", "1/3/2024", "2024-03-01 00:00:00", "2024-03-01 10:30"]):
        audit.write(year(2024, 4, rows=10).replace("2024-03-01", day), f"log-{number}.csv")
    assert night(audit).by_group() == {"A": (20, 8)}


def test_ids_that_lost_their_leading_zeros_warn_and_the_advice_mends_it(audit):
    audit.configure(log=LOG)
    audit.write(year(2024, 10).replace("\n2024,", "\n2024,00"))
    night(audit)
    audit.write(year(2024, 10))
    assert warned(night(audit)) == [("repeated_rows", None)]
    assert "other versions stay loaded" in audit.equita("unload", "log.csv", "--load", 2)
    assert audit.by_group("n") == {"A": 30} and not audit.sql("FROM data_warnings")
