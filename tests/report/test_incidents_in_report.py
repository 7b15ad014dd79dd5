"""Alerts are told by incident, with owner and cause; so are the early signs of a loop, and a group that vanished."""

from datetime import date

import polars as pl
import pytest
from report.reading import MOVED, SERIES, WORDS, with_alerts

from equita.pipeline.core.suppress.register import shown_incidents
from equita.schemas.alerts import ShapingBasis
from equita.schemas.views import PUBLISHED

DRIFT = MOVED | {"kind": "drift", "incident": 7}
LEVEL = SERIES | {"kind": "level", "criterion": "equalized_odds", "gap_after": -0.1, "tolerance": 0.05, "incident": 7}
WEB = {"alert": 2, "dimension": "canale", "level": "web", "named": True, "gap_before": -0.004, "gap_after": -0.31}
V2 = {"alert": 2, "dimension": "modello", "level": "v2", "named": False, "began_with_change": True}
VANISHED = {"kind": "data_quality", "attribute": "sesso", "group_name": "F", "metric": "volume", "value_before": 480}


def test_one_problem_is_told_once_with_its_owner_and_cause_and_who_closed_another(full):
    closing = {"status": "closed", "closed_on": date(2025, 10, 8), "note": "Soglia rivista"}
    incidents = [
        {"id": 7, "main_alert": 2, "cause_alert": 2, "owner": "Ufficio crediti", "due_on": date(2025, 11, 30)},
        {"id": 8, "main_alert": 5, "closed_by": "Comitato rischi"} | closing,
    ]
    alerts = [LEVEL, DRIFT, DRIFT | {"metric": "fpr"}, *(a | closing | {"incident": 8} for a in (LEVEL, DRIFT))]
    page = with_alerts(full.data, alerts, incidents=incidents, alert_causes=[WEB, V2])
    over_time, actions = page.section("tempo"), page.section("azioni")
    assert over_time.count("Problema ") == 1 and "segnalazioni n. 1, 2 e 3" in over_time
    assert "N. 1, tolleranza superata, agosto 2025. Per il criterio" in over_time and "di 10,0 punti" in over_time
    assert "si concentra dove «canale» è «web» (da 0,4 in meno a 31,0 punti in meno)" in over_time
    assert "dove «canale» è «web». L’inizio coincide con l’arrivo della versione «v2»" in over_time
    assert "Ufficio crediti | 30 novembre 2025 superata" in actions
    assert actions.count("Problema 8") == 1 and "8 ottobre 2025 Comitato rischi | Soglia rivista" in actions
    assert "Problemi aperti oltre la scadenza" in page.section("delibera") and "affidare" not in page.section(
        "delibera"
    )
    assert "del problema n. 7, ancora aperto dopo la scadenza" in page.section("delibera")


def test_an_alert_that_rested_on_an_unloaded_file_is_listed_but_is_no_finding(full):
    page = with_alerts(full.data, [MOVED | {"kind": "feedback_loop", "unloaded_file": "log-9.csv"}])
    assert "log-9.csv, poi ritirato: i dati rimasti non la confermano" in page.section("tempo")
    assert "circolo vizioso" not in page.first and "affidare" not in page.section("delibera")


def test_a_vanished_group_an_early_loop_and_the_risk_of_one_have_their_own_words(full):
    evidence = {"alert_id": 2, "evidence": "apart_from_outcomes", "value": 6, "threshold": 4, "holds": True}
    risk = {"shapes_records": True, "basis": "jump", "jump": 0.2, "ci_low": 0.1, "ci_high": 0.3, "gain": 0.8}
    alerts = [VANISHED | {"value_after": 0}, SERIES | {"kind": "feedback_loop", "gap_after": -0.1}]
    page = with_alerts(full.data, alerts, loop_evidence=[evidence], loop_risk=[risk])
    assert "«donne» è scomparso dal registro" in page.section("tempo") and "gruppi scomparsi (1: «donne»)" in page.first
    assert "ciò che le decisioni lasciano registrare" in page.section("tempo")
    assert "un circuito di feedback è possibile" in page.section("tempo") and "80%" not in page.section("tempo")
    first = with_alerts(full.data, [], loop_risk=[risk | {"question": "?"}]).section("delibera")
    assert "un circolo vizioso è possibile" in first and "chiedere a chi gestisce il modello" in first
    assert "è possibile" not in with_alerts(full.data, [], loop_risk=[risk | {"jump": -0.2}]).section("tempo")
    assert set(WORDS["shaping"]) == set(ShapingBasis)


@pytest.mark.parametrize("left, shown", [(0, 0), (4, None), (5, 5)])
def test_causes_and_remnants_of_a_few_cases_lose_their_figures(full, left, shown):
    rows = {
        "alerts": [VANISHED | {"id": 1, "value_after": left, "detail": str(left)}],
        "alert_causes": [WEB | {"cases": left + 1, "level": "RSSMRA80A01H501U"}],
        "incidents": [{"id": 1, "cause": "Concentrated in canale = RSSMRA80A01H501U"}],
        **{view: [] for view in ("loop_evidence", "incident_gaps", "incident_actions", "follow_up")},
    }
    tables = {view: PUBLISHED[view].frame(own) for view, own in rows.items()}
    safe = shown_incidents(tables, pl.lit(False), set(), full.data.spec)
    assert safe["alerts"]["value_after"].item() == shown and safe["incidents"]["cause"].item() is None
    expected = (None, None, None) if left == 0 else ("RSSMRA80A01H501U", -0.31, None)
    assert safe["alert_causes"].select("level", "gap_after", "cases").row(0) == expected
