"""The cells of a period and of the longer spans that end with it, and the pairs of groups to compare in them."""

from collections.abc import Callable, Collection

import numpy as np
import polars as pl

from equita.pipeline.core.conclude.periods import SPAN_MONTHS
from equita.pipeline.core.measure.all_pairs import BAND_MIN_CASES
from equita.pipeline.core.measure.count_arrays import (
    CountArrays,
    Sets,
    fraction,
    of_metric,
    people,
    take,
    to_arrays,
    total,
)
from equita.pipeline.core.measure.estimators import estimator_of, least_spread_column
from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.pipeline.core.measure.pairs import BANDS, CELLS_COMPARED, LIKE, SEGMENTS, Pairs, pair_up
from equita.pipeline.core.measure.summed_periods import PeriodCells
from equita.schemas.findings.ranked import Finding
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA, Metric

LEVELS = "\0levels"  # those of all the dimensions
_CELL = ["attribute", "dimension", "level", "group_name"]
# Among more groups than this, only those at the extremes are paired: no other pair can decide a verdict.
_MAX_PAIRED = {None: 64, SEGMENTS: 64, LIKE: 64, BANDS: 24, LEVELS: 24}


class Spans:
    """The spans, from the `period` itself to the longest. `cells_of` gives any period's cells."""

    def __init__(self, periods: list[Period], cells_of: Callable[[Period], PeriodCells], spec: Spec) -> None:
        self.period, self.periods, self.cells_of, self._spec = periods[0], periods, cells_of, spec
        self._tables: dict[str | None, tuple[pl.DataFrame, pl.DataFrame]] = {}

    def rows(self, finding: Finding) -> pl.DataFrame:
        """The cells of the finding's attribute in its months, in every level of its dimension."""
        assert finding.measure
        dimension = dimension_of(finding)
        own, longest = (
            self.cells_of(span).of(dimension).filter(attribute=finding.attribute)
            for span in (finding.period, self.periods[-1])
        )
        if not finding.measure.skewed or finding.period == self.periods[-1]:
            return own
        key = ["group_name", *["level"] * bool(dimension)]
        spread = longest.select(key).with_columns(
            each=_variance_of_a_case(finding.measure, to_arrays(longest, self._spec))
        )
        least = pl.col("each").fill_null(0) * pl.sum_horizontal(finding.measure.denominator)
        return (
            own.join(spread, key, "left", maintain_order="left")
            .with_columns(least.alias(least_spread_column(finding.measure)))
            .drop("each")
        )

    def largest_share(self, attribute: str, groups: Collection[str]) -> float:
        """That of the attribute's cases which these groups have, in any span."""
        share = pl.col("n").filter(pl.col("group_name").is_in(list(groups))).sum() / pl.sum("n")
        cells = (self.cells_of(span).of(None).filter(attribute=attribute) for span in self.periods)
        return float(max(rows.select(share).item() for rows in cells))

    def pairs(self, metric: Metric, where: str | None) -> tuple[Pairs, float]:
        """Every two groups that have cases enough in the longest span, and any in the last year, as [span, pair].

        Also returns how many there are, with those that are left out as not at the extremes.
        """
        keys, cells = self._cells(metric, None if where in (SEGMENTS, LIKE) else where)
        min_cases, sets = max(self._spec.min_cases, BAND_MIN_CASES * (where == BANDS)), Sets.of(keys, _CELL[:-1])
        recent = max(2, sum(span.months <= min(SPAN_MONTHS) for span in self.periods))
        eligible = (people(metric, cells).max(0) >= min_cases) & (cells["n"][:recent].sum(0) > 0)
        if where == LEVELS:  # a model version or a branch that decides no more is no finding
            eligible &= sets.each(sets.sum(cells["n"][0])) > 0
        groups = sets.sum(1.0 * eligible)
        if (crowded := sets.each(groups > _MAX_PAIRED[where])).any():
            eligible &= ~crowded | _at_the_extremes(metric, cells, sets, eligible, _MAX_PAIRED[where] // 8)
        own = keys.with_columns(set=sets.number).filter(eligible)
        paired = own.join(own.select("set", reference="group_name"), "set", maintain_order="left_right")
        paired = paired.filter(pl.col("group_name") < pl.col("reference")).drop("set")
        keys, cells = self._cells(metric, where) if where in (SEGMENTS, LIKE) else (keys, cells)
        pairs = pair_up(paired, keys, self._spec, where, cells)
        return pairs._replace(rules=pairs.rules._replace(min_cases=min_cases)), float(groups @ (groups - 1) / 2)

    def _cells(self, metric: Metric, where: str | None) -> tuple[pl.DataFrame, CountArrays]:
        """Each cell's key, and the metric's columns as [span, cell]."""
        keys, rows = self._table(where)
        cells, at = {}, (rows["span"].to_numpy(), rows["cell"].to_numpy())
        for name in of_metric(dict.fromkeys(rows.columns), metric):
            cells[name] = np.zeros((len(self.periods), keys.height))
            cells[name][at] = rows[name].fill_null(0).to_numpy()
        if metric.skewed:  # a few cases that miss the tail also vary little, and would look like a sure gap
            each = _variance_of_a_case(metric, take(cells, -1))
            cells[least_spread_column(metric)] = each * total(cells, metric.denominator)
        return keys, cells

    def _table(self, where: str | None) -> tuple[pl.DataFrame, pl.DataFrame]:
        if where not in self._tables:
            each = (self.cells_of(span) for span in self.periods)
            frames = (cells.levels if where == LEVELS else cells.of(where) for cells in each)
            blank = pl.DataFrame(schema=dict.fromkeys(_CELL, pl.String))
            rows = pl.concat(
                [blank, *(own.with_columns(span=at) for at, own in enumerate(frames))], how="diagonal_relaxed"
            )
            keys = rows.select(_CELL).unique().sort(_CELL)
            self._tables[where] = keys, rows.join(keys.with_row_index("cell"), _CELL, nulls_equal=True)
        return self._tables[where]


def dimension_of(finding: Finding) -> str | None:
    """The cells that a finding rests on, as `PeriodCells.of` names them."""
    if finding.band is not None:
        return BANDS
    return finding.level.dimension if finding.level else CELLS_COMPARED.get(finding.compare)


def _variance_of_a_case(metric: Metric, cells: CountArrays) -> Floats:
    (summed, cases), squares = fraction(metric, cells), cells[str(metric.squares)]
    return np.nan_to_num(ratio(np.maximum(squares - ratio(summed**2, cases), 0), cases))


def _at_the_extremes(metric: Metric, cells: CountArrays, sets: Sets, eligible: Flags, most: int) -> Flags:
    """Flag the groups that have, in some span, one of their set's highest or lowest ends of an interval."""
    _, low, high = estimator_of(metric).estimate(cells, ALPHA)
    scores = np.where(eligible, np.nan_to_num(np.concatenate([low, -low, high, -high]), nan=np.inf), np.inf)
    ranks = pl.DataFrame(scores.T).select(pl.all().rank("ordinal").over(pl.Series(sets.number)))
    return np.asarray(ranks.to_numpy().min(1) <= most)
