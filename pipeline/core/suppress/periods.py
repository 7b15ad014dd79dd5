"""Choose the periods that a report covers, and find the groups that have no case in one."""

from datetime import date

import polars as pl

from equita.schemas.counts import rows_in_period, rows_in_windows
from equita.schemas.errors import UsageError
from equita.schemas.periods import Period
from equita.schemas.spec import Spec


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
    if not available:
        raise UsageError(f"--period {asked.name} needs dated decisions. Set log.time, or use --period all.")
    raise UsageError(
        f"--period {asked.name} holds no decision up to {as_of}. "
        f"Choose one from {available[-1].name} to {available[0].name}, or all."
    )


def outcome_period(period: Period, group_counts: pl.DataFrame) -> Period:
    """The latest period, up to this one, whose cases are all mature; this one if there is none."""
    if period.start is None:
        return period
    for candidate in _periods(group_counts, period):
        is_later = candidate.start and candidate.start > period.start
        if not is_later and not rows_in_windows(group_counts, candidate)["immature"].sum():
            return candidate
    return period


def vanished_groups(period: Period, group_counts: pl.DataFrame, spec: Spec) -> dict[str, tuple[str, ...]]:
    """The groups with no case in the period, though their share of the one before would be enough for a verdict."""
    previous = period.previous()
    if previous is None:
        return {}
    before, now = (
        rows_in_period(group_counts, each).filter(pl.col("attribute").is_in(list(spec.attributes)))
        for each in (previous, period)
    )
    fewest = max(spec.min_cases, spec.hide_below)
    expected = pl.col("n") / pl.sum("n") * int(now["n"].sum())
    gone = before.filter(pl.col("n") >= fewest, expected >= fewest).join(now, ["attribute", "group_name"], how="anti")
    named = gone.sort("attribute", "group_name").group_by("attribute", maintain_order=True).agg("group_name")
    return {attribute: tuple(groups) for attribute, groups in named.rows()}
