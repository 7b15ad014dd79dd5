"""Warn when dated outcomes keep arriving well after `outcome.horizon_days`: recent cases then count too soon."""

import math
from collections.abc import Iterator, Mapping
from datetime import date, timedelta

import polars as pl

from equita.schemas.data_warnings import DataWarning, WarningKind
from equita.schemas.settings import Settings

_MIN_ROWS, _MIN_SHARE = 10, 0.1
_MONTH = 30
_COVERED = 0.99  # of the outcomes, by the horizon that is suggested


def awaited_answer(settings: Settings, dated: Mapping[bool, int]) -> bool | None:
    """The answer whose delay matters, given the dated rows of each; None if there is nothing to check.

    It is the rarer one, such as a default. The other often bears the day of the export.
    """
    outcome = settings.outcome
    if not (outcome and outcome.time and settings.log.time) or outcome.repeated:
        return None
    if outcome.absent_means in ("yes", "no"):
        return outcome.absent_means == "no"
    return min((answer for answer in (True, False) if dated.get(answer)), key=dated.__getitem__, default=None)


def late_outcome_warnings(delays: pl.DataFrame, settings: Settings, as_of: date) -> Iterator[DataWarning]:
    """`delays` has the `rows` with the awaited answer, by the `days` from their decision."""
    assert settings.outcome
    horizon, delays = settings.outcome.horizon_days, delays.sort("days")
    rows, total = pl.col("rows"), int(delays["rows"].sum())
    late = int(delays.filter(pl.col("days") > horizon + max(_MONTH, horizon // 4))["rows"].sum())
    if late < max(_MIN_ROWS, _MIN_SHARE * total):
        return
    needed = _MONTH * math.ceil(delays.filter(rows.cum_sum() >= _COVERED * total)["days"][0] / _MONTH)
    message = (
        f"{late:,} outcomes are dated well after outcome.horizon_days = {horizon}, so recent cases count before theirs "
        f"could arrive. The dates suggest outcome.horizon_days = {needed}."
    )
    if horizon:
        message += ' If only a yes within the horizon counts, set outcome.repeated = "any".'
    since = as_of - timedelta(needed)
    yield DataWarning(WarningKind.LATE_OUTCOMES, message, late, "outcome.horizon_days", withholds=True, since=since)
