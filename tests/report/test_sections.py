"""The chapters and the annex. After a deliberate change of wording: UPDATE_SNAPSHOTS=1 pytest tests/report"""

import os
import re
from dataclasses import replace
from datetime import date
from importlib.resources import files
from pathlib import Path

import polars as pl
import pytest
from report.reading import FORBIDDEN_WORDS, MOVED, SERIES, WORDS, Page, read, read_cells, text_of, with_alerts
from support import OUTCOME

from equita.reports.html import write_html
from equita.schemas.alerts import Advice, Check, Kind, LoopSign, Obstacle, Rival
from equita.schemas.follow_up import FINDING, Change, Renewal
from equita.schemas.hiding import Restatement
from equita.schemas.periods import Period
from equita.schemas.quarantine import QuarantineReason
from equita.schemas.report_data import PolicyChange, ReportHistory
from equita.schemas.settings_table import POLICY
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Verdict

TEMPLATES = Path(str(files("equita.templates")))
SNAPSHOTS = Path(__file__).with_name("snapshots")
SECTIONS = (
    "sintesi rilievo-1 opzioni delibera quadro "
    "criteri gruppi tempo esito fonti azioni righe conteggi incroci calibrazione metodi glossario"
)


@pytest.mark.parametrize("section", SECTIONS.split())
def test_snapshot(full, section):
    text = re.sub(r"\b[0-9a-f]{12}\b", "<impronta>", full.section(section)) + "\n"
    snapshot = SNAPSHOTS / f"{section}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text, "utf-8")
    assert text == snapshot.read_text("utf-8")


def test_no_template_holds_a_word_that_is_forbidden():
    for path in (*TEMPLATES.rglob("*.j2"), *TEMPLATES.glob("*.toml")):
        prose = re.sub(r"(?s)<[^>]*>|\{#.*?#\}", " ", path.read_text("utf-8"))
        found = {word.lower() for word in re.findall(FORBIDDEN_WORDS, prose, re.IGNORECASE)}
        assert found <= {"none"}, path  # Jinja's own


@pytest.mark.parametrize(
    "table, codes",
    {
        "verdicts": Verdict,
        "headlines": [*Verdict, "override", "ratio", "accepted", "still_accepted"],
        "reasons": Reason,
        "short_reasons": Reason,
        "criteria": CRITERIA,
        "metrics": METRICS,
        "alerts": [*Kind, FINDING],
        "changes": Change,
        "renewals": set(Renewal) - {Renewal.RELAPSED},
        "checks": [*Check, "watched_level", "watched_drift"],
        "obstacles": Obstacle,
        "advice": Advice,
        "evidence": LoopSign,
        "rivals": Rival,
        "quarantine": QuarantineReason,
    }.items(),
)
def test_every_code_has_italian_words(table, codes):
    assert set(WORDS[table]) == set(codes)


def test_chouldechova_is_worked_in_head_counts(audit):
    cells = {"A": (350, 150, 150, 350), "B": (350, 150, 150, 1350)}  # PPV and TPR are 0.7 in both
    choice = read_cells(audit, cells, "predictive_parity", attributes={"gruppo": {"reference": "B"}}).section("criteri")
    assert "sarebbe per forza del 30,0% contro il 10,0%" in choice
    assert (
        "100 in più che con la frequenza del gruppo «B». Nella realtà sono 100 in più. Le due cifre coincidono"
        in choice
    )


def test_equal_errors_are_priced_in_confirmed_yeses(audit):
    """At B's error rates, A's 500 positives give 350 yeses and its 500 negatives give 50."""
    cells = {"A": (350, 100, 150, 400), "B": (350, 150, 150, 1350)}
    choice = read_cells(audit, cells, attributes={"gruppo": {"reference": "B"}}).section("criteri")
    assert "su 100 sì ne sarebbero confermati 88 nel primo e 70 nel secondo" in choice
    assert "Nella realtà sono 50 in più. Lo scarto, circa 50 casi" in choice and "non è spiegata" not in choice


def test_a_gap_that_reverses_within_segments_is_flagged(audit):
    rows = "x,M,1,800\nx,M,0,200\nx,F,1,90\nx,F,0,10\ny,M,1,10\ny,M,0,90\ny,F,1,200\ny,F,0,800\n"
    audit.write("corso,gruppo,delibera,casi\n" + rows)
    audit.configure(
        log={"count": "casi", "segment": "corso"},
        attributes={"gruppo": {"reference": "M"}},
        report={"segment_label": "corso di laurea"},
    )
    page = read(audit)
    assert "A parità di «corso di laurea»" in page.section("gruppi")
    assert "In un confronto il divario cambia segno:" in page.section("gruppi")
    assert "47,3 in meno | 10,0 in più da +" in page.section("gruppi")


