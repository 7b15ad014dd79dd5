"""Choose the group that each attribute's gaps are measured from. A choice is kept, so that a trend keeps its sign."""

from collections.abc import Mapping

from duckdb import DuckDBPyRelation

from equita.pipeline.core.count.cells import grouping_columns
from equita.pipeline.core.count.names import Parts, group_key
from equita.schemas.core_errors import unknown_reference
from equita.schemas.spec import Spec
from equita.schemas.vocabulary import UNDECLARED

# The references chosen so far, by attribute and by whether the settings named the group.
KeptReferences = Mapping[tuple[str, bool], Parts]


class ReferenceChooser:
    """Chooses the references, and collects those to keep and the attributes that need a stand-in."""

    def __init__(self, spec: Spec, all_groups: DuckDBPyRelation, kept: KeptReferences) -> None:
        self._spec, self._all_groups = spec, all_groups
        self.kept = dict(kept)
        self.stand_ins: list[str] = []

    def choose(self, sizes: Mapping[str, Mapping[Parts, int]]) -> dict[str, Parts]:
        """Each attribute's reference, given the cases of its groups by their keys. One with no case gets none."""
        references: dict[str, Parts] = {}
        for attribute, parts in self._spec.groupings.items():
            if not (groups := sizes[attribute]):
                continue
            if len(parts) > 1:
                crossing = tuple(references[part][0] for part in parts)
                chosen = crossing if crossing in groups else self._kept_or_largest(attribute, groups)
            elif spelling := self._spec.attributes[attribute].reference:
                chosen = self._configured(attribute, spelling, groups)
            else:
                chosen = self._kept_or_largest(attribute, groups)
            if chosen not in groups:
                self.stand_ins.append(attribute)
                chosen = _largest(groups)
            references[attribute] = chosen
        return references

    def _configured(self, attribute: str, spelling: str, groups: Mapping[Parts, int]) -> Parts:
        wanted = (group_key(spelling),)
        seen = wanted in groups or wanted == self.kept.get((attribute, True))
        if not seen and wanted not in (known := self._known_groups(attribute)):
            if attribute in self._spec.registry_attributes and self._may_yet_come(attribute, wanted, known):
                return wanted
            raise unknown_reference(attribute, spelling, sorted(known.values()))
        self.kept[attribute, True] = wanted
        return wanted

    def _may_yet_come(self, attribute: str, wanted: Parts, known: Mapping[Parts, str]) -> bool:
        """Whether the group's absence only shows that its people are not matched yet."""
        return wanted[0] in self._spec.attributes[attribute].band_names or set(known) <= {(UNDECLARED,)}

    def _kept_or_largest(self, attribute: str, groups: Mapping[Parts, int]) -> Parts:
        kept = self.kept.get((attribute, False))
        if kept and (kept in groups or kept in self._known_groups(attribute)):
            return kept
        largest = _largest(groups)
        if UNDECLARED not in largest:  # else a declared group takes over as soon as there is one
            self.kept[attribute, False] = largest
        return largest

    def _known_groups(self, attribute: str) -> dict[Parts, str]:
        """Every group of the log, whatever its date, with a spelling of its first part."""
        columns = grouping_columns(self._spec, attribute)
        spellings = self._all_groups.project(", ".join(columns)).distinct().order(f"{columns[0]} DESC").fetchall()
        return {tuple(map(group_key, parts)): parts[0] or UNDECLARED for parts in spellings}


def _largest(groups: Mapping[Parts, int]) -> Parts:
    return min(groups, key=lambda parts: (UNDECLARED in parts, -groups[parts], parts))
