"""A criterion's verdict on one attribute in one period, with the rates of the pair that decides it."""

from collections.abc import Mapping
from math import prod

from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.cells import with_people
from equita.pipeline.core.measure.tolerance import is_on_the_limit
from equita.schemas.counts import Counts
from equita.schemas.findings.common import CriterionResult, GroupRate, severity
from equita.schemas.metrics import Parity
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.decision_parts import METRIC_VERDICTS, MetricVerdict
from equita.schemas.views.measures import CriterionVerdict
from equita.schemas.views.view import RowT, View
from equita.schemas.vocabulary import CRITERIA, FOUR_FIFTHS, Conflict, Metric, Reason, Role, Verdict

_NOTABLE_RATIO = 1.5
_NO_VERDICT: dict[str, object] = {"verdict": Verdict.NOT_ASSESSABLE, "reason": Reason.NO_CASES}


def period_verdict(data: SafeFigures, attribute: str, criterion: str) -> CriterionVerdict:
    """Its row in the period that the criterion is judged on. An attribute with no case to show has none there."""
    key = {"attribute": attribute, "criterion": criterion}
    withheld = any(pool.attribute == attribute and not pool.shown for pool in data.pools)
    lacking = key | _NO_VERDICT | ({"reason": Reason.HIDDEN_GROUPS} if withheld else {})
    return measures.CRITERIA.row(data.of_criterion(criterion).tables, **key) or _row(measures.CRITERIA, lacking)


def find_verdict(data: SafeFigures, attribute: str, criterion: str) -> CriterionResult:
    """The same, with what the annex says of its deciding pair."""
    figures, spec, judged = data.of_criterion(criterion), data.spec, period_verdict(data, attribute, criterion)
    pair = _pair(figures, judged, spec)
    growth = 1 + (judged.cases_needed or 0) / sum(rate.total for rate in pair) if pair else 1
    return CriterionResult(
        figures.period,
        judged,
        pair=pair,
        rate_ratio=_rate_ratio(judged, pair, spec) if pair and judged.verdict != Verdict.BEYOND else None,
        on_the_limit=is_on_the_limit(judged.gap or 0, spec.tolerance_of(attribute), growth),
        unassessable=_unassessable(figures, judged, spec),
    )


def metric_verdict(data: SafeFigures, attribute: str, metric: Metric) -> MetricVerdict:
    """That of the overrides, a stage or an amount, on its chosen comparison. With no case it has no row."""
    period, key = data.decisions.period, {"attribute": attribute, "metric": metric.name, "role": Role.CHOSEN}
    tolerance = None if metric.relative else metric.tolerance or data.spec.tolerance_of(attribute)
    stated = {"grain": period.grain, "window_start": period.start, "compare": metric.compare or "all"}
    return METRIC_VERDICTS.row(data.decisions.tables, **key) or _row(
        METRIC_VERDICTS, key | stated | _NO_VERDICT | {"tolerance": tolerance}
    )


def chosen_verdicts(data: SafeFigures) -> tuple[CriterionResult, ...]:
    """Each attribute's verdict on the chosen criterion or, in a log of amounts alone, on its worst amount."""
    spec = data.spec
    if spec.has_decision:
        return tuple(find_verdict(data, attribute, spec.criterion) for attribute in spec.groupings)
    worst = (min((metric_verdict(data, name, own) for own in spec.watched), key=severity) for name in spec.groupings)
    rows = (_row(measures.CRITERIA, vars(row) | {"criterion": row.metric}) for row in worst)
    return tuple(CriterionResult(data.decisions.period, row) for row in rows)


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


def _pair(figures: PeriodFigures, judged: CriterionVerdict, spec: Spec) -> tuple[GroupRate, ...]:
    """The two groups' rates as they are stated, the higher first. None between like cases, which compare others."""
    key = {"attribute": judged.attribute}
    if judged.metric:
        own = measures.GROUP_METRICS.rows(figures.tables, **key, metric=judged.metric)
        rates = {row.group_name: (row.denominator or 0, row.value) for row in own if row.value is not None}
    else:
        bands = measures.CALIBRATION.rows(figures.tables, **key, score_low=judged.score_low)
        rates = {band.group_name: (band.n, band.outcome_rate) for band in bands}
    names = [name for name in (judged.group_high, judged.group_low) if name and name in rates]
    if judged.gap is None or len(names) < 2 or CRITERIA[judged.criterion].compare != "all":
        return ()
    # Where yes predicts the outcome's absence, the predictive value is given by its complement: the yeses that failed.
    if judged.metric == "ppv" and spec.outcome and spec.outcome.yes_predicts == "no":
        names, rates = names[::-1], {name: (total, 1 - value) for name, (total, value) in rates.items()}
    return tuple(GroupRate(name, prod(rates[name]), *rates[name]) for name in names)


def _rate_ratio(judged: CriterionVerdict, pair: tuple[GroupRate, ...], spec: Spec) -> float | None:
    """One rate as a multiple of the other, if the gap is measurable and narrow but the rates are low."""
    tolerance = spec.tolerance_of(judged.attribute)
    narrow = judged.metric and (judged.ci_low or 0) > 0 and (judged.gap or 0) <= 2 * tolerance
    high, low = (rate.value for rate in pair)
    no_minimum = judged.metric == "selection_rate" and spec.min_ratio is None
    notable = 1 / FOUR_FIFTHS if no_minimum else _NOTABLE_RATIO
    return high / low if narrow and low and high >= notable * low else None
