"""The shortcuts over pairs of groups, and over windows, give what working out each one gives."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_ind_from_stats

from equita.pipeline import audit
from equita.pipeline.core.measure import judging
from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.intervals import newcombe, wilson
from equita.pipeline.core.measure.judging import judge_windows
from equita.pipeline.core.measure.pair_search import any_pair_over
from equita.schemas.metrics import Parity, amount_metric


@pytest.mark.parametrize("groups", [1, 2, 5, 70])
def test_the_search_finds_a_pair_over_the_limit_just_when_there_is_one(groups):
    rng = np.random.default_rng(groups)
    cases = rng.integers(0, 400, (40, groups)) * rng.integers(1, 30, (40, 1))
    first, second = (wilson(rng.binomial(cases, rng.uniform(0.4, 0.6, cases.shape)), cases, 0.01) for _ in range(2))
    among = rng.random(cases.shape) < 0.8
    gaps = newcombe(first.at((..., None)), second.at((slice(None), None)))
    pairs = among[:, :, None] & among[:, None] & ~np.eye(groups, dtype=bool)
    for end, ends in (("low", np.nan_to_num(gaps.low, nan=-9)), ("high", np.nan_to_num(gaps.high, nan=9))):
        largest = np.where(pairs, ends, -9).max((1, 2))
        edges = largest[abs(largest) < 9][:4]
        for limit in (0, 0.05, *edges, *(edges - 1e-12)):
            assert any_pair_over(first, second, among, end, limit).tolist() == (largest > limit).tolist()


@pytest.mark.parametrize("at_once", [1, 1000])
def test_the_firmest_pair_of_means_gets_welchs_interval_however_many_are_compared_at_once(monkeypatch, at_once):
    monkeypatch.setattr(judging, "TERMS_AT_ONCE", at_once)
    value, deviation, n = np.array([0.45, 0.3, 0.9]), np.array([0.1, 0.1, 0.2]), np.array([5.0, 40, 12])
    sums = {"cases": n, "total": n * value, "squares": n * value**2 + (n - 1) * deviation**2}
    cells = dict.fromkeys(("immature", "unobserved", "pending", "tp", "fp", "fn", "tn"), 0 * n) | {"n": n}
    cells |= {f"amount:x.{name}": own for name, own in sums.items()}
    rules, parity = VerdictRules(0.1, None, 2, "tpr", None, None), Parity("amount:x", (amount_metric("x"),))
    window = WindowCounts.of_cells(pl.DataFrame({"group_name": list("abc")}), cells, rules)
    found = {name: own[0] for name, own in judge_windows(window.comparison(parity, pl.DataFrame()), 1).items()}
    assert (found["verdict"], found["group_high"], found["group_low"]) == ("beyond", "c", "b")
    for end in (found["ci_low"], found["ci_high"]):
        test = ttest_ind_from_stats(value[2] - end, deviation[2], n[2], value[1], deviation[1], n[1], False)
        assert test.pvalue == pytest.approx(0.05 / 3)


def test_a_month_is_judged_among_others_as_it_is_alone():
    rng, n = np.random.default_rng(0), 12_000
    month, group = rng.integers(0, 4, n), rng.integers(0, 3, n)
    score = np.clip(rng.beta(2, 2, n) / (1 + (month == 0)) + 0.2 * (group == 1) * (month == 2), 0, 1)
    log = pl.DataFrame(
        {
            "day": [date(2024, 1, 1) + timedelta(31 * int(m)) for m in month],
            "group": np.where(month == 1, group + 1, group).astype(str),
            "score": score,
            "outcome": pl.Series(np.where(rng.random(n) < 0.02, np.nan, rng.random(n) < 0.8 * score)).fill_nan(None),
        }
    )
    settings = {
        "log": {"time": "day"},
        "score": {"column": "score", "is_probability": True},
        "decision": {"threshold": 0.4, "yes_is": "favourable"},
        "outcome": {"column": "outcome", "yes_predicts": "yes", "observed_for": "all", "horizon_days": 0},
        "attributes": {"group": {"reference": "1", "detection": {"1": [0.9, 1]}}},
        "policy": {"criterion": "equalized_odds", "tolerance": 0.1},
    }
    march = {"grain": "month", "window_start": date(2024, 3, 1)}
    whole, alone = (audit(rows, settings, "2024-12-31") for rows in (log, log.filter(month == 2)))
    assert whole["criteria"].filter(grain="month", role="chosen")["verdict"].n_unique() > 1
    for view in ("criteria", "tipping_points", "detection_checks"):
        assert whole[view].filter(**march).height
        assert whole[view].filter(**march).equals(alone[view].filter(**march))
