"""The gap between like cases, from the settings to page one, on logs whose truth is planted or worked out by hand."""

import sqlite3
from datetime import date

import numpy as np
import polars as pl
import pytest
from report.reading import Page, read

from equita.pipeline.runner.reporting import report_data_of

pytestmark = pytest.mark.slow

FACTORS = ["reddito", "rata", "contratto"]
CONDITIONAL = {"criterion": "conditional_parity", "adjust_for": FACTORS}
c = pl.col


def applicants(n=8000, penalty=0.0, poorer=0.3, groups=tuple("AAABB"), days=1, seed=0):
    """Hard limits decide. B is `poorer`, and at equal factors gets a yes `penalty` less often."""
    rng = np.random.default_rng(seed)
    group = rng.choice(groups, n)
    income = (rng.gamma(6, 5000, n) * np.exp(-poorer * (group == "B"))).round()
    instalment, contract = rng.uniform(2000, 14000, n).round(), rng.choice(["stabile", "a termine"], n)
    sound = (instalment / income < 0.35) & (income > 15000 + 7000 * (contract == "a termine"))
    day = np.datetime64("2025-12-31") - rng.integers(0, days, n)
    columns = {"gruppo": group, "reddito": income, "rata": instalment, "contratto": contract, "data": day}
    yes = rng.random(n) < 0.2 + 0.7 * sound - penalty * (group == "B")
    return pl.DataFrame(columns | {"delibera": 1 * yes}).with_row_index("pratica")


def like(audit, metric="selection_rate", where="grain = 'all'", group="B"):
    query = f"FROM adjusted_gaps WHERE {where} AND metric = '{metric}' AND group_name = '{group}'"
    return audit.frame(query).row(named=True)


def covers(row, truth):
    return row["ci_low"] < truth < row["ci_high"]


def page_one(page):
    return page.text[: page.text.index("Il Consiglio è chiamato" if page.findings.board.main else "Si propone")]


def test_one_category_gives_the_strata_weighted_by_what_they_hold_of_both(audit):
    # Each class's yeses and cases, in A and in B. A blank is a class too, and case does not matter.
    strata = {"alta": (1600, 2000, 300, 400), "bassa": (150, 500, 400, 2000), None: (300, 600, 270, 600)}
    rows = [
        (name and (name.upper() if group == "B" else name), group, answer, cases)
        for name in strata
        for group, (yeses, n) in zip("AB", np.reshape(strata[name], (2, 2)).tolist(), strict=True)
        for answer, cases in ((1, yeses), (0, n - yeses))
    ]
    audit.write(pl.DataFrame(rows, ["classe", "gruppo", "delibera", "casi"], orient="row"))
    audit.configure(log={"count": "casi"}, policy={"adjust_for": ["classe"]})
    audit.run()
    a, in_a, b, in_b = np.array(list(strata.values())).T
    weights, (rate_a, rate_b) = in_a * in_b / (in_a + in_b), (a / in_a, b / in_b)
    error = np.sqrt(weights**2 @ (rate_a * (1 - rate_a) / in_a + rate_b * (1 - rate_b) / in_b)) / weights.sum()
    row = like(audit)
    assert row["gap"] == pytest.approx(np.average(rate_b - rate_a, weights=weights), abs=1e-4)
    assert row["ci_high"] - row["ci_low"] == pytest.approx(2 * 1.96 * error, rel=0.12)
    assert row["coverage"] == pytest.approx(weights.sum() / (3100 * 3000 / 6100), abs=1e-3)
    assert (row["factors"], row["sampled"]) == ("classe", 1)
    assert like(audit, "favourable_rate")["gap"] == pytest.approx(row["gap"])
    assert audit.sql("SELECT explained FROM gap_factors") == [(pytest.approx(row["raw_gap"] - row["gap"]),)]


def test_a_gap_that_is_explained_is_within_and_still_a_finding(audit):
    audit.write(applicants())
    audit.configure(policy=CONDITIONAL, report={"factor_labels": {"rata": "rata annua"}})
    page, row = read(audit), like(audit)
    assert row["raw_gap"] < -0.1 and covers(row, 0)
    assert audit.sql("SELECT criterion, role, verdict FROM criteria WHERE role != 'other' ORDER BY 1") == [
        ("conditional_parity", "chosen", "within"),
        ("demographic_parity", "sacrificed", "beyond"),
    ]
    assert audit.sql("SELECT criterion, gap FROM findings") == [("demographic_parity", pytest.approx(row["raw_gap"]))]
    raw = f"{-100 * row['raw_gap']:.1f}".replace(".", ",")
    assert all(words in page_one(page) for words in (f"{raw} punti", "con reddito, ", "rata annua", "e restano"))
    assert not audit.sql("FROM alerts")
    audit.equita("mitigate")


