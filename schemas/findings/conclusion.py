"""Page one's conclusion, and the verdicts, findings and cautions that it is drawn from."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from equita.schemas.alerts import Status
from equita.schemas.findings.ranked import Finding
from equita.schemas.hiding import Pool
from equita.schemas.metrics import Parity
from equita.schemas.periods import Period
from equita.schemas.views.conclusion import CONCLUSION, FINDINGS
from equita.schemas.views.measures import TippingPoint
from equita.schemas.views.view import GroupRow, Tables
from equita.schemas.vocabulary import Verdict


class Outlook(NamedTuple):
    """What the cases behind an inconclusive verdict could show, and what would settle it."""

    smallest_gap: float  # that they could have shown to be beyond the tolerance
    on_ratio: bool  # the gap is within, and only the ratio of the rarer answer is in doubt
    cases_needed: int | None = None  # more of the two groups; None if the gap lies too near its limit
    enough_on: date | None = None  # at today's pace; None if the longest span will never hold so many


@dataclass(frozen=True)
class PageVerdict:
    """One parity on one attribute, by page one's rule: on enough months, and with one 5% for the whole page."""

    parity: Parity
    attribute: str
    verdict: Verdict
    reason: str | None = None
    finding: Finding | None = None  # the pair that decides it, if the board's pages may state it
    groups_unassessed: int = 0
    beyond_alone: bool = False  # its row in the period's views is beyond, which may be chance among so many
    outlook: Outlook | None = None
    tippings: tuple[TippingPoint, ...] = ()  # the mildest of each target, on the finding's months

    @property
    def criterion(self) -> str:
        return self.parity.name


@dataclass(frozen=True)
class PageGaps:
    """All that page one's rule found, before any ranking."""

    verdicts: tuple[PageVerdict, ...]
    others: tuple[Finding, ...]  # under a loop or drift alert, within segments, or in one level
    withdrawals: frozenset[tuple[str, str]]  # the attributes and groups whose share undecided is beyond
    pools: tuple[Pool, ...] = ()  # those that only a finding's months need

    @property
    def by_key(self) -> dict[str, Finding]:
        return {each.key: each for each in (*(verdict.finding for verdict in self.verdicts), *self.others) if each}


@dataclass(frozen=True)
class Caution:
    """Something that qualifies page one, and is no finding."""

    kind: str  # a key of [cautions] in words.toml
    on_data: bool = False  # so always on page one
    overturns: bool = True  # it rules out `within`; the others only limit what a verdict covers
    count: int | None = None  # of files, rows or incidents
    attributes: tuple[str, ...] = ()
    group: GroupRow | None = None  # the one most concerned
    finding: Finding | None = None  # the pair of rates that it is about


@dataclass(frozen=True)
class Conclusion:
    period: Period
    findings: tuple[Finding, ...]  # ranked
    cautions: tuple[Caution, ...]  # the gravest first
    verdicts: tuple[PageVerdict, ...]  # on what page one is about, one for each attribute, the worst first
    accepted_until: date | None = None  # when the first of the acceptances in force ends

    @property
    def lead(self) -> PageVerdict:
        return self.verdicts[0]

    @property
    def reserved(self) -> bool:
        """Whether only a caution keeps the page from being within."""
        is_within = not self.findings and not self.accepted_until and self.lead.verdict == Verdict.WITHIN
        return is_within and any(caution.overturns for caution in self.cautions)

    @property
    def standing(self) -> Verdict | Status:
        """Page one's colour."""
        if not all(finding.accepted_until for finding in self.findings):
            return Verdict.BEYOND
        return Status.ACCEPTED if self.accepted_until else Verdict.INCONCLUSIVE if self.reserved else self.lead.verdict

    @property
    def wording(self) -> str:
        """The key of the standing's words and style."""
        return "reserved" if self.reserved else self.standing.value

    @property
    def reservations(self) -> tuple[str, ...]:
        """Those of the kinds that the report's JSON lists under this name."""
        kinds = {each.kind for finding in self.findings for each in (finding, *finding.related)}
        kinds |= {caution.kind for caution in self.cautions}
        return tuple(kind for kind in ("pocket", "withdrawal", "few_matched", "data_warnings") if kind in kinds)


def conclusion_views(conclusion: Conclusion) -> Tables:
    lead, findings = conclusion.lead, conclusion.findings
    row = {
        "period": conclusion.period.name,
        "standing": conclusion.standing,
        "reason": lead.reason,
        "findings": len(findings),
        "cautions": ", ".join(caution.kind for caution in conclusion.cautions) or None,
        **(lead.outlook._asdict() if lead.outlook else {}),
    }
    rows = (finding.as_json() | {"number": number} for number, finding in enumerate(findings, 1))
    return {CONCLUSION.name: CONCLUSION.frame([row]), FINDINGS.name: FINDINGS.frame(rows)}
