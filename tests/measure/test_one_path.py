"""Settings combine: any of them together give a report that agrees with SQL, whichever answer is called yes."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from report.reading import Page
from store.nightly import a_week_passes
from support import OUTCOME, SCORE

from equita.pipeline import audit as audit_frame
from equita.pipeline.runner.reporting import report_data_of
from equita.pipeline.store import open_store
from equita.reports.json_file import write_json

AS_OF = "2025-07-15"
c = pl.col


def log(rng, n):
    """Women fare worse in one part of the decision or in none, and one area is small enough to be hidden."""
    person = rng.integers(0, n // 2, n)
    woman, product = person % 2 == 0, rng.choice(["auto", "casa", "barca"], n, p=[0.6, 0.397, 0.003])
    behind = dict(zip(("score", "stage", "override", "amount"), rng.choice([0, 0, 0.3], 4), strict=True))
    score = (rng.beta(3, 2, n) * (1 - behind["score"] * woman)).round(3)
    passed, advice = rng.random(n) > 0.1 + behind["stage"] * woman, score > 0.5
    day = np.datetime64("2024-04-01") + rng.integers(0, 455, n)
    columns = {
        "chi": person,
        "data": day,
        "sesso": np.where(woman, "F", "M"),
        "area": np.where(person < 3, "Est", np.where(person % 5 < 2, "Sud", "Nord")),
        "eta": 20 + person % 50,
        "prodotto": product,
        "canale": rng.choice(["web", "filiale"], n),
        "versione": np.where(day < np.datetime64("2025-01-01"), "v1", "v2"),
        "punteggio": score,
        "ombra": (score + rng.normal(0, 0.05, n)).clip(0.01, 0.99).round(3),
        "reddito": rng.lognormal(10, 0.4, n).round(),
        "cv": passed.astype(int),
        "modello": advice.astype(int),
        "delibera": (passed & advice & (rng.random(n) > 0.05 + behind["override"] * woman)).astype(int),
        "esito": (rng.random(n) < score).astype(int),
        "premio": (rng.lognormal(6, 0.3, n) * (1 + behind["amount"] * (woman & (product == "casa")))).round(2),
    }
    return pl.DataFrame(columns)


def settings(rng):
    def some(**options):
        return {name: value for name, value in options.items() if rng.random() < 0.6}

    def one(*options):
        return options[rng.integers(len(options))]

    tables = some(
        score=SCORE | some(shadow="ombra"),
        outcome=OUTCOME | {"observed_for": one("all", "all", "yes"), "yes_predicts": one("yes", "no")},
        recommendation={"column": "modello"},
        stages={"cv": {}},
        amounts={"premio": {"higher_is": "adverse", "tolerance": one(20, "5%"), "unit": "€"}},
    )
    own = some(time="data", person="chi", segment="prodotto", breakdown=["canale"], model_version="versione")
    if "outcome" in tables and "time" in own:
        tables["outcome"] |= {"horizon_days": one(0, 45, 120)}
    if "amounts" in tables and "segment" in own:
        tables["amounts"]["premio"] |= {"compare": one("all", "within_segments")}
    attributes = {"sesso": {}} | some(area={}, eta={"bands": [30, 50]})
    criteria = ["demographic_parity", *["equalized_odds", "predictive_parity"] * ("outcome" in tables)]
    criteria += ["calibration"] * ("outcome" in tables and "score" in tables)
    policy = {"criterion": one(*criteria), "hide_below": one(5, 20)} | some(adjust_for=["reddito"])
    policy |= some(min_ratio=0.8) if policy["criterion"] != "calibration" else {}
    policy |= some(intersections=[["sesso", "area"]]) if "area" in attributes else {}
    more = {"decision": {"yes_is": one("favourable", "adverse")}, "windows": {"every": one("month", "week", "quarter")}}
    policy |= some(criterion="conditional_parity", adjust_for=["reddito", "canale"]) if "adjust_for" in policy else {}
    return tables | more | {"log": own, "attributes": attributes, "policy": policy}


def deliver(audit, rng, rows, tables):
    """Write the log and its settings. Outcomes and sex may come apart, rows be weighted, and old ones be archived."""
    rows, own = rows.with_row_index("id"), tables["log"]
    apart, registry, weighted, archived = rng.random(4) < 0.5
    if apart and "outcome" in tables:
        audit.write(rows.select("id", "esito"), "esiti.csv")
        rows, own["id"], tables["outcome"]["files"] = rows.drop("esito"), "id", ["esiti.csv"]
    elif weighted:
        rows, own["count"] = rows.with_columns(quanti=1 + c("id") % 3), "quanti"
    if registry and "person" in own:
        audit.write(rows.select("chi", "sesso").unique(maintain_order=True), "anagrafe.csv")
        rows, tables["people"] = rows.drop("sesso"), {"files": ["anagrafe.csv"], "key": "chi", "columns": ["sesso"]}
    if archived and "time" in own:
        tables["system"] = {"retention_days": 300}
    audit.write(rows)
    audit.configure(**tables)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_any_settings_together_give_a_report_that_agrees_with_sql(audit, seed):
    rng = np.random.default_rng(seed)
    rows, row = log(rng, int(rng.choice([300, 6000]))), pl.int_range(pl.len())
    flaws = [
        {},
        {"esito": 0},
        {"area": pl.when(row % 90 > 0).then("area")},
        {"premio": pl.when(c("area") != "Sud").then("premio")},
    ]
    deliver(audit, rng, rows.with_columns(**flaws[seed % len(flaws)]), settings(rng))
    audit.run("--as-of", AS_OF)
    if audit.settings.system.retention_days:
        with open_store(audit.settings) as store:
            a_week_passes(store, audit.settings)
        audit.run("--as-of", AS_OF)
        assert audit.sql("SELECT max(frozen_cases) > 0 FROM reconciliation") == [(True,)]
    page = Page(report_data_of(audit.settings, None))
    written, summary = json.loads(write_json(page.data, page.findings)), audit.workspace / "run.json"
    assert audit.sql("SELECT standing FROM conclusion") == [(written["standing"],)]
    told = [(each["kind"], each["attribute"], each["gap"]) for each in written["findings"]]
    assert audit.sql("SELECT kind, attribute, gap FROM findings ORDER BY number") == told
    assert json.loads(summary.read_text())["findings"] == written["findings"]
    key = ["grain", "window_start", "attribute", "group_name", "reference", "metric"]
    shown = page.data.tables["gaps"].join(audit.frame("FROM gaps"), key, nulls_equal=True)
    shown = shown.filter(~c("group_name").is_in([pool.name for pool in page.data.pools]))
    assert shown.height and shown["verdict"].equals(shown["verdict_right"])


@pytest.mark.parametrize("seed", range(3))
def test_calling_the_other_answer_yes_changes_no_verdict(seed):
    rng, n = np.random.default_rng(seed), 6000
    group, area = rng.choice(3, n, p=[0.6, 0.3, 0.1]), rng.choice(["Nord", "Sud"], n)
    rates = rng.choice([0.02, 0.5, 0.95]) + rng.choice([0, 0.025, 0.04], 3)
    rows = pl.DataFrame({"g": np.array(list("ABC"))[group], "area": area, "yes": rng.random(n) < rates[group]})
    rows = rows.with_columns(day=np.datetime64("2024-01-01") + rng.integers(0, 540, n), y=rng.random(n) < 0.4)

    def verdicts(frame, yes_is, yes_predicts):
        tables = {
            "log": {"time": "day"},
            "decision": {"column": "yes", "yes_is": yes_is},
            "outcome": OUTCOME | {"column": "y", "yes_predicts": yes_predicts},
            "attributes": {"g": {}, "area": {}},
            "policy": {"criterion": ["demographic_parity", "equalized_odds"][seed % 2], "tolerance": 0.05},
        }
        result = audit_frame(frame, tables, AS_OF)
        two_sided = c("criterion").is_in(["demographic_parity", "equalized_odds"])
        gaps = result["gaps"].filter(metric="favourable_rate")
        alerts = result["alerts"].select("kind", "attribute", "raised_in")
        page = result["conclusion"]["standing"].item()
        return result["criteria"].filter(two_sided)["verdict"].to_list(), gaps["verdict"].to_list(), alerts.rows(), page

    coded = verdicts(rows, "favourable", "yes")
    assert coded == verdicts(rows.with_columns(~c("yes")), "adverse", "no")


def test_an_outcome_on_the_decisions_own_day_counts(audit):
    audit.write("id,data,gruppo,delibera\n1,2025-01-10,A,1\n2,2025-01-10,A,1\n3,2025-01-10,A,1\n")
    audit.write("id,quando,esito\n1,2025-01-09,1\n2,2025-01-10,1\n3,2025-01-11,0\n", "esiti.csv")
    audit.configure(log={"id": "id", "time": "data"}, outcome=OUTCOME | {"files": ["esiti.csv"], "time": "quando"})
    audit.run("--as-of", date(2025, 3, 1))
    assert audit.by_group("tp, fp, unobserved") == {"A": (1, 1, 1)}


@pytest.mark.parametrize("tolerance, verdict", [(20, "beyond"), (80, "within"), ("5%", "beyond"), ("12%", "within")])
def test_an_amount_is_held_to_its_own_tolerance(tolerance, verdict):
    prices = pl.DataFrame({"g": ["A", "A", "B", "B"] * 100, "x": [490, 510, 540, 560] * 100, "d": [0, 1] * 200})
    tables = {
        "decision": {"column": "d", "yes_is": "favourable"},
        "amounts": {"x": {"higher_is": "adverse", "tolerance": tolerance}},
        "attributes": {"g": {"reference": "A"}},
        "policy": {"criterion": "demographic_parity", "tolerance": 0.5},
    }
    result = audit_frame(prices, tables)
    found = (result[view].filter(c("gap").is_not_null()) for view in ("amount_gaps", "metric_verdicts"))
    assert [rows["verdict"].item() for rows in found] == [verdict] * 2
    assert result["conclusion"]["standing"].item() == verdict
