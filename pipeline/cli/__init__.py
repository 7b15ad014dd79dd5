"""The `equita` command. Each command imports what it needs when it runs, so that the others start fast."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from equita.pipeline.cli import (
    alerts,
    demo,
    erase,
    incidents,
    init,
    mitigate,
    quarantine,
    report,
    run,
    simulate,
    sql,
    status,
    unload,
)
from equita.pipeline.progress import say
from equita.schemas.errors import EquitaError, ExitCode

# Sweeping the libraries' objects, while importing them and again on exit, would be a tenth of a night's run.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(demo.demo)
app.command()(init.init)
app.command()(run.run)
app.command()(report.report)
app.command()(report.overview)
app.command()(report.verify)
app.command()(report.export)
app.command(context_settings={"ignore_unknown_options": True})(sql.sql)  # a query may open with a -- comment
app.command()(status.status)
app.add_typer(alerts.app, name="alerts")
app.add_typer(incidents.app, name="incidents")
app.command()(simulate.simulate)
app.command()(quarantine.quarantine)
app.command()(erase.erase)
app.command()(unload.unload)
app.command()(mitigate.mitigate)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"equita {version('equita')}")
        raise typer.Exit


@app.callback()
def _equita(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Audit a log of automated decisions for fairness, and write the report that a board signs."""


def _run_command(arguments: Sequence[str] | None) -> None:
    try:
        app(args=arguments, prog_name="equita")
    except EquitaError as error:
        if error.exit_code != ExitCode.FAILED:  # spares a wrong call the runner's imports
            raise
        from equita.pipeline.runner.upgrade import republished_after

        if not republished_after(error):
            raise
        app(args=arguments, prog_name="equita")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit with its code. EQUITA_DEBUG=1 shows the traceback of an unexpected failure."""
    try:
        _run_command(arguments)
    except EquitaError as error:
        say(f"Error: {error}")
        sys.exit(error.exit_code)
    except Exception as error:
        if os.environ.get("EQUITA_DEBUG"):
            raise
        say(f"Error: could not finish: {type(error).__name__}: {error}\nSet EQUITA_DEBUG=1 to see where.")
        sys.exit(ExitCode.FAILED)
