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
from equita.schemas.safe_figures import TREND_RATES

pytestmark = pytest.mark.slow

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
    (finding,) = (each for each in page.findings.conclusion.findings if each.kind == "override")
    assert (finding.group, finding.cases) == ("B", pytest.approx(360 + 3))
    assert "allarga il divario" in page.first and "da 2,0 punti in meno a 20,2 punti in meno" in page.first
    chapter = page.section("modifiche")
    assert "B | 2.000 | 960 48,0% | 0 0,0% dei no | 360 37,5% dei sì | 600 30,0% | 0 | 0 |" in chapter
    assert "| 100 4,8% | 40 40,0% |" in chapter and "il verdetto di questo capitolo non li riguarda" in chapter
    assert "83,3% 300 su 360" in chapter
    # The outcomes of A's three raised cases are withheld, and so is another part of its yeses.
    tables = json.loads(write_json(page.data, page.findings))["tables"]
    shown = {row["handling"] for row in tables["override_outcomes"] if row["group_name"] == "A"}
    assert "raised" not in shown and not {"confirmed_yes", "referred_yes"} <= shown
    assert "metric_counts" not in tables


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
    assert [(each.metric, each.cases) for each in page.findings.conclusion.findings] == [
        ("stage:prova", pytest.approx(150))
    ]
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
    assert set(result["gaps"]["metric"]) == {"amount:premio"} and result["amount_gaps"]["n"].sum() == 300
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
    assert (page.findings.conclusion.findings[0].rank, page.findings.conclusion.findings[0].movement) == (1, "widening")
    assert re.search(r"nell’importo «premio annuo» del gruppo «B».* è passato .* a \d+ € in più", page.section("tempo"))
    assert not re.search(r".{30}(\bsì\b|\d punti).{30}", page.text)


def test_an_alert_s_cause_and_its_relative_tolerance_are_not_worded_as_another_metric_s(audit):
    rng, day = np.random.default_rng(5), np.repeat(np.arange(0, 720, 3), 40)
    is_b, is_online = rng.random((2, len(day))) < 0.5
    log = {
        "data": [date(2024, 1, 1) + timedelta(int(each)) for each in day],
        "gruppo": np.where(is_b, "B", "A"),
        "canale": np.where(is_online, "web", "filiale"),
        "premio": rng.normal(500 + 300 * is_b * is_online * (day > 440), 40).round(),
    }
    audit.write(pl.DataFrame(log))
    log, amounts = {"time": "data", "breakdown": ["canale"]}, {"premio": PRICE | {"tolerance": "5%"}}
    audit.configure(**ALONE, log=log, amounts=amounts, attributes={"gruppo": {"reference": "A"}})
    told = read(audit).section("tempo")
    assert re.search(r"dove «canale» è «web» \(da .* a [23]\d\d € in più\)", told)
    assert "contro una tolleranza di un importo pari al 5% della media" in told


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


def test_the_chosen_comparison_of_an_amount_leads_the_other(audit):
    audit.write(prices().with_columns(pl.col("premio") + 80 * (pl.col("gruppo") == "B"), delibera=1))
    audit.configure(log={"segment": "prodotto"}, amounts={"premio": PRICE | {"compare": "within_segments"}})
    page = read(audit)
    (finding,) = page.findings.conclusion.findings
    assert (finding.compare, finding.gap) == ("within_segments", pytest.approx(80, abs=5)) and finding.incident
    assert [(each.compare, each.gap) for each in finding.related] == [("all", pytest.approx(200, abs=15))]
    assert "Il confronto sacrificato, su tutti i casi insieme, risulta oltre la tolleranza" in page.text


def within_products(audit, *rows):
    write(audit, "gruppo,prodotto,premio,casi", *rows)
    amounts = {"premio": PRICE | {"compare": "within_segments"}}
    audit.configure(**ALONE, log=COUNTED | {"segment": "prodotto"}, amounts=amounts)
    return read(audit)


def test_a_small_groups_segments_hide_no_gap_between_large_ones(audit):
    large = ("A,base,500,400", "A,kasko,800,200", "B,base,600,100", "B,kasko,900,300")
    page = within_products(audit, *large, "C,base,510,4", "C,kasko,777,2")
    assert "il gruppo «B» ha in media 100 € in più del gruppo «A»" in page.first
    assert "in più in media (a parità di «prodotto») per «B»" in page.first
    gaps = dict(page.data.tables["amount_gaps"].select("group_name", "within_gap").rows())
    assert gaps == {"A": None, "B": pytest.approx(100), "C": None}


