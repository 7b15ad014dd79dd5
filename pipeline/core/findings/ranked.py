"""Rank the gaps beyond the tolerance, with one finding for each problem, and page one's verdicts."""

from dataclasses import replace
from operator import attrgetter

from equita.pipeline.core.findings.finders import gaps_beyond, is_of_version
from equita.schemas.findings.conclusion import PageVerdict
from equita.schemas.findings.monitoring import AlertsSection
from equita.schemas.findings.ranked import Finding, Rank
from equita.schemas.periods import Period
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import INTERSECTION_PARTS
from equita.schemas.vocabulary import WORST_FIRST, Verdict

_GAP = attrgetter("attribute", "metric", "group", "reference", "level", "criterion", "compare")


def rank_findings(data: SafeFigures, alerts: AlertsSection) -> tuple[Finding, ...]:
    """By `Rank`, then by the cases concerned, the accepted last. Of one problem's gaps, the first holds the others."""

    def leads(finding: Finding) -> tuple[int, bool, bool, bool, bool, float]:
        crossed = finding.attribute not in data.spec.attributes
        given_up = finding.measure is not None and finding.measure.compare not in (None, finding.compare)
        return finding.rank, crossed, finding.kind != "loop", finding.level is not None, given_up, -_size(finding)

    problems: list[list[Finding]] = []
    for finding in sorted(gaps_beyond(data, alerts), key=leads):
        same = next((gaps for gaps in problems if any(_one_problem(data, gap, finding) for gap in gaps)), None)
        if same is None:
            problems.append([finding])
        elif _GAP(finding) not in map(_GAP, same):
            same.append(finding)
    ranked = (replace(first, related=tuple(others)) for first, *others in problems)
    return tuple(sorted(ranked, key=lambda finding: (bool(finding.accepted_until), finding.rank, -_size(finding))))


def headline_verdicts(data: SafeFigures) -> tuple[PageVerdict, ...]:
    """Each attribute's worst verdict on what page one is about, the worst first.

    An intersection with no pair of cells to compare is left out: its attributes have their own verdicts.
    """

    def badness(own: PageVerdict) -> tuple[int, bool, float]:
        size = abs(own.finding.gap or 0) / own.finding.tolerance if own.finding and own.finding.tolerance else 0
        return WORST_FIRST.index(own.verdict), own.attribute not in data.spec.attributes, -size

    worst = dict[str, PageVerdict]()
    for own in sorted((own for own in data.gaps.verdicts if own.parity in data.spec.headline), key=badness):
        if own.attribute in data.spec.attributes or own.verdict != Verdict.NOT_ASSESSABLE:
            worst.setdefault(own.attribute, own)
    return tuple(worst.values())


def _size(finding: Finding) -> float:
    """Its cases in a month, since findings rest on different numbers of months."""
    return (finding.cases or 0) / (Period.of_months(*finding.days).months if finding.days else 1)


def _one_problem(data: SafeFigures, first: Finding, later: Finding) -> bool:
    in_one_version = (first.topic, later.topic) == ("decision", "pocket") and is_of_version(later, data.spec)
    if first.topic != later.topic and not in_one_version:
        return False
    if first.incident and first.incident == later.incident:
        return True
    if first.incident and later.incident and bool(first.accepted_until) != bool(later.accepted_until):
        return False  # an acceptance covers its own incident alone
    if first.attribute != later.attribute:
        return _is_mirror(first, later) or _is_part(data, first, later)
    if later.group in (first.group, None) or (later.group, later.reference) == (first.reference, first.group):
        return later.group is not None or later.rank == Rank.OTHER
    # Two groups that fall behind the same one, in the same way and for the same cause.
    alike = all(getattr(first, name) == getattr(later, name) for name in ("kind", "metric", "reference", "level"))
    return alike and _cause(first) == _cause(later)


def _is_mirror(first: Finding, later: Finding) -> bool:
    """Whether two pockets show one crossing of their attributes from its two sides, as the women of the South do.

    One that an alert on its own attribute accounts for is that problem's: it would lend the other its number, its
    cause and its acceptance.
    """
    return all(
        own.level in [(other.attribute, other.group), (other.attribute, other.reference)]
        and not (own.incident and own.incident.main)
        for own, other in ((first, later), (later, first))
    )


def _is_part(data: SafeFigures, first: Finding, later: Finding) -> bool:
    """Whether `later` is on an intersection, and shows only what `first` does on one of its attributes."""
    if first.attribute not in data.spec.groupings.get(later.attribute, ()):
        return False
    if later.rank == Rank.OTHER:
        return True
    cell = {"attribute": later.attribute, "group_name": later.group, "part_attribute": first.attribute}
    parts = (INTERSECTION_PARTS.row(figures.tables, **cell) for figures in (data.decisions, data.outcomes))
    has_its_own_alert = later.rank == Rank.DRIFTING  # the monitor has judged it a problem apart
    return not has_its_own_alert and any(part and part.part_group == first.group for part in parts)


def _cause(finding: Finding) -> set[tuple[str, str]]:
    cause = finding.incident.cause if finding.incident else None
    return {(row.dimension, row.level) for row in cause.named} if cause else set()
