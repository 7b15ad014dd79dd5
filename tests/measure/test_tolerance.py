"""policy.min_ratio, and an attribute's own tolerance."""

import numpy as np
import pytest
from measure.tables import judged, measured
from scipy.optimize import brentq
from scipy.stats import binomtest

from equita.pipeline.core.measure.intervals import mover_ratio, wilson


def rates(*shares, n=10_000):
    """Tables of groups with these shares of yes."""
    return [(round(share * n), 0, 0, n - round(share * n)) for share in shares]


@pytest.mark.parametrize(
    ("shares", "verdict", "on_ratio"),
    [
        ((0.035, 0.018), "beyond", True),
        ((0.035, 0.029), "inconclusive", True),
        ((0.15, 0.147), "within", False),
        ((0.8, 0.7), "beyond", False),
        ((0.99, 0.97), "beyond", True),  # three times the noes
        ((0.02, 0), "beyond", True),
        ((0, 0), "inconclusive", True),
    ],
)
def test_a_pair_must_keep_both_limits(shares, verdict, on_ratio):
    found = judged("demographic_parity", rates(*shares), min_ratio=0.8)
    assert (found.verdict, found.on_ratio) == (verdict, on_ratio)
    lower, higher = sorted(1 - share if found.of_complement else share for share in shares)
    assert found.ratio == (pytest.approx(lower / higher) if higher else None)
    gaps = measured(rates(*shares), min_ratio=0.8)["gaps"]
    assert {gaps.filter(metric=name)["verdict"].item() for name in ("selection_rate", "favourable_rate")} == {verdict}


def test_the_pair_apart_in_ratio_decides_though_another_is_in_doubt():
    found = judged("demographic_parity", [*rates(0.04, 0.02), *rates(0.06, n=50)], min_ratio=0.8)
    assert (found.verdict, found.group_high, found.group_low) == ("beyond", "g0", "g1")


def test_the_ratios_interval_is_where_the_contrast_of_scipys_intervals_is_zero():
    found = judged("demographic_parity", rates(0.035, 0.018), min_ratio=0.8)
    high, low = (binomtest(k, 10_000).proportion_ci(method="wilson") for k in (350, 180))
    lowest = brentq(lambda r: 0.018 - r * 0.035 - np.hypot(0.018 - low.low, r * (high.high - 0.035)), 0, 1)
    highest = brentq(lambda r: 0.018 - r * 0.035 + np.hypot(low.high - 0.018, r * (0.035 - high.low)), 0, 1)
    assert (found.ratio_low, found.ratio_high) == pytest.approx((lowest, highest))


@pytest.mark.parametrize(("n", "shares"), [(300, (0.04, 0.05)), (2435, (0.065, 0.097)), (100, (0.3, 0.6))])
def test_the_ratios_interval_covers_the_truth(n, shares):
    rng = np.random.default_rng(4)
    found = mover_ratio(*(wilson(rng.binomial(n, share, 20_000), n, 0.05) for share in shares))
    truth = shares[0] / shares[1]
    assert 0.94 < np.mean((found.low <= truth) & (truth <= found.high)) < 0.965


def test_the_cases_needed_settle_a_ratio():
    needed = measured(rates(0.035, 0.025), min_ratio=0.8)["criteria"].filter(role="chosen")["cases_needed"].item()
    more = (10_000 + round(needed / 2 * share) for share in (0.9, 1.1))
    verdicts = [judged("demographic_parity", rates(0.035, 0.025, n=n), min_ratio=0.8).verdict for n in more]
    assert verdicts == ["inconclusive", "beyond"]


def test_a_ratio_reaches_segments_levels_and_the_monitor(audit):
    yeses = {"F": 90, "M": 175}
    rows = [
        f"2024-{month:02}-10,{group},{product},{answer},{n}"
        for month in (1, 2)
        for product in "xy"
        for group, yes in yeses.items()
        for answer, n in ((1, yes), (0, 5000 - yes))
    ]
    audit.write("giorno,gruppo,prodotto,delibera,n\n" + "\n".join(rows))
    audit.configure(log={"time": "giorno", "count": "n", "segment": "prodotto"}, policy={"min_ratio": 0.8})
    audit.run("--as-of", "2024-02-29")
    for view in ("gaps", "adjusted_gaps", "gap_breakdown"):
        verdicts = audit.sql(f"SELECT DISTINCT verdict FROM {view} WHERE grain = 'all' AND metric = 'selection_rate'")
        assert verdicts == [("beyond",)]
    ((ratio, detail),) = audit.sql("SELECT ratio, detail FROM alerts WHERE kind = 'level'")
    assert ratio == pytest.approx(90 / 175) and "ratio of 0.51, under the minimum of 0.8" in detail


def test_an_attribute_has_its_own_tolerance(audit):
    audit.write("a,b,delibera,n\nF,F,1,46000\nF,F,0,54000\nM,M,1,50000\nM,M,0,50000\n")
    attributes = {"a": {"tolerance": 0.03}, "b": {}}
    audit.configure(log={"count": "n"}, attributes=attributes, policy={"intersections": [["a", "b"]]})
    audit.run()
    expected = {"a": "beyond", "b": "within", "a+b": "within"}
    assert dict(audit.sql("SELECT attribute, verdict FROM criteria WHERE role = 'chosen'")) == expected
    assert dict(audit.sql("SELECT attribute, verdict FROM gaps WHERE metric = 'selection_rate'")) == expected
    assert audit.sql("SELECT attribute, tolerance FROM alerts") == [("a", 0.03)]


@pytest.mark.parametrize(("yeses", "asked"), [(8, True), (50, False), (92, False)])
def test_init_asks_for_a_ratio_when_yeses_are_rare(audit, yeses, asked):
    audit.write("sesso,ammesso\n" + "".join(f"{'FM'[row % 2]},{int(row < yeses)}\n" for row in range(100)))
    said = audit.equita("init", "log.csv")
    assert ("min_ratio" in said) == ("min_ratio" in (audit.folder / "equita.toml").read_text()) == asked


def test_init_offers_amounts_when_it_finds_no_decision(audit):
    audit.write("sesso,premio\n" + "".join(f"{'FM'[row % 2]},{500 + row}\n" for row in range(100)))
    audit.equita("init", "log.csv")
    draft = (audit.folder / "equita.toml").read_text()
    assert '[amounts."premio"]' in draft
