"""Headers on two rows, aliases, and data above the header."""

import json

import polars as pl
import pytest
from read.reading import LENIENT, parquet, read, workbook

from equita.pipeline.read import read_batches
from equita.pipeline.read.cell_sources import FileCells


def as_csv(rows):
    return "".join(";".join(map(str, row)) + "\n" for row in rows)


def as_xlsx(rows):
    return workbook({"A": rows})


@pytest.mark.parametrize("save", [as_csv, as_xlsx])
@pytest.mark.parametrize("second", ["", "Garante"], ids=["merged", "repeated"])
def test_a_header_on_two_rows(audit, save, second):
    rows = [["Titolo"], ["delibera", "Cliente", "", "Garante", second], ["", "età", "gruppo", "età", "gruppo"]]
    audit.configure(log={"segment": "Garante gruppo"})
    assert read(audit, save([*rows, [1, 30, "A", 60, "B"]]))[0]["row", "attribute_0", "segment"].rows() == [
        (4, "A", "B")
    ]


def test_a_header_of_merged_cells(audit):
    def merge(book):
        book.worksheets()[0].merge_range("A1:A2", "delibera")
        book.worksheets()[0].merge_range("B1:C1", "Cliente")

    audit.configure()
    accepted, rejected = read(audit, workbook({"A": [[], ["", "età", "gruppo"], [1, 30, "A"]]}, merge))
    assert (accepted.rows(), rejected.height) == ([(3, True, "A")], 0)


@pytest.mark.parametrize(
    "save",
    [pl.DataFrame.write_csv, parquet, lambda f: json.dumps(f.to_dicts()), lambda f: as_xlsx([f.columns, *f.rows()])],
)
def test_an_alias_is_read_only_where_the_own_name_is_absent(audit, save):
    audit.configure(log=LENIENT | {"aliases": {"Gruppo": ["genere", "sex"]}})

    def groups(**columns):
        accepted, rejected = read(audit, save(pl.DataFrame(columns | {"delibera": 1})))
        return [*accepted["attribute_0"], *rejected["reason"]]

    assert groups(GENERE="A") == groups(genere="B", gruppo="A") == groups(genere="A", sex="A") == ["A"]
    assert groups(genere="A", sex="B") == ["repeated_columns_differ"]


def test_a_repeat_of_the_header_may_use_an_alias(audit):
    audit.configure(log={"aliases": {"gruppo": ["genere"]}})
    assert read(audit, "genere,delibera\nA,1\ngruppo,delibera\nB,1\ngenere,delibera\n")[0].height == 2


@pytest.mark.parametrize("save", [as_csv, as_xlsx])
@pytest.mark.parametrize("above, below", [(0, 3), (7, 3), (7, 0)])
def test_data_above_the_header_is_counted_and_titles_are_not(audit, save, above, below):
    audit.configure()
    titles = [["Banca Esempio"], ["Estrazione", 2024], [], ["Cliente", "Esito", "Pratica"]] if below else []
    rows = [*titles, *[["A", 1, "P1"]] * above, ["gruppo", "delibera", "id"], *[["B", 0, "P10"]] * below]
    batches = read_batches(FileCells(audit.write(save(rows))), audit.settings, "decisions")
    assert sum(warning.rows for batch in batches for warning in batch.warnings) == above
