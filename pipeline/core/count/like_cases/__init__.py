"""Weight each pair of groups so that their cases are alike in policy.adjust_for, and sum them by window.

This is the only step that needs the rows. Its sums add up over windows like any count, so that the gap between like
cases follows for any run of months. See docs/reference/like-cases.md.
"""

from collections.abc import Mapping
from itertools import combinations

import polars as pl
from threadpoolctl import threadpool_limits

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.cells import CaseRelations
from equita.pipeline.core.count.grouping import Grouping
from equita.pipeline.core.count.like_cases.pair_sums import pair_sums
from equita.pipeline.core.count.like_cases.sample import QUARTER, draw
from equita.schemas.core_errors import factor_follows_decision
from equita.schemas.counts import Counts
from equita.schemas.spec import Spec, words_column
from equita.schemas.views.like_cases import LIKE_FACTOR_SUMS, LIKE_SUMS, PAIR_KEY
from equita.schemas.views.view import WINDOW, Tables
from equita.schemas.vocabulary import Metric

_c = pl.col
_MAX_GROUPS, _MAX_ALL_PAIRS, _MAX_ALL_PAIRS_OF_CELLS = 100, 12, 4
# The most cases drawn of a group in a quarter, if there is one pair; and the fewest, however many there are.
_QUOTAS, _QUOTAS_IF_CHOSEN = (4_000, 300), (8_000, 1_000)
_MIN_ANSWERS, _FOLLOWS = 30, 0.98
_UNDATED_QUARTERS = 10  # a log with no dates draws as many cases as these would


def like_sums(relations: CaseRelations, spec: Spec, counts: Counts, groupings: Mapping[str, Grouping]) -> Tables:
    """The views `like_sums` and `like_factor_sums`."""
    sums, by_factor = [_not_at_hand(relations, spec, counts)], []
    for attribute, grouping in groupings.items() if not spec.counted_in_source else ():
        for metric in spec.like_metrics:
            sizes = _sizes(counts, attribute, metric)
            if not (pairs := _pairs(sizes, attribute, counts.references[attribute], spec)):
                continue
            rows = draw(relations, spec, metric, grouping, _rates(sizes, pairs, spec))
            _check_known_before(rows, metric, spec)
            labels = {"attribute": pl.lit(attribute), "metric": pl.lit(metric.name)}
            with threadpool_limits(1):  # on arrays this small, threads cost more than they save
                for of_pair, of_factors in pair_sums(rows, pairs, metric, spec):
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
        if metric.is_watched
        else counts.group_counts.with_columns(cases="n")
    )
    finest = "quarter" if "quarter" in rows["grain"] else "all"
    return rows.filter(attribute=attribute, grain=finest).select("group_name", "cases", quarter=QUARTER)


def _check_known_before(rows: pl.DataFrame, metric: Metric, spec: Spec) -> None:
    """Refuse a factor that is filled in after one answer alone, as a loan's rate is."""
    is_yes = rows["value"] == 1
    for name, column in spec.factors.items() if metric.is_rate else ():
        if words_column(column) not in rows or min(is_yes.sum(), (~is_yes).sum()) < _MIN_ANSWERS:
            continue
        is_blank = rows[column].is_null() & rows[words_column(column)].is_null()
        among_yeses, among_noes = (is_blank.filter(own).to_numpy().mean() for own in (is_yes, ~is_yes))
        if abs(among_yeses - among_noes) > _FOLLOWS:
            raise factor_follows_decision(name, among_yeses > among_noes)


def _is_chosen(spec: Spec) -> bool:
    return spec.headline[0].compare == "like_cases"


def _pairs(sizes: pl.DataFrame, attribute: str, reference: str, spec: Spec) -> list[tuple[str, str]]:
    """Every two of the largest groups, and each of the others with the reference.

    An intersection's cells are many, and are all paired only if the chosen verdict rests on that.
    """
    totals = sizes.group_by("group_name").agg(pl.sum("cases")).filter(_c("cases") >= spec.min_cases)
    ranked = totals.sort(_c("group_name") != reference, -_c("cases"), "group_name")["group_name"].to_list()
    most = _MAX_ALL_PAIRS if attribute in spec.attributes or _is_chosen(spec) else _MAX_ALL_PAIRS_OF_CELLS
    others = [(ranked[0], group) for group in ranked[most:_MAX_GROUPS]]
    return [(min(pair), max(pair)) for pair in (*combinations(ranked[:most], 2), *others)]


def _rates(sizes: pl.DataFrame, pairs: list[tuple[str, str]], spec: Spec) -> pl.DataFrame:
    """The share of cases to draw. More pairs get fewer each, but not much fewer if the chosen verdict rests on them."""
    groups = sorted({group for pair in pairs for group in pair})
    (most, fewest), among = (_QUOTAS_IF_CHOSEN, len(groups) - 1) if _is_chosen(spec) else (_QUOTAS, len(pairs))
    quota = max(most / among, fewest) * (1 if spec.dated else _UNDATED_QUARTERS)
    return sizes.filter(_c("group_name").is_in(groups)).with_columns(rate=(quota / _c("cases")).clip(upper_bound=1))
