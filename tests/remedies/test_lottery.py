"""Tests the remedies' lottery estimates against simulated lenders whose hidden outcomes are known."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from remedies.logs import calibrated_groups, exported, exported_chance, exported_rules, mitigated, rates
from support import OUTCOME

pytestmark = pytest.mark.slow

HIDDEN = OUTCOME | {"observed_for": "yes"}


def lender(among, overrides=False, size=25_000):
    """With overrides, clerks who know something of the outcome overrule the score."""
    rng, truth = np.random.default_rng(5), calibrated_groups(size, seed=4)
    hunch = overrides * 0.3 * (truth["esito"].to_numpy() - rng.random(truth.height))
    truth = truth.with_columns(oggi=pl.col("punteggio") + hunch >= 0.5, drawn=rng.random(truth.height) < 0.2)
    drawn = pl.col("drawn") & (~pl.col("oggi") | (among == "all"))
    accepted = pl.col("oggi") | drawn
    return truth, truth.with_columns(sorteggio=drawn, delibera=accepted, esito=pl.when(accepted).then("esito"))


def true_rates(members, yes):
    y = members["esito"].to_numpy()
    return [yes.mean(), yes[y == 1].mean(), yes[y == 0].mean(), yes @ y / yes.sum()]


@pytest.mark.parametrize(("among", "overrides"), [("all", False), ("all", True), ("refused", True)])
def test_estimates_match_the_true_rates(audit, among, overrides):
    truth, log = lender(among, overrides)
    settings = {"id": "pratica", "explored": "sorteggio", "explored_among": among}
    assert "estimated from the lottery" in mitigated(audit, log, log=settings, decision={}, outcome=HIDDEN)
    steps = exported_rules(audit)["per_group"]["equal_opportunity"]
    for name in "AB":
        members = truth.filter(gruppo=name)
        by_file = np.array([exported_chance(steps[name], score) for score in members["punteggio"]])
        logged = members["oggi"].to_numpy() * 1.0
        for remedy, criterion, yes in (("none", None, logged), ("thresholds", "equal_opportunity", by_file)):
            row = rates(audit, remedy, criterion)[name]
            found = [row[metric] for metric in ("selection_rate", "tpr", "fpr", "ppv")]
            assert found == approx(true_rates(members, yes), abs=0.035)
        assert row["to_yes"] / row["cases"] == approx((by_file * (1 - logged)).mean(), abs=0.01)

    weighted = pl.read_parquet(exported(audit, "weights.parquet")).join(truth, left_on="id", right_on="pratica")
    for _, members in weighted.group_by("gruppo"):
        assert np.average(members["esito"], weights=members["weight_gruppo"]) == approx(truth["esito"].mean(), abs=0.01)


def test_lottery_estimates_have_wider_intervals_than_full_outcomes(audit):
    truth, log = lender("refused", size=4000)
    width = "SELECT ci_high - ci_low FROM remedy_gaps WHERE remedy = 'none' AND measured = 'equal_opportunity'"
    mitigated(audit, log, log={"explored": "sorteggio", "explored_among": "refused"}, decision={}, outcome=HIDDEN)
    ((estimated,),) = audit.sql(width)
    mitigated(audit, truth)
    assert estimated > 1.4 * audit.sql(width)[0][0]


def test_a_group_that_the_lottery_missed_gets_no_error_rates(audit):
    _, log = lender("all", size=3000)
    missed = log.filter(~pl.col("sorteggio"), gruppo="B").with_columns(gruppo=pl.lit("C"))
    mitigated(audit, pl.concat([log, missed]), log={"explored": "sorteggio"}, decision={}, outcome=HIDDEN)
    row = rates(audit, "none")["C"]
    assert (row["tpr"], row["accuracy"], row["targeted"]) == (None, None, False)
    assert row["selection_rate"] == approx(missed["oggi"].mean(), abs=0.01)


def test_a_lottery_among_the_refused_is_not_taken_for_one_among_all(audit):
    output = mitigated(
        audit, lender("refused", size=3000)[1], log={"explored": "sorteggio"}, decision={}, outcome=HIDDEN
    )
    assert audit.sql("SELECT reason FROM remedy_summary WHERE remedy = 'stand_in'") == [("lottery_not_random",)]
    assert "explored_among" in output


def test_months_without_a_lottery_are_not_counted_as_used(audit):
    _, log = lender("refused", size=3000)
    earlier = log.with_columns(data=pl.lit("2024-01-10"), sorteggio=False, delibera="oggi")
    both = pl.concat([earlier, log.with_columns(data=pl.lit("2024-02-10"))])
    settings = {"time": "data", "explored": "sorteggio", "explored_among": "refused"}
    assert "Remedies, on 6,000 cases" in mitigated(audit, both, log=settings, decision={}, outcome=HIDDEN)


def test_weights_leave_out_refusals_too_recent_to_have_an_outcome(audit):
    truth, log = lender("refused", size=3000)
    young = log.with_columns(pratica="N" + pl.col("pratica"), data=pl.lit("2024-06-10"))
    both = pl.concat([log.with_columns(data=pl.lit("2024-01-10")), young])
    settings = {"id": "pratica", "time": "data", "explored": "sorteggio", "explored_among": "refused"}
    mitigated(audit, both, "--as-of", "2024-06-30", log=settings, decision={}, outcome=HIDDEN | {"horizon_days": 90})
    assert pl.read_parquet(exported(audit, "weights.parquet"))["weight_gruppo"].sum() == approx(truth.height)
