"""One period's rows of the views, as the report shows them: withheld, pooled, or just as they are published."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from equita.pipeline.core.count.metric_counts import summed_metrics
from equita.pipeline.core.measure import measure
from equita.pipeline.core.measure.pairs import BANDS, SEGMENTS
from equita.pipeline.core.measure.people import pooled_person_sums
from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.pipeline.core.measure.tipping import detection_curves
from equita.pipeline.core.suppress.breakdown import shown_breakdown
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.like_cases import shown_like_cases
from equita.pipeline.core.suppress.matches import shown_matches
from equita.pipeline.core.suppress.sizes import group_sizes, sizes_in
from equita.pipeline.core.suppress.strata import safe_cells
from equita.pipeline.core.suppress.suppression import Suppression, blanked
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.metrics import CHANGE, HANDLINGS, handling_metric
from equita.schemas.person_sums import OF_WHOLE_GROUP
from equita.schemas.safe_figures import PeriodFigures
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views import whole_decision as parts
from equita.schemas.views.view import GROUP, GROUP_KEY, Tables, View
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, is_by_level

_c = pl.col
_NO_METRIC = pl.lit(None, pl.String)
_HIDDEN = Reason.HIDDEN_GROUPS.value
# The views with a row for each group, and the metric that each row is on.
_BY_GROUP: dict[View[Any], pl.Expr] = {
    **dict.fromkeys((measures.GROUP_METRICS, measures.GAPS, measures.ADJUSTED_GAPS), _c("metric")),
    **dict.fromkeys(
        (
            measures.CALIBRATION,
            measures.CONFLICTS,
            measures.TIPPING_POINTS,
            measures.LOTTERY_ESTIMATES,
            measures.REPRESENTATION,
        ),
        _NO_METRIC,
    ),
    **dict.fromkeys((parts.OVERRIDES, parts.OVERRIDE_OUTCOMES), pl.lit(CHANGE.name)),
    parts.STAGE_GAPS: "stage:" + _c("stage"),
    parts.AMOUNT_GAPS: "amount:" + _c("amount"),
}
_ROW_KEY = (*GROUP_KEY, "metric", "stage", "amount", "handling", "score_low", "target")
_OF_GAP = (
    "gap",
    "ci_low",
    "ci_high",
    "ratio",
    "cases_needed",
    "share_of_gap",
    "model_gap",
    "final_gap",
    "change",
    "effect",
)
_WITHIN_SEGMENTS = ("within_gap", "within_low", "within_high", "coverage")
# The views on all pairs of groups, with the columns that tell their rows apart, and those of the deciding pair.
_ALL_PAIRS: dict[View[Any], tuple[str, ...]] = {
    measures.CRITERIA: ("criterion",),
    parts.METRIC_VERDICTS: ("metric", "compare"),
    parts.OVERRIDE_CRITERIA: ("criterion", "decider"),
}
_OF_PAIR = (
    "group_high",
    "group_low",
    "gap",
    "ci_low",
    "ci_high",
    "score_low",
    "score_high",
    "widest_gap",
    "cases_needed",
    "ratio",
    "ratio_low",
    "ratio_high",
    "on_ratio",
    "min_ratio",
    "of_complement",
)


def period_figures(hiding: Hiding, published: Tables, spec: Spec) -> PeriodFigures:
    period, in_period = hiding.cells.period, hiding.cells.counts
    in_period = Counts.from_tables(in_period.tables).in_period(period)
    counts = _pooled(in_period, hiding, spec)
    own = {
        view.name: rows_in_period(published[view.name], period)
        for view in (*_BY_GROUP, *_ALL_PAIRS, measures.DETECTION_CHECKS)
    }
    is_pooled = hiding.groups.shown_as or hiding.metric_pools
    pooled = measure(counts, hiding.groups.spec(spec), among=in_period) if is_pooled else own
    tables = own | {view.name: shown_rows(view, own[view.name], pooled[view.name], hiding) for view in _BY_GROUP}
    shown = _without_small_parts(counts, hiding, spec)
    shown = replace(shown, registry_matches=shown_matches(in_period, hiding.groups, spec))
    exposed = {
        metric.name: hiding.exposed(metric)
        for metric in spec.metrics.values()
        if is_by_level(metric) and spec.segmented
    }
    for view, key in _ALL_PAIRS.items():
        pairs = _DecidingPairs(hiding, shown, exposed, spec)
        of_pools = pooled[view.name].rows_by_key(["attribute", *key], named=True, unique=True, include_key=True)
        tables[view.name] = view.frame(
            pairs.shown(row, of_pools.get(tuple(row[name] for name in ("attribute", *key))))
            for row in own[view.name].to_dicts()
        )
    handled = shown.metric_counts.select(*GROUP, handling=_c("metric").str.strip_prefix("outcome:"))
    deciding = (
        tables["criteria"].filter(role="chosen").select("attribute", group_name="group_high", reference="group_low")
    )
    of_gaps, of_verdicts = (
        tables["tipping_points"].filter((_c("target") == "gap") == is_gap) for is_gap in (True, False)
    )
    tables |= {
        "adjusted_gaps": _within_segments(
            tables["adjusted_gaps"],
            pl.when(_c("factors").is_null()).then("metric"),
            exposed,
            (*_OF_GAP, "sign_reversed", "coverage"),
        ),
        "amount_gaps": _within_segments(
            tables["amount_gaps"],
            _BY_GROUP[parts.AMOUNT_GAPS],
            exposed,
            _WITHIN_SEGMENTS,
            _c("amount").is_in([name for name, own in spec.amounts.items() if own.compare == "within_segments"]),
        ),
        "calibration": tables["calibration"].join(
            shown.score_counts, [*GROUP, "score_low"], "semi", maintain_order="left"
        ),
        "override_outcomes": tables["override_outcomes"].join(handled, handled.columns, "semi", maintain_order="left"),
        "tipping_points": pl.concat(
            [of_gaps, of_verdicts.join(deciding, deciding.columns, "semi", maintain_order="left")]
        ),
        "gap_breakdown": shown_breakdown(hiding, published, spec),
    }
    if spec.factors:
        tables |= shown_like_cases(
            tables["adjusted_gaps"], rows_in_period(published["gap_factors"], period), hiding, spec
        )
    tables |= {name: rows for name, rows in shown.tables.items() if name != "person_sums" or spec.names_people}
    tables = {
        name: rows for name, rows in tables.items() if spec.watched or name not in (view.name for view in parts.VIEWS)
    }
    return PeriodFigures(
        period, tables, detection_curves(counts.group_counts, tables["tipping_points"], spec), hiding.metric_pools
    )


def shown_rows(view: View[Any], published: pl.DataFrame, pooled: pl.DataFrame, hiding: Hiding) -> pl.DataFrame:
    """The published rows of the groups that are shown, and the `pooled` ones that stand for the others."""
    if pooled is published or published.is_empty():
        return published
    hidden, key = partial(hiding.hides, metric=_BY_GROUP[view]), [name for name in _ROW_KEY if name in view.columns]
    own, pooled = (rows.filter(~hidden("group_name")) for rows in (published, pooled))
    if "reference" in view.columns:
        own = own.filter(~hiding.groups.hides("reference"))
    rows = pl.concat([own, pooled.join(own, key, "anti", nulls_equal=True, maintain_order="left")])
    if "verdict" in view.columns:  # a reference that is pooled for this metric alone
        lost = hidden("reference") & _c("verdict").is_not_null()
        rows = blanked(
            rows, lost, [name for name in (*_OF_GAP, *_WITHIN_SEGMENTS, "raw_gap") if name in rows]
        ).with_columns(reason=pl.when(lost).then(pl.lit(_HIDDEN)).otherwise("reason"))
    return rows.sort(GROUP_KEY, maintain_order=True)


def _pooled(counts: Counts, hiding: Hiding, spec: Spec) -> Counts:
    """The counts under the names shown, each metric's under its own."""
    pooled = hiding.groups.counts(counts)
    if not hiding.metric_pools:
        return pooled
    sums, people = (
        [],
        [pooled.person_sums.filter(~_c("metric").is_in([metric.name for metric in summed_metrics(spec)]))],
    )
    for metric in spec.watched:
        family = _c("metric").is_in([each.name for each in spec.metrics.values() if each.hidden_with == metric.name])
        sums.append(hiding.names(metric).regroup(counts.metric_counts.filter(family)))
        people.append(pooled_person_sums(hiding.names(metric).rename(counts.person_sums.filter(family))))
    return replace(pooled, metric_counts=pl.concat(sums), person_sums=pl.concat(people))


