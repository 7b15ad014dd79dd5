"""Rates, gaps and verdicts, and how far they can be trusted."""

from dataclasses import dataclass
from typing import Annotated

from equita.schemas.views.view import AttributeWindowRow, GroupRow, GroupWindowRow, View

_MetricName = Annotated[str, "The metric, such as selection_rate, tpr, ppv, stage:COLUMN or amount:COLUMN"]
_Reference = Annotated[str, "The group that the gap is measured from"]
_Verdict = Annotated[str, "within, beyond, inconclusive or not_assessable"]
_CriterionName = Annotated[str, "The fairness criterion"]
_Reason = Annotated[str | None, "Why the figure is NULL, or why the verdict is not a firmer one"]
_CasesNeeded = Annotated[
    int | None,
    "For an inconclusive verdict: further cases of the two groups that would settle it if the rates held (with "
    "log.person, cases of new people); NULL when the gap lies too near the tolerance",
]


@dataclass(frozen=True)
class _GapRow(GroupWindowRow):
    reference: _Reference
    metric: _MetricName
    gap: Annotated[float | None, "The group's value minus the reference's"]
    ci_low: Annotated[
        float | None, "Lower end of the gap's interval, at 5% divided by the groups compared with the reference"
    ]
    ci_high: Annotated[
        float | None, "Upper end of the gap's interval, at 5% divided by the groups compared with the reference"
    ]
    ratio: Annotated[float | None, "The group's value over the reference's; for favourable_rate, the impact ratio"]
    verdict: _Verdict
    reason: _Reason


@dataclass(frozen=True)
class GroupMetric(GroupWindowRow):
    """Each metric of each group. One that cannot be computed is NULL, with a reason."""

    metric: _MetricName
    numerator: Annotated[float | None, "Cases counted, or the sum of their scores or amounts"]
    denominator: Annotated[int | None, "Cases that they are counted among"]
    value: Annotated[float | None, "numerator / denominator"]
    ci_low: Annotated[float | None, "Lower end of the 95% interval: Wilson's for a rate, Student's for a mean"]
    ci_high: Annotated[float | None, "Upper end of the 95% interval: Wilson's for a rate, Student's for a mean"]
    reason: _Reason
    bound_low: Annotated[float | None, "The lowest value that the unobserved outcomes allow"]
    bound_high: Annotated[float | None, "The highest value that the unobserved outcomes allow"]


@dataclass(frozen=True)
class Gap(_GapRow):
    """Each other group against the reference, per metric."""

    cases_needed: _CasesNeeded


@dataclass(frozen=True)
class AdjustedGap(_GapRow):
    """Gaps between like cases. With policy.adjust_for, the share of yes, stages and amounts compare cases that are
    alike in those columns, the segment and the time. All else is within log.segment, each segment weighted by its
    share of all cases."""

    raw_gap: Annotated[float | None, "The gap of the view gaps"]
    sign_reversed: Annotated[bool | None, "Whether gap and raw_gap disagree in sign"]
    coverage: Annotated[
        float | None,
        "The effective share of the cases compared; within segments, the share of all cases in those that hold both "
        "groups",
    ]
    factors: Annotated[str | None, "The columns that the cases are alike in; NULL within segments alone"]
    robustness: Annotated[
        float | None,
        "With factors: the share of what they leave, of both the group and the metric, that an omitted one would "
        "have to account for to erase the gap",
    ]
    sampled: Annotated[float | None, "With factors: the share of the cases drawn, which the interval allows for"]


