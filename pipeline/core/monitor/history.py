"""The monitor's input: one attribute's counts as arrays of groups by closed windows, with their calendar."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.count_arrays import CountArrays, to_arrays
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.candidates import Restarts
from equita.pipeline.core.monitor.gap_series import LOOKBACK_WINDOWS, trailing_sum
from equita.pipeline.core.sums import tally
from equita.schemas.counts import Counts
from equita.schemas.periods import shift, window_end, window_start, window_starts
from equita.schemas.spec import Spec

Days = NDArray[np.datetime64]

_PER_YEAR = {"day": 365.25, "week": 365.25 / 7, "month": 12.0, "quarter": 4.0}
_CYCLES = _PER_YEAR | {"day": 7.0}
_BLOCK_DAYS = 28
_DAY = np.timedelta64(1, "D")


class Calibration(NamedTuple):
    """The line that turns a score's position (see core/count/score_bins.py) into log-odds."""

    intercept: float
    slope: float
    last_day: date  # of the decisions that it was fitted on

    def log_odds(self, position: Floats) -> Floats:
        return self.intercept + self.slope * position


@dataclass(frozen=True)
class Calendar:
    """Consecutive closed windows, from the log's first, up to as-of."""

    first_days: Days
    last_days: Days
    names: Days  # what `raised_in` calls each: the start of its newest window of `windows.every`
    cycle: float  # windows in a seasonal cycle
    per_year: float  # windows
    as_of: date
    horizon_days: int

    @classmethod
    def of(cls, first_day: date, last_day: date, spec: Spec, as_of: date) -> Self:
        """Build the calendar up to as-of, or only until every outcome was due: later windows would add nothing."""
        every, horizon = spec.every, spec.outcome.horizon_days if spec.outcome else 0
        all_due = window_end(window_start(last_day, every), every) + timedelta(horizon + 2 * _BLOCK_DAYS)
        starts = [s for s in window_starts(first_day, min(as_of, all_due), every) if window_end(s, every) <= as_of]
        first_days = np.array(starts, "datetime64[D]")
        last_days = np.array([shift(start, every, 1) for start in starts], "datetime64[D]") - _DAY
        return cls(first_days, last_days, first_days, _CYCLES[every], _PER_YEAR[every], as_of, horizon)

    def __len__(self) -> int:
        return len(self.first_days)

    def name(self, window: int | np.integer) -> date:
        day: date = self.names[window].item()
        return day

    def start(self, window: int | np.integer) -> date:
        day: date = self.first_days[window].item()
        return day

    def windows_of(self, days: pl.Series) -> Integers:
        """Return each day's window. A day after the last one gets the next number."""
        return np.searchsorted(self.last_days, days.to_numpy())

    def windows_in(self, months: int) -> int:
        return max(round(months * self.per_year / 12), 1)

    def calibrated(self, calibration: Calibration | None) -> Flags:
        """Flag each number of mature windows, from none to all, with which this calibration could have been made."""
        covers = self.last_days >= np.datetime64(calibration.last_day if calibration else date.max)
        return np.concatenate([[calibration is not None and calibration.last_day == date.min], covers])

    def usable(self, needs_outcomes: bool, restart: date | None = None) -> Flags:
        """Flag the windows that count: mature if outcomes are needed, and closed after `restart`."""
        due = self.last_days + (self.horizon_days if needs_outcomes else 0) * _DAY <= np.datetime64(self.as_of)
        return due & (self.last_days > np.datetime64(restart or date.min))

    @property
    def mature_at_close(self) -> Integers:
        """For each window, how many were mature on its last day."""
        return np.searchsorted(self.last_days + self.horizon_days * _DAY, self.last_days, side="right")


