"""Reading zip archives and Hive partitions, and telling partitioned files apart in the store."""

import gzip
import json

import polars as pl
import pytest
from read.reading import LENIENT, parquet, read, refusal, workbook, zipped

from equita.pipeline.progress import collecting_warnings
from equita.pipeline.read import limits

CSV = "gruppo,delibera\nA,1\n"


def test_small_members_are_validated_together_and_keep_their_own_rows(audit):
    audit.configure(log={"id": "id", **LENIENT})
    members = {f"{m}.csv": "id,gruppo,delibera\n" + "".join(f"{m}-{i},A,1\n" for i in range(600)) for m in (1, 2, 3)}
    accepted, rejected = read(audit, zipped(members | {"4.csv": "id,gruppo,delibera\nx,A,forse\n"}), "log.zip")
    assert accepted["row"].to_list() == [m * 10**9 + row for m in (1, 2, 3) for row in range(2, 602)]
    assert rejected["row"].to_list() == [4_000_000_002]
    rounded = zipped(members | {"4.csv": "id,gruppo,delibera\n1.2E+15,A,1\n"})
    assert "row 2 of '4.csv': the id in column 'id' was rounded" in refusal(audit, rounded, "log.zip")


def test_members_of_any_format_are_read_in_order_with_rows_of_their_own(audit):
    audit.configure(log={"aliases": {"gruppo": ["genere"]}})
    members = {
        "log/ultimo.json": json.dumps([{"genere": "E", "delibera": 1}]),
        "log/": "",
        "log/1.csv": "Titolo\ndelibera;genere\n1;À\n".encode("cp1252"),
        "log/2.xlsx": workbook({"A": [["gruppo", "delibera"], ["B", 1]]}),
        "log/3.csv.gz": gzip.compress(b"gruppo,delibera\nC,1\n"),
        "log\\gruppo=D\\4.parquet": parquet(pl.DataFrame({"delibera": 1})),
        **dict.fromkeys(["__MACOSX/log/._1.csv", "log/.DS_Store", "log/Thumbs.db", "log/_SUCCESS"], b"\0\5"),
        "LEGGIMI.txt": "Estrazione",
    }
    with collecting_warnings() as warnings:
        accepted, _ = read(audit, zipped(members), "log.zip")
    assert accepted["attribute_0"].to_list() == list("ÀBCDE")
    assert [divmod(row, 10**9) for row in accepted["row"]] == [(1, 3), (2, 2), (3, 2), (4, 1), (5, 1)]
    assert len(warnings) == 1 and "LEGGIMI.txt" in warnings[0]


def test_a_copy_of_a_member_counts_once_unless_it_is_in_another_partition(audit):
    audit.configure()
    assert read(audit, zipped({"a.csv": CSV, "a - Copia.csv": CSV}))[0].height == 1
    assert read(audit, zipped({"mese=1/a.csv": CSV, "mese=2/a.csv": CSV}))[0].height == 2


def with_field(content, offset, value):
    """Set a byte of the first entry of the archive's directory."""
    at = content.index(b"PK\x01\x02") + offset
    return content[:at] + bytes([value]) + content[at + 1 :]


REFUSED = {
    "row 2 of 'b.csv' ('forse')": zipped({"a.csv": CSV, "b.csv": "gruppo,delibera\nA,forse\n"}),
    "member 'b.csv': it has no column 'gruppo'": zipped({"a.csv": CSV, "b.csv": "genere,delibera\nA,1\n"}),
    "member 'a.csv': it is encrypted": with_field(zipped({"a.csv": CSV}), 8, 1),
    "member 'a.csv': it is packed by a method": with_field(zipped({"a.csv": CSV}), 10, 9),
    "member 'a.csv': it is cut short or damaged": with_field(zipped({"a.csv": CSV}), 16, 0),
    "member 'a.csv': it unpacks to more than": with_field(zipped({"a.csv": CSV}), 27, 0x70),
    "member 'a.zip': it is a zip archive inside": zipped({"a.zip": zipped({"a.csv": CSV})}),
    "with no log in it": zipped({}),
    "binary Excel workbook": zipped({"xl/workbook.bin": ""}),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_member_and_the_cause(audit, cause):
    audit.configure()
    assert cause in refusal(audit, REFUSED[cause], "log.zip")


def test_a_member_that_must_be_held_in_memory_has_a_limit(audit, monkeypatch):
    monkeypatch.setattr(limits, "MEMBER_BYTES", 10)
    audit.configure()
    assert "larger than the limit" in refusal(audit, zipped({"a": parquet(pl.DataFrame({"gruppo": "A"}))}))


@pytest.mark.parametrize(
    "content",
    [
        "delibera\n1\ndelibera\n",
        '{"delibera": 1}',
        parquet(pl.DataFrame({"delibera": 1})),
        zipped({"a": "delibera\n1"}),
    ],
    ids=["csv", "json", "parquet", "zip"],
)
def test_folders_give_columns(audit, content):
    audit.configure(log={"segment": "area"})
    accepted, _ = read(audit, content, "Gruppo=Forl%C3%AC%2FA+B/area=__HIVE_DEFAULT_PARTITION__/part-0")
    assert accepted["attribute_0", "segment"].rows() == [("Forlì/A+B", None)]


def test_a_column_of_the_file_outranks_a_folder_and_folders_may_give_all(audit):
    audit.configure(log=LENIENT)
    assert read(audit, CSV + ",0\n", "gruppo=B/a.csv")[0]["attribute_0"].to_list() == ["A", None]
    assert read(audit, "x,y\n1,2\n3,4\n", "gruppo=B/delibera=0/a.csv")[0].rows() == [(2, False, "B"), (3, False, "B")]


def test_partitions_with_the_same_bytes_both_count_and_a_moved_file_changes_its_group(audit):
    audit.configure(log={"files": ["in/**"]})
    for name in ("in/gruppo=A/part-0.csv", "in/gruppo=B/part-0.csv"):
        audit.write("delibera\n1\n0\n", name)
    for name in ("in/_SUCCESS", "in/gruppo=A/part-1.csv", "in/gruppo=A/part-0.csv.crc", "in/_temporary/0/a.csv"):
        audit.write("", name)
    audit.run()
    assert audit.by_group("n") == {"A": 2, "B": 2}
    (audit.folder / "in/gruppo=B").rename(audit.folder / "in/gruppo=C")
    assert "was moved to in/gruppo=C" in audit.run()
    assert audit.by_group("n") == {"A": 2, "C": 2}
