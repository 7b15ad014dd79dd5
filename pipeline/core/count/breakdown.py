"""The counts by the levels of each dimension. They are kept apart from `Counts`, whose hash a final report carries."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from equita.pipeline.core.count.aggregation import Split
from equita.pipeline.core.count.metric_counts import metric_rows
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.spec import MODEL_VERSION
from equita.schemas.views.causes import BREAKDOWN_COUNTS, BREAKDOWN_SUMS
from equita.schemas.views.view import LEVEL_KEY, WINDOW


@dataclass(frozen=True)
class Breakdown:
    counts: pl.DataFrame = field(default_factory=BREAKDOWN_COUNTS.frame)
    sums: pl.DataFrame = field(default_factory=BREAKDOWN_SUMS.frame)
    # By each of `Spec.dimensions`, for the causes of alerts: `SplitSums.monitored`, with every metric's columns.
    monitor_counts: Mapping[str, pl.DataFrame] = field(default_factory=dict)
    version_dimension: str | None = None
    coarser: Mapping[str, Grain | None] = field(default_factory=dict)  # the finest grain of those with too many cells


def breakdown_of(sums: SplitSums, people: pl.DataFrame) -> Breakdown:
    """`people` is the result of `person_sums`."""
    spec, counts, metrics = sums.spec, [BREAKDOWN_COUNTS.frame()], [BREAKDOWN_SUMS.frame()]
    monitored, coarser = defaultdict(list), dict[str, Grain | None]()
    by_level = people.drop_nulls("segment").with_columns(
        level="segment", dimension=pl.col("dimension").fill_null(pl.lit(spec.segment_name, pl.String))
    )
    for attribute in spec.groupings:
        for name, column in spec.dimensions_of(attribute).items():
            split = Split(attribute, column)
            if (grains := sums.grains(split)) != spec.grains:
                coarser[name] = grains[-1] if grains[1:] else None
            if not grains:
                continue
            rows = sums.windows(split).filter(pl.col("grain").is_in(REPORT_GRAINS)).with_columns(dimension=pl.lit(name))
            newest = rows.join(sums.newest(column), WINDOW, "semi", nulls_equal=True)
            counts.append(BREAKDOWN_COUNTS.conform(newest.filter(pl.col("n") > 0)))
            metrics.append(metric_rows(rows if name == spec.segment_name else newest, LEVEL_KEY, spec.watched))
            if name in spec.dimensions:
                monitored[name].append(sums.monitored(split))
    rows = pl.concat(metrics, how="diagonal_relaxed")
    if people.height:
        key = [*LEVEL_KEY, "metric"]
        own = by_level.filter(pl.col("grain").is_in(REPORT_GRAINS))
        rows = own.join(rows.select(*key, "magnitudes"), key, "left", nulls_equal=True).with_columns(
            pl.coalesce("magnitudes", "total")
        )
    return Breakdown(
        pl.concat(counts).sort(LEVEL_KEY),
        BREAKDOWN_SUMS.conform(rows).sort(*LEVEL_KEY, "metric"),
        {name: pl.concat(frames) for name, frames in monitored.items()},
        next((name for name, column in spec.dimensions.items() if column == MODEL_VERSION), None),
        coarser,
    )
