"""The types of what an average verdict does not show: rows that are no cases, and warnings about the data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.periods import Period
from equita.schemas.views.counts import RegistryMatch
from equita.schemas.views.data_quality import LeftOut


class UnequalWithdrawal(NamedTuple):
    """A group whose share of rows with no decision is beyond the tolerance from the reference's."""

    group: LeftOut  # with no figures if the group is hidden
    reference: LeftOut | None


class GroupLeftOut(NamedTuple):
    attribute: str
    group_name: str
    by_reason: Mapping[str, LeftOut]


@dataclass(frozen=True)
class LeftOutSection:
    reasons: tuple[str, ...]
    groups: tuple[GroupLeftOut, ...]  # those of `unequal` first
    unequal: tuple[UnequalWithdrawal, ...]  # the widest first


class PeriodMatches(NamedTuple):
    period: Period
    by_decision: tuple[RegistryMatch, ...]  # yes first; with no figures if they would give a few people away
    too_few: bool


class WarningsOfKind(NamedTuple):
    """The warnings of one kind on one attribute, or on none."""

    kind: str
    attribute: str | None
    rows: int | None  # None if they are not known
    files: tuple[str, ...]
    withholds: bool  # some verdicts
