"""The additive counts that every other figure is a function of."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from equita.schemas.views.view import GroupRow, GroupWindowRow, View, WindowRow

Cases = Annotated[int, "Cases"]
Selected = Annotated[int, "Cases whose decision was yes"]


@dataclass(frozen=True)
class ConfusionCounts:
    """Name it first among a row's bases, so that these columns follow the keys."""

    n: Cases
    selected: Selected
    tp: Annotated[int, "Yes, and what yes predicts came true"]
    fp: Annotated[int, "Yes, and what yes predicts did not come true"]
    fn: Annotated[int, "No, and what yes predicts came true"]
    tn: Annotated[int, "No, and what yes predicts did not come true"]


@dataclass(frozen=True)
class SegmentRow(GroupWindowRow):
    segment: Annotated[str, "The stratum; a blank one is 'non dichiarato'"]


@dataclass(frozen=True)
class GroupCount(ConfusionCounts, GroupWindowRow):
    """Cases by window and group; n = tp + fp + fn + tn + pending + unobserved. A group with no case has no row. A
    probability with higher_means = 'no' is summed as 1 - score; other scores as they are."""

    pending: Annotated[int, "Cases whose outcome is not mature yet"]
    unobserved: Annotated[int, "Cases whose decision hides the outcome, or mature with none recorded"]
    pending_selected: Annotated[int, "Pending cases whose decision was yes"]
    unobserved_selected: Annotated[int, "Unobserved cases whose decision was yes"]
    immature: Annotated[int, "Cases still inside the horizon: the pending ones, and as young unobserved ones"]
    scored: Annotated[int, "Cases with a score"]
    score_sum: Annotated[float, "Sum of their scores"]
    scored_positive: Annotated[int, "Positives (tp + fn) with a score"]
    score_sum_positive: Annotated[float, "Sum of the positives' scores"]
    score_squares_positive: Annotated[float, "Sum of the positives' squared scores"]
    scored_negative: Annotated[int, "Negatives (fp + tn) with a score"]
    score_sum_negative: Annotated[float, "Sum of the negatives' scores"]
    score_squares_negative: Annotated[float, "Sum of the negatives' squared scores"]
    scored_tp: Annotated[int, "True positives with a score"]
    score_sum_tp: Annotated[float, "Sum of the true positives' scores"]
    scored_fp: Annotated[int, "False positives with a score"]
    score_sum_fp: Annotated[float, "Sum of the false positives' scores"]
    explored: Annotated[int, "Cases that got their yes by lottery"]
    explored_positive: Annotated[int, "Lottery cases that are true positives"]
    explored_negative: Annotated[int, "Lottery cases that are false positives"]
    explored_scored: Annotated[int, "Lottery cases with an outcome and a score"]
    explored_score_sum: Annotated[float, "Sum of their scores"]
    reported: Annotated[int, "Mature cases whose outcome's yes came by a channel that ignores the decision"]

    @property
    def labelled(self) -> int:
        return self.tp + self.fp + self.fn + self.tn


@dataclass(frozen=True)
class ScoreCount(GroupWindowRow):
    """Cases with a score, by band: tenths of a probability, single values of a short scale, else narrow bands."""

    score_low: Annotated[float, "Lower edge of the band, included"]
    score_high: Annotated[float, "Upper edge, excluded but for the last band; score_low for a single value"]
    n: Cases
    selected: Selected
    labelled: Annotated[int, "Cases with an outcome"]
    positives: Annotated[int, "Positives among them"]
    score_sum: Annotated[float, "Sum of the scores of the cases with an outcome"]


@dataclass(frozen=True)
class SegmentCount(ConfusionCounts, SegmentRow):
    """Cases by window, group and log.segment."""


@dataclass(frozen=True)
class MetricCount(GroupWindowRow):
    """The sums behind overrides, stages and amounts. A metric with no case has no row."""

    segment: Annotated[str | None, "The segment, for a row on an amount within one; NULL for the whole group"]
    metric: Annotated[str, "Such as stage:COLUMN, amount:COLUMN, override:change or model:tpr"]
    cases: Annotated[int, "The metric's denominator"]
    total: Annotated[float, "Its numerator: the sum of the cases' values, which for a rate are 0 or 1"]
    squares: Annotated[float, "Sum of their squares"]
    magnitudes: Annotated[float, "Sum of their absolute values"]


