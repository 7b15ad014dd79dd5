"""Collect each group's rates and calibration curve, for the report's annex."""

from equita.pipeline.core.findings.ranking import ranked_groups, table_groups
from equita.schemas.findings.common import MAX_ROWS, Point
from equita.schemas.findings.groups import CalibrationCurves, CountsSection, Miscalibration, ScoreFit
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import GROUP_COUNTS, SCORE_COUNTS
from equita.schemas.views.measures import CALIBRATION, CRITERIA, GROUP_METRICS
from equita.schemas.views.view import GroupRow
from equita.schemas.vocabulary import METRICS

_MAX_GROUPS = 110  # Italy's provinces fit
_MAX_CURVES = 3
_STANDARD_ERRORS = 3
_RATES = tuple(m.name for m in METRICS.values() if m.is_rate and m.needs_outcomes and not m.restates)


def find_counts(data: SafeFigures, lead_attribute: str) -> CountsSection:
    attributes, fewest = data.spec.attributes, max(data.spec.min_cases, data.spec.hide_below)
    groups = tuple(GroupRow(name, group) for name in attributes for group in table_groups(data, name, _MAX_GROUPS))
    rates = (row for own in groups for row in GROUP_METRICS.rows(data.outcomes.tables, **vars(own)))
    known = {rate.metric for rate in rates if rate.metric in _RATES and rate.value is not None}
    counts = [row for row in GROUP_COUNTS.rows(data.outcomes.tables) if row.attribute in attributes]
    bands = [row for row in SCORE_COUNTS.rows(data.outcomes.tables) if row.attribute in attributes]
    sizes = [len(ranked_groups(data, attribute)) for attribute in attributes]
    miscalibrated = {name: found for name in attributes if (found := _miscalibration(data, name, fewest))}
    curves = [drawn for attribute in attributes if (drawn := _calibration(data, attribute, fewest))]
    beyond = {row.attribute for row in CRITERIA.rows(data.outcomes.tables, criterion="calibration", verdict="beyond")}
    off = beyond | {name for name, found in miscalibrated.items() if found.unequal}
    curves.sort(key=lambda drawn: drawn.attribute != lead_attribute)
    return CountsSection(
        groups=groups if known - {*data.spec.shown_metrics} or max(sizes) > MAX_ROWS else (),
        total_groups=sum(sizes),
        metrics=tuple(metric for metric in _RATES if metric in known),
        calibration=tuple([drawn for drawn in curves if drawn.attribute in off] or curves[:1]),
        miscalibrated=miscalibrated,
        fewest_in_band=fewest,
        bands_withheld=sum(row.scored for row in counts) > sum(row.n for row in bands),
    )


def _miscalibration(data: SafeFigures, attribute: str, fewest: int) -> Miscalibration | None:
    if not (data.spec.score and data.spec.score.is_probability):
        return None
    fits, off = [], []
    for row in GROUP_COUNTS.rows(data.outcomes.tables, attribute=attribute):
        if (cases := row.scored_positive + row.scored_negative) >= fewest:
            predicted = (row.score_sum_positive + row.score_sum_negative) / cases
            fits.append(fit := ScoreFit(row.group_name, predicted, row.scored_positive / cases))
            noise = _STANDARD_ERRORS * (abs(predicted * (1 - predicted)) / cases) ** 0.5
            off += [fit] if _error(fit) > max(data.spec.tolerance_of(attribute), noise) else []
    if not off:
        return None
    worst = max(off, key=_error)
    best = min((fit for fit in fits if fit != worst), key=_error, default=None)
    apart = abs(worst.predicted - worst.observed - best.predicted + best.observed) if best else 0
    return Miscalibration(worst, best, apart > data.spec.tolerance_of(attribute))


def _error(fit: ScoreFit) -> float:
    return abs(fit.predicted - fit.observed)


def _calibration(data: SafeFigures, attribute: str, fewest: int) -> CalibrationCurves | None:
    bands = sorted(CALIBRATION.rows(data.outcomes.tables, attribute=attribute), key=lambda band: band.score_low)
    full = [(b.group_name, Point(b.mean_score, b.outcome_rate, b.ci_low, b.ci_high)) for b in bands if b.n >= fewest]
    every = ((group, tuple(point for of, point in full if of == group)) for group in ranked_groups(data, attribute))
    curves = dict([(group, points) for group, points in every if points][:_MAX_CURVES])
    counts = GROUP_COUNTS.rows(data.outcomes.tables, attribute=attribute)
    scored = sum(bool(row.scored_positive or row.scored_negative) for row in counts)
    return CalibrationCurves(attribute, curves, scored - len(curves)) if curves else None
