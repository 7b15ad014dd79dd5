"""Hide the small cells of overrides, stages and amounts: a large group may have few cases at a stage, or few amounts.

Each metric pools its own small groups, so that it costs the other figures nothing.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from equita.pipeline.core.measure.people import pooled_person_sums
from equita.pipeline.core.suppress.sizes import addable
from equita.pipeline.core.suppress.strata import safe_cells
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.further_metrics import AMOUNT, CHANGE, HANDLINGS, STAGE, handling_metric
from equita.schemas.periods import Period
from equita.schemas.safe_figures import UNNAMED, Pool
from equita.schemas.spec import Spec
from equita.schemas.views import whole_decision
from equita.schemas.views.view import GROUP_KEY, Tables
from equita.schemas.views.whole_decision import METRIC_VERDICTS, OVERRIDE_CRITERIA
from equita.schemas.vocabulary import POOLED, Reason, Verdict

IS_FURTHER = pl.col("metric").str.contains(":", literal=True)
_NAME = ["attribute", "group_name"]
_CELL = [*_NAME, "segment", "metric"]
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


def small_groups(sizes: Sequence[pl.DataFrame], counts: Counts, spec: Spec) -> Suppression:
    """The plan for one metric, from its `metric_sizes` in one or more versions. Intersections pool no cell."""
    plan = Suppression.plan(counts, [rows.filter(_WHOLE) for rows in sizes], spec)
    plan.shown_as |= {group: None for group in plan.shown_as if group[0] not in spec.attributes}
    return plan


def shown_further(
    in_period: Counts, shown: Counts, suppression: Suppression, spec: Spec
) -> tuple[pl.DataFrame, pl.DataFrame, tuple[Pool, ...]]:
    """Return the `metric_counts` that may be shown, their `person_sums`, and the pools that they add."""
    everyone = suppression.pooling_only()
    pooled, sizes = everyone.counts(in_period), everyone.regroup(metric_sizes(in_period, spec.hide_below))
    named = set(shown.group_counts.select(_NAME).rows())
    rows, people, pools = [shown.metric_counts.clear()], [shown.person_sums.clear()], list[Pool]()
    for (family,), own in sizes.group_by(_FAMILY.alias("family"), maintain_order=True):
        plan = small_groups([own.filter(metric=family)], pooled, spec)
        for pool in plan.pools:
            members = tuple(member for member in pool.members if (pool.attribute, member) in named)
            name = f"{POOLED}: {', '.join(members)}"
            pools.append(Pool(pool.attribute, name, members, pool.shown, len(pool.members) - len(members), family))
            plan.shown_as |= {(pool.attribute, member): name for member in pool.members if pool.shown}
        kept = _safe_cells(plan.pooling_only().regroup(own), shown, spec)
        sums = plan.regroup(shown.metric_counts.filter(family == _FAMILY))
        rows.append(_with_withheld_segments(sums, kept))
        by_person = pooled_person_sums(plan.rename(shown.person_sums.filter(IS_FURTHER, family == _FAMILY)))
        people.append(by_person.join(kept, _CELL, "semi", nulls_equal=True, maintain_order="left"))
    return pl.concat(rows).sort(*GROUP_KEY, "metric", "segment"), pl.concat(people), tuple(pools)


def _safe_cells(sizes: pl.DataFrame, shown: Counts, spec: Spec) -> pl.DataFrame:
    """The keys of a family's rows, less its small segments and outcomes and those that would give them away."""
    sides = [[handling_metric(name).name for name, side in HANDLINGS.items() if side == s] for s in ("yes", "no")]
    kept = [sizes.filter(_WHOLE, ~pl.col("metric").is_in([*sides[0], *sides[1]]))]
    # The outcomes of each side add up to the group's confusion table, which the report prints.
    tables = [(sizes.filter(pl.col("metric").is_in(side)), "metric") for side in sides]
    for cells, stratum in (*tables, (sizes.filter(~_WHOLE), "segment")):
        if cells.height:
            safe = safe_cells(cells.select(*_NAME, stratum, "n"), stratum, spec)
            kept.append(cells.join(safe, [*_NAME, stratum], "semi"))
    # A segment whose cases are withheld for a group stays so.
    own_name = pl.concat_str(_NAME, separator="\0")
    listed = shown.segment_counts.select(pl.concat_str(own_name, "segment", separator="\0")).to_series().implode()
    is_pool = ~own_name.is_in(shown.group_counts.select(own_name).to_series().implode())
    return pl.concat(kept).filter(_WHOLE | is_pool | pl.concat_str(own_name, "segment", separator="\0").is_in(listed))


def _with_withheld_segments(sums: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """The rows that are kept. A group's withheld segments become one of its own, and so count against the coverage."""
    safe, withheld = (sums.join(kept, _CELL, how, nulls_equal=True, maintain_order="left") for how in ("semi", "anti"))
    unshared = withheld.filter(~_WHOLE).with_columns(segment=f"{UNNAMED}: " + pl.col("group_name"))
    totals = unshared.group_by(*GROUP_KEY, "segment", "metric").agg(pl.all().implode().list.sum())
    return pl.concat([safe, totals.select(safe.columns)])


def with_published_metric_verdicts(shown: Tables, published: Tables, period: Period) -> Tables:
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
    return tables


def with_cases(rows: pl.DataFrame) -> pl.DataFrame:
    """A view's rows that have cases. A group that is pooled or withheld for a metric must not seem to have none."""
    sizes = [pl.col(name) > 0 for name in ("n", "reached", "referred") if name in rows]
    return rows.filter(pl.any_horizontal(sizes)) if sizes else rows


def without_further(counts: Counts) -> Counts:
    """The counts with none of overrides, stages and amounts."""
    return replace(
        counts, metric_counts=counts.metric_counts.clear(), person_sums=counts.person_sums.filter(~IS_FURTHER)
    )
