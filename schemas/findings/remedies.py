"""The types of the chapter on remedies and of the annex on individual fairness."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from equita.schemas.findings.common import CurvesByName, RemedyOutlook
from equita.schemas.views import remedies as views
from equita.schemas.vocabulary import CRITERIA, METRICS, Verdict

NEED_REFUSALS = tuple(c for c in CRITERIA if any("no" in METRICS[m].needs_outcomes_of for m in CRITERIA[c].metrics))


class RemedyEffects(NamedTuple):
    summary: views.RemedySummary
    gaps: Mapping[str, views.RemedyGap]  # by the criterion measured
    groups: Mapping[str, views.RemedyRates]
    lost: tuple[str, ...]  # criteria
    limiting: str | None  # the group whose ROC curve the others are brought down to
    changes: Mapping[str, views.RemedyChange]  # by the criterion measured
    widened: tuple[views.RemedyChange, ...]  # one for each other attribute whose gap it widens, the most first


class GroupChange(NamedTuple):
    """A group's share of yes, today and under a remedy."""

    group: str
    before: float
    after: float


@dataclass(frozen=True, eq=False)
class RemedyOption:
    """What a remedy does to one criterion's gap, and to whom."""

    remedy: RemedyEffects
    today: RemedyEffects  # on the same cases
    status: views.MitigationStatus  # which says what cases those are
    criterion: str
    gains: tuple[GroupChange, ...]  # the largest change first
    loses: tuple[GroupChange, ...]
    harms: tuple[GroupChange, ...]  # the losses of the groups that the gap already harms

    @property
    def attribute(self) -> str:
        return self.remedy.summary.attribute

    @property
    def gap_before(self) -> views.RemedyGap:
        return self.today.gaps[self.criterion]

    @property
    def gap(self) -> views.RemedyGap:
        """What is left of it."""
        return self.remedy.gaps[self.criterion]

    @property
    def change(self) -> views.RemedyChange | None:
        return self.remedy.changes.get(self.criterion)

    @property
    def is_clear(self) -> bool:
        """Whether the change in the gap is beyond chance."""
        return bool(self.change and (self.change.ci_low or 0) * (self.change.ci_high or 0) > 0)

    @property
    def closes(self) -> bool:
        return self.gap.verdict == Verdict.WITHIN

    @property
    def is_estimate(self) -> bool:
        """Whether the gap rests on the lottery, and so has no verdict in the report."""
        return self.status.basis == "lottery" and self.criterion in NEED_REFUSALS

    @property
    def is_harmful(self) -> bool:
        return bool(self.harms or self.remedy.widened)

    @property
    def uses_group(self) -> bool:
        """At the moment of deciding."""
        return self.remedy.summary.remedy in views.USING_GROUP

    @property
    def on_stand_in(self) -> bool:
        return self.remedy.summary.remedy in views.RETRAINED and self.status.basis != views.BY_SCORE

    @property
    def challenger(self) -> str | None:
        return views.challenger_of(self.remedy.summary.remedy)


@dataclass(frozen=True)
class RemedyChoice:
    """What could be done about one criterion's gap on one attribute."""

    attribute: str
    criterion: str
    outlook: RemedyOutlook
    options: tuple[RemedyOption, ...]  # first those that do not use the group and, among each, those that do no harm
    effective: int  # true remedies after which the criterion is within the tolerance
    promising: int  # those after which its gap is, whatever the verdict


@dataclass(frozen=True)
class Challenger:
    """Another model against today's decisions."""

    name: str
    status: views.MitigationStatus
    options: Mapping[str, Mapping[str, RemedyOption]]  # by attribute, then by each criterion that can be assessed

    def on(self, attribute: str, criterion: str | None) -> RemedyOption | None:
        """On that criterion if it can be assessed, else on the shares of yes; on another attribute if it must be."""
        assessed = self.options.get(attribute) or next(iter(self.options.values()), {})
        return assessed.get(criterion or "") or assessed.get("demographic_parity")


@dataclass(frozen=True)
class RemedyComparison:
    """Every remedy on one attribute."""

    attribute: str
    tried: tuple[RemedyEffects, ...]  # today's system first
    promising: tuple[RemedyEffects, ...]  # those of them that narrow the gap aimed at, or are offered for it
    criteria: tuple[str, ...]  # those that some remedy can be judged on, the one aimed at first
    columns: tuple[views.RemedyRates, ...]  # today's rates of the groups whose changes are printed
    untargeted: tuple[str, ...]
    frontier: CurvesByName  # accuracy against the gap, by method
    roc: CurvesByName  # by group


@dataclass(frozen=True)
class RemediesSection:
    status: views.MitigationStatus | None  # None if `equita mitigate` has no valid result
    outdated: Literal["remedy", "version", "age"] | None  # why the result no longer holds; nothing is then offered
    choices: Mapping[tuple[str, str], RemedyChoice]  # by attribute and criterion
    comparison: RemedyComparison | None
    estimated: tuple[str, ...]  # the criteria whose gaps rest on the lottery, and have no verdict in the report
    unpriced: str | None  # why no outcomes price the remedies, where the score does
    challengers: tuple[Challenger, ...]
    other_attributes: tuple[str, ...]
    proxy_auc: float = views.PROXY_AUC
    leeway: float = views.VOLUME_LEEWAY

    def on(self, attribute: str, criterion: str | None) -> RemedyChoice | None:
        return self.choices.get((attribute, views.aim_of(criterion))) if criterion else None


class GroupNeighbours(NamedTuple):
    """A group's pairs of similar cases, within the group and with the others."""

    within: views.NeighbourPairs
    across: views.NeighbourPairs
    is_apart: bool  # `excess` is over the tolerance, and beyond chance

    @property
    def excess(self) -> float:
        """How much more often the pairs with other groups are treated differently."""
        return self.across.breaking / self.across.pairs - self.within.breaking / self.within.pairs


@dataclass(frozen=True)
class IndividualSection:
    status: views.MitigationStatus | None
    groups: tuple[GroupNeighbours, ...]  # for each attribute, the one that stands apart most
    breaking: float | None  # the share of all pairs that are treated differently
    neighbours: int = views.NEIGHBOURS
