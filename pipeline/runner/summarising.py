"""Fill in a run's summary from the published views, and print its verdicts and findings."""

import polars as pl

from equita.pipeline.progress import say
from equita.pipeline.runner.finding_text import finding_in_words
from equita.pipeline.runner.period_findings import period_findings
from equita.pipeline.runner.summary import RunSummary
from equita.schemas.errors import UsageError
from equita.schemas.further_metrics import amount_of
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import WORST_FIRST

_DOUBT_FIELDS = ("reason", "groups_unassessed", "missing_could_overturn")
_METRIC_FIELDS = ("attribute", "metric", "compare", "verdict", "reason", "groups_unassessed")
_ALERT_FIELDS = ("id", "kind", "attribute", "group_name", "metric", "raised_in")
_INCIDENT_FIELDS = ("id", "kind", "attribute", "group_name", "raised_in", "owner", "due_on")
_MAX_FINDINGS_PRINTED = 10


def summarise(settings: Settings, tables: Tables, period: Period | None, summary: RunSummary) -> None:
    first_attribute = next(iter(settings.attributes))
    summary.criterion = settings.policy.criterion
    summary.cases = int(tables["group_counts"].filter(grain="all", attribute=first_attribute)["n"].sum())
    chosen, further = (tables[name].filter(grain="all", role="chosen") for name in ("criteria", "metric_verdicts"))
    summary.metric_verdicts = further.select(_METRIC_FIELDS).to_dicts()
    if not settings.has_decision:  # each attribute's worst amount
        worst = further.sort(pl.col("verdict").cast(pl.Enum(map(str, WORST_FIRST))), maintain_order=True)
        chosen = worst.unique("attribute", keep="first", maintain_order=True).with_columns(missing_could_overturn=False)
    summary.verdicts = dict(chosen.select("attribute", "verdict").rows())
    summary.doubts = {row.pop("attribute"): row for row in chosen.select("attribute", *_DOUBT_FIELDS).to_dicts()}
    summary.open_alerts = tables["alerts"].filter(pl.col("status") == "open").select(_ALERT_FIELDS).to_dicts()
    incidents = tables["incidents"].filter(status="open")
    summary.open_incidents = incidents.select(_INCIDENT_FIELDS).to_dicts()
    # What a failed run, an unload or an erasure opened is still new. A store begun anew numbers its runs from 1.
    if summary.last_clean_run >= tables["runs"]["id"][-1]:
        summary.last_clean_run = 0
    summary.new_incidents = incidents.filter(pl.col("opened_in_run") > summary.last_clean_run)["id"].to_list()
    warnings = tables["data_warnings"].select("file", "message").rows()
    summary.warnings = [f"{file}: {message}" if file else message for file, message in warnings]
    verb = "Published" if summary.published else "Would publish"
    say(f"{verb} {summary.cases:,} cases up to {summary.as_of}: {settings.metrics_path}")
    for attribute in filter(summary.verdicts.get, settings.groupings) if settings.has_decision else ():
        worded = _in_words(summary.verdicts[attribute], **summary.doubts[attribute])
        say(f"  {summary.criterion} by {attribute}, over the whole log: {worded}")
    for row in summary.metric_verdicts:
        worded = _in_words(row["verdict"], row["reason"], row["groups_unassessed"], False)
        within = ", within segments" * (row["compare"] == "within_segments")
        say(f"  {row['metric']} by {row['attribute']}{within}, over the whole log: {worded}")
    if summary.cases:
        _summarise_period(settings, tables, period, summary)
    if summary.open_alerts:
        say(f"Open alerts: {len(summary.open_alerts)}. See: equita alerts")
        say(f"Open incidents: {incidents.height}, {len(summary.new_incidents)} new. See: equita incidents")


def _summarise_period(settings: Settings, tables: Tables, period: Period | None, summary: RunSummary) -> None:
    try:
        found = period_findings(settings, tables, period)
    except UsageError as error:  # a period with no decision fails only a run that must report on it
        say(f"No findings can be given: {error}")
        return
    summary.period, summary.findings = found.period.name, [finding.as_json() for finding in found.ranked]
    for result in found.verdicts:
        summary.period_verdicts[result.attribute] = {"verdict": result.verdict, "period": result.period.name}
        if result.period.start:
            worded = _in_words(result.verdict, **{name: getattr(result.judged, name) for name in _DOUBT_FIELDS})
            amount = amount_of(result.criterion, settings.spec)
            within = ", within segments" if amount and amount.compare == "within_segments" else ""
            say(f"  {result.criterion} by {result.attribute}{within}, in {result.period.name}: {worded}")
    if any(result.period != found.period for result in found.verdicts):
        say(f"  The outcomes of {summary.period} are not all due yet, so those verdicts are on earlier decisions.")
    say(f"Findings for {summary.period if found.period.start else 'the whole log'}: {len(found.ranked) or 'none'}")
    for number, finding in enumerate(summary.findings[:_MAX_FINDINGS_PRINTED], 1):
        say(f"  {number}. {finding_in_words(finding)}")


def _in_words(verdict: str, reason: str | None, groups_unassessed: int | None, missing_could_overturn: bool) -> str:
    doubts = [
        reason,
        f"groups left out: {groups_unassessed}" if groups_unassessed else None,
        "missing outcomes could overturn it" if missing_could_overturn else None,
    ]
    return "; ".join(filter(None, [verdict, *doubts])).replace("_", " ")
