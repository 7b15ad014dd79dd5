"""Decode a text file, perhaps gzipped, into blocks of UTF-8, and cut those into blocks of whole lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, TextIO, cast

import polars as pl
from charset_normalizer import from_bytes

from equita.pipeline.read import limits
from equita.pipeline.read.formats.signatures import OLE, SIGNATURE_BYTES, ZIP, check_supported, is_parquet
from equita.schemas.errors import InputRefused

# The likeliest first: nearly any bytes are valid Windows-1252, and the library's own ranking takes a UTF-8 «SÌ» for it.
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
_OTHER_ENCODING = 'Save the whole file as UTF-8, or set log.encoding, as to "cp1252" for Excel on Windows.'
_PIECES = 256  # in a block


@dataclass(frozen=True)
class TextBlock:
    text: bytes
    first_line: int
    lines: int
    progress: float

    def rows(self) -> pl.Series:
        return pl.int_range(self.first_line, self.first_line + self.lines, eager=True).alias("row")

    def numbered_lines(self) -> pl.DataFrame:
        return pl.DataFrame([self.rows(), pl.read_lines(self.text)["line"]])


def decoded(file: BinaryIO, size: int, encoding: str | None, start: int = 0, line: int = 1) -> Iterator[TextBlock]:
    """Yield the text of a file of `size` bytes. A block ends inside a line only if that is longer than the limit.

    With `start`, only the text from that byte on, at which `line` must begin.
    """
    try:
        stream = _unpacked(file)
        encoding = encoding or _encoding_of(stream)
        if start:
            file.seek(start - 1)
            if stream is not file or file.read(1) != "\n".encode(encoding):
                raise InputRefused(f"it cannot be read from row {line} on.")
        # A byte that is not text becomes a surrogate, which fails to encode and so reveals its row.
        with io.TextIOWrapper(stream, encoding, errors="surrogateescape") as reader:
            while True:
                block, first = io.BytesIO(), line
                while block.tell() < limits.BLOCK_BYTES and (piece := _next_piece(reader)):
                    check_unpacked(stream.tell(), file.tell())
                    line += piece.count(b"\n")
                    block.write(piece)
                if not (text := block.getvalue()):
                    break
                yield TextBlock(text.removeprefix(codecs.BOM_UTF8), first, line - first, min(file.tell() / size, 1))
    except UnicodeEncodeError as error:
        line += error.object.count("\n", 0, error.start)
        raise InputRefused(f"row {line} is not valid {encoding} text. {_OTHER_ENCODING}") from None
    except UnicodeError:
        raise InputRefused(f"it is cut short, or is not {encoding} text. {_OTHER_ENCODING}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputRefused("its gzip data is cut short or damaged. Copy or export it again.") from None


def _next_piece(reader: TextIO) -> bytes:
    """Some whole lines. They are few, since fresh memory for each copy of a whole block costs more than decoding."""
    return (reader.read(limits.BLOCK_BYTES // _PIECES + 1) + reader.readline(limits.LINE_BYTES + 1)).encode()


def whole_lines(blocks: Iterable[TextBlock]) -> Iterator[TextBlock]:
    """Yield blocks of a bounded number of lines, each ended by a line feed. Refuse a line that is too long."""
    for block in blocks:
        text, line, lines = block.text, block.first_line, block.lines
        _check_lengths(text, line)
        if not text.endswith(b"\n"):
            text, lines = text + b"\n", lines + 1
        for part, count in _in_parts(text, lines):
            yield TextBlock(part, line, count, block.progress)
            line += count


def _encoding_of(stream: BinaryIO) -> str:
    sample = stream.read(limits.ENCODING_WITHIN_BYTES)
    stream.seek(0)
    if len(sample) == limits.ENCODING_WITHIN_BYTES:  # never end inside a character
        sample = sample[: len(sample.rstrip(bytes(range(128, 256)))) // 2 * 2]
    # The threshold is out of reach, since a table of codes and signs is too unlike prose to pass the default.
    matches = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    if not matches:
        raise InputRefused("it is not text in UTF-8, Windows-1252 or UTF-16. If it is a log, set log.encoding.")
    return min((match.encoding for match in matches), key=_ENCODINGS.index)


def _in_parts(text: bytes, lines: int) -> Iterator[tuple[bytes, int]]:
    """Yield parts of at most `BLOCK_LINES` lines, with their counts, since a line costs memory however short."""
    if lines > limits.BLOCK_LINES:
        middle = text.rfind(b"\n", 0, len(text) // 2) + 1 or text.index(b"\n") + 1
        first = text.count(b"\n", 0, middle)
        yield from _in_parts(text[:middle], first)
        yield from _in_parts(text[middle:], lines - first)
    else:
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


def _unpacked(file: BinaryIO) -> BinaryIO:
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if not is_gzip:
        return file
    stream = gzip.GzipFile(fileobj=file, mode="rb")
    start = stream.read(SIGNATURE_BYTES)
    check_supported(start)
    if is_parquet(start) or start.startswith((ZIP, OLE)):
        raise InputRefused("it is a gzipped Parquet file, workbook or zip. Only text is read through gzip: unpack it.")
    # Unpacking the start on its own takes a moment, where parsing it up to the limit would take minutes.
    while file.tell() * limits.UNPACKED_RATIO < limits.UNPACKED_BYTES and stream.read(limits.MIB):
        check_unpacked(stream.tell(), file.tell())
    stream.seek(0)
    return cast(BinaryIO, stream)


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > max(limits.UNPACKED_BYTES, packed * limits.UNPACKED_RATIO):
        raise InputRefused(
            f"it unpacks to more than {limits.UNPACKED_BYTES // limits.MIB} MiB and more than {limits.UNPACKED_RATIO} "
            "times its size, which is the limit. If it truly is a log, unpack it first."
        )
