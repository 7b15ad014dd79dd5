"""With log.person, intervals, verdicts and the level alert allow for people who come back."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import polars as pl
import pytest
from measure.people_logs import SETTINGS, by_person, panel, returning_log
from polars.testing import assert_frame_equal
from scipy import stats
from store.nightly import expire
from support import Audit

from equita.pipeline import audit as audit_frame
from equita.pipeline.core.count import person_rows
from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.people import sums_over_spans
from equita.pipeline.core.monitor.run_monitor import run_monitor
from equita.pipeline.core.suppress.suppression import Suppression
from equita.pipeline.store import count_store, load_files, open_store
from equita.schemas.person_sums import OF_WHOLE_GROUP, excess

AS_OF = date(2025, 12, 31)
PANEL = {"id": "id", "person": "cliente", "time": "giorno"}
YES, POSITIVE, SCORE = pl.col("delibera") == 1, pl.col("esito") == 1, pl.col("punteggio")
DEFINITIONS = {
    "selection_rate": (YES, pl.lit(True)),
    "base_rate": (POSITIVE, pl.lit(True)),
    "tpr": (YES, POSITIVE),
    "fpr": (YES, ~POSITIVE),
    "ppv": (POSITIVE, YES),
    "npv": (~POSITIVE, ~YES),
    "accuracy": (YES == POSITIVE, pl.lit(True)),
    "mean_score_positive": (SCORE, POSITIVE),
    "mean_score_negative": (SCORE, ~POSITIVE),
}


def counted(audit, as_of=AS_OF, monitor=False):
    with open_store(audit.settings) as store:
        load_files(store, audit.settings)
        expire(store, audit.settings, as_of)
        counted = count_store(store, audit.settings, as_of)
    return counted.monitor_counts if monitor else counted.counts


def prepared(audit, cases, **settings):
    audit.configure(**settings)
    audit.write(cases)
    return audit


def variance(row):
    mean = row["total"] / row["cases"]
    k2, kn, n2 = row["pair_products"] + row["squares"], row["pair_total"] + row["total"], row["pairs"] + row["cases"]
    return (k2 - 2 * mean * kn + mean**2 * n2) / row["cases"] ** 2


def width(table, **where):
    low, high = table.filter(**where).select("ci_low", "ci_high").row(0)
    return high - low


@pytest.fixture(scope="module")
def returning(tmp_path_factory):
    audit = prepared(Audit(tmp_path_factory.mktemp("people")), log := returning_log(), **SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(person_rows, "_FETCH_ROWS", 700)  # so that people straddle batches
        counts = counted(audit)
    overall = counts.map_windows(lambda frame: frame.filter(grain="all"))
    spec = audit.settings.spec
    return (
        log,
        counts,
        spec,
        measure(overall, spec),
        measure(replace(overall, person_sums=overall.person_sums[:0]), spec),
    )


def test_the_sums_give_the_variance_over_people(returning):
    log, counts, *_ = returning
    log = log.with_columns(pl.format("{}+{}", "gruppo", "fascia").alias("gruppo+fascia"))
    lengths = {"year": "1y", "quarter": "1q", "month": "1mo"}
    sums = counts.person_sums
    checked = pl.concat([sums.filter(OF_WHOLE_GROUP, grain="all"), sums.sample(250, seed=0)])
    for row in checked.iter_rows(named=True):
        value, among = DEFINITIONS[row["metric"]]
        cases = log.filter(among, pl.col(row["attribute"]) == row["group_name"])
        if row["window_start"]:
            cases = cases.filter(pl.col("giorno").dt.truncate(lengths[row["grain"]]) == row["window_start"])
        if row["segment"]:
            cases = cases.filter(prodotto=row["segment"])
        if row["score_low"] is not None:
            cases = cases.filter((SCORE * 1000).round().clip(0, 999) // 100 == round(row["score_low"] * 10))
        people, mean, expected = by_person(cases, value)
        assert (row["people"], row["cases"]) == (people, cases.height), row
        assert (row["total"] / row["cases"], variance(row)) == pytest.approx((mean, expected), abs=1e-9), row


@pytest.mark.parametrize("metric", DEFINITIONS)
def test_an_interval_is_about_as_wide_as_that_variance_asks(returning, metric):
    log, _, _, figures, _ = returning
    value, among = DEFINITIONS[metric]
    expected = np.sqrt(sum(by_person(log.filter(among, gruppo=group), value)[2] for group in "AB"))
    assert 0.97 < width(figures["gaps"], group_name="B", metric=metric) / (2 * 1.96 * expected) < 1.07


def test_every_view_with_an_interval_is_wider(returning):
    log, _, _, figures, independent = returning
    for view in ("group_metrics", "gaps", "adjusted_gaps", "calibration", "conflicts", "representation"):
        wider = (figures[view]["ci_high"] - figures[view]["ci_low"]) / (
            independent[view]["ci_high"] - independent[view]["ci_low"]
        )
        assert wider.min() > 0.999 and wider.median() > 1.2, view
    share = np.sqrt(by_person(log, pl.col("gruppo") == "A")[2])
    assert width(figures["representation"], group_name="A") == pytest.approx(2 * 1.96 * share, rel=0.04)
    where = {"group_name": "B", "metric": "selection_rate"}  # the product is random, so it explains nothing
    assert 1 <= width(figures["adjusted_gaps"], **where) / width(figures["gaps"], **where) < 1.5


def test_people_who_appear_once_get_the_same_figures_as_cases(audit):
    log = returning_log(60).with_columns(cliente=pl.when(pl.col("id") % 3 > 0).then("id"))
    counts = counted(prepared(audit, log, **SETTINGS)).map_windows(lambda rows: rows.filter(pl.col("grain") != "month"))
    plain = measure(replace(counts, person_sums=counts.person_sums.clear()), audit.settings.spec)
    for name, table in measure(counts, audit.settings.spec).items():
        assert_frame_equal(table, plain[name], check_exact=True)


def test_few_people_get_a_t_quantile_and_min_cases_counts_people(audit):
    log = pl.DataFrame({"cliente": range(16), "gruppo": ["A", "B"] * 8, "delibera": [1] * 8 + [0] * 8, "n": 1000})
    counts = counted(prepared(audit, log, log={"person": "cliente", "count": "n"}))
    figures = measure(counts, audit.settings.spec)
    effective = 7 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 7)) ** 2
    expected = 1.96 / np.sqrt(effective + 1.96**2)  # Wilson's width at one half
    assert width(figures["group_metrics"], group_name="A", metric="selection_rate") == pytest.approx(expected, rel=1e-3)
    assert figures["criteria"].filter(role="chosen").select("verdict", "reason").row(0) == (
        "not_assessable",
        "too_few_cases",
    )


def test_a_pool_is_exact_unless_people_move_and_then_errs_wide(returning):
    log, counts, *_ = returning
    pools = {("gruppo", "A"): "x", ("gruppo", "B"): "x", ("fascia", "alta"): "x", ("fascia", "bassa"): "x"}
    pooled = Suppression(shown_as=pools).counts(counts).person_sums
    rows = pooled.filter(OF_WHOLE_GROUP, grain="all", metric="selection_rate", group_name="x")
    moving, settled = rows.iter_rows(named=True)
    people, _, expected = by_person(log, YES)
    assert (settled["people"], variance(settled)) == (people, pytest.approx(expected))
    assert moving["people"] <= people and expected <= variance(moving) < 2 * expected


def test_a_span_of_windows_never_overstates_its_people(returning):
    log, counts, *_ = returning
    first, last = date(2024, 6, 1), date(2025, 5, 1)
    sums = counts.person_sums.filter(OF_WHOLE_GROUP, attribute="gruppo", group_name="A", metric="selection_rate")
    months = pl.date_range(first, last, "1mo", eager=True)
    parts = pl.DataFrame({"attribute": "gruppo", "newest": last, "window_start": months})
    span = sums_over_spans(sums, parts, "month").with_columns(excess=excess()).row(0, named=True)
    cases = log.filter(pl.col("giorno").is_between(first, date(2025, 5, 31)), gruppo="A")
    people, mean, expected = by_person(cases, YES)
    assert span["people"] <= people
    assert 0.9 < (1 + span["excess"] / cases.height) * mean * (1 - mean) / cases.height / expected < 1.5


@pytest.mark.parametrize(("yes", "person", "alerts"), [(14, None, 1), (14, "cliente", 0), (2, "cliente", 1)])
def test_the_level_alert_counts_people(audit, yes, person, alerts):
    prepared(audit, panel({"A": 26, "B": yes}, 30), log=PANEL | {"person": person}, policy={"min_cases": 30})
    found = run_monitor(counted(audit, monitor=True), audit.settings.spec, AS_OF, {}).candidates
    assert sum(candidate.kind == "level" for candidate in found) == alerts


def test_retention_leaves_the_sums_as_they_were(audit, returning):
    log, before, *_ = returning
    after = counted(prepared(audit, log, **SETTINGS, system={"retention_days": 400}))
    assert_frame_equal(after.person_sums, before.person_sums)


def test_cases_that_come_after_the_archived_ones_are_not_taken_for_new_people(audit):
    log = panel({"A": 24, "B": 18}, 24)
    audit.configure(log=PANEL, system={"retention_days": 100})
    for night, as_of in enumerate((date(2023, 8, 31), date(2024, 4, 30), date(2024, 12, 31))):
        audit.write(log.filter(pl.col("giorno") <= as_of), f"log-{night}.csv")
        log = log.filter(pl.col("giorno") > as_of)
        counts = counted(audit, as_of)
    for row in counts.person_sums.iter_rows(named=True):
        mean = row["total"] / row["cases"]
        assert row["people"] == 40 and 0.999 < variance(row) / (mean * (1 - mean) / 40) < 1.1, row


def test_a_new_intersection_takes_the_worst_of_its_archived_windows(audit, returning):
    log, before, *_ = returning
    retained = SETTINGS | {"system": {"retention_days": 400}}
    counted(prepared(audit, log, **retained | {"policy": {}}))
    audit.configure(**retained)
    after, truth = (c.person_sums.filter(attribute="gruppo+fascia") for c in (counted(audit), before))
    assert (after["people"] <= truth["people"]).all() and (after["pairs"] >= truth["pairs"]).all()


def test_cases_archived_before_log_person_come_back_as_the_others_do(audit):
    as_of, retained = date(2024, 12, 31), {"retention_days": 200}
    counted(prepared(audit, panel({"A": 24, "B": 18}, 24), log=PANEL | {"person": None}, system=retained), as_of)
    audit.configure(log=PANEL, system=retained)
    for row in counted(audit, as_of).person_sums.iter_rows(named=True):
        mean = row["total"] / row["cases"]
        assert row["people"] <= 40 and variance(row) > 0.999 * mean * (1 - mean) / 40, row


def test_a_final_report_keeps_the_sums_and_verifies(audit):
    prepared(audit, panel({"A": 24, "B": 18}, 6), log=PANEL)
    audit.run()
    audit.equita("report", "--period", "2023-Q2", "--final")
    (record,) = (audit.workspace / "records").glob("*.json")
    stored = json.loads(record.read_text())
    assert stored["shown_counts"][0]["person_sums"]["people"] == [40, 40]
    (low, *_), (high, *_) = (stored["shown_figures"][0]["gaps"][end] for end in ("ci_low", "ci_high"))
    assert 0.38 < high - low < 0.48
    audit.equita(
        "verify", next(name for name in (audit.workspace / n for n in stored["files"]) if name.suffix == ".html")
    )


def test_a_case_under_way_counts_for_its_person_though_its_other_group_has_no_case():
    rows = pl.DataFrame({"chi": [1, 1, 1, 2], "sesso": "F", "area": ["Nord", None, None, "Nord"], "cv": 1})
    tables = {
        "log": {"person": "chi"},
        "decision": {"column": "delibera", "undecided": [""], "yes_is": "favourable"},
        "stages": {"cv": {}},
        "attributes": {"sesso": {}, "area": {}},
        "policy": {"criterion": "demographic_parity", "tolerance": 0.05},
    }
    sums = audit_frame(rows.with_columns(delibera=pl.Series([1, None, None, 0])), tables)["person_sums"]
    assert sums.filter(attribute="sesso", metric="stage:cv").select("cases", "people", "pairs").row(0) == (4, 2, 6)
