"""Find the groups whose cases are treated unlike similar cases of other groups. No pair is named."""

from equita.schemas.findings.remedies import GroupNeighbours, IndividualSection
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.views.remedies import INDIVIDUAL_FAIRNESS, MITIGATION


def find_individual(data: SafeFigures) -> IndividualSection:
    tables, found = data.whole_log, []
    for attribute in data.spec.attributes:
        within, across = (
            INDIVIDUAL_FAIRNESS.by_group(tables, attribute=attribute, neighbours=side)
            for side in ("same_group", "other_groups")
        )
        groups = []
        for name in sorted(within.keys() & across.keys()):
            own = GroupNeighbours(within[name], across[name], is_apart=False)
            chance = (1 / own.within.cases + 1 / own.across.cases) ** 0.5  # two standard errors, at their largest
            groups.append(own._replace(is_apart=own.excess > max(chance, data.spec.tolerance_of(attribute))))
        found += sorted(groups, key=lambda own: (own.is_apart, own.excess))[-1:]
    breaking, pairs = tables[INDIVIDUAL_FAIRNESS.name].select("breaking", "pairs").sum().row(0)
    status = MITIGATION.row(tables, analysis="individual_fairness")
    return IndividualSection(status, tuple(found), breaking / pairs if pairs else None)
