"""Overrides, stages and amounts. Each view is empty for a log that has none."""

from dataclasses import dataclass
from typing import Annotated, Any

from equita.schemas.views.view import AttributeWindowRow, GroupWindowRow, View

_Reference = Annotated[str, "The group that gaps are measured from; in its own row they are NULL"]
_Verdict = Annotated[str | None, "Against the reference: within, beyond, inconclusive or not_assessable"]
_Reason = Annotated[str | None, "Why the figure is NULL, or why the verdict is not a firmer one"]
_Low = Annotated[float | None, "Lower end of its interval, at 5% divided by the groups compared with the reference"]
_High = Annotated[float | None, "Upper end of that interval"]
_OwnLow = Annotated[float | None, "Lower end of its 95% interval"]


@dataclass(frozen=True)
class Override(GroupWindowRow):
    """What people did with the model's recommendation. final_yes = model_yes + raised - lowered."""

    reference: _Reference
    n: Annotated[int, "Cases in which the model said yes or no; the referred ones are apart"]
    model_yes: Annotated[int, "Those in which it said yes"]
    final_yes: Annotated[int, "Those whose decision was yes"]
    raised: Annotated[int, "The model's no, turned into a yes"]
    lowered: Annotated[int, "The model's yes, turned into a no"]
    referred: Annotated[int, "Cases that the model left to a person"]
    referred_yes: Annotated[int, "Those whose decision was yes"]
    model_gap: Annotated[float | None, "model_yes / n, minus the reference's"]
    final_gap: Annotated[float | None, "final_yes / n, minus the reference's"]
    change: Annotated[float | None, "final_gap minus model_gap; its interval is paired"]
    ci_low: _Low
    ci_high: _High
    effect: Annotated[str | None, "On the gap: widens, narrows, reverses, or unclear if the interval holds zero"]
    verdict: _Verdict
    reason: _Reason


@dataclass(frozen=True)
class OverrideOutcome(GroupWindowRow):
    """How the cases turned out, by what a person did with the recommendation. Those with no outcome have no row."""

    handling: Annotated[str, "raised, lowered, confirmed_yes, confirmed_no, referred_yes or referred_no"]
    n: Annotated[int, "Cases with an outcome"]
    positives: Annotated[int, "Those in which what yes predicts came true"]
    outcome_rate: Annotated[float, "positives / n"]
    ci_low: _OwnLow
    ci_high: _High


@dataclass(frozen=True)
class _AllPairsRow(AttributeWindowRow):
    verdict: Annotated[str, "Over all pairs of groups: within, beyond, inconclusive or not_assessable"]
    reason: _Reason
    group_high: Annotated[str | None, "The deciding pair's group with the higher value"]
    group_low: Annotated[str | None, "The deciding pair's group with the lower value"]
    gap: Annotated[float | None, "group_high minus group_low"]
    ci_low: Annotated[float | None, "Lower end of its interval, at 5% divided among all pairs"]
    ci_high: _High
    pairs_beyond: Annotated[int | None, "Pairs of groups that are beyond the tolerance"]
    widest_gap: Annotated[float | None, "The widest gap of any assessable pair, which may not be the firmest"]
    groups_unassessed: Annotated[int | None, "Groups with too few cases, or people, to be compared"]
    ratio: Annotated[float | None, "For a rate, with policy.min_ratio or on_ratio: the lower over the higher"]
    ratio_low: Annotated[float | None, "Lower end of its interval"]
    ratio_high: _High
    on_ratio: Annotated[bool | None, "Whether only the ratio, not the tolerance, keeps it from being within"]
    min_ratio: Annotated[float | None, "The limit that ratio is held to"]
    of_complement: Annotated[bool | None, "Whether ratio is that of one minus each rate, the rarer answer"]


@dataclass(frozen=True)
class OverrideCriterion(_AllPairsRow):
    """Each criterion that depends on the decision, before and after people overrode the model, on the cases in which
    it said yes or no."""

    criterion: Annotated[str, "The fairness criterion"]
    decider: Annotated[str, "model for the recommendation, final for the decision"]
    metric: Annotated[str | None, "The metric of the deciding pair"]


@dataclass(frozen=True)
class MetricVerdict(_AllPairsRow):
    """The verdict on each stage, each amount and the overrides' change, with the pair that decides it."""

    metric: Annotated[str, "stage:COLUMN, amount:COLUMN or override:change"]
    compare: Annotated[str, "all; for an amount in a log with segments, also within_segments"]
    role: Annotated[str, "chosen, or sacrificed for the comparison that the settings give up"]
    tolerance: Annotated[
        float | None, "A share, or in the amount's unit: a percentage is worked out on the deciding pair"
    ]


@dataclass(frozen=True)
class StageGap(GroupWindowRow):
    """Each stage's pass rate, and its gap from the reference's. A case still under way counts only in the stages that
    it has passed."""

    stage: Annotated[str, "The stage's column; last comes the decision's"]
    position: Annotated[int, "Its place in the order of the stages, from 1"]
    reference: _Reference
    reached: Annotated[int, "Cases that passed all the earlier stages, and have this one's answer"]
    passed: Annotated[int, "Those whose answer was yes"]
    pass_rate: Annotated[float | None, "passed / reached"]
    pass_rate_low: _OwnLow
    pass_rate_high: _High
    gap: Annotated[float | None, "pass_rate minus the reference's"]
    ci_low: _Low
    ci_high: _High
    ratio: Annotated[float | None, "pass_rate over the reference's"]
    share_of_gap: Annotated[
        float | None,
        "The logarithm of ratio, over the sum of all stages'. Negative for a stage that works the other way; NULL if "
        "a ratio is zero or missing, or they multiply to 1",
    ]
    verdict: _Verdict
    reason: _Reason


@dataclass(frozen=True)
class AmountGap(GroupWindowRow):
    """Each amount's mean, and its gap from the reference's, in the amount's unit. The verdict is on gap or on
    within_gap, as amounts.*.compare says."""

    amount: Annotated[str, "The amount's column"]
    reference: _Reference
    n: Annotated[int, "Cases that have the amount"]
    mean: Annotated[float | None, "Their mean"]
    mean_low: _OwnLow
    mean_high: _High
    gap: Annotated[float | None, "mean minus the reference's"]
    ci_low: _Low
    ci_high: _High
    ratio: Annotated[float | None, "mean over the reference's; NULL unless both are positive"]
    within_gap: Annotated[float | None, "The gap within log.segment, each segment weighted by its share of all cases"]
    within_low: _Low
    within_high: _High
    coverage: Annotated[float | None, "Of the cases in segments with the amount, the share in those compared"]
    verdict: _Verdict
    reason: _Reason
    extreme_values: Annotated[bool, "Whether a few extreme values carry this group's mean, or its interval"]


OVERRIDES = View("overrides", Override)
OVERRIDE_OUTCOMES = View("override_outcomes", OverrideOutcome)
OVERRIDE_CRITERIA = View("override_criteria", OverrideCriterion)
STAGE_GAPS = View("stage_gaps", StageGap)
AMOUNT_GAPS = View("amount_gaps", AmountGap)
METRIC_VERDICTS = View("metric_verdicts", MetricVerdict)

# By kind of finding, the view with each group's row. A column of the kind's name says which metric a row is on.
BY_KIND: dict[str, View[Any]] = {"override": OVERRIDES, "stage": STAGE_GAPS, "amount": AMOUNT_GAPS}
VIEWS = (OVERRIDES, OVERRIDE_OUTCOMES, OVERRIDE_CRITERIA, STAGE_GAPS, AMOUNT_GAPS, METRIC_VERDICTS)