def test_neither_the_order_of_the_factors_nor_the_files_dialect_matters(audit):
    log = applicants(2000, 0.1).with_columns(pl.when(c("pratica") % 9 > 0).then("reddito"))
    audit.write(log)
    audit.configure(policy=CONDITIONAL)
    audit.run()
    row, parts = like(audit), audit.sql("SELECT factor, explained FROM gap_factors ORDER BY explained")
    assert parts[0][0] == "reddito" and sum(part for _, part in parts) == pytest.approx(row["raw_gap"] - row["gap"])
    in_euros = c("reddito").map_elements(
        lambda income: f"€ {income:,.0f},00".replace(",", ".", income >= 1000), pl.String
    )
    audit.write(log.reverse().with_columns(in_euros).write_csv(separator=";"), "altro.csv")
    audit.configure(log={"files": ["altro.csv"]}, policy=CONDITIONAL | {"adjust_for": FACTORS[::-1]})
    (audit.folder / "out").rename(audit.folder / "before")
    audit.run()
    assert like(audit) == row
    assert audit.sql("SELECT factor, explained FROM gap_factors ORDER BY explained") == parts


def test_a_gap_is_followed_over_time_and_stated_on_the_months_that_show_it(audit):
    before = applicants(5000, days=365, seed=1).with_columns(c("data").dt.offset_by("-1y"))
    audit.write(pl.concat([before, applicants(5000, 0.15, days=365)]))
    audit.configure(log={"time": "data"}, policy=CONDITIONAL)
    page = read(audit)
    assert covers(like(audit, where="window_start = '2024-01-01' AND grain = 'year'"), 0)
    assert covers(year := like(audit, where="window_start = '2025-01-01' AND grain = 'year'"), -0.15)
    (finding,) = page.findings.conclusion.findings
    of_like_cases = next(each for each in (finding, *finding.related) if each.criterion == "conditional_parity")
    assert (of_like_cases.period.name, of_like_cases.gap) == ("2025", pytest.approx(year["gap"]))
    assert audit.sql("SELECT criterion, group_name, year(raised_in) FROM alerts WHERE kind = 'level'") == [
        ("conditional_parity", "B", 2025)
    ]
    run = read(audit, "2025-02..2025-11").findings.like_cases["selection_rate"][0]
    assert covers(vars(run.row), -0.15)
    assert sum(part.explained for part in run.factors) == pytest.approx(run.row.raw_gap - run.row.gap)


def test_a_gap_that_only_like_cases_show_is_a_finding_under_any_criterion(audit):
    audit.write(applicants(12_000, 0.16, poorer=-0.33))
    audit.configure(policy={"adjust_for": FACTORS})
    page = read(audit)
    assert abs(like(audit)["raw_gap"]) < 0.03
    assert audit.sql("SELECT criterion, compare, group_name FROM findings") == [
        ("conditional_parity", "like_cases", "B")
    ]
    assert "A parità di condizioni, il gruppo" in page_one(page)
    assert f"raw and {100 * like(audit)['gap']:+.1f} points between like cases" in audit.run()


def test_stages_and_amounts_have_their_own_cases_and_an_amount_keeps_its_comparison(audit):
    rng, log = np.random.default_rng(3), applicants(12_000, 0.1)
    second = (c("delibera") == 1) & pl.Series(rng.random(log.height) < 0.7)
    rate = 9 - c("reddito").log() / 2 + 0.3 * (c("gruppo") == "B") + pl.Series(rng.normal(0, 0.2, log.height))
    log = log.with_columns(filtro="delibera", delibera=1 * second, tasso=pl.when(second).then(rate.round(2)))
    audit.write(log.with_columns(pl.when((c("filtro") == 0) | (c("pratica") % 10 > 0)).then("delibera")))
    amount = {"higher_is": "adverse", "tolerance": 0.1, "unit": "%", "compare": "within_segments"}
    tables = {"log": {"segment": "contratto"}, "stages": {"filtro": {}}, "amounts": {"tasso": amount}}
    audit.configure(**tables)
    audit.run()
    within_segments = audit.sql("FROM amount_gaps"), audit.sql("FROM metric_verdicts")
    audit.configure(**tables, policy={"adjust_for": ["reddito", "rata"]})
    page = read(audit)
    assert covers(like(audit, "stage:filtro"), -0.1) and covers(like(audit, "stage:delibera"), 0)
    assert covers(row := like(audit, "amount:tasso"), 0.3) and row["raw_gap"] > row["ci_high"]
    assert row["factors"] == "rata, reddito, contratto"
    assert (audit.sql("FROM amount_gaps"), audit.sql("FROM metric_verdicts")) == within_segments
    assert "Importo «tasso»" in page.text[page.text.rindex("Ogni gruppo è confrontato") :]


