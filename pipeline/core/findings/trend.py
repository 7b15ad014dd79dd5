"""Choose the gaps and scores that the report draws over time, and put each window's figure in its place."""

from collections import defaultdict
from datetime import date

from equita.pipeline.core.findings.ranking import ranked_groups, reference_of
from equita.schemas.alerts import VOLUME, Kind
from equita.schemas.findings.common import CurvesByName, Point
from equita.schemas.findings.monitoring import GapTrend, TrendSection
from equita.schemas.safe_figures import TREND_SCORES, SafeFigures
from equita.schemas.views.counts import MODEL_VERSIONS, ModelVersion
from equita.schemas.views.measures import GAPS
from equita.schemas.views.monitoring import Alert
from equita.schemas.vocabulary import METRICS, Verdict

_MAX_GROUPS = 3  # more bands of intervals cannot be told apart
_MAX_CHARTS = 4
_DRIFTS = (Kind.FEEDBACK_LOOP, Kind.DRIFT)


def find_trend(data: SafeFigures, lead_attribute: str, alerts: tuple[Alert, ...]) -> TrendSection:
    """The series of the gravest drift first, then page one's, then the other attributes' and drifts'."""
    windows = dict(data.trend_windows.sort("window_start").select("window_start", "state").rows())
    if not windows:
        return TrendSection({}, 0, False, (), (), 0, lead_attribute, {})
    versions: dict[str, ModelVersion] = {}
    for version in sorted(MODEL_VERSIONS.rows(data.trend), key=lambda row: (row.first_day, row.model_version)):
        versions.setdefault(version.model_version, version)
    drifts = [alert for alert in alerts if alert.kind in _DRIFTS]
    drifting = [
        (a.attribute, a.metric)
        for a in drifts
        if a.metric and a.metric in METRICS and a.attribute and a.attribute in data.spec.groupings
    ]
    first = drifting[0][0] if drifting else lead_attribute
    usual = [(name, m) for name in (first, lead_attribute, *data.spec.attributes) for m in data.spec.shown_metrics]
    topics = dict.fromkeys(drifting[:1] + usual + drifting)
    gaps = tuple(filter(None, (_gap_trend(data, windows, alerts, *topic) for topic in topics)))
    states, score = list(windows.values()), data.spec.score
    return TrendSection(
        windows=windows,
        empty_windows=states.count("empty"),
        provisional="immature" in states or "open" in states,
        versions=tuple(versions.values()),
        gaps=gaps[:_MAX_CHARTS],
        charts_left_out=len(gaps[_MAX_CHARTS:]),
        score_attribute=first,
        scores=_score_trends(data, windows, alerts, first) if score and score.is_probability else {},
    )


def _ranked(data: SafeFigures, attribute: str, alerts: tuple[Alert, ...], present: set[str]) -> list[str]:
    drifting = [a.group_name for a in alerts if a.attribute == attribute and a.kind in _DRIFTS]
    return [g for g in dict.fromkeys([*drifting, *ranked_groups(data, attribute), *sorted(present)]) if g in present]


def _points(windows: dict[date, str], known: dict[date | None, tuple[float | None, ...]]) -> tuple[Point, ...]:
    return tuple(Point(position, *known.get(start, (None,))) for position, start in enumerate(windows))


def _gap_trend(
    data: SafeFigures, windows: dict[date, str], alerts: tuple[Alert, ...], attribute: str, metric: str
) -> GapTrend | None:
    usable = {start for start, state in windows.items() if state == "mature" or not METRICS[metric].needs_outcomes}
    known: dict[str, dict[date | None, tuple[float | None, ...]]] = defaultdict(dict)
    gaps = GAPS.rows(data.trend, attribute=attribute, metric=metric)
    for gap in gaps:
        if gap.verdict != Verdict.NOT_ASSESSABLE and gap.window_start in usable:
            known[gap.group_name][gap.window_start] = gap.gap, gap.ci_low, gap.ci_high
    if not known:
        return None
    curves = {g: _points(windows, known[g]) for g in _ranked(data, attribute, alerts, set(known))[:_MAX_GROUPS]}
    raised = tuple(
        a for a in alerts if a.attribute is None or (a.attribute == attribute and a.metric in (metric, VOLUME))
    )
    left_out = len({gap.group_name for gap in gaps}) - len(curves)
    return GapTrend(attribute, metric, gaps[0].reference, curves, left_out, raised)


def _score_trends(
    data: SafeFigures, windows: dict[date, str], alerts: tuple[Alert, ...], attribute: str
) -> dict[str, CurvesByName]:
    """The mean score and the outcome rate, of the first-ranked group and of the reference."""
    rows = TREND_SCORES.rows(data.trend, attribute=attribute)
    reference, present = reference_of(data, attribute), {row.group_name for row in rows}
    others = [group for group in _ranked(data, attribute, alerts, present) if group != reference]
    return {
        group: {
            "score": _points(windows, {r.window_start: (r.mean_score,) for r in rows if r.group_name == group}),
            "outcome": _points(windows, {r.window_start: (r.outcome_rate,) for r in rows if r.group_name == group}),
        }
        for group in (*others[:1], reference)
        if group in present
    }
