"""Gaps by level: the counts agree with the rows, a pocket is a finding, and noise is not."""

import numpy as np
import polars as pl
import pytest
from incidents.planted import BY_SEX, SETTINGS, causes, month, night, planted, prepare, women_online
from scipy.stats import binomtest

from equita.pipeline.core.count import aggregation, split_sums


def test_a_pocket_that_the_average_hides(audit):
    shifts = {"web": 0.2, "filiale": -0.2, "agente": 0}
    log = planted(lambda _, sex, area, channel: shifts[channel] * (sex == "F"), range(4), release=2)
    respelled = pl.when(pl.col("data") == month(0)).then(pl.col("canale", "sesso").str.to_uppercase())
    prepare(audit, log.with_columns(respelled.otherwise(pl.col("canale", "sesso"))))
    gaps = night(audit, 3)["gap_breakdown"].filter(grain="all", attribute="sesso", metric="selection_rate")
    verdicts = {"web": "beyond", "filiale": "beyond", "agente": "within", "v1": "within", "v2": "within"}
    assert dict(gaps.select("level", "verdict").rows()) == verdicts | {"Nord": "within", "Sud": "within"}

    def rate(sex):
        own = log.filter(canale="web", sesso=sex)
        return binomtest(own.filter(delibera=1)["n"].sum(), own["n"].sum())

    web, women, men = gaps.filter(level="web").row(0, named=True), rate("F"), rate("M")
    low, high = women.proportion_ci(0.99, "wilson").low, men.proportion_ci(0.99, "wilson").high  # five levels tried
    gap = women.statistic - men.statistic
    assert (web["dimension"], web["gap"]) == ("canale", pytest.approx(gap))
    assert web["ci_low"] == pytest.approx(gap - np.hypot(women.statistic - low, high - men.statistic))


def test_noise_in_many_levels_is_no_finding(audit):
    rng = np.random.default_rng(0)
    columns = {"gruppo": ["A", "B"], "filiale": [f"f{number}" for number in range(200)], "delibera": [0, 1]}
    audit.write(pl.DataFrame({name: rng.choice(values, 20_000) for name, values in columns.items()}))
    audit.configure(log={"breakdown": ["filiale"], "segment": "filiale"}, policy={"tolerance": 0.01})
    gaps = night(audit)["gap_breakdown"].filter(metric="selection_rate")
    assert gaps.height == 200
    assert (gaps["gap"].abs() > 0.01 + 1.96 * gaps["standard_error"]).any(), "each alone would be a finding"
    assert "beyond" not in gaps["verdict"]


def test_archived_cases_keep_their_levels(audit):
    prepare(audit, log := planted(women_online), system={"retention_days": 60}, **BY_SEX)
    night(audit, 8)
    tables = night(audit)
    by_month = tables["breakdown_counts"].filter(grain="month")
    for column in ("canale", "versione"):
        expected = log.group_by("data", "sesso", column).agg(pl.sum("n"), yes=pl.col("n").dot("delibera"))
        found = by_month.filter(dimension=column).select("window_start", "group_name", "level", "n", "selected")
        assert sorted(found.rows()) == sorted(expected.rows())
    assert causes(tables, named=True)["level"].to_list() == ["web"]


def test_a_few_people_who_come_back_are_no_pocket(audit):
    """Online, two people have 200 cases each; at the branch, nobody comes back."""
    rows = [(group, "web", group, int(group == "A")) for group in "AB" for _ in range(200)]
    rows += [(group, "filiale", f"{group}{i}", int(i % 4 < 2 + (group == "A"))) for group in "AB" for i in range(400)]
    audit.write(pl.DataFrame(rows, ["gruppo", "canale", "cliente", "delibera"], orient="row"))
    audit.configure(log={"person": "cliente", "breakdown": ["canale"]})
    gaps = night(audit)["gap_breakdown"].filter(metric="selection_rate")
    assert gaps.select("level", "people", "verdict").rows() == [
        ("filiale", 400, "beyond"),
        ("web", 1, "not_assessable"),
    ]


def test_a_large_breakdown_is_coarser_and_keeps_its_newest_windows(audit, monkeypatch, capsys):
    monkeypatch.setattr(aggregation, "MAX_CELLS", 200)
    monkeypatch.setattr(split_sums, "MAX_PUBLISHED_CELLS", 80)
    prepare(audit, planted(women_online), log=SETTINGS["log"] | {"model_version": None})
    tables = night(audit)
    assert "by quarter at the finest" in capsys.readouterr().err
    windows = (
        tables["breakdown_counts"]
        .filter(attribute="sesso+area", dimension="canale")
        .filter(pl.col("grain").is_in(["quarter", "month"]))["window_start"]
    )
    assert set(windows) == {month(9), month(12), month(15)}
    assert set(tables["alert_causes"].filter("named")["level"]) == {"web"}
