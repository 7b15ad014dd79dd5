"""Find the row of column names, and the wanted columns in it."""

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from equita.pipeline.read import limits
from equita.pipeline.read.cells import PADDING, shortened
from equita.schemas.errors import InputRefused
from equita.schemas.text import fold

Row = Sequence[str | None]
_NAMES_SHOWN = 12


def column_key(name: str | None) -> str:
    """Like `fold`, and a name that wraps over two lines equals the same name on one."""
    return " ".join(fold((name or "").strip(PADDING)).split())


def reach(row: Row) -> int:
    """The number of cells up to the last one that is not blank."""
    return next((len(row) - back for back, cell in enumerate(reversed(row)) if cell and cell.strip(PADDING)), 0)


def check_width(columns: int) -> None:
    if columns > limits.COLUMNS:
        raise InputRefused(
            f"it has {columns:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Export only the columns that the settings name."
        )


@dataclass(frozen=True)
class Wanted:
    """The columns to read, each under its `column_key`, with the settings' spelling."""

    required: Mapping[str, str]
    optional: Mapping[str, str]

    @classmethod
    def named(cls, required: Iterable[str], optional: Iterable[str] = ()) -> "Wanted":
        return cls({column_key(name): name for name in required}, {column_key(name): name for name in optional})

    def __contains__(self, key: str) -> bool:
        return key in self.required or key in self.optional

    def absent_from(self, row: Row) -> list[str]:
        keys = set(map(column_key, row))
        return [name for key, name in self.required.items() if key not in keys]

    def positions(self, header: Row) -> dict[str, list[int]]:
        """Where each wanted column stands; a repeated one stands in several places."""
        check_width(reach(header))
        places: dict[str, list[int]] = {}
        for position, key in enumerate(map(column_key, header)):
            if key in self:
                places.setdefault(key, []).append(position)
        return places

    def refusal(self, candidates: Iterable[Row], remedy: str = "") -> InputRefused:
        """Say what is lacking from the candidate that comes closest to being the header."""
        closest = min(candidates, key=lambda row: len(self.absent_from(row)), default=())
        check_width(reach(closest))
        absent = self.absent_from(closest)
        listed = ", ".join(map(repr, absent))
        if len(absent) == len(self.required):  # perhaps no header at all, so its cells may be about a person
            return InputRefused(
                f"it has none of the columns {listed}. Check that it is a log, and that it names its columns.{remedy}"
            )
        names = [name for name in closest if name and column_key(name)]
        shown = ", ".join(map(shortened, names[:_NAMES_SHOWN])) + (", …" if len(names) > _NAMES_SHOWN else "")
        unused = [key for key in map(column_key, names) if key not in self]
        guesses = difflib.get_close_matches(column_key(absent[0]), unused, n=1)
        guess = f" Perhaps {absent[0]!r} is {shortened(guesses[0])}." if guesses else ""
        return InputRefused(
            f"it has no column {listed}. Its columns are {shown}.{guess} Mend the name in the settings or in the file."
        )


def table_width(rows: Sequence[Row]) -> int:
    """How many columns the table among these rows has: the commonest reach above one."""
    reaches = Counter(width for width in map(reach, rows) if width > 1)
    return max(reaches, key=lambda width: (reaches[width], width), default=0)


def likely_header(rows: Sequence[Row]) -> list[str]:
    """The column names when no settings say what to look for: the first well-filled row as wide as the table."""
    width = table_width(rows)
    tables = [[cell.strip(PADDING) for cell in row if cell and column_key(cell)] for row in rows]
    fullest = max(map(len, tables), default=0)
    for row, names in zip(rows, tables, strict=True):
        if width and reach(row) >= width and len(names) >= max(2, 0.75 * fullest):
            check_width(reach(row))
            return names
    return []
