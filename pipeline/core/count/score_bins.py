"""Count the cases in narrow bins of the score, for the tests of feedback loops.

A score's `position` is its log-odds, or for points its distance from the median of the log's first cases, in
interquartile ranges. Unlike score bands, bins never move as the log grows, so no test depends on later cases.
A position is rounded to its bin, half to even, so that a score that is turned round has the same bins.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import CaseRelations, Scale, attribute_columns, bucket_sql, grouping_columns
from equita.pipeline.core.count.grouping import Grouping
from equita.schemas.counts import CUTOFF_BIN_WIDTH
from equita.schemas.spec import Spec
from equita.schemas.views.view import Tables

GROUP_BIN_WIDTH = 1 / 4
MAX_POSITION = 12  # a probability is clipped to it; points beyond it are a code such as 9999, and are left out
FIRST_CASES = 200  # the days that hold this many set the scale of points
QUANTILES = (0, 0.25, 0.5, 0.75, 1)  # of their points
PRECISION = 10**6  # positions are summed as whole numbers, since a sum of fractions depends on its order
_KEYS = ("bin", "selected", "explored", "positive")
_SUMS = ("n", "position_sum", "live_position_sum")
BIN_SUMS = ", ".join(f"sum({name}) AS {name}" for name in _SUMS)


@dataclass(frozen=True)
class Histogram:
    name: str
    column: str  # of the cases: score or shadow
    by_group: bool

    @property
    def width(self) -> float:
        return GROUP_BIN_WIDTH if self.by_group else CUTOFF_BIN_WIDTH


def histograms(spec: Spec) -> list[Histogram]:
    """Return those that the log can use. A probability's sums by group are already in `group_counts`."""
    if not (spec.score and spec.can_test_loops):
        return []
    wanted = {
        Histogram("cutoff", "score", by_group=False): True,
        Histogram("points", "score", by_group=True): not spec.score.is_probability,
        Histogram("shadow", "shadow", by_group=True): spec.score.has_shadow,
    }
    return [histogram for histogram, used in wanted.items() if used]


def choose_scales(relations: CaseRelations, spec: Spec) -> dict[str, Scale]:
    """Return the scale of each column of points. Archived bins keep theirs, and a constant score has none."""
    if not spec.score or spec.score.is_probability:
        return {}
    if relations.source_cells:
        return dict(relations.source_cells.scales)
    kept = relations.archived_bins.scales if relations.archived_bins else {}
    columns = {histogram.column for histogram in histograms(spec)}
    scales = {column: kept.get(column) or _first_scale(relations.decisions, column) for column in sorted(columns)}
    return {column: scale for column, scale in scales.items() if scale}


def binned_cases(
    cases: DuckDBPyRelation, spec: Spec, histogram: Histogram, scales: Mapping[str, Scale]
) -> DuckDBPyRelation:
    """Return the cases summed by time bucket, attributes, bin, decision and outcome. A late outcome is unknown."""
    own, live = (position_sql(column, spec, scales) for column in (histogram.column, "score"))
    own_sum, live_sum = (f"round({position}_position * {PRECISION}) * n" for position in ("own", "live"))
    if spec.counted_in_source:
        own_sum, live_sum = (f"{column}_position_sum" for column in (histogram.column, "score"))
        cases = cases.filter(f"{own_sum} IS NOT NULL AND {live_sum} IS NOT NULL")
    width = histogram.width
    attributes = (name if histogram.by_group else f"NULL::VARCHAR AS {name}" for name in attribute_columns(spec))
    return (
        cases.project(f"*, {own} AS own_position, {live} AS live_position")
        .filter(f"own_position IS NOT NULL AND live_position IS NOT NULL AND ({histogram.by_group} OR NOT explored)")
        .project(
            f"""{bucket_sql(spec)} AS bucket, {", ".join(attributes)}, (own_position / {width})::INTEGER AS bin,
                selected, explored, CASE WHEN NOT late THEN positive END AS positive, n::DOUBLE AS n,
                {own_sum} AS position_sum, {live_sum} AS live_position_sum"""
        )
        .aggregate(f"bucket, {', '.join([*attribute_columns(spec), *_KEYS])}, {BIN_SUMS}", "ALL")
    )


