"""`equita incidents` lists the problems behind the alerts; `assign` gives one an owner, and `close` closes some."""

from datetime import date, datetime
from typing import Annotated, Any

import typer

from equita.pipeline.cli.entries import ClosedBy, Note, OwnConfig, entry
from equita.pipeline.cli.options import DEFAULT_CONFIG, Config

app = typer.Typer()


@app.callback(invoke_without_command=True)
def incidents(
    context: typer.Context,
    config: Config = DEFAULT_CONFIG,
    everything: Annotated[bool, typer.Option("--all", help="List the closed incidents too.")] = False,
) -> None:
    """List the open incidents: the alerts gathered by problem. Each has its cause, owner and due date."""
    context.obj = config
    if context.invoked_subcommand:
        return
    from equita.pipeline.runner.publish import read_published
    from equita.pipeline.settings_file import load_settings

    settings = load_settings(config)
    tables = read_published(settings, "incidents", "alerts")
    listed = tables["incidents"] if everything else tables["incidents"].filter(status="open")
    entries = [
        _entry(incident, tables["alerts"].filter(incident=incident["id"]).to_dicts(), settings.today())
        for incident in listed.to_dicts()
    ]
    none = "No incidents." if everything else "No open incidents."
    print("\n\n".join(entries) or f"{none} For what could not be tested, see: equita alerts")


@app.command()
def assign(
    context: typer.Context,
    incident: Annotated[int, typer.Argument(metavar="ID", help="The incident's number.")],
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Who is to deal with it.")] = None,
    due: Annotated[
        datetime | None, typer.Option(formats=["%Y-%m-%d", "%d/%m/%Y"], metavar="DATE", help="By when.")
    ] = None,
    config: OwnConfig = None,
) -> None:
    """Give an incident an owner, a due date, or both."""
    from equita.pipeline.runner import register
    from equita.pipeline.settings_file import load_settings

    register.assign(load_settings(config or context.obj), incident, owner, due and due.date())
    print(f"Assigned incident {incident}.")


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
    print(f"Closed incidents: {', '.join(map(str, ids))}. Their alerts: {', '.join(map(str, alerts))}")


def _entry(incident: dict[str, Any], alerts: list[dict[str, Any]], today: date) -> str:
    main = next(alert for alert in alerts if alert["id"] == incident["main_alert"])
    about = ", ".join(filter(None, (incident["attribute"], incident["group_name"])))
    when = incident["raised_in"] and f"raised in {incident['raised_in']}"
    overdue = incident["status"] == "open" and (incident["due_on"] or today) < today
    lines = [
        main["detail"],
        main["unloaded_file"] and f"It rested on {main['unloaded_file']}, since unloaded.",
        incident["cause"],
        f"Alerts: {', '.join(str(alert['id']) for alert in alerts)}. Owner: {incident['owner'] or 'none'}. "
        f"Due: {incident['due_on'] or 'not set'}{' (overdue)' if overdue else ''}.",
    ]
    if incident["closed_on"]:
        by = f" by {incident['closed_by']}" if incident["closed_by"] else ""
        lines.append(f"Closed on {incident['closed_on']}{by}: {incident['note']}")
    return entry("  ".join(filter(None, [str(incident["id"]), incident["kind"], about, when])), filter(None, lines))
