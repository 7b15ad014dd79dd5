"""Level and drift alerts on overrides, stages and amounts."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from support import Audit

from equita.pipeline import audit as audit_frame
from equita.pipeline.core.monitor import level
from equita.pipeline.runner import notices
from equita.pipeline.runner.publish import read_published
from equita.schemas.views.causes import INCIDENTS
from equita.schemas.views.monitoring import ALERTS

AS_OF = "2024-12-31"
PRICE = {"unit": "€", "higher_is": "adverse", "tolerance": 50}
SETTINGS = {
    "log": {"time": "giorno", "segment": "prodotto", "person": "cliente"},
    "recommendation": {"column": "modello"},
    "stages": {"cv": {}},
    "amounts": {"premio": PRICE | {"compare": "within_segments"}, "spese": PRICE | {"compare": "within_segments"}},
    "attributes": {"gruppo": {"reference": "A"}},
}


def log(cases=19_200):
    """From the second year's fourth month B passes less, is overridden down, pays more, and buys the dearer product."""
    rng = np.random.default_rng(2)
    month, is_b = np.arange(cases) % 24, rng.random(cases) < 0.5
    hit = is_b & (month >= 15)
    dear, passed = rng.random(cases) < np.where(hit, 0.8, 0.4), rng.random(cases) < np.where(hit, 0.55, 0.8)
    advice = passed & (rng.random(cases) < 0.7)
    return pl.DataFrame(
        {
            "giorno": [date(2023 + m // 12, m % 12 + 1, 10) for m in month.tolist()],
            "gruppo": np.where(is_b, "B", "A"),
            "cliente": 2 * rng.integers(0, cases, cases) + is_b,
            "prodotto": np.where(dear, "kasko", "base"),
            "cv": passed,
            "modello": advice,
            "delibera": advice & (rng.random(cases) > np.where(hit, 0.5, 0.05)),
            "premio": rng.gamma(16, 30, cases) + 300 * dear + 120 * hit,
            "spese": rng.gamma(16, 30, cases) + 300 * dear,
        }
    )


@pytest.fixture(scope="module")
def changed(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("further"))
    audit.configure(**SETTINGS)
    audit.write(log())
    audit.run("--as-of", AS_OF)
    return audit


def test_each_change_raises_a_drift_and_a_level_alert_but_a_change_of_mix_does_not(changed):
    alerts = changed.frame("FROM alerts WHERE metric LIKE '%:%'")
    watched = ["amount:premio", "override:change", "stage:cv", "stage:delibera"]
    for kind in ("drift", "level"):
        assert sorted(alerts.filter(kind=kind)["metric"]) == watched
    assert alerts["raised_in"].min() == date(2024, 4, 1)
    price = alerts.filter(kind="drift", metric="amount:premio").row(0, named=True)
    assert (price["gap_before"], price["gap_after"]) == pytest.approx((0, 120), abs=25)
    assert "in the mean of premio within segments moved in a step from" in price["detail"]
    assert f"to {price['gap_after']:+.2f} €" in price["detail"]
    assert "beyond the tolerance of 50 €" in alerts.filter(kind="level", metric="amount:premio")["detail"].item()
    assert changed.sql("SELECT count(*) FROM monitor_checks WHERE tested AND check_name LIKE '%:%'") == [(10,)]


def test_the_notice_of_a_gap_names_the_stages_and_overrides_that_moved_with_it(changed):
    tables = read_published(changed.settings)
    incident = next(row for row in INCIDENTS.rows(tables) if "stage:cv" in row.metrics)
    main = ALERTS.row(tables, id=incident.main_alert)
    body = notices._incident("", incident, main, tables, changed.settings, None).body
    assert "the pass rate at cv" in body and "the overrides' net change" in body and "premio" not in body


def test_a_price_is_an_incident_of_its_own_and_closing_it_restarts_its_series(changed):
    incidents = {
        metrics: number for number, metrics in changed.sql("SELECT id, metrics FROM incidents WHERE kind = 'drift'")
    }
    number = incidents.pop("amount:premio")
    (others,) = incidents
    assert others.startswith("selection_rate") and "stage:cv" in others
    ((alert,),) = changed.sql(f"SELECT main_alert FROM incidents WHERE id = {number}")
    assert "share" in changed.equita("alerts", "explain", alert)
    changed.equita("incidents", "close", number, "--note", "Tariffa corretta")
    changed.run("--as-of", AS_OF)
    assert changed.sql("SELECT DISTINCT status FROM alerts WHERE metric = 'amount:premio'") == [("closed",)]


def test_the_level_tests_share_one_error_budget(changed):
    spec = changed.settings.spec
    alphas = [level.alpha_per_look(own, spec) for own in level.alerted_parities(spec)]
    assert len(alphas) == 6
    assert sum(alphas) == pytest.approx(0.05 / 36)


@pytest.mark.parametrize(("log_table", "kinds"), [({"time": "giorno"}, ["drift", "level"]), ({}, ["level"])])
def test_a_log_of_fixed_prices_alone(log_table, kinds):
    months = [date(2023 + m // 12, m % 12 + 1, 10) for m in range(24)]
    rows = [(day, "A", 40 + 900 * (m > 11), 500) for m, day in enumerate(months)]
    rows += [(day, "B", 40, 500 + 200 * (m > 11)) for m, day in enumerate(months)]
    settings = {"log": log_table | {"count": "casi"}, "amounts": {"premio": PRICE}, "attributes": {"gruppo": {}}}
    frame = pl.DataFrame(rows, ["giorno", "gruppo", "casi", "premio"], orient="row")
    alerts = audit_frame(frame, settings | {"policy": {}}, AS_OF)["alerts"].filter(pl.col("metric") != "volume")
    assert sorted(alerts.select("kind", "metric").rows()) == [(kind, "amount:premio") for kind in kinds]
