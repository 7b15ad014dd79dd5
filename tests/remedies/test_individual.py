"""Tests the individual fairness check: the neighbour search, the published counts and the exported pairs."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from remedies.logs import applicants, exported, mitigated, reasons

from equita.pipeline.core.remedies.neighbours import Distance, near_pairs
from equita.pipeline.runner.publish import read_published
from equita.schemas.views.remedies import NEIGHBOURS

pytestmark = pytest.mark.slow

# The logistic curve's slope is a quarter at most, so the true score obeys this distance.
DISTANCE = {"reddito": {"weight": 0.3, "scale": 1}, "patrimonio": {"weight": 0.6, "scale": 2}}


def check(audit, log, distance=DISTANCE, more=None, **tables):
    settings = {"id": "pratica", "features": list(distance)} | (more or {})
    return mitigated(audit, log, log=settings, individual={"features": distance}, outcome=None, **tables)


def pairs(audit):
    return pl.read_csv(exported(audit, "pairs.csv"), separator=";", decimal_comma=True)


def breaking(audit):
    return dict(audit.sql("SELECT neighbours, sum(breaking) / sum(pairs) FROM individual_fairness GROUP BY 1"))


def test_a_clean_log_has_no_breaking_pair(audit):
    check(audit, applicants(1500))
    assert breaking(audit) == {"same_group": 0, "other_groups": 0}
    assert audit.sql("SELECT sum(pairs) FROM individual_fairness") == [(1500 * NEIGHBOURS,)]
    assert pairs(audit).height == 0


def test_a_planted_pair_is_exported_and_published_nowhere(audit):
    twins = {"pratica": ["GEMELLO-1", "=GEMELLO-2"], "gruppo": ["A", "B"], "reddito": [9.0, 9.1], "patrimonio": 9.0}
    log = pl.concat([applicants(1500), pl.DataFrame(twins | {"punteggio": [0.99, 0.2]})], how="diagonal")
    check(audit, log)
    (pair,) = pairs(audit).to_dicts()
    assert {pair["id_a"], pair["id_b"]} == {"GEMELLO-1", "'=GEMELLO-2"}
    assert (pair["distance"], pair["difference"]) == approx((0.03, 0.79))
    assert audit.sql("SELECT DISTINCT neighbours, breaking FROM individual_fairness WHERE breaking") == [
        ("other_groups", 1)
    ]
    assert not any("GEMELLO" in table.write_csv() for table in read_published(audit.settings).values())


def penalised(log, column, value):
    return log.with_columns(pl.col("punteggio") * pl.when(pl.col(column) == value).then(0.5).otherwise(1))


def test_a_penalty_on_one_group_shows_only_across_groups(audit):
    check(audit, penalised(applicants(1500), "gruppo", "B"))
    assert breaking(audit)["same_group"] == 0
    assert breaking(audit)["other_groups"] > 0.7
    agreement = dict(audit.sql("SELECT neighbours, sum(agreeing) / sum(pairs) FROM individual_fairness GROUP BY 1"))
    assert agreement["same_group"] > agreement["other_groups"] + 0.2


def test_cases_scored_by_different_models_are_not_compared(audit):
    check(audit, penalised(applicants(1500), "rumore", "x"), more={"model_version": "rumore"})
    assert breaking(audit) == {"same_group": 0, "other_groups": 0}


def test_a_scale_on_words_is_a_settings_error(audit):
    check(audit, applicants(100), {"rumore": {"weight": 0.5}})
    audit.write((audit.folder / "equita.toml").read_text().replace("0.5}}}", '0.5, "scale" = 1}}}'), "equita.toml")
    audit.run()
    assert "individual.features.rumore has a scale" in audit.equita("mitigate", code=2)


def test_a_distance_under_which_nobody_is_alike(audit):
    check(audit, applicants(200), {"reddito": {"weight": 1, "scale": 1e-7}})
    assert reasons(audit)["individual_fairness"] == "no_near_pairs"


@given(st.integers(0, 1000), st.integers(1, 6), st.sampled_from([0.05, 0.4, 1.0]))
def test_the_index_finds_the_neighbours_that_a_search_of_all_pairs_does(seed, values, weight):
    rng = np.random.default_rng(seed)
    numbers, codes = rng.normal(size=(80, 2)), rng.integers(0, values, 80)
    found = near_pairs(Distance(numbers, [(codes, weight)]), np.zeros(80), np.zeros(80, bool), np.arange(80), rng)
    apart = abs(numbers[:, None] - numbers).sum(2) + weight * (codes[:, None] != codes) + 9 * np.eye(80)
    nearest = np.sort(apart)[:, :NEIGHBOURS]
    assert np.sort(found.distance) == approx(np.sort(nearest[nearest < 1]))


def test_identical_cases_do_not_all_get_the_same_neighbours():
    alike = Distance(np.zeros((2000, 1)), [])
    found = near_pairs(alike, np.zeros(2000), np.zeros(2000, bool), np.arange(2000), np.random.default_rng(0))
    assert np.bincount(found.neighbour).max() < 5 * NEIGHBOURS
