"""`count`: from relations of cases to `Counts`. It only reads them, and prints nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.aggregation import Aggregates, aggregate, aggregate_model_versions
from equita.pipeline.core.count.archived_people import live_totals, with_archived
from equita.pipeline.core.count.bands import Bands, choose_bands
from equita.pipeline.core.count.cells import CaseRelations, grouping_columns, score_scale
from equita.pipeline.core.count.grouping import Grouping, name_groups
from equita.pipeline.core.count.metric_counts import metric_counts
from equita.pipeline.core.count.names import Parts
from equita.pipeline.core.count.people import metric_totals, person_sums
from equita.pipeline.core.count.references import KeptReferences, ReferenceChooser
from equita.pipeline.core.count.score_bins import count_score_bins
from equita.schemas.counts import BinnedCounts, Counts
from equita.schemas.further_metrics import judged_metrics
from equita.schemas.periods import Grain
from equita.schemas.person_sums import ROW_KEY
from equita.schemas.spec import Spec
from equita.schemas.views import counts as views
from equita.schemas.views.view import Tables, View

_SORTED_BY = ("grain", "window_start", "attribute", "group_name", "score_low", "segment", "metric", "model_version")


@dataclass(frozen=True)
class CountResult:
    counts: Counts  # at every grain
    # At the grain of `spec.every`, with no outcome that came after its horizon. Old windows would otherwise keep
    # gaining outcomes, and the newest would look like a step. Its `person_sums` are those of `counts`.
    monitor_counts: Counts
    kept_references: KeptReferences  # to pass to the next count
    warnings: tuple[str, ...]


def count(relations: CaseRelations, spec: Spec, kept_references: KeptReferences) -> CountResult:
    """Count the cases of each group in each window, and choose each attribute's reference group."""
    from equita.schemas.count_checks import check_counts  # pandera is slow to import

    bands = choose_bands(relations, spec)
    groupings = _groupings(relations, spec, bands)
    sums = {attribute: grouping.aggregates for attribute, grouping in groupings.items()}
    versions = aggregate_model_versions(relations, spec)
    chooser = ReferenceChooser(spec, relations.all_groups, kept_references)
    references = chooser.choose({attribute: grouping.sizes for attribute, grouping in groupings.items()})
    counts = Counts(**_windowed(spec, sums, versions, bands, spec.grains), **_groups(spec, groupings, references))
    people = _people(relations, spec, bands, groupings, counts.tables)
    monitor_counts = replace(_monitor_counts(spec, counts, sums, versions, bands), person_sums=people)
    counts = replace(counts, person_sums=people)
    check_counts(counts)
    if spec.can_test_loops:
        names = {attribute: grouping.names for attribute, grouping in groupings.items()}
        monitor_counts = BinnedCounts(**vars(monitor_counts), **count_score_bins(relations, spec, names))
    return CountResult(counts, monitor_counts, chooser.kept, tuple(chooser.warnings))


def count_people(relations: CaseRelations, spec: Spec) -> pl.DataFrame:
    """Only the `person_sums` of `count`."""
    bands = choose_bands(relations, spec)
    groupings = _groupings(relations, spec, bands)
    sums = {attribute: grouping.aggregates for attribute, grouping in groupings.items()}
    return _people(relations, spec, bands, groupings, _additive(spec, sums, bands, spec.grains))


def _people(
    relations: CaseRelations, spec: Spec, bands: Bands, groupings: dict[str, Grouping], counts: Tables
) -> pl.DataFrame:
    if not spec.names_people:
        return views.PERSON_SUMS.frame()
    totals = metric_totals(counts, spec)
    if not len(relations.archived.limit(1)):
        return person_sums(totals, relations, spec, bands, groupings).sort(ROW_KEY)
    only_archived = replace(relations, cases=relations.cases.filter("false"), under_way=None)
    sums = {name: own.named(aggregate(only_archived, spec, bands, name)) for name, own in groupings.items()}
    archived = metric_totals(_additive(spec, sums, bands, spec.grains), spec)
    live = person_sums(live_totals(totals, archived), relations, spec, bands, groupings)
    return with_archived(totals, live, views.PERSON_SUMS.conform(relations.archived_people.pl())).sort(ROW_KEY)


