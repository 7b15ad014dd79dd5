"""The report gives the share of cases matched to the registry, and lists what a change of the registry restated."""

import polars as pl
from report.reading import Page, read

from equita.pipeline.runner.final_record import make_record, write_record
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of


def write_registry(audit, people):
    audit.write(
        pl.DataFrame({"cliente": [f"K{p}" for p in range(people)], "sesso": list("FM" * people)[:people]}), "p.csv"
    )


def test_few_matches_are_on_page_one_until_the_registry_is_completed_which_restates_the_figures(audit):
    # Of each ten people, four get a yes, four a no and two withdraw, whatever their sex.
    answers = [("1", "1", "0", "0", "ritirata")[p // 2 % 5] for p in range(4000)]
    audit.write(pl.DataFrame({"cliente": [f"K{p}" for p in range(4000)], "delibera": answers}))
    write_registry(audit, 2400)
    people = {"files": ["p.csv"], "key": "cliente", "columns": ["sesso"]}
    tables = {"log": {"person": "cliente"}, "decision": {"undecided": ["ritirata"]}, "policy": {"tolerance": 0.1}}
    audit.configure(people=people, attributes={"sesso": {"reference": "M"}}, **tables)
    page = read(audit)
    assert (
        "il 60,0% dei sì (960 su 1.600) e il 60,0% dei no (960 su 1.600)" in page.overview
        and "anagrafica incompleta" in page.first
    )
    assert "non conclusivo" in page.first and "corretto o completato l’anagrafica" in page.first
    assert "K" not in page.text.replace("Kleinberg", "")
    assert "Decisioni | Anagrafica" in page.section("righe") and "F | 240 20,0% | 0,0" in page.section("righe")

    write_record(audit.settings, make_record(page.data, read_published(audit.settings), {}, []))
    write_registry(audit, 3999)  # the one left withdrew
    page = read(audit)
    assert "il 100,0% dei sì" in page.section("gruppi") and "anagrafica" not in page.first
    actions = page.section("azioni")
    assert "F | casi | 960 | 1.600" in actions and "dipendere anche dall’anagrafica" in actions

    matches = page.data.tables["registry_matches"]
    few = read_published(audit.settings) | {"registry_matches": matches.with_columns(matched=pl.col("n") - 1)}
    hidden = Page(report_data_of(audit.settings, None, published=few))
    assert "ha riscontro nell’anagrafica; le cifre sono riservate" in hidden.section("gruppi")
