"""The counts by the levels of each dimension. They are kept apart from `Counts`, whose hash a final report carries."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from equita.pipeline.core.count.aggregation import Split
from equita.pipeline.core.count.metric_counts import metric_rows
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.spec import MODEL_VERSION, SEGMENT
from equita.schemas.views.causes import BREAKDOWN_COUNTS, BREAKDOWN_SUMS
from equita.schemas.views.view import LEVEL_KEY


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
    spec, levels, newest = sums.spec, [], []
    monitored, coarser = defaultdict(list), dict[str, Grain | None]()
    for attribute in spec.groupings:
        for name, column in spec.dimensions_of(attribute).items():
            split = Split(attribute, column)
            if (grains := sums.grains(split)) != spec.grains:
                coarser[name] = grains[-1] if grains[1:] else None
            if grains:
                named = {"dimension": pl.lit(name)}
                levels.append(sums.windows(split).with_columns(**named))
                newest.append(
                    BREAKDOWN_COUNTS.conform(sums.newest(split, False).filter(pl.col("n") > 0).with_columns(**named))
                )
            if grains and name in spec.dimensions:
                monitored[name].append(sums.monitored(split))
    if people.height:
        of_segment = spec.segment_name if SEGMENT in spec.dimensions.values() else None
        rows = people.with_columns(pl.col("dimension").fill_null(pl.lit(of_segment, pl.String)), level="segment")
    else:
        rows = metric_rows(pl.concat(levels, how="diagonal"), LEVEL_KEY, spec.watched) if levels else pl.DataFrame()
        rows = pl.concat([BREAKDOWN_SUMS.frame(), rows], how="diagonal_relaxed")
    is_published = pl.col("grain").is_in(REPORT_GRAINS) & pl.all_horizontal(pl.col("dimension", "level").is_not_null())
    return Breakdown(
        pl.concat([BREAKDOWN_COUNTS.frame(), *newest]).sort(LEVEL_KEY),
        BREAKDOWN_SUMS.conform(rows.select(*BREAKDOWN_SUMS.columns).filter(is_published)),
        {name: pl.concat(frames) for name, frames in monitored.items()},
        next((name for name, column in spec.dimensions.items() if column == MODEL_VERSION), None),
        coarser,
    )
