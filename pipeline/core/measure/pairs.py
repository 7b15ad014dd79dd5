"""Find the cells of the two groups of each pair: whole, in one level, within segments or as like cases."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.count_arrays import CountArrays, Sets, of_metric, take, to_arrays
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.schemas.spec import Spec
from equita.schemas.views.view import KEY
from equita.schemas.vocabulary import Metric

# Dimensions that no column can be named as: the segments taken together, the score bands, and like cases.
SEGMENTS, BANDS, LIKE = "\0segments", "\0bands", "\0like"
CELLS_COMPARED: dict[str | None, str] = {"within_segments": SEGMENTS, "like_cases": LIKE}


class Strata(NamedTuple):
    pair: Sets  # of the positions in `Pairs.first` and `Pairs.second`
    segment: Sets  # of the cells: those of all groups in one segment
    whole: Sets  # and in all segments


class Pairs(NamedTuple):
    """Pairs of cells, which lie along the arrays' last axis. With `strata`, a pair of groups has several."""

    cells: CountArrays
    first: Integers
    second: Integers
    rules: VerdictRules
    strata: Strata | None = None
    keys: pl.DataFrame = pl.DataFrame()  # a row for each pair of groups

    @classmethod
    def of_sides(cls, first: CountArrays, second: CountArrays, rules: VerdictRules) -> "Pairs":
        """Each position of `first` with that of `second`."""
        cells = {name: np.concatenate([first[name], second[name]], -1) for name in first}
        own, other = np.arange(next(iter(cells.values())).shape[-1]).reshape(2, -1)
        return cls(cells, own, other, rules)

    def sides(self, values: Any) -> list[Any]:
        """From a value for each cell, that of the first and of the second of each pair."""
        return [values.take(self.first, -1), values.take(self.second, -1)]

    def side_cells(self, *metrics: Metric) -> list[CountArrays]:
        return [take(of_metric(self.cells, *metrics), (..., side)) for side in (self.first, self.second)]

    def by_cell(self, values: Floats | float) -> Floats | float:
        """From a value for each pair, that of each cell. The pairs that share a cell must agree."""
        if np.shape(values)[-1:] in ((), (1,)):
            return values
        each = np.full(next(iter(self.cells.values())).shape[-1], np.nan)
        each[self.first] = each[self.second] = self.strata.pair.each(values) if self.strata else values
        return each

    def apart(self, metric: Metric, among: Flags | slice = slice(None)) -> "Pairs":
        """Some of the pairs, which have no strata, so that no two share a cell."""
        some = self._replace(first=self.first[among], second=self.second[among])
        first, second = some.side_cells(metric)
        return Pairs.of_sides(first, second, self.rules.at(among))


def pair_up(
    keys: pl.DataFrame, rows: pl.DataFrame, spec: Spec, where: str | None = None, cells: CountArrays | None = None
) -> Pairs:
    """Pair each `group_name` of `keys` with its `reference`, in the window and level that `keys` give.

    `where` says what `rows` are: in SEGMENTS and LIKE, their `level` is the segment or the other group. `cells` are
    their arrays, if these are not their own columns. A group that has no row gets a cell of zeros.
    """
    is_divided = where in (SEGMENTS, LIKE)
    shared = [name for name in (*KEY, *("dimension", "level") * (not is_divided)) if name in keys and name in rows]
    places = rows.select(*shared, "group_name", *["level"] * is_divided).with_row_index("cell")
    found = keys.select(*shared, "group_name", "reference").with_row_index("pair")
    for side, own, other in (("first", "group_name", "reference"), ("second", "reference", "group_name")):
        named = places.rename({"cell": side, "group_name": own} | ({"level": other} if where == LIKE else {}))
        on = [name for name in named.columns if name in found]
        found = found.join(named, on, "left", nulls_equal=True, maintain_order="left_right")
    if where == SEGMENTS:
        found = found.filter(pl.col("second").is_not_null() | (pl.count("second").over("pair") == 0))
    cells = cells or to_arrays(rows, spec)
    if found["first"].has_nulls() or found["second"].has_nulls():
        cells = {name: np.insert(values, rows.height, 0, -1) for name, values in cells.items()}
        places = pl.concat([places, places.clear(1)])
    first, second = (found[side].fill_null(rows.height).to_numpy().astype(int) for side in ("first", "second"))
    strata = None
    if where == SEGMENTS:
        strata = Strata(Sets(found["pair"].to_numpy()), Sets.of(places, [*shared, "level"]), Sets.of(places, shared))
    return Pairs(cells, first, second, VerdictRules.of(spec, keys["attribute"]), strata, keys)
