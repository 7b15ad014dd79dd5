"""Turn a text file, perhaps gzipped, into blocks of whole lines: UTF-8, each ended by a line feed."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import polars as pl

from equita.pipeline.read import limits
from equita.schemas.errors import InputRefused

_SAMPLE_BYTES = 2**16
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]  # the likeliest first: nearly any bytes are valid Windows-1252
# What the accented letters, apostrophe and euro sign of UTF-8 look like once taken for Windows-1252.
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80\x99|\xe2\x82\xac")


@dataclass(frozen=True)
class Block:
    text: bytes
    first_line: int
    lines: int
    progress: float

    def rows(self) -> pl.Series:
        return pl.int_range(self.first_line, self.first_line + self.lines, eager=True).alias("row")

    def numbered_lines(self) -> pl.DataFrame:
        return pl.DataFrame([self.rows(), pl.read_lines(self.text)["line"]])


def text_blocks(file: BinaryIO, encoding: str | None) -> Iterator[Block]:
    size = os.fstat(file.fileno()).st_size
    decoder = _Decoder(encoding)
    line, pending = 1, b""
    for chunk, is_last in _chunks(file):
        text = pending + decoder.to_utf8(chunk, line, is_last)
        held = b"\r" if text.endswith(b"\r") and not is_last else b""  # its line feed may open the next chunk
        if b"\r" in text:
            text = text.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if line == 1:
            text = text.removeprefix(codecs.BOM_UTF8)
        _check_lengths(text, line)
        if is_last and text and not text.endswith(b"\n"):
            text += b"\n"
        end = text.rfind(b"\n") + 1
        text, pending = text[:end], text[end:] + held
        for part, lines in _in_parts(text):
            yield Block(part, line, lines, min(file.tell() / size, 1))
            line += lines


def _in_parts(text: bytes) -> Iterator[tuple[bytes, int]]:
    """The text with its number of lines; halved while they are too many, since each costs memory however short."""
    lines = text.count(b"\n")
    if lines > limits.BLOCK_LINES:
        middle = text.rfind(b"\n", 0, len(text) // 2) + 1 or text.index(b"\n") + 1
        yield from _in_parts(text[:middle])
        yield from _in_parts(text[middle:])
    elif lines:
        yield text, lines


def _check_lengths(text: bytes, first_line: int) -> None:
    start = 0
    while len(text) - start > limits.LINE_BYTES:
        end = text.rfind(b"\n", start, start + limits.LINE_BYTES + 1)
        if end < 0:
            line = first_line + text.count(b"\n", 0, start)
            raise InputRefused(
                f"row {line} is longer than the limit of {limits.LINE_BYTES // limits.MIB} MiB. "
                "A log has one case on each line: export it so, without attachments or unused columns."
            )
        start = end + 1


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, bool]]:
    """The unpacked bytes, cut after a line where there is one, and whether the file ends there."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    try:
        if is_gzip:
            _refuse_bomb_early(file)
        stream = gzip.GzipFile(fileobj=file) if is_gzip else file
        while chunk := stream.read(limits.BLOCK_BYTES):
            if is_gzip:
                _check_unpacked(stream.tell(), file.tell())
            yield chunk + stream.readline(limits.LINE_BYTES), False
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputRefused("its gzip data is cut short or damaged. Copy or export it again.") from None
    yield b"", True


def _refuse_bomb_early(file: BinaryIO) -> None:
    """Unpack the start on its own, which takes a moment where parsing it would take minutes."""
    stream = gzip.GzipFile(fileobj=file)
    while file.tell() * limits.GZIP_RATIO < limits.GZIP_BYTES and stream.read(limits.MIB):
        _check_unpacked(stream.tell(), file.tell())
    file.seek(0)


def _check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(limits.GZIP_BYTES, packed * limits.GZIP_RATIO):
        raise InputRefused(
            f"it unpacks to more than {limits.GZIP_BYTES // limits.MIB} MiB and more than {limits.GZIP_RATIO} times "
            "its size, which is the limit. If it truly is a log, unpack it first."
        )


class _Decoder:
    """ASCII says nothing of the encoding, so detection waits for the first byte that does."""

    def __init__(self, stated: str | None) -> None:
        self._stated = stated
        self._encoding = stated
        self._decoder: codecs.IncrementalDecoder | None = None

    def to_utf8(self, chunk: bytes, first_line: int, is_last: bool) -> bytes:
        if not self._encoding and chunk.isascii():
            return chunk
        self._encoding = self._encoding or _detect(chunk)
        if self._encoding == "cp1252" and not self._stated and (letter := _UTF8_LETTER.search(chunk)):
            raise self._refusal("is UTF-8 in a file that is otherwise", chunk[: letter.start()], first_line)
        try:
            self._decoder = self._decoder or codecs.getincrementaldecoder(self._encoding)()
            return self._decoder.decode(chunk, is_last).encode()
        except UnicodeError as error:
            raise self._refusal("is not valid", chunk[: getattr(error, "start", 0)], first_line) from None

    def _refusal(self, fault: str, before: bytes, first_line: int) -> InputRefused:
        line = first_line + (before.count(b"\n") or before.count(b"\r"))
        return InputRefused(
            f"row {line} {fault} {self._encoding} text. Save the whole file as UTF-8, or set log.encoding."
        )


def _detect(chunk: bytes) -> str:
    from charset_normalizer import from_bytes

    start = len(chunk) - len(chunk.lstrip(bytes(range(128))))
    end = start + min(_SAMPLE_BYTES, (len(chunk) - start) // 2 * 2)
    while end < len(chunk) and (end == start or chunk[end - 1] > 127):  # never end inside a character
        end += 2
    # The threshold is out of reach, since a table of codes and signs is too unlike prose to pass the default.
    matches = from_bytes(chunk[start:end], cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise InputRefused("it is not text in UTF-8, Windows-1252 or UTF-16. If it is a log, set log.encoding.")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)
