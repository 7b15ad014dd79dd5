"""What the monitor found, and what it could not look for. The codes are those of `schemas.alerts`."""

from dataclasses import dataclass
from datetime import date
from typing import Annotated

from equita.schemas.views.view import AttributeRow, View


@dataclass(frozen=True)
class Alert:
    """The alert register. Figures are those of the look that raised the alert."""

    id: Annotated[int, "The number that `equita alerts close` takes"]
    kind: Annotated[str, "level, drift, feedback_loop, data_quality or no_data"]
    attribute: Annotated[str | None, "The attribute; NULL for an alert on the whole log"]
    group_name: Annotated[str | None, "The group; NULL for an alert on the whole log"]
    reference: Annotated[str | None, "The group that it is compared with; for level, the other of the deciding pair"]
    metric: Annotated[str | None, "The metric; volume for the number of cases; NULL for no_data and calibration"]
    criterion: Annotated[str | None, "For level: the chosen criterion, or the stage, amount or override metric"]
    shape: Annotated[str | None, "For drift and feedback_loop: step, gradual, or NULL while not known"]
    direction: Annotated[str | None, "up or down: how the gap, or the log's figure, moved; if none did, its sign"]
    grain: Annotated[str, "The length of the windows named here; all without log.time"]
    started_in: Annotated[date | None, "The window where the change is estimated to begin; else the first one pooled"]
    raised_in: Annotated[date | None, "Start of the newest decision window in the evidence that first sufficed"]
    last_seen_in: Annotated[date | None, "Start of the newest decision window at which the evidence still sufficed"]
    value_before: Annotated[float | None, "The group's rate before the change; for data_quality, the log's figure"]
    value_after: Annotated[float | None, "The same in the newest windows of the evidence"]
    gap_before: Annotated[float | None, "The group's rate minus the reference's, before the change"]
    gap_after: Annotated[float | None, "The same in the newest windows of the evidence; for level, the pooled gap"]
    tolerance: Annotated[float | None, "For level: the attribute's tolerance"]
    status: Annotated[str, "open or closed"]
    closed_on: Annotated[date | None, "The day on which it was closed"]
    note: Annotated[str | None, "What the person wrote; NULL for a drift that closed itself, as its gap narrowed"]
    detail: Annotated[str | None, "The evidence, in words"]
    incident: Annotated[int, "The id of its incident"]
    unloaded_file: Annotated[str | None, "The unloaded file that it rested on: the remaining rows do not raise it"]
    min_ratio: Annotated[float | None, "For level: policy.min_ratio, if it was set"]
    ratio: Annotated[float | None, "For level, if only min_ratio was exceeded: the lower rate over the higher"]
    compare: Annotated[str | None, "For an amount, whose figures are in its unit: all or within_segments"]


@dataclass(frozen=True)
class LoopEvidence:
    """Each piece of evidence of a feedback_loop alert."""

    alert_id: Annotated[int, "The alert's id"]
    attribute: Annotated[str, "The attribute's column, or columns joined by + for an intersection"]
    group_name: Annotated[str, "The group, in its commonest spelling"]
    reference: Annotated[str, "The group that it is compared with"]
    evidence: Annotated[str, "A code listed in docs/reference/drift.md, such as records_follow"]
    value: Annotated[float, "A share for gradual_drift and moves_at_retraining, a count of versions, else t or z"]
    threshold: Annotated[float, "The least value that counts"]
    holds: Annotated[bool, "Whether it counts; of the outruns_ pieces, one is enough"]


@dataclass(frozen=True)
class LoopRival:
    """Other causes that would leave the same traces as a feedback_loop alert's."""

    alert_id: Annotated[int, "The alert's id"]
    rival: Annotated[str, "A code listed in docs/reference/drift.md, such as decaying_input"]


@dataclass(frozen=True)
class MonitorCheck(AttributeRow):
    """What the monitor could look for in the log's latest windows. Where it could not, silence means nothing."""

    check_name: Annotated[str, "level, selection_drift, outcome_drift, feedback_loop, METRIC_level or METRIC_drift"]
    tested: Annotated[bool, "Whether the check ran for at least one pair of groups"]
    obstacle: Annotated[str | None, "Why it did not, such as no_model_version or too_few_windows"]
    groups_tested: Annotated[int, "Groups that it covered, the reference included"]
    groups_untested: Annotated[int, "Groups that it did not: too few cases, or a baseline lately restarted"]


@dataclass(frozen=True)
class LoggingAdvice:
    """What to start logging so that a feedback loop can be tested, or tested better."""

    setting: Annotated[str, "The setting that would name it, such as log.model_version"]
    required: Annotated[bool, "True when no loop can be tested without it"]
    benefit: Annotated[str, "What logging it would buy, in words"]


ALERTS = View("alerts", Alert)
LOOP_EVIDENCE = View("loop_evidence", LoopEvidence)
LOOP_RIVALS = View("loop_rivals", LoopRival)
MONITOR_CHECKS = View("monitor_checks", MonitorCheck)
LOGGING_ADVICE = View("logging_advice", LoggingAdvice)

VIEWS = (ALERTS, LOOP_EVIDENCE, LOOP_RIVALS, MONITOR_CHECKS, LOGGING_ADVICE)
