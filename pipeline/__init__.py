"""equita's Python API: `audit` measures a data frame, `run` is the nightly job, and the others record decisions.

The names in `__all__` are the whole public surface. Every module below this one is private and may change.
"""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any

from equita.schemas.errors import EquitaError, InputRefused, StoreBusy, UsageError

if TYPE_CHECKING:
    from equita.pipeline.runner.result import Result

__all__ = [
    "EquitaError",
    "InputRefused",
    "Result",
    "StoreBusy",
    "UsageError",
    "accept",
    "audit",
    "remedy",
    "run",
    "withdraw",
]

_Day = date | str
_Path = str | PathLike[str]


def audit(frame: Any, settings: Mapping[str, Any] | str | PathLike[str], as_of: date | str | None = None) -> Result:
    """Validate and measure a polars, pandas or Arrow frame as a run would, and return the views.

    `settings` is a dict shaped like `equita.toml`, or the path of that file. It needs no `log.files`, and what only the
    report prints is needed only by `Result.write_report`. `as_of` is the last day that counts, today by default.
    Nothing is written or printed. Raises `UsageError` for wrong settings, and `InputRefused` for an unfit frame.

    >>> import polars as pl
    >>> loans = pl.DataFrame({"sex": ["F"] * 200 + ["M"] * 200, "granted": [1, 0, 0, 0] * 50 + [1, 0] * 100})
    >>> settings = {
    ...     "decision": {"column": "granted", "yes_is": "favourable"},
    ...     "attributes": {"sex": {"reference": "M"}},
    ...     "policy": {"criterion": "demographic_parity", "tolerance": 0.05},
    ... }
    >>> result = audit(loans, settings)
    >>> result["gaps"].filter(metric="selection_rate").select("group_name", "gap", "verdict").rows()
    [('F', -0.25, 'beyond')]
    """
    from equita.pipeline.runner.library import audit_frame

    return audit_frame(frame, settings, as_of)


def run(
    path: str | PathLike[str] = "equita.toml",
    as_of: date | str | None = None,
    *,
    period: str | None = None,
    report: bool = True,
) -> Result:
    """Do what `equita run` does with the settings at `path`, in silence, and return the views that it published.

    A refused file raises `InputRefused`, after the other files are loaded and published.

    >>> from pathlib import Path
    >>> _ = Path("loans.csv").write_text("sex,granted\\n" + "F,1\\nF,0\\nM,1\\n" * 100)
    >>> _ = Path("equita.toml").write_text('''
    ... system.name = "Prestiti"
    ... log.files = ["loans.csv"]
    ... decision = { column = "granted", meaning = "prestito concesso", yes_is = "favourable" }
    ... attributes.sex = {}
    ... [policy]
    ... criterion = "demographic_parity"
    ... tolerance = 0.05
    ... rationale = "Conta chi resta escluso."
    ... decided_by = "Comitato rischi"
    ... decided_on = 2025-01-15
    ... ''')
    >>> run("equita.toml", report=False)["alerts"].select("kind", "group_name", "status").rows()
    [('level', 'M', 'open')]
    """
    from equita.pipeline.runner.library import run_settings_file

    return run_settings_file(path, as_of, period, report)


def accept(
    incident: int, note: str, until: _Day, *, by: str | None = None, on: _Day | None = None, path: _Path = "equita.toml"
) -> None:
    """Do what `equita incidents accept` does: accept the incident's gap, at its present size, until that day."""
    from equita.pipeline.runner.library import record_decision

    record_decision(path, "accept", incident, note, by, on=on, until=until)


def remedy(
    incident: int,
    note: str | None = None,
    applied: _Day | None = None,
    *,
    by: str | None = None,
    on: _Day | None = None,
    path: _Path = "equita.toml",
) -> None:
    """Do what `equita incidents remedy` does: record a remedy, the day on which it took effect, or both."""
    from equita.pipeline.runner.library import record_decision

    record_decision(path, "remedy", incident, note, by, on=on, applied=applied)


def withdraw(
    incident: int,
    note: str,
    decision: int | None = None,
    *,
    by: str | None = None,
    on: _Day | None = None,
    path: _Path = "equita.toml",
) -> None:
    """Do what `equita incidents withdraw` does: take back that decision on the incident, or else its last."""
    from equita.pipeline.runner.library import record_decision

    record_decision(path, "withdraw", incident, note, by, on=on, decision=decision)


def __getattr__(name: str) -> Any:
    """Import `Result` on first use: every command imports this package, and most start without polars."""
    if name != "Result":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from equita.pipeline.runner.result import Result

    return Result