def _groupings(relations: CaseRelations, spec: Spec, bands: Bands) -> dict[str, Grouping]:
    sums: dict[str, Aggregates] = {}
    groupings = {}
    for attribute, parts in spec.groupings.items():
        # An intersection's aggregates also serve its parts, which spares a pass over the rows for each.
        covering = (name for name, crossed in spec.groupings.items() if set(parts) <= set(crossed))
        widest = max(covering, key=lambda name: len(spec.groupings[name]))
        if widest not in sums:
            sums[widest] = aggregate(relations, spec, bands, widest)
        groupings[attribute] = name_groups(sums[widest], attribute, grouping_columns(spec, attribute))
    return groupings


def _monitor_counts(
    spec: Spec, counts: Counts, sums: dict[str, Aggregates], versions: pl.DataFrame, bands: Bands
) -> Counts:
    if not any(own.cells["late"].any() for own in sums.values()):
        return counts.map_windows(lambda frame: frame.filter(grain=spec.every))
    on_time = {
        attribute: Aggregates(rollup.without_late_outcomes(own.cells), rollup.bands_without_late_outcomes(own.bands))
        for attribute, own in sums.items()
    }
    return Counts.from_tables(counts.tables | _windowed(spec, on_time, versions, bands, [spec.every]))


def _windowed(
    spec: Spec, sums: dict[str, Aggregates], versions: pl.DataFrame, bands: Bands, grains: Sequence[Grain]
) -> Tables:
    model_versions = _stack(views.MODEL_VERSIONS, {"": rollup.model_versions(versions, grains)})
    return _additive(spec, sums, bands, grains) | {"model_versions": model_versions}


def _additive(spec: Spec, sums: dict[str, Aggregates], bands: Bands, grains: Sequence[Grain]) -> Tables:
    scale = score_scale(spec)
    segmented, further = sums if spec.segmented else {}, sums if judged_metrics(spec) else {}
    return {
        "group_counts": _stack(
            views.GROUP_COUNTS, {name: rollup.group_counts(own.cells, grains, scale) for name, own in sums.items()}
        ),
        "score_counts": _stack(
            views.SCORE_COUNTS,
            {name: rollup.score_counts(own.bands, grains, scale, bands) for name, own in sums.items()},
        ),
        "segment_counts": _stack(
            views.SEGMENT_COUNTS, {name: rollup.segment_counts(own.cells, grains) for name, own in segmented.items()}
        ),
        "metric_counts": _stack(
            views.METRIC_COUNTS, {name: metric_counts(own.cells, grains, spec) for name, own in further.items()}
        ),
    }


def _groups(spec: Spec, groupings: dict[str, Grouping], references: dict[str, Parts]) -> Tables:
    groups = {
        attribute: grouping.aggregates.cells.filter(pl.col("n") > 0)
        .group_by("group_name")
        .agg(pl.col("first_day").min(), pl.col("last_day").max())
        .with_columns(is_reference=pl.col("group_name") == grouping.names[references[attribute]])
        for attribute, grouping in groupings.items()
        if attribute in references
    }
    parts = views.INTERSECTION_PARTS.frame(
        {"attribute": attribute, "group_name": grouping.names[key], "part_attribute": part, "part_group": name}
        for attribute, grouping in groupings.items()
        for key, names in grouping.parts.items()
        for part, name in zip(spec.groupings[attribute], names, strict=True)
        if len(names) > 1
    )
    return {
        "groups": _stack(views.GROUPS, groups),
        "intersection_parts": parts.sort("attribute", "group_name", maintain_order=True),
    }


def _stack(view: View[Any], by_attribute: dict[str, pl.DataFrame]) -> pl.DataFrame:
    frames = (view.conform(frame.with_columns(attribute=pl.lit(name))) for name, frame in by_attribute.items())
    return pl.concat([view.frame(), *frames]).sort(name for name in _SORTED_BY if name in view.columns)
