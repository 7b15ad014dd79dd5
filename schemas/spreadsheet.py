"""CSV that Italian Excel opens with a double click, and in which text never runs as a formula."""

import codecs
import re

import polars as pl

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def defuse_formula(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would evaluate."""
    return re.sub(_FORMULA_START, r"'\1", text)


def defuse_formulas(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(_FORMULA_START, "'$1")).rename(defuse_formula)


def spreadsheet_csv(frame: pl.DataFrame, header: bool = True) -> bytes:
    """Semicolons, decimal commas and, before the header, the mark that tells Excel it is UTF-8."""
    text = defuse_formulas(frame).write_csv(
        separator=";", decimal_comma=True, float_scientific=False, line_terminator="\r\n", include_header=header
    )
    return (codecs.BOM_UTF8 if header else b"") + text.encode()
