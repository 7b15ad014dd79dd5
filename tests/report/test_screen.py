"""relazione.html in Chromium, by mouse, keyboard and touch, with and without scripts; and the figures that it holds."""

import csv
import json
import re
import shutil
from datetime import date

import polars as pl
import pytest
from report.reading import UNEQUAL, read_cells
from support import Audit

from equita.pipeline.core.findings import find_all
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.html import DOCUMENT, template_filler
from equita.reports.screen import write_screen_html

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "</script><img src=x onerror=alert(1)> <!-- {{ 7*7 }}"
FORMULA = '=HYPERLINK("x";"y")'
LONG = "Cittadinanza_non_comunitaria_con_permesso_di_soggiorno_di_lungo_periodo_rilasciato_in_Italia"
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}


def screen_html(data):
    fill = template_filler(data, find_all(data))
    return write_screen_html(fill(DOCUMENT), data, fill)


@pytest.fixture(scope="module")
def every_section(full):
    return screen_html(full.data)


def figures(html):
    return json.loads(re.search(r'(?s)<script type="application/json">(.*?)</script>', html)[1])


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Hostile names. In month m, MARKUP has 1000 - 50 m yeses of 2000; `Pochi` has 4 cases in March, else 70."""
    audit, rows = Audit(tmp_path_factory.mktemp("screen")), []
    for month in range(1, 13):
        few = (1, 4) if month == 3 else (23, 70)
        groups = {"A": (1200, 2000), MARKUP: (1000 - 50 * month, 2000), FORMULA: (900, 1500), LONG: (850, 1400)}
        for group, (yes, n) in (groups | {"Pochi": few}).items():
            day, sex = date(2025, month, 5), "F" if group == MARKUP else "M"
            rows += [(day, group, sex, 1, yes), (day, group, sex, 0, n - yes)]
    audit.write(pl.DataFrame(rows, ["giorno", "gruppo", "sesso", "delibera", "casi"], orient="row"))
    audit.configure(
        system={"name": MARKUP},
        log={"time": "giorno", "count": "casi"},
        attributes={"gruppo": {"reference": "A"}, "sesso": {"reference": "M"}},
    )
    audit.run("--as-of", "2025-12-31")
    return screen_html(report_data_of(audit.settings, None))


def test_a_window_gives_no_count_and_nothing_from_which_a_small_one_could_be_had(odd):
    data = figures(odd)
    entry = data["entries"][0]
    few = [group["name"] for group in entry["groups"]].index("Pochi")
    rows = pl.DataFrame(entry["rows"], entry["columns"], orient="row", infer_schema_length=None)
    months = rows.filter(pl.col("window") < data["trend"])
    assert months["cases"].is_null().all()
    own = months.filter(group_name=few)
    assert own["window"].to_list() == [0, 1, *range(3, 12)]
    assert own.select("value", "low", "high").unique().rows() == [(33, None, None)]


def test_a_log_with_no_dates_has_one_window(audit):
    data = figures(screen_html(read_cells(audit, UNEQUAL).data))
    entry = data["entries"][0]
    rows = pl.DataFrame(entry["rows"], entry["columns"], orient="row")
    assert data["trend"] == 0 and rows.select("window", "cases", "value").rows() == [(0, 4000, 50), (0, 4000, 20)]


def test_stages_and_amounts_come_in_their_own_units(audit):
    """Of each month's 100 cases a group, 80 of A and 40 of B pass the stage; B pays 1,300 on average, and A 1,200."""
    rows = [
        (date(2025, month, 1), group, case < passed, case < 20, mean + (-10, 10)[case % 2])
        for month in (1, 2, 3)
        for group, passed, mean in (("A", 80, 1200), ("B", 40, 1300))
        for case in range(100)
    ]
    audit.write(pl.DataFrame(rows, ["giorno", "gruppo", "cv", "delibera", "premio"], orient="row"))
    premium = {"unit": "€", "higher_is": "adverse", "tolerance": 25}
    audit.configure(log={"time": "giorno"}, stages={"cv": {}}, amounts={"premio": premium})
    audit.run("--as-of", "2025-03-31")
    _, stage, _, amount = figures(screen_html(report_data_of(audit.settings, None)))["entries"]
    for entry, expected in ((stage, (5, 40, -40)), (amount, (25, 1300, 100))):
        own = pl.DataFrame(entry["rows"], entry["columns"], orient="row").filter(group_name=1)
        assert [(entry["tolerance"], *row) for row in own.select("value", "gap").rows()] == [expected] * 4


