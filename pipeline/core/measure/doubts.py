"""Withhold the verdicts that rest on a guess: on data that may be misread, or on few matches to the registry."""

from collections.abc import Callable
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from equita.schemas.counts import Counts
from equita.schemas.periods import SHORT_GRAINS, Period, window_end
from equita.schemas.spec import Spec
from equita.schemas.views.counts import DOUBTS, DoubtRow
from equita.schemas.views.view import KEY, WINDOW
from equita.schemas.vocabulary import CRITERIA, METRICS, Reason, Verdict

_c = pl.col
_OPEN = (Verdict.WITHIN.value, Verdict.INCONCLUSIVE.value)


def few_matched_keys(registry_matches: pl.DataFrame, spec: Spec) -> set[tuple[Any, ...]]:
    """The grain, window and attribute of each verdict that rests on too few matches: the others may be of any group."""
    windows = registry_matches.filter("too_few").select(WINDOW).rows()
    return {(*window, attribute) for window in windows for attribute in spec.registry_groupings}


def with_doubts(rows: pl.DataFrame, counts: Counts, spec: Spec, subject: str = "metric") -> pl.DataFrame:
    """A view's rows, inconclusive where a doubt covers them. Column `subject` has their metric or criterion."""
    few_matched, doubts = few_matched_keys(counts.registry_matches, spec), DOUBTS.rows({DOUBTS.name: counts.doubts})
    if rows.is_empty() or not (few_matched or doubts):
        return rows
    keys = rows.select(KEY).with_row_index().group_by(KEY).agg("index").rows()

    def among(covers: Callable[..., bool]) -> pl.Series:
        flags = np.zeros(rows.height, bool)
        for *key, positions in keys:
            flags[positions] = covers(*key)
        return pl.Series(flags)

    withheld = [(among(lambda *key: key in few_matched) & rows["verdict"].is_in(_OPEN), Reason.FEW_MATCHED)]
    for doubt in doubts:
        covered = among(partial(_covers, doubt, spec)) & rows["verdict"].is_in(
            [*_OPEN, *[Verdict.BEYOND.value] * (not doubt.only_within)]
        )
        withheld.append(
            (covered & rows[subject].is_in(_subjects(doubt.metric)) if doubt.metric else covered, Reason.DOUBTFUL_DATA)
        )
    for flags, reason in withheld:
        changes = {"verdict": Verdict.INCONCLUSIVE.value, "reason": reason.value, "cases_needed": None}
        changed = (
            pl.when(flags).then(pl.lit(to)).otherwise(name).alias(name) for name, to in changes.items() if name in rows
        )
        rows = rows.with_columns(changed)
    return rows


def _covers(doubt: DoubtRow, spec: Spec, grain: Any, start: date | None, attribute: str) -> bool:
    end = start and (window_end(start, grain) if grain in SHORT_GRAINS else Period(grain, start).end)
    return doubt.attribute in (None, *spec.groupings[attribute]) and not (doubt.since and end and end < doubt.since)


def _subjects(metric: str) -> list[str]:
    """The metric, its complement, and the criteria that compare it."""
    complements = (name for name, other in METRICS.items() if other.restates == metric)
    return [metric, *complements, *(name for name, criterion in CRITERIA.items() if metric in criterion.metrics)]
