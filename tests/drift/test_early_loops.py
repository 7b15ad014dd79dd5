"""The early tests of feedback loops, scores in points and `loop_risk`, on real counts or the benchmark's."""

from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from pytest import approx
from store.nightly import night
from support import Audit

from equita.pipeline.core.monitor.history import histories
from equita.pipeline.core.monitor.loops.cutoff_jump import find_jump
from equita.pipeline.core.monitor.loops.loop_risk import latest_risk, loop_risk
from equita.pipeline.core.monitor.loops.score_history import with_scores
from equita.pipeline.core.monitor.run_monitor import run_monitor
from equita.pipeline.simulate.dates import LAST_DAY
from equita.pipeline.simulate.scenario_logs import simulate
from equita.pipeline.simulate.scenarios import SCENARIOS
from equita.reports.english.loop_risk import loop_risk_view
from equita.schemas.counts import BinnedCounts
from equita.schemas.periods import window_end

pytestmark = pytest.mark.slow

with pytest.MonkeyPatch.context() as patch:  # only for now: benchmarks/drift.py would hide this folder
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from drift_alerts import first_alerts, simulated_run
    from drift_counts import QuickCounts, in_points
    from drift_logs import own_sources

SOURCES = {source.name: source for source in own_sources()}
SPRING = date(2024, 6, 30)  # six months into the loops
EARLY = {"shadow": "shadow", "trained_on_own_log": True}


def risk_view(counts, spec, as_of):
    return loop_risk_view(loop_risk(counts, spec, as_of))["loop_risk"]


def benchmarked(name):
    """Return the plain log's `loop_risk`, the month of the first loop alert in each mode, and the history."""
    specs = SOURCES[name].specs("month", reports=False)
    run = simulated_run(SOURCES[name], 0, specs)
    (risk,) = loop_risk_view([latest_risk(run["plain"])])["loop_risk"].to_dicts()
    return risk, first_alerts(run), run["plain"]


@cache
def log_of(name, last_day=SPRING):
    log = simulate(replace(SCENARIOS[name], cases_a_month=1500), seed=0)
    return log.filter(pl.col("decided_on") <= last_day)


def as_points(log):
    return log.with_columns(pl.Series(name, in_points(log[name].to_numpy())) for name in ("score", "shadow"))


def count(folder, name, rows, as_of=SPRING, mode="plain", every="month", **changes):
    """Load and count as a run does. Return the monitor's counts and the spec."""
    audit, tables = Audit(folder), SOURCES[name].tables(mode, every)
    folder.mkdir(exist_ok=True)
    rows.write_parquet(folder / "log.parquet")
    tables["log"] |= {"files": ["log.parquet"], "id": None}
    audit.configure(**{table: tables.get(table, {}) | changes.get(table, {}) for table in tables | changes})
    return night(audit, as_of).monitor_counts, audit.settings.spec


def loops(counts, spec, as_of=SPRING):
    found = run_monitor(counts, spec, as_of, {}).candidates
    return {alert.group_name: alert for alert in found if alert.kind == "feedback_loop"}


def evidence(alert):
    return {item.evidence: item.value for item in alert.evidence}


@pytest.fixture(scope="module")
def policing(tmp_path_factory):
    return count(tmp_path_factory.mktemp("policing"), "policing", log_of("policing"), mode="shadow")


def test_shadow_names_the_loop_before_the_gap_has_drifted(policing):
    counts, spec = policing
    result = run_monitor(counts, spec, SPRING, {})
    assert "drift" not in {alert.kind for alert in result.candidates}
    alert = loops(counts, spec)["C"]
    assert date(2024, 1, 1) == alert.started_in < alert.raised_in and alert.gap_after < alert.gap_before < 0
    # The same from the rows: how much further the live score has fallen from the shadow in C than in A.
    score, shadow = pl.col("score"), pl.col("shadow")
    month = log_of("policing").filter(pl.col("decided_on").dt.month_start() == alert.raised_in)
    moved = dict(month.group_by("group").agg((score * (1 - shadow) / shadow / (1 - score)).log().mean()).rows())
    assert evidence(alert)["widens_gap"] == approx(moved["A"] - moved["C"], abs=1e-4)
    assert loops(counts, replace(spec, score=replace(spec.score, has_shadow=False))) == {}