def _without_small_parts(counts: Counts, hiding: Hiding, spec: Spec) -> Counts:
    """The counts less their withheld cells. Of the other sums only whole groups' stay: more would give those away."""
    everyone = METRICS["selection_rate"]

    def kept(rows: pl.DataFrame, dimension: str, level: str) -> pl.DataFrame:
        if rows.is_empty():
            return rows
        safe = hiding.kept(everyone, dimension)
        return rows.join(
            safe,
            left_on=[*GROUP, _c(level).cast(pl.String)],
            right_on=[*GROUP, "level"],
            how="semi",
            maintain_order="left",
        )

    sums, people = counts.metric_counts.filter(_c("segment").is_null()), counts.person_sums.filter(OF_WHOLE_GROUP)
    # The outcomes of each decision add up to the group's confusion table, which the report prints.
    for side in ("yes", "no") if spec.has_recommendation and spec.outcome else ():
        names = [handling_metric(name).name for name, decision in HANDLINGS.items() if decision == side]
        every_group = hiding.names(CHANGE).pooling_only()
        sizes = pl.concat(
            every_group.regroup(sizes_in(hiding.cells, None, name, spec.hide_below)).insert_column(
                2, pl.lit(name).alias("metric")
            )
            for name in names
        )
        lost = sizes.join(safe_cells(sizes, "metric", spec), [*GROUP, "metric"], "anti") if sizes.height else sizes
        sums, people = (rows.join(lost, [*GROUP, "metric"], "anti", maintain_order="left") for rows in (sums, people))
    return replace(
        counts,
        score_counts=kept(counts.score_counts, BANDS, "score_low"),
        segment_counts=kept(counts.segment_counts, SEGMENTS, "segment"),
        metric_counts=sums.sort(*GROUP_KEY, "metric"),
        person_sums=people,
        quarantined_cases=counts.quarantined_cases.clear(),
        doubts=counts.doubts.clear(),
    )


