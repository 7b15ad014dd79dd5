"""Rates, gaps and verdicts, and how far they can be trusted."""

from equita.schemas.views.view import ATTRIBUTE, GROUP_KEY, GROUP_NAME, KEY, Column, View

_METRIC = {"metric": Column("VARCHAR", "The metric, such as selection_rate, tpr, fpr or ppv")}
_REFERENCE = {"reference": Column("VARCHAR", "The group that the gap is measured from")}
_VERDICT = {"verdict": Column("VARCHAR", "within, beyond, inconclusive or not_assessable")}
_CRITERION = {"criterion": Column("VARCHAR", "The fairness criterion")}
_REASON = {"reason": Column("VARCHAR", "Why the figure is NULL, or why the verdict is not a firmer one")}
_CASES_NEEDED = {
    "cases_needed": Column(
        "BIGINT",
        "For an inconclusive verdict: further cases of the two groups that would settle it if the rates held; "
        "NULL when the gap lies too near the tolerance",
    )
}


def _interval(of: str) -> dict[str, Column]:
    return {"ci_low": Column("DOUBLE", f"Lower end of {of}"), "ci_high": Column("DOUBLE", f"Upper end of {of}")}


GROUP_METRICS = View(
    "group_metrics",
    "Each metric of each group. One that cannot be computed is NULL, with a reason",
    GROUP_KEY
    | _METRIC
    | {
        "numerator": Column("DOUBLE", "Cases counted, or the sum of their scores"),
        "denominator": Column("BIGINT", "Cases that they are counted among"),
        "value": Column("DOUBLE", "numerator / denominator"),
    }
    | _interval("the 95% interval: Wilson's for a rate, Student's for a mean")
    | _REASON
    | {
        "bound_low": Column("DOUBLE", "The lowest value that the unobserved outcomes allow"),
        "bound_high": Column("DOUBLE", "The highest value that the unobserved outcomes allow"),
    },
)

_GAP = (
    GROUP_KEY
    | _REFERENCE
    | _METRIC
    | {"gap": Column("DOUBLE", "The group's value minus the reference's")}
    | _interval("the gap's interval, at 5% divided by the groups compared with the reference")
    | {"ratio": Column("DOUBLE", "The group's value over the reference's; for favourable_rate, the impact ratio")}
    | _VERDICT
    | _REASON
)

GAPS = View("gaps", "Each other group against the reference, per metric", _GAP | _CASES_NEEDED)

ADJUSTED_GAPS = View(
    "adjusted_gaps",
    "Gaps within log.segment, each segment weighted by its share of all cases",
    _GAP
    | {
        "raw_gap": Column("DOUBLE", "The gap with segments ignored"),
        "sign_reversed": Column("BOOLEAN", "Whether gap and raw_gap disagree in sign"),
        "coverage": Column("DOUBLE", "Share of all cases in the segments that hold both groups"),
    },
)

CRITERIA = View(
    "criteria",
    "Each criterion's verdict over all pairs of groups, with the pair that decides it: if beyond, the one with the "
    "firmest evidence (on the error that harms the person, if that is beyond); else the furthest from being within",
    KEY
    | _CRITERION
    | {"role": Column("VARCHAR", "chosen, sacrificed or other")}
    | _VERDICT
    | _REASON
    | {
        "metric": Column("VARCHAR", "The metric of the deciding pair; NULL for calibration"),
        "group_high": Column("VARCHAR", "The deciding pair's group with the higher value"),
        "group_low": Column("VARCHAR", "The deciding pair's group with the lower value"),
        "gap": Column("DOUBLE", "group_high minus group_low; for calibration, in outcome rate net of the score"),
    }
    | _interval("that gap's interval, at 5% divided among the metrics (or bands) and all pairs")
    | {
        "score_low": Column("DOUBLE", "For calibration: lower edge of the deciding band"),
        "score_high": Column("DOUBLE", "For calibration: upper edge of the deciding band"),
        "pairs_beyond": Column("BIGINT", "Pairs of groups that are beyond the tolerance on some metric"),
        "widest_gap": Column("DOUBLE", "The widest gap of any assessable pair, which may not be the firmest"),
        "groups_unassessed": Column("BIGINT", "Groups with too few cases to be compared on one of its metrics"),
        "missing_could_overturn": Column("BOOLEAN", "Whether the unobserved outcomes could change the verdict"),
    }
    | _CASES_NEEDED,
)

