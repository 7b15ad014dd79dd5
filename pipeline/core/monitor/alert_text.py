"""Describe an alert in English, for the terminal and for SQL. The report has its own wording, in Italian."""

from collections.abc import Mapping, Sequence
from typing import Any

from equita.pipeline.core.monitor.candidates import EvidenceItem
from equita.pipeline.core.monitor.loop import rivals
from equita.schemas.alerts import VOLUME, Kind, LoopSign, Rival, Shape

_SHAPES = {Shape.STEP: " in a step", Shape.GRADUAL: " gradually", None: ""}
_EVIDENCE = {
    LoopSign.GRADUAL_DRIFT: "{:.0%} of the evidence favours a gradual change",
    LoopSign.MODEL_VERSIONS: "{:.0f} model versions",
    LoopSign.MOVES_AT_RETRAINING: "{:.0%} of the scores' movement came with them",
    LoopSign.RECORDS_FOLLOW: "the recorded outcomes moved the same way (t = {:.1f})",
    LoopSign.OUTRUNS_SELECTED: "scores outran the outcomes of the selected (t = {:.1f})",
    LoopSign.OUTRUNS_UNSELECTED: "scores outran the outcomes of the unselected (t = {:.1f})",
    LoopSign.OUTRUNS_LOTTERY: "scores outran the outcomes of the lottery (t = {:.1f})",
    LoopSign.OUTRUNS_REPORTS: "scores outran independent reports (t = {:.1f})",
    LoopSign.APART_FROM_REPORTS: "scores stood apart from independent reports from the start (z = {:.1f})",
    LoopSign.JUMP_AT_CUTOFF: "the recorded outcomes jump at the cut-off (z = {:.1f})",
    LoopSign.FITS_RECORDS: "both groups' scores lie {:.0%} of the way from the revealed outcomes to the records",
    LoopSign.APART_FROM_OUTCOMES: "they stand apart from the outcomes that the decision reveals (z = {:.1f})",
    LoopSign.MOVES_TO_RECORDS: "both groups' scores moved {:.0%} or more of the way from the shadow to the records",
    LoopSign.MOVES_AT_SEVERAL_RELEASES: "{:.0%} of the way even without the largest release",
    LoopSign.UNEXPLAINED_BY_OUTCOMES: "outcomes leave {:.0%} of that move unexplained",
    LoopSign.WIDENS_GAP: "the move widened the gap in scores by {:.2f} in log-odds",
}
_RIVALS = {
    Rival.DECAYING_INPUT: "an input that is losing its meaning for the group",
    Rival.MODEL_CHANGES: "deliberate changes to the model",
    Rival.APPLICANTS_CHANGED: "a change in the group's cases that the model misreads",
    Rival.RECORDING_CHANGED: "a change in how outcomes are recorded",
    Rival.MISCALIBRATION: "a score that was off for the group from the start",
    Rival.UNEQUAL_REPORTING: "unequal reporting",
    Rival.SCORES_RUN_LOW: "sound scores that run low for all groups",
}


def describe(alert: Mapping[str, Any], items: Sequence[EvidenceItem]) -> str:
    match alert["kind"]:
        case Kind.LEVEL:
            return _level(alert)
        case Kind.DRIFT:
            return _gap(alert)
        case Kind.FEEDBACK_LOOP:
            evidence = "; ".join(_EVIDENCE[item.evidence].format(item.value) for item in items if item.holds)
            others = "; ".join(_RIVALS[rival] for rival in rivals(items))
            return f"Compatible with a feedback loop. {_gap(alert)} Evidence: {evidence}. Rival explanations: {others}."
        case Kind.DATA_QUALITY:
            return _vanished(alert) if alert["group_name"] else _jump(alert)
        case _:
            return f"No decision in the {alert['grain']} of {alert['raised_in']}. Check that the export still arrives."


def _points(gap: float) -> str:
    return f"{100 * gap:+.1f}"


def _level(alert: Mapping[str, Any]) -> str:
    first, last = alert["started_in"], alert["raised_in"]
    span = f" in the {alert['grain']}" + (f" of {last}" if first == last else f"s from {first} to {last}")
    limit = f"beyond the tolerance of {100 * alert['tolerance']:g} points"
    if alert["ratio"] is not None:
        limit = f"at a ratio of {alert['ratio']:.2f}, under the minimum of {alert['min_ratio']:g}"
    return (
        f"{alert['criterion']} is {limit}{span if last else ''}: "
        f"{alert['metric'] or 'the outcome rate at equal score'} for {alert['group_name']} is "
        f"{_points(alert['gap_after'])} points from {alert['reference']}."
    )


def _gap(alert: Mapping[str, Any]) -> str:
    gap = f"The {alert['metric']} gap of {alert['group_name']} from {alert['reference']}"
    if alert["gap_before"] is None:
        return f"{gap} was {_points(alert['gap_after'])} points from {alert['started_in']} to {alert['raised_in']}."
    return (
        f"{gap} moved{_SHAPES[alert['shape']]} from {_points(alert['gap_before'])} to "
        f"{_points(alert['gap_after'])} points, starting about {alert['started_in']}."
    )


def _jump(alert: Mapping[str, Any]) -> str:
    form = ",.0f" if alert["metric"] == VOLUME else ".1%"
    return (
        f"For all groups together, {alert['metric']} jumped from {alert['value_before']:{form}} to "
        f"{alert['value_after']:{form}} in the {alert['grain']} of {alert['raised_in']}. "
        "Check the export, and whether a rule or a definition changed."
    )


def _vanished(alert: Mapping[str, Any]) -> str:
    return (
        f"The group {alert['group_name']} all but vanished: from {alert['value_before']:,.0f} cases a {alert['grain']} "
        f"to {alert['value_after']:,.0f} in the {alert['grain']} of {alert['raised_in']}. Check whether the export "
        "lost it, spells it in a new way, or it is now turned away before the log."
    )
