"""Tests the threshold remedies against closed-form ROC curves, fairlearn and the exported rules."""

import numpy as np
import polars as pl
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from remedies.logs import as_weighted_cases, calibrated_groups, exported_chance, exported_rules, mitigated, rates
from scipy.stats import beta
from sklearn.base import BaseEstimator
from support import Audit

from equita.pipeline.core.remedies.roc import RocCurve
from equita.pipeline.core.remedies.sample import sample_for_remedies
from equita.pipeline.core.remedies.threshold_search import SOLVERS
from equita.pipeline.core.remedies.weighted_cases import weight_cases
from equita.pipeline.store import cases, open_store

pytestmark = pytest.mark.slow

EQUALISED = {
    "demographic_parity": ["selection_rate"],
    "equal_opportunity": ["tpr"],
    "equalized_odds": ["tpr", "fpr"],
    "predictive_parity": ["ppv"],
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("example"))
    mitigated(audit, calibrated_groups(20_000), policy={"criterion": "equalized_odds"})
    return audit


def exact_curve(a, b):
    """Among the positives a Beta(a, b) calibrated score is Beta(a + 1, b); among the negatives, Beta(a, b + 1)."""
    thresholds, base_rate = np.linspace(1, 0, 4001), a / (a + b)
    tp, fp = base_rate * beta.sf(thresholds, a + 1, b), (1 - base_rate) * beta.sf(thresholds, a, b + 1)
    return RocCurve(thresholds, tp + fp, tp, fp)


@pytest.mark.parametrize(("shape", "threshold", "ppv"), [((3, 3), 0.584, 0.708), ((2.7, 3.3), 0.537, 0.664)])
def test_two_plain_thresholds_equalise_errors_where_the_curves_cross(shape, threshold, ppv):
    curve = exact_curve(*shape)
    rule = curve.rule_reaching(fpr=0.202, tpr=0.489)
    assert rule.chances.tolist() == [1]
    assert rule.thresholds[0] == approx(threshold, abs=1e-3)
    (at,) = np.flatnonzero(curve.thresholds == rule.thresholds[0])
    assert curve.tp[at] / curve.selected[at] == approx(ppv, abs=1e-3)


class GivenScore(BaseEstimator):
    def fit(self, scores, outcomes):
        self.fitted_ = True
        return self

    def predict(self, scores):
        return scores[:, 0]


def test_equal_errors_match_fairlearn_and_give_unequal_ppv(example):
    log = calibrated_groups(20_000)
    score, outcome, group = log.select("punteggio").to_numpy(), log["esito"].to_numpy(), log["gruppo"].to_numpy()
    oracle = ThresholdOptimizer(estimator=GivenScore(), constraints="equalized_odds", predict_method="predict")
    yes = oracle.fit(score, outcome, sensitive_features=group).predict(score, sensitive_features=group, random_state=0)
    ours = rates(example, "thresholds", "equalized_odds")
    for name, ppv in (("A", 0.71), ("B", 0.54)):
        yes_given, happened = yes[group == name], outcome[group == name]
        assert ours[name]["accuracy"] == approx((yes_given == happened).mean(), abs=0.01)
        assert ours[name]["ppv"] == approx(ppv, abs=0.03)
        # Accuracy is nearly flat along the curve, so the best point of half the cases is only near fairlearn's.
        assert ours[name]["tpr"] == approx(yes_given[happened == 1].mean(), abs=0.06)
        assert ours[name]["fpr"] == approx(yes_given[happened == 0].mean(), abs=0.05)
    lost = "SELECT measured FROM remedy_gaps WHERE lost AND remedy = 'thresholds' AND criterion = 'equalized_odds'"
    assert example.sql(lost) == [("predictive_parity",)]


def test_remedy_none_gives_the_logged_rates(example):
    logged = rates(example, "none")
    for name, expected in {"A": (0.502, 0.658, 0.346, 0.656), "B": (0.188, 0.348, 0.110, 0.607)}.items():
        assert [logged[name][m] for m in ("selection_rate", "tpr", "fpr", "ppv")] == approx(expected, abs=0.002)
        assert (logged[name]["cases"], logged[name]["to_yes"], logged[name]["to_no"]) == (10_000, 0, 0)


