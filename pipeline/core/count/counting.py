"""`count`: from relations of cases to `Counts`. It only reads them, and prints nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import polars as pl

from equita.pipeline.core.count.aggregation import BAND, Split
from equita.pipeline.core.count.breakdown import Breakdown, breakdown_of
from equita.pipeline.core.count.cells import CaseRelations
from equita.pipeline.core.count.metric_counts import metric_rows, summed_metrics
from equita.pipeline.core.count.names import Parts
from equita.pipeline.core.count.people import person_sums
from equita.pipeline.core.count.references import KeptReferences, ReferenceChooser
from equita.pipeline.core.count.score_bins import count_score_bins
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.counts import BinnedCounts, Counts
from equita.schemas.person_sums import ROW_KEY
from equita.schemas.spec import SEGMENT, Spec
from equita.schemas.views import counts as views
from equita.schemas.views.view import GROUP_KEY, Tables, View

_SORTED_BY = (*GROUP_KEY, "score_low", "segment", "metric")


@dataclass(frozen=True)
class CountResult:
    counts: Counts  # at every grain
    # At the grain of `spec.every`, with no outcome that came after its horizon. Old windows would otherwise keep
    # gaining outcomes, and the newest would look like a step. Its other sums are those of `counts`.
    monitor_counts: Counts
    breakdown: Breakdown
    kept_references: KeptReferences  # to pass to the next count
    stand_ins: tuple[str, ...]  # the attributes whose reference has no case, and whose largest group takes its place


def count(relations: CaseRelations, spec: Spec, kept_references: KeptReferences) -> CountResult:
    """Count the cases of each group in each window, and choose each attribute's reference group."""
    from equita.schemas.count_checks import check_counts  # pandera is slow to import

    sums, chooser = SplitSums(relations, spec), ReferenceChooser(spec, relations.all_groups, kept_references)
    references = chooser.choose({attribute: grouping.sizes for attribute, grouping in sums.groupings.items()})
    people, versions = person_sums(relations, sums), sums.model_versions()
    of_groups = views.PERSON_SUMS.conform(people.filter(pl.col("dimension").is_null())).sort(ROW_KEY)
    shared = _groups(sums, references) | {"person_sums": of_groups}
    counts = Counts(**_additive(sums, sums.windows), **shared, model_versions=versions)
    check_counts(counts)
    if spec.factors:
        from equita.pipeline.core.count.like_cases import like_sums  # likewise

        shared |= like_sums(relations, spec, counts, sums.groupings)
        counts = Counts.from_tables(counts.tables | shared)
    on_time = counts.map_windows(lambda rows: rows.filter(grain=spec.every)).tables | shared
    if spec.dated and sums.has(~pl.col("published")):
        on_time |= _additive(sums, sums.monitored)
    monitor_counts = Counts.from_tables(on_time)
    if spec.can_test_loops:
        monitor_counts = BinnedCounts(**vars(monitor_counts), **count_score_bins(relations, spec, sums.groupings))
    return CountResult(counts, monitor_counts, breakdown_of(sums, people), chooser.kept, tuple(chooser.stand_ins))


def count_people(relations: CaseRelations, spec: Spec) -> pl.DataFrame:
    """Only the sums over people, with `dimension`, as `CaseRelations.archived_people` takes them."""
    return person_sums(relations, SplitSums(relations, spec)).drop("magnitudes")


def _additive(sums: SplitSums, windows: Callable[[Split], pl.DataFrame]) -> Tables:
    def of(column: str | None) -> list[pl.DataFrame]:
        return [windows(split) for split in sums.splits if split.column == column]

    groups, spec = [rows.with_columns(segment=pl.lit(None, pl.String)) for rows in of(None)], sums.spec
    segments = [rows.with_columns(segment="level") for rows in of(SEGMENT)]
    metrics = (
        metric_rows(pl.concat(frames, how="diagonal"), [*GROUP_KEY, "segment"], own)
        for frames, own in ((groups, summed_metrics(spec)), (segments, spec.watched))
        if frames
    )
    decided = pl.col("n") > 0
    return {
        "group_counts": _stack(views.GROUP_COUNTS, (rows.filter(decided) for rows in groups)),
        "score_counts": _stack(views.SCORE_COUNTS, (rows.with_columns(**sums.band_edges()) for rows in of(BAND))),
        "segment_counts": _stack(views.SEGMENT_COUNTS, (rows.filter(decided) for rows in segments)),
        "metric_counts": _stack(views.METRIC_COUNTS, metrics),
    }


def _groups(sums: SplitSums, references: dict[str, Parts]) -> Tables:
    groups = (
        sums.windows(Split(attribute))
        .filter(grain="all")
        .with_columns(is_reference=pl.col("group_name") == sums.groupings[attribute].names[reference])
        for attribute, reference in references.items()
    )
    parts = views.INTERSECTION_PARTS.frame(
        {"attribute": attribute, "group_name": grouping.names[key], "part_attribute": part, "part_group": name}
        for attribute, grouping in sums.groupings.items()
        for key, names in grouping.parts.items()
        for part, name in zip(sums.spec.groupings[attribute], names, strict=True)
        if len(names) > 1
    )
    return {
        "groups": _stack(views.GROUPS, groups),
        "intersection_parts": parts.sort("attribute", "group_name", maintain_order=True),
    }


def _stack(view: View[Any], frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
    own = (view.conform(frame) for frame in frames if frame.height)
    return pl.concat([view.frame(), *own]).sort(name for name in _SORTED_BY if name in view.columns)
