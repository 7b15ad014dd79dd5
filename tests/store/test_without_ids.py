"""Loading with no `log.id`: replaced, rotated, copied and overlapping files."""

import gzip
import random
from contextlib import nullcontext
from zipfile import ZipFile

import pytest
from store.nightly import night

pytestmark = pytest.mark.slow

DATED = "data,gruppo,delibera\n"
PLAIN = "gruppo,delibera\n"


def days(*numbers, group="A", each=10):
    return "".join(f"2025-01-{day:02},{group},{row % day % 2}\n" for day in numbers for row in range(each))


def test_a_file_replaces_its_rows_within_its_dates(audit, capsys):
    audit.configure(log={"time": "data"})
    audit.write(DATED + "2025-01-01,A,1\n2025-01-02,A,1\n2025-01-02,A,1\n2025-01-02,A,1\n")
    audit.write(DATED + "2025-01-02,C,1\n", "log2.csv")
    night(audit)
    audit.write(DATED + "2025-01-02,B,0\n2025-01-03,B,0\n")
    (audit.folder / "log2.csv").unlink()
    assert night(audit).by_group("n") == {"A": 1, "B": 2, "C": 1}
    assert "replaces 3 of its earlier rows from 2025-01-02 to 2025-01-03" in capsys.readouterr().err


def test_an_export_cut_in_the_middle_of_a_day_warns_and_a_rolling_one_does_not(audit, capsys):
    audit.configure(log={"time": "data"})
    for rows in (days(1, 2), days(2, 3) + days(4, group="B", each=2)):
        audit.write(DATED + rows)
        night(audit)
    assert "Warning" not in capsys.readouterr().err
    audit.write(DATED + days(4, 5))
    night(audit)
    assert "does not repeat 2 of them" in capsys.readouterr().err


def test_a_stray_date_in_a_daily_export_wipes_no_history(audit):
    audit.configure(log={"time": "data"})
    for day in (1, 2, 3):
        audit.write(DATED + days(day))
        night(audit)
    audit.write(DATED + days(4) + "2015-01-04,A,1\n")
    done = night(audit)
    assert done.by_group("n") == {"A": 30}
    assert "from 2015-01-04 to 2025-01-04, so it would delete 20 rows" in done.loads[0].message
    audit.write(DATED + days(4) + "2025-01-04,A,1\n")
    assert night(audit).by_group("n") == {"A": 41}


def test_rotated_files_keep_their_rows(audit):
    audit.configure()
    for day, group in enumerate("ABC"):
        for age in range(day, 0, -1):
            (audit.folder / f"log.{age - 1}.csv").rename(audit.folder / f"log.{age}.csv")
        audit.write(PLAIN + f"{group},1\n", "log.0.csv")
        assert night(audit).by_group("n") == dict.fromkeys("ABC"[: day + 1], 1)
    audit.write(PLAIN + "A,1\nA,0\n", "log.2.csv")
    assert night(audit).by_group("n") == {"A": 2, "B": 1, "C": 1}


@pytest.mark.parametrize("rotated", ["log.1.csv", "log_1.csv", "log_1.csv.gz"])  # before log.csv, after it, packed
def test_a_file_that_grows_and_is_rotated_between_two_runs_counts_once(audit, rotated):
    log = {"time": "data", "max_rejected": 0.5}
    audit.configure(log=log)
    first = DATED + days(1, 2, 3) + "2025-01-01,A,forse\n"
    audit.write(first)
    night(audit)
    whole = (first + days(4)).encode()
    audit.write(gzip.compress(whole) if rotated.endswith(".gz") else whole, rotated)
    audit.write(DATED + days(4, 5, group="B"))
    for features in ([], ["delibera"]):
        audit.configure(log=log | {"features": features})
        done = night(audit)
        assert done.by_group("n") == {"A": 40, "B": 20} and done.quarantined == {("A", "unknown_answer"): 1}


@pytest.mark.parametrize("log", [{"time": "data"}, {}])
def test_a_copy_put_aside_does_not_double_a_growing_file(audit, log):
    audit.configure(log=log)
    for last in (1, 2, 3):
        if last > 1:
            audit.write((audit.folder / "log.csv").read_bytes(), f"log_copia{last}.csv")
        audit.write(DATED + days(*range(1, last + 1), each=2))
        assert night(audit).by_group("n") == {"A": 2 * last}
    audit.configure(log=log | {"features": ["delibera"]})
    assert night(audit).by_group("n") == {"A": 6}


def test_overlapping_exports_both_count_and_warn_unlike_two_branches(audit, capsys):
    audit.configure(log={"time": "data"})
    audit.write(DATED + days(1, 2, 3))
    audit.write(DATED + days(1, 2, 3, group="B"), "log2.csv")
    night(audit)
    assert "Warning" not in capsys.readouterr().err
    audit.write(DATED + days(2, 3, 4), "log3.csv")
    assert night(audit).by_group("n") == {"A": 60, "B": 30}
    assert "log3.csv: it repeats 20 rows of log.csv" in capsys.readouterr().err


def test_a_copy_of_a_file_that_is_then_edited_warns(audit, capsys):
    audit.configure()
    audit.write(PLAIN + "A,1\n")
    night(audit)
    audit.write(PLAIN + "A,1\n", "log_copia.csv")
    audit.write(PLAIN + "A,0\n")
    assert night(audit).by_group() == {"A": (2, 1)}
    assert "log.csv: its earlier rows are now in log_copia.csv" in capsys.readouterr().err


def test_a_mended_earliest_row_warns_and_the_advice_ends_in_the_right_figures(audit, capsys):
    audit.configure(log={"time": "data"})
    for first in ("2015-01-02", "2025-01-02"):
        audit.write(DATED + f"{first},B,1\n" + days(2, 3))
        night(audit)
    assert "1 of its earlier rows, dated outside that, still count" in capsys.readouterr().err
    audit.configure(log={"time": "data", "delivery": "snapshot"})
    assert night(audit).by_group("n") == {"A": 20, "B": 1}
    assert "still count" not in capsys.readouterr().err


def test_files_that_repeat_each_other_with_no_dates_warn_unlike_two_branches(audit, capsys):
    audit.configure()
    rng = random.Random(0)
    first, second = ("".join(f"{rng.choice('AB')},{rng.randrange(2)}\n" for _ in range(60)) for _ in range(2))
    audit.write(PLAIN + first)
    audit.write(PLAIN + second, "log2.csv")
    night(audit)
    assert "Warning" not in capsys.readouterr().err
    audit.write(PLAIN + first + second, "log3.csv")
    night(audit)
    assert 'log.delivery = "snapshot"' in capsys.readouterr().err


@pytest.mark.parametrize("zipped", [False, True])
def test_whole_exports_of_one_month_warn_as_files_or_as_members_of_a_zip(audit, zipped):
    audit.configure(log={"time": "data"})
    lines = [f"2025-01,{'AB'[i % 2]},{i % 3 % 2}\n" for i in range(60)]
    exports = {"log-1.csv": DATED + "".join(lines[:30]), "log-2.csv": DATED + "".join(lines)}
    with ZipFile(audit.folder / "log.zip", "w") if zipped else nullcontext() as archive:
        for name, text in exports.items():
            archive.writestr(name, text) if zipped else audit.write(text, name)
    assert night(audit).tables["data_warnings"]["kind"].to_list() == ["repeated_rows"]
