"""Find the counts and verdicts of earlier final reports that the data now give differently."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any

import polars as pl

from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.sizes import group_sizes
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.hiding import Restatement
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.counts import GROUP_COUNTS, METRIC_COUNTS, PERSON_SUMS
from equita.schemas.views.view import GROUP, WINDOW, Tables, View
from equita.schemas.vocabulary import POOLED, Metric

_COUNTS = ("n", "selected", "tp", "fp", "fn", "tn")


def restatements(
    signed: Tables, published: Tables, in_report: Suppression, names: CommonNames, spec: Spec
) -> Iterator[Restatement]:
    largest = signed["group_counts"].group_by("attribute", "group_name").agg(pl.max("n"))
    hidden = Suppression(shown_as=names.withheld(largest.rows()) | in_report.shown_as)
    for grain, start in signed["group_counts"].select(WINDOW).unique(maintain_order=True).rows():
        period = Period(grain, start)
        tables = with_periods(published, [period], spec)
        yield from _restated_verdicts(period, signed, tables)
        yield from _restated_counts(period, signed, tables, hidden, spec)


def restatement_table(restated: Sequence[Restatement]) -> pl.DataFrame:
    """The restatements as a frame of text, since a figure is a count or a verdict."""
    rows = [vars(entry) | {"period": entry.period.name} for entry in restated]
    return pl.DataFrame(rows, schema=dict.fromkeys(Restatement.__match_args__, pl.String), strict=False)


def _restated_verdicts(period: Period, signed: Tables, published: Tables) -> Iterator[Restatement]:
    for view, key in (("criteria", ["criterion"]), ("metric_verdicts", ["metric", "compare"])):
        if view in signed:
            was, now = (rows_in_period(tables[view], period) for tables in (signed, published))
            both = now.filter(role="chosen").join(was, ["attribute", *key], suffix="_was")
            for row in both.filter(pl.col("verdict") != pl.col("verdict_was")).sort("attribute", key[0]).to_dicts():
                yield Restatement(period, row["attribute"], None, row[key[0]], row["verdict_was"], row["verdict"])


def _restated_counts(
    period: Period, signed: Tables, published: Tables, in_report: Suppression, spec: Spec
) -> Iterator[Restatement]:
    """Those of the groups, then of each watched metric that both the record and the settings have."""
    then, now = (_Version(tables, period, signed, published, spec) for tables in (signed, published))
    signed_metrics = set(
        rows_in_period(signed["metric_verdicts"], period)["metric"] if "metric_verdicts" in signed else ()
    )
    hidden_by_metric = dict[str | None, set[GroupKey]]()
    for metric in (None, *(metric for metric in spec.watched if metric.name in signed_metrics)):
        (sizes_before, before), (sizes_after, after) = then.figures(metric), now.figures(metric)
        # Not even a pool's figures are given: those of two different pools could be subtracted.
        hidden = {
            *Suppression.plan(Counts.from_tables(published), [sizes_before, sizes_after], spec).shown_as,
            *in_report.shown_as,
        }
        if metric:
            hidden_by_metric[metric.name] = hidden = hidden | hidden_by_metric.get(metric.follows, set())
        found: list[Restatement] = []
        for group in sorted(before | after):
            for figure in before.get(group) or after[group]:
                was, is_now = (side.get(group, {}).get(figure, 0) for side in (before, after))
                if was is None or isclose(was, is_now):  # NULL is a yes or a no that a log of amounts alone lacks
                    continue
                # Hidden groups are compared as sets of values, since a record keeps no rare name.
                values = [
                    sorted(own[figure] or 0 for of, own in side.items() if of in hidden and of[0] == group[0])
                    for side in (before, after)
                ]
                if group not in hidden:
                    found.append(Restatement(period, *group, figure, was, is_now))
                elif len(values[0]) != len(values[1]) or not all(map(isclose, *values)):
                    found.append(Restatement(period, group[0], POOLED, figure, None, None))
        yield from dict.fromkeys(found)


class _Version:
    """A period's counts, as signed or as they are now, under today's spelling of the attributes that both have."""

    def __init__(self, tables: Tables, period: Period, signed: Tables, published: Tables, spec: Spec) -> None:
        spelled = {(attribute, fold(name)): name for attribute, name, *_ in published["groups"].rows()}
        names = rows_in_period(tables["group_counts"], period).select(GROUP).rows()
        respelled = Suppression(shown_as={(of, name): spelled.get((of, fold(name)), name) for of, name in names})
        shared = pl.col("attribute").is_in(
            list(set(rows_in_period(signed["group_counts"], period)["attribute"]) & set(spec.attributes))
        )
        views: tuple[View[Any], ...] = GROUP_COUNTS, METRIC_COUNTS, PERSON_SUMS
        own = (
            respelled.rename(rows_in_period(tables.get(view.name, view.frame()), period)).filter(shared)
            for view in views
        )
        (self._groups, self._sums, self._people), self._spec = own, spec

    def figures(self, metric: Metric | None) -> tuple[pl.DataFrame, dict[GroupKey, dict[str, Any]]]:
        """Each group's size as `n`, and its figures by name."""
        spec = self._spec
        if not metric:
            rows, sizes = self._groups, group_sizes(self._groups, self._people, spec.hide_below)
            columns = {name: pl.col(name) for name in (_COUNTS if spec.has_decision else _COUNTS[:1])}
        else:
            rows = self._sums.filter(pl.col("segment").is_null(), metric=metric.name)
            people = self._people.filter(metric=metric.name).with_columns(metric=pl.lit("selection_rate"))
            sizes = group_sizes(rows.with_columns(n="cases"), people, spec.hide_below)
            own = {"mean": pl.col("total") / pl.col("cases")} if metric.unit == "amount" else {"total": pl.col("total")}
            own |= {"squares": pl.col("squares")} if metric.between else {}  # the number overridden
            columns = {f"{metric.name}.{name}": value for name, value in ({"cases": pl.col("cases")} | own).items()}
        return sizes, rows.select(*GROUP, **columns).rows_by_key(GROUP, named=True, unique=True)
