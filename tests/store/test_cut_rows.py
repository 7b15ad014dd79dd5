"""A file that is caught while it is being written leaves no trace once it is whole."""

from contextlib import nullcontext

import pytest
from store import nightly
from store.nightly import night

from equita.pipeline.store import load_files, open_memory_store

ID_LAST, DATE_LAST = "data,gruppo,delibera,id\n", "id,gruppo,delibera,data\n"
LOG = {"time": "data", "max_rejected": 1}
STATE = ('SELECT * EXCLUDE (load_id, "row") FROM decisions ORDER BY ALL', "SELECT id, reason FROM quarantine")


@pytest.fixture
def store(monkeypatch):
    with open_memory_store() as store:
        monkeypatch.setattr(nightly, "open_store", lambda _: nullcontext(store))
        yield store


def id_last(day, *ids):
    return "".join(f"2025-{day},{'FM'[key % 2]},{key % 3 % 2},{key}\n" for key in ids)


def date_last(day, *ids):
    return "".join(f"{key},{'FM'[key % 2]},{key % 3 % 2},2025-{day}\n" for key in ids)


@pytest.mark.slow
@pytest.mark.parametrize("key", [["id", "data"], None])
@pytest.mark.parametrize("header, rows", [(ID_LAST, id_last), (DATE_LAST, date_last)])
def test_a_cut_in_any_row_ends_as_if_the_file_had_come_whole(audit, header, rows, key):
    audit.configure(log=LOG | {"id": key})
    settings, whole = audit.settings, header + rows("02-17", 1201) + rows("02-25", 1202)

    def after(*versions):
        with open_memory_store() as store:
            for text in (header + rows("02-01", 1, 120) + rows("02-02", 12), *versions):
                audit.write(text)
                load_files(store, settings)
            balance = "SELECT sum(accepted - corrections - replaced) - (SELECT count(*) FROM decisions) FROM loads"
            return [store.rows(query) for query in (*STATE, balance)]

    expected = after(whole)
    line_ends = [size for size, sign in enumerate(whole) if sign == "\n"][1:]
    for size in (end - short for end in line_ends for short in (0, 1, 3, 12)):
        assert after(whole[:size], whole) == expected, whole[:size]


@pytest.mark.parametrize("finished", ["grown", "rotated", "exported anew"])
def test_a_cut_id_gives_another_files_case_back(audit, store, finished):
    audit.configure(log=LOG | {"id": "id"})
    audit.write(ID_LAST + id_last("01-10", 120, 121), "log-1.csv")
    whole = ID_LAST + id_last("02-10", 1199, 1200, 1201)
    cut = audit.write(whole[:-2], "log-2.csv")
    night(audit)
    audit.write(ID_LAST + id_last("01-10", 120, 121, 122), "log-1.csv")  # it only repeats its 120
    night(audit)
    cut.unlink()
    if finished == "exported anew":
        whole = ID_LAST + id_last("02-10", 1201, 1200, 1199)
    audit.write(whole, "log-3.csv" if finished == "rotated" else "log-2.csv")
    assert night(audit).reconciled()["corrected"] == 0
    assert store.rows("SELECT month(decided_on), count(*) FROM decisions GROUP BY 1 ORDER BY 1") == [(1, 3), (2, 3)]


@pytest.mark.parametrize("ids", [(1, 2, 3), (3, 2, 1)], ids=["grown", "exported anew"])
def test_a_cut_date_leaves_no_case(audit, store, ids):
    audit.configure(log=LOG)
    audit.write((DATE_LAST + date_last("02-17", 1, 2, 3))[:-2])
    night(audit)
    audit.write(DATE_LAST + date_last("02-17", *ids))
    assert night(audit).by_group("n") == {"M": 2, "F": 1}


@pytest.mark.parametrize("key", ["id", None])
def test_whole_files_with_no_final_line_end_lose_no_row(audit, store, key):
    audit.configure(log=LOG | {"id": key})
    daily = [id_last("01-01", 1, 2), id_last("01-02", 3), id_last("01-03", 33), id_last("01-03", 33, 4)]
    for rows in daily:
        audit.write(ID_LAST + rows.rstrip())
        done = night(audit)
    assert done.by_group("n") == {"M": 3, "F": 2}


def test_a_file_of_corrections_with_no_final_line_end_keeps_its_earlier_ones(audit, store):
    audit.configure(log=LOG | {"id": "id"})
    audit.write(ID_LAST + id_last("01-01", 1, 2, 12))
    for ids in ((1,), (12,), (2, 12), (2, 1)):
        audit.write(ID_LAST + id_last("01-02", *ids).rstrip(), "log2.csv")
        night(audit)
    assert store.rows("SELECT day(decided_on), count(*) FROM decisions GROUP BY 1") == [(2, 3)]
