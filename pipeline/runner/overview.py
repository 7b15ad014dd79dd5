"""`equita overview`: one document on several systems, from the findings of each one's report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from os.path import relpath
from pathlib import Path
from urllib.parse import quote

from equita.pipeline.core.findings import find_all
from equita.pipeline.core.findings.alerts import GRAVEST_FIRST
from equita.pipeline.core.findings.incidents import is_overdue
from equita.pipeline.files import replacing
from equita.pipeline.progress import warn
from equita.pipeline.runner.publish import current_run, read_published
from equita.pipeline.runner.reporting import report_data_of
from equita.pipeline.runner.summary import read_summary
from equita.pipeline.runner.upgrade import republished_after
from equita.pipeline.settings_file import load_settings
from equita.reports.overview import render_overview
from equita.schemas.alerts import Kind
from equita.schemas.counts import rows_in_windows
from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.follow_up import FINDING, Action
from equita.schemas.overview import ListedIncident, Missing, Stale, SystemOverview
from equita.schemas.periods import Period, window_start
from equita.schemas.report_data import ReportData
from equita.schemas.settings import Settings
from equita.schemas.views.causes import INCIDENTS, Incident
from equita.schemas.views.follow_up import FOLLOW_UP, INCIDENT_ACTIONS
from equita.schemas.views.view import Tables
from equita.schemas.vocabulary import Verdict

# A system that nobody can vouch for comes before one that is only in doubt.
_WORST_FIRST = ("beyond", "unknown", "accepted", "reserved", "inconclusive", "not_assessable", "within")
_STALE = {
    "not_run_lately": "its figures are older than --stale-after allows",
    "future": "its figures are as of a day that has not come",
    "last_run_failed": "its last run published nothing",
    "no_recent_decisions": "it has no decision in the last complete quarter",
}


def write_overview(files: Sequence[Path], folder: Path, period: Period | None, stale_after: int) -> list[Path]:
    """Write panoramica.pdf and panoramica.html. A system with no figures is listed as such, and stops nothing."""
    if folder.is_file():
        raise UsageError(f"--out {folder} is a file. Name a folder, in which panoramica.pdf will be written.")
    each = [load_settings(file) for file in dict.fromkeys(file.resolve() for file in files)]
    systems = sorted((_overview_of(settings, period, stale_after) for settings in each), key=_seriousness)
    systems = [replace(system, link=_link(system, folder)) for system in systems]
    html, pdf, no_pdf_reason = render_overview(systems, each[0].today())
    if pdf is None:
        (folder / "panoramica.pdf").unlink(missing_ok=True)  # an older one would pass for this
        warn(f"there is no PDF, only HTML. {no_pdf_reason}")
    written = {
        folder / f"panoramica.{suffix}": content for suffix, content in (("pdf", pdf), ("html", html)) if content
    }
    for path, content in written.items():
        with replacing(path) as partial:
            partial.write_bytes(content)
    return list(written)


def _link(system: SystemOverview, folder: Path) -> str | None:
    """The address, from `folder`, of the HTML that was last written on the system's period."""
    if not system.report:
        return None
    reports = system.settings.workspace / "reports" / system.report[0].decisions.period.name
    newest = max(reports.glob("relazione*.html"), key=lambda path: path.stat().st_mtime, default=None)
    if not newest or newest.resolve().anchor != folder.resolve().anchor:  # no path leads to another drive
        return None
    return quote(Path(relpath(newest.resolve(), folder.resolve())).as_posix())


def _overview_of(settings: Settings, period: Period | None, stale_after: int) -> SystemOverview:
    missing: Missing = "unreadable" if settings.metrics_path.exists() else "never_run"
    incidents: tuple[ListedIncident, ...] = ()
    try:
        published = _published(settings)
        nameless = published[INCIDENTS.name].with_columns(group_name=None)  # a group may be a small one
        incidents = _open_incidents(published | {INCIDENTS.name: nameless}, settings.today())
        missing = "settings_changed"
        current_run(published["runs"], settings)
        missing = "unreadable" if _has_decisions(published, period) else "no_decisions"
        data = report_data_of(settings, period, published=published)
    except EquitaError as error:
        warn(f"{settings.system.name} is listed with no figures: {error}")
        return SystemOverview(settings, missing=missing, incidents=incidents)
    stale = tuple(_staleness(data, period, stale_after))
    for reason in stale:
        warn(f"{settings.system.name} is listed as stale: {_STALE[reason]}. See: equita status -c {settings.file}")
    return SystemOverview(
        settings, (data, find_all(data)), stale=stale, incidents=_open_incidents(data.whole_log, settings.today())
    )


def _published(settings: Settings) -> Tables:
    try:
        return read_published(settings)
    except EquitaError as error:
        if not republished_after(error):
            raise
        return read_published(settings)


def _open_incidents(tables: Tables, today: date) -> tuple[ListedIncident, ...]:
    """The overdue first, then the gravest, and last those that are accepted or resolved."""

    def listed(row: Incident) -> ListedIncident:
        remedies = INCIDENT_ACTIONS.rows(tables, incident=row.id, action=Action.REMEDY, withdrawn=False)
        result = FOLLOW_UP.row(tables, incident=row.id, side_effect=False)
        remedy = remedies[-1] if remedies else None
        return ListedIncident(row, remedy, result.result if result else None, is_overdue(row, tables, today))

    def rank(entry: ListedIncident) -> tuple[bool, bool, int, int]:
        row = entry.incident
        gravity = GRAVEST_FIRST.index(Kind.LEVEL if row.kind == FINDING else row.kind)
        return not entry.overdue, bool(row.accepted_until or row.resolved), gravity, row.id

    return tuple(sorted(map(listed, INCIDENTS.rows(tables, closed_on=None)), key=rank))


def _has_decisions(published: Tables, period: Period | None) -> bool:
    return rows_in_windows(published["group_counts"], period or Period()).height > 0


def _staleness(data: ReportData, period: Period | None, stale_after: int) -> Iterator[Stale]:
    if (data.settings.today() - data.as_of).days > stale_after:
        yield "not_run_lately"
    if data.as_of > data.settings.today():
        yield "future"
    if (last := read_summary(data.settings)) and not last.published:
        yield "last_run_failed"
    last_quarter = window_start(window_start(data.as_of + timedelta(1), "quarter") - timedelta(1), "quarter")
    if not (period and period.start) and data.days and data.days[1] < last_quarter:
        yield "no_recent_decisions"


def _seriousness(system: SystemOverview) -> tuple[int, int, float]:
    """By standing, then as findings are ranked: by the first one's rank and the cases that it concerns.

    Among systems with no finding and the same standing, more open incidents come first.
    """
    conclusion = system.report[1].conclusion if system.report else None
    if conclusion and conclusion.standing == Verdict.BEYOND and conclusion.findings:
        return 0, conclusion.findings[0].rank, -(conclusion.findings[0].cases or 0)
    return (
        _WORST_FIRST.index(conclusion.wording if conclusion and not system.stale else "unknown"),
        9,
        -len(system.incidents),
    )
