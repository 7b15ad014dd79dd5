"""Remedies start from the system as it is today, and there are options for a gap on any criterion."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from pytest import approx
from remedies.logs import calibrated_groups, mitigated, rates
from report.reading import Page
from support import OUTCOME

from equita.pipeline.core.remedies.recent_months import first_recent_month
from equita.pipeline.runner.reporting import report_data_of
from equita.pipeline.store import open_store
from equita.pipeline.store.register.remedy_results import remedy_tables, save_remedy_results
from equita.schemas.periods import shift


def monthly_counts(shares_of_yes, size):
    """From January 2023: group A always gets half yeses, group B these shares. Half of all outcomes are positive."""
    rng, rows = np.random.default_rng(3), []
    for month, share in enumerate(shares_of_yes):
        for group, chance in (("A", 0.5), ("B", share)):
            start, yes = shift(date(2023, 1, 1), "month", month), int(rng.binomial(size, chance))
            rows.append(("month", start, "gruppo", group, size, yes, size // 2, 0, 0, size // 2))
    columns = ["grain", "window_start", "attribute", "group_name", "n", "selected", "tp", "fp", "fn", "tn"]
    return pl.DataFrame(rows, columns, orient="row")


@pytest.mark.parametrize(
    ("shares", "size", "log", "expected"),
    [
        ([0.4] * 36, 2000, {}, None),
        ([0.4] * 36, 2000, {"model_version": "modello"}, date(2025, 1, 1)),
        ([0.4] * 30 + [0.2] * 6, 2000, {}, date(2025, 7, 1)),
        ([0.9] * 34 + [0.1] * 2, 100, {}, date(2025, 8, 1)),  # five months hold 500 of each outcome
        ([0.4] * 34 + [0.1] * 2, 10, {}, None),
    ],
    ids=["steady", "versions", "step", "few outcomes", "small log"],
)
def test_recent_months(audit, shares, size, log, expected):
    audit.configure(log={"time": "data"} | log, outcome=OUTCOME)
    found = first_recent_month(monthly_counts(shares, size), audit.settings.spec, date(2025, 12, 31))
    assert found == expected


@pytest.mark.slow
def test_todays_system_is_the_recent_one_and_a_gap_outside_the_chosen_criterion_has_options(audit):
    old = calibrated_groups(6000, (("A", 3, 3), ("B", 3, 3))).with_columns(data=pl.lit("2024-01-15"))
    new = calibrated_groups(3000, seed=1).with_columns(data=pl.lit("2024-05-15"))
    settings = {"log": {"time": "data"}, "policy": {"criterion": "predictive_parity"}}
    assert "6,000 cases from 2024-05-15" in mitigated(audit, pl.concat([old, new]), "--as-of", "2024-06-30", **settings)
    share = (new.filter(gruppo="B")["punteggio"] >= 0.5).mean()
    assert rates(audit, "none")["B"]["selection_rate"] == approx(share, abs=0.01)

    page = Page(report_data_of(audit.settings, None))
    assert "6.000 casi, con decisioni dal 15 maggio 2024" in page.section("leve")
    *_, option = page.findings.remedies.on("gruppo", "demographic_parity").options
    after = rates(audit, "thresholds", "demographic_parity")
    assert option.closes and option.uses_group
    assert [(c.group, c.after) for c in (*option.gains, *option.loses)] == [
        (g, after[g]["selection_rate"]) for g in "BA"
    ]

    with open_store(audit.settings) as store:  # results that were stored before the dates were
        tables = remedy_tables(store, audit.settings)
        undated = tables["mitigation"].drop("first_day", "last_day", "model_versions")
        save_remedy_results(store, audit.settings, tables | {"mitigation": undated})
        older = remedy_tables(store, audit.settings)
    assert older["remedies"].equals(tables["remedies"]) and older["mitigation"]["first_day"].to_list() == [None] * 3
