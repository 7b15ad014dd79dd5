"""What the core needs to know of an audit: the shape of its log and its policy, with no column, path or wording."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from equita.schemas.periods import REPORT_GRAINS, Grain

YesNo = Literal["yes", "no"]
Compare = Literal["all", "within_segments"]
WindowLength = Literal["day", "week", "month", "quarter"]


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
    tolerance: float  # in the amount's own unit
    compare: Compare = "all"
    unit: str = ""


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
    min_ratio: float | None = None
    breakdown: tuple[str, ...] = ()  # the columns in which to look for the source of a gap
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


def breakdown_column(position: int) -> str:
    return f"breakdown_{position}"
