"""Build the view `person_sums`: each metric's counts, beside its people and its sums over their pairs of cases."""

from collections.abc import Mapping, Sequence

import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import CaseRelations, score_scale
from equita.pipeline.core.count.grouping import Grouping
from equita.pipeline.core.count.person_batch import PAIR_SUMS
from equita.pipeline.core.count.person_pairs import PairSums
from equita.schemas.further_metrics import further_metrics
from equita.schemas.person_sums import ROW_KEY
from equita.schemas.spec import Spec
from equita.schemas.views.counts import METRIC_COUNTS, PERSON_SUMS
from equita.schemas.views.view import GROUP_KEY, Tables
from equita.schemas.vocabulary import BAND_RATE, LOTTERY_RATE, METRICS, Metric

_COUNTS = {None: "group_counts", "segment": "segment_counts", "band": "score_counts"}


def _metrics(spec: Spec) -> dict[str | None, Sequence[Metric]]:
    """The metrics that need sums of their own: for whole groups, for segments and for score bands."""
    own = [
        metric
        for metric in METRICS.values()
        if not metric.restates
        and (spec.outcome or not metric.needs_outcomes)
        and (spec.score or metric.unit != "score")
    ]
    metrics: dict[str | None, Sequence[Metric]] = {None: [*own, LOTTERY_RATE] if spec.lottery_among else own}
    if spec.segmented:
        metrics["segment"] = [metric for metric in own if metric.is_rate]
    if spec.score:
        metrics["band"] = [METRICS["selection_rate"], BAND_RATE]
    return metrics


def _all_metrics(spec: Spec) -> dict[str | None, Sequence[Metric]]:
    """`_metrics`, and those of `metric_counts`."""
    further = further_metrics(spec)
    added = {None: further, "segment": [metric for metric in further if metric.unit == "amount"]}
    return {stratum: [*metrics, *added.get(stratum, ())] for stratum, metrics in _metrics(spec).items()}


def metric_totals(counts: Tables, spec: Spec) -> pl.DataFrame:
    """The view's key, `cases`, `total` and `squares`, which follow from the additive counts."""
    totals = [
        counts[_COUNTS[stratum]].select(
            *GROUP_KEY,
            pl.col("^(segment|score_low|score_high)$"),
            metric=pl.lit(metric.name),
            cases=pl.sum_horizontal(metric.denominator),
            total=pl.sum_horizontal(metric.numerator).cast(pl.Float64),
            squares=pl.sum_horizontal(metric.squares or metric.numerator).cast(pl.Float64),
        )
        for stratum, metrics in _metrics(spec).items()
        for metric in metrics
    ]
    totals.append(counts.get(METRIC_COUNTS.name, METRIC_COUNTS.frame()).drop("magnitudes"))
    return pl.concat([PERSON_SUMS.frame().select(ROW_KEY), *totals], how="diagonal").filter(pl.col("cases") > 0)


def person_sums(
    totals: pl.DataFrame, relations: CaseRelations, spec: Spec, bands: Bands, groupings: Mapping[str, Grouping]
) -> pl.DataFrame:
    """The view for the cases that still have rows, from their `metric_totals`. A blank person is in no pair."""
    if totals.is_empty():
        return PERSON_SUMS.frame()
    pairs = PairSums(spec, groupings, _all_metrics(spec))
    pairs.read(relations, bands)
    key = [name for name in ROW_KEY if name != "score_high"]
    no_pair = totals.clear().select(*key, band=pl.lit(0, pl.Int64), **dict.fromkeys(PAIR_SUMS, pl.lit(0.0))).clear()
    found = pl.concat([no_pair, *pairs.frames()], how="diagonal")
    found = found.with_columns(score_low=rollup.unscaled(pl.col("band"), score_scale(spec)).fill_nan(None))
    nobody = PERSON_SUMS.frame().select(*GROUP_KEY, "moved_cases")
    rows = totals.join(found, key, "left", nulls_equal=True).join(
        pl.concat([nobody, *pairs.moved_cases()]), GROUP_KEY, "left", nulls_equal=True
    )
    rows = rows.with_columns(pl.col(*PAIR_SUMS, "moved_cases").fill_null(0))
    return PERSON_SUMS.conform(rows.with_columns(people=pl.col("cases") - pl.col("repeats")))
