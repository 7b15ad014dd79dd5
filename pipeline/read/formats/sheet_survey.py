"""What must be known of a workbook before a library loads it: its size, its merged cells and its errors."""

import posixpath
import re
from dataclasses import dataclass
from functools import reduce
from xml.etree import ElementTree
from zipfile import ZipFile

from equita.pipeline.read import limits
from equita.schemas.errors import InputRefused

_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})[0-9]+"[^>/]*>')
_FILLED_ROW = re.compile(rb'(?s).*c r="[A-Z]{1,3}([0-9]{1,10})"[^>/]*>')
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})"')
_ERROR = re.compile(rb'c r="([A-Z]{1,3})([0-9]{1,7})"[^>/]* t="e"[^>/]*>(?:<f[^<]*(?:</f>)?)?<v>(#[^<]{1,20})<')
_OVERLAP = 10_000  # longer than a cell with its formula, so that none is lost between two chunks


@dataclass(frozen=True, order=True)
class Merge:
    """Cells of one column that show one value."""

    column: int
    first_row: int
    last_row: int


@dataclass(frozen=True)
class Survey:
    merges: list[Merge]
    errors: dict[int, dict[int, str]]  # by column and row: #N/A and the like, which the library takes for blank


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """Each worksheet's name, with its place in the archive."""
    if "xl/workbook.xml" not in archive.namelist():
        raise InputRefused("it is a zip archive, but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
    if sum(member.file_size for member in archive.infolist()) > limits.WORKBOOK_BYTES:
        raise InputRefused(
            f"it unpacks to more than the limit of {limits.WORKBOOK_BYTES // limits.MIB} MiB. Save the log as CSV."
        )
    targets = {
        link.attrib["Id"]: posixpath.normpath(posixpath.join("/xl", link.attrib["Target"])).lstrip("/")
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        if link.attrib["Type"].endswith("/worksheet")
    }
    return {
        sheet.attrib["name"]: targets[value]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, value in sheet.attrib.items()
        if key.endswith("}id") and value in targets
    }


def survey(archive: ZipFile, name: str, part: str) -> Survey:
    """Refuse a sheet that is too large to load, which one stray value in a far corner makes it."""
    letters: set[bytes] = set()
    merges: set[Merge] = set()
    errors: dict[int, dict[int, str]] = {}
    rows, text = 0, b""
    with archive.open(part) as xml:
        while chunk := xml.read(limits.BLOCK_BYTES):
            text = text[-_OVERLAP:] + chunk
            letters.update(_FILLED_CELL.findall(text))
            if last := _FILLED_ROW.match(text):
                rows = max(rows, int(last[1]))
            merges.update(Merge(_position(column), int(top), int(end)) for column, top, end in _MERGE.findall(text))
            for column, row, error in _ERROR.findall(text) if b't="e"' in text else ():
                errors.setdefault(_position(column), {})[int(row)] = error.decode(errors="replace")
    columns = max(map(_position, letters), default=-1) + 1
    if rows * columns > limits.SHEET_CELLS:
        raise InputRefused(
            f"sheet {name!r} spans {rows:,} rows and {columns:,} columns, and the limit is {limits.SHEET_CELLS:,} "
            "cells. Delete stray values far from the table, or save the log as CSV."
        )
    return Survey(sorted(merge for merge in merges if merge.first_row < merge.last_row), errors)


def _position(letters: bytes) -> int:
    """A is 0, and AA is 26."""
    return reduce(lambda total, letter: total * 26 + letter - ord("A") + 1, letters, 0) - 1
