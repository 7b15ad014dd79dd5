"""Count each group by the levels of a dimension: the segment, the model version or a column of `log.breakdown`.

These counts are kept apart from `Counts`, whose hash a final report carries.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl
from duckdb import DuckDBPyRelation

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import CaseRelations, attribute_columns, cell_columns, grouping_columns
from equita.pipeline.core.count.counting import count_people
from equita.pipeline.core.count.limits import MAX_CELLS
from equita.pipeline.core.count.names import commonest_spellings, group_key
from equita.schemas.counts import Counts
from equita.schemas.errors import UsageError
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.spec import Spec
from equita.schemas.views.causes import BREAKDOWN_COUNTS
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import UNDECLARED

SEGMENT, MODEL_VERSION = "segment", "model_version"
MAX_PUBLISHED_CELLS = 30_000  # per dimension and grain; past it, the older windows are left out
_ALWAYS_PUBLISHED = 2  # the newest windows: the current one, and the last that is complete
_FLAGS = "selected, positive, late"


@dataclass(frozen=True)
class Breakdown:
    """Frames with the columns of `breakdown_counts`."""

    counts: pl.DataFrame = field(default_factory=BREAKDOWN_COUNTS.frame)  # to publish
    # By dimension: at the grain of `spec.every` if that fits, with no outcome that came after its horizon.
    monitor_counts: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    # By dimension, with log.person: the `person_sums` of its levels, which are in `segment`, over the rows at hand.
    person_sums: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    version_dimension: str | None = None
    warnings: tuple[str, ...] = ()


def level_cells(relations: CaseRelations, spec: Spec, column: str) -> DuckDBPyRelation:
    """The cases summed by time bucket, attributes, decision, outcome and `level`, which is the value of `column`."""
    cases = relations.cases_by(column)
    return _summed(cases.project(f"{cell_columns(spec, relations.weighted)}, {column} AS level"), spec)


def count_breakdown(
    relations: CaseRelations,
    archived: Mapping[str, DuckDBPyRelation],
    dimensions: Mapping[str, str],
    spec: Spec,
    counts: Counts,
    monitor_counts: Counts,
) -> Breakdown:
    """Count by each dimension, in one pass over the rows for each; the segments are counted already.

    `dimensions` has the name of each column of the cases. `archived` has the `level_cells` whose rows are gone, for
    the columns that `relations.archived` lacks.
    """
    published, monitored, people, warnings = [BREAKDOWN_COUNTS.frame()], {}, {}, []
    for column, name in dimensions.items() if counts.group_counts.height else ():
        if column == SEGMENT:
            whole, on_time = counts.segment_counts, (monitor_counts if spec.dated else counts).segment_counts
        else:
            older = archived[column] if column in archived else _archived_versions(relations, spec)
            cells, grains = _fetch(level_cells(relations, spec, column).union(older), spec)
            if grains != spec.grains:
                detail = f"by {grains[-1]} at the finest" if grains[1:] else "for no single window"
                warnings.append(f"{name} has too many values for a full breakdown, so it is counted {detail}.")
            if not grains:
                continue
            named = _named(cells, spec, counts, as_spelled=column == MODEL_VERSION)
            whole, finest = _rolled_up(named, grains), spec.every if spec.every in grains else grains[-1]
            on_time = whole.filter(grain=finest)
            if cells["late"].any():
                on_time = _rolled_up({key: rollup.without_late_outcomes(own) for key, own in named.items()}, [finest])
        if spec.names_people:
            sums = counts.person_sums if column == SEGMENT else _person_sums(relations, spec, column)
            people[name] = sums.drop_nulls(SEGMENT)
        published.append(_newest_windows(_as_view(whole.filter(pl.col("grain").is_in(REPORT_GRAINS)), name)))
        monitored[name] = _as_view(on_time, name)
    ordered = pl.concat(published).sort(*GROUP_KEY, "dimension", "level")
    return Breakdown(ordered, monitored, people, dimensions.get(MODEL_VERSION), tuple(warnings))


def _person_sums(relations: CaseRelations, spec: Spec, column: str) -> pl.DataFrame:
    """Count the people as if the column were the segment. With too many cells for that, there are no rows."""
    cases = relations.cases.project(f"* REPLACE ({column} AS segment)")
    live = replace(relations, cases=cases, archived=relations.archived.filter("false"))
    try:
        return count_people(live, replace(spec, segmented=True, score=None, every="month"))
    except UsageError:
        return PERSON_SUMS.frame()


def _archived_versions(relations: CaseRelations, spec: Spec) -> DuckDBPyRelation:
    return _summed(relations.archived.project(f"*, {MODEL_VERSION} AS level"), spec)


def _summed(cells: DuckDBPyRelation, spec: Spec) -> DuckDBPyRelation:
    return cells.aggregate(f"bucket, {', '.join(attribute_columns(spec))}, level, {_FLAGS}, sum(n)::BIGINT AS n", "ALL")


def _fetch(cells: DuckDBPyRelation, spec: Spec) -> tuple[pl.DataFrame, tuple[Grain, ...]]:
    """The cells of every attribute at the finest grain that fits in MAX_CELLS, and the grains that they can give."""
    attributes = ", ".join(attribute_columns(spec))
    crossed = dict.fromkeys(", ".join(sorted(grouping_columns(spec, name))) for name in spec.groupings)
    sets = ", ".join(f"(bucket, level, {_FLAGS}, {columns})" for columns in crossed)
    summed_over = ", ".join(f"grouping({column}) = 1 AS any_{column}" for column in attribute_columns(spec))
    grains = spec.grains
    while grains:
        coarser = {"all": "NULL::DATE", "week": "bucket"}.get(grains[-1], f"date_trunc('{grains[-1]}', bucket)::DATE")
        fetched = (
            cells.project(f"* REPLACE ({coarser} AS bucket)")
            .aggregate(
                f"bucket, level, {_FLAGS}, {attributes}, {summed_over}, sum(n)::BIGINT AS n", f"GROUPING SETS ({sets})"
            )
            .limit(MAX_CELLS + 1)
            .pl()
        )
        if fetched.height <= MAX_CELLS:
            return fetched, grains
        grains = grains[:-1]
    return pl.DataFrame(), ()


def _named(cells: pl.DataFrame, spec: Spec, counts: Counts, as_spelled: bool) -> dict[str, pl.DataFrame]:
    """Each attribute's cells, with their published `group_name` and their level as `segment`."""
    spelled = cells.group_by("level").agg(pl.col("n").sum())
    names = commonest_spellings(spelled.iter_rows())
    shown = {text or "": (text or UNDECLARED) if as_spelled else names[group_key(text)] for text in spelled["level"]}
    cells = cells.with_columns(segment=pl.col("level").fill_null("").replace(shown), reported=False)
    named = {}
    for attribute in spec.groupings:
        columns, groups = grouping_columns(spec, attribute), group_names(counts, attribute)
        own = cells.filter(pl.col(f"any_{column}") == (column not in columns) for column in attribute_columns(spec))
        lookup = own.select(columns).unique()
        found = pl.Series([groups[tuple(map(group_key, parts))] for parts in lookup.iter_rows()], dtype=pl.String)
        named[attribute] = own.join(lookup.with_columns(group_name=found), on=columns, nulls_equal=True)
    return named


