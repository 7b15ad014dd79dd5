"""Each group's metrics, gaps and intervals, checked against fairlearn, SciPy and published examples."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from measure.tables import measured
from pytest import approx
from scipy import stats
from sklearn.metrics import accuracy_score, precision_score
from support import OUTCOME, SCORE

from equita.pipeline import audit as audit_frame
from equita.schemas.vocabulary import METRICS, Metric

ORACLES = {
    "selection_rate": fair.selection_rate,
    "tpr": fair.true_positive_rate,
    "fpr": fair.false_positive_rate,
    "fnr": fair.false_negative_rate,
    "tnr": fair.true_negative_rate,
    "ppv": precision_score,
    "npv": lambda y, decision: precision_score(y, decision, pos_label=0),
    "accuracy": accuracy_score,
    "base_rate": lambda y, _: np.mean(y),
}


def random_log(seed, rows=1500):
    rng = np.random.default_rng(seed)
    group = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    score = rng.beta(2 + group, 3, rows).round(6)
    return pl.DataFrame(
        {
            "gruppo": np.array(["a", "b", "c"])[group],
            "punteggio": score,
            "delibera": (score + rng.normal(0, 0.1, rows) > 0.5).astype(int),
            "esito": (rng.random(rows) < score).astype(int),
        }
    )


@pytest.mark.parametrize(("seed", "yes_predicts"), [(1, "yes"), (2, "no"), (3, "yes")])
def test_rates_and_gaps_agree_with_fairlearn(audit, seed, yes_predicts):
    log = random_log(seed)
    audit.write(log)
    audit.configure(outcome=OUTCOME | {"yes_predicts": yes_predicts})
    audit.run()
    positive = log["esito"].to_numpy() if yes_predicts == "yes" else 1 - log["esito"].to_numpy()
    expected = fair.MetricFrame(
        metrics=ORACLES, y_true=positive, y_pred=log["delibera"].to_numpy(), sensitive_features=log["gruppo"].to_list()
    ).by_group
    for metric in ORACLES:
        rates = expected[metric].to_dict()
        assert audit.by_group("value", "group_metrics", f"metric = '{metric}'") == approx(rates)
        assert audit.by_group("gap", "gaps", f"metric = '{metric}'") == approx({g: rates[g] - rates["a"] for g in "bc"})


def test_intervals_agree_with_scipy(audit):
    log = random_log(4)
    audit.write(log)
    audit.configure(outcome=OUTCOME, score=SCORE)
    audit.run()
    a, b = (log.filter(gruppo=group) for group in "ab")
    wilson = stats.binomtest(b["delibera"].sum(), b.height).proportion_ci(method="wilson")
    assert audit.by_group("ci_low, ci_high", "group_metrics", "metric = 'selection_rate'")["b"] == approx(wilson)
    scores = [rows.filter(esito=1)["punteggio"] for rows in (b, a)]
    welch = stats.ttest_ind(*scores, equal_var=False).confidence_interval(1 - 0.05 / 2)  # two groups share the 5%
    assert audit.by_group("ci_low, ci_high", "gaps", "metric = 'mean_score_positive'")["b"] == approx(welch, abs=1e-6)


def test_gap_interval_is_newcombes_published_example(audit):
    # Newcombe 1998, Statistics in Medicine 17, table II: 56/70 against 48/80, method 10.
    audit.write_tables({"a": (48, 0, 0, 32), "b": (56, 0, 0, 14)})
    audit.configure()
    audit.run()
    interval = audit.by_group("ci_low, ci_high", "gaps", "metric = 'selection_rate'")["b"]
    assert interval == approx((0.0524, 0.3339), abs=1e-4)


def test_an_adverse_yes_turns_only_the_favourable_rate(audit):
    audit.write_tables({"a": (20, 0, 0, 80), "b": (30, 0, 0, 30)})
    audit.configure(decision={"yes_is": "adverse"})
    audit.run()
    assert audit.by_group("value", "group_metrics", "metric = 'selection_rate'") == {"a": 0.2, "b": 0.5}
    assert audit.by_group("ratio", "gaps", "metric = 'favourable_rate'") == {"b": approx(0.5 / 0.8)}


def test_a_probability_of_the_opposite_gives_the_same_figures(audit):
    log, views = random_log(5), "SELECT group_name, score_low, n, round(mean_score, 6), outcome_rate FROM calibration"
    audit.write(log)
    audit.configure(outcome=OUTCOME, score=SCORE)
    audit.run()
    straight = audit.sql(views)
    audit.write(log.with_columns(punteggio=(1 - pl.col("punteggio")).round(6), esito=1 - pl.col("esito")))
    audit.configure(
        system={"workspace": "turned"}, outcome=OUTCOME | {"yes_predicts": "no"}, score=SCORE | {"higher_means": "no"}
    )
    audit.run()
    audit.workspace = audit.folder / "turned"
    assert len(straight) > 20
    assert audit.sql(views) == straight


@pytest.mark.parametrize(
    ("outcome", "known", "reason"),
    [
        (None, set(), "no_outcome"),
        (OUTCOME | {"observed_for": "yes"}, {"ppv"}, "outcomes_hidden"),
        (OUTCOME | {"observed_for": "no"}, {"npv"}, "outcomes_hidden"),
    ],
)
def test_a_rate_that_needs_hidden_outcomes_is_null_with_its_reason(audit, outcome, known, reason):
    audit.write_tables({"a": (40, 40, 40, 40), "b": (40, 40, 40, 40)})
    audit.configure(**({"outcome": outcome} if outcome else {}))
    audit.run()
    valued = {metric for (metric,) in audit.sql("SELECT metric FROM group_metrics WHERE value IS NOT NULL")}
    assert valued == {"selection_rate", "favourable_rate", *known}
    assert audit.sql("SELECT DISTINCT reason FROM group_metrics WHERE value IS NULL") == [(reason,)]
    assert audit.sql("SELECT DISTINCT verdict, reason FROM gaps WHERE gap IS NULL") == [("not_assessable", reason)]


def test_immature_outcomes_give_no_rate(audit):
    audit.write("data,gruppo,delibera,esito\n" + "2025-06-01,a,1,1\n2025-06-01,b,1,0\n" * 50)
    audit.configure(log={"time": "data"}, outcome=OUTCOME | {"horizon_days": 90})
    audit.run("--as-of", "2025-07-01")
    assert set(audit.by_group("value, reason", "group_metrics", "metric = 'ppv'").values()) == {
        (None, "outcomes_pending")
    }
    assert audit.sql("SELECT DISTINCT verdict, reason FROM criteria WHERE criterion = 'predictive_parity'") == [
        ("not_assessable", "outcomes_pending")
    ]


def test_weights_make_the_outcome_independent_of_the_group(audit):
    cells = {"a": (70, 10, 20, 50), "b": (10, 5, 15, 90), "c": (9, 9, 9, 9)}
    audit.write_tables(cells)
    audit.configure(outcome=OUTCOME)
    audit.run()
    weight = {(group, positive): w for _, group, positive, w in audit.sql("FROM weights")}
    for group, (tp, fp, fn, tn) in cells.items():
        positives, negatives = weight[group, True] * (tp + fn), weight[group, False] * (fp + tn)
        assert positives / (positives + negatives) == approx(133 / 306)
        assert positives + negatives == approx(tp + fp + fn + tn)


def test_a_gap_that_the_product_mix_explains_reverses_within_products(audit):
    audit.write(
        "prodotto,gruppo,delibera,n\n"
        "auto,a,1,640\nauto,a,0,160\nauto,b,1,180\nauto,b,0,20\n"
        "casa,a,1,40\ncasa,a,0,160\ncasa,b,1,180\ncasa,b,0,420\n"
        "barca,a,1,200\n"
    )
    audit.configure(log={"count": "n", "segment": "prodotto"})
    audit.run()
    adjusted = audit.by_group("gap, raw_gap, sign_reversed, coverage", "adjusted_gaps", "metric = 'selection_rate'")
    assert adjusted == {"b": (approx(0.1), approx(360 / 800 - 880 / 1200), True, approx(0.9))}


def test_a_group_of_the_population_that_the_log_lacks_is_shown(audit):
    audit.write("gruppo,delibera\n" + "a,1\n" * 75 + "B,0\n" * 25 + ",1\n" * 10)
    audit.configure(attributes={"gruppo": {"population": {"a": 0.5, "b": 0.4, "c": 0.1}}})
    assert "['c']" in audit.run()
    assert audit.by_group("n, ratio", "representation") == {"a": (75, 1.5), "B": (25, 0.625), "c": (0, 0)}


@pytest.mark.parametrize("squares", [None, "fp"])  # a rate, then the mean of a 0/1 value, which is its own square
def test_one_entry_gives_a_metric_its_rows(monkeypatch, squares):
    monkeypatch.setitem(METRICS, "fdr", Metric("fdr", ("fp",), ("tp", "fp"), ("yes",), squares))
    views = measured([(60, 40, 9, 9), (90, 10, 9, 9)])
    own, gap = (views[name].filter(metric="fdr", group_name="g1") for name in ("group_metrics", "gaps"))
    student = stats.ttest_1samp([1] * 10 + [0] * 90, 0).confidence_interval()
    interval = student if squares else stats.binomtest(10, 100).proportion_ci(method="wilson")
    assert own["value", "ci_low", "ci_high"].row(0) == approx((0.1, *interval))
    assert gap["gap", "verdict"].row(0) == (approx(-0.3), "beyond")


@pytest.mark.parametrize("segments, cases_each, rate", [(60, 1, 0.5), (16, 3, 0.5), (8, 30, 0.5), (40, 45, 0.02)])
def test_a_gap_within_many_small_segments_holds_the_truth_as_often_as_it_says(segments, cases_each, rate):
    rng, months = np.random.default_rng(segments), 400
    cells = pl.DataFrame(
        [
            (date(1990 + at // 12, at % 12 + 1, 1), f"s{segment}", group)
            for at in range(months)
            for segment in range(segments)
            for group in "AB"
        ],
        ["day", "product", "group"],
        orient="row",
    )
    cases = np.where((cells["group"] == "B").to_numpy() & (rate < 0.5), 2000, cases_each)  # a sure rate hides nothing
    rows = cells.with_columns(n=cases, yeses=rng.binomial(cases, rate))
    tables = {
        "log": {"time": "day", "segment": "product", "count": "n"},
        "decision": {"count": "yeses", "yes_is": "favourable"},
        "attributes": {"group": {}},
        "policy": {"criterion": "demographic_parity", "tolerance": 0.05},
    }
    gaps = audit_frame(rows, tables, "2025-01-01")["adjusted_gaps"].filter(grain="month", metric="selection_rate")
    assert gaps.height == months
    assert 0.92 < ((gaps["ci_low"] < 0) & (gaps["ci_high"] > 0)).mean() < 0.985