@pytest.mark.parametrize("criterion", EQUALISED)
def test_thresholds_meet_their_criterion_and_count_who_changes(example, criterion):
    after, logged = rates(example, "thresholds", criterion), rates(example, "none")
    for metric in EQUALISED[criterion]:
        assert after["A"][metric] == approx(after["B"][metric], abs=0.02)
    for name, row in after.items():
        net = (row["selection_rate"] - logged[name]["selection_rate"]) * row["cases"]
        assert row["to_yes"] - row["to_no"] == approx(net, abs=1e-3)
    about = f"remedy = 'thresholds' AND criterion = '{criterion}'"
    assert example.sql(f"SELECT flaw FROM remedy_summary WHERE {about}") == [(None,)]
    assert example.sql(f"SELECT verdict FROM remedy_gaps WHERE {about} AND measured = criterion") == [("within",)]


def test_thresholds_leave_the_verdicts_on_the_score_alone(example):
    on_score = "SELECT DISTINCT measured, gap FROM remedy_gaps WHERE measured IN ('calibration', 'class_balance')"
    assert len(example.sql(on_score)) == 2


@pytest.mark.parametrize(
    ("native", "is_probability", "higher_means", "threshold"),
    [
        (lambda score: ((1 - score) * 7).round() / 7, True, "no", 0.5),
        (lambda score: 10 - (score * 10).floor(), False, "no", 5),
        (lambda score: (300 + 550 * score).round(1), False, "yes", 575),
    ],
)
def test_exported_rules_give_the_published_rates(audit, native, is_probability, higher_means, threshold):
    log = calibrated_groups(1500).with_columns(punteggio=native(pl.col("punteggio")))
    score = {"column": "punteggio", "is_probability": is_probability, "higher_means": higher_means}
    mitigated(audit, log, log={"id": "pratica"}, score=score, decision={"column": None, "threshold": threshold})
    settings = audit.settings
    with open_store(settings) as store:
        counts, today = audit.frame("FROM group_counts"), settings.today()
        sample = sample_for_remedies(cases(store, settings, today), counts, settings.spec, today).rows
    held_out = log.filter(
        pl.col("pratica").is_in(sample["id"][weight_cases(sample, settings.spec).halves()[1].row].implode())
    )
    assert held_out.height == log.height / 2
    rules = exported_rules(audit)
    remedies = [("thresholds", criterion, rules["per_group"][criterion]) for criterion in EQUALISED]
    remedies.append(("single_threshold", None, dict.fromkeys("AB", rules["single_threshold"])))
    for remedy, criterion, steps in remedies:
        for name, published in rates(audit, remedy, criterion).items():
            members = held_out.filter(gruppo=name)
            chance = np.array([exported_chance(steps[name], value) for value in members["punteggio"]])
            assert published["selection_rate"] == approx(chance.mean())
            assert published["tpr"] == approx(chance[members["esito"] == 1].mean())
            assert published["tpr"] > published["fpr"] + 0.1


@given(st.integers(0, 10_000), st.sampled_from(list(EQUALISED)), st.sampled_from([4, 10, 10_000]), st.floats(0.1, 0.9))
def test_any_solution_equalises_on_the_cases_it_was_fitted_to(seed, criterion, levels, share_of_yes):
    rng, groups = np.random.default_rng(seed), []
    for _ in range(rng.integers(2, 5)):
        score = rng.beta(*rng.uniform(1.5, 4, 2), 2000)
        groups.append(as_weighted_cases((score * levels).round() / levels, rng.random(2000) < score))
    solution = SOLVERS[criterion]([RocCurve.of(group, 200) for group in groups], share_of_yes)
    assert solution or criterion == "predictive_parity"
    achieved = []
    for group, rule in zip(groups, solution.rules if solution else (), strict=False):
        yes, y = rule.chance_of_yes(group.rank), group.positive
        assert (np.diff(rule.chances) < 0).all()
        found = {"selection_rate": yes.mean(), "tpr": yes[y == 1].mean(), "fpr": yes[y == 0].mean()}
        achieved.append([found[m] if m in found else yes @ y / yes.sum() for m in EQUALISED[criterion]])
    assert not achieved or np.ptp(achieved, axis=0).max() < 0.02


