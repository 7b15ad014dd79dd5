"""Decisions on incidents and what comes of them, through the command: acceptances, remedies and gaps that close."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from incidents.planted import last_day, month
from report.reading import Page
from support import OUTCOME

from equita import pipeline
from equita.pipeline.runner.reporting import report_data_of
from equita.schemas.periods import Period

REMEDY = "--note", "Tolto il CAP", "--by", "Consiglio", "--on", "2024-03-31"
ACCEPT = "--note", "Dipende dal reddito", "--by", "Consiglio", "--on", "2024-03-31", "--until", "2024-09-30"
DECIDED = 14  # March 2024
CHANNELS = ("web", "filiale", "agente", "telefono", "posta")


def write(audit, behind, months=24, cases=600, **tables):
    """`behind(month, sesso, area, canale)` is what the rate of 60% loses. Returns the log."""
    rng, rows = np.random.default_rng(3), []
    for number in range(months):
        for cell in ((sex, area, channel) for sex in "FM" for area in ("Nord", "Sud") for channel in CHANNELS):
            yes = int(rng.binomial(cases, 0.6 - behind(number, *cell)))
            case = month(number), *cell, f"v{1 + (number > DECIDED + 1)}"
            rows += [(*case, 1, yes), (*case, 0, cases - yes)]
    log = pl.DataFrame(rows, ["data", "sesso", "area", "canale", "versione", "delibera", "n"], orient="row")
    audit.write(log)
    attributes = {"sesso": {"reference": "M"}, "area": {"reference": "Nord"}}
    log_settings = {"time": "data", "count": "n", "breakdown": ["canale"]} | tables.pop("log", {})
    audit.configure(log=log_settings, attributes=attributes, **tables)
    return log


def women(later, south=0.0):
    """15 points behind until the decision and `later` from then on, when the South falls behind by `south`."""
    return lambda number, sex, area, _: (
        (sex == "F") * (later if number > DECIDED else 0.15) + (area == "Sud" and number > DECIDED) * south
    )


def online(number, sex, _, channel):
    """A pocket that the average hides, and that is gone from May 2024."""
    return (sex == "F" and channel == "web" and number <= DECIDED + 1) * 0.2


def night(audit, number, *flags, code=0):
    audit.run("--as-of", last_day(number), *flags, code=code)
    return json.loads((audit.workspace / "run.json").read_text("utf-8"))


def page(audit):
    return Page(report_data_of(audit.settings, None))


def gap_in(log, first, last):
    rows = log.filter(pl.col("data").is_between(month(first), month(last))).sort("sesso")
    rates = rows.group_by("sesso", maintain_order=True).agg((pl.col("n") * pl.col("delibera")).sum() / pl.sum("n"))
    return rates["n"][0] - rates["n"][1]


def test_a_remedy_is_decided_applied_judged_and_closed(audit):
    log = write(audit, women(0))
    night(audit, DECIDED)
    assert "not yet applied" in audit.equita("incidents", "remedy", 1, *REMEDY)
    assert "non ancora attuato" in (first := page(audit).first) and "sollecitare" in first
    audit.equita("incidents", "remedy", 1, "--applied", "2024-04-01")
    assert audit.sql("SELECT action, decided_on, decided_by, applied_on FROM incident_actions") == [
        ("remedy", date(2024, 3, 31), "Consiglio", date(2024, 4, 1))
    ]

    assert night(audit, 17, "--fail-on-new-alert")["standing"] == "inconclusive"
    assert audit.sql("SELECT result, next_look FROM follow_up") == [("too_early", date(2024, 9, 30))]
    assert "È presto per un giudizio: servono i casi fino a settembre 2024" in page(audit).first

    assert night(audit, 23, "--fail-on-new-alert")["standing"] == "within"
    ((result, before, after, low, high),) = audit.sql(
        "SELECT result, gap_before, gap_after, ci_low, ci_high FROM follow_up"
    )
    assert (result, before, after) == (
        "resolved",
        pytest.approx(gap_in(log, 0, 14)),
        pytest.approx(gap_in(log, 15, 23)),
    )
    assert -0.02 < low < after < high < 0.02
    told = page(audit)
    assert "«Tolto il CAP», in vigore dal 1° aprile 2024" in told.first and "è rientrato entro" in told.first
    assert "non prova che il cambiamento dipenda" in told.section("seguito")
    assert audit.sql("SELECT id, status, resolved FROM incidents") == [(1, "open", True)]
    audit.equita("incidents", "close", 1, "--note", "Rientrato")
    assert night(audit, 23, "--fail-on-alert")["standing"] == "within"


@pytest.mark.slow
def test_the_mend_opens_no_incident_after_an_early_closing(audit):
    write(audit, women(0))
    night(audit, DECIDED)
    audit.equita("incidents", "close", 1, "--note", "Corretto")
    assert night(audit, 20, "--fail-on-alert")["open_incidents"] == []
    assert audit.sql("SELECT status, note, incident FROM alerts WHERE kind = 'drift'") == [("closed", None, 1)]


@pytest.mark.slow
def test_a_gap_that_closes_by_itself_is_resolved_and_a_relapse_is_new(audit):
    write(audit, lambda number, sex, *_: 0.15 * (sex == "F" and not DECIDED < number < 24), months=27)
    night(audit, DECIDED)
    assert night(audit, 23, "--fail-on-new-alert")["standing"] == "within"
    assert audit.sql("SELECT result, applied_on, first_day FROM follow_up") == [("resolved", None, month(15))]
    assert "senza interventi registrati" in page(audit).first
    assert night(audit, 26, "--fail-on-new-alert", code=10)["standing"] == "beyond"
    assert audit.sql("SELECT id, resolved FROM incidents") == [(1, False)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "later, result, words",
    [(0.08, "narrowed", "si è ridotto"), (0.25, "widened", "è cresciuto"), (-0.1, "reversed", "ha cambiato verso")],
)
def test_a_remedy_that_is_not_enough(audit, later, result, words):
    write(audit, women(later))
    night(audit, DECIDED)
    audit.equita("incidents", "remedy", 1, *REMEDY, "--applied", "2024-03-20")
    assert night(audit, 23)["findings"][0]["first_day"] >= "2024-04-01"
    followed = audit.sql("SELECT result, gap_after, looks_within FROM follow_up")
    assert followed == [(result, pytest.approx(-later, abs=0.01), False)]
    assert words in (first := page(audit).first) and "Se rivedere l’intervento" in first


@pytest.mark.slow
def test_a_gap_that_moves_to_another_attribute(audit):
    write(audit, women(0, south=0.12))
    night(audit, DECIDED)
    pipeline.remedy(1, "Tolto il CAP", "2024-04-01", on=date(2024, 3, 31), path=audit.settings.file)
    night(audit, 23)
    assert audit.sql("SELECT incident, group_name, result, side_effect FROM follow_up") == [
        (1, "F", "resolved", False),
        (1, "Sud", "widened", True),
    ]
    assert "Dopo l’intervento è cresciuto il divario per area" in page(audit).first


@pytest.mark.slow
def test_an_acceptance_holds_is_withdrawn_and_expires(audit):
    write(audit, women(0.15))
    night(audit, DECIDED)
    audit.equita("incidents", "accept", 1, *ACCEPT)
    assert audit.sql("SELECT standing FROM conclusion") == [("accepted",)]
    told = page(audit)
    assert "accettato fino al 30 settembre 2024" in told.first and "«Dipende dal reddito»" in told.first
    assert "correggere" not in told.first + told.section("delibera") + told.section("opzioni")
    audit.equita("overview", "equita.toml", "--out", ".", "--stale-after", 9999)
    assert "1 con un divario accettato" in (audit.folder / "panoramica.html").read_text("utf-8")

    audit.equita("incidents", "withdraw", 1, "--note", "Era un altro problema")
    assert audit.sql("SELECT action, withdrawn, withdraws FROM incident_actions") == [
        ("accept", True, None),
        ("withdraw", False, 1),
    ]
    assert "è stata ritirata" in (told := page(audit)).section("seguito") and "Se correggere" in told.first

    pipeline.accept(1, "Dipende dal reddito", "2024-09-30", on="2024-03-31", path=audit.settings.file)
    assert night(audit, 20, "--fail-on-alert", "--fail-on-new-alert")["accepted_incidents"] == [1]
    assert "sta per scadere" not in told.text and "sta per scadere" in (told := page(audit)).section("rilievo-1")
    assert "accettare ancora il problema n. 1, la cui accettazione sta per scadere" in told.first
    assert night(audit, 21, "--fail-on-new-alert", code=10)["new_incidents"] == [1]
    assert "l’accettazione è scaduta" in (told := page(audit)).first and "scaduta" in told.section("rilievo-1")
    assert "New again in run 3: its acceptance has expired" in audit.equita("incidents")
    night(audit, 21, "--fail-on-new-alert")
    assert "New again" not in audit.equita("incidents")


@pytest.mark.slow
def test_an_acceptance_ends_when_the_gap_widens(audit):
    write(audit, women(0.2))
    night(audit, DECIDED)
    audit.equita("incidents", "accept", 1, *ACCEPT)
    assert night(audit, 17, "--fail-on-alert", code=10)["standing"] == "beyond"
    assert audit.sql("SELECT ended_by FROM incident_actions") in ([("widened",)], [("new_drift",)])


@pytest.mark.slow
def test_without_dates_an_acceptance_covers_the_size_that_the_gap_had(audit):
    def run(yeses, code):
        audit.write(f"gruppo,delibera,n\nA,1,600\nA,0,400\nB,1,{yeses}\nB,0,{1000 - yeses}\n")
        audit.run("--fail-on-alert", code=code)

    audit.configure(log={"count": "n"})
    run(450, 10)
    audit.equita("incidents", "accept", 1, "--note", "Reddito", "--until", "2999-01-01")
    run(440, 0)
    run(350, 10)


@pytest.mark.slow
def test_a_drift_under_a_standing_alert_is_new(audit):
    write(audit, women(0.3))
    night(audit, DECIDED)
    assert night(audit, 17, "--fail-on-new-alert", code=10)["new_incidents"] == [1]
    assert audit.sql("SELECT kind, renewed_by FROM incidents") == [("drift", "new_drift")]
    night(audit, 20, "--fail-on-new-alert")


@pytest.mark.slow
def test_a_finding_with_no_alert_has_an_incident_and_is_told_as_past_once_mended(audit):
    write(audit, online, log={"model_version": "versione"})
    assert night(audit, DECIDED, "--fail-on-alert")["findings"][0]["incident"] == 1
    assert audit.sql("SELECT kind, group_name, level, main_alert FROM incidents") == [("finding", "F", "web", None)]
    assert "where canale is web" in audit.equita("incidents")
    night(audit, 17, "--period", "2024-02..2024-06")
    told = Page(report_data_of(audit.settings, Period.parse("2024-02..2024-06")))
    assert "Da maggio 2024, con la versione «v2», il divario è sceso a" in told.first
    assert "<svg" in told.html[: told.html.index('id="scelta"')]
    assert night(audit, 23)["standing"] == "within"
    assert audit.sql("SELECT incident, level, result FROM follow_up") == [(1, "web", "resolved")]


@pytest.mark.slow
def test_a_closed_finding_comes_back_only_with_new_decisions(audit):
    write(audit, online)
    night(audit, 11)
    audit.equita("incidents", "close", 1, "--note", "Visto")
    assert night(audit, 11)["open_incidents"] == [] and "Visto" in page(audit).section("azioni")
    assert night(audit, DECIDED)["new_incidents"] == [2]


def test_a_wrong_decision_is_refused_and_changes_nothing(audit):
    write(audit, women(0.15), months=6)
    night(audit, 5)
    for arguments, advice in {
        ("accept", 2, *ACCEPT): "no incident 2",
        ("accept", 1, "--note", "x", "--until", "2024-01-01"): "give --on",
        ("accept", 1, "--note", " ", "--until", "2999-01-01"): "--note is blank",
        ("remedy", 1, "--applied", "2024-01-01"): "--note is missing",
        ("remedy", 1, "--note", "x", "--applied", "2999-01-01"): "--due 2999-01-01",
        ("remedy", 1, "--note", "x", "--on", "2999-01-01"): "has not come yet",
        ("withdraw", 1, "--note", "x"): "no decision to withdraw",
    }.items():
        assert advice in audit.equita("incidents", *arguments, code=2)
    assert audit.sql("SELECT count(*) FROM incident_actions") == [(0,)]


@pytest.mark.slow
def test_final_reports_freeze_the_decisions_and_tell_a_resolution_once(audit):
    write(audit, women(0), months=27)
    audit.equita("run", "--as-of", last_day(DECIDED))
    assert "dalla prima segnalazione" not in (told := page(audit)).text and not told.findings.follow_up.entries
    audit.equita("report", "--final")
    assert "non risulta alcuna decisione" in page(audit).first
    audit.equita("incidents", "remedy", 1, "--note", "<b>Tolto</b>", "--on", "2024-03-31", "--applied", "2024-04-01")
    night(audit, 23)
    assert "&lt;b&gt;Tolto" in (told := page(audit)).html and "Dall’ultima relazione" in told.first
    audit.equita("report", "--final")
    record = json.loads(next((audit.workspace / "records").glob("0002-*")).read_text("utf-8"))["signed"]
    assert (record["incident_actions"]["note"], record["follow_up"]["result"]) == (["<b>Tolto</b>"], ["resolved"])
    night(audit, 26)
    assert "Tolto" not in (told := page(audit)).first and "far chiudere il problema n. 1" in told.first


@pytest.mark.slow
def test_an_acceptance_is_news_once_and_one_remedy_is_told_once(audit):
    write(audit, lambda _, sex, area, __: 0.15 * (sex == "F") + 0.15 * (area == "Sud"))
    night(audit, DECIDED)
    for incident in (1, 2):
        audit.equita("incidents", "remedy", incident, *REMEDY)
    assert (first := page(audit).first).count("Tolto il CAP") == 1 and "Stesso intervento" in first
    for incident in (1, 2):
        audit.equita("incidents", "accept", incident, *ACCEPT[:-1], "2025-12-31")
    audit.equita("report", "--final")
    night(audit, 17)
    assert "Dall’ultima relazione" not in (told := page(audit)).first and "Accettato" in told.section("seguito")


@pytest.mark.slow
def test_the_gap_of_the_version_that_a_remedy_replaced_is_no_new_problem(audit):
    write(
        audit, lambda number, sex, *_: 0.3 * (sex == "F" and number <= DECIDED + 1), log={"model_version": "versione"}
    )
    night(audit, DECIDED)
    audit.equita("incidents", "remedy", 1, *REMEDY, "--applied", "2024-05-01")
    summary = night(audit, 17)
    assert [(each["incident"], each["level"]) for each in summary["findings"]] == [(1, None)]
    assert summary["new_incidents"] == []


@pytest.mark.slow
def test_what_was_still_to_come_restates_nothing_but_a_correction_does(audit):
    def signed_then(as_of, cases):
        rows = [(month(m), g, d, y, cases) for m in range(12) for g in "AB" for d in (0, 1) for y in (0, 1)]
        audit.write(pl.DataFrame(rows, ["data", "gruppo", "delibera", "esito", "n"], orient="row"))
        audit.run("--as-of", as_of)
        return {(entry.period.name, entry.figure) for entry in report_data_of(audit.settings, None).restatements}

    audit.configure(log={"time": "data", "count": "n"}, outcome=OUTCOME | {"horizon_days": 90})
    signed_then("2023-07-10", 400)
    audit.equita("report", "--final")
    audit.equita("report", "--final", "--period", "all")
    assert signed_then("2023-10-10", 400) == set()
    assert {("2023-Q1", "tp"), ("2023-Q2", "n")} <= signed_then("2023-10-10", 380)


@pytest.mark.slow
def test_a_price_within_segments_and_like_cases_are_followed_with_people_who_come_back(audit):
    rng, n = np.random.default_rng(1), 108_000
    months, woman, product = rng.integers(0, 27, n), rng.random(n) < 0.5, rng.integers(0, 2, n)
    wronged, income = woman & (months <= DECIDED), rng.normal(0, 1, n)
    log = {
        "data": [month(int(number)) for number in months],
        "cliente": 2 * rng.integers(0, 20_000, n) + woman,
        "sesso": np.where(woman, "F", "M"),
        "prodotto": np.array(["auto", "casa"])[product],
        "reddito": income.round(2),
        "delibera": (rng.random(n) < 0.6 + 0.1 * np.tanh(income) - 0.15 * wronged).astype(int),
        "premio": (rng.normal(500 + 200 * product + 120 * wronged, 60)).round(),
    }
    audit.write(pl.DataFrame(log))
    audit.configure(
        log={"time": "data", "person": "cliente", "segment": "prodotto"},
        attributes={"sesso": {"reference": "M"}},
        amounts={"premio": {"unit": "€", "higher_is": "adverse", "tolerance": 50, "compare": "within_segments"}},
        policy={"criterion": "conditional_parity", "adjust_for": ["reddito"]},
    )
    for incident in night(audit, DECIDED)["open_incidents"]:
        audit.equita("incidents", "remedy", incident["id"], *REMEDY, "--applied", "2024-04-01")
    assert night(audit, 26)["findings"] == []
    assert audit.sql("SELECT metric, compare, result, gap_before FROM follow_up ORDER BY 1") == [
        ("amount:premio", "within_segments", "resolved", pytest.approx(120, abs=5)),
        ("selection_rate", "like_cases", "resolved", pytest.approx(-0.15, abs=0.02)),
    ]
    assert "€, ed è rientrato" in (told := page(audit).section("seguito")) and "a parità di condizioni" in told


@pytest.mark.slow
def test_the_report_gives_no_figure_of_months_too_small_to_show(audit):
    write(audit, women(0), months=16, cases=60, policy={"hide_below": 700})
    night(audit, DECIDED)
    audit.equita("incidents", "remedy", 1, *REMEDY, "--applied", "2024-04-01")
    night(audit, 15)
    assert audit.sql("SELECT cases, gap_after IS NOT NULL FROM follow_up") == [(600, True)]
    told = page(audit)
    assert told.data.tables["follow_up"].select("result", "gap_after", "ci_low", "cases").rows() == [
        ("too_early", None, None, None)
    ]
    assert "incident_gaps" not in told.data.tables and "provvisorio" not in told.section("seguito")


@pytest.mark.slow
def test_page_one_names_the_rate_of_a_resolved_gap_that_is_not_the_chosen_criterion_s(audit):
    log = write(audit, women(0), outcome=OUTCOME, policy={"criterion": "predictive_parity"})
    audit.write(pl.concat(log.with_columns(esito=outcome) for outcome in (0, 1)))
    night(audit, DECIDED)
    audit.equita("incidents", "remedy", 1, *REMEDY, "--applied", "2024-04-01")
    night(audit, 23)
    assert "Divario per sesso nella quota di sì («F»)" in (first := page(audit).first) and "è rientrato" in first
