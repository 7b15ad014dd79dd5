"""The false-alert rate α is divided among the attributes: the more are monitored, the more evidence each needs."""

from datetime import date

import polars as pl
import pytest

CASES = 1000  # of each group, each month
STEADY = [520, 485, 505, 470, 525, 495, 480, 515, 500, 530, 475, 510, 490, 500]  # group B's yeses; A always has 500
# B's yeses in the month after those. The step test allows p up to α/4 = 0.0125 with one attribute, 0.0031 with four.
BORDERLINE = 355  # p is about 0.006
CLEAR = 310  # p is about 0.0003


@pytest.mark.parametrize(
    ("last_month", "attributes", "alerted"), [(BORDERLINE, 1, 1), (BORDERLINE, 4, 0), (CLEAR, 4, 4)]
)
def test_drift_needs_more_evidence_when_more_attributes_are_monitored(audit, last_month, attributes, alerted):
    names = [f"attributo_{number}" for number in range(attributes)]  # copies, so each holds the same evidence
    rows = [
        (date(2020 + month // 12, month % 12 + 1, 1), decision, cases, *[group] * attributes)
        for month, yeses_of_b in enumerate([*STEADY, last_month])
        for group, yeses in (("A", 500), ("B", yeses_of_b))
        for decision, cases in ((1, yeses), (0, CASES - yeses))
    ]
    audit.write(pl.DataFrame(rows, ["data", "delibera", "n", *names], orient="row"))
    audit.configure(
        log={"time": "data", "count": "n"},
        attributes={name: {"reference": "A"} for name in names},
        policy={"tolerance": 0.9, "min_ratio": 0},  # so wide that no level alert is raised
    )
    audit.run("--as-of", "2021-03-31")
    assert audit.sql("SELECT kind, group_name, raised_in FROM alerts") == [("drift", "B", date(2021, 3, 1))] * alerted
