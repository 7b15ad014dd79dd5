"""Lay out what a parity compares across all groups, in many windows at once: its metrics or its score bands."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from equita.pipeline.core.measure.assessability import VerdictRules, band_rate, verdict_obstacle
from equita.pipeline.core.measure.compare import Comparison, compare
from equita.pipeline.core.measure.count_arrays import (
    CountArrays,
    Sets,
    fraction,
    of_metric,
    people,
    person_column,
    take,
    to_arrays,
    total,
)
from equita.pipeline.core.measure.estimators import estimator_of
from equita.pipeline.core.measure.intervals import Flags, Floats, Integers
from equita.pipeline.core.measure.pairs import Pairs, Strata
from equita.schemas.metrics import Parity
from equita.schemas.spec import Spec
from equita.schemas.views.view import BAND_EDGES, GROUP_KEY, KEY
from equita.schemas.vocabulary import ALPHA, METRICS, Metric, Reason

BAND_MIN_CASES = 100
# In fewer cases than this, a band's outcome rate is too noisy to rule out `within`.
_BAND_MIN_INFORMATIVE_CASES = 10
EACH_QUANTITY = (..., None, slice(None))  # turns [..., group] into [..., quantity, group]


@dataclass(frozen=True)
class GroupComparison:
    """A parity's quantities, which are its metrics or its score bands. α is divided among them and among the pairs."""

    parity: Parity
    metrics: tuple[Metric, ...]  # for calibration, the one rate of every band
    names: NDArray[np.object_]  # [window, group]; None where a window has fewer groups than others
    cells: CountArrays  # likewise
    parts: CountArrays  # each [window, group, part]: a band, a segment, or the group to which it is made like
    rules: VerdictRules
    total_alpha: float

    def at(self, windows: Any) -> Self:
        """Return the comparison with this index in place of the axis of windows."""
        return replace(
            self, names=self.names[windows], cells=take(self.cells, windows), parts=take(self.parts, windows)
        )

    @property
    def by_band(self) -> bool:
        return not self.parity.metrics

    @cached_property
    def is_present(self) -> Flags:
        return np.asarray(self.names != np.array(None))

    @cached_property
    def quantities(self) -> tuple[Metric, CountArrays]:
        """One metric that stands for them all, and its cells as [window, quantity, group]."""
        first = self.metrics[0]
        if self.by_band:
            return first, {name: values.swapaxes(-1, -2) for name, values in self.parts.items()}
        columns = {
            "squares": [str(own.squares) for own in self.metrics],
            "quarantined": ["quarantined"] * len(self.metrics),
        }
        for figure in ("people", "pairs", "excess"):  # a metric that has no case lacks these
            columns[person_column(first, figure)] = [person_column(own, figure) for own in self.metrics]
        cells = {
            name: np.stack([self.cells.get(column, 0 * self.cells["n"]) for column in own], -2)
            for name, own in columns.items()
            if self.cells.keys() & own
        }
        cells["total"], cells["cases"] = np.stack([fraction(own, self.cells) for own in self.metrics], -2)
        return replace(first, numerator=("total",), denominator=("cases",), squares=first.squares and "squares"), cells

    @cached_property
    def cases(self) -> Floats:
        metric, cells = self.quantities
        return total(cells, metric.denominator)

    @property
    def min_cases(self) -> int:
        return max(self.rules.min_cases, estimator_of(self.metrics[0]).min_cases)

    @cached_property
    def compared(self) -> Flags:
        """The groups that have enough cases for a verdict, where another group has too."""
        enough = people(*self.quantities) >= self.min_cases
        return np.asarray(enough & (enough.sum(-1, keepdims=True) > 1))

    @cached_property
    def informative(self) -> Flags:
        """The groups that may be too small for a verdict, but can still rule out `within`."""
        return self.cases >= (_BAND_MIN_INFORMATIVE_CASES if self.by_band else 1)

    @property
    def unassessable_groups(self) -> Flags:
        """The groups that have enough mature cases for a verdict, but none in a denominator."""
        mature = np.minimum(self.cells["n"] - self.cells["immature"], people(METRICS["selection_rate"], self.cells))
        is_empty = (self.cases == 0).all(-2) if self.by_band else (self.cases == 0).any(-2)
        return np.asarray((mature >= self.min_cases) & is_empty)

    @cached_property
    def alpha(self) -> Floats:
        """As [window, 1, 1]."""
        groups = self.cells["groups"].max(-1) if "groups" in self.cells else self.is_present.sum(-1)
        quantities = self.compared.any(-1).sum(-1) if self.by_band else len(self.metrics)
        return np.asarray(self.total_alpha / np.maximum(quantities * groups * (groups - 1) / 2, 1))[..., None, None]

    def pairs(self, one: Integers, other: Integers) -> Comparison:
        """Compare the groups at these positions, as [window, quantity, pair]."""
        if self.parity.compare == "all":
            metric, cells = self.quantities
            return compare(metric, Pairs(cells, one, other, self.rules), self.alpha)
        windows, groups, parts = self.parts["n"].shape
        cells = {name: values.reshape(windows, 1, -1) for name, values in self.parts.items()}
        cell = np.arange(groups * parts).reshape(groups, parts)
        if self.parity.compare == "like_cases":
            return compare(self.metrics[0], Pairs(cells, cell[one, other], cell[other, one], self.rules), self.alpha)
        strata = Strata(Sets(np.arange(len(one)).repeat(parts)), Sets(cell.ravel() % parts), Sets(0 * cell.ravel()))
        within = Pairs(cells, cell[one].ravel(), cell[other].ravel(), self.rules, strata)
        return compare(self.metrics[0], within, self.alpha)


