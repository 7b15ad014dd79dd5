"""Find the counts and verdicts of earlier final reports that the data now give differently."""

from collections.abc import Iterator, Sequence
from math import isclose

import polars as pl

from equita.pipeline.core.suppress.common_names import CommonNames
from equita.pipeline.core.suppress.signed_period import SignedPeriod
from equita.pipeline.core.suppress.suppression import GroupKey, Suppression
from equita.schemas.counts import Counts, rows_in_period
from equita.schemas.hiding import FEW_CASES, Restatement
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import POOLED, Reason


def restatements(
    periods: Sequence[SignedPeriod], in_report: Suppression, names: CommonNames, spec: Spec
) -> Iterator[Restatement]:
    for own in periods:
        largest = own.signed["group_counts"].group_by("attribute", "group_name").agg(pl.max("n"))
        hidden = Suppression(shown_as=names.withheld(largest.rows()) | in_report.shown_as)
        yield from (entry for entry in _restated_verdicts(own) if entry.figure not in own.to_come)
        yield from dict.fromkeys(_restated_counts(own, hidden, spec))


def restatement_table(restated: Sequence[Restatement]) -> pl.DataFrame:
    """The restatements as a frame of text, since a figure is a count or a verdict."""
    rows = [vars(entry) | {"period": entry.period.name} for entry in restated]
    return pl.DataFrame(rows, schema=dict.fromkeys(Restatement.__match_args__, pl.String), strict=False)


def _restated_verdicts(own: SignedPeriod) -> Iterator[Restatement]:
    period, signed, published = own.period, own.signed, own.published
    for view, key in (("criteria", ["criterion"]), ("metric_verdicts", ["metric", "compare"])):
        if view in signed:
            was, now = (rows_in_period(tables[view], period) for tables in (signed, published))
            now = now.filter(pl.col("reason").ne_missing(Reason.ROWS_NOT_AT_HAND.value))  # archiving corrects nothing
            both = now.filter(role="chosen").join(was, ["attribute", *key], suffix="_was")
            for row in both.filter(pl.col("verdict") != pl.col("verdict_was")).sort("attribute", key[0]).to_dicts():
                yield Restatement(period, row["attribute"], None, row[key[0]], row["verdict_was"], row["verdict"])


def _restated_counts(own: SignedPeriod, in_report: Suppression, spec: Spec) -> Iterator[Restatement]:
    """Those of the groups, then of each watched metric that both the record and the settings have."""
    period, published, hidden_by_metric = own.period, own.published, dict[str | None, set[GroupKey]]()
    for metric in own.metrics:
        (sizes_before, before), (sizes_after, after) = own.figures(metric)
        few = own.changed_by_few(metric)
        # Not even a pool's figures are given: those of two different pools could be subtracted.
        hidden = {
            *Suppression.plan(Counts.from_tables(published), [sizes_before, sizes_after], spec).shown_as,
            *in_report.shown_as,
        }
        if metric:
            hidden_by_metric[metric.name] = hidden = hidden | hidden_by_metric.get(metric.follows, set())
        for group in sorted(before | after):
            for figure in before.get(group) or after[group]:
                was, is_now = (side.get(group, {}).get(figure, 0) for side in (before, after))
                # NULL is a yes or a no that a log of amounts alone lacks.
                if was is None or not own.is_restated(figure, was, is_now):
                    continue
                if group[0] in few:
                    yield Restatement(period, group[0], POOLED, FEW_CASES, None, None)
                    continue
                # Hidden groups are compared as sets of values, since a record keeps no rare name.
                values = [
                    sorted(row[figure] or 0 for of, row in side.items() if of in hidden and of[0] == group[0])
                    for side in (before, after)
                ]
                if group not in hidden:
                    yield Restatement(period, *group, figure, was, is_now)
                elif len(values[0]) != len(values[1]) or not all(map(isclose, *values)):
                    yield Restatement(period, group[0], POOLED, figure, None, None)