def test_a_useless_score_in_one_group_is_named_and_its_parity_is_no_remedy(audit):
    log = calibrated_groups(4000)
    shuffled = pl.when(gruppo="B").then(pl.col("punteggio").shuffle(3).over("gruppo")).otherwise("punteggio")
    output = mitigated(audit, log.with_columns(punteggio=shuffled))
    about = "remedy = 'thresholds' AND criterion = 'equalized_odds'"
    assert audit.sql(f"SELECT flaw FROM remedy_summary WHERE {about}") == [("at_random",)]
    assert audit.sql(f"SELECT group_name FROM remedies WHERE {about} AND limiting") == [("B",)]
    assert "no remedy: at random" in output
    assert exported_rules(audit)["no_remedy"]["equalized_odds"] == "at_random"


def test_a_small_group_changes_no_other_threshold_and_is_named(audit):
    backwards = pl.DataFrame({"gruppo": "C", "punteggio": [0.9, 0.1] * 20, "esito": [0, 1] * 20})
    output = mitigated(audit, pl.concat([calibrated_groups(4000).drop("pratica"), backwards]))
    after = rates(audit, "thresholds", "equalized_odds")
    assert after["A"]["tpr"] - after["A"]["fpr"] > 0.2
    assert [row["targeted"] for row in after.values()] == [True, True, False]
    assert "Too few outcomes to fit a remedy to: C" in output
    assert list(exported_rules(audit)["per_group"]["equalized_odds"]) == ["A", "B"]


def test_a_rare_outcome_does_not_end_in_a_yes_to_nobody(audit):
    log = calibrated_groups(8000, (("A", 1, 12), ("B", 1, 16)))
    mitigated(audit, log, decision={"column": None, "threshold": 0.12})
    for row in rates(audit, "thresholds", "equal_opportunity").values():
        assert row["selection_rate"] > 0.1


def test_an_unreachable_ppv_is_reported(audit):
    mitigated(audit, calibrated_groups(3000, (("A", 40, 5), ("B", 5, 40))).with_columns(pl.col("punteggio").round(1)))
    assert audit.sql("SELECT criterion FROM remedy_summary WHERE reason = 'unreachable'") == [("predictive_parity",)]


@pytest.mark.parametrize(("yes_is", "effect"), [("favourable", "worse"), ("adverse", "better")])
def test_levelling_down_depends_on_what_a_yes_means(audit, yes_is, effect):
    """B's scores sit at 0.2 and 0.8, so only A's cases at 0.5 can change, and they are mostly negative."""
    cells = [("A", 0.8, 1, 380, 20), ("A", 0.5, 1, 8, 72), ("A", 0.2, 0, 20, 580)]
    cells += [("B", 0.8, 1, 380, 20), ("B", 0.2, 0, 20, 580)]
    rows = [(*cell, outcome, n) for *cell, good, bad in cells for outcome, n in ((1, good), (0, bad))]
    log = pl.DataFrame(rows, ["gruppo", "punteggio", "delibera", "esito", "n"], orient="row")
    mitigated(audit, log, log={"count": "n"}, decision={"yes_is": yes_is})
    after = rates(audit, "thresholds", "demographic_parity")
    assert (after["A"]["effect"], after["B"]["effect"]) == (effect, "same")
    assert (after["A"]["cases"], after["B"]["cases"]) == (540, 500)
    about = "remedy = 'thresholds' AND criterion = 'demographic_parity'"
    assert audit.sql(f"SELECT levels_down FROM remedy_summary WHERE {about}") == [(yes_is == "favourable",)]


def test_a_case_without_a_score_keeps_its_decision(audit):
    log = calibrated_groups(2000).with_columns(delibera=(pl.col("punteggio") > 0.5).cast(int))
    unscored = log.filter(gruppo="A").with_columns(gruppo=pl.lit("C"), punteggio=None)
    mitigated(audit, pl.concat([log, unscored], how="vertical_relaxed"), decision={})
    after = rates(audit, "thresholds", "demographic_parity")
    assert (after["C"]["to_yes"], after["C"]["to_no"]) == (0, 0)
    assert after["B"]["to_yes"] > 100


def test_a_widened_gap_is_reported_even_if_inconclusive(audit):
    output = mitigated(audit, calibrated_groups(500))
    about = "remedy = 'thresholds' AND criterion = 'equalized_odds' AND measured = 'predictive_parity'"
    assert audit.sql(f"SELECT verdict, lost FROM remedy_gaps WHERE {about}") == [("inconclusive", True)]
    assert "worsens predictive_parity" in output
