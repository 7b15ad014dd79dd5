"""`Doubt`: what a standing warning about the data leaves in doubt. No verdict that it covers is firm."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date

import polars as pl

from equita.schemas.views.counts import DOUBTS


@dataclass(frozen=True)
class Doubt:
    kind: str  # the warning's
    metrics: tuple[str, ...] = ()  # as published: `ppv`, `amount:tasso`, `stage:cv`. Empty for all
    attribute: str | None = None  # with its intersections. None for all
    setting: str | None = None  # the one that settles it; None if the file must be mended
    since: date | None = None  # it covers only the periods that reach this day
    only_within: bool = False  # it leaves `beyond` as it is


def doubts_view(doubts: Iterable[Doubt]) -> pl.DataFrame:
    """The view `doubts`, with a row for each metric."""
    rows = (vars(doubt) | {"metric": metric} for doubt in doubts for metric in doubt.metrics or (None,))
    return DOUBTS.frame(rows).unique(maintain_order=True)
