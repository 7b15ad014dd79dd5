"""Sum rows that are no cases by reason and by group, under the names that the figures give those groups."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from equita.pipeline.core.count.limits import MAX_GROUPS
from equita.pipeline.core.count.names import Parts, commonest_spellings, group_key, intersection_names
from equita.pipeline.store.count.case_queries import cases_by_spelling
from equita.pipeline.store.db.store import Store
from equita.schemas.settings import Settings
from equita.schemas.spec import attribute_column


class UncountedRows(NamedTuple):
    attributes: Sequence[str | None] | None  # as the log spells them; fewer, or none, if they could not be read
    reason: str
    rows: int
    cases: int

    def spelling(self, position: int) -> str | None:
        return self.attributes[position] if self.attributes and position < len(self.attributes) else None


def totals_by_group(
    store: Store, settings: Settings, as_of: date, entries: Sequence[UncountedRows]
) -> list[dict[str, object]]:
    """Rows with `attribute`, `group_name`, `reason`, `n` and `cases`, for each attribute and intersection."""
    if not entries:
        return []
    names = [_group_names(store, settings, as_of, entries, i) for i in range(len(settings.attributes))]
    totals: list[dict[str, object]] = []
    for attribute, parts in settings.groupings.items():
        positions = [list(settings.attributes).index(part) for part in parts]
        rows: Counter[tuple[Parts, str]] = Counter()
        cases = rows.copy()
        for entry in entries:
            group = tuple(names[i].get(group_key(entry.spelling(i)), group_key(None)) for i in positions)
            rows[group, entry.reason] += entry.rows
            cases[group, entry.reason] += entry.cases
        shown = intersection_names({group for group, _ in rows})
        totals += [
            {"attribute": attribute, "group_name": shown[group], "reason": why, "n": n, "cases": cases[group, why]}
            for (group, why), n in sorted(rows.items())
        ]
    return totals


def _group_names(
    store: Store, settings: Settings, as_of: date, entries: Sequence[UncountedRows], position: int
) -> dict[str, str]:
    """The published name of each group, and a name for the commonest of those that have no case."""
    uncounted: Counter[str] = Counter()
    for entry in entries:
        if spelling := entry.spelling(position):
            uncounted[spelling] += entry.rows
    commonest = sorted(uncounted.items(), key=lambda item: (-item[1], item[0]))[:MAX_GROUPS]
    counted = cases_by_spelling(store, settings, as_of, attribute_column(position))
    return commonest_spellings(commonest) | commonest_spellings(counted)
