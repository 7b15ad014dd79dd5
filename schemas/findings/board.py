"""The types of the pages for the board."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from equita.schemas.findings.conclusion import PageVerdict
from equita.schemas.findings.ranked import Finding
from equita.schemas.findings.remedies import RemedyChoice
from equita.schemas.periods import Period
from equita.schemas.vocabulary import WORST_FIRST, Verdict


class MainFinding(NamedTuple):
    finding: Finding
    months_seen: int | None  # from the first decisions that showed its incident, if two or more
    months_told: int | None  # from the day on which a run opened it, likewise
    other_groups: tuple[Finding, ...]  # related findings on further groups of its attribute, in the same measure
    remedies: RemedyChoice | None


@dataclass(frozen=True)
class BoardSection:
    main: tuple[MainFinding, ...]
    closest: Finding | None  # with no finding: the pair that decides the verdict, or else that of the selection rates
    explained: Finding | None  # the one whose gap between like cases page one gives
    stood_in: Finding | None  # one on the chosen criterion or among the findings that has a stand-in, if that has none
    chosen: Mapping[Verdict, list[str]]  # the attributes by their verdict on the chosen criterion, the worst first
    longer_spans: tuple[Period, ...]  # of the verdicts that are within only with the months before the period
    sacrificed: tuple[PageVerdict, ...]  # each on its worst attribute
    first_cautions: int  # how many of the cautions page one has room for
    # By their keys in words.toml, each with any incidents that it names; less what a main finding's proposal covers.
    requests: Mapping[str, tuple[int, ...]]
    tipped: PageVerdict | None  # the verdict whose tipping points page one gives
    verdicts: tuple[PageVerdict, ...]  # of every parity, on every attribute

    @property
    def to_decide(self) -> tuple[MainFinding, ...]:
        """The main findings that are not accepted. They come first."""
        return tuple(entry for entry in self.main if not entry.finding.accepted_until)

    def given_up(self, metric: str) -> PageVerdict | None:
        """An amount's other comparison, on its worst attribute."""
        own = (each for each in self.verdicts if each.criterion == metric and not each.parity.chosen)
        return min(own, key=lambda each: WORST_FIRST.index(each.verdict), default=None)
