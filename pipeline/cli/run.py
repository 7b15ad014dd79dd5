"""`equita run`: the arguments of the nightly job."""

from datetime import datetime
from typing import Annotated

import typer

from equita.pipeline.cli.options import DEFAULT_CONFIG, Config, PeriodName


def run(
    config: Config = DEFAULT_CONFIG,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%d/%m/%Y"], metavar="DATE", help="The last day that counts. Default: today."
        ),
    ] = None,
    period: PeriodName = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Publish the metrics and stop.")] = False,
    fail_on_alert: Annotated[bool, typer.Option("--fail-on-alert", help="Exit 10 while an alert is open.")] = False,
    fail_on_new_alert: Annotated[
        bool, typer.Option("--fail-on-new-alert", help="Exit 10 once for each new incident.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what each file would do, and change nothing.")
    ] = False,
    accept: Annotated[
        list[str] | None, typer.Option("--accept", metavar="FILE", help="Load a file that was held back or unloaded.")
    ] = None,
) -> None:
    """Load what is new, publish the metrics and write the report."""
    from equita.pipeline.runner.job import preview_job, run_job
    from equita.pipeline.settings_file import load_settings
    from equita.schemas.hidden_packages import hiding_packages
    from equita.schemas.periods import Period

    asked = None if period is None else Period.parse(period)
    settings, day = load_settings(config), as_of and as_of.date()
    # pandera and Arrow would spend a fifth of a small run importing these. Only a driver, or Spark, may need them.
    unused = () if settings.database or settings.spark else ("pandas", "hypothesis")
    with hiding_packages(*unused):
        if dry_run:
            raise typer.Exit(preview_job(settings, day, asked, fail_on_alert, accept or (), fail_on_new_alert))
        summary, _ = run_job(settings, day, asked, not no_report, fail_on_alert, accept or (), fail_on_new_alert)
    for path in summary.report:
        print(path)
    raise typer.Exit(summary.exit_code)
