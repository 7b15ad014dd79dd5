"""Cut a gap's spans where a remedy took effect, or where it closed, so that the months before colour no page."""

from collections.abc import Iterator, Sequence
from datetime import date

import numpy as np
import polars as pl

from equita.pipeline.core.measure.intervals import Flags
from equita.schemas.follow_up import Change
from equita.schemas.periods import Period, first_month
from equita.schemas.spec import Spec
from equita.schemas.views.follow_up import FOLLOW_UP, FollowUp
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import Metric

_c = pl.col


def cut_days(tables: Tables) -> list[date]:
    return [day for day, _ in _cuts(tables)]


def since_cuts(metric: Metric, pairs: pl.DataFrame, spans: Sequence[Period], tables: Tables, spec: Spec) -> Flags:
    """Flag, as [span, pair], the period itself and the spans that start no earlier than the pair's cuts.

    A cut covers its group's gaps, those of the intersections with its attribute, and for a pocket only its level. An
    amount has its own. Other gaps keep their months, or a remedy for one could wipe out the evidence of another.
    """
    allowed = np.ones((len(spans), pairs.height), bool)
    for day, row in _cuts(tables):
        is_apart = metric.has_unit or spec.metric(row.metric or "").has_unit
        if not spans[0].end or day > spans[0].end or (is_apart and row.metric != metric.name):
            continue
        crossed = [name for name, parts in spec.groupings.items() if parts[1:] and row.attribute in parts]
        covered = (_c("attribute") == row.attribute) & pl.any_horizontal(
            _c("group_name", "reference") == row.group_name
        )
        covered |= _c("attribute").is_in(crossed)
        if row.dimension:
            covered &= _c("dimension").eq_missing(row.dimension) & _c("level").eq_missing(row.level)
        older = [at > 0 and (span.start or day) < day for at, span in enumerate(spans)]
        allowed &= ~np.outer(older, pairs.select(covered.fill_null(False)).to_series().to_numpy())
    return allowed


def _cuts(tables: Tables) -> Iterator[tuple[date, FollowUp]]:
    for row in FOLLOW_UP.rows(tables, side_effect=False):
        if day := row.first_day if row.result == Change.RESOLVED else row.applied_on:
            yield first_month(day), row
