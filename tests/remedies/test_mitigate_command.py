"""Tests `equita mitigate` end to end: skipped analyses, sampling, stored results and exports."""

import stat
import subprocess
import sys

import polars as pl
import pytest
from pytest import approx
from remedies.logs import applicants, calibrated_groups, exported, mitigated, rates, reasons
from support import OUTCOME, Audit

from equita.pipeline.core.remedies import sample
from equita.schemas.views.remedies import RETRAINED, VIEWS

pytestmark = pytest.mark.slow

EVERYTHING = {
    "log": {"id": "pratica", "features": ["reddito", "cap"]},
    "individual": {"features": {"reddito": {"weight": 0.1, "scale": 1}}},
}


def results(audit):
    return {view.name: audit.sql(f"FROM {view.name}") for view in VIEWS}


@pytest.mark.parametrize(
    ("tables", "reason"),
    [
        ({"outcome": None}, "no_outcome"),
        ({"outcome": OUTCOME | {"observed_for": "yes"}}, "outcomes_hidden"),
        ({"outcome": OUTCOME | {"horizon_days": 365}}, "outcomes_pending"),
    ],
)
def test_without_outcomes_all_is_done_that_needs_none(audit, tables, reason):
    log = applicants(400).with_columns(data=pl.lit("2024-03-01"))
    mitigated(
        audit, log, "--as-of", "2024-06-30", **EVERYTHING | tables | {"log": EVERYTHING["log"] | {"time": "data"}}
    )
    assert reasons(audit) == {"remedies": None, "proxies": None, "individual_fairness": None}
    assert audit.sql("SELECT reason FROM remedy_summary WHERE remedy = 'stand_in'") == [(reason,)]
    assert {path.name for path in (audit.workspace / "exports").iterdir()} == {"pairs.csv", "thresholds.json"}


@pytest.mark.parametrize(
    "log",
    [
        applicants(3),
        applicants(90),
        applicants(400).with_columns(gruppo=pl.lit("A")),
        applicants(400).with_columns(esito=1),
        applicants(400).with_columns(esito=None),
        applicants(400).with_columns(punteggio=0.1),
        applicants(400).with_columns(punteggio=0.9),
        applicants(400).with_columns(reddito=None, cap=None),
    ],
    ids=["three", "few", "one group", "one outcome", "no outcomes", "all no", "all yes", "blank features"],
)
def test_a_degenerate_log_gets_a_figure_or_a_reason_for_everything(audit, log):
    mitigated(audit, log, **EVERYTHING)
    tried = audit.sql("SELECT DISTINCT remedy, criterion FROM remedies")
    assert sorted(tried) == sorted(audit.sql("SELECT remedy, criterion FROM remedy_summary WHERE reason IS NULL"))
    assert bool(tried) == (reasons(audit)["remedies"] is None)


def test_weights_by_id_are_the_published_ones(audit):
    log = applicants(600).with_columns(rumore=pl.col("rumore").replace({"x": "X ", "z": None}))
    attributes = {"attributes": {"gruppo": {}, "rumore": {}}, "policy": {"intersections": [["gruppo", "rumore"]]}}
    output = mitigated(audit, log, log={"id": "pratica"}, score=None, decision={"column": "esito"}, **attributes)
    assert "the log has no score" in output
    weighted = pl.read_parquet(exported(audit, "weights.parquet")).join(log, left_on="id", right_on="pratica")
    assert weighted.height == 600
    for name, parts in {"gruppo": ["gruppo"], "gruppo+rumore": ["gruppo", "rumore"]}.items():
        expected = pl.len().over(parts) * pl.len().over("esito") / (600 * pl.len().over(*parts, "esito"))
        assert weighted[f"weight_{name}"].to_list() == approx(weighted.select(expected).to_series().to_list())


