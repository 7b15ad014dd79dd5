"""`equita alerts explain`: an alert's published causes, in words and level by level."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from equita.pipeline.core.monitor.alert_spans import alert_metric
from equita.pipeline.runner.publish import read_published
from equita.reports.english.alerts import signed
from equita.reports.english.causes import describe_causes, mix_share
from equita.schemas.errors import UsageError
from equita.schemas.settings import Settings
from equita.schemas.views.causes import ALERT_CAUSES, AlertCause
from equita.schemas.vocabulary import Metric

_LEVELS_LISTED = 8


@dataclass(frozen=True)
class Explanation:
    alert: dict[str, Any]
    sentences: list[str]
    dimensions: dict[str, list[str]] = field(default_factory=dict)  # a heading for each, and a line for each level


def explain_alert(settings: Settings, alert_id: int) -> Explanation:
    tables = read_published(settings, "alerts", ALERT_CAUSES.name)
    alert = next(iter(tables["alerts"].filter(id=alert_id).to_dicts()), None)
    if not alert:
        raise UsageError(f"there is no alert {alert_id}. To list them: equita alerts --all")
    if not (causes := ALERT_CAUSES.rows(tables, alert=alert_id)):
        return Explanation(alert, [_why_none(alert, settings)])
    # The terminal is as confidential as SQL, so no level is hidden.
    metric = settings.spec.metric(alert["metric"])
    sentences = describe_causes(causes, metric, hide_below=0)
    if causes[0].measured_to:
        sentences.append(f"Measured on the decisions from {alert['started_in']} to {causes[0].measured_to}.")
    whole = "gap" if alert["gap_before"] is None else "change"
    dimensions = {}
    for name in dict.fromkeys(cause.dimension for cause in causes):
        own = [cause for cause in causes if cause.dimension == name]
        mix = round(100 * mix_share(own))
        dimensions[f"By {name}: its mix explains {mix}% of the {whole}, and leaves {100 - mix}% unexplained"] = _levels(
            own, metric
        )
    return Explanation(alert, sentences, dimensions)


def _why_none(alert: dict[str, Any], settings: Settings) -> str:
    log = settings.log
    if not alert_metric(alert, settings.spec):
        return "Only a gap in a rate, a stage, an amount or the overrides is broken down, and this alert is on none."
    if not (log.segment or log.model_version or log.breakdown):
        return "To see where it comes from, name columns in log.breakdown, log.segment or log.model_version."
    return "No breakdown is stored for it: its windows hold no counts by level for the two groups."


def _levels(causes: Sequence[AlertCause], metric: Metric) -> list[str]:
    ranked = sorted(causes, key=lambda cause: (not cause.named, -abs(cause.share_of_change or 0)))
    more = len(ranked) - _LEVELS_LISTED
    return [
        *(_level(cause, metric) for cause in ranked[:_LEVELS_LISTED]),
        *([f"{more} more are in the view alert_causes."] * (more > 0)),
    ]


def _level(cause: AlertCause, metric: Metric) -> str:
    spans = slice(cause.weight_before is None, None)
    gaps = (signed(gap, metric) for gap in [cause.gap_before, cause.gap_after][spans])
    weights = (f"{weight:.0%}" for weight in [cause.weight_before, cause.weight_after][spans])
    share = "" if cause.share_of_change is None else f"share {round(100 * cause.share_of_change)}%; "
    mark = " (named)" if cause.named else ""
    return f"{cause.level}{mark}: {share}gap {' to '.join(gaps)}; {' to '.join(weights)} of the group's cases"