def test_a_factor_comes_from_the_registry_and_people_who_return_count_once(audit):
    people = applicants(2000, 0.1).rename({"pratica": "cliente"})
    audit.write(people)
    audit.configure(policy=CONDITIONAL)
    audit.run()
    once = like(audit)
    audit.write(pl.concat([people.drop("reddito")] * 4), "visite.csv")
    audit.write(people.select("cliente", "reddito"), "clienti.csv")
    registry = {"files": ["clienti.csv"], "key": "cliente", "columns": ["reddito"]}
    audit.configure(log={"files": ["visite.csv"], "person": "cliente"}, people=registry, policy=CONDITIONAL)
    (audit.folder / "out").rename(audit.folder / "before")
    read(audit)
    for name in ("gap", "ci_low", "ci_high"):
        assert like(audit)[name] == pytest.approx(once[name], abs=0.003)


def test_a_large_quarter_is_sampled_and_the_interval_is_the_samples(audit):
    audit.write(applicants(60_000, 0.1, days=60))
    audit.configure(log={"id": "pratica", "time": "data"}, policy={"adjust_for": FACTORS})
    page, row = read(audit), like(audit)
    assert row["sampled"] == pytest.approx(8000 / 60_000, rel=0.05) and covers(row, -0.1)
    assert row["ci_high"] - row["ci_low"] > 2 * 1.96 * np.sqrt(2 * 0.09 / 4000)
    assert "campione casuale dei casi" in page.text


def test_a_factor_that_stands_in_for_the_group_is_named(audit):
    rng, log = np.random.default_rng(4), applicants(poorer=0)
    is_outer = pl.Series(rng.random(log.height)) < 0.15 + 0.7 * (c("gruppo") == "B")
    postcode = 20100 + 2 * pl.Series(rng.integers(0, 30, log.height)) + is_outer
    audit.write(log.with_columns(cap=postcode, delibera=c("delibera") * (~is_outer | (c("pratica") % 2 == 0))))
    audit.configure(policy=CONDITIONAL | {"adjust_for": [*FACTORS, "cap"]})
    page = read(audit)
    assert covers(like(audit), 0)
    assert audit.sql("SELECT factor, auc FROM gap_factors WHERE stands_in") == [("cap", pytest.approx(0.85, abs=0.03))]
    assert "cap fa in parte le veci del gruppo" in page_one(page)


def test_an_omitted_factor_of_the_stated_strength_erases_the_gap(audit):
    rng, n = np.random.default_rng(5), 20_000
    in_b, noise = rng.random(n) < 0.48, rng.normal(size=(3, n))
    skill = noise[0] - in_b  # it accounts for a fifth of the group, and below for a fifth of the pay
    audit.write(
        pl.DataFrame(
            {"gruppo": np.where(in_b, "B", "A"), "anni": noise[1], "abilità": skill, "paga": 50 + skill + 2 * noise[2]}
        )
    )
    tables = {"decision": None, "amounts": {"paga": {"higher_is": "favourable", "tolerance": 0.2}}}
    audit.configure(**tables, policy={"criterion": None, "adjust_for": ["anni", "paga"]})
    assert "A parità di anni" in (text := page_one(read(audit))) or "con anni." in text
    assert like(audit, "amount:paga")["robustness"] == pytest.approx(0.2, abs=0.02)
    audit.configure(**tables, policy={"criterion": None, "adjust_for": ["anni", "abilità"]})
    audit.run()
    assert covers(like(audit, "amount:paga"), 0)
    assert audit.sql("SELECT max(strength) FROM gap_factors") == [(pytest.approx(0.25, abs=0.04),)]


@pytest.mark.parametrize("apart", [c("reddito") + 10**6 * (c("gruppo") == "B"), c("gruppo").alias("reddito")])
def test_groups_with_no_like_cases_get_no_figure(audit, apart):
    audit.write(applicants(2000).with_columns(apart))
    audit.configure(policy=CONDITIONAL)
    page = read(audit)
    assert (like(audit)["gap"], like(audit)["reason"]) == (None, "few_like_cases")
    assert audit.sql("SELECT verdict, reason FROM criteria WHERE role = 'chosen'") == [
        ("not_assessable", "few_like_cases")
    ]
    assert "quasi nessun caso di un gruppo somiglia" in page_one(page)


def test_one_pair_with_no_like_cases_rules_out_within(audit):
    log = applicants(12_000, poorer=0, groups=tuple("ABC"))
    audit.write(log.with_columns(contratto=pl.when(gruppo="C").then(pl.lit("estero")).otherwise("contratto")))
    audit.configure(policy=CONDITIONAL, attributes={"gruppo": {"reference": "A"}})
    audit.run()
    assert like(audit)["verdict"] == "within"
    assert audit.sql("SELECT standing, reason FROM conclusion") == [("inconclusive", "few_like_cases")]