class WindowCounts(NamedTuple):
    """One attribute's groups in one window, or in several."""

    places: pl.DataFrame  # each group's key, with its `window` and its `position` there
    names: NDArray[np.object_]  # as in `GroupComparison`
    cells: CountArrays
    rules: VerdictRules

    @classmethod
    def of(cls, groups: pl.DataFrame, spec: Spec, attribute: str) -> "WindowCounts":
        return cls.of_cells(groups, to_arrays(groups, spec), VerdictRules.of(spec, attribute))

    @classmethod
    def of_cells(cls, groups: pl.DataFrame, cells: CountArrays, rules: VerdictRules) -> "WindowCounts":
        """`cells` are those of the rows of `groups`, which are in order of window."""
        key = [name for name in KEY if name in groups]
        window = Sets.of(groups, key).number if key else np.zeros(groups.height, int)
        at = window, np.arange(groups.height) - np.searchsorted(window, window)
        shape = window.max(initial=0) + 1, at[1].max(initial=0) + 1
        names, tables = np.full(shape, None), np.zeros((len(cells), *shape))
        names[at], tables[:, *at] = (
            groups["group_name"].to_numpy(),
            np.reshape(list(cells.values()), (len(cells), len(window))),
        )
        places = groups.select(*key, "group_name", window=at[0], position=at[1])
        return cls(places, names, dict(zip(cells, tables, strict=True)), rules)

    def comparison(self, parity: Parity, parts: pl.DataFrame, alpha: float = ALPHA) -> GroupComparison | Reason:
        """Return what the parity compares, or why this log cannot show it. `parts` are as `parts_of` gives them."""
        rules, metrics = self.rules, parity.metrics
        if not metrics and not (rules.score and rules.outcome):
            return Reason.NO_OUTCOME if rules.score else Reason.NO_SCORE
        if not metrics:
            metrics, rules = (band_rate(rules),), rules._replace(min_cases=max(rules.min_cases, BAND_MIN_CASES))
        if blocked := verdict_obstacle(metrics[0], rules):
            return blocked
        if parity.compare == "like_cases" and "absent" not in self.cells:  # counts that were not made from rows
            return Reason.ROWS_NOT_AT_HAND
        divided = self._divided(parity, parts, metrics[0]) if parity.compare != "all" or not parity.metrics else {}
        return GroupComparison(parity, metrics, self.names, self.cells, divided, rules, alpha)

    def _divided(self, parity: Parity, rows: pl.DataFrame, metric: Metric) -> CountArrays:
        """The metric's columns of `rows` as [window, group, part], with bands and segments in rising order."""
        key = [name for name in GROUP_KEY if name in rows and name in self.places]
        rows = rows.join(self.places.select(*key, "window", "position"), key, nulls_equal=True)
        if parity.compare == "like_cases":
            rows = rows.join(self.places.select("window", level="group_name", part="position"), ["window", "level"])
        else:
            rows = rows.with_columns(part=pl.col("level" if parity.metrics else "score_low").rank("dense") - 1)
        at = rows.select("window", "position", "part").to_numpy().T.astype(int)
        shape = *self.names.shape, self.names.shape[1] if parity.compare == "like_cases" else at[2].max(initial=0) + 1
        edges = [name for name in BAND_EDGES if name in rows]
        tables = {name: np.zeros(shape) for name in (*of_metric(dict.fromkeys(rows.columns), metric), *edges)}
        for name, table in tables.items():
            table[*at] = rows[name].to_numpy()
        return tables
