"""The paired interval of a challenger's change in a gap, against the change in a very large population."""

import numpy as np
import polars as pl
import pytest
from remedies.logs import BY_THRESHOLD
from scipy.special import expit
from support import OUTCOME, SCORE

from equita.pipeline.core.remedies.challengers import challenger_trial
from equita.pipeline.core.remedies.changes import paired_change
from equita.pipeline.core.remedies.evaluation import Evaluation, EvaluationSet, Predictions
from equita.pipeline.core.remedies.weighted_cases import GroupIndex, weight_cases

pytestmark = pytest.mark.slow

LOGS = 400
AMONG = {"selection_rate": ("all", "yes"), "tpr": ("positive", "yes"), "ppv": ("yes", "positive")}


def log_of(people, visits, seed):
    """A person's cases share a group and most of their scores."""
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), visits)
    in_b, (merit, old, new) = (rng.random(people) < 0.3)[person], rng.normal(size=(3, people))[:, person]
    merit = merit + rng.normal(0, 0.2, len(person))
    score = expit(merit + 0.5 * old - 0.9 * in_b)
    columns = {"attribute_0": np.where(in_b, "B", "A"), "score": score, "new": 50 * (merit + 0.5 * new - 0.2 * in_b)}
    columns |= {"selected": score >= 0.5, "positive": rng.random(len(person)) < expit(2 * merit), "person": person}
    return pl.DataFrame(columns).with_columns(explored=False, sample_weight=1.0, decided_on=pl.lit(None, pl.Date))


def true_changes():
    """In each metric, of A less B."""
    log = log_of(2_000_000, 1, LOGS).with_columns(all=True)

    def gap(yes, among, counted):
        shares = dict(log.with_columns(yes=yes).filter(among).group_by("attribute_0").agg(pl.mean(counted)).rows())
        return shares["A"] - shares["B"]

    challenger = pl.col("new").rank(descending=True) <= pl.sum("selected")
    return {metric: gap(challenger, *of) - gap(pl.col("selected"), *of) for metric, of in AMONG.items()}


@pytest.mark.parametrize(("people", "visits"), [(3000, 1), (300, 1), (600, 5)])
def test_the_interval_holds_the_true_change(audit, people, visits):
    audit.configure(score=SCORE, decision=BY_THRESHOLD, outcome=OUTCOME, policy={"min_cases": 10})
    spec, truth, held = audit.settings.spec, true_changes(), {metric: [] for metric in AMONG}
    for seed in range(LOGS):
        log = log_of(people, visits, seed)
        cases = weight_cases(log, spec)
        data = EvaluationSet(cases, GroupIndex.from_names("gruppo", log["attribute_0"]), spec, np.zeros(1))
        rules = Predictions(), challenger_trial("new", log["new"], cases, spec.score).decisions
        for criterion in ("demographic_parity", "equal_opportunity", "predictive_parity"):
            if row := paired_change(*(Evaluation(data, rule) for rule in rules), criterion):
                true = truth[row["metric"]] * (1 if row["group_name"] == "A" else -1)
                held[row["metric"]].append(row["ci_low"] <= true <= row["ci_high"])
    coverage = {metric: np.mean(found) for metric, found in held.items()}
    print(coverage)
    assert all(0.92 <= share <= 0.99 for share in coverage.values()), coverage
