"""Reading xlsx, Parquet and JSON Lines, which store typed numbers and dates."""

import gzip
import io
import tarfile
from datetime import UTC, date, datetime
from uuid import UUID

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


def arrow_parquet(values, **options):
    file = io.BytesIO()
    pq.write_table(pa.table([["A"] * len(values), [1] * len(values), values], names=HEADER), file, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "zone, options",
    [("+05:30", {}), ("UTC", {"use_deprecated_int96_timestamps": True, "store_schema": False})],
    ids=["fixed offset", "as Spark writes them"],
)
def test_instants_in_parquet_fall_on_the_local_day(audit, zone, options):
    audit.configure(log=LENIENT | {"time": "x"})
    moments = [datetime(2024, 12, 31, 23, tzinfo=UTC), datetime(2600, 1, 1, tzinfo=UTC)]
    accepted, rejected = read(audit, arrow_parquet(pa.array(moments, pa.timestamp("us", zone)), **options))
    assert (accepted["decided_on"].to_list(), rejected["reason"].to_list()) == ([date(2025, 1, 1)], ["out_of_range"])


def test_a_uuid_is_the_id_that_it_prints_as(audit):
    audit.configure(log=LENIENT | {"id": "x"})
    key = "0f6f8ae5-be76-4749-a306-2ca56e6eeed3"
    assert read(audit, arrow_parquet(pa.array([UUID(key).bytes, None], pa.uuid())))[0]["id"].to_list() == [key]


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


@pytest.mark.parametrize("placeholder", ["", 0], ids=["openpyxl", "XlsxWriter"])
def test_formulas_that_were_never_calculated_are_not_blanks_or_zeros(audit, placeholder):
    def with_results(results):
        def write(book):
            for cell, result in results.items():
                book.worksheets()[0].write_formula(cell, "=B2/2", None, result)

        return workbook({"A": sheet([1, 1, 1])}, write)

    audit.configure(log=LENIENT, score=POINTS)
    message = refusal(audit, with_results({"C2": placeholder, "C3": placeholder}))
    assert "row 2: the formulas in column 'x' were never calculated" in message
    assert read(audit, with_results({"C2": 0, "C3": 0.5}))[0]["score"].to_list() == [0, 0.5, 1]
    elsewhere = {"D2": placeholder, "C5": placeholder}  # a column that is not named, and a total
    assert read(audit, with_results(elsewhere))[0]["score"].to_list() == [1, 1, 1]


def test_two_sheets_that_fit_need_a_choice(audit):
    content = workbook({"Gennaio": sheet([1]), "Febbraio": sheet([1, 2])})
    audit.configure()
    assert "log.sheet" in refusal(audit, content)
    audit.configure(log={"sheet": "febbraio"})
    assert read(audit, content)[0].height == 2
    audit.configure(log={"sheet": "Marzo"})
    assert "['Gennaio', 'Febbraio']" in refusal(audit, content)


def test_a_bad_json_line_is_the_only_one_rejected(audit):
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


def test_json_objects_may_differ_in_their_keys_and_in_their_order(audit):
    audit.configure(log={"aliases": {"gruppo": ["g"]}}, score=POINTS)
    lines = [
        '{"gruppo": "A", "delibera": 1.0, "x": 1.250}',
        "{}",
        '{"x": 7, "altro": {"gruppo": "C"}, "delibera": false, "g": "B\t"}',
        '{"g": "C", "Gruppo": 1.0, "delibera": "no", "x": "2", "x": 2}',
    ]
    expected = [(1, 1.25, True, "A"), (3, 7, False, "B"), (4, 2, False, "1")]
    assert read(audit, "\n".join(lines), "log.jsonl")[0].rows() == expected
    assert read(audit, "[" + ",\n".join(lines) + "]", "log.json")[0].rows() == expected


def test_a_key_that_no_json_line_has_is_a_missing_column(audit):
    audit.configure()
    assert "no column 'gruppo'" in refusal(audit, '{"grupo": "A", "delibera": 1}\n', "log.jsonl")


@pytest.mark.parametrize(
    "name, content, cause",
    [
        ("log.json", '[\n{"gruppo": "A", "delibera": 1},\n{"gruppo": "A", "delibera": 1}\n', "broken at row 3"),
        ("log.json", '[{"gruppo": "A", "delibera": 1} {"gruppo": "A"}]', "broken at row 2"),
        ("log.json", '[{"gruppo": "A", "delibera": 1}][]', "more text after"),
        ("log.json", '{"data": [{"gruppo": "A", "delibera": 1}]}', "nested inside"),
        ("log.json", '{"gruppo": ["A"], "delibera": [1]}', "nested inside"),
        ("log.json", '{\n "gruppo": "A"\n}', "neither an array of objects"),
        ("log.parquet", parquet(pl.DataFrame({"gruppo": "A"}))[:-9], "cut short"),
        ("log.xlsx", workbook({"A": sheet([1])})[:-99], "cut short"),
        ("log.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "cut short"),
        ("log.xls", "<html><table><tr><td>gruppo", "HTML or XML"),
        ("log.tgz", gzip.compress(tarfile.TarInfo("log.csv").tobuf() + b"\ngruppo,delibera\n"), "tar archive"),
        ("log.parquet.gz", gzip.compress(parquet(pl.DataFrame({"gruppo": "A"}))), "gzipped Parquet"),
        ("log.bin", bytes(range(256)), "log.encoding"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_other_files_are_refused_with_their_cause(audit, name, content, cause):
    audit.configure()
    assert cause in refusal(audit, content, name)
