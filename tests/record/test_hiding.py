"""Small groups: what reaches a report must not depend on their own figures."""

import json
from itertools import product

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space
from support import OUTCOME, SCORE

from equita.pipeline.core.suppress.pools import cells_to_withhold, groups_to_pool
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.schemas.periods import Period
from equita.schemas.views.remedies import INDIVIDUAL_FAIRNESS, MITIGATION, PROXIES

CROSSED = {"attributes": {"gruppo": {}, "area": {}}, "policy": {"intersections": [["gruppo", "area"]]}}


def shown(audit, period=None):
    data = report_data_of(audit.settings, period)
    counts = data.decisions.tables["group_counts"]
    return data, dict(counts.select("group_name", "n").rows())


def write_crossed(audit, cells):
    rows = [(*cell.split("+"), case % 2) for cell, cases in cells.items() for case in range(cases)]
    audit.write(pl.DataFrame(rows, ["gruppo", "area", "delibera"], orient="row"))
    audit.configure(**CROSSED)
    audit.run()


def test_moving_cases_between_pooled_groups_changes_nothing_in_the_report(audit):
    reports = []
    for workspace, small, partner in (("one", (3, 0, 0, 0), (37, 30, 20, 50)), ("two", (0, 1, 1, 2), (40, 29, 19, 48))):
        audit.write_tables({"grande": (200, 50, 50, 200), "medio": partner, "raro": small})
        audit.configure(system={"workspace": workspace}, outcome=OUTCOME)
        audit.run()
        data, sizes = shown(audit)
        assert sizes == {"grande": 500, "gruppi riuniti": 140}
        assert [(pool.members, pool.unnamed) for pool in data.pools] == [(("medio",), 1)]
        tables = dict(data.decisions.tables)
        assert "weights" not in tables | data.whole_log
        del tables["criteria"]  # verdicts are reached before pooling, on purpose
        reports.append((data.counts_sha256, {name: table.rows() for name, table in tables.items()}))
    assert reports[0] == reports[1]


def test_pooling_never_softens_a_verdict(audit):
    audit.write_tables({"a": (4500, 0, 0, 500), "b": (4500, 0, 0, 500), "raro": (0, 0, 0, 4)})
    audit.configure()
    audit.run()
    chosen = shown(audit)[0].decisions.tables["criteria"].filter(role="chosen")
    assert chosen.select("verdict", "reason", "gap").row(0) == ("inconclusive", "hidden_groups", None)


def test_two_groups_pooled_into_one_are_not_called_one_group(audit):
    audit.write_tables({"a": (45, 0, 0, 50), "raro": (0, 0, 0, 4)})
    audit.configure()
    audit.run()
    assert shown(audit)[0].decisions.tables["criteria"].filter(role="chosen")["reason"].item() == "too_few_cases"


def test_a_log_of_three_people_shows_no_group(audit):
    audit.write("gruppo,delibera\na,1\na,0\nb,1\n")
    audit.configure()
    audit.equita("run")
    data, sizes = shown(audit)
    assert sizes == {}
    assert [(pool.members, pool.unnamed, pool.shown) for pool in data.pools] == [((), 2, False)]


def test_an_intersection_crosses_the_pool_so_that_its_large_member_cannot_be_subtracted(audit):
    write_crossed(audit, {"F+Nord": 40, "F+Sud": 40, "M+Nord": 50, "M+Sud": 50, "X+Sud": 2})
    crossed = {name: n for name, n in shown(audit)[1].items() if "+" in name}
    assert crossed == {"M+Nord": 50, "M+Sud": 50, "gruppi riuniti+Nord": 40, "gruppi riuniti+Sud": 42}


def test_a_small_cell_takes_with_it_the_cells_that_would_give_it_away(audit):
    cells = {"F+Nord": 90, "F+Centro": 30, "F+Sud": 2, "M+Nord": 80, "M+Centro": 40, "M+Sud": 50}
    write_crossed(audit, cells)
    assert {name for name in shown(audit)[1] if "+" in name} == {"F+Nord", "M+Nord"}


def test_a_group_that_is_small_only_in_the_previous_period_is_left_out_of_the_comparison(audit):
    months = {"2025-01-10": {"a": 50, "b": 2}, "2025-02-10": {"a": 50, "b": 50}}
    audit.write(
        "data,gruppo,delibera\n"
        + "".join(f"{day},{group},1\n" * n for day, groups in months.items() for group, n in groups.items())
    )
    audit.configure(log={"time": "data"})
    audit.run("--as-of", "2025-02-28")
    data, sizes = shown(audit, Period.parse("2025-02"))
    assert sizes == {"a": 50, "b": 50}
    assert data.previous_decisions is None
    assert data.trend["gaps"]["window_start"].dt.month().unique().to_list() == [2]


