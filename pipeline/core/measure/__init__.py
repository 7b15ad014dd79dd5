"""The measure stage: every published rate, gap and verdict, as a pure function of the counts."""

import polars as pl

from equita.pipeline.core.measure.conflicts import conflicts
from equita.pipeline.core.measure.gaps import against_reference, gaps
from equita.pipeline.core.measure.group_metrics import calibration, group_metrics, weights
from equita.pipeline.core.measure.lottery import lottery_estimates
from equita.pipeline.core.measure.matching import allow_for_matches
from equita.pipeline.core.measure.people import with_people
from equita.pipeline.core.measure.representation import representation
from equita.pipeline.core.measure.segments import adjusted_gaps
from equita.pipeline.core.measure.tipping import gap_tipping_points
from equita.pipeline.core.measure.verdict_tables import verdict_tables
from equita.pipeline.core.measure.whole_decision import whole_decision
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.view import GROUP_KEY, Tables


def measure(counts: Counts, spec: Spec) -> Tables:
    further = whole_decision(counts, spec)
    if not spec.has_decision:
        unused = {view.name: view.frame() for view in measures.VIEWS}
        return _sorted(unused | {"representation": representation(with_people(counts), spec)} | further)
    counts = with_people(counts)
    pairs = against_reference(counts.group_counts, counts.references, spec)
    raw_gaps = allow_for_matches(gaps(pairs, spec), counts, spec)
    verdicts = verdict_tables(counts, spec)
    tables = verdicts | {
        "group_metrics": group_metrics(counts.group_counts, spec),
        "gaps": raw_gaps,
        "adjusted_gaps": adjusted_gaps(counts, raw_gaps, spec),
        "calibration": calibration(counts.score_counts, spec),
        "conflicts": conflicts(pairs, spec),
        "tipping_points": pl.concat([gap_tipping_points(pairs, spec), verdicts["tipping_points"]]),
        "lottery_estimates": lottery_estimates(counts.group_counts, spec),
        "representation": representation(counts, spec),
        "weights": weights(counts.group_counts, spec),
    }
    return _sorted(tables | further)


def _sorted(tables: Tables) -> Tables:
    return {
        name: table.sort([column for column in GROUP_KEY if column in table.columns], maintain_order=True)
        for name, table in tables.items()
    }
