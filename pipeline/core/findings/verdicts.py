"""A criterion's verdict on one attribute in one period, with the head counts of the pair that decides it."""

from collections.abc import Mapping
from decimal import Decimal

from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.cells import with_people
from equita.pipeline.core.measure.tolerance import is_on_the_limit
from equita.schemas.counts import Counts
from equita.schemas.findings.common import CriterionResult, DecidingPair, GroupRate
from equita.schemas.metrics import Parity
from equita.schemas.rounding import rounded
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.measures import CriterionVerdict
from equita.schemas.views.view import RowT, View
from equita.schemas.views.whole_decision import METRIC_VERDICTS, MetricVerdict
from equita.schemas.vocabulary import CRITERIA, FOUR_FIFTHS, WORST_FIRST, Conflict, Metric, Reason, Role, Verdict

_SCALES = (100, 1000, 10_000)
_MIN_HEAD_COUNT = 5
_NOTABLE_RATIO = 1.5
_NOTABLY_WIDER = 0.02
_NO_VERDICT: dict[str, object] = {"verdict": Verdict.NOT_ASSESSABLE, "reason": Reason.NO_CASES}


def find_verdict(
    data: SafeFigures, attribute: str, criterion: str, figures: PeriodFigures | None = None
) -> CriterionResult:
    """The verdict in `figures`, or else in the period that the criterion is judged on."""
    figures, spec, key = (
        figures or data.of_criterion(criterion),
        data.spec,
        {"attribute": attribute, "criterion": criterion},
    )
    if not (judged := measures.CRITERIA.row(figures.tables, **key)):
        withheld = any(pool.attribute == attribute and not pool.shown for pool in data.pools)
        judged = _row(measures.CRITERIA, key | _NO_VERDICT | ({"reason": Reason.HIDDEN_GROUPS} if withheld else {}))
    pair = _pair(figures, judged, spec)
    growth = 1 + (judged.cases_needed or 0) / (pair.high.total + pair.low.total) if pair else 1
    has_wider = judged.gap is not None and (judged.widest_gap or 0) >= judged.gap + _NOTABLY_WIDER
    return CriterionResult(
        figures.period,
        judged,
        pair=pair,
        rate_ratio=_rate_ratio(judged, pair, spec) if pair and judged.verdict != Verdict.BEYOND else None,
        on_the_limit=is_on_the_limit(judged.gap or 0, spec.tolerance_of(attribute), growth),
        wider_gap=judged.widest_gap if has_wider and judged.verdict != Verdict.WITHIN else None,
        unassessable=_unassessable(figures, judged, spec),
    )


def metric_verdict(data: SafeFigures, attribute: str, metric: Metric) -> MetricVerdict:
    """That of the overrides, a stage or an amount, on its chosen comparison. With no case it has no row."""
    period, key = data.decisions.period, {"attribute": attribute, "metric": metric.name, "role": Role.CHOSEN}
    tolerance = None if metric.relative else metric.tolerance or data.spec.tolerance_of(attribute)
    stated = {
        "grain": period.grain,
        "window_start": period.start,
        "compare": metric.compare or "all",
        "tolerance": tolerance,
    }
    return METRIC_VERDICTS.row(data.decisions.tables, **key) or _row(METRIC_VERDICTS, key | stated | _NO_VERDICT)


def chosen_verdicts(data: SafeFigures) -> tuple[CriterionResult, ...]:
    """Each attribute's verdict on the chosen criterion or, in a log of amounts alone, on its worst amount."""
    spec = data.spec
    if spec.has_decision:
        return tuple(find_verdict(data, attribute, spec.criterion) for attribute in spec.groupings)
    worst = (min((metric_verdict(data, name, own) for own in spec.watched), key=severity) for name in spec.groupings)
    rows = (_row(measures.CRITERIA, vars(row) | {"criterion": row.metric}) for row in worst)
    return tuple(CriterionResult(data.decisions.period, row) for row in rows)


def severity(judged: MetricVerdict) -> tuple[int, float]:
    return WORST_FIRST.index(Verdict(judged.verdict)), -(judged.gap or 0) / (judged.tolerance or 1)