def test_a_run_says_that_the_periods_verdict_is_within_segments(audit):
    audit.write(prices(300).with_columns(data=date(2025, 8, 1)))
    amounts = {"premio": PRICE | {"compare": "within_segments"}}
    audit.configure(**ALONE, log={"segment": "prodotto", "time": "data"}, amounts=amounts)
    assert "amount:premio by gruppo, within segments, in 2025-Q3: within" in audit.run()


def test_a_withheld_segment_softens_no_verdict_and_is_not_given_away(audit):
    """B's gap in «base» and its overall mean would give the price of its three others."""
    page = within_products(audit, "A,base,500,600", "B,base,600,400", "B,kasko,7777,3")
    row = page.data.tables["amount_gaps"].row(by_predicate=pl.col("group_name") == "B", named=True)
    assert (row["verdict"], row["reason"], row["within_gap"]) == ("beyond", "hidden_groups", None)
    assert "le cifre sono riservate, perché farebbero risalire a pochi casi" in page.first


def test_a_final_report_with_withheld_segments_has_the_published_gaps_and_verifies(audit):
    cells = {"A": (400, 200, 90), "B": (100, 300, 50), "C": (60, 40, 2), "D": (300, 3, 0)}
    prices = (
        (g, s, 500 + 70 * i * (j + 1), n)
        for i, g in enumerate(cells)
        for j, (s, n) in enumerate(zip("xyz", cells[g], strict=True))
    )
    page = within_products(audit, *(",".join(map(str, row)) for row in prices if row[-1]))
    shown = dict(page.data.tables["amount_gaps"].select("group_name", "within_gap").rows())
    assert (shown["B"], shown["D"]) == (pytest.approx((860 * 70 + 543 * 140 + 142 * 210) / 1545), None)
    audit.equita("report", "--final")
    audit.equita("verify", audit.workspace / "reports" / "all" / "relazione.pdf")


def test_a_pooled_stage_cannot_be_subtracted_from_the_next(audit):
    """Were D shown at the last stage, the 25 who reach it would leave one pass for C in the pool before."""
    cells = {"A": (500, 200, 100, 100), "B": (300, 100, 40, 40), "C": (100, 3, 0, 0), "D": (60, 60, 20, 5)}
    ends = ("0,,", "1,0,", "1,1,1", "1,1,0")
    rows = (f"{g},{end},{n}" for g in cells for end, n in zip(ends, cells[g], strict=True) if n)
    write(audit, "gruppo,cv,prova,delibera,casi", *rows)
    audit.configure(log=COUNTED, stages={"cv": {}, "prova": {}})
    shown = read(audit).data.tables["stage_gaps"].filter(~pl.col("group_name").is_in(["A", "B"]))
    assert set(shown.select("stage", "group_name", "reached").rows()) == {
        ("cv", "C", 103),
        ("cv", "D", 145),
        ("prova", "gruppi riuniti: C, D", 88),
        ("delibera", "gruppi riuniti: C, D", 25),
    }


def test_amounts_are_shown_beside_an_intersection_that_withholds_a_pools_cells(audit):
    cells = {"A": (200, 200), "B": (100, 100), "C": (50, 50), "D": (2, 8), "E": (1, 1)}
    rows = (f"{g},{s},1,500,{n}" for g in cells for s, n in zip("FM", cells[g], strict=True))
    write(audit, "gruppo,sesso,delibera,premio,casi", *rows)
    crossed = {"attributes": {"gruppo": {}, "sesso": {}}, "policy": {"intersections": [["gruppo", "sesso"]]}}
    audit.configure(log=COUNTED, amounts={"premio": PRICE}, **crossed)
    shown = read(audit).data.tables["amount_gaps"].filter(attribute="gruppo+sesso")
    assert set(shown["group_name"]) == {"A+F", "A+M", "B+F", "B+M"}


def test_no_alert_or_trend_gives_the_mean_of_a_pools_large_member(audit):
    cells = ("A,1,500,300", "B,1,505,200", "C,1,876.5,50", "D,0,,60", "D,1,7777,1")
    write(audit, "data,gruppo,delibera,premio,casi", *(f"2025-{m}-15,{cell}" for m in (10, 11) for cell in cells))
    audit.configure(log=COUNTED | {"time": "data"}, amounts={"premio": PRICE})
    page = read(audit)
    assert audit.sql("SELECT group_name, gap_after FROM alerts WHERE metric = 'amount:premio'") == [("C", 376.5)]
    alerts = page.data.tables["alerts"].filter(metric="amount:premio")
    assert alerts.select("group_name", "value_after", "gap_after").rows() == [("C", None, None)]
    assert set(page.data.trend[TREND_RATES.name].filter(metric="amount:premio")["group_name"]) == {"A", "B"}
    assert not re.search(r"[38]7[67]\b", page.text)


