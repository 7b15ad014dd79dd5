"""What each cell adds to the columns of the counts, and their sums over the windows of each grain."""

from collections.abc import Iterable, Sequence

import polars as pl

from equita.schemas.periods import Grain
from equita.schemas.views.view import WINDOW

_LENGTHS = {"year": "1y", "quarter": "1q", "month": "1mo", "week": "1w", "day": "1d"}

IS_YES, _late, _lottery, _pending, _scored = map(pl.col, ("selected", "late", "explored", "pending", "scored"))
IS_POSITIVE, IS_NEGATIVE = pl.col("positive").fill_null(False), ~pl.col("positive").fill_null(True)
IS_LABELLED = pl.col("positive").is_not_null()
_unobserved = ~IS_LABELLED & ~_pending

# Each column of `group_counts`: what is summed, over which cells.
_CASES = {
    "n": pl.lit(True),
    "selected": IS_YES,
    "tp": IS_YES & IS_POSITIVE,
    "fp": IS_YES & IS_NEGATIVE,
    "fn": ~IS_YES & IS_POSITIVE,
    "tn": ~IS_YES & IS_NEGATIVE,
    "pending": _pending,
    "immature": pl.col("immature"),
    "unobserved": _unobserved,
    "pending_selected": _pending & IS_YES,
    "unobserved_selected": _unobserved & IS_YES,
    "scored": _scored,
    "scored_positive": _scored & IS_POSITIVE,
    "scored_negative": _scored & IS_NEGATIVE,
    "scored_tp": _scored & IS_YES & IS_POSITIVE,
    "scored_fp": _scored & IS_YES & IS_NEGATIVE,
    "explored": _lottery,
    "explored_positive": _lottery & IS_POSITIVE,
    "explored_negative": _lottery & IS_NEGATIVE,
    "explored_scored": _lottery & IS_LABELLED & _scored,
    "reported": pl.col("reported"),
}
_OF_BANDS = {"labelled": IS_LABELLED, "positives": IS_POSITIVE}
_SCORES = {
    "score_sum": ("score_sum", _scored),
    "score_sum_positive": ("score_sum", IS_POSITIVE),
    "score_squares_positive": ("score_squares", IS_POSITIVE),
    "score_sum_negative": ("score_sum", IS_NEGATIVE),
    "score_squares_negative": ("score_squares", IS_NEGATIVE),
    "score_sum_tp": ("score_sum", IS_YES & IS_POSITIVE),
    "score_sum_fp": ("score_sum", IS_YES & IS_NEGATIVE),
    "explored_score_sum": ("score_sum", _lottery & IS_LABELLED),
}


COUNTS, GROUP_SUMS = (*_CASES, *_OF_BANDS), (*_CASES, *_SCORES)
CONFUSION = ("n", "selected", "tp", "fp", "fn", "tn")
DAYS = {"first_day": pl.col("first_day"), "last_day": pl.col("last_day")}
# A case whose outcome came after its horizon has two cells: one for the views, and one without it for the monitor.
STATES = ("archived", "published", "monitored")


def window_start(grain: Grain, day: str = "bucket") -> pl.Expr:
    return pl.lit(None, pl.Date) if grain == "all" else pl.col(day).dt.truncate(_LENGTHS[grain])


def with_states(cells: pl.DataFrame) -> pl.DataFrame:
    cells = cells.with_columns(published=True, monitored=~_late)
    unknown = {"positive": pl.lit(None, pl.Boolean)} | ({"reported": pl.lit(False)} if "reported" in cells else {})
    return pl.concat([cells, cells.filter(_late).with_columns(**unknown, published=False, monitored=True)])


def terms(columns: Iterable[str]) -> dict[str, pl.Expr]:
    """What a cell adds to these columns of `group_counts` or `score_counts`."""
    sums = {name: ("n", where) for name, where in (_CASES | _OF_BANDS).items()} | _SCORES
    return {name: pl.when(sums[name][1]).then(sums[name][0]) for name in columns}


BAND_TERMS = terms(("n", "selected", "labelled", "positives")) | {"score_sum": pl.when(IS_LABELLED).then("score_sum")}


def added(rows: pl.LazyFrame, key: Sequence[str]) -> pl.DataFrame:
    """The rows' sums by `key`, with their first and last day if they have any."""
    days = [pl.col("^first_day$").min(), pl.col("^last_day$").max()]
    return rows.group_by(key).agg((pl.selectors.numeric() - pl.selectors.by_name(key)).sum(), *days).collect()


def by_window(buckets: pl.DataFrame, grains: Sequence[Grain], key: Sequence[str], scale: int) -> pl.DataFrame:
    """Sum the time buckets into windows, with the scores in their own unit."""
    windows = (buckets.lazy().with_columns(grain=pl.lit(grain), window_start=window_start(grain)) for grain in grains)
    summed = added(pl.concat(windows), [*WINDOW, *key])
    return summed.with_columns(unscaled(pl.col(name), scale) for name in _SCORES if name in summed)


def unscaled(scaled: pl.Expr, scale: int) -> pl.Expr:
    # polars multiplies by the reciprocal of a constant divisor, which would make an edge 0.30000000000000004.
    return scaled.cast(pl.Float64).map_batches(lambda values: pl.Series(values.to_numpy() / scale), pl.Float64)
