"""The `equita` command. Each command imports what it needs when it runs, so that the others start fast."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer
from typer.core import TyperGroup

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
# The threads of numpy and scipy would otherwise spin for a tenth of a second after each use, and on import.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

_FIRST_STEPS = """\b
To see a report:   equita demo
On your own log:   equita init LOG, fill in equita.toml, then equita run
For one command:   equita COMMAND --help"""
_ORDER_OF_USE = (
    *("demo", "init", "run", "status", "alerts", "incidents", "sql"),
    *("mitigate", "report", "verify", "export", "overview"),
    *("quarantine", "unload", "erase", "simulate"),
)


class _Commands(TyperGroup):
    """Lists the commands in the order of use, since typer puts those with subcommands last."""

    def list_commands(self, ctx: object) -> list[str]:
        return sorted(self.commands, key=_ORDER_OF_USE.index)


app = typer.Typer(
    cls=_Commands,
    epilog=_FIRST_STEPS,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command()(init.init)
app.command()(run.run)
app.command()(status.status)
app.add_typer(alerts.app, name="alerts")
app.add_typer(incidents.app, name="incidents")
app.command(context_settings={"ignore_unknown_options": True})(sql.sql)  # a query may open with a -- comment
app.command()(mitigate.mitigate)
app.command()(report.report)
app.command()(report.verify)
app.command()(report.export)
app.command()(report.overview)
app.command()(quarantine.quarantine)
app.command()(unload.unload)
app.command()(erase.erase)
app.command()(simulate.simulate)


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
