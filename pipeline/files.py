"""Write files so that a reader, or a crash, never meets half of one."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only once whole and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    leftovers = (partial, partial.with_name(f"{partial.name}.wal"))
    try:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        if mode is not None:
            partial.chmod(mode)
        rename(partial, path)
    finally:
        for leftover in leftovers:
            leftover.unlink(missing_ok=True)


def rename(source: Path, target: Path) -> None:
    """Put `source` in the place of `target`, even a read-only one, so that the change outlasts a power cut."""
    if sys.platform == "win32":  # it replaces no read-only file, and cannot sync a folder
        with suppress(FileNotFoundError):
            target.chmod(stat.S_IWRITE)
        source.replace(target)
        return
    source.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@contextmanager
def writing_privately(path: Path) -> Iterator[BinaryIO]:
    """Like `replacing`, for a file that only its owner may read, even while it is being written."""
    with replacing(path) as partial:
        partial.touch(0o600)
        with partial.open("wb") as file:
            yield file
