"""Weight each pair of groups so that their cases are alike in policy.adjust_for, and sum them by window.

This is the only step that needs the rows. Its sums add up over windows like any count, so that the gap between like
cases follows for any run of months. See docs/like-cases.md.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import CaseRelations
from equita.pipeline.core.count.grouping import Grouping
from equita.pipeline.core.count.like_cases.fit import fit_pair
from equita.pipeline.core.count.like_cases.sample import QUARTER, draw, factor_of
from equita.schemas.counts import Counts
from equita.schemas.like_cases import MAX_ALL_PAIRS
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.spec import Spec
from equita.schemas.views.like_cases import LIKE_FACTOR_SUMS, LIKE_SUMS, PAIR_KEY
from equita.schemas.views.view import WINDOW, Tables
from equita.schemas.vocabulary import Metric

_c = pl.col
_MAX_GROUPS = 100  # that are compared with the reference
# The most cases drawn of a group in a quarter, if there is one pair; and the fewest, however many there are.
_QUOTA, _MIN_QUOTA, _MIN_QUOTA_IF_CHOSEN = 8_000, 300, 1_000
_UNDATED_QUARTERS = 6  # a log with no dates draws as many cases as these would
# Quarters are fitted together until they hold so many of the cases drawn, and of the smaller group.
_FIT_CASES, _FIT_CASES_EACH = 10_000, 500
_FACTOR_SUMS = ("total", "strength", "auc")


def like_sums(relations: CaseRelations, spec: Spec, counts: Counts, groupings: Mapping[str, Grouping]) -> Tables:
    """The views `like_sums` and `like_factor_sums`."""
    sums, by_factor = [_not_at_hand(relations, spec, counts)], []
    for attribute, grouping in groupings.items() if not spec.counted_in_source else ():
        for metric in spec.like_metrics:
            sizes = _sizes(counts, attribute, metric)
            if not (pairs := _pairs(sizes, counts.references[attribute], spec)):
                continue
            rows = draw(relations, spec, metric, grouping, _rates(sizes, pairs, spec))
            labels = {"attribute": pl.lit(attribute), "metric": pl.lit(metric.name)}
            with threadpool_limits(1):  # on arrays this small, threads cost more than they save
                for of_pair, of_factors in _fitted(rows, pairs, metric, spec):
                    sums.append(of_pair.with_columns(**labels, absent=0))
                    by_factor.append(of_factors.with_columns(**labels))
    return {
        view.name: view.conform(pl.concat([view.frame(), *frames], how="diagonal_relaxed")).sort(*PAIR_KEY, *more)
        for view, frames, more in ((LIKE_SUMS, sums, ()), (LIKE_FACTOR_SUMS, by_factor, ("factor",)))
    }


def _not_at_hand(relations: CaseRelations, spec: Spec, counts: Counts) -> pl.DataFrame:
    """A row for each group in each window that has cases with no row, so that no figure rests on the rest alone."""
    groups = counts.group_counts.select(*WINDOW, "attribute", "group_name", absent=1)
    if spec.counted_in_source:
        return groups
    archived = relations.archived.project("bucket").distinct().pl()
    windows = (
        archived.with_columns(grain=pl.lit(grain), window_start=rollup.window_start(grain)) for grain in spec.grains
    )
    return groups.join(pl.concat(windows), WINDOW, "semi", nulls_equal=True) if archived.height else groups.clear()


def _sizes(counts: Counts, attribute: str, metric: Metric) -> pl.DataFrame:
    """The metric's `cases` by group and quarter."""
    rows = (
        counts.metric_counts.filter(_c("segment").is_null(), metric=metric.name)
        if metric.kind
        else counts.group_counts.with_columns(cases="n")
    )
    finest = "quarter" if "quarter" in rows["grain"] else "all"
    return rows.filter(attribute=attribute, grain=finest).select("group_name", "cases", quarter=QUARTER)


def _pairs(sizes: pl.DataFrame, reference: str, spec: Spec) -> list[tuple[str, str]]:
    """Every two of the largest groups, and each of the others with the reference."""
    totals = sizes.group_by("group_name").agg(pl.sum("cases")).filter(_c("cases") >= spec.min_cases)
    ranked = totals.sort(_c("group_name") != reference, -_c("cases"), "group_name")["group_name"].to_list()
    others = [(ranked[0], group) for group in ranked[MAX_ALL_PAIRS:_MAX_GROUPS]]
    return [(min(pair), max(pair)) for pair in (*combinations(ranked[:MAX_ALL_PAIRS], 2), *others)]


