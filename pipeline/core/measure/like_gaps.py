"""The gap between like cases of any pairs of groups, and each factor's part in what is explained."""

import numpy as np
import polars as pl

from equita.pipeline.core.measure.compare import compare
from equita.pipeline.core.measure.count_arrays import first_that_holds, person_column, with_columns
from equita.pipeline.core.measure.intervals import ratio
from equita.pipeline.core.measure.pairs import LIKE, pair_up
from equita.schemas.counts import Counts
from equita.schemas.like_cases import MIN_ALIKE, STAND_IN_AUC
from equita.schemas.spec import DAY, Spec
from equita.schemas.views.like_cases import GAP_FACTORS
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import ALPHA, Metric, Reason

_c = pl.col
_GAP = [*GROUP_KEY, "reference", "metric"]
_NOTABLE_TIME = 0.1  # of all the parts' sizes


def like_gaps(metric: Metric, raw: pl.DataFrame, cells: Counts, spec: Spec, alpha: float | None = None) -> pl.DataFrame:
    """Rows of `adjusted_gaps`, less the raw gap, for these rows of `gaps` and by default at their α.

    `cells` are `widened`.
    """
    pairs = pair_up(raw, cells.like_sums, spec, LIKE)
    window = raw.join(cells.group_counts, GROUP_KEY, "left", nulls_equal=True, maintain_order="left")
    found = compare(metric, pairs, alpha or ALPHA / np.maximum(window["compared"].to_numpy(), 1))
    robustness, drawn = (pairs.cells[person_column(metric, name)][pairs.first] for name in ("robustness", "drawn"))
    obstacle = first_that_holds(
        (window["absent"].to_numpy() > 0, Reason.ROWS_NOT_AT_HAND),
        *((raw["reason"].eq_missing(own.value).to_numpy(), own) for own in (Reason.NO_CASES, Reason.TOO_FEW_CASES)),
        (found.coverage >= MIN_ALIKE, Reason.TOO_FEW_CASES),
        ((drawn == 0) & (window["groups"].to_numpy() > 2), Reason.TOO_MANY_GROUPS),
        otherwise=Reason.FEW_LIKE_CASES,
    )
    figures = dict(zip(("gap", "ci_low", "ci_high"), found.gap, strict=True))
    figures |= {"ratio": ratio(found.first.value, found.second.value), "robustness": robustness, "sampled": drawn}
    factors = (name for name, column in spec.factors_of(metric).items() if column != DAY)
    return with_columns(
        raw.select(_GAP),
        **{name: np.where(found.assessable, values, np.nan) for name, values in figures.items()},
        coverage=np.where(drawn > 0, found.coverage, np.nan),
        verdict=found.verdicts(),
        reason=found.reasons().zip_with(pl.Series(found.assessable), obstacle),
        factors=", ".join(factors),
    )


def gap_factors(adjusted: pl.DataFrame, sums: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """The view, for these rows of `adjusted_gaps`.

    A fit with no products leaves some of the explained gap over. That is shared in proportion to the parts' sizes.
    """
    if sums.is_empty():
        return GAP_FACTORS.frame()
    means = sums.select(*GROUP_KEY, "metric", "factor", _c("total", "strength", "auc") / _c("cases"), reference="other")
    others = means.select(*_GAP, "factor", other="total").with_columns(group_name="reference", reference="group_name")
    rows = adjusted.drop_nulls("gap").select(*_GAP, "gap", "raw_gap")
    rows = rows.join(means, _GAP, nulls_equal=True, maintain_order="left_right")
    rows = rows.join(others, [*_GAP, "factor"], nulls_equal=True, maintain_order="left")

    def of_gap(values: pl.Expr) -> pl.Expr:
        return values.implode().list.sum().over(_GAP)

    part, times = _c("total") - _c("other"), [name for name, column in spec.factors.items() if column == DAY]
    rows = rows.filter(~_c("factor").is_in(times) | (part.abs() > _NOTABLE_TIME * of_gap(part.abs())))
    share = (part.abs() / of_gap(part.abs())).fill_nan(1 / pl.len().over(_GAP))
    explained = part + share * (_c("raw_gap") - _c("gap") - of_gap(part))
    return GAP_FACTORS.conform(
        rows.with_columns(
            explained=explained, share_of_gap=explained / _c("raw_gap"), stands_in=_c("auc") >= STAND_IN_AUC
        )
    )