CALIBRATION = View(
    "calibration",
    "Outcome rate against score, by band, among cases with an outcome",
    GROUP_KEY
    | {
        "score_low": Column("DOUBLE", "Lower edge of the band"),
        "score_high": Column("DOUBLE", "Upper edge of the band"),
        "n": Column("BIGINT", "Cases with a score and an outcome"),
        "mean_score": Column("DOUBLE", "Their mean score"),
        "outcome_rate": Column("DOUBLE", "Share of positives among them"),
    }
    | _interval("Wilson's 95% interval for outcome_rate"),
)

CONFLICTS = View(
    "conflicts",
    "Whether base rates differ from the reference's, and the false-positive gap that this forces (Chouldechova)",
    GROUP_KEY
    | _REFERENCE
    | {
        "conflict": Column("VARCHAR", "shown, base_rates_alike, not_measurable, perfect_decisions or random_decisions"),
        "base_rate_gap": Column("DOUBLE", "The group's base rate minus the reference's"),
    }
    | _interval("the base-rate gap's interval")
    | {
        "negatives": Column("BIGINT", "The group's negatives, fp + tn"),
        "forced_fpr": Column(
            "DOUBLE", "The FPR that the group would have with the reference's PPV and TPR; NULL if none can give them"
        ),
        "observed_gap": Column("DOUBLE", "The group's FPR minus the reference's"),
        "forced_gap": Column("DOUBLE", "forced_fpr minus the reference's FPR"),
        "unexplained_gap": Column("DOUBLE", "observed_gap minus forced_gap"),
        "observed_cases": Column("DOUBLE", "observed_gap in the group's false positives"),
        "forced_cases": Column("DOUBLE", "forced_gap in the group's false positives"),
        "unexplained_cases": Column("DOUBLE", "unexplained_gap in the group's false positives"),
    },
)

TIPPING_POINTS = View(
    "tipping_points",
    "How unequal the recording of the outcome's yes would have to be to erase a gap, or to change the chosen "
    "criterion's verdict. Not computed for weeks and days",
    KEY
    | {
        "target": Column("VARCHAR", "gap: the metric's gap becomes zero. verdict: the chosen criterion's changes"),
        "metric": Column("VARCHAR", "For target gap: base_rate, tpr, fpr or ppv"),
        "group_name": Column("VARCHAR", "One group of the pair: for target verdict, the deciding pair's group_high"),
        "reference": Column("VARCHAR", "The other: the reference, or the deciding pair's group_low"),
        "under_recorded": Column("VARCHAR", "The one of the two that would have to be recorded less"),
        "with_others": Column(
            "BOOLEAN", "For target verdict: whether every group outside the pair is under-recorded along with it"
        ),
        "detection": Column(
            "DOUBLE",
            "Share of its true outcomes recorded, the other group's all being recorded; NULL if no share that the "
            "counts allow suffices",
        ),
        "verdict_after": Column("VARCHAR", "For target verdict: what the verdict becomes"),
    },
)

DETECTION_CHECKS = View(
    "detection_checks",
    "Whether a verdict holds over the whole range of recording given by attributes.*.detection",
    KEY
    | _CRITERION
    | _VERDICT
    | {
        "survives": Column("BOOLEAN", "NULL unless the verdict is within or beyond and the counts allow the range"),
        "impossible_for": Column("VARCHAR", "A group that has more recorded outcomes than its whole range allows"),
    },
)

LOTTERY_ESTIMATES = View(
    "lottery_estimates",
    "Rates that hidden outcomes leave open, estimated from the cases that got their yes by lottery",
    GROUP_KEY
    | _METRIC
    | {
        "explored": Column("BIGINT", "Lottery cases with an outcome"),
        "value": Column("DOUBLE", "The estimate"),
    }
    | _interval("its 95% interval")
    | _REASON,
)

REPRESENTATION = View(
    "representation",
    "Each group's share of the log beside its share in attributes.*.population",
    GROUP_KEY
    | {
        "n": Column("BIGINT", "Cases"),
        "log_share": Column("DOUBLE", "Share of the cases whose group is declared"),
    }
    | _interval("Wilson's 95% interval for log_share")
    | {
        "population_share": Column("DOUBLE", "Share of the population, from the settings"),
        "ratio": Column("DOUBLE", "log_share / population_share"),
    },
)

WEIGHTS = View(
    "weights",
    "Training weights that make outcome and group independent, over the whole log; empty if outcomes are hidden",
    ATTRIBUTE
    | GROUP_NAME
    | {
        "positive": Column("BOOLEAN", "Whether what yes predicts came true"),
        "weight": Column("DOUBLE", "P(group) * P(outcome) / P(group, outcome)"),
    },
)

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
