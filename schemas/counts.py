"""`Counts`: the frames of counts by group and window that `count` returns and every later stage reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Self

import polars as pl

from equita.schemas.periods import Period
from equita.schemas.views.counts import DOUBTS, METRIC_COUNTS, PERSON_SUMS, QUARANTINED_CASES, REGISTRY_MATCHES
from equita.schemas.views.like_cases import LIKE_FACTOR_SUMS, LIKE_SUMS
from equita.schemas.views.view import Tables

OPTIONAL = {
    view.name: view
    for view in (REGISTRY_MATCHES, METRIC_COUNTS, QUARANTINED_CASES, DOUBTS, LIKE_SUMS, LIKE_FACTOR_SUMS)
}
CUTOFF_BIN_WIDTH = 1 / 32  # of `BinnedCounts.cutoff_bins`, in the score's position


def rows_in_period(frame: pl.DataFrame, period: Period) -> pl.DataFrame:
    if frame.is_empty():  # most views of a simple log are
        return frame
    return frame.filter(pl.col("grain") == period.grain, pl.col("window_start").eq_missing(period.start))


def rows_in_windows(frame: pl.DataFrame, period: Period) -> pl.DataFrame:
    """The rows of the published windows that make up the period."""
    starts = [(window.grain, window.start) for window in period.windows]
    windows = pl.DataFrame(starts, {"grain": pl.String, "window_start": pl.Date}, orient="row")
    return frame.join(windows, windows.columns, "semi", nulls_equal=True, maintain_order="left")


@dataclass(frozen=True)
class Counts:
    """One frame per view of `views.counts`, each sorted by its key."""

    group_counts: pl.DataFrame
    score_counts: pl.DataFrame
    segment_counts: pl.DataFrame
    model_versions: pl.DataFrame
    groups: pl.DataFrame
    intersection_parts: pl.DataFrame
    person_sums: pl.DataFrame = field(default_factory=PERSON_SUMS.frame, kw_only=True)  # empty without log.person
    registry_matches: pl.DataFrame = field(default_factory=REGISTRY_MATCHES.frame, kw_only=True)
    metric_counts: pl.DataFrame = field(default_factory=METRIC_COUNTS.frame, kw_only=True)
    quarantined_cases: pl.DataFrame = field(default_factory=QUARANTINED_CASES.frame, kw_only=True)
    doubts: pl.DataFrame = field(default_factory=DOUBTS.frame, kw_only=True)
    like_sums: pl.DataFrame = field(default_factory=LIKE_SUMS.frame, kw_only=True)
    like_factor_sums: pl.DataFrame = field(default_factory=LIKE_FACTOR_SUMS.frame, kw_only=True)

    @classmethod
    def from_tables(cls, tables: Mapping[str, pl.DataFrame]) -> Self:
        return cls(**{field.name: tables[field.name] for field in fields(cls) if field.name in tables})

    @property
    def tables(self) -> Tables:
        """Each frame by its name. Those of `OPTIONAL` are there only with rows, so that hashes stay as they were."""
        tables = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: frame for name, frame in tables.items() if frame.height or name not in OPTIONAL}

    @property
    def references(self) -> dict[str, str]:
        """Each attribute's reference group."""
        return dict(self.groups.filter("is_reference").select("attribute", "group_name").rows())

    def in_period(self, period: Period) -> Self:
        """The period's rows, with only the groups that it holds and the references.

        Their dates are left out: a later decision would change an old period's hash, and a small group's would date
        a person's decision.
        """
        counts, name = self.map_windows(lambda frame: rows_in_period(frame, period)), ["attribute", "group_name"]
        present = pl.concat([counts.group_counts.select(name), counts.metric_counts.select(name)])
        named = pl.concat([present, self.groups.filter("is_reference").select(name)])
        undated = self.groups.with_columns(pl.lit(None, pl.Date).alias(day) for day in ("first_day", "last_day"))
        return replace(
            counts,
            groups=undated.join(named, on=name, how="semi", maintain_order="left"),
            intersection_parts=self.intersection_parts.join(present, on=name, how="semi", maintain_order="left"),
        )

    def map_windows(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Self:
        """Apply `change` to every frame that is keyed by window and has rows."""
        return self.from_tables(
            {name: change(frame) if frame.height and "grain" in frame else frame for name, frame in self.tables.items()}
        )


@dataclass(frozen=True)
class BinnedCounts(Counts):
    """The monitor's counts of a log that can be tested for feedback loops. The bins are never published.

    Each frame holds, by window, bin, decision, lottery and outcome, the cases and the sum of their scores' positions
    (see core/count/score_bins.py). One that the log has no use for is empty.
    """

    cutoff_bins: pl.DataFrame  # of the score, for all groups together, without the lottery's cases
    points_bins: pl.DataFrame  # of a score that is no probability, by group
    shadow_bins: pl.DataFrame  # of the shadow, by group, with the live score's positions for the same cases