def test_the_printed_document_has_none_of_it(full):
    assert "<script" not in full.html and "uPlot" not in full.html and "data-label=" not in full.html


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a report. At the end, it must have asked for nothing but itself, and raised no error."""
    path, pages, noise = tmp_path / "relazione.html", [], []

    def opened(html, **options):
        path.write_text(html, "utf-8")
        pages.append(page := browser.new_page(**options))
        page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or noise.append(request))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: noise.append(happened))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert not noise


def row_text(page, group):
    return " ".join(page.locator(".readings tbody tr", has_text=group).text_content().split())


@pytest.mark.slow
def test_the_reader_picks_reads_and_downloads_with_a_mouse(visit, odd):
    page = visit(odd, **DESKTOP)
    page.click("#menu >> text=Esplora")
    page.select_option("[name=attribute]", label="Gruppo")
    assert all(text in row_text(page, MARKUP) for text in ("22,5%", "6.000", "37,5 punti in meno da −39,", "oltre la"))
    bars = [page.locator(".readings .track > div").nth(at).bounding_box() for at in (0, 1)]
    assert bars[0]["height"] > 5 and bars[1]["width"] / bars[0]["width"] == pytest.approx(22.5 / 60, abs=0.02)
    chart = page.locator(".u-over")
    june = {"x": chart.bounding_box()["width"] * 5.5 / 12, "y": 50}
    chart.hover(position=june)
    assert f"{MARKUP}35,0%" in page.text_content(".readout") and "Giugno 2025" in page.text_content(".readout")
    chart.click(position=june)
    assert "25,0 punti in meno" in row_text(page, MARKUP) and "circa 33%" in row_text(page, "Pochi")
    page.select_option("[name=figure]", "gap")
    page.get_by_role("checkbox", name="Pochi").uncheck()
    chart.hover(position=june)
    assert "25,0\xa0punti in meno" in page.text_content(".readout") and "Pochi" not in page.text_content(".readout")
    page.select_option("[name=figure]", "value")
    assert "Pochi" not in page.text_content("[data-part=key]") and MARKUP in page.text_content("[data-part=key]")
    page.select_option("[name=window]", label="Marzo 2025")
    assert "pochi casi o nessuno" in row_text(page, "Pochi")
    with page.expect_download() as download:
        page.click("#esplora >> text=Scarica CSV")
    rows = {row[0]: row for row in csv.reader(download.value.path().read_text("utf-8-sig").splitlines(), delimiter=";")}
    own = dict(zip(rows["Gruppo"], rows[MARKUP], strict=True))
    low, gap, high = (float(own[f"Divario{part}"].replace(",", ".")) for part in (" (da)", "", " (a)"))
    assert low < gap == pytest.approx(42.5 - 60, abs=0.6) and gap < high and "Gruppo; Marzo 2025" in own["Tabella"]
    assert own["Valore"] in ("42%", "42,5%", "43%") and f"'{FORMULA}" in rows and FORMULA not in rows
    assert download.value.suggested_filename.endswith("marzo-2025.csv") and not page.locator("img").count()
    page.wait_for_selector("#menu [aria-current] >> text=Esplora")


@pytest.mark.slow
def test_the_keyboard_reaches_the_menu_the_chart_and_the_terms(visit, every_section):
    page = visit(every_section, **DESKTOP)
    page.keyboard.press("Tab")
    assert page.text_content(":focus") == "Salta al contenuto"
    page.locator("#menu >> text=Esplora").press("Enter")
    for _ in range(2):
        page.keyboard.press("Tab")
    page.keyboard.type("Quota")
    for key in ("Tab", "Tab", "Tab", "Home", "ArrowRight"):
        page.keyboard.press(key)
    assert page.get_attribute(":focus", "aria-valuetext") == "Febbraio 2024"
    assert page.text_content(".readings caption").startswith("Quota di sì")
    page.locator("#esplora .term", has_text="tolleranza").focus()
    assert "Il divario più ampio" in page.get_by_role("tooltip").inner_text()
    page.keyboard.press("Escape")
    assert not page.get_by_role("tooltip").count()


@pytest.mark.slow
def test_a_finding_leads_to_its_evidence_and_to_its_figures(visit, odd):
    page = visit(odd, **PHONE)
    page.select_option("[name=attribute]", label="Sesso")
    page.locator("#sintesi a[href='#rilievo-1']").first.tap()
    page.locator("#rilievo-1 >> text=Esplora questo divario").tap()
    assert page.url.endswith("#esplora") and "Gruppo; 4°" in page.text_content(".readings caption")
    page.locator(".u-over").tap(position={"x": 5, "y": 50})
    assert "Gennaio 2025" in page.text_content(".readings caption")
    page.locator("#esplora .term").first.tap()
    box = page.get_by_role("tooltip").bounding_box()
    assert box["x"] >= 0 and box["x"] + box["width"] <= 360


@pytest.mark.slow
def test_a_finding_that_no_row_shows_is_stated_over_the_table(visit, audit):
    """Each group is 4 points from the reference, and so 8 from the other."""
    groups = {"A": 50_000, "+55": 46_000, "-2": 54_000}
    rows = [(group, answer, yes if answer else 100_000 - yes) for group, yes in groups.items() for answer in (0, 1)]
    audit.write(pl.DataFrame(rows, ["gruppo", "delibera", "casi"], orient="row").with_columns(cv=1, sesso=pl.lit("F")))
    attributes = {"gruppo": {"reference": "A"}, "sesso": {}}
    audit.configure(log={"count": "casi"}, attributes=attributes, stages={"cv": {"label": "curriculum"}})
    audit.equita("run")
    page = visit((audit.workspace / "reports/all/relazione.html").read_text("utf-8"), **DESKTOP)
    page.click("#rilievo-1 >> text=Esplora questo divario")
    assert page.locator(".readings .verdict").all_inner_texts() == ["entro la tolleranza"] * 2
    said = " ".join(page.locator("[data-part=finding]:visible").inner_text().split())
    assert said.startswith("Rilievo 1, oltre la tolleranza.") and said.endswith("46% contro 54%.")
    page.select_option("[name=metric]", label="Fase «curriculum»")
    assert not page.locator("[data-part=finding]:visible").count()
    with page.expect_download() as download:
        page.locator("#fasi >> text=Scarica CSV").first.click()
    rows = csv.reader(download.value.path().read_text("utf-8-sig").splitlines(), delimiter=";")
    assert {row[0] for row in rows} == {"Gruppo", "A", "'+55", "'-2"}
    assert "curriculum" in download.value.suggested_filename


@pytest.mark.slow
def test_negative_values_get_no_bar(visit, audit):
    audit.write("gruppo,modello,delibera,casi\nA,1,1,900\nA,1,0,100\nB,1,1,600\nB,1,0,400\n")
    audit.configure(log={"count": "casi"}, recommendation={"column": "modello"})
    audit.equita("run")
    page = visit((audit.workspace / "reports/all/relazione.html").read_text("utf-8"), **DESKTOP)
    page.select_option("[name=metric]", index=1)
    assert "−40,0 punti" in row_text(page, "B")
    assert page.eval_on_selector_all(".readings .track > div", "bars => bars.map(bar => bar.offsetWidth)") == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("scripts", [True, False])
def test_on_a_phone_no_cell_or_chart_is_off_the_screen(visit, every_section, odd, scripts):
    for html in (odd, every_section.replace("donne", LONG)):
        page = visit(html, **PHONE, java_script_enabled=scripts)
        lost = page.evaluate(
            """() => [...document.querySelectorAll("tbody :is(td, th):not(:empty), .verdict, .interval, .plot > svg")]
                .filter(part => !part.closest("[hidden]"))
                .filter(part => { const box = part.getBoundingClientRect(); return !box.width || box.right > 360 })
                .map(part => part.outerHTML.slice(0, 200))"""
        )
        assert lost == [] and page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.is_visible(".explorer") == scripts and page.is_visible("#menu >> text=Allegato")
        broken = "links => links.map(link => link.hash).filter(hash => !document.querySelector(hash))"
        assert page.eval_on_selector_all("a[href^='#']", broken) == []
