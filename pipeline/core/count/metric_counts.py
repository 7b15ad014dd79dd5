"""What each cell adds to the metrics of overrides, stages and amounts."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np
import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.decision_parts import AMOUNT_SCALE, DIGITS, amount_sums, amount_terms
from equita.pipeline.core.count.rollup import IS_LABELLED, IS_NEGATIVE, IS_POSITIVE, IS_YES
from equita.schemas.metrics import (
    CHANGE,
    DECIDERS,
    REFERRED,
    REFERRED_YES,
    amount_metric,
    decider_metric,
    handling_metric,
    stage_metric,
)
from equita.schemas.spec import Spec, amount_column
from equita.schemas.vocabulary import METRICS, Metric

_c = pl.col
SUMS = ("cases", "total", "squares", "magnitudes")
_advice, _advised, _referred = _c("recommended"), _c("recommended").is_not_null(), _c("referred")
_HANDLED = {
    "confirmed_yes": _advice & IS_YES,
    "raised": ~_advice & IS_YES,
    "referred_yes": _referred & IS_YES,
    "confirmed_no": ~_advice & ~IS_YES,
    "lowered": _advice & ~IS_YES,
    "referred_no": _referred & ~IS_YES,
}


def summed_metrics(spec: Spec) -> list[Metric]:
    """The metrics whose sums are not columns of `group_counts`."""
    return [metric for metric in spec.metrics.values() if metric.name not in METRICS]


def metric_terms(metrics: Sequence[Metric], spec: Spec) -> dict[str, pl.Expr]:
    """What one cell adds to the columns that `with_metric_sums` makes these metrics' sums of."""
    return case_terms(metrics, spec) | {name: _c(name) for name in amount_sums(spec) if metrics}


def amount_columns(spec: Spec) -> dict[str, str]:
    """Each amount's column of the cases, by its metric's name."""
    return {amount_metric(amount).name: amount_column(position) for position, amount in enumerate(spec.amounts)}


def with_metric_sums(summed: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """The sums of `metric_terms`, with each amount's columns in its own unit."""
    columns = dict[str, pl.Expr]()
    for metric, column in amount_columns(spec).items():
        cases, total, magnitudes, high_high, high_low, low_low = (
            _c(name).cast(pl.Float64) for name in amount_terms(column, "")
        )
        squares = (high_high * float(DIGITS) + 2 * high_low) * float(DIGITS) + low_low
        scaled = (total, AMOUNT_SCALE), (squares, AMOUNT_SCALE**2), (magnitudes, AMOUNT_SCALE)
        names = (f"{metric}.{name}" for name in SUMS)
        columns |= dict(zip(names, [cases, *(rollup.unscaled(*each) for each in scaled)], strict=True))
    return summed.with_columns(**columns)


def metric_rows(
    summed: pl.DataFrame, key: Sequence[str], metrics: Sequence[Metric], more: Sequence[str] = ()
) -> pl.DataFrame:
    """A row for each metric that has cases, with `SUMS` and the columns METRIC.`more`, in order of key and metric.

    For values of 0 and ±1, squares and magnitudes are one.
    """
    if not metrics:
        return pl.DataFrame()

    def sides(metric: Metric) -> list[Sequence[str]]:
        squares, magnitudes = [metric.squares] if metric.squares else metric.numerator, f"{metric.name}.magnitudes"
        sums = [metric.denominator, metric.numerator, squares, [magnitudes] if magnitudes in summed else squares]
        return [*sums, *([f"{metric.name}.{name}"] for name in more)]

    summed, named = summed.sort(key), {metric.name: sides(metric) for metric in sorted(metrics, key=attrgetter("name"))}
    figures = {
        figure: summed.select(**{name: pl.sum_horizontal(own[at]).cast(pl.Float64) for name, own in named.items()})
        .to_numpy(order="c")
        .ravel()
        for at, figure in enumerate((*SUMS, *more))
    }
    row, metric = np.divmod(np.arange(len(figures["cases"])), len(named))
    rows = summed.select(key)[row].with_columns(metric=pl.Series(list(named))[metric], **figures)
    return rows.filter(_c("cases") > 0)


def case_terms(metrics: Sequence[Metric], spec: Spec) -> dict[str, pl.Expr]:
    """What one cell adds to the columns of those of the metrics that count cases."""
    counts: dict[str, pl.Expr] = {}
    for name, (among, counted) in _override_rates().items() if spec.has_recommendation else ():
        counts |= {f"{name}.cases": _cases(among), f"{name}.total": _cases(among & counted)}
    raised, lowered, change = _cases(_HANDLED["raised"]), _cases(_HANDLED["lowered"]), CHANGE.name
    counts |= {f"{change}.cases": _cases(_advised), f"{change}.total": raised - lowered}
    counts[f"{change}.squares"] = raised + lowered
    for position, stage in enumerate(spec.all_stages):
        name, passed = stage_metric(stage).name, _c("stages_passed")
        passes = _cases((passed > position) | ((passed == position) & IS_YES))
        waiting = pl.when(passed > position).then("under_way").otherwise(0).cast(pl.Int64)
        counts |= {f"{name}.cases": _cases(passed >= position) + waiting, f"{name}.total": passes + waiting}
    wanted = {column for metric in metrics for column in metric.columns}
    return {column: value for column, value in counts.items() if column in wanted}


def _override_rates() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """For each rate, the cells of its denominator, and which of those are in its numerator."""
    rates = {REFERRED.name: (_advised | _referred, _referred), REFERRED_YES.name: (_referred, IS_YES)}
    rates |= {handling_metric(name).name: (cells & IS_LABELLED, IS_POSITIVE) for name, cells in _HANDLED.items()}
    for decider, yes in zip(DECIDERS, (_advice, IS_YES), strict=True):
        own = {
            "selection_rate": (_advised, yes),
            "tpr": (_advised & IS_POSITIVE, yes),
            "fpr": (_advised & IS_NEGATIVE, yes),
            "ppv": (_advised & yes & IS_LABELLED, IS_POSITIVE),
        }
        rates |= {decider_metric(decider, name).name: cells for name, cells in own.items()}
    return rates


def _cases(where: pl.Expr) -> pl.Expr:
    return pl.when(where).then("n").otherwise(0)
