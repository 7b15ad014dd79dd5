"""Set a finding's gap between like cases beside its raw one, on the finding's own months."""

import polars as pl

from equita.pipeline.core.measure.count_arrays import fraction, to_arrays
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.gaps import with_raw_gaps
from equita.pipeline.core.measure.like_gaps import gap_factors, like_gaps
from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.schemas.findings.ranked import Explanation, Finding
from equita.schemas.spec import Spec
from equita.schemas.views.like_cases import GAP_FACTORS
from equita.schemas.views.measures import ADJUSTED_GAPS
from equita.schemas.views.view import GROUP_KEY


def explanation(finding: Finding, period: PeriodCells, spec: Spec) -> Explanation | None:
    """For a finding on one of `Spec.like_metrics`. None if it lies in one level."""
    metric, cells = finding.measure, period.cells
    if not metric or finding.level:
        return None
    own, other = (
        cells.group_counts.filter(attribute=finding.attribute, group_name=name)
        for name in (finding.group, finding.reference)
    )
    first, second = (
        (total / cases).item() for total, cases in (fraction(metric, to_arrays(side, spec)) for side in (own, other))
    )
    labels = {"reference": finding.reference, "metric": metric.name, "gap": first - second}
    raw = own.select(
        *GROUP_KEY, reason=pl.lit(None, pl.String), **{key: pl.lit(value) for key, value in labels.items()}
    )
    rows = with_doubts(with_raw_gaps(like_gaps(metric, raw, cells, spec, finding.alpha), raw), cells, spec)
    tables = {ADJUSTED_GAPS.name: rows, GAP_FACTORS.name: gap_factors(rows, cells.like_factor_sums, spec)}
    return Explanation.of(ADJUSTED_GAPS.rows(tables)[0], tables)
