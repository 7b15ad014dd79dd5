"""Fill in a run's summary from the published views, and print its verdicts and findings."""

from dataclasses import asdict

import polars as pl

from equita.pipeline.core.findings.verdicts import chosen_verdicts
from equita.pipeline.progress import say
from equita.pipeline.runner.concluding import Concluded
from equita.pipeline.runner.summary import RunSummary
from equita.reports.english.findings import conclusion_in_words, finding_in_words
from equita.reports.english.follow_up import result_in_words
from equita.schemas.findings.conclusion import Conclusion
from equita.schemas.safe_figures import SafeFigures
from equita.schemas.settings import Settings
from equita.schemas.views.follow_up import FOLLOW_UP
from equita.schemas.vocabulary import WORST_FIRST

_DOUBT_FIELDS = ("reason", "groups_unassessed", "missing_could_overturn")
_METRIC_FIELDS = ("attribute", "metric", "compare", "verdict", "reason", "groups_unassessed")
_ALERT_FIELDS = ("id", "kind", "attribute", "group_name", "metric", "raised_in", "incident")
_INCIDENT_FIELDS = ("id", "kind", "attribute", "group_name", "raised_in", "owner", "due_on")
_MAX_FINDINGS_PRINTED = 10


def summarise(settings: Settings, result: Concluded, summary: RunSummary) -> None:
    tables, first_attribute = result.tables, next(iter(settings.attributes))
    summary.criterion = settings.policy.criterion
    summary.cases = int(tables["group_counts"].filter(grain="all", attribute=first_attribute)["n"].sum())
    chosen, watched = (tables[name].filter(grain="all", role="chosen") for name in ("criteria", "metric_verdicts"))
    summary.metric_verdicts = watched.select(_METRIC_FIELDS).to_dicts()
    if not settings.has_decision:  # each attribute's worst amount
        worst = watched.sort(pl.col("verdict").cast(pl.Enum(map(str, WORST_FIRST))), maintain_order=True)
        chosen = worst.unique("attribute", keep="first", maintain_order=True).with_columns(missing_could_overturn=False)
    summary.verdicts = dict(chosen.select("attribute", "verdict").rows())
    summary.doubts = {row.pop("attribute"): row for row in chosen.select("attribute", *_DOUBT_FIELDS).to_dicts()}
    summary.open_alerts = tables["alerts"].filter(pl.col("status") == "open").select(_ALERT_FIELDS).to_dicts()
    incidents = tables["incidents"].filter(status="open")
    summary.open_incidents = incidents.select(_INCIDENT_FIELDS).to_dicts()
    # What a failed run, an unload or an erasure opened is still new. A store begun anew numbers its runs from 1.
    if summary.last_clean_run >= tables["runs"]["id"][-1]:
        summary.last_clean_run = 0
    is_new = pl.coalesce("renewed_in_run", "opened_in_run") > summary.last_clean_run
    summary.new_incidents = incidents.filter(is_new)["id"].to_list()
    summary.accepted_incidents = tables["incidents"].filter(status="accepted")["id"].to_list()
    followed = [
        row for row in FOLLOW_UP.rows(tables) if row.incident in (*incidents["id"], *summary.accepted_incidents)
    ]
    summary.follow_up = [asdict(row) for row in followed]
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
    if result.data and result.conclusion:
        _summarise_period(result.data, result.conclusion, summary)
    elif result.obstacle:
        say(f"No findings can be given: {result.obstacle}")
    if summary.open_alerts:
        say(f"Open alerts: {len(summary.open_alerts)}. See: equita alerts")
    if incidents.height or summary.accepted_incidents:
        accepted = f"; {len(summary.accepted_incidents)} accepted" if summary.accepted_incidents else ""
        say(f"Open incidents: {incidents.height}, {len(summary.new_incidents)} new{accepted}. See: equita incidents")
    for own in followed:
        say(f"  {own.incident}. {result_in_words(own, settings.spec)}")


def _summarise_period(data: SafeFigures, conclusion: Conclusion, summary: RunSummary) -> None:
    period, verdicts = conclusion.period, chosen_verdicts(data)
    summary.period, summary.standing = period.name, conclusion.standing
    summary.findings = [finding.as_json() for finding in conclusion.findings]
    for result in verdicts:
        summary.period_verdicts[result.attribute] = {"verdict": result.verdict, "period": result.period.name}
        if result.period.start:
            worded = _in_words(result.verdict, **{name: getattr(result.judged, name) for name in _DOUBT_FIELDS})
            is_within = any(
                parity.compare == "within_segments" for parity in data.spec.headline if parity.name == result.criterion
            )
            say(
                f"  {result.criterion} by {result.attribute}{', within segments' * is_within}, "
                f"in {result.period.name}: {worded}"
            )
    if any(result.period != period for result in verdicts):
        say(f"  The outcomes of {summary.period} are not all due yet, so those verdicts are on earlier decisions.")
    name = summary.period if period.start else "the whole log"
    say(f"Conclusion for {name}: {conclusion_in_words(conclusion)}")
    say(f"Findings for {name}: {len(conclusion.findings) or 'none'}")
    for number, finding in enumerate(summary.findings[:_MAX_FINDINGS_PRINTED], 1):
        say(f"  {number}. {finding_in_words(finding)}")


def _in_words(verdict: str, reason: str | None, groups_unassessed: int | None, missing_could_overturn: bool) -> str:
    doubts = [
        reason,
        f"groups left out: {groups_unassessed}" if groups_unassessed else None,
        "missing outcomes could overturn it" if missing_could_overturn else None,
    ]
    return "; ".join(filter(None, [verdict, *doubts])).replace("_", " ")
