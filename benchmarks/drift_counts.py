"""Reduce a simulated log to the counts that `equita run` gives the monitor, much faster. A test compares the two."""

from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.count.score_bins import FIRST_CASES, GROUP_BIN_WIDTH, MAX_POSITION, scale_of
from equita.pipeline.core.measure.intervals import Floats
from equita.schemas.counts import CUTOFF_BIN_WIDTH, BinnedCounts
from equita.schemas.periods import window_starts
from equita.schemas.spec import Spec

_NEGATIVE, _POSITIVE, _UNKNOWN = range(3)
_NONE = pl.DataFrame()


def in_points(probability: Floats) -> Floats:
    """Return the score as a bank's scorecard would log it."""
    return np.round(600 + 40 * np.log(probability / (1 - probability)))


class QuickCounts:
    """The counts of one log, with the columns of `equita simulate`, under settings that name more or fewer."""

    def __init__(self, log: pl.DataFrame, spec: Spec, as_of: date) -> None:
        assert spec.outcome
        self._log, self._every = log, spec.every
        self._day = log["decided_on"].to_physical().to_numpy()
        self._starts = pl.Series(window_starts(log["decided_on"][0], as_of, spec.every), dtype=pl.Date)
        days = np.arange(self._day[0], self._day[-1] + 1)
        self._window = (np.searchsorted(self._starts.to_physical(), days, "right") - 1)[self._day - self._day[0]]
        self._groups = log["group"].unique().sort()
        self._group = log["group"].cast(pl.Enum(self._groups)).to_physical().to_numpy()
        due = pl.col("decided_on").to_physical() + spec.outcome.horizon_days
        mature, on_time = due <= (as_of - date(1970, 1, 1)).days, pl.col("outcome_on").to_physical() <= due
        known = log.select(
            outcome=pl.when(mature & on_time).then(pl.col("outcome").cast(pl.Int64)).fill_null(_UNKNOWN),
            reported=pl.col("reported") & mature & on_time.fill_null(True),
        )
        self._outcome, self._reported = known["outcome"].to_numpy(), known["reported"].to_numpy()
        self._yes, self._drawn = log["decision"].to_numpy(), log["explored"].to_numpy()
        self._tables = self._common_tables()

    def under(self, spec: Spec) -> BinnedCounts:
        assert spec.score
        live = self._position("score", spec)
        drawn = self._drawn if spec.lottery_among else np.zeros_like(self._drawn)
        shadow = self._position("shadow", spec) if spec.score.has_shadow else None
        return BinnedCounts(
            **self._tables,
            cutoff_bins=self._bins(live, live, drawn, by_group=False),
            points_bins=_NONE if spec.score.is_probability else self._bins(live, live, drawn, by_group=True),
            shadow_bins=_NONE if shadow is None else self._bins(shadow, live, drawn, by_group=True),
        )

    def _common_tables(self) -> dict[str, pl.DataFrame]:
        keys = (self._window, self._group, self._yes, self._drawn, self._outcome, self._reported)
        (window, group, yes, drawn, outcome, reported), (n, score) = _sums(keys, self._log["score"].to_numpy())
        positive, negative = outcome == _POSITIVE, outcome == _NEGATIVE
        sets = {"tp": yes * positive, "fp": yes * negative, "positive": positive, "negative": negative}
        cases = {
            **dict.fromkeys(("n", "scored"), 1),
            "selected": yes,
            "tp": sets["tp"],
            "fp": sets["fp"],
            "fn": (1 - yes) * positive,
            "tn": (1 - yes) * negative,
            **{f"scored_{name}": among for name, among in sets.items()},
            "explored_positive": drawn * positive,
            "explored_negative": drawn * negative,
            "explored_scored": drawn * (outcome != _UNKNOWN),
            "reported": reported,
        }
        scores = {"score_sum": 1, "explored_score_sum": cases["explored_scored"]}
        scores |= {f"score_sum_{name}": among for name, among in sets.items()}
        columns = {name: n * among for name, among in cases.items()} | {
            name: score * among for name, among in scores.items()
        }
        (window, group), (_, *totals) = _sums((window, group), *columns.values())
        version = self._log["model_version"].to_numpy()
        firsts = np.flatnonzero(np.diff(self._window, prepend=-1) | np.diff(version, prepend=-1))
        versions = {"model_version": version[firsts], "first_day": self._log["decided_on"].gather(firsts)}
        return {
            "group_counts": self._frame(window, dict(zip(columns, totals, strict=True)), group).with_columns(
                grain=pl.lit(self._every)
            ),
            "model_versions": self._frame(self._window[firsts], versions).with_columns(grain=pl.lit(self._every)),
            "groups": pl.DataFrame({"attribute": ["group"], "group_name": ["A"], "is_reference": [True]}),
            **dict.fromkeys(("score_counts", "segment_counts", "intersection_parts"), _NONE),
        }

    def _position(self, column: str, spec: Spec) -> Floats:
        score = self._log[column].to_numpy()
        if spec.score and spec.score.is_probability:
            return np.log(score / (1 - score)).clip(-MAX_POSITION, MAX_POSITION)
        points = in_points(score)
        first = points[: np.searchsorted(self._day, self._day[FIRST_CASES - 1], "right")]
        scale = scale_of(pl.DataFrame({"points": first, "n": 1}))
        assert scale
        return (points - scale.median) / scale.spread

    def _bins(self, own: Floats, live: Floats, drawn: NDArray[np.bool_], by_group: bool) -> pl.DataFrame:
        width = GROUP_BIN_WIDTH if by_group else CUTOFF_BIN_WIDTH
        bins = np.rint(own / width).astype(np.int64)
        lowest = bins.min()
        keys = (self._window, self._group * by_group, bins - lowest, self._yes, drawn, self._outcome)
        (window, group, place, yes, lottery, outcome), (n, own_sum, live_sum) = _sums(keys, own, live)
        columns = {"bin": place + lowest, "selected": yes > 0, "explored": lottery > 0, "positive": outcome}
        sums = {"n": n, "position_sum": own_sum, "live_position_sum": live_sum}
        positive = pl.when(pl.col("positive") != _UNKNOWN).then(pl.col("positive") == _POSITIVE)
        rows = self._frame(window, columns | sums, group if by_group else None).with_columns(positive)
        kept = abs(own_sum / n) <= MAX_POSITION
        return rows.filter(kept & (by_group | (lottery == 0)))

    def _frame(self, window: NDArray[np.int64], columns: dict, group: NDArray[np.int64] | None = None) -> pl.DataFrame:
        named = {} if group is None else {"attribute": "group", "group_name": self._groups.gather(group)}
        return pl.DataFrame({"window_start": self._starts.gather(window)} | named | columns)


def _sums(keys: tuple[NDArray, ...], *values: Floats) -> tuple[tuple[NDArray[np.int64], ...], list[Floats]]:
    """Group by keys that count from 0. Return the keys that occur, their rows and the sums of `values`."""
    shape, cell = [int(key.max()) + 1 for key in keys], np.zeros(len(keys[0]), np.int64)
    for key, size in zip(keys, shape, strict=True):
        if size > 1:
            cell *= size
            cell += key
    rows = np.bincount(cell)
    filled = np.flatnonzero(rows)
    sums = [np.bincount(cell, each)[filled] for each in values]
    return np.unravel_index(filled, shape), [rows[filled].astype(np.float64), *sums]