def count_score_bins(relations: CaseRelations, spec: Spec, groupings: Mapping[str, Grouping]) -> Tables:
    """Return the frames of `BinnedCounts`."""
    scales, frames = choose_scales(relations, spec), {}
    for histogram in histograms(spec):
        cells = binned_cases(relations.cases_by(histogram.name), spec, histogram, scales)
        if relations.archived_bins:
            archived = relations.archived_bins.cells.filter(f"histogram = '{histogram.name}'")
            cells = cells.union(archived.select(*cells.columns))
        summed = _by_group(cells, spec, groupings) if histogram.by_group else cells.pl()
        keys = ["window_start", *(["attribute", "group_name"] if histogram.by_group else []), *_KEYS]
        frames[f"{histogram.name}_bins"] = (
            summed.with_columns(window_start=rollup.window_start(spec.every))
            .group_by(keys)
            .agg(pl.sum(*_SUMS))
            .with_columns(pl.col("position_sum", "live_position_sum") / PRECISION)
            .sort(keys)
        )
    return {"points_bins": pl.DataFrame(), "shadow_bins": pl.DataFrame()} | frames


def _by_group(cells: DuckDBPyRelation, spec: Spec, groupings: Mapping[str, Grouping]) -> pl.DataFrame:
    """Sum the cells by each attribute in one pass, and name the groups."""
    keys, columns = ", ".join(["bucket", *_KEYS]), attribute_columns(spec)
    crossed = {attribute: grouping_columns(spec, attribute) for attribute in spec.groupings}
    sets = dict.fromkeys(f"({keys}, {', '.join(sorted(own))})" for own in crossed.values())
    used = ", ".join(f"{column}, grouping({column}) = 0 AS by_{column}" for column in columns)
    sums: pl.DataFrame = cells.aggregate(f"{keys}, {used}, {BIN_SUMS}", f"GROUPING SETS ({', '.join(sets)})").pl()
    return pl.concat(
        groupings[attribute]
        .named(sums.filter(pl.col(f"by_{column}") == (column in own) for column in columns))
        .with_columns(attribute=pl.lit(attribute))
        for attribute, own in crossed.items()
    )


def position_sql(column: str, spec: Spec, scales: Mapping[str, Scale]) -> str:
    """Return SQL for the position of a column of the cases; NULL if it has none."""
    assert spec.score
    if spec.score.is_probability:
        log_odds = f"ln(greatest({column}, 1e-9) / greatest(1 - {column}, 1e-9))"
        return f"CASE WHEN {column} IS NOT NULL THEN least(greatest({log_odds}, -{MAX_POSITION}), {MAX_POSITION}) END"
    if column not in scales:
        return "NULL::DOUBLE"
    median, spread = scales[column]
    position = f"({column} - ({median:.17e})) / ({spread if spec.score.higher_means == 'yes' else -spread:.17e})"
    return f"CASE WHEN abs({position}) <= {MAX_POSITION} THEN {position} END"


def _first_scale(decisions: DuckDBPyRelation, column: str) -> Scale | None:
    scored = decisions.filter(f"{column} IS NOT NULL")
    days = scored.aggregate("decided_on, sum(n)::DOUBLE AS n", "ALL").pl().sort("decided_on")
    if days.is_empty():
        return None
    last_day = days.filter(pl.col("n").cum_sum() - pl.col("n") < FIRST_CASES)["decided_on"][-1]
    first = scored.filter(f"decided_on <= DATE '{last_day}'").aggregate(f"{column}, sum(n)::DOUBLE AS n", "ALL")
    return scale_of(first.pl().rename({column: "points"}))


def scale_of(cases: pl.DataFrame) -> Scale | None:
    """Return the median and the interquartile range of `points`, each row counting `n` times.

    A quantile that falls between two cases is their midpoint, whichever way the points run.
    """
    ranked = cases.sort("points").with_columns(share=pl.col("n").cum_sum() / pl.col("n").sum())
    shares, points = ranked["share"].to_numpy()[:-1], ranked["points"].to_numpy()
    lower, upper = points[shares.searchsorted(QUANTILES, "left")], points[shares.searchsorted(QUANTILES, "right")]
    least, low, median, high, most = ((lower + upper) / 2).tolist()
    spread = high - low or (most - least) / 4  # on a short scale, half of the cases may share one value
    return Scale(median, spread) if spread else None
