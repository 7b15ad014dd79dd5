"""Choose the gaps, rates and scores that the report draws over time, and put each window's figure in its place."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

from equita.pipeline.core.findings.ranking import ranked_groups, reference_of
from equita.schemas.alerts import VOLUME, Kind
from equita.schemas.findings.common import CurvesByName, Point
from equita.schemas.findings.monitoring import GapTrend, TrendSection
from equita.schemas.findings.ranked import Finding
from equita.schemas.safe_figures import TREND_RATES, TREND_SCORES, SafeFigures
from equita.schemas.views.counts import MODEL_VERSIONS, ModelVersion
from equita.schemas.views.measures import GAPS
from equita.schemas.views.monitoring import Alert
from equita.schemas.views.view import GroupWindowRow
from equita.schemas.vocabulary import METRICS, Verdict

_MAX_GROUPS = 3  # more bands of intervals cannot be told apart
_MAX_CHARTS = 4
_MIN_WINDOWS = 3
_OF_GAP = ("gap", "ci_low", "ci_high")
_DRIFTS = (Kind.FEEDBACK_LOOP, Kind.DRIFT)


def find_trend(data: SafeFigures, lead_attribute: str, alerts: tuple[Alert, ...]) -> TrendSection:
    """The series of the gravest drift first, then page one's, then the other attributes' and drifts'."""
    windows = dict(data.trend_windows.rows())
    versions: dict[str, ModelVersion] = {}
    for version in sorted(MODEL_VERSIONS.rows(data.trend), key=lambda row: (row.first_day, row.model_version)):
        versions.setdefault(version.model_version, version)
    series = ((a.attribute or "", a.metric or "") for a in alerts if a.kind in _DRIFTS)
    drifting = [(name, metric) for name, metric in series if name in data.spec.groupings and metric in METRICS]
    first = drifting[0][0] if drifting else lead_attribute
    usual = [(name, m) for name in (first, lead_attribute, *data.spec.attributes) for m in data.spec.shown_metrics]
    topics = dict.fromkeys(drifting[:1] + usual + drifting)
    gaps = tuple(filter(None, (_gap_trend(data, alerts, *topic) for topic in topics)))
    score = data.spec.score
    return TrendSection(
        windows=windows,
        versions=tuple(versions.values()),
        gaps=gaps[:_MAX_CHARTS],
        charts_left_out=len(gaps[_MAX_CHARTS:]),
        score_attribute=first,
        scores=_score_trends(data, alerts, first) if score and score.is_probability else {},
    )


def with_trend(data: SafeFigures, finding: Finding) -> Finding:
    if not finding.rates or finding.level or finding.overrides or finding.compare == "like_cases":
        return finding
    groups = [str(finding.group), str(finding.reference), *(rate.group for rate in finding.groups)]
    return replace(finding, trend=rate_trend(data, finding.attribute, finding.metric, groups))


def rate_trend(data: SafeFigures, attribute: str, metric: str | None, groups: list[str]) -> CurvesByName:
    """The first groups' rates; empty unless the first two have a few windows."""
    curves = _curves(data, TREND_RATES.rows(data.trend, attribute=attribute, metric=metric), "value")
    first = ((group, curves.get(group, ())) for group in list(dict.fromkeys(groups))[:_MAX_GROUPS])
    long = {group: points for group, points in first if sum(point.y is not None for point in points) >= _MIN_WINDOWS}
    return long if long.keys() >= set(groups[:2]) else {}


def _ranked(data: SafeFigures, attribute: str, alerts: tuple[Alert, ...], present: set[str]) -> list[str]:
    drifting = [a.group_name for a in alerts if a.attribute == attribute and a.kind in _DRIFTS]
    return [g for g in dict.fromkeys([*drifting, *ranked_groups(data, attribute), *sorted(present)]) if g in present]


def _gap_trend(data: SafeFigures, alerts: tuple[Alert, ...], attribute: str, metric: str) -> GapTrend | None:
    mature = set(data.trend_windows.filter(state="mature")["window_start"])
    gaps, needs_outcomes = GAPS.rows(data.trend, attribute=attribute, metric=metric), METRICS[metric].needs_outcomes
    known = (gap for gap in gaps if gap.verdict != Verdict.NOT_ASSESSABLE)
    every = _curves(data, (gap for gap in known if gap.window_start in mature or not needs_outcomes), *_OF_GAP)
    curves = {group: every[group] for group in _ranked(data, attribute, alerts, set(every))[:_MAX_GROUPS]}
    raised = tuple(a for a in alerts if not a.attribute or (a.attribute == attribute and a.metric in (metric, VOLUME)))
    left_out = len({gap.group_name for gap in gaps}) - len(curves)
    return GapTrend(attribute, metric, gaps[0].reference, curves, left_out, raised) if curves else None


def _score_trends(data: SafeFigures, alerts: tuple[Alert, ...], attribute: str) -> dict[str, CurvesByName]:
    """The mean score and the outcome rate, of the first-ranked group and of the reference."""
    rows, reference = TREND_SCORES.rows(data.trend, attribute=attribute), reference_of(data, attribute)
    scores, outcomes = _curves(data, rows, "mean_score"), _curves(data, rows, "outcome_rate")
    others = [group for group in _ranked(data, attribute, alerts, set(scores)) if group != reference]
    drawn = (*others[:1], *scores.keys() & {reference})
    return {group: {"score": scores[group], "outcome": outcomes[group]} for group in drawn}


def _curves(data: SafeFigures, rows: Iterable[GroupWindowRow], *figures: str) -> CurvesByName:
    """Each group's figures at the position of their window. A window with no row breaks the line."""
    known: dict[str, dict[date | None, list[float | None]]] = defaultdict(dict)
    for row in rows:
        known[row.group_name][row.window_start] = [getattr(row, name) for name in figures]
    windows = list(enumerate(data.trend_windows["window_start"]))
    return {name: tuple(Point(at, *own.get(start, [None])) for at, start in windows) for name, own in known.items()}
