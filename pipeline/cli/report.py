"""`equita report`, `export` and `overview` write from the published metrics; `verify` checks a final report."""

from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config, PeriodName


def report(
    config: Config = DEFAULT_CONFIG,
    period: PeriodName = None,
    final: Annotated[bool, typer.Option("--final", help="Record it with its counts, settings and hashes.")] = False,
) -> None:
    """Write the report from the published metrics."""
    from equita.pipeline.runner.reporting import write_report
    from equita.pipeline.settings_file import load_settings
    from equita.schemas.periods import Period

    for path in write_report(load_settings(config), None if period is None else Period.parse(period), final):
        print(path)


def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A workbook, such as cifre.xlsx, or a folder.")],
    file_format: Annotated[
        str | None, typer.Option("--format", metavar="csv|parquet", help="Of the files in a folder. Default: csv.")
    ] = None,
    period: PeriodName = None,
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Export the report's tables for Excel and BI tools. Small groups are hidden."""
    from equita.pipeline.runner.table_export import export_tables
    from equita.pipeline.settings_file import load_settings
    from equita.schemas.periods import Period

    print(export_tables(load_settings(config), out, None if period is None else Period.parse(period), file_format))


def overview(
    settings: Annotated[list[Path], typer.Argument(metavar="FILE...", help="The settings of each system.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write panoramica.pdf and panoramica.html.")],
    period: PeriodName = None,
    stale_after: Annotated[int, typer.Option(metavar="DAYS", min=0, help="Older figures are shown as stale.")] = 7,
) -> None:
    """Write one overview of several systems. The most serious comes first."""
    from equita.pipeline.runner.overview import write_overview
    from equita.schemas.periods import Period

    for path in write_overview(settings, out, None if period is None else Period.parse(period), stale_after):
        print(path)


def verify(
    file: Annotated[Path, typer.Argument(metavar="PDF", help="The report's PDF, HTML or JSON file.")],
    config: Config = DEFAULT_CONFIG,
) -> None:
    """Check a final report against its recorded figures."""
    from equita.pipeline.runner.verify import verify as check
    from equita.pipeline.settings_file import load_settings

    record = check(file, load_settings(config))
    print(f"Verified: {file} is final report {record.number}, for {record.period}, as of {record.as_of}.")
    print(f"Its figures follow from the recorded counts, whose SHA-256 is {record.counts_sha256}.")
