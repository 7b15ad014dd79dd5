"""Half years and runs of months: their counts are sums, and their sums over people err on the safe side."""

import json
from datetime import date

import polars as pl
import pytest
from measure.people_logs import SETTINGS, by_person, returning_log
from measure.test_returning_people import DEFINITIONS, counted, prepared, variance
from report.reading import Page, text_of
from support import OUTCOME

from equita.pipeline.core.measure.summed_people import summed_person_sums
from equita.pipeline.runner.reporting import report_data_of
from equita.schemas.errors import UsageError
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP


@pytest.mark.parametrize(
    ("name", "end", "previous", "windows", "enclosing"),
    [
        ("2025-H2", date(2025, 12, 31), "2025-H1", "2025-Q3 2025-Q4", "2025"),
        ("2025-03..2025-08", date(2025, 8, 31), "2024-09..2025-02", "2025-03 2025-Q2 2025-07 2025-08", "2025"),
        ("2023-12..2025-01", date(2025, 1, 31), "2022-10..2023-11", "2023-12 2024 2025-01", "all"),
        ("2024-01..2024-02", date(2024, 2, 29), "2023-11..2023-12", "2024-01 2024-02", "2024-Q1"),
    ],
)
def test_a_period_knows_its_windows(name, end, previous, windows, enclosing):
    period = Period.parse(name)
    assert (period.name, period.end, period.previous().name, period.enclosing.name) == (name, end, previous, enclosing)
    assert [window.name for window in period.windows] == windows.split()


@pytest.mark.parametrize("text", ["2025-H3", "2025-08..2025-03", "2025-03..", "2025-Q1..2025-Q2"])
def test_what_is_no_period_is_refused(text):
    with pytest.raises(UsageError, match="--period"):
        Period.parse(text)


def monthly(audit, people=False):
    """In month m of 2024 and 2025, A has 60 yeses of 100, B has m of 100, and C has 2 cases."""
    rows = [
        (date(year, month, 9), group, "web" if case % 2 else "filiale", int(case < yes), case % 3 > 0, f"{group}{case}")
        for year in (2024, 2025)
        for month in range(1, 13)
        for group, yes, n in (("A", 60, 100), ("B", month, 100), ("C", 1, 2), ("D", 10, 20))
        for case in range(n)
    ]
    audit.write(pl.DataFrame(rows, ["giorno", "gruppo", "canale", "delibera", "esito", "cliente"], orient="row"))
    log = {"time": "giorno", "breakdown": ["canale"], "person": "cliente" if people else None}
    audit.configure(log=log, outcome=OUTCOME | {"horizon_days": 60}, attributes={"gruppo": {"reference": "A"}})
    audit.run("--as-of", "2025-12-31")


def test_a_run_of_months_is_summed_judged_and_worded(audit):
    monthly(audit)
    page = Page(report_data_of(audit.settings, Period.parse("2024-11..2025-04")))
    tables = page.data.decisions.tables
    assert tables["group_counts"].select("group_name", "n", "selected").rows() == [
        ("A", 600, 360),
        ("B", 600, 11 + 12 + 1 + 2 + 3 + 4),
        ("C", 12, 6),
        ("D", 120, 60),
    ]
    assert tables["criteria"].filter(role="chosen")["verdict"].to_list() == ["beyond"]
    web = tables["gap_breakdown"].filter(level="web", group_name="B", metric="selection_rate")
    assert web["gap"].item() == pytest.approx((5 + 6 + 0 + 1 + 1 + 2) / 300 - 0.6)
    assert page.data.previous_decisions.period.name == "2024-05..2024-10"
    assert "novembre 2024 – aprile 2025" in page.text
    assert "2° semestre 2024" in Page(report_data_of(audit.settings, Period.parse("2024-H2"))).text
    assert "from 2024-H1 to 2025-H2" in audit.equita("report", "--period", "2023-H2", code=2)


@pytest.mark.slow
def test_a_run_of_months_after_a_drift_alert_tells_its_own_gap(audit):
    """B falls from 500 yeses of 1,000 to 200 in July 2024, and to 100 in 2025."""
    rows = [
        (date(year, month, 9), group, answer, yes if answer else 1000 - yes)
        for year in (2023, 2024, 2025)
        for month in range(1, 13)
        for group, yes in (("A", 500), ("B", 100 if year == 2025 else 200 if (year, month) >= (2024, 7) else 500))
        for answer in (0, 1)
    ]
    audit.write(pl.DataFrame(rows, ["giorno", "gruppo", "delibera", "casi"], orient="row"))
    audit.configure(log={"time": "giorno", "count": "casi"}, attributes={"gruppo": {"reference": "A"}})
    audit.equita("run", "--as-of", "2025-12-31", "--period", "2025-02..2025-08")
    text = text_of((audit.workspace / "reports/2025-02..2025-08/relazione.html").read_text("utf-8"))
    assert "nelle decisioni del periodo febbraio–agosto 2025 è di 40,0 in meno" in text


def test_the_same_few_people_in_every_month_stay_hidden(audit):
    monthly(audit, people=True)
    data = report_data_of(audit.settings, Period.parse("2024-11..2025-04"))
    assert [(pool.members, pool.unnamed) for pool in data.pools] == [(("D",), 1)]
    rate = data.decisions.tables["group_metrics"].filter(group_name="A", metric="selection_rate")
    (month,) = audit.sql(
        "SELECT ci_high - ci_low FROM group_metrics WHERE grain = 'month' AND window_start = '2024-11-01' "
        "AND group_name = 'A' AND metric = 'selection_rate'"
    )[0]
    assert month <= (rate["ci_high"] - rate["ci_low"]).item() < 1.1 * month, "six months of 100 people are 100 people"
    assert data.decisions.tables["gap_breakdown"]["people"].max() == 50


def test_the_sums_over_people_are_bounds(audit):
    log = returning_log()
    sums = counted(prepared(audit, log, **SETTINGS)).person_sums
    for name in ("2024-H2", "2024-11..2025-04", "2025-04..2025-06"):
        period = Period.parse(name)
        rows = summed_person_sums(sums, period).filter(OF_WHOLE_GROUP, attribute="gruppo", group_name="A")
        assert rows.height >= len(DEFINITIONS)
        for row in rows.filter(pl.col("metric").is_in(list(DEFINITIONS))).to_dicts():
            value, among = DEFINITIONS[row["metric"]]
            cases = log.filter(pl.col("giorno").is_between(period.start, period.end), among, gruppo="A")
            people, _, expected = by_person(cases, value)
            assert row["cases"] == cases.height and row["people"] <= people
            assert 1 - 1e-9 <= variance(row) / expected <= 2 * len(period.windows) - 1 + 1e-9


@pytest.mark.slow
def test_a_final_half_year_verifies_and_is_restated(audit):
    monthly(audit)
    audit.equita("report", "--period", "2024-H1", "--final")
    assert "2024-H1" in audit.equita("verify", "out/reports/2024-H1/relazione.pdf")
    audit.write("giorno,gruppo,canale,delibera,esito\n" + "2024-05-02,B,web,0,0\n" * 5, "log2.csv")
    audit.run("--as-of", "2025-12-31")
    record = report_data_of(audit.settings, Period.parse("2025-Q1")).record
    restated = {(row.period.name, row.group_name, row.figure, row.was, row.now) for row in record.restatements}
    assert ("2024-H1", "B", "n", 600, 605) in restated
    periods = json.loads((audit.workspace / "reports/2024-H1/relazione.json").read_text("utf-8"))["periods"]
    assert periods["decisions"] == {"name": "2024-H1", "grain": "half", "window_start": "2024-01-01"}
