"""The types of the chapter on remedies and of the annex on individual fairness."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.common import CurvesByName, RemedyOutlook
from equita.schemas.views import remedies as views


class RemedyEffects(NamedTuple):
    summary: views.RemedySummary
    gaps: Mapping[str, views.RemedyGap]  # by the criterion measured
    groups: Mapping[str, views.RemedyRates]
    lost: tuple[str, ...]  # criteria
    limiting: str | None  # the group whose ROC curve the others are brought down to


class GroupChange(NamedTuple):
    """A group's share of yes, today and under a remedy."""

    group: str
    before: float
    after: float


class RemedyOption(NamedTuple):
    """A remedy that narrows one gap."""

    remedy: RemedyEffects
    gap: views.RemedyGap  # what is left of it
    closes: bool  # the verdict becomes within
    uses_group: bool  # at the moment of deciding
    retrained: bool  # so estimated on the stand-in model
    gains: tuple[GroupChange, ...]  # the largest change first
    loses: tuple[GroupChange, ...]


@dataclass(frozen=True)
class RemedyChoice:
    """What could be done about one criterion's gap on one attribute."""

    attribute: str
    criterion: str
    outlook: RemedyOutlook
    today: RemedyEffects
    options: tuple[RemedyOption, ...]  # the best that uses the group and the best that does not, the better first
    effective: int  # true remedies after which the criterion is within the tolerance
    promising: int  # those after which its gap is, whatever the verdict


@dataclass(frozen=True)
class RemedyComparison:
    """Every remedy on one attribute."""

    attribute: str
    tried: tuple[RemedyEffects, ...]  # today's system first
    skipped: Mapping[str, list[views.RemedySummary]]  # by reason
    criteria: tuple[str, ...]  # those that some remedy can be judged on, the chosen one first
    columns: tuple[views.RemedyRates, ...]  # today's rates of the groups whose changes are printed
    untargeted: tuple[str, ...]
    frontier: CurvesByName  # accuracy against the gap, by kind of remedy
    roc: CurvesByName  # by group


class AttributeProxies(NamedTuple):
    together: views.ProxyFeature  # all features, for the group that they reveal most
    strongest: tuple[views.ProxyFeature, ...]
    found: int


@dataclass(frozen=True)
class RemediesSection:
    status: views.MitigationStatus | None  # None if `equita mitigate` has no valid result
    choices: Mapping[tuple[str, str], RemedyChoice]  # by attribute and criterion
    comparison: RemedyComparison | None
    estimated: tuple[str, ...]  # the criteria whose gaps rest on the lottery, and have no verdict in the report
    other_attributes: tuple[str, ...]
    proxy_status: views.MitigationStatus | None
    proxies: tuple[AttributeProxies, ...]
    proxy_auc: float = views.PROXY_AUC
    leeway: float = views.VOLUME_LEEWAY

    def on(self, attribute: str, criterion: str) -> RemedyChoice | None:
        return self.choices.get((attribute, criterion))


class NeighbourShares(NamedTuple):
    pairs: views.NeighbourPairs
    breaking: float
    agreeing: float


class GroupNeighbours(NamedTuple):
    attribute: str
    group_name: str
    same_group: NeighbourShares | None
    other_groups: NeighbourShares | None


@dataclass(frozen=True)
class IndividualSection:
    status: views.MitigationStatus | None
    lines: tuple[GroupNeighbours, ...]
    neighbours: int = views.NEIGHBOURS
