"""Small-cell suppression: from the published tables to the figures that a report may print."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import polars as pl

from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.alerts import ALERT_FIGURES
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.further import IS_FURTHER, on_hidden_metric
from equita.pipeline.core.suppress.period_figures import period_figures, previous_figures, without_views
from equita.pipeline.core.suppress.periods import choose_period, outcome_period, rest_of, vanished_groups
from equita.pipeline.core.suppress.restatements import restatement_table, restatements
from equita.pipeline.core.suppress.sizes import group_sizes
from equita.pipeline.core.suppress.suppression import Suppression, blanked
from equita.pipeline.core.suppress.trend import no_trend, trend, trend_gaps, trend_windows
from equita.pipeline.core.suppress.whole_log import whole_log
from equita.schemas.amounts_alone import with_placeholders, without_decision
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.errors import EquitaError
from equita.schemas.periods import Period
from equita.schemas.safe_figures import TREND_FURTHER_GAPS, TREND_RATES, PeriodFigures, Pool, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision as further
from equita.schemas.views.view import Tables, View

# A report lists these tables only if they have rows.
_IF_ANY_ROW = (
    *(view.name for view in further.VIEWS),
    "alert_causes",
    "data_warnings",
    "gap_breakdown",
    "incidents",
    "left_out",
    "loop_risk",
)
_OF_OUTCOMES: set[View[Any]] = {further.OVERRIDE_OUTCOMES, further.OVERRIDE_CRITERIA}
_OF_DECISIONS: set[View[Any]] = {view for view in further.VIEWS if view not in _OF_OUTCOMES}


def suppress(
    published: Tables, spec: Spec, period: Period | None, as_of: date, signed: Tables | None, history: bool = True
) -> SafeFigures:
    """A period's figures, safe to print. `signed` has the last final record's tables of that name.

    Without `history` there is no trend and no earlier period, which ranking the findings does not need.
    """
    published = with_placeholders(published, spec)
    counts = Counts.from_tables(published)
    if counts.group_counts.is_empty():
        raise EquitaError(f"there is no decision up to {as_of}, so nothing to report on. See: equita status")
    names = CommonNames.of(counts, spec)
    counts = replace(counts, model_versions=counts.model_versions.filter(~_is_rare_version(names)))
    published = published | {"model_versions": counts.model_versions}
    period = choose_period(period, counts.group_counts, as_of)
    mature = outcome_period(period, counts.group_counts)
    rest = rest_of(period, mature)
    # Months of the period are compared with the whole period before: their own would overlap it.
    preceded = {period: period, mature: period if rest else mature}
    published = with_periods(published, (period, mature, rest, *(each.previous() for each in preceded.values())), spec)
    counts = Counts.from_tables(published)
    sizes = group_sizes(counts.group_counts, counts.person_sums, spec.hide_below)
    suppression = Suppression.plan(
        counts, [rows_in_period(sizes, each) for each in (period, mature, rest) if each], spec
    )
    # A reference is listed even in a period in which it has no case.
    suppression.shown_as = names.withheld((*group, 0) for group in counts.references.items()) | suppression.shown_as
    figures = {each: period_figures(each, published, suppression, spec, rest) for each in {period, mature}}
    if mature != period:  # no view is given for both, or their difference would follow by subtraction
        for each, views in ((period, _OF_OUTCOMES), (mature, _OF_DECISIONS)):
            figures[each] = replace(figures[each], tables=without_views(figures[each].tables, views))
    before = {each: previous_figures(each, published, suppression, spec) for each in {*preceded.values()} if history}
    previous = {each: before.get(preceded[each]) for each in preceded}
    windows = trend_windows(counts, period, as_of, spec)
    over_time = trend(counts, windows, suppression, spec) if history else no_trend(counts)
    overall, group_cases = whole_log(published, suppression, names, spec)
    if counts.metric_counts.height:
        sums = suppression.rename(rows_in_period(counts.metric_counts, period))
        on_hidden = partial(on_hidden_metric, sums, figures[period].tables)
        overall["alerts"] = blanked(overall["alerts"], on_hidden("group_name", "reference"), ALERT_FIGURES)
        for view, columns in ((TREND_RATES, ["group_name"]), (TREND_FURTHER_GAPS, ["group_name", "reference"])):
            over_time[view.name] = over_time[view.name].filter(~on_hidden(*columns))
    restated = tuple(restatements(signed, published, suppression, names, spec)) if signed else ()
    tables = _stacked([previous[mature], figures[mature], previous[period], figures[period]]) | overall
    tables |= {"restatements": restatement_table(restated), "trend_gaps": trend_gaps(over_time)}
    tables = {
        name: table for name, table in without_decision(tables, spec).items() if table.height or spec.has_decision
    }
    return SafeFigures(
        spec=spec,
        as_of=as_of,
        days=counts.groups.select(pl.min("first_day"), pl.max("last_day")).row(0) if spec.dated else None,
        decisions=figures[period],
        outcomes=figures[mature],
        previous_decisions=previous[period],
        previous_outcomes=previous[mature],
        trend=over_time,
        trend_windows=windows,
        whole_log=overall,
        pools=tuple(_without_rare_names(pool, names) for pool in suppression.pools),
        vanished=vanished_groups(period, sizes, spec),
        group_cases=group_cases,
        restatements=restated,
        tables={name: table for name, table in sorted(tables.items()) if table.height or name not in _IF_ANY_ROW},
    )


def _is_rare_version(names: CommonNames) -> pl.Expr:
    return pl.col("model_version").is_in(list(names.rare_versions))


def _without_rare_names(pool: Pool, names: CommonNames) -> Pool:
    if pool.attribute not in names.spec.attributes:  # an intersection's cells cross names that are shown
        return pool
    named = tuple(member for member in pool.members if names.has(pool.attribute, member))
    return replace(pool, members=named, unnamed=len(pool.members) - len(named))


def _stacked(periods: Sequence[PeriodFigures | None]) -> Tables:
    """Each view's rows of all the periods in one frame, told apart by `window_start`."""
    each = list({figures.period: figures.tables for figures in periods if figures}.values())
    views = dict.fromkeys(view for period in each for view in period)
    tables = {view: pl.concat(own[view] for own in each if view in own).unique(maintain_order=True) for view in views}
    tables.pop("metric_counts", None)  # these sums, and those over people, would give withheld outcomes away
    if "person_sums" in tables:
        tables["person_sums"] = tables["person_sums"].filter(~IS_FURTHER)
    return tables | {"groups": tables["groups"].drop("first_day", "last_day")}  # always NULL in a period
