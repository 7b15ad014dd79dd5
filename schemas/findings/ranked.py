"""A finding: one gap beyond the tolerance, of any kind, as every output tells it."""

from dataclasses import dataclass, field
from datetime import date
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from equita.schemas.findings.common import CriterionResult, CurvesByName, GroupRate
from equita.schemas.findings.monitoring import OpenIncident
from equita.schemas.periods import Period
from equita.schemas.rounding import rounded
from equita.schemas.views.monitoring import Alert
from equita.schemas.views.whole_decision import AmountGap, Override, StageGap

MAX_MAIN_FINDINGS = 3  # those that page one states, and the board gets evidence and options for
_TENTHS_FROM = 2  # points: beside a narrower gap, rates that do not subtract to it look wrong
_WHOLE_FROM = 8  # points: a narrower gap would be blurred by rounding


class Rank(IntEnum):
    DRIFTING = 1  # under an open loop or drift alert
    CHOSEN = 2  # on the chosen criterion
    OTHER = 3


class Level(NamedTuple):
    dimension: str
    level: str | None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`group` fares worse than `reference`. Figures are None where they are hidden; the groups too, if they must be."""

    kind: str  # such as loop, drift, criterion or pocket; templates/findings/<kind>.html.j2 words it
    rank: Rank
    period: Period
    attribute: str
    topic: str = "decision"  # what is unequal. Findings on different topics are never one problem
    metric: str | None = None  # None for calibration, and for what is no metric
    criterion: str | None = None  # the one that the gap breaks
    group: str | None = None
    reference: str | None = None
    rates: tuple[GroupRate, GroupRate] | None = None  # of the group and the reference; for an amount, their means
    gap: float | None = None  # the group's minus the reference's
    interval: tuple[float, float] | None = None
    tolerance: float
    min_ratio: float | None = None  # the least ratio of the two rates that the policy accepts
    unit: str | None = None  # an amount's; None for a share
    compare: str | None = None  # an amount's: all, or within_segments, where `gap` is not that of `rates`
    cases: float | None = None  # of the group, which the gap comes to at the reference's rate. Ties are ranked by it
    complement: bool = False  # the report states one minus the rate, since that is the outcome as it was recorded
    level: Level | None = None  # the one segment, version or other level that shows it
    declared: CriterionResult | None = None  # among the declared groups, when only the undeclared make it a finding
    alert: Alert | None = None  # the loop or drift alert on this very gap
    incident: OpenIncident | None = None  # with its owner and its cause
    groups: tuple[GroupRate, ...] = ()  # the rates to draw, those two among them
    trend: CurvesByName = field(default_factory=dict)  # the same by window; x is the position in `trend_windows`
    rows: tuple[Override | StageGap | AmountGap, ...] = ()  # the pair's, for the overrides, a stage or an amount
    related: tuple["Finding", ...] = ()  # the same problem, in other measures or groups

    @property
    def direction(self) -> Literal["lower", "higher"] | None:
        """Of the group's figure against the reference's."""
        return None if self.gap is None else "lower" if self.gap < 0 else "higher"

    def stated(self, rate: float) -> float:
        return 1 - rate if self.complement else rate

    @property
    def digits(self) -> int:
        """The decimals of a percentage with which the two rates still show the gap, on its side of the tolerance."""
        if not self.rates:
            return 0
        first, second = (100 * rate.value for rate in self.rates)
        gap = abs(first - second)
        if gap < _TENTHS_FROM and abs(rounded(first, 1) - rounded(second, 1)) != rounded(gap, 1):
            return 2
        limit = rounded(100 * self.tolerance, 9)
        agrees = (abs(rounded(first) - rounded(second)) > limit) == (rounded(gap, 9) > limit)
        return 0 if agrees and gap >= _WHOLE_FROM else 1

    @property
    def countable(self) -> bool:
        """Whether the gap comes to cases enough for a plural. Calibration's is no count of anyone's decisions."""
        return (
            self.unit is None and self.criterion != "calibration" and self.cases is not None and rounded(self.cases) > 1
        )

    @property
    def ratio(self) -> float | None:
        """The lower rate over the higher, if it is under `min_ratio`."""
        low, high = sorted(rate.value for rate in self.rates) if self.rates else (0, 0)
        return low / high if self.min_ratio and low < self.min_ratio * high else None

    @property
    def on_ratio(self) -> bool:
        """Whether the ratio is under its minimum while the gap in points is not clearly beyond the tolerance."""
        return self.ratio is not None and min(map(abs, self.interval or (self.gap or 0,))) <= self.tolerance

    @property
    def gap_before(self) -> float | None:
        """The gap before the change that its alert is on."""
        if not self.alert or self.alert.gap_before is None:
            return None
        return self.alert.gap_before if self.alert.group_name == self.group else -self.alert.gap_before

    @property
    def movement(self) -> Literal["widening", "narrowing", "reversed"] | None:
        before, now = self.gap_before, self.gap
        if before is None or now is None:
            return None
        if before * now < 0 and abs(before) > min(self.tolerance, abs(now)):
            return "reversed"
        return "widening" if abs(now) > abs(before) else "narrowing"

    @property
    def override_gaps(self) -> tuple[float, float] | None:
        """The pair's gap in the share of yes, as the model recommended and as people decided."""
        shares = [(row.model_yes / row.n, row.final_yes / row.n) for row in self.rows if isinstance(row, Override)]
        return (shares[0][0] - shares[1][0], shares[0][1] - shares[1][1]) if shares else None

    @property
    def override_effect(self) -> Literal["widens", "narrows", "reverses"]:
        model, final = self.override_gaps or (0, 0)
        if model * final < 0 and min(abs(model), abs(final)) > self.tolerance / 2:
            return "reverses"
        return "widens" if abs(final) > abs(model) else "narrows"

    @property
    def corrects_model(self) -> bool:
        """Whether people narrow the model's gap. The group is then the one that fares worse by the model."""
        return self.override_gaps is not None and self.override_effect == "narrows"

    @property
    def incidents(self) -> tuple[int, ...]:
        """The ids of the open incidents that it tells of."""
        return tuple(dict.fromkeys(each.incident.incident.id for each in (self, *self.related) if each.incident))

    @property
    def first_alert(self) -> date | None:
        return self.incident.incident.raised_in if self.incident else None

    def as_json(self) -> dict[str, Any]:
        """As run.json and the report's JSON list it."""
        cause = self.incident.cause if self.incident else None
        named = ("kind", "attribute", "topic", "metric", "criterion", "reference", "direction", "gap", "tolerance")
        return {
            "rank": int(self.rank),
            "period": self.period.name,
            "group_name": self.group,
            **{name: getattr(self, name) for name in (*named, "unit", "compare", "cases", "movement")},
            **dict(
                zip(
                    ("value", "reference_value"), [rate.value for rate in self.rates or ()] or (None, None), strict=True
                )
            ),
            **dict(zip(("ci_low", "ci_high"), self.interval or (None, None), strict=True)),
            **(self.level._asdict() if self.level else dict.fromkeys(Level._fields)),
            "deciding_ratio": self.ratio if self.on_ratio else None,
            "undeclared_only": self.declared is not None,
            "declared_gap": self.declared.judged.gap if self.declared else None,
            "incident": self.incident.incident.id if self.incident else None,
            "cause": [{"dimension": row.dimension, "level": row.level} for row in cause.named] if cause else [],
            "related": [each.as_json() for each in self.related],
        }
