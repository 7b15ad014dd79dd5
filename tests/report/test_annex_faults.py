"""What the annex must not leave unsaid, or say in a way that misleads."""

import re
from dataclasses import replace
from datetime import date

import polars as pl
import pytest
from report.reading import MOVED, UNEQUAL, Page, read, read_cells, with_alerts
from support import OUTCOME, SCORE

from equita.pipeline.runner.reporting import report_data_of
from equita.schemas.periods import Period


def write_months(audit, extra=""):
    """Two years with equal errors, but for B's false positives in 2025."""
    rows = [
        f"{year}-{month:02}-01,{group},{cell},{n}\n"
        for year in (2024, 2025)
        for month in range(1, 13)
        for group in "AB"
        for cell, n in (("1,1", 70), ("0,1", 30), ("1,0", 60 if (year, group) == (2025, "B") else 20), ("0,0", 40))
    ]
    audit.write("data,gruppo,delibera,esito,casi\n" + "".join(rows) + extra)
    log, outcome = {"time": "data", "count": "casi"}, OUTCOME | {"horizon_days": 92}
    against_a = {"gruppo": {"reference": "A"}}
    audit.configure(log=log, outcome=outcome, attributes=against_a, policy={"criterion": "equalized_odds"})


@pytest.mark.slow
def test_a_year_is_judged_on_its_mature_months_and_the_others_expose_nobody(audit):
    write_months(audit, "2025-02-01,C,1,1,50\n2025-11-01,C,1,1,2\n2025-02-01,D,1,1,50\n2025-11-01,D,1,1,9\n")
    page = read(audit, "2025")
    assert page.data.outcomes.period == Period.parse("2025-01..2025-09")
    assert page.data.previous_outcomes.period == Period.parse("2024")
    assert page.findings.summary.lead.verdict == "beyond" and "540 su 900" in page.section("gruppi")
    assert [pool.members for pool in page.data.pools] == [("C", "D")]  # 52 less 50 would give C's two away
    for period, judged in (("2025-H2", "2025-Q3"), ("2025-Q4", "2025-Q3")):
        assert report_data_of(audit.settings, Period.parse(period)).outcomes.period.name == judged


@pytest.mark.slow
def test_a_segment_that_is_small_in_the_other_months_is_withheld_from_the_year(audit):
    cells = [(g, s, y) for g in "AB" for s in ("auto", "casa", "moto") for y in (0, 1)]
    rows = [("2024-03-01", *cell, 50) for cell in cells] + [("2025-03-01", *cell, 50) for cell in cells]
    rows += [("2025-11-01", *cell, 1 if cell[:2] == ("A", "moto") else 50) for cell in cells]
    columns = ["data", "gruppo", "prodotto", "delibera", "casi"]
    audit.write(pl.DataFrame(rows, columns, orient="row").with_columns(esito=1))
    log = {"time": "data", "count": "casi", "segment": "prodotto"}
    audit.configure(log=log, outcome=OUTCOME | {"horizon_days": 92})
    data = read(audit, "2025").data
    year, months = (each.tables["segment_counts"].filter(segment="moto") for each in (data.decisions, data.outcomes))
    assert months.height == 2 and year.is_empty()


@pytest.mark.slow
def test_a_final_report_on_mature_months_verifies(audit):
    write_months(audit)
    audit.run("--as-of", "2025-12-31")
    audit.equita("report", "--period", "2025", "--final")
    assert "2025" in audit.equita("verify", str(audit.workspace / "reports/2025/relazione.pdf"))


def test_a_report_tells_of_nothing_after_its_period(full):
    later = {"raised_in": date(2026, 2, 1), "last_seen_in": date(2026, 3, 1)}
    page = with_alerts(full.data, [later | {"kind": "no_data"}, MOVED | later | {"kind": "drift"}])
    assert "2026" not in page.section("tempo") and "ha un vuoto" not in page.text
    assert "2 segnalazioni aperte riguardano decisioni successive" in page.section("tempo")
    assert report_data_of(full.data.settings, Period.parse("2024")).trend_windows[-1, 0] == date(2024, 12, 1)


@pytest.mark.slow
def test_a_drift_noticed_later_is_told_if_the_period_shows_its_gap(audit):
    write_months(audit)
    series = {"attribute": "gruppo", "group_name": "B", "reference": "A", "metric": "fpr"}
    page = with_alerts(read(audit, "2025-Q1").data, [MOVED | series | {"kind": "drift"}])  # raised in August
    assert len(page.findings.alerts.open) == 1 and not page.findings.alerts.later


def test_the_lotterys_part_in_a_verdict_is_said_and_its_estimates_get_no_verdict(audit):
    drawn = "A,1,1,1,800\nA,1,0,1,200\nB,1,1,1,500\nB,1,0,1,500\n"
    decided = "A,1,1,0,3400\nA,1,0,0,600\nB,1,1,0,900\nB,1,0,0,100\nA,0,,0,5000\nB,0,,0,8000\n"
    audit.write("gruppo,delibera,esito,sorteggio,casi\n" + drawn + decided)
    audit.configure(
        log={"count": "casi", "explored": "sorteggio"},
        outcome=OUTCOME | {"observed_for": "yes"},
        attributes={"gruppo": {"reference": "A"}},
        policy={"criterion": "predictive_parity"},
    )
    page = read(audit)
    groups = page.section("gruppi")  # 84% against 70%; without the lottery, 85% against 90%
    assert "comprendono i sì del campione casuale" in groups and "Il divario è di 14,0 punti" in groups
    assert "sarebbe di 5,0 punti, nel verso opposto" in groups and "casuale: «B» 5,0 in più" in groups
    assert "senza verdetto: il tasso di veri positivi va dal 28% («B») al 53% («A»)" in page.section("criteri")


