"""Gather the sums over pairs of one person's cases for every window, group and metric, in one pass over the rows."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from equita.pipeline.core.count import rollup
from equita.pipeline.core.count.bands import Bands
from equita.pipeline.core.count.cells import CaseRelations, attribute_columns, grouping_columns, score_scale
from equita.pipeline.core.count.grouping import Grouping
from equita.pipeline.core.count.metric_counts import row_values
from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.count.person_batch import PAIR_SUMS, PLACES, PersonBatch
from equita.pipeline.core.count.person_rows import rows_by_person
from equita.schemas.spec import Spec
from equita.schemas.views.view import GROUP_KEY
from equita.schemas.vocabulary import Metric

Stratum = str | None  # the column that divides each group: "segment" or "band"; None for whole groups
# A batch's sums, by the attributes that they serve and their stratum.
_BatchSums = dict[tuple[tuple[str, ...], Stratum], pl.DataFrame]

_MOVED = "moved"  # in place of a stratum, for the sums of `moved_cases`
_THREADS = 2
_MAX_WAITING_ROWS = 200_000


class PairSums:
    """Reads the rows, and holds the sums of each attribute and stratum."""

    def __init__(
        self, spec: Spec, groupings: Mapping[str, Grouping], metrics: Mapping[Stratum, Sequence[Metric]]
    ) -> None:
        self._spec, self._metrics, self._scale = spec, metrics, score_scale(spec)
        self._further = row_values(spec)
        self._codes: dict[str, dict[str, int]] = {}
        key_codes = []
        for column, attribute in zip(attribute_columns(spec), spec.attributes, strict=True):
            key_codes.append({key: code for code, (key,) in enumerate(groupings[attribute].names)})
            spellings = groupings[attribute].spellings[column].fill_null("").unique()
            self._codes[column] = {spelling: key_codes[-1][group_key(spelling)] for spelling in spellings}
        segments = next(iter(groupings.values())).segments
        self._segments = sorted(set(segments.values()))
        if spec.segmented:
            self._codes["segment"] = {spelling: self._segments.index(name) for spelling, name in segments.items()}
        by_column = dict(zip(attribute_columns(spec), key_codes, strict=True))
        self._names = {attribute: list(grouping.names.values()) for attribute, grouping in groupings.items()}
        self._groups = {  # the codes of each group's parts, and its number
            attribute: pl.DataFrame(
                pl.Series(column, [by_column[column][key[part]] for key in grouping.names], pl.UInt16)
                for part, column in enumerate(grouping_columns(spec, attribute))
            ).with_row_index("group")
            for attribute, grouping in groupings.items()
        }
        self._waiting: list[_BatchSums] = []
        self._sums: dict[tuple[str, Stratum], pl.DataFrame] = {}

    def read(self, relations: CaseRelations, bands: Bands) -> None:
        running: deque[Future[_BatchSums]] = deque()
        with ThreadPoolExecutor(_THREADS) as threads:
            for rows in rows_by_person(relations, self._spec, bands, self._codes):
                running.append(threads.submit(self._sum_batch, rows))
                if len(running) > _THREADS:
                    self._waiting.append(running.popleft().result())
                if sum(frame.height for sums in self._waiting for frame in sums.values()) > _MAX_WAITING_ROWS:
                    self._add_up()
            self._waiting += (future.result() for future in running)
        self._add_up()

    def frames(self) -> list[pl.DataFrame]:
        """`PAIR_SUMS` by window, attribute, group_name, metric, and segment or band. No row means no pair."""
        frames: list[pl.DataFrame] = []
        for stratum, metrics in self._metrics.items():
            for sums in self._named(stratum):
                if stratum == "segment":
                    sums = sums.with_columns(pl.Series("segment", self._segments).gather(sums["segment"]))
                keys = [*GROUP_KEY, *filter(None, [stratum])]
                frames += (sums.select(*keys, metric=pl.lit(m.name), **self._figures(m)) for m in metrics)
        return frames

    def moved_cases(self) -> list[pl.DataFrame]:
        """By window, attribute and group_name: the cases of people who are also in another group in that window."""
        return [sums.select(*GROUP_KEY, moved_cases="moved.cases") for sums in self._named(_MOVED)]

    def _sum_batch(self, rows: pl.DataFrame) -> _BatchSums:
        every_metric = [metric for metrics in self._metrics.values() for metric in metrics]
        batch, sums = PersonBatch(rows, self._spec.grains, every_metric, self._scale, self._further), _BatchSums()
        # Most people are always in the same groups: their sums are worked out once, and serve every attribute.
        settled, movers = batch.split(attribute_columns(self._spec))
        work = [(tuple(self._groups), settled, attribute_columns(self._spec))]
        for attribute in self._groups if len(movers) else ():
            columns = grouping_columns(self._spec, attribute)
            work.append(((attribute,), movers, columns))
            sums[(attribute,), _MOVED] = batch.moved_cases(movers, columns)
        for attributes, among, columns in work:
            for stratum, metrics in self._metrics.items():
                found = batch.pair_sums(among, [*columns, *filter(None, [stratum])], metrics)
                earlier = sums.get((attributes, stratum))  # with one attribute, both kinds of people share a key
                sums[attributes, stratum] = found if earlier is None else pl.concat([earlier, found])
        return sums

    def _add_up(self) -> None:
        parts = defaultdict(list, {key: [sums] for key, sums in self._sums.items()})
        for attributes, stratum in {key for sums in self._waiting for key in sums}:
            found = pl.concat(sums[attributes, stratum] for sums in self._waiting if (attributes, stratum) in sums)
            for attribute in attributes:
                grouped = found.join(self._groups[attribute], grouping_columns(self._spec, attribute))
                parts[attribute, stratum].append(grouped.drop(attribute_columns(self._spec), strict=False))
        figures = pl.selectors.contains(".")
        stacked = {key: pl.concat(own, how="diagonal") for key, own in parts.items()}  # their columns differ in order
        self._sums = {key: sums.group_by(~figures).agg(figures.sum()) for key, sums in stacked.items()}
        self._waiting = []

    def _figures(self, metric: Metric) -> dict[str, pl.Expr]:
        figures = {name: pl.col(f"{metric.name}.{name}").cast(pl.Float64) for name in PAIR_SUMS}
        for name in () if metric.is_rate else PAIR_SUMS[2:]:
            parts = (pl.col(f"{metric.name}.{name}.{position}") * place for position, place in enumerate(PLACES))
            is_scaled = metric.unit == "score"
            figures[name] = rollup.unscaled(figures[name], self._scale) if is_scaled else sum(parts, pl.lit(0.0))
        return figures

    def _named(self, stratum: Stratum) -> list[pl.DataFrame]:
        return [
            sums.with_columns(
                group_name=pl.Series(self._names[attribute]).gather(sums["group"]),
                grain=pl.Series(self._spec.grains).gather(sums["grain"]),
                attribute=pl.lit(attribute),
            )
            for (attribute, own), sums in self._sums.items()
            if own == stratum and sums.height
        ]
