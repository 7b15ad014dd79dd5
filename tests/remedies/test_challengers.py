"""`score.challengers`: other models on the same cases, at the same overall share of yes."""

import re

import numpy as np
import polars as pl
import pytest
from pytest import approx
from remedies.logs import BY_THRESHOLD, mitigated, rates, reasons
from report.reading import Page
from scipy.special import expit
from scipy.stats import mannwhitneyu
from support import OUTCOME, SCORE

from equita.pipeline.runner.reporting import report_data_of

pytestmark = pytest.mark.slow

NEW, OLD = "challenger:nuovo", "none:nuovo"
WITH_CHALLENGER = SCORE | {"challengers": ["nuovo"]}


def two_models(size=4000, seed=0):
    """Today's score penalises B. The challenger, in points, does not, and penalises women instead."""
    rng = np.random.default_rng(seed)
    in_b, woman, merit = rng.random(size) < 0.4, rng.random(size) < 0.5, rng.normal(size=size)
    columns = {
        "gruppo": np.where(in_b, "B", "A"),
        "sesso": np.where(woman, "F", "M"),
        "punteggio": expit(merit - 0.7 * in_b + rng.normal(0, 0.3, size)).round(6),
        "nuovo": (600 + 50 * merit - 20 * woman).round(6),
        "esito": (rng.random(size) < expit(2 * merit)) * 1,
    }
    return pl.DataFrame(columns)


def decided(log):
    """The log with today's decision and the challenger's, which gives as many yeses to its highest scores."""
    today = pl.col("punteggio") >= 0.5
    return log.with_columns(old=today * 1, new=(pl.col("nuovo").rank("ordinal", descending=True) <= today.sum()) * 1)


def page_of(audit):
    return Page(report_data_of(audit.settings, None))


def test_rates_changes_and_areas_are_those_worked_out_by_hand(audit):
    log = decided(two_models())
    output = mitigated(audit, log, score=WITH_CHALLENGER)
    assert "Challenger nuovo, on 4,000 cases" in output
    moves = {}
    for name in "AB":
        own, after, before = log.filter(gruppo=name), rates(audit, NEW)[name], rates(audit, OLD)[name]
        moves[name] = (own["new"] - own["old"]).to_numpy()
        assert (after["cases"], after["to_yes"], after["to_no"]) == approx(
            (own.height, (moves[name] > 0).sum(), (moves[name] < 0).sum()), abs=1e-3
        )
        assert (before["selection_rate"], after["selection_rate"]) == approx((own["old"].mean(), own["new"].mean()))
        good, bad = own.filter(esito=1), own.filter(esito=0)
        assert (after["tpr"], after["fpr"]) == approx((good["new"].mean(), bad["new"].mean()))
        for row, column in ((before, "punteggio"), (after, "nuovo")):
            assert row["auc"] == approx(mannwhitneyu(good[column], bad[column]).statistic / good.height / bad.height)
    assert [rates(audit, NEW)[name]["effect"] for name in "AB"] == ["worse", "better"]

    (change,) = audit.frame(
        f"FROM remedy_changes WHERE remedy = '{NEW}' AND measured = 'demographic_parity'"
    ).to_dicts()
    margin = 1.96 * np.sqrt(sum(moved.var() / len(moved) for moved in moves.values()))
    expected = moves["A"].mean() - moves["B"].mean()
    assert (change["group_name"], change["reference"], change["widens"]) == ("A", "B", False)
    assert (change["change"], change["ci_high"]) == approx((expected, expected + margin), abs=1e-4)
    verdicts = dict(audit.sql(f"SELECT measured, verdict FROM remedy_gaps WHERE remedy = '{NEW}'"))
    assert [name for name, verdict in verdicts.items() if verdict == "not_assessable"] == ["class_balance"]  # points


def test_a_challenger_that_widens_another_gap_says_so_first(audit):
    log = decided(two_models(8000))
    output = mitigated(audit, log, score=WITH_CHALLENGER, outcome=None, attributes={"gruppo": {}, "sesso": {}})
    assert "widens the gap on sesso" in output
    gaps = [log.filter(sesso="M")[rule].mean() - log.filter(sesso="F")[rule].mean() for rule in ("old", "new")]
    elsewhere = f"remedy = '{NEW}' AND fitted_to = 'gruppo' AND attribute = 'sesso'"
    assert audit.sql(f"SELECT gap_before, gap_after, widens FROM remedy_changes WHERE {elsewhere}") == [
        (approx(gaps[0]), approx(gaps[1]), True)
    ]
    page = page_of(audit)
    assert "Usare il modello «nuovo» | Allarga il divario per sesso" in page.section("opzioni")
    assert "Costo atteso secondo il punteggio attuale" in page.section("opzioni")
    assert "usare il modello «nuovo», allarga il divario per sesso" in page.first
    assert "AUC" not in page.section("leve")


