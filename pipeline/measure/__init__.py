"""The measure stage: every published rate, gap and verdict, as a pure function of the counts."""

import polars as pl

from equita.pipeline.measure import rates
from equita.pipeline.measure.cells import GROUP_COLUMNS
from equita.pipeline.measure.conflicts import conflicts
from equita.pipeline.measure.gaps import against_reference, gaps
from equita.pipeline.measure.lottery import lottery_estimates
from equita.pipeline.measure.representation import representation
from equita.pipeline.measure.segments import adjusted_gaps
from equita.pipeline.measure.tipping import gap_tipping_points
from equita.pipeline.measure.verdicts import verdict_tables
from equita.schemas.counts import Counts
from equita.schemas.settings import Settings
from equita.schemas.views.view import Tables


def measure(counts: Counts, settings: Settings) -> Tables:
    pairs = against_reference(counts.group_counts, counts.references, settings)
    raw_gaps = gaps(pairs, settings)
    verdicts = verdict_tables(counts, settings)
    tables = verdicts | {
        "group_metrics": rates.group_metrics(counts.group_counts, settings),
        "gaps": raw_gaps,
        "adjusted_gaps": adjusted_gaps(counts, raw_gaps, settings),
        "calibration": rates.calibration(counts.score_counts),
        "conflicts": conflicts(pairs, settings),
        "tipping_points": pl.concat([gap_tipping_points(pairs, settings), verdicts["tipping_points"]]),
        "lottery_estimates": lottery_estimates(counts.group_counts, settings),
        "representation": representation(counts, settings),
        "weights": rates.weights(counts.group_counts, settings),
    }
    return {
        name: table.sort([column for column in GROUP_COLUMNS if column in table.columns], maintain_order=True)
        for name, table in tables.items()
    }
