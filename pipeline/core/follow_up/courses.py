"""Find any gap's course in the published counts."""

from collections.abc import Iterator
from datetime import date
from functools import cached_property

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
        self._cells: dict[tuple[str, str | None, Period], PeriodCells] = {}
        self._courses: dict[tuple[GapId, date], Course | None] = {}

    def metric(self, gap: GapId) -> Metric | None:
        """None if today's settings cannot judge it."""
        spec = self.spec
        metric = (
            band_rate(spec)
            if gap.metric == CALIBRATION and spec.score and spec.outcome
            else spec.metrics.get(gap.metric or "")
        )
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
        rows, references = cells.of(None), cells.counts.references
        if references.get(attribute) in rows["group_name"]:
            pairs = against_reference(rows, references, self.spec)
            beyond = compare(metric, pairs, ALPHA).beyond | (metric.compare == "within_segments")
            for name, is_beyond in zip(pairs.keys["group_name"], beyond, strict=True):
                yield GapId(attribute, name, references[attribute], metric.name, metric.compare), bool(is_beyond)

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
        where = BANDS if gap.metric == CALIBRATION else gap.dimension or CELLS_COMPARED.get(gap.compare)
        rows = cells.of(where).filter(windows, True if gap.level is None else _c("level") == gap.level)
        spelled = {group_key(name): name for name in rows["group_name"].unique()}
        own, other = (pl.lit(spelled.get(group_key(name)), pl.String) for name in (gap.group_name, gap.reference))
        has_both = pl.all_horizontal((_c("group_name") == name).any().over("window_start") for name in (own, other))
        keys = rows.filter(has_both).select("window_start", "attribute").unique().sort("window_start")
        pairs = pair_up(keys.with_columns(group_name=own, reference=other), rows, self.spec, where)
        return (keys["window_start"].to_list(), compare(metric, pairs, ALPHA)) if keys.height else None
