"""Sum the time buckets into the windows of each grain, giving the columns of the published counts."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.core.count.bands import Bands
from equita.schemas.periods import Grain
from equita.schemas.views.view import WINDOW

_LENGTHS = {"year": "1y", "quarter": "1q", "month": "1mo", "week": "1w", "day": "1d"}

_yes, _late, _lottery, _pending, _scored = map(pl.col, ("selected", "late", "explored", "pending", "scored"))
_positive, _negative = pl.col("positive").fill_null(False), ~pl.col("positive").fill_null(True)
_labelled = pl.col("positive").is_not_null()
_unobserved = ~_labelled & ~_pending

# Each column of `group_counts`: what is summed, over which cells.
_CASES = {
    "selected": _yes,
    "tp": _yes & _positive,
    "fp": _yes & _negative,
    "fn": ~_yes & _positive,
    "tn": ~_yes & _negative,
    "pending": _pending,
    "immature": pl.col("immature"),
    "unobserved": _unobserved,
    "pending_selected": _pending & _yes,
    "unobserved_selected": _unobserved & _yes,
    "scored": _scored,
    "scored_positive": _scored & _positive,
    "scored_negative": _scored & _negative,
    "scored_tp": _scored & _yes & _positive,
    "scored_fp": _scored & _yes & _negative,
    "explored": _lottery,
    "explored_positive": _lottery & _positive,
    "explored_negative": _lottery & _negative,
    "explored_scored": _lottery & _labelled & _scored,
    "reported": pl.col("reported"),
}
_SCORES = {
    "score_sum": ("score_sum", _scored),
    "score_sum_positive": ("score_sum", _positive),
    "score_squares_positive": ("score_squares", _positive),
    "score_sum_negative": ("score_sum", _negative),
    "score_squares_negative": ("score_squares", _negative),
    "score_sum_tp": ("score_sum", _yes & _positive),
    "score_sum_fp": ("score_sum", _yes & _negative),
    "explored_score_sum": ("score_sum", _lottery & _labelled),
}


def window_start(grain: Grain) -> pl.Expr:
    return pl.lit(None, pl.Date) if grain == "all" else pl.col("bucket").dt.truncate(_LENGTHS[grain])


def without_late_outcomes(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.when(~_late).then(pl.col("positive")), pl.col("reported") & ~_late)


def bands_without_late_outcomes(bands: pl.DataFrame) -> pl.DataFrame:
    return bands.with_columns(_only(name, ~_late).alias(name) for name in ("labelled", "positives", "score_sum"))


def definition(column: str) -> tuple[str, pl.Expr]:
    """What a column of `group_counts`, or an outcome of `score_counts`, sums, and over which cells."""
    cases = _CASES | {"n": pl.lit(True), "labelled": _labelled, "positives": _positive}
    return _SCORES[column] if column in _SCORES else ("n", cases[column])


def group_counts(cells: pl.DataFrame, grains: Sequence[Grain], scale: int) -> pl.DataFrame:
    sums = {"n": pl.col("n")} | {name: _only(*definition(name)) for name in (*_CASES, *_SCORES)}
    summed = sum_by_window(cells, grains, ["group_name"], sums).filter(pl.col("n") > 0)
    return summed.with_columns(unscaled(pl.col(name), scale) for name in _SCORES)


def segment_counts(cells: pl.DataFrame, grains: Sequence[Grain]) -> pl.DataFrame:
    sums = {"n": pl.col("n")} | {name: _only("n", _CASES[name]) for name in ("selected", "tp", "fp", "fn", "tn")}
    return sum_by_window(cells, grains, ["group_name", "segment"], sums).filter(pl.col("n") > 0)


def score_counts(by_band: pl.DataFrame, grains: Sequence[Grain], scale: int, bands: Bands) -> pl.DataFrame:
    sums = {name: pl.col(name) for name in ("n", "selected", "labelled", "positives", "score_sum")}
    return sum_by_window(by_band, grains, ["group_name", "band"], sums).with_columns(
        unscaled(pl.col("score_sum"), scale),
        score_low=unscaled(pl.col("band"), scale),
        score_high=unscaled(bands.upper_edge(pl.col("band")), scale),
    )


def model_versions(versions: pl.DataFrame, grains: Sequence[Grain]) -> pl.DataFrame:
    totals = [pl.col("n").sum(), pl.col("first_day").min(), pl.col("last_day").max()]
    return _by_window(versions.lazy(), grains, ["model_version"], totals)


def _only(column: str, where: pl.Expr) -> pl.Expr:
    return pl.when(where).then(pl.col(column))


def unscaled(scaled: pl.Expr, scale: int) -> pl.Expr:
    # polars multiplies by the reciprocal of a constant divisor, which would make an edge 0.30000000000000004.
    return scaled.cast(pl.Float64).map_batches(lambda values: pl.Series(values.to_numpy() / scale), pl.Float64)


def sum_by_window(
    cells: pl.DataFrame, grains: Sequence[Grain], keys: list[str], sums: dict[str, pl.Expr]
) -> pl.DataFrame:
    totals = [pl.col(name).sum() for name in sums]
    buckets = cells.lazy().select("bucket", *keys, **sums).group_by("bucket", *keys).agg(totals).collect()
    return _by_window(buckets.lazy(), grains, keys, totals)


def _by_window(buckets: pl.LazyFrame, grains: Sequence[Grain], keys: list[str], totals: list[pl.Expr]) -> pl.DataFrame:
    windows = (buckets.with_columns(grain=pl.lit(grain), window_start=window_start(grain)) for grain in grains)
    return pl.concat(windows).group_by(*WINDOW, *keys).agg(totals).collect()
