"""A polars DataFrame is read and validated as a file is."""

import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from read.reading import LENIENT, parquet, read
from support import OUTCOME, SCORE

from equita.pipeline.read import limits, read_batches
from equita.pipeline.read.cell_sources import FrameCells
from equita.schemas.errors import InputRefused

BASE = pl.DataFrame({"gruppo": ["A", "B"], "delibera": [True, False]})
NAN = float("nan")
LATE = pl.Series([datetime(2025, 3, 31, 21, 59, tzinfo=UTC), datetime(2025, 3, 31, 22, tzinfo=UTC)])
DAYS = [date(2025, 3, 31), date(2025, 4, 1)]


def accepted(audit, frame):
    return pl.concat(batch.accepted for batch in read_batches(FrameCells(frame), audit.settings, "decisions"))


@pytest.mark.parametrize(
    "tables, field, values, expected",
    [
        ({"log": {"time": "x"}}, "decided_on", pl.Series(DAYS), DAYS),
        ({"log": {"time": "x", "time_format": "%m/%d/%Y %H:%M"}}, "decided_on", LATE, DAYS),
        ({"log": {"time": "x"}}, "decided_on", LATE.dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns"), DAYS),
        ({"log": {"time": "x"}}, "decided_on", LATE.dt.replace_time_zone(None), [DAYS[0]] * 2),
        ({"log": {"segment": "x"}}, "segment", pl.Series(["b", None], dtype=pl.Categorical), ["b", None]),
        ({"log": {"segment": "x"}}, "segment", pl.Series(["b", "a"], dtype=pl.Enum(["a", "b"])), ["b", "a"]),
        ({"log": {"segment": "x"}}, "segment", pl.Series([7.0, NAN]), ["7", None]),
        ({"score": SCORE | {"column": "x"}}, "score", pl.Series([Decimal("0.125"), Decimal("1")]), [0.125, 1]),
        ({"outcome": OUTCOME | {"column": "x"}}, "outcome", pl.Series([1.0, NAN]), [True, None]),
        ({"outcome": OUTCOME | {"column": "x"}}, "outcome", pl.Series([None, None]), [None, None]),
    ],
)
def test_typed_columns_give_the_same_rows_as_in_parquet(audit, tables, field, values, expected):
    audit.configure(**tables)
    frame = BASE.with_columns(x=values)
    assert accepted(audit, frame)[field].to_list() == expected
    assert accepted(audit, frame).equals(read(audit, parquet(frame), "log.parquet")[0])


@pytest.mark.parametrize("values", [pl.Series([[1], [2]]), pl.Series([object(), object()], dtype=pl.Object)])
def test_a_column_of_another_type_is_refused_only_when_used(audit, values):
    frame = BASE.with_columns(x=values)
    audit.configure()
    assert accepted(audit, frame)["selected"].to_list() == [True, False]
    audit.configure(log={"segment": "x"})
    with pytest.raises(InputRefused, match=r"^the frame: column 'x' has the type"):
        accepted(audit, frame)
    with pytest.raises(InputRefused, match=r"^the frame: it has no column 'x'"):
        accepted(audit, BASE)


def test_bad_rows_are_numbered_from_one_across_batches(audit, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", 2)
    audit.configure(log=LENIENT)
    batches = read_batches(
        FrameCells(pl.DataFrame({"Gruppo": ["A"] * 3, "delibera": [1, 0, 2]})), audit.settings, "decisions"
    )
    assert [batch.rejected["row", "reason"].rows() for batch in batches] == [[], [(3, "unknown_answer")]]


def test_a_warning_comes_with_the_last_batch_and_is_not_printed(audit, capsys):
    audit.configure(log={"time": "x"})
    *_, last = read_batches(FrameCells(BASE.with_columns(x=pl.lit("03/04/2025"))), audit.settings, "decisions")
    assert [warning.kind for warning in last.warnings] == ["day_order"]
    assert capsys.readouterr() == ("", "")


def test_importing_the_readers_leaves_the_csv_module_alone():
    code = "from csv import field_size_limit as f; n = f(); import equita.pipeline.read.formats; print(f() - n)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0\n"
