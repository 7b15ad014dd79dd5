"""Compare each group with the reference: over all cases, within segments, in one level, and between like cases."""

from collections.abc import Iterator
from itertools import product

from equita.pipeline.core.findings.ranking import reference_of, table_groups
from equita.pipeline.core.findings.verdicts import find_verdict
from equita.schemas.findings.groups import AttributeComparison, ComparedGroup, GapTable, GroupsSection
from equita.schemas.findings.ranked import Explanation
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.views import measures
from equita.schemas.views.causes import BreakdownGap
from equita.schemas.views.counts import PERSON_SUMS
from equita.schemas.views.measures import ADJUSTED_GAPS, GAPS, GROUP_METRICS, AdjustedGap, Gap
from equita.schemas.vocabulary import CRITERIA, Reason, Verdict

_NOTABLE_CHANGE = 0.01


def find_groups(data: SafeFigures) -> GroupsSection:
    plain = data.spec.attributes
    rows = [
        gap
        for metric, attribute in product(data.spec.shown_metrics, plain)
        for gap in ADJUSTED_GAPS.rows(data.of_metric(metric).tables, attribute=attribute, metric=metric, factors=None)
    ]
    assessed = [gap for gap in rows if gap.gap is not None and gap.verdict != Verdict.NOT_ASSESSABLE]
    moved = sorted((gap for gap in assessed if _change(gap) >= _NOTABLE_CHANGE), key=_change, reverse=True)
    return GroupsSection(
        attributes=tuple(_attribute(data, name) for name in plain),
        intersections=tuple(_attribute(data, name) for name in data.spec.groupings if name not in plain),
        adjusted=bool(assessed),
        adjusted_withheld=any(gap.reason == Reason.HIDDEN_GROUPS for gap in rows),
        moved=tuple(moved),
        reversals=tuple(gap for gap in moved if gap.sign_reversed and (gap.ci_low or 0) * (gap.ci_high or 0) > 0),
    )


def _change(gap: AdjustedGap) -> float:
    return abs((gap.gap or 0) - (gap.raw_gap or 0))


def _attribute(data: SafeFigures, name: str) -> AttributeComparison:
    criterion, groups = data.spec.criterion, table_groups(data, name)
    before = data.before(data.of_criterion(criterion))
    previous = before and measures.CRITERIA.row(before.tables, attribute=name, criterion=criterion)
    impact = [gap for gap in _assessed_gaps(data.decisions, name, "favourable_rate") if gap.ratio is not None]
    finding = find_verdict(data, name, criterion)
    tables = tuple(filter(None, (_compare(data, name, metric, groups) for metric in data.spec.shown_metrics)))
    verdicts = {finding.verdict, *(line.gap.verdict for table in tables for line in table.lines if line.gap)}
    return AttributeComparison(
        name=name,
        reference=reference_of(data, name),
        finding=finding,
        previous=previous if previous and previous.verdict != Verdict.NOT_ASSESSABLE else None,
        comparisons=tables if name in data.spec.attributes or Verdict.BEYOND in verdicts else (),
        impact=tuple(sorted(impact, key=lambda gap: gap.ratio or 0)),
        few_cases=tuple(dict.fromkeys(_with_few_cases(data, name))),
    )


def _assessed_gaps(figures: PeriodFigures, attribute: str, metric: str) -> list[Gap]:
    gaps = GAPS.rows(figures.tables, attribute=attribute, metric=metric)
    return [gap for gap in gaps if gap.verdict != Verdict.NOT_ASSESSABLE]


def _with_few_cases(data: SafeFigures, attribute: str) -> Iterator[str]:
    fewest = data.spec.min_cases
    for metric in data.spec.shown_metrics:
        tables, key = data.of_metric(metric).tables, {"attribute": attribute, "metric": metric}
        for rate in GROUP_METRICS.rows(tables, **key):
            if rate.reason == Reason.NO_CASES or (rate.value is not None and (rate.denominator or 0) < fewest):
                yield rate.group_name
        if data.spec.names_people:
            yield from (row.group_name for row in PERSON_SUMS.rows(tables, **key) if row.people < fewest)


def _compare(data: SafeFigures, attribute: str, metric: str, groups: list[str]) -> GapTable | None:
    figures = data.of_metric(metric)
    rates = GROUP_METRICS.by_group(figures.tables, attribute=attribute, metric=metric)
    if all(rate.value is None for rate in rates.values()):
        return None
    gaps, before = GAPS.by_group(figures.tables, attribute=attribute, metric=metric), data.before(figures)
    previous = {gap.group_name: gap.gap for gap in _assessed_gaps(before, attribute, metric)} if before else {}
    lines = tuple(ComparedGroup(rates[g], gaps.get(g), previous.get(g)) for g in groups if g in rates)
    return GapTable(metric, figures.period, before.period if before and previous else None, lines, len(rates))


def find_pockets(data: SafeFigures) -> tuple[BreakdownGap, ...]:
    """Those in the chosen criterion's metrics first, then the widest. A metric's subject may have its own unit."""

    def rank(gap: BreakdownGap) -> tuple[bool, str, float]:
        is_chosen = gap.metric in CRITERIA[data.spec.criterion].metrics
        return not is_chosen, data.spec.metric(gap.metric).subject, -abs(gap.gap or 0)

    return tuple(sorted(data.pockets, key=rank))


def find_like_cases(data: SafeFigures) -> dict[str, list[Explanation]]:
    """The gaps between like cases with their factors, by metric: plain attributes first, then the widest raw gap."""

    def rank(row: AdjustedGap) -> tuple[bool, bool, float]:
        return row.attribute not in data.spec.attributes, row.gap is None, -abs(row.raw_gap or 0)

    tables = data.decisions.tables
    rows = {own.name: sorted(ADJUSTED_GAPS.rows(tables, metric=own.name), key=rank) for own in data.spec.like_metrics}
    return {name: [Explanation.of(row, tables) for row in own if row.raw_gap is not None] for name, own in rows.items()}
