"""What an average within the tolerance does not show: pockets, unequal withdrawal, doubts about the data, files."""

import json
from dataclasses import replace
from itertools import product

import polars as pl
import pytest
from report.reading import WORDS, Page, read
from support import OUTCOME, Audit

from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.json_file import write_json
from equita.schemas.data_warnings import WarningKind
from equita.schemas.views.data_quality import DATA_WARNINGS

GREEN = '<div class="lead within'
# Both groups have half of their 20,000 decided cases accepted, but not in the same channels.
CELLS = {
    ("F", "web"): (310, 690, 3000),
    ("M", "web"): (670, 330, 500),
    ("F", "filiale"): (9690, 9310, 2000),
    ("M", "filiale"): (9330, 9670, 500),
}


@pytest.fixture(scope="module")
def hiding(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("reservations"))
    answers = ("1", "0", "ritirata")
    rows = [f"{g},{c},{a},{n}\n" for (g, c), ns in CELLS.items() for a, n in zip(answers, ns, strict=True)]
    others = "F,prova,1,70\nRSSMRA80A01H501U,web,ritirata,1\n"
    audit.write("gruppo,canale,delibera,casi\n" + "".join(rows) + others)
    log = {"count": "casi", "breakdown": ["canale"], "skip": {"canale": ["prova"]}}
    audit.configure(log=log, decision={"undecided": ["ritirata"]}, attributes={"gruppo": {"reference": "M"}})
    return audit, read(audit)


def without(page, **tables):
    """The same report with no pocket and nothing left out, and with these tables."""
    data = page.data
    whole_log = data.whole_log | {name: data.whole_log[name].clear() for name in ("left_out", "incidents")} | tables
    return Page(replace(data, gaps=replace(data.gaps, others=()), pockets=(), whole_log=whole_log))


def test_a_pocket_and_unequal_withdrawal_are_on_page_one_which_is_not_green(hiding):
    _, page = hiding
    assert page.findings.summary.lead.verdict == "within" and GREEN not in page.html
    assert (
        "Dove «canale» è «web», il divario nella quota di sì supera la tolleranza: 31,0% nel gruppo «F», 67,0%"
        in page.overview
    )
    assert "senza decisione il 20,0% dei casi del gruppo «F», contro il 4,8% del gruppo «M»" in page.overview
    assert "prendere atto" not in page.overview and "Dove «canale» è «web» | F" in page.section("gruppi")
    assert "Il gruppo «F» resta senza decisione più spesso del gruppo «M»: 20% contro 5%" in page.first
    assert "Dove «canale» è «web», il gruppo «F» riceve la decisione «fido accordato» meno spesso" in page.first
    assert [(found.kind, round(found.cases)) for found in page.findings.conclusion.findings] == [
        ("withdrawal", 3800),
        ("pocket", 360),
    ]
    assert GREEN in without(page).html


def test_rows_left_out_are_reconciled_by_group_without_a_stray_name(hiding):
    _, page = hiding
    annex, content = page.section("righe"), write_json(page.data, page.findings)
    assert "filtro delle impostazioni | 1 |" in annex and "ritirate o in corso | 5 |" in annex
    assert "F | 5.000 20,0% | 15,2 in più" in annex and "oltre la tolleranza | 70 0,3% |" in annex
    assert "RSSMRA" not in page.html + content
    assert json.loads(content)["reservations"] == ["pocket", "withdrawal"]


def test_hiding_takes_the_figures_of_those_findings_but_not_the_findings(hiding):
    audit, _ = hiding
    settings = audit.settings.model_copy(
        update={"policy": audit.settings.policy.model_copy(update={"hide_below": 1001})}
    )
    hidden = Page(report_data_of(settings, None, published=read_published(audit.settings)))
    assert "La media nasconde un divario" in hidden.overview and GREEN not in hidden.html
    assert "31,0%" not in hidden.text and hidden.data.tables["gap_breakdown"]["cases"].drop_nulls().is_empty()
    stray = read_published(audit.settings)
    one = (
        stray["group_counts"]
        .head(1)
        .with_columns(group_name=pl.lit("X1"), n=pl.lit(1, pl.Int64), selected=pl.lit(0, pl.Int64))
    )
    pooled = Page(
        report_data_of(
            audit.settings, None, published=stray | {"group_counts": pl.concat([stray["group_counts"], one])}
        )
    )
    assert "senza decisione supera la tolleranza; le cifre sono riservate" in pooled.overview


def test_warnings_are_in_the_limits_and_on_page_one_if_they_touch_enough_cases(hiding):
    def warned(*warnings):
        return without(hiding[1], data_warnings=DATA_WARNINGS.frame(warnings))

    slight = warned({"kind": "data_above_header", "rows": 37, "file": "log.csv"})
    assert "righe che sembrano dati (37 righe)" in slight.section("metodi") and GREEN in slight.html
    grave = warned(*({"kind": kind, "rows": 400, "attribute": "gruppo", "withholds": True} for kind in WarningKind))
    assert "per «gruppo» una riga di totali" in grave.overview and GREEN not in grave.html
    assert "possibili errori di lettura (una riga di totali" in grave.first
    assert set(WORDS["data_warnings"]) == set(WarningKind)


def test_an_unloaded_file_is_not_called_refused(hiding):
    loads = hiding[1].data.whole_log["loads"]
    page = without(
        hiding[1], loads=pl.concat([loads, loads.with_columns(file=pl.lit("b.csv"), status=pl.lit("unloaded"))])
    )
    assert "1 file è stato ritirato" in page.overview and "| ritirato | – |" in page.section("righe")
    assert "rifiutat" not in page.text


def test_a_pocket_does_not_borrow_the_incident_of_another_attribute(audit):
    """The old get more yeses everywhere. Among the middle-aged alone, A gets fewer than B."""
    rates = {"giovani": (0.3, 0.3, 4000), "medi": (0.15, 0.45, 1000), "anziani": (0.6, 0.6, 4000)}
    rows = [
        (group, age, yes, round(cases * (rate if yes else 1 - rate)))
        for age, (*own, cases) in rates.items()
        for group, rate in zip("AB", own, strict=True)
        for yes in (1, 0)
    ]
    audit.write(pl.DataFrame(rows, ["gruppo", "eta", "delibera", "casi"], orient="row"))
    audit.configure(log={"count": "casi"}, attributes={"gruppo": {}, "eta": {"reference": "anziani"}})
    audit.run()
    query = """SELECT findings.attribute, incidents.attribute FROM findings JOIN incidents ON id = incident"""
    assert set(audit.sql(query)) == {("eta", "eta"), ("gruppo", "gruppo")}


def test_the_attached_tables_keep_the_levels_of_the_quarter_whose_outcomes_are_judged(audit):
    rows = [
        (day, group, channel, yes, outcome, 100 + 300 * (yes == outcome and (group, channel) == ("F", "web")))
        for day, group, channel in product(("2025-08-10", "2025-11-10"), "FM", ("web", "filiale"))
        for yes, outcome in product((0, 1), repeat=2)
    ]
    audit.write(pl.DataFrame(rows, ["data", "gruppo", "canale", "delibera", "esito", "casi"], orient="row"))
    log = {"count": "casi", "time": "data", "breakdown": ["canale"]}
    audit.configure(log=log, outcome=OUTCOME | {"horizon_days": 90}, policy={"criterion": "equal_opportunity"})
    data = read(audit).data
    assert data.outcomes.period == data.previous_decisions.period
    assert data.tables["gap_breakdown"].filter(metric="tpr", level="web")["verdict"].to_list() == ["beyond"]
