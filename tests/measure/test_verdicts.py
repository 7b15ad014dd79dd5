"""The verdict on each fairness criterion, and the reason given when it is not firm."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from measure.tables import group_counts, judged, measured, spec_with
from scipy import stats
from support import OUTCOME, SCORE

from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.judging import judge
from equita.schemas.metrics import Parity
from equita.schemas.spec import ScoreSpec

cell = st.integers(0, 3000)
tables = st.lists(st.tuples(cell, cell, cell, cell).filter(any), min_size=2, max_size=4)


def criterion(audit, name, columns="verdict, reason"):
    (row,) = audit.sql(f"SELECT {columns} FROM criteria WHERE grain = 'all' AND criterion = '{name}'")
    return row


def slow_verdict(fractions_by_metric, sizes):
    """The documented rule, pair by pair, on scipy's Wilson intervals."""
    alpha = 0.05 / len(fractions_by_metric) / len(list(combinations(fractions_by_metric[0], 2)))
    found = []
    for metric, fractions in enumerate(fractions_by_metric):
        for (k1, n1), (k2, n2) in combinations([f for f in fractions if f[1]], 2):
            (l1, u1), (l2, u2) = (
                stats.binomtest(k, n).proportion_ci(1 - alpha, "wilson") for k, n in ((k1, n1), (k2, n2))
            )
            p1, p2 = k1 / n1, k2 / n2
            low, high = p1 - p2 - np.hypot(p1 - l1, u2 - p2), p1 - p2 + np.hypot(u1 - p1, p2 - l2)
            over = [(low - 0.05, high - 0.05), (-high - 0.05, -low - 0.05)]
            for rates in ([(p1, l1, u1), (p2, l2, u2)], [(1 - p1, 1 - u1, 1 - l1), (1 - p2, 1 - u2, 1 - l2)]):
                for (a, la, ua), (b, lb, ub) in (rates, rates[::-1]):  # half of one rate, less the other
                    over.append(
                        (a / 2 - b - np.hypot((a - la) / 2, ub - b), a / 2 - b + np.hypot((ua - a) / 2, b - lb))
                    )
            lows, highs = zip(*over, strict=True)
            found.append((metric, min(n1, n2) >= 30, max(lows) > 0, max(highs) <= 0))
    assessable = [pair for pair in found if pair[1]]
    if not assessable:
        return "not_assessable"
    if any(outside for _, _, outside, _ in assessable):
        return "beyond"
    every_metric = len({pair[0] for pair in assessable}) == len(fractions_by_metric)
    clean = every_metric and all(pair[3] for pair in assessable) and not any(pair[2] for pair in found)
    left_out = any(n == 0 and size >= 30 for f in fractions_by_metric for (_, n), size in zip(f, sizes, strict=True))
    return "within" if clean and not left_out else "inconclusive"


near_equal = st.lists(
    st.tuples(*[st.integers(2800, 3000)] * 4) | st.tuples(*[st.integers(1, 20)] * 4), min_size=2, max_size=4
)


@given(tables | near_equal)
def test_verdicts_follow_the_rule_pair_by_pair_and_ignore_the_order_of_groups(cells):
    fractions = [[(tp, tp + fn) for tp, _, fn, _ in cells], [(fp, fp + tn) for _, fp, _, tn in cells]]
    expected = slow_verdict(fractions, list(map(sum, cells)))
    assert judged("equalized_odds", cells).verdict == judged("equalized_odds", cells[::-1]).verdict == expected


@pytest.mark.parametrize("yes", [520, 570, 480])
def test_the_cases_said_to_be_needed_settle_the_verdict_and_fewer_do_not(yes):
    def tables_at(times):
        return [(500 * times, 0, 0, 500 * times), (yes * times, 0, 0, (1000 - yes) * times)]

    def grown(times):
        return judged("demographic_parity", tables_at(times))

    times = 1 + measured(tables_at(1))["criteria"].filter(role="chosen")["cases_needed"].item() / 2000
    assert grown(1).verdict == grown(times * 0.98).verdict == "inconclusive"
    assert grown(times * 1.001).verdict == ("beyond" if yes == 570 else "within")


