"""Compare what each remedy would gain and cost, and pick the strongest proxy features."""

from equita.pipeline.core.findings.ranking import ranked_groups
from equita.pipeline.core.findings.remedy_options import choice_among, tried_remedies
from equita.schemas.findings.common import CriterionResult, CurvesByName, Point
from equita.schemas.findings.remedies import AttributeProxies, RemediesSection, RemedyComparison, RemedyEffects
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import remedies as views
from equita.schemas.views.remedies import Remedy
from equita.schemas.vocabulary import CRITERIA, METRICS, Verdict

_MAX_GROUP_COLUMNS = 4
_MAX_PROXIES_NAMED = 3
_NEED_REFUSALS = tuple(c for c in CRITERIA if any("no" in METRICS[m].needs_outcomes_of for m in CRITERIA[c].metrics))
_BEFORE_TRAINING = (Remedy.REWEIGHING, Remedy.RESAMPLING, Remedy.DROP_PROXIES, Remedy.DECORRELATION)


def find_remedies(data: SafeFigures, verdicts: tuple[CriterionResult, ...]) -> RemediesSection:
    """The options for every gap, and all the remedies on the first attribute of `verdicts` that has any."""
    tried = {finding.attribute: found for finding in verdicts if (found := tried_remedies(data, finding.attribute))}
    first, status = next(iter(tried), None), views.MITIGATION.row(data.whole_log, analysis="remedies")
    return RemediesSection(
        status=status,
        choices={(name, c): choice_among(tried[name], c, data.spec) for name in tried for c in CRITERIA},
        comparison=_compare(data, first, tried[first]) if first else None,
        estimated=_NEED_REFUSALS if status and status.basis == "lottery" else (),
        other_attributes=tuple(tried)[1:],
        proxy_status=views.MITIGATION.row(data.whole_log, analysis="proxies"),
        proxies=tuple(filter(None, (_proxies(data, attribute) for attribute in data.spec.attributes))),
    )


def _compare(data: SafeFigures, attribute: str, tried: list[RemedyEffects]) -> RemedyComparison:
    summaries, today = views.REMEDY_SUMMARY.rows(data.whole_log, attribute=attribute), tried[0].groups
    groups = [group for group in dict.fromkeys([*ranked_groups(data, attribute), *today]) if group in today]
    groups.sort(key=lambda group: not today[group].targeted)
    assessed = [c for c in CRITERIA if any(remedy.gaps[c].verdict != Verdict.NOT_ASSESSABLE for remedy in tried)]
    curves = {g: views.ROC_CURVES.rows(data.whole_log, attribute=attribute, group_name=g) for g in groups}
    return RemedyComparison(
        attribute=attribute,
        tried=tuple(tried),
        skipped={s.reason: [other for other in summaries if other.reason == s.reason] for s in summaries if s.reason},
        criteria=tuple(dict.fromkeys([data.spec.criterion, *assessed])),
        columns=tuple(today[group] for group in groups[:_MAX_GROUP_COLUMNS]),
        untargeted=tuple(group for group in groups if not today[group].targeted),
        frontier=_frontier(data, attribute, tried),
        roc={group: tuple(Point(row.fpr, row.tpr) for row in rows) for group, rows in curves.items() if rows},
    )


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