def conflict_of(data: SafeFigures, attribute: str) -> Conflict:
    """The strongest sign of a conflict that any group of the attribute shows against the reference."""
    seen = {row.conflict for row in measures.CONFLICTS.rows(data.outcomes.tables, attribute=attribute)}
    ranked = (Conflict.SHOWN, Conflict.PERFECT_DECISIONS, Conflict.RANDOM_DECISIONS, Conflict.BASE_RATES_ALIKE)
    return next((conflict for conflict in ranked if conflict in seen), Conflict.NOT_MEASURABLE)


def _row(view: View[RowT], values: Mapping[str, object]) -> RowT:
    return view.row_type(**{name: values.get(name) for name in view.columns})


def _unassessable(figures: PeriodFigures, judged: CriterionVerdict, spec: Spec) -> tuple[str, ...]:
    # When such a group leaves no pair to compare, the reason is `too_few_cases`.
    if judged.reason not in (Reason.GROUP_NOT_ASSESSABLE, Reason.TOO_FEW_CASES):
        return ()
    counts = with_people(Counts.from_tables(figures.tables))
    groups, bands = (rows.filter(attribute=judged.attribute) for rows in (counts.group_counts, counts.score_counts))
    if judged.criterion == "calibration":  # a group whose bands are withheld must not pass for one that has none
        groups = groups.filter(scored_positive=0, scored_negative=0)
        bands = bands.join(groups, "group_name", "semi")
    window = WindowCounts.of(groups, spec, judged.attribute)
    comparison = window.comparison(Parity.of(judged.criterion), bands)
    return () if isinstance(comparison, Reason) else tuple(window.names[comparison.unassessable_groups])


def _pair(figures: PeriodFigures, judged: CriterionVerdict, spec: Spec) -> DecidingPair | None:
    if CRITERIA[judged.criterion].compare != "all":  # the groups' own rates are not the ones compared
        return None
    rates = _rates(figures, judged.attribute, judged.metric, judged.score_low) if judged.gap is not None else {}
    if judged.group_high not in rates or judged.group_low not in rates:
        return None
    high, low = rates[judged.group_high], rates[judged.group_low]
    failures = judged.metric == "ppv" and spec.outcome is not None and spec.outcome.yes_predicts == "no"
    if failures:
        high, low = (rate._replace(cases=rate.total - rate.cases, value=1 - rate.value) for rate in (low, high))
    per = _scale(high.value, low.value, spec.tolerance_of(judged.attribute))
    return DecidingPair(high, low, per, (int(rounded(high.value * per)), int(rounded(low.value * per))), failures)


def _rates(figures: PeriodFigures, attribute: str, metric: str | None, score_low: float | None) -> dict[str, GroupRate]:
    """Each group's rate on a metric or, with none, its outcome rate in the score band that starts at `score_low`."""
    if metric:
        rates = measures.GROUP_METRICS.by_group(figures.tables, attribute=attribute, metric=metric)
        known = ((group, rate, rate.value) for group, rate in rates.items() if rate.value is not None)
        return {group: GroupRate(group, own.numerator or 0, own.denominator or 0, value) for group, own, value in known}
    bands = measures.CALIBRATION.by_group(figures.tables, attribute=attribute, score_low=score_low)
    return {group: GroupRate(group, b.n * b.outcome_rate, b.n, b.outcome_rate) for group, b in bands.items()}


def _scale(high: float, low: float, tolerance: float) -> int:
    """The fewest people with whom rounded head counts still fall on the gap's own side of the tolerance."""
    limit = rounded(tolerance, 9)
    for per in _SCALES:
        heads = rounded(high * per), rounded(low * per)
        printed_gap = (heads[0] - heads[1]) / Decimal(per)
        visible = max(heads) >= _MIN_HEAD_COUNT or max(high, low) == 0
        if visible and (printed_gap > limit) == (rounded(high - low, 9) > limit):
            return per
    return _SCALES[-1]


def _rate_ratio(judged: CriterionVerdict, pair: DecidingPair, spec: Spec) -> float | None:
    """One rate as a multiple of the other, if the gap is measurable and narrow but the rates are low."""
    tolerance = spec.tolerance_of(judged.attribute)
    narrow = judged.metric and (judged.ci_low or 0) > 0 and (judged.gap or 0) <= 2 * tolerance
    high, low = pair.high.value, pair.low.value
    no_minimum = judged.metric == "selection_rate" and spec.min_ratio is None
    notable = 1 / FOUR_FIFTHS if no_minimum else _NOTABLE_RATIO
    return high / low if narrow and low and high >= notable * low else None
