"""Judge a fairness criterion on all pairs of groups, so that its verdict never depends on the reference group."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules, verdict_obstacle
from equita.pipeline.core.measure.comparisons import BandComparison, GroupComparison, MeanComparison, RateComparison
from equita.pipeline.core.measure.count_arrays import CountArrays, to_arrays
from equita.pipeline.core.measure.judging import judge_windows
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import ALPHA, CRITERIA, METRICS, Reason, Verdict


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


@dataclass(frozen=True)
class WindowCounts:
    """One attribute's counts in one window, or in several that have as many groups."""

    groups: list[str]  # of one window after another
    cells: CountArrays  # each [group], or [window, group]
    score_counts: pl.DataFrame  # of several windows: with `place`, the position of each row's group in `groups`
    rules: VerdictRules

    @classmethod
    def of(cls, group_counts: pl.DataFrame, score_counts: pl.DataFrame, spec: Spec) -> "WindowCounts":
        rules = VerdictRules.of(spec, str(group_counts["attribute"].first()))
        return cls(group_counts["group_name"].to_list(), to_arrays(group_counts, spec), score_counts, rules)

    def comparison(self, criterion: str, alpha: float = ALPHA) -> GroupComparison | Reason:
        """Return what the criterion compares in this window, or why this log cannot show it."""
        metrics = tuple(METRICS[name] for name in CRITERIA[criterion].metrics)
        if not metrics:
            return self._band_comparison(alpha)
        if blocked := verdict_obstacle(metrics[0], self.rules):
            return blocked
        return (RateComparison if metrics[0].is_rate else MeanComparison)(self.cells, self.rules, alpha, metrics)

    def _band_comparison(self, alpha: float) -> GroupComparison | Reason:
        if not self.rules.score:
            return Reason.NO_SCORE
        if not self.rules.outcome:
            return Reason.NO_OUTCOME
        rows = self.score_counts
        lows, first, band = np.unique(rows["score_low"].to_numpy(), return_index=True, return_inverse=True)
        position = {name: index for index, name in enumerate(self.groups)}
        place = rows["place"].to_numpy() if "place" in rows else [position[name] for name in rows["group_name"]]
        *windows, groups = shape = self.cells["n"].shape
        *window, group = np.unravel_index(np.asarray(place, int), shape)
        sums = rows.drop(*GROUP_KEY, "score_low", "score_high", "place", strict=False).columns
        bands = {name: np.zeros((*windows, len(lows), groups)) for name in sums}
        for name, table in bands.items():
            table[*window, band, group] = rows[name].to_numpy()
        edges = np.column_stack([lows, rows["score_high"].to_numpy()[first]])
        return BandComparison(self.cells, self.rules, alpha, bands, edges)


def judge(
    criterion: str, group_counts: pl.DataFrame, score_counts: pl.DataFrame, spec: Spec, alpha: float = ALPHA
) -> Judgement:
    """Return the verdict on one attribute, from one row per group (and per score band) of `with_people`."""
    window = WindowCounts.of(group_counts, score_counts, spec)
    return judge_comparison(window.comparison(criterion, alpha), window.groups)


def unassessable_groups(
    criterion: str, group_counts: pl.DataFrame, score_counts: pl.DataFrame, spec: Spec
) -> tuple[str, ...]:
    """Return the groups behind the reason `group_not_assessable`, from one attribute's rows in one window."""
    window = WindowCounts.of(group_counts, score_counts, spec)
    comparison = window.comparison(criterion)
    return () if isinstance(comparison, Reason) else tuple(compress(window.groups, comparison.unassessable_groups))


def judge_comparison(comparison: GroupComparison | Reason, groups: list[str]) -> Judgement:
    """Return the verdict on the comparison of one window."""
    as_many = comparison if isinstance(comparison, Reason) else comparison.at(np.newaxis)
    row = {name: values[0] for name, values in judge_windows(as_many, np.array([groups], object)).items()}
    verdict, reason = row.pop("verdict"), row.pop("reason")
    return Judgement(Verdict(verdict), reason and Reason(reason), **row)