def _rates(sizes: pl.DataFrame, pairs: list[tuple[str, str]], spec: Spec) -> pl.DataFrame:
    """The share of cases to draw. More pairs get fewer each, but not much fewer if the chosen verdict rests on them."""
    groups = sorted({group for pair in pairs for group in pair})
    quota = max(_QUOTA / len(pairs), _MIN_QUOTA)
    if spec.headline[0].compare == "like_cases":
        quota = max(_QUOTA / (len(groups) - 1), _MIN_QUOTA_IF_CHOSEN)
    quota *= 1 if spec.dated else _UNDATED_QUARTERS
    return sizes.filter(_c("group_name").is_in(groups)).with_columns(rate=(quota / _c("cases")).clip(upper_bound=1))


def _fitted(
    rows: pl.DataFrame, pairs: list[tuple[str, str]], metric: Metric, spec: Spec
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield each pair's rows of the two views."""
    names = list(spec.factors_of(metric))
    factors = [factor_of(rows, spec.factors[name]) for name in names]
    value, cases, quarter = (rows[name].to_numpy() for name in ("value", "cases", "quarter"))
    for group, other in pairs if names else ():
        in_group, in_other = ((rows["group_name"] == name).to_numpy() for name in (group, other))
        fits = []
        for at in _runs_of_quarters(quarter, in_group, in_other):
            fit = fit_pair([factor.at(at) for factor in factors], 1.0 * in_group[at], value[at], cases[at])
            columns = {"weight": fit.weight, "expected": fit.expected, "residual": fit.residual}
            for position, own in enumerate(zip(fit.parts, fit.strength, fit.auc, strict=True)):
                columns |= {
                    f"{name}_{position}": each * cases[at] for name, each in zip(_FACTOR_SUMS, own, strict=True)
                }
            fits.append(rows["group_name", "bucket", "person", "value", "cases"][at].hstack(pl.DataFrame(columns)))
        if fits:
            weighted = pl.concat(fits)
            beside = {"other": _c("group_name").replace({group: other, other: group})}
            yield (
                _sums(weighted, spec).with_columns(**beside),
                _factor_sums(weighted, names, spec).with_columns(**beside),
            )


def _runs_of_quarters(
    quarter: NDArray[np.int64], in_group: NDArray[np.bool_], in_other: NDArray[np.bool_]
) -> list[NDArray[np.intp]]:
    """The cases of each fit. In a large log each quarter has its own, since rules and applicants change."""
    at = np.flatnonzero(in_group | in_other)
    if not (in_group.any() and in_other.any()):
        return []
    place, run, held = quarter[at] - quarter[at].min(), 0, np.zeros(2)
    sizes = np.stack([np.bincount(place, side[at]) for side in (in_group, in_other)], 1)
    runs = np.zeros(len(sizes), np.intp)
    for position, own in enumerate(sizes):
        runs[position], held = run, held + own
        if held.sum() >= _FIT_CASES and held.min() >= _FIT_CASES_EACH:
            run, held = run + 1, np.zeros(2)
    runs = runs.clip(max=max(run - 1, 0))[place]  # the last quarters join the run before them
    return [at[runs == each] for each in range(max(run, 1))]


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
    excess = _added(people.select(*key, excess=_c("error") ** 2 - _c("alone")), key)
    return sums.join(excess, key, "left", nulls_equal=True).with_columns(_c("excess").fill_null(0).clip(0))


def _factor_sums(weighted: pl.DataFrame, names: list[str], spec: Spec) -> pl.DataFrame:
    own = weighted.select("group_name", "bucket", "cases", pl.selectors.starts_with(*(f"{s}_" for s in _FACTOR_SUMS)))
    sums = _by_window(own, tuple(grain for grain in spec.grains if grain in REPORT_GRAINS))
    return pl.concat(
        sums.select(*WINDOW, "group_name", "cases", factor=pl.lit(name), **{s: f"{s}_{at}" for s in _FACTOR_SUMS})
        for at, name in enumerate(names)
    )


def _by_window(rows: pl.DataFrame, grains: Sequence[Grain], *key: str) -> pl.DataFrame:
    buckets = _added(rows, ["bucket", "group_name", *key])
    windows = (buckets.with_columns(grain=pl.lit(grain), window_start=rollup.window_start(grain)) for grain in grains)
    return _added(pl.concat(windows).drop("bucket"), [*WINDOW, "group_name", *key])


def _added(rows: pl.DataFrame, key: list[str]) -> pl.DataFrame:
    """Floats are summed as a list, in row order: a grouped sum of them differs from run to run."""
    return rows.group_by(key, maintain_order=True).agg(pl.exclude(key).implode().list.sum())
