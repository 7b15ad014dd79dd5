"""The monitor's input: one attribute's counts as arrays of groups by closed windows, with their calendar."""

from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.cells import with_metrics
from equita.pipeline.core.measure.count_arrays import CountArrays, to_arrays
from equita.pipeline.core.measure.gaps import within_segments
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.monitor.design_effects import DesignEffects
from equita.schemas.counts import Counts
from equita.schemas.periods import shift, window_end, window_start, window_starts
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import Metric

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


def trailing_sum(values: Floats, ends: Integers, span: int) -> Floats:
    """Return the sums of the `span` windows before each of `ends`, along the last axis."""
    running = np.concatenate([np.zeros((*values.shape[:-1], 1)), values.cumsum(-1)], axis=-1)
    sums: Floats = running[..., ends] - running[..., np.maximum(ends - span, 0)]
    return sums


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
    attribute: str
    groups: list[str]
    reference: int
    calendar: Calendar
    cells: CountArrays  # each [group, window]
    new_versions: Floats  # model versions first used in each window, the log's first one aside
    released_midway: Flags  # whether one of them came after the window's first decision
    rules: VerdictRules
    # What score_history.py adds for the tests of feedback loops.
    cutoff_sums: Floats | None = None
    calibration: Calibration | None = None  # with it, the sums of scores in `cells` are of probabilities
    shadow_calibration: Calibration | None = None
    design_effects: DesignEffects = field(default_factory=DesignEffects)

    @property
    def others(self) -> list[int]:
        return [group for group in range(len(self.groups)) if group != self.reference]

    @property
    def is_coarse(self) -> bool:
        """Whether its windows are about a month or longer."""
        return self.calendar.windows_in(1) == 1

    def design_effect(self, months: int) -> Floats:
        """Return it for the last `months`, with each number of mature windows from none to all."""
        so_far = np.arange(1, len(self.calendar) + 1) * 12 / self.calendar.per_year
        return np.concatenate([[1], self.design_effects.at(self.calendar.last_days, np.minimum(so_far, months))])

    def in_blocks(self) -> Self:
        """Return days or weeks summed into blocks of four weeks, over which a slow change has time to show."""
        calendar = self.calendar
        # Ordinal 1 is a Monday, so that blocks hold whole weeks and do not move with the log's first day.
        into_block = (calendar.first_days - np.datetime64(date.min)).astype(np.int64) % _BLOCK_DAYS
        block_ends = calendar.first_days + (_BLOCK_DAYS - 1 - into_block) * _DAY
        lasts = np.flatnonzero(calendar.last_days == block_ends)
        firsts = np.searchsorted(block_ends, block_ends[lasts])

        def summed(values: Floats) -> Floats:
            running = np.cumsum(values, axis=-1)
            return running[..., lasts] - running[..., firsts] + values[..., firsts]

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


def histories(monitor_counts: Counts, spec: Spec, as_of: date) -> list[History]:
    """Return one history per attribute; none without log.time or without a case."""
    counts = monitor_counts.group_counts.filter(grain=spec.every)
    if counts.is_empty():
        return []
    first_day, last_day = counts["window_start"].sort().gather([0, -1])
    calendar = Calendar.of(first_day, last_day, spec, as_of)
    releases = _releases(monitor_counts.model_versions.filter(grain=spec.every), calendar)
    counts, found = _with_every_metric(monitor_counts, spec).filter(grain=spec.every), []
    for attribute in spec.groupings:
        rows = counts.filter(attribute=attribute)
        reference = monitor_counts.references[attribute]
        groups = sorted({reference, *rows["group_name"].unique()})
        cells = _by_group_and_window(rows, groups, calendar, spec)
        found.append(
            History(
                attribute, groups, groups.index(reference), calendar, cells, *releases, VerdictRules.of(spec, attribute)
            )
        )
    return found


class WithinSums(NamedTuple):
    """A group's gap from the reference within segments, as sums that add up over windows."""

    weight: Floats
    total: Floats  # weight × gap
    variance: Floats  # of that total
    first_cases: Floats
    second_cases: Floats

    @classmethod
    def columns(cls, metric: Metric) -> list[str]:
        return [f"{metric.name}.within_{name}" for name in cls._fields]

    @classmethod
    def of(cls, cells: CountArrays, metric: Metric) -> "WithinSums | None":
        """None unless the metric is compared within segments."""
        return cls(*(cells[name] for name in cls.columns(metric))) if metric.compare == "within_segments" else None


def _with_every_metric(monitor_counts: Counts, spec: Spec) -> pl.DataFrame:
    """The group counts, with each metric's columns and the `WithinSums` of those compared within segments."""
    cells = with_metrics(monitor_counts, spec)
    rows, metrics = cells.group_counts, [metric for metric in spec.watched if metric.compare == "within_segments"]
    cells = replace(cells, segment_counts=cells.segment_counts.with_columns(compared=1))
    for metric, keys, found in within_segments(metrics, cells, spec) if metrics else ():
        sums = WithinSums(found.weight, found.weight * found.gap.value, found.weight**2 * found.variance, *found.cases)
        own = keys.select(GROUP_KEY).with_columns(map(pl.Series, WithinSums.columns(metric), sums))
        rows = rows.join(own, GROUP_KEY, "left", nulls_equal=True)
    absent = (name for metric in metrics for name in WithinSums.columns(metric) if name not in rows)
    return rows.with_columns(pl.lit(0.0).alias(name) for name in absent)


def _by_group_and_window(rows: pl.DataFrame, groups: list[str], calendar: Calendar, spec: Spec) -> CountArrays:
    rows = rows.filter(pl.Series(np.isin(rows["window_start"].to_numpy(), calendar.first_days)))
    group = rows["group_name"].cast(pl.Enum(groups)).to_physical().to_numpy()
    window = np.searchsorted(calendar.first_days, rows["window_start"].to_numpy())
    cells = {}
    for name, values in to_arrays(rows, spec).items():
        cells[name] = np.zeros((len(groups), len(calendar)))
        cells[name][group, window] = np.nan_to_num(values)
    return cells


def _releases(versions: pl.DataFrame, calendar: Calendar) -> tuple[Floats, Flags]:
    first_uses = (
        versions.with_columns(midway=pl.col("first_day") > pl.col("first_day").min().over("window_start"))
        .sort("first_day")
        .unique("model_version", keep="first", maintain_order=True)
        .filter(pl.col("first_day") > pl.col("first_day").min())
    )
    window = np.searchsorted(calendar.last_days, first_uses["first_day"].to_numpy())
    size = len(calendar)
    new_versions = np.bincount(window, minlength=size)[:size].astype(np.float64)
    return new_versions, np.isin(np.arange(size), window[first_uses["midway"].to_numpy()])
