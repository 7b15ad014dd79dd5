"""Find the counts and verdicts of earlier final reports that the data now give differently."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import fsum, isclose

import polars as pl

from equita.pipeline.core.measure.summed_periods import with_periods
from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.further import metric_plans, metric_sizes
from equita.pipeline.core.suppress.sizes import group_sizes
from equita.pipeline.core.suppress.suppression import Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.further_metrics import AMOUNT, CHANGE, judged_metrics, kind_and_subject
from equita.schemas.periods import Period
from equita.schemas.safe_figures import Restatement
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.views.counts import METRIC_COUNTS, PERSON_SUMS
from equita.schemas.views.view import WINDOW, Tables
from equita.schemas.vocabulary import POOLED

_COUNTS = ("n", "selected", "tp", "fp", "fn", "tn")


def restatements(
    signed: Tables, published: Tables, in_report: Suppression, names: CommonNames, spec: Spec
) -> Iterator[Restatement]:
    largest = signed["group_counts"].group_by("attribute", "group_name").agg(pl.max("n"))
    hidden = Suppression(shown_as=names.withheld(largest.rows()) | in_report.shown_as)
    for grain, start in signed["group_counts"].select(WINDOW).unique(maintain_order=True).rows():
        period = Period(grain, start)
        tables = with_periods(published, [period], spec)
        yield from _restated(period, signed, tables, hidden, spec)
        if METRIC_COUNTS.name in signed:
            yield from _further_restated(period, signed, tables, hidden, spec)


def restatement_table(restated: Sequence[Restatement]) -> pl.DataFrame:
    """The restatements as a frame of text, since a figure is a count or a verdict."""
    rows = [vars(entry) | {"period": entry.period.name} for entry in restated]
    return pl.DataFrame(rows, schema=dict.fromkeys(Restatement.__match_args__, pl.String), strict=False)


def _restated(
    period: Period, signed: Tables, published: Tables, in_report: Suppression, spec: Spec
) -> Iterator[Restatement]:
    then, now = (
        {name: rows_in_period(tables[name], period) for name in ("group_counts", "criteria")}
        for tables in (signed, published)
    )
    verdicts = (
        now["criteria"].filter(role="chosen").join(then["criteria"], on=["attribute", "criterion"], suffix="_was")
    )
    for row in verdicts.filter(pl.col("verdict") != pl.col("verdict_was")).sort("attribute").iter_rows(named=True):
        yield Restatement(period, row["attribute"], None, row["criterion"], row["verdict_was"], row["verdict"])

    # A group's commonest spelling can change; it is still the same group.
    spelled = {(attribute, fold(name)): name for attribute, name, *_ in published["groups"].rows()}
    names = then["group_counts"].select("attribute", "group_name").rows()
    respelled = Suppression(shown_as={(of, name): spelled.get((of, fold(name)), name) for of, name in names})
    attributes = list(set(then["group_counts"]["attribute"]) & set(spec.attributes))

    def comparable(frame: pl.DataFrame) -> pl.DataFrame:
        own = respelled.rename(frame).filter(pl.col("attribute").is_in(attributes))
        return own.select("attribute", "group_name", *_COUNTS)

    sizes = [
        comparable(
            group_sizes(version["group_counts"], tables.get("person_sums", PERSON_SUMS.frame()), spec.hide_below)
        )
        for version, tables in ((then, signed), (now, published))
    ]
    # Not even a pool's figures are given: those of two different pools could be subtracted.
    hidden = Suppression.plan(Counts.from_tables(published), sizes, spec).shown_as | in_report.shown_as
    before, after = (
        {row[:2]: row[2:] for row in comparable(version["group_counts"]).rows()} for version in (then, now)
    )
    absent = (0,) * len(_COUNTS)

    @cache
    def hidden_differ(attribute: str, figure: str) -> bool:
        """Compared as sets of values, since a record keeps no rare name."""
        groups = [group for group in before | after if group in hidden and group[0] == attribute]
        column = _COUNTS.index(figure)
        was, is_now = (sorted(side.get(group, absent)[column] or 0 for group in groups) for side in (before, after))
        return was != is_now

    yield from dict.fromkeys(
        Restatement(period, group[0], POOLED, figure, None, None)
        if group in hidden
        else Restatement(period, group[0], group[1], figure, was, is_now)
        for group in sorted(before | after)
        for figure, was, is_now in zip(_COUNTS, before.get(group, absent), after.get(group, absent), strict=True)
        if was not in (is_now, None)  # NULL is a yes or a no that a log of amounts alone lacks
        and (spec.has_decision or figure == "n")
        and (group not in hidden or hidden_differ(group[0], figure))
    )


def _further_restated(
    period: Period, signed: Tables, published: Tables, in_report: Suppression, spec: Spec
) -> Iterator[Restatement]:
    """The same for the overrides, and for the stages and amounts that both the record and the settings have."""
    was, now = (rows_in_period(tables["metric_verdicts"], period) for tables in (signed, published))
    verdicts = now.filter(role="chosen").join(was, ["attribute", "metric", "compare"], suffix="_was")
    for row in verdicts.filter(pl.col("verdict") != pl.col("verdict_was")).sort("attribute", "metric").to_dicts():
        yield Restatement(period, row["attribute"], None, row["metric"], row["verdict_was"], row["verdict"])

    counts, attributes = Counts.from_tables(published).in_period(period), set(was["attribute"]) & set(spec.attributes)
    spelled = {(attribute, fold(name)): name for attribute, name, *_ in published["groups"].rows()}
    names = signed[METRIC_COUNTS.name].select("attribute", "group_name").unique().rows()
    respelled = Suppression(shown_as={(of, name): spelled.get((of, fold(name)), name) for of, name in names})
    then = replace(
        counts,
        metric_counts=respelled.rename(rows_in_period(signed[METRIC_COUNTS.name], period)),
        person_sums=respelled.rename(signed.get(PERSON_SUMS.name, PERSON_SUMS.frame())),
    )
    of_attributes = pl.col("attribute").is_in(list(attributes))
    sizes = [metric_sizes(version, spec.hide_below).filter(of_attributes) for version in (then, counts)]
    plans = metric_plans(sizes, counts, spec)
    for metric in (metric.name for metric in judged_metrics(spec) if metric.name in was["metric"]):
        own = (pl.col("metric") == metric) & pl.col("segment").is_null() & of_attributes
        hidden = plans[metric].shown_as | in_report.shown_as
        is_amount = kind_and_subject(metric)[0] == AMOUNT
        columns = {"cases": pl.col("cases")}
        columns |= {"mean": pl.col("total") / pl.col("cases")} if is_amount else {"total": pl.col("total")}
        columns |= {"squares": pl.col("squares")} if metric == CHANGE.name else {}  # the number overridden
        for name, value in columns.items():
            before, after = (
                {
                    row[:2]: row[2]
                    for row in version.metric_counts.filter(own).select("attribute", "group_name", value).rows()
                }
                for version in (then, counts)
            )
            for group in sorted((before | after).keys() - hidden.keys()):
                if not isclose(old := before.get(group, 0), new := after.get(group, 0)):
                    yield Restatement(period, group[0], group[1], f"{metric}.{name}", old, new)
            for attribute in sorted(attributes):  # as sums, since a record keeps no rare name
                pooled = (
                    fsum(v for g, v in side.items() if g in hidden and g[0] == attribute) for side in (before, after)
                )
                if not isclose(*pooled):
                    yield Restatement(period, attribute, POOLED, f"{metric}.{name}", None, None)
