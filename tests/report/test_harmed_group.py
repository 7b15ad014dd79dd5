"""Page one names the group that a gap harms, and how many of its people, for each metric and meaning of a yes."""

import html
import re
import sys

import pytest
from support import OUTCOME

# Each group's (tp, fp, fn, tn). The groups differ in size, so that each gives its own number of people.
SELECTION = {"alto": (300, 300, 200, 200), "basso": (400, 400, 600, 600)}  # 60% of 1000, 40% of 2000
TPR = {"alto": (400, 100, 100, 400), "basso": (500, 200, 500, 800)}  # 80% of 500, 50% of 1000
FPR = {"alto": (400, 250, 100, 250), "basso": (800, 100, 200, 900)}  # 50% of 500, 10% of 1000
PPV = {"alto": (450, 50, 200, 300), "basso": (650, 350, 400, 600)}  # 90% of 500, 65% of 1000
CONFIRMED, REFUTED = "i sì confermati dall’esito", "i sì smentiti dall’esito"


@pytest.fixture(autouse=True)
def without_pango(tmp_path_factory, monkeypatch):
    """The command then skips the PDF, which takes most of its time."""
    folder = tmp_path_factory.mktemp("without_pango")
    (folder / "weasyprint.py").write_text("raise OSError('no Pango')")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "weasyprint", raising=False)


@pytest.mark.parametrize(
    ("cells", "criterion", "yes_is", "yes_predicts", "group", "counted", "change"),
    [
        (SELECTION, "demographic_parity", "favourable", "yes", "basso", "i sì", "400 in più"),
        (SELECTION, "demographic_parity", "adverse", "yes", "alto", "i sì", "200 in meno"),
        (TPR, "equal_opportunity", "favourable", "yes", "basso", CONFIRMED, "300 in più"),
        (TPR, "equal_opportunity", "adverse", "yes", "alto", CONFIRMED, "150 in meno"),
        (FPR, "equalized_odds", "favourable", "yes", "basso", REFUTED, "400 in più"),
        (FPR, "equalized_odds", "adverse", "yes", "alto", "i falsi allarmi", "200 in meno"),
        (PPV, "predictive_parity", "favourable", "yes", "basso", REFUTED, "250 in meno"),
        (PPV, "predictive_parity", "adverse", "yes", "basso", REFUTED, "250 in meno"),
        # Here the outcome refutes a yes, so the group where it is commonest has the most wrong ones.
        (PPV, "predictive_parity", "favourable", "no", "alto", REFUTED, "125 in meno"),
        (PPV, "predictive_parity", "adverse", "no", "alto", REFUTED, "125 in meno"),
    ],
)
def test_page_one_names_the_harmed_group(audit, cells, criterion, yes_is, yes_predicts, group, counted, change):
    audit.write_tables(cells)
    audit.configure(
        decision={"yes_is": yes_is}, outcome=OUTCOME | {"yes_predicts": yes_predicts}, policy={"criterion": criterion}
    )
    audit.equita("run")
    (page,) = audit.workspace.rglob("relazione.html")
    text = " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.read_text(encoding="utf-8"))).split())
    assert set(re.findall(r"Con la stessa frequenza del gruppo «\w+», ([^.]*)\.", text)) == {
        f"nel gruppo «{group}» {counted} sarebbero stati circa {change}"
    }
