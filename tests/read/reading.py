"""Test helpers that build a log file and read it as `equita run` does, returning its rows."""

import io
import zipfile

import polars as pl
import pytest
import xlsxwriter

from equita.pipeline.read import read_batches
from equita.pipeline.read.cell_sources import FileCells
from equita.schemas.errors import InputRefused
from equita.schemas.rows import rejected_columns, row_columns

LENIENT = {"max_rejected": 1.0}


def read(audit, content, name="log.csv", kind="decisions"):
    """Return the accepted and the rejected rows."""
    settings = audit.settings
    batches = list(read_batches(FileCells(audit.write(content, name)), settings, kind))
    accepted = pl.concat([row_columns(settings, kind).to_frame(), *(batch.accepted for batch in batches)])
    return accepted, pl.concat([rejected_columns(settings).to_frame(), *(batch.rejected for batch in batches)])


def refusal(audit, content, name="log.csv"):
    with pytest.raises(InputRefused) as refused:
        read(audit, content, name)
    assert name in str(refused.value)
    return str(refused.value)


def with_column(values):
    """Return a log whose column `x` holds these texts."""
    return "gruppo;delibera;x\n" + "".join(f"A;1;{value}\n" for value in values)


def parsed(audit, values, field):
    """Return, for each text of column `x`, its parsed value or the reason that its row is rejected."""
    accepted, rejected = read(audit, with_column(values))
    return [value for _, value in sorted([*accepted["row", field].rows(), *rejected["row", "reason"].rows()])]


def parquet(frame):
    file = io.BytesIO()
    frame.write_parquet(file)
    return file.getvalue()


def workbook(sheets, edit=lambda book: None):
    """Build an xlsx file from each sheet's rows. Text stays text, and dates get a date format."""
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        edit(book)
    return file.getvalue()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()
