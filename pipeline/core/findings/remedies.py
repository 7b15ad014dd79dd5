"""Compare what each remedy would gain and cost."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from itertools import product
from typing import Literal

import polars as pl

from equita.pipeline.core.findings.ranking import ranked_groups
from equita.pipeline.core.findings.remedy_options import choice_among, options_among, tried_remedies
from equita.schemas.findings.common import CriterionResult, CurvesByName, Point
from equita.schemas.findings.ranked import Finding
from equita.schemas.findings.remedies import (
    NEED_REFUSALS,
    Challenger,
    RemediesSection,
    RemedyChoice,
    RemedyComparison,
    RemedyEffects,
)
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views import remedies as views
from equita.schemas.views.follow_up import INCIDENT_ACTIONS
from equita.schemas.views.remedies import Remedy
from equita.schemas.vocabulary import Verdict

_QUARTER = timedelta(days=92)
_MAX_GROUP_COLUMNS = 4
_BEFORE_TRAINING = (Remedy.REWEIGHING, Remedy.RESAMPLING, Remedy.DROP_PROXIES, Remedy.DECORRELATION)

Harmed = defaultdict[tuple[str, str], set[str]]  # the groups that findings name, by attribute and criterion


def find_remedies(
    data: SafeFigures, verdicts: tuple[CriterionResult, ...], findings: tuple[Finding, ...]
) -> RemediesSection:
    """The options for every gap, and all the remedies on the first attribute of `verdicts` that has any."""
    tables, spec, attributes = data.whole_log, data.spec, [verdict.attribute for verdict in verdicts]
    status = views.MITIGATION.row(tables, analysis="remedies")
    outdated = _outdated(data, status) if status else None
    tried = {
        attribute: found for attribute in attributes if not outdated and (found := tried_remedies(data, attribute))
    }
    first = next(iter(tried), None)
    harmed: Harmed = defaultdict(set)
    for finding in findings:
        if finding.topic == "decision" and finding.criterion and finding.group:
            harmed[finding.attribute, views.aim_of(finding.criterion)].add(finding.group)
    challengers = tuple(
        _challenger(data, name, row, attributes, harmed)
        for row in views.MITIGATION.rows(tables)
        if (name := views.challenger_of(row.analysis)) and not _outdated(data, row)
    )
    choices = {}
    for attribute, criterion in product(tried, views.MEASURED):
        assert status
        options = options_among(tried[attribute], status, criterion, harmed[attribute, criterion], spec)
        options += filter(None, (each.options.get(attribute, {}).get(criterion) for each in challengers))
        choices[attribute, criterion] = choice_among(tried[attribute], status, criterion, options, spec)
    by_score = bool(status and status.basis == views.BY_SCORE)
    aim = views.aim_of(spec.criterion, not by_score)
    not_retrained = views.REMEDY_SUMMARY.row(tables, remedy=Remedy.STAND_IN) if by_score else None
    return RemediesSection(
        status=status,
        outdated=outdated,
        choices=choices,
        comparison=_compare(data, first, tried[first], aim, choices.values()) if first else None,
        estimated=NEED_REFUSALS if status and status.basis == "lottery" else (),
        unpriced=not_retrained.reason if not_retrained else None,
        challengers=challengers,
        other_attributes=tuple(tried)[1:],
    )


def _outdated(data: SafeFigures, status: views.MitigationStatus) -> Literal["remedy", "version", "age"] | None:
    """What, by the period's last decision, has made the system another than the one that was simulated."""
    if not (data.days and status.last_day):
        return None
    end = min(data.decisions.period.end or date.max, data.days[1])
    remedies = (action.applied_on for action in INCIDENT_ACTIONS.rows(data.whole_log) if not action.withdrawn)
    if any(day and status.last_day < day <= end for day in remedies):
        return "remedy"
    if end - status.as_of > _QUARTER:
        return "age"
    versions = data.trend["model_versions"].group_by("model_version").agg(pl.min("first_day"))
    return "version" if any(day and status.as_of < day <= end for day in versions["first_day"]) else None


def _challenger(
    data: SafeFigures, name: str, status: views.MitigationStatus, attributes: list[str], harmed: Harmed
) -> Challenger:
    options = {
        attribute: {
            criterion: option
            for criterion in views.MEASURED
            for option in options_among(tried, status, criterion, harmed[attribute, criterion], data.spec)
            if option.gap.verdict != Verdict.NOT_ASSESSABLE
        }
        for attribute in attributes
        if (tried := tried_remedies(data, attribute, name))
    }
    return Challenger(name, status, {attribute: assessed for attribute, assessed in options.items() if assessed})


def _compare(
    data: SafeFigures, attribute: str, tried: list[RemedyEffects], aim: str, choices: Iterable[RemedyChoice]
) -> RemedyComparison:
    today = tried[0].groups
    groups = [group for group in dict.fromkeys([*ranked_groups(data, attribute), *today]) if group in today]
    groups.sort(key=lambda group: not today[group].targeted)
    assessed = [c for c in views.MEASURED if any(remedy.gaps[c].verdict != Verdict.NOT_ASSESSABLE for remedy in tried)]
    curves = {g: views.ROC_CURVES.rows(data.whole_log, attribute=attribute, group_name=g) for g in groups}
    offered = [option.remedy for choice in choices if choice.criterion == aim for option in choice.options]
    narrower = (tried[0].gaps[aim].gap or 0) - data.spec.tolerance_of(attribute) / 2
    return RemedyComparison(
        attribute=attribute,
        tried=tuple(tried),
        promising=tuple(own for own in tried[1:] if own in offered or (own.gaps[aim].gap or 1) <= narrower),
        criteria=tuple(dict.fromkeys([aim, *assessed])),
        columns=tuple(today[group] for group in groups[:_MAX_GROUP_COLUMNS]),
        untargeted=tuple(group for group in groups if not today[group].targeted),
        frontier=_frontier(data, attribute, tried, aim),
        roc={group: tuple(Point(row.fpr, row.tpr) for row in rows) for group, rows in curves.items() if rows},
    )


def _frontier(data: SafeFigures, attribute: str, tried: list[RemedyEffects], aim: str) -> CurvesByName:
    """The gaps and accuracies of each method; empty if there are not two to compare."""
    series = ("none", "thresholds", "stand_in", "before_training")
    reached: dict[str, list[tuple[float | None, float | None]]] = {name: [] for name in series}
    for summary, gaps, *_ in tried:
        name = "before_training" if summary.remedy in _BEFORE_TRAINING else summary.remedy
        if name in reached and (name != "thresholds" or summary.criterion == aim):
            reached[name].append((gaps[aim].gap, summary.accuracy))
    for remedy in (Remedy.CONSTRAINED, Remedy.ADVERSARIAL):
        steps = views.REMEDY_FRONTIER.rows(data.whole_log, attribute=attribute, remedy=remedy)
        reached[remedy] = [(step.gap, step.accuracy) for step in steps]
    curves = {
        name: points
        for name, pairs in reached.items()
        if (points := tuple(Point(gap, accuracy) for gap, accuracy in pairs if gap is not None and accuracy))
    }
    return curves if len(curves) > 1 else {}
