"""Workbooks, Parquet and JSON Lines, which hold numbers and dates as such."""

import io
import zipfile
from datetime import date

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from read.reading import LENIENT, parquet, read, refusal, workbook

POINTS = {"column": "x", "is_probability": False}
HEADER = ["gruppo", "delibera", "x"]


def sheet(values):
    return [HEADER, *(["A", 1, value] for value in values)]


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_stored_number_has_one_reading(audit, decimal):
    audit.configure(log={"decimal": decimal}, score=POINTS)
    frame = pl.DataFrame(sheet([1.234, 0.49999999999])[1:], HEADER, orient="row")
    for content in (parquet(frame), frame.write_ndjson(), workbook({"A": sheet(frame["x"])})):
        assert read(audit, content, "log")[0]["score"].to_list() == [1.234, 0.49999999999]


def test_text_among_stored_numbers_is_read_as_text(audit):
    audit.configure(score=POINTS)
    values = [1.234, "1.234", "0,5"]
    lines = "".join(f'{{"gruppo":"A","delibera":1,"x":{value!r}}}\n' for value in values).replace("'", '"')
    for content in (workbook({"A": sheet(values)}), lines):
        assert read(audit, content, "log")[0]["score"].to_list() == [1.234, 1234, 0.5]


def test_a_single_precision_score_meets_the_threshold_that_it_prints_as(audit):
    audit.configure(score=POINTS, decision={"column": None, "threshold": 0.7})
    frame = pl.DataFrame({"gruppo": "A", "x": pl.Series([0.7], dtype=pl.Float32)})
    assert read(audit, parquet(frame))[0]["selected"].to_list() == [True]


def test_nan_in_parquet_is_blank(audit):
    audit.configure(log=LENIENT, score=POINTS)
    frame = pl.DataFrame({"gruppo": [float("nan"), 2.0], "delibera": True, "x": [float("nan"), float("inf")]})
    accepted, rejected = read(audit, parquet(frame))
    assert accepted["score", "attribute_0"].rows() == [(None, None)]
    assert rejected["reason", "attribute_0"].rows() == [("unreadable_number", "2")]


def test_repeated_columns_in_parquet_must_agree(audit):
    audit.configure(log=LENIENT)
    file = io.BytesIO()
    pq.write_table(pa.table([["A", "A"], [1, 1], ["A", "B"]], names=["gruppo", "delibera", "gruppo"]), file)
    assert read(audit, file.getvalue())[1]["row", "reason"].rows() == [(2, "repeated_columns_differ")]


def test_a_list_is_no_group(audit):
    audit.configure()
    assert "'gruppo' has the type List" in refusal(audit, parquet(pl.DataFrame({"gruppo": [["A"]], "delibera": 1})))


def test_date_cells_need_no_format_and_ignore_a_stated_one(audit):
    audit.configure(log={"time": "x", "time_format": "%m/%d/%Y"})
    accepted, _ = read(audit, workbook({"A": sheet([date(2025, 4, 3), "04/03/2025"])}))
    assert accepted["decided_on"].to_list() == [date(2025, 4, 3)] * 2


def test_a_merged_cell_belongs_to_each_of_its_rows(audit):
    audit.configure()
    rows = [HEADER, ["", 1], ["", 0], ["", 1]]
    content = workbook({"A": rows}, lambda book: book.worksheets()[0].merge_range("A2:A3", "F"))
    assert read(audit, content)[0]["attribute_0"].to_list() == ["F", "F", None]


def test_an_error_cell_is_not_blank_unless_listed_as_missing(audit):
    def add_errors(book):
        book.worksheets()[0].write_formula("C2", "=1/0", None, "#DIV/0!")
        book.worksheets()[0].write_formula("C3", "=NA()", None, "#N/A")

    audit.configure(log=LENIENT | {"missing": ["#N/A"]}, score=POINTS)
    accepted, rejected = read(audit, workbook({"A": sheet(["", "", 0.5])}, add_errors))
    assert accepted["score"].to_list() == [None, 0.5]
    assert rejected["row", "value"].rows() == [(2, "#DIV/0!")]


def test_two_sheets_that_fit_need_a_choice(audit):
    content = workbook({"Gennaio": sheet([1]), "Febbraio": sheet([1, 2])})
    audit.configure()
    assert "log.sheet" in refusal(audit, content)
    audit.configure(log={"sheet": "febbraio"})
    assert read(audit, content)[0].height == 2
    audit.configure(log={"sheet": "Marzo"})
    assert "['Gennaio', 'Febbraio']" in refusal(audit, content)


def test_a_bad_json_line_costs_only_itself(audit):
    audit.configure(log=LENIENT, score=POINTS)
    lines = [
        '{"gruppo": "A", "delibera": tr',
        '{"gruppo": "A", "delibera": true, "x": 1}',
        "[1, 2]",
        '{"gruppo": ["A"], "delibera": true}',
        '{"gruppo": "\\ud800", "delibera": true}',
        '{"gruppo": "A", "delibera": true, "gruppo": "B"}',
        '{"delibera": 0, "x": NaN}',
        '{"gruppo": 12345678901234567890, "delibera": "sì", "x": null}',
        "[" * 100_000,
    ]
    accepted, rejected = read(audit, "\n".join(lines), "log.jsonl")
    assert accepted.rows() == [(2, 1, True, "A"), (7, None, False, None), (8, None, True, "12345678901234567890")]
    assert dict(rejected["row", "reason"].rows()) == dict.fromkeys([1, 3, 4, 5, 9], "malformed_row") | {
        6: "repeated_columns_differ"
    }


def test_a_key_that_no_json_line_has_is_a_missing_column(audit):
    audit.configure()
    assert "no column 'gruppo'" in refusal(audit, '{"grupo": "A", "delibera": 1}\n', "log.jsonl")


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("log.csv", "gruppo,delibera\n")
    return file.getvalue()


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("log.json", '[\n{"gruppo": "A", "delibera": 1},\n{"gruppo": "A", "delibera": 1}\n]', "not JSON Lines"),
        ("log.json", '{\n "gruppo": "A"\n}', "not JSON Lines"),
        ("log.parquet", parquet(pl.DataFrame({"gruppo": "A"}))[:-9], "cut short"),
        ("log.xlsx", workbook({"A": sheet([1])})[:-99], "cut short"),
        ("log.zip", zipped(), "Unpack it"),
        ("log.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Save it as .xlsx"),
        ("log.bin", bytes(range(256)), "log.encoding"),
    ],
    ids=["array", "indented", "parquet", "xlsx", "zip", "xls", "binary"],
)
def test_other_files_are_refused_with_their_cause(audit, name, content, cause):
    audit.configure()
    assert cause in refusal(audit, content, name)
