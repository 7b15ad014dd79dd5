"""Find the text that a PDF prints as boxes, since no font has its characters."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def noting_missing_glyphs() -> Iterator[set[str]]:
    """Yield a set that gathers those characters while WeasyPrint writes. It tells of them only in its log."""
    missing: set[str] = set()

    def note(record: logging.LogRecord) -> bool:
        if str(record.msg).startswith(".notdef") and isinstance(record.args, tuple):
            missing.add(str(record.args[0]))
        return True

    logger = logging.getLogger("weasyprint")
    logger.addFilter(note)
    try:
        yield missing
    finally:
        logger.removeFilter(note)


def words_with(characters: set[str], html: str) -> tuple[str, ...]:
    """The words that hold any of the characters, each once."""
    if not characters:
        return ()
    wanted = re.escape("".join(sorted(characters)))
    words = dict.fromkeys(re.findall(rf"[\w{wanted}]+", html))
    return tuple(word for word in words if not characters.isdisjoint(word)) or tuple(sorted(characters))
