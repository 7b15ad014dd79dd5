"""Describe an alert in English."""

from equita.schemas.alerts import VOLUME, Kind, LoopSign, Rival, Shape
from equita.schemas.spec import Spec
from equita.schemas.views.monitoring import LOOP_EVIDENCE, LOOP_RIVALS, Alert
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import Metric

_NAMES = {
    "stage": "the pass rate at {}",
    "amount": "the mean of {}",
    "override": "the overrides' net change to the share of yes",
}
_SHAPES: dict[str | None, str] = {Shape.STEP: " in a step", Shape.GRADUAL: " gradually", None: ""}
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


def describe(alert: Alert, tables: Tables, spec: Spec) -> str:
    """Return the alert's `detail`."""
    metric = None if alert.metric in (None, VOLUME) else spec.metric(alert.metric)
    match alert.kind:
        case Kind.LEVEL:
            return _beyond(alert, metric)
        case Kind.DRIFT:
            return _gap(alert, metric)
        case Kind.FEEDBACK_LOOP:
            items = LOOP_EVIDENCE.rows(tables, alert_id=alert.id, holds=True)
            evidence = "; ".join(_EVIDENCE[LoopSign(item.evidence)].format(item.value) for item in items)
            others = "; ".join(_RIVALS[Rival(row.rival)] for row in LOOP_RIVALS.rows(tables, alert_id=alert.id))
            grounds = f"Evidence: {evidence}. Rival explanations: {others}."
            return f"Compatible with a feedback loop. {_gap(alert, metric)} {grounds}"
        case Kind.DATA_QUALITY:
            return _vanished(alert) if alert.group_name else _jump(alert)
        case _:
            return f"No decision in the {alert.grain} of {alert.raised_in}. Check that the export still arrives."


def signed(gap: float | None, metric: Metric | None) -> str:
    """A gap, in points or in the amount's unit, to the decimals that its size calls for."""
    if gap is None:
        return "none"
    return f"{gap:+,{'.2f' if abs(gap) >= 1 else '.3g'}}" if metric and metric.has_unit else f"{100 * gap:+z.1f}"


def unit_of(metric: Metric | None) -> str:
    unit = metric.unit if metric and metric.has_unit else "points"
    return f" {unit}" if unit else ""


def _tolerance(tolerance: float, metric: Metric | None) -> str:
    if metric and metric.relative:
        return f"{100 * tolerance:g}% of the higher mean"
    return (f"{tolerance:,.12g}" if metric and metric.has_unit else f"{100 * tolerance:g}") + unit_of(metric)


def _long_name(alert: Alert, metric: Metric | None) -> str | None:
    within = " within segments" if alert.compare == "within_segments" else ""
    return _NAMES[metric.finding_kind].format(metric.subject) + within if metric and metric.finding_kind else None


def _beyond(alert: Alert, metric: Metric | None) -> str:
    first, last = alert.started_in, alert.raised_in
    when = f" in the {alert.grain}" + (f" of {last}" if first == last else f"s from {first} to {last}")
    limit = f"beyond the tolerance of {_tolerance(alert.tolerance or 0, metric)}"
    if alert.ratio is not None:
        limit = f"at a ratio of {alert.ratio:.2f}" + (
            f", under the minimum of {alert.min_ratio:g}" if alert.min_ratio else " in the rarer answer, under one half"
        )
    return (
        f"{alert.criterion} is {limit}{when if last else ''}: "
        f"{_long_name(alert, metric) or alert.metric or 'the outcome rate at equal score'} for {alert.group_name} is "
        f"{signed(alert.gap_after, metric)}{unit_of(metric)} from {alert.reference}."
    )


def _gap(alert: Alert, metric: Metric | None) -> str:
    pair, name = f"gap of {alert.group_name} from {alert.reference}", _long_name(alert, metric)
    gap = f"The {pair} in {name}" if name else f"The {alert.metric} {pair}"
    after = signed(alert.gap_after, metric) + unit_of(metric)
    if alert.gap_before is None:
        return f"{gap} was {after} from {alert.started_in} to {alert.raised_in}."
    return (
        f"{gap} moved{_SHAPES[alert.shape]} from {signed(alert.gap_before, metric)} to {after}, "
        f"starting about {alert.started_in}."
    )


def _jump(alert: Alert) -> str:
    form = ",.0f" if alert.metric == VOLUME else ".1%"
    return (
        f"For all groups together, {alert.metric} jumped from {alert.value_before:{form}} to "
        f"{alert.value_after:{form}} in the {alert.grain} of {alert.raised_in}. "
        "Check the export, and whether a rule or a definition changed."
    )


def _vanished(alert: Alert) -> str:
    return (
        f"The group {alert.group_name} all but vanished: from {alert.value_before:,.0f} cases a {alert.grain} "
        f"to {alert.value_after:,.0f} in the {alert.grain} of {alert.raised_in}. Check whether the export "
        "lost it, spells it in a new way, or it is now turned away before the log."
    )