def _within_segments(
    rows: pl.DataFrame,
    metric: pl.Expr,
    exposed: Mapping[str, set[tuple[str, str]]],
    figures: Sequence[str],
    decides: pl.Expr | bool = True,
) -> pl.DataFrame:
    """The rows, without these figures where they rest on a withheld cell. The verdict that they decide stays."""
    keys = ["\0".join((name, *group)) for name, groups in exposed.items() for group in groups]
    if not keys:
        return rows
    sides = (
        pl.concat_str(metric, "attribute", side, separator="\0").is_in(keys) for side in ("group_name", "reference")
    )
    lost = (pl.any_horizontal(sides) & _c("coverage").is_not_null()).fill_null(False)
    rows = rows.with_columns(reason=pl.when(lost & decides).then(pl.lit(_HIDDEN)).otherwise("reason"))
    return blanked(rows, lost, [name for name in figures if name in rows])


class _DecidingPairs:
    """Hides the deciding pair of the rows of a view on all pairs. No verdict changes."""

    def __init__(self, hiding: Hiding, shown: Counts, exposed: Mapping[str, set[tuple[str, str]]], spec: Spec) -> None:
        self._hiding, self._exposed, self._spec = hiding, exposed, spec
        self._bands = set(shown.score_counts.select(*GROUP, "score_low").rows())
        self._lacks_bands = shown.score_counts.height < hiding.cells.counts.score_counts.height

    def shown(self, row: dict[str, Any], pooled: dict[str, Any] | None) -> dict[str, Any]:
        """A pool's figures stand in for a member's, if they lie within the member's own interval."""
        if row["group_high"] is None:
            return row
        attribute, metric = (
            row["attribute"],
            CHANGE if "decider" in row else self._spec.metric(row["metric"] or "base_rate"),
        )
        names = self._hiding.names(metric)
        pair = row["group_high"], row["group_low"]
        shown = tuple(names.name_of(attribute, group) for group in pair)
        if row.get("score_low") is not None:
            withheld = any((attribute, group, row["score_low"]) not in self._bands for group in shown)
        elif row.get("criterion") in CRITERIA and CRITERIA[row["criterion"]].compare == "like_cases":
            withheld = any((attribute, group) in self._hiding.exposed_alike(metric) for group in shown)
        else:
            withheld = row.get("compare") == "within_segments" and any(
                (attribute, group) in self._exposed[metric.name] for group in shown
            )
        if shown == pair and not withheld:
            is_whole = not any(of == attribute for of, _ in names.shown_as) and not (
                row["metric"] is None and self._lacks_bands
            )
            return row if is_whole or row["widest_gap"] == row["gap"] else row | {"widest_gap": None}
        alike = pooled and (pooled["group_high"], pooled["group_low"], pooled["metric"], pooled.get("score_low")) == (
            *shown,
            row["metric"],
            row.get("score_low"),
        )
        if pooled and alike and not withheld and row["ci_low"] <= pooled["gap"] <= row["ci_high"]:
            return row | {name: pooled[name] for name in (*_OF_PAIR, "tolerance") if name in row} | {"widest_gap": None}
        blank = dict.fromkeys((*_OF_PAIR, *["tolerance"] * metric.relative, *["metric"] * ("criterion" in row)))
        return row | blank | {"reason": _HIDDEN}


