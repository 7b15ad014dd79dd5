"""`equita incidents` lists the problems, and its subcommands record who owns each and what was decided about it."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from equita.pipeline.cli.entries import ClosedBy, DecidedBy, Note, OwnConfig, day_option, entry
from equita.pipeline.cli.options import DEFAULT_CONFIG, Config

app = typer.Typer()

_Incident = Annotated[int, typer.Argument(metavar="ID", help="The incident's number.")]
_DecidedOn = Annotated[datetime | None, day_option("The day of the decision. Default: today.", "--on")]


@app.callback(invoke_without_command=True)
def incidents(
    context: typer.Context,
    config: Config = DEFAULT_CONFIG,
    everything: Annotated[bool, typer.Option("--all", help="List the closed incidents too.")] = False,
) -> None:
    """List the open incidents. Each is one problem, with its cause, owner, decisions and results."""
    context.obj = config
    if context.invoked_subcommand:
        return
    from equita.pipeline.runner.incident_list import listed_incidents
    from equita.pipeline.settings_file import load_settings

    entries = [entry(*each) for each in listed_incidents(load_settings(config), everything)]
    none = "No incidents." if everything else "No open incidents."
    print("\n\n".join(entries) or f"{none} For what could not be tested, see: equita alerts")


@app.command()
def assign(
    context: typer.Context,
    incident: _Incident,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Who is to deal with it.")] = None,
    due: Annotated[datetime | None, day_option("By when.")] = None,
    config: OwnConfig = None,
) -> None:
    """Give an incident an owner, a due date, or both."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    register.assign(load_settings(config or context.obj), incident, owner, due and due.date())
    print(f"Assigned incident {incident}.")


@app.command()
def accept(
    context: typer.Context,
    incident: _Incident,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why it is accepted. The report prints it.")],
    until: Annotated[datetime, day_option("The last day on which it is accepted.")],
    by: DecidedBy = None,
    on: _DecidedOn = None,
    config: OwnConfig = None,
) -> None:
    """Accept an incident's gap, at its present size, until a day."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    settings = load_settings(config or context.obj)
    register.accept(settings, register.Decision(incident, note, by, on and on.date()), until.date())
    _show(incident, config or context.obj)


@app.command()
def remedy(
    context: typer.Context,
    incident: _Incident,
    note: Annotated[str | None, typer.Option(metavar="TEXT", help="What was decided. The report prints it.")] = None,
    applied: Annotated[datetime | None, day_option("The day on which it took effect. It can be added later.")] = None,
    by: DecidedBy = None,
    on: _DecidedOn = None,
    config: OwnConfig = None,
) -> None:
    """Record a remedy, and the day on which it took effect. Later runs say what came of it."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    settings = load_settings(config or context.obj)
    register.remedy(settings, register.Decision(incident, note, by, on and on.date()), applied and applied.date())
    _show(incident, config or context.obj)


@app.command()
def withdraw(
    context: typer.Context,
    incident: _Incident,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why it is withdrawn. The report prints it.")],
    decision: Annotated[int | None, typer.Option(metavar="N", help="Which one. Default: the incident's last.")] = None,
    by: DecidedBy = None,
    on: _DecidedOn = None,
    config: OwnConfig = None,
) -> None:
    """Take back an acceptance or a remedy. The register keeps both."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    settings = load_settings(config or context.obj)
    register.withdraw(settings, register.Decision(incident, note, by, on and on.date()), decision)
    _show(incident, config or context.obj)


@app.command()
def close(
    context: typer.Context,
    ids: Annotated[list[int], typer.Argument(metavar="ID...", help="The incidents' numbers.")],
    note: Note,
    closed_by: ClosedBy = None,
    config: OwnConfig = None,
) -> None:
    """Close incidents, with all their alerts."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    alerts = register.close_incidents(load_settings(config or context.obj), ids, note, closed_by)
    print(f"Closed incidents: {', '.join(map(str, ids))}. Their alerts: {', '.join(map(str, alerts)) or 'none'}")


def _show(incident: int, config: Path) -> None:
    """Print the incident as it now stands, since an acceptance may have ended at once."""
    from equita.pipeline.runner.incident_list import listed_incidents
    from equita.pipeline.settings_file import load_settings

    print("Recorded.\n", *(entry(*each) for each in listed_incidents(load_settings(config), only=incident)), sep="\n")
