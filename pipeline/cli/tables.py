"""Print rows as aligned columns. Nothing is cut or wrapped, so that the output can be piped."""

from collections.abc import Sequence
from decimal import Decimal


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.6g}" if isinstance(value, float) and abs(value) < 1e5 else str(value)
    # A log's text must not move the cursor or break the line.
    return "".join(letter if letter.isprintable() else " " for letter in text)


def print_table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [[_cell(value) for value in row] for row in (columns, *rows)]
    widths = [max(len(line[position]) for line in lines) for position in range(len(columns))]
    numeric = [
        any(isinstance(row[position], int | float | Decimal) for row in rows) for position in range(len(columns))
    ]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        cells = (c.rjust(w) if right else c.ljust(w) for c, w, right in zip(line, widths, numeric, strict=True))
        print("  ".join(cells).rstrip())
