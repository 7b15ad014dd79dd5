"""Remove hidden groups from the views that span the whole log: alerts, remedies and loads."""

from collections.abc import Collection, Iterable
from itertools import combinations

import polars as pl

from equita.pipeline.core.suppress.alerts import shown_alerts
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.follow_up import shown_follow_up
from equita.pipeline.core.suppress.sizes import cases_per_person, group_sizes
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression, blanked
from equita.pipeline.core.suppress.uncounted import shown_uncounted
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.views import follow_up, loading, loops, monitoring, remedies
from equita.schemas.views.loading import LOADS
from equita.schemas.views.view import GROUP, Tables

_JUDGED_REMEDIES = (
    "remedies",
    "remedy_gaps",
    "remedy_changes",
    "remedy_frontier",
    "roc_curves",
    "proxies",
    "individual_fairness",
)
_OF_FOLLOW_UP = tuple(view.name for view in follow_up.VIEWS)
_PAIR_FIGURES = ("group_name", "reference", "gap", "ci_low", "ci_high")
_CHANGE_FIGURES = ("group_name", "reference", "gap_before", "gap_after", "change", "ci_low", "ci_high")


def whole_log(
    published: Tables,
    in_periods: Suppression,
    names: CommonNames,
    spec: Spec,
    hidden_alerts: pl.Expr,
    printed: Collection[Period] = (),
) -> tuple[Tables, dict[GroupKey, int]]:
    """The views, and the cases of each group that they name. `printed` are the periods whose counts the report has."""
    counts = Counts.from_tables(published)
    overall = rows_in_period(counts.group_counts, Period())
    sizes = group_sizes(overall, counts.person_sums, spec.hide_below)
    pooled = Suppression.plan(counts, [sizes], spec).shown_as | in_periods.shown_as
    # Alerts and remedies outlast the cases of a group, which had `min_cases` then.
    judged = _groups_named(published[view] for view in ("alerts", "incidents", "follow_up", *_JUDGED_REMEDIES))
    rare = Suppression(shown_as={**names.withheld((*group, spec.min_cases) for group in judged)})
    suppression = Suppression(shown_as=rare.shown_as | pooled)
    # Not `weights`: they give a group's exact counts, and so, by subtraction, those of a period where it is small.
    modules = (monitoring, loops, remedies, loading)
    tables = {view.name: published[view.name] for module in modules for view in module.VIEWS}
    tables |= {
        name: table.filter(~suppression.hides()) for name, table in tables.items() if "group_name" in table.columns
    }
    tables["remedies"] = _not_beside_periods(tables["remedies"], counts, printed, spec)
    tables |= _large_samples(tables, published, overall, spec)
    tables |= shown_alerts(published, suppression, rare, spec, hidden_alerts) | shown_uncounted(
        published, suppression, names
    )
    tables |= _without_partitions(tables)
    tables |= shown_follow_up(
        tables | {name: published[name] for name in _OF_FOLLOW_UP}, suppression, rare, spec, hidden_alerts
    )
    large = suppression.regroup(sizes).filter(pl.col("n") >= spec.hide_below)
    shown = suppression.regroup(overall).join(large, GROUP, "semi")
    return tables, {(attribute, group): n for attribute, group, n in shown.select(*GROUP, "n").rows()}


def _without_partitions(tables: Tables) -> Tables:
    """The loads, with the files that differ only in their partition as one: its folders may name a small group."""
    path = (
        pl.col("file")
        .str.replace_all(r"([^/\\]+=)[^/\\]*([/\\])", "${1}*${2}")
        .str.replace(r"(=\*.*[/\\])[^/\\]*$", "${1}*")
    )
    loads = tables["loads"].with_columns(whole=path)
    # Any other file stays apart, under its load's number, as long as that is its last.
    is_current = (pl.col("status") == "loaded") | (pl.col("id") == pl.max("id").over("file"))
    number = pl.when(pl.col("status") == "loaded").then(pl.lit("")).otherwise(pl.format(" ({})", "id"))
    parted = loads.filter(pl.col("whole") != pl.col("file"), is_current).with_columns(
        file=pl.col("whole") + number, sha256=None
    )
    key = ["file", "kind", "status", "held_back", "sha256"]
    summed = parted.group_by(key).agg(pl.max("id"), (pl.selectors.integer() - pl.selectors.by_name("id")).sum())
    rows = pl.concat(map(LOADS.conform, (loads.filter(pl.col("whole") == pl.col("file")), summed)))
    return {"loads": rows.sort("id"), "data_warnings": tables["data_warnings"].with_columns(path)}