def test_a_reversal_that_chance_explains_raises_no_warning(audit):
    rows = "x,M,1,62\nx,M,0,58\nx,F,1,42\nx,F,0,38\ny,M,1,32\ny,M,0,48\ny,F,1,49\ny,F,0,71\n"
    audit.write("corso,gruppo,delibera,casi\n" + rows)
    audit.configure(log={"count": "casi", "segment": "corso"}, attributes={"gruppo": {"reference": "M"}})
    page = read(audit)
    assert "1,5 in meno | 0,8 in più da −9,0 a +10,5" in page.section("gruppi")
    assert "callout warning" not in page.html


def test_gaps_that_segments_leave_as_they_are_get_one_sentence(audit):
    rows = "".join(f"{course},M,1,500\n{course},M,0,500\n{course},F,1,400\n{course},F,0,600\n" for course in "xy")
    audit.write("corso,gruppo,delibera,casi\n" + rows)
    audit.configure(log={"count": "casi", "segment": "corso"})
    groups = read(audit).section("gruppi")
    assert "nessuno cambia di almeno un punto" in groups and "Nei segmenti" not in groups


def test_hidden_outcomes_get_the_lotterys_estimates_and_no_empty_bounds(audit):
    drawn = "A,1,1,1,800\nA,1,0,1,200\nB,1,1,1,600\nB,1,0,1,400\n"
    decided = "".join(f"{group},1,1,0,3500\n{group},1,0,0,500\n{group},0,,0,5000\n" for group in "AB")
    audit.write("gruppo,delibera,esito,sorteggio,casi\n" + drawn + decided)
    audit.configure(log={"count": "casi", "explored": "sorteggio"}, outcome=OUTCOME | {"observed_for": "yes"})
    page = read(audit)
    assert "A | 10.000 | 4.300 | 700 | 5.000 | 50,0% |" in page.section("esito")
    assert "più di 30 punti, e non dicono nulla" in page.section("esito") and "93,0%" not in page.text
    assert "A | 1.000 | 80,0%" in page.section("esito")
    assert "va dal 60,0% («B») all’80,0% («A»)" in page.section("fonti")


def test_the_lotterys_base_rates_are_compared_within_one_attribute(audit):
    repaid = {("A", "F"): 900, ("A", "M"): 900, ("B", "F"): 850, ("B", "M"): 200, ("C", "F"): 850, ("C", "M"): 200}
    rows = "".join(f"{g},{s},1,1,1,{n}\n{g},{s},1,0,1,{1000 - n}\n{g},{s},0,,0,500\n" for (g, s), n in repaid.items())
    audit.write("gruppo,sesso,delibera,esito,sorteggio,casi\n" + rows)
    log, hidden = {"count": "casi", "explored": "sorteggio"}, OUTCOME | {"observed_for": "yes"}
    audit.configure(log=log, outcome=hidden, attributes={"sesso": {}, "gruppo": {}})
    assert "va dal 43,3% («M») all’86,7% («F»)" in read(audit).section("fonti")  # A is higher, at 90%


def test_a_hundred_groups_are_cut_to_the_most_relevant_and_all_counted_in_the_annex(audit):
    cells = {f"provincia {n}": (100, 50 + n, 50, 200) for n in range(100)} | {"provincia 7": (10, 10, 140, 100)}
    page = read_cells(audit, cells, "demographic_parity")
    assert "«provincia 7»" in page.first and "provincia 7 |" in page.section("gruppi")
    assert "La tabella riporta 24 righe su 100. Quella completa è allegata al PDF" in page.section("gruppi")
    assert page.section("conteggi").count("provincia") == 100


def test_a_loop_comes_with_its_evidence_and_its_rivals(full):
    evidence = [{"alert_id": 1, "evidence": e, "value": 0.9, "threshold": 0.75, "holds": True} for e in LoopSign]
    rivals = [{"alert_id": 1, "rival": rival} for rival in Rival]
    page = with_alerts(full.data, [MOVED | {"kind": "feedback_loop"}], loop_evidence=evidence, loop_rivals=rivals)
    assert "agli uomini è passato gradualmente da 1,0 punti in meno a 12,0 in meno" in page.section("tempo")
    assert "nelle decisioni del 4° trimestre 2025 è di" in page.section("tempo")
    assert "Restano aperte segnalazioni" in page.first
    assert page.section("tempo").count("sì (") == len(LoopSign)
    assert "un dato in ingresso stesse perdendo significato" in page.section("tempo")


