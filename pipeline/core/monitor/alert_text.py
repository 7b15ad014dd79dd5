"""Describe an alert in English, for the terminal and for SQL. The report has its own wording, in Italian."""

from collections.abc import Mapping, Sequence
from typing import Any

from equita.pipeline.core.monitor.candidates import EvidenceItem
from equita.pipeline.core.monitor.loops.loop import rivals
from equita.schemas.alerts import VOLUME, Kind, LoopSign, Rival, Shape
from equita.schemas.further_metrics import AMOUNT, OVERRIDE, STAGE, kind_and_subject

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


def describe(alert: Mapping[str, Any], items: Sequence[EvidenceItem], units: Mapping[str, str | None]) -> str:
    """Return the alert's `detail`. `units` has the unit of each amount, by its column."""
    match alert["kind"]:
        case Kind.LEVEL:
            return _level(alert, units)
        case Kind.DRIFT:
            return _gap(alert, units)
        case Kind.FEEDBACK_LOOP:
            evidence = "; ".join(_EVIDENCE[item.evidence].format(item.value) for item in items if item.holds)
            others = "; ".join(_RIVALS[rival] for rival in rivals(items))
            gap = _gap(alert, units)
            return f"Compatible with a feedback loop. {gap} Evidence: {evidence}. Rival explanations: {others}."
        case Kind.DATA_QUALITY:
            return _vanished(alert) if alert["group_name"] else _jump(alert)
        case _:
            return f"No decision in the {alert['grain']} of {alert['raised_in']}. Check that the export still arrives."


def _figure(alert: Mapping[str, Any], column: str) -> str:
    """A gap or a tolerance, in points or in the amount's unit, to the decimals that its size calls for."""
    sign = "" if column == "tolerance" else "+"
    if kind_and_subject(alert["metric"])[0] != AMOUNT:
        return f"{100 * alert[column]:{'+.1f' if sign else 'g'}}"
    return f"{alert[column]:{sign},{'.2f' if abs(alert[column]) >= 1 and sign else '.3g' if sign else '.12g'}}"


def _unit(alert: Mapping[str, Any], units: Mapping[str, str | None]) -> str:
    kind, subject = kind_and_subject(alert["metric"])
    unit = units.get(subject) if kind == AMOUNT else "points"
    return f" {unit}" if unit else ""


def _further_name(alert: Mapping[str, Any]) -> str | None:
    kind, subject = kind_and_subject(alert["metric"])
    within = " within segments" if alert["compare"] == "within_segments" else ""
    names = {
        STAGE: f"the pass rate at {subject}",
        AMOUNT: f"the mean of {subject}{within}",
        OVERRIDE: "the overrides' net change to the share of yes",
    }
    return names.get(kind)


def _level(alert: Mapping[str, Any], units: Mapping[str, str | None]) -> str:
    first, last, unit = alert["started_in"], alert["raised_in"], _unit(alert, units)
    span = f" in the {alert['grain']}" + (f" of {last}" if first == last else f"s from {first} to {last}")
    limit = f"beyond the tolerance of {_figure(alert, 'tolerance')}{unit}"
    if alert["ratio"] is not None:
        limit = f"at a ratio of {alert['ratio']:.2f}, under the minimum of {alert['min_ratio']:g}"
    return (
        f"{alert['criterion']} is {limit}{span if last else ''}: "
        f"{_further_name(alert) or alert['metric'] or 'the outcome rate at equal score'} for {alert['group_name']} is "
        f"{_figure(alert, 'gap_after')}{unit} from {alert['reference']}."
    )


def _gap(alert: Mapping[str, Any], units: Mapping[str, str | None]) -> str:
    pair, further = f"gap of {alert['group_name']} from {alert['reference']}", _further_name(alert)
    gap = f"The {pair} in {further}" if further else f"The {alert['metric']} {pair}"
    after = _figure(alert, "gap_after") + _unit(alert, units)
    if alert["gap_before"] is None:
        return f"{gap} was {after} from {alert['started_in']} to {alert['raised_in']}."
    return (
        f"{gap} moved{_SHAPES[alert['shape']]} from {_figure(alert, 'gap_before')} to {after}, "
        f"starting about {alert['started_in']}."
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
