"""What `equita mitigate` finds: each remedy's price, proxies, and individual fairness."""

from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from typing import Annotated

from equita.schemas.views.view import GroupRow, View

# A feature is called a proxy when its whole interval lies above this AUC; 0.5 is a blind guess.
PROXY_AUC = 0.55
# Thresholds keep the overall share of yes this near today's, since accuracy alone would often say yes to all or none.
VOLUME_LEEWAY = 0.05
NEIGHBOURS = 10
BY_SCORE = "score"  # the basis of remedies that no outcomes can price

# The criteria that are judged after each remedy, and those of them whose change gets a paired interval.
OF_RATES = ("demographic_parity", "equal_opportunity", "equalized_odds", "predictive_parity")
MEASURED = (*OF_RATES, "calibration", "class_balance")


class Remedy(StrEnum):
    NONE = "none"
    SINGLE_THRESHOLD = "single_threshold"
    MORE_YES = "more_yes"
    FEWER_YES = "fewer_yes"
    THRESHOLDS = "thresholds"
    STAND_IN = "stand_in"
    REWEIGHING = "reweighing"
    RESAMPLING = "resampling"
    DROP_PROXIES = "drop_proxies"
    DECORRELATION = "decorrelation"
    CONSTRAINED = "constrained"
    ADVERSARIAL = "adversarial"


# The remedies that are tried on the stand-in model, where there are outcomes to train it on.
RETRAINED = tuple(Remedy)[5:]
# Those that use the group at the moment of deciding.
USING_GROUP = (Remedy.THRESHOLDS, Remedy.DECORRELATION)


def challenger_remedy(column: str) -> str:
    return f"challenger:{column}"


def challenger_of(remedy: str) -> str | None:
    """The column in `challenger:COLUMN` or `none:COLUMN`."""
    return remedy.partition(":")[2] or None


def baseline_of(remedy: str) -> str:
    """The remedy that holds the logged decisions on the same cases."""
    return f"{Remedy.NONE}:{column}" if (column := challenger_of(remedy)) else Remedy.NONE


def aim_of(criterion: str, has_outcomes: bool = True) -> str:
    """The criterion that remedies are tuned on: the chosen one if they can measure it, else equal shares of yes."""
    return criterion if criterion in MEASURED and has_outcomes else "demographic_parity"


class RemedyObstacle(StrEnum):
    """Why an analysis, or one remedy, could not be done."""

    NO_OUTCOME = "no_outcome"
    OUTCOMES_HIDDEN = "outcomes_hidden"
    OUTCOMES_PENDING = "outcomes_pending"
    LOTTERY_NOT_RANDOM = "lottery_not_random"
    TOO_FEW_CASES = "too_few_cases"
    TOO_FEW_OUTCOMES = "too_few_outcomes"
    NO_SCORE = "no_score"
    NO_FEATURES = "no_features"
    NO_DISTANCE = "no_distance"
    NO_NEAR_PAIRS = "no_near_pairs"
    EXTRA_MISSING = "extra_missing"
    NO_PROXY = "no_proxy"
    ONE_FEATURE = "one_feature"
    UNREACHABLE = "unreachable"
    NO_CUTOFF = "no_cutoff"
    NO_CHALLENGER = "no_challenger"
    ONE_VALUE = "one_value"
    REVERSED = "reversed"


class Flaw(StrEnum):
    """Why a parity is no remedy."""

    YES_TO_NOBODY = "yes_to_nobody"
    YES_TO_EVERYBODY = "yes_to_everybody"
    AT_RANDOM = "at_random"


_Strength = Annotated[
    float | None, "The weight of the fairness penalty, the number of proxies dropped, or the move in the share of yes"
]
_Threshold = Annotated[float | None, "For a cut-off for everyone, the last score that can get a yes, in its scale"]
_MeanScore = Annotated[
    float | None, "With basis score, the cost as the logged score expects it: its mean over the targeted groups' yeses"
]


@dataclass(frozen=True)
class _Remedy:
    remedy: Annotated[str, f"{', '.join(Remedy)}; challenger:COLUMN, and none:COLUMN for today's on the same cases"]
    criterion: Annotated[str, "For thresholds, the criterion that they equalise; otherwise policy.criterion"]


