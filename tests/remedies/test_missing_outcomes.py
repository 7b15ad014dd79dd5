"""Tests the remedies on logs that lack some outcomes although `observed_for` is "all"."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from remedies.logs import calibrated_groups, exported, exported_chance, exported_rules, mitigated, rates

from equita.pipeline.core.remedies import sample

REFUSED = pl.col("punteggio") < 0.5


def without_outcomes(log, where):
    return log.with_columns(esito=pl.when(~where).then("esito"))


@pytest.mark.parametrize("quota", [100_000, 1000])
def test_cases_without_an_outcome_still_count_for_parity(audit, monkeypatch, quota):
    monkeypatch.setattr(sample, "_MAX_RARE", quota)
    truth = calibrated_groups(6000)
    lost = REFUSED & (pl.col("gruppo") == "B") & pl.Series(np.random.default_rng(0).random(truth.height) < 0.6)
    assert "missing outcomes estimated" in mitigated(audit, without_outcomes(truth, lost))
    assert audit.sql("SELECT basis, cases FROM mitigation WHERE analysis = 'remedies'") == [("partial", 12_000)]
    steps, deployed = exported_rules(audit)["per_group"]["demographic_parity"], []
    for name in "AB":
        score, positive = truth.filter(gruppo=name).select("punteggio", "esito").to_numpy().T
        logged = rates(audit, "none")[name]
        assert logged["selection_rate"] == approx((score >= 0.5).mean(), abs=0.01)
        assert logged["tpr"] == approx((score[positive == 1] >= 0.5).mean(), abs=0.02)
        deployed.append(np.mean([exported_chance(steps[name], value) for value in score]))
    assert deployed[0] == approx(deployed[1], abs=0.02)


def test_a_decision_with_no_outcomes_hides_them_whatever_the_settings_say(audit):
    output = mitigated(audit, without_outcomes(calibrated_groups(500), REFUSED), log={"id": "pratica"})
    assert audit.sql("SELECT reason FROM remedy_summary WHERE remedy = 'stand_in'") == [("outcomes_hidden",)]
    assert "observed_for" in output
    assert not exported(audit, "weights.parquet").exists()


def test_a_group_whose_refused_have_no_outcomes_gets_no_error_rates(audit):
    log = calibrated_groups(2000, (("A", 3, 3), ("B", 3, 3), ("C", 3, 3)))
    mitigated(audit, without_outcomes(log, REFUSED & (pl.col("gruppo") == "C")))
    row = rates(audit, "none")["C"]
    assert (row["selection_rate"], row["tpr"], row["targeted"]) == (approx(0.5, abs=0.03), None, False)
    assert ("within",) not in audit.sql("SELECT verdict FROM remedy_gaps WHERE measured = 'equalized_odds'")
