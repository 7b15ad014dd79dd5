"""A period's rows of the views of figures: as they are published, a pool's in their place, or with a verdict alone."""

from collections.abc import Callable, Iterable
from typing import Any

import polars as pl

from equita.pipeline.core.suppress.hiding import Hiding
from equita.pipeline.core.suppress.suppression import GroupKey, blanked, is_among, on_metrics, on_pair
from equita.schemas.hiding import UNNAMED
from equita.schemas.metrics import CHANGE, amount_metric, stage_metric
from equita.schemas.views.view import GROUP, GROUP_KEY, KEY
from equita.schemas.vocabulary import CRITERIA, Metric, Reason, Verdict

_c = pl.col
_Exposed = Callable[[Metric], set[GroupKey]]
_HIDDEN = Reason.HIDDEN_GROUPS.value
_COMPARED = _c("coverage").is_not_null()  # in strata
# The views with a row for each group, and the metric that each row is on.
BY_GROUP = {
    **dict.fromkeys(("group_metrics", "gaps", "adjusted_gaps"), _c("metric")),
    **dict.fromkeys(("calibration", "conflicts", "tipping_points", "lottery_estimates", "representation"), pl.lit("")),
    **dict.fromkeys(("overrides", "override_outcomes"), pl.lit(CHANGE.name)),
    "stage_gaps": pl.format(stage_metric("{}").name, "stage"),
    "amount_gaps": pl.format(amount_metric("{}").name, "amount"),
}
# Those on all pairs of groups, with the columns that tell an attribute's rows apart.
ALL_PAIRS = {
    "criteria": ["criterion"],
    "metric_verdicts": ["metric", "compare"],
    "override_criteria": ["criterion", "decider"],
}
_ROW_KEY = (*GROUP_KEY, "metric", "stage", "amount", "handling", "score_low", "target")
_NAMES = ("group_name", "reference", "level")
_GAP = ("gap", "ci_low", "ci_high", "ratio", "cases_needed")
_IN_STRATA = ("within_gap", "within_low", "within_high", "coverage", "sign_reversed", "robustness", "sampled")
_OF_GAP = (*_GAP, *_IN_STRATA, "raw_gap", "share_of_gap", "model_gap", "final_gap", "change", "effect")
_RATIO = ("ratio_low", "ratio_high", "on_ratio", "min_ratio", "of_complement")
_OF_PAIR = (*_GAP, *_RATIO, "group_high", "group_low", "score_low", "score_high", "widest_gap")


def shown_rows(view: str, published: pl.DataFrame, pooled: pl.DataFrame, hiding: Hiding) -> pl.DataFrame:
    """The published rows of the groups that are shown, and the `pooled` ones that stand for the others."""
    if pooled is published or published.is_empty():
        return published
    own, pooled = (rows.filter(~hiding.hides("group_name", BY_GROUP[view])) for rows in (published, pooled))
    own = own.filter(~hiding.groups.hides("reference")) if "reference" in own else own
    key = [name for name in _ROW_KEY if name in own]
    rows = pl.concat([own, pooled.join(own, key, "anti", nulls_equal=True, maintain_order="left")])
    if "verdict" in rows:  # a reference that is pooled for this metric alone
        rows = _without(_OF_GAP, rows, hiding.hides("reference", BY_GROUP[view]) & _c("verdict").is_not_null())
    return rows.sort(GROUP_KEY, maintain_order=True)


def shown_adjusted_gaps(rows: pl.DataFrame, hiding: Hiding) -> pl.DataFrame:
    """Without the gaps in strata that would give a withheld cell away. A pool has no like cases: no weights hold."""
    is_alike, metric = _c("factors").is_not_null(), _c("metric")
    pools = {(of, name) for of, *pair in rows.select(*GROUP, "reference").rows() for name in pair}
    pools -= set(hiding.cells.counts.groups.select(GROUP).rows())
    lost = _is_exposed(rows, ~is_alike & _COMPARED, metric, hiding.exposed, hiding)
    lost |= _is_exposed(rows, is_alike, metric, lambda own: pools | hiding.exposed_alike(own), hiding)
    return _without((*_GAP, *_IN_STRATA), rows, lost | (is_alike & _c("reason").eq_missing(_HIDDEN)))


def shown_amount_gaps(rows: pl.DataFrame, hiding: Hiding) -> pl.DataFrame:
    """Likewise. The gap over all cases stays, and so does the reason for a verdict on that one."""
    decides = BY_GROUP["amount_gaps"].is_in([own.name for own in hiding.spec.watched if own.compare != "all"])
    lost = _is_exposed(rows, _COMPARED, BY_GROUP["amount_gaps"], hiding.exposed, hiding)
    return _without(_IN_STRATA, rows, lost, decides)