@dataclass(frozen=True)
class CriterionVerdict(AttributeWindowRow):
    """Each criterion's verdict over all pairs of groups, with the pair that decides it: if beyond, the one with the
    firmest evidence (on the error that harms the person, if that is beyond); else the furthest from being
    within."""

    criterion: _CriterionName
    role: Annotated[str, "chosen, sacrificed or other"]
    verdict: _Verdict
    reason: _Reason
    metric: Annotated[str | None, "The metric of the deciding pair; NULL for calibration"]
    group_high: Annotated[str | None, "The deciding pair's group with the higher value"]
    group_low: Annotated[str | None, "The deciding pair's group with the lower value"]
    gap: Annotated[float | None, "group_high minus group_low; for calibration, in outcome rate net of the score"]
    ci_low: Annotated[
        float | None, "Lower end of that gap's interval, at 5% divided among the metrics (or bands) and all pairs"
    ]
    ci_high: Annotated[
        float | None, "Upper end of that gap's interval, at 5% divided among the metrics (or bands) and all pairs"
    ]
    score_low: Annotated[float | None, "For calibration: lower edge of the deciding band"]
    score_high: Annotated[float | None, "For calibration: upper edge of the deciding band"]
    pairs_beyond: Annotated[int | None, "Pairs of groups that are beyond the tolerance on some metric"]
    widest_gap: Annotated[float | None, "The widest gap of any assessable pair, which may not be the firmest"]
    groups_unassessed: Annotated[
        int | None, "Groups with too few cases, or people, to be compared on one of its metrics"
    ]
    missing_could_overturn: Annotated[bool | None, "Whether the unobserved outcomes could change the verdict"]
    cases_needed: _CasesNeeded
    ratio: Annotated[float | None, "With policy.min_ratio, or on_ratio: the lower rate over the higher"]
    ratio_low: Annotated[float | None, "Lower end of that ratio's interval, at the gap's level"]
    ratio_high: Annotated[float | None, "Upper end of that ratio's interval, at the gap's level"]
    on_ratio: Annotated[bool | None, "Whether the ratio, and not the gap, makes the pair beyond or inconclusive"]
    min_ratio: Annotated[float | None, "The limit that ratio is held to"]
    of_complement: Annotated[bool | None, "Whether ratio is that of one minus each rate, the rarer answer"]


@dataclass(frozen=True)
class CalibrationBand(GroupWindowRow):
    """Outcome rate against score, by band, among cases with an outcome."""

    score_low: Annotated[float, "Lower edge of the band"]
    score_high: Annotated[float, "Upper edge of the band"]
    n: Annotated[int, "Cases with a score and an outcome"]
    mean_score: Annotated[float, "Their mean score"]
    outcome_rate: Annotated[float, "Share of positives among them"]
    ci_low: Annotated[float, "Lower end of Wilson's 95% interval for outcome_rate"]
    ci_high: Annotated[float, "Upper end of Wilson's 95% interval for outcome_rate"]


@dataclass(frozen=True)
class BaseRateConflict(GroupWindowRow):
    """Whether base rates differ from the reference's, and the false-positive gap that this forces
    (Chouldechova)."""

    reference: _Reference
    conflict: Annotated[str, "shown, base_rates_alike, not_measurable, perfect_decisions or random_decisions"]
    base_rate_gap: Annotated[float | None, "The group's base rate minus the reference's"]
    ci_low: Annotated[float | None, "Lower end of the base-rate gap's interval"]
    ci_high: Annotated[float | None, "Upper end of the base-rate gap's interval"]
    negatives: Annotated[int | None, "The group's negatives, fp + tn"]
    forced_fpr: Annotated[
        float | None, "The FPR that the group would have with the reference's PPV and TPR; NULL if none can give them"
    ]
    observed_gap: Annotated[float | None, "The group's FPR minus the reference's"]
    forced_gap: Annotated[float | None, "forced_fpr minus the reference's FPR"]
    unexplained_gap: Annotated[float | None, "observed_gap minus forced_gap"]
    observed_cases: Annotated[float | None, "observed_gap in the group's false positives"]
    forced_cases: Annotated[float | None, "forced_gap in the group's false positives"]
    unexplained_cases: Annotated[float | None, "unexplained_gap in the group's false positives"]


