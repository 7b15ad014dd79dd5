"""Compare each group with the reference: rates, gaps, impact ratios, and the gaps within segments."""

from equita.pipeline.core.findings.ranking import reference_of, table_groups
from equita.pipeline.core.findings.verdicts import figures_of_criterion, figures_of_metric, find_verdict
from equita.schemas.findings.groups import AttributeComparison, ComparedGroup, GapTable, GroupsSection
from equita.schemas.safe_figures import PeriodFigures, SafeFigures
from equita.schemas.views.counts import GROUP_COUNTS, PERSON_SUMS
from equita.schemas.views.measures import ADJUSTED_GAPS, GAPS, GROUP_METRICS, AdjustedGap, Gap
from equita.schemas.vocabulary import UNDECLARED, Reason, Verdict

_NOTABLE_CHANGE = 0.01


def find_groups(data: SafeFigures) -> GroupsSection:
    plain = data.spec.attributes
    rows = [
        gap
        for metric in data.spec.shown_metrics
        for attribute in plain
        for gap in ADJUSTED_GAPS.rows(
            figures_of_metric(data, metric).tables, attribute=attribute, metric=metric, factors=None
        )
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
    before = _preceding(data, figures_of_criterion(data, criterion))
    previous = find_verdict(data, name, criterion, before) if before else None
    impact = [gap for gap in _assessed_gaps(data.decisions, name, "favourable_rate") if gap.ratio is not None]
    selection = _assessed_gaps(data.decisions, name, "selection_rate") if data.spec.yes_is == "adverse" else []
    higher = [gap for gap in selection if gap.ratio and (gap.ci_low or 0) > 0]
    undeclared = GROUP_COUNTS.row(data.decisions.tables, attribute=name, group_name=UNDECLARED)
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
        most_adverse=max(higher, key=lambda gap: gap.ratio or 0, default=None),
        few_cases=_with_few_cases(data, name),
        undeclared=undeclared.n if undeclared else 0,
        pools=tuple(pool for pool in data.pools if pool.attribute == name),
    )


def _preceding(data: SafeFigures, figures: PeriodFigures) -> PeriodFigures | None:
    return data.previous_decisions if figures is data.decisions else data.previous_outcomes


def _assessed_gaps(figures: PeriodFigures, attribute: str, metric: str) -> list[Gap]:
    gaps = GAPS.rows(figures.tables, attribute=attribute, metric=metric)
    return [gap for gap in gaps if gap.verdict != Verdict.NOT_ASSESSABLE]


def _with_few_cases(data: SafeFigures, attribute: str) -> tuple[str, ...]:
    groups = [
        rate.group_name
        for metric in data.spec.shown_metrics
        for rate in GROUP_METRICS.rows(figures_of_metric(data, metric).tables, attribute=attribute, metric=metric)
        if rate.reason == Reason.NO_CASES or (rate.value is not None and (rate.denominator or 0) < data.spec.min_cases)
    ]
    for metric in data.spec.shown_metrics if data.spec.names_people else ():
        sums = PERSON_SUMS.rows(figures_of_metric(data, metric).tables, attribute=attribute, metric=metric)
        groups += (row.group_name for row in sums if row.people < data.spec.min_cases)
    return tuple(dict.fromkeys(groups))


def _compare(data: SafeFigures, attribute: str, metric: str, groups: list[str]) -> GapTable | None:
    figures = figures_of_metric(data, metric)
    rates = GROUP_METRICS.by_group(figures.tables, attribute=attribute, metric=metric)
    if all(rate.value is None for rate in rates.values()):
        return None
    gaps, before = GAPS.by_group(figures.tables, attribute=attribute, metric=metric), _preceding(data, figures)
    previous = {gap.group_name: gap.gap for gap in _assessed_gaps(before, attribute, metric)} if before else {}
    lines = tuple(ComparedGroup(rates[g], gaps.get(g), previous.get(g)) for g in groups if g in rates)
    return GapTable(metric, figures.period, before.period if before and previous else None, lines, len(rates))
