"""`equita export`: write the report's tables as one workbook, or as a folder of CSV or Parquet files."""

from pathlib import Path

from equita.pipeline.core.findings import find_conclusion
from equita.pipeline.export import TABLE_WRITERS, write_workbook
from equita.pipeline.progress import say
from equita.pipeline.runner.reporting import final_report_stands, report_data_of
from equita.pipeline.store.ledger.sources import would_be_loaded
from equita.reports.tables import labelled_tables
from equita.schemas.errors import UsageError
from equita.schemas.periods import Period
from equita.schemas.settings import Settings
from equita.schemas.views import PUBLISHED

_NEVER_SHOWN = ("breakdown_counts", "breakdown_sums", "doubts", "quarantined_cases", "runs", "weights")


def export_tables(settings: Settings, out: Path, period: Period | None, chosen: str | None = None) -> Path:
    """The format is `chosen`, or else the suffix of `out`; with neither, CSV."""
    kind = _format(out, chosen)
    data = report_data_of(settings, period)
    if reason := final_report_stands(data):
        raise UsageError(reason)
    # A folder always gets every file, so that a dashboard misses none and reads none of an earlier export.
    tables = labelled_tables(
        data,
        find_conclusion(data),
        {name: view.frame() for name, view in PUBLISHED.items() if name not in _NEVER_SHOWN},
    )
    paths = {name: out if kind == "xlsx" else out / f"{name}.{kind}" for name in tables}
    if any(would_be_loaded(path, settings) for path in set(paths.values())):
        raise UsageError(f"--out {out} matches the log's own files, so a run would load it. Choose another name.")
    try:
        if kind == "xlsx":
            write_workbook(tables := {name: table for name, table in tables.items() if table.height}, out)
        else:
            for name, table in tables.items():
                TABLE_WRITERS[kind](table, paths[name])
    except OSError as error:
        raise UsageError(
            f"{out} cannot be written: {error.strerror}. Close it if it is open, or choose another with --out."
        ) from None
    say(f"Exported {len(tables)} tables for {data.decisions.period.name}, with small groups hidden")
    return out


def _format(out: Path, chosen: str | None) -> str:
    suffix = out.suffix.lower().removeprefix(".")
    kind = chosen or suffix or "csv"
    if kind != "xlsx" and kind not in TABLE_WRITERS:
        raise UsageError(
            f"{'--format ' + kind if chosen else out} is no format that export writes. "
            "Give --out a name that ends in .xlsx, or a folder and --format csv or parquet."
        )
    if (kind == "xlsx") != (suffix == "xlsx"):
        raise UsageError(f"--format {kind} does not fit --out {out}: a workbook, and nothing else, ends in .xlsx.")
    if out.exists() and out.is_dir() == (kind == "xlsx"):
        raise UsageError(f"--out {out} is a {'folder' if out.is_dir() else 'file, not a folder'}. Choose another name.")
    return kind
