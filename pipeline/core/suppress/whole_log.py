"""Remove hidden groups from the views that cover the whole log: alerts, remedies and loads."""

from collections.abc import Collection, Iterable
from itertools import combinations

import polars as pl

from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.register import shown_incidents
from equita.pipeline.core.suppress.sizes import cases_per_person, group_sizes
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression, blanked, is_among, on_pair
from equita.pipeline.core.suppress.uncounted import shown_uncounted
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.views import loading, loops, monitoring, remedies
from equita.schemas.views.remedies import Remedy, baseline_of, challenger_of
from equita.schemas.views.view import GROUP, Tables

_OF_REMEDIES = ("remedies", "remedy_gaps", "remedy_changes", "remedy_frontier", "roc_curves")
_OF_MITIGATE = (*_OF_REMEDIES, "proxies", "individual_fairness")  # its views that name groups
_OF_PAIR = ("group_name", "reference", "ci_low", "ci_high")


def whole_log(
    published: Tables, in_periods: Suppression, names: CommonNames, hidden: pl.Expr, printed: Collection[Period] = ()
) -> tuple[Tables, dict[GroupKey, int]]:
    """The views, and the cases of each group that they name.

    `hidden` flags further alerts and results, and `printed` are the periods whose counts the report has.
    """
    spec, counts = names.spec, Counts.from_tables(published)
    overall = rows_in_period(counts.group_counts, Period())
    sizes = group_sizes(overall, counts.person_sums, spec.hide_below)
    # Alerts and remedies outlast the cases of a group, which had `min_cases` then.
    judged = _groups_named(published[view] for view in ("alerts", "incidents", "follow_up", *_OF_MITIGATE))
    rare = names.rare((*group, spec.min_cases) for group in judged)
    pools = Suppression(dict.fromkeys(rare) | Suppression.plan(counts, [sizes], spec).shown_as | in_periods.shown_as)
    # Not `weights`: they give a group's exact counts, and so, by subtraction, those of a period where it is small.
    tables = {view.name: published[view.name] for own in (monitoring, loops, remedies, loading) for view in own.VIEWS}
    tables |= {name: rows.filter(~pools.hides()) for name, rows in tables.items() if "group_name" in rows}
    tables |= _large_samples(tables, published, printed, spec) if published["mitigation"].height else {}
    tables |= shown_incidents(published, hidden | on_pair(pools.shown_as), rare, spec)
    tables |= shown_uncounted(published, pools, names)
    shown = pools.regroup(overall).join(pools.regroup(sizes).filter(pl.col("n") >= spec.hide_below), GROUP, "semi")
    return tables, {(attribute, group): n for attribute, group, n in shown.select(*GROUP, "n").rows()}


def _large_samples(tables: Tables, published: Tables, printed: Collection[Period], spec: Spec) -> Tables:
    """The views of `equita mitigate`, less the groups that are small in its samples under today's `hide_below`."""
    counts, named = published["group_counts"], _groups_named(published[view] for view in _OF_MITIGATE)
    people = published["person_sums"].filter(grain="all")
    fewest = {key: spec.hide_below * cases_per_person(people, attribute=key[0], group_name=key[1]) for key in named}

    def large(frame: pl.DataFrame, cases: pl.Expr) -> pl.DataFrame:
        needed = [fewest.get(group, spec.hide_below) for group in frame.select(GROUP).rows()]
        return frame.filter(cases >= pl.Series(needed, dtype=pl.Float64))

    rates = large(_not_beside_periods(tables["remedies"], counts, printed, fewest), pl.col("cases"))
    rates = _not_by_subtraction(rates, tables["mitigation"], spec)

    def small_under(baseline: str) -> set[GroupKey]:
        return named - _groups_named([rates.filter(remedy=baseline)])

    # Each challenger has a sample of its own.
    small, in_pair = small_under(Remedy.NONE), pl.lit(False)
    for remedy in published["remedy_gaps"]["remedy"].unique():
        in_pair |= (pl.col("remedy") == remedy) & on_pair(small_under(baseline_of(remedy)))
    # The proxies' sample is random, and only its total is stored: a group is taken to have its share of it.
    sampled = tables["mitigation"].filter(analysis="proxies")["sampled"].sum()
    expected = large(rows_in_period(counts, Period()), pl.col("n") * int(sampled) / pl.sum("n").over("attribute"))
    return {
        "remedies": rates,
        "roc_curves": tables["roc_curves"].filter(~is_among(small, *GROUP)),
        "remedy_gaps": blanked(published["remedy_gaps"], in_pair, (*_OF_PAIR, "gap")),
        "remedy_changes": blanked(
            published["remedy_changes"], in_pair, (*_OF_PAIR, "gap_before", "gap_after", "change")
        ),
        "remedy_frontier": published["remedy_frontier"].filter(~on_pair(small).any().over("attribute")),
        "proxies": tables["proxies"].join(expected, GROUP, "semi", maintain_order="left"),
        "individual_fairness": large(tables["individual_fairness"], pl.col("cases")),
    }


def _not_beside_periods(
    rates: pl.DataFrame, counts: pl.DataFrame, printed: Collection[Period], fewest: dict[GroupKey, float]
) -> pl.DataFrame:
    """A challenger's rows less the printed periods give a group's other cases. If those are few, its attribute goes."""
    cases = [{row[:2]: row[2] for row in rows_in_period(counts, own).select(*GROUP, "n").rows()} for own in printed]
    together = [some for size in range(len(cases)) for some in combinations(cases, size + 1)]
    for remedy, n, attribute, group in rates.select("remedy", "cases", *GROUP).rows():
        others = (n - sum(own.get((attribute, group), 0) for own in some) for some in together)
        if challenger_of(remedy) and any(0 < left < fewest[attribute, group] for left in others):
            rates = rates.remove(remedy=remedy, attribute=attribute)
    return rates


def _not_by_subtraction(rates: pl.DataFrame, statuses: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """A challenger's rows are on all its cases, so their total gives those left out. If few, the next group goes too.

    An intersection that lacks a cell goes whole, since its attributes' rows would give that cell.
    """
    sampled = {challenger_of(analysis): n for analysis, n in statuses.select("analysis", "sampled").rows()}
    totals = [sampled[name] if (name := challenger_of(remedy)) else None for remedy in rates["remedy"]]
    key, cases = ("remedy", "attribute"), pl.col("cases")
    left_out = pl.lit(pl.Series(totals, dtype=pl.Int64)) - cases.sum().over(key)
    is_next = (left_out < spec.hide_below) & (cases == cases.min().over(key))
    gives_away = (left_out > 0) & (is_next | ~pl.col("attribute").is_in(list(spec.attributes)))
    return rates.filter(~gives_away.fill_null(False))


def _groups_named(frames: Iterable[pl.DataFrame]) -> set[GroupKey]:
    columns = ((frame, column) for frame in frames for column in ("group_name", "reference") if column in frame)
    return {group for frame, column in columns for group in frame.select("attribute", column).drop_nulls().rows()}