@dataclass(frozen=True)
class _RemedyRow(_Remedy):
    attribute: Annotated[str, "The attribute's column, or columns joined by + for an intersection"]


@dataclass(frozen=True)
class MitigationStatus:
    """What the last `equita mitigate` could do; empty, like its other views, before one or after a change of
    settings."""

    analysis: Annotated[str, "remedies, challenger:COLUMN, proxies or individual_fairness"]
    as_of: Annotated[date, "The last day that counted"]
    reason: Annotated[str | None, "Why it could not be done; NULL if it was"]
    basis: Annotated[
        str | None,
        "For remedies and challengers, the source of outcomes: all, partial (some are missing), lottery, or score "
        "(there are none, and the cost is what the logged score expects). For individual_fairness, what is compared: "
        "probability, score (as a share of its range) or decision",
    ]
    cases: Annotated[int | None, "Cases of the log that it could use"]
    sampled: Annotated[int | None, "Cases drawn from them; remedies are fitted on half and measured on the rest"]
    first_day: Annotated[date | None, "For remedies, which use recent cases: the first decision used"]
    last_day: Annotated[date | None, "For remedies, the last decision used"]
    model_versions: Annotated[int | None, "For remedies, how many model versions made those decisions"]


@dataclass(frozen=True)
class RemedyRates(_RemedyRow):
    """Each group's rates under each remedy, on held-out cases; a randomised rule counts by its probabilities."""

    group_name: Annotated[str, "The group, in its commonest spelling"]
    selection_rate: Annotated[float | None, "Share of cases that would get a yes"]
    tpr: Annotated[float | None, "Share of positives that would get a yes"]
    fpr: Annotated[float | None, "Share of negatives that would get a yes"]
    ppv: Annotated[float | None, "Share of positives among those who would get a yes"]
    accuracy: Annotated[float | None, "Share of decisions that the outcome would bear out"]
    cases: Annotated[int, "Held-out cases; for a challenger, all those drawn"]
    to_yes: Annotated[float | None, "How many of them would go from today's no to a yes"]
    to_no: Annotated[float | None, "How many of them would go from today's yes to a no"]
    effect: Annotated[str | None, "better, worse or same: the share of favourable decisions against today's"]
    targeted: Annotated[bool, "Whether the group has enough outcomes, or else cases, for a remedy to be fitted to it"]
    limiting: Annotated[bool | None, "For equalized_odds thresholds: the others are brought down to this group's ROC"]
    auc: Annotated[float | None, "For a challenger and for today's score on its cases: the area under the ROC curve"]


@dataclass(frozen=True)
class RemedySummary(_RemedyRow):
    """Each remedy once: why it could not be tried, or whether it is a remedy at all."""

    reason: Annotated[str | None, "Why it could not be tried; NULL if it was"]
    flaw: Annotated[str | None, "yes_to_nobody, yes_to_everybody or at_random, in some targeted group; else NULL"]
    levels_down: Annotated[bool | None, "Whether a group ends up worse off than today, and none better"]
    strength: _Strength
    accuracy: Annotated[float | None, "Share of decisions that the outcome would bear out, in the targeted groups"]
    dropped: Annotated[str | None, "For drop_proxies: the features left out"]
    threshold: _Threshold
    mean_score: _MeanScore
    mean_score_alone: Annotated[
        float | None, "For none: the same mean, had the logged score alone picked as many yeses, with no exception"
    ]


@dataclass(frozen=True)
class RemedyGap(_RemedyRow):
    """Every criterion's verdict after each remedy, on held-out cases, with its widest gap."""

    measured: Annotated[str, "The criterion that this row judges"]
    verdict: Annotated[str, "within, beyond, inconclusive or not_assessable"]
    metric: Annotated[str | None, "The metric of the widest gap; NULL for calibration"]
    group_name: Annotated[str | None, "The pair's group with the higher value"]
    reference: Annotated[str | None, "The pair's group with the lower value"]
    gap: Annotated[float | None, "group_name minus reference"]
    ci_low: Annotated[float | None, "Lower end of the gap's interval, as in the criteria view"]
    ci_high: Annotated[float | None, "Upper end of the gap's interval"]
    lost: Annotated[
        bool | None, "Whether the gap is over the tolerance, and clearly wider than under none (stand_in, if retrained)"
    ]