def test_no_number_of_cases_settles_a_gap_equal_to_the_tolerance():
    chosen = measured([(500, 0, 0, 500), (550, 0, 0, 450)])["criteria"].filter(role="chosen")
    assert chosen["verdict", "cases_needed"].row(0) == ("inconclusive", None)


def test_equal_groups_are_rarely_called_beyond_even_at_a_tiny_tolerance():
    rng = np.random.default_rng(7)
    draws = [[(k, 0, 0, 400 - k) for k in rng.binomial(400, 0.3, 6)] for _ in range(200)]
    assert sum(judged("demographic_parity", cells, tolerance=0.001).verdict == "beyond" for cells in draws) <= 10


@pytest.mark.parametrize(
    ("groups", "name", "expected"),
    [
        ({"a": (9, 9, 9, 9)}, "demographic_parity", ("not_assessable", "one_group")),
        ({"a": (99, 0, 0, 99), "b": (9, 0, 0, 9)}, "demographic_parity", ("not_assessable", "too_few_cases")),
        (
            {"a": (2000, 0, 0, 2000), "b": (2000, 0, 0, 2000), "c": (25, 0, 0, 0)},
            "demographic_parity",
            ("inconclusive", "small_group_apart"),
        ),
        (
            {"a": (2000, 5, 2000, 5), "b": (2000, 5, 2000, 5)},
            "equalized_odds",
            ("inconclusive", "metric_not_assessable"),
        ),
        (
            {"a": (2000, 900, 9, 9), "b": (2000, 900, 9, 9), "c": (0, 0, 500, 500)},
            "predictive_parity",
            ("inconclusive", "group_not_assessable"),
        ),
        ({"a": (99, 9, 9, 99), "b": (99, 9, 9, 99)}, "calibration", ("not_assessable", "no_score")),
    ],
)
def test_what_stands_in_the_way_of_a_firm_verdict_is_named(audit, groups, name, expected):
    audit.write_tables(groups)
    audit.configure(outcome=OUTCOME)
    audit.run()
    assert criterion(audit, name) == expected


@pytest.mark.parametrize(("unobserved", "could_overturn"), [(3000, True), (5, False)])
def test_a_group_left_out_for_its_missing_outcomes_could_overturn_a_verdict_of_within(unobserved, could_overturn):
    judgement = judged("predictive_parity", [(4000, 4000, 9, 9), (4000, 4000, 9, 9), (5, 5, 0, 0, unobserved, 0)])
    assert (judgement.verdict, judgement.groups_unassessed) == ("within", 1)
    assert judgement.missing_could_overturn is could_overturn


@pytest.mark.parametrize(("yes_is", "metric"), [("favourable", "tpr"), ("adverse", "fpr")])
def test_the_deciding_pair_is_on_the_error_that_harms_the_person(audit, yes_is, metric):
    audit.write_tables({"a": (800, 400, 200, 600), "b": (550, 100, 450, 900)})
    audit.configure(outcome=OUTCOME, decision={"yes_is": yes_is})
    audit.run()
    columns = "metric, group_high, group_low, pairs_beyond, widest_gap"
    assert criterion(audit, "equalized_odds", columns) == (metric, "a", "b", 1, pytest.approx(0.3))


@pytest.mark.parametrize(
    ("chosen", "b", "sacrificed"),
    [
        ("demographic_parity", (70, 30, 30, 270), {"equalized_odds"}),
        ("equalized_odds", (70, 30, 30, 270), {"predictive_parity", "demographic_parity"}),
        ("predictive_parity", (70, 30, 30, 270), {"equalized_odds"}),
        ("calibration", (70, 30, 30, 270), {"class_balance"}),
        ("equal_opportunity", (70, 30, 30, 270), {"equalized_odds"}),  # PPV equal, FPR apart
        ("equal_opportunity", (70, 90, 30, 210), {"predictive_parity"}),  # FPR equal, PPV apart
    ],
)
def test_each_choice_names_what_it_gives_up(audit, chosen, b, sacrificed):
    audit.write_tables({"a": (70, 30, 30, 70), "b": b})
    audit.configure(outcome=OUTCOME, policy={"criterion": chosen})
    audit.run()
    roles = dict(audit.sql("SELECT criterion, role FROM criteria"))
    assert roles.pop(chosen) == "chosen"
    assert {name for name, role in roles.items() if role == "sacrificed"} == sacrificed


