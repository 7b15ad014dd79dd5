"""No report describes an erased person by what has changed, or names a small group by a file's path."""

import json

import numpy as np
import polars as pl
import pytest
from report.reading import Page
from support import OUTCOME

from equita.pipeline.runner.final_record import make_record, write_record
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.json_file import write_json
from equita.schemas.periods import Period

pytestmark = pytest.mark.slow

Q1 = Period.parse("2025-Q1")


def signed_and_erased(audit, her_cases, **settings):
    """Sign the first quarter, erase one woman, and return the women's cases as signed."""
    rng, n = np.random.default_rng(0), 1200
    log = {"chi": np.arange(n).astype(str), "data": np.datetime64("2025-01-01") + rng.integers(0, 180, n)}
    log |= {"gruppo": rng.choice(["F", "M"], n), "delibera": rng.integers(0, 2, n), "esito": rng.integers(0, 2, n)}
    log = pl.DataFrame(log).with_columns(premio=pl.Series(rng.integers(100, 900, n)))
    hers = log.filter(pl.col("data").dt.month() == 2, gruppo="F").head(her_cases).with_columns(chi=pl.lit("lei"))
    audit.write(pl.concat([log, hers]).with_row_index("id"))
    amounts = {"premio": {"higher_is": "adverse", "tolerance": 50}}
    audit.configure(log={"id": "id", "time": "data", "person": "chi"}, amounts=amounts, **settings)
    audit.run("--as-of", "2025-07-15")
    data = report_data_of(audit.settings, Q1)
    write_record(audit.settings, make_record(data, read_published(audit.settings), {}, []))
    audit.equita("erase", "--person", "lei")
    return data.decisions.tables["group_counts"].filter(group_name="F")["n"].item()


@pytest.mark.parametrize("her_cases, horizon", [(1, 0), (12, 0), (1, 100)])
def test_the_next_report_does_not_give_her_away(audit, her_cases, horizon):
    signed = signed_and_erased(audit, her_cases, outcome=OUTCOME | {"horizon_days": horizon})
    page = Page(report_data_of(audit.settings, None))
    counts = [row for row in page.data.restatements if row.group_name]
    assert [(row.figure, row.was, row.now) for row in counts] == [("few_cases", None, None)]
    assert signed - her_cases not in page.data.tables["group_counts"].filter(group_name="F")["n"]
    assert page.data.outcomes.period.name == ("2025-02..2025-03" if horizon else "2025-Q2")
    stated = page.findings.conclusion.lead.finding
    assert stated.rounded and not any(rate.total % 10 for rate in stated.groups) and "circa" in page.first
    assert "pochi casi, le cui cifre sono riservate" in page.text


def test_a_corrected_case_stays_hidden_after_the_next_final_report(audit):
    days = np.datetime64("2025-01-01") + np.arange(1200) % 180
    log = pl.DataFrame({"id": range(1200), "data": days, "gruppo": ["F", "M", "M"] * 400, "delibera": [0, 1] * 600})
    audit.configure(log={"id": "id", "time": "data"})
    records = []
    for name, rows, period in (("log.csv", log, Q1), ("log2.csv", log.head(1).with_columns(delibera=1), None)):
        audit.write(rows, name)
        audit.run("--as-of", "2025-07-15")
        data = report_data_of(audit.settings, period)
        records.append(make_record(data, read_published(audit.settings), {}, records))
        write_record(audit.settings, records[-1])
    for report in (data, report_data_of(audit.settings, None)):
        stated = report.gaps.verdicts[0].finding
        assert stated.period.months == 6 and stated.rounded


def test_the_signed_period_is_not_reported_again(audit):
    signed_and_erased(audit, 1)
    assert "the final report stands" in audit.equita("report", "--period", "2025-Q1")
    assert "the final report stands" in audit.equita("report", "--period", "2025-Q1", "--final", code=2)
    assert not list(audit.workspace.rglob("relazione*"))


def test_a_run_rounds_the_period_that_is_not_reported_again(audit):
    rows = [(at, "F" if at % 3 else "M", at % 7 < (2 if at % 3 else 5)) for at in range(1000)]
    audit.write(pl.DataFrame(rows, ["id", "gruppo", "delibera"], orient="row"))
    audit.configure(log={"id": "id"})
    audit.run()
    assert audit.sql("SELECT value FROM findings") == [(pytest.approx(191 / 666),)]
    data = report_data_of(audit.settings, None)
    write_record(audit.settings, make_record(data, read_published(audit.settings), {}, []))
    audit.equita("erase", "1")
    assert audit.sql("SELECT value FROM findings") == [(0.29,)]


def test_partitioned_files_are_listed_as_one(audit):
    for group, cases in (("F", 100), ("M", 120), ("Rarissimo", 1)):
        audit.write("delibera\n" + "1\n0\n" * cases, f"in/gruppo={group}/{group}.csv")
    audit.write("altro\n1\n", "in/gruppo=A/rotto.csv")
    audit.configure(log={"files": ["in/**"]})
    audit.run(code=3)
    page = Page(report_data_of(audit.settings, None))
    written = write_json(page.data, page.findings)
    assert "Rarissimo" not in page.html + written and "file rifiutati (1)" in page.first
    loads = {(row["status"], row["received"]) for row in json.loads(written)["tables"]["loads"]}
    assert loads == {("loaded", 442), ("refused", 0)}


def test_a_longer_span_gives_no_quarter_of_a_pooled_group_away(audit):
    third, fourth = {"A": (350, 150), "C": (12, 108), "D": (40, 20)}, {"A": (350, 150), "C": (1, 2), "D": (40, 20)}
    rows = [
        f"{day},{group},{yes},{n}\n"
        for day, groups in (("2025-08-10", third), ("2025-11-10", fourth))
        for group, cells in groups.items()
        for yes, n in zip((1, 0), cells, strict=True)
    ]
    audit.write("data,gruppo,delibera,casi\n" + "".join(rows))
    audit.configure(log={"time": "data", "count": "casi"})
    audit.run("--as-of", "2025-12-31")
    finding = report_data_of(audit.settings, None).gaps.verdicts[0].finding
    assert (finding.rates[0].group, finding.rates[0].total, finding.rates[0].value) == ("C", 120, 0.1)