def test_jump_is_what_a_patrol_adds_to_the_records(policing):
    (risk,) = risk_view(*policing, SPRING).to_dicts()
    # Before any retraining the scores are true chances, and without a patrol a fifth of the incidents is reported.
    first_year = log_of("policing").filter(pl.col("decided_on").dt.year() == 2023)
    cutoff = first_year["score"].quantile(0.6)
    assert (risk["shapes_records"], risk["basis"]) == (True, "jump")
    assert risk["ci_low"] < 0.8 * cutoff < risk["ci_high"] < risk["ci_low"] + 0.15
    log_odds, mean = np.log(first_year["score"] / (1 - first_year["score"])).to_numpy(), first_year["outcome"].mean()
    density = np.mean(abs(log_odds - np.log(cutoff / (1 - cutoff))) < 0.1) / 0.2
    assert risk["gain"] == approx(risk["jump"] * density / (mean * (1 - mean)), rel=0.1)


@pytest.mark.parametrize("coding", ["outcome inverted", "yes clears", "points that fall"])
def test_coding_of_the_log_changes_nothing(policing, tmp_path, coding):
    log, inverse = log_of("policing"), {name: 1 - pl.col(name) for name in ("score", "shadow")}
    rows, changes = {
        "outcome inverted": (
            log.with_columns(outcome=~pl.col("outcome"), **inverse),
            {"score": {"higher_means": "no"}, "outcome": {"yes_predicts": "no"}},
        ),
        "yes clears": (
            log.with_columns(decision=~pl.col("decision"), **inverse),
            {"outcome": {"yes_predicts": "no"}, "decision": {"yes_is": "adverse"}},
        ),
        "points that fall": (
            as_points(log).with_columns(-pl.col("score", "shadow") + 1000),
            {"score": {"is_probability": False, "higher_means": "no"}},
        ),
    }[coding]
    found, expected = loops(*count(tmp_path, "policing", rows, mode="shadow", **changes))["C"], loops(*policing)["C"]
    assert (found.raised_in, abs(found.gap_after)) == (expected.raised_in, approx(abs(expected.gap_after)))
    assert evidence(found) == approx(evidence(expected), rel=0.25 if "points" in coding else 0.1)


def test_no_look_uses_later_cases(tmp_path):
    changes = {"score": EARLY | {"is_probability": False}, "windows": {"every": "week"}}
    log = as_points(log_of("lending", date(2024, 9, 30)))
    late = loops(*count(tmp_path / "late", "lending", log, date(2024, 9, 30), **changes), date(2024, 9, 30))["C"]
    closed = window_end(late.raised_in, "week")
    so_far = log.filter(pl.col("decided_on") <= closed)
    assert loops(*count(tmp_path / "nightly", "lending", so_far, closed, **changes), closed)["C"] == replace(
        late, last_seen_in=late.raised_in
    )


def test_archived_counts_keep_the_bins(tmp_path):
    log = as_points(log_of("policing")).gather_every(10).with_columns(sex=pl.col("id") % 3 == 0)
    log = log.with_columns(
        pl.when(pl.col("id") % 7 > 0).then(pl.col("shadow")), group=pl.col("group").replace("B", "a")
    )
    changes = {
        "score": {"shadow": "shadow", "is_probability": False},
        "attributes": {"sex": {}},
        "policy": {"intersections": [["sex", "group"]]},
    }
    whole, _ = count(tmp_path / "whole", "policing", log, **changes)
    count(tmp_path / "kept", "policing", log, system={"retention_days": 400}, **changes)
    kept, _ = count(tmp_path / "kept", "policing", log, system={"retention_days": 90}, **changes)
    assert all(kept.tables[name].equals(whole.tables[name]) for name in ("cutoff_bins", "points_bins", "shadow_bins"))
    with_shadow = log.drop_nulls("shadow")
    cases = dict(whole.shadow_bins.filter(attribute="group").group_by("group_name").agg(pl.sum("n")).rows())
    assert cases == {"A": (with_shadow["group"] != "C").sum(), "C": (with_shadow["group"] == "C").sum()}


