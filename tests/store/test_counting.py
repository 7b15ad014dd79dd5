"""Counting: sums against plain Python, group names, references, score bands and limits."""

import random
from collections import Counter
from datetime import date

import polars as pl
import pytest
from pandera.errors import SchemaError
from store import sample
from store.nightly import AS_OF, night
from support import OUTCOME, SCORE

from equita.pipeline.core.count import aggregation, grouping, split_sums
from equita.pipeline.store import cases, open_store
from equita.schemas.count_checks import check_counts
from equita.schemas.counts import Counts
from equita.schemas.errors import UsageError

POINTS = {"column": "punteggio", "is_probability": False}


def write(audit, **columns):
    size = len(next(iter(columns.values())))
    audit.write(pl.DataFrame({"gruppo": ["A"] * size, "delibera": [1] * size} | columns))


def bands(done):
    return done.counts.score_counts.filter(grain="all").select("score_low", "score_high", "n").rows()


@pytest.mark.parametrize(
    ("seed", "rules"), [(0, {}), (1, {"observed_for": "yes", "yes_predicts": "no"}), (2, {"observed_for": "no"})]
)
def test_any_order_and_splitting_gives_the_counts_of_plain_python(audit, seed, rules):
    rng, rows, as_of, apart = random.Random(seed), sample.draw(seed), date(2025, 5, 1), seed != 1
    audit.configure(**sample.settings(**rules, files=["esiti*"] if apart else None))
    outcome_columns = ["esito", "il", "segnalato"]
    files = []
    for prefix in ("log", "esiti") if apart else ("log",):
        delivered = rng.sample(rows, len(rows)) + rng.sample(rows, 40)
        cuts = [0, *sorted(rng.sample(range(1, len(delivered)), 2)), len(delivered)]
        for part in range(3):
            frame = sample.frame(delivered[cuts[part] : cuts[part + 1]])
            if apart:
                frame = frame.drop(outcome_columns) if prefix == "log" else frame.select("id", *outcome_columns)
            files.append((frame, f"{prefix}{rng.randrange(10**6)}.csv"))
    for frame, name in files[:1] + files[-2:]:
        audit.write(frame, name)
    night(audit, as_of)
    for frame, name in files:
        audit.write(frame, name)
    done = night(audit, as_of)
    sample.assert_counts_are(
        done.counts.group_counts, sample.expected(rows, audit.settings.spec.grains, as_of, **rules)
    )
    sample.assert_counts_are(
        done.monitor_counts.group_counts, sample.expected(rows, ["week"], as_of, **rules, on_time=True)
    )


def test_bands_segments_versions_and_cases_agree_with_the_groups(audit):
    audit.configure(**sample.settings())
    rows = sample.draw(7)
    audit.write(sample.frame(rows))
    done = night(audit)
    key = ["grain", "window_start", "attribute", "group_name"]
    for counts in (done.counts, done.monitor_counts):
        groups = counts.group_counts
        assert (
            counts.segment_counts.group_by(key)
            .agg(pl.sum("n", "tp", "tn"))
            .sort(key)
            .equals(groups.select(*key, "n", "tp", "tn"))
        )
        assert counts.score_counts.group_by(key).agg(pl.sum("n", "positives")).sort(key).rows() == (
            groups.filter(pl.col("scored") > 0).select(*key, "scored", "scored_positive").rows()
        )
    march = [row for row in rows if row["modello"] == "v3"]
    days = [row["data"] for row in march]
    assert done.counts.model_versions.filter(grain="quarter", model_version="v3").rows() == [
        ("quarter", date(2025, 1, 1), "v3", sum(row["n"] for row in march), min(days), max(days))
    ]
    with open_store(audit.settings) as store:
        people = cases(store, audit.settings, AS_OF).pl()
    hits = people.group_by("attribute_0").agg(pl.sum("n"), tp=pl.col("n").filter("selected", "positive").sum())
    assert {group: tuple(cells) for group, *cells in hits.rows()} == done.by_group("n", "tp")
    assert people["case_key"].is_unique().all()
    broken = done.counts.group_counts.with_columns(pl.col("tp") + 1)
    with pytest.raises(SchemaError, match="add up to n"):
        check_counts(Counts.from_tables(done.counts.tables | {"group_counts": broken}))


def test_spellings_make_one_group_under_the_commonest(audit):
    audit.configure(log={"segment": "gruppo"})
    write(audit, gruppo=["FORLÌ", "Forlì", "Forli\u0300 ", "b", "B", "STRASSE", "straße", None, "Non Dichiarato"])
    done = night(audit)
    assert done.by_group("n") == {"Forlì": 3, "B": 2, "STRASSE": 2, "non dichiarato": 2}
    assert dict(done.counts.segment_counts.select("segment", "n").rows()) == done.by_group("n")
    assert done.monitor_counts.group_counts.is_empty()
    with open_store(audit.settings) as store:
        assert Counter(cases(store, audit.settings, AS_OF).pl()["attribute_0"]) == done.by_group("n")