@dataclass(frozen=True)
class FrontierPoint(_RemedyRow):
    """Accuracy against the criterion's widest gap as a remedy's strength rises, on held-out cases."""

    strength: _Strength
    accuracy: Annotated[float | None, "Share of decisions that the outcome would bear out, in the targeted groups"]
    group_name: Annotated[str | None, "The pair's group with the higher value"]
    reference: Annotated[str | None, "The pair's group with the lower value"]
    gap: Annotated[float | None, "group_name minus reference"]
    threshold: _Threshold
    mean_score: _MeanScore


@dataclass(frozen=True)
class RemedyChange(_Remedy):
    """How each remedy changes a gap, on its own attribute and on the others, against the logged decisions on the same
    cases."""

    fitted_to: Annotated[str, "The remedy's attribute, as in the other views"]
    attribute: Annotated[str, "The attribute whose gap this is"]
    measured: Annotated[str, "The criterion whose gap this is"]
    metric: Annotated[str, "Its metric"]
    group_name: Annotated[str | None, "The higher group of the pair that is furthest apart, today or after"]
    reference: Annotated[str | None, "The pair's other group"]
    gap_before: Annotated[float | None, "group_name minus reference, under the logged decisions"]
    gap_after: Annotated[float | None, "The same, under the remedy"]
    change: Annotated[float | None, "gap_after minus gap_before"]
    ci_low: Annotated[float | None, "Lower end of the change's paired 95% interval"]
    ci_high: Annotated[float | None, "Upper end of that interval"]
    widens: Annotated[bool, "Whether the gap grows beyond chance, and ends over half the tolerance or beyond"]


@dataclass(frozen=True)
class RocPoint(GroupRow):
    """The score's ROC curve in each targeted group, on held-out cases."""

    threshold: Annotated[float | None, "Yes from this score on, in the log's own scale and direction; NULL at the ends"]
    fpr: Annotated[float, "Share of negatives that would get a yes"]
    tpr: Annotated[float, "Share of positives that would get a yes"]


@dataclass(frozen=True)
class ProxyFeature(GroupRow):
    """How well each of log.features, and all together, tell a group from the others."""

    feature: Annotated[str | None, "The feature; NULL for all together, the attribute's own column excepted"]
    auc: Annotated[float, "Cross-validated area under the ROC curve: 0.5 is a blind guess, 1 is certainty"]
    ci_low: Annotated[float, "Lower end of its interval, at 5% divided among the features and groups"]
    ci_high: Annotated[float, "Upper end of its interval"]
    is_proxy: Annotated[bool, f"Whether the whole interval lies above {PROXY_AUC}"]


@dataclass(frozen=True)
class NeighbourPairs(GroupRow):
    """Each sampled case against its 10 nearest neighbours at a declared distance under 1."""

    neighbours: Annotated[str, "same_group or other_groups"]
    cases: Annotated[int, "The group's sampled cases that have such a neighbour"]
    pairs: Annotated[int, "Pairs of one of those cases and one of its neighbours"]
    breaking: Annotated[int, "Pairs whose treatment differs by more than their distance"]
    agreeing: Annotated[int, "Pairs that got the same decision"]
    mean_distance: Annotated[float, "The pairs' mean distance"]


MITIGATION = View("mitigation", MitigationStatus)
REMEDIES = View("remedies", RemedyRates)
REMEDY_SUMMARY = View("remedy_summary", RemedySummary)
REMEDY_GAPS = View("remedy_gaps", RemedyGap)
REMEDY_CHANGES = View("remedy_changes", RemedyChange)
REMEDY_FRONTIER = View("remedy_frontier", FrontierPoint)
ROC_CURVES = View("roc_curves", RocPoint)
PROXIES = View("proxies", ProxyFeature)
INDIVIDUAL_FAIRNESS = View("individual_fairness", NeighbourPairs)

VIEWS = (
    MITIGATION,
    REMEDIES,
    REMEDY_SUMMARY,
    REMEDY_GAPS,
    REMEDY_CHANGES,
    REMEDY_FRONTIER,
    ROC_CURVES,
    PROXIES,
    INDIVIDUAL_FAIRNESS,
)