def test_results_outlive_a_run_but_not_a_change_of_settings(audit):
    mitigated(audit, calibrated_groups(300), "--as-of", "2024-01-31")
    before = results(audit)
    audit.run("--as-of", "2024-02-29")
    assert results(audit) == before
    assert str(before["mitigation"][0][1]) == "2024-01-31"
    audit.write((audit.folder / "equita.toml").read_text().replace("0.05", "0.1"), "equita.toml")
    assert "equita run" in audit.equita("mitigate", code=2)
    audit.run()
    assert not any(results(audit).values())


def test_mitigate_before_any_run_says_what_to_do(audit):
    audit.configure()
    assert "equita run" in audit.equita("mitigate", code=1)
    assert not audit.workspace.exists()


@pytest.mark.parametrize("id_column", ["pratica", None])
def test_a_sample_does_not_depend_on_the_order_of_loading(tmp_path, monkeypatch, id_column):
    monkeypatch.setattr(sample, "MAX_FOR_REMEDIES", 700)
    monkeypatch.setattr(sample, "MAX_OF_EVERYONE", 400)
    log, found = applicants(1500), []
    for name, rows in (("straight", log), ("shuffled", log.sample(fraction=1, shuffle=True, seed=2))):
        audit = Audit(tmp_path / name)
        audit.write(rows[:500], "log2.csv")
        output = mitigated(audit, rows[500:], **EVERYTHING | {"log": EVERYTHING["log"] | {"id": id_column}})
        found.append((results(audit), [path.read_bytes() for path in sorted((audit.workspace / "exports").iterdir())]))
    assert found[0] == found[1]
    assert "a sample of" in output
    assert audit.sql("SELECT cases, sampled FROM mitigation WHERE analysis = 'remedies'") == [
        (1500, approx(700, abs=70))
    ]


def test_a_billion_cases_in_count_rows_are_sampled_case_by_case(audit, monkeypatch):
    monkeypatch.setattr(sample, "MAX_FOR_REMEDIES", 20_000)
    log = calibrated_groups(5000).group_by("gruppo", pl.col("punteggio").round(1), "esito").agg(n=pl.len() * 100_000)
    mitigated(audit, log, log={"count": "n"})
    published = audit.by_group("value", "group_metrics", "metric = 'tpr'")
    assert {name: row["tpr"] for name, row in rates(audit, "none").items()} == approx(published, abs=0.005)


def test_exports_are_private_and_erasure_reaches_them(audit):
    mitigated(audit, applicants(600).with_columns(pl.col("pratica").replace("P7", "DA-CANCELLARE")), **EVERYTHING)
    files = [exported(audit, name) for name in ("pairs.csv", "weights.parquet", "thresholds.json")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    assert b"DA-CANCELLARE" in files[0].read_bytes()
    exported(audit, ".pairs.csv.partial").write_text("DA-CANCELLARE")
    audit.equita("erase", "DA-CANCELLARE")
    assert list((audit.workspace / "exports").iterdir()) == files[2:]
    audit.equita("mitigate")
    assert "DA-CANCELLARE" not in pl.read_parquet(files[1])["id"]
    assert not any(b"DA-CANCELLARE" in path.read_bytes() for path in audit.workspace.rglob("*") if path.is_file())


def test_the_base_install_does_all_that_needs_no_model(audit):
    mitigated(audit, applicants(600), **EVERYTHING)
    with_extra = rates(audit, "thresholds", "equalized_odds")
    program = "import sys; sys.modules.update(sklearn=None, threadpoolctl=None); "
    program += "from equita.pipeline.cli import main; main(['mitigate'])"
    done = subprocess.run([sys.executable, "-c", program], cwd=audit.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert 'pip install ".[mitigate]"' in done.stderr
    assert reasons(audit) == {"remedies": None, "proxies": "extra_missing", "individual_fairness": None}
    assert audit.sql("SELECT remedy FROM remedy_summary WHERE reason = 'extra_missing'") == [(r,) for r in RETRAINED]
    assert rates(audit, "thresholds", "equalized_odds") == with_extra
    assert pl.read_parquet(exported(audit, "weights.parquet")).height == 600
