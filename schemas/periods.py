"""Calendar windows, and the periods that a report covers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from equita.schemas.errors import UsageError

Grain = Literal["all", "year", "quarter", "month", "week", "day"]
REPORT_GRAINS: tuple[Grain, ...] = ("all", "year", "quarter", "month")
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_DAYS = {"week": 7, "day": 1}


def window_start(day: date, grain: Grain) -> date:
    """The first day of the window that holds `day`. Weeks start on Monday."""
    if grain in _MONTHS:
        return day.replace(month=day.month - (day.month - 1) % _MONTHS[grain], day=1)
    return day - timedelta(days=day.weekday() % _DAYS[grain])


def shift(start: date, grain: Grain, windows: int) -> date:
    """The start of the window that lies `windows` after the one starting at `start`."""
    if grain in _MONTHS:
        year, month = divmod(start.year * 12 + start.month - 1 + windows * _MONTHS[grain], 12)
        return date(year, month + 1, 1)
    return start + timedelta(days=windows * _DAYS[grain])


def window_end(start: date, grain: Grain) -> date:
    """The last day of the window that starts at `start`."""
    return shift(start, grain, 1) - timedelta(days=1)


def window_starts(first_day: date, last_day: date, grain: Grain) -> Iterator[date]:
    """The start of every window from the one holding `first_day` to the one holding `last_day`."""
    start = window_start(first_day, grain)
    while start <= last_day:
        yield start
        start = shift(start, grain, 1)


@dataclass(frozen=True)
class Period:
    """A year, a quarter, a month, or the whole log (`start` is None)."""

    grain: Grain = "all"
    start: date | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.strip().lower() == "all":
            return cls()
        found = re.fullmatch(r"([12]\d{3})(?:-(?:[Qq]([1-4])|(0[1-9]|1[0-2])))?", text.strip())
        if not found:
            raise UsageError(f"--period {text!r} is not a period. Write 2025-Q3, 2025, 2025-07 or all.")
        year, quarter, month = found.groups()
        if quarter:
            return cls("quarter", date(int(year), 3 * int(quarter) - 2, 1))
        return cls("month" if month else "year", date(int(year), int(month or 1), 1))

    @property
    def name(self) -> str:
        """As `--period` takes it, and as the report's folder is called."""
        if self.start is None:
            return "all"
        if self.grain == "quarter":
            return f"{self.start.year}-Q{(self.start.month + 2) // 3}"
        return f"{self.start:%Y-%m}" if self.grain == "month" else str(self.start.year)

    @property
    def end(self) -> date | None:
        return window_end(self.start, self.grain) if self.start else None

    def previous(self) -> "Period | None":
        return Period(self.grain, shift(self.start, self.grain, -1)) if self.start else None