def test_log_that_cannot_be_tested_counts_no_bins(tmp_path):
    counts, spec = count(tmp_path, "policing", log_of("policing").head(200), log={"model_version": None})
    assert not isinstance(counts, BinnedCounts) and risk_view(counts, spec, SPRING).is_empty()


@pytest.mark.parametrize(
    ("every", "as_of", "column"),
    [
        ("month", date(2023, 1, 9), pl.col("score")),  # no window has closed
        ("day", date(2023, 1, 9), pl.lit(1.0).alias("score")),  # nor any block
        ("quarter", SPRING, pl.lit(None, pl.Float64).alias("shadow")),
    ],
)
@pytest.mark.parametrize("is_probability", [True, False])
def test_log_with_nothing_to_test_raises_no_loop(tmp_path, every, as_of, column, is_probability):
    rows = log_of("steady").gather_every(40).with_columns(column)
    counts, spec = count(
        tmp_path, "lending", rows, as_of, every=every, score=EARLY | {"is_probability": is_probability}
    )
    assert loops(counts, spec, as_of) == {}
    assert risk_view(counts, spec, as_of).select("basis", "question").rows() == [("outcomes_hidden", None)]


def test_checks_say_what_ran(tmp_path):
    def check(counts, spec, as_of):
        (row,) = (row for row in run_monitor(counts, spec, as_of, {}).coverage if row.check_name == "feedback_loop")
        return row.obstacle, row.groups_tested

    june = date(2023, 6, 30)
    counts, spec = count(tmp_path / "settled", "policing", log_of("policing-settled", june), june, "declared")
    assert check(counts, spec, june) == (None, 3)
    assert loops(counts, spec, june)["C"].gap_before is None
    assert (
        check(counts, replace(spec, score=replace(spec.score, trained_on_own_log=False)), june)[0] == "too_few_windows"
    )

    noise = as_points(log_of("policing").gather_every(5)).with_columns(pl.col("score").shuffle(0))
    counts, spec = count(tmp_path / "noise", "policing", noise, mode="points")
    assert check(counts, spec, SPRING) == ("score_not_probability", 0)
    assert risk_view(counts, spec, SPRING).select("shapes_records", "basis").row(0) == (None, "no_cutoff")


@pytest.mark.parametrize(
    ("column", "obstacle"),
    [
        (pl.lit(None, pl.Boolean).alias("outcome"), "too_few_cases"),
        (pl.lit(True).alias("decision"), "too_few_cases"),
        (pl.lit(0.5).alias("score"), "no_score"),
    ],
)
def test_log_in_which_no_loop_could_show_is_not_called_tested(tmp_path, column, obstacle):
    counts, spec = count(tmp_path, "policing", log_of("policing").gather_every(4).with_columns(column), score=EARLY)
    checks = {row.check_name: row.obstacle for row in run_monitor(counts, spec, SPRING, {}).coverage}
    assert checks["feedback_loop"] == obstacle
    assert risk_view(counts, spec, SPRING).select("shapes_records", "basis").row(0) == (None, "no_cutoff")


def test_jump_in_a_rare_outcome(tmp_path):
    found = pl.col("outcome") & pl.col("decision") & (pl.col("id") % 16 == 0)
    counts, spec = count(tmp_path, "policing", log_of("policing", LAST_DAY).with_columns(outcome=found), LAST_DAY)
    (risk,) = risk_view(counts, spec, LAST_DAY).to_dicts()
    assert risk["basis"] == "jump" and 0 < risk["jump"] < 0.03


def test_growing_loop_is_the_same_where_the_no_reveals_the_outcome(tmp_path):
    last_day = date(2025, 6, 30)
    log = log_of("lending", last_day)
    mirrored = log.with_columns(decision=~pl.col("decision"), score=1 - pl.col("score"))
    expected = loops(*count(tmp_path / "yes", "lending", log, last_day), last_day)["C"]
    outcome = {"observed_for": "no", "yes_predicts": "no"}
    found = loops(*count(tmp_path / "no", "lending", mirrored, last_day, outcome=outcome), last_day)["C"]
    assert found.raised_in == expected.raised_in
    assert evidence(found)["outruns_unselected"] == approx(evidence(expected)["outruns_selected"], rel=1e-3)


