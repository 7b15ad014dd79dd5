"""Calendar windows, and the periods that a report covers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Self

from equita.schemas.errors import UsageError

Grain = Literal["all", "year", "quarter", "month", "week", "day"]
REPORT_GRAINS: tuple[Grain, ...] = ("all", "year", "quarter", "month")
SHORT_GRAINS: tuple[Grain, ...] = ("week", "day")  # monitored, but never a report's period
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_PERIOD_MONTHS = _MONTHS | {"half": 6}
_YEAR, _MONTH = r"([12]\d{3})", "(0[1-9]|1[0-2])"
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


def first_month(day: date) -> date:
    """The start of the first whole month from this day on."""
    return shift(day, "month", int(day.day > 1))


def window_starts(first_day: date, last_day: date, grain: Grain) -> Iterator[date]:
    """The start of every window from the one holding `first_day` to the one holding `last_day`."""
    start = window_start(first_day, grain)
    while start <= last_day:
        yield start
        start = shift(start, grain, 1)


@dataclass(frozen=True)
class Period:
    """A year, a half year, a quarter, a month, a run of months, or the whole log (`start` is None).

    A half year's grain is `half`, and a run's is its length, such as `5_months`. The views publish neither.
    """

    grain: str = "all"
    start: date | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        cleaned = text.strip().upper()
        if cleaned == "ALL":
            return cls()
        if found := re.fullmatch(rf"{_YEAR}-{_MONTH}\.\.{_YEAR}-{_MONTH}", cleaned):
            first, last = (date(int(found[at]), int(found[at + 1]), 1) for at in (1, 3))
            if last < first:
                raise UsageError(f"--period {text!r} ends before it starts. Write {last:%Y-%m}..{first:%Y-%m}.")
            return cls.of_months(first, last)
        found = re.fullmatch(rf"{_YEAR}(?:-(?:H([12])|Q([1-4])|{_MONTH}))?", cleaned)
        if not found:
            raise UsageError(
                f"--period {text!r} is not a period. Write 2025-Q3, 2025-H1, 2025, 2025-07, 2025-03..2025-08 or all."
            )
        year, *numbers = found.groups()
        for grain, number in zip(("half", "quarter", "month"), numbers, strict=True):
            if number:
                return cls(grain, date(int(year), _PERIOD_MONTHS[grain] * (int(number) - 1) + 1, 1))
        return cls("year", date(int(year), 1, 1))

    @classmethod
    def of_months(cls, first: date, last: date) -> Self:
        """The run of months from the one that holds `first` to the one that holds `last`."""
        return cls(f"{12 * (last.year - first.year) + last.month - first.month + 1}_months", first.replace(day=1))

    @property
    def name(self) -> str:
        """As `--period` takes it, and as the report's folder is called."""
        if self.start is None:
            return "all"
        if self.grain in ("half", "quarter"):
            return f"{self.start.year}-{self.grain[0].upper()}{(self.start.month - 1) // self.months + 1}"
        if self.is_summed:
            return f"{self.start:%Y-%m}..{self.end:%Y-%m}"
        return f"{self.start:%Y-%m}" if self.grain == "month" else str(self.start.year)

    @property
    def months(self) -> int:
        """Its length; 0 for the whole log."""
        return (_PERIOD_MONTHS.get(self.grain) or int(self.grain.removesuffix("_months"))) if self.start else 0

    @property
    def end(self) -> date | None:
        return shift(self.start, "month", self.months) - timedelta(days=1) if self.start else None

    @property
    def is_summed(self) -> bool:
        """Whether its counts must be summed from its `windows`, since the views have no rows for it."""
        return self.grain not in REPORT_GRAINS

    @property
    def windows(self) -> list["Period"]:
        """The fewest published windows that make it up, in order."""
        if not (self.is_summed and self.start and self.end):
            return [self]
        windows, start = [], self.start
        while start <= self.end:
            starting = (Period(grain, start) for grain in REPORT_GRAINS[1:] if window_start(start, grain) == start)
            windows.append(next(window for window in starting if window.end and window.end <= self.end))
            start = shift(start, "month", windows[-1].months)
        return windows

    @property
    def enclosing(self) -> "Period":
        """The shortest published window that holds it."""
        for grain in reversed(REPORT_GRAINS[1:]):
            if self.start and self.end and window_start(self.start, grain) == window_start(self.end, grain):
                return Period(grain, window_start(self.start, grain))
        return Period()

    def holding(self, day: date) -> "Period":
        """The period of this length, a whole number of lengths away, that holds `day`."""
        if self.start is None:
            return self
        away = 12 * (day.year - self.start.year) + day.month - self.start.month
        return Period(self.grain, shift(self.start, "month", away // self.months * self.months))

    def previous(self) -> "Period | None":
        if self.start is None or self.months >= 12 * (self.start.year - 1):  # the calendar starts with year 1
            return None
        return self.holding(self.start - timedelta(days=1))
