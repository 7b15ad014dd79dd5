"""One period's figures, measured on the counts as the report shows them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.segments import adjusted_gaps
from equita.pipeline.core.measure.tipping import detection_curves
from equita.pipeline.core.suppress.amount_segments import with_true_weights
from equita.pipeline.core.suppress.breakdown import shown_breakdown
from equita.pipeline.core.suppress.further import (
    IS_FURTHER,
    shown_further,
    with_published_metric_verdicts,
    without_further,
)
from equita.pipeline.core.suppress.matches import shown_matches
from equita.pipeline.core.suppress.sizes import cell_sizes, group_sizes
from equita.pipeline.core.suppress.strata import without_small_strata
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.further_metrics import judged_metrics
from equita.schemas.periods import Period
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.safe_figures import PeriodFigures, Pool
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision
from equita.schemas.views.counts import METRIC_COUNTS
from equita.schemas.views.measures import ADJUSTED_GAPS, CRITERIA, VIEWS, WEIGHTS
from equita.schemas.views.view import GROUP_KEY, KEY, Tables, View
from equita.schemas.vocabulary import Reason

_CRITERION = ["attribute", "criterion"]


def period_figures(
    period: Period, published: Tables, suppression: Suppression, spec: Spec, rest: Period | None = None
) -> PeriodFigures:
    """`rest` has the months by which the report's period exceeds that of its outcomes, if it holds that one."""
    in_period = Counts.from_tables(published).in_period(period)
    counts = replace(suppression.counts(in_period), registry_matches=shown_matches(in_period, suppression, spec))
    sizes = suppression.pooling_only().counts(cell_sizes(in_period, spec.hide_below))
    holds_rest, sizes_in_rest = rest is not None and rest.end == period.end, None
    if rest and holds_rest:
        in_rest = Counts.from_tables(published).in_period(rest)
        sizes_in_rest = suppression.pooling_only().counts(cell_sizes(in_rest, spec.hide_below))
    shown, pools = without_small_strata(counts, sizes, spec, sizes_in_rest), tuple[Pool, ...]()
    if in_period.metric_counts.height:
        further, people, pools = shown_further(in_period, shown, suppression, spec)
        person_sums = pl.concat([without_further(counts).person_sums, people])
        counts, shown = (replace(each, metric_counts=further, person_sums=person_sums) for each in (counts, shown))
    tables = shown.tables | _measured(period, counts, published, suppression, spec)
    del tables["person_sums"]
    if spec.names_people:  # only whole groups' rows: the others would give withheld cells away
        tables["person_sums"] = counts.person_sums.filter(OF_WHOLE_GROUP | IS_FURTHER)
    if judged_metrics(spec):
        tables = with_true_weights(tables, counts, in_period, spec)
        tables |= with_published_metric_verdicts(tables, published, period, spec)
    judged = tables["criteria"]
    on_bands_shown = _in_bands(_in_bands(judged, "group_high", shown), "group_low", shown)
    judged = pl.concat([judged.filter(pl.col("score_low").is_null()), on_bands_shown])
    criteria = _with_published_verdicts(judged, rows_in_period(published["criteria"], period))
    masked = criteria.filter(role="chosen", reason=Reason.HIDDEN_GROUPS)["attribute"].to_list()
    tipping_points = tables["tipping_points"].filter((pl.col("target") == "gap") | ~pl.col("attribute").is_in(masked))
    tables |= {
        "adjusted_gaps": _on_segments_shown(tables, counts, shown, spec),
        "calibration": _in_bands(tables["calibration"], "group_name", shown),
        "criteria": criteria,
        "gap_breakdown": shown_breakdown(period, published, shown, suppression, spec),
        "tipping_points": tipping_points,
        "detection_checks": rows_in_period(published["detection_checks"], period),
    }
    if rest:  # each keeps the levels' gaps that it is judged on, so that none is in both
        of_decisions = pl.col("metric") == "selection_rate"
        tables["gap_breakdown"] = tables["gap_breakdown"].filter(of_decisions == holds_rest)
    return PeriodFigures(period, tables, detection_curves(counts.group_counts, tipping_points, spec), pools)


def _measured(period: Period, counts: Counts, published: Tables, suppression: Suppression, spec: Spec) -> Tables:
    """The views of `measure` but `weights`. Where no group is hidden they are the published ones, and cost nothing."""
    if suppression.shown_as or suppression.pools or counts.metric_counts.height:
        return {name: frame for name, frame in measure(counts, suppression.spec(spec)).items() if name != WEIGHTS.name}
    return {view.name: rows_in_period(published[view.name], period) for view in VIEWS if view != WEIGHTS}


