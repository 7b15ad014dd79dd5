"""Which answer a log calls yes, of the decision or of the outcome, changes no alert, loop risk or coverage."""

import html
import tomllib
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from pytest import approx
from support import Audit

from equita.pipeline.simulate.scenario_files import settings_text
from equita.pipeline.simulate.scenario_logs import simulate
from equita.pipeline.simulate.scenarios import SCENARIOS

pytestmark = pytest.mark.slow

AS_OF = date(2025, 6, 30)
OPPOSITES = [
    ("yes", "no"),
    ("favourable", "adverse"),
    ("up", "down"),
    ("tpr", "fpr"),
    ("ppv", "npv"),
    ("outruns_selected", "outruns_unselected"),
]
OPPOSITE = dict(OPPOSITES) | {second: first for first, second in OPPOSITES}
SCORES = ("score", "shadow")
EARLY = {"shadow": "shadow", "trained_on_own_log": True}
POINTS = {"is_probability": False}
ALERTS = """SELECT kind, attribute, group_name, reference, metric, shape, direction, started_in, raised_in,
                   last_seen_in, value_before, value_after, gap_before, gap_after FROM alerts"""


def opposite(word):
    return OPPOSITE.get(word, word)


def logged(name, seed, score=None, every="month", lost=0.0, cases=1500):
    """Return a log and its settings. The scores are coarse, as real ones are, and a share of the outcomes is `lost`."""
    scenario = SCENARIOS[name]
    scenario = replace(scenario, cases_a_month=cases, process=replace(scenario.process, lottery=0))
    tables = tomllib.loads(settings_text(scenario)) | {"windows": {"every": every}}
    tables["log"] |= {"files": ["log.parquet"], "id": None, "explored": None}
    tables["score"] = {"column": "score", "is_probability": True, "higher_means": "yes"} | (score or {})
    log = simulate(scenario, seed).filter(pl.col("decided_on") <= AS_OF)
    kept = pl.Series(np.random.default_rng(seed).random(log.height) >= lost)
    scores = pl.col(*SCORES)
    points = ((scores / (1 - scores)).log() * 40 + 600).round()
    scores = scores.round(3) if tables["score"]["is_probability"] else points
    return log.with_columns(scores, pl.when(kept).then(pl.col("outcome", "outcome_on"))), tables


def turned(tables, *keys):
    tables = {name: dict(table) for name, table in tables.items()}
    for table, key in (each.split(".") for each in keys):
        tables[table][key] = opposite(tables[table][key])
    return tables


def with_decision_exchanged(log, tables, in_columns):
    """The decision and its score are turned round in their columns, or else by the settings alone."""
    tables = turned(tables, "decision.yes_is", "outcome.yes_predicts", "outcome.observed_for")
    if in_columns:
        return log.with_columns(~pl.col("decision"), -pl.col(*SCORES) + 1), tables
    tables["decision"] |= {"yes": ["false"], "no": ["true"]}
    return log, turned(tables, "score.higher_means")


def monitored(folder, log, tables, mirror=False):
    """Run the command, and return all that the monitor says. With `mirror`, as it would read with yes for no."""
    folder.mkdir()
    log.write_parquet(folder / "log.parquet")
    audit, said = Audit(folder), {}
    audit.configure(**tables)
    audit.run("--as-of", AS_OF)
    name = opposite if mirror else str
    for alert in audit.frame(ALERTS).to_dicts():
        alert = mirrored(alert) if mirror else alert
        if alert["kind"] == "level":  # of two groups that are not the reference, it names the lower first
            pair = {alert.pop("group_name"): alert.pop("gap_after")}
            pair[alert.pop("reference")] = 0
            alert |= {"direction": max(pair, key=pair.get), "reference": min(pair, key=pair.get)}
            alert |= {"group_name": None, "gap_after": abs(sum(pair.values()))}
        said[alert["kind"], alert["group_name"], alert["metric"]] = alert
    evidence = audit.sql("SELECT group_name, evidence, value FROM loop_evidence")
    said["evidence"] = {(group, name(sign)): value for group, sign, value in evidence}
    (said["risk"],) = audit.frame("FROM loop_risk").to_dicts()
    said["checks"] = dict(enumerate(map(str, audit.sql("FROM monitor_checks ORDER BY ALL"))))
    return said