def test_an_intersection_whose_withheld_cell_stood_alone_before_is_left_out_of_the_comparison(audit):
    large = {"F,Nord": 90, "M,Nord": 80, "M,Sud": 50, "M,Centro": 40}
    months = {"2025-01-10": large | {"F,Sud": 2}, "2025-02-10": large | {"F,Sud": 2, "F,Centro": 30}}
    rows = (f"{day},{cell},1\n" * n for day, cells in months.items() for cell, n in cells.items())
    audit.write("data,gruppo,area,delibera\n" + "".join(rows))
    audit.configure(log={"time": "data"}, **CROSSED)
    audit.run("--as-of", "2025-02-28")
    before = shown(audit, Period.parse("2025-02"))[0].previous_decisions.tables["group_counts"]
    assert set(before["attribute"]) == {"gruppo", "area"}


def test_no_group_carries_its_own_dates_or_the_figures_of_an_alert_on_its_pool(audit):
    rows = ["2025-01-10,a,1\n" * 400, "2025-01-11,b,0\n" * 300, "2025-01-12,c,1\n" * 500, "2025-01-13,raro,1\n"]
    audit.write("data,gruppo,delibera\n" + "".join(rows))
    audit.configure(log={"time": "data"})
    audit.run("--as-of", "2025-01-31")
    data = shown(audit)[0]
    assert data.decisions.tables["groups"].select("first_day", "last_day").n_unique() == 1
    assert data.whole_log["alerts"].select("kind", "gap_after", "detail").rows() == [("level", None, None)]


size = st.sampled_from([0, 1, 2, 4, 5, 9, 30, 200])


@given(st.integers(1, 6).flatmap(lambda groups: st.lists(st.tuples(*[size] * groups), min_size=1, max_size=2)))
def test_nothing_shown_is_small_in_any_period(sizes):
    sizes = np.array(sizes)
    pooled = groups_to_pool(sizes, 5)
    for period in sizes:
        assert all(n == 0 or n >= 5 for n in period[~pooled])
        assert period[pooled].sum() == 0 or period[pooled].sum() >= min(5, period.sum())


@given(st.lists(size.filter(bool), min_size=12, max_size=12))
def test_no_small_cell_can_be_solved_from_the_margins(sizes):
    cells, sizes = list(product("abc", "wxyz")), np.array(sizes)
    withheld = cells_to_withhold(cells, sizes[None], 5, np.zeros(12, bool))
    if withheld is None or not withheld.any():
        assert (withheld is None) == (sizes < 5).any()
        return
    known = [[name in cell for cell in cells] for name in "abcwxyz"] + list(np.eye(12)[~withheld])
    free_to_move = abs(null_space(np.array(known, float))).sum(1) > 1e-9
    assert free_to_move[sizes < 5].all()


def test_raising_hide_below_hides_a_small_sample_of_the_remedies_without_running_them_again(audit):
    random = np.random.default_rng(0)
    groups = np.repeat(["a", "b", "c"], [700, 700, 240])
    score = random.uniform(size=len(groups))
    outcome = (random.uniform(size=len(groups)) < score).astype(int)
    decision = (score > np.where(groups == "c", 0.8, 0.5)).astype(int)
    audit.write(pl.DataFrame({"gruppo": groups, "punteggio": score, "delibera": decision, "esito": outcome}))
    audit.configure(score=SCORE, outcome=OUTCOME)
    audit.run()
    audit.equita("mitigate")
    views = ("remedies", "roc_curves", "remedy_gaps")
    assert all("c" in audit.frame(f"FROM {view}")["group_name"] for view in views)

    audit.configure(score=SCORE, outcome=OUTCOME, policy={"hide_below": 150})  # c has 120 held-out cases
    audit.equita("report")
    tables = json.loads((audit.workspace / "reports/all/relazione.json").read_bytes())["tables"]
    assert {row["group_name"] for row in tables["group_counts"]} == {"a", "b", "c"}
    for view in views:
        named = {row.get(column) for row in tables[view] for column in ("group_name", "reference")}
        assert named - {None} == {"a", "b"}


def test_proxies_and_near_pairs_of_a_group_that_is_small_in_their_sample_are_left_out(audit):
    audit.write_tables({"a": (400, 100, 100, 300), "b": (40, 10, 10, 40)})
    audit.configure(policy={"hide_below": 20})
    audit.run()
    sampled = [{"attribute": "gruppo", "group_name": group, "cases": n} for group, n in (("a", 20), ("b", 19))]
    published = read_published(audit.settings) | {
        "mitigation": MITIGATION.frame([{"analysis": "proxies", "cases": 1000, "sampled": 190}]),
        "proxies": PROXIES.frame(sampled),
        "individual_fairness": INDIVIDUAL_FAIRNESS.frame(sampled),
    }
    tables = report_data_of(audit.settings, None, published=published).tables
    assert [tables[view]["group_name"].to_list() for view in ("proxies", "individual_fairness")] == [["a"], ["a"]]
