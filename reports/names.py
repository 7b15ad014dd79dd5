"""The names that the report prints for attributes, groups, pools of small groups, metrics and other columns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from os.path import commonprefix

from equita.reports.italian import is_plural, plain, shortened
from equita.schemas.attribute import Attribute
from equita.schemas.decision import DEFAULT_NO, DEFAULT_YES
from equita.schemas.follow_up import CALIBRATION
from equita.schemas.hiding import Pool
from equita.schemas.metrics import amount_metric, stage_metric
from equita.schemas.report_data import ReportData
from equita.schemas.text import fold
from equita.schemas.views.counts import GROUPS, INTERSECTION_PARTS
from equita.schemas.vocabulary import BAND_RATE, INTERSECTION_JOINER, Metric

_MAX_MEMBERS_NAMED = 3


class Names:
    def __init__(self, data: ReportData, patterns: Mapping[str, str]) -> None:
        self._settings = data.settings
        self._patterns = patterns
        self._labels = {stage_metric(name).name: stage.label for name, stage in data.settings.stages.items()}
        self._labels |= {amount_metric(name).name: amount.label for name, amount in data.settings.amounts.items()}
        if data.spec.has_decision:
            self._labels.setdefault(stage_metric(data.spec.decision_name).name, data.settings.decision.meaning)
        self._pools = {(pool.attribute, pool.name): pool for pool in data.all_pools if pool.shown}
        self._worded = {
            (column, fold(group)): words
            for column, attribute in self._settings.attributes.items()
            for group, words in (self._bands(attribute) | attribute.names).items()
        }
        self._parts: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._shown = {
            (row.attribute, row.group_name)
            for each in (data.decisions, data.outcomes)
            for row in GROUPS.rows(each.tables)
        }
        for figures in (data.decisions, data.outcomes):
            for part in INTERSECTION_PARTS.rows(figures.tables):
                self._parts[part.attribute, part.group_name][part.part_attribute] = part.part_group

    @property
    def segment(self) -> str | None:
        return self._settings.report.segment_label or self._settings.log.segment

    @property
    def cases_are_people(self) -> bool:
        """Whether the settings call the cases people, and none of them comes back."""
        return not self._settings.log.person and fold(self._settings.report.cases or "") == "persone"

    def measure(self, metric: str | None) -> Metric:
        """The traits of a metric. What is none, as calibration or the share left undecided, has those of any rate."""
        return BAND_RATE if metric is None or metric == CALIBRATION else self._settings.spec.metric(metric)

    def label(self, metric: str) -> str:
        """That of the column which the metric is about. An alert may outlast the settings that gave it one."""
        return self._labels.get(metric) or self.measure(metric).subject

    def dimension(self, column: str) -> str:
        """The name of a column by which gaps are broken down."""
        return (self.segment if column == self._settings.log.segment else None) or self.attribute(column)

    def level(self, column: str, level: str) -> str:
        is_group = column in self._settings.attributes and column not in self._settings.log.dimensions
        return self.group(column, level) if is_group else level

    def attribute(self, attribute: str) -> str:
        if attribute in self._settings.attributes:
            return self._settings.attributes[attribute].label or attribute
        columns = self._settings.groupings.get(attribute)
        return self._patterns["crossed"].join(map(self.attribute, columns)) if columns else attribute

    def group(self, attribute: str, group: str) -> str:
        pool = self._pools.get((attribute, group))
        return self._pool(pool) if pool else self.member(attribute, group)

    def short_group(self, attribute: str, group: str, most: int) -> str:
        """The name in `most` characters. If the cut would make it another group's, the words that differ are kept."""
        name = self.group(attribute, group)
        if (short := shortened(name, most)) == name:
            return name
        others = (self.group(attribute, other) for of, other in self._shown if of == attribute)
        alike = {other for other in others if shortened(other, most) == short} - {name}
        if not alike:
            return short
        shared = max((commonprefix([name, other]) for other in alike), key=len)  # noqa: RUF071, they are no paths
        differing = name[max(shared.rfind(" ") + 1, len(shared) - most // 4) :]
        opening = name[: most // 3].rpartition(" ")[0] or name[: most // 3]
        return f"{opening}…{shortened(differing, most - len(opening) - 1)}"

    def says_nothing_alone(self, attribute: str, group: str) -> bool:
        """Whether the group's name is a bare number, or a yes or no, which only its attribute explains."""
        name = fold(self.group(attribute, group))
        return name.isdecimal() or name in (*DEFAULT_YES, *DEFAULT_NO)

    def is_noun(self, attribute: str, group: str) -> bool:
        """Whether the settings name the group by a plural noun, which a sentence can hold with no quotation marks."""
        return (attribute, group) not in self._pools and is_plural(self._worded.get((attribute, fold(group)), ""))

    def groups(self, attribute: str, groups: Iterable[str]) -> list[str]:
        return [self.group(attribute, group) for group in groups]

    def member(self, attribute: str, group: str) -> str:
        """A group by its own name, even if a pool bears the same."""
        columns = self._settings.groupings.get(attribute, ())
        known = self._parts.get((attribute, group))
        # A withheld cell has no row in intersection_parts, only its name.
        parts = [known[column] for column in columns] if known else group.split(INTERSECTION_JOINER)
        if len(parts) == len(columns) > 1:
            return self._patterns["crossed"].join(map(self.group, columns, parts))
        return self._worded.get((attribute, fold(group)), group)

    def unnamed(self, pool: Pool) -> list[str]:
        """The words for the members that are not named, if there are any."""
        pattern = self._patterns["one_unnamed" if pool.unnamed == 1 else "unnamed"]
        return [pattern.format(count=pool.unnamed)] if pool.unnamed else []

    def _pool(self, pool: Pool) -> str:
        if not pool.members or len(pool.members) + bool(pool.unnamed) > _MAX_MEMBERS_NAMED:
            return self._patterns["large_pool"].format(count=len(pool.members) + pool.unnamed)
        inner = [name for name in pool.members if pool.metric and (pool.attribute, name) in self._pools]
        named = [self.member(pool.attribute, member) for member in pool.members if member not in inner]
        *others, last = [*named, *(self._patterns["inner_pool"] for _ in inner), *self.unnamed(pool)]
        return self._patterns["pool"].format(others=", ".join(others), last=last)

    def _bands(self, attribute: Attribute) -> dict[str, str]:
        edges = [plain(edge) for edge in attribute.bands]
        if not edges:
            return {}
        worded = [
            self._patterns["first_band"].format(high=edges[0]),
            *(self._patterns["band"].format(low=low, high=high) for low, high in pairwise(edges)),
            self._patterns["last_band"].format(low=edges[-1]),
        ]
        return dict(zip(attribute.band_names, worded, strict=True))
