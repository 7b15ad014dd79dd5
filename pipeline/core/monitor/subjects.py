"""Find each alert's subject: the group whose problem it shows. Alerts with one subject are one incident.

An alert on an intersection is secondary if a part of it, such as F in F+Sud, shows as much among the other cases. An
alert on a part is secondary if it shows only within intersections that have a problem of their own.

Alerts raised before a change began are judged apart from those raised since: a group may have had a gap of its own,
and be secondary in the change, or the reverse.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np
import polars as pl

from equita.pipeline.core.count.grouping import group_names
from equita.pipeline.core.count.names import Parts, group_key
from equita.pipeline.core.measure.cells import with_metrics
from equita.pipeline.core.measure.count_arrays import fraction, to_arrays
from equita.pipeline.core.measure.estimators import estimator_of
from equita.pipeline.core.measure.intervals import Floats, ratio
from equita.pipeline.core.monitor.alert_spans import (
    GAP_KINDS,
    AlertRow,
    alert_metric,
    alert_spans,
    in_span,
    is_on_a_part,
)
from equita.pipeline.core.monitor.causes import gap_change
from equita.pipeline.core.sums import summed
from equita.schemas.alerts import Kind
from equita.schemas.counts import Counts
from equita.schemas.person_sums import OF_WHOLE_GROUP, excess
from equita.schemas.spec import Spec

_LIKELY_Z = 2.5
_FIRM_Z = 3.0  # needed to take an alert out of its incident, so that noise does not move it back and forth
_EXPLAINED = 0.5  # of an intersection's change, by its parts, for it to be secondary
_FIRMLY_EXPLAINED = 0.7  # from here on it is secondary, however many cases show the rest


class Subject(NamedTuple):
    # As in `topic_of` for level, drift and loops; else the kind, with its window for an alert on the whole log.
    topic: str
    attribute: str
    parts: Parts  # the group's keys


class GapChange(NamedTuple):
    """A change of a gap, or a standing gap."""

    value: float
    variance: float


def find_subjects(alerts: Sequence[AlertRow], counts: Counts, spec: Spec) -> dict[int, Subject]:
    """Return each alert's subject, by its id. `subject` in a row is the one that it had so far, or None."""
    starts = _change_starts(alerts)
    rows = [{**alert, "phase": bisect_right(starts, alert["raised_in"] or date.min)} for alert in alerts]
    finder = _SubjectFinder(rows, counts, spec)
    by_phase = {phase: finder.subjects(phase) for phase in sorted({row["phase"] for row in rows})}
    return {row["id"]: by_phase[row["phase"]][row["id"]] for row in rows}


def topic_of(metric: str | None, spec: Spec) -> str:
    """A metric in a unit of its own is a problem of its own. The others measure the decision or a part of it."""
    return metric if metric and spec.metric(metric).has_unit else "gap"


def _change_starts(alerts: Sequence[AlertRow]) -> list[date]:
    """The day on which each change began. One that began before another was raised counts as the same."""
    changes = sorted((alert["started_in"], alert["raised_in"]) for alert in alerts if alert["gap_before"] is not None)
    starts, last_raised = [], date.min
    for started, raised in changes:
        if started > last_raised:
            starts.append(started)
        last_raised = max(last_raised, raised)
    return starts


def _clarity(alert: AlertRow) -> tuple[bool, bool, bool, int]:
    """Least for the alert that shows its problem most clearly: a drift, then a loop, then a level, then the others."""
    return is_on_a_part(alert), alert["kind"] == Kind.LEVEL, alert["kind"] != Kind.DRIFT, alert["id"]


