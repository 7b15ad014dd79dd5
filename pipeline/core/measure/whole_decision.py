"""Measure overrides, stages and amounts: each group's own figures, and its gaps from the reference."""

from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.amounts_within import within_gaps
from equita.pipeline.core.measure.assessability import obstacle
from equita.pipeline.core.measure.count_arrays import fraction, to_arrays, with_columns
from equita.pipeline.core.measure.estimators import estimator_of
from equita.pipeline.core.measure.further_counts import with_further_metrics
from equita.pipeline.core.measure.further_verdicts import further_verdicts
from equita.pipeline.core.measure.gaps import against_reference, metric_gaps
from equita.pipeline.core.measure.matching import allow_for_matches
from equita.pipeline.core.measure.people import with_people
from equita.pipeline.core.measure.segments import MIN_COVERAGE
from equita.pipeline.core.measure.tolerance import verdicts
from equita.schemas import further_metrics as further
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision as views
from equita.schemas.views.view import GROUP_KEY, Tables, View
from equita.schemas.vocabulary import ALPHA, Metric, Reason, Verdict

_c = pl.col
_HAS_CASES = _c("decided") | (_c("n") > 0)  # not a group with only cases under way, but a pool for this metric alone
# The root mean square over the mean absolute value. It is 2 when, say, 1% of the cases hold 18% of the total.
_EXTREME_RATIO = 2


def whole_decision(counts: Counts, spec: Spec) -> Tables:
    """Return the views of `views.whole_decision`, or none at all for a log that has no use for them."""
    if not further.judged_metrics(spec):
        return {}
    counts = with_people(with_further_metrics(counts, spec))
    figures = _GroupFigures(counts, spec)
    parts: dict[View[Any], list[pl.DataFrame]] = {
        views.OVERRIDES: [figures.overrides()] if spec.has_recommendation else [],
        views.OVERRIDE_OUTCOMES: figures.override_outcomes() if spec.has_recommendation else [],
        views.STAGE_GAPS: figures.stage_gaps() if spec.stages else [],
        views.AMOUNT_GAPS: [figures.amount_gaps(name) for name in spec.amounts],
    }
    tables = {view.name: pl.concat([view.frame(), *map(view.conform, frames)]) for view, frames in parts.items()}
    return tables | further_verdicts(counts, spec)


