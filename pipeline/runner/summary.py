"""What a run did, for the person who reads its log and for the scheduler that reads `run.json`."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from equita.pipeline.files import replacing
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
    open_alerts: list[dict[str, Any]] = field(default_factory=list)
    report: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    def write(self, settings: Settings) -> None:
        # A refusal may quote a cell, so this is as confidential as the metrics.
        with replacing(summary_path(settings), 0o640) as partial:
            partial.write_text(json.dumps(asdict(self), indent=2, ensure_ascii=False, default=str) + "\n", "utf-8")
