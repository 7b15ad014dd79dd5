"""Small-cell suppression: from the published tables to the figures that a report may print."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from equita.pipeline.core.conclude import Judged
from equita.pipeline.core.conclude.periods import rest_of
from equita.pipeline.core.count.metric_counts import summed_metrics
from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.courses import with_courses
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.page_gaps import GapHiding
from equita.pipeline.core.suppress.period_figures import WATCHED, period_figures, previous_figures, without_watched
from equita.pipeline.core.suppress.period_rows import shown_breakdown
from equita.pipeline.core.suppress.signed_period import SignedPeriod, restatement_table
from equita.pipeline.core.suppress.sizes import sizes_in, vanished_groups
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression, on_metrics
from equita.pipeline.core.suppress.trend import NO_TREND, trend, trend_gaps, trend_windows
from equita.pipeline.core.suppress.whole_log import whole_log
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.periods import Period
from equita.schemas.projections import as_counted, as_published
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views.causes import GAP_BREAKDOWN
from equita.schemas.views.view import Tables

_OF_INCIDENTS = ("incidents", "alert_causes", "incident_actions", "follow_up")
_IF_ANY_ROW = (*WATCHED, *_OF_INCIDENTS, "data_warnings", "gap_breakdown", "left_out", "loop_risk")  # else not listed


def suppress(judged: Judged, signed: Sequence[SignedPeriod] = (), history: bool = True) -> SafeFigures:
    """A period's figures, safe to print beside those that were `signed`.

    Without `history` there is no trend, no earlier period, no restatement and no `tables`, which the conclusion does
    not need.
    """
    spec, period, mature, cells_of = judged.spec, judged.period, judged.mature, judged.cells_of
    counts, hidings, preceding = Counts.from_tables(judged.tables), _hidings(judged), _preceding(judged)
    pools, names, earlier = hidings[period].groups, hidings[period].common, set(preceding.values())
    published = with_periods(judged.tables, earlier if history else (), spec)
    figures = {each: period_figures(hiding, published) for each, hiding in hidings.items()}
    if mature != period:
        figures[period], figures[mature] = _divided(figures[period], figures[mature], spec)
    changed = {own.period: own.changed_by_few for own in signed if history and own.period in earlier}
    before = {
        each: previous_figures(Hiding(cells_of(each), [], pools, names), published, changed.get(each, ()))
        for each in (earlier if history else ())
    }
    previous = {each: before.get(of) for each, of in preceding.items()}

    windows, printed = trend_windows(counts, period, judged.as_of, spec), {period, mature, *earlier}
    over_time = trend(published, windows, hidings[period], printed) if history and windows.height else NO_TREND
    overall, group_cases = _whole_log(published, hidings[period], printed)
    restated = tuple(dict.fromkeys(entry for own in signed if history for entry in own.restatements(pools, names)))
    others = overall | {"restatements": restatement_table(restated), "trend_gaps": trend_gaps(over_time)}
    # The outcomes' period may also be the one before the report's, whose figures as such are fewer.
    periods = previous.get(mature), figures[mature], previous.get(period), figures[mature], figures[period]

    gaps = GapHiding(judged, hidings, earlier, signed).gaps()
    pockets = pl.concat(shown_breakdown(rows_in_period(judged.pockets, own), hidings[own]) for own in hidings)
    return SafeFigures(
        spec=spec,
        as_of=judged.as_of,
        days=counts.groups.select(pl.min("first_day"), pl.max("last_day")).row(0) if spec.dated else None,
        decisions=figures[period],
        outcomes=figures[mature],
        previous_decisions=previous.get(period),
        previous_outcomes=previous.get(mature),
        trend=over_time,
        trend_windows=windows,
        whole_log=overall,
        pools=tuple(map(names.without_rare, pools.pools)),
        gaps=with_courses(gaps, judged, windows, over_time["model_versions"]) if history and spec.dated else gaps,
        pockets=GAP_BREAKDOWN.rows({GAP_BREAKDOWN.name: pockets}),
        vanished=vanished_groups(cells_of(preceding[period]), cells_of(period), spec) if period in preceding else {},
        group_cases=group_cases,
        restatements=restated,
        signed_register=signed[0].register if signed else None,
        tables=_listed(periods, others, spec) if history else {},
    )


def with_register(data: SafeFigures, judged: Judged) -> SafeFigures:
    """The same figures, with no `history`, beside the incidents that `judged` has by now."""
    printed = {judged.period, judged.mature, *_preceding(judged).values()}
    return replace(data, whole_log=_whole_log(judged.tables, _hidings(judged)[judged.period], printed)[0])


def shown_register(published: Tables, spec: Spec) -> Tables:
    """The views that cover the whole log, for a run that has no period to report on."""
    tables = as_counted(published, spec)
    return whole_log(tables, Suppression(), CommonNames.of(Counts.from_tables(tables), spec), pl.lit(False))[0]


def _hidings(judged: Judged) -> dict[Period, Hiding]:
    """Those of the outcomes' period and of the report's, under pools that also suit any months between the two."""
    spec, period, mature, cells_of = judged.spec, judged.period, judged.mature, judged.cells_of
    counts, rest = Counts.from_tables(judged.tables), [cells_of(own) for own in [rest_of(period, mature)] if own]
    sizes = [sizes_in(cells, spec.hide_below) for cells in (cells_of(period), cells_of(mature), *rest)]
    names, pools = CommonNames.of(counts, spec), Suppression.plan(counts, sizes, spec)
    # A reference is listed even in a period in which it has no case.
    pools.shown_as = dict.fromkeys(names.rare(counts.references.items())) | pools.shown_as
    return {own: Hiding(cells_of(own), rest if own == period else [], pools, names) for own in (mature, period)}


def _preceding(judged: Judged) -> dict[Period, Period]:
    """Months of the period are compared with the whole period before: their own would overlap it."""
    period, mature = judged.period, judged.mature
    before = {period: period.previous(), mature: (period if rest_of(period, mature) else mature).previous()}
    return {own: earlier for own, earlier in before.items() if earlier}


def _whole_log(published: Tables, hiding: Hiding, printed: set[Period]) -> tuple[Tables, dict[GroupKey, int]]:
    hidden = pl.any_horizontal(hiding.hides(side, pl.col("metric")) for side in ("group_name", "reference"))
    return whole_log(published, hiding.groups, hiding.common, hidden, printed)


def _divided(decisions: PeriodFigures, outcomes: PeriodFigures, spec: Spec) -> list[PeriodFigures]:
    """Each period keeps those figures on parts of the cases that it is judged on, or their difference would follow."""
    of_outcomes = {name: rows for name, rows in outcomes.tables.items() if name.startswith("override_")}
    now = {name: rows for name, rows in decisions.tables.items() if name not in of_outcomes}
    then = without_watched(outcomes.tables, spec) | of_outcomes
    if rest_of(decisions.period, outcomes.period):
        needs = on_metrics(metric for metric in spec.metrics.values() if metric.needs_outcomes)
        now["gap_breakdown"], then["gap_breakdown"] = (
            now["gap_breakdown"].filter(~needs),
            then["gap_breakdown"].filter(needs),
        )
    return [replace(decisions, tables=now), replace(outcomes, tables=then)]


def _listed(periods: Sequence[PeriodFigures | None], others: Tables, spec: Spec) -> Tables:
    """The tables of the JSON: each view's rows of all the periods in one frame, and the `others`."""
    each = list({figures.period: figures.tables for figures in periods if figures}.values())
    views = dict.fromkeys(view for period in each for view in period)
    tables = {view: pl.concat(own[view] for own in each if view in own).unique(maintain_order=True) for view in views}
    tables.pop("metric_counts", None)  # these sums, and those over people, would give withheld outcomes away
    if "person_sums" in tables:
        tables["person_sums"] = tables["person_sums"].filter(~on_metrics(summed_metrics(spec)))
    tables |= others | {"groups": tables["groups"].drop("first_day", "last_day")}  # always NULL in a period
    del tables["incident_gaps"]  # a key could be tried against the names that a report hides
    listed = sorted(as_published(tables, spec).items())
    return {name: rows for name, rows in listed if rows.height or (spec.has_decision and name not in _IF_ANY_ROW)}
