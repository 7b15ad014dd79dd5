"""The jobs behind the Python API: the command's own stages, with warnings collected and nothing printed."""

from collections.abc import Mapping
from datetime import date, datetime
from os import PathLike
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from equita.pipeline.progress import collecting_warnings, warn
from equita.pipeline.read.dataframes import as_polars
from equita.pipeline.runner import register
from equita.pipeline.runner.choices import ask_for_choices
from equita.pipeline.runner.figures import Stopwatch, compute
from equita.pipeline.runner.job import run_job
from equita.pipeline.runner.result import Result
from equita.pipeline.settings_file import load_settings, parse_settings, read_tables
from equita.pipeline.store import load_frame, open_memory_store
from equita.schemas.decision import Decision
from equita.schemas.errors import InputRefused, UsageError
from equita.schemas.follow_up import Action
from equita.schemas.general_settings import Policy, System
from equita.schemas.log_settings import Outcome
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.settings_table import WORDING, Table
from equita.schemas.views.loading import RECONCILIATION
from equita.schemas.views.view import Tables

_TABLES_WITH_WORDING: dict[str, type[Table]] = {
    "system": System,
    "decision": Decision,
    "outcome": Outcome,
    "policy": Policy,
}


def audit_frame(frame: Any, stated: Mapping[str, Any] | str | PathLike[str], as_of: date | str | None) -> Result:
    if isinstance(stated, Mapping):
        ask_for_choices(stated)
    settings, missing_wording = _frame_settings(stated)
    day, stopwatch = _day(as_of, settings) or settings.today(), Stopwatch()
    with collecting_warnings() as warnings, open_memory_store() as store:
        with stopwatch.stage("load"):
            load_frame(store, settings, as_polars(frame, settings))
        tables = compute(store, settings, day, stopwatch).tables
        if tables["group_counts"].is_empty():
            warn(f"there is no decision up to {day}, so there are no figures.")
        _warn_of_lost_rows(tables)
    return Result(tables, settings, warnings, missing_wording)


def run_settings_file(path: str | PathLike[str], as_of: date | str | None, period: str | None, report: bool) -> Result:
    settings = load_settings(Path(path))
    with collecting_warnings() as warnings:
        asked = None if period is None else Period.parse(period)
        summary, tables = run_job(settings, _day(as_of, settings), asked, report)
        _warn_of_lost_rows(tables)
    if summary.refused_files:
        raise InputRefused("\n".join([*(file["message"] for file in summary.refused_files), *warnings]))
    return Result(tables, settings, warnings)


def record_decision(
    path: str | PathLike[str], action: str, incident: int, note: str | None, by: str | None, **given: Any
) -> None:
    """`given` has the day `on`, and what else the action takes."""
    settings = load_settings(Path(path))
    decision = register.Decision(incident, note, by, _day(given["on"], settings, "on"))
    with collecting_warnings():
        if action == Action.WITHDRAW:
            register.withdraw(settings, decision, given["decision"])
        elif action == Action.REMEDY:
            register.remedy(settings, decision, _day(given["applied"], settings, "applied"))
        else:
            register.accept(settings, decision, _day(given["until"], settings, "until") or date.min)


def _frame_settings(stated: Mapping[str, Any] | str | PathLike[str]) -> tuple[Settings, str | None]:
    """The settings, and what is wrong with their wording, which only a report needs."""
    path = None if isinstance(stated, Mapping) else Path(stated)
    tables = {"system": {}, "log": {}, **(stated if isinstance(stated, Mapping) else read_tables(Path(stated)))}
    # The frame stands in place of whatever source the settings name.
    tables = _filled(tables, "log", {"files": ["the frame"], "query": None, "cursor": None})
    tables = _filled(tables, "database", {"count_in_source": False}) | {"spark": None}
    try:
        return parse_settings(tables, path), None
    except UsageError as error:
        problem = str(error)
    for name, table in _TABLES_WITH_WORDING.items():
        required = (key for key, field in table.model_fields.items() if field.is_required())
        wording = [key for key in required if WORDING in (table.effects(key) or ())]
        tables = _filled(tables, name, dict.fromkeys(wording, date.min.isoformat()))  # valid as a date and as text
    return parse_settings(tables, path), problem


def _filled(tables: dict[str, Any], name: str, values: dict[str, Any]) -> dict[str, Any]:
    """`tables` with `values` set in the table `name`. One that is absent, or no table, is left to validation."""
    return tables | {name: {**tables[name], **values}} if isinstance(tables.get(name), Mapping) else tables


def _day(as_of: date | str | None, settings: Settings, name: str = "as_of") -> date | None:
    """A date, a datetime or ISO text as a day on the clock of `system.timezone`."""
    if as_of is None:
        return None
    try:
        moment = datetime.fromisoformat(str(as_of))
    except ValueError:
        raise UsageError(f'{name}={as_of!r} is not a date. Write it as in "2025-12-31".') from None
    return (moment.astimezone(ZoneInfo(settings.system.timezone)) if moment.tzinfo else moment).date()


def _warn_of_lost_rows(tables: Tables) -> None:
    """The command prints these counts as it loads."""
    for row in RECONCILIATION.rows(tables):
        if row.still_quarantined:
            warn(f'{row.still_quarantined:,} rows of {row.kind} are quarantined. See result["quarantine_counts"].')
