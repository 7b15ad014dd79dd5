"""A finding: one gap between two groups, of any kind, as every output tells it."""

from dataclasses import dataclass, field
from datetime import date
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from equita.schemas.findings.common import CurvesByName, GroupRate
from equita.schemas.findings.monitoring import IncidentCause, Problem
from equita.schemas.follow_up import CALIBRATION, GapId
from equita.schemas.like_cases import FEW_ALIKE
from equita.schemas.periods import Period
from equita.schemas.rounding import rounded
from equita.schemas.views.like_cases import GAP_FACTORS, GapFactor
from equita.schemas.views.measures import AdjustedGap
from equita.schemas.views.monitoring import Alert
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import ALPHA, METRICS, Metric, Verdict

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


class Ratio(NamedTuple):
    value: float  # the lower rate over the higher
    minimum: float
    of_complement: bool  # both are of one minus each rate
    decides: bool  # the gap in points would give another verdict


class Explanation(NamedTuple):
    """One gap, raw and between like cases."""

    row: AdjustedGap
    factors: tuple[GapFactor, ...]  # the one that explains most first; none if the row has no gap

    @classmethod
    def of(cls, row: AdjustedGap, tables: Tables) -> "Explanation":
        parts = GAP_FACTORS.rows(tables, attribute=row.attribute, group_name=row.group_name, metric=row.metric)
        return cls(row, tuple(sorted(parts, key=lambda part: -(part.share_of_gap or 0))))

    @property
    def shape(self) -> Literal["narrower", "wider", "reversed"]:
        """Of the gap between like cases, beside the raw one."""
        if self.row.sign_reversed:
            return "reversed"
        return "narrower" if abs(self.row.gap or 0) < abs(self.row.raw_gap or 0) else "wider"

    @property
    def may_be_zero(self) -> bool:
        return (self.row.ci_low or 0) <= 0 <= (self.row.ci_high or 0)

    @property
    def few_alike(self) -> bool:
        return (self.row.coverage or 0) < FEW_ALIKE

    @property
    def stand_ins(self) -> list[str]:
        return [part.factor for part in self.factors if part.stands_in]

    @property
    def strongest(self) -> GapFactor | None:
        return max(self.factors, key=lambda part: part.strength, default=None)

    def as_json(self) -> dict[str, Any]:
        named = ("raw_gap", "gap", "ci_low", "ci_high", "coverage", "robustness", "verdict", "reason")
        parts = {part.factor: part.explained for part in self.factors}
        return {name: getattr(self.row, name) for name in named} | {"factors": parts, "stand_ins": self.stand_ins}


class Ended(NamedTuple):
    """A gap that has already fallen, before the end of the report's period."""

    month: date  # the first without it
    gap: float | None  # from then on; None if it lay in a model version that decides no more
    version: str | None  # the model version that came into use then


class Overridden(NamedTuple):
    """One group's cases in which the model said yes or no."""

    group_name: str
    n: int
    model_yes: int
    final_yes: int
    raised: int
    lowered: int


