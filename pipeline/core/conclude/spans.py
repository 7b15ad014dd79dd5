"""The cells of a period and of the longer spans that end with it, and the pairs of groups to compare in them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.conclude.periods import SPAN_MONTHS
from equita.pipeline.core.measure.assessability import VerdictRules
from equita.pipeline.core.measure.compare import Comparison, compare, with_weights
from equita.pipeline.core.measure.comparisons import BAND_MIN_CASES
from equita.pipeline.core.measure.count_arrays import (
    CountArrays,
    Runs,
    fraction,
    of_metric,
    people,
    take,
    to_arrays,
    total,
)
from equita.pipeline.core.measure.estimators import estimator_of, least_spread_column
from equita.pipeline.core.measure.intervals import Flags, Floats, ratio
from equita.pipeline.core.measure.summed_periods import BANDS, LIKE, SEGMENTS, PeriodCells
from equita.schemas.findings.ranked import Finding
from equita.schemas.periods import Period
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import ALPHA, Metric

LEVELS = "\0levels"  # those of all the dimensions
CELLS_COMPARED: dict[str | None, str] = {"within_segments": SEGMENTS, "like_cases": LIKE}
_CELL = ["attribute", "dimension", "level", "group_name"]
# Among more groups than this, only those at the extremes are paired: no other pair can decide a verdict.
_MAX_PAIRED = {None: 64, SEGMENTS: 64, LIKE: 64, BANDS: 24, LEVELS: 24}


class Pairs(NamedTuple):
    """One metric's comparisons in one kind of cells. The arrays are [span, pair], or [span, stratum of a pair]."""

    metric: Metric
    where: str | None  # None for whole groups; else SEGMENTS, LIKE, BANDS or LEVELS
    keys: pl.DataFrame  # attribute, dimension, level, group_name and other
    first: CountArrays
    second: CountArrays
    strata: Runs | None
    rules: VerdictRules
    possible: pl.DataFrame  # attribute, and the `pairs` that it has in all, those not at the extremes included

    def compared(self, alpha: Floats | float) -> Comparison:
        return compare(self.metric, self.first, self.second, alpha, self.rules, self.strata)


class Spans:
    """The spans, shortest first. `cells_of` gives any period's cells."""

    def __init__(self, periods: list[Period], cells_of: Callable[[Period], PeriodCells], spec: Spec) -> None:
        self.periods, self.cells_of, self._spec = periods, cells_of, spec
        self._tables: dict[str | None, tuple[pl.DataFrame, pl.DataFrame]] = {}

    def rows(self, finding: Finding) -> pl.DataFrame:
        """The cells of the finding's attribute in its months, in every level of its dimension."""
        assert finding.measure
        dimension = dimension_of(finding)
        own, longest = (
            self.cells_of(span).of(dimension).filter(attribute=finding.attribute)
            for span in (finding.period, self.periods[-1])
        )
        if finding.measure.unit != "amount" or finding.period == self.periods[-1]:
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

    def pairs(self, metric: Metric, where: str | None) -> Pairs:
        """Every two groups that have cases enough in the longest span, and any in the last year."""
        keys, cells = self._cells(metric, None if where in (SEGMENTS, LIKE) else where)
        rules = VerdictRules.of(self._spec, keys["attribute"])
        rules = rules._replace(min_cases=max(rules.min_cases, BAND_MIN_CASES)) if where == BANDS else rules
        sets = Runs.of(keys, _CELL[:-1])
        recent = max(2, sum(span.months <= min(SPAN_MONTHS) for span in self.periods))
        eligible = (people(metric, cells).max(0) >= rules.min_cases) & (cells["n"][:recent].sum(0) > 0)
        if where == LEVELS:  # a model version or a branch that decides no more is no finding
            eligible &= sets.each(sets.sum(cells["n"][0])) > 0
        groups = sets.sum(1.0 * eligible)
        possible = keys.select("attribute")[sets.first].with_columns(pairs=groups * (groups - 1) / 2)
        if (crowded := sets.each(groups > _MAX_PAIRED[where])).any():
            eligible &= ~crowded | _at_the_extremes(metric, cells, sets, eligible, _MAX_PAIRED[where] // 8)
        own = keys.with_row_index("first").with_columns(set=sets.number).filter(eligible)
        paired = own.join(own.select("set", second="first", other="group_name"), "set").filter(
            pl.col("first") < pl.col("second")
        )
        paired, strata = paired.sort("first", "second"), None
        rules, rows = rules.at(paired["first"].to_numpy()), paired
        if where == SEGMENTS:
            keys, cells = self._cells(metric, SEGMENTS)
            cells = with_weights(metric, cells, Runs.of(keys, ["attribute", "level"]), Runs.of(keys, ["attribute"]))
            parts, rows = (
                keys.drop("dimension").with_row_index("row"),
                paired.select("attribute", "group_name", "other").with_row_index("pair"),
            )
            rows = rows.join(parts.rename({"row": "first"}), ["attribute", "group_name"])
            rows = rows.join(
                parts.rename({"row": "second", "group_name": "other"}), ["attribute", "other", "level"]
            ).sort("pair", "first")
            shared = rows["pair"].unique(maintain_order=True).to_numpy()
            paired, rules, strata = paired[shared], rules.at(shared), Runs.of(rows, ["pair"])
        if where == LIKE:
            keys, cells = self._cells(metric, LIKE)
            own = keys.with_row_index("first").select("first", "attribute", "group_name", other="level")
            turned = own.select("attribute", second="first", group_name="other", other="group_name")
            pair = ["attribute", "group_name", "other"]
            rows = paired.drop("first", "second").join(own.join(turned, pair), pair).sort("first")
            paired, rules = rows, VerdictRules.of(self._spec, rows["attribute"])
        first, second = (take(cells, (..., rows[side].to_numpy())) for side in ("first", "second"))
        return Pairs(metric, where, paired.select(*_CELL, "other"), first, second, strata, rules, possible)

    def _cells(self, metric: Metric, where: str | None) -> tuple[pl.DataFrame, CountArrays]:
        """Each cell's key, and the metric's columns as [span, cell]."""
        keys, rows = self._table(where)
        cells, at = {}, (rows["span"].to_numpy(), rows["cell"].to_numpy())
        for name in of_metric(dict.fromkeys(rows.columns, np.zeros(0)), metric):
            cells[name] = np.zeros((len(self.periods), keys.height))
            cells[name][at] = rows[name].fill_null(0).to_numpy()
        if metric.unit == "amount":  # a few cases that miss the tail also vary little, and would look like a sure gap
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


def _at_the_extremes(metric: Metric, cells: CountArrays, sets: Runs, eligible: Flags, most: int) -> Flags:
    """Flag the groups that have, in some span, one of their set's highest or lowest ends of an interval."""
    _, low, high = estimator_of(metric).estimate(cells, ALPHA)
    scores = np.where(eligible, np.nan_to_num(np.concatenate([low, -low, high, -high]), nan=np.inf), np.inf)
    ranks = pl.DataFrame(scores.T).select(pl.all().rank("ordinal").over(pl.Series(sets.number)))
    return np.asarray(ranks.to_numpy().min(1) <= most)