def _is_exposed(rows: pl.DataFrame, among: pl.Expr, metric: pl.Expr, exposed: _Exposed, hiding: Hiding) -> pl.Expr:
    """True, `among` some of the rows, for those with a group that is `exposed` in their `metric`."""
    names = rows.filter(among).select(metric).to_series().unique()
    pairs = ((metric == name) & on_pair(exposed(hiding.spec.metrics[name])) for name in names)
    return among & pl.any_horizontal(False, *pairs)


def _without(figures: Iterable[str], rows: pl.DataFrame, lost: pl.Expr, decides: pl.Expr | bool = True) -> pl.DataFrame:
    """The `lost` rows keep their verdict, and say why they lack those of these figures that they had."""
    rows = rows.with_columns(lost=lost)
    rows = blanked(rows, _c("lost"), [name for name in figures if name in rows])
    return blanked(rows, _c("lost") & decides, ["reason"], _HIDDEN).drop("lost")


def shown_breakdown(gaps: pl.DataFrame, hiding: Hiding) -> pl.DataFrame:
    """The gaps that have a verdict, in the log's own dimensions. One beyond on a withheld cell stays bare."""
    spec, is_small = hiding.spec, _c("people") < hiding.spec.hide_below  # which a low min_cases lets be judged
    primary = on_metrics(metric for metric in spec.metrics.values() if metric.primary)
    gaps = gaps.filter(
        primary, _c("dimension").is_in(list(spec.dimensions)), _c("verdict") != Verdict.NOT_ASSESSABLE.value
    )
    figures = [name for name in gaps.columns if name not in (*KEY, *_NAMES, "dimension", "metric", "verdict")]
    frames = [gaps.clear().with_row_index()]
    for (dimension, name), rows in gaps.with_row_index().group_by("dimension", "metric"):
        if hiding.cells.of(dimension)["level"].n_unique() < 2:  # a single level repeats the average
            continue
        metric = spec.metrics[name]
        kept = hiding.kept(metric, dimension).rows()
        withheld = is_small | ~pl.all_horizontal(is_among(kept, "attribute", side, "level") for side in _NAMES[:2])
        if metric.hidden_with and dimension == spec.segment_name:  # see `Hiding.exposed`
            withheld |= _c("attribute").is_in(hiding.withheld(metric, dimension)["attribute"].implode())
        rows = rows.with_columns(withheld=withheld).filter(~_c("withheld") | (_c("verdict") == Verdict.BEYOND.value))
        frames.append(blanked(blanked(rows, is_small, _NAMES, UNNAMED), _c("withheld"), figures).drop("withheld"))
    return pl.concat(frames).sort("index").drop("index")


def shown_pairs(
    view: str, published: pl.DataFrame, pooled: pl.DataFrame, bands: pl.DataFrame, hiding: Hiding
) -> pl.DataFrame:
    """A view of `ALL_PAIRS` with its deciding pairs hidden, given the score `bands` shown. No verdict changes.

    A pool's figures stand in for a member's, if they lie within the member's own interval.
    """
    key, in_band = ["attribute", *ALL_PAIRS[view]], set(bands.select(*GROUP, "score_low").rows())
    of_pools = pooled.rows_by_key(key, named=True, unique=True, include_key=True)
    lacks_bands = bands.height < hiding.cells.counts.score_counts.height

    def shown(row: dict[str, Any]) -> dict[str, Any]:
        attribute, pair, band = row["attribute"], (row["group_high"], row["group_low"]), row.get("score_low")
        metric = CHANGE if "decider" in row else hiding.spec.metric(row["metric"] or "base_rate")
        names = hiding.names(metric)
        groups = [(attribute, names.name_of(attribute, group)) for group in pair]
        compare = CRITERIA[row["criterion"]].compare if "criterion" in row else row["compare"]
        exposed = {"like_cases": hiding.exposed_alike, "within_segments": hiding.exposed}.get(compare)
        if band is not None:
            withheld = any((*group, band) not in in_band for group in groups)
        else:
            withheld = bool(exposed and not exposed(metric).isdisjoint(groups))
        under = tuple(name for _, name in groups)
        if not withheld and under == pair:
            is_partial = any(of == attribute for of, _ in names.shown_as) or (lacks_bands and row["metric"] is None)
            return row | {"widest_gap": None} if is_partial and row["widest_gap"] != row["gap"] else row
        pool = {} if withheld else of_pools.get(tuple(row[name] for name in key), {})
        is_same = [pool.get(name) for name in ("group_high", "group_low", "metric", "score_low")] == [
            *under,
            row["metric"],
            band,
        ]
        if pool and is_same and row["ci_low"] <= pool["gap"] <= row["ci_high"]:
            return row | {name: pool.get(name) for name in (*_OF_PAIR, "tolerance")} | {"widest_gap": None}
        blank = dict.fromkeys((*_OF_PAIR, *["tolerance"] * metric.relative, *["metric"] * ("criterion" in row)))
        return row | blank | {"reason": _HIDDEN}

    return pl.DataFrame([shown(row) if row["group_high"] else row for row in published.to_dicts()], published.schema)
