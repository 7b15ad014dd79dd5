"""Find any gap's course in the published counts."""

from datetime import date
from functools import cache, cached_property

import polars as pl

from equita.pipeline.core.count.names import group_key
from equita.pipeline.core.follow_up.course import Course
from equita.pipeline.core.measure.assessability import band_rate, verdict_obstacle
from equita.pipeline.core.measure.compare import Comparison, compare
from equita.pipeline.core.measure.doubts import with_doubts
from equita.pipeline.core.measure.gaps import against_reference
from equita.pipeline.core.measure.pairs import BANDS, CELLS_COMPARED, pair_up
from equita.pipeline.core.measure.summed_periods import PeriodCells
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
        # A run follows the register again after each change to it, and the counts stay as they are.
        self._tables_of, self._cells_of = cache(self._own_tables), cache(self._cells)
        self._course_of, self.from_references = cache(self._course), cache(self._from_references)

    def metric(self, gap: GapId) -> Metric | None:
        """None if today's settings cannot judge it."""
        spec = self.spec
        is_banded = gap.metric == CALIBRATION and spec.score and spec.outcome
        metric = band_rate(spec) if is_banded else spec.metrics.get(gap.metric or "")
        is_judged = metric and not verdict_obstacle(metric, spec) and gap.attribute in spec.groupings
        has_cells = {"within_segments": spec.segmented, "like_cases": metric in spec.like_metrics}
        return metric if is_judged and has_cells.get(gap.compare or "", True) and spec.dated else None

    def of(self, gap: GapId, until: date | None = None) -> Course | None:
        """None if it cannot be judged, or no month has both groups."""
        return self._course_of(gap, min(until or self._as_of, self._as_of))

    def _from_references(self, attribute: str, months: Period) -> dict[GapId, bool]:
        """Each group's gaps from the reference, and whether sampling alone puts them beyond in these months."""
        cells, found = self._cells_of(attribute, None, months), dict[GapId, bool]()
        rows, references = cells.of(None), cells.counts.references
        if references.get(attribute) not in rows["group_name"]:
            return found
        pairs = against_reference(rows, references, self.spec)
        for name, metric in self.spec.metrics.items():
            gap = GapId(attribute, None, references[attribute], name, metric.compare)
            if metric.primary and name != "base_rate" and self.metric(gap):
                beyond = compare(metric, pairs, ALPHA).beyond | (metric.compare == "within_segments")
                for group, is_beyond in zip(pairs.keys["group_name"], beyond, strict=True):
                    found[gap._replace(group_name=group)] = bool(is_beyond)
        return found

    def _course(self, gap: GapId, until: date) -> Course | None:
        if not (metric := self.metric(gap)):
            return None
        cells = self._cells_of(gap.attribute, gap.dimension, _EVERY_MONTH)
        due = cells.counts.group_counts.group_by("window_start").agg(pl.sum("immature")).rows()
        waits = metric.needs_outcomes or gap.metric == CALIBRATION
        usable = [month for month, immature in due if window_end(month, "month") <= until and not (waits and immature)]
        if not (monthly := self._compared(gap, metric, cells, _c("window_start").is_in(usable))):
            return None
        course = Course(*monthly, cache(lambda first, last: self._over(gap, metric, Period.of_months(first, last))))
        return course if course.months else None

    def _over(self, gap: GapId, metric: Metric, months: Period) -> Comparison | None:
        cells = self._cells_of(gap.attribute, gap.dimension, months)
        if not (compared := self._compared(gap, metric, cells, pl.lit(True))):
            return None
        row = {"grain": months.grain, "window_start": months.start, **gap._asdict(), "verdict": Verdict.WITHIN.value}
        is_doubted = with_doubts(pl.DataFrame([row]), cells.counts, self.spec)["verdict"].item() != Verdict.WITHIN
        return compared[1]._replace(overturned=compared[1].overturned | is_doubted)

    def _cells(self, attribute: str, dimension: str | None, period: Period) -> PeriodCells:
        cells = _MonthCells if period == _EVERY_MONTH else PeriodCells
        return cells(self._tables_of(attribute, dimension), period, self.spec)

    def _own_tables(self, attribute: str, dimension: str | None) -> Tables:
        own = dict(self._tables)
        for name, rows in own.items():
            if "grain" in rows and "attribute" in rows:
                in_dimension = _c("dimension").eq_missing(dimension) if "dimension" in rows else True
                own[name] = rows.filter(in_dimension, attribute=attribute)
        return own

    def _compared(
        self, gap: GapId, metric: Metric, cells: PeriodCells, windows: pl.Expr
    ) -> tuple[list[date], Comparison] | None:
        """The pair in each of the cells' windows that has both groups."""
        where = BANDS if gap.metric == CALIBRATION else gap.dimension or CELLS_COMPARED.get(gap.compare)
        rows = cells.of(where).filter(windows, True if gap.level is None else _c("level") == gap.level)
        spelled = {group_key(name): name for name in rows["group_name"].unique()}
        own, other = (pl.lit(spelled.get(group_key(name)), pl.String) for name in (gap.group_name, gap.reference))
        has_both = pl.all_horizontal((_c("group_name") == name).any().over("window_start") for name in (own, other))
        keys = rows.filter(has_both).select("window_start", "attribute").unique().sort("window_start")
        pairs = pair_up(keys.with_columns(group_name=own, reference=other), rows, self.spec, where)
        return (keys["window_start"].to_list(), compare(metric, pairs, ALPHA)) if keys.height else None
