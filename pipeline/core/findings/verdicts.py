"""A criterion's verdict on one attribute, with the head counts of the pair that decides it and the people harmed."""

from decimal import Decimal
from typing import Any

from equita.pipeline.core.measure.all_pairs import WindowCounts
from equita.pipeline.core.measure.cells import with_people
from equita.pipeline.core.measure.tolerance import is_on_the_limit
from equita.schemas.counts import Counts
from equita.schemas.findings.common import CriterionResult, DecidingPair, GroupRate, Harm
from equita.schemas.metrics import Parity
from equita.schemas.rounding import rounded
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.spec import Spec
from equita.schemas.views import measures
from equita.schemas.views.measures import CriterionVerdict
from equita.schemas.vocabulary import CRITERIA, Conflict, Reason, Verdict

_SCALES = (100, 1000, 10_000)
_MIN_HEAD_COUNT = 5
_MIN_HARMED = 1.5  # people: fewer would be printed as one
_NOTABLE_RATIO = 1.5
_FOUR_FIFTHS = 0.8
_NOTABLY_WIDER = 0.02


def figures_of_criterion(data: SafeFigures, criterion: str) -> PeriodFigures:
    return data.outcomes if CRITERIA[criterion].needs_outcomes else data.decisions


def figures_of_metric(data: SafeFigures, metric: str) -> PeriodFigures:
    return data.outcomes if data.spec.metric(metric).needs_outcomes else data.decisions


def find_verdict(
    data: SafeFigures, attribute: str, criterion: str, figures: PeriodFigures | None = None
) -> CriterionResult:
    """The finding in `figures`, or else in the period that the criterion is judged on."""
    figures, spec = figures or figures_of_criterion(data, criterion), data.spec
    judged = measures.CRITERIA.row(figures.tables, attribute=attribute, criterion=criterion)
    judged = judged or _without_verdict(data, attribute, criterion)
    verdict, pair = Verdict(judged.verdict), _pair(figures, judged, spec)
    has_wider = judged.gap is not None and (judged.widest_gap or 0) >= judged.gap + _NOTABLY_WIDER
    return CriterionResult(
        figures.period,
        attribute,
        criterion,
        verdict,
        judged,
        crossed=attribute not in spec.attributes,
        pair=pair,
        harm=_harm(judged, pair, spec) if pair and verdict == Verdict.BEYOND else None,
        rate_ratio=_rate_ratio(judged, pair, spec) if pair and verdict != Verdict.BEYOND else None,
        on_the_limit=_on_the_limit(judged, pair, spec),
        wider_gap=judged.widest_gap if has_wider and verdict != Verdict.WITHIN else None,
        unassessable=_unassessable(figures, judged, spec),
    )


def conflict_of(data: SafeFigures, attribute: str) -> Conflict:
    """The strongest sign of a conflict that any group of the attribute shows against the reference."""
    seen = {row.conflict for row in measures.CONFLICTS.rows(data.outcomes.tables, attribute=attribute)}
    ranked = (Conflict.SHOWN, Conflict.PERFECT_DECISIONS, Conflict.RANDOM_DECISIONS, Conflict.BASE_RATES_ALIKE)
    return next((conflict for conflict in ranked if conflict in seen), Conflict.NOT_MEASURABLE)


def _without_verdict(data: SafeFigures, attribute: str, criterion: str) -> CriterionVerdict:
    withheld = any(pool.attribute == attribute and not pool.shown for pool in data.pools)
    reason = Reason.HIDDEN_GROUPS if withheld else Reason.NO_CASES
    row: dict[str, Any] = dict.fromkeys(measures.CRITERIA.columns)
    row |= {"attribute": attribute, "criterion": criterion, "verdict": Verdict.NOT_ASSESSABLE, "reason": reason}
    return CriterionVerdict(**row)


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
    rates = group_rates(figures, judged.attribute, judged.metric, judged.score_low) if judged.gap is not None else {}
    if judged.group_high not in rates or judged.group_low not in rates:
        return None
    high, low = rates[judged.group_high], rates[judged.group_low]
    failures = judged.metric == "ppv" and spec.outcome is not None and spec.outcome.yes_predicts == "no"
    if failures:
        high, low = (rate._replace(cases=rate.total - rate.cases, value=1 - rate.value) for rate in (low, high))
    per = _scale(high.value, low.value, spec.tolerance_of(judged.attribute))
    return DecidingPair(high, low, per, (int(rounded(high.value * per)), int(rounded(low.value * per))), failures)


def group_rates(
    figures: PeriodFigures, attribute: str, metric: str | None, score_low: float | None = None
) -> dict[str, GroupRate]:
    """Each group's rate on a metric or, with none, its outcome rate in the score band that starts at `score_low`."""
    if metric:
        rates = measures.GROUP_METRICS.by_group(figures.tables, attribute=attribute, metric=metric)
        return {
            group: GroupRate(group, rate.numerator or 0, rate.denominator or 0, rate.value)
            for group, rate in rates.items()
            if rate.value is not None
        }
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


def _harm(judged: CriterionVerdict, pair: DecidingPair, spec: Spec) -> Harm | None:
    """The gap in people of the harmed group: that with more adverse or failed yeses, or with fewer favourable ones."""
    harmed = pair.high if pair.failures or (spec.yes_is == "adverse" and judged.metric != "ppv") else pair.low
    people = (judged.gap or 0) * harmed.total
    counts_people = judged.metric in ("selection_rate", "tpr", "fpr", "ppv")
    return Harm(harmed.group, people) if counts_people and people >= _MIN_HARMED else None


def _on_the_limit(judged: CriterionVerdict, pair: DecidingPair | None, spec: Spec) -> bool:
    growth = 1 + (judged.cases_needed or 0) / (pair.high.total + pair.low.total) if pair else 1
    return is_on_the_limit(judged.gap or 0, spec.tolerance_of(judged.attribute), growth)


def _rate_ratio(judged: CriterionVerdict, pair: DecidingPair, spec: Spec) -> float | None:
    """One rate as a multiple of the other, if the gap is measurable and narrow but the rates are low."""
    tolerance = spec.tolerance_of(judged.attribute)
    narrow = judged.metric and (judged.ci_low or 0) > 0 and (judged.gap or 0) <= 2 * tolerance
    high, low = pair.high.value, pair.low.value
    no_minimum = judged.metric == "selection_rate" and spec.min_ratio is None
    notable = 1 / _FOUR_FIFTHS if no_minimum else _NOTABLE_RATIO
    return high / low if narrow and low and high >= notable * low else None
