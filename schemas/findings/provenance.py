"""The types of what a report says about itself: its periods, the figures restated, and the rows behind it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from equita.schemas.hiding import Restatement
from equita.schemas.periods import Period
from equita.schemas.views.loading import LoadRow
from equita.schemas.views.view import GroupRow


@dataclass(frozen=True)
class EditionSection:
    as_of: date
    period: Period
    outcome_period: Period
    unfinished: bool  # the period ends after `as_of`
    days: tuple[date, date] | None  # the first and last decision, when the period is the whole log
    restatements: tuple[Restatement, ...]  # verdicts before counts


@dataclass(frozen=True)
class LoadsSection:
    kinds: tuple[str, ...]  # decisions, then any outcomes that arrive apart
    steps: Mapping[str, tuple[int | None, ...]]  # the columns of `reconciliation` worth a row, each by kind
    files: tuple[LoadRow, ...]  # the refused ones first, then the unloaded, then the newest
    refused: tuple[str, ...]  # and not loaded since
    held_back: tuple[str, ...]  # likewise, because they would correct too many rows; not among `refused`
    unloaded: tuple[str, ...]  # likewise
    counted: int  # rows
    set_aside: int  # rows still in quarantine
    cases_set_aside: int | None  # when log.count makes them more than the rows
    by_reason: Mapping[str, int]
    by_group: Mapping[str, list[tuple[str, int]]]  # by attribute, each group's rows, the most first
    hardest_hit: GroupRow | None  # a group that loses a notably larger share of its cases than the log does
    notable_quarantine: bool