def test_archived_windows_say_that_their_rows_are_gone(audit):
    audit.write(applicants(6000, 0.15, days=730))
    days = (date.today() - date(2024, 12, 31)).days
    audit.configure(system={"retention_days": days}, log={"time": "data"}, policy=CONDITIONAL)
    audit.run()
    page = read(audit, "2025-Q4", as_of=date.today())
    assert like(audit)["reason"] == "rows_not_at_hand" and like(audit)["gap"] is None
    assert covers(like(audit, where="grain = 'quarter' AND window_start = '2025-10-01'"), -0.15)
    assert page.findings.conclusion.lead.verdict == "beyond"
    assert audit.sql("SELECT criterion FROM alerts WHERE kind = 'level'") == [("conditional_parity",)]


def test_a_log_that_is_counted_in_its_source_says_so(audit):
    with sqlite3.connect(audit.folder / "fidi.db") as database:
        database.execute("CREATE TABLE fidi (gruppo TEXT, delibera INTEGER)")
        database.executemany("INSERT INTO fidi VALUES (?, ?)", applicants(2000)["gruppo", "delibera"].rows())
    source = {"url": f"sqlite:///{audit.folder / 'fidi.db'}", "count_in_source": True}
    audit.configure(log={"files": None, "query": "SELECT * FROM fidi"}, database=source, policy=CONDITIONAL)
    assert "contati alla fonte" in page_one(read(audit))
    assert audit.sql("SELECT reason FROM criteria WHERE role = 'chosen'") == [("rows_not_at_hand",)]


def test_a_pool_has_no_like_cases_and_a_final_report_verifies(audit):
    log = applicants(4000, 0.1, groups=tuple("AABBC"))
    audit.write(log.with_columns(gruppo=pl.when(c("pratica") < 3).then(pl.lit("D")).otherwise("gruppo")))
    audit.configure(policy=CONDITIONAL, attributes={"gruppo": {"reference": "A"}})
    audit.run()
    assert like(audit, group="C")["gap"] is not None
    data = report_data_of(audit.settings, None)
    rows = data.tables["adjusted_gaps"].filter(metric="selection_rate")
    assert rows.select("group_name", c("gap").is_null(), c("reason") == "hidden_groups").fill_null(False).rows() == [
        ("B", False, False),
        ("gruppi riuniti", True, True),
    ]
    assert set(data.tables["gap_factors"]["group_name"]) == {"B"}
    assert not [name for name in data.tables if name.startswith("like_")] and Page(data)
    audit.equita("report", "--final")
    audit.equita("verify", audit.workspace / "reports" / "all" / "relazione.pdf")


def test_a_lone_segment_gives_no_withheld_cell_away(audit):
    log = applicants(3000, 0.15).with_columns(
        contratto=pl.when(c("pratica") < 5).then(pl.lit("estero")).otherwise("contratto")
    )
    audit.write(log)
    audit.configure(log={"segment": "contratto"}, policy=CONDITIONAL | {"adjust_for": ["contratto"]})
    page = read(audit)
    assert like(audit)["gap"] is not None and page.findings.board.explained is None
    assert page.data.tables["adjusted_gaps"].filter(metric="selection_rate")["gap"].to_list() == [None]
    assert page.data.tables["criteria"].filter(role="chosen")["verdict", "gap"].rows() == [("beyond", None)]


def test_a_factor_that_only_the_accepted_have_is_refused(audit):
    audit.write(applicants(500, 0.2).with_columns(pl.when(delibera=1).then("rata")))
    audit.configure(policy=CONDITIONAL)
    assert "'rata' is blank just where the answer is no" in audit.run(code=2)


def test_a_log_with_no_factors_gets_nothing_new(audit):
    audit.write(applicants(500))
    audit.configure()
    assert "parità di condizioni" not in read(audit).text
    assert not audit.sql("FROM criteria WHERE criterion = 'conditional_parity'") and not audit.sql("FROM like_sums")


@pytest.mark.parametrize(
    "policy, message",
    [
        ({"criterion": "conditional_parity"}, "List the columns that make them alike"),
        ({"adjust_for": ["rata", "Rata"]}, "lists a column twice"),
        ({"adjust_for": ["Delibera"]}, "would explain any gap"),
        ({"adjust_for": ["pratica"]}, "names a case or a person"),
        ({"adjust_for": ["gruppo"]}, "is the attribute itself"),
    ],
)
def test_factors_that_make_no_sense_are_refused(audit, policy, message):
    audit.configure(log={"id": "pratica"}, policy=policy)
    assert message in audit.run(code=2)
