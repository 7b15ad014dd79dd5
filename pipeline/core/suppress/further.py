"""Hide the small cells of overrides, stages and amounts: a large group may have few cases at a stage, or few amounts.

Each metric pools its own small groups, so that it costs the other figures nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from equita.pipeline.core.measure.people import pooled_person_sums
from equita.pipeline.core.suppress.amount_segments import safe_segments, with_published_within_verdicts
from equita.pipeline.core.suppress.sizes import addable
from equita.pipeline.core.suppress.strata import safe_cells
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.further_metrics import (
    AMOUNT,
    CHANGE,
    HANDLINGS,
    STAGE,
    handling_metric,
    judged_metrics,
    kind_and_subject,
)
from equita.schemas.periods import Period
from equita.schemas.safe_figures import UNNAMED, Pool
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision
from equita.schemas.views.counts import METRIC_COUNTS
from equita.schemas.views.view import GROUP, GROUP_KEY, Tables
from equita.schemas.views.whole_decision import AMOUNT_GAPS, METRIC_VERDICTS, OVERRIDE_CRITERIA
from equita.schemas.vocabulary import INTERSECTION_JOINER, POOLED, Reason, Verdict

IS_FURTHER = pl.col("metric").str.contains(":", literal=True)
_CELL = [*GROUP, "segment", "metric"]
_WHOLE = pl.col("segment").is_null()
# The metrics that are hidden together, by the one whose cases decide it: those of the overrides go as one.
_FAMILY = pl.when(pl.col("metric").str.contains(f"^({STAGE}|{AMOUNT}):")).then("metric").otherwise(pl.lit(CHANGE.name))


def metric_sizes(counts: Counts, hide_below: int) -> pl.DataFrame:
    """The rows of `metric_counts`, each with its people or, where they were not counted, its cases as `n`."""
    people = counts.person_sums.select(*GROUP_KEY, "segment", "metric", "people")
    rows = counts.metric_counts.join(people, people.columns[:-1], "left", nulls_equal=True, maintain_order="left")
    counted = pl.col("people")  # any of whom may be in another cell too
    size = pl.when(counted.is_null()).then("cases").otherwise(addable(counted, counted, hide_below))
    return rows.select(*_CELL, n=size.cast(pl.Float64))


def metric_plans(sizes: Sequence[pl.DataFrame], counts: Counts, spec: Spec) -> dict[str, Suppression]:
    """The plan of each judged metric, from `metric_sizes` in one or more versions. Intersections pool no cell.

    A stage's pool lasts through the later stages: those who pass one reach the next, so a member shown again would
    give the others away.
    """
    plans, carried = dict[str, Suppression](), list[pl.DataFrame]()
    for metric in (metric.name for metric in judged_metrics(spec)):
        is_stage = kind_and_subject(metric)[0] == STAGE
        own = [rows.filter(_WHOLE, metric=metric).select(*GROUP, "n") for rows in sizes]
        plans[metric] = plan = Suppression.plan(counts, [*carried, *own] if is_stage else own, spec)
        plan.shown_as |= {group: None for group in plan.shown_as if group[0] not in spec.attributes}
        if is_stage and plan.shown_as:
            # Just too small to be shown alone, while any two of them are enough for a pool.
            hidden = [(*group, spec.hide_below - 0.5) for group in plan.shown_as]
            carried = [pl.concat([own[-1].filter(~plan.hides()), pl.DataFrame(hidden, own[-1].schema, orient="row")])]
    return plans


def shown_further(
    in_period: Counts, shown: Counts, suppression: Suppression, spec: Spec
) -> tuple[pl.DataFrame, pl.DataFrame, tuple[Pool, ...]]:
    """Return the `metric_counts` that may be shown, their `person_sums`, and the pools that they add."""
    everyone = _without_withholding(suppression, in_period, spec)
    pooled, sizes = everyone.counts(in_period), everyone.regroup(metric_sizes(in_period, spec.hide_below))
    named = set(shown.group_counts.select(GROUP).rows())
    rows, people, pools = [shown.metric_counts.clear()], [shown.person_sums.clear()], list[Pool]()
    for family, plan in metric_plans([sizes], pooled, spec).items():
        for pool in plan.pools:
            members = tuple(member for member in pool.members if (pool.attribute, member) in named)
            name = f"{POOLED}: {', '.join(members)}"
            pools.append(Pool(pool.attribute, name, members, pool.shown, len(pool.members) - len(members), family))
            plan.shown_as |= {(pool.attribute, member): name for member in pool.members if pool.shown}
        kept = _safe_cells(plan.pooling_only().regroup(sizes.filter(family == _FAMILY)), spec)
        sums = plan.regroup(shown.metric_counts.filter(family == _FAMILY))
        rows.append(_with_withheld_segments(sums, kept))
        by_person = pooled_person_sums(plan.rename(shown.person_sums.filter(IS_FURTHER, family == _FAMILY)))
        people.append(by_person.join(kept, _CELL, "semi", nulls_equal=True, maintain_order="left"))
    return pl.concat(rows).sort(*GROUP_KEY, "metric", "segment"), pl.concat(people), tuple(pools)


def _without_withholding(suppression: Suppression, counts: Counts, spec: Spec) -> Suppression:
    """The same pools, with no group withheld. An intersection's withheld cells cross the pools, as its others do."""
    everyone, parts = suppression.pooling_only(), dict[tuple[str, str], dict[str, str]]()
    for attribute, name, part, group in counts.intersection_parts.rows():
        parts.setdefault((attribute, name), {})[part] = group
    for (attribute, name), groups in parts.items():
        if any(group in everyone.shown_as for group in groups.items()):
            crossed = (everyone.name_of(part, groups[part]) or "" for part in spec.groupings[attribute])
            everyone.shown_as[attribute, name] = INTERSECTION_JOINER.join(crossed)
    return everyone


