"""Collect by group the rows that are no cases, and find the groups that are left undecided unequally often."""

from equita.schemas.findings.beside_average import GroupLeftOut, LeftOutSection, UnequalWithdrawal
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.data_quality import LEFT_OUT, LeftOut, LeftOutReason
from equita.schemas.vocabulary import Verdict


def find_left_out(data: SafeFigures) -> LeftOutSection:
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
