"""Tests the remedies that retrain the stand-in model, and the gradients of their penalties."""

import numpy as np
import pytest
from fairlearn.preprocessing import CorrelationRemover
from pytest import approx
from remedies.logs import applicants, mitigated, rates
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array
from support import Audit

from equita.pipeline.core.remedies.penalised_regression import PenalisedRegression
from equita.pipeline.core.remedies.penalties import TrainingCases, adversary, constraint
from equita.pipeline.core.remedies.stand_in import decorrelating_shifts
from equita.schemas.views.remedies import Remedy
from equita.schemas.vocabulary import CHOOSABLE_CRITERIA

FEATURES = {"features": ["reddito", "patrimonio", "cap", "rumore"]}


@pytest.fixture(scope="module")
def retrained(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("retrained"))
    mitigated(audit, applicants(10_000), log=FEATURES)
    return audit


def gaps(audit):
    return dict(audit.sql("SELECT remedy, gap FROM remedy_gaps WHERE measured = criterion AND remedy != 'thresholds'"))


def test_every_remedy_has_one_row_per_group(retrained):
    rows = retrained.sql("SELECT remedy, criterion, group_name FROM remedies")
    assert len(rows) == len(set(rows)) == 2 * (len(set(Remedy) - {Remedy.MORE_YES, Remedy.FEWER_YES}) + 3)


def test_the_stand_in_recovers_the_system_and_keeps_its_share_of_yes(retrained):
    logged = rates(retrained, "none")
    for name, row in rates(retrained, "stand_in").items():
        assert row["accuracy"] == approx(logged[name]["accuracy"], abs=0.02)
        assert row["to_yes"] + row["to_no"] < 0.08 * row["cases"]
    shares = "SELECT remedy, sum(selection_rate * cases) / sum(cases) FROM remedies WHERE remedy NOT LIKE '%threshold%'"
    assert np.ptp([share for _, share in retrained.sql(f"{shares} GROUP BY 1")]) < 0.02


def test_each_remedy_narrows_the_gap_and_costs_accuracy(retrained):
    gap, accuracy = gaps(retrained), dict(retrained.sql("SELECT remedy, accuracy FROM remedy_summary"))
    assert gap["stand_in"] > 0.2
    for remedy in ("reweighing", "resampling", "drop_proxies", "decorrelation", "constrained", "adversarial"):
        assert gap[remedy] < gap["stand_in"] - 0.08, remedy
    for remedy in ("drop_proxies", "decorrelation", "constrained", "adversarial"):
        assert gap[remedy] < 0.08, remedy
        assert 0.62 < accuracy[remedy] < accuracy["stand_in"], remedy
    assert retrained.sql("SELECT dropped FROM remedy_summary WHERE dropped NOT NULL") == [("cap, patrimonio",)]


def test_the_frontier_trades_accuracy_for_the_gap(retrained):
    for remedy in ("constrained", "adversarial"):
        mild, *_, strong = retrained.sql(f"SELECT gap, accuracy FROM remedy_frontier WHERE remedy = '{remedy}'")
        assert strong[0] < 0.05 < mild[0]
        assert strong[1] < mild[1]


@pytest.mark.parametrize("criterion", ["equalized_odds", "predictive_parity"])
def test_training_follows_the_chosen_criterion(audit, criterion):
    mitigated(
        audit,
        applicants(12_000),
        log={"features": ["reddito", "patrimonio"]},
        policy={"criterion": criterion, "tolerance": 0.02},
    )
    assert gaps(audit)["constrained"] < gaps(audit)["stand_in"] / 2


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [0, 1, 3], [1, 2]])
def test_decorrelation_matches_fairlearn(present):
    rng = np.random.default_rng(0)
    group = rng.choice(present, 200)
    inputs = rng.normal(group[:, None], size=(200, 5))
    expected = CorrelationRemover(sensitive_feature_ids=[0, 1, 2]).fit_transform(np.c_[np.eye(4)[group, 1:], inputs])
    assert inputs + decorrelating_shifts(inputs, group, 4)[group] == approx(expected)


@pytest.mark.parametrize("penalty", [constraint, adversary])
@pytest.mark.parametrize("criterion", CHOOSABLE_CRITERIA)
def test_gradients_are_those_of_the_objective(penalty, criterion):
    rng = np.random.default_rng(0)
    group, weight = rng.integers(0, 3, 300), rng.dirichlet(np.full(300, 5))
    inputs = rng.normal(group[:, None] / 2, size=(300, 4))
    positive = (inputs[:, 0] + rng.normal(size=300) > 0.5) * 1.0
    problem = PenalisedRegression(csr_array(inputs), positive, weight, 0.4)
    unfairness, at = (
        penalty(criterion, TrainingCases(group, positive, weight, rng.integers(0, 3, 300))),
        rng.normal(size=4),
    )
    numeric = approx_fprime(at, lambda point: problem.objective(point, unfairness, 20)[0], 1e-5)
    assert problem.objective(at, unfairness, 20)[1] == approx(numeric, abs=2e-3)
    assert problem.objective(at, unfairness, 20)[0] > problem.objective(at, unfairness, 0)[0]