def _in_bands(frame: pl.DataFrame, group: str, shown: Counts) -> pl.DataFrame:
    """The rows whose score band is shown for the group in column `group`."""
    bands = shown.score_counts.select("attribute", "score_low", pl.col("group_name").alias(group))
    return frame.join(bands, bands.columns, "semi", maintain_order="left")


def _on_segments_shown(tables: Tables, counts: Counts, shown: Counts, spec: Spec) -> pl.DataFrame:
    """The adjusted gaps, from the cells shown alone, since a gap or its coverage would give the others away.

    The verdict stays that of all cells. Where the cells shown give another, the figures are NULL.
    """
    if shown.segment_counts.height == counts.segment_counts.height:
        return tables["adjusted_gaps"]
    # Withheld cases count against the coverage: they go in a segment that no other group shares.
    withheld = counts.segment_counts.join(shown.segment_counts, ["attribute", "group_name", "segment"], "anti")
    unshared = withheld.with_columns(segment="\0" + pl.col("group_name")).group_by(*GROUP_KEY, "segment").sum()
    segments = pl.concat([shown.segment_counts, unshared]).sort(*GROUP_KEY, "segment")
    figures = adjusted_gaps(replace(shown, segment_counts=segments), tables["gaps"], spec)
    key = [*GROUP_KEY, "reference", "metric", "verdict"]
    verdicts = tables["adjusted_gaps"].select(*key, "raw_gap")
    merged = verdicts.join(figures.with_columns(agrees=True), key, "left", nulls_equal=True, maintain_order="left")
    reason = pl.when("agrees").then("reason").otherwise(pl.lit(Reason.HIDDEN_GROUPS.value))
    return ADJUSTED_GAPS.conform(merged.with_columns(reason=reason))


def _with_published_verdicts(shown: pl.DataFrame, published: pl.DataFrame) -> pl.DataFrame:
    """The criteria with the verdicts reached before pooling, since hiding a group must never soften one."""
    doubts = ("groups_unassessed", "missing_could_overturn")
    verdicts = published.select(*KEY, "criterion", "role", "verdict", *doubts, unpooled="reason")
    figures = shown.drop("grain", "window_start", "role", *doubts).with_columns(agrees=True)
    merged = verdicts.join(figures, on=[*_CRITERION, "verdict"], how="left", maintain_order="left")
    pooled_into_one = pl.col("reason").eq_missing(Reason.ONE_GROUP) & pl.col("unpooled").ne_missing(Reason.ONE_GROUP)
    reason = pl.when("agrees", ~pooled_into_one).then("reason").otherwise(pl.lit(Reason.HIDDEN_GROUPS.value))
    return CRITERIA.conform(merged.with_columns(reason=reason))


def without_views(tables: Tables, views: Iterable[View[Any]]) -> Tables:
    names = {view.name for view in views}
    return {name: table for name, table in tables.items() if name not in names}


def previous_figures(period: Period, published: Tables, suppression: Suppression, spec: Spec) -> PeriodFigures | None:
    """The period before, under the same pools, without the attributes that would still show a small group there."""
    previous = period.previous()
    if previous is None or (raw := rows_in_period(published["group_counts"], previous)).is_empty():
        return None
    no_levels = {"gap_breakdown": published["gap_breakdown"].clear()}  # they are not compared over time
    no_levels |= without_further(Counts.from_tables(published)).tables | {"metric_counts": METRIC_COUNTS.frame()}
    figures = period_figures(previous, published | no_levels, suppression, spec)
    figures = replace(figures, tables=without_views(figures.tables, whole_decision.VIEWS))
    raw = group_sizes(raw, published["person_sums"], spec.hide_below)
    # The cells withheld were chosen for other periods: in this one, the margins may give a small one away.
    withheld = [
        (of, n) for of, group, n in raw["attribute", "group_name", "n"].rows() if suppression.name_of(of, group) is None
    ]
    sizes = [*suppression.regroup(raw).select("attribute", "n").rows(), *withheld]
    small = {attribute for attribute, n in sizes if n < spec.hide_below}
    unsafe = [name for name, parts in spec.groupings.items() if name in small or set(parts) & small]

    def safe(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(~pl.col("attribute").is_in(unsafe)) if "attribute" in frame.columns else frame

    return PeriodFigures(
        previous, {name: safe(t) for name, t in figures.tables.items()}, safe(figures.detection_curves)
    )
