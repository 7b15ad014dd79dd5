"""Each metric's counts in every split, beside its people and its sums over their pairs of cases."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from equita.pipeline.core.count.aggregation import BAND, Split
from equita.pipeline.core.count.archived_people import with_archived
from equita.pipeline.core.count.cells import CaseRelations
from equita.pipeline.core.count.metric_counts import metric_rows
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.person_sums import PAIR_SUMS, ROW_KEY
from equita.schemas.spec import SEGMENT, Spec
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.view import GROUP_KEY, WINDOW
from equita.schemas.vocabulary import BAND_RATE, LOTTERY_RATE, METRICS, Metric, is_by_level

_FIGURES = ("people", "cases", "total", "squares", "pairs", "pair_total", "pair_products", "moved_cases")
_SCHEMA = pl.Schema({**PERSON_SUMS.schema, "dimension": pl.String()})


def person_sums(relations: CaseRelations, sums: SplitSums) -> pl.DataFrame:
    """The view of that name, and the rows of the other dimensions, which have `dimension` and their level in `segment`.

    Empty without log.person. A blank person is in no pair.
    """
    if not (sums.spec.names_people and sums.has(pl.col("n") > 0)):
        return _SCHEMA.to_frame()
    from equita.pipeline.core.count.person_pairs import with_pair_sums  # SciPy's sparse arrays are slow to import

    is_archived, metrics = sums.has(pl.col("archived")), {split: _metrics(split, sums.spec) for split in sums.splits}
    live = with_pair_sums(relations, sums, {split: _wanted(sums, split, is_archived) for split in sums.splits}, metrics)
    pairs = {name: partial(_pair_sum, name) for name in PAIR_SUMS}
    rows = _stacked(sums, live, metrics, moved_cases=lambda _: pl.col("moved_cases"), **pairs)
    rows = _conformed(rows.with_columns(people=pl.col("cases") - pl.col("repeats")))
    if not is_archived:
        return rows
    totals = _stacked(sums, {split: _wanted(sums, split) for split in sums.splits}, metrics)
    kept = _conformed(relations.archived_people.pl())
    return _conformed(
        with_archived(
            totals.select(*ROW_KEY, "dimension", pl.col("cases").cast(pl.Int64), "total", "squares"),
            rows,
            kept,
            sums.spec,
        )
    )


def _metrics(split: Split, spec: Spec) -> list[Metric]:
    """Those that need sums of their own in this split."""
    if split.column == BAND:
        return [METRICS["selection_rate"], BAND_RATE]
    known = {"selection_rate": METRICS["selection_rate"]} | spec.metrics  # its people are a cell's size
    own = [metric for metric in known.values() if not metric.restates and (spec.outcome or not metric.needs_outcomes)]
    if split.column:
        return [metric for metric in own if is_by_level(metric)]
    return [*own, LOTTERY_RATE] if spec.lottery_among else own


def _wanted(sums: SplitSums, split: Split, live_only: bool = False) -> pl.DataFrame:
    rows = sums.windows(split, live_only)
    if split.column is None or split.column in (BAND, SEGMENT):
        return rows
    return rows.join(sums.newest(split.column), WINDOW, "semi", nulls_equal=True)


def _pair_sum(name: str, metric: Metric) -> pl.Expr:
    return pl.col(f"{metric.name}.{name}")


def _stacked(
    sums: SplitSums,
    windows: Mapping[Split, pl.DataFrame],
    metrics: Mapping[Split, Sequence[Metric]],
    **more: Callable[[Metric], pl.Expr],
) -> pl.DataFrame:
    frames = [_SCHEMA.to_frame().drop(_FIGURES)]
    for split, rows in windows.items():
        where: dict[str, pl.Expr] = {}
        if split.column == BAND:
            where = sums.band_edges()
        elif split.attribute and split.column:
            named = {column: name for name, column in sums.spec.dimensions_of(split.attribute).items()} | {
                SEGMENT: None
            }
            where = {"segment": pl.col("level"), "dimension": pl.lit(named[split.column], pl.String)}
        frames.append(metric_rows(rows.with_columns(**where), [*GROUP_KEY, *where], metrics[split], **more))
    return pl.concat(frames, how="diagonal")


def _conformed(rows: pl.DataFrame) -> pl.DataFrame:
    return PERSON_SUMS.conform(rows).with_columns(rows["dimension"])
