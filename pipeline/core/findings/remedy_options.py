"""Pick, among the remedies tried on an attribute, those worth putting to the board for one criterion's gap."""

from equita.schemas.findings.common import RemedyOutlook
from equita.schemas.findings.remedies import GroupChange, RemedyChoice, RemedyEffects, RemedyOption
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import remedies as views
from equita.schemas.views.remedies import Remedy
from equita.schemas.vocabulary import CRITERIA, METRICS, Verdict


def tried_remedies(data: SafeFigures, attribute: str) -> list[RemedyEffects]:
    """Today's system, then each remedy; empty if no group of the attribute can be shown."""
    tables = data.whole_log
    rates, gaps = views.REMEDIES.rows(tables, attribute=attribute), views.REMEDY_GAPS.rows(tables, attribute=attribute)
    tried = []
    for summary in views.REMEDY_SUMMARY.rows(tables, attribute=attribute, reason=None) if rates else ():
        key = summary.remedy, summary.criterion
        own_gaps = {gap.measured: gap for gap in gaps if (gap.remedy, gap.criterion) == key}
        groups = {row.group_name: row for row in rates if (row.remedy, row.criterion) == key}
        lost = tuple(criterion for criterion, gap in own_gaps.items() if gap.lost)
        limiting = next((group for group, row in groups.items() if row.limiting), None)
        tried.append(RemedyEffects(summary, own_gaps, groups, lost, limiting))
    return tried


def choice_among(tried: list[RemedyEffects], criterion: str, spec: Spec) -> RemedyChoice:
    today, before = tried[0], tried[0].gaps[criterion]
    sound = [r for r in tried[1:] if not r.summary.flaw and r.summary.remedy != Remedy.STAND_IN]
    effective = [r for r in sound if r.gaps[criterion].verdict == Verdict.WITHIN]
    tolerance = spec.tolerance_of(before.attribute)
    not_beyond = [r for r in sound if r.gaps[criterion].verdict != Verdict.BEYOND]
    promising = [r for r in not_beyond if (gap := r.gaps[criterion].gap) is not None and gap <= tolerance]
    outlooks: dict[RemedyOutlook, object] = {  # the first that holds
        "already_within": before.verdict == Verdict.WITHIN,
        "not_assessable": before.verdict == Verdict.NOT_ASSESSABLE,
        "score_untouched": _of_the_score(criterion) and all(r.summary.remedy != Remedy.STAND_IN for r in tried),
        "effective": effective,
        "unconfirmed": promising,
    }
    outlook: RemedyOutlook = next((outlook for outlook, holds in outlooks.items() if holds), "none_works")

    def rank(remedy: RemedyEffects) -> tuple[object, ...]:
        """Those that close the gap, then those that seem to, then by the gap left; among equals, the least harm."""
        summary, left = remedy.summary, 0 if remedy in effective + promising else remedy.gaps[criterion].gap
        aimed = summary.remedy != Remedy.THRESHOLDS or summary.criterion == criterion
        return remedy not in effective, left, bool(summary.levels_down), not aimed, len(remedy.lost)

    helpful = [r for r in sound if r in effective or _narrows(before.gap, r.gaps[criterion].gap, tolerance)]
    best: dict[bool, RemedyEffects] = {}  # by whether it uses the group
    if before.verdict in (Verdict.BEYOND, Verdict.INCONCLUSIVE):
        for remedy in sorted(helpful, key=lambda r: (*rank(r), -(r.summary.accuracy or 0))):
            best.setdefault(remedy.summary.remedy in views.USING_GROUP, remedy)
    options = tuple(_option(today, remedy, criterion) for remedy in best.values())
    return RemedyChoice(today.summary.attribute, criterion, outlook, today, options, len(effective), len(promising))


def _of_the_score(criterion: str) -> bool:
    return not any(METRICS[metric].is_rate for metric in CRITERIA[criterion].metrics)


def _narrows(before: float | None, after: float | None, tolerance: float) -> bool:
    """Whether the gap comes within the tolerance, or shrinks by as much as the tolerance and by a third."""
    if before is None or after is None:
        return False
    return after <= tolerance < before or before - after >= max(tolerance, before / 3)


def _option(today: RemedyEffects, remedy: RemedyEffects, criterion: str) -> RemedyOption:
    def changes(effect: str) -> tuple[GroupChange, ...]:
        found = (
            GroupChange(group, today.groups[group].selection_rate or 0, rates.selection_rate or 0)
            for group, rates in remedy.groups.items()
            if rates.effect == effect
        )
        return tuple(sorted(found, key=lambda change: -abs(change.after - change.before)))

    gap, kind = remedy.gaps[criterion], remedy.summary.remedy
    closes, uses_group, retrained = gap.verdict == Verdict.WITHIN, kind in views.USING_GROUP, kind in views.RETRAINED
    return RemedyOption(remedy, gap, closes, uses_group, retrained, changes("better"), changes("worse"))
