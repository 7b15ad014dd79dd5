"""Build the view `metric_counts`: what each cell adds to the metrics of overrides, stages and amounts."""

from collections.abc import Sequence

import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.further_cells import AMOUNT_SCALE, DIGITS, amount_sums
from equita.schemas import further_metrics as further
from equita.schemas.periods import Grain
from equita.schemas.spec import Spec, amount_column
from equita.schemas.views.view import WINDOW

_c = pl.col
_SUMS = ("cases", "total", "squares", "magnitudes")
_yes, _positive, _labelled = _c("selected"), _c("positive"), _c("positive").is_not_null()
_advice, _advised, _referred = _c("recommended"), _c("recommended").is_not_null(), _c("referred")
_HANDLED = {
    "confirmed_yes": _advice & _yes,
    "raised": ~_advice & _yes,
    "referred_yes": _referred & _yes,
    "confirmed_no": ~_advice & ~_yes,
    "lowered": _advice & ~_yes,
    "referred_no": _referred & ~_yes,
}


def metric_counts(cells: pl.DataFrame, grains: Sequence[Grain], spec: Spec) -> pl.DataFrame:
    """One attribute's rows."""
    of_amounts = {name: _c(name) for name in amount_sums(spec)}
    groups = rollup.sum_by_window(cells, grains, ["group_name"], _case_counts(spec) | of_amounts)
    groups = groups.with_columns(segment=pl.lit(None, pl.String))
    rows = [_rows(groups, name, sums) for name, sums in (_share_sums(spec) | _amount_sums(spec)).items()]
    if spec.segmented and spec.amounts:
        segments = rollup.sum_by_window(cells, grains, ["group_name", "segment"], of_amounts)
        rows += (_rows(segments, name, sums) for name, sums in _amount_sums(spec).items())
    return pl.concat(rows).filter(_c("cases") > 0)


def row_values(spec: Spec) -> dict[str, pl.Expr]:
    """What one row adds to each of the further metrics' columns, for the sums over people."""
    values = _case_counts(spec)
    for position, amount in enumerate(spec.amounts):
        name, column = further.amount_metric(amount).name, amount_column(position)
        cases, total = _c(f"{column}_cases"), _c(f"{column}_total") / AMOUNT_SCALE
        values |= {f"{name}.cases": cases, f"{name}.total": total, f"{name}.squares": total * total / cases}
    return values


def _case_counts(spec: Spec) -> dict[str, pl.Expr]:
    """The columns of the metrics that count cases."""
    wanted = {column for metric in further.further_metrics(spec) for column in metric.columns}
    counts: dict[str, pl.Expr] = {}
    for name, (among, counted) in _override_rates().items():
        counts |= {f"{name}.cases": _cases(among), f"{name}.total": _cases(among & counted)}
    raised, lowered, change = _cases(_HANDLED["raised"]), _cases(_HANDLED["lowered"]), further.CHANGE.name
    counts |= {f"{change}.cases": _cases(_advised), f"{change}.total": raised - lowered}
    counts[f"{change}.squares"] = raised + lowered
    for position, stage in enumerate(further.all_stages(spec)):
        name, passed = further.stage_metric(stage).name, _c("stages_passed")
        passes = _cases((passed > position) | ((passed == position) & _yes))
        waiting = pl.when(passed > position).then("under_way").otherwise(0).cast(pl.Int64)
        counts |= {f"{name}.cases": _cases(passed >= position) + waiting, f"{name}.total": passes + waiting}
    return {column: value for column, value in counts.items() if column in wanted}


def _override_rates() -> dict[str, tuple[pl.Expr, pl.Expr]]:
    """For each rate, the cells of its denominator, and which of those are in its numerator."""
    rates = {further.REFERRED.name: (_advised | _referred, _referred), further.REFERRED_YES.name: (_referred, _yes)}
    rates |= {further.handling_metric(name).name: (cells & _labelled, _positive) for name, cells in _HANDLED.items()}
    for decider, yes in zip(further.DECIDERS, (_advice, _yes), strict=True):
        own = {
            "selection_rate": (_advised, yes),
            "tpr": (_advised & _positive, yes),
            "fpr": (_advised & ~_positive, yes),
            "ppv": (_advised & yes & _labelled, _positive),
        }
        rates |= {further.decider_metric(decider, name).name: cells for name, cells in own.items()}
    return rates


def _cases(where: pl.Expr) -> pl.Expr:
    return pl.when(where).then("n").otherwise(0)


def _share_sums(spec: Spec) -> dict[str, tuple[pl.Expr, ...]]:
    """Each metric's `_SUMS`. Its values are 0, 1 or −1, so their squares are their magnitudes."""
    return {
        metric.name: (_c(metric.denominator), _c(metric.numerator), *[_c(metric.squares or metric.numerator)] * 2)
        for metric in further.further_metrics(spec)
        if metric.unit == "share"
    }


def _amount_sums(spec: Spec) -> dict[str, tuple[pl.Expr, ...]]:
    """Each amount's `_SUMS`, in its own unit."""
    sums = {}
    for position, amount in enumerate(spec.amounts):
        cases, total, magnitudes, high_high, high_low, low_low = (
            _c(f"{amount_column(position)}_{name}").cast(pl.Float64)
            for name in ("cases", "total", "magnitudes", "high_high", "high_low", "low_low")
        )
        squares = (high_high * float(DIGITS) + 2 * high_low) * float(DIGITS) + low_low
        sums[further.amount_metric(amount).name] = (
            cases,
            rollup.unscaled(total, AMOUNT_SCALE),
            rollup.unscaled(squares, AMOUNT_SCALE**2),
            rollup.unscaled(magnitudes, AMOUNT_SCALE),
        )
    return dict(sums)


def _rows(summed: pl.DataFrame, metric: str, sums: Sequence[pl.Expr]) -> pl.DataFrame:
    figures = (value.cast(pl.Float64).alias(name) for name, value in zip(_SUMS, sums, strict=True))
    return summed.select(*WINDOW, "group_name", "segment", *figures, metric=pl.lit(metric))
