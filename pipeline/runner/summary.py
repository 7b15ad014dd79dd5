"""`run.json`: the summary of the last run, for a scheduler and for `equita status`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from equita.pipeline.files import replacing
from equita.reports.english.findings import finding_in_words
from equita.schemas.errors import ExitCode
from equita.schemas.settings import Settings


def summary_path(settings: Settings) -> Path:
    return settings.workspace / "run.json"


@dataclass
class RunSummary:
    started_at: str
    as_of: str
    format: int = 1
    exit_code: int = ExitCode.DONE
    error: str | None = None
    published: bool = False
    files: list[dict[str, Any]] = field(default_factory=list)
    cases: int | None = None
    criterion: str | None = None
    verdicts: dict[str, str] = field(default_factory=dict)  # by attribute, over the whole log
    doubts: dict[str, dict[str, Any]] = field(default_factory=dict)  # what qualifies each verdict
    period: str | None = None  # that of the report, whether or not one was written
    standing: str | None = None  # page one's, as in the view conclusion
    period_verdicts: dict[str, dict[str, str]] = field(default_factory=dict)  # by attribute, each with its period
    findings: list[dict[str, Any]] = field(default_factory=list)  # ranked, as in the report's JSON
    metric_verdicts: list[dict[str, Any]] = field(default_factory=list)  # of overrides, stages and amounts, likewise
    open_alerts: list[dict[str, Any]] = field(default_factory=list)
    open_incidents: list[dict[str, Any]] = field(default_factory=list)
    new_incidents: list[int] = field(default_factory=list)  # the ids of those opened or renewed after last_clean_run
    accepted_incidents: list[int] = field(default_factory=list)  # their alerts are open, but fail no job
    follow_up: list[dict[str, Any]] = field(default_factory=list)  # that view's rows on the incidents not closed
    last_clean_run: int = 0  # the id in `runs` of the last run that exited with 0 or 10
    warnings: list[str] = field(default_factory=list)  # the messages of the view data_warnings
    report: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @property
    def refused_files(self) -> list[dict[str, Any]]:
        return [file for file in self.files if file.get("status") == "refused"]

    @property
    def findings_in_words(self) -> list[str]:
        return [finding_in_words(finding) for finding in self.findings]

    def write(self, settings: Settings) -> None:
        # A refusal may quote a cell, so this is as confidential as the metrics.
        with replacing(summary_path(settings), 0o640) as partial:
            partial.write_text(json.dumps(asdict(self), indent=2, ensure_ascii=False, default=str) + "\n", "utf-8")


def read_summary(settings: Settings) -> RunSummary | None:
    """The last run's summary. None if there is none, or it is damaged: the next run writes it again."""
    try:
        return TypeAdapter(RunSummary).validate_json(summary_path(settings).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def remove_quoted_cells(settings: Settings) -> None:
    """Take the causes of failures out of the summary: they may quote a cell, and nothing tells whose it is."""
    last = read_summary(settings)
    if last is None:
        summary_path(settings).unlink(missing_ok=True)  # what is left of it may quote one too
        return
    removed = "equita erase removed the cause, which may have quoted a cell. Run again to see it."
    last.warnings = []  # they may name a group; the view data_warnings has those that still hold
    last.error = last.error and removed
    for file in last.refused_files:
        file["message"] = f"{file['file']} was refused; {removed}"
    last.write(settings)
