"""The legal annex follows the sector, the user's text files are read one way, and unprintable names are warned of."""

from dataclasses import replace
from typing import get_args

import pytest
from report.reading import WORDS, Page

from equita.reports.legal import read_legal_references
from equita.schemas.errors import UsageError
from equita.schemas.general_settings import Report, Sector

LAWS = {"2023/2225", "55-quater", "215/2003", "216/2003", "96/2026", "132/2025", "51/2018"}


def with_report(settings, **report):
    return settings.model_copy(update={"report": Report(**report)})


@pytest.mark.parametrize(
    "sector, laws",
    [
        ("credit", {"2023/2225", "55-quater", "215/2003"}),
        ("insurance", {"55-quater", "215/2003"}),
        ("employment", {"215/2003", "216/2003", "96/2026", "132/2025"}),
        ("law_enforcement", {"51/2018"}),
        (None, {"132/2025"}),
    ],
)
def test_each_sector_gets_its_laws(full, sector, laws):
    listed = read_legal_references(with_report(full.data.settings, sector=sector)).references
    provisions = " ".join(each.provision for each in listed)
    assert {law for law in LAWS if law in provisions} == laws and "2026/1744" in provisions


def test_the_annex_names_the_sector_or_says_that_none_is_set(full):
    page = Page(replace(full.data, settings=with_report(full.data.settings, sector="credit")))
    assert "Settore: credito" in page.section("norme") and "non indicano il settore" in full.section("norme")
    assert set(WORDS["sectors"]) == set(get_args(Sector))


def test_each_provision_has_its_evidence_or_is_said_not_to_be_covered(full):
    page = Page(replace(full.data, settings=with_report(full.data.settings, sector="employment")))
    rows = page.section("norme").splitlines()[2:]
    assert all("Non copre" in row or "Non coperta" in row for row in rows)
    by_article = {
        number: next(row for row in rows if f"art. {number}" in row) for number in (9, 10, 12, 14, 15, 26, 27, 72)
    }
    chapter = page.section("tempo").partition(".")[0]
    assert f"Capitolo {chapter}: gli indizi di un circuito" in by_article[15]
    assert "Non coperta" in by_article[14]  # this log has no recommendation to override
    assert "Non coperta" in next(row for row in rows if "2023/970" in row)


@pytest.mark.parametrize("setting, name", [("legal_references", "words.toml"), ("templates", ".")])
def test_a_file_in_another_encoding_gets_the_same_advice(full, tmp_path, setting, name):
    (tmp_path / "words.toml").write_bytes("# però".encode("cp1252"))
    settings = with_report(full.data.settings, **{setting: str(tmp_path / name)})
    with pytest.raises(UsageError, match=rf"report.{setting}: .*words.toml is not UTF-8 text. Save it again"):
        Page(replace(full.data, settings=settings))


@pytest.mark.slow
def test_the_police_get_their_own_law_on_automated_decisions(audit):
    audit.write("gruppo,delibera\n" + "A,1\nB,0\n" * 40)
    audit.configure(report={"sector": "law_enforcement"})
    audit.equita("run")
    page = (audit.workspace / "reports/all/relazione.html").read_text("utf-8")
    assert "decreto legislativo 51/2018, art. 8" in page and "2023/2225" not in page


@pytest.mark.slow
def test_a_name_with_no_glyphs_is_warned_of(audit):
    name = "Clan\U000f0041"  # a private-use character, which no font has
    audit.write("gruppo,delibera\n" + f"{name},1\nB,0\n" * 40)
    audit.configure()
    assert f"the PDF shows boxes in {name!r}" in audit.equita("run")
