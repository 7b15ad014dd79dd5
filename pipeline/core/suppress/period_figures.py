"""One period's counts and figures, as the report shows them."""

from collections.abc import Collection
from dataclasses import replace

import polars as pl

from equita.pipeline.core.count.metric_counts import summed_metrics
from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.pairs import BANDS, SEGMENTS
from equita.pipeline.core.measure.people import pooled_person_sums
from equita.pipeline.core.suppress import period_rows
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.period_rows import ALL_PAIRS, BY_GROUP
from equita.pipeline.core.suppress.sizes import cases_per_person
from equita.pipeline.core.suppress.strata import safe_cells
from equita.pipeline.core.suppress.suppression import blanked, on_metrics
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.metrics import CHANGE, HANDLINGS, handling_metric
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.safe_figures import PeriodFigures
from equita.schemas.spec import Spec
from equita.schemas.views import decision_parts
from equita.schemas.views.view import GROUP, GROUP_KEY, Tables
from equita.schemas.vocabulary import METRICS, UNDECLARED

_c = pl.col
WATCHED = tuple(view.name for view in decision_parts.VIEWS)


def period_figures(hiding: Hiding, published: Tables) -> PeriodFigures:
    spec, period = hiding.spec, hiding.cells.period
    in_period = hiding.cells.counts.in_period(period)
    counts = _pooled(in_period, hiding)
    shown = _without_small_parts(replace(counts, registry_matches=_matches(in_period, hiding)), hiding)
    own = {view: rows_in_period(published[view], period) for view in (*BY_GROUP, *ALL_PAIRS, "detection_checks")}
    is_pooled = hiding.groups.shown_as or hiding.metric_pools
    pooled = measure(counts, hiding.groups.spec(spec), among=in_period) if is_pooled else own
    tables = own | {view: period_rows.shown_rows(view, own[view], pooled[view], hiding) for view in BY_GROUP}
    for view in ALL_PAIRS:
        tables[view] = period_rows.shown_pairs(view, own[view], pooled[view], shown.score_counts, hiding)
    handled = shown.metric_counts.select(*GROUP, handling=_c("metric").str.strip_prefix("outcome:"))
    pairs = tables["criteria"].filter(role="chosen").select("attribute", group_name="group_high", reference="group_low")
    tippings, of_gap = tables["tipping_points"], _c("target") == "gap"
    tables |= {
        "adjusted_gaps": period_rows.shown_adjusted_gaps(tables["adjusted_gaps"], hiding),
        "amount_gaps": period_rows.shown_amount_gaps(tables["amount_gaps"], hiding),
        "gap_breakdown": period_rows.shown_breakdown(rows_in_period(published["gap_breakdown"], period), hiding),
        "calibration": _among(tables["calibration"], shown.score_counts.select(*GROUP, "score_low")),
        "override_outcomes": _among(tables["override_outcomes"], handled),
        "tipping_points": pl.concat([tippings.filter(of_gap), _among(tippings.filter(~of_gap), pairs)]),
    }
    if spec.factors:
        explained = tables["adjusted_gaps"].drop_nulls("gap").select(*GROUP, "reference", "metric")
        tables["gap_factors"] = _among(rows_in_period(published["gap_factors"], period), explained)
    unused = (*["person_sums"] * (not spec.names_people), *WATCHED * (not spec.watched))
    tables = {name: rows for name, rows in (tables | shown.tables).items() if name not in unused}
    return PeriodFigures(period, tables, hiding.metric_pools)


def previous_figures(hiding: Hiding, published: Tables, changed: Collection[str]) -> PeriodFigures | None:
    """The period before, under the same pools, without the attributes that would still show a small group there.

    Nor has it those that have `changed` by a few people since it was signed.
    """
    spec, pools, raw = hiding.spec, hiding.groups, hiding.sizes()
    # The cells withheld were chosen for other periods: in this one, the margins may give a small one away.
    sizes = pl.concat([pools.regroup(raw), raw.filter(pools.name_in("group_name").is_null())])
    small = set(sizes.filter(_c("n") < spec.hide_below)["attribute"])
    unsafe = [name for name, parts in spec.groupings.items() if name in changed or small & {name, *parts}]
    if raw.is_empty() or len(unsafe) == len(spec.groupings):
        return None
    no_levels = {"gap_breakdown": published["gap_breakdown"].clear()}  # they are not compared over time
    figures = period_figures(hiding, published | no_levels)
    tables, is_safe = without_watched(figures.tables, spec), ~_c("attribute").is_in(unsafe)
    tables |= {name: rows.filter(is_safe) for name, rows in tables.items() if "attribute" in rows}
    return PeriodFigures(figures.period, tables)