def scored_log(*bands):
    """From (group, score, cases, outcome rate); yes is a score of 0.5 or more."""
    rows = [
        (group, score, int(score >= 0.5), outcome, round(cases * share))
        for group, score, cases, rate in bands
        for outcome, share in ((1, rate), (0, 1 - rate))
    ]
    return pl.DataFrame(rows, ["gruppo", "punteggio", "delibera", "esito", "n"], orient="row")


CALIBRATED = [("a", 0.21, 9000, 0.21), ("b", 0.29, 9000, 0.29), ("a", 0.78, 9000, 0.78), ("b", 0.71, 9000, 0.71)]


@pytest.mark.parametrize(
    ("bands", "observed_for", "expected"),
    [
        (CALIBRATED, "all", ("within", None)),
        ([*CALIBRATED[:3], ("b", 0.71, 9000, 0.6)], "all", ("beyond", None)),
        (CALIBRATED, "yes", ("inconclusive", "outcomes_hidden")),
        ([*CALIBRATED, ("b", 0.55, 50_000, 0.1)], "all", ("inconclusive", "scores_not_covered")),
        (
            [*CALIBRATED, *(("c", score, 90, score) for score in (0.2, 0.4, 0.6, 0.8))],
            "all",
            ("inconclusive", "scores_not_covered"),
        ),
        ([CALIBRATED[0], CALIBRATED[3]], "all", ("not_assessable", "too_few_cases")),
    ],
)
def test_calibration_is_judged_net_of_the_score_and_only_where_it_can_be_seen(audit, bands, observed_for, expected):
    audit.write(scored_log(*bands))
    audit.configure(log={"count": "n"}, score=SCORE, outcome=OUTCOME | {"observed_for": observed_for})
    audit.run()
    assert criterion(audit, "calibration") == expected


def test_points_are_compared_at_equal_score_and_have_no_class_balance(audit):
    audit.write(scored_log(("a", 2, 9000, 0.3), ("b", 2, 30_000, 0.3), ("a", 9, 30_000, 0.6), ("b", 9, 9000, 0.6)))
    audit.configure(log={"count": "n"}, score=SCORE | {"is_probability": False}, outcome=OUTCOME)
    audit.run()
    assert criterion(audit, "calibration") == ("within", None)
    assert criterion(audit, "class_balance") == ("not_assessable", "score_not_probability")


def test_calibration_with_unequal_base_rates_costs_class_balance(audit):
    audit.write(
        scored_log(("a", 0.2, 9000, 0.2), ("b", 0.2, 30_000, 0.2), ("a", 0.8, 30_000, 0.8), ("b", 0.8, 9000, 0.8))
    )
    audit.configure(log={"count": "n"}, score=SCORE, outcome=OUTCOME)
    audit.run()
    assert (criterion(audit, "calibration")[0], criterion(audit, "class_balance")[0]) == ("within", "beyond")


@pytest.mark.parametrize("name", ["predictive_parity", "calibration"])
def test_a_large_group_with_no_yes_or_no_score_is_named_and_a_small_one_is_not(name):
    counts = group_counts([(4000, 4000, 0, 0), (4000, 4000, 0, 0), (0, 0, 500, 500), (0, 0, 5, 5)])
    band = {"score_low": 0.5, "score_high": 0.6, "n": 8000, "labelled": 8000, "positives": 4000, "score_sum": 4000}
    bands = pl.DataFrame([band | {"group_name": group} for group in ("g0", "g1")])
    window = WindowCounts.of(counts, replace(spec_with(), score=ScoreSpec(is_probability=True)), "gruppo")
    comparison = window.comparison(Parity.of(name), bands)
    assert judge(comparison).reason == "group_not_assessable"
    assert window.names[comparison.unassessable_groups].tolist() == ["g2"]
