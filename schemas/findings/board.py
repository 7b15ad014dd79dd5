"""The types of the pages for the board."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from equita.schemas.findings.common import CriterionResult
from equita.schemas.findings.ranked import Finding
from equita.schemas.findings.remedies import RemedyChoice
from equita.schemas.views.measures import AdjustedGap, LotteryEstimate
from equita.schemas.views.view import GroupRow
from equita.schemas.vocabulary import Verdict

# "beyond" while any finding is open. "reserved" is a within that a caution could overturn.
Standing = Literal["beyond", "reserved", "within", "inconclusive", "not_assessable"]


@dataclass(frozen=True)
class Caution:
    """Something that qualifies page one, and is no finding."""

    kind: str  # a key of [cautions] in words.toml
    on_data: bool  # so always on page one
    count: int | None = None  # of files, rows or incidents
    attributes: tuple[str, ...] = ()
    group: GroupRow | None = None  # the one most concerned
    finding: Finding | None = None  # the pair of rates that it is about


class MainFinding(NamedTuple):
    finding: Finding
    months_open: int | None  # since its incident's first alert, if two or more
    other_groups: tuple[Finding, ...]  # related findings on further groups of its attribute, in the same measure
    lottery: tuple[LotteryEstimate, ...]  # the two groups' rates of the harmful error, where only a lottery shows them
    adjusted: AdjustedGap | None  # its gap within log.segment
    remedies: RemedyChoice | None


@dataclass(frozen=True)
class BoardSection:
    standing: Standing
    main: tuple[MainFinding, ...]
    closest: Finding | None  # with no finding: the pair that decides the verdict, or else that of the selection rates
    chosen: Mapping[Verdict, list[str]]  # the attributes by their verdict on the chosen criterion, the worst first
    sacrificed: tuple[CriterionResult, ...]  # each on its worst attribute
    cautions: tuple[Caution, ...]  # the gravest first
    first_cautions: int  # how many of them page one has room for
    requests: tuple[str, ...]  # those of `SummarySection` that no main finding's proposal covers
