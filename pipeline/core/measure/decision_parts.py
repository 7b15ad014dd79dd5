"""The views on overrides, stages and amounts, which lay those metrics' figures and gaps out side by side."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import obstacle
from equita.pipeline.core.measure.count_arrays import CountArrays, first_that_holds, to_arrays
from equita.pipeline.core.measure.intervals import Estimate, Flags, Floats
from equita.schemas.counts import Counts
from equita.schemas.metrics import CHANGE, HANDLINGS, REFERRED_YES, amount_metric, handling_metric, stage_metric
from equita.schemas.spec import Spec
from equita.schemas.views import decision_parts as views
from equita.schemas.views.view import GROUP_KEY, Tables, View
from equita.schemas.vocabulary import Metric, Verdict

_c = pl.col
# The root mean square over the mean absolute value. It is 2 when, say, 1% of the cases hold 18% of the total.
_EXTREME_RATIO = 2


def has_extreme_values(metric: Metric, cells: CountArrays) -> Flags:
    cases, squares, magnitudes = (cells[f"{metric.name}.{name}"] for name in ("cases", "squares", "magnitudes"))
    return np.asarray(cases * squares > (_EXTREME_RATIO * magnitudes) ** 2)


def override_effects(change: Estimate, model: Estimate, final: Estimate) -> pl.Series:
    """What people did to each gap, from the gap's change and its two sizes."""

    def side(gap: Estimate) -> Floats:
        return 1.0 * (gap.low > 0) - (gap.high < 0)

    return first_that_holds(
        (side(change) == 0, "unclear"),
        (side(model) * side(final) < 0, "reverses"),
        (abs(final.value) > abs(model.value), "widens"),
        otherwise="narrows",
    )


def decision_part_views(
    own: Mapping[str, pl.DataFrame], gaps: pl.DataFrame, adjusted: pl.DataFrame, cells: Counts, spec: Spec
) -> Tables:
    """`own` has each metric's `group_metric`, with a row for each of the cells, and `gaps` all their gaps."""
    arrays, frames = to_arrays(cells.group_counts, spec), defaultdict[View[Any], list[pl.DataFrame]](list)
    reference = _c("attribute").replace_strict(cells.references, default=None).cast(pl.String)

    def beside(rows: pl.DataFrame, others: pl.DataFrame, metric: str, **columns: str) -> pl.DataFrame:
        others = others.filter(metric=metric).select(*GROUP_KEY, **columns)
        return rows.drop(columns, strict=False).join(others, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")

    def figures(metric: str) -> pl.DataFrame:
        """Each group's `total`, `n`, and `value` from `low` to `high`, and its gap, which the reference lacks."""
        rows = own[metric].select(
            *GROUP_KEY, "value", reference=reference, total="numerator", n="denominator", low="ci_low", high="ci_high"
        )
        rows = rows.with_columns(is_shown=pl.Series(arrays["n"] > 0) | (_c("n") > 0))
        return beside(
            rows, gaps, metric, **{name: name for name in ("gap", "ci_low", "ci_high", "ratio", "verdict", "reason")}
        )

    if spec.has_recommendation:
        change, model, final, referred = map(figures, (CHANGE.name, *CHANGE.between, REFERRED_YES.name))
        frames[views.OVERRIDES].append(
            _overrides(change, model, final, referred, pl.Series(arrays[str(CHANGE.squares)]))
        )
        for handling in (handling for handling in HANDLINGS if not obstacle(handling_metric(handling), spec)):
            rows = own[handling_metric(handling).name].filter(_c("denominator") > 0)
            columns = {"n": "denominator", "positives": "numerator", "outcome_rate": "value"}
            frames[views.OVERRIDE_OUTCOMES].append(
                rows.with_columns(**columns, handling=pl.lit(handling), is_shown=True)
            )
    frames[views.STAGE_GAPS] = _stage_gaps({stage: figures(stage_metric(stage).name) for stage in spec.all_stages})
    for metric in (spec.metrics[amount_metric(name).name] for name in spec.amounts):
        within = {"within_gap": "gap", "within_low": "ci_low", "within_high": "ci_high", "coverage": "coverage"}
        within |= {name: name for name in ("verdict", "reason") if metric.compare == "within_segments"}
        frames[views.AMOUNT_GAPS].append(
            beside(figures(metric.name), adjusted, metric.name, **within).with_columns(
                amount=pl.lit(metric.subject),
                mean="value",
                mean_low="low",
                mean_high="high",
                ratio=pl.when(_c("value") > 0, _c("ratio") > 0).then("ratio"),
                extreme_values=pl.Series(has_extreme_values(metric, arrays)),
            )
        )
    return {
        view.name: pl.concat([view.frame(), *(view.conform(rows.filter("is_shown")) for rows in frames[view])])
        for view in (views.OVERRIDES, views.OVERRIDE_OUTCOMES, views.STAGE_GAPS, views.AMOUNT_GAPS)
    }


def _overrides(
    change: pl.DataFrame, model: pl.DataFrame, final: pl.DataFrame, referred: pl.DataFrame, overridden: pl.Series
) -> pl.DataFrame:
    gaps = (Estimate(*rows.select("gap", "ci_low", "ci_high").to_numpy().T) for rows in (change, model, final))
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
        effect=pl.when(_c("verdict") != Verdict.NOT_ASSESSABLE.value).then(override_effects(*gaps)),
    )


def _stage_gaps(stages: Mapping[str, pl.DataFrame]) -> list[pl.DataFrame]:
    logarithms = [rows["ratio"].log() for rows in stages.values()]
    overall = sum(logarithms[1:], logarithms[0]) if stages else pl.Series()
    return [
        rows.with_columns(
            stage=pl.lit(name),
            position=position + 1,
            reached="n",
            passed="total",
            pass_rate="value",
            pass_rate_low="low",
            pass_rate_high="high",
            share_of_gap=pl.when(overall.is_finite() & (overall.abs() > 1e-9)).then(logarithms[position] / overall),
        )
        for position, (name, rows) in enumerate(stages.items())
    ]
