"""Read a small text file of the user's: settings, notes, words, a list."""

from pathlib import Path

from equita.schemas.errors import UsageError


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it again with the encoding UTF-8.") from None