def test_a_young_challenger_is_compared_on_its_own_cases_which_have_no_outcomes_yet(audit):
    old, young = two_models(3000, 1).drop("nuovo"), decided(two_models(2000, 2))
    audit.write(old.with_columns(data=pl.lit("2023-03-10")), "log-2023.csv")
    settings = {"score": WITH_CHALLENGER, "log": {"time": "data"}, "outcome": OUTCOME | {"horizon_days": 365}}
    mitigated(audit, young.with_columns(data=pl.lit("2024-05-10"), esito=None), "--as-of", "2024-06-30", **settings)
    used = audit.sql("SELECT analysis, basis, cases FROM mitigation WHERE basis IS NOT NULL")
    assert used == [("remedies", "all", 3000), (NEW, "score", 2000)]
    assert rates(audit, NEW)["B"]["selection_rate"] == approx(young.filter(gruppo="B")["new"].mean())
    means = dict(audit.sql("SELECT remedy, mean_score FROM remedy_summary WHERE mean_score IS NOT NULL"))
    assert means == approx({OLD: young.filter(old=1)["punteggio"].mean(), NEW: young.filter(new=1)["punteggio"].mean()})
    assert "Provato su 2.000 casi" in page_of(audit).section("opzioni")


def test_a_risk_score_with_ties_and_codes_keeps_the_share_of_yes(audit):
    log = two_models().with_columns(punteggio=1 - pl.col("punteggio"), nuovo=(-pl.col("nuovo") / 40).round().cast(int))
    log = log.with_columns(nuovo=pl.when(pl.int_range(pl.len()) % 10 == 0).then(9999).otherwise("nuovo"))
    mitigated(audit, log, score=WITH_CHALLENGER | {"higher_means": "no", "missing": ["9999"]}, outcome=None)
    scored, after = log.filter(pl.col("nuovo") != 9999), rates(audit, NEW)
    yeses = (scored["punteggio"] <= 0.5).sum()
    assert sum(row["selection_rate"] * row["cases"] for row in after.values()) == approx(yeses)
    assert audit.sql(f"SELECT threshold FROM remedy_summary WHERE remedy = '{NEW}'") == [
        (scored["nuovo"].sort()[yeses - 1],)
    ]


@pytest.mark.parametrize(
    ("nuovo", "reason"),
    [(pl.lit(None), "no_challenger"), (pl.lit(7), "one_value"), (-pl.col("nuovo"), "reversed")],
)
def test_a_column_that_is_no_score_is_named_and_changes_nothing_else(audit, nuovo, reason):
    mitigated(audit, two_models(600).with_columns(nuovo=nuovo), score=WITH_CHALLENGER)
    assert (reasons(audit)[NEW], reasons(audit)["remedies"]) == (reason, None)
    assert "Il modello «nuovo» non è stato confrontato" in page_of(audit).section("opzioni")


def test_a_run_warns_of_a_misspelt_challenger_and_of_a_code_in_one_and_withholds_nothing(audit):
    coded = pl.when(pl.int_range(pl.len()) % 10 == 0).then(9999).otherwise("nuovo")
    audit.write(two_models(2000).with_columns(nuovo=coded, chance=pl.col("punteggio").round(1) ** 8))
    audit.configure(score=SCORE | {"challengers": ["nuovo", "nuvo", "chance"]}, decision=BY_THRESHOLD, outcome=OUTCOME)
    output = audit.run()
    assert "no case has a score in column 'nuvo'. Check its name in score.challengers" in output
    assert "9999 in column 'nuovo' (200 rows)" in output
    warned = audit.sql("SELECT kind, withholds FROM data_warnings ORDER BY kind")
    assert warned == [("doubtful_numbers", False), ("no_challenger", False)] and not audit.sql("FROM doubts")


def test_a_challenger_is_another_column(audit):
    audit.configure(score=SCORE | {"challengers": ["Punteggio"]})
    assert "not score.column" in audit.run(code=2)


def test_three_decimals_are_read_with_the_mark_of_the_score(audit):
    log = two_models(600).with_columns(pl.col("nuovo").map_elements("{:.3f}".format, pl.String))
    mitigated(audit, log, score=WITH_CHALLENGER)
    assert 550 < audit.sql(f"SELECT threshold FROM remedy_summary WHERE remedy = '{NEW}'")[0][0] < 650


