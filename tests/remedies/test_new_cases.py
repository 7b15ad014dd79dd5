"""Tests the thresholds' intervals against their true gap on new cases, which is known here in closed form."""

import numpy as np
import polars as pl
import pytest
from remedies.logs import BY_THRESHOLD, calibrated_groups, exported_chance
from scipy.stats import beta
from support import OUTCOME, SCORE

from equita.pipeline.core.remedies.comparison import TrialComparison
from equita.pipeline.core.remedies.evaluation import EvaluationSet
from equita.pipeline.core.remedies.threshold_remedies import try_thresholds
from equita.pipeline.core.remedies.weighted_cases import GroupIndex, weight_cases
from equita.schemas.spec import attribute_column

pytestmark = pytest.mark.slow

SCORES = (np.arange(2000) + 0.5) / 2000
DENSITIES = {"A": beta.pdf(SCORES, 3, 3), "B": beta.pdf(SCORES, 2, 4)}


def true_rate(metric, steps, group):
    yes, density = np.array([exported_chance(steps[group], score) for score in SCORES]), DENSITIES[group]
    if metric == "ppv":
        return np.average(SCORES, weights=yes * density)
    return np.average(yes, weights=density * {"selection_rate": 1, "tpr": SCORES, "fpr": 1 - SCORES}[metric])


def gaps_and_truths(seed, spec):
    log = calibrated_groups(5000, seed=seed).sample(fraction=1, shuffle=True, seed=0)
    rows = log.select(
        pl.col("gruppo").alias(attribute_column(0)),
        score="punteggio",
        selected=pl.col("punteggio") >= 0.5,
        positive=pl.col("esito") == 1,
        explored=False,
        person=pl.lit(None, pl.String),
        sample_weight=1.0,
        decided_on=pl.lit(None, pl.Date),
    )
    cases, groups = weight_cases(rows, spec), GroupIndex.from_names("gruppo", log["gruppo"])
    comparison = TrialComparison(EvaluationSet(cases, groups, spec, np.arange(10) / 10))
    rules = try_thresholds(comparison)["per_group"]
    for gap in comparison.rows["remedy_gaps"]:
        if gap["remedy"] == "thresholds" and gap["measured"] == gap["criterion"]:
            pair = (gap["group_name"], gap["reference"])
            high, low = (true_rate(gap["metric"], rules[gap["criterion"]], group) for group in pair)
            yield gap["gap"], gap["ci_low"], gap["ci_high"], high - low


def test_intervals_hold_the_gap_on_new_cases_though_the_figure_understates_it(audit):
    audit.configure(score=SCORE, decision=BY_THRESHOLD, outcome=OUTCOME)
    spec = audit.settings.spec
    shown, low, high, true = np.array([gap for seed in range(40) for gap in gaps_and_truths(seed, spec)]).T
    assert len(true) == 160
    assert ((low <= true) & (true <= high)).mean() >= 0.95
    assert 1 / 3 < shown.mean() / abs(true).mean() < 1 / 2
