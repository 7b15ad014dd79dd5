"""Page one's rule, on logs whose answer can be worked out by hand."""

from datetime import date
from itertools import product
from types import SimpleNamespace

import polars as pl
import pytest
from support import OUTCOME

from equita.pipeline import audit
from equita.pipeline.core.conclude import search
from equita.pipeline.core.conclude.pockets import pockets_among
from equita.pipeline.core.measure.judging import judge
from equita.schemas.vocabulary import Reason

SETTINGS = {
    "log": {"time": "day", "count": "n"},
    "decision": {"column": "yes", "yes_is": "favourable"},
    "attributes": {"group": {"reference": "A"}},
    "policy": {"criterion": "demographic_parity", "tolerance": 0.05},
}


def concluded(yeses_of_b, cases=100):
    """Each group has `cases` a month, up to December 2025. Half of A's get a yes."""
    months = [date(2025 - ago // 12, 12 - ago % 12, 10) for ago in reversed(range(len(yeses_of_b)))]
    rows = [
        (day, group, yes, own if yes else cases - own)
        for day, of_b in zip(months, yeses_of_b, strict=True)
        for group, own in (("A", cases // 2), ("B", of_b))
        for yes in (True, False)
    ]
    return audit(pl.DataFrame(rows, ["day", "group", "yes", "n"], orient="row"), SETTINGS, "2025-12-31")


def test_a_lasting_gap_that_no_quarter_shows_is_stated_on_all_its_months():
    result = concluded([40] * 36)
    assert set(result["criteria"].filter(grain="quarter", role="chosen")["verdict"]) == {"inconclusive"}
    stated = result["findings"].select("first_day", "last_day", "gap").row(0)
    assert stated == (date(2023, 1, 1), date(2025, 12, 31), pytest.approx(-0.1))


@pytest.mark.parametrize("last_quarter, standing", [(50, "within"), (40, "inconclusive"), (25, "beyond")])
def test_older_months_do_not_average_a_new_gap_away(last_quarter, standing):
    assert concluded([50] * 33 + [last_quarter] * 3)["conclusion"]["standing"].item() == standing


def test_an_inconclusive_page_says_what_it_could_have_shown_and_when_it_will():
    """A half-width of 5 points at 97.5% takes about 0.5 × (2.24 / 0.05)² = 1,005 cases a group: 12 months."""
    row = concluded([45] * 6, cases=90)["conclusion"].row(0, named=True)
    assert (row["standing"], row["enough_on"]) == ("inconclusive", date(2026, 6, 30))
    assert row["smallest_gap"] == pytest.approx(0.05 + 2.24 * (0.5 / 540) ** 0.5, abs=0.002)


@pytest.mark.parametrize("stopped, standing", [("", "within"), ("B", "inconclusive"), ("AB", "inconclusive")])
def test_older_outcomes_do_not_vouch_for_a_period_that_has_none(stopped, standing):
    rows = [
        (date(2025, month, 10), group, yes, None if month > 6 and group in stopped else outcome, 500)
        for month, group, yes, outcome in product(range(1, 13), "AB", (True, False), (True, False))
    ]
    tables = {"outcome": OUTCOME, "policy": {"criterion": "equal_opportunity", "tolerance": 0.05}}
    result = audit(
        pl.DataFrame(rows, ["day", "group", "yes", "esito", "n"], orient="row"), SETTINGS | tables, "2025-12-31"
    )
    assert result["conclusion"]["standing"].item() == standing


@pytest.mark.parametrize(
    "blank, yeses_of_b, standing, asks_for_cases",
    [
        ((22, 17), 6050, "within", False),  # too few to matter
        ((15, 24), 6050, "inconclusive", False),  # as few, but measurably behind
        ((290, 210), 6050, "inconclusive", False),  # over 2% of the cases
        ((22, 17), 5600, "inconclusive", True),  # the declared groups are themselves undecided
    ],
)
def test_a_few_undeclared_cases_hold_up_no_verdict_and_more_ask_for_no_cases(
    blank, yeses_of_b, standing, asks_for_cases
):
    counts = {"A": (6000, 4000), "B": (yeses_of_b, 10_000 - yeses_of_b), None: blank}
    rows = [(date(2025, 12, 1), group, not at, n) for group, own in counts.items() for at, n in enumerate(own)]
    result = audit(pl.DataFrame(rows, ["day", "group", "yes", "n"], orient="row"), SETTINGS, "2025-12-31")
    row = result["conclusion"].row(0, named=True)
    assert (row["standing"], row["enough_on"] is not None) == (standing, asks_for_cases)


@pytest.mark.parametrize("others", [{"B": 1500, None: 12}, dict.fromkeys("BCDEFGHIJK", 500)])
def test_a_large_group_with_no_outcome_rules_out_green_beside_any_wide_pair(others):
    rows = [
        (date(2025, 12, 1), group, yes, None if group == "Z" else outcome, n)
        for (group, n), yes, outcome in product(({"A": 1500, "Z": 1500} | others).items(), (True, False), (True, False))
    ]
    tables = {"outcome": OUTCOME, "policy": {"criterion": "equal_opportunity", "tolerance": 0.05}}
    frame = pl.DataFrame(rows, ["day", "group", "yes", "esito", "n"], orient="row")
    assert audit(frame, SETTINGS | tables, "2025-12-31")["conclusion"].select("standing", "reason").row(0) == (
        "inconclusive",
        "group_not_assessable",
    )


@pytest.mark.parametrize("months, judged_anew", [(3, 0), (12, 1)])
def test_the_period_s_own_row_is_not_judged_again(monkeypatch, months, judged_anew):
    compared = []
    monkeypatch.setattr(search, "judge", lambda comparison: compared.append(comparison) or judge(comparison))
    assert concluded([500] * months, cases=1000)["conclusion"]["standing"].item() == "within"
    assert sum(not isinstance(own, Reason) for own in compared) == judged_anew


def test_a_pocket_repeats_neither_the_average_nor_another():
    """The average shows F's gap in the shop. It hides X's gap online, which the intersection only echoes."""
    pair = {"metric": "selection_rate", "reference": "M", "verdict": "beyond", "side": -1.0, "dimension": "canale"}
    cells = [("sesso", "F", "negozio"), ("sesso", "X", "web"), ("sesso+area", "X+Sud", "web"), ("area", "Sud", "posta")]
    gaps = pl.DataFrame([pair | dict(zip(("attribute", "group_name", "level"), cell, strict=True)) for cell in cells])
    averages = pl.concat([gaps.head(1), gaps.tail(1).with_columns(side=1.0)])
    spec = SimpleNamespace(groupings={"sesso": ("sesso",), "area": ("area",), "sesso+area": ("sesso", "area")})
    assert pockets_among(gaps, averages, spec)["group_name"].to_list() == ["X", "Sud"]
