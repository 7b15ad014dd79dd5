"""`equita run`, the nightly job: load the new files, publish the figures, write the report and run.json, notify."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

import polars as pl

from equita.pipeline.progress import say, warn
from equita.pipeline.runner.figures import Stopwatch, compute, refresh
from equita.pipeline.runner.finding_text import finding_in_words
from equita.pipeline.runner.notices import send_notices
from equita.pipeline.runner.period_findings import period_findings
from equita.pipeline.runner.summary import RunSummary, read_summary
from equita.pipeline.store import Store, apply_retention, load_files, open_store
from equita.pipeline.store.opening import open_store_copy
from equita.pipeline.store.source_counts import forget_counts, load_counts
from equita.schemas.errors import EquitaError, ExitCode, StoreBusy, UsageError
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import WORST_FIRST

_LOAD_FIELDS = ("file", "status", "received", "accepted", "duplicate", "quarantined", "filtered", "message")
_DOUBT_FIELDS = ("reason", "groups_unassessed", "missing_could_overturn")
_METRIC_FIELDS = ("attribute", "metric", "compare", "verdict", "reason", "groups_unassessed")
_ALERT_FIELDS = ("id", "kind", "attribute", "group_name", "metric", "raised_in")
_INCIDENT_FIELDS = ("id", "kind", "attribute", "group_name", "raised_in", "owner", "due_on")
_MAX_FINDINGS_PRINTED = 10


def run_job(
    settings: Settings,
    as_of: date | None,
    period: Period | None = None,
    report: bool = True,
    fail_on_alert: bool = False,
    accept: Sequence[str] = (),
    fail_on_new_alert: bool = False,
) -> tuple[RunSummary, Tables]:
    """Return the run's summary and the views that it published."""
    as_of, stopwatch = as_of or settings.today(), Stopwatch()
    summary = _new_summary(settings, as_of, stopwatch)
    try:
        with open_store(settings) as store:
            _load(store, settings, as_of, accept, stopwatch, summary)
            tables = refresh(store, settings, as_of, stopwatch)
        summary.published = True
        _summarise(settings, tables, period, summary)
        if not summary.cases:
            warn(f"there is no decision up to {as_of}, so there are no figures and no report.")
        elif report:
            from equita.pipeline.runner.reporting import write_report

            with stopwatch.stage("report"):
                summary.report = [str(path) for path in write_report(settings, period, published=tables)]
        summary.exit_code = _exit_code(summary, fail_on_alert, fail_on_new_alert)
        last_clean_run = summary.last_clean_run if summary.refused_files else tables["runs"]["id"][-1]
        replace(summary, last_clean_run=last_clean_run).write(settings)
    except StoreBusy:
        raise  # run.json belongs to the run that holds the store
    except Exception as error:
        summary.exit_code = error.exit_code if isinstance(error, EquitaError) else ExitCode.FAILED
        summary.error = str(error)
        with suppress(OSError):  # a full disk must not hide the first failure
            summary.write(settings)
        send_notices(settings, summary)
        raise
    send_notices(settings, summary)
    return summary, tables


def preview_job(
    settings: Settings,
    as_of: date | None,
    period: Period | None,
    fail_on_alert: bool,
    accept: Sequence[str],
    fail_on_new_alert: bool,
) -> ExitCode:
    """Load and measure in a copy of the store, say what came of it, and return the code that a run would exit with."""
    as_of, stopwatch = as_of or settings.today(), Stopwatch()
    summary = _new_summary(settings, as_of, stopwatch)
    say("Dry run: what follows happens in a temporary copy of the store")
    with open_store_copy(settings) as store:
        _load(store, settings, as_of, accept, stopwatch, summary)
        tables = compute(store, settings, as_of, stopwatch)
    _summarise(settings, tables, period, summary)
    say("Dry run: nothing was changed")
    return _exit_code(summary, fail_on_alert, fail_on_new_alert)


def _new_summary(settings: Settings, as_of: date, stopwatch: Stopwatch) -> RunSummary:
    summary = RunSummary(stopwatch.started_at.isoformat(timespec="seconds"), str(as_of), seconds=stopwatch.seconds)
    with suppress(OSError):  # an unreadable summary must not stop the run that replaces it
        summary.last_clean_run = (read_summary(settings) or summary).last_clean_run
    return summary


def _exit_code(summary: RunSummary, fail_on_alert: bool, fail_on_new_alert: bool) -> ExitCode:
    if summary.refused_files:
        return ExitCode.INPUT_REFUSED
    fails = (fail_on_alert and summary.open_alerts) or (fail_on_new_alert and summary.new_incidents)
    return ExitCode.OPEN_ALERTS if fails else ExitCode.DONE


def _load(
    store: Store, settings: Settings, as_of: date, accept: Sequence[str], stopwatch: Stopwatch, summary: RunSummary
) -> None:
    with stopwatch.stage("load"):
        if settings.counts_in_source:
            loads = load_counts(store, settings, as_of, accept)
        else:
            forget_counts(store, settings)
            loads = load_files(store, settings, accept)
        summary.files = [{name: getattr(load, name) for name in _LOAD_FIELDS} for load in loads]
        apply_retention(store, settings, as_of)


def _summarise(settings: Settings, tables: Tables, period: Period | None, summary: RunSummary) -> None:
    """Fill in the summary from the views, and print the verdicts and the findings."""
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
    for attribute, verdict in summary.verdicts.items() if settings.has_decision else ():
        worded = _in_words(verdict, **summary.doubts[attribute])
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
            say(f"  {result.criterion} by {result.attribute}, in {result.period.name}: {worded}")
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
