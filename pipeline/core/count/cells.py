"""The relations that `count` takes, and the SQL that gives a case the shape of a cell.

A cell holds the `SUMS` of the cases that share a time bucket, attributes, segment, model version, score and `FLAGS`.
A log with a recommendation, stages or amounts adds the keys and sums of decision_parts.py.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count.decision_parts import part_columns, with_stages_only
from equita.schemas.spec import Spec, attribute_column

MAIN_PART = "cases"  # see `SourceCells`
FLAGS = ("selected", "positive", "pending", "immature", "late", "explored", "reported")
LEVEL_FLAGS = ("selected", "positive", "late")  # those that the cells of a column of log.breakdown keep
SUMS = (
    "sum(n)::BIGINT AS n, sum(score_sum) AS score_sum, sum(score_squares) AS score_squares, "
    "min(first_day) AS first_day, max(last_day) AS last_day"
)


class Scale(NamedTuple):
    """What turns a score in points into the position by which score_bins.py bins it."""

    median: float
    spread: float


@dataclass(frozen=True)
class ArchivedBins:
    cells: DuckDBPyRelation  # `histogram`, and the columns of `binned_cases`
    scales: Mapping[str, Scale]  # by column of the cases


@dataclass(frozen=True)
class SourceCells:
    """What a log that is counted in its source has besides its cases, which are the main part of its cells."""

    # The same cases again, by the name of the histogram or of the breakdown's column that splits them.
    parts: Mapping[str, DuckDBPyRelation]
    bands: Mapping[str, int]  # the `Bands` and the scales that the cells were cut by
    scales: Mapping[str, Scale]


@dataclass(frozen=True)
class CaseRelations:
    """What is counted, as lazy relations of one connection. A column that the log lacks is NULL, or false."""

    cases: DuckDBPyRelation  # decided_on, n, person, score, segment, model_version, `attribute_columns` and `FLAGS`
    decisions: DuckDBPyRelation  # the same rows, of which no outcome is read: it may spare a join
    weighted: bool  # whether a row's n can differ from 1
    archived: DuckDBPyRelation  # cells whose rows are gone, with the columns of `cell_columns`
    archived_score_unit: int  # their scaled scores are multiples of this, or exact if it is 0
    all_groups: DuckDBPyRelation  # the `attribute_columns` of all rows and cells, even those dated after as-of
    archived_people: DuckDBPyRelation  # the result of `count_people` when rows were last archived
    # By column of log.breakdown, which `archived` lacks: the cells whose rows are gone, with that column.
    archived_levels: Mapping[str, DuckDBPyRelation] = field(default_factory=dict)
    archived_bins: ArchivedBins | None = None
    # The undecided rows that passed a stage, with no outcome read, given a part as for `cases_by`.
    under_way: Callable[[str], DuckDBPyRelation] | None = None
    source_cells: SourceCells | None = None

    def cases_by(self, part: str) -> DuckDBPyRelation:
        """The cases, in rows that each lie in one bin of this histogram, or have one value in this column."""
        return self.source_cells.parts.get(part, self.cases) if self.source_cells else self.cases


def score_scale(spec: Spec) -> int:
    """The factor that turns scores into whole numbers, since a sum of floats depends on its order."""
    return 10**12 if spec.score and spec.score.is_probability else 10**9


def scaled_score_sql(spec: Spec) -> str:
    return f"(score * {score_scale(spec)})::BIGINT"


def attribute_columns(spec: Spec) -> list[str]:
    return [attribute_column(position) for position in range(len(spec.attributes))]


def grouping_columns(spec: Spec, attribute: str) -> list[str]:
    """The columns of a published attribute: one, or several for an intersection."""
    return [attribute_column(list(spec.attributes).index(part)) for part in spec.groupings[attribute]]


def cell_columns(spec: Spec, weighted: bool) -> str:
    """The select list that makes each case a cell of its own, with its exact score."""
    scaled, weight = scaled_score_sql(spec), " * n::HUGEINT" if weighted else ""
    whole = "BIGINT" if spec.score and spec.score.is_probability else "HUGEINT"
    total, squares = f"{scaled}{weight}", f"(score * score * {score_scale(spec)})::{whole}{weight}"
    if spec.counted_in_source and spec.score:
        total, squares = (f"CASE WHEN score IS NOT NULL THEN {name} END" for name in ("score_sum", "score_squares"))
    last_day = "last_day" if spec.counted_in_source and spec.dated else "decided_on"
    parts = "".join(f", {column}" for column in part_columns(spec, weight))
    return f"""{bucket_sql(spec)} AS bucket, {", ".join(attribute_columns(spec))}, segment, model_version,
               {scaled} AS scaled_score, {", ".join(FLAGS)}, n, {total} AS score_sum, {squares} AS score_squares,
               decided_on AS first_day, {last_day} AS last_day{parts}"""


def live_cells(relations: CaseRelations, spec: Spec, *more: str) -> DuckDBPyRelation:
    """Each row as a cell, with the columns `more` too. One that is under way has n = 0, since it is no case yet."""
    columns = ", ".join([*more, cell_columns(spec, relations.weighted)])
    part = more[0] if more else MAIN_PART
    cells = relations.cases_by(part).project(columns)
    if relations.under_way is None:
        return cells
    waiting = with_stages_only(relations.under_way(part), spec).project(columns)
    return cells.union(waiting.project("* REPLACE (0 AS n, n AS under_way)"))


def bucket_sql(spec: Spec) -> str:
    """The first day of a case's time bucket: the longest run of days that lies within one window of every grain."""
    month = "date_trunc('month', decided_on)::DATE"
    finer = {"day": "decided_on", "week": f"greatest({month}, date_trunc('week', decided_on)::DATE)"}
    return finer.get(spec.every, month)