def test_a_group_that_is_small_among_the_challengers_cases_is_hidden_there(audit):
    """C is large in the log, and has 40 cases with a challenger's score, which refuses them all."""
    rare = two_models(1000, 3).with_columns(gruppo=pl.lit("C"), nuovo=pl.when(pl.int_range(pl.len()) < 40).then(1.0))
    policy = {"hide_below": 50, "intersections": [["gruppo", "sesso"]]}
    settings = {"score": WITH_CHALLENGER, "outcome": None, "policy": policy, "attributes": {"gruppo": {}, "sesso": {}}}
    mitigated(audit, pl.concat([two_models(), rare]), **settings)
    page = page_of(audit)
    for view in ("remedies", "remedy_gaps", "remedy_changes"):
        rows = page.data.whole_log[view].filter(pl.col("remedy").is_in([NEW, OLD]))
        assert rows.height and not re.search("'[BC]", str(rows.rows()))  # B's figures would give C's, by subtraction
    assert set(page.data.whole_log["remedies"].filter(remedy=NEW)["group_name"]) == {"A", "F", "M"}
    assert set(page.data.whole_log["remedy_changes"].filter(remedy=NEW, attribute="gruppo")["change"]) == {None}
    assert "C" in page.data.whole_log["remedies"].filter(remedy="none")["group_name"]
    assert "riservata" in page.section("leve")


@pytest.mark.parametrize(("earlier", "shown"), [(3, {"F", "M"}), (30, {"A", "B", "C", "F", "M"})])
def test_a_challenger_less_the_reports_period_does_not_give_a_groups_few_other_cases(audit, earlier, shown):
    """C is large in the second quarter. The challenger spans the first too, where C may be small."""
    of_c = two_models(400, 3).with_columns(gruppo=pl.lit("C"))
    quarters = {"2024-03-15": [two_models(), of_c.tail(earlier)], "2024-05-15": [two_models(600), of_c.head(200)]}
    cases = pl.concat(pl.concat(parts).with_columns(data=pl.lit(day)) for day, parts in quarters.items())
    settings = {"score": WITH_CHALLENGER, "outcome": None, "attributes": {"gruppo": {}, "sesso": {}}}
    mitigated(audit, cases, "--as-of", "2024-07-01", log={"time": "data"}, **settings)
    assert rates(audit, OLD)["C"]["cases"] == 200 + earlier
    views = page_of(audit).data.whole_log
    assert set(views["remedies"].filter(pl.col("remedy").is_in([NEW, OLD]))["group_name"]) == shown
    assert views["remedy_gaps"].filter(remedy=OLD, attribute="gruppo")["gap"].count() == ("C" in shown)


@pytest.mark.parametrize(
    "log",
    [
        two_models(3),
        two_models(90),
        two_models(400).with_columns(gruppo=pl.lit("A")),
        two_models(400).with_columns(punteggio=0.1),
        two_models(400).with_columns(punteggio=0.9),
    ],
    ids=["three", "few", "one group", "all no", "all yes"],
)
def test_a_degenerate_log_without_outcomes_gets_a_figure_or_a_reason(audit, log):
    mitigated(audit, log, score=WITH_CHALLENGER, outcome=None, log={"features": ["sesso", "esito"]})
    assert bool(rates(audit, NEW)) == (reasons(audit)[NEW] is None)
    assert "«nuovo»" in page_of(audit).section("opzioni")


@pytest.mark.parametrize("among", ["refused", "all"])
def test_a_lottery_gives_the_challengers_error_rates(audit, among):
    truth = decided(two_models(30_000))
    drawn = pl.Series(np.random.default_rng(1).random(truth.height) < 0.2) & ((truth["old"] == 0) | (among == "all"))
    log = truth.with_columns(sorteggio=drawn, delibera=drawn | (truth["old"] == 1))
    log = log.with_columns(esito=pl.when("delibera").then("esito"))
    tables = {"log": {"explored": "sorteggio", "explored_among": among}, "outcome": OUTCOME | {"observed_for": "yes"}}
    mitigated(audit, log, score=WITH_CHALLENGER, decision={}, **tables)
    for name, row in rates(audit, NEW).items():
        good, bad = (truth.filter(gruppo=name, esito=outcome) for outcome in (1, 0))
        area = mannwhitneyu(good["nuovo"], bad["nuovo"]).statistic / good.height / bad.height
        assert (row["tpr"], row["fpr"], row["auc"]) == approx((good["new"].mean(), bad["new"].mean(), area), abs=0.02)
    assert "stesso tasso di veri positivi (stima)" in page_of(audit).section("leve")
