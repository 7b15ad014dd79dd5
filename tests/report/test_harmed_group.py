"""Page one names the group that a gap harms, and how many of its people, for each metric and meaning of a yes."""

import re

import pytest
from report.reading import Page
from support import OUTCOME

from equita.pipeline.runner.reporting import report_data_of

# Each group's (tp, fp, fn, tn). The groups differ in size, so that each gives its own number of people.
SELECTION = {"alto": (300, 300, 200, 200), "basso": (400, 400, 600, 600)}  # 60% of 1000, 40% of 2000
TPR = {"alto": (400, 100, 100, 400), "basso": (500, 200, 500, 800)}  # 80% of 500, 50% of 1000
FPR = {"alto": (400, 250, 100, 250), "basso": (800, 100, 200, 900)}  # 50% of 500, 10% of 1000
PPV = {"alto": (450, 50, 200, 300), "basso": (650, 350, 400, 600)}  # 90% of 500, 65% of 1000
YESES, BORNE_OUT, REFUTED = "decisioni", "esiti", "sì smentiti dall’esito"


@pytest.mark.parametrize(
    ("cells", "criterion", "yes_is", "yes_predicts", "group", "counted", "change"),
    [
        (SELECTION, "demographic_parity", "favourable", "yes", "basso", YESES, ("400", "meno")),
        (SELECTION, "demographic_parity", "adverse", "yes", "alto", YESES, ("200", "più")),
        (TPR, "equal_opportunity", "favourable", "yes", "basso", YESES, ("300", "meno")),
        (TPR, "equal_opportunity", "adverse", "yes", "alto", YESES, ("150", "più")),
        (FPR, "equalized_odds", "favourable", "yes", "basso", YESES, ("400", "meno")),
        (FPR, "equalized_odds", "adverse", "yes", "alto", YESES, ("200", "più")),
        (PPV, "predictive_parity", "favourable", "yes", "basso", REFUTED, ("250", "più")),
        (PPV, "predictive_parity", "adverse", "yes", "basso", "falsi allarmi", ("250", "più")),
        # Here the outcome refutes a yes, so the group where it is commonest has the most wrong ones.
        (PPV, "predictive_parity", "favourable", "no", "alto", BORNE_OUT, ("125", "più")),
        (PPV, "predictive_parity", "adverse", "no", "alto", "falsi allarmi", ("125", "più")),
    ],
)
def test_page_one_names_the_harmed_group(audit, cells, criterion, yes_is, yes_predicts, group, counted, change):
    audit.write_tables(cells)
    audit.configure(
        decision={"yes_is": yes_is}, outcome=OUTCOME | {"yes_predicts": yes_predicts}, policy={"criterion": criterion}
    )
    audit.run()
    first = " ".join(Page(report_data_of(audit.settings, None)).first.split())
    assert re.search(rf"\b{change[0]} {counted}( «[^»]*»)? in {change[1]} per «{group}»", first), first