def without_watched(tables: Tables, spec: Spec) -> Tables:
    """The tables with nothing on overrides, stages and amounts."""
    kept = {name: rows for name, rows in tables.items() if name not in (*WATCHED, "metric_counts")}
    is_watched = on_metrics(summed_metrics(spec))
    return {name: rows.filter(~is_watched) if "metric" in rows else rows for name, rows in kept.items()}


def _among(rows: pl.DataFrame, keys: pl.DataFrame) -> pl.DataFrame:
    return rows.join(keys, keys.columns, "semi", maintain_order="left")


def _pooled(counts: Counts, hiding: Hiding) -> Counts:
    """The counts under the names shown, each metric's under its own."""
    pooled = hiding.groups.counts(counts)
    if not hiding.metric_pools:
        return pooled
    sums, people = [], [pooled.person_sums.filter(~on_metrics(summed_metrics(hiding.spec)))]
    for metric in hiding.spec.watched:
        is_own = _c("metric").is_in(hiding.sized_by(metric.name))
        sums.append(hiding.names(metric).regroup(counts.metric_counts.filter(is_own)))
        people.append(pooled_person_sums(hiding.names(metric).rename(counts.person_sums.filter(is_own))))
    return replace(pooled, metric_counts=pl.concat(sums), person_sums=pl.concat(people))


def _matches(counts: Counts, hiding: Hiding) -> pl.DataFrame:
    """`too_few` always stays. The cases with no match in the registry are undeclared, and hidden with that group."""
    spec, rows = hiding.spec, counts.registry_matches
    matched, cases = rows.select("matched", "n").sum().row(0)
    is_pooled = any((attribute, UNDECLARED) in hiding.groups.shown_as for attribute in spec.registry_attributes)
    fewest = min(matched, cases - matched)
    is_hidden = fewest > 0 and (is_pooled or fewest < spec.hide_below * cases_per_person(counts.person_sums))
    return blanked(rows, pl.lit(is_hidden), ["n", "matched", "share"])


def _without_small_parts(counts: Counts, hiding: Hiding) -> Counts:
    """The counts less their withheld cells. Of the other sums only whole groups' stay: more would give those away."""
    spec = hiding.spec

    def kept(rows: pl.DataFrame, dimension: str, level: str) -> pl.DataFrame:
        cells = rows.with_columns(level=_c(level).cast(pl.String))
        return _among(cells, hiding.kept(METRICS["selection_rate"], dimension)).drop("level") if rows.height else rows

    sums, people = counts.metric_counts.filter(_c("segment").is_null()), counts.person_sums.filter(OF_WHOLE_GROUP)
    # The outcomes of each decision add up to the group's confusion table, which the report prints.
    for side in ("yes", "no") if spec.has_recommendation and spec.outcome else ():
        names = [handling_metric(name).name for name, decision in HANDLINGS.items() if decision == side]
        each = (hiding.sizes(None, name).select(*GROUP, metric=pl.lit(name), n="n") for name in names)
        sizes = hiding.names(CHANGE).pooling_only().regroup(pl.concat(each))
        lost = sizes.join(safe_cells(sizes, "metric", spec), [*GROUP, "metric"], "anti") if sizes.height else sizes
        sums, people = (rows.join(lost, [*GROUP, "metric"], "anti", maintain_order="left") for rows in (sums, people))
    return replace(
        counts,
        score_counts=kept(counts.score_counts, BANDS, "score_low"),
        segment_counts=kept(counts.segment_counts, SEGMENTS, "segment"),
        model_versions=hiding.common.versions(counts.model_versions),
        metric_counts=sums.sort(*GROUP_KEY, "metric"),
        person_sums=people,
        quarantined_cases=counts.quarantined_cases.clear(),
        doubts=counts.doubts.clear(),
    )