def test_a_drift_is_not_called_a_loop(full):
    page = with_alerts(full.data, [MOVED | {"kind": "drift", "shape": "step"}])
    assert "C’è una deriva" in page.section("tempo") and "di colpo" in page.section("tempo")
    assert "possibile circuito" not in page.text.lower()


def test_every_kind_of_alert_is_worded_with_its_figures_or_without(full):
    alerts = [
        SERIES | {"kind": "feedback_loop", "gap_after": -0.1},
        SERIES | {"kind": "feedback_loop"},
        MOVED | {"kind": "drift", "attribute": "non più misurato", "shape": None, "metric": "fpr", "grain": "week"},
        SERIES | {"kind": "level", "criterion": "calibration", "metric": None, "gap_after": 0.2, "tolerance": 0.05},
        SERIES | {"kind": "level", "criterion": "equalized_odds", "grain": "quarter"},
        {"kind": "data_quality", "metric": "volume", "value_before": 1000, "value_after": 80.4},
        {"kind": "data_quality", "metric": "base_rate", "value_before": 0.08, "value_after": 0.005},
        {"kind": "no_data", "grain": "day"},
        MOVED | {"kind": "drift", "status": "closed", "closed_on": date(2025, 10, 8), "note": "Soglia rivista"},
    ]
    page = with_alerts(full.data, alerts)
    for words in (
        "esiti del canale indipendente",
        "sono riservati",
        "riservate",
        "passati da 1.000 a 80",
        "dall’8,0% allo 0,5%",
    ):
        assert words in page.section("tempo")
    assert "i problemi n. 1, 2, 4, 5, 6, 7 e 8" in page.section(
        "delibera"
    ) and "8 ottobre 2025 | Soglia rivista" in page.section("azioni")


def test_restatements_policy_changes_and_notes(full):
    signed = Period.parse("2025-Q2")
    restatements = (
        Restatement(signed, "sesso", "F", "selected", 1200, 1210),
        Restatement(signed, "sesso", None, "equalized_odds", "within", "beyond"),
    )
    changes = (
        PolicyChange("policy.tolerance", 0.025, 0.05),
        PolicyChange("policy.criterion", "calibration", "equalized_odds"),
        PolicyChange("policy.decided_on", "2020-01-08", "2021-03-01"),
        PolicyChange("policy.intersections", [], [["sesso", "eta"]]),
        PolicyChange("outcome.observed_for", "yes", "all"),
        PolicyChange("score.is_probability", None, True),
    )
    record = ReportHistory(True, signed, date(2025, 7, 8), restatements, changes)
    data = replace(full.data, record=record, restatements=restatements)
    page = Page(replace(data, notes="Primo punto.\n\nSecondo <b>punto</b>."))
    actions = page.section("azioni")
    assert "Versione definitiva" in page.first and "bozza" not in page.text.lower()
    assert "sono cambiate alcune cifre e le regole di valutazione" in page.section("delibera")
    assert "con dati all’8 luglio 2025" in actions and "donne | sì | 1.200 | 1.210" in actions
    assert "entro la tolleranza | oltre la tolleranza" in actions and "2,5 punti | 5 punti" in actions
    assert "8 gennaio 2020 | 1° marzo 2021" in actions
    assert "Primo punto.\nSecondo <b>punto</b>." in actions


def test_every_setting_that_can_be_listed_as_changed_has_its_own_words(full):
    stated = full.data.settings.marked(POLICY)
    assert {"log.missing", "log.count", "outcome.time", "system.timezone"} <= set(stated)
    changes = [PolicyChange(key, value, value) for key, value in stated.items()]
    changes += [PolicyChange("log.explored_among", "all", "refused"), PolicyChange("log.missing", [], ["NA", "?"])]
    record = ReportHistory(True, Period.parse("2025-Q2"), date(2025, 7, 8), (), tuple(changes))
    data = replace(full.data, record=record)
    actions = text_of(write_html(data, full.findings))  # not proofread: the values are the user's
    assert "Altra impostazione" not in actions and all(f" {key} |" in actions for key in stated)
    assert (
        "tutte | solo i no" in actions and "Valori letti come mancanti log.missing | non impostato | (NA; ?)" in actions
    )


def test_gaps_within_segments_that_rest_on_small_cells_are_said_to_be_withheld(full):
    def withheld(figures):
        hidden = figures.tables["adjusted_gaps"].with_columns(gap=None, reason=pl.lit("hidden_groups"))
        return replace(figures, tables=figures.tables | {"adjusted_gaps": hidden})

    page = Page(replace(full.data, decisions=withheld(full.data.decisions), outcomes=withheld(full.data.outcomes)))
    segments = page.section("gruppi").partition("A parità di «prodotto»")[2]
    assert "che sono riservate" in segments and "non bastano" not in segments