def _large_samples(tables: Tables, published: Tables, overall: pl.DataFrame, spec: Spec) -> Tables:
    """The views of `equita mitigate`, less the groups that are small in its samples under today's `hide_below`."""
    each = cases_per_person(Counts.from_tables(published))

    def large(frame: pl.DataFrame, cases: pl.Expr) -> pl.DataFrame:
        needed = pl.Series(
            [spec.hide_below * each.get(group, 1) for group in frame.select(GROUP).rows()], dtype=pl.Float64
        )
        return frame.filter(cases >= needed)

    rates = _not_by_subtraction(large(tables["remedies"], pl.col("cases")), tables["mitigation"], spec)
    named = _groups_named(published[view] for view in _JUDGED_REMEDIES)

    def small_under(baseline: str) -> Suppression:
        return Suppression(shown_as=dict.fromkeys(named - _groups_named([rates.filter(remedy=baseline)])))

    # Each challenger has a sample of its own.
    small, in_pair = small_under(remedies.Remedy.NONE), pl.lit(False)
    for remedy in published["remedy_gaps"]["remedy"].unique():
        in_pair |= (pl.col("remedy") == remedy) & small_under(remedies.baseline_of(remedy)).hides_pair()
    # The proxies' sample is random, and only its total is stored: a group is taken to have its share of it.
    sampled = tables["mitigation"].filter(analysis="proxies")["sampled"].sum()
    expected = pl.col("n") * int(sampled) / pl.sum("n").over("attribute")
    return {
        "remedies": rates,
        "roc_curves": tables["roc_curves"].filter(~small.hides()),
        "remedy_gaps": blanked(published["remedy_gaps"], in_pair, _PAIR_FIGURES),
        "remedy_changes": blanked(published["remedy_changes"], in_pair, _CHANGE_FIGURES),
        "remedy_frontier": published["remedy_frontier"].filter(~small.hides_pair().any().over("attribute")),
        "proxies": tables["proxies"].join(large(overall, expected), GROUP, "semi", maintain_order="left"),
        "individual_fairness": large(tables["individual_fairness"], pl.col("cases")),
    }


def _not_beside_periods(rates: pl.DataFrame, counts: Counts, printed: Collection[Period], spec: Spec) -> pl.DataFrame:
    """A challenger's rows less the printed periods give a group's other cases. If those are few, its attribute goes."""
    rows = [row for row in rates.select("remedy", "cases", *GROUP).rows() if remedies.challenger_of(row[0])]
    if not rows:
        return rates
    in_periods = (rows_in_period(counts.group_counts, period).select(*GROUP, "n").rows() for period in printed)
    each, cases = (
        cases_per_person(counts),
        [{(attribute, group): n for attribute, group, n in own} for own in in_periods],
    )
    together = [some for size in range(len(cases)) for some in combinations(cases, size + 1)]
    for remedy, n, attribute, group in rows:
        others = (n - sum(own.get((attribute, group), 0) for own in some) for some in together)
        if any(0 < left < spec.hide_below * each.get((attribute, group), 1) for left in others):
            rates = rates.remove(remedy=remedy, attribute=attribute)
    return rates


def _not_by_subtraction(rates: pl.DataFrame, statuses: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """A challenger's rows are on all its cases, so their total gives those left out. If few, the next group goes too.

    An intersection that lacks a cell goes whole, since its attributes' rows would give that cell.
    """
    sampled = {remedies.challenger_of(analysis): n for analysis, n in statuses.select("analysis", "sampled").rows()}
    totals = [sampled[name] if (name := remedies.challenger_of(remedy)) else None for remedy in rates["remedy"]]
    key, cases = ("remedy", "attribute"), pl.col("cases")
    left_out = pl.lit(pl.Series(totals, dtype=pl.Int64)) - cases.sum().over(key)
    is_next = (left_out < spec.hide_below) & (cases == cases.min().over(key))
    gives_away = (left_out > 0) & (is_next | ~pl.col("attribute").is_in(list(spec.attributes)))
    return rates.filter(~gives_away.fill_null(False))


def _groups_named(frames: Iterable[pl.DataFrame]) -> set[GroupKey]:
    columns = ((frame, column) for frame in frames for column in ("group_name", "reference") if column in frame)
    return {group for frame, column in columns for group in frame.select("attribute", column).drop_nulls().rows()}
