"""Compare what each remedy would gain and cost on page one's attribute, and pick the strongest proxy features."""

from equita.pipeline.core.findings.ranking import ranked_groups
from equita.schemas.findings.common import CriterionResult, CurvesByName, Point, RemedyOutlook
from equita.schemas.findings.remedies import AttributeProxies, RemediesSection, RemedyComparison, RemedyEffects
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import remedies as views
from equita.schemas.views.remedies import Remedy
from equita.schemas.vocabulary import CRITERIA, Verdict

_MAX_GROUP_COLUMNS = 4
_MAX_PROXIES_NAMED = 3
_BEFORE_TRAINING = (Remedy.REWEIGHING, Remedy.RESAMPLING, Remedy.DROP_PROXIES, Remedy.DECORRELATION)


def find_remedies(data: SafeFigures, verdicts: tuple[CriterionResult, ...]) -> RemediesSection:
    shown = {row.attribute for row in views.REMEDIES.rows(data.whole_log, remedy=Remedy.NONE)}
    compared = [finding.attribute for finding in verdicts if finding.attribute in shown]
    return RemediesSection(
        status=views.MITIGATION.row(data.whole_log, analysis="remedies"),
        comparison=_compare(data, compared[0]) if compared else None,
        other_attributes=tuple(compared[1:]),
        proxy_status=views.MITIGATION.row(data.whole_log, analysis="proxies"),
        proxies=tuple(filter(None, (_proxies(data, attribute) for attribute in data.spec.attributes))),
    )


def _compare(data: SafeFigures, attribute: str) -> RemedyComparison:
    chosen, summaries = data.spec.criterion, views.REMEDY_SUMMARY.rows(data.whole_log, attribute=attribute)
    tried = [_effects(data, summary) for summary in summaries if not summary.reason]
    today = tried[0].groups
    groups = [group for group in dict.fromkeys([*ranked_groups(data, attribute), *today]) if group in today]
    groups.sort(key=lambda group: not today[group].targeted)
    assessed = [c for c in CRITERIA if any(remedy.gaps[c].verdict != Verdict.NOT_ASSESSABLE for remedy in tried)]
    sound = [remedy for remedy in tried[1:] if not remedy.summary.flaw and remedy.summary.remedy != Remedy.STAND_IN]
    effective = tuple(remedy for remedy in sound if remedy.gaps[chosen].verdict == Verdict.WITHIN)
    promising = sum((gap := remedy.gaps[chosen].gap) is not None and gap <= data.spec.tolerance for remedy in sound)
    outlooks: dict[RemedyOutlook, object] = {  # the first that holds
        "already_within": tried[0].gaps[chosen].verdict == Verdict.WITHIN,
        "not_assessable": tried[0].gaps[chosen].verdict == Verdict.NOT_ASSESSABLE,
        "score_untouched": chosen == "calibration" and all(r.summary.remedy != Remedy.STAND_IN for r in tried),
        "effective": effective,
        "unconfirmed": promising,
    }
    curves = {g: views.ROC_CURVES.rows(data.whole_log, attribute=attribute, group_name=g) for g in groups}
    return RemedyComparison(
        attribute=attribute,
        outlook=next((outlook for outlook, holds in outlooks.items() if holds), "none_works"),
        tried=tuple(tried),
        effective=effective,
        promising=promising,
        skipped={s.reason: [other for other in summaries if other.reason == s.reason] for s in summaries if s.reason},
        criteria=tuple(dict.fromkeys([chosen, *assessed])),
        columns=tuple(today[group] for group in groups[:_MAX_GROUP_COLUMNS]),
        untargeted=tuple(group for group in groups if not today[group].targeted),
        frontier=_frontier(data, attribute, tried),
        roc={group: tuple(Point(row.fpr, row.tpr) for row in rows) for group, rows in curves.items() if rows},
    )


def _effects(data: SafeFigures, summary: views.RemedySummary) -> RemedyEffects:
    key = {"remedy": summary.remedy, "criterion": summary.criterion, "attribute": summary.attribute}
    gaps = {gap.measured: gap for gap in views.REMEDY_GAPS.rows(data.whole_log, **key)}
    groups = views.REMEDIES.by_group(data.whole_log, **key)
    worse_off = tuple(rates for rates in groups.values() if rates.effect == "worse")
    lost = tuple(criterion for criterion, gap in gaps.items() if gap.lost)
    return RemedyEffects(summary, gaps, groups, worse_off, lost, next((g for g in groups if groups[g].limiting), None))


def _frontier(data: SafeFigures, attribute: str, tried: list[RemedyEffects]) -> CurvesByName:
    """Each kind of remedy's gaps and accuracies; empty if there are not two kinds to compare."""
    chosen = data.spec.criterion
    kinds = ("none", "thresholds", "stand_in", "before_training")
    reached: dict[str, list[tuple[float | None, float | None]]] = {kind: [] for kind in kinds}
    for summary, gaps, *_ in tried:
        kind = "before_training" if summary.remedy in _BEFORE_TRAINING else summary.remedy
        if kind in reached and summary.criterion == chosen:
            reached[kind].append((gaps[chosen].gap, summary.accuracy))
    for remedy in (Remedy.CONSTRAINED, Remedy.ADVERSARIAL):
        steps = views.REMEDY_FRONTIER.rows(data.whole_log, attribute=attribute, remedy=remedy)
        reached[remedy] = [(step.gap, step.accuracy) for step in steps]
    curves = {
        kind: points
        for kind, pairs in reached.items()
        if (points := tuple(Point(gap, accuracy) for gap, accuracy in pairs if gap is not None and accuracy))
    }
    return curves if len(curves) > 1 else {}


def _proxies(data: SafeFigures, attribute: str) -> AttributeProxies | None:
    rows = sorted(views.PROXIES.rows(data.whole_log, attribute=attribute), key=lambda row: -row.ci_low)
    strongest: dict[str | None, views.ProxyFeature] = {}  # by feature; None is all together
    for row in rows:
        if row.is_proxy or row.feature is None:
            strongest.setdefault(row.feature, row)
    together = strongest.pop(None, None)
    named = tuple(strongest.values())[:_MAX_PROXIES_NAMED]
    return AttributeProxies(together, named, len(strongest)) if together else None
