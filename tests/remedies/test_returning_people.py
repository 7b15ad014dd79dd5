"""With log.person, `equita mitigate` keeps each person's cases together, and counts them as one person's."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from measure.people_logs import SETTINGS, by_person, returning_log
from support import Audit

from equita.pipeline.core.remedies import sample as sampling
from equita.pipeline.core.remedies.evaluation import Evaluation, EvaluationSet, Predictions
from equita.pipeline.core.remedies.features import Feature
from equita.pipeline.core.remedies.neighbours import Distance, near_pairs
from equita.pipeline.core.remedies.proxies import find_proxies
from equita.pipeline.core.remedies.weighted_cases import GroupIndex, weight_cases
from equita.pipeline.store import cases, open_store
from equita.schemas.views.remedies import NEIGHBOURS

AS_OF = date(2025, 12, 31)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """The log, its spec, a sample of about half of it, and that sample's weighted cases."""
    audit, log = Audit(tmp_path_factory.mktemp("people")), returning_log(2400)
    audit.configure(**SETTINGS)
    audit.write(log)
    audit.run("--as-of", AS_OF)
    spec, counts = audit.settings.spec, audit.frame("FROM group_counts")
    with open_store(audit.settings) as store, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sampling, "MAX_FOR_REMEDIES", log.height // 2)
        sample = sampling.sample_for_remedies(cases(store, audit.settings, AS_OF), counts, spec, AS_OF)
    return log, spec, sample, weight_cases(sample.rows, spec)


def test_a_person_is_wholly_in_or_out_of_a_sample_and_in_one_half(drawn):
    log, _, sample, weighted = drawn
    in_log = dict(log["cliente"].drop_nulls().value_counts().rows())
    for rows in (sample.rows, sample.head(1000).rows):
        assert dict(rows["person"].drop_nulls().value_counts().rows()).items() < in_log.items()
    fitting, held_out = (sample.rows["person"][half.row] for half in weighted.halves())
    assert not set(fitting.drop_nulls()) & set(held_out.drop_nulls())
    assert len(fitting) == pytest.approx(len(held_out), rel=0.05)


@pytest.mark.parametrize("criterion", ["demographic_parity", "predictive_parity", "class_balance"])
def test_held_out_intervals_are_as_wide_as_the_variance_over_people(drawn, criterion):
    log, spec, sample, weighted = drawn
    half, groups = weighted.halves()[1], GroupIndex.from_names("gruppo", sample.rows["attribute_0"])
    gap = Evaluation(EvaluationSet(half, groups, spec, np.arange(10) / 10), Predictions()).judge(criterion)
    value, among = {
        "selection_rate": ("delibera", {}),
        "ppv": ("esito", {"delibera": 1}),
        "mean_score_positive": ("punteggio", {"esito": 1}),
        "mean_score_negative": ("punteggio", {"esito": 0}),
    }[gap["metric"]]
    rows = log.filter(pl.col("id").is_in(sample.rows["id"][half.row].cast(int).implode()), **among)
    spread = np.sqrt(sum(by_person(rows.filter(gruppo=group), pl.col(value))[2] for group in "AB"))
    z = 2.24 if criterion == "class_balance" else 1.96  # its 5% is divided between two metrics
    assert gap["ci_high"] - gap["ci_low"] == pytest.approx(2 * z * spread, rel=0.05)


def test_a_band_with_a_hundred_cases_of_fewer_people_is_not_judged(drawn):
    _, spec, sample, weighted = drawn
    half, groups = weighted.halves()[1], GroupIndex.from_names("gruppo", sample.rows["attribute_0"])
    bands = np.arange(10) / 10
    assert Evaluation(EvaluationSet(half, groups, spec, bands), Predictions()).judge("calibration")["gap"] is None


def test_a_feature_that_only_tells_people_apart_is_no_proxy():
    person = np.repeat(np.arange(150), 10)
    groups = GroupIndex.from_names("gruppo", pl.Series(np.random.default_rng(0).choice(["A", "B"], 150)[person]))
    address = [Feature.read("indirizzo", pl.Series([f"via {p}" for p in person]))]
    assert all(row["is_proxy"] for row in find_proxies(address, groups, np.arange(1500), 30))
    assert [row["is_proxy"] for row in find_proxies(address, groups, person, 30)] == [False] * 4


def test_nobody_is_their_own_neighbour():
    random, person = np.random.default_rng(0), np.repeat(np.arange(20), 25)
    points = Distance(random.random((20, 2))[person] / 10, [])
    pairs = near_pairs(points, np.zeros(500), np.zeros(500, bool), person, random)
    assert (person[pairs.case] != person[pairs.neighbour]).all()
    assert (np.bincount(pairs.case) == NEIGHBOURS).all()
