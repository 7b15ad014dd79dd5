"""The types of the chapters on what the outcome measures and on where bias enters."""

from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.common import Point
from equita.schemas.views import measures
from equita.schemas.views.counts import GroupCount

WIDEST_BOUNDS = 0.3  # wider ones say nothing of a gap


class TippingCurve(NamedTuple):
    tipping: measures.TippingPoint
    points: tuple[Point, ...]  # the gap against the share of outcomes recorded


@dataclass(frozen=True)
class OutcomeSection:
    groups: tuple[GroupCount, ...]  # those that the tables show
    bounded: tuple[str, ...]  # the rates that unobserved outcomes leave open, in some group within `widest_bounds`
    unbounded: tuple[str, ...]  # those that they leave more open in every group
    base_rate_gaps: tuple[measures.BaseRateConflict, ...]  # measurably not zero: page one's first, then the widest
    lottery_base_rates: tuple[measures.LotteryEstimate, ...] | None  # the lowest and highest, where furthest apart
    verdict_tipping: measures.TippingPoint | None  # on page one's attribute
    gap_tipping: measures.TippingPoint | None  # where the deciding gap itself vanishes
    base_rate_tippings: tuple[measures.TippingPoint, ...]  # where base rates measurably differ, page one's first
    curves: tuple[TippingCurve, ...]
    widest_bounds: float = WIDEST_BOUNDS
