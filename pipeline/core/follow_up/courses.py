"""Find any gap's course in the published counts."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl

from equita.pipeline.core.conclude.search import band_rate
from equita.pipeline.core.conclude.spans import CELLS_COMPARED
from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.follow_up.course import Course
from equita.pipeline.core.measure.assessability import VerdictRules, verdict_obstacle
from equita.pipeline.core.measure.compare import Comparison, compare, with_weights
from equita.pipeline.core.measure.count_arrays import Runs, take, to_arrays
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.summed_periods import BANDS, PeriodCells
from equita.schemas.counts import Counts
from equita.schemas.follow_up import CALIBRATION, GapId
from equita.schemas.periods import Period, window_end
from equita.schemas.spec import Spec
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import ALPHA, Metric, Verdict

_c = pl.col
_EVERY_MONTH = Period("month")


class _MonthCells(PeriodCells):
    """The cells of every month, told apart by `window_start`."""

    @cached_property
    def counts(self) -> Counts:
        return Counts.from_tables(self.tables)

    @cached_property
    def tables(self) -> Tables:
        return {name: rows.filter(grain="month") if "grain" in rows else rows for name, rows in self._published.items()}


class Courses:
    """`tables` are as counted. Only the months that are over by `as_of` count."""

    def __init__(self, tables: Tables, spec: Spec, as_of: date) -> None:
        names = {*Counts.from_tables(tables).tables, "breakdown_counts", "breakdown_sums"}
        self._tables, self.spec, self._as_of = {name: tables[name] for name in names}, spec, as_of
        self._cells: dict[tuple[str, str | None, Period], PeriodCells] = {}
        self._courses: dict[tuple[GapId, date], Course | None] = {}

    def metric(self, gap: GapId) -> Metric | None:
        """None if today's settings cannot judge it."""
        spec = self.spec
        metric = band_rate(spec) if gap.metric == CALIBRATION else spec.metrics.get(gap.metric or "")
        is_judged = metric and not verdict_obstacle(metric, spec) and gap.attribute in spec.groupings
        has_cells = {"within_segments": spec.segmented, "like_cases": metric in spec.like_metrics}.get(
            gap.compare or "", True
        )
        return metric if is_judged and has_cells and spec.dated else None

    def of(self, gap: GapId, until: date | None = None) -> Course | None:
        """None if it cannot be judged, or no month has both groups."""
        key = gap, min(until or self._as_of, self._as_of)
        if key not in self._courses:
            self._courses[key] = self._course(*key)
        return self._courses[key]

    def from_references(self, attribute: str, metric: Metric, months: Period) -> Iterator[tuple[GapId, bool]]:
        """Each group's gap from the reference, and whether sampling alone puts it beyond in these months."""
        cells = self._cells_of(GapId(attribute, None, None, None), months)
        rows, reference = cells.of(None), cells.counts.references.get(attribute)
        if reference in rows["group_name"]:
            arrays, names = to_arrays(rows, self.spec), rows["group_name"].to_list()
            theirs = take(arrays, np.full(len(names), names.index(reference)))
            beyond = compare(metric, arrays, theirs, ALPHA, VerdictRules.of(self.spec, attribute)).beyond
            for name, is_beyond in zip(names, beyond | (metric.compare == "within_segments"), strict=True):
                if name != reference:
                    yield GapId(attribute, name, reference, metric.name, metric.compare), bool(is_beyond)

    def _course(self, gap: GapId, until: date) -> Course | None:
        if not (metric := self.metric(gap)):
            return None
        cells = self._cells_of(gap, _EVERY_MONTH)
        due = cells.counts.group_counts.group_by("window_start").agg(pl.sum("immature")).rows()
        waits = metric.needs_outcomes or gap.metric == CALIBRATION
        usable = [month for month, immature in due if window_end(month, "month") <= until and not (waits and immature)]
        if not (monthly := self._compared(gap, metric, cells, _c("window_start").is_in(usable))):
            return None
        course = Course(*monthly, lambda first, last: self._over(gap, metric, Period.of_months(first, last)))
        return course if course.months else None

    def _over(self, gap: GapId, metric: Metric, months: Period) -> Comparison | None:
        cells = self._cells_of(gap, months)
        if not (compared := self._compared(gap, metric, cells, pl.lit(True))):
            return None
        row = {"grain": months.grain, "window_start": months.start, **gap._asdict(), "verdict": Verdict.WITHIN.value}
        is_doubted = with_doubts(pl.DataFrame([row]), cells.counts, self.spec)["verdict"].item() != Verdict.WITHIN
        return compared[1]._replace(overturned=compared[1].overturned | is_doubted)

    def _cells_of(self, gap: GapId, period: Period) -> PeriodCells:
        if (key := (gap.attribute, gap.dimension, period)) not in self._cells:
            own = dict(self._tables)
            for name, rows in own.items():
                if "grain" in rows and "attribute" in rows:
                    in_dimension = _c("dimension").eq_missing(gap.dimension) if "dimension" in rows else True
                    own[name] = rows.filter(in_dimension, attribute=gap.attribute)
            self._cells[key] = (_MonthCells if period == _EVERY_MONTH else PeriodCells)(own, period, self.spec)
        return self._cells[key]

    def _compared(
        self, gap: GapId, metric: Metric, cells: PeriodCells, windows: pl.Expr
    ) -> tuple[list[date], Comparison] | None:
        """The pair in each of the cells' windows that has both groups."""
        is_within = gap.compare == "within_segments" and not gap.dimension
        rows = cells.of(BANDS if gap.metric == CALIBRATION else gap.dimension or CELLS_COMPARED.get(gap.compare))
        rows = rows.filter(windows, True if gap.level is None else _c("level") == gap.level)
        rows, key = rows.sort("window_start", maintain_order=True).with_row_index("row"), ["window_start"]
        spelled = {group_key(name): name for name in rows["group_name"].unique()}
        pair = [spelled.get(group_key(name)) for name in (gap.group_name, gap.reference)]
        first, second = (
            rows.filter(_c("group_name").eq_missing(name), gap.compare != "like_cases" or _c("level").eq_missing(other))
            for name, other in (pair, pair[::-1])
        )
        both = first.join(second, key + ["level"] * is_within, maintain_order="left")
        if both.is_empty():
            return None
        arrays = to_arrays(rows, self.spec)
        if is_within:
            arrays = with_weights(metric, arrays, Runs.of(rows, [*key, "level"]), Runs.of(rows, key))
        own, other = (take(arrays, both[side].to_numpy()) for side in ("row", "row_right"))
        rules, strata = VerdictRules.of(self.spec, gap.attribute), Runs.of(both, key) if is_within else None
        months = both["window_start"].unique(maintain_order=True).to_list()
        return months, compare(metric, own, other, ALPHA, rules, strata)