@dataclass(frozen=True)
class PersonSum(GroupWindowRow):
    """With log.person: the people behind each metric's denominator, and the sums that widen its interval. A person
    has n of those cases, whose values add up to k. Rows cannot be added over windows, groups, segments or bands."""

    segment: Annotated[str | None, "The segment, for a row on one; else NULL"]
    score_low: Annotated[float | None, "Lower edge of the score band, for a row on one; else NULL"]
    score_high: Annotated[float | None, "Upper edge of that band"]
    metric: Annotated[str, "selection_rate is on all cases, base_rate on those with an outcome, and so on"]
    people: Annotated[int, "People with such a case; a case with a blank person is a person of its own"]
    cases: Annotated[int, "The metric's denominator"]
    total: Annotated[float, "Its numerator: the sum of the cases' values"]
    squares: Annotated[float, "Sum of their squares; for a rate, the same as total"]
    pairs: Annotated[float, "Sum over people of n * (n - 1): the ordered pairs of two cases of one person"]
    pair_total: Annotated[float, "Sum over people of k * (n - 1)"]
    pair_products: Annotated[float, "Sum over people of k * k, less squares"]
    moved_cases: Annotated[int, "The whole group's cases whose person is also in another group in this window"]


@dataclass(frozen=True)
class RegistryMatch(WindowRow):
    """With [people]: the cases whose person is in the registry, by decision. The others are 'non dichiarato' in the
    attributes that it gives. Cases that were archived before there was a registry are not here."""

    decision: Annotated[str, "yes or no; all in a log of amounts alone"]
    n: Cases
    matched: Annotated[int, "Those whose log.person is a key of the registry"]
    share: Annotated[float, "matched / n"]
    too_few: Annotated[bool, "The share is under 90%, so in this window no verdict on those attributes is within"]


@dataclass(frozen=True)
class QuarantinedCases(GroupWindowRow):
    """The cases that quarantined rows would add to a group's window. No rate is within if they could overturn that."""

    cases: Annotated[float, "Rows with no readable date, or group, are shared out in proportion to the counted cases"]


@dataclass(frozen=True)
class DoubtRow:
    """The standing signs of misreading that could change a verdict, which is then inconclusive in every view."""

    kind: Annotated[str, "That of the warning in data_warnings"]
    attribute: Annotated[str | None, "The attribute concerned, with its intersections; NULL for all"]
    metric: Annotated[str | None, "The metric concerned; NULL for all"]
    setting: Annotated[str | None, "The setting that settles it"]
    since: Annotated[date | None, "Windows that end before this day are not concerned; NULL if all are"]
    only_within: Annotated[bool, "Whether a verdict of beyond stands"]


@dataclass(frozen=True)
class ModelVersion(WindowRow):
    """The model versions that decided in each window."""

    model_version: Annotated[str, "The version, as the log spells it"]
    n: Cases
    first_day: Annotated[date | None, "Its first decision in the window"]
    last_day: Annotated[date | None, "Its last decision in the window"]


@dataclass(frozen=True)
class Group(GroupRow):
    """Every group of the log, once."""

    is_reference: Annotated[bool, "Whether gaps are measured from this group; true for one per attribute"]
    first_day: Annotated[date | None, "The group's first decision; NULL without log.time"]
    last_day: Annotated[date | None, "The group's last decision; NULL without log.time"]


@dataclass(frozen=True)
class IntersectionPart(GroupRow):
    """What each group of an intersection is made of, one row per part."""

    part_attribute: Annotated[str, "One of the crossed attributes"]
    part_group: Annotated[str, "The group of that attribute"]


GROUP_COUNTS = View("group_counts", GroupCount)
SCORE_COUNTS = View("score_counts", ScoreCount)
SEGMENT_COUNTS = View("segment_counts", SegmentCount)
METRIC_COUNTS = View("metric_counts", MetricCount)
PERSON_SUMS = View("person_sums", PersonSum)
REGISTRY_MATCHES = View("registry_matches", RegistryMatch)
QUARANTINED_CASES = View("quarantined_cases", QuarantinedCases)
DOUBTS = View("doubts", DoubtRow)
MODEL_VERSIONS = View("model_versions", ModelVersion)
GROUPS = View("groups", Group)
INTERSECTION_PARTS = View("intersection_parts", IntersectionPart)

VIEWS = (
    GROUP_COUNTS,
    SCORE_COUNTS,
    SEGMENT_COUNTS,
    METRIC_COUNTS,
    PERSON_SUMS,
    REGISTRY_MATCHES,
    QUARANTINED_CASES,
    DOUBTS,
    MODEL_VERSIONS,
    GROUPS,
    INTERSECTION_PARTS,
)
