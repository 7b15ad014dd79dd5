"""Collect what a report says of its own data: the rows received and left out, matches and warnings."""

import polars as pl

from equita.schemas.findings.beside_average import (
    GroupLeftOut,
    LeftOutSection,
    PeriodMatches,
    UnequalWithdrawal,
    WarningsOfKind,
)
from equita.schemas.findings.provenance import LoadsSection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.counts import REGISTRY_MATCHES
from equita.schemas.views.data_quality import DATA_WARNINGS, LEFT_OUT, DataWarningRow, LeftOut, LeftOutReason
from equita.schemas.views.loading import LOADS, QUARANTINE_COUNTS, RECONCILIATION
from equita.schemas.views.view import GROUP, GroupRow
from equita.schemas.vocabulary import UNDECLARED, Verdict

# Quarantined rows reach page one at this share of the log, or at twice this share of one group.
_NOTABLE_SHARE = 0.01


def find_loads(data: SafeFigures) -> LoadsSection:
    """Reconcile the rows received with those counted, and decide whether the quarantined ones belong on page one."""
    loads = sorted(LOADS.rows(data.whole_log), key=lambda load: load.id)
    latest = {load.file: "held_back" if load.held_back else load.status for load in loads}
    decisions, *_ = sources = sorted(RECONCILIATION.rows(data.whole_log), key=lambda row: row.kind)
    # Each attribute divides the same rows, less those of its hidden groups.
    lost = data.whole_log[QUARANTINE_COUNTS.name].filter(pl.col("attribute").is_in(list(data.spec.attributes)))
    by_reason = lost.group_by("attribute", "reason").agg(pl.sum("n")).group_by("reason").agg(pl.max("n"))
    by_group = lost.group_by(GROUP).agg(pl.sum("n", "cases")).sort("attribute", -pl.col("n"), "group_name")
    cases = by_group.select(pl.sum("cases").over("attribute").max()).item() or 0
    share = _share(cases, decisions.cases or 0)
    hardest_hit = _hardest_hit(data, by_group, share)
    worst_share = max(share, *(_share(own.still_quarantined, own.counted) for own in sources))
    set_aside = sum(own.still_quarantined for own in sources)
    return LoadsSection(
        files=tuple(sorted(loads, key=lambda load: (load.status != "refused", load.status != "unloaded", -load.id))),
        refused=tuple(file for file, status in latest.items() if status == "refused"),
        held_back=tuple(file for file, status in latest.items() if status == "held_back"),
        unloaded=tuple(file for file, status in latest.items() if status == "unloaded"),
        counted=sum(own.counted for own in sources),
        set_aside=set_aside,
        cases_set_aside=cases if cases > set_aside else None,
        by_reason=dict(by_reason.sort(-pl.col("n"), "reason").rows()),
        by_group=by_group.drop("cases").rows_by_key("attribute"),
        hardest_hit=hardest_hit,
        notable_quarantine=bool(hardest_hit) or worst_share >= _NOTABLE_SHARE,
    )


def _share(lost: float, kept: float) -> float:
    return lost / max(lost + kept, 1)


def _hardest_hit(data: SafeFigures, by_group: pl.DataFrame, overall: float) -> GroupRow | None:
    """The group that loses the largest share of its cases in the whole log, if that is notably above `overall`."""
    shares = {
        GroupRow(attribute, group): _share(lost, data.group_cases.get((attribute, group), 0))
        for attribute, group, _, lost in by_group.sort("cases", descending=True, maintain_order=True).rows()
        if group != UNDECLARED and lost >= data.spec.hide_below  # a row too broken to read has no group
    }
    worst = max(shares, key=lambda group: shares[group], default=None)
    return worst if worst and shares[worst] >= 2 * max(_NOTABLE_SHARE, overall) else None


def find_left_out(data: SafeFigures) -> LeftOutSection:
    """By group, the rows that are no cases; and the groups that are left undecided unequally often."""
    rows, groupings = LEFT_OUT.rows(data.whole_log), data.spec.groupings
    beyond = [row for row in rows if row.verdict == Verdict.BEYOND]
    attributes = {row.attribute for row in beyond}
    # An intersection counts only if none of its attributes shows the gap alone.
    beyond = [row for row in beyond if attributes.isdisjoint(set(groupings[row.attribute]) - {row.attribute})]
    beyond.sort(key=lambda row: -abs(row.gap or 0))
    first = {(row.attribute, name) for row in beyond for name in (row.group_name, row.reference)}
    by_group: dict[tuple[str, str], dict[str, LeftOut]] = {}
    for row in rows:
        group = row.attribute, row.group_name
        if row.share is not None and (row.attribute in data.spec.attributes or group in first):
            by_group.setdefault(group, {})[row.reason] = row
    order = list(dict.fromkeys([*(row.attribute for row in beyond), *groupings]))
    in_order = sorted(by_group, key=lambda group: (order.index(group[0]), group not in first, group[1]))
    return LeftOutSection(
        reasons=tuple(reason for reason in LeftOutReason if any(reason in own for own in by_group.values())),
        groups=tuple(GroupLeftOut(*group, by_group[group]) for group in in_order),
        unequal=tuple(
            UnequalWithdrawal(row, by_group.get((row.attribute, row.reference or ""), {}).get(row.reason))
            for row in beyond
        ),
    )


def find_matches(data: SafeFigures) -> tuple[PeriodMatches, ...]:
    """For the period of the decisions and, if it is another, that of the verdict. One with too few comes first."""
    found = {}
    for figures in (data.decisions, data.of_criterion(data.spec.criterion)):
        if REGISTRY_MATCHES.name in figures.tables:
            rows = tuple(sorted(REGISTRY_MATCHES.rows(figures.tables), key=lambda row: row.decision != "yes"))
            found[figures.period] = PeriodMatches(figures.period, rows, any(row.too_few for row in rows))
    return tuple(sorted(found.values(), key=lambda matches: not matches.too_few))


def find_data_warnings(data: SafeFigures) -> tuple[WarningsOfKind, ...]:
    """By kind, those that withhold verdicts first."""
    alike: dict[tuple[str, str | None], list[DataWarningRow]] = {}
    for warning in DATA_WARNINGS.rows(data.whole_log):
        alike.setdefault((warning.kind, warning.attribute), []).append(warning)
    found = []
    for (kind, attribute), warnings in alike.items():
        known = [warning.rows for warning in warnings if warning.rows is not None]
        files = tuple(dict.fromkeys(warning.file for warning in warnings if warning.file))
        rows = sum(known) if len(known) == len(warnings) else None
        found.append(WarningsOfKind(kind, attribute, rows, files, any(warning.withholds for warning in warnings)))
    return tuple(sorted(found, key=lambda warnings: not warnings.withholds))
