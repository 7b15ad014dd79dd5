"""What `equita mitigate` finds: each remedy's price, proxies, and individual fairness."""

from enum import StrEnum

from equita.schemas.views.view import ATTRIBUTE, GROUP_NAME, Column, View

# A feature is called a proxy when its whole interval lies above this AUC; 0.5 is a blind guess.
PROXY_AUC = 0.55
# Thresholds keep the overall share of yes this near today's, since accuracy alone would often say yes to all or none.
VOLUME_LEEWAY = 0.05
NEIGHBOURS = 10


class Remedy(StrEnum):
    NONE = "none"
    SINGLE_THRESHOLD = "single_threshold"
    THRESHOLDS = "thresholds"
    STAND_IN = "stand_in"
    REWEIGHING = "reweighing"
    RESAMPLING = "resampling"
    DROP_PROXIES = "drop_proxies"
    DECORRELATION = "decorrelation"
    CONSTRAINED = "constrained"
    ADVERSARIAL = "adversarial"


# The remedies that are tried on the stand-in model.
RETRAINED = tuple(Remedy)[3:]


class Obstacle(StrEnum):
    """Why an analysis, or one remedy, could not be done."""

    NO_OUTCOME = "no_outcome"
    OUTCOMES_HIDDEN = "outcomes_hidden"
    OUTCOMES_PENDING = "outcomes_pending"
    LOTTERY_NOT_RANDOM = "lottery_not_random"
    TOO_FEW_CASES = "too_few_cases"
    NO_SCORE = "no_score"
    NO_FEATURES = "no_features"
    NO_DISTANCE = "no_distance"
    NO_NEAR_PAIRS = "no_near_pairs"
    EXTRA_MISSING = "extra_missing"
    NO_PROXY = "no_proxy"
    ONE_FEATURE = "one_feature"
    UNREACHABLE = "unreachable"


class Flaw(StrEnum):
    """Why a parity is no remedy."""

    YES_TO_NOBODY = "yes_to_nobody"
    YES_TO_EVERYBODY = "yes_to_everybody"
    AT_RANDOM = "at_random"


_REMEDY_KEY = {
    "remedy": Column("VARCHAR", ", ".join(Remedy)),
    "criterion": Column("VARCHAR", "For thresholds, the criterion that they equalise; otherwise policy.criterion"),
} | ATTRIBUTE
_PAIR = {
    "group_name": Column("VARCHAR", "The pair's group with the higher value"),
    "reference": Column("VARCHAR", "The pair's group with the lower value"),
    "gap": Column("DOUBLE", "group_name minus reference"),
}
_ACCURACY = {"accuracy": Column("DOUBLE", "Share of decisions that the outcome would bear out, in the targeted groups")}
_STRENGTH = {"strength": Column("DOUBLE", "The weight of the fairness penalty, or the number of proxies dropped")}

MITIGATION = View(
    "mitigation",
    "What the last `equita mitigate` could do; empty, like its other views, before one or after a change of settings",
    {
        "analysis": Column("VARCHAR", "remedies, proxies or individual_fairness"),
        "as_of": Column("DATE", "The last day that counted"),
        "reason": Column("VARCHAR", "Why it could not be done; NULL if it was"),
        "basis": Column(
            "VARCHAR",
            "For remedies, the source of outcomes: all, partial (some are missing) or lottery. For "
            "individual_fairness, what is compared: probability, score (as a share of its range) or decision",
        ),
        "cases": Column("BIGINT", "Cases of the log that it could use"),
        "sampled": Column("BIGINT", "Cases drawn from them; remedies are fitted on half and measured on the rest"),
    },
)

REMEDIES = View(
    "remedies",
    "Each group's rates under each remedy, on held-out cases; a randomised rule counts by its probabilities",
    _REMEDY_KEY
    | GROUP_NAME
    | {
        "selection_rate": Column("DOUBLE", "Share of cases that would get a yes"),
        "tpr": Column("DOUBLE", "Share of positives that would get a yes"),
        "fpr": Column("DOUBLE", "Share of negatives that would get a yes"),
        "ppv": Column("DOUBLE", "Share of positives among those who would get a yes"),
        "accuracy": Column("DOUBLE", "Share of decisions that the outcome would bear out"),
        "cases": Column("BIGINT", "Held-out cases"),
        "to_yes": Column("DOUBLE", "How many of them would go from today's no to a yes"),
        "to_no": Column("DOUBLE", "How many of them would go from today's yes to a no"),
        "effect": Column("VARCHAR", "better, worse or same: the share of favourable decisions against today's"),
        "targeted": Column("BOOLEAN", "Whether the group has enough outcomes for a remedy to be fitted to it"),
        "limiting": Column("BOOLEAN", "For equalized_odds thresholds: the others are brought down to this group's ROC"),
    },
)

