"""Choose the periods that a report covers, and the longer spans on which page one judges a gap."""

from collections.abc import Iterable
from datetime import date, timedelta

import polars as pl

from equita.schemas.core_errors import empty_period
from equita.schemas.counts import rows_in_windows
from equita.schemas.periods import Period, shift

SPAN_MONTHS = (12, 24, 36)


def _periods(group_counts: pl.DataFrame, like: Period) -> list[Period]:
    """The periods of this length that hold cases, newest first."""
    if like.is_summed:
        months = _periods(group_counts, Period("month"))
        return list(dict.fromkeys(like.holding(month.start) for month in months if month.start))
    starts = group_counts.filter(grain=like.grain)["window_start"].unique().sort(descending=True)
    return [Period(like.grain, start) for start in starts]


def choose_period(asked: Period | None, group_counts: pl.DataFrame, as_of: date) -> Period:
    """The period asked for; else the last complete quarter with cases; else the whole log."""
    if asked is None:
        quarters = _periods(group_counts, Period("quarter"))
        return next((quarter for quarter in quarters if quarter.end and quarter.end <= as_of), Period())
    if rows_in_windows(group_counts, asked).height:
        return asked
    available = _periods(group_counts, asked if asked.grain == "half" or not asked.is_summed else Period("month"))
    raise empty_period(asked, available, as_of)


def outcome_period(period: Period, group_counts: pl.DataFrame) -> Period:
    """The period whose outcomes are judged: this one if it is mature, or else its mature months if they are enough.

    Failing both, the latest mature period of the same length, or this one if there is none.
    """
    if period.start is None:
        return period
    for candidate in _periods(group_counts, period):
        is_later = candidate.start and candidate.start > period.start
        if not is_later and not rows_in_windows(group_counts, candidate)["immature"].sum():
            return candidate if candidate == period else _mature_months(period, group_counts) or candidate
    return period


def _mature_months(period: Period, group_counts: pl.DataFrame) -> Period | None:
    """The months before the first immature case, if they hold cases and make a quarter, or half of the period."""
    months = group_counts.filter(pl.col("window_start").is_between(period.start, period.end), grain="month")
    first_immature = months.filter(pl.col("immature") > 0)["window_start"].min()
    if not (period.start and isinstance(first_immature, date)) or first_immature == months["window_start"].min():
        return None
    mature = Period.of_months(period.start, first_immature - timedelta(days=1))
    return _shortest_name(mature) if mature.months >= min(3, period.months / 2) else None


def without_first_month(period: Period, group_counts: pl.DataFrame) -> Period | None:
    """The months after the first that holds cases; None if no other does."""
    months = group_counts.filter(pl.col("window_start").is_between(period.start, period.end), grain="month")
    later = months["window_start"].unique().sort()[1:]
    return _shortest_name(Period.of_months(later[0], period.end)) if period.end and len(later) else None


def rest_of(period: Period, mature: Period) -> Period | None:
    """The months of the period after its mature ones, whose counts a reader can have by subtraction."""
    if mature == period or mature.start != period.start or not (mature.end and period.end):
        return None
    return _shortest_name(Period.of_months(mature.end + timedelta(days=1), period.end))


def _shortest_name(months: Period) -> Period:
    return months.windows[0] if len(months.windows) == 1 else months


def spans_ending_with(period: Period, group_counts: pl.DataFrame, cuts: Iterable[date] = ()) -> list[Period]:
    """The period, then each of the longer `SPAN_MONTHS` that adds cases, from its first month that holds any.

    A span also starts at each of the `cuts` that lie among those months.
    """
    spans, months = [period], [month.start for month in _periods(group_counts, Period("month")) if month.start]
    firsts = [shift(period.end, "month", 1 - length) for length in SPAN_MONTHS] if period.end else []
    for first in sorted({*firsts, *(cut for cut in cuts if firsts and cut > firsts[-1])}, reverse=True):
        if period.end and (shorter := spans[-1].start):
            added = [month for month in months if first <= month < shorter]
            spans += [_shortest_name(Period.of_months(min(added), period.end))] if added else []
    return spans


def months_before(span: Period, later: Period) -> Period | None:
    """The months of the span that come before the `later` period."""
    if not (span.start and later.start and span.start < later.start):
        return None
    return _shortest_name(Period.of_months(span.start, later.start - timedelta(days=1)))