def without_watched(figures: PeriodFigures, spec: Spec, but: Iterable[View[Any]] = ()) -> PeriodFigures:
    """The figures with nothing on overrides, stages and amounts, but for some views."""
    dropped = {view.name for view in parts.VIEWS if view not in but} | {"metric_counts"}
    is_other = ~_c("metric").is_in([metric.name for metric in summed_metrics(spec)]).fill_null(False)
    tables = {
        name: rows.filter(is_other) if "metric" in rows and name not in (view.name for view in but) else rows
        for name, rows in figures.tables.items()
        if name not in dropped
    }
    return replace(figures, tables=tables)


def previous_figures(
    cells: PeriodCells, published: Tables, suppression: Suppression, names: CommonNames, changed: set[str]
) -> PeriodFigures | None:
    """The period before, under the same pools, without the attributes that would still show a small group there.

    Nor has it those that have `changed` by a few people since it was signed.
    """
    spec = names.spec
    if cells.counts.group_counts.is_empty():
        return None
    no_levels = {"gap_breakdown": published["gap_breakdown"].clear()}  # they are not compared over time
    figures = without_watched(period_figures(Hiding(cells, [], suppression, names), published | no_levels, spec), spec)
    raw = group_sizes(cells.counts.group_counts, cells.counts.person_sums, spec.hide_below)
    # The cells withheld were chosen for other periods: in this one, the margins may give a small one away.
    withheld = [
        (of, n) for of, group, n in raw["attribute", "group_name", "n"].rows() if suppression.name_of(of, group) is None
    ]
    sizes = [*suppression.regroup(raw).select("attribute", "n").rows(), *withheld]
    small = {attribute for attribute, n in sizes if n < spec.hide_below}
    unsafe = [name for name, parts in spec.groupings.items() if name in changed or small & {name, *parts}]
    if len(unsafe) == len(spec.groupings):
        return None

    def safe(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.filter(~pl.col("attribute").is_in(unsafe)) if "attribute" in frame.columns else frame

    return PeriodFigures(
        cells.period, {name: safe(t) for name, t in figures.tables.items()}, safe(figures.detection_curves)
    )
