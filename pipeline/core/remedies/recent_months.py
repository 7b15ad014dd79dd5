"""Finds the recent months in which the system decided as it does today. Remedies are tried on their cases."""

from datetime import date, timedelta

import numpy as np
import polars as pl

from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.pipeline.core.sums import tally
from equita.schemas.spec import Spec

_MIN_OF_EACH_OUTCOME = 500  # leaves 50 in the fitting half to a group that is a fifth of the cases
_MIN_DAYS = 28
_MAX_MONTHS_OF_VERSIONS = 12
_STANDARD_ERRORS = 3.5  # high, since every group is tested at every month
_SIDES = {  # by outcome.observed_for
    "all": (["tp", "fn"], ["fp", "tn"]),
    "yes": (["explored_positive"], ["explored_negative"]),
    None: (["selected"], ["refused"]),
}


def first_recent_month(group_counts: pl.DataFrame, spec: Spec, last_mature_day: date) -> date | None:
    """Returns the first day of those months, or None for the whole log.

    They are the latest that hold enough outcomes (with none, enough of each decision), and then the earlier ones, as
    far as the first change in some group's share of yes. An average over a system that has changed would price the
    remedy of a gap that is gone.
    """
    counts = group_counts.filter(
        pl.col("window_start") <= last_mature_day, pl.col("attribute").is_in(list(spec.attributes)), grain="month"
    ).with_columns(refused=pl.col("n") - pl.col("selected"))
    months: list[date] = counts["window_start"].unique().sort(descending=True).to_list()
    if not months:
        return None
    # Every attribute has all the cases. Where refusals hide their outcomes, the lottery's count.
    sides = _SIDES[spec.outcome.observed_for if spec.outcome else None]
    rarer = np.min([_by_month_and_group(counts, *side).sum(1).cumsum() for side in sides], 0) / len(spec.attributes)
    too_short = np.array(months) > last_mature_day - timedelta(_MIN_DAYS - 1)
    needed = int(((rarer < _MIN_OF_EACH_OUTCOME) | too_short).sum()) + 1
    limit = max(needed, _MAX_MONTHS_OF_VERSIONS) if spec.versioned else len(months)
    cases, selected = (_by_month_and_group(counts, column) for column in ("n", "selected"))
    today = selected[:needed].sum(0), cases[:needed].sum(0)
    earlier = selected[needed:limit], cases[needed:limit]
    # A month by itself shows a step. A slow drift shows sooner in the months taken together.
    changed = _differs(today, earlier, spec) | _differs(today, (earlier[0].cumsum(0), earlier[1].cumsum(0)), spec)
    kept = needed + int(changed.argmax() if changed.any() else len(changed))
    return months[kept - 1] if kept < len(months) else None


def _by_month_and_group(counts: pl.DataFrame, *columns: str) -> Floats:
    """Returns the sum of these columns, with a row for each month, the latest first, and a column for each group."""
    month = counts["window_start"].rank("dense", descending=True).to_numpy() - 1
    group = counts.select(pl.struct("attribute", "group_name").rank("dense")).to_series().to_numpy() - 1
    return tally([counts.select(columns).sum_horizontal()], (month, group), (month.max() + 1, group.max() + 1))[0]


def _differs(today: tuple[Floats, Floats], earlier: tuple[Floats, Floats], spec: Spec) -> Flags:
    """Flags the rows in which a group's share of yes is off today's by half the tolerance, and beyond chance."""
    (yes, cases), (yes_then, cases_then) = today, earlier
    shift, pooled = abs(ratio(yes_then, cases_then) - ratio(yes, cases)), ratio(yes + yes_then, cases + cases_then)
    noise = np.sqrt(pooled * (1 - pooled) * ratio(cases + cases_then, cases * cases_then))
    return np.asarray((shift > np.maximum(spec.tolerance / 2, _STANDARD_ERRORS * noise)).any(axis=1))