def test_a_gap_has_no_sign_outside_a_charts_axis_and_an_interval(full):
    for section in ("gruppi", "tempo", "incroci", "criteri"):
        assert not re.search(r"(?<!da )(?<! a )[−+]\d+,\d", full.section(section))


def test_an_interval_has_the_signs_of_the_axis_beside_it(full):
    cells = re.findall(r"(\d+,\d+) in (più|meno) da (\S+) a (\S+) \|", full.section("gruppi"))
    assert {direction for _, direction, *_ in cells} == {"più", "meno"}
    for size, direction, low, high in cells:
        low, gap, high = (float(each.replace("−", "-").replace(",", ".")) for each in (low, size, high))
        assert low < (gap if direction == "più" else -gap) < high


def test_an_adverse_yes_is_named_and_an_excess_says_against_whom(audit):
    cells = UNEQUAL | {"C": (500, 100, 500, 2900)}
    adverse = {"yes_is": "adverse", "meaning": "rischio alto"}
    page = read_cells(audit, cells, decision=adverse, attributes={"gruppo": {"reference": "B"}})
    assert "30 hanno comunque subito la decisione «rischio alto»" in page.section("gruppi")
    assert "400 in più che con la frequenza del gruppo «B»" in page.section("criteri")
    assert "il verdetto confronta invece «A» e «C»" in page.section("criteri")


def test_a_gap_on_the_limit_asks_for_no_number_of_cases(audit):
    page = read_cells(audit, {"A": (502, 0, 0, 498), "B": (450, 0, 0, 550)}, "demographic_parity")
    assert "a ridosso della tolleranza" in page.section("gruppi") and "servirebbero" not in page.text


def test_a_jump_in_the_data_says_in_what(full):
    page = with_alerts(full.data, [{"kind": "data_quality", "metric": "volume"}])
    assert "Un salto nel numero dei casi, comune a tutti i gruppi" in page.section("tempo")


def test_a_score_that_is_off_in_a_group_is_said_to_be(audit, full):
    rows = [("A", 0.8, 1, 800), ("A", 0.8, 0, 200), ("B", 0.6, 1, 840), ("B", 0.6, 0, 160)]
    audit.write(pl.DataFrame(rows, ["gruppo", "punteggio", "esito", "casi"], orient="row").with_columns(delibera=1))
    audit.configure(log={"count": "casi"}, score=SCORE, outcome=OUTCOME)
    said = read(audit).section("calibrazione")
    assert "Nel gruppo «B» il modello prevede il 60%" in said and "se ne osserva l’84%" in said
    assert "il modello prevede" not in full.text


def test_neighbouring_charts_share_a_scale_and_a_group_keeps_its_colour(full):
    assert len(set(re.findall(r'(?s)<div class="ruler">.*?</div>', full.html))) == 1
    annex, colours = full.html.partition('id="criteri"')[2], {}
    for drawn, name in re.findall(r"(?s)<title>Tratto \d</title>(.*?)</svg>&nbsp;([^<]*)", annex):
        colours.setdefault(name, set()).update(re.findall("#[0-9a-f]{6}", drawn))
    south = colours["Est e Sud (gruppi riuniti)"]
    assert len(south) == len(colours["donne"]) == 1 and south != colours["Nord"]
    trends = re.search(r'(?s)id="tempo".*?<div class="plots">(.*?)<h3>', annex)[1].split('<div class="plot">')[1:]
    assert len(trends) > 1 and len({tuple(re.findall(r'"end" fill="#4d5664">([^<]*)', each)) for each in trends}) == 1


def test_a_right_to_left_name_is_isolated(full):
    arabic = "نساء"
    attributes = full.data.settings.attributes
    named = attributes | {"sesso": attributes["sesso"].model_copy(update={"names": {"F": arabic}})}
    page = Page(replace(full.data, settings=full.data.settings.model_copy(update={"attributes": named})))
    body = re.sub(r"(?s)<script.*?</script>", "", page.html)
    assert f"«\u2068{arabic}\u2069»" in body and arabic not in re.sub("\u2068[^\u2069]*\u2069", "", body)


def test_an_attributes_own_tolerance_and_a_ratio_that_decides_are_the_ones_stated(audit):
    cells, own = {"A": (4000, 0, 0, 96_000), "B": (2000, 0, 0, 98_000)}, {"gruppo": {"tolerance": 0.03}}
    page = read_cells(audit, cells, "demographic_parity", attributes=own, policy={"min_ratio": 0.8})
    assert "il valore più basso è il 50% dell’altro" in page.section("gruppi") and "rapporto 0,50" in page.text
    assert "Per «gruppo» la tolleranza è di 3 punti" in page.section("criteri")
    empty = page.section("assenti")  # sections with nothing to say
    assert "Incroci tra attributi. Nessun incrocio" in empty and '<section id="incroci"' not in page.html