class _GroupFigures:
    """Each frame has a row for each row of `group_counts`, in that order."""

    def __init__(self, counts: Counts, spec: Spec) -> None:
        self._counts, self._spec = counts, spec
        reference = _c("attribute").replace_strict(counts.references, default=None).cast(pl.String)
        self._keys = counts.group_counts.select(*GROUP_KEY, reference=reference, decided=_c("n") > 0)
        self._cells = to_arrays(counts.group_counts, spec)
        self._pairs = against_reference(counts.group_counts, counts.references, spec)

    def overrides(self) -> pl.DataFrame:
        metrics = (further.decider_metric(decider, "selection_rate") for decider in further.DECIDERS)
        model, final = map(self._figures, metrics)
        change, referred = self._figures(further.CHANGE), self._figures(further.REFERRED_YES)
        overridden = pl.Series(self._cells[str(further.CHANGE.squares)])
        return change.with_columns(
            model_yes=model["total"],
            final_yes=final["total"],
            raised=(overridden + change["total"]) / 2,
            lowered=(overridden - change["total"]) / 2,
            referred=referred["n"],
            referred_yes=referred["total"],
            model_gap=model["gap"],
            final_gap=final["gap"],
            change="gap",
            effect=pl.when(_c("gap").is_null() | (_c("verdict") == Verdict.NOT_ASSESSABLE))
            .then(None)
            .when(_side(change) == 0)
            .then(pl.lit("unclear"))
            .when(_side(model) * _side(final) < 0)
            .then(pl.lit("reverses"))
            .when(final["gap"].abs() > model["gap"].abs())
            .then(pl.lit("widens"))
            .otherwise(pl.lit("narrows")),
        ).filter(_HAS_CASES)

    def override_outcomes(self) -> list[pl.DataFrame]:
        metrics = {handling: further.handling_metric(handling) for handling in further.HANDLINGS}
        return [
            self._own(metric)
            .with_columns(handling=pl.lit(name), positives="total", outcome_rate="value", ci_low="low", ci_high="high")
            .filter(_c("n") > 0)
            for name, metric in metrics.items()
            if not obstacle(metric, self._spec)
        ]

    def stage_gaps(self) -> list[pl.DataFrame]:
        stages = {name: self._figures(further.stage_metric(name)) for name in further.all_stages(self._spec)}
        logarithms = [rows["ratio"].log() for rows in stages.values()]
        overall = sum(logarithms[1:], logarithms[0])
        has_gap = overall.is_finite() & (overall.abs() > 1e-9)
        return [
            rows.with_columns(
                stage=pl.lit(name),
                position=position + 1,
                reached="n",
                passed="total",
                pass_rate="value",
                pass_rate_low="low",
                pass_rate_high="high",
                share_of_gap=pl.when(has_gap).then(logarithms[position] / overall),
            )
            for position, (name, rows) in enumerate(stages.items())
        ]

    def amount_gaps(self, amount: str) -> pl.DataFrame:
        metric = further.amount_metric(amount)
        cases, squares, magnitudes = (
            self._cells[f"{metric.name}.{name}"] for name in ("cases", "squares", "magnitudes")
        )
        within, rows = self._within(metric, self._spec.amounts[amount].tolerance), self._figures(metric)
        if self._spec.amounts[amount].compare == "within_segments":
            rows = rows.with_columns(within["verdict"], within["reason"])
        return rows.with_columns(
            *within.select("within_gap", "within_low", "within_high", "coverage"),
            amount=pl.lit(amount),
            mean="value",
            mean_low="low",
            mean_high="high",
            ratio=pl.when(_c("value") > 0, _c("ratio") > 0).then("ratio"),
            extreme_values=pl.Series(cases * squares > (_EXTREME_RATIO * magnitudes) ** 2),
        ).filter(_HAS_CASES)

    def _within(self, metric: Metric, tolerance: float) -> pl.DataFrame:
        keys, sums, coverage, alpha = within_gaps(metric, self._counts, self._spec)
        gap = sums.gap(alpha)
        verdict = verdicts(gap, (sums.people >= self._spec.min_cases) & (coverage >= MIN_COVERAGE), tolerance)
        reason = np.select(
            [sums.weight == 0, verdict == Verdict.NOT_ASSESSABLE, verdict == Verdict.INCONCLUSIVE],
            [Reason.NO_CASES, Reason.TOO_FEW_CASES, Reason.INTERVAL_TOO_WIDE],
            "",
        )
        figures = dict(zip(("within_gap", "within_low", "within_high"), gap, strict=True))
        return self._aligned(with_columns(keys, **figures, coverage=coverage, verdict=verdict, reason=reason))

    def _own(self, metric: Metric) -> pl.DataFrame:
        """Each group's `total`, `n`, and `value` from `low` to `high`."""
        total, n = fraction(metric, self._cells)
        return with_columns(self._keys, total=total, n=n, **estimator_of(metric).estimate(self._cells, ALPHA)._asdict())

    def _figures(self, metric: Metric) -> pl.DataFrame:
        """`_own`, and the columns of the view `gaps`, which are NULL for the reference."""
        gaps = self._aligned(metric_gaps(metric, self._pairs, self._spec).drop("reference"))
        return self._own(metric).hstack(gaps.drop(self._keys.columns))

    def _aligned(self, gaps: pl.DataFrame) -> pl.DataFrame:
        gaps = allow_for_matches(gaps, self._counts, self._spec)
        return self._keys.join(gaps, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")


def _side(gaps: pl.DataFrame) -> pl.Series:
    """1 where a gap's whole interval is above zero, −1 where it is below, and else 0."""
    return (gaps["ci_low"] > 0).cast(pl.Int8) - (gaps["ci_high"] < 0).cast(pl.Int8)
