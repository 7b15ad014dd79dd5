"""The type of what a report says about the rows behind it."""

from collections.abc import Mapping
from dataclasses import dataclass

from equita.schemas.views.loading import LoadRow
from equita.schemas.views.view import GroupRow


@dataclass(frozen=True)
class LoadsSection:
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
