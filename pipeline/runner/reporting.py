"""Assemble a period's report and write its PDF, HTML and JSON. Nothing overwrites a final one."""

import hashlib
import stat
from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib.metadata import version
from itertools import count
from pathlib import Path

from filelock import FileLock

from equita.pipeline.core.findings import find_all
from equita.pipeline.files import rename, replacing
from equita.pipeline.progress import task, warn
from equita.pipeline.runner import final_record
from equita.pipeline.runner.concluding import judged_and_shown, signed_so_far
from equita.pipeline.runner.drafts import FORMATS, is_final
from equita.pipeline.runner.publish import current_run, read_published
from equita.reports.html import unread_templates
from equita.reports.rendering import render
from equita.schemas.errors import EquitaError, UsageError
from equita.schemas.periods import Period
from equita.schemas.report_data import ReportData, ReportHistory
from equita.schemas.settings import Settings
from equita.schemas.text_file import read_text
from equita.schemas.views.view import Tables

_READ_ONLY = 0o444


def write_report_to(folder: Path, settings: Settings, published: Tables, period: Period | None) -> list[Path]:
    """Write a draft into any folder. It reads no workspace, so it has no notes and no earlier final report."""
    return list(_write_files(folder, _assemble(settings, published, period)))


def final_report_stands(data: ReportData) -> str | None:
    """Why no new figures may be given for the period, if so."""
    if not data.record.has_lost_a_few:
        return None
    return (
        f"{data.decisions.period.name} has lost the cases of a few people since its final report, as by an erasure. "
        "New figures beside the signed ones would describe them, so the final report stands. Its own figures are "
        "aggregates, and name nobody."
    )


def write_report(
    settings: Settings, period: Period | None, final: bool = False, published: Tables | None = None
) -> list[Path]:
    """Write a report into the workspace, and record it if it is final."""
    published, workspace = published or read_published(settings), settings.workspace
    # One at a time, or a draft could land on a report that has just become final.
    with FileLock(workspace / ".report.lock"), task("Writing the report"):
        records = final_record.read_records(settings)
        _place_final_files(workspace, records)  # of a command that was killed
        data = _with_notes(_assemble(settings, published, period, records), final)
        if reason := final_report_stands(data):
            if final:
                raise UsageError(reason)
            warn(reason)
            return []
        if final and data.as_of > settings.today():
            raise UsageError(
                f"the figures are as of {data.as_of}, which is in the future, so a report on them cannot be final. "
                "First run: equita run"
            )
        notes = _notes_path(data)
        written = _write_files(notes.parent, data, {workspace / name for record in records for name in record.files})
        if not notes.exists():
            notes.touch()
        if final:
            hashes = {path.relative_to(workspace).as_posix(): sha256 for path, sha256 in written.items()}
            record = final_record.make_record(data, published, hashes, records)
            final_record.write_record(settings, record)
            _place_final_files(workspace, [record])
    return list(written)


def _staged(path: Path) -> Path:
    """Where a final report's file waits for its record, so that nothing looks final without one."""
    return path.with_name(f".{path.name}.staged")


def _place_final_files(workspace: Path, records: Sequence[final_record.FinalRecord]) -> None:
    """Give the staged files of these records their names, in place of the drafts, and delete any other."""
    for path in (workspace / name for record in records for name in record.files):
        if _staged(path).exists():
            path.with_stem("relazione-bozza").unlink(missing_ok=True)
            rename(_staged(path), path)
    for unrecorded in workspace.glob("reports/*/.*.staged"):
        unrecorded.chmod(stat.S_IWUSR)  # or Windows would refuse
        unrecorded.unlink()


def report_data_of(
    settings: Settings, period: Period | None, final: bool = False, published: Tables | None = None
) -> ReportData:
    """A report's data, with the workspace's notes and what has changed since its last final report."""
    published = published or read_published(settings)
    return _with_notes(_assemble(settings, published, period, final_record.read_records(settings)), final)


def _with_notes(data: ReportData, final: bool) -> ReportData:
    path = _notes_path(data)
    try:
        notes = read_text(path).strip() if path.exists() else ""
    except UsageError as error:  # neither the call nor the settings are at fault
        raise EquitaError(str(error)) from None
    return replace(data, notes=notes, record=replace(data.record, final=final))


def _assemble(
    settings: Settings, published: Tables, period: Period | None, records: Sequence[final_record.FinalRecord] = ()
) -> ReportData:
    as_of, last = current_run(published["runs"], settings)["as_of"], records[-1] if records else None
    signed = signed_so_far(records, published, settings.spec)
    judged, safe = judged_and_shown(published, settings.spec, period, as_of, signed, for_report=True)
    history = ReportHistory(final=False)
    if last:
        changes, altered = last.policy_changes(settings), tuple(own.period for own in signed if own.is_altered)
        has_lost = any(own.period == judged.period and own.has_lost_a_few for own in signed)
        history = ReportHistory(
            False, Period.parse(last.period), last.as_of, safe.restatements, changes, has_lost, altered
        )
    sha256 = final_record.shown_counts_sha256(safe.decisions, safe.outcomes)
    return ReportData(
        **vars(safe), settings=settings, version=version("equita"), counts_sha256=sha256, record=history, notes=""
    )


def _notes_path(data: ReportData) -> Path:
    return data.settings.workspace / "reports" / data.decisions.period.name / "note.txt"


def _write_files(folder: Path, data: ReportData, recorded: Collection[Path] = ()) -> dict[Path, str]:
    """Render the report and write it beside any final one; a final one is only staged. Returns each file's SHA-256."""
    rendered, final = render(data, find_all(data)), data.record.final
    if rendered.pdf is None and final:
        raise EquitaError(f"a final report needs its PDF. {rendered.no_pdf_reason}")
    if rendered.unprintable:
        warn(
            f"the PDF shows boxes in {', '.join(map(repr, rendered.unprintable[:5]))}: no font has those characters. "
            "Install one that does, such as Noto, or give the group a name in attributes.*.names. The HTML is right."
        )
    for path in unread_templates(data.settings):
        warn(f"report.templates: {path} is not used: equita has no template of that name. Rename it, or remove it.")
    stem, written = _free_stem(folder, recorded, final), {}
    for suffix, content in zip(FORMATS, (rendered.pdf, rendered.html, rendered.json), strict=True):
        path = folder / f"{stem}.{suffix}"
        if content is None:
            path.unlink(missing_ok=True)  # an older draft's PDF would pass for this one
            warn(f"there is no PDF, only HTML and JSON. {rendered.no_pdf_reason}")
            continue
        with replacing(_staged(path), _READ_ONLY) if final else replacing(path) as partial:
            partial.write_bytes(content)
        written[path] = hashlib.sha256(content).hexdigest()
    return written


def _free_stem(folder: Path, recorded: Collection[Path], final: bool) -> str:
    """A file name, without its suffix, that no final report has."""
    if not is_final(folder / "relazione.pdf", recorded):
        return "relazione"
    if not final:
        return "relazione-bozza"
    numbered = (f"relazione-{number}" for number in count(2))
    return next(stem for stem in numbered if not is_final(folder / f"{stem}.pdf", recorded))
