"""A score band or segment with fewer people than `hide_below` is not in a report, and cannot be worked out from it."""

import json
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypdf import PdfReader
from scipy.linalg import null_space
from support import OUTCOME, SCORE, Audit

from equita.pipeline.core.suppress.strata import safe_cells

HIDE_BELOW = 7
# (group, segment, score, people). B's barca is withheld to protect A's; its studio, just at the limit, is not.
CELLS = [
    ("A", "auto", 0.15, 300),
    ("A", "casa", 0.55, 200),
    ("A", "barca", 0.95, HIDE_BELOW - 1),
    ("A", "moto", 0.35, 1),
    ("B", "auto", 0.15, 250),
    ("B", "casa", 0.55, 150),
    ("B", "barca", 0.95, HIDE_BELOW),
    ("B", "studio", 0.75, HIDE_BELOW),
    ("A", "studio", 0.75, 20),
]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("small_cells"))
    rows = [(*cell, int(cell[2] > 0.5), person % 2) for *cell, people in CELLS for person in range(people)]
    audit.write(pl.DataFrame(rows, ["gruppo", "prodotto", "punteggio", "delibera", "esito"], orient="row"))
    audit.configure(log={"segment": "prodotto"}, score=SCORE, outcome=OUTCOME, policy={"hide_below": HIDE_BELOW})
    audit.equita("run")
    return audit


def from_json(audit, view):
    (path,) = audit.workspace.rglob("relazione.json")
    return pl.DataFrame(json.loads(path.read_bytes())["tables"][view])


def from_pdf(audit, view):
    (path,) = audit.workspace.rglob("relazione.pdf")
    return pl.read_csv(PdfReader(path).attachments[f"{view}.csv"][0], separator=";", decimal_comma=True)


@pytest.mark.parametrize("read", [from_json, from_pdf])
@pytest.mark.parametrize("view", ["score_counts", "calibration", "segment_counts"])
def test_small_cells_are_left_out_and_the_others_kept(reported, view, read):
    assert reported.frame(f"SELECT n FROM {view} WHERE n > 0")["n"].min() < HIDE_BELOW  # there is something to hide
    shown = read(reported, view)
    assert shown["n"].min() >= HIDE_BELOW
    assert sorted(shown["n"]) == [HIDE_BELOW, 20, 150, 200, 250, 300]


def test_an_adjusted_gap_that_rests_on_a_withheld_cell_keeps_only_its_verdict(reported):
    adjusted = from_json(reported, "adjusted_gaps").filter(metric="selection_rate")
    verdict = reported.by_group("verdict", "adjusted_gaps", "metric = 'selection_rate'")["B"]
    assert adjusted.select("gap", "coverage", "verdict", "reason").row(0) == (None, None, verdict, "hidden_groups")
    assert reported.by_group("coverage", "adjusted_gaps", "metric = 'selection_rate'") == {
        "B": pytest.approx(940 / 941)
    }


GROUPS, AREAS, STRATA = "FMX", "ns", range(4)
CROSSED = {"attributes": {"gruppo": {}, "area": {}}, "policy": {"intersections": [["gruppo", "area"]]}}
PARTS = {"gruppo": [*GROUPS], "area": [*AREAS], "gruppo+area": [f"{g}+{a}" for g, a in product(GROUPS, AREAS)]}


def members(group, strata=STRATA):
    """Which of the log's finest cells, in the order of [group, area, stratum], a row adds up."""
    return np.array([set(group.split("+")) <= {g, a} and s in strata for g, a, s in product(GROUPS, AREAS, STRATA)])


def solved_small_cells(sizes, groups_shown, cells_shown):
    """The small cells, and small remainders of a group, that some combination of the shown rows gives."""
    known = [members(group) for group in groups_shown] + [members(group, [s]) for group, s in cells_shown]
    free = null_space(np.array(known, float))
    groups = [group for names in PARTS.values() for group in names]
    sums = [(group, [s]) for group in groups for s in STRATA]
    sums += [(group, [s for s in STRATA if (group, s) not in cells_shown]) for group in groups]
    small = [cell for cell in sums if 0 < members(*cell) @ sizes.ravel() < 5]
    return [cell for cell in small if np.allclose(members(*cell) @ free, 0)]


@pytest.fixture(scope="module")
def crossed_spec(tmp_path_factory):
    audit = Audit(tmp_path_factory.mktemp("crossed"))
    audit.configure(**CROSSED)
    return audit.settings.spec


@given(st.lists(st.sampled_from([0, 0, 1, 2, 5, 9, 40, 40, 90]), min_size=24, max_size=24))
def test_no_small_cell_of_any_table_follows_from_the_cells_kept(crossed_spec, sizes):
    sizes = np.array(sizes)
    sizes[::4] += 5  # no group is small
    rows = [(of, group, s, int(members(group, [s]) @ sizes)) for of in PARTS for group in PARTS[of] for s in STRATA]
    cells = pl.DataFrame(rows, ["attribute", "group_name", "segment", "n"], orient="row").filter(pl.col("n") > 0)
    kept = safe_cells(cells, "segment", crossed_spec)
    assert solved_small_cells(sizes, set(cells["group_name"]), kept["group_name", "segment"].rows()) == []
    assert cells["n"].min() < 5 or kept.height == cells.height


def test_no_small_cell_of_either_period_can_be_solved_from_the_json(audit):
    random, rows, truth = np.random.default_rng(0), [], {}
    for day in ("2025-01-01", "2025-04-01"):
        cases = random.integers(8, 40, (3, 2, 4))
        cases[random.integers(3), :, random.integers(4)] = random.integers(1, 3, 2)
        labelled = cases.copy()
        labelled[random.integers(3), :, random.integers(4)] = 1
        truth[day] = {"segment_counts": cases, "score_counts": cases, "calibration": labelled}
        for (g, a, s), n in np.ndenumerate(cases):
            outcomes = [i % 2 if i < labelled[g, a, s] else None for i in range(n)]
            rows += [(day, GROUPS[g], AREAS[a], s, s / 10 + 0.05, s % 2, outcome) for outcome in outcomes]
    columns = ["data", "gruppo", "area", "prodotto", "punteggio", "delibera", "esito"]
    audit.write(pl.DataFrame(rows, columns, orient="row"))
    audit.configure(log={"time": "data", "segment": "prodotto"}, score=SCORE, outcome=OUTCOME, **CROSSED)
    audit.equita("run", "--as-of", "2025-07-15")
    for day, views in truth.items():
        groups = from_json(audit, "group_counts").filter(window_start=day)["group_name"]
        for view, sizes in views.items():
            stratum = pl.col("segment") if view == "segment_counts" else (pl.col("score_low") * 10).round()
            cells = from_json(audit, view).filter(window_start=day).select("group_name", stratum.cast(int)).rows()
            assert cells
            assert solved_small_cells(sizes, groups, cells) == []