REMEDY_SUMMARY = View(
    "remedy_summary",
    "Each remedy once: why it could not be tried, or whether it is a remedy at all",
    _REMEDY_KEY
    | {
        "reason": Column("VARCHAR", "Why it could not be tried; NULL if it was"),
        "flaw": Column("VARCHAR", "yes_to_nobody, yes_to_everybody or at_random, in some targeted group; else NULL"),
        "levels_down": Column("BOOLEAN", "Whether a group ends up worse off than today, and none better"),
    }
    | _STRENGTH
    | _ACCURACY
    | {"dropped": Column("VARCHAR", "For drop_proxies: the features left out")},
)

REMEDY_GAPS = View(
    "remedy_gaps",
    "Every criterion's verdict after each remedy, on held-out cases, with its widest gap",
    _REMEDY_KEY
    | {
        "measured": Column("VARCHAR", "The criterion that this row judges"),
        "verdict": Column("VARCHAR", "within, beyond, inconclusive or not_assessable"),
        "metric": Column("VARCHAR", "The metric of the widest gap; NULL for calibration"),
    }
    | _PAIR
    | {
        "ci_low": Column("DOUBLE", "Lower end of the gap's interval, as in the criteria view"),
        "ci_high": Column("DOUBLE", "Upper end of the gap's interval"),
        "lost": Column(
            "BOOLEAN",
            "Whether the gap is over the tolerance, and clearly wider than under none (stand_in, if retrained)",
        ),
    },
)

REMEDY_FRONTIER = View(
    "remedy_frontier",
    "Accuracy against the criterion's widest gap as a remedy's strength rises, on held-out cases",
    _REMEDY_KEY | _STRENGTH | _ACCURACY | _PAIR,
)

ROC_CURVES = View(
    "roc_curves",
    "The score's ROC curve in each targeted group, on held-out cases",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "threshold": Column("DOUBLE", "Yes from this score on, in the log's own scale and direction; NULL at the ends"),
        "fpr": REMEDIES.columns["fpr"],
        "tpr": REMEDIES.columns["tpr"],
    },
)

PROXIES = View(
    "proxies",
    "How well each of log.features, and all together, tell a group from the others",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "feature": Column("VARCHAR", "The feature; NULL for all together, the attribute's own column excepted"),
        "auc": Column("DOUBLE", "Cross-validated area under the ROC curve: 0.5 is a blind guess, 1 is certainty"),
        "ci_low": Column("DOUBLE", "Lower end of its interval, at 5% divided among the features and groups"),
        "ci_high": Column("DOUBLE", "Upper end of its interval"),
        "is_proxy": Column("BOOLEAN", f"Whether the whole interval lies above {PROXY_AUC}"),
    },
)

INDIVIDUAL_FAIRNESS = View(
    "individual_fairness",
    f"Each sampled case against its {NEIGHBOURS} nearest neighbours at a declared distance under 1",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "neighbours": Column("VARCHAR", "same_group or other_groups"),
        "cases": Column("BIGINT", "The group's sampled cases that have such a neighbour"),
        "pairs": Column("BIGINT", "Pairs of one of those cases and one of its neighbours"),
        "breaking": Column("BIGINT", "Pairs whose treatment differs by more than their distance"),
        "agreeing": Column("BIGINT", "Pairs that got the same decision"),
        "mean_distance": Column("DOUBLE", "The pairs' mean distance"),
    },
)

VIEWS = (
    MITIGATION,
    REMEDIES,
    REMEDY_SUMMARY,
    REMEDY_GAPS,
    REMEDY_FRONTIER,
    ROC_CURVES,
    PROXIES,
    INDIVIDUAL_FAIRNESS,
)
