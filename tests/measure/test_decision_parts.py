"""Overrides, stages and amounts, from the rows to the published views, against a second computation."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from support import OUTCOME, Audit

from equita.pipeline import audit as audit_frame

AS_OF = "2024-12-31"
PRICE = {"unit": "€", "higher_is": "adverse", "tolerance": 50, "compare": "within_segments"}
VIEWS = ("metric_counts", "overrides", "override_outcomes", "stage_gaps", "amount_gaps", "metric_verdicts")
SETTINGS = {
    "log": {"time": "giorno", "segment": "prodotto"},
    "decision": {"column": "delibera", "undecided": ["in corso"], "yes_is": "favourable", "meaning": "fido"},
    "recommendation": {"column": "modello", "referred": ["rinvio"]},
    "stages": {"cv": {}},
    "amounts": {"premio": PRICE},
    "outcome": OUTCOME,
    "attributes": {"gruppo": {"reference": "A"}, "sesso": {}},
    "policy": {"criterion": "demographic_parity", "tolerance": 0.05, "intersections": [["gruppo", "sesso"]]},
}
c = pl.col


def log(cases=6000):
    """B passes the first stage less, is overridden down more, and pays more only by buying the dearer product."""
    rng = np.random.default_rng(1)
    is_b = rng.random(cases) < 0.4
    dear = rng.random(cases) < np.where(is_b, 0.7, 0.3)
    passed = rng.random(cases) < np.where(is_b, 0.6, 0.8)
    advice = rng.choice(["1", "0", "rinvio"], cases, p=[0.5, 0.4, 0.1])
    yes = passed & (rng.random(cases) < np.where(advice == "1", np.where(is_b, 0.7, 0.95), 0.2))
    return pl.DataFrame(
        {
            "giorno": [date(2024, 1, 1) + timedelta(int(day)) for day in rng.integers(0, 180, cases)],
            "gruppo": np.where(is_b, "B", "A"),
            "sesso": rng.choice(["F", "M"], cases),
            "prodotto": np.where(dear, "kasko", "base"),
            "cliente": [f"{b}{person}" for b, person in zip(is_b, rng.integers(0, 400, cases), strict=True)],
            "modello": advice,
            "cv": passed.astype(int),
            "delibera": np.where(passed & (rng.random(cases) < 0.1), "in corso", yes.astype(int).astype(str)),
            "esito": (rng.random(cases) < np.where(advice == "1", 0.8, 0.4)).astype(int),
            "premio": np.where(rng.random(cases) < 0.1, np.nan, rng.normal(500 + 300 * dear, 80).round(2)),
        }
    ).fill_nan(None)


def audited(rows, **changes):
    return audit_frame(rows, {key: table for key, table in (SETTINGS | changes).items() if table}, AS_OF)


def whole_log(result, view, **equal):
    return result[view].filter(grain="all", attribute="gruppo", **equal)


def of_b(result, view, **equal):
    return whole_log(result, view, group_name="B", **equal).row(0, named=True)


def sides(rows):
    return [rows.filter(c("delibera") != "in corso", gruppo=group) for group in "BA"]


@pytest.fixture(scope="module")
def rows():
    return log()


@pytest.fixture(scope="module")
def result(rows):
    return audited(rows)


def test_overrides_are_counted_and_their_interval_is_paired(rows, result):
    b, a = (side.filter(c("modello") != "rinvio") for side in sides(rows))
    moves = [side["delibera"].cast(int) - side["modello"].cast(int) for side in (b, a)]
    found = of_b(result, "overrides")
    assert (found["n"], found["raised"], found["lowered"]) == (b.height, (moves[0] > 0).sum(), (moves[0] < 0).sum())
    assert found["referred"] == sides(rows)[0].height - b.height
    assert found["change"] == pytest.approx(found["final_gap"] - found["model_gap"])
    expected = stats.ttest_ind(*moves, equal_var=False).confidence_interval()
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(tuple(expected))
    assert (found["effect"], found["verdict"]) == ("widens", "beyond")
    raised = b.filter(modello="0", delibera="1")["esito"]
    turned_out = of_b(result, "override_outcomes", handling="raised")
    assert (turned_out["n"], turned_out["positives"]) == (len(raised), raised.sum())


def test_the_recommendations_criteria_are_those_of_a_log_that_it_decided(rows, result):
    advised = pl.concat(sides(rows)).filter(c("modello") != "rinvio")
    alone = audited(advised.with_columns(delibera="modello"), recommendation=None, stages=None, amounts=None)
    before = whole_log(result, "override_criteria", decider="model")
    columns = ["criterion", "verdict", "metric", "gap", "ci_low", "ci_high"]
    assert before.height == 4
    assert_frame_equal(before[columns], whole_log(alone, "criteria")[columns].head(4))


def test_a_case_under_way_counts_only_in_the_stages_that_it_passed(rows, result):
    b = rows.filter(gruppo="B")
    first, last = whole_log(result, "stage_gaps", group_name="B").to_dicts()
    assert (first["reached"], first["passed"]) == (b.height, b["cv"].sum())
    assert (last["stage"], last["reached"]) == ("delibera", b.filter(c("delibera") != "in corso")["cv"].sum())
    assert first["ratio"] == pytest.approx(b["cv"].mean() / rows.filter(gruppo="A")["cv"].mean())
    assert first["share_of_gap"] == pytest.approx(np.log(first["ratio"]) / np.log(first["ratio"] * last["ratio"]))


def test_an_amount_is_compared_overall_and_within_segments(rows, result):
    b, a = sides(rows)
    found = of_b(result, "amount_gaps")
    expected = stats.ttest_ind(b["premio"].drop_nulls(), a["premio"].drop_nulls(), equal_var=False)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(tuple(expected.confidence_interval()))
    gap = variance = 0
    for product, cases in pl.concat([a, b])["prodotto"].value_counts().rows():
        ours, theirs = (side.filter(prodotto=product)["premio"].drop_nulls() for side in (b, a))
        weight = cases / (a.height + b.height)
        gap += weight * (ours.mean() - theirs.mean())
        variance += weight**2 * (ours.var() / len(ours) + theirs.var() / len(theirs))
    assert found["within_gap"] == pytest.approx(gap)
    assert found["within_high"] - gap == pytest.approx(1.96 * variance**0.5, rel=1e-3)
    assert (found["verdict"], found["extreme_values"]) == ("within", False)
    judged = whole_log(result, "metric_verdicts", metric="amount:premio")
    assert judged.select("compare", "role", "verdict").rows() == [
        ("all", "sacrificed", "beyond"),
        ("within_segments", "chosen", "within"),
    ]
    assert judged["gap"][1] == pytest.approx(abs(gap))


def test_rare_stages_huge_amounts_and_no_override_in_a_weighted_log():
    rows = pl.DataFrame(
        [
            *(("A", 1, 1, 600, 1e12), ("A", 0, 0, 19400, 9e11), ("B", 1, 1, 300, 1e12), ("B", 0, 0, 19700, 1e6)),
            ("solo in corso", 1, None, 5, None),
        ],
        ["gruppo", "cv", "delibera", "casi", "premio"],
        orient="row",
    ).with_columns(modello="delibera")
    result = audited(
        rows,
        log={"count": "casi"},
        outcome=None,
        attributes={"gruppo": {"reference": "A"}},
        amounts={"premio": PRICE | {"compare": "all"}},
        policy={"criterion": "demographic_parity", "tolerance": 0.05, "min_ratio": 0.8},
    )
    assert set(result["metric_counts"]["group_name"]) == {"A", "B"}
    assert of_b(result, "stage_gaps", stage="cv")["verdict"] == "beyond"
    assert whole_log(result, "metric_verdicts", metric="stage:cv")["on_ratio"].item()
    amounts = np.repeat([1e12, 1e6], [300, 19700])
    found = of_b(result, "amount_gaps")
    assert found["mean_high"] - found["mean"] == pytest.approx(stats.t.ppf(0.975, 19999) * stats.sem(amounts))
    assert whole_log(result, "amount_gaps")["extreme_values"].to_list() == [False, True]
    unchanged = of_b(result, "overrides")
    assert unchanged["ci_low"] < unchanged["change"] == 0 < unchanged["ci_high"]
    assert unchanged["effect"] == "unclear"


@pytest.mark.slow
def test_the_sums_over_people_are_those_of_each_persons_cases(rows, result):
    by_person = audited(rows, log=SETTINGS["log"] | {"person": "cliente"})
    decided = c("delibera") != "in corso"
    values = {
        "amount:premio": pl.when(decided).then("premio"),
        "stage:cv": c("cv"),
        "override:change": c("delibera").cast(int, strict=False) - c("modello").cast(int, strict=False),
    }
    for metric, value in values.items():
        cases = rows.filter(gruppo="B").select("cliente", x=value).drop_nulls()
        k, n, squares = cases.group_by("cliente").agg(c("x").sum(), pl.len(), s=(c("x") ** 2).sum()).drop("cliente")
        found = of_b(by_person, "person_sums", metric=metric)
        assert [found[name] for name in ("people", "pairs", "pair_total", "pair_products")] == pytest.approx(
            [len(n), (n * (n - 1)).sum(), (k * (n - 1)).sum(), (k * k - squares).sum()]
        )
    for view, end in (("amount_gaps", "within_high"), ("overrides", "ci_high"), ("stage_gaps", "ci_high")):
        assert of_b(by_person, view)[end] > of_b(result, view)[end]


@pytest.mark.slow
def test_archived_cases_keep_their_figures(tmp_path, rows, result):
    audit = Audit(tmp_path)
    audit.write(rows)
    for days in (300, 230):
        audit.configure(**SETTINGS, system={"retention_days": days})
        assert "archived" in audit.run("--as-of", AS_OF)
    for view in VIEWS:
        assert_frame_equal(audit.frame(f"FROM {view}"), result[view], check_exact=True)
    audit.configure(**SETTINGS | {"amounts": None})
    assert "cannot follow the change to amounts" in audit.run("--as-of", AS_OF, code=2)


def test_a_large_group_with_no_advice_keeps_both_deciders_from_within():
    rows = pl.DataFrame(
        {"g": ["A", "A", "B", "B", "C", "C"], "m": [1, 0, 1, 0, None, None], "d": [1, 0] * 3, "n": 9000}
    )
    tables = {
        "log": {"count": "n"},
        "decision": {"column": "d", "yes_is": "favourable"},
        "recommendation": {"column": "m"},
        "attributes": {"g": {}},
        "policy": {"criterion": "demographic_parity", "tolerance": 0.05},
    }
    for cases, expected in ((rows[:4], ("within", None)), (rows, ("inconclusive", "group_not_assessable"))):
        judged = audit_frame(cases, tables)["override_criteria"].filter(criterion="demographic_parity")
        assert judged.select("verdict", "reason").rows() == [expected] * 2
