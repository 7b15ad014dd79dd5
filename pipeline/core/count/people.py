"""Each metric's counts in every split, beside its people and its sums over their pairs of cases."""

from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from equita.pipeline.core.count.aggregation import BAND, Split
from equita.pipeline.core.count.archived_people import with_archived
from equita.pipeline.core.count.cells import CaseRelations
from equita.pipeline.core.count.metric_counts import SUMS, metric_rows
from equita.pipeline.core.count.split_sums import SplitSums
from equita.schemas.person_sums import PAIR_SUMS, ROW_KEY
from equita.schemas.spec import SEGMENT, Spec
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import BAND_RATE, LOTTERY_RATE, METRICS, Metric, is_by_level

_BLANK = PERSON_SUMS.frame().with_columns(dimension=pl.lit(None, pl.String), magnitudes=pl.lit(None, pl.Float64))


def person_sums(relations: CaseRelations, sums: SplitSums) -> pl.DataFrame:
    """The view of that name with `magnitudes`, and the rows of the other dimensions, with their level in `segment`.

    Only those have a `dimension`. Empty without log.person. A blank person is in no pair.
    """
    if not (sums.spec.names_people and sums.has(pl.col("n") > 0)):
        return _BLANK
    from equita.pipeline.core.count.person_pairs import with_pair_sums  # SciPy's sparse arrays are slow to import

    is_archived, metrics = sums.has(pl.col("archived")), {split: _metrics(split, sums.spec) for split in sums.splits}
    live = with_pair_sums(relations, sums, {split: sums.windows(split, is_archived) for split in sums.splits}, metrics)
    rows = _stacked(sums, live, with_pairs=True)
    if not is_archived:
        return rows
    totals = _stacked(sums, {split: sums.windows(split) for split in sums.splits}).select(*ROW_KEY, "dimension", *SUMS)
    return _conformed(with_archived(totals, rows, _conformed(relations.archived_people.pl()), sums.spec))


def _metrics(split: Split, spec: Spec) -> tuple[Metric, ...]:
    """Those that need sums of their own in this split."""
    if split.column == BAND:
        return METRICS["selection_rate"], BAND_RATE
    known = {"selection_rate": METRICS["selection_rate"]} | spec.metrics  # its people are a cell's size
    own = [metric for metric in known.values() if not metric.restates and (spec.outcome or not metric.needs_outcomes)]
    return tuple(filter(is_by_level, own)) if split.column else (*own, *[LOTTERY_RATE] * bool(spec.lottery_among))


def _stacked(sums: SplitSums, windows: Mapping[Split, pl.DataFrame], with_pairs: bool = False) -> pl.DataFrame:
    alike = defaultdict(list)
    for split, rows in windows.items():
        where = sums.band_edges() if split.column == BAND else {}
        if split.column not in (None, BAND):
            dimension = pl.lit(None if split.column == SEGMENT else sums.dimension(split), pl.String)
            where = {"dimension": dimension, "segment": pl.col("level")}
        alike[_metrics(split, sums.spec), tuple(where)].append(rows.with_columns(**where))
    frames = []
    for (metrics, places), own in alike.items():
        key = [*GROUP_KEY, *places, *["moved_cases"] * with_pairs]
        rows = metric_rows(pl.concat(own, how="diagonal"), key, metrics, PAIR_SUMS * with_pairs)
        frames.append(_conformed(rows.with_columns(people=pl.col("cases") - pl.col("repeats")) if with_pairs else rows))
    return pl.concat(frames)


def _conformed(rows: pl.DataFrame) -> pl.DataFrame:
    absent = (pl.lit(None, dtype).alias(name) for name, dtype in _BLANK.schema.items() if name not in rows)
    rows = rows.with_columns(absent)
    return PERSON_SUMS.conform(rows).hstack(rows.select("dimension", "magnitudes"))
