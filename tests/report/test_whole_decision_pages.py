"""Overrides, stages and amounts in the report: their findings, their chapters, their small cells and final records."""

import json
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from report.reading import Page, read
from support import OUTCOME

from equita.pipeline import audit as audit_frame
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.json_file import write_json

PRICE = {"label": "premio annuo", "unit": "€", "higher_is": "adverse", "tolerance": 50}
ALONE = {"decision": None, "policy": {"criterion": None, "tolerance": None}}
COUNTED = {"count": "casi"}


def write(audit, header, *rows):
    audit.write("\n".join((header, *rows)))


def test_overrides_that_widen_the_gap_are_a_finding(audit):
    cells = {"A": {"1,1,1": 900, "1,1,0": 100, "0,1,1": 3, "0,0,0": 997, "r,1,1": 40, "r,0,0": 60}}
    cells["B"] = {"1,1,1": 600, "1,0,1": 300, "1,0,0": 60, "0,0,0": 1040}
    write(audit, "gruppo,modello,delibera,esito,casi", *(f"{g},{k},{n}" for g in cells for k, n in cells[g].items()))
    audit.configure(log=COUNTED, recommendation={"column": "modello", "referred": ["r"]}, outcome=OUTCOME)
    page = read(audit)
    (finding,) = (each for each in page.findings.ranked if each.kind == "override")
    assert (finding.group, finding.cases) == ("B", pytest.approx(360 + 3))
    assert "allarga il divario" in page.first and "da 2,0 punti in meno a 20,2 punti in meno" in page.first
    chapter = page.section("modifiche")
    assert "B | 2.000 | 960 48,0% | 0 0,0% dei no | 360 37,5% dei sì | 600 30,0% | 0 |" in chapter
    assert "83,3% 300 su 360" in chapter
    # The outcomes of A's three raised cases are withheld, and so is another part of its yeses.
    tables = json.loads(write_json(page.data, page.findings))["tables"]
    shown = {row["handling"] for row in tables["override_outcomes"] if row["group_name"] == "A"}
    assert "raised" not in shown and not {"confirmed_yes", "referred_yes"} <= shown
    assert "metric_counts" not in tables


@pytest.mark.slow
def test_overrides_that_narrow_the_gap_blame_the_model(audit):
    rows = ("A,1,1,500", "A,0,0,500", "B,1,1,300", "B,0,1,180", "B,0,0,520")
    write(audit, "gruppo,modello,delibera,casi", *rows)
    audit.configure(log=COUNTED, recommendation={"column": "modello"})
    page = read(audit)
    assert "riduce il divario: il gruppo «B» passa da 20,0 punti in meno a 2,0 punti in meno" in page.first
    assert "Il divario supera" not in page.first and "Ci perde" not in page.section("opzioni")


def test_a_funnel_names_the_stage_and_its_share_of_the_gap(audit):
    rows = ("F,0,,,500", "F,1,0,,400", "F,1,1,1,50", "F,1,1,0,50", "M,0,,,500", "M,1,0,,250", "M,1,1,1,125")
    write(audit, "gruppo,cv,prova,delibera,casi", *rows, "M,1,1,0,125")
    stages = {"cv": {}, "prova": {"label": "prova scritta"}}
    audit.configure(log=COUNTED, stages=stages, attributes={"gruppo": {"reference": "M"}})
    page = read(audit)
    assert [(each.metric, each.cases) for each in page.findings.ranked[1:]] == [("stage:prova", pytest.approx(150))]
    assert "fase «prova scritta»" in page.first and "20% contro 50%" in page.first
    assert re.search(r"F \| 20,0% 100 su 500 \|.*30,0 in meno.*\| 100% \| oltre", page.section("fasi"))


def prices(cases=3000):
    """B pays more only by buying the dearer product."""
    rng = np.random.default_rng(3)
    is_b = rng.random(cases) < 0.4
    dear = rng.random(cases) < np.where(is_b, 0.7, 0.3)
    return pl.DataFrame(
        {
            "gruppo": np.where(is_b, "B", "A"),
            "prodotto": np.where(dear, "kasko", "base"),
            "premio": rng.normal(500 + 300 * dear, 40).round(2),
        }
    )


@pytest.mark.parametrize("compare", [pytest.param("all", marks=pytest.mark.slow), "within_segments"])
def test_a_log_of_amounts_alone_tells_of_no_yes_or_no(audit, compare):
    audit.write(rows := prices())
    audit.configure(**ALONE, log={"segment": "prodotto"}, amounts={"premio": PRICE | {"compare": compare}})
    page = read(audit)
    means = dict(rows.group_by("gruppo").agg(pl.mean("premio")).rows())
    assert f"{means['B']:.0f} € per il gruppo «B» e di {means['A']:.0f} €" in page.first
    chosen, sacrificed = re.search(r"(?s)Criterio scelto(.*)Criterio sacrificato(.*)", page.first).groups()
    assert ("parità di «prodotto»" in chosen, "entro la tolleranza" in chosen) == (compare != "all",) * 2
    assert ("parità di «prodotto»" in sacrificed) == (compare == "all")
    assert not re.search(r".{30}(\bsì\b|selezion|\bi no\b).{30}", page.text)
    summary = json.loads((audit.workspace / "run.json").read_text())
    assert (summary["criterion"], summary["verdicts"]) == (None, {"gruppo": "beyond" if compare == "all" else "within"})
    assert audit.sql("SELECT count(selected), (SELECT count(*) FROM criteria), count(*) FROM group_counts") == [
        (0, 0, 2)
    ]
    written = write_json(page.data, page.findings)
    assert "demographic_parity" not in written and "selection_rate" not in written and '"selected": 0' not in written
    assert "amount:premio" in audit.equita("status")
    assert "amounts alone" in audit.equita("mitigate", code=2)


