"""Decide which names of groups, model versions and levels a report may print.

A swapped cell turns a person's id, address or surname into a group. Such a name is told by how few people bear it,
whatever it looks like, so a rare name is printed only if the settings write it themselves.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import polars as pl

from equita.pipeline.core.suppress.sizes import cases_per_person, group_sizes
from equita.pipeline.core.suppress.suppression import GroupKey
from equita.schemas.counts import Counts
from equita.schemas.hiding import Pool
from equita.schemas.spec import Spec
from equita.schemas.text import fold
from equita.schemas.vocabulary import UNDECLARED

_MIN_BEARERS = 5  # enough for a name made of words, even under a higher hide_below
_CODE = re.compile(r"[\d@]")


def is_common(name: str, bearers: float, spec: Spec) -> bool:
    needed = spec.hide_below if _CODE.search(name) else min(spec.hide_below, _MIN_BEARERS)
    return bearers >= needed or name == UNDECLARED


def rare_values(rows: pl.DataFrame, column: str, counts: Counts, spec: Spec) -> tuple[str, ...]:
    """The rare values of `column`, given their cases as `n`. Their people are taken to come back as the log's do."""
    each = cases_per_person(counts.person_sums, grain="all")
    totals = rows.group_by(column).agg(pl.sum("n")).sort(column).rows()
    return tuple(name for name, cases in totals if not is_common(name, cases / each, spec))


@dataclass(frozen=True)
class CommonNames:
    spec: Spec
    in_log: Mapping[GroupKey, bool]  # by attribute and folded name: whether the group may be named
    rare_versions: tuple[str, ...]

    @classmethod
    def of(cls, counts: Counts, spec: Spec) -> Self:
        plain = counts.group_counts.filter(pl.col("attribute").is_in(list(spec.attributes)), grain="all")
        sizes = group_sizes(plain, counts.person_sums, spec.hide_below)
        in_log = {
            (attribute, fold(name)): _is_stated(spec, attribute, name) or is_common(name, n, spec)
            for attribute, name, n in sizes.select("attribute", "group_name", "n").rows()
        }
        for attribute, name, part_attribute, part in counts.intersection_parts.rows():
            cell = attribute, fold(name)
            in_log[cell] = in_log.get(cell, True) and in_log.get((part_attribute, fold(part)), False)
        return cls(spec, in_log, rare_values(counts.model_versions.filter(grain="all"), "model_version", counts, spec))

    def has(self, attribute: str, name: str, cases_elsewhere: int = 0) -> bool:
        """Whether a group may be named. One with no case in the log is judged by `cases_elsewhere`."""
        if (known := self.in_log.get((attribute, fold(name)))) is not None:
            return known
        bearers = 0 if self.spec.names_people else cases_elsewhere  # they may all be one person's
        return _is_stated(self.spec, attribute, name) or is_common(name, bearers, self.spec)

    def rare(self, groups: Iterable[tuple[Any, ...]]) -> set[GroupKey]:
        """Those that may not be named, each given as the arguments of `has`."""
        return {(group[0], group[1]) for group in groups if not self.has(*group)}

    def without_rare(self, pool: Pool) -> Pool:
        if pool.attribute not in self.spec.attributes:  # an intersection's cells cross names that are shown
            return pool
        named = tuple(member for member in pool.members if self.has(pool.attribute, member))
        return replace(pool, members=named, unnamed=len(pool.members) - len(named))

    def versions(self, model_versions: pl.DataFrame) -> pl.DataFrame:
        return model_versions.filter(~pl.col("model_version").is_in(list(self.rare_versions)))


def _is_stated(spec: Spec, attribute: str, name: str) -> bool:
    """Whether the name comes from the settings rather than from a cell."""
    stated = spec.attributes.get(attribute)
    return bool(stated and (stated.band_names or fold(name) in stated.stated_groups))