@pytest.mark.parametrize(("waiting", "standing"), [(900, "reserved"), (5, "within")])
def test_many_cases_under_way_qualify_a_verdict_of_within(audit, waiting, standing):
    cells = ("0,,,2000", f"1,,,{waiting}", "1,0,,100", "1,1,1,100")
    write(audit, "gruppo,cv,prova,delibera,casi", *(f"{group},{cell}" for group in "FM" for cell in cells))
    audit.configure(log=COUNTED, stages={"cv": {}, "prova": {}})
    page = read(audit)
    assert page.findings.conclusion.wording == standing
    assert ("Molti casi sono ancora in corso" in page.first) == (standing == "reserved")
    assert "Su almeno una fase la verifica resta aperta" in page.first


def test_page_one_says_that_an_amount_is_inconclusive_beside_a_criterion_within(audit):
    rows = (f"{g},{d},{price + 60 * (g == 'B')},1000" for g in "AB" for d in "01" for price in (1000, 3000))
    write(audit, "gruppo,delibera,premio,casi", *rows)
    audit.configure(log=COUNTED, amounts={"premio": PRICE})
    page = read(audit)
    assert (
        page.findings.conclusion.wording == "within" and "Su almeno un importo la verifica resta aperta" in page.first
    )


def test_an_inconclusive_ratio_is_stated_on_page_one(audit):
    write(audit, "gruppo,delibera,casi", "A,1,235", "A,0,2200", "B,1,157", "B,0,2278")
    audit.configure(log=COUNTED, policy={"min_ratio": 0.8})
    page = read(audit)
    assert "non conclusivo" in page.first and "la quota più bassa è il 67% dell’altra" in page.first


def test_overrides_that_narrow_a_gap_ever_more_are_no_growing_gap(audit):
    rows = []
    for month in range(24):
        day, raised = date(2024 + month // 12, month % 12 + 1, 15), 5 + month % 3 + 170 * (month > 16)
        rows += [f"{day},A,1,1,500", f"{day},A,0,0,500", f"{day},B,1,1,300", f"{day},B,0,1,{raised}"]
        rows += [f"{day},B,0,0,{700 - raised}"]
    write(audit, "data,gruppo,modello,delibera,casi", *rows)
    audit.configure(log=COUNTED | {"time": "data"}, recommendation={"column": "modello"})
    page = read(audit)
    assert "riduce il divario" in page.first and "Lo spostamento è cresciuto da giugno 2025" in page.first
    assert "divario è cresciuto" not in page.text and "Prima del cambiamento lo spostamento era di 0,6" in page.text


def test_a_pocket_of_an_amount_and_one_of_a_stage_are_in_the_table_of_pockets(audit):
    rows = [
        f"{group},{branch},{passed},{passed and yes},{price - 100 * (branch == 'Est' and group == 'F')},{cases}"
        for group in "FM"
        for branch, size in (("Est", 1), ("Ovest", 1), ("Nord", 20))
        for passed in (0, 1)
        for yes in (0, 1)
        for price in (490, 510)
        for cases in [size * (100 if (branch, group, passed) != ("Ovest", "F", 0) else 300)]
    ]
    write(audit, "gruppo,filiale,cv,delibera,premio,casi", *rows)
    tables = {"amounts": {"premio": PRICE}, "stages": {"cv": {}}, "attributes": {"gruppo": {"reference": "M"}}}
    audit.configure(log=COUNTED | {"breakdown": ["filiale"]}, **tables)
    chapter = read(audit).section("gruppi")
    assert re.search(r"Importo «premio annuo».*400 € contro 500 € \| 100 € in meno", chapter)
    assert re.search(r"Fase «cv».*25,0% contro 50,0% \| 25,0 punti in meno", chapter)


def test_a_stage_s_page_does_not_give_the_cause_of_the_decision_s_gap(audit):
    """Women pass the stage less often in every channel. Online alone, they also get fewer yeses after it."""
    rng, n = np.random.default_rng(1), 30_000
    is_woman, is_online = rng.random((2, n)) < 0.5
    passes = rng.random(n) < 0.8 - 0.12 * is_woman
    log = {
        "data": np.datetime64("2024-01-01") + rng.integers(0, 730, n),
        "gruppo": np.where(is_woman, "F", "M"),
        "canale": np.where(is_online, "web", "filiale"),
        "cv": passes,
        "delibera": passes & (rng.random(n) < 0.55 - 0.14 * is_woman * is_online),
    }
    audit.write(pl.DataFrame(log))
    audit.configure(log={"time": "data", "breakdown": ["canale"]}, stages={"cv": {}})
    page = read(audit)
    decision, stage = page.findings.conclusion.findings[:2]
    assert stage.metric == "stage:cv" and stage.incidents == decision.incidents
    assert "si concentra dove «canale» è «web»" in page.section("rilievo-1")
    assert "si concentra" not in page.section("rilievo-2")
