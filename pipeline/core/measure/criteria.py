"""Judge a parity on all pairs of groups, so that its verdict never depends on the reference group."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules, verdict_obstacle
from equita.pipeline.core.measure.comparisons import (
    BandComparison,
    GroupComparison,
    MeanComparison,
    RateComparison,
)
from equita.pipeline.core.measure.count_arrays import CountArrays, of_metric, to_arrays
from equita.pipeline.core.measure.judging import judge_windows
from equita.pipeline.core.measure.stratified import LikeComparison, WithinComparison
from equita.schemas.metrics import Parity
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import ALPHA, Metric, Reason, Verdict


@dataclass(frozen=True)
class Judgement:
    """The columns of the `criteria` view, but for `cases_needed`."""

    verdict: Verdict
    reason: Reason | None = None
    metric: str | None = None
    group_high: str | None = None
    group_low: str | None = None
    gap: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    score_low: float | None = None
    score_high: float | None = None
    pairs_beyond: int | None = None
    widest_gap: float | None = None
    groups_unassessed: int | None = None
    missing_could_overturn: bool | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    on_ratio: bool | None = None
    min_ratio: float | None = None
    of_complement: bool | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class WindowCounts:
    """One attribute's counts in one window, or in several that have as many groups."""

    groups: list[str]  # of one window after another
    cells: CountArrays  # each [group], or [window, group]
    # The rows that divide the groups. Of several windows, they have `place`: that of their group in `groups`.
    score_counts: pl.DataFrame
    rules: VerdictRules
    segment_counts: pl.DataFrame = field(default_factory=pl.DataFrame)
    like_cells: pl.DataFrame = field(default_factory=pl.DataFrame)

    @classmethod
    def of(cls, group_counts: pl.DataFrame, parts: pl.DataFrame, spec: Spec, attribute: str) -> "WindowCounts":
        """`parts` has the score bands, the segments or the like cases, where the parity needs them."""
        cells, rules = to_arrays(group_counts, spec), VerdictRules.of(spec, attribute)
        return cls(group_counts["group_name"].to_list(), cells, parts, rules, parts, parts)

    def comparison(self, parity: Parity, alpha: float = ALPHA) -> GroupComparison | Reason:
        """Return what the parity compares in this window, or why this log cannot show it."""
        if not (metrics := parity.metrics):
            return self._band_comparison(alpha)
        if blocked := verdict_obstacle(metrics[0], self.rules):
            return blocked
        if parity.compare == "all":
            return (RateComparison if metrics[0].is_rate else MeanComparison)(self.cells, self.rules, alpha, metrics)
        if parity.compare == "like_cases":
            return self._like_comparison(metrics, alpha)
        wanted = of_metric({name: np.zeros(0) for name in self.segment_counts.columns}, *metrics)
        return WithinComparison(
            self.cells, self.rules, alpha, metrics, self._parts(self.segment_counts, "segment", wanted)
        )

    def _like_comparison(self, metrics: tuple[Metric, ...], alpha: float) -> GroupComparison | Reason:
        if "absent" not in self.cells:  # counts that were not made from the log's rows
            return Reason.ROWS_NOT_AT_HAND
        rows, shape = self.like_cells, self.cells["n"].shape
        position = {(at // shape[-1], name): at % shape[-1] for at, name in enumerate(self.groups)}
        window = rows["place"].to_numpy() // shape[-1] if "place" in rows else np.zeros(rows.height, int)
        own, other = (
            np.array([position.get(key, -1) for key in zip(window, rows[side], strict=True)], int)
            for side in ("group_name", "level")
        )
        kept, pairs = (own >= 0) & (other >= 0), {}
        for name in of_metric(dict.fromkeys(rows.columns, np.zeros(0)), *metrics):
            pairs[name] = np.zeros((*shape, shape[-1]))
            pairs[name].reshape(-1, shape[-1], shape[-1])[window[kept], own[kept], other[kept]] = rows[name].filter(
                kept
            )
        return LikeComparison(self.cells, self.rules, alpha, metrics, pairs)

    def _band_comparison(self, alpha: float) -> GroupComparison | Reason:
        if not self.rules.score:
            return Reason.NO_SCORE
        if not self.rules.outcome:
            return Reason.NO_OUTCOME
        rows = self.score_counts
        sums = rows.drop(*GROUP_KEY, "score_low", "score_high", "place", strict=False).columns
        bands = {name: table.swapaxes(-1, -2) for name, table in self._parts(rows, "score_low", sums).items()}
        edges = rows.select("score_low", "score_high").unique("score_low").sort("score_low").to_numpy()
        return BandComparison(self.cells, self.rules, alpha, bands, edges)

    def _parts(self, rows: pl.DataFrame, part: str, columns: Iterable[str]) -> CountArrays:
        """These columns as [..., group, part], with the parts in rising order."""
        number = rows[part].rank("dense").cast(pl.Int64).to_numpy() - 1
        position = {name: index for index, name in enumerate(self.groups)}
        place = rows["place"].to_numpy() if "place" in rows else [position[name] for name in rows["group_name"]]
        shape = self.cells["n"].shape
        tables = {name: np.zeros((*shape, number.max(initial=-1) + 1)) for name in columns}
        for name, table in tables.items():
            table[*np.unravel_index(np.asarray(place, int), shape), number] = rows[name].to_numpy()
        return tables


def judge_comparison(comparison: GroupComparison | Reason, groups: list[str]) -> Judgement:
    """Return the verdict on the comparison of one window."""
    as_many = comparison if isinstance(comparison, Reason) else comparison.at(np.newaxis)
    row = {name: values[0] for name, values in judge_windows(as_many, np.array([groups], object)).items()}
    verdict, reason = row.pop("verdict"), row.pop("reason")
    return Judgement(Verdict(verdict), reason and Reason(reason), **row)
