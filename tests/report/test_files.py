"""The report's PDF, HTML and JSON: standards, reproducibility, hidden groups, and the user's own logo and templates."""

import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from PIL import Image
from pypdf import PdfReader
from report.reading import UNEQUAL, Page, read_cells
from support import OUTCOME, Audit

from equita.reports.rendering import render
from equita.schemas.errors import UsageError
from equita.schemas.general_settings import Report

pytestmark = pytest.mark.slow

MARKUP = '<b id=x>R&D</b> "; } {{ 7*7 }} </style></title>'
LONG = "Cittadinanza_non_comunitaria_con_permesso_di_soggiorno_di_lungo_periodo_rilasciato_in_Italia"
WORDY = "Se ne è discusso a lungo, sentiti gli uffici. " * 30


def customised(data, folder, **report):
    settings = data.settings.model_copy(update={"report": Report(**report), "file": folder / "equita.toml"})
    return replace(data, settings=settings)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Hostile and long names, long texts, a hidden group and a logo, rendered."""
    audit = Audit(tmp_path_factory.mktemp("odd"))
    Image.new("CMYK", (300, 90), (200, 80, 0, 40)).save(audit.folder / "marchio.jpg")
    cells = {
        MARKUP: UNEQUAL["A"],
        LONG: UNEQUAL["B"],
        "=1+1": (61, 62, 63, 64),
        "Rari": (1, 1, 0, 1),
        "Pochi": (17, 18, 19, 23),
    }
    page = read_cells(
        audit,
        cells,
        system={"name": MARKUP},
        report={"logo": "marchio.jpg", "organisation": MARKUP},
        policy={"rationale": WORDY + "Fine della motivazione."},
        outcome=OUTCOME | {"caveat": WORDY, "meaning": LONG},
    )
    return render(page.data, page.findings)


def test_pages_are_a4_numbered_and_marked_as_simulated(rendered):
    pages = PdfReader(io.BytesIO(rendered.pdf)).pages
    texts = [" ".join(page.extract_text().split()) for page in pages]
    assert {(round(page.mediabox.width), round(page.mediabox.height)) for page in pages} == {(595, 842)}
    for number, text in enumerate(texts, 1):
        assert "dati simulati" in text and f"Pagina {number} di {len(pages)}" in text
    assert "chiamato a deliberare" in texts[0] and "Firme" in texts[2] + texts[3] + texts[4]


def test_page_one_stays_one_page_with_long_texts_which_the_chapters_give_in_full(odd):
    first, *others = (" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(odd.pdf)).pages)
    assert "Continua a pag." in first and "chiamato a deliberare" in first
    assert "Fine della motivazione" in " ".join(others)


def test_the_only_font_is_our_own(rendered):
    pages = PdfReader(io.BytesIO(rendered.pdf)).pages
    fonts = {font.get_object()["/BaseFont"] for page in pages for font in page["/Resources"]["/Font"].values()}
    assert fonts and all("Source-Sans-3" in font for font in fonts)


@pytest.mark.skipif(not shutil.which("verapdf"), reason="veraPDF is not on PATH")
def test_verapdf_accepts_the_pdf_under_both_standards(rendered, odd, tmp_path):
    for name, report in (("full", rendered), ("odd", odd)):
        (tmp_path / f"{name}.pdf").write_bytes(report.pdf)
    checked = subprocess.run(["verapdf", "--format", "text", "-v", tmp_path], capture_output=True, text=True)
    results = sorted((line.split()[0], line.split()[-1]) for line in checked.stdout.splitlines())
    assert results == [("PASS", "3a")] * 2 + [("PASS", "ua1")] * 2, checked.stdout


def test_attachments_and_json_hold_the_same_unformatted_figures(full, rendered):
    content = json.loads(rendered.json)
    attached = PdfReader(io.BytesIO(rendered.pdf)).attachments
    assert content["format"] == 1 and content["periods"]["outcomes"]["name"] == "2025-Q3"
    assert set(attached) == {f"{name}.csv" for name, rows in content["tables"].items() if rows}
    gaps = pl.read_csv(attached["gaps.csv"][0], separator=";", decimal_comma=True)
    assert gaps["gap"].to_list() == pytest.approx([row["gap"] for row in content["tables"]["gaps"]])
    log = pl.read_csv(full.data.settings.resolve("log.csv"))
    women = log.filter(pl.col("data") >= "2025-10-01", sesso="F")
    counts = [row for row in content["tables"]["group_counts"] if row["window_start"] == "2025-10-01"]
    assert [(row["n"], row["selected"]) for row in counts if row["group_name"] == "F"] == [
        (len(women), women["delibera"].sum())
    ]


def test_each_file_carries_both_hashes_in_its_bytes(full, rendered):
    for content in (rendered.pdf, rendered.html, rendered.json):
        assert full.data.counts_sha256.encode() in content and full.data.settings.sha256.encode() in content


def test_another_process_writes_the_same_bytes(full, rendered):
    settings = full.data.settings
    command = [sys.executable, "-m", "equita.pipeline", "report", "-c", settings.file]
    subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "1", "TZ": "Asia/Tokyo"}, check=True, capture_output=True
    )
    for suffix in ("html", "json", "pdf"):
        assert (settings.workspace / f"reports/2025-Q4/relazione.{suffix}").read_bytes() == getattr(rendered, suffix)


def test_users_text_stays_text(odd):
    pdf = PdfReader(io.BytesIO(odd.pdf))
    assert b"<b id=x>" not in odd.html and b"</style></title>" not in odd.html
    assert MARKUP in pdf.pages[1].extract_text() and MARKUP in pdf.metadata.title
    assert b";'=1+1;" in pdf.attachments["group_counts.csv"][0] and len(pdf.pages[0].images) == 1


def test_a_pooled_group_is_named_and_has_no_row_anywhere(odd):
    tables = json.loads(odd.json)["tables"]
    cells = {value for rows in tables.values() for row in rows for value in row.values()}
    assert not cells & {"Rari", "Pochi"} and 80 in cells
    assert "Pochi e un valore raro (gruppi riuniti)" in odd.html.decode()


def test_without_pango_there_is_html_and_the_remedy(full, tmp_path, monkeypatch, capsys):
    (tmp_path / "weasyprint.py").write_text("print('a banner')\nraise OSError('cannot load library libpango')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "weasyprint", raising=False)
    report = render(full.data, full.findings)
    assert report.pdf is None and "apt-get install libpango" in report.no_pdf_reason
    assert b'id="sintesi"' in report.html and capsys.readouterr().out == ""


def test_a_template_may_include_another_and_one_that_nothing_reads_is_warned_of(audit):
    audit.write_tables(UNEQUAL)
    audit.write(
        '<p>Letti a {{ legal.read_on | calendar("{month} {year}") }}.</p>{% include "nota.j2" %}',
        "t/annex/legal.html.j2",
    )
    audit.write("<p>Nota nostra.</p>", "t/nota.j2")
    audit.write("{% macro period(period) %}{% endmacro %}", "t/macros/say.html.j2")
    audit.write("read_on = 2027-02-03\nreferences = []", "norme.toml")
    audit.configure(report={"templates": "t", "legal_references": "norme.toml"})
    said = audit.equita("run")
    assert "say.html.j2 is not used" in said and said.err.count("is not used") == 1
    assert "Letti a febbraio 2027.</p><p>Nota nostra." in (audit.workspace / "reports/all/relazione.html").read_text(
        "utf-8"
    )


def test_a_users_files_override_ours(full, tmp_path):
    (tmp_path / "nostri/annex").mkdir(parents=True)
    (tmp_path / "nostri/annex/methods.html.j2").write_text("<p>Tolleranza: {{ phrases.tolerance() }}.</p>")
    (tmp_path / "nostri/custom.css").write_text("h1 > b { color: purple }")
    (tmp_path / "nostri/words.toml").write_text('[headlines]\nbeyond = "Divario eccessivo."')
    (tmp_path / "norme.toml").write_text(
        'read_on = 2027-02-03\n[[references]]\nprovision = "Statuto"\nsubject = "Tutto"'
    )
    page = Page(customised(full.data, tmp_path, templates="nostri", legal_references="norme.toml"))
    assert page.section("metodi").endswith("Tolleranza: 5 punti.") and "h1 > b { color: purple }" in page.html
    assert "Divario eccessivo." in page.first and page.section("gruppi") == full.section("gruppi")
    assert "febbraio 2027" in page.section("norme") and "2024/1689" not in page.section("norme")


@pytest.mark.parametrize(
    "setting, name, content, message",
    [
        ("templates", "t/annex/legal.html.j2", "<p>\n{% if %}", r"legal.html.j2, line 2: Expected an expression"),
        ("templates", "t/sections/groups.html.j2", "{{ gruppi }}", r"groups.html.j2, line 1: 'gruppi' is undefined"),
        ("templates", "t/words.toml", "[headlines", r"words.toml"),
        ("templates", "t", "", "is not a folder"),
        ("logo", "t", "not a picture", "is not an image"),
        ("logo", "other", "", "No such file"),
        ("legal_references", "t", "[[references]]", "is wrong at read_on"),
        ("legal_references", "t", "read_on = oggi", "is not TOML"),
    ],
)
def test_a_broken_file_of_the_users_is_named(full, tmp_path, setting, name, content, message):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(UsageError, match=f"report.{setting}: .*{message}"):
        render(customised(full.data, tmp_path, **{setting: "t"}), full.findings)
