"""The codes of what people decide about an incident and of what comes of it, and the identity of a gap."""

import hashlib
from enum import StrEnum
from typing import Any, NamedTuple

from equita.schemas.text import fold

FINDING = "finding"  # the `kind` of an incident that has no alert
CALIBRATION = "calibration"  # the `metric` of a gap within a score band


class Action(StrEnum):
    ACCEPT = "accept"
    REMEDY = "remedy"
    WITHDRAW = "withdraw"  # takes back one of the other two


class Change(StrEnum):
    """What has become of a gap."""

    TOO_EARLY = "too_early"
    UNCHANGED = "unchanged"  # not measurably, which is no proof that it did not move
    NARROWED = "narrowed"
    RESOLVED = "resolved"
    WIDENED = "widened"
    REVERSED = "reversed"


class Renewal(StrEnum):
    """Why an incident is new again. All but the last also end its acceptance."""

    EXPIRED = "expired"
    WIDENED = "widened"  # or reversed
    NEW_FINDING = "new_finding"
    NEW_LOOP = "new_loop"
    NEW_DRIFT = "new_drift"  # ends an acceptance only if it began after it
    RELAPSED = "relapsed"


class GapId(NamedTuple):
    """One gap between two groups, whatever its months."""

    attribute: str
    group_name: str | None
    reference: str | None
    metric: str | None  # None for the share of undecided cases
    compare: str | None = None
    dimension: str | None = None
    level: str | None = None  # of the dimension, or the score band's lower edge

    @classmethod
    def of(cls, row: Any) -> "GapId":
        """From a view's row that has these columns, or the first few."""
        gap = cls._make(getattr(row, name, None) for name in cls._fields)
        return gap._replace(compare="like_cases") if getattr(row, "criterion", None) == "conditional_parity" else gap

    @property
    def measure(self) -> tuple[str | None, str | None, str | None]:
        """What is compared, how, and in which dimension."""
        return self.metric, None if self.compare == "all" else self.compare, self.dimension

    @property
    def key(self) -> str:
        """The same whichever group is behind. It names neither, so it may stay with a finding that hides them."""
        pair = sorted(fold(name or "") for name in (self.group_name, self.reference))
        parts = self.attribute, pair, *self.measure, self.level
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
