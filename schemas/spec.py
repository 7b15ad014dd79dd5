"""What the core needs to know of an audit: the shape of its log and its policy, with no column, path or wording."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from equita.schemas.metrics import Parity, amount_metric, override_metrics, retired_metric, stage_metric
from equita.schemas.periods import REPORT_GRAINS, Grain
from equita.schemas.text import fold
from equita.schemas.vocabulary import CRITERIA, METRICS, Compare, Metric

YesNo = Literal["yes", "no"]
WindowLength = Literal["day", "week", "month", "quarter"]
SEGMENT, MODEL_VERSION, DAY = "segment", "model_version", "decided_on"  # columns of the cases


@dataclass(frozen=True)
class ScoreSpec:
    is_probability: bool
    higher_means: YesNo = "yes"
    has_shadow: bool = False  # the log also has the score of a model that is never retrained
    trained_on_own_log: bool = False
    challengers: tuple[str, ...] = ()  # the published names of other models' scores for the same cases


@dataclass(frozen=True)
class OutcomeSpec:
    yes_predicts: YesNo
    observed_for: Literal["all", "yes", "no"]  # the decisions whose outcomes are visible
    horizon_days: int = 0
    dated: bool = False
    reported: bool = False  # some outcomes come by a channel that ignores the decision


@dataclass(frozen=True)
class AttributeSpec:
    reference: str | None = None
    band_names: tuple[str, ...] = ()
    population: Mapping[str, float] = field(default_factory=dict)
    detection: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    stated_groups: frozenset[str] = frozenset()  # the names that the settings write, folded
    tolerance: float | None = None


@dataclass(frozen=True)
class AmountSpec:
    higher_is: Literal["favourable", "adverse"]
    tolerance: float  # in the amount's own unit or, if `relative`, as a share of the higher mean
    compare: Compare = "all"
    unit: str = ""
    relative: bool = False


@dataclass(frozen=True)
class Spec:
    """Made by `Settings.spec`."""

    criterion: str
    tolerance: float  # the policy's; see `tolerance_of`
    min_cases: int
    hide_below: int
    yes_is: Literal["favourable", "adverse"]
    attributes: Mapping[str, AttributeSpec]
    groupings: Mapping[str, tuple[str, ...]]  # each published attribute, plain ones first, with those that it crosses
    score: ScoreSpec | None
    outcome: OutcomeSpec | None
    every: WindowLength
    dated: bool
    segmented: bool
    versioned: bool  # the log names the model version
    lottery_among: Literal["all", "refused"] | None  # the cases among which a lottery gives a yes, if one does
    features: tuple[str, ...]
    min_ratio: float | None = None  # None leaves DEFAULT_MIN_RATIO, and 0 ends it
    breakdown: tuple[str, ...] = ()  # the columns in which to look for the source of a gap
    # By its name in the log, each column of the cases whose levels are counted: the version, the segment and those.
    dimensions: Mapping[str, str] = field(default_factory=dict)
    # Likewise, each that makes cases alike: those of policy.adjust_for, then the segment and the day. Or none.
    factors: Mapping[str, str] = field(default_factory=dict)
    names_people: bool = False  # the log says whom each case is about
    registry_attributes: tuple[str, ...] = ()  # those that come from [people]
    counted_in_source: bool = False  # each row is a cell, which has its own sums of scores and amounts
    # False for a log of amounts alone. Its cases are then counted as noes, and `criterion` and `yes_is` are
    # placeholders: nothing that follows from those may be published.
    has_decision: bool = True
    has_recommendation: bool = False
    stages: tuple[str, ...] = ()  # the published names of those before the decision, in order
    decision_name: str = ""  # its name as the last stage
    amounts: Mapping[str, AmountSpec] = field(default_factory=dict)

    def tolerance_of(self, attribute: str | None) -> float:
        """The attribute's own tolerance, or the policy's, which also holds for every intersection."""
        return self.attributes.get(attribute or "", AttributeSpec()).tolerance or self.tolerance

    @cached_property
    def metrics(self) -> dict[str, Metric]:
        """Every metric of this log, by name."""
        of_yeses = [metric for metric in METRICS.values() if self.has_decision and (self.score or not metric.of_score)]
        of_yeses += [
            metric
            for metric in override_metrics()
            if self.has_recommendation and (self.outcome or not metric.needs_outcomes)
        ]
        of_yeses += [stage_metric(stage, after) for after, stage in pairwise([None, *self.all_stages]) if stage]
        # More yeses harm if yes is adverse. A lower predictive value means that fewer of them are borne out.
        harms = self.yes_is == "adverse"
        metrics = [replace(own, higher_is_worse=harms and own.name not in ("ppv", "npv")) for own in of_yeses]
        for name, amount in self.amounts.items():
            traits = {"tolerance": amount.tolerance, "relative": amount.relative, "compare": amount.compare}
            metrics.append(amount_metric(name, amount.unit, higher_is_worse=amount.higher_is == "adverse", **traits))
        return {metric.name: metric for metric in metrics}

    def metric(self, name: str) -> Metric:
        """Also for a name in an alert, which may outlast the settings."""
        return self.metrics.get(name) or METRICS.get(name) or retired_metric(name)

    @cached_property
    def watched(self) -> list[Metric]:
        """The metrics that must be equal in their own right: the overrides' change, the stages and the amounts."""
        return [metric for metric in self.metrics.values() if metric.is_watched]

    @cached_property
    def like_metrics(self) -> list[Metric]:
        """Those that are also compared between like cases."""
        return [metric for metric in self.metrics.values() if metric.alike and self.factors]

    def factors_of(self, metric: Metric) -> dict[str, str]:
        """The column that it is about is no factor of its own gap."""
        return {name: column for name, column in self.factors.items() if fold(name) != fold(metric.subject)}

    @property
    def criteria(self) -> list[str]:
        """Those that are judged. The one between like cases needs factors."""
        return [name for name, own in CRITERIA.items() if self.factors or own.compare == "all"]

    @cached_property
    def parities(self) -> list[Parity]:
        """All that is judged over every pair of groups: the criteria, then each watched metric in each way."""
        parities = [Parity.of(name, name == self.criterion) for name in self.criteria if self.has_decision]
        for metric in self.watched:
            ways: tuple[Compare, ...] = ("all", "within_segments") if metric.compare and self.segmented else ("all",)
            parities += (Parity(metric.name, (metric,), way, way == (metric.compare or "all")) for way in ways)
        return parities

    @cached_property
    def headline(self) -> list[Parity]:
        """What page one is about: the chosen criterion or, in a log of amounts alone, each amount."""
        chosen = [parity for parity in self.parities if parity.chosen]
        return chosen[:1] if self.has_decision else chosen

    @property
    def shown_metrics(self) -> tuple[str, ...]:
        """The selection rate, then what the chosen criterion compares, or the one rate that half the outcomes allow."""
        criterion = CRITERIA[self.criterion]
        only_yeses = self.outcome and self.outcome.observed_for == "yes" and criterion.needs_outcomes
        return tuple(dict.fromkeys(("selection_rate", *(("ppv",) if only_yeses else criterion.metrics))))

    @property
    def all_stages(self) -> tuple[str, ...]:
        """The stages, with the decision last; none for a log without [stages]."""
        return (*self.stages, self.decision_name) if self.stages else ()

    @property
    def segment_name(self) -> str | None:
        """The segment's name among the `dimensions`. A column that is the model version too goes by that."""
        named = [name for name, column in self.dimensions.items() if column == SEGMENT] or list(self.dimensions)
        return named[0] if self.segmented else None

    def dimensions_of(self, attribute: str) -> dict[str, str]:
        """The `dimensions` and, for a plain attribute, each other one that is not already among them."""
        taken = {attribute, *self.dimensions}
        others = {name: attribute_column(at) for at, name in enumerate(self.attributes) if name not in taken}
        return {**self.dimensions, **(others if attribute in self.attributes else {})}

    @property
    def grains(self) -> tuple[Grain, ...]:
        return tuple(dict.fromkeys((*REPORT_GRAINS, self.every))) if self.dated else ("all",)

    @property
    def registry_groupings(self) -> list[str]:
        """The published attributes that the registry gives, wholly or in part."""
        return [name for name, parts in self.groupings.items() if set(parts) & set(self.registry_attributes)]

    @property
    def can_test_loops(self) -> bool:
        return bool(self.dated and self.score and self.outcome and self.versioned)

    @property
    def harmful_error(self) -> str:
        """The metric of the error that harms the person: a wrong yes if yes is adverse, else a wrong no."""
        return "fpr" if self.yes_is == "adverse" else "tpr"


def attribute_column(position: int) -> str:
    """The column of the cases that holds the attribute at this position in the settings."""
    return f"attribute_{position}"


def birth_column(position: int) -> str:
    """The column of the registry from which the age at this position is worked out."""
    return f"birth_{position}"


def stage_column(position: int) -> str:
    """The column that is true if the case passed this stage, false if it stopped there, and otherwise NULL."""
    return f"stage_{position}"


def amount_column(position: int) -> str:
    return f"amount_{position}"


def challenger_column(position: int) -> str:
    return f"challenger_{position}"


def feature_column(position: int) -> str:
    return f"feature_{position}"


def factor_column(position: int) -> str:
    """The column that holds this factor where it is a number."""
    return f"factor_{position}"


def words_column(factor: str) -> str:
    """The one beside it, which holds any other text."""
    return f"{factor}_words"


def breakdown_column(position: int) -> str:
    return f"breakdown_{position}"
