"""With log.person, what is hidden is counted in people, and cases are not called people."""

import re

import polars as pl
import pytest
from report.reading import read
from support import OUTCOME, SCORE, Audit

from equita.pipeline.core.suppress.sizes import addable


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """One customer is a group of 40 cases, and two others fill a segment, a score band and a channel."""
    audit = Audit(tmp_path_factory.mktemp("people"))
    people = [(f"{g}{i}", g, ("auto", "casa", "moto")[i % 3], 0.15 + i % 3 / 10, 2) for g in "ABC" for i in range(150)]
    people = [person for person in people if person[1] != "C" or int(person[0][1:]) < 60]
    people += [("solo", "RSSMRA80A01H501U", "auto", 0.15, 40), *((p, "A", "barca", 0.95, 20) for p in ("uno", "due"))]
    rows = [
        ("2025-01-10", *person, person[2], (case + number) % 2, (case + number // 2) % 2)
        for number, (*person, cases) in enumerate(people)
        for case in range(cases)
    ]
    columns = ["data", "cliente", "gruppo", "prodotto", "punteggio", "modello", "delibera", "esito"]
    audit.write(pl.DataFrame(rows, columns, orient="row"))
    audit.configure(log={"time": "data", "person": "cliente", "segment": "prodotto"}, score=SCORE, outcome=OUTCOME)
    return read(audit)


def test_many_cases_of_a_few_people_are_hidden(page):
    tables = page.data.tables
    assert dict(tables["group_counts"].select("group_name", "n").rows()) == {"A": 340, "B": 300, "gruppi riuniti": 160}
    assert "barca" not in tables["segment_counts"]["segment"] and tables["score_counts"]["score_low"].max() < 0.9
    assert tables["person_sums"].filter(metric="selection_rate")["people"].min() == 61
    assert "RSSMRA" not in page.html + str({name: table.rows() for name, table in tables.items()})


def test_cases_are_not_called_people_and_the_methods_say_what_is_counted(page):
    assert "su 100 casi" in page.overview
    assert not re.search(r"(su \d+|quota di|tra le|Positivi: le) persone", page.text)
    assert "meno di 5 persone" in page.section("gruppi") and "Gli intervalli ne tengono conto" in page.section("metodi")
    assert "troppo stretti" not in page.text


def test_small_cells_that_may_hold_the_same_people_do_not_add_up_to_a_large_one():
    cells = pl.DataFrame({"people": [3, 3, 3, 3, 9], "shared": [3, 9, 0, 1, 9]})
    sizes = cells.select(addable(pl.col("people"), pl.col("shared"), 5)).to_series()
    assert 0 < sizes[:2].sum() < 1 and sizes[2:].round().to_list() == [3, 2, 9]
