"""`equita export` writes the report's tables, with small groups hidden and users' text as text."""

import zipfile

import fastexcel
import polars as pl
import pytest
from support import Audit

FORMULAS = ("=1+1", "{=2+2}", "<r>x</r>")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("export"))
    sizes = {"F": 300, "Pochi": 20, "Rari": 1} | dict.fromkeys(FORMULAS, 100)
    rows = [(f"2025-0{month}-10", group, 1, n) for group, n in sizes.items() for month in (2, 5)]
    audit.write(pl.DataFrame(rows, ["giorno", "gruppo", "delibera", "casi"], orient="row"))
    audit.configure(
        log={"files": ["log*", "arrivi/*.csv"], "time": "giorno", "count": "casi"},
        attributes={"gruppo": {"label": "sesso", "names": {"F": "donne"}}},
    )
    audit.run("--as-of", "2025-12-31")
    return audit


def test_a_workbook_has_the_printed_names_and_no_small_group_or_formula(exported):
    exported.equita("export", "--out", "cifre.xlsx", "--period", "2025-H1")
    book = fastexcel.read_excel(exported.folder / "cifre.xlsx")
    counts = book.load_sheet("group_counts").to_polars()
    assert dict(counts.select("group_label", "n").rows()) == {
        "donne": 600,
        "Pochi e un valore raro (gruppi riuniti)": 42,
    } | dict.fromkeys(FORMULAS, 200)
    assert counts.select("period", "attribute", "attribute_label").unique().rows() == [("2025-H1", "gruppo", "sesso")]
    assert counts["window_start"].dtype.is_temporal() and book.sheet_names[0] == "about"
    with zipfile.ZipFile(exported.folder / "cifre.xlsx") as parts:
        content = b"".join(parts.read(name) for name in parts.namelist())
    assert b"<f>" not in content and b"<f " not in content and b"Rari" not in content


def test_a_folder_has_the_same_figures_in_either_format(exported):
    exported.equita("export", "--out", "testo")
    exported.equita("export", "--out", "colonne", "--format", "parquet")
    text = pl.read_csv(exported.folder / "testo/group_counts.csv", separator=";").filter(period="2025-Q2")
    columns = pl.read_parquet(exported.folder / "colonne/group_counts.parquet").filter(period="2025-Q2")
    assert sorted(text["n"]) == sorted(columns["n"]) == [21, 100, 100, 100, 300]
    assert "'=1+1" in text["group_label"] and "=1+1" in columns["group_label"]
    assert pl.read_parquet(exported.folder / "colonne/incidents.parquet").columns[0] == "id"
    assert not (exported.folder / "colonne/weights.parquet").exists()


def test_a_group_hidden_for_one_amount_is_listed_with_its_printed_name(audit):
    """Only 2 of C's 100 cases have the amount."""
    sizes = {"A": 100, "B": 40, "C": 2}
    rows = [(group, 1, 900 + case if case < n else None) for group, n in sizes.items() for case in range(100)]
    audit.write(pl.DataFrame(rows, ["gruppo", "delibera", "premio"], orient="row"))
    premium = {"unit": "€", "higher_is": "adverse", "tolerance": 25}
    audit.configure(amounts={"premio": premium}, attributes={"gruppo": {"reference": "A", "names": {"C": "terzi"}}})
    audit.run()
    audit.equita("export", "--out", "cifre", "--format", "parquet")
    pools, amounts = (pl.read_parquet(audit.folder / f"cifre/{name}.parquet") for name in ("pools", "amount_gaps"))
    assert pools.select("member_label", "metric").rows() == [("B", "amount:premio"), ("terzi", "amount:premio")]
    assert dict(amounts.select("group_label", "n").rows()) == {"A": 100, pools["group_label"][0]: 42}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["cifre.xls"], "ends in .xlsx"),
        (["cifre.xlsx", "--format", "csv"], "does not fit"),
        (["log.csv"], "not a folder"),
        (["arrivi"], "a run would load it"),
    ],
)
def test_a_wrong_destination_is_refused(exported, arguments, message):
    assert message in exported.equita("export", "--out", *arguments, code=2)
