"""Widen the counts into the cells that `compare` reads: one row for each group or part of one, with every column.

A metric of `metric_counts` gets METRIC.cases and its other sums. With log.person each metric gets METRIC.people,
METRIC.pairs and METRIC.excess, which is (design effect − 1) × cases. Like counts, those grow in proportion with more
people of the same kind. Cells without them are of independent cases.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from equita.pipeline.core.count.metric_counts import SUMS, summed_metrics
from equita.pipeline.core.measure.like_cells import like_cells, with_absent
from equita.pipeline.core.measure.pairs import BANDS, CELLS_COMPARED, LIKE, SEGMENTS
from equita.pipeline.core.measure.people import across_segments
from equita.schemas.counts import Counts
from equita.schemas.metrics import Parity
from equita.schemas.person_sums import OF_WHOLE_GROUP, excess
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY, KEY, LEVEL_KEY
from equita.schemas.vocabulary import Metric

_c = pl.col
_OF_PEOPLE = ("people", "pairs", "excess")
_BY_SEGMENT = (*GROUP_KEY, "segment")


def widened(counts: Counts, spec: Spec, among: Counts | None = None) -> Counts:
    """The counts with every column, the `quarantined` cases, and the number of `groups` and of those `compared`.

    5% is divided among the groups of `among`, so that pooling some of them narrows no interval. In place of
    `like_sums` come its `like_cells`.
    """
    cells, among = with_people(with_metrics(counts, spec)), among or counts
    is_other = _c("group_name") != _c("attribute").replace_strict(among.references, default=None).cast(pl.String)
    numbers = among.group_counts.group_by(KEY).agg(groups=pl.len(), compared=is_other.sum())
    groups, segments = (
        with_quarantined(rows, counts)
        .join(numbers, KEY, "left", nulls_equal=True, maintain_order="left")
        .with_columns(_c("groups", "compared").fill_null(1))
        for rows in (cells.group_counts, cells.segment_counts)
    )
    if spec.factors:
        groups = with_absent(groups, counts.like_sums)
        cells = replace(cells, like_sums=like_cells(groups, counts.like_sums, spec))
    return replace(cells, group_counts=groups, segment_counts=segments)


def cells_in(cells: Counts, where: str | None) -> pl.DataFrame:
    """Of `widened` counts, the whole groups' cells or, with `level`, their parts in SEGMENTS, BANDS or LIKE."""
    if where == SEGMENTS:
        return cells.segment_counts.rename({"segment": "level"})
    if where == BANDS:
        return cells.score_counts.with_columns(level=pl.col("score_low").cast(pl.String))
    return cells.like_sums if where == LIKE else cells.group_counts


def parts_of(cells: Counts, parity: Parity) -> pl.DataFrame:
    """The cells in which the parity compares the groups."""
    return cells_in(cells, CELLS_COMPARED.get(parity.compare) if parity.metrics else BANDS)


def level_cells(by_level: pl.DataFrame, sums: pl.DataFrame, counts: Counts, spec: Spec) -> pl.DataFrame:
    """The cells of the views `breakdown_counts` and `breakdown_sums`."""
    rows = _with_sums(by_level, sums, LEVEL_KEY, spec.watched)
    if spec.names_people:
        rows = with_person_columns(rows, sums.with_columns(excess=excess()), LEVEL_KEY)
    return with_quarantined(rows, counts)


def with_metrics(counts: Counts, spec: Spec) -> Counts:
    """The counts with the sums of `metric_counts`, and a row of zeros for a group with only cases under way."""
    if not spec.watched:
        return counts
    of_groups, of_segments = (counts.metric_counts.filter(_c("segment").is_null() == whole) for whole in (True, False))
    return replace(
        counts,
        group_counts=_with_sums(counts.group_counts, of_groups, GROUP_KEY, summed_metrics(spec)),
        segment_counts=_with_sums(counts.segment_counts, of_segments, _BY_SEGMENT, spec.watched),
    )


def with_people(counts: Counts) -> Counts:
    """The counts with the columns of `person_sums`. Without log.person, as they are."""
    if counts.person_sums.is_empty():
        return counts
    sums = counts.person_sums.with_columns(excess=excess())
    groups = sums.filter(OF_WHOLE_GROUP)
    segments = across_segments(sums.drop_nulls("segment"), groups, GROUP_KEY)
    return replace(
        counts,
        group_counts=with_person_columns(counts.group_counts, groups, GROUP_KEY, "moved_cases"),
        score_counts=with_person_columns(counts.score_counts, sums.drop_nulls("score_low"), [*GROUP_KEY, "score_low"]),
        segment_counts=with_person_columns(counts.segment_counts, segments, _BY_SEGMENT, "counted_again"),
    )


def with_person_columns(rows: pl.DataFrame, sums: pl.DataFrame, key: Sequence[str], *more: str) -> pl.DataFrame:
    return _spread(rows, sums, key, sums["metric"].unique().sort().to_list(), (*_OF_PEOPLE, *more))


def with_quarantined(rows: pl.DataFrame, counts: Counts) -> pl.DataFrame:
    """Give each row its share of its group's quarantined cases."""
    if counts.quarantined_cases.is_empty():
        return rows
    lost = counts.group_counts.join(counts.quarantined_cases, GROUP_KEY, nulls_equal=True)
    shares = lost.select(*GROUP_KEY, quarantined=_c("cases") / _c("n"))
    rows = rows.join(shares, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(_c("quarantined").fill_null(0) * _c("n"))


def _with_sums(rows: pl.DataFrame, sums: pl.DataFrame, key: Sequence[str], metrics: Sequence[Metric]) -> pl.DataFrame:
    if not metrics:
        return rows
    missing = sums.select(key).unique().join(rows, key, "anti", nulls_equal=True)
    if missing.height:
        rows = pl.concat([rows, missing], how="diagonal").with_columns(pl.selectors.numeric().fill_null(0)).sort(key)
    return _spread(rows, sums, key, [metric.name for metric in metrics], SUMS)


def _spread(
    rows: pl.DataFrame, sums: pl.DataFrame, key: Sequence[str], metrics: Sequence[str], figures: Sequence[str]
) -> pl.DataFrame:
    """Add a column for each metric's figures in `sums`. It is 0 where the metric has no case."""
    located = sums.filter(_c("metric").is_in(metrics)).join(
        rows.select(key).with_row_index("row"), key, nulls_equal=True
    )
    at = located["metric"].cast(pl.Enum(metrics)).to_physical().to_numpy(), located["row"].to_numpy()
    columns = list[pl.Series]()
    for figure in figures:
        table = np.zeros((len(metrics), rows.height))
        table[at] = located[figure].fill_null(0).to_numpy()
        columns += (pl.Series(f"{metric}.{figure}", values) for metric, values in zip(metrics, table, strict=True))
    return rows.hstack(columns)