def mirrored(alert):
    if alert["metric"] in (None, "volume", "ppv", "npv"):  # the other rates become their complements
        return alert | {"metric": opposite(alert["metric"])}
    words = {column: opposite(alert[column]) for column in ("metric", "direction")}
    wholes = {"value_before": 1, "value_after": 1, "gap_before": 0, "gap_after": 0}
    return alert | words | {name: whole - alert[name] for name, whole in wholes.items() if alert[name] is not None}


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, figures in expected.items():
        assert found[key] == approx(figures, abs=1e-4), key


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "seed", "options", "shown"),
    [
        ("policing", 0, {"cases": 3000}, "outruns_selected"),
        ("policing", 1, {"score": EARLY | POINTS, "lost": 0.2, "cases": 600}, "jump_at_cutoff"),
        slow("policing", 2, {"score": EARLY, "every": "week", "cases": 600}, "jump_at_cutoff"),
        slow("policing-settled", 3, {}, "apart_from_reports"),
        slow("urn", 4, {"score": POINTS, "cases": 3000}, "outruns_selected"),
        slow("lending", 5, {"score": POINTS}, "outruns_selected"),
        slow("hiring", 6, {"score": {"trained_on_own_log": True}}, "fits_records"),
        slow("downturn", 7, {"score": EARLY}, "data_quality"),
    ],
)
def test_exchanging_yes_and_no_changes_nothing(tmp_path, name, seed, options, shown):
    log, tables = logged(name, seed, **options)
    expected = monitored(tmp_path / "yes", log, tables)
    assert shown in {sign for _, sign in expected["evidence"]} | {key[0] for key in expected}
    exchanged = with_decision_exchanged(log, tables, in_columns=seed % 2)
    assert_same(monitored(tmp_path / "no", *exchanged, mirror=True), expected)


def test_outcomes_of_the_noes_are_watched_like_those_of_the_yeses(tmp_path):
    log, tables = logged("steady", 0, cases=600)
    failing = (pl.col("group") == "C") & ~pl.col("decision") & (pl.col("decided_on").dt.year() == 2025)
    log = log.with_columns(pl.col("outcome") & ~(failing & (pl.col("id") % 2 == 0)))
    expected = monitored(tmp_path / "yes", log, tables)
    assert ("drift", "C", "npv") in expected and ("drift", "C", "ppv") not in expected
    assert_same(monitored(tmp_path / "no", *with_decision_exchanged(log, tables, False), mirror=True), expected)

    audit = Audit(tmp_path / "yes")
    audit.equita("report")
    page = " ".join(html.unescape(next(audit.workspace.rglob("relazione.html")).read_text("utf-8")).split())
    refused = log.filter(~pl.col("decision"), pl.col("decided_on").is_between(date(2025, 4, 1), date(2025, 5, 31)))
    repaid = dict(refused.group_by("group").agg(pl.mean("outcome")).rows())
    assert "Tra chi non riceve la decisione «prestito concesso», ha l’esito «prestito rimborsato» il" in page
    assert f"{repaid['A']:.0%} delle persone del gruppo A, contro il {repaid['C']:.0%}" in page


def test_exchanging_the_outcomes_yes_and_no_changes_nothing_without_reports(tmp_path):
    log, tables = logged("policing", 0, EARLY | POINTS, lost=0.2)
    del tables["outcome"]["reported"]
    expected = monitored(tmp_path / "yes", log, tables)
    assert expected["evidence"]
    exchanged = log.with_columns(~pl.col("outcome")), turned(tables, "outcome.yes_predicts")
    assert_same(monitored(tmp_path / "no", *exchanged), expected)
