"""Pick, among the remedies tried on an attribute, those worth putting to the board for one criterion's gap."""

from collections.abc import Collection, Iterable

from equita.schemas.findings.common import RemedyOutlook
from equita.schemas.findings.remedies import GroupChange, RemedyChoice, RemedyEffects, RemedyOption
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import remedies as views
from equita.schemas.views.remedies import BY_SCORE, MitigationStatus, Remedy
from equita.schemas.vocabulary import CRITERIA, METRICS, Verdict


def tried_remedies(data: SafeFigures, attribute: str, challenger: str | None = None) -> list[RemedyEffects]:
    """Today's system, then each remedy or else the challenger; empty if no group of the attribute can be shown."""
    tables = data.whole_log
    rates, gaps = views.REMEDIES.rows(tables, attribute=attribute), views.REMEDY_GAPS.rows(tables, attribute=attribute)
    changes, tried = views.REMEDY_CHANGES.rows(tables, fitted_to=attribute), []
    for summary in views.REMEDY_SUMMARY.rows(tables, attribute=attribute, reason=None):
        key = summary.remedy, summary.criterion
        groups = {row.group_name: row for row in rates if (row.remedy, row.criterion) == key}
        if not groups or views.challenger_of(summary.remedy) != challenger:
            continue
        own_gaps = {gap.measured: gap for gap in gaps if (gap.remedy, gap.criterion) == key}
        lost = tuple(criterion for criterion, gap in own_gaps.items() if gap.lost)
        limiting = next((group for group, row in groups.items() if row.limiting), None)
        own = [change for change in changes if (change.remedy, change.criterion) == key]
        here = {change.measured: change for change in own if change.attribute == attribute}
        widened = {c.attribute: c for c in sorted(own, key=_growth) if c.widens and c.attribute != attribute}
        elsewhere = tuple(sorted(widened.values(), key=_growth, reverse=True))
        tried.append(RemedyEffects(summary, own_gaps, groups, lost, limiting, here, elsewhere))
    return tried


def _growth(change: views.RemedyChange) -> float:
    return (change.gap_after or 0) - abs(change.gap_before or 0)


def options_among(
    tried: list[RemedyEffects], status: MitigationStatus, criterion: str, named: Collection[str], spec: Spec
) -> list[RemedyOption]:
    """Each remedy against today's system. `named` has the groups that a finding calls harmed by this gap."""
    today, gap = tried[0], tried[0].gaps[criterion]
    metric = spec.metrics.get(gap.metric or "")
    harmed = {*named, metric and (gap.group_name if metric.higher_is_worse else gap.reference), *_behind(today, spec)}

    def option(remedy: RemedyEffects) -> RemedyOption:
        gains, loses = _changes(today, remedy, "better"), _changes(today, remedy, "worse")
        harms = tuple(change for change in loses if change.group in harmed)
        return RemedyOption(remedy, today, status, criterion, gains, loses, harms)

    return [option(remedy) for remedy in tried[1:] if remedy.summary.remedy != Remedy.STAND_IN]


def _behind(today: RemedyEffects, spec: Spec) -> list[str]:
    """The groups whose share of favourable decisions is under everyone's by more than the tolerance."""
    sign, rows = 1 if spec.yes_is == "favourable" else -1, today.groups.values()
    overall = sum((row.selection_rate or 0) * row.cases for row in rows) / sum(row.cases for row in rows)
    tolerance = spec.tolerance_of(today.summary.attribute)
    return [row.group_name for row in rows if sign * (overall - (row.selection_rate or 0)) > tolerance]


def _changes(today: RemedyEffects, remedy: RemedyEffects, effect: str) -> tuple[GroupChange, ...]:
    found = (
        GroupChange(group, today.groups[group].selection_rate or 0, rates.selection_rate or 0)
        for group, rates in remedy.groups.items()
        if rates.effect == effect
    )
    return tuple(sorted(found, key=lambda change: -abs(change.after - change.before)))


def choice_among(
    tried: list[RemedyEffects], status: MitigationStatus, criterion: str, options: Iterable[RemedyOption], spec: Spec
) -> RemedyChoice:
    before = tried[0].gaps[criterion]
    tolerance = spec.tolerance_of(before.attribute)
    sound = [option for option in options if not option.remedy.summary.flaw]
    effective = [option for option in sound if option.closes]
    not_beyond = [option for option in sound if option.gap.verdict != Verdict.BEYOND]
    promising = [option for option in not_beyond if option.gap.gap is not None and option.gap.gap <= tolerance]
    outlooks: dict[RemedyOutlook, object] = {  # the first that holds
        "already_within": before.verdict == Verdict.WITHIN,
        "needs_outcomes": status.basis == BY_SCORE and CRITERIA[criterion].needs_outcomes,
        "not_assessable": before.verdict == Verdict.NOT_ASSESSABLE,
        "effective": effective,
        "score_untouched": _of_the_score(criterion) and all(r.summary.remedy != Remedy.STAND_IN for r in tried),
        "unconfirmed": promising,
    }
    outlook: RemedyOutlook = next((outlook for outlook, holds in outlooks.items() if holds), "none_works")

    def reach(option: RemedyOption) -> tuple[bool, float]:
        """Those that close the gap, then those that seem to, then by the gap left."""
        return not option.closes, 0 if option in effective + promising else option.gap.gap or 0

    def rank(option: RemedyOption) -> tuple[object, ...]:
        summary = option.remedy.summary
        aimed = summary.remedy != Remedy.THRESHOLDS or summary.criterion == criterion
        costs = bool(summary.levels_down), not aimed, len(option.remedy.lost), -(summary.accuracy or 0)
        return *reach(option), option.is_harmful, *costs

    helpful = (option for option in sound if _helps(option, tolerance))
    offered: list[RemedyOption] = []
    for option in sorted(helpful, key=rank):
        # Of those that use the group, and of the others: the one that goes furthest and, if that does harm,
        # the furthest that does none.
        alike = [other for other in offered if other.uses_group == option.uses_group and not other.challenger]
        if option.challenger or not alike or (all(other.is_harmful for other in alike) and not option.is_harmful):
            offered.append(option)
    offered.sort(key=lambda option: (option.uses_group, option.is_harmful))
    return RemedyChoice(before.attribute, criterion, outlook, tuple(offered), len(effective), len(promising))


def _of_the_score(criterion: str) -> bool:
    return not any(METRICS[metric].is_rate for metric in CRITERIA[criterion].metrics)


def _helps(option: RemedyOption, tolerance: float) -> bool:
    """Whether an open gap comes within the tolerance, or shrinks: by half of it if surely, else by a third too."""
    before, after = option.gap_before.gap, option.gap.gap
    if option.gap_before.verdict not in (Verdict.BEYOND, Verdict.INCONCLUSIVE):
        return False
    if option.closes or before is None or after is None:
        return option.closes
    least = tolerance / 2 if option.is_clear else max(tolerance, before / 3)
    return after <= tolerance < before or before - after >= least
