"""Every metric, criterion and verdict, defined once for the pipeline, the report and the docs."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

ALPHA = 0.05
UNDECLARED = "non dichiarato"
POOLED = "gruppi riuniti"
INTERSECTION_JOINER = "+"
FOUR_FIFTHS = 0.8  # the customary least ratio of two shares of yes
DEFAULT_MIN_RATIO = 0.5  # of the rarer of a rate's two answers: twice as often is never within

Compare = Literal["all", "within_segments"]  # as the settings choose for an amount
Strata = Compare | Literal["like_cases"]


class Verdict(StrEnum):
    WITHIN = "within"
    BEYOND = "beyond"
    INCONCLUSIVE = "inconclusive"
    NOT_ASSESSABLE = "not_assessable"


WORST_FIRST = (Verdict.BEYOND, Verdict.INCONCLUSIVE, Verdict.NOT_ASSESSABLE, Verdict.WITHIN)


class Role(StrEnum):
    CHOSEN = "chosen"
    SACRIFICED = "sacrificed"
    OTHER = "other"


class Reason(StrEnum):
    """Why a figure is NULL, or why a verdict is not a firmer one."""

    NO_OUTCOME = "no_outcome"  # the settings have no [outcome]
    NO_SCORE = "no_score"  # the settings have no [score]
    SCORE_NOT_PROBABILITY = "score_not_probability"
    OUTCOMES_HIDDEN = "outcomes_hidden"  # one decision reveals no outcome
    OUTCOMES_PENDING = "outcomes_pending"  # no case is mature yet
    NO_CASES = "no_cases"  # the denominator is zero
    TOO_FEW_CASES = "too_few_cases"  # under policy.min_cases (people, with log.person), or no score band is full enough
    ONE_GROUP = "one_group"
    INTERVAL_TOO_WIDE = "interval_too_wide"  # it straddles the tolerance
    SMALL_GROUP_APART = "small_group_apart"  # too small for a verdict, yet wholly outside the tolerance
    METRIC_NOT_ASSESSABLE = "metric_not_assessable"  # one of the criterion's metrics has no assessable pair
    GROUP_NOT_ASSESSABLE = "group_not_assessable"  # a group has cases enough, but none in the denominator
    SCORES_NOT_COVERED = "scores_not_covered"  # the bands that can be compared hold too little of a group
    LOTTERY_NOT_RANDOM = "lottery_not_random"  # its cases' scores are not those of a draw among all cases
    FEW_MATCHED = "few_matched"  # too few of the yeses, or of the noes, have their person in the registry
    QUARANTINED = "quarantined"  # the rows set aside could overturn `within`
    DOUBTFUL_DATA = "doubtful_data"  # a standing sign of misreading could change the verdict: see the view `doubts`
    FEW_LIKE_CASES = "few_like_cases"  # almost no case of one group is like any of the other
    ROWS_NOT_AT_HAND = "rows_not_at_hand"  # like cases need rows, and some are archived or counted in the source
    TOO_MANY_GROUPS = "too_many_groups"  # like cases are sought for every pair only among the largest groups
    HIDDEN_GROUPS = "hidden_groups"  # in the report only: the verdict rests on groups whose figures are hidden


class Conflict(StrEnum):
    """Whether the data show the premise of the impossibility results."""

    SHOWN = "shown"
    BASE_RATES_ALIKE = "base_rates_alike"  # no measurable difference, which is not proof of equality
    NOT_MEASURABLE = "not_measurable"
    PERFECT_DECISIONS = "perfect_decisions"
    RANDOM_DECISIONS = "random_decisions"  # no measurable link between decision and outcome


@dataclass(frozen=True)
class Metric:
    """A ratio of sums of columns of the counts, with all that judging, watching and hiding it need to know."""

    name: str
    numerator: tuple[str, ...]
    denominator: tuple[str, ...]
    needs_outcomes_of: tuple[str, ...] = ()  # the decisions whose outcomes must be visible: "yes", "no", both or none
    squares: str | None = None  # the column with the sum of squares, which makes it a mean rather than a rate
    of_score: bool = False  # it is a mean of the score
    unit: str | None = None  # the sign, which may be "", of a unit that is its own: no other gap compares with its gaps
    skewed: bool = False  # its values have no bound, so a few cases can carry its mean or miss its tail
    primary: bool = False  # monitored for drift, charted over time and tested against missing outcomes
    restates: str | None = None  # the metric that it equals or complements
    net_of: str | None = None  # the column whose mean is taken off the rate
    published: bool = True  # in `group_metrics` and `gaps`; the others only serve another view
    finding_kind: str | None = None  # if it must be equal in its own right, and not as part of a criterion
    higher_is_worse: bool = False  # for the person
    tolerance: float | None = None  # its own, in place of the attribute's
    relative: bool = False  # that tolerance is a share of the higher mean
    compare: Compare | None = None  # the comparison that the settings choose, where they must choose one
    alike: bool = False  # it is also compared between like cases
    under_way: bool = False  # cases that have no decision yet count in it
    on_advice: bool = False  # it rests on the model's yes or no
    between: tuple[str, ...] = ()  # the two rates whose difference it is, before and after
    hidden_with: str | None = None  # the metric whose cases are its cells' size, if that is not the group's
    follows: str | None = None  # the metric whose numerator is its denominator

    @property
    def is_rate(self) -> bool:
        return self.squares is None

    @property
    def has_unit(self) -> bool:
        return self.unit is not None

    @property
    def is_share(self) -> bool:
        """Whether each case adds 0 or ±1, so that its gaps are in percentage points."""
        return not (self.of_score or self.has_unit)

    @property
    def is_watched(self) -> bool:
        return self.finding_kind is not None

    @property
    def needs_outcomes(self) -> bool:
        return bool(self.needs_outcomes_of)

    @property
    def subject(self) -> str:
        """The column of the log that it is about, as `cv` in `stage:cv`."""
        return self.name.partition(":")[2]

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.numerator, *self.denominator, *filter(None, [self.squares]))


def is_by_level(metric: Metric) -> bool:
    """Whether the metric is also counted within segments and the levels of the other dimensions."""
    return metric.published and not metric.of_score


_BOTH = ("yes", "no")
LABELLED = ("tp", "fp", "fn", "tn")  # the cases with an outcome

METRICS = {
    metric.name: metric
    for metric in (
        Metric("selection_rate", ("selected",), ("n",), primary=True, alike=True),
        Metric("favourable_rate", ("favoured",), ("n",), restates="selection_rate"),
        Metric("base_rate", ("tp", "fn"), LABELLED, _BOTH, primary=True),
        Metric("tpr", ("tp",), ("tp", "fn"), _BOTH, primary=True),
        Metric("fpr", ("fp",), ("fp", "tn"), _BOTH, primary=True),
        Metric("fnr", ("fn",), ("tp", "fn"), _BOTH, restates="tpr"),
        Metric("tnr", ("tn",), ("fp", "tn"), _BOTH, restates="fpr"),
        Metric("ppv", ("tp",), ("tp", "fp"), ("yes",), primary=True),
        Metric("npv", ("tn",), ("fn", "tn"), ("no",)),
        Metric("accuracy", ("tp", "tn"), LABELLED, _BOTH),
        *(
            Metric(f"mean_score_{of}", (f"score_sum_{of}",), (f"scored_{of}",), _BOTH, f"score_squares_{of}", True)
            for of in ("positive", "negative")
        ),
    )
}
# Rates that are estimated like the metrics, but have no row in their views. The first is of `score_counts` columns.
BAND_RATE = Metric("base_rate", ("positives",), ("labelled",))
LOTTERY_RATE = Metric("lottery_rate", ("explored_positive",), ("explored_positive", "explored_negative"))


@dataclass(frozen=True)
class Criterion:
    """What must be equal across groups, and what is then given up when base rates differ."""

    name: str
    metrics: tuple[str, ...]  # empty for calibration, which is judged band by band
    sacrifices: tuple[str, ...] = ()
    # True when only one of `sacrifices` must go: the one further off in the data is named.
    sacrifices_either: bool = False
    compare: Strata = "all"

    @property
    def needs_outcomes(self) -> bool:
        return not self.metrics or any(METRICS[name].needs_outcomes for name in self.metrics)


CRITERIA = {
    criterion.name: criterion
    for criterion in (
        Criterion("demographic_parity", ("selection_rate",), ("equalized_odds",)),
        Criterion("conditional_parity", ("selection_rate",), ("demographic_parity",), compare="like_cases"),
        Criterion("equal_opportunity", ("tpr",), ("equalized_odds", "predictive_parity"), sacrifices_either=True),
        Criterion("equalized_odds", ("tpr", "fpr"), ("predictive_parity", "demographic_parity")),
        Criterion("predictive_parity", ("ppv",), ("equalized_odds",)),
        Criterion("calibration", (), ("class_balance",)),
        Criterion("class_balance", ("mean_score_positive", "mean_score_negative")),
    )
}
CHOOSABLE_CRITERIA = tuple(name for name, criterion in CRITERIA.items() if criterion.sacrifices)
