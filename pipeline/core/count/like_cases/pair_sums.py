"""Fit each pair of groups on the cases drawn, and sum the weighted cases by window."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.like_cases.basis import Cases
from equita.pipeline.core.count.like_cases.fit import fit_pair
from equita.pipeline.core.count.like_cases.sample import factor_of
from equita.pipeline.core.sums import person_of_rows, summed
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.spec import Spec
from equita.schemas.views.view import WINDOW
from equita.schemas.vocabulary import Metric

_c = pl.col
# Quarters are fitted together until they hold so many of the cases drawn, and of the smaller group.
_FIT_CASES, _FIT_CASES_EACH = 10_000, 500
_FACTOR_SUMS = ("total", "strength", "auc")


def pair_sums(
    rows: pl.DataFrame, pairs: list[tuple[str, str]], metric: Metric, spec: Spec
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each pair's rows of `like_sums` and `like_factor_sums`, less the attribute and the metric."""
    names = list(spec.factors_of(metric))
    factors = [factor_of(rows, spec.factors[name]) for name in names]
    value, cases, quarter = (rows[name].to_numpy() for name in ("value", "cases", "quarter"))
    person = person_of_rows(rows)
    for group, other in pairs if names else ():
        in_group, in_other = ((rows["group_name"] == name).to_numpy() for name in (group, other))
        fits = []
        for at in _cases_of_fits(quarter, in_group, in_other):
            own = Cases(1.0 * in_group[at], value[at], person[at])
            fit = fit_pair([factor.at(at) for factor in factors], own, cases[at])
            columns = {"weight": fit.weight, "expected": fit.expected, "residual": fit.residual}
            for position, figures in enumerate(zip(fit.parts, fit.strength, fit.auc, strict=True)):
                columns |= {
                    f"{name}_{position}": each * cases[at] for name, each in zip(_FACTOR_SUMS, figures, strict=True)
                }
            fits.append(rows["group_name", "bucket", "person", "value", "cases"][at].hstack(pl.DataFrame(columns)))
        if fits:
            weighted = pl.concat(fits)
            beside = {"other": _c("group_name").replace({group: other, other: group})}
            yield (
                _sums(weighted, spec).with_columns(**beside),
                _factor_sums(weighted, names, spec).with_columns(**beside),
            )


def _cases_of_fits(
    quarter: NDArray[np.int64], in_group: NDArray[np.bool_], in_other: NDArray[np.bool_]
) -> list[NDArray[np.intp]]:
    """The cases of each fit. In a large log each quarter has its own, since rules and applicants change."""
    at = np.flatnonzero(in_group | in_other)
    if not (in_group.any() and in_other.any()):
        return []
    place, fit, held = quarter[at] - quarter[at].min(), 0, np.zeros(2)
    sizes = np.stack([np.bincount(place, side[at]) for side in (in_group, in_other)], 1)
    fits = np.zeros(len(sizes), np.intp)
    for position, own in enumerate(sizes):
        fits[position], held = fit, held + own
        if held.sum() >= _FIT_CASES and held.min() >= _FIT_CASES_EACH:
            fit, held = fit + 1, np.zeros(2)
    fits = fits.clip(max=max(fit - 1, 0))[place]  # the last quarters join the fit before them
    return [at[fits == each] for each in range(max(fit, 1))]


def _sums(weighted: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    weight, error = _c("weight"), _c("weight") * _c("residual")
    terms = {
        "cases": _c("cases"),
        "sampled": pl.repeat(1, pl.len()),
        "total": _c("cases") * _c("value"),
        "weight": weight,
        "weight_squares": weight**2,
        "weighted_total": weight * _c("value"),
        "weighted_expected": weight * _c("expected"),
        "residual_squares": _c("cases") * _c("residual") ** 2,
        "variance": error**2,
    }
    sums = _by_window(weighted.select("group_name", "bucket", **terms), spec.grains)
    # What the pairs of one person's cases add to the variance. They never take any away.
    returning = weighted.filter(_c("person").is_not_null() & _c("person").is_duplicated())
    if returning.is_empty():
        return sums.with_columns(excess=0.0)
    key = [*WINDOW, "group_name"]
    errors = returning.select("group_name", "bucket", "person", error=error, alone=error**2)
    people = _by_window(errors, spec.grains, "person")
    excess = summed(people.select(*key, excess=_c("error") ** 2 - _c("alone")), key)
    return sums.join(excess, key, "left", nulls_equal=True).with_columns(_c("excess").fill_null(0).clip(0))


def _factor_sums(weighted: pl.DataFrame, names: list[str], spec: Spec) -> pl.DataFrame:
    own = weighted.select("group_name", "bucket", "cases", pl.selectors.starts_with(*(f"{s}_" for s in _FACTOR_SUMS)))
    sums = _by_window(own, tuple(grain for grain in spec.grains if grain in REPORT_GRAINS))
    return pl.concat(
        sums.select(*WINDOW, "group_name", "cases", factor=pl.lit(name), **{s: f"{s}_{at}" for s in _FACTOR_SUMS})
        for at, name in enumerate(names)
    )


def _by_window(rows: pl.DataFrame, grains: Sequence[Grain], *key: str) -> pl.DataFrame:
    buckets = summed(rows, ["bucket", "group_name", *key])
    windows = (buckets.with_columns(grain=pl.lit(grain), window_start=rollup.window_start(grain)) for grain in grains)
    return summed(pl.concat(windows).drop("bucket"), [*WINDOW, "group_name", *key])
