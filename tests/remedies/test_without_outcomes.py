"""What the score alone can price, where there are no outcomes or only those of the accepted."""

import polars as pl
import pytest
from pytest import approx
from remedies.logs import applicants, calibrated_groups, exported, exported_chance, exported_rules, mitigated, rates
from report.reading import Page
from scipy.stats import norm
from support import OUTCOME, SCORE

from equita.pipeline.runner.reporting import report_data_of

pytestmark = pytest.mark.slow

ONLY_ACCEPTED = OUTCOME | {"observed_for": "yes"}


def summary(audit, remedy):
    return audit.frame(f"FROM remedy_summary WHERE remedy = '{remedy}' AND reason IS NULL").row(0, named=True)


@pytest.mark.parametrize(("outcome", "reason"), [(None, "no_outcome"), (ONLY_ACCEPTED, "outcomes_hidden")])
def test_cutoffs_and_equal_shares_are_priced_by_the_score(audit, outcome, reason):
    log = calibrated_groups(5000).with_columns(esito=pl.when(pl.col("punteggio") >= 0.5).then("esito"))
    assert "with no outcomes to go by" in mitigated(audit, log, outcome=outcome, log={"id": "pratica"})
    share = (log["punteggio"] >= 0.5).mean()
    for remedy, sign in (("none", 0), ("more_yes", 1), ("fewer_yes", -1)):
        row = summary(audit, remedy)
        yes = pl.col("punteggio") >= (row["threshold"] or 0.5)
        assert log.select(yes.mean()).item() == approx(share + sign * (row["strength"] or 0), abs=0.005)
        assert row["mean_score"] == approx(log.filter(yes)["punteggio"].mean(), abs=0.003)
        expected = dict(log.group_by("gruppo").agg(yes.mean()).rows())
        assert {name: own["selection_rate"] for name, own in rates(audit, remedy).items()} == approx(expected, abs=0.01)
    steps = exported_rules(audit)["per_group"]
    for name in "AB":
        chances = [exported_chance(steps["demographic_parity"][name], s) for s in log.filter(gruppo=name)["punteggio"]]
        assert sum(chances) / 5000 == approx(share, abs=0.015)

    assert list(steps) == ["demographic_parity"] and not exported(audit, "weights.parquet").exists()
    assert audit.sql("SELECT DISTINCT tpr, fpr, ppv, accuracy FROM remedies") == [(None,) * 4]
    assert audit.sql("SELECT DISTINCT measured FROM remedy_gaps WHERE verdict <> 'not_assessable'") == [
        ("demographic_parity",)
    ]
    assert audit.sql("SELECT reason FROM remedy_summary WHERE remedy = 'reweighing'") == [(reason,)]
    wrong = f"{100 * (1 - summary(audit, 'thresholds')['mean_score']):.1f}%".replace(".", ",")
    options = Page(report_data_of(audit.settings, None)).section("opzioni")
    assert "Costo atteso secondo il punteggio attuale" in options and wrong in options and "accuratezza" not in options


def test_the_score_without_its_proxy_is_the_one_that_the_rest_would_give(audit):
    """The score is income plus 0.8 of wealth, and B has less wealth. Without it the score is income, alike in both."""
    log = applicants(12_000).with_columns(punteggio=(600 - 50 * (pl.col("reddito") + 0.8 * pl.col("patrimonio"))))
    score = SCORE | {"is_probability": False, "higher_means": "no"}
    settings = {"score": score, "decision": {"column": None, "threshold": 600}, "outcome": None}
    mitigated(audit, log, log={"features": ["reddito", "patrimonio", "rumore"]}, **settings)
    share, row = (log["punteggio"] <= 600).mean(), summary(audit, "drop_proxies")
    assert row["dropped"] == "patrimonio"
    assert [own["selection_rate"] for own in rates(audit, "drop_proxies").values()] == approx([share] * 2, abs=0.025)
    by_income = log.filter(pl.col("reddito") >= norm.ppf(1 - share))
    assert row["mean_score"] == approx(by_income["punteggio"].mean(), abs=2)

    page = Page(report_data_of(audit.settings, None))
    options = page.section("opzioni")
    assert options.index("Togliere le variabili-proxy") < options.index("Soglie per gruppo")
    assert "togliere le variabili-proxy, riduce il divario" in page.first and "sostitutivo" not in options


def test_a_criterion_that_needs_outcomes_is_not_priced_by_the_score(audit):
    log = calibrated_groups(3000, (("A", 6, 1), ("B", 3, 3)))
    log = log.with_columns(esito=pl.when(pl.col("punteggio") >= 0.5).then("esito"))
    mitigated(audit, log, outcome=ONLY_ACCEPTED, policy={"criterion": "predictive_parity"})
    page = Page(report_data_of(audit.settings, None))
    assert page.findings.remedies.on("gruppo", "predictive_parity").options == ()
    assert "su questo criterio non si può stimare, perché l’esito si conosce solo" in page.section("opzioni")


def test_with_no_score_either_nothing_is_priced(audit):
    output = mitigated(audit, calibrated_groups(200), score=None, outcome=None, decision={"column": "esito"})
    assert "with no outcomes, on the model's score. Name it under [score]" in output
    assert audit.sql("SELECT reason FROM mitigation WHERE analysis = 'remedies'") == [("no_outcome",)]


def test_the_cost_is_also_set_against_the_score_without_todays_exceptions(audit):
    """A tenth of the decisions go against the score, so that any rule that follows it looks cheaper than today."""
    log = calibrated_groups(3000)
    log = log.with_columns(delibera=((pl.col("punteggio") >= 0.5) ^ (pl.int_range(pl.len()) % 10 == 0)) * 1)
    mitigated(audit, log, outcome=None, decision={"column": "delibera"})
    today, alone = summary(audit, "none"), log["punteggio"].top_k(log["delibera"].sum()).mean()
    assert today["mean_score_alone"] == approx(alone, abs=0.005)
    assert today["mean_score"] < summary(audit, "thresholds")["mean_score"] < today["mean_score_alone"]
    assert "senza le eccezioni di oggi" in Page(report_data_of(audit.settings, None)).section("opzioni")
