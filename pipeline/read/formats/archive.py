"""Read a zip archive as one file: its members in turn, each in its own format and with its own header.

With several members, row 17 of the second is row 2000000017 of the archive, so that each row has its own number.
"""

import hashlib
import lzma
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO, cast
from zipfile import BadZipFile, ZipFile, ZipInfo

from equita.pipeline.progress import warn
from equita.pipeline.read import limits
from equita.pipeline.read.cells import RawBatch, joined
from equita.pipeline.read.formats.file_names import is_litter, natural_order
from equita.pipeline.read.formats.partitions import partition_values
from equita.pipeline.read.formats.reader import FormatReader
from equita.pipeline.read.formats.text_blocks import check_unpacked
from equita.pipeline.read.header import WantedColumns
from equita.schemas.errors import InputRefused

MEMBER_ROWS = 10**9
_MEMBER_ROW = re.compile(r"\b([Rr]ow) (\d{10,})\b")
_DOCUMENT = re.compile(
    r"(?i)(readme|leggimi|licen[cs]e|licenza)(\..*)?|.*\.(pdf|docx?|odt|rtf|md|png|jpe?g|md5|sha\d*)"
)
_ENCRYPTED = 0x1
_NAMES_SHOWN = 3

# Opens the reader of a member, given its stream, name and size.
MemberOpener = Callable[[BinaryIO, str, int], AbstractContextManager[FormatReader]]


class ArchiveReader:
    def __init__(self, archive: ZipFile, name: str, size: int, opener: MemberOpener) -> None:
        self._archive, self._name, self._opener = archive, name, opener
        self._members = _members(archive)
        if not self._members:
            raise InputRefused("it is a zip archive with no log in it. Pack it again, or remove it.")
        if len(self._members) > limits.ZIP_MEMBERS:
            raise InputRefused(
                f"it holds {len(self._members):,} files, and the limit is {limits.ZIP_MEMBERS:,}. Unpack it."
            )
        for member in self._members:
            with _naming(member):
                if member.flag_bits & _ENCRYPTED:
                    raise InputRefused("it is encrypted. Unpack it with its password, or pack it without one.")
                check_unpacked(member.file_size, size)
        self._unpacked = sum(member.file_size for member in self._members)
        check_unpacked(self._unpacked, size)

    def column_names(self) -> list[str]:
        with self._reader(self._members[0]) as reader:
            return reader.column_names()

    def openers(self) -> list[Callable[[], AbstractContextManager[FormatReader]]]:
        """Return what opens the reader of each member."""
        return [partial(self._reader, member) for member in self._members]

    def cells(self, wanted: WantedColumns) -> Iterator[RawBatch]:
        return joined(self._of_each_member(wanted))

    def _of_each_member(self, wanted: WantedColumns) -> Iterator[tuple[int, RawBatch]]:
        copies, done = self._copies(), 0
        self._warn("are documents, and were not read", [m for m in _files(self._archive) if _is_document(m)])
        self._warn("repeat another byte for byte, and were not counted again", copies)
        for number, member in enumerate(self._members, 1):
            if member not in copies:
                offset = number * MEMBER_ROWS if len(self._members) > 1 else 0
                with self._reader(member) as reader:
                    for cells in reader.cells(wanted):
                        progress = (done + cells.progress * member.file_size) / self._unpacked
                        yield offset, replace(cells, progress=progress)
            done += member.file_size

    @contextmanager
    def _reader(self, member: ZipInfo) -> Iterator[FormatReader]:
        with (
            _naming(member),
            self._archive.open(member) as stream,
            self._opener(cast(BinaryIO, stream), _name(member), member.file_size) as reader,
        ):
            yield reader

    def _copies(self) -> list[ZipInfo]:
        """Return the members with the bytes and the partition of an earlier one. Unpacked, they would be skipped."""
        alike = Counter((member.CRC, member.file_size) for member in self._members)
        firsts: dict[tuple[bytes, str], ZipInfo] = {}
        copies = []
        for member in (member for member in self._members if alike[member.CRC, member.file_size] > 1):
            with _naming(member), self._archive.open(member) as stream:
                digest = hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]
            if firsts.setdefault((digest, str(partition_values(_name(member)))), member) is not member:
                copies.append(member)
        return copies

    def _warn(self, what: str, members: list[ZipInfo]) -> None:
        if members:
            names = ", ".join(repr(_name(member)) for member in members[:_NAMES_SHOWN])
            warn(f"{self._name}: these members {what}: {names}{', …' if members[_NAMES_SHOWN:] else '.'}")


def name_members(path: Path, message: str) -> str:
    """Rewrite each `row 2000000017` of a message about a zip as `row 17 of 'febbraio.csv'`."""
    if not _MEMBER_ROW.search(message):
        return message
    try:
        with ZipFile(path) as archive:
            names = dict(enumerate(map(_name, _members(archive)), 1))
    except (OSError, BadZipFile):
        return message

    def named(found: re.Match[str]) -> str:
        number, row = divmod(int(found[2]), MEMBER_ROWS)
        return f"{found[1]} {row} of {names[number]!r}" if number in names else found[0]

    return _MEMBER_ROW.sub(named, message)


def _members(archive: ZipFile) -> list[ZipInfo]:
    members = (member for member in _files(archive) if not _is_document(member))
    return sorted(members, key=lambda member: natural_order(_name(member)))


def _files(archive: ZipFile) -> Iterator[ZipInfo]:
    for member in archive.infolist():
        name = _name(member)
        is_hidden = any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)
        if not (name.endswith("/") or is_hidden or is_litter(name, member.file_size)):
            yield member


def _is_document(member: ZipInfo) -> bool:
    return bool(_DOCUMENT.fullmatch(PurePosixPath(_name(member)).name))


def _name(member: ZipInfo) -> str:
    return member.filename.replace("\\", "/")  # as some Windows programs write it


@contextmanager
def _naming(member: ZipInfo) -> Iterator[None]:
    """Put the member's name before a refusal, and refuse it if it cannot be unpacked."""
    try:
        yield
    except InputRefused as refusal:
        cause = str(refusal)
    except NotImplementedError:
        cause = "it is packed by a method that is not read, such as Deflate64. Unpack it, or pack it with Deflate."
    except (BadZipFile, EOFError, zlib.error, lzma.LZMAError):
        cause = "it is cut short or damaged. Copy or pack the archive again."
    else:
        return
    raise InputRefused(f"member {_name(member)!r}: {cause}") from None
