"""`equita run`, the nightly job: load the new files, publish the figures, write the report and run.json, notify."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import partial

from equita.pipeline.progress import collecting_warnings, say, warn
from equita.pipeline.runner.figures import Stopwatch, compute, refresh
from equita.pipeline.runner.notices import send_notices
from equita.pipeline.runner.publish import preparing_to_publish
from equita.pipeline.runner.summarising import summarise
from equita.pipeline.runner.summary import RunSummary, read_summary
from equita.pipeline.store import Store, apply_retention, count_store, load_files, open_store
from equita.pipeline.store.db.opening import open_store_copy
from equita.pipeline.store.load.source_counts import forget_counts, load_counts
from equita.pipeline.store.views.data_quality_views import standing_checks
from equita.schemas.doubts import Doubt
from equita.schemas.errors import EquitaError, ExitCode, StoreBusy
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views.view import Tables

_LOAD_FIELDS = ("file", "status", "received", "accepted", "duplicate", "quarantined", "filtered", "message")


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
    summary, result = _new_summary(settings, as_of, stopwatch), None
    try:
        with open_store(settings) as store:
            with preparing_to_publish():
                _load(store, settings, as_of, accept, stopwatch, summary)
            result = refresh(store, settings, as_of, stopwatch, period)
        summary.published, tables = True, result.tables
        summarise(settings, result, summary)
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
        send_notices(settings, summary, result)
        raise
    send_notices(settings, summary, result)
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
        result = compute(store, settings, as_of, stopwatch, period)
    summarise(settings, result, summary)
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
    alerts = [alert for alert in summary.open_alerts if alert["incident"] not in summary.accepted_incidents]
    fails = (fail_on_alert and alerts) or (fail_on_new_alert and summary.new_incidents)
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
        apply_retention(store, settings, as_of, partial(_doubts, store, settings, as_of))


def _doubts(store: Store, settings: Settings, as_of: date) -> list[Doubt]:
    with collecting_warnings():  # they are given with the figures
        counts = count_store(store, settings, as_of).counts
        return standing_checks(store, settings, counts, as_of).doubts
