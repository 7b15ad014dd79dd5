"""What the monitor's tests return: candidate alerts, which the alert register then stores or matches to open ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from equita.schemas.alerts import Direction, Kind, LoopSign, Obstacle, Shape
from equita.schemas.text import fold

SeriesKey = tuple[str, ...]
# For each series whose alert a person closed: the last day that the monitor had seen by then.
Restarts = Mapping[SeriesKey, date]


def alert_key(kind: str, attribute: str | None = None, group: str | None = None, about: str | None = None) -> SeriesKey:
    """Return the key of what one alert is about. It is folded, since a group's spelling can change."""
    return tuple(fold(part or "") for part in (kind, attribute, group, about))


class EvidenceItem(NamedTuple):
    evidence: LoopSign
    value: float
    threshold: float

    @property
    def holds(self) -> bool:
        return self.value >= self.threshold


@dataclass(frozen=True)
class AlertCandidate:
    """A test's result in the first window where its evidence sufficed. The fields are columns of the `alerts` view."""

    kind: Kind
    raised_in: date | None
    last_seen_in: date | None
    attribute: str | None = None
    group_name: str | None = None
    reference: str | None = None
    metric: str | None = None
    criterion: str | None = None
    shape: Shape | None = None
    direction: Direction | None = None
    started_in: date | None = None
    value_before: float | None = None
    value_after: float | None = None
    gap_before: float | None = None
    gap_after: float | None = None
    tolerance: float | None = None
    min_ratio: float | None = None
    ratio: float | None = None
    compare: str | None = None
    evidence: tuple[EvidenceItem, ...] = ()


class Checked(NamedTuple):
    """What one check of one attribute found, and how far it reached: no alert is not an all-clear."""

    check: str
    candidates: list[AlertCandidate]
    # The groups that it tested against the reference at its last look, or their number with it; or why it tested none.
    tested: set[int] | int | Obstacle


def earliest(candidates: Sequence[AlertCandidate]) -> AlertCandidate:
    """Merge the candidates that different tests raised for one series into the earliest."""
    first = min(candidates, key=lambda candidate: candidate.raised_in or date.min)
    last_seen = max(candidate.last_seen_in or date.min for candidate in candidates)
    shapes = (candidate.shape for candidate in candidates if candidate.shape and first.kind == Kind.DRIFT)
    return replace(first, last_seen_in=last_seen, shape=first.shape or next(shapes, None))


def direction_of(change: float) -> Direction:
    return Direction.UP if change > 0 else Direction.DOWN