def _safe_cells(sizes: pl.DataFrame, spec: Spec) -> pl.DataFrame:
    """The keys of a family's rows, less its small segments and outcomes and those that would give them away."""
    sides = [[handling_metric(name).name for name, side in HANDLINGS.items() if side == s] for s in ("yes", "no")]
    kept = [sizes.filter(_WHOLE, ~pl.col("metric").is_in([*sides[0], *sides[1]]))]
    # The outcomes of each side add up to the group's confusion table, which the report prints.
    for cells in (sizes.filter(pl.col("metric").is_in(side)) for side in sides):
        if cells.height:
            safe = safe_cells(cells.select(*GROUP, "metric", "n"), "metric", spec)
            kept.append(cells.join(safe, [*GROUP, "metric"], "semi"))
    return pl.concat([*kept, safe_segments(sizes.filter(~_WHOLE), spec.hide_below)])


def _with_withheld_segments(sums: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """The rows that are kept. A group's withheld segments become one of its own, and so count against the coverage."""
    safe, withheld = (sums.join(kept, _CELL, how, nulls_equal=True, maintain_order="left") for how in ("semi", "anti"))
    unshared = withheld.filter(~_WHOLE).with_columns(segment=f"{UNNAMED}: " + pl.col("group_name"))
    totals = unshared.group_by(*GROUP_KEY, "segment", "metric").agg(pl.all().implode().list.sum())
    return pl.concat([safe, totals.select(safe.columns)])


def with_published_metric_verdicts(shown: Tables, published: Tables, period: Period, spec: Spec) -> Tables:
    """The views, with the verdicts reached before hiding. Where what is shown gives another, the figures are NULL."""
    tables = {view.name: with_cases(shown.get(view.name, view.frame())) for view in whole_decision.VIEWS}
    for view, key in ((METRIC_VERDICTS, ["metric", "compare"]), (OVERRIDE_CRITERIA, ["criterion", "decider"])):
        stated = [
            name for name in ("grain", "window_start", "role", "tolerance", "groups_unassessed") if name in view.columns
        ]
        key = ["attribute", *key, "verdict"]
        verdicts = rows_in_period(published[view.name], period).select(*stated, *key, unpooled="reason")
        figures = tables[view.name].drop(stated).with_columns(agrees=True)
        merged = verdicts.join(figures, key, "left", maintain_order="left")
        unassessed = pl.col("verdict") == Verdict.NOT_ASSESSABLE.value
        reason = pl.when(unassessed).then("unpooled").when("agrees").then("reason")
        tables[view.name] = view.conform(
            merged.with_columns(reason=reason.otherwise(pl.lit(Reason.HIDDEN_GROUPS.value)))
        )
    of_amounts = rows_in_period(published[AMOUNT_GAPS.name], period)
    return tables | {AMOUNT_GAPS.name: with_published_within_verdicts(tables[AMOUNT_GAPS.name], of_amounts, spec)}


def on_hidden_metric(metric_counts: pl.DataFrame, shown: Tables, *columns: str) -> pl.Expr:
    """True for the rows whose metric the group in one of these columns has in `metric_counts`, but not in `shown`.

    Its own figure, in an alert or over time, could be subtracted from its pool's.
    """
    key = [*GROUP, "metric"]
    hidden = metric_counts.join(shown.get(METRIC_COUNTS.name, METRIC_COUNTS.frame()), key, "anti")
    keys = hidden.select(pl.concat_str(key, separator="\0")).to_series().implode()
    named = (pl.concat_str("attribute", column, "metric", separator="\0").is_in(keys) for column in columns)
    return pl.any_horizontal(named).fill_null(False)


def with_cases(rows: pl.DataFrame) -> pl.DataFrame:
    """A view's rows that have cases. A group that is pooled or withheld for a metric must not seem to have none."""
    sizes = [pl.col(name) > 0 for name in ("n", "reached", "referred") if name in rows]
    return rows.filter(pl.any_horizontal(sizes)) if sizes else rows


def without_further(counts: Counts) -> Counts:
    """The counts with none of overrides, stages and amounts."""
    return replace(
        counts, metric_counts=counts.metric_counts.clear(), person_sums=counts.person_sums.filter(~IS_FURTHER)
    )
