"""The types of what the lottery adds to the verdicts: gaps without its cases, and estimates where there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from equita.schemas.views.measures import LotteryEstimate

_NOTABLE_CHANGE = 0.01


@dataclass(frozen=True)
class LotterySection:
    """Empty for a log with no lottery."""

    counted: bool = False  # some of the cases judged got their yes by lottery
    # By attribute and metric, then by group: the rate as judged, and that of the system's own decisions.
    rates: Mapping[tuple[str, str], Mapping[str, tuple[float, float]]] = field(default_factory=dict)
    # By attribute and criterion, where hidden outcomes leave no verdict: the lowest and the highest estimate.
    estimates: Mapping[tuple[str, str], tuple[LotteryEstimate, LotteryEstimate]] = field(default_factory=dict)

    def estimated_gap(self, attribute: str, criterion: str) -> float | None:
        ends = self.estimates.get((attribute, criterion))
        return (ends[1].value or 0) - (ends[0].value or 0) if ends else None

    def gap_without(self, attribute: str, metric: str | None, group: str | None, other: str | None) -> float | None:
        """`group` minus `other` without the lottery, if that differs from the gap as judged by a point or more."""
        rates = self.rates.get((attribute, metric or ""), {})
        if group is None or other is None or not (group in rates and other in rates):
            return None
        judged, own = (first - second for first, second in zip(rates[group], rates[other], strict=True))
        return own if abs(own - judged) >= _NOTABLE_CHANGE else None