def test_crossed_groups_that_would_read_alike_stay_apart(audit):
    audit.configure(attributes={"gruppo": {}, "area": {}}, policy={"intersections": [["gruppo", "area"]]})
    write(audit, gruppo=["A+", "A", "A", "65+"], area=["B", "+B", "+B", "B"])
    done = night(audit)
    assert done.by_group("n", attribute="gruppo+area") == {'"A+"+"B"': 1, '"A"+"+B"': 2, "65++B": 1}
    assert done.counts.intersection_parts.filter(group_name="65++B")["part_group"].to_list() == ["65+", "B"]
    # The references are A and B (a tie, by name: +B), so their crossing exists.
    assert done.counts.references == {"gruppo": "A", "area": "+B", "gruppo+area": '"A"+"+B"'}


def test_the_reference_is_the_largest_declared_group_and_is_kept(audit):
    audit.configure()
    write(audit, gruppo=["B", "B", "A", None, None, None])
    assert night(audit).counts.references == {"gruppo": "B"}
    write(audit, gruppo=["b", "A", "A"])
    assert night(audit).counts.references == {"gruppo": "b"}
    audit.configure(attributes={"gruppo": {"reference": "a"}})
    assert night(audit).counts.references == {"gruppo": "A"}
    audit.configure(attributes={"gruppo": {"reference": "Z"}})
    with pytest.raises(UsageError, match="Choose one of: A, b"):
        night(audit)


def test_a_reference_with_no_case_yet_has_a_stand_in(audit, capsys):
    audit.configure(log={"time": "data"}, attributes={"gruppo": {"reference": "B"}})
    write(audit, gruppo=["A", "B"], data=["2025-01-01", "2025-06-01"])
    assert night(audit, date(2025, 1, 1)).counts.references == {"gruppo": "A"}
    assert "stands in" in capsys.readouterr().err
    assert night(audit, date(2024, 1, 1)).counts.group_counts.is_empty()


@pytest.mark.parametrize("higher_means", ["yes", "no"])
def test_a_tenth_opens_its_band(audit, higher_means):
    audit.configure(score=SCORE | {"higher_means": higher_means})
    write(audit, punteggio=[tenth / 10 for tenth in range(11)])
    assert bands(night(audit)) == [(tenth / 10, (tenth + 1) / 10, 1 + (tenth == 9)) for tenth in range(10)]


def test_a_short_scale_keeps_its_values_and_huge_sums_are_exact(audit):
    audit.configure(score=POINTS | {"higher_means": "no"}, outcome=OUTCOME, log={"count": "n"})
    write(audit, punteggio=[-2.5, 7.0, 1e9, 3.0], n=[1, 2, 10**10, 0], esito=[0, 0, 1, 1])
    done = night(audit)
    assert bands(done) == [(-2.5, -2.5, 1), (7, 7, 2), (1e9, 1e9, 10**10)]
    sums = done.by_group("score_sum_negative", "score_sum_positive", "score_squares_positive")
    assert sums == {"A": pytest.approx((11.5, 1e19, 1e28), rel=1e-15)}


def test_points_get_narrow_round_bands_whatever_the_outliers(audit):
    audit.configure(score=POINTS)
    scores = [*range(-200, 600), 999_999, -50_000]
    write(audit, punteggio=scores)
    found = bands(night(audit))
    assert [n for low, high, n in found] == [sum(low <= score < high for score in scores) for low, high, _ in found]
    assert sum(n for *_, n in found) == len(scores)
    assert {high - low for low, high, _ in found[1:-1]} in ({10}, {20})


def test_a_hundred_groups_work_and_an_id_is_refused_at_once(audit):
    audit.configure()
    write(audit, gruppo=[f"provincia {number}" for number in range(500)])
    assert len(night(audit).by_group()) == 500
    audit.write("gruppo,delibera\nuna in più,1\n", "log2.csv")
    audit.write("gruppo,delibera\nPROVINCIA 7,1\n", "log3.csv")
    done = night(audit)
    assert done.statuses == {"log.csv": "skipped", "log2.csv": "refused", "log3.csv": "loaded"}
    assert "limit of 500 groups" in done.loads[1].message and "[attributes.gruppo]" in done.loads[1].message


@pytest.mark.parametrize(
    ("module", "limit", "remedy"),
    [
        (aggregation, "MAX_WINDOWS", "check that log.time"),
        (aggregation, "MAX_CELLS", "longer windows.every"),
        (split_sums, "MAX_FIGURES", "Most are of area: give it fewer values"),
        (grouping, "MAX_GROUP_WINDOWS", "longer windows.every"),
        (grouping, "MAX_CROSSED_GROUPS", "policy.intersections"),
    ],
)
def test_past_a_limit_the_remedy_is_named(audit, monkeypatch, module, limit, remedy):
    monkeypatch.setattr(module, limit, 2)
    crossed = {"attributes": {"gruppo": {}, "area": {}}, "policy": {"intersections": [["gruppo", "area"]]}}
    audit.configure(log={"time": "data"}, **crossed)
    write(audit, gruppo=["A", "A", "B"], area=["x", "y", "y"], data=["2025-01-01", "2025-02-01", "2025-03-01"])
    with pytest.raises(UsageError, match=remedy):
        night(audit)