def group_names(counts: Counts, attribute: str) -> dict[tuple[str, ...], str]:
    """The published name of each of an attribute's groups, by the keys of its parts."""
    crossed = counts.intersection_parts.filter(attribute=attribute)
    if crossed.is_empty():
        return {(group_key(name),): name for name in counts.groups.filter(attribute=attribute)["group_name"]}
    return {
        tuple(map(group_key, parts)): name for name, parts in crossed.group_by("group_name").agg("part_group").rows()
    }


def _rolled_up(named: Mapping[str, pl.DataFrame], grains: Sequence[Grain]) -> pl.DataFrame:
    return pl.concat(
        rollup.segment_counts(cells, grains).with_columns(attribute=pl.lit(name)) for name, cells in named.items()
    )


def _as_view(by_segment: pl.DataFrame, dimension: str) -> pl.DataFrame:
    return BREAKDOWN_COUNTS.conform(by_segment.with_columns(dimension=pl.lit(dimension), level="segment"))


def _newest_windows(rows: pl.DataFrame) -> pl.DataFrame:
    windows = rows.group_by("grain", "window_start").len().sort("window_start", descending=True)
    fits = (pl.col("len").cum_sum() <= MAX_PUBLISHED_CELLS) | (pl.int_range(pl.len()) < _ALWAYS_PUBLISHED)
    return rows.join(windows.filter(fits.over("grain")), ["grain", "window_start"], "semi", nulls_equal=True)