@dataclass(frozen=True)
class History:
    spec: Spec
    restarts: Restarts
    attribute: str
    groups: list[str]
    reference: int
    calendar: Calendar
    cells: CountArrays  # each [group, window]
    new_versions: Floats  # model versions first used in each window, the log's first one aside
    released_midway: Flags  # whether one of them came after the window's first decision
    # What score_history.py adds for the tests of feedback loops.
    cutoff_sums: Floats | None = None
    calibration: Calibration | None = None  # with it, the sums of scores in `cells` are of probabilities
    shadow_calibration: Calibration | None = None
    # With log.person, each month's, quarter's and year's last day, length in days, and design effect less one.
    repetition: tuple[tuple[date, int, float], ...] = ()

    @property
    def rules(self) -> VerdictRules:
        return VerdictRules.of(self.spec, self.attribute)

    @property
    def others(self) -> list[int]:
        return [group for group in range(len(self.groups)) if group != self.reference]

    @property
    def is_coarse(self) -> bool:
        """Whether its windows are about a month or longer."""
        return self.calendar.windows_in(1) == 1

    def last_lookback(self, needs_outcomes: bool = False) -> slice:
        """Return the windows of the last look. It ends with the last one that counts and has a case."""
        filled = np.flatnonzero(self.cells["n"].any(0) & self.calendar.usable(needs_outcomes))
        end = int(filled.max(initial=-1)) + 1
        return slice(max(end - LOOKBACK_WINDOWS, 0), end)

    def design_effect(self, months: int) -> Floats:
        """Return the factor by which people who come back widen a sum of the outcomes of the last `months`.

        There is one for each number of mature windows, from none to all: that of the latest of the longest periods
        that had ended by then, so that no look uses later cases. Over a longer span, the same people keep coming.
        """
        calendar, factor = self.calendar, np.ones(len(self.calendar))
        span = 365.25 * np.minimum(np.arange(1, len(calendar) + 1) / calendar.per_year, months / 12)
        for last_day, days, excess in sorted(self.repetition, key=lambda period: (round(period[1] / 30), period[0])):
            ended = calendar.last_days >= np.datetime64(last_day)
            factor[ended] = 1 + excess * np.maximum(span[ended] / days, 1)
        return np.concatenate([[1], factor])

    def in_blocks(self) -> Self:
        """Return days or weeks summed into blocks of four weeks, over which a slow change has time to show."""
        calendar = self.calendar
        # Ordinal 1 is a Monday, so that blocks hold whole weeks and do not move with the log's first day.
        into_block = (calendar.first_days - np.datetime64(date.min)).astype(np.int64) % _BLOCK_DAYS
        block_ends = calendar.first_days + (_BLOCK_DAYS - 1 - into_block) * _DAY
        lasts = np.flatnonzero(calendar.last_days == block_ends)
        firsts = np.searchsorted(block_ends, block_ends[lasts])

        def summed(values: Floats) -> Floats:
            return trailing_sum(values, lasts + 1, lasts + 1 - firsts)

        new_versions = summed(self.new_versions)
        return replace(
            self,
            calendar=replace(
                calendar,
                first_days=calendar.first_days[firsts],
                last_days=calendar.last_days[lasts],
                names=calendar.names[lasts],
                cycle=365.25 / _BLOCK_DAYS,
                per_year=365.25 / _BLOCK_DAYS,
            ),
            cutoff_sums=None if self.cutoff_sums is None else summed(self.cutoff_sums),
            cells={name: summed(values) for name, values in self.cells.items()},
            new_versions=new_versions,
            released_midway=(new_versions > self.new_versions[firsts]) | self.released_midway[firsts],
        )


def histories(counts: Counts, spec: Spec, as_of: date, restarts: Restarts) -> list[History]:
    """Return one history per attribute, with every column of the counts; none without log.time or without a case."""
    rows = counts.group_counts.filter(grain=spec.every)
    if (decided := rows["window_start"].filter(rows["n"] > 0)).is_empty():
        return []
    first_day, last_day = decided.sort().gather([0, -1])
    calendar, found = Calendar.of(first_day, last_day, spec, as_of), []
    releases, references = _releases(counts.model_versions.filter(grain=spec.every), calendar), counts.references
    for attribute in spec.groupings:
        own = rows.filter(attribute=attribute)
        groups = sorted({references[attribute], *own["group_name"].unique()})
        own = own.filter(pl.col("window_start") >= first_day).fill_nan(0).fill_null(0)
        cells = by_group_and_window(own, to_arrays(own, spec), groups, calendar)
        reference = groups.index(references[attribute])
        found.append(History(spec, restarts, attribute, groups, reference, calendar, cells, *releases))
    return found


def by_group_and_window(rows: pl.DataFrame, columns: CountArrays, groups: list[str], calendar: Calendar) -> CountArrays:
    """Sum `columns`, which have a value for each of `rows`, into [group, closed window]."""
    group = rows["group_name"].cast(pl.Enum(groups)).to_physical().to_numpy()
    at, shape = (group, calendar.windows_of(rows["window_start"])), (len(groups), len(calendar) + 1)
    return {name: table[:, :-1] for name, table in zip(columns, tally(columns.values(), at, shape), strict=True)}


def _releases(versions: pl.DataFrame, calendar: Calendar) -> tuple[Floats, Flags]:
    first_uses = (
        versions.with_columns(midway=pl.col("first_day") > pl.col("first_day").min().over("window_start"))
        .sort("first_day")
        .unique("model_version", keep="first", maintain_order=True)
        .filter(pl.col("first_day") > pl.col("first_day").min())
    )
    window, columns = (
        calendar.windows_of(first_uses["first_day"]),
        [np.ones(first_uses.height), first_uses["midway"].to_numpy()],
    )
    new_versions, midway = tally(columns, (window,), (len(calendar) + 1,))
    return new_versions[:-1], midway[:-1] > 0