class _SubjectFinder:
    def __init__(self, alerts: Sequence[AlertRow], counts: Counts, spec: Spec) -> None:
        self._counts, self._spec = with_metrics(counts, spec), spec
        self._parts = {
            attribute: {group_key(name): parts for parts, name in group_names(counts, attribute).items()}
            for attribute in spec.groupings
        }
        self._alerts: dict[Subject, list[AlertRow]] = defaultdict(list)  # by their own group
        self._known_sums: dict[tuple[int, str], dict[Parts, Floats]] = {}
        for alert in sorted(alerts, key=_clarity):
            oriented = self._oriented(alert) if alert["kind"] == Kind.LEVEL else alert
            self._alerts[self._own(oriented)].append(oriented)

    def subjects(self, phase: int) -> dict[int, Subject]:
        """Judge each group by its clearest alert in this phase between two changes, or else in the nearest."""
        for alerts in self._alerts.values():
            alerts.sort(key=lambda alert: (alert["phase"] > phase, abs(alert["phase"] - phase), _clarity(alert)))
        crossed = [own for own in self._alerts if self._is_known(own) and len(own.parts) > 1]
        alerted = set(self._alerts)
        alerted |= {part for own in crossed if (part := self._primary_part(own, alerted))}
        primaries = {own: part for own in crossed if (part := self._primary_part(own, alerted))}
        problems = [own for own in crossed if own not in primaries]
        for own in self._alerts:
            if own not in primaries and self._is_known(own) and (found := self._primary_intersection(own, problems)):
                primaries[own] = found

        def resolved(subject: Subject) -> Subject:
            return resolved(primaries[subject]) if subject in primaries else subject

        return {
            # The settings no longer have the attribute, or the log the group: there is nothing to judge again.
            alert["id"]: resolved(own) if self._is_known(own) else alert["subject"] or own
            for own, alerts in self._alerts.items()
            for alert in alerts
        }

    def _own(self, alert: AlertRow, side: str = "group_name") -> Subject:
        if not (attribute := alert["attribute"]):
            return Subject(f"{alert['kind']} {alert['raised_in']}", "", ())
        key = group_key(alert[side])
        topic = topic_of(alert["metric"], self._spec) if alert["kind"] in GAP_KINDS else str(alert["kind"])
        return Subject(topic, attribute, self._parts.get(attribute, {}).get(key, (key,)))

    def _is_known(self, subject: Subject) -> bool:
        return subject.parts in self._parts.get(subject.attribute, {}).values()

    def _oriented(self, alert: AlertRow) -> AlertRow:
        """A level alert names the two extreme groups. Put first the one that has drifted, or else stands apart."""
        own, other = self._own(alert), self._own(alert, "reference")
        swap = other in self._alerts and own not in self._alerts
        if len(own.parts) > 1 and (own in self._alerts) == (other in self._alerts):
            sums = self._sums(alert, own.attribute)
            rates = {parts: k[-1] / n[-1] for parts, (k, n, _) in sums.items()}
            if own.parts in rates and other.parts in rates:
                middle = np.median(list(rates.values()))
                swap = abs(rates[other.parts] - middle) > abs(rates[own.parts] - middle)
        return {**alert, "group_name": alert["reference"], "reference": alert["group_name"]} if swap else alert

    def _earlier_primary(self, own: Subject) -> Subject | None:
        earlier = next((alert["subject"] for alert in self._alerts[own] if alert["subject"]), own)
        return earlier if earlier.attribute != own.attribute else None

    def _positions(self, narrow: str, wide: str) -> list[int] | None:
        """Where the attributes of `narrow` stand among those of `wide`; None unless `wide` crosses them with more."""
        inner, outer = self._spec.groupings.get(narrow, ()), self._spec.groupings[wide]
        return [outer.index(name) for name in inner] if inner and set(inner) < set(outer) else None

    def _primary_part(self, own: Subject, alerted: Collection[Subject]) -> Subject | None:
        """The part of an intersection whose problem its alerts repeat; None if it has one of its own."""
        alert = self._alerts[own][0]
        other = self._own(alert, "reference").parts if alert["reference"] else None
        sums = self._sums(alert, own.attribute)
        whole = _effect(sums, [(own.parts, other)] if other else [])
        candidates: dict[Subject, GapChange | None] = {}
        for name in self._spec.groupings:
            if positions := self._positions(name, own.attribute):
                ours = _at(own.parts, positions)
                theirs = _at(other, positions) if other and len(other) == len(own.parts) else ()
                if ours != theirs:
                    effect = _effect(sums, _pairs_outside(sums, positions, ours, theirs, [own.parts]))
                    candidates[self._part_subject(own.topic, name, ours, theirs)] = effect
        effects = {part: effect for part, effect in candidates.items() if effect}
        earlier = self._earlier_primary(own)
        earlier = earlier if earlier in candidates else None
        if not (whole and whole.value and effects):  # nothing to measure: go by the groups' names
            return earlier or next((part for part in candidates if part in alerted), None)
        plain = [effect for part, effect in effects.items() if len(part.parts) == 1]
        of_plain = GapChange(sum(effect.value for effect in plain), sum(effect.variance for effect in plain))
        together = [of_plain, *(effect for part, effect in effects.items() if len(part.parts) > 1)]
        explained = max(together, key=lambda effect: effect.value / whole.value)
        share = explained.value / whole.value
        z = (1 - share) * abs(whole.value) / np.sqrt(whole.variance + explained.variance)
        if share < _FIRMLY_EXPLAINED and z > _FIRM_Z:
            return None
        # Of parts that explain about as much, one with an alert, and then the one that crosses less.
        best = max(effects, key=lambda p: effects[p].value / whole.value + (p in alerted) / 2 - len(p.parts) / 4)
        return earlier or (best if share >= _EXPLAINED or (best in alerted and z < _LIKELY_Z) else None)

    def _part_subject(self, topic: str, attribute: str, ours: Parts, theirs: Parts) -> Subject:
        """Of the two groups of a gap, the one that an alert on `attribute` would name."""
        first, second = (Subject(topic, attribute, parts) for parts in (ours, theirs))
        reference = self._parts[attribute].get(group_key(self._counts.references.get(attribute)))
        prefer_second = ours == reference or (second in self._alerts and first not in self._alerts)
        return second if theirs and prefer_second else first

    def _primary_intersection(self, own: Subject, problems: Sequence[Subject]) -> Subject | None:
        """The first of the intersections' problems outside which the group's alerts show nothing; else None."""
        alert = self._alerts[own][0]
        pair = own.parts, self._own(alert, "reference").parts
        for wide in dict.fromkeys(problem.attribute for problem in problems if problem.topic == own.topic):
            if not (positions := self._positions(own.attribute, wide)):
                continue
            inside = [p for p in problems if p[:2] == (own.topic, wide) and _at(p.parts, positions) in pair]
            sums = self._sums(alert, wide) if inside else {}
            whole = _effect(sums, _pairs_outside(sums, positions, *pair, []))
            outside = _effect(sums, _pairs_outside(sums, positions, *pair, [problem.parts for problem in inside]))
            if whole and outside:
                z = np.sign(whole.value) * outside.value / np.sqrt(outside.variance)
                if z < (_FIRM_Z if self._earlier_primary(own) else _LIKELY_Z):
                    return min(inside, key=lambda problem: min(row["id"] for row in self._alerts[problem]))
        return None

    def _sums(self, alert: AlertRow, attribute: str) -> dict[Parts, Floats]:
        if (key := (alert["id"], attribute)) not in self._known_sums:
            self._known_sums[key] = self._count(alert, attribute)
        return self._known_sums[key]

    def _count(self, alert: AlertRow, attribute: str) -> dict[Parts, Floats]:
        """The alert's metric as [total, cases or variance, span], for each group with cases in every span.

        Where people come back, the sums are divided by the group's design effect over the whole log.
        """
        if not (metric := alert_metric(alert, self._spec)):
            return {}
        rows, spans = self._counts.group_counts.filter(attribute=attribute), alert_spans(alert)
        people = self._counts.person_sums.filter(
            OF_WHOLE_GROUP, grain="all", attribute=attribute, metric=metric.restates or metric.name
        )
        design_effects = dict(people.select("group_name", 1 + excess() / pl.col("cases")).rows())
        sums: dict[Parts, Floats] = defaultdict(lambda: np.zeros((3, len(spans))))
        for position, span in enumerate(spans):
            totals = summed(in_span(rows, span), ["group_name"])
            effects = np.array([design_effects.get(name, 1) for name in totals["group_name"]])
            cells = {name: values / effects for name, values in to_arrays(totals, self._spec).items()}
            figures = np.column_stack([*fraction(metric, cells), np.nan_to_num(estimator_of(metric).variance(cells))])
            for name, own in zip(totals["group_name"], figures, strict=True):
                sums[self._parts[attribute][group_key(name)]][:, position] = own
        return {parts: values for parts, values in sums.items() if values[1].all()}


