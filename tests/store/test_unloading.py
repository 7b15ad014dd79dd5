"""`equita unload` where test_random_nights.py does not reach: no ids, snapshots, outcomes, old stores, refusals."""

import gzip
from datetime import date

import pytest
from store import old_stores
from store.nightly import night, stored, workspace_bytes
from support import OUTCOME

from equita.pipeline.store import open_store
from equita.pipeline.store.load.unloading import choose_loads, unload_loads
from equita.pipeline.store.privacy.erasure import erase_people
from equita.schemas.errors import UsageError

IDS = "id,gruppo,delibera\n"
DATED = "id,data,gruppo,delibera\n"


def unload(audit, file, **which):
    settings = audit.settings
    with open_store(settings) as store:
        unload_loads(store, settings, choose_loads(store, settings, file, **which))


def test_the_command_reverts_corrections_keeps_the_bytes_out_and_says_how_to_load_them(audit):
    audit.configure(log={"id": "id"})
    first = audit.write(IDS + "1,A,1\n2,B,0\n")
    wrong = audit.write(IDS + "2,B,1\nSBAGLIATO,B,1\n", "log2.csv")
    night(audit)
    first.unlink()
    assert "run --accept log2.csv" in audit.equita("unload", "log2.csv")
    assert audit.by_group("n, selected") == {"A": (1, 1), "B": (1, 0)}
    assert b"SBAGLIATO" not in workspace_bytes(audit)
    wrong.rename(audit.folder / "log3.csv")
    assert night(audit).statuses == {"log3.csv": "skipped"}
    assert night(audit, accept=["log3.csv"]).by_group() == {"A": (1, 1), "B": (2, 2)}


def test_a_daily_export_needs_to_be_told_which_versions(audit):
    audit.configure(log={"id": "id"}, outcome=OUTCOME | {"files": ["esiti.csv"]})
    audit.write(IDS + "1,A,1\n2,A,1\n")
    for rows in ("1,1\n", "2,1\n"):
        audit.write("id,esito\n" + rows, "esiti.csv")
        night(audit)
    with pytest.raises(UsageError, match=r"--load 3 .* --all-versions"):
        unload(audit, "esiti.csv")
    for which, observed in (({"load_id": 3}, 1), ({}, 1), ({"all_versions": True}, 0)):
        unload(audit, "esiti.csv", **which)
        assert night(audit).by_group("tp") == {"A": observed}


@pytest.mark.parametrize("wrong", ["1,A,1\n2,A,forse\n3,A,0\n4,B,1\n", "4,B,1\n"])
def test_without_ids_the_last_version_gives_back_what_it_replaced(audit, wrong):
    audit.configure(log={"max_rejected": 1})
    for rows in ("1,A,1\n2,A,forse\n3,A,0\n", wrong):
        audit.write(IDS + rows)
        night(audit)
    unload(audit, "log.csv", load_id=2)
    done = night(audit)
    assert done.by_group() == {"A": (2, 1)} and done.quarantined == {("A", "unknown_answer"): 1}


def test_snapshots_come_back_from_the_store_then_from_their_files(audit):
    audit.configure(log={"id": "id", "delivery": "snapshot"})
    texts = {number: IDS + f"1,{group},1\nCANCELLATA{number},{group},0\n" for number, group in enumerate("ABCD")}
    paths = [audit.write(text, f"log{number}.csv") for number, text in texts.items()]
    assert night(audit).by_group("n") == {"D": 2}
    for path in paths:
        path.unlink()
    with open_store(audit.settings) as store:
        erase_people(store, audit.settings, ["CANCELLATA2"])
    assert b"CANCELLATA2" not in workspace_bytes(audit)
    unload(audit, "log1.csv")
    unload(audit, "log3.csv")
    assert night(audit).by_group("n") == {"C": 1}
    with pytest.raises(UsageError, match=r"(?s)still counts.*log0\.csv as loaded"):
        unload(audit, "log2.csv")
    audit.write(texts[0], "log0.csv")
    unload(audit, "log2.csv")
    assert night(audit).by_group("n") == {"A": 2}


def test_a_snapshot_may_return_to_earlier_bytes_but_not_be_empty(audit):
    audit.configure(log={"delivery": "snapshot"})
    for number, group in enumerate("ABA"):
        audit.write(IDS + f"1,{group},1\n", f"log{number}.csv")
        assert night(audit).by_group("n") == {group: 1}
    audit.write(IDS, "log3.csv")
    assert night(audit).by_group("n") == {"A": 1}


def test_archived_rows_cannot_be_unloaded_but_a_later_file_can(audit):
    audit.configure(log={"id": "id", "time": "data"}, system={"retention_days": 30})
    audit.write(DATED + "1,2025-01-01,A,1\n2,2025-03-01,A,1\n")
    audit.write(DATED + "2,2025-03-01,A,0\n", "log2.csv")
    night(audit, date(2025, 3, 2))
    with pytest.raises(UsageError, match="retention_days"):
        unload(audit, "log.csv")
    unload(audit, "log2.csv")
    assert night(audit, date(2025, 3, 2)).by_group() == {"A": (2, 2)}


def test_a_correction_in_a_store_of_format_1_is_reverted(audit):
    audit.configure(**old_stores.SETTINGS)
    audit.write(gzip.decompress(old_stores.kept_store(1).read_bytes()), "out/store.duckdb")
    unload(audit, "log2.csv")
    row = old_stores.CORRECTED
    assert stored(audit, f"SELECT load_id, attribute_1 FROM decisions WHERE id = '{row['id']}'") == [(1, row["area"])]
    assert night(audit, old_stores.AS_OF).reconciled()["erased"] == 1


def test_a_whole_export_in_any_order_is_recorded_in_one_range(audit):
    audit.configure(log={"id": "id"})
    for number, ids in enumerate((range(50), range(49, -1, -1), [*range(20), *range(21, 50)], [3, 4, 40])):
        audit.write(IDS + "".join(f"{key},A,1\n" for key in ids), f"log{number}.csv")
    night(audit)
    ranges = stored(audit, "SELECT load_id, first_row - 2, last_row - 2 FROM repeats ORDER BY ALL")
    assert ranges == [(2, 0, 49), (3, 0, 19), (3, 21, 49), (4, 3, 4), (4, 40, 40)]
