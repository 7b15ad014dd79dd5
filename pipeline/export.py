"""Write frames as CSV, Parquet or a workbook. In a spreadsheet, text stays text."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import polars as pl

from equita.pipeline.files import replacing, writing_privately
from equita.schemas.spreadsheet import spreadsheet_csv
from equita.schemas.views.view import Tables

_MAX_COLUMN_PIXELS = 320


def export(frames: Iterable[pl.DataFrame], path: Path) -> int:
    """Write rows about people as one CSV that only its owner can read, and return the number of rows."""
    rows = 0
    with writing_privately(path) as file:
        for position, frame in enumerate(frames):
            file.write(spreadsheet_csv(frame, header=position == 0))
            rows += frame.height
    return rows


def _write_csv(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as partial:
        partial.write_bytes(spreadsheet_csv(frame))


def _write_parquet(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        frame.write_parquet(file)


TABLE_WRITERS = {"csv": _write_csv, "parquet": _write_parquet}


def write_workbook(tables: Tables, path: Path) -> None:
    """Write each frame as a sheet of its name, with filters and a fixed header."""
    import xlsxwriter

    options = {"in_memory": True, "default_date_format": "yyyy-mm-dd", "nan_inf_to_errors": True}
    with replacing(path) as partial, partial.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        bold = book.add_format({"bold": True})
        for name, frame in tables.items():
            sheet = book.add_worksheet(name)
            sheet.add_write_handler(str, _write_text)
            sheet.write_row(0, 0, frame.columns, bold)
            for number, row in enumerate(frame.iter_rows(), 1):
                sheet.write_row(number, 0, row)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, frame.height, frame.width - 1)
            sheet.autofit(_MAX_COLUMN_PIXELS)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> Any:
    """Left to itself, xlsxwriter takes some text for a formula or a link, and `<r>…</r>` for its own XML."""
    if text.startswith("<r>"):
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:])
    return sheet.write_string(row, column, text, *style)
