"""Any small table of counts gives a report, however many of its cells are empty."""

import json
import random
from datetime import date
from itertools import cycle, product

import polars as pl
import pytest
from report.reading import WORDS, Page, read_cells
from support import OUTCOME, SCORE

from equita.pipeline.core.measure import measure
from equita.pipeline.runner.publish import read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.reports.json_file import write_json
from equita.schemas.counts import Counts
from equita.schemas.periods import Period
from equita.schemas.vocabulary import CHOOSABLE_CRITERIA

pytestmark = pytest.mark.slow

CELLS = [(1, 1), (1, 0), (0, 1), (0, 0)]  # decision and outcome
CRITERIA = [name for name in CHOOSABLE_CRITERIA if name != "conditional_parity"]  # which needs rows
USUAL = (150, 30, 50, 170)


@pytest.mark.parametrize(
    "reference, other, row",
    [
        ((400, 0, 100, 0), USUAL, "«A» | 50,0 in meno | non calcolabile | non calcolabile | – |"),
        (USUAL, (400, 0, 100, 0), "«A» | 50,0 in più | non calcolabile | non calcolabile | – |"),
        ((0, 100, 0, 400), USUAL, "«A» | 50,0 in più | 5,0 in meno (10) | non calcolabile | – |"),  # 15% against 20%
    ],
)
def test_a_conflict_with_no_negatives_or_no_positives_is_not_worked_out(audit, reference, other, row):
    page = read_cells(audit, {"A": reference, "B": other}, attributes={"gruppo": {"reference": "A"}})
    assert row in page.section("criteri") and "sarebbe per forza" not in page.text


def random_month(rng, month):
    """The rows of two or three groups, in which about a third of the cells are empty."""
    scores, sizes = [0.15, 0.55, 0.55, 0.95, None], [0, 0, 0, 2, 40, 150, 400, 400]
    cells = product("ABC"[: rng.choice([2, 2, 3])], CELLS)
    rows = [(date(2025, month, 15), group, *cell, rng.choice(scores), rng.choice(sizes)) for group, cell in cells]
    return [row for row in rows if row[-1]] or [(date(2025, month, 15), "A", 1, 1, 0.5, 1)]


@pytest.mark.parametrize("scored, observed_for", list(product([True, False], ["all", "yes", "no"])))
def test_random_tables_render_under_every_policy(audit, scored, observed_for):
    """One run counts a table a month. Each month is then measured and reported under a policy of its own."""
    rng = random.Random(f"{scored} {observed_for}")
    # Every other month, so that no report measures a previous period too. Each criterion meets both kinds of yes.
    kinds = cycle(["favourable", "adverse"] if scored else ["adverse", "favourable"])
    policies = {2 * number: (criterion, next(kinds)) for number, criterion in enumerate(CRITERIA, 1)}
    rows = [row for month in policies for row in random_month(rng, month)]
    log = pl.DataFrame(rows, ["data", "gruppo", "delibera", "esito", "punteggio", "casi"], orient="row")
    seen = pl.col("delibera").is_in({"all": [0, 1], "yes": [1], "no": [0]}[observed_for])
    audit.write(log.with_columns(esito=pl.when(seen).then("esito")))
    outcome = OUTCOME | {"observed_for": observed_for, "yes_predicts": rng.choice(["yes", "no"])}
    tables = {"log": {"count": "casi", "time": "data"}, "outcome": outcome} | ({"score": SCORE} if scored else {})
    audit.configure(**tables)
    audit.run("--as-of", "2025-12-31")
    published = read_published(audit.settings)
    for month, (criterion, yes_is) in policies.items():
        audit.configure(**tables, decision={"yes_is": yes_is}, policy={"criterion": criterion})
        settings, period = audit.settings, Period("month", date(2025, month, 1))
        measured = measure(Counts.from_tables(published).in_period(period), settings.spec)
        measured["runs"] = published["runs"].with_columns(figures_sha256=pl.lit(settings.figures_sha256))
        page = Page(report_data_of(settings, period, published=published | measured))
        (verdict,) = measured["criteria"].filter(role="chosen")["verdict"]
        stated, findings = page.findings.conclusion.lead.verdict, page.findings.conclusion.findings
        assert WORDS["verdicts"][stated] in page.first and (stated != "beyond" or findings)
        assert (verdict, stated) != ("beyond", "within")
        assert [row["verdict"] for row in json.loads(write_json(page.data, page.findings))["verdicts"]] == [verdict]