def test_copies_of_a_person_add_no_certainty(tmp_path):
    once = log_of("policing").gather_every(4)
    widths = []
    for copies in (1, 4):
        counts, spec = count(tmp_path / str(copies), "policing", pl.concat([once] * copies), log={"person": "id"})
        widths += risk_view(counts, spec, SPRING).select(pl.col("ci_high") - pl.col("ci_low")).row(0)
    assert widths[1] == approx(widths[0], rel=0.05)


@pytest.mark.parametrize("name", ["decaying-input-lender", "decaying-input-policing", "lowered-scores", "downturn"])
def test_look_alike_is_no_loop_whatever_is_logged(name):
    risk, firsts, _ = benchmarked(name)
    assert risk["shapes_records"]
    assert [firsts[mode] for mode in ("plain", "points", "shadow", "declared")] == [None] * 4


def test_scores_that_run_low_raise_a_question_and_no_alert():
    risk, firsts, _ = benchmarked("low-scores")
    assert "trained_on_own_log" in risk["question"] and not (firsts["plain"] or firsts["shadow"])


def test_outcomes_that_rise_to_meet_the_scores_are_no_loop(tmp_path):
    # From 2024 the export loses most cases with no incident, as that of COMPAS does. The scores never move.
    log = log_of("sound-policing")
    lost = (pl.col("decided_on").dt.year() == 2024) & ~pl.col("outcome") & (pl.col("id") % 3 > 0)
    counts, spec = count(tmp_path, "lending", log.filter(~lost), mode="declared")
    (risk,) = risk_view(counts, replace(spec, score=replace(spec.score, trained_on_own_log=False)), SPRING).to_dicts()
    assert risk["fit_to_records"] > 0.6 and not risk["question"] and loops(counts, spec) == {}


def test_gaming_is_not_taken_for_records_that_are_shaped():
    risk, _, history = benchmarked("gaming")
    jump = find_jump(history)
    assert jump.size[-2] > 4 * jump.error[-2]
    assert (risk["shapes_records"], risk["basis"]) == (None, "bunching")


def test_days_with_few_cases_do_not_look_gamed():
    spec = SOURCES["policing"].specs("day", reports=False)["plain"]
    counts = QuickCounts(log_of("policing", LAST_DAY), spec, LAST_DAY).under(spec)
    assert risk_view(counts, spec, LAST_DAY)["basis"].to_list() == ["jump"]


def test_urn_has_no_cutoff_and_is_found_as_it_grows():
    risk, firsts, _ = benchmarked("urn")
    assert risk["basis"] == "no_cutoff" and firsts["plain"] > date(2024, 1, 1)


@pytest.mark.parametrize(
    ("name", "mode", "every"),
    [("late-outcomes", "reports", "month"), ("lending", "shadow", "week"), ("policing", "points", "month")],
)
def test_benchmark_counts_are_the_pipelines(tmp_path, name, mode, every):
    log = log_of(name, LAST_DAY).gather_every(3)
    counts, spec = count(tmp_path, name, as_points(log) if mode == "points" else log, LAST_DAY, mode, every)
    real, quick = (
        with_scores(histories(each, spec, LAST_DAY, {}), each)[0]
        for each in (counts, QuickCounts(log, spec, LAST_DAY).under(spec))
    )
    assert np.array_equal(real.new_versions, quick.new_versions)
    assert np.array_equal(real.released_midway, quick.released_midway)
    assert np.allclose(quick.cutoff_sums, real.cutoff_sums, atol=1e-2) and real.cutoff_sums.any()
    for column, values in quick.cells.items():
        if mode == "reports" or not column.startswith(("explored", "reported")):  # which the other modes never read
            assert np.allclose(values, real.cells[column], atol=1e-3), column