def test_the_python_api_takes_amounts_alone():
    result = audit_frame(prices(300), {"amounts": {"premio": PRICE}, "attributes": {"gruppo": {}}, "policy": {}})
    assert result["gaps"].is_empty() and result["amount_gaps"]["n"].sum() == 300
    assert "amount:premio" in repr(result) and "amount:premio" in result._repr_html_()


def test_a_few_amounts_in_a_large_group_cannot_be_worked_out(audit):
    rows = [
        f"{g},{s},1,{price},{n}" for s in "FM" for g, price, n in (("A", 500, 200), ("B", 800, 100), ("C", 510, 50))
    ]
    write(audit, "gruppo,sesso,delibera,premio,casi", *rows, "D,F,0,,60", "D,F,1,7777,2")
    audit.configure(log=COUNTED, amounts={"premio": PRICE}, attributes={"gruppo": {}, "sesso": {}})
    page = read(audit)
    shown = page.data.tables["amount_gaps"].filter(pl.col("n") > 0, attribute="gruppo")
    assert dict(shown.select("group_name", "n").rows()) == {"A": 400, "B": 200, "gruppi riuniti: C, D": 102}
    assert "7777" not in write_json(page.data, page.findings) and "7.777" not in page.text
    assert "C e D (gruppi riuniti)" in page.section("importi")
    assert "D" in page.data.tables["group_counts"]["group_name"]  # its decisions are still shown


@pytest.mark.slow
def test_a_drift_in_an_amount_is_worded_in_its_unit(audit):
    rng, day = np.random.default_rng(5), np.repeat(np.arange(0, 720, 3), 20)
    is_b = rng.random(len(day)) < 0.5
    log = {
        "data": [date(2024, 1, 1) + timedelta(int(each)) for each in day],
        "gruppo": np.where(is_b, "B", "A"),
        "premio": rng.normal(500 + 200 * is_b * (day > 440), 40).round(),
    }
    audit.write(pl.DataFrame(log))
    audit.configure(**ALONE, log={"time": "data"}, amounts={"premio": PRICE}, attributes={"gruppo": {"reference": "A"}})
    page = read(audit)
    assert (page.findings.ranked[0].rank, page.findings.ranked[0].movement) == (1, "widening")
    assert re.search(r"nell’importo «premio annuo» del gruppo «B».* è passato .* a \d+ € in più", page.section("tempo"))
    assert not re.search(r".{30}(\bsì\b|\d punti).{30}", page.text)


@pytest.mark.slow
def test_a_final_report_verifies_and_a_corrected_amount_is_restated(audit):
    rows = prices(600).with_row_index("id").with_columns(cliente=pl.format("{}{}", "gruppo", pl.col("id") // 2))
    rows = rows.with_columns(cv=pl.col("id") % 4 > 0, modello=pl.col("id") % 3 > 0, delibera=pl.col("id") % 2 > 0)
    rare = {"gruppo": pl.when(pl.col("id") > 590).then(pl.lit("C")).otherwise("gruppo")}
    audit.write(rows := rows.with_columns(**rare))
    tables = {"log": {"id": "id", "segment": "prodotto", "person": "cliente"}, "stages": {"cv": {}}}
    tables |= {"recommendation": {"column": "modello"}}
    audit.configure(**tables, amounts={"premio": PRICE | {"compare": "all"}})
    audit.run()
    audit.equita("report", "--final")
    audit.equita("verify", audit.workspace / "reports" / "all" / "relazione.pdf")

    audit.write(rows.filter(gruppo="A").with_columns(pl.col("premio") + 120), "log2.csv")
    audit.configure(**tables, amounts={"premio": PRICE | {"compare": "all", "tolerance": 60}})
    audit.run()
    page, was = Page(report_data_of(audit.settings, None)), rows.filter(gruppo="A")["premio"].mean()
    restated = {(each.group_name, each.figure): (each.was, each.now) for each in page.data.restatements}
    assert restated.keys() == {(None, "amount:premio"), ("A", "amount:premio.mean")}
    assert restated["A", "amount:premio.mean"] == pytest.approx((was, was + 120))
    assert f"{was:.0f} € | {was + 120:.0f} €" in page.text and "50 € | 60 €" in page.text
