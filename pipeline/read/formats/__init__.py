"""Detect a file's format from its first bytes, and read it with that format's reader."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from equita.pipeline.read import limits
from equita.pipeline.read.formats import signatures
from equita.pipeline.read.formats.archive import ArchiveReader
from equita.pipeline.read.formats.delimited import DelimitedReader
from equita.pipeline.read.formats.json_objects import JsonReader, json_array, json_lines
from equita.pipeline.read.formats.ods_scan import ODS_TYPE, scan_ods
from equita.pipeline.read.formats.parquet import ParquetReader
from equita.pipeline.read.formats.partitions import PartitionedReader, partition_values
from equita.pipeline.read.formats.reader import FormatReader
from equita.pipeline.read.formats.text_blocks import TextBlock, decoded, whole_lines
from equita.pipeline.read.formats.workbook import SheetScanner, WorkbookReader
from equita.pipeline.read.formats.xls_scan import scan_xls
from equita.pipeline.read.formats.xlsx_scan import XLSX_PART, scan_xlsx
from equita.schemas.errors import InputRefused
from equita.schemas.log_settings import Log

_OPENS_OBJECT = re.compile(rb'\s*\{\s*"')
_OPENS_ARRAY = re.compile(rb"\s*\[\s*(?:\{|\]\s*\Z)")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_OTHER_DOCUMENTS = {
    "xl/workbook.bin": "a binary Excel workbook (xlsb)",
    "Index/Document.iwa": "an Apple Numbers or Pages document",
    "[Content_Types].xml": "an Office document, but no workbook",
    "META-INF/manifest.xml": "an OpenDocument file, but no workbook",
}

# Opens the reader of one table: a file, or a member of a zip. A reader gives its cells once.
TableOpener = Callable[[], AbstractContextManager[FormatReader]]


@contextmanager
def tables(path: Path, log: Log) -> Iterator[list[TableOpener]]:
    """Yield what opens each table of a file, for a look at them one by one."""
    with open_file(path, log) as reader:
        yield reader.openers() if isinstance(reader, ArchiveReader) else [partial(open_file, path, log)]


@contextmanager
def open_file(path: Path, log: Log) -> Iterator[FormatReader]:
    # Libraries get the open file and never its name, which they would take for a glob.
    try:
        with path.open("rb") as file, _reader(log, path, file, "", os.fstat(file.fileno()).st_size) as reader:
            yield reader
    except OSError as error:
        raise InputRefused(f"it cannot be read: {error.strerror or error}. Check the file and its rights.") from None


@contextmanager
def _reader(log: Log, path: Path, file: BinaryIO, member: str, size: int) -> Iterator[FormatReader]:
    """Yield the reader of the file at `path`, or of its `member`. `file` has the bytes of the one that is read."""
    start = file.read(signatures.SIGNATURE_BYTES)
    file.seek(0)
    signatures.check_supported(start)
    is_zip = start.startswith((signatures.ZIP, signatures.EMPTY_ZIP))
    if member and (is_zip or signatures.is_parquet(start) or start.startswith(signatures.OLE)):
        file = _in_memory(file, size)
    reader: FormatReader
    if signatures.is_parquet(start):
        reader = ParquetReader(file)
    elif start.startswith(signatures.OLE):
        reader = WorkbookReader(file.read(), scan_xls, log.sheet)
    elif not is_zip:
        reader = _text_reader(decoded(file, size, log.encoding), member or path.name, log)
    else:
        with _zip(file) as archive:
            if not (scan := _sheet_scanner(archive)):
                if member:
                    raise InputRefused("it is a zip archive inside another. Unpack the outer one.")
                yield ArchiveReader(archive, path.name, size, partial(_reader, log, path))
                return
        file.seek(0)
        reader = WorkbookReader(file.read(), scan, log.sheet)
    values = partition_values(path) | partition_values(member)
    yield PartitionedReader(reader, values) if values else reader


def _in_memory(member: BinaryIO, size: int) -> BinaryIO:
    """Unpack a member whose format is not read from start to end. No copy of it goes to disk."""
    if size > limits.MEMBER_BYTES:
        raise InputRefused(f"it is larger than the limit of {limits.MEMBER_BYTES // limits.MIB} MiB. Unpack it.")
    return BytesIO(member.read())


def _zip(file: BinaryIO) -> ZipFile:
    try:
        return ZipFile(file)
    except (BadZipFile, NotImplementedError, ValueError):
        raise InputRefused("it is a workbook or zip archive that is cut short or damaged. Copy it again.") from None


def _sheet_scanner(archive: ZipFile) -> SheetScanner | None:
    """Return the scanner for a zip that is a workbook, and None for a plain archive. Refuse other documents."""
    names = archive.namelist()
    if XLSX_PART in names:
        return scan_xlsx
    if "mimetype" in names:
        with archive.open("mimetype") as stated:
            if stated.read(len(ODS_TYPE)) == ODS_TYPE:
                return scan_ods
    for part, what in _OTHER_DOCUMENTS.items():
        if part in names:
            raise InputRefused(f"it is {what}. Save the log as xlsx or CSV.")
    return None


def _text_reader(blocks: Iterator[TextBlock], name: str, log: Log) -> FormatReader:
    first = next(blocks, None)
    if first is None or not first.text.strip():
        raise InputRefused("it is empty. Export it again, or remove it.")
    blocks = chain([first], blocks)
    if _OPENS_ARRAY.match(first.text):
        return JsonReader(json_array(blocks))
    lines = whole_lines(blocks)
    if _OPENS_OBJECT.match(first.text) or name.lower().removesuffix(".gz").endswith(_JSON_SUFFIXES):
        return JsonReader(json_lines(lines))
    return DelimitedReader(next(lines), lines, log.delimiter)