@dataclass(frozen=True, kw_only=True)
class Finding:
    """`group` fares worse than `reference`. Figures are None where they are hidden; the groups too, if they must be."""

    kind: str  # such as loop, drift, criterion or pocket; templates/findings/<kind>.html.j2 words it
    rank: Rank
    key: str = ""  # that of its `identity` before anything was hidden
    period: Period  # the months that it rests on
    days: tuple[date, date] | None = None  # their first and last; None without log.time
    attribute: str
    verdict: Verdict = Verdict.BEYOND  # another only for the pair that decides a verdict of page one
    topic: str = "decision"  # what is unequal. Findings on different topics are never one problem
    measure: Metric | None = None  # None for what is no metric
    criterion: str | None = None  # the one that the gap breaks
    compare: str | None = None  # within_segments or like_cases; or all, where the settings choose a comparison
    level: Level | None = None  # the one segment, version or other level that shows it
    band: str | None = None  # for calibration, the lower edge of the score band
    group: str | None = None
    reference: str | None = None
    alpha: float = ALPHA  # of the interval
    tolerance: float
    rates: tuple[GroupRate, GroupRate] | None = None  # of the two; within segments, over the same mix of them
    gap: float | None = None  # the group's minus the reference's
    interval: tuple[float, float] | None = None
    ratio: Ratio | None = None  # if it is under policy.min_ratio, or decides the verdict
    cases: float | None = None  # of the group, which the gap comes to at the reference's rate. Ties are ranked by it
    complement: bool = False  # the report states one minus the rate, since that is the outcome as it was recorded
    groups: tuple[GroupRate, ...] = ()  # the rates to draw, those two among them
    rounded: bool = False  # its figures and counts are, since exact ones would give a few people away
    extreme_values: bool = False  # a few of them carry one of the two means
    overrides: tuple[Overridden, ...] = ()  # the pair's, if the metric is their change
    override_effect: str | None = None  # as in the view `overrides`
    explanation: Explanation | None = None  # with policy.adjust_for
    declared: "Finding | None" = None  # among the declared groups, when only the undeclared give it its verdict
    alert: Alert | None = None  # the loop or drift alert on this very gap
    incident: Problem | None = None  # with its owner and its cause
    trend: CurvesByName = field(default_factory=dict)  # the rates by window; x is the position in `trend_windows`
    ended: Ended | None = None  # only in a report
    gone: str | None = None  # the one of its groups that has no case in the report's period
    related: tuple["Finding", ...] = ()  # the same problem, in other measures or groups

    @property
    def metric(self) -> str | None:
        """None for calibration too."""
        return self.measure.name if self.measure and self.band is None else None

    @property
    def identity(self) -> GapId:
        metric = self.metric if self.band is None else CALIBRATION
        return GapId(self.attribute, self.group, self.reference, metric, self.compare, *self.level or (None, self.band))

    @property
    def accepted_until(self) -> date | None:
        """The last day on which all its incidents are accepted; None unless they all are."""
        days = [each.incident.incident.accepted_until for each in (self, *self.related) if each.incident]
        return min(filter(None, days)) if days and all(days) else None

    @property
    def is_past(self) -> bool:
        return bool(self.ended or self.gone)

    @property
    def unit(self) -> str | None:
        """An amount's; None for a share."""
        return self.measure.unit if self.measure else None

    @property
    def is_change(self) -> bool:
        """Whether the figures are changes in a rate, so that the gap is a shift of one."""
        return bool(self.measure and self.measure.between)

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
        if self.rounded:
            return 0 if gap >= _TENTHS_FROM or min(first, second) >= _WHOLE_FROM else 1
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
    def on_ratio(self) -> bool:
        return bool(self.ratio and self.ratio.decides)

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
        shares = [(row.model_yes / row.n, row.final_yes / row.n) for row in self.overrides]
        return (shares[0][0] - shares[1][0], shares[0][1] - shares[1][1]) if shares else None

    @property
    def corrects_model(self) -> bool:
        """Whether people narrow the model's gap. The group is then the one that fares worse by the model."""
        return self.override_effect == "narrows"

    @property
    def incidents(self) -> tuple[int, ...]:
        """The ids of the open incidents that it tells of."""
        return tuple(dict.fromkeys(each.incident.incident.id for each in (self, *self.related) if each.incident))

    @property
    def cause(self) -> IncidentCause | None:
        """Its incident's, unless that is of another subject: a stage's gap need not lie where the decision's does."""
        cause = self.incident.cause if self.incident else None
        subjects = {name if name not in METRICS else None for name in (self.metric, cause and cause.alert.metric)}
        return cause if len(subjects) == 1 else None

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
            **dict(zip(("first_day", "last_day"), self.days or (None, None), strict=True)),
            "group_name": self.group,
            **{name: getattr(self, name) for name in (*named, "unit", "compare", "cases", "movement")},
            **dict(
                zip(
                    ("value", "reference_value"), [rate.value for rate in self.rates or ()] or (None, None), strict=True
                )
            ),
            **dict(zip(("ci_low", "ci_high"), self.interval or (None, None), strict=True)),
            **(self.level._asdict() if self.level else dict.fromkeys(Level._fields)),
            "deciding_ratio": self.ratio.value if self.ratio and self.ratio.decides else None,
            "undeclared_only": self.declared is not None,
            "declared_gap": abs(self.declared.gap) if self.declared and self.declared.gap is not None else None,
            "incident": self.incident.incident.id if self.incident else None,
            "accepted_until": self.accepted_until,
            "cause": [{"dimension": row.dimension, "level": row.level} for row in cause.named] if cause else [],
            **({"like_cases": self.explanation.as_json()} if self.explanation else {}),
            "related": [each.as_json() for each in self.related],
        }
