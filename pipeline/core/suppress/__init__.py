"""Small-cell suppression: from the published tables to the figures that a report may print."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from equita.pipeline.core.conclude import Judged
from equita.pipeline.core.conclude.periods import rest_of
from equita.pipeline.core.count.metric_counts import summed_metrics
from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.courses import with_courses
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.page_gaps import GapHiding
from equita.pipeline.core.suppress.period_figures import period_figures, previous_figures, without_watched
from equita.pipeline.core.suppress.restatements import restatement_table, restatements
from equita.pipeline.core.suppress.signed_period import SignedPeriod
from equita.pipeline.core.suppress.sizes import group_sizes, vanished_groups
from equita.pipeline.core.suppress.suppression import Suppression
from equita.pipeline.core.suppress.trend import no_trend, trend, trend_gaps, trend_windows
from equita.pipeline.core.suppress.whole_log import whole_log
from equita.schemas.counts import Counts
from equita.schemas.hiding import Pool
from equita.schemas.projections import as_counted, as_published
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision as parts
from equita.schemas.views.view import Tables, View

# A report lists these tables only if they have rows.
_IF_ANY_ROW = (
    *(view.name for view in parts.VIEWS),
    "alert_causes",
    "data_warnings",
    "follow_up",
    "gap_breakdown",
    "incident_actions",
    "incidents",
    "left_out",
    "loop_risk",
)
_OF_OUTCOMES: tuple[View[Any], ...] = (parts.OVERRIDE_OUTCOMES, parts.OVERRIDE_CRITERIA)


def suppress(judged: Judged, signed: Sequence[SignedPeriod] = (), history: bool = True) -> SafeFigures:
    """A period's figures, safe to print.

    Without `history` there is no trend and no earlier period, which the conclusion does not need.
    """
    spec, period, mature, cells_of = judged.spec, judged.period, judged.mature, judged.cells_of
    counts, rest = Counts.from_tables(judged.tables), rest_of(period, mature)
    names = CommonNames.of(counts, spec)
    # Months of the period are compared with the whole period before: their own would overlap it.
    preceding = {period: period.previous(), mature: (period if rest else mature).previous()}
    earlier = {each for each in preceding.values() if each}
    published = with_periods(judged.tables, earlier if history else (), spec)
    sizes = {
        each: group_sizes(cells_of(each).counts.group_counts, cells_of(each).counts.person_sums, spec.hide_below)
        for each in (period, mature, rest, period.previous())
        if each
    }
    suppression = Suppression.plan(counts, [sizes[each] for each in (period, mature, rest) if each], spec)
    # A reference is listed even in a period in which it has no case.
    suppression.shown_as = names.withheld((*group, 0) for group in counts.references.items()) | suppression.shown_as
    hidings = {
        each: Hiding(cells_of(each), [cells_of(rest)] if rest and each == period else [], suppression, names)
        for each in (mature, period)
    }
    figures = {
        each: _with_common_versions(period_figures(hiding, published, spec), names) for each, hiding in hidings.items()
    }
    if mature != period:  # no figure on a part of the decision is given for both, or their difference would follow
        figures[mature] = without_watched(figures[mature], spec, but=_OF_OUTCOMES)
        figures[period] = replace(
            figures[period],
            tables={
                name: rows
                for name, rows in figures[period].tables.items()
                if name not in (view.name for view in _OF_OUTCOMES)
            },
        )
    for each in figures if rest else ():  # each keeps the levels' gaps that it is judged on, so that none is in both
        of_outcomes = pl.col("metric").is_in([metric.name for metric in spec.metrics.values() if metric.needs_outcomes])
        figures[each].tables["gap_breakdown"] = (
            figures[each].tables["gap_breakdown"].filter(of_outcomes == (each == mature))
        )
    changed = {own.period: own.changed_by_few() for own in signed if own.period in earlier}
    before = {
        each: previous_figures(cells_of(each), published, suppression, names, changed.get(each, set()))
        for each in earlier
        if history
    }
    previous = {
        each: (own := before.get(of)) and _with_common_versions(own, names) if of else None
        for each, of in preceding.items()
    }
    windows = trend_windows(counts, period, judged.as_of, spec)
    over_time = (
        trend(published, windows, hidings[period], {period, mature, *earlier}, spec)
        if history and windows.height
        else no_trend()
    )
    over_time["model_versions"] = over_time["model_versions"].filter(~_is_rare_version(names))
    on_hidden = (hidings[period].hides(side, pl.col("metric")) for side in ("group_name", "reference"))
    printed = {period, mature, *earlier}
    overall, group_cases = whole_log(published, suppression, names, spec, pl.any_horizontal(on_hidden), printed)
    restated = tuple(restatements(signed, suppression, names, spec))
    tables = _stacked([previous[mature], figures[mature], previous[period], figures[period]], spec) | overall
    tables |= {"restatements": restatement_table(restated), "trend_gaps": trend_gaps(over_time)}
    del tables["incident_gaps"]  # a key could be tried against the names that a report hides
    tables = {name: table for name, table in as_published(tables, spec).items() if table.height or spec.has_decision}
    # A later record forgets a change, so an erasure counts for good.
    altered = [own.period for own in signed if published["reconciliation"]["erased"].sum() or own.changed_by_few()]
    gaps = GapHiding(judged, hidings, earlier, names, altered).gaps()
    return SafeFigures(
        spec=spec,
        as_of=judged.as_of,
        days=counts.groups.select(pl.min("first_day"), pl.max("last_day")).row(0) if spec.dated else None,
        decisions=figures[period],
        outcomes=figures[mature],
        previous_decisions=previous[period],
        previous_outcomes=previous[mature],
        trend=over_time,
        trend_windows=windows,
        whole_log=overall,
        pools=tuple(_without_rare_names(pool, names) for pool in suppression.pools),
        gaps=with_courses(gaps, judged, windows, over_time["model_versions"]) if history and spec.dated else gaps,
        vanished=vanished_groups(period, pl.concat(sizes.values(), how="vertical_relaxed"), spec),
        group_cases=group_cases,
        restatements=restated,
        signed_register=signed[0].register if signed else None,
        tables={name: table for name, table in sorted(tables.items()) if table.height or name not in _IF_ANY_ROW},
    )


def shown_register(published: Tables, spec: Spec) -> Tables:
    """The views that span the whole log, for a run that has no period to report on."""
    tables = as_counted(published, spec)
    return whole_log(tables, Suppression(), CommonNames.of(Counts.from_tables(tables), spec), spec, pl.lit(False))[0]


def _with_common_versions(figures: PeriodFigures, names: CommonNames) -> PeriodFigures:
    versions = figures.tables["model_versions"].filter(~_is_rare_version(names))
    return replace(figures, tables=figures.tables | {"model_versions": versions})


def _is_rare_version(names: CommonNames) -> pl.Expr:
    return pl.col("model_version").is_in(list(names.rare_versions))


def _without_rare_names(pool: Pool, names: CommonNames) -> Pool:
    if pool.attribute not in names.spec.attributes:  # an intersection's cells cross names that are shown
        return pool
    named = tuple(member for member in pool.members if names.has(pool.attribute, member))
    return replace(pool, members=named, unnamed=len(pool.members) - len(named))


def _stacked(periods: Sequence[PeriodFigures | None], spec: Spec) -> Tables:
    """Each view's rows of all the periods in one frame, told apart by `window_start`."""
    each = list({figures.period: figures.tables for figures in periods if figures}.values())
    views = dict.fromkeys(view for period in each for view in period)
    tables = {view: pl.concat(own[view] for own in each if view in own).unique(maintain_order=True) for view in views}
    tables.pop("metric_counts", None)  # these sums, and those over people, would give withheld outcomes away
    if "person_sums" in tables:
        tables["person_sums"] = tables["person_sums"].filter(
            ~pl.col("metric").is_in([metric.name for metric in summed_metrics(spec)])
        )
    return tables | {"groups": tables["groups"].drop("first_day", "last_day")}  # always NULL in a period