def _at(parts: Parts, positions: Sequence[int]) -> Parts:
    return tuple(parts[position] for position in positions)


def _pairs_outside(
    groups: Collection[Parts], positions: Sequence[int], ours: Parts, theirs: Parts, left_out: Collection[Parts]
) -> list[tuple[Parts, Parts]]:
    """The pairs of groups that have `ours` and `theirs` at these positions, and are alike in the others."""
    swapped = dict(zip(positions, theirs, strict=False))
    pairs = ((parts, tuple(swapped.get(i, part) for i, part in enumerate(parts))) for parts in groups if swapped)
    return [pair for pair in pairs if _at(pair[0], positions) == ours and not set(pair) & set(left_out)]


def _effect(sums: Mapping[Parts, Floats], pairs: Sequence[tuple[Parts, Parts]]) -> GapChange | None:
    """The mean over the pairs of their gap's change, weighted by their cases; None if no pair has any."""
    if not (known := [[sums[first], sums[second]] for first, second in pairs if first in sums and second in sums]):
        return None
    k, n, variance = np.array(known).transpose(2, 3, 1, 0)
    weight = 1 / (1 / n).sum((0, 1))
    weight /= weight.sum()
    return GapChange(float(weight @ gap_change(ratio(k, n))), max(float(weight**2 @ variance.sum((0, 1))), 1e-18))