@dataclass(frozen=True)
class TippingPoint(AttributeWindowRow):
    """How unequal the recording of the outcome's yes would have to be to erase a gap, or to change the chosen
    criterion's verdict. Not computed for weeks and days."""

    target: Annotated[
        str,
        "gap: the metric's gap becomes zero. verdict: the chosen criterion's changes. verdict_after_yes and "
        "verdict_after_no: the same, with outcomes missed only after that decision",
    ]
    metric: Annotated[str | None, "For target gap: base_rate, tpr, fpr or ppv"]
    group_name: Annotated[str, "One group of the pair: for target verdict, the deciding pair's group_high"]
    reference: Annotated[str, "The other: the reference, or the deciding pair's group_low"]
    under_recorded: Annotated[str | None, "The one of the two that would have to be recorded less"]
    with_others: Annotated[
        bool | None, "For target verdict: whether every group outside the pair is under-recorded along with it"
    ]
    detection: Annotated[
        float | None,
        "Share of its true outcomes recorded, the other group's all being recorded; NULL if no share that the counts "
        "allow suffices",
    ]
    verdict_after: Annotated[str | None, "For target verdict: what the verdict becomes"]

    @property
    def fully_recorded(self) -> str:
        return self.reference if self.under_recorded == self.group_name else self.group_name


@dataclass(frozen=True)
class DetectionCheck(AttributeWindowRow):
    """Whether a verdict holds over the whole range of recording given by attributes.*.detection."""

    criterion: _CriterionName
    verdict: _Verdict
    survives: Annotated[bool | None, "NULL unless the verdict is within or beyond and the counts allow the range"]
    impossible_for: Annotated[str | None, "A group that has more recorded outcomes than its whole range allows"]


@dataclass(frozen=True)
class LotteryEstimate(GroupWindowRow):
    """Rates that hidden outcomes leave open, estimated from the cases that got their yes by lottery."""

    metric: _MetricName
    explored: Annotated[int, "Lottery cases with an outcome"]
    value: Annotated[float | None, "The estimate"]
    ci_low: Annotated[float | None, "Lower end of its 95% interval"]
    ci_high: Annotated[float | None, "Upper end of its 95% interval"]
    reason: _Reason


@dataclass(frozen=True)
class Representation(GroupWindowRow):
    """Each group's share of the log beside its share in attributes.*.population."""

    n: Annotated[int, "Cases"]
    log_share: Annotated[float | None, "Share of the cases whose group is declared"]
    ci_low: Annotated[float | None, "Lower end of Wilson's 95% interval for log_share"]
    ci_high: Annotated[float | None, "Upper end of Wilson's 95% interval for log_share"]
    population_share: Annotated[float | None, "Share of the population, from the settings"]
    ratio: Annotated[float | None, "log_share / population_share"]


@dataclass(frozen=True)
class TrainingWeight(GroupRow):
    """Training weights that make outcome and group independent, over the whole log; empty if outcomes are
    hidden."""

    positive: Annotated[bool, "Whether what yes predicts came true"]
    weight: Annotated[float, "P(group) * P(outcome) / P(group, outcome)"]


GROUP_METRICS = View("group_metrics", GroupMetric)
GAPS = View("gaps", Gap)
ADJUSTED_GAPS = View("adjusted_gaps", AdjustedGap)
CRITERIA = View("criteria", CriterionVerdict)
CALIBRATION = View("calibration", CalibrationBand)
CONFLICTS = View("conflicts", BaseRateConflict)
TIPPING_POINTS = View("tipping_points", TippingPoint)
DETECTION_CHECKS = View("detection_checks", DetectionCheck)
LOTTERY_ESTIMATES = View("lottery_estimates", LotteryEstimate)
REPRESENTATION = View("representation", Representation)
WEIGHTS = View("weights", TrainingWeight)

VIEWS = (
    GROUP_METRICS,
    GAPS,
    ADJUSTED_GAPS,
    CRITERIA,
    CALIBRATION,
    CONFLICTS,
    TIPPING_POINTS,
    DETECTION_CHECKS,
    LOTTERY_ESTIMATES,
    REPRESENTATION,
    WEIGHTS,
)
