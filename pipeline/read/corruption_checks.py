"""Refuse a file with garbled accents or rounded ids, which would change the counts without any error."""

from equita.pipeline.read.cells import RawColumn, shortened
from equita.schemas.errors import InputRefused

# What the accented letters and the apostrophe of UTF-8 look like once taken for Windows-1252.
_GARBLED = "Ã[\u00a0-\u00bf€ˆ‰Œ’™]|â€™"
_ROUNDED_ID = r"^[1-9](?:[.,][0-9]+)?[Ee]\+[0-9]{2}$"


def check_accents(name: str, column: RawColumn, encoding: str | None) -> None:
    """Refuse UTF-8 text that was decoded as Windows-1252, which would count one group as two."""
    if (encoding or "").lower().startswith("utf"):
        return
    if (found := column.text.str.contains(_GARBLED).arg_true()).len():
        raise InputRefused(
            f"row {column.rows[found[0]]}: {shortened(column.text[found[0]])} in column {name!r} has garbled accents, "
            "as when files in two encodings are joined. Export it again in one encoding or, if the text is meant so, "
            'set log.encoding = "utf-8".'
        )


def check_ids(name: str, column: RawColumn) -> None:
    """Refuse ids rounded to scientific notation, which would make different cases duplicates of each other."""
    if (found := column.text.str.contains(_ROUNDED_ID).arg_true()).len():
        raise InputRefused(
            f"row {column.rows[found[0]]}: the id in column {name!r} was rounded to a number such as 1,23E+15, and has "
            "lost digits. Export the log again, with the ids as text."
        )
